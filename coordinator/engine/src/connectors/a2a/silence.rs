//! Tracks whether an agent answers reads about one child, so that each silence is reported once.

use crate::connectors::CallContext;
use muster_core::machine::Observation;
use std::time::{Duration, Instant};

/// Each reported silence is an event in the ledger. So of an agent that comes and goes, only this
/// many are reported promptly, and the rest at most once in each [`THROTTLED_INTERVAL`].
const MAX_PROMPT_REPORTS: u8 = 10;
const THROTTLED_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct SilenceTracker {
    is_silent: bool,
    report_count: u8,
    last_report: Option<Instant>,
}

impl SilenceTracker {
    /// Whether a silence has been reported, and the agent has not answered since.
    pub(super) fn is_silent(&self) -> bool {
        self.is_silent
    }

    /// Reports that the agent does not answer, unless the machine knows that or reports are being
    /// throttled.
    pub(super) async fn report_no_answer(&mut self, context: &impl CallContext, cause: String) {
        let has_reported_recently = self
            .last_report
            .is_some_and(|time| time.elapsed() < THROTTLED_INTERVAL);
        let is_throttled = self.report_count >= MAX_PROMPT_REPORTS && has_reported_recently;
        if self.is_silent || is_throttled {
            return;
        }
        self.is_silent = true;
        self.report_count = self.report_count.saturating_add(1);
        self.last_report = Some(Instant::now());
        let (task, child) = context.log_ids();
        tracing::warn!(%task, %child, ?cause, "cannot read a child's task; trying on");
        context
            .report(vec![Observation::ContactError(Some(cause))])
            .await;
    }

    /// Ends the silence. The caller reports that, as `Observation::ContactError(None)`.
    pub(super) fn record_answer(&mut self) {
        self.is_silent = false;
    }
}
