//! The rules on doing the same work again, within a task and in its redrive.

use super::RuleResult;
use crate::machine::EventKind;
use crate::simulation::agents::RemoteWork;
use crate::simulation::calls::SentMessage;
use crate::simulation::seeded::chaos::{ChaosWorld, valid_answer};
use crate::simulation::seeded::plans::callees::kind_of;
use crate::simulation::seeded::plans::{GeneratedPlan, step_name_of};
use muster_base::CalleeKind;
use std::collections::BTreeSet;

/// No message runs twice. Work that is not `idempotent` runs again only after it has definitely
/// failed, and only as often as `retry` allows.
pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let mut message_ids = BTreeSet::new();
    for message in world.remote_work.iter().flat_map(|work| &work.messages) {
        let is_new = message_ids.insert(message.message_id.as_str());
        ensure!(is_new, "the message {} ran twice", message.message_id);
    }
    for (index, work) in world.remote_work.iter().enumerate() {
        check_against_earlier_work(plan, world, work, &world.remote_work[..index])?;
    }
    Ok(())
}

fn check_against_earlier_work(
    plan: &GeneratedPlan,
    world: &ChaosWorld<'_>,
    work: &RemoteWork,
    earlier_work: &[RemoteWork],
) -> RuleResult {
    // An undo has no spec, and no generated undo is `idempotent`.
    let spec = plan.spec_of(work.first_message());
    if spec.is_some_and(|spec| spec.is_idempotent) {
        return Ok(());
    }

    // A substitute has a key of its own, but repeats its slot's work as much as a retry does.
    let has_substitutes = spec.is_some_and(|spec| spec.has_substitutes);
    let is_in_same_slot = |earlier: &RemoteWork| {
        let is_undo = step_name_of(earlier.first_message()).is_none();
        !is_undo && world.send_behind(earlier).step_path == world.send_behind(work).step_path
    };
    let mut retries = 0;
    for earlier in earlier_work {
        let is_same_work = earlier.idempotency_key() == work.idempotency_key()
            || (has_substitutes && is_in_same_slot(earlier));
        if !is_same_work {
            continue;
        }
        let had_ended =
            !earlier.is_running() && !earlier.is_forgotten() && earlier.updated <= work.began;
        ensure!(
            had_ended && valid_answer(earlier).is_none(),
            "{:?} ran though {:?} had not failed",
            work.attempt,
            earlier.attempt
        );
        if earlier.attempt.child == work.attempt.child {
            retries += 1;
        }
    }
    ensure!(
        spec.is_none_or(|spec| retries <= spec.max_retries),
        "{:?} is past its `retry`",
        work.attempt
    );
    Ok(())
}

/// A redrive sends no message again whose valid result from the `first` task still stands, unless
/// its step is `idempotent`.
pub(in crate::simulation::seeded) fn check_redrive(
    plan: &GeneratedPlan,
    first: &ChaosWorld<'_>,
    redrive: &ChaosWorld<'_>,
) -> RuleResult {
    for work in &first.remote_work {
        let is_undone = first
            .events()
            .any(|event| matches!(event, EventKind::UndoStarted { of, .. } if *of == work.attempt));
        let Some(spec) = plan.spec_of(work.first_message()) else {
            continue;
        };
        if valid_answer(work).is_none() || is_undone || spec.is_idempotent {
            continue;
        }

        let original = first.send_behind(work);
        // A model's work changes nothing, so an answer that never reached Muster does not stand.
        let child = first.state.child(work.attempt.child);
        if kind_of(&original.agent) == CalleeKind::Model && !child.is_accepted() {
            continue;
        }
        let is_repeat = |sent: &&SentMessage| {
            (spec.has_substitutes || sent.agent == original.agent)
                && sent.tool == original.tool
                && sent.step_path == original.step_path
                && sent.message.parts == original.message.parts
        };
        let repeat = redrive.sent.iter().find(is_repeat).map(|sent| sent.attempt);
        ensure!(
            repeat.is_none(),
            "a redrive repeats nothing that stands: {repeat:?} is {:?} again",
            work.attempt
        );
    }
    Ok(())
}
