//! Makes every decision about a task: what to start, what to send again, and when to give up.
//!
//! The task's owner calls `create` once. It then calls [`decide`] whenever inputs arrive or the
//! state's next timer is due, and commits the events that come back before it acts on them.
//!
//! One call of [`decide`] is one *decision*. It has four stages:
//!
//! 1. Handle the inputs, such as a command or what a connector observed.
//! 2. Fire the timers that are due.
//! 3. Work through the *agenda*, which lists the frames, runs and slots where something has
//!    changed. Then send the messages that are queued for agents.
//! 4. Settle the task, if it has ended and nothing is left to stop or undo. A redrive must have
//!    told the tasks before it its news, too.
//!
//! If a signal was stored in time for a wait that is now overdue, the decision fires no timer and
//! starts no work. It only ends what the inputs have finished, and asks to be called again.
//! [`Decider::must_hold_timers`] says why.
//!
//! What must hold:
//!
//! - The state changes only by [`Decider::emit`], so that folding the events gives the same state.
//!   The exceptions are to-do lists that a new owner rebuilds, such as the agenda.
//! - Work that may have started is repeated only if the plan allows it. [`attempts`] has the rules.
//! - A decision does a bounded amount of work, which it counts in [`Decider::effort`].
//!
//! | Module          | Decides                                                       |
//! |-----------------|---------------------------------------------------------------|
//! | [`tree`]        | Which frames, steps and slots start, and how they end         |
//! | [`sending`]     | Whether a child's message goes now, waits, or is not needed   |
//! | [`attempts`]    | What an observation or a timer means for a message that went  |
//! | [`undo`]        | Which work is undone once the task has ended, in what order   |
//! | [`takeover`]    | What a new owner does first                                   |
//! | [`resolutions`] | What follows when an operator says whether some work happened |

mod admission;
mod attempts;
mod checks;
mod compose;
mod creation;
mod inputs;
mod resolutions;
mod sending;
mod takeover;
mod tree;
mod undo;
pub(crate) mod wording;

pub use admission::{Admission, AdmissionPurpose, AdmissionRequest, HoldReason};
pub(super) use checks::run_checks;
pub(super) use compose::part_from;
pub(crate) use creation::create_again;
pub use creation::{TaskAgents, create};
pub(crate) use sending::is_sendable;

use super::event::{ChildNo, FrameNo};
use super::state::AgendaItem;
use super::state::child::Attempt;
use super::{AttemptId, Event, EventKind, Input, Reason, RedriveNews, SlotId, State};
use crate::plan::{Budget, Call, Program};
use muster_base::{Moment, format_duration};
use std::collections::HashSet;
use takeover::LookStatus;

/// The most memory that one task's results and `for_each` items may take.
const MAX_KEPT_BYTES: usize = 1 << 30;
/// The least effort that starting a child or a frame costs. One decision thus starts at most about
/// 256 of them.
const MIN_START_EFFORT: usize = Budget::LIMIT / 256;

/// What one call of [`decide`] has decided.
pub struct Decided {
    pub events: Vec<Event>,
    /// The decision stopped early, so the caller must call again at once. Bounding each decision
    /// keeps commits small, and lets other tasks take their turn.
    pub has_more_work: bool,
}

/// Handles the inputs, fires the timers that are due, and moves the task as far as it can go.
///
/// `admit` says whether an agent may be sent a message now.
///
/// Each event is applied to `state` as soon as it is decided, because the next one builds on it.
/// Until the events are committed, the caller must neither act on them nor show anyone the state.
pub fn decide(
    state: &mut State,
    program: &Program,
    inputs: Vec<Input>,
    now: Moment,
    admit: &mut dyn FnMut(AdmissionRequest<'_>) -> Admission,
) -> Decided {
    let mut decider = Decider::new(state, program, now, admit);
    let must_hold_timers = decider.must_hold_timers(&inputs);
    // Inputs come before timers, so an answer that is already here wins over its own time-out.
    decider.handle_inputs(inputs);
    if must_hold_timers {
        decider.finish_without_starting_work();
    } else if decider.continue_look() == LookStatus::Over {
        decider.fire_timers();
        decider.advance();
    }
    decider.settle_if_finished();
    Decided {
        has_more_work: must_hold_timers || decider.is_out_of_effort(),
        events: decider.events,
    }
}

/// The working state of one call of [`decide`]. Each submodule adds the methods for its subject.
struct Decider<'a> {
    state: &'a mut State,
    program: &'a Program,
    now: Moment,
    admit: &'a mut dyn FnMut(AdmissionRequest<'_>) -> Admission,
    /// The events decided so far. They have been applied to `state`.
    events: Vec<Event>,
    /// The attempts that this decision has put in `Sending`. Their messages go out only after the
    /// commit, so stopping one within the same decision leaves no doubt.
    unsent: HashSet<AttemptId>,
    /// The attempts that admission has moved to another pin in this decision.
    repinned: HashSet<AttemptId>,
    /// What an input of this decision says that the earlier tasks have been told.
    told_news: Option<RedriveNews>,
    /// The work done so far, in the units of an expression's [`Budget`].
    effort: usize,
}

impl<'a> Decider<'a> {
    fn new(
        state: &'a mut State,
        program: &'a Program,
        now: Moment,
        admit: &'a mut dyn FnMut(AdmissionRequest<'_>) -> Admission,
    ) -> Self {
        state.decided_at = now;
        Self {
            state,
            program,
            now,
            admit,
            events: Vec::new(),
            unsent: HashSet::new(),
            repinned: HashSet::new(),
            told_news: None,
            effort: 0,
        }
    }

    fn handle_inputs(&mut self, inputs: Vec<Input>) {
        for input in inputs {
            self.handle_input(input);
        }
    }

    /// Records an event, and applies it to the state.
    fn emit(&mut self, kind: EventKind) {
        let event = Event { at: self.now, kind };
        self.state
            .apply(&event)
            .expect("the machine decides only what fits its state");
        self.events.push(event);
    }

    /// Panics unless the attempt has been made. An [`AttemptId`] may also name a child's next
    /// attempt, for which `State::attempt` gives `None`.
    fn attempt(&self, id: AttemptId) -> &Attempt {
        &self.state.child(id.child).attempts[id.number - 1]
    }

    /// The call that the child carries out. For an undo, that is its step's `compensate`.
    fn call_of(&self, child: ChildNo) -> &'a Call {
        let (_, call) = self.state.steps().work_of(self.program, child);
        call
    }

    fn is_out_of_effort(&self) -> bool {
        self.effort >= Budget::LIMIT
    }

    /// Whether the timers must wait for the next decision, so that none beats an earlier signal.
    ///
    /// The store offers a wait one signal at a time, so a good one may be queued behind one that
    /// this decision rejects. And a signal that is used may finish its group or its task, whose
    /// deadline then no longer counts. Each wait can put off the timers only so often, since it
    /// takes no signal from after its end, and rejects a limited number.
    fn must_hold_timers(&self, inputs: &[Input]) -> bool {
        let waits = self.state.step_waits();
        inputs.iter().any(|input| match input {
            Input::Signal(delivery) => {
                waits.is_in_time(delivery.wait, delivery.sent_at)
                    && waits.latest_end(waits.get(delivery.wait)) <= self.now
            }
            Input::MoreSignals => self.state.may_fire_timers(self.now),
            _ => false,
        })
    }

    fn fire_timers(&mut self) {
        if self.state.deadline() <= self.now {
            let allowed = format_duration(self.state.deadline().since(self.state.created));
            let why = format!("the task's deadline passed, {allowed} after it began");
            self.fail_frame(FrameNo::ROOT, Reason::Deadline, &why);
        }
        while let Some(&(due, item)) = self.state.pending.alarms.first()
            && due <= self.now
        {
            self.state.pending.alarms.pop_first();
            self.on_alarm(item);
        }
        // Handling an attempt's timer moves or removes it, and may set another that is due at once.
        while let Some(&(due, id)) = self.state.pending.timers.first()
            && due <= self.now
        {
            self.on_timer(id);
        }
    }

    fn on_alarm(&mut self, item: AgendaItem) {
        match item {
            AgendaItem::Frame(frame) => {
                self.fail_frame(frame, Reason::Deadline, "its deadline passed")
            }
            AgendaItem::Approval(approval) => self.expire_approval(approval),
            AgendaItem::Wait(wait) => self.on_wait_due(wait),
            // It is time for a hedged slot to start its next agent.
            hedge => {
                self.state.pending.agenda.insert(hedge);
            }
        }
    }

    /// Works through the agenda and then the agents' queues, until nothing more can be done.
    ///
    /// The queues come last, because an agenda item may end a queued child and so spare its message.
    fn advance(&mut self) {
        while !self.is_out_of_effort() {
            if self.state.result_bytes > MAX_KEPT_BYTES {
                let why = "the task's results and items take more than the limit of 1 GiB; \
                           pass large data by URL";
                self.fail_frame(FrameNo::ROOT, Reason::Budget, why);
            }
            if let Some(item) = self.state.pending.agenda.pop_first() {
                self.work_on(item);
                continue;
            }
            let events_before = self.events.len();
            self.serve_queues();
            if self.events.len() > events_before {
                continue;
            }
            if !self.state.pending.must_review {
                return;
            }
            self.state.pending.must_review = false;
            self.review_held_queues();
        }
    }

    /// Works through the part of the agenda that takes no time: steps are skipped, values are
    /// computed, and what is done ends. The rest stays on the agenda until the timers have fired,
    /// since it may be in a frame that is overdue.
    fn finish_without_starting_work(&mut self) {
        let mut put_off = Vec::new();
        while !self.is_out_of_effort()
            && self.state.ending.is_none()
            && self.state.result_bytes <= MAX_KEPT_BYTES
            && let Some(item) = self.state.pending.agenda.pop_first()
        {
            match item {
                AgendaItem::Frame(frame) => self.advance_frame(frame),
                AgendaItem::Run(run) if !self.has_work_to_start(run) => self.advance_run(run),
                _ => put_off.push(item),
            }
        }
        self.state.pending.agenda.extend(put_off);
    }

    fn work_on(&mut self, item: AgendaItem) {
        if self.state.ending.is_some() {
            return self.advance_undos(item);
        }
        match item {
            AgendaItem::Frame(frame) => self.advance_frame(frame),
            AgendaItem::Run(run) => self.advance_run(run),
            AgendaItem::Slot(SlotId { run, slot }) => self.advance_slot(run, slot),
            AgendaItem::Approval(_) | AgendaItem::Wait(_) => {}
        }
    }

    fn settle_if_finished(&mut self) {
        if self.state.settled || !self.state.has_finished() {
            return;
        }
        // A resolution may have changed the news since it was told.
        let news = self.state.redrive().news_to_tell();
        if news.is_none() || news == self.told_news {
            self.emit(EventKind::TaskSettled);
        }
    }
}
