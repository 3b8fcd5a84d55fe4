//! The pauses between tries at a webhook, whether it is a caller's or the approvers'.

use std::time::Duration;

/// A pause that doubles with each failure in a row.
pub(crate) struct WebhookBackoff {
    pub first: Duration,
    pub longest: Duration,
}

impl WebhookBackoff {
    /// The pause after a failure that follows `earlier_failures` others.
    pub(crate) fn pause(&self, earlier_failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(earlier_failures);
        self.first.saturating_mul(factor).min(self.longest)
    }
}
