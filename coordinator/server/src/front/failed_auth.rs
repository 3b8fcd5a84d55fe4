//! Counts, logs and delays the requests that fail to authenticate.
//!
//! This middleware looks only at the response, and never at a token. So it covers every route, and
//! a request with a valid token never waits.

use super::FrontState;
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::middleware::Next;
use axum::response::Response;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Refusals are sent this far apart, unless one would then wait longer than [`MAX_DELAY`].
const SPACING: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(2);
/// At most one line is logged in this time.
const LOG_INTERVAL: Duration = Duration::from_secs(1);
const MAX_LOGGED_PATH_LENGTH: usize = 100;

/// One throttle is shared by all peers.
#[derive(Default)]
pub(super) struct AuthThrottle(Mutex<RecentFailures>);

#[derive(Default)]
struct RecentFailures {
    /// When the latest refusal is sent. That may be in the future.
    last_refusal_at: Option<Instant>,
    last_logged_at: Option<Instant>,
    /// How many failures there have been since the last line in the log.
    unlogged: u64,
}

impl RecentFailures {
    /// Reserves the next time at which a refusal may be sent.
    fn schedule_refusal(&mut self, now: Instant) -> Instant {
        let previous = self.last_refusal_at.map_or(now, |last| last.max(now));
        let send_at = (previous + SPACING).min(now + MAX_DELAY);
        self.last_refusal_at = Some(send_at);
        send_at
    }

    /// Counts a failure. If a line in the log is due, returns how many failures it stands for.
    fn count_failure(&mut self, now: Instant) -> Option<u64> {
        self.unlogged += 1;
        if let Some(last) = self.last_logged_at
            && now < last + LOG_INTERVAL
        {
            return None;
        }
        self.last_logged_at = Some(now);
        Some(std::mem::take(&mut self.unlogged))
    }
}

impl AuthThrottle {
    /// Counts and perhaps logs a failure, and returns when its refusal may be sent.
    fn record_failure(&self, peer: SocketAddr, path: &str) -> Instant {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let failures_to_log = recent.count_failure(now);
        let send_at = recent.schedule_refusal(now);
        drop(recent);

        if let Some(failures) = failures_to_log {
            let path = muster_base::clip(path, MAX_LOGGED_PATH_LENGTH);
            tracing::warn!(%peer, path, failures, "a request failed to authenticate");
        }
        send_at
    }
}

pub(super) async fn throttle(front: FrontState, request: Request, next: Next) -> Response {
    let connection = request.extensions().get::<ConnectInfo<SocketAddr>>();
    let peer = connection.map(|ConnectInfo(peer)| *peer);
    let uri = request.uri().clone();
    let response = next.run(request).await;

    // In gRPC a refusal has the status 200, so only the header shows it.
    let is_refused = response.status() == StatusCode::UNAUTHORIZED
        || response.headers().contains_key(WWW_AUTHENTICATE);
    // A command that runs the coordinator in its own process has no peer, and prints the refusal
    // itself.
    if is_refused && let Some(peer) = peer {
        front.service.monitoring().count_failed_authentication();
        let send_at = front.auth_throttle.record_failure(peer, uri.path());
        sleep_until(send_at).await;
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simultaneous_refusals_are_spaced_out_and_share_a_line_in_the_log() {
        let mut recent = RecentFailures::default();
        let now = Instant::now();
        let waits: Vec<_> = (0..30)
            .map(|_| (recent.schedule_refusal(now) - now).as_millis())
            .collect();
        assert_eq!(
            [waits[0], waits[1], waits[19], waits[29]],
            [100, 200, 2000, 2000]
        );
        let later = now + Duration::from_secs(60);
        assert_eq!(recent.schedule_refusal(later) - later, SPACING);
        assert_eq!(
            [now, now, now, later].map(|time| recent.count_failure(time)),
            [Some(1), None, None, Some(3)]
        );
    }
}
