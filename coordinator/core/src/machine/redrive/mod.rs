//! What a redrive takes over from the task before it.

pub(super) mod claims;

use super::event::ChildNo;
use super::state::tree::Slot;
use super::{
    Answer, AttemptId, Child, Event, EventKind, Ignored, Request, State, StepPath, TaskEnd,
};
use crate::plan::{Call, Combine, Plan, Program};
use a2a_types::{Message, Part};
use muster_base::{AgentName, Caller, Digest, Moment, TaskId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Inheritance {
    of: TaskId,
    /// The first task of the line, whose `session` contexts go on.
    origin: TaskId,
    /// Who asked for each redrive of the line. The last is this one's.
    #[serde(default)]
    by: Vec<Caller>,
    /// The earlier task was in a restored copy, so its original may have done any of the work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_restored: bool,
    /// Sorted by kind, and then by seat. Work that was undone is not here, since an agent that honours keys would not
    /// do it again.
    pub work: Vec<Earlier>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Earlier {
    /// Stands for the step, the agent and the message. Positions are left out, because a list may have shifted.
    pub kind: Digest,
    pub seat: String,
    /// The items and rounds that it was part of, from the outside in.
    pub lineage: Vec<Digest>,
    agent: AgentName,
    pub key: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done: Option<Done>,
    /// What its result lacks, if that is another coordinator's partial one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<String>,
}

impl Earlier {
    pub(super) fn result(&self) -> Option<&Value> {
        if let Some(Done::Result(result)) = &self.done {
            Some(result)
        } else {
            None
        }
    }
}

/// What there is to show for work that completed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Done {
    Result(Value),
    /// It was late, or invalid under the plan as it was.
    Answer(Box<Answer>),
}

/// `None` stands for the caller's parts, which a redrive does not change.
pub(super) fn kind_of(
    place: &StepPath,
    agent: &AgentName,
    call: &Call,
    parts: Option<&[Part]>,
) -> Digest {
    Digest::of(to_json(&(&place.step, agent, &call.skill, parts)).as_bytes())
}

/// Reads a task's events on behalf of its redrive. The state has let go of messages, and of answers that it refused.
#[derive(Default)]
pub struct RedriveBuilder {
    sent: HashMap<ChildNo, Option<Arc<[Part]>>>,
    answers: HashMap<ChildNo, Box<Answer>>,
}

impl RedriveBuilder {
    pub fn note(&mut self, event: &Event) {
        match event.kind {
            // A redrive composes the message as it was before any recheck changed it.
            EventKind::AttemptStarted {
                attempt: AttemptId { child, number: 1 },
                ..
            }
            | EventKind::ApprovalRequested { child, .. } => {
                self.sent
                    .entry(child)
                    .or_insert_with(|| event.kind.parts().cloned());
            }
            EventKind::AttemptEnded { attempt, .. }
            | EventKind::AnswerIgnored {
                attempt,
                why: Ignored::Late,
                ..
            } => {
                self.answers.extend(
                    event
                        .kind
                        .answer()
                        .map(|answer| (attempt.child, Box::new(answer.clone()))),
                );
            }
            _ => {}
        }
    }

    /// The redrive's request. `program` is the one that `old` ran, and `plan` is what will run now. `restored` is
    /// when the ledger last went back in time, and so may have lost a redrive of any task from before.
    pub fn request(
        mut self,
        old: &State,
        program: &Program,
        plan: &Plan,
        by: Caller,
        restored: Option<Moment>,
    ) -> Result<Request, a2a_types::Error> {
        let unclaimed = old
            .unclaimed
            .positions()
            .filter_map(|position| old.earlier(position))
            .cloned();
        // A slot that went back to an agent has several children there, and those that it passed over did not do the work.
        let (mut work, mut passed_over) = (Vec::new(), BTreeMap::new());
        for child in old.workers() {
            let Some(own) = self.take(old, program, child) else {
                continue;
            };
            let seat = (child.run, child.slot, &child.agent);
            passed_over.remove(&seat);
            if child.is_passed_over {
                passed_over.insert(seat, own);
            } else {
                work.push(own);
            }
        }
        work.extend(passed_over.into_values().chain(unclaimed));
        work.sort_by(|one, other| (one.kind.0, &one.seat).cmp(&(other.kind.0, &other.seat)));
        let message = Message {
            context_id: Some(old.context_id()),
            ..old.request.message.clone()
        };
        let mut request = Request::admit(message, plan)?;
        request
            .parent
            .iter_mut()
            .for_each(|parent| parent.deadline = None);
        request.history.clone_from(&old.request.history);
        let by = old.redrivers().iter().cloned().chain([by]).collect();
        let was_restored = old.is_restored() || Some(old.created) <= restored;
        request.inheritance = Some(Inheritance {
            of: old.id,
            origin: old.origin(),
            by,
            was_restored,
            work,
        });
        Ok(request)
    }

    fn take(&mut self, old: &State, program: &Program, child: &Child) -> Option<Earlier> {
        old.run(child.run).recheck_for.is_none().then_some(())?;
        let (place, call) = (old.place_of(child), old.work_of(program, child.number).1);
        let lineage = old
            .levels(old.run(child.run), child.slot)
            .into_iter()
            .map(|(digest, _)| digest)
            .collect();
        let Some(parts) = self
            .sent
            .get(&child.number)
            .filter(|_| !child.attempts.is_empty())
        else {
            return Some(Earlier {
                seat: place.to_string(),
                lineage,
                ..old.earlier(child.earlier?)?.clone()
            });
        };
        let result = child.known_result().filter(|_| {
            child
                .attempts
                .last()
                .is_some_and(|last| last.undo.is_none())
        });
        if result.is_none() && child.attempts.iter().any(|attempt| attempt.undo.is_some()) {
            return None;
        }
        // An answer that did not count could win this time, and change the message of all that was built on the winner's.
        let has_lost = matches!(call.combine, Combine::First { .. } | Combine::Vote { .. })
            && matches!(&old.run(child.run).slots[child.slot], Slot::Panel(panel) if panel.filling.is_some());
        let done = result
            .cloned()
            .map(Done::Result)
            .or_else(|| self.answers.remove(&child.number).map(Done::Answer));
        Some(Earlier {
            kind: kind_of(&place, &child.agent, call, parts.as_deref()),
            seat: place.to_string(),
            lineage,
            agent: child.agent.clone(),
            key: old.idempotency_key(child),
            done: done.filter(|_| child.is_accepted() || !has_lost),
            shortfall: old.shortfalls.get(&child.number).cloned(),
        })
    }
}

impl Request {
    pub(super) fn redrivers(&self) -> &[Caller] {
        self.inheritance
            .as_ref()
            .map_or(&[], |inheritance| &inheritance.by)
    }

    /// For a redrive: when the first task of its line began.
    pub fn first_asked(&self) -> Option<Moment> {
        let (seconds, nanoseconds) = self
            .inheritance
            .as_ref()?
            .origin
            .0
            .get_timestamp()?
            .to_unix();
        jiff::Timestamp::new(seconds as i64, nanoseconds as i32)
            .ok()
            .map(Moment::from)
    }
}

impl State {
    /// The task that this one redrives.
    pub fn redrive_of(&self) -> Option<TaskId> {
        self.request
            .inheritance
            .as_ref()
            .map(|inheritance| inheritance.of)
    }

    /// They have asked for its work as much as its caller has.
    pub fn redrivers(&self) -> &[Caller] {
        self.request.redrivers()
    }

    /// It, or a task that it redrives, was open in a backup that has been restored.
    pub fn is_restored(&self) -> bool {
        self.restored.is_some()
    }

    pub(super) fn origin(&self) -> TaskId {
        self.request
            .inheritance
            .as_ref()
            .map_or(self.id, |inheritance| inheritance.origin)
    }

    pub(super) fn earlier(&self, position: usize) -> Option<&Earlier> {
        self.request.inheritance.as_ref()?.work.get(position)
    }

    /// Once a redrive has completed: the earlier work that was done, was not undone, and was not wanted again.
    pub fn left_behind(&self) -> impl Iterator<Item = (&str, &AgentName)> {
        let has_completed = self
            .ending
            .as_ref()
            .is_some_and(|ending| ending.state == TaskEnd::Completed);
        let unclaimed = self
            .unclaimed
            .positions()
            .filter_map(|position| self.earlier(position));
        unclaimed
            .filter(move |work| has_completed && work.done.is_some())
            .map(|work| (work.seat.as_str(), &work.agent))
    }

    /// The children whose work a redrive might repeat, or whose later undo might take the redrive's work back.
    pub fn redrive_blockers(&self, program: &Program) -> Vec<ChildNo> {
        let is_harmless = |child: &Child| {
            child.undoes.is_none()
                && !child.undoable
                && self.work_of(program, child.number).1.idempotent
        };
        let blocks = |child: &&Child| self.is_unresolved(child) && !is_harmless(child);
        self.children
            .iter()
            .filter(blocks)
            .map(|child| child.number)
            .collect()
    }
}
