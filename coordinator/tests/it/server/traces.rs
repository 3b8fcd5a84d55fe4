//! Spans, as a collector receives them.

use crate::support::harness::*;
use crate::support::mock::{Mock, hang};
use axum::Router;
use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post as on_post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use prost::Message;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

#[derive(Clone, Debug)]
struct Span {
    service: String,
    trace: String,
    id: String,
    parent: String,
    name: String,
    attributes: BTreeMap<String, String>,
}

pub(crate) struct Collector {
    url: String,
    received: Arc<Mutex<Vec<(HeaderMap, Span)>>>,
}

fn words(attributes: &[KeyValue]) -> BTreeMap<String, String> {
    let text = |pair: &KeyValue| match pair.value.clone().and_then(|any| any.value) {
        Some(any_value::Value::StringValue(text)) => text,
        other => format!("{other:?}"),
    };
    attributes
        .iter()
        .map(|pair| (pair.key.clone(), text(pair)))
        .collect()
}

impl Collector {
    pub(crate) fn new() -> Self {
        let received = Arc::<Mutex<Vec<_>>>::default();
        let own = Arc::clone(&received);
        let take = move |headers: HeaderMap, body: Bytes| async move {
            for batch in ExportTraceServiceRequest::decode(body)
                .unwrap()
                .resource_spans
            {
                let service = words(&batch.resource.unwrap().attributes)["service.name"].clone();
                for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                    let [trace, id, parent] =
                        [span.trace_id, span.span_id, span.parent_span_id].map(hex::encode);
                    let (service, attributes) = (service.clone(), words(&span.attributes));
                    own.lock().unwrap().push((
                        headers.clone(),
                        Span {
                            service,
                            trace,
                            id,
                            parent,
                            name: span.name,
                            attributes,
                        },
                    ));
                }
            }
        };
        Self {
            url: host(|_| Router::new().route("/v1/traces", on_post(take))),
            received,
        }
    }

    fn spans(&self) -> Vec<Span> {
        self.received
            .lock()
            .unwrap()
            .iter()
            .map(|(_, span)| span.clone())
            .collect()
    }

    #[track_caller]
    fn span(&self, is_it: impl Fn(&Span) -> bool) -> Span {
        eventually(|| self.spans().into_iter().find(&is_it))
    }

    /// All that it has received, as text.
    pub(crate) fn everything(&self) -> String {
        format!("{:?}", self.spans())
    }

    pub(crate) fn watching(&self, more: &[(&'static str, &str)]) -> Muster {
        let mut muster = Muster::new();
        let all = [("OTEL_EXPORTER_OTLP_ENDPOINT", self.url.as_str())]
            .into_iter()
            .chain(more.iter().copied());
        muster
            .env
            .extend(all.map(|(name, value)| (name, value.to_owned())));
        muster
    }
}

fn send_in_trace(server: &Server, flags: &str, params: Value) -> Value {
    let parent = format!("00-{TRACE}-{CALLER}-{flags}");
    let (_, body) = post(
        &format!("{}/a2a", server.url),
        &[("traceparent", &parent)],
        envelope("SendMessage", params),
    );
    body.parse::<Value>().unwrap()["result"]["task"].take()
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn one_trace_runs_from_the_caller_into_a_python_agent_and_through_a_kill() {
    let collector = Collector::new();
    // Nothing is sent before the kill, so the next owner must make up for all of it.
    let (mut muster, agent) = (
        collector.watching(&[("OTEL_BSP_SCHEDULE_DELAY", "600000")]),
        peers::traced(&collector.url).unwrap(),
    );
    muster.add_agent("stock", &agent.url);
    muster.add_plan(
        "p",
        "steps:
  before: { agent: stock, send: { op: total, prices: [4242] }, expect: any }
  during: { agent: stock, send: { op: ask }, expect: text, needs: before }
  after: { agent: stock, send: { op: greet }, expect: text, needs: during }",
    );
    let server = muster.serve("");
    let task = send_in_trace(&server, "01", message("m", json!({})));
    assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    drop(server);
    assert!(collector.spans().iter().all(|span| span.service == "stock"));

    muster.env.pop();
    muster.env.push(("OTEL_BSP_SCHEDULE_DELAY", "20".into()));
    let _server = muster.serve("");
    let id = task["id"].as_str().unwrap();
    muster.run(&format!("tasks reply {id} --text top"));
    muster
        .run(&format!("tasks reply {id} --text left"))
        .exits(0);

    let root = collector.span(|span| span.name == "invoke_workflow p");
    assert_eq!(
        [
            &*root.service,
            &root.trace,
            &root.parent,
            &root.attributes["muster.task.id"]
        ],
        ["muster", TRACE, CALLER, id]
    );
    for name in ["before", "during", "after"] {
        let step = collector.span(|span| span.name == format!("step {name}"));
        let attempt = collector.span(|span| span.parent == step.id);
        let served = collector.span(|span| span.parent == attempt.id && span.service == "stock");
        assert_eq!(
            [&step.parent, &step.trace, &attempt.trace, &served.trace],
            [&root.id, TRACE, TRACE, TRACE]
        );
        let said = [
            "gen_ai.operation.name",
            "gen_ai.agent.name",
            "openinference.span.kind",
        ]
        .map(|key| &attempt.attributes[key]);
        assert_eq!(said, ["invoke_agent", "stock", "AGENT"]);
    }
    // The SDK's own spans are beneath those.
    collector.span(|span| span.name.starts_with("a2a.server") && span.trace == TRACE);
    assert!(
        !format!(
            "{:?}",
            collector
                .spans()
                .iter()
                .map(|span| &span.attributes)
                .collect::<Vec<_>>()
        )
        .contains("prices")
    );
}

#[test]
fn payloads_are_traced_only_if_asked_for_and_the_standard_variables_hold() {
    let agent = Mock::answering();
    let traced = |env: &[(&'static str, &str)]| {
        let collector = Collector::new();
        let muster = collector.watching(env);
        muster.add_agent("a", &agent.url);
        muster
            .run_step("agent: a, send: hush, expect: any")
            .exits(0);
        collector.received.lock().unwrap().clone()
    };
    let plain = traced(&[
        ("OTEL_SERVICE_NAME", "desk"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=7"),
    ]);
    let names: Vec<_> = plain.iter().map(|(_, span)| span.name.as_str()).collect();
    assert_eq!(names, ["invoke_agent a", "step s", "invoke_workflow step"]);
    assert!(
        plain
            .iter()
            .all(|(headers, span)| headers["x-key"] == "7" && span.service == "desk")
    );
    assert!(!format!("{plain:?}").contains("hush"));
    let attempt = &plain[0].1;
    assert_eq!(
        agent.calls("Send")[0].headers["traceparent"],
        format!("00-{}-{}-01", attempt.trace, attempt.id)
    );

    let full = traced(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")]);
    let attributes = &full[0].1.attributes;
    assert!(
        attributes["gen_ai.input.messages"].contains("hush") && attributes["output.value"] == "1",
        "{attributes:?}"
    );

    for off in [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
    ] {
        assert!(traced(&[off]).is_empty(), "{off:?}");
    }
    assert!(
        agent.calls("Send").pop().unwrap().headers["traceparent"]
            .to_str()
            .unwrap()
            .ends_with("-00")
    );
    let grpc = Collector::new().watching(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]);
    assert_ne!(
        grpc.run("serve --listen 127.0.0.1:0")
            .stderr_has("http/protobuf")
            .code,
        0
    );
}

#[test]
fn a_model_has_a_span_with_the_model_that_answered_and_its_tokens() {
    let (collector, model) = (
        Collector::new(),
        crate::support::chat::Chat::saying(["Hello"]),
    );
    let muster = collector.watching(&[]);
    model.add_to(&muster, "m");
    muster.run_step("model: m, send: Hi").exits(0);
    let span = collector.span(|span| span.name == "chat small");
    let said = [
        "openinference.span.kind",
        "gen_ai.response.model",
        "gen_ai.usage.input_tokens",
    ]
    .map(|key| &span.attributes[key]);
    assert_eq!(said, ["LLM", "small-2026-01", "Some(IntValue(90))"]);
}

#[test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
fn a_tool_has_a_span_and_counts_in_usage() {
    let (collector, server) = (Collector::new(), peers::Sdk::JavaScript.tools().unwrap());
    let muster = collector.watching(&[]);
    muster
        .run(&format!("tools add t --url {}", server.url))
        .exits(0);
    muster
        .run_step("tool: t/add, send: { a: 1, b: 2 }")
        .exits(0);
    assert_eq!(
        collector
            .span(|span| span.name == "execute_tool add")
            .attributes["openinference.span.kind"],
        "TOOL"
    );
    assert_eq!(muster.run("usage --json").json()["rows"][0]["name"], "t");
}

#[test]
fn a_collector_that_never_answers_holds_up_no_task() {
    let exports = Arc::new(AtomicUsize::new(0));
    let own = Arc::clone(&exports);
    let stuck =
        host(|_| Router::new().fallback(async move || (own.fetch_add(1, Relaxed), hang()).1));
    let (mut muster, agent) = (Muster::new(), Mock::answering());
    // A queue of four, and an export that outlasts the test.
    let env = [
        ("OTEL_BSP_MAX_QUEUE_SIZE", "4"),
        ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
    ];
    muster
        .env
        .extend(env.map(|(name, value)| (name, value.to_owned())));
    muster.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", stuck));
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
    let server = muster.serve("");
    for number in 0..30 {
        let task = server.call("SendMessage", message(&format!("m{number}"), json!({})));
        assert_eq!(task["task"]["status"]["state"], "TASK_STATE_COMPLETED");
        until(|| exports.load(Relaxed) == 1);
    }
    server.process.signal("TERM");
    server.process.finish().exits(0);
}
