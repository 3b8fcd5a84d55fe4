//! Writes a past task as a test for `muster plans test`.
//!
//! [`to_test`] takes three steps:
//!
//! 1. It writes a rule for each message of the task, and an item for each thing that a person did.
//! 2. It runs that under the task's own plan, from the very text that a user would get.
//! 3. If the run ends as the task did, it takes out what the run never used, since a test fails on
//!    that. An example is a rule for a child that was canceled just as it began.
//!
//! A test has no registry, no limiter and no takeovers, so some tasks do not end the same in one.
//! The test then still expects what really happened, and [`Limitation`] says what it lacks.
//!
//! | Module | Writes |
//! |---|---|
//! | `request` | What the task was given |
//! | `script` | What agents, people and signals did |
//! | `answers` | One answer, in the shortest form that keeps it whole |

mod answers;
mod request;
mod script;

use super::{Ending, Recording};
use crate::machine::{EventKind, TaskEnd};
use crate::plan::test_file::{PlanTestFile, new_test_file};
use crate::plan::{Diagnostic, Program, json};
use crate::simulation::{PlanTestOutcome, run_plan_test};
use muster_base::{CalleeKind, Moment, format_duration};
use schemars::JsonSchema;
use script::Script;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A past task as a test.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WrittenTest {
    /// What goes under the test's name, in a file's `tests`.
    pub test: Value,
    /// Why it fails under the task's own plan. It is empty if it reproduces the task's ending.
    pub faults: Vec<String>,
    /// If it fails: what the task had that a test cannot have.
    pub limitations: BTreeSet<Limitation>,
}

/// Something in a task that a test cannot hold.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Limitation {
    /// An agent's `--approval-role` asked for an approval.
    ApprovalRole,
    /// Work waited for an agent that was unavailable or at its limit, or for a pause to end.
    Waiting,
    /// Another process took the task over.
    Takeover,
    /// It is a redrive, which reused earlier work.
    Redrive,
    /// A signal was rejected, so its body was not kept.
    RejectedSignal,
    /// A goal's proposals were checked against cards, or a model's or a tool's call was in doubt.
    Registry,
    /// Its plan reads `now()`, and a real timer fires a moment after its time.
    Clock,
    /// It had none of the others. But its events may have come in another order than in a test,
    /// where Muster itself takes no time.
    Timing,
}

#[derive(Debug)]
pub enum NotWritten {
    NotSettled,
    /// No file of tests can hold it, as when it is too large.
    Unreadable(Vec<Diagnostic>),
}

/// Blocks the thread for as long as two simulations of the task take.
pub fn to_test(recording: &Recording) -> Result<WrittenTest, NotWritten> {
    let ending = recording.ending().filter(|_| recording.state().settled);
    let mut ending = ending.ok_or(NotWritten::NotSettled)?;
    let program = without_registry(recording.program());
    let mut script = Script::of(recording);

    let trial = run(&program, &compose(recording, &script, &ending))?;
    let settled = trial.state.as_ref().filter(|state| state.settled);
    let same_ending = settled
        .and_then(Ending::of)
        .filter(|tried| tried.is_same_as(&ending));
    if let Some(tried) = &same_ending {
        script.keep_only_used(&trial);
        // An error quotes times and causes, which a test may put in other words.
        ending.detail = ending.detail.filter(|it| tried.detail.as_ref() == Some(it));
    } else {
        script.keep_only_recorded();
    }
    drop(trial);

    let test = compose(recording, &script, &ending);
    let mut faults = run(&program, &test)?.faults;
    if faults.is_empty() && same_ending.is_none() {
        // No key of `expect` covers them.
        faults.push("its attachments differ".into());
    }
    let mut limitations = BTreeSet::new();
    if !faults.is_empty() {
        limitations = limitations_of(recording);
    }
    Ok(WrittenTest {
        test,
        faults,
        limitations,
    })
}

/// The program as `plans test` has it.
fn without_registry(program: &Program) -> Program {
    let mut program = program.for_another_task();
    program.contracts = Arc::default();
    program.approval_roles = Arc::default();
    program.snapshots = Arc::default();
    program
}

fn run(program: &Program, test: &Value) -> Result<PlanTestOutcome, NotWritten> {
    let text = new_test_file("task", test, &[]);
    let file = PlanTestFile::read("the test", &text).map_err(NotWritten::Unreadable)?;
    let (tests, pins) = file.compile(program).map_err(NotWritten::Unreadable)?;
    Ok(run_plan_test(program, &pins, &tests[0]))
}

fn compose(recording: &Recording, script: &Script, ending: &Ending) -> Value {
    let mut test = request::keys(recording);
    script.write_to(&mut test);
    test.insert("expect".into(), expectation(recording, ending));
    json::normalised(test.into())
}

fn expectation(recording: &Recording, ending: &Ending) -> Value {
    let mut expect = json!({"state": ending.state});
    let mut report = Map::new();
    if ending.state == TaskEnd::Completed {
        expect["result"] = ending.result.clone();
        report.insert("complete".into(), recording.state().is_complete().into());
    } else {
        report.insert("reason".into(), json!(ending.reason));
    }
    if let Some(text) = &ending.text {
        expect["text"] = json!(text);
    }
    if let Some(detail) = &ending.detail {
        expect["error"] = json!(detail);
    }
    report.insert("settled".into(), true.into());
    expect["report"] = report.into();
    expect
}

fn limitations_of(recording: &Recording) -> BTreeSet<Limitation> {
    let state = recording.state();
    let of_event = |event: &EventKind| match event {
        EventKind::ApprovalRequested { approval, .. } => {
            (!script::is_plans_approval(recording, *approval)).then_some(Limitation::ApprovalRole)
        }
        EventKind::AgentHeld { .. }
        | EventKind::TaskPaused { .. }
        | EventKind::Queued { .. }
        | EventKind::SendDeferred { .. }
        | EventKind::ContactLost { .. }
        | EventKind::AttemptEnded { excused: true, .. } => Some(Limitation::Waiting),
        EventKind::Claimed { .. } | EventKind::Restored => Some(Limitation::Takeover),
        EventKind::SignalRejected { .. } => Some(Limitation::RejectedSignal),
        EventKind::SendDoubted { attempt, .. } => {
            let kind = state.attempt(*attempt)?.capabilities.kind;
            (kind != CalleeKind::Agent).then_some(Limitation::Registry)
        }
        _ => None,
    };
    let events = recording.events().iter();
    let mut found: BTreeSet<_> = events.filter_map(|event| of_event(&event.kind)).collect();
    found.extend(state.redrive().earlier_task().map(|_| Limitation::Redrive));
    found.extend(
        recording
            .program()
            .has_goals()
            .then_some(Limitation::Registry),
    );
    found.extend(recording.program().uses_now().then_some(Limitation::Clock));
    if found.is_empty() {
        found.insert(Limitation::Timing);
    }
    found
}

/// When the task made its first decision. A test makes that as it starts.
fn start_time(recording: &Recording) -> Moment {
    let first_decided = recording.events().get(1);
    first_decided.map_or(recording.state().created, |event| event.at)
}

/// Sets a key such as `after` to the time between two moments, unless that is none.
fn set_duration(map: &mut Map<String, Value>, key: &str, from: Moment, to: Moment) {
    if to > from {
        map.insert(key.into(), format_duration(to.since(from)).into());
    }
}
