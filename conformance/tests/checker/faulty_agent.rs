//! A conforming agent behind a middleware that injects one [`Fault`].

use a2a_server::{Host, Job, Webhooks};
use a2a_types::{Method, Part};
use agent_card::{AgentCard, Binding, Extension, Skill};
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, request, response};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// How long an ordinary message takes. Tasks that end in the same millisecond have no order, so
/// this must not be zero.
const QUICK_TASK_TIME: Duration = Duration::from_millis(3);
const EXTENDED_CARD_NOT_CONFIGURED: i32 = -32007;

/// A request to the agent, as a fault's hooks see it.
#[derive(Clone)]
pub(crate) struct Call {
    /// The name of the A2A method, or `card` for a request for the card.
    pub method: String,
    pub headers: HeaderMap,
    /// Null if the body is not JSON.
    pub body: Value,
    /// How many calls this agent got before this one.
    pub number: usize,
}

impl Call {
    /// The value of a header, which is empty if there is none.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn set_header(&mut self, name: &'static str, value: &str) {
        self.headers.insert(name, value.parse().unwrap());
    }

    /// The message of a send in JSON-RPC.
    pub(crate) fn message(&self) -> &Value {
        &self.body["params"]["message"]
    }
}

/// How an agent misbehaves. Each fault is [`NO_FAULT`] with a field or two changed.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    /// The fault applies to the calls whose method starts with this. Empty means all calls.
    pub method_prefix: &'static str,
    /// Changes the card before the agent is built, so the agent follows the change.
    pub edit_card: fn(&mut AgentCard),
    pub edit_request: fn(&mut Call),
    /// Changes a whole reply or one event, given the call as the checker made it. Setting an event
    /// to null drops it. It is not called on gRPC.
    pub edit_reply: fn(&Call, &mut Value),
    /// Changes the reply's status and headers.
    pub edit_head: fn(&mut response::Parts),
    /// Whether a stream stays open after its last event.
    pub never_closes: bool,
    /// Whether a stream comes as its first event alone, in plain JSON.
    pub is_not_sse: bool,
    /// How long the message "slow" takes.
    pub slow_task_time: Duration,
}

pub(crate) const NO_FAULT: Fault = Fault {
    method_prefix: "",
    edit_card: |_| {},
    edit_request: |_| {},
    edit_reply: |_, _| {},
    edit_head: |_| {},
    never_closes: false,
    is_not_sse: false,
    slow_task_time: Duration::from_secs(600),
};

/// Serves an agent with this fault, and gives its origin. It speaks JSON-RPC, unless the fault
/// changes its card.
pub(crate) async fn serve(fault: Fault) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let mut card = card_with_all_capabilities(&origin);
    (fault.edit_card)(&mut card);

    let host = Host::new(move |job: Job| async move {
        let work_time = if job.message().text() == "slow" {
            fault.slow_task_time
        } else {
            QUICK_TASK_TIME
        };
        tokio::time::sleep(work_time).await;
        Ok(vec![Part::text("done")])
    });
    let host = host.with_webhooks(Webhooks::allowing(vec!["127.0.0.1".parse().unwrap()]));

    let call_count = Arc::new(AtomicUsize::new(0));
    let middleware = from_fn(move |request, next| {
        let call_number = call_count.fetch_add(1, SeqCst);
        inject_fault(fault, call_number, request, next)
    });
    let router = a2a_server::router(&card, host).layer(middleware);
    tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));
    origin
}

fn card_with_all_capabilities(origin: &str) -> AgentCard {
    let url = format!("{origin}/a2a");
    let mut card = AgentCard::new("Broken", "Is broken in one way", "1.0.0", &url);
    card.skills.push(Skill {
        id: "work".into(),
        name: "work".into(),
        description: "work".into(),
        tags: vec!["work".into()],
        ..Skill::default()
    });
    card.capabilities.push_notifications = true;
    card.capabilities.extended_agent_card = true;
    card.capabilities.extensions.push(Extension {
        uri: "urn:needed".into(),
        required: true,
        ..Extension::default()
    });
    card
}

/// Makes `binding` the card's only interface.
pub(crate) fn use_only(card: &mut AgentCard, binding: Binding) {
    let mut interfaces = card.clone().on_all_bindings(None).supported_interfaces;
    interfaces.retain(|interface| interface.protocol_binding == binding);
    card.supported_interfaces = interfaces;
}

/// The value of [`Call::method`] for a request on any binding.
fn method_name(head: &request::Parts, body: &Value) -> String {
    let path = head.uri.path();
    if path.ends_with(".json") {
        return "card".into();
    }
    let grpc_method = path.strip_prefix(a2a_types::grpc::SERVICE_PATH);
    let jsonrpc_method = body["method"].as_str();
    let rest_method = Method::match_path(path.trim_start_matches("/a2a"))
        .find(|(method, _)| method.accepts_verb(head.method.as_str()))
        .map(|(method, _)| method.name());
    let name = grpc_method.or(jsonrpc_method).or(rest_method);
    name.unwrap_or_default().into()
}

/// The middleware: it edits the request, passes it to the agent, and edits the response.
async fn inject_fault(fault: Fault, call_number: usize, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let mut bytes = to_bytes(body, usize::MAX).await.unwrap();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let call = Call {
        method: method_name(&head, &body),
        headers: head.headers.clone(),
        body,
        number: call_number,
    };
    let applies = call.method.starts_with(fault.method_prefix);
    let fault = if applies { fault } else { NO_FAULT };

    let mut edited = call.clone();
    (fault.edit_request)(&mut edited);
    if edited.body != call.body {
        bytes = edited.body.to_string().into();
    }
    head.headers = edited.headers;
    // The host has no authentication of its own, so this stands in for it.
    if call.method == "GetExtendedAgentCard" && !head.headers.contains_key("authorization") {
        return StatusCode::UNAUTHORIZED.into_response();
    }

    let response = next.run(Request::from_parts(head, bytes.into())).await;
    edit_response(fault, call, response).await
}

async fn edit_response(fault: Fault, call: Call, response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    // An edit may change the body's length.
    head.headers.remove("content-length");
    // The host sends none, and `card.last-modified` needs an agent that does.
    let last_modified = "Thu, 01 Jan 2026 00:00:00 GMT".parse().unwrap();
    head.headers.insert("last-modified", last_modified);
    let is_stream = head
        .headers
        .get("content-type")
        .is_some_and(|media_type| media_type == "text/event-stream");
    (fault.edit_head)(&mut head);

    if call.header("content-type") == "application/grpc" {
        return Response::from_parts(head, body);
    }
    if !is_stream {
        let bytes = to_bytes(body, usize::MAX).await.unwrap();
        let edited = edit_json(fault, &call, &bytes).unwrap_or_default();
        return Response::from_parts(head, edited.into());
    }

    let mut events = body.into_data_stream().filter_map(move |chunk| {
        let text = String::from_utf8(chunk.unwrap().into()).unwrap();
        let event = text
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .find_map(|data| edit_json(fault, &call, data.as_bytes()));
        std::future::ready(event)
    });
    if fault.is_not_sse {
        head.headers
            .insert("content-type", "application/json".parse().unwrap());
        return Response::from_parts(head, events.next().await.unwrap().into());
    }
    let frames =
        events.map(|event| Ok::<_, axum::Error>(Bytes::from(format!("data: {event}\n\n"))));
    let body = if fault.never_closes {
        Body::from_stream(frames.chain(stream::pending()))
    } else {
        Body::from_stream(frames)
    };
    Response::from_parts(head, body)
}

/// Applies the fault to a whole reply or one event. `None` if it is not JSON, or is to be dropped.
fn edit_json(fault: Fault, call: &Call, text: &[u8]) -> Option<String> {
    let mut json: Value = serde_json::from_slice(text).ok()?;
    // The host has no extended card, so this supplies one.
    if call.method == "GetExtendedAgentCard"
        && json["error"]["code"] == EXTENDED_CARD_NOT_CONFIGURED
    {
        let card = AgentCard::new("More", "Has more", "1.0.0", "https://more.example");
        json = json!({"jsonrpc": "2.0", "id": 1, "result": card});
    }
    (fault.edit_reply)(call, &mut json);
    (!json.is_null()).then(|| json.to_string())
}
