//! Event streams, and resuming them with `Last-Event-ID`.

use crate::support::harness::*;
use crate::support::mock::*;
use a2a_client::{Body, Client, HeaderName, Http};
use a2a_types::{Dialect, Method};
use futures::stream::{BoxStream, StreamExt};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Registers an agent `a`, and stores a plan `p` of five children, numbered from 0.
///
/// A child works until the returned counter is above its number. So storing 2 lets the first two
/// finish, and storing 5 lets the task complete.
pub(crate) fn add_five_held_children(muster: &Muster) -> (Mock, Arc<AtomicUsize>) {
    let released = Arc::new(AtomicUsize::new(0));
    let seen_by_agent = Arc::clone(&released);
    let agent = Mock::polled(move |call| {
        let id = call.subject();
        if !call.is_send() && id.parse::<usize>().unwrap() < seen_by_agent.load(SeqCst) {
            reply(call, completed_task(id, json!(id)))
        } else {
            reply(call, task(id, "WORKING"))
        }
    });
    muster.add_agent("a", &format!("{} --dedupes", agent.url));
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: ['0', '1', '2', '3', '4'] } }",
    );
    (agent, released)
}

/// An A2A call that is answered with a stream.
#[derive(Clone, Copy)]
pub(crate) struct StreamRequest<'a> {
    method: Method,
    params: &'a Value,
}

impl<'a> StreamRequest<'a> {
    fn send(params: &'a Value) -> Self {
        Self {
            method: Method::SendStreamingMessage,
            params,
        }
    }

    pub(crate) fn subscribe(params: &'a Value) -> Self {
        Self {
            method: Method::SubscribeToTask,
            params,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StreamEvent {
    /// What a client sends as `Last-Event-ID` to resume after this event. A draft has none.
    pub id: String,
    /// The event, without any JSON-RPC envelope.
    pub data: Value,
}

impl StreamEvent {
    fn from_frame(frame: a2a_client::Frame) -> Self {
        let json: Value = serde_json::from_slice(&frame.data).unwrap();
        Self {
            id: frame.id.unwrap_or_default(),
            data: json.get("result").unwrap_or(&json).clone(),
        }
    }
}

/// An open stream of a task's events, which a test reads by blocking.
pub(crate) struct EventStream(BoxStream<'static, StreamEvent>);

impl EventStream {
    /// Opens a stream after `last_event_id`, or a new one if that is empty.
    ///
    /// If the server refuses, the error is the body of its response.
    pub(crate) fn open(
        server: &Server,
        dialect: Dialect,
        request: StreamRequest<'_>,
        last_event_id: &str,
    ) -> Result<Self, String> {
        let endpoint = format!("{}/a2a", server.url).parse().unwrap();
        let header = HeaderName::from_static("last-event-id");
        let client = Client::speaking(dialect, &Http::default(), endpoint)
            .unwrap()
            .with_header(header, last_event_id.parse().unwrap());
        let response = RUNTIME.block_on(client.exchange(request.method, request.params));
        match response.unwrap().body {
            Body::Stream(frames) => {
                let events = frames.map(|frame| StreamEvent::from_frame(frame.unwrap()));
                Ok(Self(events.boxed()))
            }
            Body::Whole(bytes) => Err(String::from_utf8(bytes).unwrap()),
        }
    }

    /// Waits for the next `count` events. Returns fewer if the stream ends first.
    pub(crate) fn take(&mut self, count: usize) -> Vec<StreamEvent> {
        RUNTIME.block_on(self.0.by_ref().take(count).collect())
    }

    /// Reads events until the stream ends.
    pub(crate) fn take_rest(&mut self) -> Vec<StreamEvent> {
        self.take(usize::MAX)
    }
}

#[test]
fn a_stream_resumes_from_any_event_with_no_gap_and_no_repeat_across_a_restart() {
    let muster = Muster::new();
    let params = message("m", json!({}));
    let (_agent, released) = add_five_held_children(&muster);
    let server = muster.serve("");
    let send = StreamRequest::send(&params);
    let mut first = EventStream::open(&server, Dialect::JsonRpc, send, "").unwrap();
    let mut events = first.take(1);
    let task = json!({"id": events[0].data["task"]["id"]});
    let subscribe = StreamRequest::subscribe(&task);
    let mut others = [Dialect::JsonRpc, Dialect::HttpJson]
        .map(|dialect| EventStream::open(&server, dialect, subscribe, "").unwrap());
    released.store(2, SeqCst);
    events.extend(first.take(2));
    // Each stream opens with its own snapshot of the task. The updates after that are the same.
    for other in &mut others {
        assert_eq!(other.take(3)[1..], events[1..]);
    }

    // The third child ends while nobody listens.
    released.store(3, SeqCst);
    wait_until(|| muster.show_task(&task["id"])["report"]["counts"]["accepted"] == 3);
    drop(first);
    drop(others);
    drop(server);
    let server = muster.serve("");
    let mut resumed =
        EventStream::open(&server, Dialect::HttpJson, subscribe, &events[2].id).unwrap();
    released.store(5, SeqCst);
    events.extend(resumed.take_rest());
    let kinds: Vec<_> = events
        .iter()
        .map(|event| {
            event
                .data
                .as_object()
                .unwrap()
                .keys()
                .next()
                .unwrap()
                .as_str()
        })
        .collect();
    let mut expected_kinds = vec!["task"];
    expected_kinds.extend(["statusUpdate"; 5]);
    expected_kinds.extend(["artifactUpdate", "statusUpdate"]);
    assert_eq!(kinds, expected_kinds);
    let ids = events.iter().map(|event| event.id.parse::<u64>().unwrap());
    assert!(ids.is_sorted_by(|id, next| id < next));

    // Either method resumes from any event. Only after the last may it be refused.
    for (index, event) in events.iter().enumerate() {
        let later_events = &events[index + 1..];
        for request in [send, subscribe] {
            match EventStream::open(&server, Dialect::JsonRpc, request, &event.id) {
                Ok(mut stream) => assert_eq!(stream.take_rest(), later_events),
                Err(refusal) => {
                    assert!(later_events.is_empty(), "{refusal}");
                    assert!(refusal.contains("has ended"), "{refusal}");
                }
            }
        }
    }
    for wrong_id in ["soon", "0", "-1", "99999"] {
        let refusal = EventStream::open(&server, Dialect::HttpJson, subscribe, wrong_id).err();
        assert!(refusal.unwrap().contains("Last-Event-ID"), "{wrong_id}");
    }
}

#[test]
fn a_question_is_in_the_replay_although_it_has_been_answered() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let server = muster.serve("");
    let params = message("m", json!({"mode": "ask"}));
    let read_stream = |request, last_event_id: &str| {
        let stream = EventStream::open(&server, Dialect::JsonRpc, request, last_event_id);
        stream.unwrap().take_rest()
    };
    let asked = read_stream(StreamRequest::send(&params), "");
    let task = json!({"id": asked[0].data["task"]["id"]});
    muster
        .run(&format!("tasks reply {} yes", task["id"].as_str().unwrap()))
        .exits(0);

    let replay = read_stream(StreamRequest::subscribe(&task), &asked[0].id);
    let states: Vec<_> = replay
        .iter()
        .filter_map(|event| event.data["statusUpdate"]["status"]["state"].as_str())
        .collect();
    assert_eq!(
        states,
        ["INPUT_REQUIRED", "WORKING", "WORKING", "COMPLETED"]
            .map(|state| format!("TASK_STATE_{state}"))
    );
    assert_eq!(replay[..1], asked[1..]);
}

#[test]
fn a_reply_that_is_refused_has_not_been_passed_on_and_a_stream_that_a_question_ended_has_no_rest() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let server = muster.serve("--allow-webhook 127.0.0.1");
    let params = message("m", json!({"mode": "ask"}));
    let open = |params: &Value, last_event_id: &str| {
        let request = StreamRequest::send(params);
        EventStream::open(&server, Dialect::JsonRpc, request, last_event_id)
    };
    let asked = open(&params, "").unwrap().take_rest();
    let refusal = open(&params, &asked[1].id).err().unwrap();
    assert!(refusal.contains("waits for a person"));

    // The reply `first` is refused twice: for its event id, and then for one webhook too many.
    let id = &asked[0].data["task"]["id"];
    let mut reply = message("r", json!("first"));
    let receiver = spawn_http_server(|_| axum::Router::new());
    reply["message"]["taskId"] = id.clone();
    assert!(open(&reply, "999").err().unwrap().contains("Last-Event-ID"));
    for number in 0..10 {
        server.call(
            "CreateTaskPushNotificationConfig",
            json!({"taskId": id, "url": format!("{receiver}/{number}")}),
        );
    }
    reply["configuration"] = json!({"taskPushNotificationConfig": {"url": receiver}});
    assert!(open(&reply, "").err().unwrap().contains("limit of 10"));
    // So the question is still open for the reply `second`.
    let id = id.as_str().unwrap();
    let finished = muster.run(&format!("tasks reply {id} second")).exits(0);
    assert_eq!(finished.json()["s"]["value"], "second");
}
