//! Whether, and when, an attempt is followed by another.

use crate::machine::decide::Decision;
use crate::machine::scope::View;
use crate::machine::{AttemptId, Outcome};
use crate::plan::{Budget, Retry};
use muster_base::{Moment, spell_duration};
use serde_json::json;
use std::time::Duration;

/// How many attempts that were lost or in doubt an idempotent child may follow up without using its `retry`.
pub(in crate::machine::decide) const FREE_DOUBTS: usize = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

/// How an attempt ended, as far as that bears on the next.
pub(in crate::machine::decide) struct Failure<'a> {
    pub outcome: Outcome,
    pub detail: &'a str,
    /// An outage ended it.
    pub is_excused: bool,
    pub not_before: Moment,
}

pub(in crate::machine::decide) enum NextTry {
    At(Moment),
    /// With the reason, if the child still had tries.
    Never(Option<String>),
}

fn is_doubt(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Unknown | Outcome::Lost)
}

impl Decision<'_> {
    /// It does not ask whether the work may be repeated.
    pub(in crate::machine::decide) fn next_try(
        &self,
        id: AttemptId,
        failure: &Failure<'_>,
    ) -> NextTry {
        let (child, retry) = (self.state.child(id.child), &self.work_of(id.child).1.retry);
        let earlier = child
            .attempts
            .iter()
            .filter(|attempt| !attempt.is_excused)
            .filter_map(|attempt| attempt.outcome);
        let outcomes: Vec<_> = earlier.chain([failure.outcome]).collect();
        let doubts = outcomes
            .iter()
            .filter(|outcome| is_doubt(**outcome))
            .count();
        let retries = outcomes.len() - doubts.min(FREE_DOUBTS);

        let is_free = failure.is_excused || (is_doubt(failure.outcome) && doubts <= FREE_DOUBTS);
        let time = if failure.outcome == Outcome::Accepted
            || (!failure.is_excused && retries > retry.max)
        {
            return NextTry::Never(None);
        } else if is_free {
            self.resend_time(id, id.number - 1)
        } else if let Err(why) = self.check_condition(id, retry, failure) {
            return NextTry::Never(Some(why));
        } else {
            self.now + self.backoff(id, retry, retries - 1)
        };
        let time = time.max(failure.not_before);
        if Some(time) < child.deadline {
            NextTry::At(time)
        } else {
            let wait = spell_duration(time.since(self.now));
            NextTry::Never(
                retry
                    .delay
                    .map(|_| format!("a wait of {wait} would pass the child's deadline")),
            )
        }
    }

    fn check_condition(
        &self,
        id: AttemptId,
        retry: &Retry,
        failure: &Failure<'_>,
    ) -> Result<(), String> {
        let Some(condition) = &retry.condition else {
            return Ok(());
        };
        let error = json!({"outcome": failure.outcome, "detail": failure.detail});
        let view =
            View::of_attempt(self.state, self.state.child(id.child), id.number).with_error(&error);
        match condition.holds(&view, &Budget::default()) {
            Ok(true) => Ok(()),
            Ok(false) => Err("the `if` of `retry` is false".into()),
            Err(why) => Err(format!("the `if` of `retry` failed: {why}")),
        }
    }

    /// When to send again at no cost to `retry`. The waits shorten towards the child's deadline, so that all of it is used.
    pub(in crate::machine::decide) fn resend_time(&self, id: AttemptId, round: usize) -> Moment {
        let left = self
            .state
            .child(id.child)
            .deadline
            .map_or(Duration::MAX, |deadline| deadline.since(self.now));
        self.now
            + self
                .backoff(id, &Retry::default(), round)
                .min(FIRST_BACKOFF.max(left / 2))
    }

    /// Doubles with each round, and is cut by up to half, though never below the plan's `delay`.
    /// The cut comes from the ids, which keeps the machine pure.
    fn backoff(&self, id: AttemptId, retry: &Retry, round: usize) -> Duration {
        let first = retry.delay.unwrap_or(FIRST_BACKOFF);
        let longest = retry.max_delay.unwrap_or(MAX_BACKOFF.max(first));
        let full = first.saturating_mul(1 << round.min(30)).min(longest);
        let jitter = self
            .state
            .derive("jitter", [id.child.0, id.number, round])
            .0[0];
        (full * (256 + u32::from(jitter)) / 512).max(retry.delay.unwrap_or_default())
    }
}
