//! The librarian, and the example plan that answers from it.

use crate::server::traces::Collector;
use crate::support::chat::{Chat, data_in, said};
use crate::support::harness::*;
use serde_json::{Value, json};

const LEAVE: &str = "How many days of annual leave do staff have?";

struct Library {
    muster: Muster,
    server: Server,
    ann: String,
    _samples: Process,
}

impl Library {
    fn new(muster: Muster) -> Self {
        let example = repository().join("examples/library");
        for file in walkdir::WalkDir::new(&example)
            .into_iter()
            .map(Result::unwrap)
            .filter(|file| file.file_type().is_file())
        {
            muster.write(
                file.path()
                    .strip_prefix(&example)
                    .unwrap()
                    .to_str()
                    .unwrap(),
                std::fs::read(file.path()).unwrap(),
            );
        }
        muster
            .write("documents/scan.pdf", "%PDF")
            .write("documents/people/latin.txt", b"caf\xe9");
        let (server, mut samples) = (
            muster.serve(""),
            muster.start("samples --json --listen 127.0.0.1:0 --register --library documents"),
        );
        samples.first_line();
        muster.add_plan(
            "raw",
            "steps: { s: { agent: librarian, expect: any } }\noutput: ${{ steps.s.result }}",
        );
        Self {
            ann: muster.key("ann"),
            muster,
            server,
            _samples: samples,
        }
    }

    fn send(&self, token: &str, plan: &str, part: Value) -> Value {
        let message = json!({"messageId": uuid::Uuid::new_v4(), "role": "ROLE_USER", "parts": [part], "metadata": {"skillId": plan}});
        self.server
            .call_as(token, "SendMessage", json!({"message": message}))
            .1["task"]
            .take()
    }

    fn find(&self, token: &str, question: &str) -> Value {
        // Nothing in a message says who is asking.
        let data = json!({"question": question, "sub": "pat", "roles": ["people"]});
        self.send(token, "raw", json!({"data": data}))["artifacts"][0]["parts"][0]["data"].take()
    }

    fn publish(&self) {
        assert_eq!(
            self.send(
                &self.muster.token(),
                "raw",
                json!({"data": {"publish": true}})
            )["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
    }

    fn ask(&self, model: &Chat, question: &str) -> Value {
        model.add_to(&self.muster, "drafter");
        self.muster.run("plans add plan.yaml").exits(0);
        self.muster
            .show(&self.send(&self.ann, "ask-library", json!({"text": question}))["id"])
    }
}

/// It cites each passage that it is given, as `change` has it.
fn citing(change: fn(&str, &str) -> Value) -> Chat {
    Chat::new(move |request, _| {
        let passages = data_in(request)["passages"].take();
        let cite = |passage: &Value| {
            change(
                passage["id"].as_str().unwrap(),
                passage["text"].as_str().unwrap().lines().last().unwrap(),
            )
        };
        said(
            json!({"answer": "A draft.", "citations": passages.as_array().unwrap().iter().map(cite).collect::<Value>()}),
        )
    })
}

fn faithful() -> Chat {
    citing(|id, quote| json!({"id": id, "quote": quote}))
}

#[test]
fn the_needed_passage_is_found_and_a_forbidden_document_is_in_no_result_count_or_trace() {
    let collector = Collector::new();
    let library = Library::new(collector.watching(&[
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
    ]));
    let (muster, ann) = (&library.muster, &library.ann);
    let found = library.find(ann, LEAVE);
    let best = &found["passages"][0];
    assert_eq!(
        json!([best["source"], best["lines"], found["stale"]]),
        json!(["leave.md", [1, 3], false])
    );
    assert!(
        best["text"].as_str().unwrap().contains("25 days")
            && best["id"] == format!("leave.md@{}#L1-3", best["version"].as_str().unwrap())
    );
    assert_eq!(column(&found["unreadable"], "source"), json!(["scan.pdf"]));
    let raises = "What is the budget for raises?";
    let before = [
        library.find(ann, raises),
        library.find(ann, "unused annual leave"),
    ];
    assert!(before[0]["passages"] == json!([]) && before[0]["note"].is_string());
    until(|| {
        collector
            .everything()
            .matches("invoke_agent librarian")
            .count()
            == 3
    });
    for record in [collector.everything(), muster.stored()] {
        assert!(
            record.contains("25 days")
                && !record.contains("pay.md")
                && !record.contains("latin.txt")
                && !record.contains("3.5%")
        );
    }

    let pats = library.find(&muster.key("pat --role people"), raises);
    assert_eq!(
        json!([
            column(&pats["passages"], "source"),
            column(&pats["unreadable"], "source")
        ]),
        json!([["people/pay.md"], ["people/latin.txt", "scan.pdf"]])
    );
    // To one who may not read them, it is as if they had never been there.
    std::fs::remove_dir_all(muster.folder.path().join("documents/people")).unwrap();
    library.publish();
    assert_eq!(
        [
            library.find(ann, raises),
            library.find(ann, "unused annual leave")
        ],
        before
    );

    let endpoint = muster.run("agents show librarian --json").json()["endpoint"].take();
    for headers in [&[][..], &[("muster-caller", "e30.e30.e30")]] {
        assert_eq!(
            post(
                endpoint.as_str().unwrap(),
                headers,
                envelope("ListTasks", json!({}))
            )
            .0,
            401
        );
    }
    assert_eq!(
        library.send(ann, "raw", json!({"data": {"publish": true}}))["status"]["state"],
        "TASK_STATE_FAILED"
    );
}

#[test]
fn an_index_says_when_it_is_stale_and_the_next_has_what_is_there() {
    let library = Library::new(Muster::new());
    let (muster, find) = (&library.muster, || library.find(&library.ann, LEAVE));
    let first = find();
    muster.write(
        "documents/handbook.txt",
        "\u{feff}Staff have 30 days of annual leave.\r\n",
    );
    assert_eq!(
        json!([find()["stale"], find()["index"], find()["passages"]]),
        json!([true, first["index"], first["passages"]])
    );

    library.publish();
    let conflicting = library.ask(&faithful(), LEAVE)["result"].take();
    let quotes = column(&conflicting["citations"], "quote").to_string();
    assert!(
        quotes.contains("\"Staff have 30 days")
            && quotes.contains("25 days")
            && conflicting["index"] != first["index"],
        "{conflicting}"
    );

    std::fs::remove_file(muster.folder.path().join("documents/leave.md")).unwrap();
    assert_eq!(library.ask(&faithful(), LEAVE)["result"]["stale"], true);
    library.publish();
    assert_eq!(
        json!([column(&find()["passages"], "source"), find()["stale"]]),
        json!([["handbook.txt"], false])
    );
    muster.write("documents/.readers", "pat");
    assert_eq!(find()["passages"], json!([]));
}

#[test]
fn no_draft_is_delivered_without_passages_a_model_and_citations_that_hold() {
    let (library, unasked) = (Library::new(Muster::new()), faithful());
    for question in [
        "Which team won the football cup this year?",
        "\"NEAR( OR *",
        "the",
    ] {
        let result = library.ask(&unasked, question)["result"].take();
        assert_eq!(
            json!([result["answer"], result["citations"]]),
            json!(["No passage that you may read bears on this question.", []])
        );
    }
    assert!(unasked.requests().is_empty());

    for (model, fault) in [
        (
            citing(|id, quote| json!({"id": id.replace("#L1", "#L2"), "quote": quote})),
            "no such passage",
        ),
        (
            citing(|id, _| json!({"id": id, "quote": "Staff have 52 days"})),
            "does not hold that quotation",
        ),
        (
            Chat::new(|_, _| {
                axum::response::IntoResponse::into_response(
                    axum::http::StatusCode::INTERNAL_SERVER_ERROR,
                )
            }),
            "HTTP 500",
        ),
    ] {
        let task = library.ask(&model, LEAVE);
        assert_eq!(
            json!([task["state"], task["result"]]),
            json!(["failed", null])
        );
        assert!(
            json!(library.muster.events(&task["id"], "attempt_ended"))
                .to_string()
                .contains(fault),
            "{task}"
        );
    }
}
