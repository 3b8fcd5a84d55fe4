//! Every decision about a task is made beneath this module.

mod attempts;
mod doubt;
mod launch;
mod panels;
mod steps;
mod stopping;

use super::event::{FORMAT, Note, RunNo};

use super::{AttemptId, Event, Fact, Input, Manner, Observation, Outcome, PlanRef, Reason, Request, State, TaskEnd};
use crate::base::{AgentName, Caller, Moment, PinId, StepName, TaskId, spell_duration};
use crate::plan::Plan;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

/// How long a new owner has, at least, to stop the work that the last one was stopping.
const WATCH_AFTER_CLAIM: Duration = Duration::from_secs(10);

/// Whether an attempt may be made on an agent now.
pub(crate) enum Admission {
    Go(Manner),
    /// Not now. The machine asks again at its next decision.
    Wait,
    Barred(String),
}

pub(crate) struct Decided {
    pub events: Vec<Event>,
    /// More children could have started. One decision starts only so many, which keeps commits small.
    pub more: bool,
}

/// The agents that a task may call, fixed when it starts.
pub(crate) struct Roster {
    pub pins: BTreeMap<AgentName, PinId>,
    pub offers: BTreeMap<StepName, Vec<AgentName>>,
}

/// A task's first event, and its state after it.
pub(crate) fn create(
    id: TaskId,
    plan: &Plan,
    Roster { pins, offers }: Roster,
    caller: Caller,
    request: Request,
    now: Moment,
) -> (State, Event) {
    let inherited = request.parent.as_ref().and_then(|parent| parent.deadline);
    let deadline = inherited.into_iter().fold(now + plan.deadline, Moment::min);
    let plan = PlanRef { name: plan.name.clone(), digest: plan.digest };
    let event = Event {
        at: now,
        fact: Fact::TaskCreated { format: FORMAT, plan, pins, offers, caller, deadline },
        note: Note { request: Some(request.into()), ..Note::default() },
    };
    (State::begin(id, &event).expect("this is a first event"), event)
}

/// Takes in what has happened, fires the timers that are due, and moves the task as far as it can go.
///
/// Each event is applied as it is decided, since the next decision builds on it. Nothing may be done about them, and
/// nobody may see the state, until they are committed.
pub(crate) fn decide(
    state: &mut State,
    plan: &Plan,
    inputs: Vec<Input>,
    now: Moment,
    admit: &dyn Fn(&AgentName, PinId) -> Admission,
) -> Decided {
    let mut decision = Decision {
        state,
        plan,
        now,
        admit,
        events: Vec::new(),
        unsent: HashSet::new(),
        stirred: BTreeSet::new(),
        effort: 0,
        more: false,
    };
    if !decision.state.settled {
        // Inputs come first: an answer that is already here is worth more than a timer that fell due beside it.
        inputs.into_iter().for_each(|input| decision.take(input));
        decision.fire_timers();
        decision.advance();
        if decision.state.ending.is_some() && decision.state.timers.is_empty() {
            decision.emit(Fact::TaskSettled, Note::default());
        }
    }
    Decided { events: decision.events, more: decision.more }
}

struct Decision<'a> {
    state: &'a mut State,
    plan: &'a Plan,
    now: Moment,
    admit: &'a dyn Fn(&AgentName, PinId) -> Admission,
    events: Vec<Event>,
    /// Attempts that this very decision put in `Sending`. Stopping one leaves no doubt, because it has not gone out.
    unsent: HashSet<AttemptId>,
    /// Slots for several agents in which something has happened, so that the others are never looked at.
    stirred: BTreeSet<(RunNo, usize)>,
    /// What starting children has cost so far, in the units of an expression's budget.
    effort: usize,
    more: bool,
}

impl Decision<'_> {
    fn emit(&mut self, fact: Fact, note: Note) {
        let event = Event { at: self.now, fact, note };
        self.state.apply(&event).expect("the machine decides only what fits its state");
        let ended = event.fact.child().filter(|_| event.fact.ends_child()).map(|child| self.state.child(child));
        self.stirred.extend(
            ended
                .map(|child| (child.run, child.slot))
                .filter(|(run, slot)| self.state.open_panel(*run, *slot).is_some()),
        );
        self.events.push(event);
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Claim => {
                let claimed = Fact::Claimed { epoch: self.state.epoch + 1, watch_until: self.now + WATCH_AFTER_CLAIM };
                self.emit(claimed, Note::default());
                let slots = self
                    .state
                    .runs
                    .iter()
                    .enumerate()
                    .flat_map(|(at, run)| (0..run.slots.len()).map(move |slot| (RunNo(at), slot)));
                self.stirred.extend(slots.filter(|(run, slot)| self.state.open_panel(*run, *slot).is_some()));
                let open = |id: &AttemptId| self.attempt(*id).is_send_open && self.attempt(*id).remote.is_none();
                for id in self.state.open_attempts().filter(open).collect::<Vec<_>>() {
                    let detail = "the coordinator stopped after recording the send, before it had recorded a reply";
                    self.observe(id, Observation::InDoubt(detail.into()));
                }
            }
            Input::Cancel(by) => {
                let by = if by == self.state.caller { "its caller" } else { "the operator" };
                self.abandon(Reason::Canceled, &format!("the task was canceled by {by}"));
            }
            Input::Resolve(id, resolution) => self.resolve(id, resolution),
            Input::Seen(id, observation) => self.observe(id, observation),
        }
    }

    fn fire_timers(&mut self) {
        if self.state.deadline <= self.now {
            let allowed = spell_duration(self.state.deadline.since(self.state.created));
            self.abandon(Reason::Deadline, &format!("the task's deadline passed, {allowed} after it began"));
        }
        self.stirred
            .extend(self.state.hedges.iter().take_while(|hedge| hedge.0 <= self.now).map(|hedge| (hedge.1, hedge.2)));
        let due: Vec<_> = self.state.timers.iter().take_while(|(time, _)| *time <= self.now).copied().collect();
        for timer in due {
            // An earlier timer may have ended the step that this one belongs to.
            if self.state.timers.contains(&timer) {
                self.on_timer(timer.1);
            }
        }
    }

    /// Ends the task without a result, unless it has ended, and stops every child.
    fn abandon(&mut self, reason: Reason, detail: &str) {
        if self.state.ending.is_some() {
            return;
        }
        let (state, outcome, why) = match reason {
            Reason::Canceled => (TaskEnd::Canceled, Outcome::Canceled, detail),
            Reason::Deadline => (TaskEnd::Failed, Outcome::TimedOut, detail),
            _ => (TaskEnd::Failed, Outcome::Canceled, "the task had failed"),
        };
        self.stop_children(None, outcome, why);
        self.emit(Fact::TaskEnded { state, reason: Some(reason) }, Note::detail(detail));
    }
}
