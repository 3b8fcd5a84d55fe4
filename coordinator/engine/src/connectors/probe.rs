//! Finds out whether an agent, a model or a tool's server is there, with a read that changes nothing.

use super::Session;
use super::a2a::fetch::REPEATABLE_TIMEOUT;
use super::a2a::observations::is_away;
use super::clients::AgentClient;
use crate::registry::Provider;
use a2a_client::{CallError, Client, Credentials};
use a2a_types::{Dialect, GetTaskRequest, ListTasksRequest};

/// No task has this id. A card is not asked for, since a gateway may serve that while the agent is down.
const NO_TASK: &str = "00000000-0000-4000-8000-000000000000";

/// An error says why it counts as down. Any answer of its own shows that it is there, a refusal too.
pub(crate) async fn probe(lane: &AgentClient) -> Result<(), String> {
    let read = async {
        match (&lane.pin.provider, &lane.client) {
            (Some(Provider::Tools(tools)), _) => {
                let opened =
                    Session::open(tools, &lane.pin.endpoint, &lane.http, &lane.access).await;
                opened
                    .err()
                    .filter(|fault| fault.is_away())
                    .map(|fault| fault.words)
            }
            (Some(Provider::Model(_)), _) => list_models(lane)
                .await
                .err()
                .filter(is_away)
                .map(|why| why.to_string()),
            (None, Ok(client)) => read_a_task(client, lane.pin.dialect())
                .await
                .err()
                .filter(is_away)
                .map(|why| why.to_string()),
            // Its sends fail with the reason.
            (None, Err(_)) => None,
        }
    };
    let failure = tokio::time::timeout(REPEATABLE_TIMEOUT, read).await;
    failure
        .unwrap_or_else(|_| Some("it does not answer".into()))
        .map_or(Ok(()), Err)
}

async fn read_a_task(client: &Client, dialect: Dialect) -> Result<(), CallError> {
    match client
        .get_task(&GetTaskRequest {
            id: NO_TASK.into(),
            history_length: Some(0),
        })
        .await
    {
        // A gateway says the same of an agent that throws at an unknown id. A2A 0.3 has no other read to try.
        Err(error) if error.is_gateway_error() && dialect != Dialect::JsonRpcV03 => {
            let request = ListTasksRequest {
                context_id: Some(NO_TASK.into()),
                ..Default::default()
            };
            client.list_tasks(&request).await.map(drop)
        }
        other => other.map(drop),
    }
}

async fn list_models(lane: &AgentClient) -> Result<(), CallError> {
    // The endpoint ends in `chat/completions`.
    let mut url = lane
        .pin
        .endpoint
        .join("../models")
        .unwrap_or_else(|_| lane.pin.endpoint.clone());
    url.set_query(lane.pin.endpoint.query());
    let proof = lane.access.present(&url).await?;
    let (client, url, headers) = lane.http.prepare_request(&url, &proof)?;
    let status = client.get(url).headers(headers).send().await?.status();
    let detail = status.canonical_reason().unwrap_or_default().to_owned();
    if status.is_success() {
        Ok(())
    } else {
        Err(CallError::Status {
            status: status.as_u16(),
            detail,
        })
    }
}
