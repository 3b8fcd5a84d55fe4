//! The `librarian` sample agent, which searches documents, and the plan in `examples/library` that
//! answers questions from them.

use crate::server::traces::Collector;
use crate::support::chat::{MockModel, model_reply, prompt_data};
use crate::support::harness::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// Any caller may read the answer to this, in `leave.md`.
const LEAVE_QUESTION: &str = "How many days of annual leave do staff have?";

/// A copy of the example, with a server and the librarian running on it.
struct Library {
    muster: Muster,
    server: Server,
    /// The token of a caller who has no roles, and so may not read the folder `people`.
    ann: String,
    _samples: Process,
}

impl Library {
    fn new(muster: Muster) -> Self {
        let example = repository().join("examples/library");
        for entry in walkdir::WalkDir::new(&example) {
            let entry = entry.unwrap();
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&example).unwrap();
                muster.write(name.to_str().unwrap(), std::fs::read(entry.path()).unwrap());
            }
        }
        // Two documents that the librarian cannot read.
        muster
            .write("documents/scan.pdf", "%PDF")
            .write("documents/people/latin.txt", b"caf\xe9");
        let server = muster.serve("");
        let mut samples =
            muster.start("samples --json --listen 127.0.0.1:0 --register --library documents");
        samples.first_line();
        // This plan passes a message to the librarian, and returns its result as it is.
        muster.add_plan(
            "raw",
            "steps: { s: { agent: librarian, expect: any } }\noutput: ${{ steps.s.result }}",
        );
        Self {
            ann: muster.create_key("ann"),
            muster,
            server,
            _samples: samples,
        }
    }

    /// Runs a plan on a message of one part, and returns the A2A task.
    fn send(&self, token: &str, plan: &str, part: Value) -> Value {
        let message = json!({
            "messageId": uuid::Uuid::new_v4(),
            "role": "ROLE_USER",
            "parts": [part],
            "metadata": {"skillId": plan},
        });
        let params = json!({"message": message});
        let (_, mut result) = self.server.call_as(token, "SendMessage", params);
        result["task"].take()
    }

    /// Returns the librarian's own result for a question.
    fn search(&self, token: &str, question: &str) -> Value {
        // The message claims another identity. The librarian must go by the token alone.
        let data = json!({"question": question, "sub": "pat", "roles": ["people"]});
        let mut task = self.send(token, "raw", json!({"data": data}));
        task["artifacts"][0]["parts"][0]["data"].take()
    }

    /// Has the librarian index the documents again, as the operator.
    fn publish(&self) {
        let request = json!({"data": {"publish": true}});
        let task = self.send(&self.muster.operator_token(), "raw", request);
        assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    }

    /// Runs the example's plan as Ann, with `model` to draft the answer, and returns the task.
    fn ask(&self, model: &MockModel, question: &str) -> Value {
        model.add_to(&self.muster, "drafter");
        self.muster.run("plans add plan.yaml").exits(0);
        let task = self.send(&self.ann, "ask-library", json!({"text": question}));
        self.muster.show_task(&task["id"])
    }
}

/// A model that cites each passage that it is given. `cite` makes the citation from the passage's
/// id and its last line.
fn citing_model(cite: fn(&str, &str) -> Value) -> MockModel {
    MockModel::new(move |request, _| {
        let mut citations = Vec::new();
        for passage in prompt_data(request)["passages"].as_array().unwrap() {
            let last_line = passage["text"].as_str().unwrap().lines().last().unwrap();
            citations.push(cite(passage["id"].as_str().unwrap(), last_line));
        }
        model_reply(json!({"answer": "A draft.", "citations": citations}))
    })
}

/// A model whose citations are all correct.
fn faithful_model() -> MockModel {
    citing_model(|id, quote| json!({"id": id, "quote": quote}))
}

#[test]
fn the_needed_passage_is_found_and_a_forbidden_document_is_in_no_result_count_or_trace() {
    let collector = Collector::new();
    let library = Library::new(collector.new_muster(&[
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
    ]));
    let muster = &library.muster;
    let ann = &library.ann;
    let found = library.search(ann, LEAVE_QUESTION);
    let best = &found["passages"][0];
    assert_eq!(best["source"], "leave.md");
    assert_eq!(best["lines"], json!([1, 3]));
    assert_eq!(found["stale"], false);
    assert_contains(&best["text"], "25 days");
    let version = best["version"].as_str().unwrap();
    assert_eq!(best["id"], format!("leave.md@{version}#L1-3"));
    assert_eq!(column(&found["unreadable"], "source"), json!(["scan.pdf"]));

    // The answer to this is in `people/pay.md`, which Ann may not read.
    let raises = "What is the budget for raises?";
    let before = [
        library.search(ann, raises),
        library.search(ann, "unused annual leave"),
    ];
    assert_eq!(before[0]["passages"], json!([]));
    assert!(before[0]["note"].is_string());
    // Wait until all three searches have been traced.
    let traced_searches = || {
        collector
            .spans_as_text()
            .matches("invoke_agent librarian")
            .count()
    };
    wait_until(|| traced_searches() == 3);
    for record in [collector.spans_as_text(), muster.stored_text()] {
        assert!(record.contains("25 days"));
        assert!(!record.contains("pay.md"));
        assert!(!record.contains("latin.txt"));
        assert!(!record.contains("3.5%"));
    }

    let for_pat = library.search(&muster.create_key("pat --role people"), raises);
    assert_eq!(
        column(&for_pat["passages"], "source"),
        json!(["people/pay.md"])
    );
    assert_eq!(
        column(&for_pat["unreadable"], "source"),
        json!(["people/latin.txt", "scan.pdf"])
    );

    // Ann's results are the same without the forbidden documents, so they told her nothing of them.
    std::fs::remove_dir_all(muster.path("documents/people")).unwrap();
    library.publish();
    assert_eq!(library.search(ann, raises), before[0]);
    assert_eq!(library.search(ann, "unused annual leave"), before[1]);

    // The librarian refuses a direct call, with no caller's token or with a forged one.
    let endpoint = muster.run("agents show librarian --json").json()["endpoint"].take();
    for headers in [&[][..], &[("muster-caller", "e30.e30.e30")]] {
        let request = rpc_request("ListTasks", json!({}));
        let (status, _) = post(endpoint.as_str().unwrap(), headers, request);
        assert_eq!(status, 401);
    }

    // Ann may not publish.
    let refused = library.send(ann, "raw", json!({"data": {"publish": true}}));
    assert_eq!(refused["status"]["state"], "TASK_STATE_FAILED");
}

#[test]
fn an_index_says_when_it_is_stale_and_publishing_brings_it_up_to_date() {
    let library = Library::new(Muster::new());
    let muster = &library.muster;
    let search = || library.search(&library.ann, LEAVE_QUESTION);
    let first = search();
    muster.write(
        "documents/handbook.txt",
        "\u{feff}Staff have 30 days of annual leave.\r\n",
    );
    assert_eq!(search()["stale"], true);
    assert_eq!(search()["index"], first["index"]);
    assert_eq!(search()["passages"], first["passages"]);

    library.publish();
    let conflicting = library.ask(&faithful_model(), LEAVE_QUESTION)["result"].take();
    let quotes = column(&conflicting["citations"], "quote").to_string();
    assert!(quotes.contains("\"Staff have 30 days"), "{conflicting}");
    assert!(quotes.contains("25 days"), "{conflicting}");
    assert!(conflicting["index"] != first["index"], "{conflicting}");

    std::fs::remove_file(muster.path("documents/leave.md")).unwrap();
    assert_eq!(
        library.ask(&faithful_model(), LEAVE_QUESTION)["result"]["stale"],
        true
    );
    library.publish();
    assert_eq!(
        column(&search()["passages"], "source"),
        json!(["handbook.txt"])
    );
    assert_eq!(search()["stale"], false);

    // A change in who may read takes effect with no new index.
    muster.write("documents/.readers", "pat");
    assert_eq!(search()["passages"], json!([]));
}

#[test]
fn no_draft_is_delivered_without_passages_a_model_and_citations_that_hold() {
    let library = Library::new(Muster::new());
    let unasked = faithful_model();
    for question in [
        "Which team won the football cup this year?",
        "\"NEAR( OR *",
        "the",
    ] {
        let result = library.ask(&unasked, question)["result"].take();
        assert_eq!(
            result["answer"],
            "No passage that you may read bears on this question."
        );
        assert_eq!(result["citations"], json!([]));
    }
    assert!(unasked.requests().is_empty());

    for (model, reason) in [
        (
            citing_model(|id, quote| json!({"id": id.replace("#L1", "#L2"), "quote": quote})),
            "no such passage",
        ),
        (
            citing_model(|id, _| json!({"id": id, "quote": "Staff have 52 days"})),
            "does not hold that quotation",
        ),
        (
            MockModel::new(|_, _| StatusCode::INTERNAL_SERVER_ERROR.into_response()),
            "HTTP 500",
        ),
    ] {
        let task = library.ask(&model, LEAVE_QUESTION);
        assert_eq!(task["state"], "failed");
        assert_eq!(task["result"], Value::Null);
        let ended = json!(library.muster.events(&task["id"], "attempt_ended"));
        assert!(ended.to_string().contains(reason), "{task}");
    }
}
