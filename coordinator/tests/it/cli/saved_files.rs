//! `--save DIR`, and how a result's files are shown without it.

use crate::support::harness::*;
use crate::support::mock::{Mock, reply, task};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// A Muster whose plan `p` gets these parts from an agent. `ending` is the plan's last lines.
fn with_parts(parts: Value, ending: &str) -> (Muster, Mock) {
    let agent = Mock::polled(move |call| {
        let mut task = task("t", "COMPLETED");
        task["artifacts"] = json!([{"artifactId": "out", "parts": parts}]);
        reply(call, task)
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    let plan = format!("steps: {{ s: {{ agent: a, expect: parts }} }}\n{ending}");
    muster.add_plan("p", &plan);
    (muster, agent)
}

fn raw(filename: &str, content: &str) -> Value {
    json!({"raw": BASE64_STANDARD.encode(content), "filename": filename})
}

/// Each file of the folder as `NAME=CONTENT`, in order.
fn listing(muster: &Muster, folder: &str) -> Vec<String> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(muster.path(folder)).unwrap() {
        let entry = entry.unwrap();
        let content = std::fs::read_to_string(entry.path()).unwrap_or_default();
        files.push(format!("{}={content}", entry.file_name().display()));
    }
    files.sort();
    files
}

#[test]
fn files_are_saved_under_safe_names_and_nothing_is_overwritten_or_fetched() {
    let store = Mock::answering();
    let parts = json!([
        {"text": "Here they are."},
        raw("../up.txt", "up"),
        raw(".hidden", "hidden"),
        raw("kept.txt", "new"),
        raw("link.txt", "linked"),
        raw("bell\u{7}.txt", "bell"),
        {"raw": BASE64_STANDARD.encode("picture"), "mediaType": "image/png"},
        {"text": "# Notes", "filename": "notes.md"},
        {"url": format!("{}{}", store.url, agent_card::WELL_KNOWN_PATH), "filename": "far.json"},
    ]);
    // The files are in both the result and `attach`, and are saved once.
    let (muster, _) = with_parts(parts, "attach: ${{ steps.s.result }}");
    muster.write("out/kept.txt", "old");
    std::os::unix::fs::symlink(muster.path("target"), muster.path("out/link.txt")).unwrap();

    muster
        .run("run p --save out")
        .exits(0)
        .stderr_has("saved out/kept-2.txt (3 B)")
        .stderr_has("no URL is fetched: far.json");
    assert_eq!(
        listing(&muster, "out"),
        [
            "bell_.txt=bell",
            "file.png=picture",
            "hidden=hidden",
            "kept-2.txt=new",
            "kept.txt=old",
            "link-2.txt=linked",
            "link.txt=",
            "notes.md=# Notes",
            "up.txt=up",
        ]
    );
    assert!(!muster.path("up.txt").exists());
    assert!(!muster.path("target").exists());
    assert!(store.card_requests().is_empty());
}

#[test]
fn attached_files_can_be_saved_later() {
    let ending = "output: done\nattach: ${{ steps.s.result }}";
    let (muster, _) = with_parts(json!([raw("a.txt", "one"), raw("a.txt", "two")]), ending);
    let run = muster.run("run p").exits(0).stderr_has("has 2 files");
    assert_eq!(run.stdout, "done\n");

    let task = muster.wait_for_newest_task(has_ended);
    let show = format!("tasks show {} --json --save new/folder", task_id(&task));
    assert_eq!(muster.run(&show).exits(0).json()["result"], "done");
    let expected = ["a-2.txt=two", "a.txt=one"];
    assert_eq!(listing(&muster, "new/folder"), expected);
}

#[test]
fn a_folder_that_cannot_be_made_is_refused_before_the_task_starts() {
    let (muster, agent) = with_parts(json!([{"text": "No files."}]), "");
    muster.write("taken", "");
    for folder in ["taken", "taken/inside"] {
        muster
            .run(&format!("run p --save {folder}"))
            .exits(2)
            .stderr_has("name another folder");
    }
    assert!(agent.all_calls().is_empty());
    muster
        .run("run p --save out")
        .exits(0)
        .stderr_has("the result has no files");
}

#[test]
fn a_terminal_gets_the_size_of_a_large_file_and_a_pipe_gets_all_of_it() {
    let file = raw("large.txt", &"x".repeat(100 * 1024));
    let (muster, _) = with_parts(json!([file]), "");
    let screen = muster
        .run_at_terminal("run p", "")
        .exits(0)
        .stdout_has("(100.0 KiB, not shown)")
        .stdout_has("--save DIR");
    assert!(!screen.stdout.contains(&BASE64_STANDARD.encode("xxxxxx")));
    assert_eq!(muster.run("run p").exits(0).json(), json!({"s": [file]}));
}
