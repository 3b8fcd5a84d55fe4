//! Connections, and the little that calls and discovery share.

use crate::CallError;
use a2a_types::Secret;
use reqwest::header::HeaderValue;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Servers drop idle connections after as little as 2 s, and a request that meets that close is in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

type Pool = OnceLock<Result<reqwest::Client, String>>;

/// A pool of connections, cheap to clone and meant to be shared.
///
/// It honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, except for plain HTTP to this machine.
#[derive(Clone, Debug, Default)]
pub struct Http {
    /// For this machine and for others, in HTTP/1 and in the HTTP/2 that gRPC needs.
    pools: Arc<[[Pool; 2]; 2]>,
}

impl Http {
    pub(crate) fn pool_for(&self, url: &Url, is_grpc: bool) -> Result<reqwest::Client, CallError> {
        let local = url.scheme() == "http" && agent_card::is_loopback(url);
        let pool = self.pools[usize::from(local)][usize::from(is_grpc)].get_or_init(|| {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT);
            let builder = if local { builder.no_proxy().tls_certs_only([]) } else { builder };
            // On one HTTP/2 connection, streams that stay open could leave no room for a cancel.
            let builder = if is_grpc { builder.http2_prior_knowledge() } else { builder.http1_only() };
            builder.build().map_err(|error| causes(&error))
        });
        pool.clone().map_err(CallError::Unreachable)
    }
}

/// A bearer token. It is kept out of `Debug` output, and out of replies that quote it.
#[derive(Clone, Debug)]
pub struct Bearer(pub(crate) HeaderValue);

impl Bearer {
    /// `None` if the token is empty, or holds characters that a header cannot.
    pub fn new(token: &str) -> Option<Self> {
        let token = Some(token.trim()).filter(|token| !token.is_empty())?;
        let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
        value.set_sensitive(true);
        Some(Self(value))
    }
}

/// What is taken out of replies, so that it reaches no log or store.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets(Vec<Secret>);

impl Secrets {
    /// One of under eight characters is passed over, since it could be an ordinary word.
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() >= 8 {
            self.0.extend([secret.to_owned(), secret.replace('/', "\\/")].map(Secret));
            self.0.dedup();
        }
    }

    pub(crate) fn redact(&self, reply: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(reply, |reply, Secret(secret)| match String::from_utf8_lossy(&reply) {
            text if text.contains(secret) => text.replace(secret, "[redacted]").into(),
            _ => reply,
        })
    }
}

/// The innermost cause, which says what happened. The outer ones add only the URL, whose query may be a secret.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Reads a whole body, giving up as soon as it is known to pass `limit`.
pub(crate) async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>, CallError> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(CallError::TooLarge { limit });
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| CallError::Cut(causes(&error)))? {
        if body.len() + chunk.len() > limit {
            return Err(CallError::TooLarge { limit });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
