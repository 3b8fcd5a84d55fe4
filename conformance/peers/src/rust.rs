//! The agent of `agent.py` and the caller of `caller.py`, on the official Rust SDK.

use crate::Agent;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use sdk::{A2AError, StreamResponse};
use sdk_client::agent_card::AgentCardResolver;
use sdk_client::{A2AClientFactory, jsonrpc::JsonRpcTransportFactory, rest::RestTransportFactory};
use sdk_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore, StaticAgentCard,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::io;
use std::sync::Arc;
use tokio::runtime::Runtime;

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

fn typed<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("the SDK reads the JSON of the specification")
}

fn message(role: &str, part: Value) -> Value {
    json!({"messageId": sdk::new_message_id(), "role": role, "parts": [part]})
}

fn status(context: &ExecutorContext, state: &str, words: Option<&str>) -> Value {
    let status = json!({"state": format!("TASK_STATE_{state}"), "message": words.map(|text| message("ROLE_AGENT", json!({"text": text})))});
    json!({"statusUpdate": {"taskId": context.task_id, "contextId": context.context_id, "status": status}})
}

struct Stock;

impl AgentExecutor for Stock {
    fn execute(&self, context: ExecutorContext) -> Events {
        let sent = json!(context.message);
        let (part, enter) = (&sent["parts"][0], |state, words| {
            status(&context, state, words)
        });
        let give = |part: Value, append: bool| {
            let artifact = json!({"artifactId": "answer", "parts": [part]});
            json!({"artifactUpdate": {"taskId": context.task_id, "contextId": context.context_id, "append": append, "artifact": artifact}})
        };
        let order = part
            .get("data")
            .cloned()
            .or_else(|| part["text"].as_str()?.parse().ok())
            .unwrap_or_default();
        let task = json!({"id": context.task_id, "contextId": context.context_id, "status": {"state": "TASK_STATE_WORKING"}});
        let mut events = vec![if context
            .stored_task
            .as_ref()
            .is_some_and(|task| task.status.state == sdk::TaskState::InputRequired)
        {
            enter("WORKING", None)
        } else {
            json!({"task": task})
        }];
        match order["op"].as_str() {
            _ if sent["taskId"].is_string() && !order.is_object() => {
                // The first reply is carried in the second question.
                let asked =
                    json!(context.stored_task)["status"]["message"]["parts"][0]["text"].take();
                let (reply, asked) = (
                    part["text"].as_str().unwrap_or_default(),
                    asked.as_str().unwrap_or_default(),
                );
                events.extend(match asked.strip_prefix("Which row? Shelf: ") {
                    None => vec![enter(
                        "INPUT_REQUIRED",
                        Some(&format!("Which row? Shelf: {reply}")),
                    )],
                    Some(shelf) => {
                        vec![
                            give(json!({"text": format!("{shelf} {reply}")}), false),
                            enter("COMPLETED", None),
                        ]
                    }
                });
            }
            Some("greet") => {
                events =
                    vec![json!({"message": message("ROLE_AGENT", json!({"text": "good day"}))})]
            }
            Some("total") => {
                let total: f64 = order["prices"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_f64)
                    .sum();
                events.extend([
                    give(
                        json!({"data": {"total": total, "metadata": sent["metadata"]}}),
                        false,
                    ),
                    enter("COMPLETED", None),
                ]);
            }
            Some("spell") => {
                let letters = order["word"].as_str().unwrap_or_default().char_indices();
                events.extend(
                    letters
                        .map(|(at, letter)| give(json!({"text": letter}), at > 0))
                        .chain([enter("COMPLETED", None)]),
                );
            }
            Some("ask") => events.push(enter("INPUT_REQUIRED", Some("Which shelf?"))),
            Some("wait") => {
                return stream::iter([Ok(typed(events.remove(0)))])
                    .chain(stream::pending())
                    .boxed();
            }
            _ => return stream::iter([Err(A2AError::internal("the shelf is empty"))]).boxed(),
        }
        stream::iter(events).map(|event| Ok(typed(event))).boxed()
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        stream::iter([Ok(typed(status(&context, "CANCELED", None)))]).boxed()
    }
}

/// It stops with a runtime of its own, wherever it is dropped.
struct Running(Option<Runtime>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}

pub(crate) fn agent(streaming: bool) -> io::Result<Agent> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let (address, modes) = (listener.local_addr()?, ["application/json", "text/plain"]);
    let url = format!("http://{address}");
    let interface = |url: String, binding| json!({"url": url, "protocolBinding": binding, "protocolVersion": "1.0"});
    let card: sdk::AgentCard = typed(json!({
        "name": "Stock", "description": "Keeps stock, on the Rust SDK", "version": "2.1.0",
        "supportedInterfaces": [
            interface(format!("{url}/rpc"), "JSONRPC"), interface(format!("{url}/rest"), "HTTP+JSON"), interface(address.to_string(), "GRPC"),
        ],
        "capabilities": {"streaming": streaming}, "defaultInputModes": modes, "defaultOutputModes": modes,
        "skills": [{"id": "stock", "name": "Stock", "description": "Totals prices", "tags": ["test"]}],
    }));
    let runtime = Runtime::new()?;
    runtime.spawn(async move {
        let handler = DefaultRequestHandler::new(Stock, InMemoryTaskStore::new())
            .with_capabilities(card.capabilities.clone());
        let handler = Arc::new(handler.with_default_input_modes(modes.map(String::from)));
        let grpc = sdk_pb::proto::a2a_service_server::A2aServiceServer::new(
            sdk_grpc::GrpcHandler::new(Arc::clone(&handler)),
        );
        let router =
            sdk_server::agent_card::agent_card_router(Arc::new(StaticAgentCard::new(card)))
                .nest(
                    "/rpc",
                    sdk_server::jsonrpc::jsonrpc_router(Arc::clone(&handler)),
                )
                .nest("/rest", sdk_server::rest::rest_router(handler))
                .route_service("/lf.a2a.v1.A2AService/{method}", grpc);
        axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
    });
    Ok(Agent {
        url,
        _running: Box::new(Running(Some(runtime))),
    })
}

pub(crate) fn call(url: &str, binding: &str, quick: &Value, slow: &Value) -> io::Result<Value> {
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .map_err(io::Error::other)?;
    let calls = async {
        let mut card = AgentCardResolver::new(Some(http.clone()))
            .resolve(url)
            .await?;
        card.supported_interfaces
            .retain(|interface| interface.protocol_binding == binding);
        let factory = A2AClientFactory::builder()
            .no_defaults()
            .register(Arc::new(JsonRpcTransportFactory::new(Some(http.clone()))))
            .register(Arc::new(RestTransportFactory::new(Some(http))))
            .register(Arc::new(sdk_grpc::GrpcTransportFactory::default()));
        let client = factory.build().create_from_card(&card).await?;
        let request = |data: &Value, is_quick: bool| {
            typed(
                json!({"message": message("ROLE_USER", json!({"data": data})), "configuration": {"returnImmediately": !is_quick}}),
            )
        };
        let sent = json!(client.send_message(&request(quick, true)).await?)["task"].take();
        let streamed: Vec<_> = client
            .send_streaming_message(&request(quick, true))
            .await?
            .try_collect()
            .await?;
        let started = json!(client.send_message(&request(slow, false)).await?)["task"].take();
        Ok::<_, A2AError>(json!({
            "sent": sent,
            "streamed": streamed,
            "got": client.get_task(&typed(json!({"id": sent["id"]}))).await?,
            "listed": client.list_tasks(&typed(json!({"contextId": sent["contextId"]}))).await?,
            "canceled": client.cancel_task(&typed(json!({"id": started["id"]}))).await?,
            "missing": client.get_task(&typed(json!({"id": "none"}))).await.is_err_and(|error| error.code == -32001),
        }))
    };
    // The test that calls this may be on a runtime already.
    let outcome = std::thread::scope(|scope| {
        scope
            .spawn(|| Runtime::new()?.block_on(calls).map_err(io::Error::other))
            .join()
    });
    outcome.map_err(|_| io::Error::other("the caller panicked"))?
}
