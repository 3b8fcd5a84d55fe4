//! Runs one of a plan's tests, and compares what happened with what the test expects.

use super::director::Crash;
use super::script::Script;
use super::world::{Occurrence, START_TIME, World};
use crate::machine::{
    Event, Input, Request, State, Waiter, add_labels_to_message, first_part_value,
};
use crate::plan::test_file::{FinalState, PlanTest, to_part};
use crate::plan::{Pins, Program, json, label_from_json};
use a2a_types::{Message, Part};
use muster_base::{Caller, Labels, TaskId, clip, format_duration};
use serde_json::{Value, json};
use std::time::Duration;

/// A mismatch quotes this much of each value.
const MAX_QUOTED_CHARS: usize = 400;

type ScriptedWorld<'a> = World<'a, Script<'a>>;

/// What came of one test.
#[derive(Default)]
pub struct PlanTestOutcome {
    /// Why the test failed, in words for its author. It is empty if the test passed.
    pub faults: Vec<String>,
    /// Virtual time, until the task ended or came to wait for a person.
    pub took: Duration,
    /// The task's id and events, unless its input was refused.
    pub record: Option<(TaskId, Vec<Event>)>,
    /// The task as the test left it, unless its input was refused.
    pub(crate) state: Option<State>,
    /// How many messages each of the test's rules answered.
    pub(crate) rule_uses: Vec<usize>,
    /// Whether each item of the test's `people` was used.
    pub(crate) people_used: Vec<bool>,
}

/// Runs the test in virtual time. No real agent is called.
pub fn run_plan_test(program: &Program, pins: &Pins, test: &PlanTest) -> PlanTestOutcome {
    let origin = &test.origin;
    let id = origin.task.id.unwrap_or(TaskId(uuid::Uuid::nil()));
    let caller = origin.task.caller.clone().unwrap_or(Caller::Operator);
    let mut request = match admit(program, test, id, &caller) {
        Ok(request) => request,
        Err(refusal) => {
            return PlanTestOutcome {
                faults: vec![format!("the input is refused: {}", refusal.message)],
                ..PlanTestOutcome::default()
            };
        }
    };
    request.history = Some(json::normalised(test.history.clone().into()));

    let start = (caller, origin.start_time.unwrap_or(START_TIME));
    let pins = test.pins.as_ref().unwrap_or(pins);
    let mut world = World::started_by(start, id, program, pins, request, Script::new(test));
    schedule_interruptions(&mut world, test);
    // A task that waits for a person is usually left there. But a test that expects it to fail may
    // mean for its deadline to end that wait.
    let expects_failure =
        test.expected.state == Some(FinalState::Failed) || test.expected.error.is_some();
    let expects_working = test.expected.state == Some(FinalState::Working);
    let report = test.expected.report.as_ref();
    let expects_settled = report.is_some_and(|report| report["settled"] == true);
    let ran = world.run(|state| {
        let runs_on = expects_failure
            || expects_settled
            || (expects_a_result(test) && has_ask_with_deadline(state));
        (state.only_waits_for_a_person() && !runs_on)
            || (expects_working && only_waits_for_signals(state))
    });

    let took = world.state.updated.since(world.state.created);
    let faults = match ran {
        Ok(()) => unmet_expectations(test, &world, took),
        Err(why) => vec![why],
    };
    PlanTestOutcome {
        faults,
        took,
        record: Some((id, world.ledger)),
        state: Some(world.state),
        rule_uses: world.director.rule_uses,
        people_used: world.director.people_used,
    }
}

fn expects_a_result(test: &PlanTest) -> bool {
    let expected = &test.expected;
    expected.state == Some(FinalState::Completed)
        || expected.result.is_some()
        || expected.text.is_some()
}

/// Whether an open question will time out by itself, after which the task may still complete.
fn has_ask_with_deadline(state: &State) -> bool {
    state.waits.iter().any(|waiter| match waiter {
        Waiter::Step(wait) => state.step_waits().get(wait).until.is_some(),
        Waiter::Attempt(_) => false,
    })
}

fn only_waits_for_signals(state: &State) -> bool {
    let mut waits = state.step_waits().open();
    state.is_idle() && waits.all(|wait| wait.signal.is_some())
}

fn admit(
    program: &Program,
    test: &PlanTest,
    id: TaskId,
    caller: &Caller,
) -> Result<Request, a2a_types::Error> {
    let mut message = caller_message(test);
    add_labels_to_message(&mut message, test.labels.clone());
    let mut request = Request::admit(message, &program.root)?;
    request.complete_labels(&program.root, id, caller)?;
    Ok(request)
}

/// The test's `input`, `text` and `message`. With no part in any, the input is an empty object.
fn caller_message(test: &PlanTest) -> Message {
    let input = test.input.clone().map(to_part);
    let text = test.text.clone().map(Part::text);
    let given = &test.origin.message;
    let mut parts: Vec<_> = input.into_iter().chain(text).collect();
    parts.extend(given.parts.iter().flatten().cloned());
    if parts.is_empty() {
        parts.push(Part::data(json!({})));
    }
    Message {
        message_id: given.id.as_deref().unwrap_or("test").into(),
        context_id: test.origin.task.context_id.clone().map(Into::into),
        metadata: given.metadata.clone().into_iter().flatten().collect(),
        parts,
        ..Message::default()
    }
}

fn schedule_interruptions(world: &mut ScriptedWorld<'_>, test: &PlanTest) {
    if let Some(delay) = test.cancel_after {
        world.schedule_command(delay, Input::Cancel(Caller::Operator));
    }
    if let Some(delay) = test.crash_after {
        let crash = Crash {
            downtime: Duration::ZERO,
            is_commit_stored: true,
        };
        world.schedule(delay, Occurrence::Crash(crash));
    }
    for signal in &test.signals {
        world.schedule_signal(signal.clone());
    }
    for outage in &test.outages {
        world.schedule_outage(outage);
    }
}

fn unmet_expectations(test: &PlanTest, world: &ScriptedWorld<'_>, took: Duration) -> Vec<String> {
    let mut mismatches = Mismatches::default();
    mismatches.check_ending(test, &world.state);
    mismatches.check_labels(test, &world.state);
    mismatches.check_report(test, &world.state);
    mismatches.check_messages(test, world);
    mismatches.check_drafts(test, world);
    mismatches.check_time(test, &world.state, took);

    let mut unmet = mismatches.descriptions;
    unmet.extend(world.director.describe_unused());
    unmet.extend(describe_unawaited_signals(test, &world.state));
    unmet
}

/// A signal may come too late on purpose. But one that no step ever waited for is probably a slip.
fn describe_unawaited_signals(test: &PlanTest, state: &State) -> Vec<String> {
    let mut descriptions = Vec::new();
    for sent in &test.signals {
        let mut awaited = state
            .step_waits()
            .all()
            .iter()
            .flat_map(|wait| &wait.signal);
        if !awaited.any(|signal| sent.is_for(signal.plan.as_str(), &signal.name, &signal.key)) {
            descriptions.push(format!(
                "signals: no step waited for `{}` with the key `{}`; fix it, or take it out",
                sent.name, sent.key
            ));
        }
    }
    descriptions
}

/// Whether an object may have keys that the test does not name.
#[derive(Clone, Copy, PartialEq)]
enum ExtraKeys {
    Allowed,
    Forbidden,
}

/// Collects the ways in which a task differs from what its test expects.
#[derive(Default)]
struct Mismatches {
    descriptions: Vec<String>,
}

impl Mismatches {
    fn check_ending(&mut self, test: &PlanTest, state: &State) {
        let ending = state.ending.as_ref();
        if let Some(expected) = test.expected.state {
            let stage = state.stage().into_str();
            self.check("state", json!(expected), json!(stage), ExtraKeys::Forbidden);
        }
        if let Some(expected) = test.expected.result.clone() {
            let result = ending.and_then(|ending| ending.result.as_ref());
            self.check("result", expected, json!(result), ExtraKeys::Forbidden);
        }
        if let Some(expected) = &test.expected.text {
            let text = ending.and_then(|ending| ending.text.as_ref());
            self.check("text", json!(expected), json!(text), ExtraKeys::Forbidden);
        }
        if let Some(expected) = &test.expected.error {
            let error = ending.and_then(|ending| ending.detail.as_ref());
            self.check("error", json!(expected), json!(error), ExtraKeys::Forbidden);
        }
    }

    fn check_labels(&mut self, test: &PlanTest, state: &State) {
        let Some(written) = &test.expected.labels else {
            return;
        };
        let mut expected = Labels::default();
        for (key, value) in written {
            match label_from_json(key, value) {
                Ok(Some(label)) => expected.insert(label),
                Ok(None) => {}
                Err(why) => self.descriptions.push(format!("labels: {why}")),
            }
        }
        let found = json!(state.request.labels);
        self.check("labels", json!(expected), found, ExtraKeys::Forbidden);
    }

    fn check_report(&mut self, test: &PlanTest, state: &State) {
        let Some(expected) = &test.expected.report else {
            return;
        };
        let mut report = state.reports().full();
        // A report leaves out the counts that are 0, but a test may name them.
        if let Some(expected_counts) = expected["counts"].as_object() {
            for name in expected_counts.keys() {
                if let Ok(outcome) = serde_json::from_value(json!(name)) {
                    report.counts.entry(outcome).or_default();
                }
            }
        }
        self.check(
            "report",
            expected.clone(),
            json!(report),
            ExtraKeys::Allowed,
        );
    }

    fn check_messages(&mut self, test: &PlanTest, world: &ScriptedWorld<'_>) {
        let received_by = |agent: &str| -> Vec<Value> {
            world
                .sent
                .iter()
                .filter(|sent| !sent.met_outage && sent.agent.as_str() == agent)
                .map(|sent| first_part_value(&sent.message.parts))
                .collect()
        };
        for (agent, expected) in test.expected.calls.iter().flatten() {
            let path = format!("calls.{agent}");
            let count = received_by(agent).len();
            self.check(&path, expected.clone(), count.into(), ExtraKeys::Forbidden);
        }
        for (agent, expected) in test.expected.sent.iter().flatten() {
            let path = format!("sent.{agent}");
            let messages = received_by(agent);
            self.check(&path, expected.clone(), messages.into(), ExtraKeys::Allowed);
        }
    }

    fn check_drafts(&mut self, test: &PlanTest, world: &ScriptedWorld<'_>) {
        if let Some(expected) = &test.expected.streamed {
            let streamed = json!(world.director.caller.streamed());
            self.check("streamed", json!(expected), streamed, ExtraKeys::Forbidden);
        }
    }

    fn check_time(&mut self, test: &PlanTest, state: &State, took: Duration) {
        let Some(limit) = test.within else { return };
        let what_it_did = if state.ending.is_none() {
            "did not end".to_owned()
        } else if took > limit {
            format!("took {}", format_duration(took))
        } else {
            return;
        };
        let limit = format_duration(limit);
        self.descriptions
            .push(format!("within: expected {limit}, but it {what_it_did}"));
    }

    /// Compares two values, in which `3.0` counts as `3`. `path` names them in the descriptions.
    fn check(&mut self, path: &str, expected: Value, found: Value, extra_keys: ExtraKeys) {
        let expected = json::normalised(expected);
        let found = json::normalised(found);
        self.compare(path, &expected, Some(&found), extra_keys);
    }

    /// Describes each difference at the deepest path that has it. `found` is `None` for a key that
    /// is missing.
    fn compare(
        &mut self,
        path: &str,
        expected: &Value,
        found: Option<&Value>,
        extra_keys: ExtraKeys,
    ) {
        let quote = |value: &Value| clip(&value.to_string(), MAX_QUOTED_CHARS);
        match (expected, found) {
            (Value::Object(expected), Some(Value::Object(found))) => {
                for (key, value) in expected {
                    self.compare(&format!("{path}.{key}"), value, found.get(key), extra_keys);
                }
                for (key, value) in found {
                    if extra_keys == ExtraKeys::Forbidden && !expected.contains_key(key) {
                        let value = quote(value);
                        self.descriptions
                            .push(format!("{path}.{key}: expected no such key, got {value}"));
                    }
                }
            }
            (Value::Array(expected), Some(Value::Array(found)))
                if expected.len() == found.len() =>
            {
                for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
                    let path = format!("{path}[{index}]");
                    self.compare(&path, expected, Some(found), extra_keys);
                }
            }
            _ if found == Some(expected) => {}
            _ => {
                let expected = quote(expected);
                let found = found.map_or("no such key".into(), quote);
                self.descriptions
                    .push(format!("{path}: expected {expected}, got {found}"));
            }
        }
    }
}
