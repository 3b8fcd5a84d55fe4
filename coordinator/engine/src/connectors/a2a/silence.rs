//! Tells when an agent stops answering about a child, and when it answers again.

use crate::connectors::CallContext;
use muster_core::machine::Observation;
use std::time::{Duration, Instant};

/// Each is an event, so an agent that comes and goes gets this many reported at once, and further ones rarely.
const PROMPT_SILENCES: u8 = 10;
const BETWEEN_FURTHER_SILENCES: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Contact {
    is_silent: bool,
    silences: u8,
    last_report: Option<Instant>,
}

impl Contact {
    pub(crate) async fn lose(&mut self, witness: &impl CallContext, cause: String) {
        let is_recent = self
            .last_report
            .is_some_and(|time| time.elapsed() < BETWEEN_FURTHER_SILENCES);
        if self.is_silent || (self.silences >= PROMPT_SILENCES && is_recent) {
            return;
        }
        self.is_silent = true;
        self.silences = self.silences.saturating_add(1);
        self.last_report = Some(Instant::now());
        let (task, child) = witness.ids();
        tracing::warn!(%task, %child, ?cause, "cannot read a child's task; trying on");
        witness.report(vec![Observation::Silent(Some(cause))]).await;
    }

    /// What to report now that the agent has answered.
    pub(crate) fn regain(&mut self) -> Option<Observation> {
        std::mem::take(&mut self.is_silent).then_some(Observation::Silent(None))
    }
}
