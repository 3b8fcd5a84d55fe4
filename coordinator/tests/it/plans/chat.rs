//! The chat example, with the callers and the page from its guide, and with ADK as the caller.

use crate::support::harness::*;
use a2a_server::{Host, Job};
use a2a_types::{Artifact, Part};
use agent_card::{AgentCard, WELL_KNOWN_PATH};
use axum::Router;
use axum::routing::{get, post};
use peers::Sdk;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Notify;

/// The turns of one conversation, each with its answer. Every second turn needs both the router and
/// the specialist to remember the one before.
const TURNS: [(&str, &str); 6] = [
    (
        "Tell me a story about a fox",
        "Chapter 1. One morning, a fox left the salt marsh and walked until dark. The road ended \
         at the old lighthouse, and there, under a flat stone, lay a map with one road too many. \
         To be continued.",
    ),
    (
        "Go on",
        "Chapter 2. One morning, a fox left the old lighthouse and walked until dark. The road \
         ended at the night market, and there, under a flat stone, lay a clock that ran \
         backwards. To be continued.",
    ),
    (
        "Add 12, 30 and 8.5",
        "Your message has 3 numbers, for a sum of 50.5. In this conversation you have given me 3 \
         numbers so far, and the running total is 50.5.",
    ),
    (
        "Where does that leave us?",
        "Your message has 0 numbers, for a sum of 0. In this conversation you have given me 3 \
         numbers so far, and the running total is 50.5.",
    ),
    (
        "/file notes.txt",
        "I counted 5 words in notes.txt, 4 of them different. The commonest is \"the\", which \
         occurs 2 times. The attached table has the count of every word.",
    ),
    (
        "And café?",
        "In notes.txt, the word \"café\" occurs 1 time. The attached table has the count of every \
         word.",
    ),
];
const NOTES: &str = "The fox and the café.";
const NOTES_COUNTS: &str = "word,count\nthe,2\nand,1\ncafé,1\nfox,1\n";

/// The first words of the [`HeldStoryteller`]. A page must show their markup as text.
const OPENING: &str = "Once upon a time, <img src=x onerror=alert(1)> set out.";
const ENDING: &str = " It came home.";
const PROGRESS_NOTE: &str = "Looking up the legend...";

fn example(path: &str) -> PathBuf {
    repository().join("examples/chat").join(path)
}

fn read_example(path: &str) -> String {
    std::fs::read_to_string(example(path)).unwrap()
}

/// A storyteller that stops after [`OPENING`] until it is released, by `gate` or by a POST to
/// `/release`. Then it sends [`ENDING`], or fails if the message has the word "fails". If the
/// message has the word "slowly", it first sends [`PROGRESS_NOTE`], and stops after that too.
struct HeldStoryteller {
    url: String,
    gate: Arc<Notify>,
}

impl HeldStoryteller {
    fn start() -> Self {
        let gate = Arc::new(Notify::new());
        let work = {
            let gate = Arc::clone(&gate);
            move |job| Self::tell(job, Arc::clone(&gate))
        };
        let release = {
            let gate = Arc::clone(&gate);
            move || {
                gate.notify_one();
                std::future::ready(())
            }
        };
        let url = spawn_http_server(|origin| {
            let endpoint = format!("{origin}/a2a");
            let card = AgentCard::new("storyteller", "Waits in mid-story.", "1.0.0", &endpoint);
            a2a_server::router(&card, Host::new(work)).route("/release", post(release))
        });
        Self { url, gate }
    }

    async fn tell(job: Job, gate: Arc<Notify>) -> Result<Vec<Part>, String> {
        let chunk = |text| Artifact::named("answer", vec![Part::text(text)]);
        if job.message().text().contains("slowly") {
            job.progress(PROGRESS_NOTE);
            gate.notified().await;
        }
        job.chunk(chunk(OPENING), false);
        gate.notified().await;
        if job.message().text().contains("fails") {
            return Err("lost the thread".into());
        }
        job.chunk(chunk(ENDING), true);
        Ok(Vec::new())
    }
}

/// A server with the example's plan and its agents.
struct Chat {
    server: Server,
    muster: Muster,
}

impl Chat {
    /// `storyteller` takes the place of the sample agent of that name.
    fn start(storyteller: Option<&HeldStoryteller>, serve_flags: &str) -> Self {
        let mut muster = Muster::new();
        let samples = spawn_http_server(sample_agents::router);
        for name in ["router", "accountant", "analyst"] {
            muster.add_agent(name, &format!("{samples}/{name}"));
        }
        match storyteller {
            Some(held) => muster.add_agent("storyteller", &held.url),
            None => muster.add_agent("storyteller", &format!("{samples}/storyteller")),
        }
        muster.write("chat.yaml", read_example("plan.yaml"));
        muster.run("plans add chat.yaml").exits(0);
        let server = muster.serve(serve_flags);
        // The callers run in this environment too, and must find Node.js.
        muster.env.push(("PATH", std::env::var("PATH").unwrap()));
        Self { server, muster }
    }

    fn plan_url(&self) -> String {
        format!("{}/plans/chat", self.server.url)
    }

    /// Starts one of the guide's callers, with `lines` as what is typed.
    fn start_caller(&self, caller: &Caller, lines: &[&str]) -> Process {
        self.muster
            .write("typed.txt", lines.join("\n") + "\n")
            .write("shown.txt", "")
            .write("noted.txt", "");
        let interpreter = repository().join(caller.interpreter);
        let script = example(caller.script);
        let args = [
            "-c",
            r#"exec "$0" "$@" < typed.txt > shown.txt 2> noted.txt"#,
            interpreter.to_str().unwrap(),
            script.to_str().unwrap(),
            &format!("{}/", self.plan_url()),
        ];
        self.muster.start_program("sh", &args)
    }

    /// What the caller has printed on standard output so far.
    fn shown(&self) -> String {
        std::fs::read_to_string(self.muster.path("shown.txt")).unwrap()
    }

    /// What the caller has printed on standard error so far.
    fn noted(&self) -> String {
        std::fs::read_to_string(self.muster.path("noted.txt")).unwrap()
    }
}

struct Caller {
    interpreter: &'static str,
    script: &'static str,
}

const PYTHON: Caller = Caller {
    interpreter: "conformance/peers/.venv/bin/python",
    script: "python/chat.py",
};
const TYPESCRIPT: Caller = Caller {
    interpreter: "examples/chat/typescript/node_modules/.bin/tsx",
    script: "typescript/chat.ts",
};

fn holds_a_conversation(caller: &Caller) {
    let mut chat = Chat::start(None, "");
    let token = chat.muster.create_key("ada");
    chat.muster.env.push(("MUSTER_TOKEN", token));
    chat.muster.write("notes.txt", NOTES);
    let lines = TURNS.map(|(text, _)| text);
    let output = chat.start_caller(caller, &lines).finish();
    let noted = chat.noted();
    assert_eq!(output.code, 0, "{noted}");
    let answers = TURNS.map(|(_, answer)| answer).join("\n") + "\n";
    assert_eq!(chat.shown(), answers, "{noted}");

    let saved: Vec<_> = noted
        .lines()
        .filter_map(|line| line.strip_prefix("[saved ")?.strip_suffix(']'))
        .map(|path| std::fs::read_to_string(chat.muster.path(path)).unwrap())
        .collect();
    assert_eq!(saved, [NOTES_COUNTS; 2]);
}

fn shows_a_draft_and_its_withdrawal(caller: &Caller) {
    let storyteller = HeldStoryteller::start();
    let chat = Chat::start(Some(&storyteller), "");
    let process = chat.start_caller(caller, &["A story, slowly", "A story that fails"]);
    wait_until(|| chat.noted().contains(PROGRESS_NOTE));
    storyteller.gate.notify_one();
    for turn in 1..=2 {
        wait_until(|| chat.shown().matches(OPENING).count() >= turn);
        storyteller.gate.notify_one();
    }
    process.finish().exits(0);
    assert!(chat.noted().contains("lost the thread"), "{}", chat.noted());
    assert_eq!(
        chat.shown(),
        format!("{OPENING}{ENDING}\n{OPENING} [withdrawn]\n")
    );
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_python_caller_shows_each_answer_once_and_saves_the_file() {
    holds_a_conversation(&PYTHON);
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_typescript_caller_shows_each_answer_once_and_saves_the_file() {
    holds_a_conversation(&TYPESCRIPT);
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_python_caller_shows_a_draft_and_its_withdrawal() {
    shows_a_draft_and_its_withdrawal(&PYTHON);
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn the_typescript_caller_shows_a_draft_and_its_withdrawal() {
    shows_a_draft_and_its_withdrawal(&TYPESCRIPT);
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn adk_gets_each_answer_once_with_and_without_streaming() {
    let chat = Chat::start(None, "");
    let card = format!("{}{WELL_KNOWN_PATH}", chat.plan_url());
    let turns = &TURNS[..3];
    for mode in ["default", "streaming", "blocking"] {
        let mut args = vec![card.as_str(), mode];
        args.extend(turns.iter().map(|(text, _)| *text));
        let seen = Sdk::Adk.run("chat_caller", &args).unwrap();
        let mut has_partial_events = false;
        for (turn, (_, answer)) in turns.iter().enumerate() {
            let events = seen[turn].as_array().unwrap();
            let text: String = events
                .iter()
                .filter_map(|event| event["text"].as_str())
                .collect();
            assert_eq!(text, *answer, "{mode}: {seen}");
            has_partial_events |= events.iter().any(|event| event["partial"] == true);
        }
        assert_eq!(has_partial_events, mode != "blocking", "{mode}: {seen}");
    }
}

/// Serves the example's page, and returns its origin.
fn serve_page() -> String {
    let files = [
        ("index.html", "text/html"),
        ("chat.css", "text/css"),
        ("chat.js", "text/javascript"),
        ("a2a.js", "text/javascript"),
    ];
    let mut router = Router::new();
    for (name, media_type) in files {
        let content = read_example(&format!("web/{name}"));
        let response = ([("content-type", media_type)], content);
        router = router.route(&format!("/{name}"), get(response));
    }
    spawn_http_server(|_| router)
}

/// This sets the servers up. The checks of the page are in `tests/tools/chat.js`.
#[test]
#[ignore = "needs Chromium: run coordinator/tests/tools/install, then add `-- --include-ignored`"]
fn the_page_chats_from_another_origin_in_chromium() {
    let origin = serve_page();
    let flags = format!("--allow-origin {origin}");
    let storyteller = HeldStoryteller::start();
    let chat = Chat::start(None, &flags);
    let held_chat = Chat::start(Some(&storyteller), &flags);
    let setting = json!({
        "home": format!("{origin}/index.html"),
        "endpoint": format!("{}/a2a", chat.plan_url()),
        "turns": TURNS,
        "file": {"name": "notes.txt", "text": NOTES, "counts": NOTES_COUNTS},
        "held": {
            "endpoint": format!("{}/a2a", held_chat.plan_url()),
            "release": format!("{}/release", storyteller.url),
            "opening": OPENING,
            "ending": ENDING,
        },
    });
    run_external(
        &repository().join("coordinator/tests/tools"),
        "node",
        &["--test-reporter=spec", "chat.js"],
        &[("SETTING", &setting.to_string())],
    )
    .exits(0);
}

#[test]
fn the_analyst_says_why_it_cannot_read_a_file() {
    let samples = spawn_http_server(sample_agents::router);
    let binary = json!({"raw": "//4=", "filename": "a.png", "mediaType": "image/png"});
    for (parts, why) in [
        (json!([binary]), "a.png is not text"),
        (json!([binary, binary]), "one at a time"),
        (json!([{"raw": "Li4u"}]), "the file has no words"),
        (json!([{"url": samples}]), "send its bytes"),
        (json!([{"text": "And fox?"}]), "no file yet"),
    ] {
        let params = json!({"message": {"messageId": "m", "role": "ROLE_USER", "parts": parts}});
        let reply = call(&format!("{samples}/analyst/a2a"), "SendMessage", params);
        assert_contains(&reply["task"]["status"]["message"]["parts"][0]["text"], why);
    }
}

#[test]
fn the_guide_shows_the_plan_and_the_answers_as_they_are() {
    let guide = read_example("README.md");
    assert!(guide.contains(&read_example("plan.yaml")));
    for (text, answer) in [TURNS[0], TURNS[2], TURNS[4]] {
        assert!(guide.contains(text) && guide.contains(answer), "{text}");
    }
}
