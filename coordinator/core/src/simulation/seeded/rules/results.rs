//! The rule that only results which pass `expect` and `check` reach a later step or the output.

use super::RuleResult;
use crate::machine::{AttemptId, EventKind, Outcome};
use crate::simulation::agents::RemoteWork;
use crate::simulation::director::WorkEnd;
use crate::simulation::seeded::chaos::{ChaosWorld, valid_answer};
use crate::simulation::seeded::goal_model::INVENTED_NUMBER;
use crate::simulation::seeded::plans::{GeneratedPlan, N_LIMIT, data_of, is_briefing};
use serde_json::Value;

pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    // An undo accepts any answer, and may be sent the invalid result that it is to take back.
    let step_sends = || {
        let all = world.sent.iter();
        all.filter(|sent| plan.spec_of(&sent.message).is_some())
    };
    let is_of_a_step = |attempt: AttemptId| step_sends().any(|sent| sent.attempt == attempt);

    for event in world.events() {
        if event.attempt().is_none_or(is_of_a_step) {
            check_recorded_result(world, event)?;
        }
    }
    for sent in step_sends() {
        ensure!(
            !has_invalid_answer(data_of(&sent.message)),
            "{} was sent an invalid result",
            sent.step_path
        );
    }
    Ok(())
}

/// The event's result has no invalid answer in it. If it is an attempt's, it is the very answer
/// that the agent gave.
fn check_recorded_result(world: &ChaosWorld<'_>, event: &EventKind) -> RuleResult {
    let result = event.result().map(|result| &**result);
    ensure!(
        !result.is_some_and(has_invalid_answer),
        "{event:?} holds {result:?}"
    );
    if let EventKind::AttemptEnded {
        attempt,
        outcome: Outcome::Accepted,
        ..
    } = *event
    {
        let answer = world.remote_work_of(attempt).and_then(acceptable_answer);
        ensure!(
            answer.is_some() && answer == result,
            "{attempt:?} is accepted with {result:?}, and its agent said {answer:?}"
        );
    }
    Ok(())
}

/// Any whole reply of a goal's model counts here. The rules in `goals` check what comes of it.
fn acceptable_answer(work: &RemoteWork) -> Option<&Value> {
    match &work.end {
        Some(WorkEnd::Answer(reply)) if is_briefing(work.first_message()) => reply.as_data(),
        _ => valid_answer(work),
    }
}

/// Whether the value has, at any depth, an `n` that no generated call accepts, or a number that a
/// goal's model has invented.
fn has_invalid_answer(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            let is_invalid = |n: &Value| n.as_u64().is_none_or(|n| n >= N_LIMIT);
            fields.get("n").is_some_and(is_invalid) || fields.values().any(has_invalid_answer)
        }
        Value::Array(items) => items.iter().any(has_invalid_answer),
        Value::String(text) => text.contains(INVENTED_NUMBER),
        _ => false,
    }
}
