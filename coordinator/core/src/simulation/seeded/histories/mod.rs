//! Guards the stored format, with simulated tasks that earlier builds stored in
//! `tests/recorded/histories.jsonl`. Between them, those histories have every type of event.
//!
//! Every build must read each history whole, make the same of it, and be able to take it over. So a
//! line of that file never changes. `MUSTER_UPDATE=1 cargo test snapshot` adds lines for whatever
//! none of them shows yet; see `recording`.

mod recording;

use super::plans::GeneratedPlan;
use super::replays::{record, replay_under};
use super::transcript;
use crate::machine;
use crate::machine::{
    Admission, AdmissionRequest, AgentCapabilities, EncodedEvents, Event, EventCodec, EventKind,
    Input, State,
};
use crate::plan::Program;
use crate::replay::Verdict;
use crate::simulation::world::recover_state;
use muster_base::{Caller, Moment, TaskId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const HISTORIES_FILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../tests/recorded/histories.jsonl"
);
/// Turns a task that would never settle into a failure.
const MAX_DECISIONS: usize = 1000;
/// The keys of events whose values are the variants of an enum.
const ENUM_KEYS: [&str; 6] = ["outcome", "work", "cancel", "why", "reason", "state"];

/// One line of the file: a task that has settled.
#[derive(Serialize, Deserialize)]
struct History {
    id: TaskId,
    /// The stored plans that it runs, and then its own.
    plans: Vec<Value>,
    records: Vec<HistoryRecord>,
    /// What the build that stored it made of it; see [`meaning_of`].
    meaning: Value,
}

/// The events of one decision, as the codec writes them. The file has it as a list of three.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "RecordAsList", into = "RecordAsList")]
struct HistoryRecord {
    at: Moment,
    body: Value,
    payload: Option<Value>,
}

type RecordAsList = (Moment, Value, Option<Value>);

impl From<RecordAsList> for HistoryRecord {
    fn from((at, body, payload): RecordAsList) -> Self {
        Self { at, body, payload }
    }
}

impl From<HistoryRecord> for RecordAsList {
    fn from(record: HistoryRecord) -> Self {
        (record.at, record.body, record.payload)
    }
}

/// Groups events by decision. Decisions of one millisecond count as one.
fn decisions(events: &[Event]) -> impl Iterator<Item = &[Event]> {
    events.chunk_by(|event, next| event.at == next.at)
}

fn records_of(events: &[Event]) -> Vec<HistoryRecord> {
    let mut codec = EventCodec::default();
    let mut records = Vec::new();
    for decision in decisions(events) {
        let EncodedEvents { body, payload } = codec.write(decision);
        records.push(HistoryRecord {
            at: decision[0].at,
            body: body.parse().unwrap(),
            payload: payload.map(|text| text.parse().unwrap()),
        });
    }
    records
}

/// What this build derives from the events, and a later build must derive too: the ids by which
/// agents know the work, when the task is next due after each decision, and how it ended.
fn meaning_of(id: TaskId, program: &Program, events: &[Event]) -> Value {
    let mut state = State::begin(id, &events[0]).unwrap();
    let mut sends = Vec::new();
    let mut timers = Vec::new();
    for decision in decisions(&events[1..]) {
        for event in decision {
            state.apply(event).unwrap();
        }
        sends.extend(sends_after(decision, &state, program));
        timers.push(state.next_timer());
    }

    let report = state.reports().full();
    let ending = state.ending.unwrap();
    let unresolved: Vec<_> = report.unresolved.iter().map(|work| &work.child).collect();
    let undos: Vec<_> = report
        .compensations
        .iter()
        .map(|undo| json!([undo.child, undo.outcome]))
        .collect();
    json!({
        "sends": sends,
        "timers": timers,
        "state": ending.state,
        "reason": ending.reason,
        "result": ending.result,
        "counts": report.counts,
        "unresolved": unresolved,
        "undos": undos,
    })
}

/// The ids and the parts of each message that the decision has touched, and that is now on its way.
fn sends_after(decision: &[Event], state: &State, program: &Program) -> Vec<Value> {
    let mut sends = Vec::new();
    for attempt in state.duties().open_sends() {
        let is_touched = decision
            .iter()
            .any(|event| event.kind.attempt() == Some(attempt));
        if is_touched && let Some(outgoing) = state.messages().outgoing(program, attempt, None) {
            sends.push(json!([
                outgoing.message.message_id,
                outgoing.message.context_id,
                outgoing.coordination.idempotency_key,
                outgoing.message.parts
            ]));
        }
    }
    sends
}

impl History {
    fn read_all() -> Vec<Self> {
        let text = std::fs::read_to_string(HISTORIES_FILE).unwrap();
        let lines = text.lines();
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    fn program(&self) -> Program {
        GeneratedPlan::from_documents(self.plans.clone()).program
    }

    fn events(&self) -> Vec<Event> {
        let mut codec = EventCodec::default();
        let mut events = Vec::new();
        for record in &self.records {
            let body = to_json(&record.body);
            let payload = record.payload.as_ref().map(to_json);
            events.extend(codec.read(record.at, &body, payload.as_deref()).unwrap());
        }
        events
    }

    /// The parts of the stored format that it uses. Each is a type of event such as `claimed`, a
    /// key such as `claimed.epoch`, or a variant such as `outcome=lost`.
    fn coverage(&self) -> BTreeSet<String> {
        let mut covered = BTreeSet::new();
        for event in self.events() {
            let body = json!(event.kind);
            let payload = json!(event.kind.payload());
            let event_type = body["type"].as_str().unwrap();
            covered.insert(event_type.to_owned());

            let objects = [&body, &payload].into_iter().filter_map(Value::as_object);
            for (key, value) in objects.flatten() {
                if ENUM_KEYS.contains(&key.as_str()) && value.is_string() {
                    covered.insert(format!("{key}={value}"));
                } else {
                    covered.insert(format!("{event_type}.{key}"));
                }
            }
        }
        covered
    }
}

/// What all the stored histories cover between them.
fn stored_coverage() -> BTreeSet<String> {
    let histories = History::read_all();
    histories.iter().flat_map(History::coverage).collect()
}

#[test]
fn every_event_is_in_the_snapshot_of_histories() {
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        recording::add_missing_histories();
    }
    let covered = stored_coverage();
    let schema = json!(schemars::schema_for!(EventKind));
    for variant in schema["oneOf"].as_array().unwrap() {
        let event_type = variant["properties"]["type"]["const"].as_str().unwrap();
        assert!(
            covered.contains(event_type),
            "no history has `{event_type}`; CONTRIBUTING.md says how to add one"
        );
    }
}

#[test]
fn a_stored_history_is_read_whole_and_means_the_same() {
    for history in History::read_all() {
        let events = history.events();
        // Reading skips a key that this build does not know. Only writing again shows the loss.
        assert_eq!(records_of(&events), history.records, "{}", history.id);
        let meaning = meaning_of(history.id, &history.program(), &events);
        assert_eq!(meaning, history.meaning, "{}", history.id);
    }
}

/// Claims the task at `now`, and lets its timers run out while no agent says a word. Returns the
/// events that follow, which stop short of `task_settled` if the task is stuck.
fn take_over_in_silence(state: &mut State, program: &Program, mut now: Moment) -> Vec<Event> {
    // Only an operator ends a pause, and the undos of a paused task wait for that.
    let mut inputs = vec![Input::Claim, Input::Resume(Caller::Operator)];
    let mut admit = |_: AdmissionRequest<'_>| Admission::Go(AgentCapabilities::default());
    let mut events = Vec::new();
    for _ in 0..MAX_DECISIONS {
        let decided = machine::decide(state, program, std::mem::take(&mut inputs), now, &mut admit);
        events.extend(decided.events);
        if state.settled {
            break;
        }
        inputs.extend(state.redrive().news_to_tell().map(Input::NewsTold));
        if !decided.has_more_work
            && let Some(next_timer) = state.next_timer()
        {
            now = now.max(next_timer);
        }
    }
    events
}

#[test]
fn a_stored_history_can_be_taken_over_after_any_record_and_settles_though_no_agent_answers() {
    for history in History::read_all() {
        let events = history.events();
        let program = history.program();
        let mut length = 0;
        for decision in decisions(&events) {
            length += decision.len();
            let mut state = recover_state(history.id, &events[..length]).unwrap();
            let later_events = take_over_in_silence(&mut state, &program, decision[0].at);
            assert!(
                state.settled,
                "{} is stuck from event {length}:\n{}",
                history.id,
                transcript(&later_events)
            );
        }
    }
}

#[test]
fn a_stored_history_is_the_same_under_its_own_plan() {
    let mut others = Vec::new();
    for history in History::read_all() {
        let plan = GeneratedPlan::from_documents(history.plans.clone());
        let recording = record(&plan, history.id, &history.events());
        let verdict = replay_under(&recording, &plan);
        if verdict != Verdict::Same {
            let events = transcript(recording.events());
            others.push(format!(
                "{}{events}{}: {verdict:?}",
                plan.describe(),
                history.id
            ));
        }
    }
    assert!(others.is_empty(), "{}", others.join("\n\n"));
}
