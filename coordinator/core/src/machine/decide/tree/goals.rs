//! Runs what a model has proposed, and ends the rounds of a goal.

use crate::machine::decide::Decision;
use crate::machine::decide::compose::Parts;
use crate::machine::decide::tree::steps::check_value;
use crate::machine::event::FrameNo;
use crate::machine::goal::{GoalRound, Objection, Proposal};
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::state::child::Phase;
use crate::machine::{EventKind, Fate, Outcome, Reason, Request, RunNo, Standing};
use crate::plan::{Budget, Call, Goal};
use a2a_types::{Message, Part};
use muster_base::{AgentName, Digest, counted, to_json};
use serde_json::{Value, json};
use std::sync::Arc;

/// What follows from a goal's earlier rounds for one call.
pub(in crate::machine::decide) enum Precedent {
    /// It may be sent. Within a goal, this is what it is known by.
    None(Option<Digest>),
    Done(Value),
    MayBeDone(String),
}

impl Objection {
    pub(in crate::machine::decide) fn into_words(self) -> String {
        let (Self::Unsound(why) | Self::Ungrounded(why)) = self;
        why
    }
}

impl Decision<'_> {
    fn pursuit(&self, round: FrameNo) -> Result<GoalRound<'_>, String> {
        GoalRound::of(self.state, self.program, round)
    }

    fn proposal(&self, pursuit: &GoalRound<'_>, round: FrameNo) -> Result<Proposal, String> {
        let run = self.state.run(self.state.frame(round).runs[Goal::PROPOSE]);
        pursuit
            .weigh(self.state.result_of(run))
            .map_err(Objection::into_words)
    }

    /// The message of a goal's model.
    pub(in crate::machine::decide) fn briefing(&mut self, run: RunNo) -> Result<Parts, String> {
        self.effort += Budget::WHOLE / 16;
        Ok(Some(vec![Part::data(
            self.pursuit(self.state.run(run).frame)?.briefing(),
        )]))
    }

    /// Why a goal's model has not made a proposal that can be taken, if it has not.
    pub(in crate::machine::decide) fn objection_to(
        &self,
        run: RunNo,
        reply: &Value,
    ) -> Option<Objection> {
        match self.pursuit(self.state.run(run).frame) {
            Ok(pursuit) => match pursuit.weigh(reply) {
                // This is no part of `weigh`, which must still take a proposal that an earlier release accepted.
                Ok(Proposal::Plan(plan)) => plan.check_schemas().err().map(Objection::Unsound),
                weighed => weighed.err(),
            },
            Err(why) => Some(Objection::Unsound(why)),
        }
    }

    /// Begins the plan that has been proposed in the run's round.
    pub(in crate::machine::decide) fn open_proposal(&mut self, run: RunNo) {
        let round = self.state.run(run).frame;
        let opening = self.pursuit(round).and_then(|pursuit| {
            let Proposal::Plan(plan) = self.proposal(&pursuit, round)? else {
                return Err("no plan was proposed".into());
            };
            let part = pursuit
                .input
                .as_str()
                .map_or_else(|| Part::data(pursuit.input.clone()), Part::text);
            let message = Message {
                message_id: self.state.request.message.message_id.clone(),
                parts: vec![part],
                ..Message::default()
            };
            let mut request = Request::admit(message, &plan).map_err(|refusal| refusal.message)?;
            request.plan = Some(Arc::clone(&plan.document));
            Ok((
                request,
                pursuit.goal.patience.min(plan.deadline),
                pursuit.acts_left(),
                pursuit.goal.max,
            ))
        });
        match opening {
            Ok((.., 0, max)) => {
                let why = format!(
                    "the model had no answer after {}, which is the goal's `max`",
                    counted(max, "proposal")
                );
                self.fail_frame(round, Reason::Budget, &why);
            }
            Ok((request, patience, ..)) => {
                let (frame, deadline) =
                    (FrameNo(self.state.frames.len()), Some(self.now + patience));
                let payload = payload::FrameOpened {
                    request: Some(request.into()),
                };
                self.emit(EventKind::FrameOpened {
                    frame,
                    run,
                    slot: 0,
                    round: None,
                    deadline,
                    payload,
                });
            }
            // A pin has changed since the proposal was checked.
            Err(why) => self.emit(EventKind::SlotComputed {
                run,
                outcome: Outcome::Failed,
                payload: payload::Verdict::failed(why),
            }),
        }
    }

    /// An error is that of an expression.
    pub(in crate::machine::decide) fn end_round_of_goal(
        &mut self,
        frame: FrameNo,
        (run, slot): (RunNo, usize),
        budget: &Budget,
    ) -> Result<(), String> {
        let (state, pursuit) = (&*self.state, self.pursuit(frame)?);
        let ended = |outcome, again, payload| EventKind::FrameEnded {
            frame,
            outcome,
            reason: None,
            again,
            payload,
        };
        let act = state.run(state.frame(frame).runs[Goal::ACT]);
        if !act.slots.is_empty() {
            // A model does not get to look for a way around a person's refusal.
            let own = state
                .approvals
                .iter()
                .map(|approval| state.child(approval.child))
                .filter(|child| {
                    state
                        .ancestry(state.run(child.run).frame)
                        .any(|around| around == frame)
                });
            match own
                .filter_map(|child| Some((child.vetting.as_ref()?.refusal?, state.label(child))))
                .next()
            {
                Some((Standing::Denied, which)) => self.fail_frame(
                    frame,
                    Reason::Denied,
                    &format!("the approval of {which} was denied"),
                ),
                Some((_, which)) => self.fail_frame(
                    frame,
                    Reason::ApprovalExpired,
                    &format!("the approval of {which} expired"),
                ),
                None => self.emit(ended(Outcome::Accepted, true, payload::Verdict::default())),
            }
            return Ok(());
        }
        let result = match self.proposal(&pursuit, frame)? {
            Proposal::Plan(plan) => Value::clone(&plan.document),
            Proposal::Answer(text) => json!({"answer": text, "results": pursuit.results()}),
            Proposal::Decline(why) => {
                self.fail_frame(
                    frame,
                    Reason::Declined,
                    &format!("the model declined the goal: {why}"),
                );
                return Ok(());
            }
        };
        if a2a_types::is_too_deep(&result) {
            return Err(format!(
                "the result nests more than {} levels deep",
                a2a_types::MAX_JSON_DEPTH
            ));
        }
        let step = state.step_of(self.program, run);
        match check_value(
            step,
            &step.expect,
            View::of_slot(state, state.run(run), slot),
            &result,
            budget,
        ) {
            Ok(()) => self.emit(ended(
                Outcome::Accepted,
                false,
                payload::Verdict::accepted(result),
            )),
            Err(why) => self.emit(ended(
                Outcome::Invalid,
                false,
                payload::Verdict::failed(why),
            )),
        }
        Ok(())
    }

    /// A model cannot have work done twice by proposing it again.
    pub(in crate::machine::decide) fn precedent(
        &self,
        call: &Call,
        (run, slot): (RunNo, usize),
        agent: &AgentName,
        parts: &Parts,
    ) -> Precedent {
        let state = &*self.state;
        let round_of = |run: RunNo| {
            state
                .ancestry(state.run(run).frame)
                .find_map(|frame| state.round_of_proposal(frame))
        };
        let Some(round) = round_of(run) else {
            return Precedent::None(None);
        };
        let mut sent = json!((
            state.frame(round).parent,
            agent,
            call.skill
                .as_ref()
                .filter(|_| call.kind != muster_base::Kind::Agent),
            parts
        ));
        sent.sort_all_objects();
        let digest = Digest::of(to_json(&sent).as_bytes());
        let earlier = state
            .proposed_calls
            .get(&digest.0)
            .into_iter()
            .flatten()
            .map(|child| state.child(*child));
        let earlier: Vec<_> = earlier
            .filter(|child| round_of(child.run) != Some(round))
            .collect();
        let (step, view) = (state.step_of(self.program, run), || {
            View::of_slot(state, state.run(run), slot)
        });
        let expect = self.program.expect(step, state.pins[agent]);
        let passes =
            |result: &&Value| check_value(step, expect, view(), result, &Budget::default()).is_ok();
        if let Some(result) = earlier
            .iter()
            .filter_map(|child| child.known_result())
            .find(passes)
        {
            return Precedent::Done(result.clone());
        }
        let is_clear = |attempt: &crate::machine::state::child::Attempt| {
            !attempt.completed
                && matches!(
                    attempt.phase,
                    Phase::Closed(Fate::Ended | Fate::NeverStarted)
                )
        };
        match earlier
            .iter()
            .find(|child| child.is_accepted() || !child.attempts.iter().all(is_clear))
        {
            Some(child) => Precedent::MayBeDone(format!(
                "it was not sent, because {} sent the same, which may have been done",
                state.label(child)
            )),
            None => Precedent::None(Some(digest)),
        }
    }
}
