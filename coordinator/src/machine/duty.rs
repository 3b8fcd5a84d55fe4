//! What the runtime owes a task, read from its state.

use super::state::Phase;
use super::{AttemptId, State};
use crate::base::{Digest, Moment};
use crate::plan::Plan;
use a2a_types::{COORDINATION_URI, ContextId, Coordination, Message, Metadata, Role};

/// What must be going on for an attempt right now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Duty {
    /// Make this transmission of it, counted from 0, and follow it to its end.
    Send(usize),
    /// Look for its task, and leave its send open, in the hope of a remote id to cancel.
    Listen,
    /// Look for its task.
    Seek,
    Follow(a2a_types::TaskId),
    /// Ask it to stop, and follow it to its end.
    Stop(a2a_types::TaskId),
}

/// An attempt as it goes on the wire.
pub(crate) struct Outgoing {
    pub message: Message,
    pub skill: Option<String>,
    pub traceparent: String,
    pub tracestate: Option<String>,
}

impl State {
    pub(crate) fn duty(&self, id: AttemptId) -> Option<Duty> {
        let attempt = self.attempt(id)?;
        match (attempt.phase, attempt.remote.clone()) {
            (Phase::Deferred { .. } | Phase::Closed(_), _) => None,
            (Phase::Sending, _) => Some(Duty::Send(attempt.deferrals)),
            (_, None) => Some(if attempt.is_send_open { Duty::Listen } else { Duty::Seek }),
            (Phase::Stopping { answered: false, .. }, Some(remote)) => Some(Duty::Stop(remote)),
            (_, Some(remote)) => Some(Duty::Follow(remote)),
        }
    }

    pub(crate) fn open_attempts(&self) -> impl Iterator<Item = AttemptId> {
        self.timers.iter().map(|(_, id)| *id).filter(|id| self.attempt(*id).is_some())
    }

    /// When the machine next has something to decide, if nothing happens before.
    pub(crate) fn next_timer(&self) -> Option<Moment> {
        let deadline = self.ending.is_none().then_some(self.deadline);
        self.timers
            .first()
            .map(|(time, _)| *time)
            .into_iter()
            .chain(self.hedges.first().map(|hedge| hedge.0))
            .chain(deadline)
            .min()
    }

    /// Digests of the child and of the attempt, from which their ids are taken.
    fn digests(&self, id: AttemptId) -> (Digest, Digest) {
        let child = self.child(id.0);
        let (step, place) =
            (self.run(child.run).step.as_str(), [child.slot, child.rank].map(|at| (at as u64).to_be_bytes()));
        let key = Digest::of_fields(&[
            self.id.0.as_bytes(),
            step.as_bytes(),
            place.as_flattened(),
            child.agent.as_str().as_bytes(),
        ]);
        (key, Digest::of_fields(&[&key.0, &(id.1 as u64).to_be_bytes()]))
    }

    /// The context that only this attempt has, by which its remote task can be found.
    pub(crate) fn context_of(&self, id: AttemptId) -> Option<ContextId> {
        self.attempt(id).filter(|attempt| !attempt.manner.bare)?;
        Some(Digest::of(&self.digests(id).1.0).to_uuid().to_string().into())
    }

    /// Every id in it is derived, so each transmission of an attempt is the same, on any owner.
    pub(crate) fn outgoing(&self, plan: &Plan, id: AttemptId) -> Option<Outgoing> {
        let (attempt, child) = (self.attempt(id)?, self.child(id.0));
        let step = &self.run(child.run).step;
        let (key, own) = self.digests(id);
        let parent = self.request.parent.as_ref();
        let block = Coordination {
            root_task_id: Some(parent.and_then(|parent| parent.root.clone()).unwrap_or_else(|| self.id.into())),
            parent_task_id: Some(self.id.into()),
            child_id: Some(self.child_id(id.0)),
            attempt: id.1 as u32,
            depth: parent.map_or(0, |parent| parent.depth) + 1,
            deadline: Some(attempt.deadline.timestamp()),
            idempotency_key: Some(key.to_uuid().to_string()),
        };
        let skill = plan.step(step)?.call()?.skill.clone();
        let mut metadata = Metadata::from_iter([(COORDINATION_URI.to_owned(), serde_json::to_value(block).ok()?)]);
        metadata.extend(skill.clone().map(|skill| ("skillId".to_owned(), skill.into())));
        let message = Message {
            message_id: own.to_uuid().to_string().into(),
            context_id: self.context_of(id),
            role: Role::User,
            parts: attempt.parts.as_deref().unwrap_or(&self.request.message.parts).to_vec(),
            metadata,
            ..Message::default()
        };
        let span = hex::encode(&own.0[24..]);
        let trace = self.request.trace.as_ref();
        let traceparent = match trace {
            Some(trace) => format!("00-{}-{span}-{}", trace.id, trace.flags),
            None => format!("00-{}-{span}-01", self.id.0.simple()),
        };
        Some(Outgoing { message, skill, traceparent, tracestate: trace.and_then(|trace| trace.state.clone()) })
    }
}
