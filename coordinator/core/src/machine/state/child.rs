//! A child and its attempts.

use super::holds::Hold;
use super::tree::Verdict;
use crate::machine::event::ChildNo;
use crate::machine::{AgentCapabilities, Asked, AttemptId, Cancel, Fate, Outcome, RunNo};
use a2a_types::{Message, Part};
use muster_base::{AgentName, Moment, PinId};
use serde_json::Value;
use std::sync::Arc;

#[derive(Debug)]
pub struct Child {
    pub number: ChildNo,
    pub run: RunNo,
    pub slot: usize,
    pub agent: AgentName,
    pub started: Moment,
    /// Set by its first attempt.
    pub deadline: Option<Moment>,
    pub attempts: Vec<Attempt>,
    /// Answers that changed nothing.
    pub late: usize,
    pub duplicates: usize,
    pub last_error: Option<String>,
    /// Set if its work is to undo this attempt. It then fills no slot, and is in no count.
    pub undoes: Option<AttemptId>,
    /// In a redrive: the earlier work that it has taken over.
    pub earlier: Option<usize>,
    pub(crate) undoable: bool,
    /// It failed for want of its agent, which its slot may go back to.
    pub(crate) is_passed_over: bool,
    /// The child that was passed over at the same agent. This one goes on with its work, under its idempotency key.
    pub(crate) continues: Option<ChildNo>,
    /// How many children before it had the same slot and agent, or were to undo the same attempt.
    pub repeat: u32,
    /// An operator has resolved one of its attempts.
    pub(crate) was_resolved: bool,
    /// It is counted among the `debtors` of its run, and of everything around that.
    pub(crate) is_debtor: bool,
    pub next: Option<Next>,
    /// While it has no deadline yet, and waits for an agent that is held: when it gives up.
    pub(crate) gives_up_at: Option<Moment>,
    /// Since when a pause has kept its next attempt back. Its clock stands still meanwhile.
    pub(crate) stopped_at: Option<Moment>,
    pub(crate) vetting: Option<Box<super::approval::Vetting>>,
    /// What its slot was told. Expressions have seen it, so it never changes.
    pub verdict: Option<Verdict>,
    /// Set if it was given up on before its agent had said a word, and nothing ever appeared.
    pub(crate) vanished: Option<Box<Verdict>>,
    /// What an operator has said of its unresolved work: whether it happened, and with what result.
    pub(crate) cleared: Option<(bool, Option<Arc<Value>>)>,
}

/// What a child's next attempt waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    At(Moment),
    Permit,
}

#[derive(Debug)]
pub struct Attempt {
    pub deadline: Moment,
    /// The deadline that its message names. A message that may have arrived is sent again unchanged.
    pub(crate) announced_deadline: Moment,
    /// While it waits for its agent: how long it may do so, if that is past its deadline.
    pub(crate) grace: Option<Moment>,
    /// Since when a pause has kept its message back. Its child's clock stands still meanwhile.
    pub(crate) stopped_at: Option<Moment>,
    /// Why its agent last turned the current message away, if that was for being down or busy.
    pub(crate) setback: Option<Box<Hold>>,
    /// An outage ended it, so it uses no `retry`.
    pub(crate) is_excused: bool,
    pub outcome: Option<Outcome>,
    pub remote: Option<a2a_types::TaskId>,
    pub cancel: Option<Cancel>,
    pub began: Moment,
    pub receipt: Option<Box<Receipt>>,
    /// It means something only with an outcome.
    pub ended: Moment,
    pub(crate) phase: Phase,
    pub pin: PinId,
    pub manner: AgentCapabilities,
    /// The agent refused this attempt's `contextId`, and it was sent again without one.
    pub(crate) was_context_refused: bool,
    /// The model's server refused this attempt's `response_format`.
    pub(crate) was_schema_refused: bool,
    /// Set once its remote task is taken to be abandoned.
    pub(crate) abandonment: Option<Box<Abandonment>>,
    /// A request is out, and its reply has not come.
    pub(crate) is_send_open: bool,
    /// Why an earlier transmission of the current message may have started.
    pub doubt: Option<String>,
    /// Why its remote task cannot be read just now.
    pub silence: Option<Box<str>>,
    /// When its agent last went out of reach.
    pub(crate) fell_silent: Option<Moment>,
    /// When the remote id became known.
    pub(crate) acknowledged: Moment,
    /// How often the current message has been put off, and how many of those times were not excused.
    pub(crate) deferrals: usize,
    pub(crate) counted_deferrals: usize,
    /// How many transmissions have followed the very first.
    pub(crate) resends: usize,
    /// Kept only while it may still have to be sent or undone. `None` stands for the caller's parts.
    pub parts: Option<Arc<[Part]>>,
    /// What its message adds to the task's `outgoing_bytes`.
    pub outgoing_bytes: usize,
    pub talk: Option<Box<Talk>>,
    /// The work was seen to complete, whatever became of its answer.
    pub completed: bool,
    /// Its current message was made since the ledger was last restored, so no other coordinator has sent it.
    pub(crate) is_after_restore: bool,
    pub undo: Option<ChildNo>,
    /// How many undos it has had.
    pub undos: u32,
}

/// A remote task that never began after its agent threw, and that Muster asks to have canceled.
#[derive(Debug)]
pub(crate) struct Abandonment {
    pub error: String,
    pub is_cancel_answered: bool,
}

/// What an attempt cost, and what a model may have to be told of it.
#[derive(Debug)]
pub struct Receipt {
    pub tokens: Option<crate::machine::Tokens>,
    pub model: Option<String>,
    /// A model's answer that was not accepted, and whether that was valid all the same.
    pub draft: Option<(String, bool)>,
}

impl Receipt {
    pub fn of(
        payload: &crate::machine::payload::AttemptEnded,
        manner: AgentCapabilities,
    ) -> Option<Box<Self>> {
        let answer = payload
            .answer
            .as_ref()
            .filter(|_| manner.kind == muster_base::Kind::Model);
        let said = answer.map(|answer| {
            answer
                .message
                .first()
                .and_then(Part::as_text)
                .unwrap_or_default()
        });
        let draft = said.map(|text| (muster_base::clip(text, 8000), payload.valid));
        (payload.tokens.is_some() || payload.model.is_some() || draft.is_some()).then(|| {
            Box::new(Self {
                tokens: payload.tokens,
                model: payload.model.clone(),
                draft,
            })
        })
    }
}

/// An attempt's latest question, and the reply to it.
#[derive(Debug)]
pub struct Talk {
    /// From 1.
    pub number: usize,
    pub asked: Arc<Asked>,
    pub since: Moment,
    /// Why it is asked again, if a reply did not get through.
    pub remark: Option<String>,
    pub reply: Option<Arc<Message>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Sending,
    Deferred { until: Moment },
    Queued,
    Seeking { until: Moment },
    Running,
    Asking,
    Stopping { until: Moment, answered: bool },
    Closed(Fate),
}

impl Attempt {
    pub fn timer(&self) -> Option<Moment> {
        match self.phase {
            Phase::Queued if self.stopped_at.is_some() => None,
            Phase::Sending | Phase::Queued | Phase::Running => Some(self.limit()),
            Phase::Seeking { until } => Some(self.grace.map_or(until, |grace| grace.max(until))),
            Phase::Deferred { until } | Phase::Stopping { until, .. } => Some(until),
            Phase::Asking | Phase::Closed(_) => None,
        }
    }

    /// When its time runs out.
    pub fn limit(&self) -> Moment {
        self.grace
            .map_or(self.deadline, |grace| grace.max(self.deadline))
    }

    pub(crate) fn waits_after_setback(&self) -> Option<&Hold> {
        self.setback
            .as_deref()
            .filter(|_| matches!(self.phase, Phase::Deferred { .. } | Phase::Queued))
    }

    pub fn draft(&self) -> Option<&(String, bool)> {
        self.receipt.as_ref()?.draft.as_ref()
    }

    /// When it got its outcome.
    pub fn ended(&self) -> Option<Moment> {
        self.outcome.map(|_| self.ended)
    }

    /// Whether the cancel of its abandoned task has yet to be answered.
    pub(crate) fn must_cancel_abandoned(&self) -> bool {
        let is_unanswered = self
            .abandonment
            .as_ref()
            .is_some_and(|abandonment| !abandonment.is_cancel_answered);
        is_unanswered && self.phase == Phase::Running
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closed(_))
    }

    /// Whether its agent may be at work on it now.
    pub fn takes_a_place(&self) -> bool {
        matches!(
            self.phase,
            Phase::Sending | Phase::Seeking { .. } | Phase::Running | Phase::Stopping { .. }
        )
    }

    /// Whether a message of its is out, and has had no answer.
    pub fn is_sending(&self) -> bool {
        let is_listened_to = matches!(self.phase, Phase::Stopping { .. })
            && self.is_send_open
            && self.remote.is_none();
        self.phase == Phase::Sending || is_listened_to
    }

    /// Whether it was given up on with its work neither seen to end nor known never to have begun.
    pub(crate) fn is_loose(&self) -> bool {
        matches!(
            self.phase,
            Phase::Closed(Fate::StillRunning | Fate::InDoubt)
        )
    }
}

impl Child {
    /// Why its latest attempt's task cannot be read, while that is so.
    pub fn silence(&self) -> Option<String> {
        self.attempts.last()?.silence.as_deref().map(str::to_owned)
    }

    /// How the child ended, for people and reports.
    pub fn ending(&self) -> Option<&Verdict> {
        self.vanished.as_deref().or(self.verdict.as_ref())
    }

    pub fn is_accepted(&self) -> bool {
        self.verdict
            .as_ref()
            .is_some_and(|verdict| verdict.outcome == Outcome::Accepted)
    }

    /// Its accepted result, or else null.
    pub fn result(&self) -> &Value {
        self.verdict
            .as_ref()
            .and_then(Verdict::accepted)
            .unwrap_or(&Value::Null)
    }

    /// The result that was accepted, or that an operator has vouched for since.
    pub fn known_result(&self) -> Option<&Value> {
        let vouched = self.cleared.as_ref().filter(|(happened, _)| *happened);
        self.verdict
            .as_ref()?
            .accepted()
            .or(vouched.map(|(_, result)| result.as_deref().unwrap_or(&Value::Null)))
    }

    /// The child whose work this one does or undoes, and whether it undoes it.
    pub fn work(&self) -> (ChildNo, bool) {
        (
            self.undoes.map_or(self.number, |of| of.child),
            self.undoes.is_some(),
        )
    }

    /// It is an undo that was never sent, because it could have taken back other work. Nothing else cancels an undo.
    pub fn is_withheld(&self) -> bool {
        self.undoes.is_some()
            && self
                .verdict
                .as_ref()
                .is_some_and(|verdict| verdict.outcome == Outcome::Canceled)
    }

    pub fn is_queued(&self) -> bool {
        self.next == Some(Next::Permit)
            || self
                .attempts
                .last()
                .is_some_and(|last| last.phase == Phase::Queued)
    }

    /// Its result is that of the task which this one redrives, or of an earlier round of its goal.
    pub fn is_reused(&self) -> bool {
        self.attempts.is_empty() && self.is_accepted()
    }

    pub fn last_attempt(&self) -> AttemptId {
        AttemptId {
            child: self.number,
            number: self.attempts.len(),
        }
    }

    /// The attempt that is under way, or else the one that is to come.
    pub fn current_attempt(&self) -> AttemptId {
        if self.next.is_some() {
            self.next_attempt()
        } else {
            self.last_attempt()
        }
    }

    pub(crate) fn next_attempt(&self) -> AttemptId {
        AttemptId {
            child: self.number,
            number: self.attempts.len() + 1,
        }
    }

    /// When its next attempt is due, or has waited too long for a place.
    pub fn timer(&self) -> Option<Moment> {
        match self.next? {
            Next::At(time) => Some(time),
            Next::Permit => self
                .deadline
                .or(self.gives_up_at)
                .filter(|_| self.stopped_at.is_none()),
        }
    }
}
