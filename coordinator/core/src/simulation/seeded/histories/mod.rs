//! Simulated tasks as they were stored, in `tests/recorded/histories.jsonl`. Between them they have every event.
//!
//! Its lines never change. `MUSTER_UPDATE=1 cargo test snapshot` adds one for each thing that none of them shows yet.

mod recording;

use super::plans::Cast;
use super::transcript;
use crate::machine;
use crate::machine::{Admission, AgentCapabilities, Event, EventCodec, EventKind, Input, State};
use crate::simulation::world::fold;
use muster_base::{Caller, Moment, TaskId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/recorded/histories.jsonl"
);
/// It only turns a hang into a failure.
const MOST_DECISIONS: usize = 1000;

#[derive(Serialize, Deserialize)]
struct History {
    id: TaskId,
    plans: Vec<Value>,
    /// The time, body and payload of each.
    records: Vec<(Moment, Value, Option<Value>)>,
    /// What the build that stored it made of it.
    meaning: Value,
}

/// Those of one millisecond count as one.
fn decisions(events: &[Event]) -> impl Iterator<Item = &[Event]> {
    events.chunk_by(|one, next| one.at == next.at)
}

fn records_of(events: &[Event]) -> Vec<(Moment, Value, Option<Value>)> {
    let mut codec = EventCodec::default();
    let record = |events: &[Event]| {
        let (body, payload) = codec.write(events);
        (
            events[0].at,
            body.parse().unwrap(),
            payload.map(|text| text.parse().unwrap()),
        )
    };
    decisions(events).map(record).collect()
}

/// What agents know the work by, when the task is next due after each decision, and how it ended.
fn meaning_of(id: TaskId, cast: &Cast, events: &[Event]) -> Value {
    let (mut state, mut sends, mut timers) = (
        State::begin(id, &events[0]).unwrap(),
        Vec::new(),
        Vec::new(),
    );
    for decision in decisions(&events[1..]) {
        decision
            .iter()
            .for_each(|event| state.apply(event).unwrap());
        for sent in state.open_sends().filter(|id| {
            decision
                .iter()
                .any(|event| event.kind.attempt() == Some(*id))
        }) {
            sends.extend(state.outgoing(&cast.program, sent, None).map(|out| {
                json!([
                    out.message.message_id,
                    out.message.context_id,
                    out.coordination.idempotency_key,
                    out.message.parts
                ])
            }));
        }
        timers.push(state.next_timer());
    }
    let (report, ending) = (state.report(), state.ending.unwrap());
    let unresolved: Vec<_> = report.unresolved.iter().map(|work| &work.child).collect();
    let undos: Vec<_> = report
        .compensations
        .iter()
        .map(|undo| (&undo.child, undo.outcome))
        .collect();
    json!({"sends": sends, "timers": timers, "state": ending.state, "reason": ending.reason, "result": ending.result,
           "counts": report.counts, "unresolved": unresolved, "undos": undos})
}

impl History {
    fn all() -> Vec<Self> {
        std::fs::read_to_string(FILE)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    fn events(&self) -> Vec<Event> {
        let mut codec = EventCodec::default();
        let read = |(at, body, payload): &(Moment, Value, Option<Value>)| {
            codec
                .read(
                    *at,
                    &to_json(body),
                    payload.as_ref().map(to_json).as_deref(),
                )
                .unwrap()
        };
        self.records.iter().flat_map(read).collect()
    }

    /// Its events' types, the keys of each, and the words that those hold.
    fn shows(&self) -> BTreeSet<String> {
        let mut shown = BTreeSet::new();
        for Event { kind: fact, .. } in self.events() {
            let note = json!(fact.payload());
            let fact = json!(fact);
            let kind = fact["type"].as_str().unwrap();
            shown.insert(kind.to_owned());
            for (key, value) in [&fact, &note]
                .into_iter()
                .filter_map(Value::as_object)
                .flatten()
            {
                let is_word =
                    ["outcome", "work", "cancel", "why", "reason", "state"].contains(&key.as_str());
                shown.insert(if is_word && value.is_string() {
                    format!("{key}={value}")
                } else {
                    format!("{kind}.{key}")
                });
            }
        }
        shown
    }
}

#[test]
fn every_event_is_in_the_snapshot_of_histories() {
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        recording::add_what_is_missing();
    }
    let shown: BTreeSet<_> = History::all().iter().flat_map(History::shows).collect();
    for variant in json!(schemars::schema_for!(EventKind))["oneOf"]
        .as_array()
        .unwrap()
    {
        let kind = variant["properties"]["type"]["const"].as_str().unwrap();
        assert!(
            shown.contains(kind),
            "no history has `{kind}`; CONTRIBUTING.md says how to add one"
        );
    }
}

#[test]
fn a_stored_history_is_read_whole_and_means_the_same() {
    for history in History::all() {
        let events = history.events();
        // Reading passes over a key that it no longer knows, so only writing again shows the loss.
        assert_eq!(records_of(&events), history.records, "{}", history.id);
        assert_eq!(
            meaning_of(history.id, &Cast::of(&history.plans), &events),
            history.meaning,
            "{}",
            history.id
        );
    }
}

#[test]
fn a_stored_history_can_be_taken_over_after_any_record_and_settles_though_no_agent_answers() {
    for history in History::all() {
        let (events, program, mut length) = (history.events(), Cast::of(&history.plans).program, 0);
        for decision in decisions(&events) {
            length += decision.len();
            let mut state = fold(history.id, &events[..length]).unwrap();
            // Only an operator ends a pause, and the undos of a paused task wait for that.
            let resume = Input::Resume(Caller::Operator);
            let (mut now, mut inputs, mut since) =
                (decision[0].at, vec![Input::Claim, resume], Vec::new());
            let settles = (0..MOST_DECISIONS).any(|_| {
                let mut admit = |_: machine::Ask<'_>| Admission::Go(AgentCapabilities::default());
                let decided = machine::decide(
                    &mut state,
                    &program,
                    std::mem::take(&mut inputs),
                    now,
                    &mut admit,
                );
                since.extend(decided.events);
                now = state
                    .next_timer()
                    .filter(|_| !decided.more)
                    .map_or(now, |next| next.max(now));
                state.settled
            });
            assert!(
                settles,
                "{} is stuck from event {length}:\n{}",
                history.id,
                transcript(&since)
            );
        }
    }
}
