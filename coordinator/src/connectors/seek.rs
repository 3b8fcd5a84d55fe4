//! Looks for the remote task of a send that may have started, by the context that only that attempt has.

use a2a_client::{Client, Delivery};
use a2a_types::{ContextId, ListTasksRequest, TaskId};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(10);

/// The task, if it is listed now. An error says why this agent cannot be searched at all.
pub(super) async fn look_once(client: &Client, context: &ContextId) -> Result<Option<TaskId>, String> {
    let request = ListTasksRequest { context_id: Some(context.clone()), history_length: Some(0), ..Default::default() };
    match tokio::time::timeout(PATIENCE, client.list_tasks(&request)).await {
        // An agent that ignores the filter lists other people's tasks too.
        Ok(Ok(page)) => Ok(page.tasks.into_iter().find(|task| task.context_id == *context).map(|task| task.id)),
        Ok(Err(error)) if matches!(error.delivery(), Delivery::Refused | Delivery::Unreadable) => {
            Err(format!("the agent cannot list its tasks: {error}"))
        }
        Ok(Err(_)) | Err(_) => Ok(None),
    }
}
