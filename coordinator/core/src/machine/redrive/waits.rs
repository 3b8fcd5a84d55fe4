//! What a redrive keeps of the earlier task's waits: the signals and replies that it used, and
//! the sleeps and delays that it finished. None is taken over twice.

use super::RedriveInfo;
use super::undone::UndoneWork;
use crate::machine::waiting::StepWait;
use crate::machine::{SignalId, SlotId};
use crate::plan::Program;
use muster_base::{Caller, Digest, to_json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How many waits with the same identity are looked at for a slot whose item has moved.
const MAX_CANDIDATES: usize = 1000;

/// A wait that an earlier task finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EarlierWait {
    /// A digest of the step and of what it waited for. It leaves out the positions of items,
    /// because a list may have shifted.
    identity: Digest,
    /// The path of its slot, as in `order[2].paid`.
    path: String,
    /// The digests of the items and rounds that it was part of, from the outside in.
    lineage: Vec<Digest>,
    /// `None` for a sleep or a delay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<UsedSignal>,
    /// The result of an `ask` step.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub reply: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UsedSignal {
    pub id: SignalId,
    pub by: Caller,
    pub body: Value,
}

impl EarlierWait {
    /// Whether it is the reply to an `ask` step that is in no `for_each`.
    pub(super) fn is_reply_about_no_item(&self) -> bool {
        !self.reply.is_null() && !self.path.contains('[')
    }

    fn sort_key(&self) -> ([u8; 32], &str) {
        (self.identity.0, &self.path)
    }
}

impl<'a> RedriveInfo<'a> {
    /// The earlier wait at this position in the request.
    pub(crate) fn earlier_wait(self, position: usize) -> Option<&'a EarlierWait> {
        self.inheritance()?.waits.get(position)
    }

    /// The position of a finished sleep, or delay, of the same step for the same items and round.
    pub(crate) fn find_earlier_sleep(
        self,
        slot: SlotId,
        after_round: Option<usize>,
    ) -> Option<usize> {
        self.inheritance()?;
        self.find_earlier_wait(slot, self.identity_of_sleep(slot, after_round))
    }

    /// The signal with this name and key that the same step used, and its position.
    pub(crate) fn find_earlier_signal(
        self,
        slot: SlotId,
        name: &str,
        key: &str,
    ) -> Option<(usize, &'a UsedSignal)> {
        self.inheritance()?;
        let identity = self.identity_of_signal(slot, name, key);
        let position = self.find_earlier_wait(slot, identity)?;
        Some((position, self.earlier_wait(position)?.signal.as_ref()?))
    }

    /// The result of the same step's same question, for the same items and round, and its position.
    pub(crate) fn find_earlier_reply(
        self,
        slot: SlotId,
        question: &Value,
    ) -> Option<(usize, Value)> {
        self.inheritance()?;
        let position = self.find_earlier_wait(slot, self.identity_of_ask(slot, question))?;
        Some((position, self.earlier_wait(position)?.reply.clone()))
    }

    /// Prefers a wait for the same items, at the same path or else where they have moved from. Then
    /// comes one for an item that is gone from its list.
    fn find_earlier_wait(self, slot: SlotId, identity: Digest) -> Option<usize> {
        let waits = &self.inheritance()?.waits;
        let run = self.state.run(slot.run);
        let path = self.path_of(slot);
        let lineage = self.lineage(run, slot.slot);
        let candidates_from = |path: &str| {
            let start = waits.partition_point(|wait| wait.sort_key() < (identity.0, path));
            (start..waits.len())
                .take_while(|position| waits[*position].identity == identity)
                .take(MAX_CANDIDATES)
                .filter(|position| !self.state.wait_table.taken_over.contains(position))
        };
        let at_same_path = candidates_from(&path).take_while(|at| waits[*at].path == path);
        let mut all = at_same_path.chain(candidates_from(""));
        let for_same_items = all.clone().find(|at| waits[*at].lineage == lineage);
        for_same_items
            .or_else(|| all.find(|at| self.may_take_over(run, slot.slot, &waits[*at].lineage)))
    }

    /// What a redrive of this task inherits: the waits that this task finished, and those that it
    /// inherited and did not take over. They are sorted. A signal is left out if work that was built
    /// on it was undone. `program` is the one that this task ran.
    pub(super) fn waits_to_pass_on(self, program: &Program) -> Vec<EarlierWait> {
        let undone = UndoneWork::of(self.state, program);
        let still_counts =
            |wait: &&StepWait| wait.signal.is_none() || !undone.is_built_on(self.state, wait.slot);
        let own = self.state.step_waits().all().iter().filter(still_counts);
        let mut all: Vec<_> = own.filter_map(|wait| self.as_earlier(wait)).collect();
        let inherited = self.inheritance().into_iter().flat_map(|old| &old.waits);
        for (position, wait) in inherited.enumerate() {
            if !self.state.wait_table.taken_over.contains(&position) {
                all.push(wait.clone());
            }
        }
        all.sort_by(|one, other| one.sort_key().cmp(&other.sort_key()));
        all
    }

    /// `None` if the wait timed out or was stopped.
    fn as_earlier(self, wait: &StepWait) -> Option<EarlierWait> {
        let result = wait.verdict.as_ref()?.accepted()?;
        let path = self.path_of(wait.slot);
        let lineage = self.lineage(self.state.run(wait.slot.run), wait.slot.slot);
        if let Some(question) = &wait.question {
            return Some(EarlierWait {
                identity: self.identity_of_ask(wait.slot, &question.content),
                path,
                lineage,
                signal: None,
                reply: result.clone(),
            });
        }
        let Some(signal) = &wait.signal else {
            return Some(EarlierWait {
                identity: self.identity_of_sleep(wait.slot, wait.after_round),
                path,
                lineage,
                signal: None,
                reply: Value::Null,
            });
        };
        let (id, by) = signal.used.clone()?;
        Some(EarlierWait {
            identity: self.identity_of_signal(wait.slot, &signal.name, &signal.key),
            path,
            lineage,
            signal: Some(UsedSignal {
                id,
                by,
                body: result.clone(),
            }),
            reply: Value::Null,
        })
    }

    fn identity_of_sleep(self, slot: SlotId, after_round: Option<usize>) -> Digest {
        let run = self.state.run(slot.run);
        let step = self.state.paths().of_run(run, None).step;
        let lineage = self.lineage(run, slot.slot);
        Digest::of(to_json(&("sleep", step, lineage, after_round)).as_bytes())
    }

    fn identity_of_ask(self, slot: SlotId, question: &Value) -> Digest {
        let run = self.state.run(slot.run);
        let step = self.state.paths().of_run(run, None).step;
        let lineage = self.lineage(run, slot.slot);
        Digest::of(to_json(&("ask", step, lineage, question)).as_bytes())
    }

    /// It leaves out the plan's name, because a redrive may run another plan.
    fn identity_of_signal(self, slot: SlotId, name: &str, key: &str) -> Digest {
        let run = self.state.run(slot.run);
        let step = self.state.paths().of_run(run, None).step;
        Digest::of(to_json(&("signal", step, name, key)).as_bytes())
    }

    pub(super) fn path_of(self, slot: SlotId) -> String {
        let run = self.state.run(slot.run);
        self.state.paths().of_run(run, Some(slot.slot)).to_string()
    }
}
