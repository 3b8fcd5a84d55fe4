//! Sets up the export of spans by OTLP, as the standard `OTEL_*` variables say.

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanProcessor};

/// `None` if the environment does not ask for traces.
pub(super) fn processor_from_env() -> Result<Option<BatchSpanProcessor>, String> {
    if !is_enabled() {
        return Ok(None);
    }
    check_settings()?;
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .build()
        .map_err(|why| format!("traces cannot be exported; check OTEL_EXPORTER_OTLP_*: {why}"))?;
    let mut processor = BatchSpanProcessor::builder(exporter).build();
    processor.set_resource(&resource());
    Ok(Some(processor))
}

/// Whether spans are to hold what was sent and answered.
pub(super) fn captures_payloads() -> bool {
    let capture = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
    matches!(
        capture.as_deref(),
        Some("true" | "span_only" | "span_and_event")
    )
}

fn is_enabled() -> bool {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") {
        return false;
    }
    match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|name| name.trim() == "otlp"),
        None => OtlpSetting::read("ENDPOINT").is_some(),
    }
}

fn check_settings() -> Result<(), String> {
    if let Some(OtlpSetting { name, value: url }) = OtlpSetting::read("ENDPOINT")
        && !url.starts_with("http://")
        && !url.starts_with("https://")
    {
        return Err(format!(
            "{name} must be a URL, such as http://localhost:4318"
        ));
    }
    if let Some(OtlpSetting { name, value }) = OtlpSetting::read("PROTOCOL")
        && value != "http/protobuf"
    {
        return Err(format!(
            "{name} is `{value}`, and Muster sends traces by `http/protobuf`; set that, with the \
             collector's HTTP port, which is usually 4318"
        ));
    }
    Ok(())
}

/// Describes this process. The environment may override the service's name and version.
fn resource() -> Resource {
    let from_env = Resource::builder_empty()
        .with_detector(Box::new(EnvResourceDetector::new()))
        .build();
    let attribute = |key: &'static str, default: &'static str| {
        from_env.get(&key.into()).unwrap_or_else(|| default.into())
    };
    let name = match std::env::var("OTEL_SERVICE_NAME") {
        Ok(name) if !name.is_empty() => name.into(),
        _ => attribute("service.name", "muster"),
    };
    let version = attribute("service.version", env!("CARGO_PKG_VERSION"));
    Resource::builder()
        .with_service_name(name)
        .with_attribute(KeyValue::new("service.version", version))
        .build()
}

/// One of the exporter's settings, with the name of the variable that it came from.
struct OtlpSetting {
    name: String,
    value: String,
}

impl OtlpSetting {
    /// The variable for traces wins over the one for all signals.
    fn read(suffix: &str) -> Option<Self> {
        let names = [
            format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"),
            format!("OTEL_EXPORTER_OTLP_{suffix}"),
        ];
        names.into_iter().find_map(|name| {
            let value = variable(&name)?;
            Some(Self { name, value })
        })
    }
}

/// A variable's value, trimmed and in lower case. `None` if it is not set, or is blank.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_lowercase();
    (!value.is_empty()).then_some(value)
}
