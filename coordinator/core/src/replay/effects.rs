//! Compares the work that agents and tools would do with the work that they did.
//!
//! Muster cannot tell a read from a write, since a write may be `idempotent` too. So every call
//! counts but a model's. A dropped approval counts for any call.

use super::world::World;
use super::{EffectChange, EffectChangeKind};
use crate::machine::{Attempt, AttemptId, Child, Fate, Phase, State};
use muster_base::{CalleeKind, Role};
use std::collections::{HashMap, HashSet};

fn may_have_run(attempt: &Attempt) -> bool {
    attempt.capabilities.kind != CalleeKind::Model
        && attempt.phase != Phase::Closed(Fate::NeverStarted)
}

fn attempts_of(child: &Child) -> impl Iterator<Item = (AttemptId, &Attempt)> {
    let id = |number| AttemptId {
        child: child.number,
        number,
    };
    (1..).map(id).zip(&child.attempts)
}

fn change_to(state: &State, child: &Child, change: EffectChangeKind) -> EffectChange {
    EffectChange {
        change,
        step: state.paths().of_child(child).to_string(),
        agent: child.agent.clone(),
    }
}

/// Each attempt that was made under an approval, with the role that approved it.
fn approved_attempts(state: &State) -> HashSet<(AttemptId, &Role)> {
    let mut approved = HashSet::new();
    for approval in &state.approvals {
        let child = approval.child;
        for &number in &approval.attempts {
            approved.insert((AttemptId { child, number }, &approval.role));
        }
    }
    approved
}

/// The children that would send, with nobody asked, what the recorded plan had a person approve.
/// An operator's `--approval-role` is no part of a plan, so it does not count.
fn dropped_approvals(world: &World<'_>, replayed: &State) -> Vec<EffectChange> {
    let recorded = world.recording.state();
    let approved_then = approved_attempts(recorded);
    let approved_now = approved_attempts(replayed);
    let has_lost_approval = |id| {
        let past = world.counterpart(id)?;
        let (_, call) = recorded
            .steps()
            .work_of(world.recording.program(), past.child);
        let role = &call.approval.as_ref()?.role;
        Some(approved_then.contains(&(past, role)) && !approved_now.contains(&(id, role)))
    };
    let children = replayed.children.iter();
    children
        .filter(|child| attempts_of(child).any(|(id, _)| has_lost_approval(id) == Some(true)))
        .map(|child| change_to(replayed, child, EffectChangeKind::ApprovalDropped))
        .collect()
}

/// `replayed` must have ended. Unless it has finished too, it may yet send any recorded undo.
pub(super) fn effect_changes(world: &World<'_>, replayed: &State) -> Vec<EffectChange> {
    let replayed_attempts: HashMap<_, _> = replayed
        .children
        .iter()
        .flat_map(attempts_of)
        .filter_map(|(id, attempt)| Some((world.counterpart(id)?, attempt)))
        .collect();

    let recorded = world.recording.state();
    let mut changes = Vec::new();
    for child in &recorded.children {
        let is_undo = child.undoes.is_some();
        let (_, call) = recorded
            .steps()
            .work_of(world.recording.program(), child.number);
        // The replayed attempt that sends the same, unless that is stopped before it goes out.
        let repeat_of = |id, attempt: &Attempt| {
            let again = replayed_attempts.get(&id);
            again.filter(|again| may_have_run(again) || !may_have_run(attempt))
        };
        let is_still_sent = attempts_of(child).any(|(id, it)| repeat_of(id, it).is_some());
        let change_of = |(id, attempt): (AttemptId, &Attempt)| {
            // An idempotent attempt that did not complete was never counted on to do anything.
            let counts = may_have_run(attempt) && (attempt.completed || !call.idempotent);
            let was_left_to_complete = attempt.completed && attempt.cancel.is_none();
            match repeat_of(id, attempt) {
                _ if !counts => None,
                None if is_undo => replayed
                    .has_finished()
                    .then_some(EffectChangeKind::UndoDropped),
                None if is_still_sent => Some(EffectChangeKind::RetryDropped),
                None => Some(EffectChangeKind::CallDropped),
                Some(again) => (was_left_to_complete && again.cancel.is_some())
                    .then_some(EffectChangeKind::CallCutShort),
            }
        };
        let change = attempts_of(child).find_map(change_of);
        changes.extend(change.map(|change| change_to(recorded, child, change)));
    }

    let children = replayed.children.iter().zip(&world.links);
    let added_undos = children.filter(|(_, link)| link.is_added_undo);
    changes.extend(
        added_undos.map(|(undo, _)| change_to(replayed, undo, EffectChangeKind::UndoAdded)),
    );
    changes.extend(dropped_approvals(world, replayed));
    changes
}
