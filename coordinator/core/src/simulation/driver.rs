//! Drives the task as the runtime's driver does: decide, commit, and only then act.
//!
//! The owner repeats three steps:
//!
//! 1. `decide` gives the machine all the inputs that have gathered, and begins a commit of its
//!    events. The owner makes no other decision until that commit is over.
//! 2. `store_commit` puts the events in the ledger, from where people can see and answer them.
//! 3. `reconcile_jobs` starts and closes calls, so that each attempt's duty is met.
//!
//! A crash may come between any two of them; see `ownership`.

use super::calls::CallNo;
use super::director::{Director, GroundTruth};
use super::drafts::NodeNo;
use super::world::{Occurrence, World};
use crate::machine;
use crate::machine::{Admission, AdmissionRequest, AttemptId, Duty, Event, EventKind, Input};
use muster_base::Moment;
use std::collections::BTreeMap;
use std::time::Duration;

/// How soon the machine asks again for an agent that had no room.
const ADMISSION_RETRY_DELAY: Duration = Duration::from_millis(500);

/// Counts the task's owners from 0. An owner that wakes from a freeze and keeps the task gets a new
/// number.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct OwnerNo(pub usize);

/// The node that owns the task. A crash loses all of this, and the machine's state.
#[derive(Default)]
pub(super) struct SimulatedOwner {
    pub number: OwnerNo,
    /// The node that it runs on, which holds the task's drafts.
    pub node: NodeNo,
    pub has_restored_drafts: bool,
    pub jobs: BTreeMap<AttemptId, AttemptJob>,
    /// Inputs for its next decision, apart from people's commands.
    pub mailbox: Vec<Input>,
    /// A decision is due, even if there is no new input.
    pub must_decide: bool,
    /// It sends nothing more, and leaves once its open sends have been answered.
    pub is_draining: bool,
    /// The attempts whose jobs may no longer fit their duties.
    pub changed_attempts: Vec<AttemptId>,
    pub commit: Option<UnwrittenCommit>,
}

/// The calls that are open to meet one attempt's duty.
pub(super) struct AttemptJob {
    duty: Duty,
    pub calls: Vec<CallNo>,
}

/// A decision on its way to disk.
pub(super) struct UnwrittenCommit {
    events: Vec<Event>,
    /// How many commands, from the front of the inbox, the decision has taken in.
    answered_commands: usize,
}

impl SimulatedOwner {
    pub(super) fn calls(&self) -> impl Iterator<Item = CallNo> {
        self.jobs.values().flat_map(|job| &job.calls).copied()
    }

    pub(super) fn has_call(&self, call: CallNo) -> bool {
        self.calls().any(|own| own == call)
    }
}

impl<D: Director> World<'_, D> {
    /// The owner, unless there is none or it waits for a commit.
    pub(super) fn idle_owner(&self) -> Option<&SimulatedOwner> {
        self.owner.as_ref().filter(|owner| owner.commit.is_none())
    }

    pub(super) fn must_decide_now(&self) -> bool {
        self.idle_owner().is_some_and(|owner| {
            owner.must_decide || !owner.mailbox.is_empty() || !self.inbox.is_empty()
        })
    }

    /// When the owner decides next, if nothing happens before then.
    pub(super) fn next_decision_time(&self) -> Option<Moment> {
        self.idle_owner()?;
        if self.must_decide_now() {
            Some(self.now)
        } else {
            self.state.next_timer()
        }
    }

    pub(super) fn decide(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        let commands = self.inbox.iter().cloned();
        let inputs = owner.mailbox.drain(..).chain(commands).collect();

        let mut must_ask_again = false;
        let mut admit = |ask: AdmissionRequest<'_>| {
            if owner.is_draining && ask.purpose.is_a_send() {
                return Admission::Draining;
            }
            self.outages.open_breaker_on_timeout(ask);
            // The end of an outage wakes the machine, so this hold needs no retry.
            if let Some(held) = self.outages.hold_for(ask) {
                self.director.after_outage_answers(ask, &held);
                return held;
            }
            let admission = self.director.admit(ask);
            must_ask_again |= matches!(admission, Admission::Wait | Admission::Held(..));
            admission
        };
        let decided = machine::decide(&mut self.state, self.program, inputs, self.now, &mut admit);
        owner.must_decide = decided.has_more_work;

        if !decided.events.is_empty() || !self.inbox.is_empty() {
            owner.commit = Some(UnwrittenCommit {
                events: decided.events,
                answered_commands: self.inbox.len(),
            });
            let commit = self.director.next_commit();
            let ending = match commit.crash {
                Some(crash) => Occurrence::Crash(crash),
                None => Occurrence::Committed(owner.number),
            };
            self.schedule(commit.duration, ending);
        }
        if must_ask_again {
            self.schedule(ADMISSION_RETRY_DELAY, Occurrence::RetryAdmission);
        }
    }

    /// The commit that `committer` began has succeeded. It comes to nothing if that owner has lost
    /// the task since.
    pub(super) fn finish_commit(&mut self, committer: OwnerNo) {
        let owner = self.owner.as_ref().map(|owner| owner.number);
        if owner != Some(committer) {
            return;
        }
        let first_event = self.ledger.len();
        self.store_commit();
        self.follow_commit(first_event);
        self.director.after_commit(&self.state, &self.ledger);
        self.reconcile_jobs();
        self.tell_news();
    }

    /// Tells the tasks before a redrive its news, if the committed state calls for that.
    fn tell_news(&mut self) {
        if let Some(owner) = &mut self.owner
            && let Some(news) = self.state.redrive().news_to_tell()
        {
            self.told_news.push((self.ledger.len(), news.clone()));
            owner.mailbox.push(Input::NewsTold(news));
        }
    }

    /// Puts the owner's pending commit, if it has one, on disk.
    pub(super) fn store_commit(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        let Some(commit) = owner.commit.take() else {
            return;
        };
        let answered = self.inbox.drain(..commit.answered_commands).collect();
        self.commit_count += 1;

        let attempts = commit
            .events
            .iter()
            .filter_map(|event| event.kind.attempt());
        owner.changed_attempts.extend(attempts);
        let signal_changes = self.state.signals().changes(&commit.events);
        self.commit_signal_changes(answered, signal_changes);
        for event in commit.events {
            self.let_people_respond(&event.kind);
            self.ledger.push(event);
        }
    }

    /// Schedules what people do about an event that asks something of them.
    fn let_people_respond(&mut self, event: &EventKind) {
        match *event {
            EventKind::QuestionAsked { attempt, .. }
            | EventKind::AttemptEnded {
                attempt,
                escalated: true,
                ..
            } if self.state.waits.contains(attempt) => {
                let truth = GroundTruth::of(attempt, &self.remote_work, &self.sent);
                if let Some(command) = self.director.respond_to_wait(&self.state, attempt, truth) {
                    self.schedule_command(command.delay, command.input);
                }
            }
            EventKind::CallerAsked { wait, .. } | EventKind::ReplyRejected { wait, .. } => {
                let Some(question) = self.state.questions().open_number(wait.into()) else {
                    return;
                };
                for command in self.director.respond_to_ask(&self.state, wait, question) {
                    self.schedule_command(command.delay, command.input);
                }
            }
            EventKind::ApprovalRequested { approval, .. } => {
                for command in self.director.respond_to_approval(&self.state, approval) {
                    self.schedule_command(command.delay, command.input);
                }
            }
            _ => {}
        }
    }

    /// Brings the owner's jobs in line with the state, which must be committed.
    fn reconcile_jobs(&mut self) {
        let Some(mut owner) = self.owner.take() else {
            return;
        };
        for attempt in owner.changed_attempts.drain(..) {
            let old_job = owner.jobs.remove(&attempt);
            if let Some(job) = self.reconcile_job(attempt, old_job) {
                owner.jobs.insert(attempt, job);
            }
        }
        self.owner = Some(owner);
    }

    /// Returns the attempt's job from now on, or `None` if it has no duty.
    fn reconcile_job(
        &mut self,
        attempt: AttemptId,
        old_job: Option<AttemptJob>,
    ) -> Option<AttemptJob> {
        let (old_duty, mut calls) = match old_job {
            Some(job) => (Some(job.duty), job.calls),
            None => (None, Vec::new()),
        };
        let Some(duty) = self.state.duties().of_attempt(attempt) else {
            self.close_calls(calls);
            return None;
        };

        let effect = self
            .state
            .duties()
            .effect(self.program, attempt, old_duty.as_ref(), None);
        if let Some(effect) = effect {
            // The new call replaces the old ones, except that `Listen` leaves the send open.
            if duty == Duty::Listen {
                for &call in &calls {
                    self.call_off_if_tool(call);
                }
            } else {
                self.close_calls(calls.drain(..));
            }
            calls.push(self.start_call(attempt, effect));
        }
        Some(AttemptJob { duty, calls })
    }
}
