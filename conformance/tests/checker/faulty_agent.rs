//! A sound agent behind a layer that breaks it in one way.

use a2a_server::{Host, Job, Webhooks};
use a2a_types::{Method, Part};
use agent_card::{AgentCard, Binding, Extension, Interface, Skill};
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, response};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Clone)]
pub(crate) struct Call {
    /// `card` for the card.
    pub method: String,
    pub headers: HeaderMap,
    /// Null if it is not JSON.
    pub body: Value,
    /// Counts all calls.
    pub number: usize,
}

impl Call {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    pub(crate) fn set_header(&mut self, name: &'static str, value: &str) {
        self.headers.insert(name, value.parse().unwrap());
    }

    pub(crate) fn message(&self) -> &Value {
        &self.body["params"]["message"]
    }
}

/// Each hook applies to the calls whose method starts with `on`.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub on: &'static str,
    pub card: fn(&mut AgentCard),
    pub request: fn(&mut Call),
    /// For a whole reply or one event, given the call as it was made. Null drops an event.
    pub reply: fn(&Call, &mut Value),
    pub head: fn(&mut response::Parts),
    /// What follows a stream's last event.
    pub never_closes: bool,
    /// A stream comes as its first event alone, in plain JSON.
    pub is_not_sse: bool,
    /// How long the slow message takes.
    pub slow_seconds: u64,
}

pub(crate) const SOUND: Fault = Fault {
    on: "",
    card: |_| {},
    request: |_| {},
    reply: |_, _| {},
    head: |_| {},
    never_closes: false,
    is_not_sse: false,
    slow_seconds: 600,
};

/// Serves it, on JSON-RPC unless its card is changed, and gives its origin.
pub(crate) async fn serve(fault: Fault) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let mut card = AgentCard::new(
        "Broken",
        "Is broken in one way",
        "1.0.0",
        &format!("{origin}/a2a"),
    );
    let words = || "work".to_owned();
    card.skills.push(Skill {
        id: words(),
        name: words(),
        description: words(),
        tags: vec![words()],
        ..Skill::default()
    });
    card.capabilities.push_notifications = true;
    card.capabilities.extended_agent_card = true;
    card.capabilities.extensions.push(Extension {
        uri: "urn:needed".into(),
        required: true,
        ..Extension::default()
    });
    (fault.card)(&mut card);
    let host = Host::new(move |job: Job| async move {
        // Tasks that end in the same millisecond have no order.
        let millis = if job.message().text() == "slow" {
            fault.slow_seconds * 1000
        } else {
            3
        };
        tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
        Ok(vec![Part::text("done")])
    });
    let host = host.with_webhooks(Webhooks::allowing(vec!["127.0.0.1".parse().unwrap()]));
    let count = Arc::new(AtomicUsize::new(0));
    let layer =
        from_fn(move |request, next| distort(fault, count.fetch_add(1, SeqCst), request, next));
    tokio::spawn(a2a_server::serve(
        listener,
        a2a_server::router(&card, host).layer(layer),
        std::future::pending(),
    ));
    origin
}

pub(crate) fn only(card: &mut AgentCard, binding: Binding) {
    let all = card.clone().on_all_bindings(None).supported_interfaces;
    card.supported_interfaces = all
        .into_iter()
        .filter(|one: &Interface| one.protocol_binding == binding)
        .collect();
}

async fn distort(fault: Fault, number: usize, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap();
    let (body, path): (Value, _) = (
        serde_json::from_slice(&bytes).unwrap_or_default(),
        head.uri.path(),
    );
    let by_route = Method::at_path(path.trim_start_matches("/a2a"))
        .find(|(method, _)| method.takes_verb(head.method.as_str()));
    let method = match path.strip_prefix(a2a_types::grpc::SERVICE_PATH) {
        _ if path.ends_with(".json") => "card",
        Some(name) => name,
        None => body["method"]
            .as_str()
            .or(by_route.map(|(method, _)| method.name()))
            .unwrap_or_default(),
    };
    let call = Call {
        method: method.into(),
        headers: head.headers.clone(),
        body,
        number,
    };
    let fault = if call.method.starts_with(fault.on) {
        fault
    } else {
        SOUND
    };
    let mut changed = call.clone();
    (fault.request)(&mut changed);
    let bytes = if changed.body == call.body {
        bytes
    } else {
        changed.body.to_string().into()
    };
    head.headers = changed.headers;
    if call.method == "GetExtendedAgentCard" && !head.headers.contains_key("authorization") {
        return StatusCode::UNAUTHORIZED.into_response();
    }

    let (mut head, body) = next
        .run(Request::from_parts(head, bytes.into()))
        .await
        .into_parts();
    head.headers.remove("content-length");
    head.headers.insert(
        "last-modified",
        "Thu, 01 Jan 2026 00:00:00 GMT".parse().unwrap(),
    );
    let is_stream = head
        .headers
        .get("content-type")
        .is_some_and(|kind| kind == "text/event-stream");
    let is_grpc = call.header("content-type") == "application/grpc";
    (fault.head)(&mut head);
    let change = move |text: &[u8]| {
        let mut json: Value = serde_json::from_slice(text).ok()?;
        if call.method == "GetExtendedAgentCard" && json["error"]["code"] == -32007 {
            json = json!({"jsonrpc": "2.0", "id": 1, "result": AgentCard::new("More", "Has more", "1.0.0", "https://more.example")});
        }
        (fault.reply)(&call, &mut json);
        (!json.is_null()).then(|| json.to_string())
    };
    if is_grpc {
        return Response::from_parts(head, body);
    } else if !is_stream {
        return Response::from_parts(
            head,
            change(&to_bytes(body, usize::MAX).await.unwrap())
                .unwrap_or_default()
                .into(),
        );
    }
    let mut events = body.into_data_stream().filter_map(move |chunk| {
        let text = String::from_utf8(chunk.unwrap().into()).unwrap();
        std::future::ready(
            text.lines()
                .find_map(|line| change(line.strip_prefix("data: ")?.as_bytes())),
        )
    });
    if fault.is_not_sse {
        head.headers
            .insert("content-type", "application/json".parse().unwrap());
        return Response::from_parts(head, events.next().await.unwrap().into());
    }
    let frames =
        events.map(|event| Ok::<_, axum::Error>(Bytes::from(format!("data: {event}\n\n"))));
    Response::from_parts(
        head,
        Body::from_stream(frames.chain(stream::pending().take(fault.never_closes.into()))),
    )
}
