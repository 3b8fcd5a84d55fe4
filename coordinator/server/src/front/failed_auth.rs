//! Counts, logs and slows the requests that fail to authenticate. A token is never looked at here.

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::middleware::Next;
use axum::response::Response;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Refusals are answered this far apart, up to the longest wait. No request with a good token waits.
const SPACING: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const LOG_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct FailedAuth(Mutex<Record>);

#[derive(Default)]
struct Record {
    last_answer: Option<Instant>,
    last_logged: Option<Instant>,
    /// Since the last line in the log.
    failures: u64,
}

impl Record {
    /// When the next refusal may be answered.
    fn next_turn(&mut self, now: Instant) -> Instant {
        let turn = self.last_answer.map_or(now, |last| last.max(now)) + SPACING;
        *self.last_answer.insert(turn.min(now + LONGEST_WAIT))
    }

    /// How many failures a line in the log stands for, if one is due.
    fn count(&mut self, now: Instant) -> Option<u64> {
        self.failures += 1;
        if self.last_logged.is_some_and(|last| now < last + LOG_PAUSE) {
            return None;
        }
        self.last_logged = Some(now);
        Some(std::mem::take(&mut self.failures))
    }
}

pub(super) async fn watch(
    State(front): State<Arc<super::Front>>,
    request: Request,
    next: Next,
) -> Response {
    let peer = request
        .extensions()
        .get::<ConnectInfo<SocketAddr>>()
        .map(|peer| peer.0);
    let uri = request.uri().clone();
    let response = next.run(request).await;
    // In gRPC a refusal has the status 200.
    let is_refused = response.status() == StatusCode::UNAUTHORIZED
        || response.headers().contains_key(WWW_AUTHENTICATE);
    // A command that runs the coordinator in its own process has no peer, and prints the refusal itself.
    let Some(peer) = peer.filter(|_| is_refused) else {
        return response;
    };

    front.service.monitoring().count_failed_authentication();
    let (failures, turn) = {
        let (mut record, now) = (
            front
                .failed_auth
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
            Instant::now(),
        );
        (record.count(now), record.next_turn(now))
    };
    if let Some(failures) = failures {
        tracing::warn!(%peer, path = muster_base::clip(uri.path(), 100), failures, "a request failed to authenticate");
    }
    sleep_until(turn).await;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_that_come_together_wait_in_turn_and_share_a_line_in_the_log() {
        let (mut record, now) = (Record::default(), Instant::now());
        let waits: Vec<_> = (0..30)
            .map(|_| (record.next_turn(now) - now).as_millis())
            .collect();
        assert_eq!(
            [waits[0], waits[1], waits[19], waits[29]],
            [100, 200, 2000, 2000]
        );
        let later = now + Duration::from_secs(60);
        assert_eq!(record.next_turn(later) - later, SPACING);
        assert_eq!(
            [now, now, now, later].map(|time| record.count(time)),
            [Some(1), None, None, Some(3)]
        );
    }
}
