//! Makes sure that the evidence for an approval still holds when the message is sent.
//!
//! An `approval` rule may name an earlier step in `recheck`, such as one that reads a balance. Once
//! the approvals are granted, that step runs again. If its result is the same, the message goes.
//! If it differs, the approvals are superseded, and people are asked again about the new result.

use super::SendReadiness;
use crate::machine::decide::Decider;
use crate::machine::decide::compose::MessageParts;
use crate::machine::event::ChildNo;
use crate::machine::scope::ExpressionScope;
use crate::machine::state::tree::RunEnd;
use crate::machine::{AttemptId, EventKind, Outcome, Run, RunNo, StepEnd, payload};
use std::time::Duration;

/// A recheck is made again if its message has had to wait longer than this. The limit doubles with
/// each recheck that went stale, so that a message in a slow queue does go in the end.
const MAX_RECHECK_AGE: Duration = Duration::from_secs(30);
const MAX_AGE_DOUBLINGS: u32 = 20;

impl Decider<'_> {
    /// The run whose result the attempt's rule has seen, if the rule has a `recheck`. `None` also
    /// if that step was skipped, since it then showed nothing that could change.
    fn evidence_run(&self, id: AttemptId) -> Option<&Run> {
        let step = self.approval_rule_of(id.child)?.recheck.as_ref()?;
        let view = ExpressionScope::of_attempt(self.state, self.state.child(id.child), id.number);
        let run = view.run_of(step)?;
        let end = run.ended_as()?;
        (end != StepEnd::Skipped).then_some(run)
    }

    /// Whether the evidence holds a result that a redrive took over. That may be of any age, so it
    /// cannot show that no approval is needed.
    pub(super) fn has_reused_evidence(&self, id: AttemptId) -> bool {
        let Some(evidence) = self.evidence_run(id) else {
            return false;
        };
        let mut children = evidence.slots.iter().flat_map(|slot| slot.children());
        children.any(|child| self.state.child(*child).is_reused())
    }

    /// Whether an attempt that never started has waited so long that it needs a new recheck.
    pub(super) fn has_stale_recheck(&self, id: AttemptId) -> bool {
        let attempt = self.attempt(id);
        let never_started = !attempt.may_have_started();
        let was_rechecked =
            !self.live_approvals(id.child).is_empty() && self.evidence_run(id).is_some();
        never_started && was_rechecked && self.now.since(attempt.began) > MAX_RECHECK_AGE
    }

    /// For an attempt that has all its approvals: starts its recheck, or acts on how that ended.
    /// An error says why an expression failed.
    pub(super) fn advance_recheck(
        &mut self,
        id: AttemptId,
        parts: MessageParts,
    ) -> Result<SendReadiness, String> {
        let Some(evidence) = self.evidence_run(id) else {
            return Ok(SendReadiness::Ready(Some(parts)));
        };
        let state = &*self.state;
        if let Some(progress) = &state.child(id.child).approval_progress
            && let Some(recheck) = progress.recheck.map(|run| state.run(run))
        {
            match recheck.end {
                Some(RunEnd {
                    how: StepEnd::Completed,
                    at: completed_at,
                }) => {
                    // A step that had failed and now completes has changed too.
                    if evidence.blocks_dependants
                        || state.results().result_of(recheck) != state.results().result_of(evidence)
                    {
                        let why = format!("the result of `{}` has changed", evidence.step);
                        self.supersede_approvals(id.child, Some(recheck.number), &why);
                        return self.advance_approvals(id);
                    }
                    let max_age =
                        MAX_RECHECK_AGE * (1 << progress.stale_rechecks.min(MAX_AGE_DOUBLINGS));
                    if self.now.since(completed_at) <= max_age {
                        return Ok(SendReadiness::Ready(Some(parts)));
                    }
                }
                Some(RunEnd {
                    how: StepEnd::Failed,
                    ..
                }) => {
                    let why = format!(
                        "not sent, because the recheck of `{}` failed: {}",
                        recheck.step,
                        recheck.detail.as_deref().unwrap_or_default()
                    );
                    self.fail_child(id.child, &why);
                    return Ok(SendReadiness::HANDLED);
                }
                _ => {}
            }
        }
        self.start_recheck(id.child, evidence.number);
        Ok(SendReadiness::HANDLED)
    }

    /// Runs the step of `evidence` again, over the same items.
    fn start_recheck(&mut self, child: ChildNo, evidence: RunNo) {
        let evidence = self.state.run(evidence);
        let items = evidence.items.clone();
        self.emit(EventKind::StepStarted {
            run: RunNo(self.state.runs.len()),
            frame: evidence.frame,
            step: evidence.step.clone(),
            items: items.as_ref().map(|items| items.len()),
            recheck_for: Some(child),
            payload: payload::StepStarted { items },
        });
    }

    /// Stops the child's recheck, if one is running.
    pub(super) fn cancel_recheck(&mut self, child: ChildNo, why: &str) {
        if let Some(progress) = &self.state.child(child).approval_progress
            && let Some(run) = progress.recheck
            && self.state.run(run).end.is_none()
        {
            self.stop_run(run, Outcome::Canceled, why);
            self.emit(EventKind::StepFailed {
                outcome: None,
                run,
                payload: payload::Detail::new(why),
            });
        }
    }
}
