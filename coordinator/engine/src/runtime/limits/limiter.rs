//! One agent's gate: its rate, its places, a line in which tasks take turns, and its breaker. It reads no clock.

use super::breaker::Breaker;
use super::ramp::Ramp;
use crate::registry::Pace;
use crate::runtime::cluster::quota::{Allowance, Need};
use muster_base::TaskId;
use muster_ledger::{QuotaGrant, QuotaRequest};
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// A `Retry-After` holds back other children for this long at most.
const LONGEST_REST: Duration = Duration::from_secs(30);
/// An agent is swamped when this many children wait to be sent to it, unless they are those of a few huge tasks.
const MOST_QUEUED: i32 = 8192;
pub(crate) const FEW_TASKS: usize = 64;
/// Timers are too coarse for a high rate, so one may catch up by this much.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
pub(crate) enum Entry {
    Go,
    Wait,
    Down(String),
}

/// Attempts that an agent may be at work on, those of them whose send it has not answered, and those that wait.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Load {
    pub places: i32,
    pub sends: i32,
    pub queued: i32,
}

impl Load {
    pub(crate) const ONE: Self = Self {
        places: 1,
        sends: 1,
        queued: 0,
    };

    pub(crate) fn replace(&mut self, old: Self, new: Self) {
        self.places += new.places - old.places;
        self.sends += new.sends - old.sends;
        self.queued += new.queued - old.queued;
    }
}

#[derive(Default)]
pub(crate) struct AgentLimiter {
    pace: Pace,
    /// TaskPermits that attempts hold, or that are kept for a task whose turn has come.
    taken: Load,
    /// Sends that may be open at once. Zero is no limit.
    pub most_sends: usize,
    not_before: Option<Instant>,
    /// A task stands in line once, however many children it has, and goes to the back after each.
    line: VecDeque<TaskId>,
    waiting: HashMap<TaskId, Arc<Notify>>,
    called: HashSet<TaskId>,
    breaker: Breaker,
    ramp: Ramp,
    /// When a timer will next call the line.
    pub timer: Option<Instant>,
    pub is_probed: bool,
    /// A pause or drift has held work back, which is still to be let in.
    pub has_backlog: bool,
    /// In a cluster, this node's part of the pace.
    allowance: Option<Allowance>,
}

impl AgentLimiter {
    pub(crate) fn new(pace: Pace, is_shared: bool) -> Self {
        Self {
            pace,
            allowance: is_shared.then(Allowance::default),
            ..Self::default()
        }
    }

    /// A new rate takes effect at once, and does not wait out a turn of the old one.
    pub(crate) fn set_pace(&mut self, pace: &Pace) {
        if self.pace.rate != pace.rate {
            self.not_before = None;
            self.allowance
                .iter_mut()
                .for_each(|allowance| allowance.turns = None);
        }
        self.pace.clone_from(pace);
    }

    /// Unless it may go, the task stands in line, and `bell` rings when it is worth asking again.
    pub(crate) fn enter(&mut self, task: TaskId, bell: &Arc<Notify>, now: Instant) -> Entry {
        if self.breaker.next_send(now).is_none() && self.called.contains(&task) {
            self.leave(task);
        }
        if self.called.remove(&task) || self.waiting.is_empty() && self.take(now) {
            return Entry::Go;
        }
        if self.waiting.insert(task, Arc::clone(bell)).is_none() {
            self.line.push_back(task);
        }
        self.breaker
            .outage()
            .map_or(Entry::Wait, |(_, cause)| Entry::Down(cause.to_owned()))
    }

    /// When time alone will let the next send go. `None` while the breaker lets none.
    fn next_send(&self, now: Instant) -> Option<Instant> {
        let allowed = self.breaker.next_send(now)?;
        Some(
            [self.not_before, self.ramp.next_send]
                .into_iter()
                .flatten()
                .fold(allowed, Instant::max),
        )
    }

    fn is_ready(&self, now: Instant) -> bool {
        self.has_place() && self.next_send(now).is_some_and(|time| time <= now)
    }

    fn has_place(&self) -> bool {
        let mine = self
            .allowance
            .as_ref()
            .map_or(u64::MAX, |allowance| allowance.places);
        self.pace
            .max_concurrent
            .is_none_or(|most| i64::from(self.taken.places) < mine.min(most.get().into()) as i64)
            && self.may_send()
    }

    fn may_send(&self) -> bool {
        self.most_sends == 0 || i64::from(self.taken.sends) < self.most_sends as i64
    }

    pub(crate) fn load(&self) -> Load {
        self.taken
    }

    /// Whether tasks come faster than the agent answers their sends. A line for its pace is no overload.
    pub(crate) fn is_swamped(&self) -> bool {
        !self.may_send() && self.taken.queued >= MOST_QUEUED && self.waiting.len() > FEW_TASKS
    }

    fn take(&mut self, now: Instant) -> bool {
        if !self.is_ready(now) {
            return false;
        }
        let after = |interval: Duration, due: Option<Instant>| {
            due.filter(|due| interval < SLACK && now < *due + SLACK)
                .unwrap_or(now)
                + interval
        };
        match (
            self.pace.rate.as_ref().map(|rate| rate.interval),
            &mut self.allowance,
        ) {
            (Some(interval), Some(allowance)) => {
                if !allowance.take_turn(now, |due| after(interval, Some(due))) {
                    return false;
                }
            }
            (interval, _) => {
                self.not_before = interval.map(|interval| after(interval, self.not_before))
            }
        }
        self.breaker.note_send(now);
        self.ramp.note_send(now);
        self.taken.replace(Load::default(), Load::ONE);
        true
    }

    /// Calls the tasks whose turn has come. Gives the time to do so again, if only time holds the others back.
    pub(crate) fn call_next(&mut self, now: Instant) -> Option<Instant> {
        while let Some(task) = self.line.front().copied() {
            if self.waiting.contains_key(&task) && !self.take(now) {
                let turn = self
                    .allowance
                    .as_ref()
                    .and_then(|allowance| allowance.next_turn(now));
                return Some(self.next_send(now)?)
                    .max(turn)
                    .filter(|time| now < *time && self.has_place());
            }
            self.line.pop_front();
            if let Some(bell) = self.waiting.remove(&task) {
                self.called.insert(task);
                bell.notify_one();
            }
        }
        None
    }

    fn need(&self, now: Instant) -> Need {
        let is_ready = !self.waiting.is_empty() && self.is_ready(now);
        let queued = self.taken.queued.max(self.waiting.len() as i32) as u64;
        Need {
            holds: self.taken.places.max(0) as u64,
            queued,
            is_ready,
        }
    }

    /// Whether it needs something of the other nodes soon.
    pub(crate) fn wants_to_bid(&mut self, now: Instant) -> bool {
        let need = self.need(now);
        self.allowance
            .as_mut()
            .is_some_and(|allowance| allowance.note(&self.pace, need, now))
    }

    pub(crate) fn hand_over(&mut self, load: Load, now: Instant) {
        self.allowance
            .iter_mut()
            .for_each(|allowance| allowance.hand_over(load.places as u64, now));
    }

    /// `peers` is `None` for a node that is leaving.
    pub(crate) fn bid(&mut self, peers: Option<u64>, now: Instant) -> Option<QuotaRequest> {
        let (need, allowance) = (self.need(now), self.allowance.as_mut()?);
        match peers {
            Some(peers) => allowance.bid(&self.pace, need, peers, now),
            None => allowance.give_back(need, now),
        }
    }

    pub(crate) fn settle(&mut self, bid: QuotaRequest, answer: Option<QuotaGrant>, now: Instant) {
        self.allowance
            .iter_mut()
            .for_each(|allowance| allowance.settle(&self.pace, bid, answer, now));
    }

    /// The task wants no further place.
    pub(crate) fn leave(&mut self, task: TaskId) {
        self.waiting.remove(&task);
        if self.called.remove(&task) {
            self.adjust(Load::ONE, Load::default());
        }
    }

    /// Gives places back, or counts in work that is under way without having entered, as after a restart.
    pub(crate) fn adjust(&mut self, old: Load, new: Load) {
        self.taken.replace(old, new);
    }

    /// The agent has turned a send away, and asks to be left alone for a time. That is honoured for all its callers.
    pub(crate) fn slow_down(&mut self, time: Duration, now: Instant) {
        self.not_before = self.not_before.max(Some(now + time.min(LONGEST_REST)));
        self.ramp.halve(now);
    }

    pub(crate) fn breaker(&self) -> &Breaker {
        &self.breaker
    }

    /// Nothing holds the agent's work any more. What has built up is let in gradually.
    pub(crate) fn release_backlog(&mut self, now: Instant) {
        if std::mem::take(&mut self.has_backlog) {
            self.ramp.begin(now);
        }
    }

    /// Says whether the agent has gone down or come back. If it is back, its queue is let in gradually.
    pub(crate) fn tell_breaker(&mut self, news: impl FnOnce(&mut Breaker), now: Instant) -> bool {
        let was_down = self.breaker.outage().is_some();
        news(&mut self.breaker);
        let has_changed = was_down != self.breaker.outage().is_some();
        if has_changed && was_down {
            self.ramp.begin(now);
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(number: u128) -> TaskId {
        TaskId(uuid::Uuid::from_u128(number))
    }

    fn paced(rate: Option<&str>, most: u32) -> (AgentLimiter, impl Fn(u64) -> Instant) {
        let (pace, start) = (
            Pace {
                rate: rate.map(|rate| rate.parse().unwrap()),
                max_concurrent: most.try_into().ok(),
            },
            Instant::now(),
        );
        (
            AgentLimiter {
                pace,
                ..AgentLimiter::default()
            },
            move |ms| start + Duration::from_millis(ms),
        )
    }

    fn enter(gate: &mut AgentLimiter, number: u128, now: Instant) -> Entry {
        gate.enter(task(number), &Arc::default(), now)
    }

    #[test]
    fn tasks_take_turns_however_many_children_each_has() {
        let ((mut gate, at), mut served) = (paced(None, 1), Vec::new());
        assert_eq!(
            [1, 1, 1, 2, 3].map(|number| enter(&mut gate, number, at(0)) == Entry::Go),
            [true, false, false, false, false]
        );
        for _ in 0..6 {
            gate.adjust(Load::ONE, Load::default());
            gate.call_next(at(0));
            // Each one asks for as many places as it can get.
            served.extend(
                [1, 1, 2, 2, 3, 3]
                    .into_iter()
                    .filter(|number| enter(&mut gate, *number, at(0)) == Entry::Go),
            );
        }
        assert_eq!(served, [1, 2, 3, 1, 2, 3]);
    }

    #[test]
    fn a_turn_that_is_not_taken_passes_on() {
        let (mut gate, at) = paced(None, 1);
        assert_eq!(
            [1, 2, 3].map(|number| enter(&mut gate, number, at(0))),
            [Entry::Go, Entry::Wait, Entry::Wait]
        );
        gate.adjust(Load::ONE, Load::default());
        gate.call_next(at(0));
        gate.leave(task(2));
        gate.call_next(at(0));
        assert_eq!(enter(&mut gate, 3, at(0)), Entry::Go);
    }

    #[test]
    fn a_rate_spaces_messages_and_saves_up_nothing() {
        let (mut gate, at) = paced(Some("10/s"), 0);
        let sent = (5000..6000).filter(|ms| {
            gate.call_next(at(*ms));
            enter(&mut gate, 1, at(*ms)) == Entry::Go
        });
        assert_eq!(
            sent.collect::<Vec<_>>(),
            (5000..6000).step_by(100).collect::<Vec<_>>()
        );
    }

    #[test]
    fn a_new_rate_takes_effect_at_once() {
        let (mut gate, at) = paced(Some("1/h"), 0);
        assert_eq!(
            [1, 2].map(|number| enter(&mut gate, number, at(0))),
            [Entry::Go, Entry::Wait]
        );
        gate.set_pace(&Pace {
            rate: "10/s".parse().ok(),
            max_concurrent: None,
        });
        gate.call_next(at(200));
        assert_eq!(enter(&mut gate, 2, at(200)), Entry::Go);
    }

    #[test]
    fn a_backlog_is_let_in_gradually() {
        let (mut gate, at) = paced(None, 0);
        gate.has_backlog = true;
        gate.release_backlog(at(0));
        assert_eq!(
            [1, 2].map(|number| enter(&mut gate, number, at(0))),
            [Entry::Go, Entry::Wait]
        );
        assert_eq!(gate.call_next(at(0)), Some(at(100)));
    }

    #[test]
    fn retry_after_holds_everyone_back() {
        let (mut gate, at) = paced(None, 0);
        gate.slow_down(Duration::from_secs(3), at(0));
        assert_eq!(
            (enter(&mut gate, 1, at(10)), gate.call_next(at(10))),
            (Entry::Wait, Some(at(3000)))
        );
        assert_eq!(
            (gate.call_next(at(3000)), enter(&mut gate, 1, at(3000))),
            (None, Entry::Go)
        );
    }

    #[test]
    fn the_queue_is_held_while_the_agent_is_down_and_is_let_in_gradually() {
        let (mut gate, at) = paced(None, 0);
        gate.tell_breaker(|breaker| breaker.inherit_outage("refused", at(0)), at(0));
        assert_eq!(
            (enter(&mut gate, 1, at(0)), gate.call_next(at(0))),
            (Entry::Down("refused".into()), None)
        );

        gate.tell_breaker(|breaker| breaker.probed(Ok(()), at(0)), at(0));
        let mut sent_in = |second: u64| {
            let tries = (second * 1000..(second + 1) * 1000).flat_map(|ms| [ms; 10]);
            let is_sent = |ms: &u64| {
                gate.call_next(at(*ms));
                enter(&mut gate, 1, at(*ms)) == Entry::Go
            };
            tries.filter(is_sent).count()
        };
        assert_eq!([0, 1, 2, 10].map(&mut sent_in), [15, 28, 57, 10_000]);
    }
}
