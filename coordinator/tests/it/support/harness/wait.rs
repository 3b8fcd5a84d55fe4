//! Waiting for a condition.

use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const DEFAULT_TIMEOUT_SECONDS: u64 = 120;

/// How long a test waits for a condition. `MUSTER_TEST_PATIENCE` sets it, in seconds.
///
/// It only turns a hang into a failure: no test relies on it to pass.
pub(crate) fn wait_timeout() -> Duration {
    let seconds = match std::env::var("MUSTER_TEST_PATIENCE") {
        Ok(seconds) => seconds.parse().unwrap(),
        Err(_) => DEFAULT_TIMEOUT_SECONDS,
    };
    Duration::from_secs(seconds)
}

/// How long a test waits for a process to end, or for an HTTP response to make progress.
pub(super) fn hang_timeout() -> Duration {
    5 * wait_timeout()
}

/// Polls until `poll` returns a value, and returns that. Panics if it takes too long.
#[track_caller]
pub(crate) fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(start.elapsed() < wait_timeout(), "the condition never held");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Polls until `condition` is true. Panics if it takes too long.
#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    eventually(|| condition().then_some(()));
}
