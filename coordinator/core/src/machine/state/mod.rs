//! A task as the fold of its events. Only [`State::apply`] changes it, except that deciding ticks off the agenda.

pub(super) mod accounts;
pub(super) mod approval;
pub(super) mod child;
pub(super) mod footprint;
pub(super) mod holds;
pub(super) mod panel;
pub(super) mod path;
pub(super) mod tree;
pub(super) mod waits;

use super::event::{ChildNo, FrameNo};
use super::redrive::claims::Unclaimed;
use super::{
    Asked, AttemptId, Child, Outcome, PlanRef, Reason, Request, Run, RunNo, TaskEnd, Wait,
};
use a2a_types::{ContextId, Message, TaskState};
use approval::{Approval, ApprovalNo};
use child::{Attempt, Phase};
use holds::{Hold, Pause};
use muster_base::{AgentName, Badge, Caller, Digest, Moment, PinId, PlanName, TaskId};
use panel::Disagreement;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tree::Frame;
use waits::Waits;

#[derive(Debug)]
pub struct State {
    pub id: TaskId,
    /// The format in which the task began.
    pub(super) format: u32,
    pub plan: PlanRef,
    pub nested: BTreeMap<PlanName, Digest>,
    pub pins: BTreeMap<AgentName, PinId>,
    pub(super) offers: BTreeMap<String, Vec<AgentName>>,
    /// The agents that took no work when they were last asked.
    pub holds: BTreeMap<AgentName, Hold>,
    pub pause: Option<Pause>,
    pub(super) look: Option<Look>,
    pub caller: Caller,
    pub badge: Badge,
    pub request: Arc<Request>,
    pub created: Moment,
    pub(super) clock: Clock,
    /// When the status that callers see last changed.
    pub updated: Moment,
    pub epoch: u32,
    pub(super) frames: Vec<Frame>,
    pub runs: Vec<Run>,
    pub children: Vec<Child>,
    pub counts: BTreeMap<Outcome, usize>,
    pub ending: Option<Ending>,
    pub settled: bool,
    pub waits: Waits,
    pub approvals: Vec<Approval>,
    /// Set in a restored copy: the [work](Child::work) that an operator has since said did not happen.
    pub(super) restored: Option<BTreeSet<(ChildNo, bool)>>,
    pub(super) unclaimed: Unclaimed,
    /// Every reply that a person has given, in order.
    pub replies: Vec<Arc<Message>>,
    /// The accepted children whose results are partial, and what each lacks.
    pub shortfalls: BTreeMap<ChildNo, String>,
    /// When an operator first resolved any of its work.
    pub(super) first_resolved: Option<Moment>,
    pub(super) conflicts: Vec<(RunNo, usize, Disagreement)>,
    /// The children of each call that a model has proposed, by its digest.
    pub(super) proposed_calls: BTreeMap<[u8; 32], Vec<ChildNo>>,
    /// The memory that results and items take.
    pub(super) kept_bytes: usize,
    /// The memory of requests, replies, and the messages that approvals and undos need.
    pub(super) held_bytes: usize,
    pub(super) outgoing_bytes: usize,
    pub(super) pending: Pending,
    pub(super) accounts: accounts::Accounts,
}

/// A new owner's look at the children that nobody has followed. Meanwhile no timer fires, and nothing is sent.
#[derive(Debug)]
pub(super) struct Look {
    pub until: Moment,
    /// Deciding ticks these off, as it does the agenda.
    pub unheard: BTreeSet<AttemptId>,
}

/// Indexes of what is outstanding, so that no decision has to look through what is not.
#[derive(Debug, Default)]
pub(super) struct Pending {
    pub attempts: BTreeSet<AttemptId>,
    /// An attempt that is yet to be made stands under the number that it will have, here and in `queues`.
    pub timers: BTreeSet<(Moment, AttemptId)>,
    /// What waits for a place at each agent. No set is empty.
    pub queues: BTreeMap<AgentName, BTreeSet<AttemptId>>,
    /// The attempts that each agent has turned away, and that wait to be sent again. No set is empty.
    pub set_back: BTreeMap<AgentName, BTreeSet<AttemptId>>,
    /// Those that wait for a decision.
    pub approvals: BTreeSet<ApprovalNo>,
    /// Frames' and approvals' deadlines, and the times at which slots start their next agents.
    pub alarms: BTreeSet<(Moment, Chore)>,
    /// Where something has happened since it was last looked at. A fresh fold has more here, which does no harm.
    pub agenda: BTreeSet<Chore>,
    /// Something has changed that may end the wait of a child behind the head of its queue. A new owner always looks.
    pub must_review: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Chore {
    Slot(RunNo, usize),
    Frame(FrameNo),
    Run(RunNo),
    /// This one is only ever an alarm.
    Approval(ApprovalNo),
}

/// A task's two deadlines. A calling coordinator stops its clock for this task while a person is awaited, so the
/// deadline that it gave stands still here too. The plan's own never does.
#[derive(Debug)]
pub(super) struct Clock {
    pub own: Moment,
    pub inherited: Option<Moment>,
    pub paused_at: Option<Moment>,
}

impl Clock {
    pub(super) fn inherited_at(&self, now: Moment) -> Option<Moment> {
        Some(self.inherited? + now.since(self.paused_at.unwrap_or(now)))
    }
}

#[derive(Debug)]
pub struct Ending {
    pub state: TaskEnd,
    pub reason: Option<Reason>,
    pub result: Option<Arc<Value>>,
    pub text: Option<String>,
    pub attached: Option<Arc<[a2a_types::Part]>>,
    pub detail: Option<String>,
}

impl State {
    /// The caller's own, or else the task's id.
    pub fn context_id(&self) -> ContextId {
        self.request
            .message
            .context_id
            .clone()
            .unwrap_or_else(|| self.id.to_string().into())
    }

    pub fn deadline(&self) -> Moment {
        let Clock {
            own,
            inherited,
            paused_at,
        } = self.clock;
        inherited
            .filter(|_| paused_at.is_none())
            .map_or(own, |inherited| inherited.min(own))
    }

    pub fn task_state(&self) -> TaskState {
        match (
            self.ending.as_ref().map(|ending| ending.state),
            self.waits.first().map(|id| self.wait_of(id)),
        ) {
            (None, None) if self.is_waiting() => TaskState::AuthRequired,
            (None, None) => TaskState::Working,
            (None, Some(Wait::Authorization)) => TaskState::AuthRequired,
            (None, Some(_)) => TaskState::InputRequired,
            (Some(TaskEnd::Completed), _) => TaskState::Completed,
            (Some(TaskEnd::Failed), _) => TaskState::Failed,
            (Some(TaskEnd::Canceled), _) => TaskState::Canceled,
        }
    }

    pub fn stage(&self) -> super::Stage {
        super::Stage::of(self.task_state()).unwrap_or(super::Stage::Working)
    }

    /// Whether a person is awaited. Other children may be at work all the same.
    pub fn is_waiting(&self) -> bool {
        self.waits.first().is_some() || !self.pending.approvals.is_empty()
    }

    /// The wait that callers are shown, and the number of its question or approval. Questions come first.
    pub fn shown(&self) -> Option<(AttemptId, Option<usize>)> {
        let approval = |number: &ApprovalNo| {
            (
                self.child(self.approval(*number).child).next_attempt(),
                Some(number.0),
            )
        };
        let question = self
            .waits
            .first()
            .map(|id| (id, self.asked(id).map(|(_, number)| number)));
        question.or_else(|| self.pending.approvals.first().map(approval))
    }

    /// Whether nothing is under way but the wait for a person.
    pub fn is_parked(&self) -> bool {
        self.is_waiting() && self.pending.timers.is_empty() && self.pending.queues.is_empty()
    }

    /// The attempt's open question, and its number.
    pub fn asked(&self, id: AttemptId) -> Option<(&Asked, usize)> {
        let talk = self
            .attempt(id)
            .filter(|attempt| attempt.phase == Phase::Asking)?
            .talk
            .as_ref()?;
        Some((&talk.asked, talk.number))
    }

    /// Why the attempt's open question is being asked again, if it is.
    pub fn remark(&self, id: AttemptId) -> Option<&str> {
        self.asked(id)
            .and(self.attempt(id))?
            .talk
            .as_ref()?
            .remark
            .as_deref()
    }

    /// Whether the attempt has asked anything, so that what it is sent is a reply.
    pub fn is_talking(&self, id: AttemptId) -> bool {
        self.attempt(id)
            .is_some_and(|attempt| attempt.talk.is_some())
    }

    /// What an attempt in `waits` is waiting for.
    pub(crate) fn wait_of(&self, id: AttemptId) -> Wait {
        match self.asked(id) {
            Some((asked, _)) if asked.needs_authorization() => Wait::Authorization,
            Some(_) => Wait::Input,
            None => Wait::Resolution,
        }
    }

    pub fn is_escalated(&self, id: AttemptId) -> bool {
        self.waits.contains(id) && self.asked(id).is_none()
    }

    pub fn child(&self, child: ChildNo) -> &Child {
        &self.children[child.0]
    }

    /// The children that work on the plan's slots, which undos do not.
    pub fn workers(&self) -> impl Iterator<Item = &Child> {
        self.children.iter().filter(|child| child.undoes.is_none())
    }

    pub fn worker_count(&self) -> usize {
        self.frame(FrameNo::ROOT).children
    }

    pub fn attempt(&self, id: AttemptId) -> Option<&Attempt> {
        self.children
            .get(id.child.0)?
            .attempts
            .get(id.number.checked_sub(1)?)
    }

    /// The pin that the attempt was made under, or that it would be.
    pub fn pin_of(&self, id: AttemptId) -> PinId {
        self.attempt(id).map_or_else(
            || self.pins[&self.child(id.child).agent],
            |attempt| attempt.pin,
        )
    }

    pub fn open_attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.pending.attempts.iter().copied()
    }

    pub(super) fn queue_at(&self, agent: &AgentName) -> Vec<AttemptId> {
        self.pending
            .queues
            .get(agent)
            .into_iter()
            .flatten()
            .copied()
            .collect()
    }

    pub fn queued_at(&self, agent: &AgentName) -> usize {
        self.pending.queues.get(agent).map_or(0, BTreeSet::len)
    }

    /// When the machine next has something to decide, if nothing happens before.
    pub fn next_timer(&self) -> Option<Moment> {
        if let Some(look) = &self.look {
            return Some(look.until);
        }
        let Pending { timers, alarms, .. } = &self.pending;
        let deadline = self.ending.is_none().then(|| self.deadline());
        [
            timers.first().map(|timer| timer.0),
            alarms.first().map(|alarm| alarm.0),
            deadline,
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
