//! One agent's circuit breaker. It holds sends while the agent is down, and reads no clock.
//!
//! A failed send does not open it, since the cause may be in that one message. It starts a check with a harmless read.
//!
//! | State      | Sends           | It is left when                                                             |
//! |------------|-----------------|-----------------------------------------------------------------------------|
//! | `Closed`   | go              | a send is refused or cut, or gets a gateway's error; or several time out    |
//! | `Checking` | wait            | the read is answered, or fails                                              |
//! | `Open`     | are held        | a read is answered; or reads have failed for so long that a send is tried   |
//! | `HalfOpen` | go one by one   | a send is answered, or a read fails. It is for an agent that only serves reads |

use muster_base::TaskId;
use muster_core::machine::ChildNo;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// So many different children's sends must fail, with none answered between, to open it while reads are answered.
const FAILURES_TO_OPEN: usize = 5;
const AFTER_FAILED_TRIAL: Duration = Duration::from_secs(4);
/// A trial that is still open after this may only be slow, so another goes beside it.
const AFTER_OPEN_TRIAL: Duration = Duration::from_secs(30);

/// Some agents take sends, and fail every read. So a send is tried after this long, and then ever more rarely.
const FIRST_TRIAL_WHILE_OPEN: Duration = Duration::from_mins(2);
const RAREST_TRIAL_WHILE_OPEN: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Closed,
    Checking,
    Open,
    HalfOpen {
        next_trial: Instant,
    },
}

#[derive(Default)]
pub(crate) struct Breaker {
    state: State,
    /// Since when it has not been closed, and why.
    trouble: Option<(Instant, String)>,
    failures: HashSet<(TaskId, ChildNo)>,
    last_trial: Option<Instant>,
    /// Nothing at all has been seen of the agent until this is set.
    has_news: bool,
    /// The agent has taken on work since this process began.
    has_worked: bool,
}

impl Breaker {
    pub(crate) fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    pub(crate) fn is_checking(&self) -> bool {
        self.state == State::Checking
    }

    /// Since when the agent has been down, and why.
    pub(crate) fn outage(&self) -> Option<(Instant, &str)> {
        self.trouble().filter(|_| !self.is_checking())
    }

    /// The same, also while that is being checked.
    pub(crate) fn trouble(&self) -> Option<(Instant, &str)> {
        self.trouble
            .as_ref()
            .map(|(since, cause)| (*since, cause.as_str()))
    }

    /// When a send may next go. `None` if that takes an answered read.
    pub(crate) fn next_send(&self, now: Instant) -> Option<Instant> {
        match self.state {
            State::Closed => Some(now),
            State::HalfOpen { next_trial } => Some(next_trial),
            State::Checking | State::Open => None,
        }
    }

    pub(crate) fn note_send(&mut self, now: Instant) {
        if let State::HalfOpen { next_trial } = &mut self.state {
            *next_trial = now + AFTER_OPEN_TRIAL;
            self.last_trial = Some(now);
        }
    }

    /// A send's connection was cut.
    pub(crate) fn suspect(&mut self, cause: &str, now: Instant) {
        if self.is_closed() {
            self.enter(State::Checking, cause, now);
        }
    }

    /// A send was refused a connection, or got a gateway's error.
    pub(crate) fn failed(&mut self, child: (TaskId, ChildNo), cause: &str, now: Instant) {
        self.count(child, now);
        self.suspect(cause, now);
    }

    /// A send has reached its time-out with no answer.
    pub(crate) fn timed_out(&mut self, child: (TaskId, ChildNo), now: Instant) {
        self.count(child, now);
        if self.is_closed() && self.failures.len() == FAILURES_TO_OPEN {
            let cause =
                format!("its last {FAILURES_TO_OPEN} sends failed or timed out with no answer");
            self.enter(
                State::HalfOpen {
                    next_trial: now + AFTER_FAILED_TRIAL,
                },
                &cause,
                now,
            );
        }
    }

    pub(crate) fn has_worked(&self) -> bool {
        self.has_worked
    }

    /// The agent has answered a send with a task or a result.
    pub(crate) fn took_work(&mut self) {
        self.has_worked = true;
        self.answered();
    }

    /// The agent has answered a send, if only with an error.
    pub(crate) fn answered(&mut self) {
        self.has_news = true;
        self.failures.clear();
        if matches!(self.state, State::HalfOpen { .. }) || self.last_trial.is_some() {
            self.close();
        }
    }

    pub(crate) fn probed(&mut self, outcome: Result<(), String>, now: Instant) {
        match (self.state, outcome) {
            (State::Closed, _) | (State::HalfOpen { .. }, Ok(())) => {}
            (_, Err(cause)) if self.is_trial_due(now) => {
                self.enter(State::HalfOpen { next_trial: now }, &cause, now)
            }
            (_, Err(cause)) => self.enter(State::Open, &cause, now),
            (State::Checking, Ok(())) if self.failures.len() == FAILURES_TO_OPEN => {
                self.state = State::HalfOpen { next_trial: now };
            }
            (State::Checking, Ok(())) => (self.state, self.trouble) = (State::Closed, None),
            (State::Open, Ok(())) => self.close(),
        }
    }

    /// Takes up what a task's last owner knew, unless this process knows better.
    pub(crate) fn inherit_outage(&mut self, cause: &str, now: Instant) {
        if !self.has_news {
            self.enter(State::Open, cause, now);
        }
    }

    pub(crate) fn close(&mut self) {
        *self = Self {
            has_news: true,
            has_worked: self.has_worked,
            ..Self::default()
        };
    }

    /// Whether a send should be tried although reads fail.
    fn is_trial_due(&self, now: Instant) -> bool {
        let Some((since, _)) = self.trouble() else {
            return false;
        };
        let last = self.last_trial.unwrap_or(since);
        now >= last + (last - since).clamp(FIRST_TRIAL_WHILE_OPEN, RAREST_TRIAL_WHILE_OPEN)
    }

    fn enter(&mut self, state: State, cause: &str, now: Instant) {
        let since = self.trouble.as_ref().map_or(now, |(since, _)| *since);
        self.trouble = Some((since, cause.to_owned()));
        self.state = state;
        self.has_news = true;
    }

    fn count(&mut self, child: (TaskId, ChildNo), now: Instant) {
        if self.failures.len() < FAILURES_TO_OPEN {
            self.failures.insert(child);
        }
        if let State::HalfOpen { next_trial } = &mut self.state {
            *next_trial = (now + AFTER_FAILED_TRIAL).min(*next_trial);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn child(number: usize) -> (TaskId, ChildNo) {
        (TaskId(uuid::Uuid::nil()), ChildNo(number))
    }

    #[test]
    fn one_failure_stops_all_sends_and_a_read_decides_whether_the_agent_is_down() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        breaker.failed(child(0), "HTTP 502", now);
        assert_eq!((breaker.next_send(now), breaker.outage()), (None, None));
        breaker.probed(Ok(()), now);
        assert!(breaker.is_closed());

        breaker.failed(child(0), "HTTP 502", now);
        breaker.probed(Err("refused".into()), now + Duration::from_secs(1));
        breaker.answered();
        assert_eq!(
            (breaker.next_send(now), breaker.outage()),
            (None, Some((now, "refused")))
        );
        breaker.probed(Ok(()), now);
        assert!(breaker.is_closed());
    }

    #[test]
    fn only_the_time_outs_of_several_children_in_a_row_open_it_and_only_an_answered_send_closes_it()
    {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        (0..20).for_each(|_| breaker.timed_out(child(0), now));
        (1..4).for_each(|number| breaker.timed_out(child(number), now));
        breaker.answered();
        (4..8).for_each(|number| breaker.timed_out(child(number), now));
        assert!(breaker.is_closed());

        breaker.timed_out(child(8), now);
        breaker.probed(Ok(()), now);
        assert_eq!(breaker.next_send(now), Some(now + AFTER_FAILED_TRIAL));
        breaker.note_send(now);
        assert_eq!(
            (breaker.next_send(now), breaker.outage().is_some()),
            (Some(now + AFTER_OPEN_TRIAL), true)
        );
        breaker.answered();
        assert!(breaker.is_closed());
    }

    #[test]
    fn an_agent_that_fails_every_read_gets_rare_trials_and_one_that_is_answered_closes_it() {
        let (mut breaker, start) = (Breaker::default(), Instant::now());
        breaker.failed(child(0), "refused", start);
        let mut trials = Vec::new();
        for second in 0..30 * 60 {
            let now = start + Duration::from_secs(second);
            breaker.probed(Err("HTTP 502".into()), now);
            if breaker.next_send(now) == Some(now) {
                breaker.note_send(now);
                trials.push(second / 60);
            }
        }
        assert_eq!(trials, [2, 4, 8, 16, 26]);
        breaker.answered();
        assert!(breaker.is_closed());
    }

    #[test]
    fn sends_that_keep_failing_while_reads_are_answered_go_one_at_a_time() {
        let (mut breaker, now) = (Breaker::default(), Instant::now());
        for number in 0..FAILURES_TO_OPEN {
            assert!(breaker.is_closed());
            breaker.failed(child(number), "HTTP 503", now);
            breaker.probed(Ok(()), now);
        }
        breaker.note_send(now);
        breaker.failed(child(9), "HTTP 503", now);
        assert_eq!(breaker.next_send(now), Some(now + AFTER_FAILED_TRIAL));
    }
}
