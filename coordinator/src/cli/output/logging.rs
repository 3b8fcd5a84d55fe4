//! The log, which goes to stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

pub(crate) fn start(format: LogFormat, usual: Level) {
    let asked = std::env::var("MUSTER_LOG")
        .ok()
        .filter(|name| !name.is_empty())
        .map(|name| name.parse());
    let level = asked.iter().flatten().copied().next().unwrap_or(usual);
    // Libraries' own traces can hold what goes over the wire, and so secrets. The exporter's warnings hold none.
    let ours = Targets::new().with_targets([
        ("muster", level),
        ("a2a_server", level),
        ("opentelemetry_sdk", level.min(Level::WARN)),
    ]);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
    tracing_subscriber::registry().with(ours).with(lines).init();
    if matches!(asked, Some(Err(_))) {
        tracing::warn!("MUSTER_LOG is passed over; set it to error, warn, info, debug or trace");
    }
}
