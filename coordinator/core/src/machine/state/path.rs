//! Where in a task a piece of work is, and the ids that follow from that.

use crate::machine::event::ChildNo;
use crate::machine::{AttemptId, Child, Run, State};
use a2a_types::MessageId;
use muster_base::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;
use uuid::Uuid;

/// A slot, as reports name it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepPath {
    /// The names of the steps that it is in, from the outside in, joined by dots.
    pub step: String,
    /// The position of the innermost item.
    pub index: Option<usize>,
    /// Only in a group, a stored plan or a repeat: the names with every position and round, as in `doc[2].edit#3`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.index) {
            (Some(path), _) => f.write_str(path),
            (None, Some(index)) => write!(f, "{}[{index}]", self.step),
            (None, None) => f.write_str(&self.step),
        }
    }
}

impl State {
    /// The place of one of the run's slots, or with `None` of the run as a whole.
    pub fn place(&self, run: &Run, slot: Option<usize>) -> StepPath {
        let (frame, index) = (self.frame(run.frame), slot.filter(|_| run.items.is_some()));
        let own = StepPath {
            step: run.step.to_string(),
            index,
            path: None,
        };
        let Some((parent, slot)) = frame.parent else {
            return own;
        };
        let around = self.place(self.run(parent), Some(slot));
        match frame.round {
            // Only a goal's rounds have steps with names of their own.
            Some(round)
                if run.step.as_str() == crate::plan::Goal::PROPOSE
                    && run.step != self.run(parent).step =>
            {
                StepPath {
                    path: Some(format!("{around}#{round}.{}", run.step)),
                    ..around
                }
            }
            Some(round) => StepPath {
                path: Some(format!("{around}#{round}")),
                ..around
            },
            None => StepPath {
                step: format!("{}.{}", around.step, own.step),
                index: index.or(around.index),
                path: Some(format!("{around}.{own}")),
            },
        }
    }

    pub fn place_of(&self, child: &Child) -> StepPath {
        self.place(self.run(child.run), Some(child.slot))
    }

    /// The child's place, which for an undo is that of the work.
    pub fn label(&self, child: &Child) -> String {
        format!(
            "{}{}",
            if child.undoes.is_some() {
                "the undo of "
            } else if self.run(child.run).recheck_for.is_some() {
                "the recheck of "
            } else {
                ""
            },
            self.place_of(child)
        )
    }

    /// The innermost item around the slot, and its position. A stored plan sees none from outside.
    pub(crate) fn item_at<'a>(&'a self, run: &'a Run, slot: usize) -> Option<(&'a Value, usize)> {
        if let Some(items) = &run.items {
            return Some((items.get(slot)?, slot));
        }
        let (parent, slot) = Some(self.frame(run.frame))
            .filter(|frame| frame.request.is_none())?
            .parent?;
        self.item_at(self.run(parent), slot)
    }

    /// The child's item, if it is small enough to stand in a report as the child's name.
    pub fn small_item_of(&self, child: &Child) -> Option<&Value> {
        let (item, _) = self.item_at(self.run(child.run), child.slot)?;
        Some(item).filter(|item| crate::plan::json::weight(item) <= 1024)
    }

    /// The id that the child's agent, and the operator, know it by.
    pub fn child_id(&self, child: ChildNo) -> String {
        self.id.child(child.0)
    }

    /// The id of the attempt's open question. It is the `messageId` of the status that shows it.
    pub fn question_id(&self, id: AttemptId) -> Option<MessageId> {
        self.asked(id)
            .map(|(_, number)| format!("{}.{}.{number}", self.child_id(id.child), id.number).into())
    }

    pub(crate) fn idempotency_key(&self, child: &Child) -> Uuid {
        match child.undoes {
            Some(AttemptId {
                child: work,
                number: attempt,
            }) => self.derive_for(work, "undo", &[attempt]).to_uuid(),
            None if let Some(earlier) =
                child.earlier.and_then(|position| self.earlier(position)) =>
            {
                earlier.key
            }
            None if let Some(first) = child.continues => self.idempotency_key(self.child(first)),
            None => self.derive_for(child.number, "key", &[]).to_uuid(),
        }
    }

    /// Ids are derived and not stored, so each transmission of a message is the same, on any owner.
    pub fn derive(&self, purpose: &str, numbers: impl IntoIterator<Item = usize>) -> Digest {
        // With no lengths between them, these fit one block of the hash.
        let mut bytes = [self.id.0.as_bytes(), purpose.as_bytes(), &[0]].concat();
        bytes.extend(
            numbers
                .into_iter()
                .flat_map(|number| (number as u64).to_be_bytes()),
        );
        Digest::of(&bytes)
    }

    /// Whether a child's ids follow from its place in the plan. In format 1 they follow from its number.
    ///
    /// Numbers follow the order in which answers arrived. Two copies of a ledger may give one number to different work.
    pub(crate) fn has_ids_by_place(&self) -> bool {
        self.format >= 2
    }

    /// An id that the child's agent is given.
    pub(crate) fn derive_for(&self, child: ChildNo, purpose: &str, numbers: &[usize]) -> Digest {
        let numbers = numbers.iter().copied();
        if self.has_ids_by_place() {
            self.derive(
                &format!("{purpose} {}", self.address(self.child(child))),
                numbers,
            )
        } else {
            self.derive(purpose, [child.0].into_iter().chain(numbers))
        }
    }

    /// Tells a child from all others of its task, whatever order they began in.
    fn address(&self, child: &Child) -> String {
        let Child {
            run,
            slot,
            agent,
            repeat,
            ..
        } = child;
        match child.undoes {
            Some(AttemptId {
                child: work,
                number: attempt,
            }) => {
                format!("{} undo {attempt} {repeat}", self.address(self.child(work)))
            }
            None => format!(
                "{} {agent} {repeat}",
                self.slot_address(self.run(*run), *slot)
            ),
        }
    }

    fn slot_address(&self, run: &Run, slot: usize) -> String {
        let frame = self.frame(run.frame);
        let around = frame
            .parent
            .map(|(parent, slot)| self.slot_address(self.run(parent), slot))
            .unwrap_or_default();
        let recheck = run.recheck_for.map_or(0, |_| run.number.0);
        format!(
            "{around}/{} {} {recheck} {slot}",
            frame.round.unwrap_or(0),
            run.step
        )
    }
}
