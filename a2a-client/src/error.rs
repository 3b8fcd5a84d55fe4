//! How a call can fail, and what each failure says about the work.

use crate::pool::CONNECT_TIMEOUT;
use a2a_types::ErrorKind;
use std::time::Duration;

/// Why a call gave no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No connection was made.
    #[error("could not connect: {0}")]
    Unreachable(String),
    /// The credentials to send could not be had, so nothing was sent.
    #[error("{why}")]
    NoCredentials {
        /// The cause, and the mend.
        why: String,
        /// Whether they may be had soon, as when a token server is down.
        is_passing: bool,
    },
    /// The server asked to be tried later: a 429, or a 503 with `Retry-After`.
    #[error("the agent is busy (HTTP {status})")]
    Busy {
        /// The HTTP status.
        status: u16,
        /// How long it asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The agent answered with an A2A or JSON-RPC error.
    #[error(transparent)]
    Protocol(a2a_types::Error),
    /// The server answered with an HTTP status and no A2A error.
    #[error("HTTP {status}: {detail}")]
    Status {
        /// The HTTP status.
        status: u16,
        /// The start of the body, or where a redirect led.
        detail: String,
    },
    /// The connection ended after the request was written.
    #[error("the connection was cut: {0}")]
    Cut(String),
    /// The reply is not A2A, in the version that was spoken.
    #[error("the reply is not valid A2A: {0}")]
    Malformed(String),
    /// The reply, or the stream, passed its limit.
    #[error("the reply is larger than the limit of {} MiB", limit >> 20)]
    TooLarge {
        /// The limit, in bytes.
        limit: usize,
    },
    /// The reply passed [`a2a_types::MAX_JSON_VALUES`].
    #[error(
        "the reply holds more than the limit of {} JSON values",
        a2a_types::MAX_JSON_VALUES
    )]
    TooManyValues,
}

/// What a failed call says about the work that it asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It did not start, so sending it again is safe.
    NotStarted,
    /// It did not start, and would be refused again.
    Refused,
    /// It reached the agent, and the agent threw.
    Threw,
    /// It was answered, but the answer cannot be read. It may still be running.
    Unreadable,
    /// Nothing shows whether it started.
    InDoubt,
}

impl CallError {
    /// Whether the request may have arrived.
    pub fn delivery(&self) -> Delivery {
        match self {
            Self::Unreachable(_)
            | Self::Busy { .. }
            | Self::NoCredentials {
                is_passing: true, ..
            } => Delivery::NotStarted,
            Self::NoCredentials { .. } => Delivery::Refused,
            Self::Protocol(error) => match error.kind {
                ErrorKind::Internal | ErrorKind::InvalidAgentResponse | ErrorKind::Other(_) => {
                    Delivery::Threw
                }
                _ => Delivery::Refused,
            },
            // These stand for gRPC's codes of a call that ran out of something, was called off or was aborted, halfway.
            Self::Status {
                status: 429 | 499, ..
            } => Delivery::InDoubt,
            Self::Status {
                status: 409,
                detail,
            } if detail.starts_with("ABORTED") => Delivery::InDoubt,
            Self::Status { status: ..500, .. } => Delivery::Refused,
            Self::Status { .. } | Self::Cut(_) => Delivery::InDoubt,
            Self::Malformed(_) | Self::TooLarge { .. } | Self::TooManyValues => {
                Delivery::Unreadable
            }
        }
    }

    /// Whether it is a bare 502, 503 or 504, which a gateway gives when it cannot reach the agent.
    pub fn is_gateway_error(&self) -> bool {
        matches!(
            self,
            Self::Status {
                status: 502..=504,
                ..
            }
        )
    }

    /// Whether the reply was a page and no JSON, as a proxy may give while the agent is away.
    pub fn is_page(&self) -> bool {
        matches!(self, Self::Malformed(why) if a2a_types::unreadable::is_of_a_page(why))
    }

    /// The A2A error's kind, if the agent sent one.
    pub fn kind(&self) -> Option<ErrorKind> {
        if let Self::Protocol(error) = self {
            Some(error.kind)
        } else {
            None
        }
    }

    fn of_transport(error: &(dyn std::error::Error + 'static), is_unsent: bool) -> Self {
        let cause = crate::http::causes(error);
        // In TLS 1.3 a client hears that its certificate is refused only after it has written its request.
        let alert = cause
            .split_once("received fatal alert: ")
            .map_or("", |(_, alert)| alert);
        if alert.contains("Certificate") || alert.starts_with("UnknownCA") {
            Self::Unreachable(format!(
                "the server wants a client certificate that it trusts ({alert})"
            ))
        } else if is_unsent {
            Self::Unreachable(cause)
        } else {
            Self::Cut(cause)
        }
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() && error.is_timeout() {
            return Self::Unreachable(format!("no connection within {CONNECT_TIMEOUT:?}"));
        }
        let is_unsent = error.is_connect() || error.is_builder();
        Self::of_transport(&error.without_url(), is_unsent)
    }
}
