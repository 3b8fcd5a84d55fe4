//! Drives one task as the runtime does: gather, decide, commit, and only then act.

use super::agents::{Cue, Line, LineNo, Remote, RemoteNo, Sent};
use super::director::{Crash, Director, Truth};
use super::outages::Outages;
use super::ownership::{Frozen, Upheaval};
use crate::machine;
use crate::machine::{
    Admission, AttemptId, Duty, Event, EventCodec, EventKind, Input, Observation, Request, Roster,
    State,
};
use crate::plan::test_file::Outage;
use crate::plan::{Pins, Program};
use muster_base::{AgentName, Caller, Moment, PinId, TaskId};
use std::collections::BTreeMap;
use std::time::Duration;

/// 2030-01-01T00:00:00Z.
pub(super) const DAWN: Moment = Moment(1_893_456_000_000);
const MAX_HAPPENINGS: usize = 50_000_000;
/// How soon an agent that had no room is asked again.
const BELL: Duration = Duration::from_millis(500);

pub(super) enum Happening {
    Agent(Cue),
    Hear(LineNo, Observation),
    Command(Input),
    /// Nothing, but the machine looks again.
    Bell,
    /// The commit of the owner in this life is through.
    Committed(usize),
    Crash(Crash),
    /// A node takes the task over, unless one is at work on it.
    Restart,
    Upheaval(Upheaval),
    OutageBegins(Outage),
    OutageEnds(AgentName),
}

pub(super) struct World<'a, D> {
    pub director: D,
    pub state: State,
    pub now: Moment,
    /// The events that are on disk.
    pub ledger: Vec<Event>,
    pub sent: Vec<Sent>,
    pub cancels: BTreeMap<LineNo, RemoteNo>,
    pub remotes: Vec<Remote>,
    pub lines: Vec<Line>,
    pub outages: Outages,
    program: &'a Program,
    /// By time, and then by the order in which they were scheduled.
    pub agenda: BTreeMap<(Moment, usize), Happening>,
    scheduled: usize,
    /// People's orders outlast a crash, since a letter is consumed only by the commit that answers it.
    letters: Vec<Input>,
    pub owner: Option<Owner>,
    pub frozen: Vec<Frozen>,
    pub lives: usize,
    pub commits: usize,
    /// How long the ledger was at each handover, and how many owners have woken to find the task another's.
    pub handovers: Vec<usize>,
    pub fenced: usize,
}

/// All that a crash takes away, besides the state.
#[derive(Default)]
pub(super) struct Owner {
    pub life: usize,
    pub jobs: BTreeMap<AttemptId, (Duty, Vec<LineNo>)>,
    pub mailbox: Vec<Input>,
    pub has_work: bool,
    pub is_draining: bool,
    pub touched: Vec<AttemptId>,
    /// The events on their way to disk, and how many letters they answer.
    pub committing: Option<(Vec<Event>, usize)>,
}

impl Owner {
    pub(super) fn has(&self, line: LineNo) -> bool {
        self.jobs.values().any(|(_, lines)| lines.contains(&line))
    }
}

/// The state that a new owner would have, from the events as they are stored.
pub(super) fn fold(id: TaskId, ledger: &[Event]) -> Result<State, String> {
    let (mut writer, mut reader) = (EventCodec::default(), EventCodec::default());
    let mut stored = |event: &Event| {
        let (body, payload) = writer.write(std::slice::from_ref(event));
        reader
            .read(event.at, &body, payload.as_deref())
            .map(|mut events| events.remove(0))
    };
    let mut events = ledger
        .iter()
        .map(|event| stored(event).map_err(|error| error.to_string()));
    let first = events.next().ok_or("the ledger is empty")??;
    let mut state = State::begin(id, &first).map_err(|why| why.to_string())?;
    events.try_for_each(|event| state.apply(&event?).map_err(|why| why.to_string()))?;
    Ok(state)
}

impl<'a, D: Director> World<'a, D> {
    pub(super) fn new(
        id: TaskId,
        program: &'a Program,
        pins: &Pins,
        request: Request,
        director: D,
    ) -> Self {
        let roster = Roster::of(program, pins, |_| PinId(0));
        let (state, first) = machine::create(
            id,
            program,
            roster,
            (Caller::Operator, Default::default()),
            request,
            DAWN,
        );
        Self {
            director,
            state,
            now: DAWN,
            ledger: vec![first],
            sent: Vec::new(),
            cancels: BTreeMap::new(),
            remotes: Vec::new(),
            lines: Vec::new(),
            outages: Outages::default(),
            program,
            agenda: BTreeMap::new(),
            scheduled: 0,
            letters: Vec::new(),
            owner: Some(Owner {
                has_work: true,
                ..Owner::default()
            }),
            frozen: Vec::new(),
            lives: 0,
            commits: 0,
            handovers: Vec::new(),
            fenced: 0,
        }
    }

    pub(super) fn schedule(&mut self, wait: Duration, happening: Happening) {
        self.scheduled += 1;
        self.agenda
            .insert((self.now + wait, self.scheduled), happening);
    }

    pub(super) fn lines_of(&self, attempt: AttemptId) -> Vec<LineNo> {
        let owners = self
            .owner
            .iter()
            .chain(self.frozen.iter().map(|frozen| &frozen.owner));
        owners
            .filter_map(|owner| owner.jobs.get(&attempt))
            .flat_map(|(_, lines)| lines)
            .copied()
            .collect()
    }

    /// Runs until the task has settled, or until `is_over` says so when nothing more is due but its timers.
    pub(super) fn run(&mut self, is_over: impl Fn(&State) -> bool) -> Result<(), String> {
        for _ in 0..MAX_HAPPENINGS {
            if self
                .owner
                .as_ref()
                .is_some_and(|owner| owner.committing.is_none())
                && self.hand_over_if_drained()
            {
                continue;
            }
            let idle = self
                .owner
                .as_ref()
                .filter(|owner| owner.committing.is_none());
            let has_work = idle.is_some_and(|owner| {
                owner.has_work || !owner.mailbox.is_empty() || !self.letters.is_empty()
            });
            let timer = idle.and_then(|_| {
                if has_work {
                    Some(self.now)
                } else {
                    self.state.next_timer()
                }
            });
            let next = self.agenda.first_key_value().map(|((time, _), _)| *time);
            if idle.is_some()
                && (self.state.settled || !has_work && next.is_none() && is_over(&self.state))
            {
                return Ok(());
            }
            match (
                timer.filter(|timer| next.is_none_or(|next| *timer < next)),
                self.agenda.first_entry(),
            ) {
                (Some(timer), _) => {
                    self.now = self.now.max(timer);
                    self.decide();
                }
                (None, Some(first)) => {
                    let ((time, _), happening) = first.remove_entry();
                    self.now = time;
                    self.happen(happening)?;
                }
                (None, None) => {
                    return Err("the task has not settled, and nothing is left to happen".into());
                }
            }
        }
        Err(format!(
            "the task has not settled after {MAX_HAPPENINGS} steps"
        ))
    }

    fn happen(&mut self, happening: Happening) -> Result<(), String> {
        match (happening, &mut self.owner) {
            (Happening::Agent(cue), _) => self.act(cue)?,
            (Happening::Command(input), _) => self.letters.push(input),
            (Happening::Hear(line, seen), owner) if self.lines[line.0].is_open => {
                let hearer = self
                    .frozen
                    .iter_mut()
                    .map(|frozen| &mut frozen.owner)
                    .find(|owner| owner.has(line));
                if let Some(hearer) = hearer.or(owner.as_mut()) {
                    hearer
                        .mailbox
                        .push(Input::Seen(self.lines[line.0].attempt, seen));
                }
            }
            (Happening::Bell, Some(owner)) => owner.has_work = true,
            (Happening::Committed(life), Some(owner)) if life == owner.life => {
                self.store();
                self.director.inspect(&self.state, &self.ledger);
                self.reconcile();
            }
            (Happening::Crash(crash), Some(_)) => self.crash(crash),
            (Happening::Restart, None) => self.take_over()?,
            (Happening::OutageBegins(outage), _) => self.begin_outage(outage),
            (Happening::OutageEnds(agent), _) => self.end_outage(&agent),
            (Happening::Upheaval(upheaval), _) => self.upset(upheaval)?,
            _ => {}
        }
        Ok(())
    }

    fn decide(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        let inputs = owner
            .mailbox
            .drain(..)
            .chain(self.letters.iter().cloned())
            .collect();
        let mut is_held = false;
        let mut admit = |ask: machine::Ask<'_>| {
            if owner.is_draining && ask.purpose.is_a_send() {
                return Admission::Draining;
            } else if let Some(held) = self.outages.hold(ask) {
                return held;
            }
            let admission = self.director.admit(ask);
            is_held |= matches!(admission, Admission::Wait | Admission::Held(..));
            admission
        };
        let decided = machine::decide(&mut self.state, self.program, inputs, self.now, &mut admit);
        owner.has_work = decided.more;
        if !decided.events.is_empty() || !self.letters.is_empty() {
            owner.committing = Some((decided.events, self.letters.len()));
            let (wait, failure) = self.director.commit();
            self.schedule(
                wait,
                failure.map_or(Happening::Committed(self.lives), Happening::Crash),
            );
        }
        if is_held {
            self.schedule(BELL, Happening::Bell);
        }
    }

    /// The commit reaches the disk, where people can see what it asks of them.
    pub(super) fn store(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        let Some((events, answered)) = owner.committing.take() else {
            return;
        };
        self.letters.drain(..answered);
        self.commits += 1;
        owner
            .touched
            .extend(events.iter().filter_map(|event| event.kind.attempt()));
        for event in events {
            if let EventKind::QuestionAsked { attempt, .. }
            | EventKind::AttemptEnded {
                attempt,
                escalated: true,
                ..
            } = event.kind
                && self.state.waits.contains(attempt)
                && let Some((wait, input)) = self.director.attend(
                    &self.state,
                    attempt,
                    Truth::of(attempt, &self.remotes, &self.sent),
                )
            {
                self.schedule(wait, Happening::Command(input));
            }
            if let EventKind::ApprovalRequested { approval, .. } = event.kind {
                self.director
                    .weigh(approval)
                    .into_iter()
                    .for_each(|(wait, input)| self.schedule(wait, Happening::Command(input)));
            }
            self.ledger.push(event);
        }
    }

    fn reconcile(&mut self) {
        let Some(mut owner) = self.owner.take() else {
            return;
        };
        for id in owner.touched.drain(..) {
            let (before, mut lines) = owner
                .jobs
                .remove(&id)
                .map_or((None, Vec::new()), |(duty, lines)| (Some(duty), lines));
            let (duty, errand) = (
                self.state.duty(id),
                self.state.errand(self.program, id, before.as_ref(), None),
            );
            if duty.is_none() || errand.is_some() && duty != Some(Duty::Listen) {
                lines
                    .drain(..)
                    .for_each(|line| self.lines[line.0].is_open = false);
            }
            lines.extend(errand.map(|errand| self.open_line(id, errand)));
            owner.jobs.extend(duty.map(|duty| (id, (duty, lines))));
        }
        self.owner = Some(owner);
    }
}
