//! Draining: shutting down without putting a send in doubt.
//!
//! If a process exits between sending a message and recording the answer, the task's next owner
//! cannot know whether the work started. So a shutdown stops new sends first, and then waits for
//! the open ones. It cancels no work at agents: the next owner goes on following that.
//!
//! # The stages
//!
//! The CLI calls [`Runtime::drain`] on a signal, or when a command is done. On a second signal it
//! calls it again with a time-out of zero.
//!
//! 1. **Draining.** The process accepts no new task, polls for no orphans, and sends no new
//!    message. Each driver exits as soon as its task has no open send, and in a cluster it hands
//!    the task over in its last commit. Commands, such as a cancel, still reach the drivers.
//! 2. **Closed.** This begins when the last driver has exited, the time-out has passed, or the
//!    database has been lost for [`STORE_OUTAGE_TIMEOUT`]. Any driver that is left exits now, and
//!    logs the sends that this puts in doubt.
//! 3. The process leaves the ledger, which frees any tasks that it still owns. Then it waits for
//!    its background work, and flushes its traces.
//!
//! During the first two stages, a node keeps returning cluster quota that it no longer uses.
//!
//! # What must hold
//!
//! - `draining` is cancelled before `closed`, and neither is ever reset.
//! - Whatever is spawned on one of [`Shutdown`]'s trackers must end by the stage that its tracker
//!   names, or the shutdown hangs.

use super::Runtime;
use muster_base::counted;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// A shutdown waits this long for a store that accepts no commit.
pub(super) const STORE_OUTAGE_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_WARNING_DELAY: Duration = Duration::from_secs(2);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const LEASE_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The signals that stop the runtime's Tokio tasks, and the trackers that wait for them.
#[derive(Default)]
pub(super) struct Shutdown {
    /// Stage 1: nothing new is sent, and drivers exit once their sends have been answered.
    pub draining: CancellationToken,
    /// Stage 2: drivers exit now.
    pub closed: CancellationToken,
    /// What stage 1 waits for: the drivers, and background work that ends on `draining`.
    pub drivers: TaskTracker,
    /// Background work that drivers rely on, such as probes. It goes on until `closed`.
    pub helpers: TaskTracker,
}

impl Shutdown {
    /// The signal to wait for next, for a driver that has or has not yet seen `draining`.
    pub(super) fn next_signal(&self, has_seen_draining: bool) -> &CancellationToken {
        if has_seen_draining {
            &self.closed
        } else {
            &self.draining
        }
    }
}

impl Runtime {
    pub fn is_draining(&self) -> bool {
        self.shutdown.draining.is_cancelled()
    }

    /// Shuts the runtime down. It waits for open sends to be answered or to reach their own
    /// deadlines, but for no longer than `max_wait` if that is given.
    pub async fn drain(self: &Arc<Self>, max_wait: Option<Duration>) {
        self.ledger.lease.set_serving(false);
        self.shutdown.draining.cancel();
        self.shutdown.drivers.close();
        self.shutdown.helpers.close();
        self.return_quotas_during(self.stop_drivers(max_wait)).await;

        self.ledger.leave().await;
        self.shutdown.drivers.wait().await;
        self.shutdown.helpers.wait().await;
        if let Some(tracer) = &self.telemetry.tracer {
            tokio::task::block_in_place(|| tracer.shut_down());
        }
    }

    /// Waits out stage 1, and then carries out stage 2.
    async fn stop_drivers(&self, max_wait: Option<Duration>) {
        let drivers = &self.shutdown.drivers;
        tokio::select! {
            _ = timeout(max_wait.unwrap_or(Duration::MAX), drivers.wait()) => {}
            () = self.keep_warning_of_open_sends() => {}
            () = self.wait_for_long_store_outage() => {}
        }
        self.shutdown.closed.cancel();
        // A commit that waits for a lost database ends only when the node leaves, in stage 3.
        let _ = self.ledger.lease.unless_lost(drivers.wait()).await;
    }

    /// Tells the operator why the shutdown is slow. It never returns.
    async fn keep_warning_of_open_sends(&self) {
        sleep(FIRST_WARNING_DELAY).await;
        loop {
            for (destination, limiter) in self.limiters.lock().iter() {
                let agent = &destination.agent;
                let open_sends = limiter.load().open_sends;
                if open_sends > 0 {
                    let sends = counted(open_sends as usize, "open send");
                    tracing::warn!(
                        "waiting for {sends} to `{agent}`; \
                         a second signal leaves now, and puts those in doubt"
                    );
                }
            }
            sleep(WARNING_INTERVAL).await;
        }
    }

    /// Returns once the database has been lost for [`STORE_OUTAGE_TIMEOUT`].
    async fn wait_for_long_store_outage(&self) {
        let mut last_healthy = Instant::now();
        while last_healthy.elapsed() < STORE_OUTAGE_TIMEOUT {
            sleep(LEASE_POLL_INTERVAL).await;
            if self.ledger.lease.check().is_ok() {
                last_healthy = Instant::now();
            }
        }
    }
}
