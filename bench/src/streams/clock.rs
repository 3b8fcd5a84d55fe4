//! The clock that the stub agent and the callers share. A time is the span since its first reading.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(super) fn now() -> Duration {
    START.elapsed()
}

/// The same time, as Tokio's timers take it.
pub(super) fn instant(time: Duration) -> tokio::time::Instant {
    (*START + time).into()
}

pub(super) async fn sleep_until(time: Duration) {
    tokio::time::sleep_until(instant(time)).await;
}
