//! One agent's circuit breaker. It stops sends while the agent is down, so that an outage makes
//! work wait instead of using up its retries. It reads no clock, and does no I/O.
//!
//! One failed send does not open it, since the cause may be in that one message. Instead the
//! breaker stops all sends while a *probe*, which is a harmless read, checks the agent.
//!
//! | State      | Sends         | Next state                                                      |
//! |------------|---------------|-----------------------------------------------------------------|
//! | `Closed`   | go            | `Checking` if a send is refused, cut, or gets a gateway's error |
//! |            |               | `HalfOpen` if a time-out makes the fifth failure in a row       |
//! | `Checking` | wait          | `Closed` if the probe is answered, or `HalfOpen` if the last    |
//! |            |               | five sends have failed all the same                             |
//! |            |               | `Open` if the probe fails                                       |
//! | `Open`     | are held      | `Closed` if a probe is answered                                 |
//! |            |               | `HalfOpen` if probes have failed for minutes                    |
//! | `HalfOpen` | go one by one | `Closed` if a send is answered                                  |
//! |            |               | `Open` if a probe fails                                         |
//!
//! `HalfOpen` is for agents at which probes mislead. Some answer reads and fail every send, and
//! some do the opposite. Only a real send, called a *trial*, shows whether those are back.
//!
//! # Who calls what
//!
//! - The agent's limiter asks [`Breaker::next_send_at`] before it gives out a permit, and calls
//!   [`Breaker::record_send`] when it does.
//! - [`probing`](super::probing) reports how each send and each probe went, and keeps probing for
//!   as long as the breaker is not closed. At a version that nobody uses, it calls
//!   [`Breaker::suspend`] instead, and [`Breaker::resume`] when a task wants that version again.
//! - A task's permits report time-outs, and the outages that the task's last owner recorded.
//!
//! # What must hold
//!
//! - The breaker has an [`Incident`] exactly when it is not closed.
//! - The agent counts as *down* only in `Open` and `HalfOpen`. `Checking` is no outage yet, so
//!   tasks record no hold for it.
//! - Failures count once for each child, so one child's retries cannot put down an agent that
//!   answers probes.

use muster_base::TaskId;
use muster_core::machine::ChildNo;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// If the sends of this many different children fail, with none answered in between, the agent is
/// down even though it answers probes.
const MAX_FAILED_CHILDREN: usize = 5;
const DELAY_AFTER_FAILED_TRIAL: Duration = Duration::from_secs(4);
/// A trial that is still open after this long may only be slow, so another goes beside it.
const DELAY_AFTER_OPEN_TRIAL: Duration = Duration::from_secs(30);

/// While probes fail, the time between trials starts at this, and grows up to the maximum.
const MIN_TRIAL_INTERVAL_WHILE_OPEN: Duration = Duration::from_mins(2);
const MAX_TRIAL_INTERVAL_WHILE_OPEN: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Default, PartialEq)]
enum BreakerState {
    #[default]
    Closed,
    Checking,
    Open,
    HalfOpen {
        next_trial_at: Instant,
    },
}

/// Identifies a child among those of all tasks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ChildKey {
    pub task: TaskId,
    pub child: ChildNo,
}

/// A time during which the breaker is not closed.
#[derive(Debug, PartialEq)]
pub(crate) struct Incident {
    pub since: Instant,
    /// The latest error.
    pub cause: String,
}

#[derive(Default)]
pub(crate) struct Breaker {
    state: BreakerState,
    incident: Option<Incident>,
    /// The children whose sends have failed since one was last answered, up to the maximum.
    failed_children: HashSet<ChildKey>,
    /// When the last trial of this incident was sent.
    last_trial_at: Option<Instant>,
    /// Whether this process has learnt anything about the agent's health.
    has_evidence: bool,
    /// Whether the agent has accepted a send since this process began.
    has_accepted_work: bool,
    /// The latest error of an incident that was [suspended](Self::suspend).
    suspended_cause: Option<String>,
}

impl Breaker {
    pub(super) fn is_closed(&self) -> bool {
        self.state == BreakerState::Closed
    }

    pub(super) fn is_checking(&self) -> bool {
        self.state == BreakerState::Checking
    }

    pub(super) fn has_accepted_work(&self) -> bool {
        self.has_accepted_work
    }

    /// The incident, if the agent is down or is being checked.
    pub(crate) fn incident(&self) -> Option<&Incident> {
        self.incident.as_ref()
    }

    /// The incident, if the agent is down.
    pub(crate) fn outage(&self) -> Option<&Incident> {
        self.incident().filter(|_| !self.is_checking())
    }

    /// When a send may next go. `None` if that depends on a probe.
    pub(super) fn next_send_at(&self, now: Instant) -> Option<Instant> {
        match self.state {
            BreakerState::Closed => Some(now),
            BreakerState::HalfOpen { next_trial_at } => Some(next_trial_at),
            BreakerState::Checking | BreakerState::Open => None,
        }
    }

    /// Whether the agent is down, and a send may go now to show if it is back.
    pub(super) fn wants_trial(&self, now: Instant) -> bool {
        matches!(self.state, BreakerState::HalfOpen { next_trial_at } if next_trial_at <= now)
    }

    /// A send is about to go.
    pub(super) fn record_send(&mut self, now: Instant) {
        if let BreakerState::HalfOpen { next_trial_at } = &mut self.state {
            *next_trial_at = now + DELAY_AFTER_OPEN_TRIAL;
            self.last_trial_at = Some(now);
        }
    }

    /// Stops sends until a probe has checked the agent, for example because a connection was cut.
    pub(super) fn start_check(&mut self, cause: &str, now: Instant) {
        if self.is_closed() {
            self.trip(BreakerState::Checking, cause, now);
        }
    }

    /// A send was refused a connection, or got a gateway's error.
    pub(crate) fn send_failed(&mut self, child: ChildKey, cause: &str, now: Instant) {
        self.count_failure(child, now);
        self.start_check(cause, now);
    }

    /// A send has reached its time-out with no answer.
    pub(super) fn send_timed_out(&mut self, child: ChildKey, now: Instant) {
        self.count_failure(child, now);
        if self.is_closed() && self.has_too_many_failures() {
            let cause =
                format!("its last {MAX_FAILED_CHILDREN} sends failed or timed out with no answer");
            let next_trial_at = now + DELAY_AFTER_FAILED_TRIAL;
            self.trip(BreakerState::HalfOpen { next_trial_at }, &cause, now);
        }
    }

    /// The agent has answered a send with a task or a result.
    pub(super) fn send_accepted(&mut self) {
        self.has_accepted_work = true;
        self.send_answered();
    }

    /// The agent has answered a send, if only with an error.
    pub(super) fn send_answered(&mut self) {
        self.has_evidence = true;
        self.failed_children.clear();
        // A trial counts even if a failed probe has opened the breaker again meanwhile. A late
        // answer to a send from before the incident does not close an open breaker.
        let is_half_open = matches!(self.state, BreakerState::HalfOpen { .. });
        if is_half_open || self.last_trial_at.is_some() {
            self.close();
        }
    }

    /// A model's server has refused a request's `response_format`.
    ///
    /// A proxy may do that while its model hangs, so it must not reset the count of failures. It
    /// does end a trial, or else the request could not go again without its schema.
    pub(super) fn schema_refused(&mut self) {
        if self.outage().is_some() {
            self.send_answered();
        }
    }

    /// A probe was answered, or has failed for the given reason.
    pub(super) fn probe_finished(&mut self, result: Result<(), String>, now: Instant) {
        if self.is_closed() {
            return;
        }
        let trial_now = BreakerState::HalfOpen { next_trial_at: now };
        match result {
            Err(cause) if self.is_trial_due(now) => self.trip(trial_now, &cause, now),
            Err(cause) => self.trip(BreakerState::Open, &cause, now),
            Ok(()) => match self.state {
                BreakerState::Checking if self.has_too_many_failures() => self.state = trial_now,
                // This is not `close`, because the failed sends must go on adding up.
                BreakerState::Checking => {
                    self.state = BreakerState::Closed;
                    self.incident = None;
                }
                BreakerState::Open => self.close(),
                BreakerState::Closed | BreakerState::HalfOpen { .. } => {}
            },
        }
    }

    /// Believes a task's last owner that the agent is down, unless this process knows better.
    pub(super) fn inherit_outage(&mut self, cause: &str, now: Instant) {
        if !self.has_evidence {
            self.trip(BreakerState::Open, cause, now);
        }
    }

    /// Ends the incident without knowing whether the agent is back, so that the probes stop.
    pub(super) fn suspend(&mut self) {
        self.suspended_cause = self.incident.take().map(|incident| incident.cause);
        self.state = BreakerState::Closed;
        self.last_trial_at = None;
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended_cause.is_some()
    }

    /// If the breaker is suspended, stops sends until a probe has checked the agent again.
    pub(super) fn resume(&mut self, now: Instant) {
        if let Some(cause) = self.suspended_cause.take() {
            self.start_check(&cause, now);
        }
    }

    /// Ends any incident, and forgets the failures.
    pub(super) fn close(&mut self) {
        *self = Self {
            has_evidence: true,
            has_accepted_work: self.has_accepted_work,
            ..Self::default()
        };
    }

    /// Moves to a state other than `Closed`. An incident that is under way keeps its start.
    fn trip(&mut self, state: BreakerState, cause: &str, now: Instant) {
        self.incident = Some(Incident {
            since: self.incident().map_or(now, |incident| incident.since),
            cause: cause.to_owned(),
        });
        self.state = state;
        self.has_evidence = true;
        self.suspended_cause = None;
    }

    /// Whether to try a send although probes fail. Each trial waits as long as the incident had
    /// lasted at the one before, within bounds. So they go after 2, 4, 8, 16, 26, 36... minutes.
    fn is_trial_due(&self, now: Instant) -> bool {
        let Some(incident) = self.incident() else {
            return false;
        };
        let last_trial_at = self.last_trial_at.unwrap_or(incident.since);
        let interval = (last_trial_at - incident.since)
            .clamp(MIN_TRIAL_INTERVAL_WHILE_OPEN, MAX_TRIAL_INTERVAL_WHILE_OPEN);
        now >= last_trial_at + interval
    }

    fn has_too_many_failures(&self) -> bool {
        self.failed_children.len() == MAX_FAILED_CHILDREN
    }

    fn count_failure(&mut self, child: ChildKey, now: Instant) {
        if !self.has_too_many_failures() {
            self.failed_children.insert(child);
        }
        // The trial is over, so the next need not wait as long as for one that is still open.
        if let BreakerState::HalfOpen { next_trial_at } = &mut self.state {
            *next_trial_at = (now + DELAY_AFTER_FAILED_TRIAL).min(*next_trial_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn child(number: usize) -> ChildKey {
        ChildKey {
            task: TaskId(uuid::Uuid::nil()),
            child: ChildNo(number),
        }
    }

    #[test]
    fn one_failure_stops_all_sends_and_a_probe_decides_whether_the_agent_is_down() {
        let mut breaker = Breaker::default();
        let now = Instant::now();
        breaker.send_failed(child(0), "HTTP 502", now);
        assert_eq!(breaker.next_send_at(now), None);
        assert_eq!(breaker.outage(), None);
        breaker.probe_finished(Ok(()), now);
        assert!(breaker.is_closed());

        breaker.send_failed(child(0), "HTTP 502", now);
        breaker.probe_finished(Err("refused".into()), now + Duration::from_secs(1));
        breaker.send_answered();
        let outage = Incident {
            since: now,
            cause: "refused".into(),
        };
        assert_eq!(breaker.next_send_at(now), None);
        assert_eq!(breaker.outage(), Some(&outage));
        breaker.probe_finished(Ok(()), now);
        assert!(breaker.is_closed());
    }

    #[test]
    fn a_suspended_breaker_needs_no_probes_and_checks_the_agent_before_its_next_send() {
        let mut breaker = Breaker::default();
        let now = Instant::now();
        breaker.inherit_outage("refused", now);
        breaker.suspend();
        assert!(breaker.is_closed());

        breaker.resume(now);
        assert_eq!(breaker.next_send_at(now), None);
        breaker.probe_finished(Ok(()), now);
        breaker.resume(now);
        assert_eq!(breaker.next_send_at(now), Some(now));
    }

    #[test]
    fn time_outs_of_several_children_in_a_row_trip_it_and_only_an_answered_send_closes_it() {
        let mut breaker = Breaker::default();
        let now = Instant::now();
        for _ in 0..20 {
            breaker.send_timed_out(child(0), now);
        }
        for number in 1..4 {
            breaker.send_timed_out(child(number), now);
        }
        breaker.send_answered();
        for number in 4..8 {
            breaker.send_timed_out(child(number), now);
        }
        assert!(breaker.is_closed());

        breaker.send_timed_out(child(8), now);
        breaker.probe_finished(Ok(()), now);
        assert_eq!(
            breaker.next_send_at(now),
            Some(now + DELAY_AFTER_FAILED_TRIAL)
        );
        breaker.record_send(now);
        assert_eq!(
            breaker.next_send_at(now),
            Some(now + DELAY_AFTER_OPEN_TRIAL)
        );
        assert!(breaker.outage().is_some());
        breaker.send_answered();
        assert!(breaker.is_closed());
    }

    #[test]
    fn an_agent_that_fails_every_probe_gets_rare_trials_and_one_that_is_answered_closes_it() {
        let mut breaker = Breaker::default();
        let start = Instant::now();
        breaker.send_failed(child(0), "refused", start);
        let mut trial_minutes = Vec::new();
        for second in 0..30 * 60 {
            let now = start + Duration::from_secs(second);
            breaker.probe_finished(Err("HTTP 502".into()), now);
            if breaker.next_send_at(now) == Some(now) {
                breaker.record_send(now);
                trial_minutes.push(second / 60);
            }
        }
        assert_eq!(trial_minutes, [2, 4, 8, 16, 26]);
        breaker.send_answered();
        assert!(breaker.is_closed());
    }

    #[test]
    fn sends_that_keep_failing_while_probes_are_answered_go_one_at_a_time() {
        let mut breaker = Breaker::default();
        let now = Instant::now();
        for number in 0..MAX_FAILED_CHILDREN {
            assert!(breaker.is_closed());
            breaker.send_failed(child(number), "HTTP 503", now);
            breaker.probe_finished(Ok(()), now);
        }
        breaker.record_send(now);
        breaker.send_failed(child(9), "HTTP 503", now);
        assert_eq!(
            breaker.next_send_at(now),
            Some(now + DELAY_AFTER_FAILED_TRIAL)
        );
    }

    #[test]
    fn a_refused_schema_keeps_the_count_of_failures_but_ends_a_trial() {
        let mut breaker = Breaker::default();
        let now = Instant::now();
        for number in 0..MAX_FAILED_CHILDREN {
            breaker.schema_refused();
            breaker.send_timed_out(child(number), now);
        }
        assert!(breaker.outage().is_some());

        breaker.record_send(now);
        breaker.schema_refused();
        assert!(breaker.is_closed());
    }
}
