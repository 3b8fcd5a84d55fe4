//! Asks a remote task to stop, and follows it to its end.

use super::backoff::{FIRST_POLL_PAUSE, MAX_POLL_PAUSE, next_retry_pause};
use super::calls::AttemptCalls;
use super::fetch::ReceivedVia;
use super::observations::{final_observation, has_ended};
use crate::connectors::{CallContext, REPEATABLE_CALL_TIMEOUT};
use a2a_client::{CallError, Delivery};
use a2a_types::{CancelTaskRequest, ErrorKind, Task, TaskId};
use muster_core::machine::Observation;
use tokio::time::{sleep, timeout};

impl<C: CallContext> AttemptCalls<'_, C> {
    /// Reports the agent's answer to the cancel, and returns how the task ended. A task that
    /// refuses the cancel is followed too.
    pub(super) async fn stop(&self, id: &TaskId) -> Observation {
        let answer = tokio::select! {
            answer = self.cancel_until_answered(id) => answer,
            // A cancel that hangs must not hide the end of the work.
            last = self.poll_until_ended(id, MAX_POLL_PAUSE) => return last,
        };
        if matches!(answer, Observation::Finished(..)) {
            return answer;
        }
        self.context.report(vec![answer]).await;
        self.poll_until_ended(id, FIRST_POLL_PAUSE).await
    }

    async fn cancel_until_answered(&self, id: &TaskId) -> Observation {
        let request = CancelTaskRequest { id: id.clone() };
        let mut pause = FIRST_POLL_PAUSE;
        loop {
            if let Some(answer) = self.cancel_once(&request).await {
                return answer;
            }
            sleep(pause).await;
            pause = next_retry_pause(pause);
        }
    }

    /// `None` if the cancel must be sent again.
    async fn cancel_once(&self, request: &CancelTaskRequest) -> Option<Observation> {
        let permit = self.agent.urgent_permits.acquire().await;
        let reply = timeout(REPEATABLE_CALL_TIMEOUT, self.client.cancel_task(request)).await;
        drop(permit);
        match reply.ok()? {
            Ok(task) => Some(self.handle_cancel_reply(task).await),
            Err(error) => classify_cancel_error(&error),
        }
    }

    async fn handle_cancel_reply(&self, mut task: Task) -> Observation {
        if !has_ended(&task) {
            return Observation::CancelTaken;
        }
        // The task may have completed before the cancel arrived, and then has an answer.
        let reader = self.reader();
        if reader.fill_in_answer(&mut task, ReceivedVia::Reply).await {
            final_observation(task)
        } else {
            Observation::CancelTaken
        }
    }
}

/// `None` if the error does not settle the cancel, which must then be sent again.
fn classify_cancel_error(error: &CallError) -> Option<Observation> {
    // Another replica of the agent may know the task, and a web page is a proxy's answer.
    if error.kind() == Some(ErrorKind::TaskNotFound) || error.is_page() {
        return None;
    }
    match error.delivery() {
        Delivery::Refused | Delivery::Threw => Some(Observation::CancelRefused(error.to_string())),
        Delivery::Unreadable => Some(Observation::CancelTaken),
        Delivery::NotStarted | Delivery::InDoubt => None,
    }
}
