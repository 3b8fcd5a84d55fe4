//! A recording, sorted into what a replay needs: when each decision was made, what came from
//! outside, and how long each message had to wait for its agent.
//!
//! [`Timeline::of`] folds the events once, because what caused an event shows only in the state
//! before it. A *position* is the index of an event in the recording.

use super::Recording;
use super::cues::{AttemptCue, AttemptEvent, resolution, split_detail, without_prefix};
use crate::machine::wording::{DOUBT_AFTER_RESTORE, NOT_SENT, REPLY_REFUSED};
use crate::machine::{
    AgentCapabilities, Attempt, AttemptId, Child, ChildNo, Event, EventKind, Fate, Input, Outcome,
    Phase, Reason, State, StepEnd, WaitNo, is_sendable,
};
use crate::plan::OnUnavailable;
use muster_base::{AgentName, Moment};
use std::collections::HashMap;
use std::ops::Range;

/// A time. The decisions of one millisecond are told apart by their order in the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tick {
    pub at: Moment,
    pub decision: usize,
}

impl Tick {
    /// After all the recorded decisions of this millisecond.
    pub(super) fn end_of(at: Moment) -> Self {
        Self {
            at,
            decision: usize::MAX,
        }
    }

    pub(super) fn shifted(self, shift_ms: i64) -> Self {
        Self {
            at: Moment(self.at.0 + shift_ms),
            ..self
        }
    }
}

pub(super) struct RecordedDecision {
    pub at: Moment,
    /// When it was due, if no input had come. From then until `at`, the coordinator was late or
    /// away, so no timer of any plan would have fired.
    pub due: Option<Moment>,
    pub positions: Range<usize>,
    /// The inputs for the task as a whole, each with the position of its event.
    pub inputs: Vec<(usize, Input)>,
}

/// Names one transmission of an attempt, before it is made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TurnId {
    pub attempt: AttemptId,
    /// How many transmissions the attempt has made before.
    pub sent: usize,
    /// The number of its agent's latest question, or 0.
    question: usize,
    /// How often the message has been put off. That can happen without a transmission.
    deferrals: usize,
}

impl TurnId {
    /// The next transmission of the attempt, as it is in this state.
    pub(super) fn next_of(state: &State, id: AttemptId) -> Self {
        let attempt = state.attempt(id);
        let question = attempt.and_then(|attempt| attempt.question.as_ref());
        Self {
            attempt: id,
            sent: attempt.map_or(0, |attempt| attempt.resends + 1),
            question: question.map_or(0, |question| question.number),
            deferrals: attempt.map_or(0, |attempt| attempt.deferrals),
        }
    }
}

/// A message's wait to be sent.
pub(super) struct Turn<'a> {
    pub was_queued: bool,
    /// The position of the event that ended the wait.
    pub position: usize,
    pub end: TurnEnd<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum TurnEnd<'a> {
    Sent(AgentCapabilities),
    Barred(&'a str),
    Moved(&'a str),
    /// The message was put off, since only a version that was down could take it.
    VersionDown(&'a str),
    /// The step did not wait for an agent that was unavailable.
    GaveUp,
    /// A deadline, a cancel or the plan itself ended the wait.
    Stopped,
}

/// A message that went out, and all that was heard until the next.
pub(super) struct Transmission<'a> {
    pub position: usize,
    pub cues: Vec<(usize, AttemptCue<'a>)>,
    /// The last position at which the attempt still waited for its agent or for a person. Nothing
    /// shows what would have come after.
    pub horizon: usize,
}

/// How far a child's story depends on its step's rules for an agent that takes no work.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Trouble {
    #[default]
    None,
    /// It waited for its agent.
    Waited,
    /// It gave up on a message.
    GaveUp,
}

#[derive(Default)]
pub(super) struct ChildTimeline<'a> {
    /// For each attempt, in order.
    pub transmissions: Vec<Vec<Transmission<'a>>>,
    pub trouble: Trouble,
    /// The times at which a substitute was found to take work, in order.
    pub substitutes: Vec<Moment>,
    /// Whether it has been queued since its last turn ended.
    is_queued: bool,
}

pub(super) struct Timeline<'a> {
    pub events: &'a [Event],
    pub decisions: Vec<RecordedDecision>,
    /// By [`ChildNo`].
    pub children: Vec<ChildTimeline<'a>>,
    pub turns: HashMap<TurnId, Turn<'a>>,
    /// The positions of the events that hold, release or repin each agent.
    pub agent_events: HashMap<&'a AgentName, Vec<usize>>,
    /// The positions of all the events that an answer to a request for admission has caused.
    pub admissions: Vec<usize>,
    /// The positions of the replies and signals for each wait, and last of its end. By [`WaitNo`].
    pub waits: Vec<Vec<usize>>,
    /// The latest time at which the signal that ended each wait can have been stored.
    pub signal_times: HashMap<WaitNo, Moment>,
    /// The position of the event that ended each approval's wait for a person, by its number.
    pub approval_ends: Vec<Option<usize>>,
}

/// Whether the event comes only after all the inputs of its decision.
fn follows_inputs(event: &EventKind) -> bool {
    match event {
        EventKind::StepStarted { recheck_for, .. } => recheck_for.is_none(),
        EventKind::TaskEnded { reason, .. } => *reason != Some(Reason::Canceled),
        EventKind::WaitEnded { outcome, .. }
        | EventKind::ChildEnded { outcome, .. }
        | EventKind::AttemptEnded { outcome, .. } => *outcome == Outcome::TimedOut,
        EventKind::StepCompleted { .. }
        | EventKind::SlotEnded { .. }
        | EventKind::FrameOpened { .. }
        | EventKind::ChildStarted { .. }
        | EventKind::UndoStarted { .. }
        | EventKind::AttemptStarted { .. }
        | EventKind::SendResumed { .. }
        | EventKind::SleepStarted { .. }
        | EventKind::SignalAwaited { .. }
        | EventKind::CallerAsked { .. }
        | EventKind::ApprovalExpired { .. }
        | EventKind::LookEnded => true,
        _ => false,
    }
}

/// The attempt whose message the child has yet to send, if it has one.
fn unsent_attempt(child: &Child) -> Option<AttemptId> {
    match child.attempts.last() {
        Some(last) if last.outcome.is_none() => {
            matches!(last.phase, Phase::Deferred { .. } | Phase::Queued)
                .then(|| child.last_attempt())
        }
        _ => Some(child.next_attempt()),
    }
}

impl<'a> Timeline<'a> {
    /// `state` is the recording's first.
    pub(super) fn of(recording: &'a Recording, state: State) -> Self {
        let last_state = recording.state();
        let children = last_state.children.iter();
        let timeline = Self {
            events: recording.events(),
            decisions: Vec::new(),
            children: children.map(|_| ChildTimeline::default()).collect(),
            turns: HashMap::new(),
            agent_events: HashMap::new(),
            admissions: Vec::new(),
            waits: vec![Vec::new(); last_state.step_waits().all().len()],
            signal_times: HashMap::new(),
            approval_ends: vec![None; last_state.approvals.len()],
        };
        let reader = TimelineReader {
            recording,
            timeline,
            due: Some(state.created),
            state,
            position: 0,
            inputs: Vec::new(),
            first_position: 1,
            is_past_inputs: false,
        };
        reader.read()
    }

    /// The time of the decision that has the event at this position.
    pub(super) fn tick_of(&self, position: usize) -> Tick {
        Tick {
            at: self.events[position].at,
            decision: self
                .decisions
                .partition_point(|decision| decision.positions.end <= position),
        }
    }
}

struct TimelineReader<'a> {
    recording: &'a Recording,
    timeline: Timeline<'a>,
    /// The state before the event at `position`.
    state: State,
    position: usize,

    // The decision that is being read.
    first_position: usize,
    due: Option<Moment>,
    inputs: Vec<(usize, Input)>,
    is_past_inputs: bool,
}

impl<'a> TimelineReader<'a> {
    /// Reads up to the first `task_settled`. What follows that changes no result.
    fn read(mut self) -> Timeline<'a> {
        let events = self.timeline.events;
        for (position, event) in events.iter().enumerate().skip(1) {
            self.position = position;
            if event.at != events[position - 1].at {
                self.end_decision();
            }
            self.read_event(event);
            self.is_past_inputs |= follows_inputs(&event.kind);
            self.state.apply(event).expect("it has been folded before");
            if self.state.settled {
                break;
            }
        }
        self.position += 1;
        self.end_decision();
        self.timeline
    }

    /// Ends the decision before the current position, unless it has no events.
    fn end_decision(&mut self) {
        if self.first_position == self.position {
            return;
        }
        let at = self.timeline.events[self.first_position].at;
        let next_timer = self.state.next_timer();
        let has_held_timers = next_timer == self.due
            && next_timer.is_some_and(|time| time <= at)
            && self.state.signals().open().next().is_some();
        if has_held_timers {
            self.inputs.push((self.position, Input::MoreSignals));
        }
        self.timeline.decisions.push(RecordedDecision {
            at,
            due: std::mem::replace(&mut self.due, next_timer),
            positions: self.first_position..self.position,
            inputs: std::mem::take(&mut self.inputs),
        });
        self.first_position = self.position;
        self.is_past_inputs = false;
    }

    /// An input has caused the current event. A record does not say where its decision began, so
    /// this is how a second decision in one millisecond shows.
    fn note_input(&mut self) {
        if self.is_past_inputs {
            self.end_decision();
        }
    }

    fn add_input(&mut self, input: Input) {
        self.note_input();
        self.inputs.push((self.position, input));
    }

    fn read_event(&mut self, event: &'a Event) {
        match &event.kind {
            EventKind::Claimed { .. } => self.add_input(Input::Claim),
            EventKind::Restored => self.add_input(Input::Restored),
            EventKind::TaskPaused { by } => self.add_input(Input::Pause(by.clone())),
            EventKind::TaskResumed { by } => self.add_input(Input::Resume(by.clone())),
            EventKind::ReplyTurnedAway { by } => self.add_input(Input::ReplyTurnedAway(by.clone())),
            EventKind::CommandUnreadable { payload } => {
                let text = payload.text.clone().unwrap_or_default();
                self.add_input(Input::UnreadableCommand(text));
            }
            EventKind::TaskEnded {
                reason: Some(Reason::Canceled),
                by,
                ..
            } => self.add_input(Input::Cancel(
                by.as_ref().unwrap_or(&self.state.caller).clone(),
            )),
            EventKind::AgentHeld { agent, .. }
            | EventKind::AgentReleased { agent }
            | EventKind::AgentRepinned { agent, .. } => {
                let positions = self.timeline.agent_events.entry(agent).or_default();
                positions.push(self.position);
                self.timeline.admissions.push(self.position);
            }
            EventKind::ApprovalRequested { .. } => {}
            kind if let Some(approval) = kind.approval() => {
                if matches!(
                    kind,
                    EventKind::ApprovalGranted { .. } | EventKind::ApprovalDenied { .. }
                ) {
                    self.note_input();
                }
                self.timeline.approval_ends[approval.0].get_or_insert(self.position);
            }
            kind if let Some(wait) = kind.wait() => self.read_wait_event(wait, event),
            EventKind::ChildStarted { .. } | EventKind::UndoStarted { .. } => {}
            kind if let Some(child) = kind.child() => self.read_child_event(child, event),
            _ => {}
        }
    }

    fn read_wait_event(&mut self, wait: WaitNo, event: &Event) {
        match event.kind {
            EventKind::WaitEnded { signal: None, .. } => {}
            EventKind::WaitEnded { .. } => {
                let waits = self.state.step_waits();
                let open = waits.get(wait);
                let last_chance = Moment(waits.latest_end(open).0 - 1);
                let stored_by = event.at.min(last_chance);
                self.timeline.signal_times.insert(wait, stored_by);
                if !open.is_reused {
                    self.note_input();
                }
            }
            EventKind::SignalRejected { .. }
            | EventKind::ReplyRejected { .. }
            | EventKind::ReplyAccepted { .. } => self.note_input(),
            _ => return,
        }
        self.timeline.waits[wait.0 as usize].push(self.position);
    }

    fn read_child_event(&mut self, number: ChildNo, event: &'a Event) {
        let child = self.state.child(number);
        let is_escalated = self.state.questions().is_escalated(child.last_attempt());
        let unsent = unsent_attempt(child).filter(|_| child.verdict.is_none() && !is_escalated);
        let attempt = event.kind.attempt();
        match (&event.kind, unsent) {
            (kind, Some(unsent)) if attempt.is_none_or(|id| id == unsent) => {
                self.read_turn_event(unsent, kind, event.at);
            }
            (EventKind::ChildPassedOver { .. }, _) => self.note_substitute(number, event.at),
            (EventKind::ChildEnded { .. }, _) => self.extend_horizon(child.last_attempt()),
            (
                EventKind::Cleared {
                    happened,
                    by,
                    payload,
                    ..
                },
                _,
            ) => {
                let cue = AttemptCue::Resolution(resolution(*happened, payload), by.clone());
                self.add_cue(child.last_attempt(), cue);
            }
            _ if let Some(id) = attempt => self.read_attempt_event(id, event),
            _ => {}
        }
    }

    fn note_trouble(&mut self, child: ChildNo, trouble: Trouble) {
        let child = &mut self.timeline.children[child.0];
        if child.trouble < trouble {
            child.trouble = trouble;
        }
    }

    fn note_substitute(&mut self, child: ChildNo, at: Moment) {
        self.timeline.children[child.0].substitutes.push(at);
    }

    /// A step with `on_unavailable: fail` records no `child_passed_over`. If it gives up without a
    /// retry, to say that a substitute was there has the same effect.
    fn note_giving_up(&mut self, child: ChildNo, event: &EventKind, at: Moment) {
        self.note_trouble(child, Trouble::GaveUp);
        let (_, call) = self.state.steps().work_of(self.recording.program(), child);
        let has_no_retry = event.ends_child() && split_detail(event).1.is_none();
        if call.on_unavailable == OnUnavailable::Fail && has_no_retry {
            self.note_substitute(child, at);
        }
    }

    /// For an event about a message that waits to be sent.
    fn read_turn_event(&mut self, id: AttemptId, event: &'a EventKind, at: Moment) {
        let is_held = self.state.queues().hold_on(id).is_some();
        if is_held {
            self.note_trouble(id.child, Trouble::Waited);
        }
        let is_reviewed = is_held && self.state.queues().contains(id);
        let end = match event {
            EventKind::Queued { .. } => {
                self.timeline.children[id.child.0].is_queued = true;
                self.timeline.admissions.push(self.position);
                if is_reviewed {
                    self.inputs.push((self.position, Input::AgentsChanged));
                }
                return;
            }
            EventKind::AttemptStarted { capabilities, .. } => TurnEnd::Sent(*capabilities),
            EventKind::SendResumed { .. } => TurnEnd::Sent(AgentCapabilities::default()),
            EventKind::SendDeferred { cause: Some(_), .. } => {
                TurnEnd::VersionDown(event.detail().unwrap_or_default())
            }
            EventKind::ChildPassedOver { .. } => {
                self.note_substitute(id.child, at);
                TurnEnd::GaveUp
            }
            _ => self.why_unsent(id, event, at),
        };
        match end {
            TurnEnd::Sent(_) => self.add_transmission(id),
            TurnEnd::Stopped => {}
            TurnEnd::VersionDown(_) => self.note_trouble(id.child, Trouble::Waited),
            _ => self.note_giving_up(id.child, event, at),
        }
        if matches!(end, TurnEnd::GaveUp) && is_reviewed {
            self.inputs.push((self.position, Input::AgentsChanged));
        }
        if !matches!(end, TurnEnd::Stopped) {
            self.timeline.admissions.push(self.position);
        }
        let turn = Turn {
            was_queued: std::mem::take(&mut self.timeline.children[id.child.0].is_queued),
            position: self.position,
            end,
        };
        let turn_id = TurnId::next_of(&self.state, id);
        self.timeline.turns.entry(turn_id).or_insert(turn);
        if !matches!(end, TurnEnd::Sent(_)) {
            self.extend_horizon(id);
        }
    }

    /// Why the wait of a message has ended with this event, which did not send it.
    fn why_unsent(&mut self, id: AttemptId, event: &'a EventKind, at: Moment) -> TurnEnd<'a> {
        let is_failure = match event {
            EventKind::ChildEnded { outcome, .. } | EventKind::AttemptEnded { outcome, .. } => {
                *outcome == Outcome::Failed
            }
            _ => event.detail().is_some(),
        };
        let error = without_prefix(split_detail(event).0, REPLY_REFUSED);
        if !is_failure || error == DOUBT_AFTER_RESTORE || error.starts_with(NOT_SENT) {
            return TurnEnd::Stopped;
        }
        let queues = self.state.queues();
        let hold = queues.hold_on(id);
        let attempt = self.state.attempt(id);
        // Without a hold, a message that may have arrived gives up only when it is turned away.
        let may_give_up = hold.is_some() || !attempt.is_some_and(Attempt::may_have_started);
        // A refusal may quote the cause of the wait too, so only the time shows a deadline.
        let is_out_of_time = queues.wait_limit(id).is_some_and(|limit| limit <= at);
        for reason in [hold, queues.reason_for_wait(id)].into_iter().flatten() {
            if may_give_up && error == reason.why {
                return TurnEnd::GaveUp;
            }
            if is_out_of_time && error.ends_with(&reason.why) {
                return TurnEnd::Stopped;
            }
        }
        match event {
            EventKind::ChildEnded { .. } if self.has_failed_by_its_plan(id, at) => TurnEnd::Stopped,
            EventKind::AttemptEnded { excused: true, .. } => TurnEnd::Moved(error),
            _ => TurnEnd::Barred(error),
        }
    }

    /// Whether an approval, a recheck or the message itself kept the attempt from being made.
    fn has_failed_by_its_plan(&mut self, id: AttemptId, at: Moment) -> bool {
        let state = &self.state;
        let progress = state.child(id.child).approval_progress.as_ref();
        let is_refused = progress.is_some_and(|progress| {
            let recheck = progress.recheck.and_then(|run| state.run(run).ended_as());
            progress.refusal.is_some() || recheck == Some(StepEnd::Failed)
        });
        is_refused || !is_sendable(&mut self.state, self.recording.program(), id, at)
    }

    fn add_transmission(&mut self, id: AttemptId) {
        self.extend_horizon(id);
        let attempts = &mut self.timeline.children[id.child.0].transmissions;
        attempts.resize_with(id.number, Vec::new);
        attempts[id.number - 1].push(Transmission {
            position: self.position,
            cues: Vec::new(),
            horizon: self.position,
        });
    }

    fn last_transmission(&mut self, id: AttemptId) -> Option<&mut Transmission<'a>> {
        let attempts = &mut self.timeline.children[id.child.0].transmissions;
        attempts.get_mut(id.number.checked_sub(1)?)?.last_mut()
    }

    fn extend_horizon(&mut self, id: AttemptId) {
        let position = self.position;
        if let Some(transmission) = self.last_transmission(id) {
            transmission.horizon = position;
        }
    }

    fn add_cue(&mut self, id: AttemptId, cue: AttemptCue<'a>) {
        self.note_input();
        let position = self.position;
        if let Some(transmission) = self.last_transmission(id) {
            transmission.cues.push((position, cue));
        }
    }

    /// For an event about an attempt whose message has gone out.
    fn read_attempt_event(&mut self, id: AttemptId, event: &'a Event) {
        let Some(attempt) = self.state.attempt(id) else {
            return;
        };
        let neighbour = |position| {
            let other: &Event = self.timeline.events.get(position)?;
            let is_related = other.at == event.at
                && other.kind.child() == Some(id.child)
                && other.kind.attempt().is_none_or(|other| other == id);
            is_related.then_some(&other.kind)
        };
        let child = self.state.child(id.child);
        let (_, call) = self
            .state
            .steps()
            .work_of(self.recording.program(), id.child);
        let cue = AttemptEvent {
            event,
            previous: neighbour(self.position - 1),
            next: neighbour(self.position + 1),
            child,
            attempt,
            call,
        }
        .cue();
        let is_live = attempt.outcome.is_none();
        let could_outlast_timer = child.deadline > attempt.timer();
        let was_resend = is_live && attempt.doubt.is_some();

        match &event.kind {
            EventKind::SendDeferred { cause: Some(_), .. } => {
                self.note_trouble(id.child, Trouble::Waited);
            }
            EventKind::ContactLost { limit, .. } => {
                self.note_trouble(id.child, Trouble::Waited);
                if limit.is_none() && could_outlast_timer {
                    self.note_substitute(id.child, event.at);
                }
            }
            EventKind::AttemptEnded {
                outcome: Outcome::Failed,
                work: Fate::NeverStarted,
                ..
            } => self.note_giving_up(id.child, &event.kind, event.at),
            EventKind::SendDoubted { .. } if was_resend => {
                self.note_trouble(id.child, Trouble::GaveUp);
            }
            EventKind::QuestionAsked { payload, .. } if payload.detail.is_some() => {
                self.note_trouble(id.child, Trouble::GaveUp);
            }
            _ => {}
        }
        if is_live || matches!(event.kind, EventKind::Resolved { .. }) {
            self.extend_horizon(id);
        }
        if let Some(cue) = cue {
            self.add_cue(id, cue);
        }
    }
}
