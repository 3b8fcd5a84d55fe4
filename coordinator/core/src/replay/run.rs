//! Moves the replayed task through virtual time.
//!
//! The task makes a decision whenever the recorded one did, and also whenever one of its own timers
//! or cues is due.

use super::Unknown;
use super::timeline::{RecordedDecision, Tick};
use super::world::World;
use crate::machine::{AdmissionRequest, EventKind, Input, Observation, State, decide};
use crate::plan::Program;
use std::sync::Arc;

/// A decision that runs out of effort counts as this many events, however few it has made.
const WORK_OF_A_FULL_DECISION: usize = 1000;

pub(super) struct Replay<'a> {
    pub world: World<'a>,
    pub state: State,
    /// The candidate, with the approval roles that the recorded task met.
    pub program: Program,
    /// The task has ended, and the recording had all that it needed until then.
    pub is_ending_sure: bool,
    /// The index of the first recorded decision that is still ahead.
    next_decision: usize,
    work_left: usize,
}

/// What one decision of the replayed task came to.
struct Progress {
    has_events: bool,
    has_more_work: bool,
}

impl<'a> Replay<'a> {
    pub(super) fn new(
        world: World<'a>,
        state: State,
        candidate: &Program,
        max_events: usize,
    ) -> Self {
        Self {
            work_left: max_events,
            world,
            state,
            program: candidate.for_replay(),
            is_ending_sure: false,
            next_decision: 0,
        }
    }

    /// Runs until the task has finished, or needs something that the recording does not have.
    pub(super) fn run(&mut self) -> Result<(), Unknown> {
        while !self.is_over() {
            // Only an operator could end a pause that has outlasted the recording.
            self.world.now = self.next_tick().ok_or(Unknown::AwaitedLonger {
                step: "the task".into(),
                agent: None,
            })?;
            self.decide_until_done()?;
            // A check that fails once the task has ended can only be about an undo.
            self.is_ending_sure |= self.state.ending.is_some() && self.world.unknown.is_none();
            self.world.run_due_checks(&self.state);
            if let Some(unknown) = self.world.unknown.take() {
                return Err(unknown);
            }
        }
        Ok(())
    }

    /// A redrive settles only once earlier tasks have been told its news, and a replay tells nobody.
    /// Until the recording ends, an operator may still resolve some of its work.
    fn is_over(&self) -> bool {
        self.state.settled || (self.state.has_finished() && self.upcoming().is_none())
    }

    fn upcoming(&self) -> Option<&'a RecordedDecision> {
        self.world.timeline.decisions.get(self.next_decision)
    }

    fn upcoming_tick(&self) -> Option<Tick> {
        Some(Tick {
            at: self.upcoming()?.at,
            decision: self.next_decision,
        })
    }

    fn next_tick(&self) -> Option<Tick> {
        let world = &self.world;
        let late_from = self.upcoming().and_then(|decision| decision.due);
        let timer = self.state.next_timer().map(|time| time.max(world.now.at));
        let timer = timer.filter(|time| late_from.is_none_or(|late_from| *time < late_from));
        let ticks = [
            self.upcoming_tick(),
            timer.map(Tick::end_of),
            world.cues.keys().next().map(|(tick, ..)| *tick),
            world.checks.keys().next().map(|(tick, ..)| *tick),
        ];
        ticks.into_iter().flatten().min()
    }

    /// Makes all the decisions of the current tick.
    fn decide_until_done(&mut self) -> Result<(), Unknown> {
        let mut inputs = Vec::new();
        self.world.expected = None;
        if self.upcoming_tick() == Some(self.world.now)
            && let Some(recorded) = self.upcoming()
        {
            self.next_decision += 1;
            self.world.expected = Some(recorded.positions.clone());
            inputs = self.begin_recorded_decision(recorded);
        }
        loop {
            inputs.extend(self.world.due_inputs(&self.state, &self.program));
            inputs.sort_by_key(|(position, _)| *position);
            let progress = self.decide(inputs.drain(..).map(|(_, input)| input).collect())?;
            if self.state.settled || self.world.unknown.is_some() {
                return Ok(());
            }
            let has_due_cues = self.world.has_due_cues();
            match &self.world.expected {
                // Whatever is left waits for the next recorded decision, as it did then.
                Some(expected) if expected.is_empty() && !has_due_cues => return Ok(()),
                // Several recorded decisions of one millisecond may have been read as one.
                Some(_) if progress.has_events => {}
                Some(_) => self.world.expected = None,
                None if progress.has_more_work || has_due_cues => {}
                None => return Ok(()),
            }
        }
    }

    /// Returns the decision's inputs for the task as a whole.
    fn begin_recorded_decision(&mut self, recorded: &RecordedDecision) -> Vec<(usize, Input)> {
        let mut inputs = recorded.inputs.clone();
        for position in recorded.positions.clone() {
            let event = &self.world.timeline.events[position].kind;
            self.follow_guards(event);
            // The news that ended a new owner's look need not have caused an event. This news causes
            // none, since no reply is on its way during a look.
            if matches!(event, EventKind::LookEnded) {
                let news = |id| (position, Input::Observed(id, Observation::ReplyTaken));
                inputs.extend(self.state.open_attempts().map(news));
            }
        }
        inputs
    }

    /// An operator's `--approval-role` may have changed since. It guards an agent in the replay from
    /// when the recorded task was asked for it, until that task made an attempt without it.
    fn follow_guards(&mut self, event: &EventKind) {
        let recording = self.world.recording;
        let recorded = recording.state();
        match event {
            EventKind::ApprovalRequested {
                child, role, pin, ..
            } => {
                let agent = &recorded.child(*child).agent;
                let (_, call) = recorded.steps().work_of(recording.program(), *child);
                let is_of_rule = call.approval.as_ref().is_some_and(|it| it.role == *role);
                let [present, of_canary] = recording.program().approval_roles.of(agent, *pin);
                let roles = Arc::make_mut(&mut self.program.approval_roles);
                if of_canary == Some(role) {
                    roles.set_canary(*pin, role.clone());
                } else if !is_of_rule || present == Some(role) {
                    roles.set_present(agent, *pin, Some(role.clone()));
                }
            }
            EventKind::AttemptStarted {
                attempt, approvals, ..
            } => {
                let agent = &recorded.child(attempt.child).agent;
                let pin = recorded.pin_of(*attempt);
                let was_met = |role| {
                    approvals
                        .iter()
                        .any(|it| recorded.approval(*it).role == role)
                };
                let guards = self.program.approval_roles.of(agent, pin);
                if !guards.into_iter().flatten().cloned().all(was_met) {
                    Arc::make_mut(&mut self.program.approval_roles).set_present(agent, pin, None);
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, inputs: Vec<Input>) -> Result<Progress, Unknown> {
        let Self {
            world,
            state,
            program,
            ..
        } = self;
        let now = world.now.at;
        world.followed = 0;
        let mut admit = |ask: AdmissionRequest<'_>| {
            world.follow(ask.state, program, ask.decided);
            world.admit(ask)
        };
        let decided = decide(state, program, inputs, now, &mut admit);
        world.follow(state, program, &decided.events);

        let full = usize::from(decided.has_more_work) * WORK_OF_A_FULL_DECISION;
        let work = decided.events.len().max(full).max(1);
        self.work_left = self
            .work_left
            .checked_sub(work)
            .ok_or(Unknown::TooMuchWork)?;
        Ok(Progress {
            has_events: !decided.events.is_empty(),
            has_more_work: decided.has_more_work,
        })
    }
}
