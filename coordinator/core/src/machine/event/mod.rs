//! What the ledger records of a task. Each event is a decision that was made, never one left for the reader to make.

mod contents;

use super::payload;
use super::state::panel::Filling;
use super::{ApprovalNo, Cancel, Fate, Ignored, Outcome, Reason, TaskEnd, WaitCause};
use muster_base::{AgentName, Badge, Caller, Digest, Moment, PinId, PlanName, Role, StepName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The version of the events' JSON. A task's first event names it.
pub(super) const FORMAT: u32 = 2;

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Moment,
    pub kind: EventKind,
}

/// Counts a task's frames in the order in which they began. The plan's own is 0.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct FrameNo(pub usize);

impl FrameNo {
    pub(super) const ROOT: Self = Self(0);
}

/// Counts a task's runs from 0, in the order in which they began.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct RunNo(pub usize);

/// Counts a task's children from 0, in the order in which they began.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct ChildNo(pub usize);

/// A child, and which of its attempts, from 1.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "(ChildNo, usize)", into = "(ChildNo, usize)")]
pub struct AttemptId {
    pub child: ChildNo,
    pub number: usize,
}

// It is stored as a pair.
impl From<(ChildNo, usize)> for AttemptId {
    fn from((child, number): (ChildNo, usize)) -> Self {
        Self { child, number }
    }
}

impl From<AttemptId> for (ChildNo, usize) {
    fn from(id: AttemptId) -> Self {
        (id.child, id.number)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanRef {
    pub name: PlanName,
    pub digest: Digest,
}

/// What an attempt can count on from its agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentCapabilities {
    /// It takes no `contextId` from a client, so an attempt goes without one and cannot be looked for.
    pub bare: bool,
    /// It runs a `messageId` once, however often that is sent.
    pub dedupes: bool,
    /// It is spoken to in A2A 0.3.
    #[serde(default, skip_serializing_if = "is_default")]
    pub v03: bool,
    /// A model's work changes nothing, so it is never left in doubt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: muster_base::Kind,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What happened. Serializing this gives the part of the event that is in the hash chain, which holds
/// no text from a caller or an agent. That text is in `payload`, which the codec stores apart.
///
/// A person's act names them in `by`. Format 1 lacks that for replies, resolutions and cancels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    TaskCreated {
        format: u32,
        plan: PlanRef,
        pins: BTreeMap<AgentName, PinId>,
        /// The stored plans that it runs.
        #[serde(default, skip_serializing_if = "is_default")]
        nested: BTreeMap<PlanName, Digest>,
        /// The agents of each skill that a step names with no agent.
        #[serde(default, skip_serializing_if = "is_default")]
        offers: BTreeMap<String, Vec<AgentName>>,
        caller: Caller,
        #[serde(default, skip_serializing_if = "is_default")]
        badge: Badge,
        deadline: Moment,
        #[serde(skip_serializing_if = "Option::is_none")]
        redriven_by: Option<Caller>,
        #[serde(skip)]
        payload: payload::TaskCreated,
    },
    /// The agent takes no work for now, and the payload says why. `until` is when the child that found so stops waiting.
    AgentHeld {
        agent: AgentName,
        #[serde(default, skip_serializing_if = "is_default")]
        cause: WaitCause,
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Moment>,
        #[serde(skip)]
        payload: payload::Detail,
    },
    AgentReleased {
        agent: AgentName,
    },
    /// Only replies and cancels are sent from here on.
    TaskPaused {
        by: Caller,
    },
    TaskResumed {
        by: Caller,
    },
    /// A command in the inbox could not be read, which pauses the task. The payload has its text.
    CommandUnreadable {
        #[serde(skip)]
        payload: payload::CommandUnreadable,
    },
    /// Attempts on the agent are made under this pin from here on, and any hold is over.
    AgentRepinned {
        agent: AgentName,
        pin: PinId,
    },
    /// The agent refused a message for its `contextId`, and then took the same message without one.
    /// The registry is told, so that later messages under this pin go without.
    AgentRefusesContexts {
        agent: AgentName,
        pin: PinId,
    },
    /// Another owner took the task over. Work that was being stopped is watched until `watch_until` at least.
    Claimed {
        epoch: u32,
        watch_until: Moment,
        /// Set if a child's time has run out meanwhile. No timer fires until each has been looked at, or until then.
        #[serde(skip_serializing_if = "Option::is_none")]
        look_until: Option<Moment>,
    },
    LookEnded,
    /// A slot's group, stored plan or next round begins. A stored plan's request is in the payload.
    FrameOpened {
        frame: FrameNo,
        run: RunNo,
        slot: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        round: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        deadline: Option<Moment>,
        #[serde(skip)]
        payload: payload::FrameOpened,
    },
    /// Unless another round follows, the outcome is the slot's too.
    FrameEnded {
        frame: FrameNo,
        outcome: Outcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<Reason>,
        #[serde(default, skip_serializing_if = "is_default")]
        again: bool,
        #[serde(skip)]
        payload: payload::Verdict,
    },
    /// `items` is the length of the `for_each` list, if there is one.
    StepStarted {
        run: RunNo,
        #[serde(default, skip_serializing_if = "is_default")]
        frame: FrameNo,
        step: StepName,
        #[serde(skip_serializing_if = "Option::is_none")]
        items: Option<usize>,
        /// The step has run before, and runs again for this child's approval.
        #[serde(skip_serializing_if = "Option::is_none")]
        recheck_for: Option<ChildNo>,
        #[serde(skip)]
        payload: payload::StepStarted,
    },
    /// `blocked` if a failure before it was the cause, and not its own `if`.
    StepSkipped {
        run: RunNo,
        #[serde(default, skip_serializing_if = "is_default")]
        frame: FrameNo,
        step: StepName,
        blocked: bool,
        #[serde(skip)]
        payload: payload::Detail,
    },
    StepCompleted {
        run: RunNo,
    },
    StepFailed {
        run: RunNo,
        #[serde(skip)]
        payload: payload::Detail,
    },
    /// The run's next slot, which needed no work: a `value`, or input that a stored plan refused.
    SlotComputed {
        run: RunNo,
        outcome: Outcome,
        #[serde(skip)]
        payload: payload::Verdict,
    },
    /// The run's next slot is one for several agents. A slot with a single child needs no events of its own.
    SlotOpened {
        run: RunNo,
        agents: Vec<AgentName>,
    },
    SlotEnded {
        run: RunNo,
        slot: usize,
        outcome: Outcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        filling: Option<Filling>,
        #[serde(skip)]
        payload: payload::SlotEnded,
    },
    ChildStarted {
        child: ChildNo,
        run: RunNo,
        slot: usize,
        agent: AgentName,
        #[serde(skip_serializing_if = "Option::is_none")]
        hedge_at: Option<Moment>,
        /// Its step has `compensate`.
        #[serde(default, skip_serializing_if = "is_default")]
        undoable: bool,
        /// In a redrive: which piece of the earlier work in the request it takes over.
        #[serde(skip_serializing_if = "Option::is_none")]
        earlier: Option<usize>,
        #[serde(skip)]
        payload: payload::ChildStarted,
    },
    /// The child is about to fail for want of its agent, which goes to the end of its slot's list to be tried again.
    ChildPassedOver {
        child: ChildNo,
    },
    /// A child whose work is to undo an attempt.
    UndoStarted {
        child: ChildNo,
        of: AttemptId,
        agent: AgentName,
    },
    /// The child ended with no attempt under way. If it is accepted, a redrive has reused its result.
    ChildEnded {
        child: ChildNo,
        outcome: Outcome,
        #[serde(skip)]
        payload: payload::Verdict,
    },
    /// The payload has the message, the evidence and the digest that a decision binds to.
    ApprovalRequested {
        approval: ApprovalNo,
        child: ChildNo,
        role: Role,
        pin: PinId,
        #[serde(skip_serializing_if = "Option::is_none")]
        skill: Option<String>,
        expires: Moment,
        #[serde(skip)]
        payload: payload::ApprovalRequested,
    },
    /// The child's clock has stood still, if it had begun.
    ApprovalGranted {
        approval: ApprovalNo,
        by: Caller,
        #[serde(skip_serializing_if = "Option::is_none")]
        child_deadline: Option<Moment>,
        #[serde(skip)]
        payload: payload::ApprovalDecided,
    },
    ApprovalDenied {
        approval: ApprovalNo,
        by: Caller,
        #[serde(skip)]
        payload: payload::ApprovalDecided,
    },
    ApprovalExpired {
        approval: ApprovalNo,
    },
    /// Its child has ended with the message unsent.
    ApprovalCanceled {
        approval: ApprovalNo,
        #[serde(skip)]
        payload: payload::Detail,
    },
    /// What it was about has changed. `basis` is the recheck that showed so, if one did.
    ApprovalSuperseded {
        approval: ApprovalNo,
        #[serde(skip_serializing_if = "Option::is_none")]
        basis: Option<RunNo>,
        #[serde(skip)]
        payload: payload::Detail,
    },
    /// From here on, what is not known to be unsent is in doubt.
    Restored,
    /// The attempt, or its next transmission, waits for a place at its agent. `until` bounds a wait for a held one.
    Queued {
        attempt: AttemptId,
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Moment>,
    },
    /// The first one starts the child's clock, and gives `child_deadline` if that is not its own.
    AttemptStarted {
        attempt: AttemptId,
        deadline: Moment,
        #[serde(skip_serializing_if = "Option::is_none")]
        child_deadline: Option<Moment>,
        #[serde(default, skip_serializing_if = "is_default")]
        manner: AgentCapabilities,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        approvals: Vec<ApprovalNo>,
        #[serde(skip)]
        payload: payload::AttemptStarted,
    },
    /// `bare` if the agent refused the attempt's context, which is left out from now on.
    SendDeferred {
        attempt: AttemptId,
        until: Moment,
        #[serde(default, skip_serializing_if = "is_default")]
        bare: bool,
        /// The model's server refused the request, which goes again without `response_format`.
        #[serde(default, skip_serializing_if = "is_default")]
        without_schema: bool,
        /// It is not counted among the few times that a message may go again.
        #[serde(default, skip_serializing_if = "is_default")]
        excused: bool,
        /// Set if it waits for its agent.
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<WaitCause>,
        /// Set if it may wait past its own deadline, to this time.
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<Moment>,
        #[serde(skip)]
        payload: payload::Detail,
    },
    /// The send is over, and may have started. With `seek_until`, the outcome waits for a search for its task.
    SendDoubted {
        attempt: AttemptId,
        #[serde(skip_serializing_if = "Option::is_none")]
        seek_until: Option<Moment>,
        #[serde(skip)]
        payload: payload::Detail,
    },
    /// Its remote task cannot be read. Any later event of the attempt, or a claim, ends that.
    ContactLost {
        attempt: AttemptId,
        /// Set if it may stay out of reach past its own deadline, to this time.
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<Moment>,
        #[serde(skip)]
        payload: payload::Detail,
    },
    ContactRegained {
        attempt: AttemptId,
    },
    /// With `deadline`, the attempt's time begins anew, since it was spent on waiting.
    SendResumed {
        attempt: AttemptId,
        #[serde(skip_serializing_if = "Option::is_none")]
        deadline: Option<Moment>,
    },
    /// The agent named its task, or took a reply. If the attempt is being stopped, its watch is extended.
    Acknowledged {
        attempt: AttemptId,
        #[serde(skip_serializing_if = "Option::is_none")]
        watch_until: Option<Moment>,
        #[serde(skip)]
        payload: payload::Acknowledged,
    },
    /// The child's clocks stand still from here.
    QuestionAsked {
        attempt: AttemptId,
        #[serde(skip)]
        payload: payload::QuestionAsked,
    },
    /// The payload has the reply, unless the agent went on without one. The clocks run again, to these times.
    QuestionClosed {
        attempt: AttemptId,
        deadline: Moment,
        child_deadline: Moment,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
        #[serde(skip)]
        payload: payload::QuestionClosed,
    },
    /// A reply was turned away, because it may have been meant for a question that had been withdrawn.
    ReplyTurnedAway {
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
    },
    /// With neither `retry_at` nor `escalated`, the outcome is the child's too.
    AttemptEnded {
        attempt: AttemptId,
        outcome: Outcome,
        work: Fate,
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_at: Option<Moment>,
        #[serde(default, skip_serializing_if = "is_default")]
        escalated: bool,
        /// An outage ended it, so it uses no `retry`.
        #[serde(default, skip_serializing_if = "is_default")]
        excused: bool,
        #[serde(skip)]
        payload: payload::AttemptEnded,
    },
    /// An operator's word on an escalated attempt: its result, or that it never ran, with the child's new deadline.
    Resolved {
        attempt: AttemptId,
        #[serde(skip_serializing_if = "Option::is_none")]
        again_until: Option<Moment>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
        #[serde(skip)]
        payload: payload::Resolution,
    },
    /// An operator's word on the unresolved work of a child that has ended. Its outcome stays as it is.
    Cleared {
        child: ChildNo,
        happened: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
        #[serde(skip)]
        payload: payload::Resolution,
    },
    /// The agent threw, and has left the attempt's task unstarted. It is asked to cancel that task.
    /// The attempt goes on until the task is seen to end.
    CancelRequested {
        attempt: AttemptId,
        #[serde(skip)]
        payload: payload::Detail,
    },
    CancelAnswered {
        attempt: AttemptId,
        cancel: Cancel,
        #[serde(skip)]
        payload: payload::Detail,
    },
    AnswerIgnored {
        attempt: AttemptId,
        why: Ignored,
        #[serde(skip)]
        payload: payload::AnswerIgnored,
    },
    WatchEnded {
        attempt: AttemptId,
        work: Fate,
        cancel: Option<Cancel>,
        #[serde(skip)]
        payload: payload::WatchEnded,
    },
    /// `by` is who canceled it.
    TaskEnded {
        state: TaskEnd,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<Reason>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
        #[serde(skip)]
        payload: payload::TaskEnded,
    },
    TaskSettled,
}

impl EventKind {
    /// The attempt that the fact is about.
    pub fn attempt(&self) -> Option<AttemptId> {
        match self {
            Self::AttemptStarted { attempt, .. }
            | Self::Queued { attempt, .. }
            | Self::QuestionAsked { attempt, .. }
            | Self::QuestionClosed { attempt, .. }
            | Self::SendDeferred { attempt, .. }
            | Self::SendDoubted { attempt, .. }
            | Self::ContactLost { attempt, .. }
            | Self::ContactRegained { attempt }
            | Self::Resolved { attempt, .. }
            | Self::SendResumed { attempt, .. }
            | Self::Acknowledged { attempt, .. }
            | Self::AttemptEnded { attempt, .. }
            | Self::CancelRequested { attempt, .. }
            | Self::CancelAnswered { attempt, .. }
            | Self::AnswerIgnored { attempt, .. }
            | Self::WatchEnded { attempt, .. } => Some(*attempt),
            _ => None,
        }
    }

    /// The approval that the fact is about.
    pub fn approval(&self) -> Option<ApprovalNo> {
        match self {
            Self::ApprovalRequested { approval, .. }
            | Self::ApprovalGranted { approval, .. }
            | Self::ApprovalDenied { approval, .. }
            | Self::ApprovalExpired { approval }
            | Self::ApprovalCanceled { approval, .. }
            | Self::ApprovalSuperseded { approval, .. } => Some(*approval),
            _ => None,
        }
    }

    /// The child that the fact is about.
    pub fn child(&self) -> Option<ChildNo> {
        match self {
            Self::ChildStarted { child, .. }
            | Self::UndoStarted { child, .. }
            | Self::Cleared { child, .. }
            | Self::ChildPassedOver { child }
            | Self::ChildEnded { child, .. } => Some(*child),
            other => other.attempt().map(|attempt| attempt.child),
        }
    }

    /// Whether the fact gives a child its outcome.
    pub fn ends_child(&self) -> bool {
        matches!(
            self,
            Self::ChildEnded { .. }
                | Self::AttemptEnded {
                    retry_at: None,
                    escalated: false,
                    ..
                }
                | Self::Resolved {
                    again_until: None,
                    ..
                }
        )
    }
}
