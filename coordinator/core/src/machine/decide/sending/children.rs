//! Starts a child, and ends one that has no attempt under way.

use super::reuse::DuplicateCheck;
use crate::machine::decide::Decider;
use crate::machine::decide::tree::{LimitCheck, PlannedWork};
use crate::machine::event::ChildNo;
use crate::machine::{AttemptId, EventKind, Outcome, RunNo, payload};
use crate::plan::Call;
use muster_base::{AgentName, Moment};
use serde_json::Value;

impl Decider<'_> {
    /// Starts a child of the slot, and sends or queues its first message. If a limit or an
    /// expression prevents that, it fails the step or a plan around it instead.
    ///
    /// `hedge_at` is when the slot starts its next agent, if it has not been filled by then.
    pub(crate) fn start_child(
        &mut self,
        call: &Call,
        run: RunNo,
        slot: usize,
        agent: AgentName,
        hedge_at: Option<Moment>,
    ) {
        let frame = self.state.run(run).frame;
        if self.fail_if_over_limit(frame, PlannedWork::ONE_CHILD) == LimitCheck::Exceeded {
            return;
        }
        let parts = match self.compose_for_slot(call, run, slot, &agent) {
            Ok(parts) => parts,
            Err(why) => return self.fail_step_at_slot(run, slot, why),
        };

        let redriven = self.find_redriven_work(call, run, slot, &agent, &parts);
        let earlier = redriven.as_ref().map(|work| work.position);
        let duplicate = match earlier {
            None if let Some(why) = self.why_done_item_is_held(call, run, slot, &agent, &parts) => {
                DuplicateCheck::MayBeDone(why)
            }
            _ => self.check_for_duplicate(call, run, slot, &agent, &parts),
        };
        let digest = match duplicate {
            DuplicateCheck::New { digest } => digest,
            DuplicateCheck::Done(_) | DuplicateCheck::MayBeDone(_) => None,
        };
        let child = ChildNo(self.state.children.len());
        self.emit(EventKind::ChildStarted {
            child,
            run,
            slot,
            agent,
            hedge_at,
            undoable: call.undo.is_some(),
            earlier,
            payload: payload::ChildStarted { digest },
        });

        if let Some(result) = redriven.and_then(|work| work.reusable_result) {
            return self.accept_reused_result(child, result, earlier);
        }
        match duplicate {
            DuplicateCheck::Done(result) => self.accept_reused_result(child, result, earlier),
            DuplicateCheck::MayBeDone(why) => self.fail_child(child, &why),
            DuplicateCheck::New { .. } => {
                self.send_or_queue(AttemptId { child, number: 1 }, Some(parts));
            }
        }
    }

    /// `earlier` is the position of the work that the child takes over in a redrive. If that work's
    /// result was partial, so is this one.
    fn accept_reused_result(&mut self, child: ChildNo, result: Value, earlier: Option<usize>) {
        let shortfall = earlier.and_then(|position| {
            self.state
                .redrive()
                .earlier_work(position)?
                .shortfall
                .as_deref()
        });
        let payload = payload::WorkEnded {
            result: payload::result(result),
            partial: shortfall.is_some(),
            detail: shortfall.and_then(payload::detail),
        };
        self.emit(EventKind::ChildEnded {
            child,
            outcome: Outcome::Accepted,
            payload,
        });
    }

    /// Ends a child that has no attempt under way. It also cancels the recheck and the approvals
    /// that were meant for its next attempt.
    pub(crate) fn end_child(&mut self, child: ChildNo, outcome: Outcome, why: &str) {
        self.cancel_recheck(child, why);
        self.cancel_unused_approvals(child, why);
        self.emit(EventKind::ChildEnded {
            child,
            outcome,
            payload: payload::WorkEnded::failed(why),
        });
    }

    pub(crate) fn fail_child(&mut self, child: ChildNo, why: &str) {
        self.end_child(child, Outcome::Failed, why);
    }

    /// An error in a child's expression fails its whole step. An undo has no step of its own, so
    /// it fails alone.
    pub(super) fn on_expression_error(&mut self, number: ChildNo, why: String) {
        let child = self.state.child(number);
        if child.undoes.is_some() {
            self.fail_child(number, &why);
        } else {
            self.fail_step_at_slot(child.run, child.slot, why);
        }
    }

    /// Caps a time of the child's at the deadlines of its task and of the frames around it. An undo
    /// is exempt, because it starts when those have ended.
    pub(crate) fn cap_by_outer_deadlines(&self, child: ChildNo, time: Moment) -> Moment {
        let state = &*self.state;
        let child = state.child(child);
        if child.undoes.is_some() {
            return time;
        }
        state
            .tree()
            .ancestry(state.run(child.run).frame)
            .filter_map(|frame| state.frame(frame).deadline)
            .chain([state.clock.own])
            .chain(state.clock.inherited_at(self.now))
            .fold(time, Moment::min)
    }
}
