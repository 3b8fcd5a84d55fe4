//! The log, which goes to stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Starts the log at the level in `MUSTER_LOG`, or else at `default_level`.
pub(crate) fn start(format: LogFormat, default_level: Level) {
    let requested_level = match std::env::var("MUSTER_LOG") {
        Ok(name) if !name.is_empty() => name.parse(),
        _ => Ok(default_level),
    };
    let level = *requested_level.as_ref().unwrap_or(&default_level);

    // Libraries are left out, because their traces can hold what goes over the wire, including
    // secrets. The warnings of the OpenTelemetry exporter hold none.
    let targets = Targets::new().with_targets([
        ("muster", level),
        ("a2a_server", level),
        ("opentelemetry_sdk", level.min(Level::WARN)),
    ]);
    let writer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr);
    let writer = match format {
        LogFormat::Text => writer.boxed(),
        LogFormat::Json => writer
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(targets)
        .with(writer)
        .init();

    if requested_level.is_err() {
        tracing::warn!("MUSTER_LOG is ignored; set it to error, warn, info, debug or trace");
    }
}
