//! Streams that resume.

use crate::support::harness::*;
use crate::support::mock::*;
use a2a_client::{Body, Client, HeaderName, Http};
use a2a_types::{Dialect, Method};
use futures::stream::{BoxStream, StreamExt};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Five children, of which so many may end.
pub(crate) fn gated(muster: &Muster) -> (Mock, Arc<AtomicUsize>) {
    let released = Arc::new(AtomicUsize::new(0));
    let gate = Arc::clone(&released);
    let agent = Mock::polled(move |call| match call.subject() {
        id if !call.is_send() && id.parse::<usize>().unwrap() < gate.load(SeqCst) => {
            reply(call, done(id, json!(id)))
        }
        id => reply(call, task(id, "WORKING")),
    });
    muster.add_agent("a", &format!("{} --dedupes", agent.url));
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any, for_each: ['0', '1', '2', '3', '4'] } }",
    );
    (agent, released)
}

/// Each event's id and JSON.
pub(crate) struct Stream(BoxStream<'static, (String, Value)>);

impl Stream {
    /// An error is the reply's message.
    pub(crate) fn open(
        server: &Server,
        dialect: Dialect,
        (method, params): (Method, &Value),
        after: &str,
    ) -> Result<Self, String> {
        let client = Client::speaking(
            dialect,
            &Http::default(),
            format!("{}/a2a", server.url).parse().unwrap(),
        )
        .unwrap();
        let client = client.with_header(
            HeaderName::from_static("last-event-id"),
            after.parse().unwrap(),
        );
        let read = |frame: a2a_client::Frame| {
            let json: Value = serde_json::from_slice(&frame.data).unwrap();
            (
                frame.id.unwrap(),
                json.get("result").unwrap_or(&json).clone(),
            )
        };
        match RUNTIME
            .block_on(client.exchange(method, params))
            .unwrap()
            .body
        {
            Body::Stream(frames) => Ok(Self(frames.map(move |frame| read(frame.unwrap())).boxed())),
            Body::Whole(bytes) => Err(String::from_utf8(bytes).unwrap()),
        }
    }

    pub(crate) fn take(&mut self, count: usize) -> Vec<(String, Value)> {
        RUNTIME.block_on(self.0.by_ref().take(count).collect())
    }
}

#[test]
fn a_stream_resumes_from_any_event_with_no_gap_and_no_repeat_across_a_restart() {
    let (muster, params) = (Muster::new(), message("m", json!({})));
    let ((_agent, released), server) = (gated(&muster), muster.serve(""));
    let send = (Method::SendStreamingMessage, &params);
    let mut first = Stream::open(&server, Dialect::JsonRpc, send, "").unwrap();
    let mut all = first.take(1);
    let name = json!({"id": all[0].1["task"]["id"]});
    let subscribe = (Method::SubscribeToTask, &name);
    let mut others = [Dialect::JsonRpc, Dialect::HttpJson]
        .map(|dialect| Stream::open(&server, dialect, subscribe, "").unwrap());
    released.store(2, SeqCst);
    all.extend(first.take(2));
    others
        .iter_mut()
        .for_each(|other| assert_eq!(other.take(3)[1..], all[1..]));

    // The third child ends while nobody listens.
    released.store(3, SeqCst);
    until(|| muster.show(&name["id"])["report"]["counts"]["accepted"] == 3);
    drop((first, others, server));
    let server = muster.serve("");
    let mut resumed = Stream::open(&server, Dialect::HttpJson, subscribe, &all[2].0).unwrap();
    released.store(5, SeqCst);
    all.extend(resumed.take(usize::MAX));
    let kinds: Vec<_> = all
        .iter()
        .map(|(_, event)| event.as_object().unwrap().keys().next().unwrap().as_str())
        .collect();
    assert_eq!(
        kinds,
        [
            &["task"],
            &["statusUpdate"; 5][..],
            &["artifactUpdate", "statusUpdate"]
        ]
        .concat()
    );
    assert!(all.is_sorted_by(|one, next| one.0.parse::<u64>().unwrap() < next.0.parse().unwrap()));

    for (at, (id, _)) in all.iter().enumerate() {
        for call in [send, subscribe] {
            match Stream::open(&server, Dialect::JsonRpc, call, id) {
                Ok(mut rest) => assert_eq!(rest.take(usize::MAX), all[at + 1..]),
                Err(refusal) => assert!(
                    at + 1 == all.len() && refusal.contains("has ended"),
                    "{refusal}"
                ),
            }
        }
    }
    for wrong in ["soon", "0", "-1", "99999"] {
        assert!(
            Stream::open(&server, Dialect::HttpJson, subscribe, wrong)
                .err()
                .unwrap()
                .contains("Last-Event-ID"),
            "{wrong}"
        );
    }
}

#[test]
fn a_question_is_in_the_replay_although_it_has_been_answered() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan("p", "steps: { s: { agent: chaos, expect: any } }");
    let (server, params) = (muster.serve(""), message("m", json!({"mode": "ask"})));
    let asked = Stream::open(
        &server,
        Dialect::JsonRpc,
        (Method::SendStreamingMessage, &params),
        "",
    )
    .unwrap()
    .take(usize::MAX);
    let name = json!({"id": asked[0].1["task"]["id"]});
    muster
        .run(&format!("tasks reply {} yes", name["id"].as_str().unwrap()))
        .exits(0);

    let replay = Stream::open(
        &server,
        Dialect::JsonRpc,
        (Method::SubscribeToTask, &name),
        &asked[0].0,
    )
    .unwrap()
    .take(usize::MAX);
    let states: Vec<_> = replay
        .iter()
        .filter_map(|(_, event)| event["statusUpdate"]["status"]["state"].as_str())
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
    let (server, params) = (
        muster.serve("--allow-webhook 127.0.0.1"),
        message("m", json!({"mode": "ask"})),
    );
    let open = |params: &Value, after: &str| {
        Stream::open(
            &server,
            Dialect::JsonRpc,
            (Method::SendStreamingMessage, params),
            after,
        )
    };
    let asked = open(&params, "").unwrap().take(usize::MAX);
    assert!(
        open(&params, &asked[1].0)
            .err()
            .unwrap()
            .contains("waits for a person")
    );

    let (id, mut reply, receiver) = (
        &asked[0].1["task"]["id"],
        message("r", json!("first")),
        host(|_| axum::Router::new()),
    );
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
    assert_eq!(
        muster
            .run(&format!("tasks reply {} second", id.as_str().unwrap()))
            .exits(0)
            .json()["s"]["value"],
        "second"
    );
}
