//! Changes to children and attempts that keep the indexes of what is outstanding in step.

use crate::machine::state::child::{Attempt, Next, Phase};
use crate::machine::{AttemptId, Child, ChildNo, State};
use muster_base::{AgentName, Moment};
use std::collections::{BTreeMap, BTreeSet};

/// What the indexes hold of an attempt, made or not.
#[derive(Clone, Copy)]
struct Indexed {
    timer: Option<Moment>,
    is_queued: bool,
    is_set_back: bool,
}

impl Indexed {
    fn of_attempt(attempt: &Attempt) -> Self {
        let is_set_back = attempt.waits_after_setback().is_some();
        Self {
            timer: attempt.timer(),
            is_queued: attempt.phase == Phase::Queued,
            is_set_back,
        }
    }

    fn of_next_attempt(child: &Child) -> Self {
        Self {
            timer: child.timer(),
            is_queued: child.next == Some(Next::Permit),
            is_set_back: false,
        }
    }
}

impl State {
    pub(super) fn edit(&mut self, id: AttemptId, change: impl FnOnce(&mut Attempt)) -> Option<()> {
        let attempt = self
            .children
            .get_mut(id.child.0)?
            .attempts
            .get_mut(id.number.checked_sub(1)?)?;
        let before = Indexed::of_attempt(attempt);
        change(attempt);
        let after = Indexed::of_attempt(attempt);
        if !attempt.is_open() {
            self.pending.attempts.remove(&id);
        }
        self.reindex(id, before, after);
        Some(())
    }

    pub(super) fn edit_child(
        &mut self,
        number: ChildNo,
        change: impl FnOnce(&mut Child),
    ) -> Option<()> {
        let child = self.children.get_mut(number.0)?;
        let before = Indexed::of_next_attempt(child);
        change(child);
        let (id, after) = (child.next_attempt(), Indexed::of_next_attempt(child));
        self.reindex(id, before, after);
        Some(())
    }

    pub(super) fn set_next(&mut self, number: ChildNo, next: Option<Next>) -> Option<()> {
        self.edit_child(number, |child| {
            child.next = next;
            if next != Some(Next::Permit) {
                (child.gives_up_at, child.stopped_at) = (None, None);
            }
        })
    }

    fn reindex(&mut self, id: AttemptId, before: Indexed, after: Indexed) {
        if before.timer != after.timer {
            before
                .timer
                .map(|time| self.pending.timers.remove(&(time, id)));
            self.pending
                .timers
                .extend(after.timer.map(|time| (time, id)));
        }
        let agent = &self.children[id.child.0].agent;
        if before.is_queued != after.is_queued {
            set_membership(&mut self.pending.queues, agent, id, after.is_queued);
        }
        if before.is_set_back != after.is_set_back {
            set_membership(&mut self.pending.set_back, agent, id, after.is_set_back);
        }
    }
}

fn set_membership(
    index: &mut BTreeMap<AgentName, BTreeSet<AttemptId>>,
    agent: &AgentName,
    id: AttemptId,
    is_in: bool,
) {
    let set = index.entry(agent.clone()).or_default();
    if is_in {
        set.insert(id);
    } else if set.remove(&id) && set.is_empty() {
        index.remove(agent);
    }
}
