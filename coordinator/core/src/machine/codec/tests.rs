use super::*;
use crate::machine::{AgentCapabilities, AttemptId, ChildNo, Outcome, RunNo, payload};
use a2a_types::Part;
use muster_base::to_json;
use serde_json::json;

fn slot_with_result(value: Value) -> EventKind {
    EventKind::SlotComputed {
        run: RunNo(0),
        outcome: Outcome::Accepted,
        payload: payload::WorkEnded::accepted(value),
    }
}

fn attempt_with_parts(parts: Vec<Part>) -> EventKind {
    EventKind::AttemptStarted {
        attempt: AttemptId {
            child: ChildNo(0),
            number: 1,
        },
        deadline: Moment(0),
        child_deadline: None,
        capabilities: AgentCapabilities::default(),
        approvals: Vec::new(),
        payload: payload::AttemptStarted {
            parts: Some(parts.into()),
        },
    }
}

/// Writes the events, checks that they read back the same, and returns the stored payload.
fn round_trip(kinds: Vec<EventKind>) -> String {
    let events: Vec<_> = kinds
        .into_iter()
        .map(|kind| Event {
            at: Moment(0),
            kind,
        })
        .collect();
    let EncodedEvents { body, payload } = EventCodec::default().write(&events);
    let read = EventCodec::default()
        .read(Moment(0), &body, payload.as_deref())
        .unwrap();
    let texts = |events: &[Event]| {
        events
            .iter()
            .map(|event| to_json(&event.kind.payload()))
            .collect::<Vec<_>>()
    };
    assert_eq!(texts(&read), texts(&events));
    payload.unwrap()
}

#[test]
fn a_value_is_stored_once() {
    let item = json!({"company": "STMicroelectronics", "weight": 30});
    let essay = "word ".repeat(100);
    let sent = || {
        attempt_with_parts(vec![
            Part::text("a prompt ".repeat(9)),
            Part::data(item.clone()),
        ])
    };
    let payload = round_trip(vec![
        EventKind::StepStarted {
            run: RunNo(0),
            frame: Default::default(),
            step: "s".parse().unwrap(),
            items: Some(2),
            recheck_for: None,
            payload: payload::StepStarted {
                items: Some(vec![json!(0), item.clone()].into()),
            },
        },
        sent(),
        sent(),
        sent(),
        slot_with_result(json!({"essay": essay, "n": 1})),
        slot_with_result(json!({"all": [{"essay": essay, "n": 1}], "best": essay, "of": item})),
    ]);
    assert_eq!(
        ["STMicro", "\"a prompt", &essay].map(|text| payload.matches(text).count()),
        [1, 1, 1],
        "{payload}"
    );
}

#[test]
fn values_that_only_look_like_pointers_or_like_repeats_come_back_as_they_were() {
    let long = |middle| format!("{0}{middle}{0}", "x".repeat(40));
    let values = [
        json!({"a": long(1), "b": long(1)}),
        json!({"b": long(1), "a": long(1)}),
        json!({"a": long(2), "b": long(1)}),
        json!({"=": "/1/result"}),
        json!([{"==": {"=": {"a": long(1), "b": long(1)}}}, {"=": 1, "b": 2}, {"": 3}]),
    ];
    let sent = |value: &Value| attempt_with_parts(vec![Part::data(value.clone())]);
    round_trip(values.iter().map(sent).collect());
    round_trip(values.into_iter().map(slot_with_result).collect());
}
