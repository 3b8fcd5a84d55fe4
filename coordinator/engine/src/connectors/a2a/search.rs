//! Looks for the remote task of a send that may have started.

use super::observations::is_away;
use a2a_client::{Client, Delivery};
use a2a_types::{ListTasksRequest, Task, TaskId};
use muster_core::machine::Trail;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(10);
/// Lists run from the most recently updated, so in a shared context the task is near the top.
const MAX_PAGES: usize = 10;
/// Asked for by number, because some agents give no history otherwise. The first message is the one that counts.
const WHOLE_HISTORY: u32 = 1000;

pub(crate) enum Listing {
    Found(TaskId),
    NotListed,
    /// The agent answered with an error of its own.
    Threw(String),
    /// The request did not start, as the agent is down or busy.
    TurnedAway(String),
    /// The agent was not reached, and why.
    NoAnswer(String),
    /// This agent cannot be searched at all, and why.
    Impossible(String),
}

pub(crate) async fn look_once(client: &Client, trail: &Trail) -> Listing {
    let history_length = Some(if trail.message.is_some() {
        WHOLE_HISTORY
    } else {
        0
    });
    let mut request = ListTasksRequest {
        context_id: Some(trail.context.clone()),
        history_length,
        ..Default::default()
    };
    // An agent that ignores the filter lists other people's tasks too.
    let is_ours = |task: &Task| {
        task.context_id == trail.context
            && trail
                .message
                .as_ref()
                .is_none_or(|id| task.history.iter().any(|message| message.message_id == *id))
    };
    for _ in 0..MAX_PAGES {
        let page = match tokio::time::timeout(PATIENCE, client.list_tasks(&request)).await {
            Ok(Ok(page)) => page,
            Ok(Err(error)) if error.delivery() == Delivery::NotStarted => {
                return Listing::TurnedAway(error.to_string());
            }
            Ok(Err(error)) if is_away(&error) => return Listing::NoAnswer(error.to_string()),
            Ok(Err(error))
                if matches!(error.delivery(), Delivery::Refused | Delivery::Unreadable) =>
            {
                return Listing::Impossible(format!("the agent cannot list its tasks: {error}"));
            }
            Ok(Err(error)) => return Listing::Threw(error.to_string()),
            Err(_) => return Listing::NoAnswer("the agent does not answer".into()),
        };
        let found = page.tasks.into_iter().find(is_ours);
        if found.is_some() || page.next_page_token.is_empty() || trail.message.is_none() {
            return found.map_or(Listing::NotListed, |task| Listing::Found(task.id));
        }
        request.page_token = Some(page.next_page_token);
    }
    Listing::NotListed
}
