//! Loads that must neither take the server down nor starve another caller. Each runs at a usual
//! size, and at ten times that size.

pub(super) mod log;
pub(super) mod memory;
pub(super) mod patterns;
pub(super) mod reads;
pub(super) mod shares;

use crate::Result;
use crate::process::Server;
use std::time::Duration;

/// What each case multiplies its usual size by.
const SCALES: [usize; 2] = [1, 10];
/// Each server is started with this flag.
const MAX_MEMORY_FLAG: [&str; 2] = ["--max-memory", "1GiB"];
/// The same amount. A case fails if the server's memory passes it.
const MEMORY_LIMIT_MIB: f64 = 1024.0;
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(100);
const TIME_LIMIT: Duration = Duration::from_mins(30);

/// Runs `work`. Fails as soon as the server passes the memory limit, or the work the time limit.
async fn within_limits<T>(server: &Server, work: impl Future<Output = Result<T>>) -> Result<T> {
    let watch_memory = async {
        while server.peak_mib()? <= MEMORY_LIMIT_MIB {
            tokio::time::sleep(MEMORY_POLL_INTERVAL).await;
        }
        Err(format!("the server has passed {MEMORY_LIMIT_MIB} MiB").into())
    };
    tokio::select! {
        outcome = tokio::time::timeout(TIME_LIMIT, work) => outcome?,
        failure = watch_memory => failure,
    }
}
