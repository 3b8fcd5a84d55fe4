//! Follows a remote task by reading it again and again.

use super::NO_ANSWER;
use super::backoff::{
    FIRST_POLL_PAUSE, MAX_DRAFT_POLL_PAUSE, MAX_POLL_PAUSE, PollBackoff, pause_while_asking,
};
use super::draft::{relay_poll, relay_subscription};
use super::fetch::{ReadError, TaskReader};
use super::observations::{final_observation, has_ended, progress};
use super::silence::SilenceTracker;
use crate::connectors::{CallContext, DraftWriter};
use a2a_client::{CallError, Delivery};
use a2a_types::{ErrorKind, TaskId};
use muster_core::machine::Observation;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// JSON that is not valid A2A may come from a proxy, which is no reason to give up on the work. The
/// poller gives up only when it has got nothing else for this long.
const MALFORMED_REPLY_GRACE: Duration = Duration::from_secs(30);

pub(in crate::connectors) struct Poller<'a, C> {
    reader: TaskReader<'a>,
    context: &'a C,
    id: TaskId,
    backoff: PollBackoff<'a>,
    /// Whether the task was waiting for a person when it was last seen.
    is_asking: bool,
    last_seen_working: Instant,
    /// When the present run of malformed replies began.
    malformed_since: Option<Instant>,
    silence: SilenceTracker,
    /// Set while the polls are relayed as the attempt's draft.
    draft: Option<&'a DraftWriter>,
}

impl<'a, C: CallContext> Poller<'a, C> {
    pub(super) fn new(
        reader: TaskReader<'a>,
        context: &'a C,
        id: TaskId,
        backoff: PollBackoff<'a>,
        is_asking: bool,
    ) -> Self {
        Self {
            reader,
            context,
            id,
            backoff,
            is_asking,
            last_seen_working: Instant::now(),
            malformed_since: None,
            silence: SilenceTracker::default(),
            draft: None,
        }
    }

    /// Polls until the task has ended or is unreadable, and returns that last observation.
    pub(in crate::connectors) async fn run(mut self) -> Observation {
        if let Some(draft) = self.context.draft()
            && let Some(last) = Box::pin(self.poll_beside_subscription(draft)).await
        {
            return last;
        }
        self.draft = self.context.draft();
        loop {
            self.pause().await;
            if let Some(last) = self.poll_once().await {
                return last;
            }
        }
    }

    /// Polls for as long as a subscription supplies the draft, and once more when that ends.
    async fn poll_beside_subscription(&mut self, draft: &DraftWriter) -> Option<Observation> {
        let id = self.id.clone();
        let agent = self.backoff.agent;
        let mut subscription = pin!(relay_subscription(draft, self.reader.client, agent, id));
        loop {
            let is_subscribed = tokio::select! {
                () = self.pause() => true,
                () = &mut subscription => false,
            };
            let last = self.poll_once().await;
            if last.is_some() || !is_subscribed {
                return last;
            }
        }
    }

    /// Waits until the next poll is due, or until the agent pushes a notification.
    async fn pause(&mut self) {
        if !self.is_asking {
            self.last_seen_working = Instant::now();
        }
        let max_pause = if self.draft.is_some() && !self.is_asking {
            MAX_DRAFT_POLL_PAUSE
        } else {
            MAX_POLL_PAUSE.max(pause_while_asking(self.last_seen_working))
        };
        let pause = self.backoff.advance(max_pause, self.context.deadline());
        let agent = self.backoff.agent;
        if !agent.accepts_webhooks() {
            return sleep(pause).await;
        }
        let was_pushed = timeout(pause, self.context.wait_for_push()).await.is_ok();
        if was_pushed {
            agent.has_pushed.store(true, Relaxed);
            // Pushes come in bursts, and one read covers a whole burst.
            sleep(FIRST_POLL_PAUSE).await;
        }
    }

    /// Reads the task once, and reports what that shows. The last observation is returned instead.
    async fn poll_once(&mut self) -> Option<Observation> {
        let task = match self.reader.read(&self.id).await {
            Ok(task) => task,
            Err(ReadError::Failed(error)) => return self.handle_error(error).await,
            Err(ReadError::TimedOut) => {
                let cause = NO_ANSWER.into();
                self.silence.report_no_answer(self.context, cause).await;
                return None;
            }
        };
        self.malformed_since = None;
        if has_ended(&task) {
            return Some(final_observation(task));
        }
        if let Some(draft) = self.draft {
            Box::pin(relay_poll(draft, self.reader, &task)).await;
        }
        let observation = progress(&task, self.is_asking);
        self.is_asking = task.status.state.is_interrupted();
        self.report_answer(observation).await;
        None
    }

    /// Reports a failed read. It returns a last observation only if the task is unreadable, since
    /// the work may be going on whatever the error.
    async fn handle_error(&mut self, error: CallError) -> Option<Observation> {
        let malformed_since = self.malformed_since.take().unwrap_or_else(Instant::now);
        if error.kind() == Some(ErrorKind::TaskNotFound) {
            self.report_answer(Some(Observation::Missing)).await;
            return None;
        }
        // A web page is unreadable too, but is taken for a proxy's however long it lasts.
        if error.delivery() == Delivery::Unreadable && !error.is_page() {
            let is_tolerated =
                error.is_malformed() && malformed_since.elapsed() < MALFORMED_REPLY_GRACE;
            if !is_tolerated {
                return Some(Observation::Unreadable(error.to_string()));
            }
            self.malformed_since = Some(malformed_since);
        }
        let cause = error.to_string();
        self.silence.report_no_answer(self.context, cause).await;
        None
    }

    /// Reports what the agent answered and, if it had been silent, that it answers again.
    async fn report_answer(&mut self, observation: Option<Observation>) {
        let mut observations = Vec::from_iter(observation);
        if self.silence.is_silent() {
            self.silence.record_answer();
            observations.push(Observation::ContactError(None));
        }
        self.context.report(observations).await;
    }
}
