//! Runs the rounds of a goal.
//!
//! A round has two steps. In `propose`, a model replies with a plan, an answer or a refusal. In
//! `act`, the plan is run, if there is one, and another round then follows. An answer or a refusal
//! ends the goal.

use crate::machine::decide::Decider;
use crate::machine::decide::checks::check_depth;
use crate::machine::decide::compose::{MessageParts, part_from};
use crate::machine::event::FrameNo;
use crate::machine::goal::{GoalRound, Proposal, ProposalError};
use crate::machine::{ApprovalState, EventKind, Outcome, Reason, Request, RunNo, payload};
use crate::plan::{Budget, Goal};
use a2a_types::{Message, Part};
use muster_base::counted;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

/// What building one briefing counts for, so that a decision builds at most 16.
const BRIEFING_EFFORT: usize = Budget::LIMIT / 16;

/// What to do about the plan that a model has proposed.
enum ProposedRun {
    Start {
        request: Box<Request>,
        time_limit: Duration,
    },
    /// The goal has run as many plans as its `max` allows.
    OverMax { max: usize },
}

impl Decider<'_> {
    fn goal_round(&self, round: FrameNo) -> Result<GoalRound<'_>, String> {
        GoalRound::of(self.state, self.program, round)
    }

    /// The message to a goal's model. `run` is the round's `propose` step.
    pub(crate) fn compose_briefing(&mut self, run: RunNo) -> Result<MessageParts, String> {
        self.effort += BRIEFING_EFFORT;
        let round = self.goal_round(self.state.run(run).frame)?;
        Ok(MessageParts::Composed(vec![Part::data(round.briefing())]))
    }

    /// Checks a new reply from a goal's model. `run` is the round's `propose` step.
    pub(crate) fn check_proposal(&self, run: RunNo, reply: &Value) -> Result<(), ProposalError> {
        let round = self
            .goal_round(self.state.run(run).frame)
            .map_err(ProposalError::Invalid)?;
        match round.parse_proposal(reply)? {
            // `parse_proposal` leaves this check out, because it also reads stored proposals, which
            // an earlier release may have accepted without it.
            Proposal::Plan(plan) => plan.check_schemas().map_err(ProposalError::Invalid),
            Proposal::Answer(_) | Proposal::Decline(_) => Ok(()),
        }
    }

    /// Starts the plan that the model has proposed. `run` is the round's `act` step.
    pub(super) fn open_proposed_plan(&mut self, run: RunNo) {
        let round = self.state.run(run).frame;
        match self.prepare_proposed_run(round) {
            Ok(ProposedRun::Start {
                request,
                time_limit,
            }) => self.open_plan_frame(run, 0, *request, time_limit),
            Ok(ProposedRun::OverMax { max }) => {
                let why = format!(
                    "the model had no answer after {}, which is the goal's `max`",
                    counted(max, "proposal")
                );
                self.fail_frame(round, Reason::Budget, &why);
            }
            // A pin has changed since the proposal was checked.
            Err(why) => self.fail_next_slot(run, &why),
        }
    }

    fn prepare_proposed_run(&self, frame: FrameNo) -> Result<ProposedRun, String> {
        let round = self.goal_round(frame)?;
        let Proposal::Plan(plan) = round.accepted_proposal()? else {
            return Err("no plan was proposed".into());
        };
        let message = Message {
            message_id: self.state.request.message.message_id.clone(),
            parts: vec![part_from(round.input.clone())],
            ..Message::default()
        };
        let mut request = Request::admit(message, &plan).map_err(|refusal| refusal.message)?;
        request.plan = Some(Arc::clone(&plan.document));

        if round.proposals_left() == 0 {
            return Ok(ProposedRun::OverMax {
                max: round.goal.max,
            });
        }
        Ok(ProposedRun::Start {
            request: Box::new(request),
            time_limit: round.goal.timeout.min(plan.deadline),
        })
    }

    /// Ends a round whose two steps have ended. `run` and `slot` are the goal's own. An error says
    /// why an expression failed.
    pub(super) fn finish_goal_round(
        &mut self,
        frame: FrameNo,
        run: RunNo,
        slot: usize,
        budget: &Budget,
    ) -> Result<(), String> {
        let round = self.goal_round(frame)?;
        let act = self.state.run(self.state.frame(frame).runs[Goal::ACT]);
        let has_acted = !act.slots.is_empty();
        if has_acted {
            self.finish_round_that_acted(frame);
            return Ok(());
        }
        let result = match round.accepted_proposal()? {
            // In a dry run, the plan itself is the result.
            Proposal::Plan(plan) => Value::clone(&plan.document),
            Proposal::Answer(text) => json!({"answer": text, "results": round.results_by_step()}),
            Proposal::Decline(why) => {
                let why = format!("the model declined the goal: {why}");
                self.fail_frame(frame, Reason::Declined, &why);
                return Ok(());
            }
        };
        check_depth(&result)?;
        self.end_frame_with_result(frame, run, slot, result, budget);
        Ok(())
    }

    /// Another round follows, unless an approval in this one was denied or expired. A model must
    /// not get the chance to look for a way around a person's refusal.
    fn finish_round_that_acted(&mut self, frame: FrameNo) {
        let state = &*self.state;
        let is_in_round = |run| {
            let mut outer_frames = state.tree().ancestry(state.run(run).frame);
            outer_frames.any(|outer| outer == frame)
        };
        let refused = state
            .approvals
            .iter()
            .map(|approval| state.child(approval.child))
            .filter(|child| is_in_round(child.run))
            .find_map(|child| {
                Some((
                    child.approval_progress.as_ref()?.refusal?,
                    state.paths().label(child),
                ))
            });
        match refused {
            Some((ApprovalState::Denied, child)) => {
                let why = format!("the approval of {child} was denied");
                self.fail_frame(frame, Reason::Denied, &why);
            }
            Some((_, child)) => {
                let why = format!("the approval of {child} expired");
                self.fail_frame(frame, Reason::ApprovalExpired, &why);
            }
            None => self.emit(EventKind::FrameEnded {
                frame,
                outcome: Outcome::Accepted,
                reason: None,
                again: true,
                payload: payload::WorkEnded::default(),
            }),
        }
    }
}
