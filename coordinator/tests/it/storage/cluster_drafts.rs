//! A subscriber gets a task's drafts at a node that does not own the task.

use super::cluster::{on_postgres, start_three_nodes, wait_for_state};
use crate::server::streams::{EventStream, StreamRequest};
use crate::support::harness::*;
use crate::support::mock::*;
use a2a_types::{Content, Dialect, Part};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// The id of the latest row that was posted to the relay. It gives nothing if none ever was.
const ROWS_EVER_POSTED: &str = "SELECT last_value FROM relay_id_seq WHERE is_called";
const ROWS_WAITING: &str = "SELECT count(*) FROM relay";

/// A polled agent with one task, which says only what the test has it say.
struct Speaker {
    task: Arc<Mutex<Value>>,
    mock: Mock,
}

impl Speaker {
    /// Registers it, and stores a plan that streams its answer.
    fn add_to(muster: &Muster, expect: &str) -> Self {
        let remote_task = Arc::new(Mutex::new(task("t", "WORKING")));
        let shown = Arc::clone(&remote_task);
        let mock = Mock::polled(move |call| reply(call, shown.lock().unwrap().clone()));
        muster.add_agent("a", &mock.url);
        let steps = format!("steps: {{ s: {{ agent: a, stream: true, expect: {expect} }} }}");
        muster.add_plan("p", &(steps + "\noutput: ${{ steps.s.result }}"));
        Self {
            task: remote_task,
            mock,
        }
    }

    /// `state` is what follows `TASK_STATE_`, and `parts` are all that it has said so far.
    fn show(&self, state: &str, parts: Value) {
        let mut shown = task("t", state);
        shown["artifacts"] = json!([{"artifactId": "out", "parts": parts}]);
        if state == "INPUT_REQUIRED" {
            shown["status"]["message"] =
                json!({"messageId": "q", "role": "ROLE_AGENT", "parts": [{"text": "Go on?"}]});
        }
        *self.task.lock().unwrap() = shown;
    }

    fn say(&self, text: &str) {
        self.show("WORKING", json!([{"text": text}]));
    }

    fn finish(&self, text: &str) {
        self.show("COMPLETED", json!([{"text": text}]));
    }
}

/// A client that assembles the result's text by A2A's own rule.
struct Subscriber {
    stream: EventStream,
    text: String,
    /// All the text that it has been sent. It differs from `text` if any came twice.
    received: String,
    state: Value,
}

impl Subscriber {
    fn at(node: &Server, id: &Value) -> Self {
        let params = json!({"id": id});
        let request = StreamRequest::subscribe(&params);
        Self {
            stream: EventStream::open(node, Dialect::JsonRpc, request, "").unwrap(),
            text: String::new(),
            received: String::new(),
            state: Value::Null,
        }
    }

    /// Reads one event, and returns the parts that it brings.
    fn read(&mut self) -> Vec<Value> {
        let event = self.stream.take(1).pop().expect("the stream has ended");
        if let Some(update) = event.data.get("statusUpdate") {
            self.state = update["status"]["state"].clone();
        }
        let Some(update) = event.data.get("artifactUpdate") else {
            return Vec::new();
        };
        if update["append"] != true {
            self.text.clear();
        }
        let parts = update["artifact"]["parts"].as_array().unwrap();
        for text in parts.iter().filter_map(|part| part["text"].as_str()) {
            self.text += text;
            self.received += text;
        }
        parts.clone()
    }

    #[track_caller]
    fn expect_text(&mut self, expected: &str) {
        while self.text.len() < expected.len() {
            self.read();
        }
        assert_eq!(self.text, expected);
    }

    /// Asserts that it has been sent exactly this text, once, by the time of this state.
    #[track_caller]
    fn expect_state(&mut self, state: &str, expected: &str) {
        while self.state != format!("TASK_STATE_{state}") {
            self.read();
        }
        assert_eq!(self.text, expected);
        assert_eq!(self.received, expected);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn early_and_late_subscribers_on_other_nodes_get_the_tokens_live_and_once() {
    let muster = on_postgres();
    let speaker = Speaker::add_to(&muster, "text");
    let [owner, second, third] = start_three_nodes(&muster, "");
    let id = owner.start_task(json!({}));
    let mut early = Subscriber::at(&second, &id);
    speaker.say("Once upon");
    early.expect_text("Once upon");
    let commits = "SELECT length FROM chains WHERE key > 0";
    muster.wait_for_newest_task(has_remote_tasks(1));
    let commits_before = muster.sql(commits);
    speaker.say("Once upon a time");
    early.expect_text("Once upon a time");

    // One joins a node that has the text already, and one a node that must ask for it.
    let mut subscribers = [
        early,
        Subscriber::at(&second, &id),
        Subscriber::at(&third, &id),
    ];
    for subscriber in &mut subscribers {
        subscriber.expect_text("Once upon a time");
    }
    assert_eq!(muster.sql(commits), commits_before);
    speaker.finish("Once upon a time, the end.");
    for subscriber in &mut subscribers {
        subscriber.expect_state("COMPLETED", "Once upon a time, the end.");
    }
    assert!(muster.events(&id, "claimed").is_empty());
    wait_until(|| muster.sql(ROWS_WAITING) == "0");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn subscribers_stay_connected_and_get_the_text_once_when_the_owner_is_killed() {
    let muster = on_postgres();
    let speaker = Speaker::add_to(&muster, "text");
    let [owner, second, third] = start_three_nodes(&muster, "");
    let id = owner.start_task(json!({}));
    muster.wait_for_newest_task(has_remote_tasks(1));
    // One of these nodes becomes the owner, and the other must turn to it.
    let mut subscribers = [&second, &third].map(|node| Subscriber::at(node, &id));
    speaker.say("Once upon");
    for subscriber in &mut subscribers {
        subscriber.expect_text("Once upon");
    }

    drop(owner);
    speaker.say("Once upon a time");
    for subscriber in &mut subscribers {
        subscriber.expect_text("Once upon a time");
    }
    speaker.finish("Once upon a time, the end.");
    for subscriber in &mut subscribers {
        subscriber.expect_state("COMPLETED", "Once upon a time, the end.");
    }
    assert_eq!(speaker.mock.calls("Send").len(), 1);
    wait_until(|| muster.sql(ROWS_WAITING) == "0");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn nothing_is_posted_while_nobody_listens_on_another_node() {
    let muster = on_postgres();
    let speaker = Speaker::add_to(&muster, "text");
    let [owner, other, _third] = start_three_nodes(&muster, "");
    let id = owner.start_task(json!({}));
    let mut local = Subscriber::at(&owner, &id);
    for text in ["Once upon", "Once upon a time"] {
        speaker.say(text);
        local.expect_text(text);
    }
    assert_eq!(muster.sql(ROWS_EVER_POSTED), "");

    Subscriber::at(&other, &id).expect_text("Once upon a time");
    assert_ne!(muster.sql(ROWS_EVER_POSTED), "");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn the_text_before_a_question_reaches_another_node_first() {
    let muster = on_postgres();
    let speaker = Speaker::add_to(&muster, "text");
    let [owner, other, _third] = start_three_nodes(&muster, "");
    let id = owner.start_task(json!({}));
    let mut subscriber = Subscriber::at(&other, &id);
    speaker.say("Once upon");
    subscriber.expect_text("Once upon");
    speaker.show("INPUT_REQUIRED", json!([{"text": "Once upon a time"}]));
    subscriber.expect_state("INPUT_REQUIRED", "Once upon a time");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_file_of_many_batches_reaches_another_node_whole() {
    let muster = on_postgres();
    let speaker = Speaker::add_to(&muster, "parts");
    let [owner, other, _third] = start_three_nodes(&muster, "");
    let id = owner.start_task(json!({}));
    let mut subscriber = Subscriber::at(&other, &id);
    // This is more than may wait in the table at once.
    let bytes = (0..5_000_000).map(|index| (index % 251) as u8).collect();
    let file = json!(Part::from(Content::Raw(bytes)));
    speaker.show("WORKING", json!([{"text": "Here it is."}, file]));
    subscriber.expect_text("Here it is.");
    let has_file = |parts: Vec<Value>| parts.iter().any(|part| part["raw"] == file["raw"]);
    while !has_file(subscriber.read()) {}
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn an_erasure_leaves_no_chunk_in_the_table() {
    let muster = on_postgres();
    let speaker = Speaker::add_to(&muster, "text");
    let [owner, other, _third] = start_three_nodes(&muster, "");
    // Each row is copied for a node 7, which never reads. The copies neither expire nor lose their
    // node, so only the erasure can delete them.
    muster.sql(
        "INSERT INTO nodes VALUES (7, now() + interval '1 hour', false, 2);
         CREATE FUNCTION copy_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO muster.relay (sender, recipient, tasks, body)
             VALUES (7, 7, NEW.tasks, NEW.body);
             RETURN NULL; END $$;
         CREATE TRIGGER copy_row AFTER INSERT ON relay
         FOR EACH ROW WHEN (NEW.recipient <> 7) EXECUTE FUNCTION copy_row()",
    );
    let id = owner.start_task(json!({}));
    let mut subscriber = Subscriber::at(&other, &id);
    speaker.say("Once upon a canary");
    subscriber.expect_text("Once upon a canary");
    speaker.finish("Once upon a canary");
    wait_for_state(&owner, &id, "COMPLETED");

    let chunks = "SELECT count(*) FROM relay WHERE position('canary'::bytea IN body) > 0";
    assert_ne!(muster.sql(chunks), "0");
    let erase = format!("ledger erase {} --yes", id.as_str().unwrap());
    muster.run(&erase).exits(0);
    assert_eq!(muster.sql(chunks), "0");
}
