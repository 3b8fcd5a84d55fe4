//! The rules on when a message may be sent, and where it must go.

use super::RuleResult;
use crate::machine::{Event, EventKind};
use crate::simulation::seeded::chaos::{ChaosWorld, reply_for};
use crate::simulation::seeded::plans::GeneratedPlan;

pub(super) fn check_committed_first(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    check_messages_are_committed(world)?;
    check_cancels_are_committed(world)
}

/// Each transmission has an event of its own that was on disk when it left, and none leaves after
/// its attempt has ended.
fn check_messages_are_committed(world: &ChaosWorld<'_>) -> RuleResult {
    for (index, sent) in world.sent.iter().enumerate() {
        let attempt = sent.attempt;
        let mut permitted = 0;
        let mut had_ended = false;
        let on_disk = world.events().take(sent.stored_events);
        for event in on_disk.filter(|event| event.attempt() == Some(attempt)) {
            match event {
                EventKind::AttemptStarted { .. } | EventKind::SendResumed { .. } => permitted += 1,
                EventKind::AttemptEnded { .. } => had_ended = true,
                _ => {}
            }
        }

        let transmission = world.sent[..=index]
            .iter()
            .filter(|other| other.attempt == attempt)
            .count();
        ensure!(
            transmission <= permitted,
            "transmission {transmission} of {attempt:?} has no event behind it"
        );
        ensure!(!had_ended, "{attempt:?} was sent after its end");
    }
    Ok(())
}

/// A cancel leaves only once the ledger says that its attempt has ended, or that its task is
/// abandoned.
fn check_cancels_are_committed(world: &ChaosWorld<'_>) -> RuleResult {
    for cancel in world.cancels.values() {
        let canceled = world.remote_work[cancel.work.0].attempt;
        let mut on_disk = world.events().take(cancel.stored_events);
        let is_decided = on_disk.any(|event| match *event {
            EventKind::AttemptEnded { attempt, .. }
            | EventKind::CancelRequested { attempt, .. } => attempt == canceled,
            _ => false,
        });
        ensure!(
            is_decided,
            "the cancel of {canceled:?} has no event behind it"
        );
    }
    Ok(())
}

/// The successor of an owner that has drained finds no open send to put in doubt.
pub(super) fn check_handovers(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for &ledger_length in &world.handovers {
        let Some((claim, later)) = world.ledger[ledger_length..].split_first() else {
            continue;
        };
        let is_doubt_from_claim = |event: &Event| {
            let detail = event.kind.detail().unwrap_or_default();
            matches!(event.kind, EventKind::SendDoubted { .. })
                && detail.starts_with("the coordinator stopped")
                && event.at == claim.at
        };
        let mut by_successor = later
            .iter()
            .take_while(|event| !matches!(event.kind, EventKind::Claimed { .. }));
        ensure!(
            !by_successor.any(is_doubt_from_claim),
            "the owner left after event {ledger_length} with a send open"
        );
    }
    Ok(())
}

/// Each reply that an agent got was meant for the attempt whose task got it.
pub(super) fn check_replies(_: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for work in &world.remote_work {
        for reply in &work.messages[1..] {
            ensure!(
                reply.parts == [reply_for(work.attempt)],
                "{:?} got another's",
                work.attempt
            );
        }
    }
    Ok(())
}
