//! How long to pause between polls, and between repeats of a search or a cancel.

use crate::connectors::clients::AgentClient;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::Instant;

pub(super) const FIRST_POLL_PAUSE: Duration = Duration::from_millis(20);
/// The longest pause for a task that is working, at an agent that is not crowded and does not push.
pub(super) const MAX_POLL_PAUSE: Duration = Duration::from_secs(2);
/// The same, while the polls are what a caller's draft comes from.
pub(super) const MAX_DRAFT_POLL_PAUSE: Duration = Duration::from_millis(250);
const MAX_POLL_PAUSE_WITH_PUSHES: Duration = Duration::from_secs(15);
const MAX_POLL_PAUSE_WHILE_ASKING: Duration = Duration::from_secs(60);
/// Each polled child adds this to the longest pause of all the agent's children. However many there
/// are, their polls then settle at 500 a second or fewer.
const POLL_SPACING: Duration = Duration::from_millis(2);
/// No pause is shorter than the time for one poll of every child, divided by this.
const MIN_PAUSE_DIVISOR: u32 = 100;
/// An attempt gets a poll this long before it times out, however many children there are.
const LAST_POLL_MARGIN: Duration = Duration::from_secs(2);
/// The approach of that time-out shortens no pause to less than this.
const MIN_PAUSE_NEAR_DEADLINE: Duration = Duration::from_secs(1);

/// The pauses between one child's polls. They grow with each poll, and with the number of children
/// that are polled at the same agent. The child counts among those until this is dropped.
pub(super) struct PollBackoff<'a> {
    pub agent: &'a AgentClient,
    next_pause: Duration,
}

impl<'a> PollBackoff<'a> {
    pub(super) fn new(agent: &'a AgentClient, first_pause: Duration) -> Self {
        agent.polled_children.fetch_add(1, Relaxed);
        Self {
            agent,
            next_pause: first_pause,
        }
    }

    /// For work of unknown age, as after a restart, when many children start to poll at once. Each
    /// child's first poll comes after those of the children that started before it.
    pub(super) fn staggered(agent: &'a AgentClient) -> Self {
        Self::new(agent, FIRST_POLL_PAUSE + round_time(agent))
    }

    /// Returns the pause to take now, and lengthens the one after it.
    ///
    /// The pauses grow up to `usual_max`, or beyond if the agent is crowded or pushes. `deadline`
    /// is when the attempt times out.
    pub(super) fn advance(&mut self, usual_max: Duration, deadline: Option<Instant>) -> Duration {
        let round_time = round_time(self.agent);
        let pause = self.next_pause.max(round_time / MIN_PAUSE_DIVISOR);
        let is_crowded = round_time > MAX_POLL_PAUSE;
        let gets_pushes = self.agent.has_pushed.load(Relaxed) && self.agent.accepts_webhooks();

        let mut max_pause = usual_max.max(round_time);
        if gets_pushes {
            max_pause = max_pause.max(MAX_POLL_PAUSE_WITH_PUSHES);
        }
        let grown = if is_crowded || gets_pushes {
            pause * 4
        } else {
            pause * 3 / 2
        };
        self.next_pause = grown.min(max_pause);

        let time_left = deadline.and_then(|at| at.checked_duration_since(Instant::now()));
        let Some(time_left) = time_left else {
            return pause;
        };
        let until_last_poll = time_left.saturating_sub(LAST_POLL_MARGIN);
        pause.min(until_last_poll.max(MIN_PAUSE_NEAR_DEADLINE))
    }
}

impl Drop for PollBackoff<'_> {
    fn drop(&mut self) {
        self.agent.polled_children.fetch_sub(1, Relaxed);
    }
}

/// How long it takes to poll each of the agent's polled children once, at [`POLL_SPACING`].
fn round_time(agent: &AgentClient) -> Duration {
    POLL_SPACING * agent.polled_children.load(Relaxed)
}

/// The pause between reads of a task that has waited for a person since this time: a tenth of the
/// wait so far. Such reads only check whether the agent has gone on without an answer.
pub(super) fn pause_while_asking(since: Instant) -> Duration {
    MAX_POLL_PAUSE_WHILE_ASKING.min(since.elapsed() / 10)
}

/// The pause after this one, between repeats of a search or a cancel.
pub(super) fn next_retry_pause(pause: Duration) -> Duration {
    MAX_POLL_PAUSE.min(pause * 2)
}
