//! Replays the seeds' tasks: under their own plans, and under plans that have been changed.

use super::asks::asking_plan_for_seed;
use super::plans::{GeneratedPlan, callees};
use super::scenario::{SEEDS_PER_PLAN, chat_plan_for_seed, plan_for_seed};
use super::waits::waiting_plan_for_seed;
use super::{QUICK_SET, chosen_seeds, simulate_with_redrive, transcript};
use crate::machine::{EncodedEvents, Event, EventCodec, EventKind, Outcome, TaskAgents, TaskEnd};
use crate::replay::{RecordedChild, Recording, Replayed, Unknown, Verdict, replay};
use muster_base::TaskId;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// The seeds for each kind of plan, unless `MUSTER_SEEDS` names others.
const OWN_PLAN_SEEDS: Range<u64> = 0..250;
const CHANGED_PLAN_SEEDS: Range<u64> = 0..300;
const SHORT_DEADLINE: Duration = Duration::from_secs(3);
const MIN_OCCURRENCES: usize = 5;

fn seeds_or(default: Range<u64>) -> Range<u64> {
    let chosen = chosen_seeds();
    if chosen == QUICK_SET { default } else { chosen }
}

/// The events are written in the stored format and read back, as they are for a real replay.
pub(super) fn record(plan: &GeneratedPlan, id: TaskId, ledger: &[Event]) -> Recording {
    let mut writer = EventCodec::default();
    let mut reader = EventCodec::default();
    let mut events = Vec::new();
    for decision in ledger.chunk_by(|event, next| event.at == next.at) {
        let EncodedEvents { body, payload } = writer.write(decision);
        let read = reader.read(decision[0].at, &body, payload.as_deref());
        events.extend(read.unwrap());
    }
    Recording::new(id, Arc::new(plan.program.for_replay()), events).unwrap()
}

pub(super) fn replay_under(recording: &Recording, plan: &GeneratedPlan) -> Verdict {
    let agents = TaskAgents::of(&plan.program, &plan.pins, callees::first_pin);
    replay(recording, &plan.program, &agents)
}

/// Calls `check` for the task of each seed and for its redrive, and fails if any is an error.
fn for_each_task<P>(
    seeds: Range<u64>,
    plan_for_seed: impl Fn(u64) -> (GeneratedPlan, P),
    mut check: impl FnMut(&Recording, &GeneratedPlan, &P) -> Result<(), String>,
) {
    let mut failed_seeds = Vec::new();
    let mut first_failure = None;
    let mut plans = plan_for_seed(seeds.start);
    for seed in seeds.clone() {
        if seed != seeds.start && seed.is_multiple_of(SEEDS_PER_PLAN) {
            plans = plan_for_seed(seed);
        }
        let (plan, extra) = &plans;
        for task in simulate_with_redrive(plan, seed) {
            let world = &task.world;
            let recording = record(plan, world.state.id, &world.ledger);
            if let Err(why) = check(&recording, plan, extra) {
                failed_seeds.push(seed);
                first_failure.get_or_insert_with(|| {
                    format!("{}{}\n{why}", plan.describe(), transcript(&world.ledger))
                });
            }
        }
    }
    if let Some(failure) = first_failure {
        panic!("{failure}\nthe seeds that fail: {failed_seeds:?}");
    }
}

fn assert_same_under_own_plan(plan_for_seed: impl Fn(u64) -> GeneratedPlan) {
    assert_same_for(seeds_or(OWN_PLAN_SEEDS), plan_for_seed);
}

fn assert_same_for(seeds: Range<u64>, plan_for_seed: impl Fn(u64) -> GeneratedPlan) {
    for_each_task(
        seeds,
        |seed| (plan_for_seed(seed), ()),
        |recording, plan, ()| match replay_under(recording, plan) {
            Verdict::Same => Ok(()),
            other => Err(format!("{other:?}")),
        },
    );
}

#[test]
fn a_task_is_the_same_under_its_own_plan() {
    assert_same_under_own_plan(plan_for_seed);
}

/// In this seed a reply is refused, and the next one comes in the same millisecond.
#[test]
fn two_replies_at_once_are_replayed_in_turn() {
    assert_same_for(3040..3041, plan_for_seed);
}

#[test]
fn a_task_that_sleeps_and_awaits_signals_is_the_same_under_its_own_plan() {
    assert_same_under_own_plan(waiting_plan_for_seed);
}

#[test]
fn a_task_that_asks_is_the_same_under_its_own_plan() {
    assert_same_under_own_plan(asking_plan_for_seed);
}

#[test]
fn a_task_that_reads_its_errors_is_the_same_under_its_own_plan() {
    assert_same_under_own_plan(|seed| {
        plan_for_seed(seed).with_failure_steps(seed - seed % SEEDS_PER_PLAN)
    });
}

#[test]
fn a_chat_is_the_same_under_its_own_plan() {
    assert_same_under_own_plan(chat_plan_for_seed);
}

/// A way to change the root plan. All but the first and the last change its first plain call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Output,
    Message,
    Name,
    Check,
    Deadline,
}

/// What a verdict must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Expected {
    Same,
    OnlyAnotherResult,
    NewMessage,
    NotSame,
}

struct Candidates {
    /// The name of the call that is changed.
    step: String,
    plans: Vec<(Change, GeneratedPlan)>,
}

/// The seed's plan with an `output` that names no step, and the changed copies of that.
fn plan_with_candidates(seed: u64) -> (GeneratedPlan, Candidates) {
    let mut plan = plan_for_seed(seed);
    let root = plan.documents.last_mut().unwrap();
    let steps = root["steps"].as_object().unwrap();
    let result_of = |name: &String| format!("${{{{ steps.{name}.result }}}}");
    let results: Vec<_> = steps.keys().map(result_of).collect();
    let call = steps
        .iter()
        .find(|(_, step)| step["send"].get("step").is_some());
    let step = call.map(|(name, _)| name.clone()).unwrap_or_default();
    root["output"] = results.into();

    let mut changes = vec![Change::Output, Change::Deadline];
    if !step.is_empty() {
        changes.extend([Change::Message, Change::Name, Change::Check]);
    }
    let changed = |change| {
        let mut documents = plan.documents.clone();
        apply_change(change, documents.last_mut().unwrap(), &step);
        (change, GeneratedPlan::from_documents(documents))
    };
    let plans = changes.into_iter().map(changed).collect();
    let original = GeneratedPlan {
        calls: plan.calls,
        goals: plan.goals,
        max_children: plan.max_children,
        ..GeneratedPlan::from_documents(plan.documents)
    };
    (original, Candidates { step, plans })
}

fn apply_change(change: Change, root: &mut Value, step: &str) {
    match change {
        Change::Output => root["output"] = json!({"all": root["output"]}),
        Change::Message => root["steps"][step]["send"]["more"] = true.into(),
        Change::Check => root["steps"][step]["check"] = "${{ result.n < 0 }}".into(),
        Change::Deadline => root["deadline"] = format!("{}s", SHORT_DEADLINE.as_secs()).into(),
        // The message keeps the old name.
        Change::Name => {
            let text = root
                .to_string()
                .replace(&format!("\"{step}\""), "\"renamed\"")
                .replace(&format!("steps.{step}."), "steps.renamed.")
                .replace("\"step\":\"renamed\"", &format!("\"step\":\"{step}\""));
            *root = text.parse().unwrap();
        }
    }
}

/// `None` if the recording alone does not say.
fn expected_verdict(change: Change, recording: &Recording, step: &str) -> Option<Expected> {
    let state = recording.state();
    let is_completed = recording.ending()?.state == TaskEnd::Completed;
    let is_of_step = |work: &RecordedChild<'_>| work.path.step == step;
    let children: Vec<_> = recording.children().filter(is_of_step).collect();
    let has_result = |work: &RecordedChild<'_>| work.child.known_result().is_some();
    let has_answer = |work: &RecordedChild<'_>| {
        let mut ends = work.attempts.iter().filter_map(|attempt| attempt.end);
        ends.any(|end| matches!(end.outcome, Outcome::Accepted | Outcome::Invalid))
    };
    match change {
        Change::Output if is_completed => Some(Expected::OnlyAnotherResult),
        Change::Output => Some(Expected::Same),
        // A redrive knows earlier work by its step's name, and may have a result without a call.
        _ if state.redrive().earlier_task().is_some() => None,
        Change::Name => Some(Expected::Same),
        Change::Message | Change::Check if children.is_empty() => Some(Expected::Same),
        Change::Message => children
            .iter()
            .any(has_answer)
            .then_some(Expected::NewMessage),
        Change::Check if children.iter().any(has_result) => {
            state.is_complete().then_some(Expected::NotSame)
        }
        Change::Check => (!children.iter().any(has_answer)).then_some(Expected::Same),
        Change::Deadline => {
            let is_ending = |event: &&Event| matches!(event.kind, EventKind::TaskEnded { .. });
            let took = recording
                .events()
                .iter()
                .find(is_ending)?
                .at
                .since(state.created);
            // No timer fires while a task has no owner.
            let is_too_slow = is_completed && state.epoch == 1 && took > SHORT_DEADLINE * 2;
            is_too_slow.then_some(Expected::NotSame)
        }
    }
}

fn is_as_expected(verdict: &Verdict, expected: Expected, step: &str) -> bool {
    match (expected, verdict) {
        (Expected::Same, verdict) => *verdict == Verdict::Same,
        (Expected::NotSame, verdict) => *verdict != Verdict::Same,
        (Expected::OnlyAnotherResult, Verdict::Different(difference)) => {
            let mut ending = difference.recorded.clone();
            ending.result = json!({"all": ending.result});
            difference.replayed == Replayed::Ended(ending) && difference.effects.is_empty()
        }
        (Expected::NewMessage, Verdict::CannotBeJudged(unknown)) => matches!(
            &**unknown,
            Unknown::NewMessage { step: path, .. } | Unknown::NewApproval { step: path, .. }
                if path.starts_with(step)
        ),
        _ => false,
    }
}

#[test]
fn a_changed_plan_gets_the_verdict_that_its_change_calls_for() {
    let seeds = seeds_or(CHANGED_PLAN_SEEDS);
    let mut counts = BTreeMap::<_, usize>::new();
    for_each_task(seeds, plan_with_candidates, |recording, _, candidates| {
        let step = &candidates.step;
        for (change, candidate) in &candidates.plans {
            // Every candidate is replayed, since none may panic or run for ever.
            let verdict = replay_under(recording, candidate);
            let Some(expected) = expected_verdict(*change, recording, step) else {
                continue;
            };
            if !is_as_expected(&verdict, expected, step) {
                return Err(format!(
                    "{change:?} of `{step}`: {verdict:?} is not {expected:?}"
                ));
            }
            *counts.entry((*change, expected)).or_default() += 1;
        }
        Ok(())
    });

    println!("{counts:#?}");
    for case in [
        (Change::Output, Expected::OnlyAnotherResult),
        (Change::Output, Expected::Same),
        (Change::Message, Expected::NewMessage),
        (Change::Name, Expected::Same),
        (Change::Check, Expected::NotSame),
        (Change::Check, Expected::Same),
        (Change::Deadline, Expected::NotSame),
    ] {
        let count = counts.get(&case).copied().unwrap_or(0);
        assert!(count >= MIN_OCCURRENCES, "{case:?} occurred {count} times");
    }
}
