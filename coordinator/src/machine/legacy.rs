//! What a redrive takes over from the task before it.

use super::event::ChildNo;
use super::{AttemptId, Event, Fact, Request, State};
use crate::base::{Digest, TaskId, to_json};
use crate::plan::{Call, Plan, Program};
use a2a_types::{Message, Part};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Legacy {
    of: TaskId,
    /// The first task of the line, whose `session` contexts go on.
    origin: TaskId,
    /// By seat. Work that was undone is not here, since an agent that honours keys would not do it again.
    work: BTreeMap<String, Earlier>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Earlier {
    pub key: Uuid,
    message: Digest,
    /// In a list, so that a null result differs from none.
    pub result: Option<[Value; 1]>,
}

/// `None` stands for the caller's parts, which a redrive does not change.
fn message_digest(call: &Call, parts: Option<&[Part]>) -> Digest {
    Digest::of(to_json(&(&call.skill, parts)).as_bytes())
}

/// Reads a task's events on behalf of its redrive. The state has let go of what each child was first sent.
#[derive(Default)]
pub(crate) struct Heir(HashMap<ChildNo, Option<Arc<[Part]>>>);

impl Heir {
    pub(crate) fn note(&mut self, event: &Event) {
        if let Fact::AttemptStarted { attempt: AttemptId(child, 1), .. } = event.fact {
            self.0.insert(child, event.note.parts.clone());
        }
    }

    /// The redrive's request. `program` is the one that `old` ran, and `plan` is what will run now.
    pub(crate) fn request(self, old: &State, program: &Program, plan: &Plan) -> Result<Request, a2a_types::Error> {
        let mut work = old.request.legacy.as_ref().map(|legacy| legacy.work.clone()).unwrap_or_default();
        for child in old.workers() {
            let Some(parts) = self.0.get(&child.number) else { continue };
            if child.attempts.iter().any(|attempt| attempt.undo.is_some()) && !old.stands(child) {
                work.remove(&old.seat_of(child));
                continue;
            }
            let earlier = Earlier {
                key: old.idempotency_key(child),
                message: message_digest(old.work_of(program, child.number).1, parts.as_deref()),
                result: child.known_result().map(|result| [result.clone()]),
            };
            work.insert(old.seat_of(child), earlier);
        }
        let message = Message { context_id: Some(old.context_id()), ..old.request.message.clone() };
        let mut request = Request::admit(message, plan)?;
        request.parent.iter_mut().for_each(|parent| parent.deadline = None);
        request.history.clone_from(&old.request.history);
        request.legacy = Some(Legacy { of: old.id, origin: old.origin(), work });
        Ok(request)
    }
}

impl State {
    /// The task that this one redrives.
    pub(crate) fn redrive_of(&self) -> Option<TaskId> {
        self.request.legacy.as_ref().map(|legacy| legacy.of)
    }

    pub(super) fn origin(&self) -> TaskId {
        self.request.legacy.as_ref().map_or(self.id, |legacy| legacy.origin)
    }

    /// What an earlier task did in this seat, if it sent this very message.
    pub(super) fn earlier(
        &self,
        seat: impl FnOnce() -> String,
        call: &Call,
        parts: Option<&[Part]>,
    ) -> Option<&Earlier> {
        let earlier = self.request.legacy.as_ref()?.work.get(&seat())?;
        (earlier.message == message_digest(call, parts)).then_some(earlier)
    }

    /// Whether the child has a result whose own work was not undone.
    fn stands(&self, child: &super::Child) -> bool {
        child.known_result().is_some() && child.attempts.last().is_some_and(|last| last.undo.is_none())
    }

    /// The children that a redrive might repeat the work of, unless an operator says what became of it.
    pub(crate) fn redrive_blockers(&self, program: &Program) -> Vec<ChildNo> {
        let blocks = |child: &&super::Child| {
            self.is_unresolved(child) && (child.undoes.is_some() || !self.work_of(program, child.number).1.idempotent)
        };
        self.children.iter().filter(blocks).map(|child| child.number).collect()
    }
}
