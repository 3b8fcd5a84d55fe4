//! Sends spans by OTLP, as the standard `OTEL_*` variables say.

use muster_base::TaskId;
use muster_core::machine::Trace;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, TraceContextExt, TraceFlags, TraceId};
use opentelemetry::{Context, InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::{
    BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanProcessor,
};
use std::time::Duration;

/// The version of OpenTelemetry's semantic conventions that the spans follow.
const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.41.0";
/// A dead collector delays a shutdown by this much, and nothing else at all.
const LAST_EXPORT: Duration = Duration::from_secs(2);

pub struct Tracer {
    /// Its queue is bounded, and drops what does not fit.
    pub(super) processor: BatchSpanProcessor,
    pub(super) scope: InstrumentationScope,
    pub(super) has_payloads: bool,
    sampler: Box<dyn ShouldSample>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_lowercase())
        .filter(|value| !value.is_empty())
}

/// The one for traces wins over the one for all signals.
fn otlp_variable(name: &str) -> Option<(String, String)> {
    let names = [
        format!("OTEL_EXPORTER_OTLP_TRACES_{name}"),
        format!("OTEL_EXPORTER_OTLP_{name}"),
    ];
    names
        .into_iter()
        .find_map(|name| variable(&name).map(|value| (name, value)))
}

fn is_wanted() -> Result<bool, String> {
    let endpoint = otlp_variable("ENDPOINT");
    let is_named = variable("OTEL_TRACES_EXPORTER")
        .map(|names| names.split(',').any(|name| name.trim() == "otlp"));
    if variable("OTEL_SDK_DISABLED").is_some_and(|word| word == "true")
        || !is_named.unwrap_or(endpoint.is_some())
    {
        return Ok(false);
    }
    if let Some((name, _)) =
        endpoint.filter(|(_, url)| !url.starts_with("http://") && !url.starts_with("https://"))
    {
        return Err(format!(
            "{name} must be a URL, such as http://localhost:4318"
        ));
    }
    match otlp_variable("PROTOCOL").filter(|(_, protocol)| protocol != "http/protobuf") {
        Some((name, protocol)) => Err(format!(
            "{name} is `{protocol}`, and Muster sends traces by `http/protobuf`; set that, with the collector's \
             HTTP port, which is usually 4318"
        )),
        None => Ok(true),
    }
}

fn resource() -> Resource {
    let given = Resource::builder_empty()
        .with_detector(Box::new(EnvResourceDetector::new()))
        .build();
    let name = std::env::var("OTEL_SERVICE_NAME")
        .ok()
        .filter(|name| !name.is_empty());
    let name = name
        .map(Into::into)
        .or_else(|| given.get(&"service.name".into()))
        .unwrap_or_else(|| "muster".into());
    let version = given
        .get(&"service.version".into())
        .unwrap_or_else(|| env!("CARGO_PKG_VERSION").into());
    Resource::builder()
        .with_service_name(name)
        .with_attribute(KeyValue::new("service.version", version))
        .build()
}

impl Tracer {
    pub(super) fn from_env() -> Result<Option<Self>, String> {
        if !is_wanted()? {
            return Ok(None);
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .build();
        let exporter = exporter.map_err(|error| {
            format!("traces cannot be exported; check OTEL_EXPORTER_OTLP_*: {error}")
        })?;
        let mut processor = BatchSpanProcessor::builder(exporter).build();
        processor.set_resource(&resource());
        let scope = InstrumentationScope::builder("muster").with_version(env!("CARGO_PKG_VERSION"));
        let capture = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Ok(Some(Self {
            processor,
            scope: scope.with_schema_url(SCHEMA_URL).build(),
            has_payloads: capture
                .is_some_and(|word| ["true", "span_only", "span_and_event"].contains(&&*word)),
            sampler: Config::default().sampler,
        }))
    }

    /// The context for a new task to keep. It holds the sampler's decision, so that every later owner, and every
    /// child, follows the same one.
    pub fn sample(&self, task: TaskId, given: Option<Trace>) -> Option<Trace> {
        let trace = given.clone().unwrap_or_else(|| Trace::of_its_own(task));
        let (id, flags) = (
            TraceId::from(trace.id()),
            TraceFlags::default().with_sampled(trace.is_sampled()),
        );
        let parent = trace
            .parent()
            .map(|span| SpanContext::new(id, SpanId::from(span), flags, true, Default::default()));
        let parent = parent.map(|parent| Context::new().with_remote_span_context(parent));
        let decision = self
            .sampler
            .should_sample(parent.as_ref(), id, "", &SpanKind::Server, &[], &[])
            .decision;
        let is_sampled = decision == SamplingDecision::RecordAndSample;
        if is_sampled == trace.is_sampled() {
            given
        } else {
            Some(trace.sampled(is_sampled))
        }
    }

    /// Blocks while what is queued goes out.
    pub fn finish(&self) {
        let _ = self.processor.shutdown_with_timeout(LAST_EXPORT);
    }
}
