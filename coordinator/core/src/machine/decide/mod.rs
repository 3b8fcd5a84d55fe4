//! Every decision about a task is made beneath this module.

mod attempts;
mod compose;
mod sending;
mod takeover;
mod tree;
mod undo;

use super::event::{ChildNo, FORMAT, FrameNo};
use super::payload;
use super::state::Chore;
use super::state::child::Attempt;
use super::{
    AgentCapabilities, AttemptId, Event, EventKind, Input, PlanRef, Reason, Request, State,
    WaitCause,
};
use crate::plan::{Budget, Call, Pins, Program, Step};
use muster_base::{AgentName, Badge, Caller, Moment, PinId, TaskId, spell_duration};
use std::collections::{BTreeMap, HashSet};

const MAX_KEPT_BYTES: usize = 1 << 30;
/// With this as the least that a child or a frame costs, one decision begins about 256 at most.
const LEAST_EFFORT: usize = Budget::WHOLE / 256;

/// A message that the machine would like to send.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    pub state: &'a State,
    pub agent: &'a AgentName,
    pub pin: PinId,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It only asks whether an attempt could be made. No place is taken.
    Preview,
    Attempt,
    /// An attempt's first message, again.
    Resend,
    Reply,
    /// It tells of this child's send, which has reached its time-out with no answer, and is otherwise a preview.
    TimedOut(ChildNo),
}

impl Purpose {
    pub fn is_a_send(self) -> bool {
        matches!(self, Self::Attempt | Self::Resend | Self::Reply)
    }
}

/// Whether an agent may be sent a message now.
pub enum Admission {
    /// A place has been taken for it.
    Go(AgentCapabilities),
    /// Not now. The machine asks again at each decision.
    Wait,
    /// This process sends nothing more, whatever the agent's state.
    Draining,
    /// This fails the child.
    Barred(String),
    /// Not until the agent is back, or an operator has acted.
    Held(WaitCause, String),
    /// The attempt's pin leads elsewhere than the agent's present one, so only a new attempt can go.
    Moved(String),
    /// The agent has this pin now, and the plan fits it. The machine records that, and asks again.
    Repin(PinId),
}

pub struct Decided {
    pub events: Vec<Event>,
    /// There is more to do at once. One decision does only so much, which keeps commits small and tasks fair.
    pub more: bool,
}

/// The agents that a task may call, fixed when it starts.
pub struct Roster {
    pub pins: BTreeMap<AgentName, PinId>,
    offers: BTreeMap<String, Vec<AgentName>>,
}

impl Roster {
    pub fn of(program: &Program, pins: &Pins, pin_of: impl Fn(&AgentName) -> PinId) -> Self {
        let called = program
            .agents(pins)
            .into_iter()
            .map(|name| (name.clone(), pin_of(&name)));
        Self {
            pins: called.collect(),
            offers: program.offers(pins),
        }
    }
}

/// A task's first event, and its state after it.
pub fn create(
    id: TaskId,
    program: &Program,
    Roster { pins, offers }: Roster,
    (caller, badge): (Caller, Badge),
    request: Request,
    now: Moment,
) -> (State, Event) {
    let (root, nested) = (&program.root, program.nested_digests());
    let (plan, deadline) = (
        PlanRef {
            name: root.name.clone(),
            digest: root.digest,
        },
        now + root.deadline,
    );
    let redriven_by = request.redrivers().last().cloned();
    let event = Event {
        at: now,
        kind: EventKind::TaskCreated {
            format: FORMAT,
            plan,
            nested,
            pins,
            offers,
            caller,
            badge,
            deadline,
            redriven_by,
            payload: payload::TaskCreated {
                request: Some(request.into()),
            },
        },
    };
    (
        State::begin(id, &event).expect("this is a first event"),
        event,
    )
}

/// Takes in what has happened, fires the timers that are due, and moves the task as far as it can go.
///
/// Each event is applied as it is decided, since the next decision builds on it. Nothing may be done about them, and
/// nobody may see the state, until they are committed.
pub fn decide(
    state: &mut State,
    program: &Program,
    inputs: Vec<Input>,
    now: Moment,
    admit: &mut dyn FnMut(Ask<'_>) -> Admission,
) -> Decided {
    let (events, unsent) = (Vec::new(), HashSet::new());
    let mut decision = Decision {
        state,
        program,
        now,
        admit,
        events,
        unsent,
        effort: 0,
    };
    // Inputs come first: an answer that is already here is worth more than a timer that fell due beside it.
    inputs.into_iter().for_each(|input| decision.take(input));
    if !decision.is_still_looking() {
        decision.fire_timers();
        decision.advance();
    }
    let Decision { state, effort, .. } = &decision;
    let (pending, is_clear) = (&state.pending, state.frame(FrameNo::ROOT).debtors == 0);
    let is_quiet =
        pending.attempts.is_empty() && pending.timers.is_empty() && pending.queues.is_empty();
    let more = *effort >= Budget::WHOLE;
    if state.ending.is_some() && !state.settled && is_quiet && is_clear {
        decision.emit(EventKind::TaskSettled);
    }
    Decided {
        events: decision.events,
        more,
    }
}

struct Decision<'a> {
    state: &'a mut State,
    program: &'a Program,
    now: Moment,
    admit: &'a mut dyn FnMut(Ask<'_>) -> Admission,
    events: Vec<Event>,
    /// Attempts that this very decision put in `Sending`. Stopping one leaves no doubt, because it has not gone out.
    unsent: HashSet<AttemptId>,
    /// What has been spent so far, in the units of an expression's budget.
    effort: usize,
}

impl<'a> Decision<'a> {
    fn emit(&mut self, fact: EventKind) {
        let event = Event {
            at: self.now,
            kind: fact,
        };
        self.state
            .apply(&event)
            .expect("the machine decides only what fits its state");
        self.events.push(event);
    }

    fn attempt(&self, id: AttemptId) -> &Attempt {
        &self.state.child(id.child).attempts[id.number - 1]
    }

    fn work_of(&self, child: ChildNo) -> (&'a Step, &'a Call) {
        self.state.work_of(self.program, child)
    }

    fn is_spent(&self) -> bool {
        self.effort >= Budget::WHOLE
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Resolve(id, resolution, by) => self.resolve(id, resolution, by),
            _ if self.state.settled => {}
            Input::Claim => self.claim(),
            Input::Cancel(by) => {
                let who = match &by {
                    by if *by == self.state.caller => "its caller".into(),
                    Caller::Operator => "the operator".into(),
                    other => format!("`{other}`"),
                };
                self.fail_frame_by(
                    FrameNo::ROOT,
                    Reason::Canceled,
                    &format!("the task was canceled by {who}"),
                    Some(by),
                );
            }
            Input::Reply(reply) => self.reply(reply),
            Input::Rule(ruling) => self.rule_on(ruling),
            Input::Restored => self.emit(EventKind::Restored),
            Input::TurnedAway(by) if self.state.waits.was_withdrawn => {
                self.emit(EventKind::ReplyTurnedAway { by })
            }
            Input::TurnedAway(_) => {}
            Input::Pause(by) if self.state.pause.is_none() => {
                self.emit(EventKind::TaskPaused { by })
            }
            Input::Resume(by) if self.state.pause.is_some() => {
                self.emit(EventKind::TaskResumed { by });
                self.state.pending.must_review = true;
            }
            Input::Pause(_) | Input::Resume(_) => {}
            Input::Unreadable(text) => self.emit(EventKind::CommandUnreadable {
                payload: payload::CommandUnreadable { text: Some(text) },
            }),
            Input::AgentsChanged => self.state.pending.must_review = true,
            Input::Seen(id, observation) => {
                // A poll that fails shows nothing of the work.
                if !matches!(observation, super::Observation::Silent(Some(_))) {
                    self.state
                        .look
                        .iter_mut()
                        .for_each(|look| _ = look.unheard.remove(&id));
                }
                self.observe(id, observation);
            }
        }
    }

    fn fire_timers(&mut self) {
        if self.state.deadline() <= self.now {
            let allowed = spell_duration(self.state.deadline().since(self.state.created));
            self.fail_frame(
                FrameNo::ROOT,
                Reason::Deadline,
                &format!("the task's deadline passed, {allowed} after it began"),
            );
        }
        while let Some((_, chore)) = self
            .state
            .pending
            .alarms
            .first()
            .copied()
            .filter(|alarm| alarm.0 <= self.now)
        {
            self.state.pending.alarms.pop_first();
            match chore {
                Chore::Frame(frame) => {
                    self.fail_frame(frame, Reason::Deadline, "its deadline passed")
                }
                Chore::Approval(approval) => self.expire(approval),
                hedge => drop(self.state.pending.agenda.insert(hedge)),
            }
        }
        // Each one moves on or is removed, and may set another that is due at once.
        while let Some((_, id)) = self
            .state
            .pending
            .timers
            .first()
            .copied()
            .filter(|timer| timer.0 <= self.now)
        {
            self.on_timer(id);
        }
    }

    /// Works off the agenda. What is queued comes last, since anything before it may make it needless.
    fn advance(&mut self) {
        while !self.is_spent() {
            if self.state.kept_bytes > MAX_KEPT_BYTES {
                let why = "the task's results and items take more than the limit of 1 GiB; pass large data by URL";
                self.fail_frame(FrameNo::ROOT, Reason::Budget, why);
            }
            match self.state.pending.agenda.pop_first() {
                Some(chore) if self.state.ending.is_some() => self.unwind(chore),
                Some(Chore::Frame(frame)) => self.tend_frame(frame),
                Some(Chore::Run(run)) => self.tend_run(run),
                Some(Chore::Slot(run, slot)) => self.tend_slot(run, slot),
                Some(Chore::Approval(_)) => {}
                None if self.serve_queues() => {}
                None if std::mem::take(&mut self.state.pending.must_review) => self.review_holds(),
                None => return,
            }
        }
    }
}
