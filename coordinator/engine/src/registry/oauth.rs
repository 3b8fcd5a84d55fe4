//! Gets and caches tokens by the OAuth 2 client credentials grant (RFC 6749, section 4.4).

use super::AgentCredentials;
use super::auth::misconfigured;
use a2a_client::{CallError, Http, Proof};
use a2a_types::Secret;
use axum::http::header::AUTHORIZATION;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_base::clip;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use url::Url;

/// For a token whose server names no lifetime.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A token is renewed when a quarter of its lifetime is left, or this much if that is less.
const MAX_RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// For this long after a request has failed, everyone who asks gets that failure. A fan-out then
/// makes one request and not hundreds. It is also the least time between two invalidations.
const COOLDOWN: Duration = Duration::from_secs(1);
const MAX_ERROR_CHARS: usize = 300;

/// One OAuth client's token, which all calls to its agent share.
#[derive(Debug, Default)]
pub(super) struct OAuthTokenCache {
    state: Mutex<TokenCacheState>,
    /// Allows one request to the token server at a time.
    requesting: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct TokenCacheState {
    current: Option<AccessToken>,
    previous: Option<Secret>,
    /// The last request that failed, and when.
    last_failure: Option<(Instant, CallError)>,
    /// When a token was last invalidated because an agent answered 401.
    last_invalidation: Option<Instant>,
}

#[derive(Debug)]
struct AccessToken {
    value: Secret,
    renew_at: Instant,
    expires_at: Instant,
}

pub(super) struct RecentTokens {
    /// The one to send.
    pub current: Secret,
    /// An agent may still quote this one, so it must be redacted too.
    pub previous: Option<Secret>,
}

impl OAuthTokenCache {
    /// A token from the cache, or else from the token server.
    pub(super) async fn get(
        &self,
        http: &Http,
        credentials: &AgentCredentials,
    ) -> Result<RecentTokens, CallError> {
        if let Some(cached) = self.cached() {
            return cached;
        }
        let _requesting = self.requesting.lock().await;
        loop {
            // Another call may have made the request while this one waited. And after a failure
            // below, this gives the old token if that has not expired, or else the failure.
            if let Some(cached) = self.cached() {
                return cached;
            }
            let result = request_token(http, credentials).await;
            let mut state = self.lock();
            match result {
                Err(error) => state.last_failure = Some((Instant::now(), error)),
                Ok(token) => {
                    let current = token.value.clone();
                    let old = state.current.replace(token);
                    state.previous = old.map(|old| old.value);
                    let previous = state.previous.clone();
                    return Ok(RecentTokens { current, previous });
                }
            }
        }
    }

    /// Stops using a token that an agent has refused. Returns whether [`Self::get`] will now give
    /// another, so that the call is worth making again.
    ///
    /// An agent that refuses every token costs only one new token in each [`COOLDOWN`].
    pub(super) fn invalidate(&self, refused: &str) -> bool {
        let state = &mut *self.lock();
        let now = Instant::now();
        let Some(token) = &mut state.current else {
            return false;
        };
        let is_out_of_use = token.value.0 != refused || token.expires_at <= now;
        if is_out_of_use {
            return true;
        }
        let last_invalidation = state.last_invalidation;
        if last_invalidation.is_some_and(|last| now < last + COOLDOWN) {
            return false;
        }
        token.renew_at = now;
        token.expires_at = now;
        state.last_invalidation = Some(now);
        true
    }

    /// `None` if it is time to ask the server.
    fn cached(&self) -> Option<Result<RecentTokens, CallError>> {
        let state = self.lock();
        let now = Instant::now();
        let recent_failure = match &state.last_failure {
            Some((at, error)) if now < *at + COOLDOWN => Some(error),
            _ => None,
        };
        if let Some(token) = &state.current {
            // While the server fails, a token that is due to be renewed is used until it expires.
            let usable_until = match recent_failure {
                Some(_) => token.expires_at,
                None => token.renew_at,
            };
            if now < usable_until {
                return Some(Ok(RecentTokens {
                    current: token.value.clone(),
                    previous: state.previous.clone(),
                }));
            }
        }
        recent_failure.cloned().map(Err)
    }

    fn lock(&self) -> MutexGuard<'_, TokenCacheState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds an `Authorization: Basic` header. `None` if a header cannot hold it.
pub(super) fn with_basic_auth(proof: Proof, user: &str, password: &str) -> Option<Proof> {
    let encoded = STANDARD.encode(format!("{user}:{password}"));
    proof
        .hiding(password)
        .with_header(AUTHORIZATION, "Basic ", &encoded)
}

async fn request_token(
    http: &Http,
    credentials: &AgentCredentials,
) -> Result<AccessToken, CallError> {
    let (Some(secret), Some(url), Some(client_id)) = (
        credentials.secret_sources().oauth_secret,
        &credentials.oauth_token_url,
        &credentials.oauth_client_id,
    ) else {
        return Err(misconfigured("the OAuth client is not complete".into()));
    };
    let secret = secret.read().map_err(misconfigured)?;
    let encoded_secret = form_encode(&secret);

    let mut form = vec![("grant_type", "client_credentials")];
    let params = credentials.oauth_params.iter();
    form.extend(params.filter_map(|pair| pair.split_once('=')));
    let mut proof = Proof::default().hiding(&secret).hiding(&encoded_secret);
    if credentials.oauth_in_form {
        form.push(("client_id", client_id));
        form.push(("client_secret", &secret));
    } else {
        let user = form_encode(client_id);
        proof = with_basic_auth(proof, &user, &encoded_secret).unwrap_or_default();
    }

    let requested_at = Instant::now();
    let response = http.fetch_document(url, Some(&form), &proof).await;
    let (status, body) = response.map_err(|error| CallError::NoCredentials {
        why: format!("no token came from {url}: {error}"),
        is_passing: true,
    })?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let value = body["access_token"].as_str().unwrap_or_default();
    if status != 200 || value.is_empty() {
        return Err(no_token_error(url, status, &body));
    }
    let lifetime = lifetime(&body);
    let expires_at = requested_at + lifetime;
    Ok(AccessToken {
        value: Secret(value.into()),
        renew_at: expires_at - MAX_RENEWAL_MARGIN.min(lifetime / 4),
        expires_at,
    })
}

fn form_encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn no_token_error(url: &Url, status: u16, body: &Value) -> CallError {
    let reasons: Vec<_> = ["error", "error_description"]
        .iter()
        .filter_map(|key| body[key].as_str())
        .collect();
    let reason = clip(&reasons.join(": "), MAX_ERROR_CHARS);
    let why = format!("{url} gave no token (HTTP {status}) {reason}");
    CallError::NoCredentials {
        why: format!("{}; check the `--oauth-…` flags", why.trim_end()),
        is_passing: status == 429 || status >= 500,
    }
}

fn lifetime(body: &Value) -> Duration {
    // Some servers write the number as a string.
    let expires_in = body["expires_in"].to_string();
    let seconds = expires_in.trim_matches('"').parse().ok();
    let given = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    given.unwrap_or(DEFAULT_LIFETIME).min(MAX_LIFETIME)
}
