//! Whether a child has the tries and the time left for another attempt, and when that is due.
//!
//! Whether it is safe to repeat the work is a separate question, which `ending` answers.

use crate::machine::decide::Decider;
use crate::machine::decide::wording::WAIT_TOO_LONG;
use crate::machine::scope::ExpressionScope;
use crate::machine::{AttemptId, Outcome};
use crate::plan::{Budget, Retry};
use muster_base::{Moment, format_duration};
use serde_json::json;
use std::time::Duration;

/// How many lost or doubted attempts an idempotent child may repeat without using its `retry`.
pub(super) const FREE_DOUBTS: usize = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Keeps the backoff's factor within a `u32`.
const MAX_BACKOFF_DOUBLINGS: usize = 30;

/// What the retry policy needs to know of the attempt that is ending.
pub(super) struct RetryInput<'a> {
    pub outcome: Outcome,
    pub detail: &'a str,
    /// An outage ended it.
    pub is_excused: bool,
    /// The earliest time for a retry, such as the one in the agent's `Retry-After`.
    pub not_before: Moment,
}

pub(super) enum NextTry {
    At(Moment),
    Never {
        /// Why not, if the child still had tries and its user may wonder.
        reason: Option<String>,
    },
}

fn is_doubt(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Unknown | Outcome::Lost)
}

impl Decider<'_> {
    /// When the child may try again after the attempt `id`, which has no outcome yet.
    pub(super) fn next_try(&self, id: AttemptId, ended: &RetryInput<'_>) -> NextTry {
        let child = self.state.child(id.child);
        let retry = &self.call_of(id.child).retry;

        let outcomes = child
            .attempts
            .iter()
            .filter(|attempt| !attempt.is_excused)
            .filter_map(|attempt| attempt.outcome)
            .chain([ended.outcome]);
        let doubts = outcomes.clone().filter(|one| is_doubt(*one)).count();
        // Which of the plan's retries the next attempt would be, from 1.
        let retry_number = outcomes.count() - doubts.min(FREE_DOUBTS);

        let is_out_of_retries = !ended.is_excused && retry_number > retry.max;
        if ended.outcome == Outcome::Accepted || is_out_of_retries {
            return NextTry::Never { reason: None };
        }

        let is_free = ended.is_excused || (is_doubt(ended.outcome) && doubts <= FREE_DOUBTS);
        let time = if is_free {
            self.time_of_free_repeat(id, id.number - 1)
        } else if let Err(why) = self.check_retry_condition(id, retry, ended) {
            return NextTry::Never { reason: Some(why) };
        } else {
            self.now + self.backoff(id, retry, retry_number - 1)
        };
        let time = time.max(ended.not_before);
        if self.is_before_child_deadline(id, time) {
            return NextTry::At(time);
        }
        let reason = retry.delay.is_some().then(|| {
            let wait = format_duration(time.since(self.now));
            WAIT_TOO_LONG.join(&wait)
        });
        NextTry::Never { reason }
    }

    /// A goal's model gets one chance to correct an answer with invented numbers, however many
    /// tries it has used before.
    pub(super) fn next_try_after_invented_numbers(&self, id: AttemptId) -> NextTry {
        let attempts = &self.state.child(id.child).attempts;
        let has_had_its_chance = attempts
            .iter()
            .filter_map(|attempt| attempt.rejected_answer())
            .any(|answer| answer.passed_schema);
        if !has_had_its_chance && self.is_before_child_deadline(id, self.now) {
            NextTry::At(self.now)
        } else {
            NextTry::Never { reason: None }
        }
    }

    /// False if the child has no deadline yet, which it gets with its first attempt.
    pub(super) fn is_before_child_deadline(&self, id: AttemptId, time: Moment) -> bool {
        let deadline = self.state.child(id.child).deadline;
        deadline.is_some_and(|deadline| time < deadline)
    }

    /// Evaluates the `if` of `retry`. An error says why there is no retry.
    fn check_retry_condition(
        &self,
        id: AttemptId,
        retry: &Retry,
        ended: &RetryInput<'_>,
    ) -> Result<(), String> {
        let Some(condition) = &retry.condition else {
            return Ok(());
        };
        let error = json!({"outcome": ended.outcome, "detail": ended.detail});
        let child = self.state.child(id.child);
        let view = ExpressionScope::of_attempt(self.state, child, id.number).with_error(&error);
        match condition.evaluate_bool(&view, &Budget::default()) {
            Ok(true) => Ok(()),
            Ok(false) => Err("the `if` of `retry` is false".into()),
            Err(why) => Err(format!("the `if` of `retry` failed: {why}")),
        }
    }

    /// When to make a resend, or a retry that does not count against `retry`.
    ///
    /// The waits shorten towards the child's deadline, so that it keeps trying until then.
    pub(super) fn time_of_free_repeat(&self, id: AttemptId, earlier_waits: usize) -> Moment {
        let deadline = self.state.child(id.child).deadline;
        let time_left = deadline.map_or(Duration::MAX, |deadline| deadline.since(self.now));
        let longest_wait = FIRST_BACKOFF.max(time_left / 2);
        let wait = self.backoff(id, &Retry::default(), earlier_waits);
        self.now + wait.min(longest_wait)
    }

    /// Exponential backoff. Jitter shortens it by up to half, but never below the plan's `delay`.
    fn backoff(&self, id: AttemptId, retry: &Retry, earlier_waits: usize) -> Duration {
        let first = retry.delay.unwrap_or(FIRST_BACKOFF);
        let longest = retry.max_delay.unwrap_or(MAX_BACKOFF.max(first));
        let factor = 1 << earlier_waits.min(MAX_BACKOFF_DOUBLINGS);
        let full = first.saturating_mul(factor).min(longest);

        // The jitter is a hash of the ids, because the machine may not use randomness.
        let seed = [id.child.0, id.number, earlier_waits];
        let [random_byte, ..] = self.state.ids().derive("jitter", seed).0;
        let jittered = full * (256 + u32::from(random_byte)) / 512;
        jittered.max(retry.delay.unwrap_or_default())
    }
}
