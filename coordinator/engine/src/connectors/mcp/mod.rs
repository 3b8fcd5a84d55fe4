//! Calls a tool of an MCP server.

mod http;
mod incoming;
mod session;

pub use session::Session;

use super::CallContext;
use super::a2a::observations::{cut_send, send_through_gateway};
use super::clients::CallTarget;
use crate::registry::{Tool, Tools};
use a2a_types::Part;
use muster_core::machine::answer::Origin;
use muster_core::machine::{Answer, Finish, Observation, Obstacle, Outgoing};
use muster_core::plan::{Schema, json};
use rmcp::model::{CallToolRequestParams, CallToolResponse, ErrorCode};
use rmcp::service::ServiceError;
use serde_json::{Value, json};
use session::Fault;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

/// A program is stopped when it has had no call for this long.
const IDLE: Duration = Duration::from_secs(600);
/// Once a call is given up, its connection stays this long, so that the cancel can leave.
const PARTING: Duration = Duration::from_secs(2);

/// A running program, which all calls under one pin share.
#[derive(Default)]
pub(super) struct Shared(tokio::sync::Mutex<(Weak<Session>, Option<AbortOnDropHandle<()>>)>);

async fn keep(session: Arc<Session>, time: Duration) {
    tokio::time::sleep(time).await;
    drop(session);
}

/// Over HTTP each call has its own, with its own caller's credentials.
async fn session(way: &CallTarget, tools: &Tools) -> Result<Arc<Session>, Fault> {
    let open = async || {
        Session::open(tools, &way.lane.pin.endpoint, &way.lane.http, way.access())
            .await
            .map(Arc::new)
    };
    if tools.program.is_none() {
        return open().await;
    }
    let mut shared = way.lane.program.0.lock().await;
    let session = match shared
        .0
        .upgrade()
        .filter(|session| !session.service.is_transport_closed())
    {
        Some(running) => running,
        None => open().await?,
    };
    *shared = (
        Arc::downgrade(&session),
        Some(AbortOnDropHandle::new(tokio::spawn(keep(
            Arc::clone(&session),
            IDLE,
        )))),
    );
    Ok(session)
}

fn not_started(fault: Fault) -> Observation {
    let obstacle = match fault.status {
        Some((401 | 403, _)) => {
            let advice = "check the credentials that `muster agents show` names";
            return Observation::Refused(format!("{}; {advice}", fault.words));
        }
        Some((429, wait) | (503, wait @ Some(_))) => Obstacle::Busy(wait.unwrap_or_default()),
        _ if fault.is_away() => Obstacle::Unreachable,
        other => Obstacle::Other(other.and_then(|(_, wait)| wait).unwrap_or_default()),
    };
    Observation::NotStarted {
        detail: fault.words,
        obstacle,
    }
}

fn part(block: &Value) -> Option<Part> {
    let resource = block.get("resource").unwrap_or(block);
    let content = match (
        resource["text"].as_str(),
        resource.get("data").or(resource.get("blob")),
    ) {
        (Some(text), _) => return Some(Part::text(text)),
        (_, Some(bytes)) => ("raw", bytes),
        _ => ("url", resource.get("uri")?),
    };
    serde_json::from_value(json!({content.0: content.1, "mediaType": resource["mimeType"]})).ok()
}

fn finish(result: &Value, tool: &Tool) -> Finish {
    let mut parts: Vec<_> = result["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(part)
        .collect();
    // Blocks are whole, where the parts of an answer may be chunks.
    let text = parts
        .extract_if(.., |part| part.as_text().is_some())
        .filter_map(|part| part.as_text().map(str::to_owned));
    let text = text.reduce(|all, next| all + "\n" + &next);
    let data = result
        .get("structuredContent")
        .filter(|data| !data.is_null())
        .cloned()
        .map(json::normalised);
    if result["isError"] == true {
        return Finish::Failed(
            text.or(data.map(|data| data.to_string()))
                .unwrap_or("the tool failed, with no reason given".into()),
        );
    } else if data.as_ref().is_some_and(a2a_types::is_too_deep) {
        return Finish::Unreadable(format!(
            "the result nests more than {} levels deep",
            a2a_types::MAX_JSON_DEPTH
        ));
    } else if let Some(fault) = data
        .as_ref()
        .and_then(a2a_types::unreadable::describe_first_mark)
    {
        return Finish::Unreadable(format!("the result holds {fault}"));
    }
    let schema = tool
        .output
        .as_ref()
        .and_then(|schema| Schema::compile_published(schema).ok());
    match (schema, &data) {
        (Some(_), None) => {
            return Finish::Unreadable(
                "the tool has an output schema, and gave no structured content".into(),
            );
        }
        (Some(schema), Some(data)) if let Err(fault) = schema.check(data) => {
            return Finish::Unreadable(format!("the result fails the tool's own schema {fault}"));
        }
        _ => {}
    }
    let message = data
        .map(Part::data)
        .into_iter()
        .chain(text.map(Part::text))
        .chain(parts)
        .collect();
    Finish::Completed(Box::new(Answer {
        message,
        origin: Origin::Tool,
        ..Answer::default()
    }))
}

async fn failure(
    error: &ServiceError,
    session: &Session,
    witness: &impl CallContext,
) -> Observation {
    let fault = session.fault(error);
    match error {
        ServiceError::McpError(said) if said.code == incoming::UNREADABLE => {
            Observation::Finished(None, Finish::Unreadable(session.redact(&said.message)))
        }
        ServiceError::McpError(said) => {
            let is_refusal = [
                ErrorCode::INVALID_PARAMS,
                ErrorCode::METHOD_NOT_FOUND,
                ErrorCode::INVALID_REQUEST,
            ]
            .contains(&said.code);
            if is_refusal {
                Observation::Refused(fault.words)
            } else {
                Observation::Threw(fault.words)
            }
        }
        ServiceError::UnexpectedResponse
        | ServiceError::ResponseDecode { .. }
        | ServiceError::ResponseTooLarge { .. } => {
            Observation::Finished(None, Finish::Unreadable(fault.words))
        }
        _ if fault.was_unsent
            || matches!(fault.status, Some((401 | 403 | 429, _) | (503, Some(_)))) =>
        {
            not_started(fault)
        }
        _ if let Some((status @ 502..=504, _)) = fault.status => {
            send_through_gateway(status, fault.words, witness).await
        }
        _ => {
            cut_send(
                format!("the connection to the server ended: {}", fault.words),
                witness,
            )
            .await
        }
    }
}

pub(super) async fn call(
    way: &CallTarget,
    tools: &Tools,
    outgoing: &Outgoing,
    witness: &impl CallContext,
) -> Observation {
    let (name, message) = (
        outgoing.skill.clone().unwrap_or_default(),
        &outgoing.message,
    );
    let Some(arguments) = message
        .data()
        .filter(|data| data.is_object() && message.parts.len() == 1)
    else {
        return Observation::Refused("a tool's arguments are one map; give them in `send`".into());
    };
    // The schedule may not have seen a change yet.
    let ready = async {
        let session = session(way, tools).await?;
        let tool = session
            .tools()
            .await?
            .into_iter()
            .find(|tool| tool.name == name);
        witness.may_send().await;
        Ok((session, tool))
    };
    let (session, tool) = tokio::select! {
        biased;
        () = witness.called_off() => {
            let detail = "it was called off before it had left".into();
            return Observation::NotStarted { detail, obstacle: Obstacle::Other(Duration::ZERO) };
        }
        ready = ready => match ready {
            Ok(ready) => ready,
            Err(fault) => return not_started(fault),
        },
    };
    let Some(tool) = tool.filter(|tool| way.lane.card().is_some_and(|card| tool.is_on(card)))
    else {
        return Observation::ToolChanged(name);
    };
    let meta =
        json!({"traceparent": outgoing.traceparent, "muster/coordination": outgoing.coordination});
    let Ok(request) = serde_json::from_value::<CallToolRequestParams>(
        json!({"name": name, "arguments": arguments, "_meta": meta}),
    ) else {
        return Observation::Refused("the arguments cannot be sent".into());
    };
    // Dropping the call is what sends its cancel.
    let reply = tokio::select! {
        biased;
        reply = session.service.call_tool_once(request) => reply,
        () = witness.called_off() => {
            tokio::spawn(keep(Arc::clone(&session), PARTING));
            return Observation::InDoubt("the tool was asked to stop, and MCP does not say whether it did".into());
        }
    };
    match reply {
        Ok(CallToolResponse::Complete(result)) => {
            Observation::Finished(None, finish(&session.clean(&result), &tool))
        }
        Ok(CallToolResponse::InputRequired(_)) => {
            Observation::Threw("the tool asked for input, which Muster does not relay".into())
        }
        Ok(_) => Observation::InDoubt("the tool began a task, which Muster does not follow".into()),
        Err(error) => failure(&error, &session, witness).await,
    }
}
