//! The stock-keeping agent of `agent.py`, on the official Rust SDK.
//!
//! `agent.py` lists the requests that it understands.

use crate::PeerServer;
use crate::rust_sdk::{new_message, to_sdk_type};
use futures::stream::{self, BoxStream, StreamExt};
use sdk::{A2AError, StreamResponse};
use sdk_pb::proto::a2a_service_server::A2aServiceServer;
use sdk_server::agent_card::agent_card_router;
use sdk_server::jsonrpc::jsonrpc_router;
use sdk_server::rest::rest_router;
use sdk_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore, StaticAgentCard,
};
use serde_json::{Value, json};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::runtime::Runtime;

const MEDIA_TYPES: [&str; 2] = ["application/json", "text/plain"];
const FIRST_QUESTION: &str = "Which shelf?";
/// The reply to the first question is appended to this, so that the agent need not store it.
const SECOND_QUESTION: &str = "Which row? Shelf: ";

type EventStream = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct StockAgent;

impl AgentExecutor for StockAgent {
    fn execute(&self, context: ExecutorContext) -> EventStream {
        let message = json!(context.message);
        let part = &message["parts"][0];
        let request = parse_request(part);
        let mut events = vec![opening_event(&context)];

        let is_reply = message["taskId"].is_string() && !request.is_object();
        if is_reply {
            let reply = part["text"].as_str().unwrap_or_default();
            events.extend(events_after_reply(&context, reply));
            return to_stream(events);
        }
        match request["op"].as_str() {
            Some("greet") => {
                let greeting = new_message("ROLE_AGENT", json!({"text": "good day"}));
                return to_stream(vec![json!({"message": greeting})]);
            }
            Some("total") => {
                let prices = request["prices"].as_array().into_iter().flatten();
                let total: f64 = prices.filter_map(Value::as_f64).sum();
                let part = json!({"data": {"total": total, "metadata": message["metadata"]}});
                events.push(artifact_update(&context, part, Chunk::First));
                events.push(status_update(&context, "COMPLETED", None));
            }
            Some("spell") => {
                let word = request["word"].as_str().unwrap_or_default();
                for (index, letter) in word.chars().enumerate() {
                    let chunk = if index == 0 {
                        Chunk::First
                    } else {
                        Chunk::Appended
                    };
                    events.push(artifact_update(&context, json!({"text": letter}), chunk));
                }
                events.push(status_update(&context, "COMPLETED", None));
            }
            Some("ask") => {
                events.push(status_update(
                    &context,
                    "INPUT_REQUIRED",
                    Some(FIRST_QUESTION),
                ));
            }
            Some("wait") => return to_stream(events).chain(stream::pending()).boxed(),
            _ => return stream::iter([Err(A2AError::internal("the shelf is empty"))]).boxed(),
        }
        to_stream(events)
    }

    fn cancel(&self, context: ExecutorContext) -> EventStream {
        to_stream(vec![status_update(&context, "CANCELED", None)])
    }
}

/// The request in a part, which is data or JSON text. Any other part gives null.
fn parse_request(part: &Value) -> Value {
    let from_text = || part["text"].as_str()?.parse().ok();
    part.get("data")
        .cloned()
        .or_else(from_text)
        .unwrap_or_default()
}

/// The new task, or a status update if the message resumes a task that waited for input.
fn opening_event(context: &ExecutorContext) -> Value {
    let is_resumed = context
        .stored_task
        .as_ref()
        .is_some_and(|task| task.status.state == sdk::TaskState::InputRequired);
    if is_resumed {
        return status_update(context, "WORKING", None);
    }
    json!({"task": {
        "id": context.task_id,
        "contextId": context.context_id,
        "status": {"state": "TASK_STATE_WORKING"},
    }})
}

/// After the first reply the agent asks again. After the second it completes, with both replies.
fn events_after_reply(context: &ExecutorContext, reply: &str) -> Vec<Value> {
    let task = json!(context.stored_task);
    let last_question = task["status"]["message"]["parts"][0]["text"].as_str();
    match last_question.and_then(|question| question.strip_prefix(SECOND_QUESTION)) {
        None => {
            let question = format!("{SECOND_QUESTION}{reply}");
            vec![status_update(context, "INPUT_REQUIRED", Some(&question))]
        }
        Some(first_reply) => {
            let part = json!({"text": format!("{first_reply} {reply}")});
            vec![
                artifact_update(context, part, Chunk::First),
                status_update(context, "COMPLETED", None),
            ]
        }
    }
}

fn status_update(context: &ExecutorContext, state: &str, text: Option<&str>) -> Value {
    let message = text.map(|text| new_message("ROLE_AGENT", json!({"text": text})));
    json!({"statusUpdate": {
        "taskId": context.task_id,
        "contextId": context.context_id,
        "status": {"state": format!("TASK_STATE_{state}"), "message": message},
    }})
}

/// Whether an update starts the artifact, or adds to it.
#[derive(PartialEq)]
enum Chunk {
    First,
    Appended,
}

fn artifact_update(context: &ExecutorContext, part: Value, chunk: Chunk) -> Value {
    json!({"artifactUpdate": {
        "taskId": context.task_id,
        "contextId": context.context_id,
        "append": chunk == Chunk::Appended,
        "artifact": {"artifactId": "answer", "parts": [part]},
    }})
}

fn to_stream(events: Vec<Value>) -> EventStream {
    stream::iter(events)
        .map(|event| Ok(to_sdk_type(event)))
        .boxed()
}

/// The agent's own runtime. It shuts down without blocking, so it may be dropped in async code.
struct ShutdownOnDrop(Option<Runtime>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Serves the agent on loopback, on all three bindings.
pub(crate) fn start(streaming: bool) -> io::Result<PeerServer> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let card = card(address, streaming);
    let runtime = Runtime::new()?;
    runtime.spawn(async move {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        axum::serve(listener, router(card)).await
    });
    Ok(PeerServer {
        url: format!("http://{address}"),
        _stop_on_drop: Box::new(ShutdownOnDrop(Some(runtime))),
    })
}

fn interface(url: String, binding: &str) -> Value {
    json!({"url": url, "protocolBinding": binding, "protocolVersion": "1.0"})
}

fn card(address: SocketAddr, streaming: bool) -> sdk::AgentCard {
    to_sdk_type(json!({
        "name": "Stock",
        "description": "Keeps stock, on the Rust SDK",
        "version": "2.1.0",
        "supportedInterfaces": [
            interface(format!("http://{address}/rpc"), "JSONRPC"),
            interface(format!("http://{address}/rest"), "HTTP+JSON"),
            interface(address.to_string(), "GRPC"),
        ],
        "capabilities": {"streaming": streaming},
        "defaultInputModes": MEDIA_TYPES,
        "defaultOutputModes": MEDIA_TYPES,
        "skills": [
            {"id": "stock", "name": "Stock", "description": "Totals prices", "tags": ["test"]},
        ],
    }))
}

fn router(card: sdk::AgentCard) -> axum::Router {
    let handler = DefaultRequestHandler::new(StockAgent, InMemoryTaskStore::new())
        .with_capabilities(card.capabilities.clone())
        .with_default_input_modes(MEDIA_TYPES.map(String::from));
    let handler = Arc::new(handler);
    let grpc = A2aServiceServer::new(sdk_grpc::GrpcHandler::new(Arc::clone(&handler)));
    agent_card_router(Arc::new(StaticAgentCard::new(card)))
        .nest("/rpc", jsonrpc_router(Arc::clone(&handler)))
        .nest("/rest", rest_router(handler))
        .route_service("/lf.a2a.v1.A2AService/{method}", grpc)
}
