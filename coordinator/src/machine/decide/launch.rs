//! Starts children and their attempts.

use super::steps::{MAX_CHILDREN, in_slot};
use super::{Admission, Decision};
use crate::base::{AgentName, Moment};
use crate::machine::event::{ChildNo, Note, RunNo};
use crate::machine::scope::View;
use crate::machine::{AttemptId, Fact, Manner, Outcome, Reason};
use crate::plan::{Budget, Call, Step};
use a2a_types::{MAX_BODY_BYTES, Part};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;

/// With this as the least that a child costs, one decision begins slots for about 256 at most.
const CHILD_EFFORT: usize = Budget::WHOLE / 256;

impl<'a> Decision<'a> {
    /// The step and call that a child works for.
    pub(super) fn work_of(&self, child: ChildNo) -> (&'a Step, &'a Call) {
        let name = &self.state.run(self.state.child(child).run).step;
        self.plan.calls().find(|(step, _)| step.name == *name).expect("a task keeps the plan that it began with")
    }

    pub(super) fn admission(&self, agent: &AgentName) -> Admission {
        (self.admit)(agent, self.state.pins[agent])
    }

    /// Gives the next slots their children, as far as `concurrency` allows.
    pub(super) fn launch(&mut self, step: &Step, call: &Call, number: RunNo) {
        loop {
            let run = self.state.run(number);
            let slot = run.slots.len();
            let at_work = slot - run.filled - run.unfilled;
            if slot == run.size || at_work >= call.concurrency {
                return;
            }
            if self.effort >= Budget::WHOLE {
                self.more = true;
                return;
            }
            let unfilled = run.unfilled;
            let goes_on = match call.only_agent() {
                Some(agent) => self.start_child(step, call, (number, slot), agent.clone(), None),
                None => self.open_slot(step, call, number, slot),
            };
            // The step looks at a failure before it begins another slot.
            if !goes_on || self.state.run(number).unfilled > unfilled {
                return;
            }
        }
    }

    /// Says whether the step still runs.
    fn open_slot(&mut self, step: &Step, call: &Call, run: RunNo, slot: usize) -> bool {
        let view = View::of_slot(self.state, self.state.run(run), slot);
        match self.choose_agents(step, call, &view).map_err(|why| in_slot(&view, slot, why)) {
            Ok(agents) => {
                self.emit(Fact::SlotOpened { run, agents }, Note::default());
                self.tend_panel(step, call, run, slot);
            }
            Err(why) => self.fail_step(step, run, Reason::Expression, &why),
        }
        self.state.run(run).end.is_none()
    }

    /// Says whether a child was made. One whose agent is barred fails at once.
    pub(super) fn start_child(
        &mut self,
        step: &Step,
        call: &Call,
        (run, slot): (RunNo, usize),
        agent: AgentName,
        hedge_at: Option<Moment>,
    ) -> bool {
        let manner = match self.admission(&agent) {
            Admission::Wait => return false,
            Admission::Go(manner) => Ok(manner),
            Admission::Barred(why) => Err(why),
        };
        let child = ChildNo(self.state.children.len());
        if child.0 == MAX_CHILDREN {
            self.fail_step(
                step,
                run,
                Reason::Budget,
                &format!("the task has reached the limit of {MAX_CHILDREN} children; split the input"),
            );
            return false;
        }
        let parts = match self.compose(call, |state| View::of_slot(state, state.run(run), slot)) {
            Ok(parts) => parts,
            Err(why) => {
                let why = in_slot(&View::of_slot(self.state, self.state.run(run), slot), slot, why);
                self.fail_step(step, run, Reason::Expression, &why);
                return false;
            }
        };
        let deadline = self.state.deadline.min(self.now + call.deadline);
        self.emit(Fact::ChildStarted { child, run, slot, agent, deadline, hedge_at }, Note::default());
        match manner {
            Ok(manner) => self.start_attempt(AttemptId(child, 1), call, manner, parts),
            Err(why) => self.emit(Fact::ChildEnded { child, outcome: Outcome::Failed }, Note::detail(why)),
        }
        true
    }

    /// Makes a child's next attempt, whose time has come.
    pub(super) fn retry(&mut self, id: AttemptId) {
        let (step, call) = self.work_of(id.0);
        let ended = |outcome| Fact::ChildEnded { child: id.0, outcome };
        match self.admission(&self.state.child(id.0).agent) {
            _ if self.state.child(id.0).deadline <= self.now => {
                self.emit(ended(Outcome::TimedOut), Note::detail("its deadline passed before it could be tried again"));
            }
            Admission::Wait => {}
            Admission::Barred(why) => self.emit(ended(Outcome::Failed), Note::detail(why)),
            Admission::Go(manner) => match self.compose(call, |state| View::of_attempt(state, state.child(id.0), id.1))
            {
                Ok(parts) => self.start_attempt(id, call, manner, parts),
                Err(why) => self.fail_step(step, self.state.child(id.0).run, Reason::Expression, &why),
            },
        }
    }

    fn start_attempt(&mut self, attempt: AttemptId, call: &Call, manner: Manner, parts: Option<Arc<[Part]>>) {
        let child_deadline = self.state.child(attempt.0).deadline;
        let deadline = call.timeout.map_or(child_deadline, |timeout| child_deadline.min(self.now + timeout));
        self.emit(Fact::AttemptStarted { attempt, deadline, manner }, Note { parts, ..Note::default() });
        self.unsent.insert(attempt);
    }

    /// The parts to send, or `None` for the caller's own.
    fn compose(
        &mut self,
        call: &Call,
        view: impl FnOnce(&crate::machine::State) -> View<'_>,
    ) -> Result<Option<Arc<[Part]>>, String> {
        let (view, budget) = (view(self.state), Budget::default());
        self.effort += CHILD_EFFORT;
        let part = |value| if let Value::String(text) = value { Part::text(text) } else { Part::data(value) };
        let mut parts = match (&call.send, view.item(), &call.attach) {
            (Some(send), ..) => vec![part(send.evaluate(&view, &budget)?)],
            (None, Some(item), _) => vec![part(item.clone())],
            (None, None, Some(_)) => self.state.request.message.parts.clone(),
            (None, None, None) => return Ok(None),
        };
        if let Some(attach) = &call.attach {
            let attached = Vec::<Part>::deserialize(attach.evaluate(&view, &budget)?);
            parts.extend(attached.map_err(|error| format!("`attach` must give a list of A2A parts: {error}"))?);
        }
        self.effort += budget.spent();
        // A message cannot be long unless it was costly to build, so the usual one is not measured.
        if budget.spent() > MAX_BODY_BYTES / 8 && crate::base::to_json(&parts).len() > MAX_BODY_BYTES {
            return Err(format!("the message is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20));
        }
        Ok(Some(parts.into()))
    }
}
