//! Fails a step whose `require` can no longer be met, and explains why.
//!
//! A *gap* is a slot that has ended without an accepted result.

use crate::machine::decide::Decider;
use crate::machine::state::tree::WorkVerdict;
use crate::machine::{ApprovalState, Outcome, Reason, Run, RunNo, State};
use crate::plan::{Combine, Step};
use muster_base::{AgentName, counted};

impl Decider<'_> {
    pub(super) fn fail_for_shortfall(&mut self, step: &Step, number: RunNo) {
        let run = self.state.run(number);
        let reason = failure_reason(self.state, run);
        let why = describe_shortfall(self.state, step, run);
        let first_gap = self.state.tree().unfilled_slots(run).next();
        let outcome = match first_gap {
            // A fallback must learn that work may have been done, whichever slot that was in.
            _ if reason == Reason::UnknownOutcome => Outcome::Unknown,
            Some((_, gap)) => gap.outcome,
            None => Outcome::Failed,
        };
        self.fail_step_as(number, outcome, reason, &why);
    }
}

/// The most specific reason that the run's gaps give. Work in doubt comes before all others.
fn failure_reason(state: &State, run: &Run) -> Reason {
    let has_gap_due_to = |outcome| {
        state.tree().unfilled_slots(run).any(|(slot, gap)| {
            gap.outcome == outcome
                || failed_children(state, run, slot).any(|(_, child)| child.outcome == outcome)
        })
    };
    if has_gap_due_to(Outcome::Unknown) {
        Reason::UnknownOutcome
    } else if has_gap_due_to(Outcome::Conflict) {
        Reason::Conflict
    } else {
        reason_from_approvals(state, run)
            .or_else(|| reason_from_inner_frames(state, run))
            .unwrap_or(Reason::StepFailed)
    }
}

fn reason_from_approvals(state: &State, run: &Run) -> Option<Reason> {
    let refusal = state
        .tree()
        .unfilled_slots(run)
        .flat_map(|(slot, _)| run.slots[slot].children())
        .find_map(|child| state.child(*child).approval_progress.as_ref()?.refusal)?;
    Some(match refusal {
        ApprovalState::Denied => Reason::Denied,
        _ => Reason::ApprovalExpired,
    })
}

/// The reason for which a group, plan or round in a gap failed, if it is one that is passed
/// outwards.
fn reason_from_inner_frames(state: &State, run: &Run) -> Option<Reason> {
    state
        .tree()
        .unfilled_slots(run)
        .filter_map(|(slot, _)| state.frame(*run.slots[slot].frames().last()?).reason)
        .find(|reason| {
            matches!(
                reason,
                Reason::Expression
                    | Reason::Budget
                    | Reason::Denied
                    | Reason::ApprovalExpired
                    | Reason::Declined
                    | Reason::FailedByPlan
            )
        })
}

/// The slot's children that went wrong by themselves. If too few agents filled a slot, these say
/// why.
fn failed_children<'a>(
    state: &'a State,
    run: &'a Run,
    slot: usize,
) -> impl Iterator<Item = (&'a AgentName, &'a WorkVerdict)> {
    run.slots[slot]
        .children()
        .iter()
        .map(|child| state.child(*child))
        .filter_map(|child| Some((&child.agent, child.verdict.as_ref()?)))
        .filter(|(_, verdict)| !matches!(verdict.outcome, Outcome::Accepted | Outcome::Canceled))
}

/// Says how far the run fell short, and what went wrong in its first gap.
fn describe_shortfall(state: &State, step: &Step, run: &Run) -> String {
    let required = step.require.of(run.slot_count);
    let Some((slot, gap)) = state.tree().unfilled_slots(run).next() else {
        let items = counted(run.slot_count, "item");
        return format!("it requires {required} results, but has only {items}");
    };

    let mut cause = gap.detail.clone().unwrap_or_default();
    // The detail of an inner frame may end with the outcome already.
    let outcome = format!("({})", gap.outcome);
    if gap.outcome != Outcome::Failed && !cause.ends_with(&outcome) {
        cause += &format!(" {outcome}");
    }
    // With `combine: first`, the gap's own detail is that of a child already.
    let combines_results = step
        .call()
        .is_some_and(|call| !matches!(call.combine, Combine::First { .. }));
    if combines_results && let Some((agent, child)) = failed_children(state, run, slot).next() {
        let detail = child.detail.as_deref().unwrap_or_default();
        cause += &format!("; {agent}: {detail}");
    }

    if run.items.is_none() {
        cause
    } else if required == run.slot_count {
        format!("item {slot}: {cause}")
    } else {
        format!(
            "it requires {required} of {} results, and {} went unfilled; item {slot}: {cause}",
            run.slot_count, run.unfilled
        )
    }
}
