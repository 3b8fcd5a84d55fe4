//! Tokens by OAuth 2 client credentials (RFC 6749, section 4.4).

use super::Credentials;
use a2a_client::{CallError, Http, Proof};
use a2a_types::Secret;
use axum::http::header::AUTHORIZATION;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_base::clip;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// For a token whose server names no lifetime.
const USUAL_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const MOST_MARGIN: Duration = Duration::from_secs(60);
/// A failure is given to all who ask for this long, so that a fan-out makes one request and not hundreds.
const REST: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Tokens {
    held: Mutex<Held>,
    /// One request at a time.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
struct Held {
    token: Option<Token>,
    /// An agent may still quote the one before.
    earlier: Option<Secret>,
    failure: Option<(Instant, CallError)>,
    /// When a token was last given up because of a 401.
    refused: Option<Instant>,
}

#[derive(Debug)]
struct Token {
    value: Secret,
    renew_at: Instant,
    ends_at: Instant,
}

pub(super) fn basic(proof: Proof, user: &str, password: &str) -> Option<Proof> {
    proof.hiding(password).with_header(
        AUTHORIZATION,
        "Basic ",
        &STANDARD.encode(format!("{user}:{password}")),
    )
}

impl Tokens {
    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A token, and the one before it. `None` if it is time to ask for another.
    fn known(&self) -> Option<Result<(Secret, Option<Secret>), CallError>> {
        let (held, now) = (self.held(), Instant::now());
        let failure = held
            .failure
            .as_ref()
            .filter(|(at, _)| now < *at + REST)
            .map(|(_, error)| error);
        // While the server fails, a token that is due to be renewed is still good to its end.
        let token = held.token.as_ref().filter(|token| {
            now < if failure.is_some() {
                token.ends_at
            } else {
                token.renew_at
            }
        });
        token
            .map(|token| Ok((token.value.clone(), held.earlier.clone())))
            .or(failure.cloned().map(Err))
    }

    pub(super) async fn get(
        &self,
        http: &Http,
        client: &Credentials,
    ) -> Result<(Secret, Option<Secret>), CallError> {
        if let Some(known) = self.known() {
            return known;
        }
        let _turn = self.turn.lock().await;
        loop {
            if let Some(known) = self.known() {
                return known;
            }
            let (asked, mut held) = (request(http, client).await, self.held());
            match asked {
                Err(error) => held.failure = Some((Instant::now(), error)),
                Ok(token) => {
                    let value = token.value.clone();
                    held.earlier = held.token.replace(token).map(|old| old.value);
                    return Ok((value, held.earlier.clone()));
                }
            }
        }
    }

    /// Gives up the token if that is the one in use, and says whether the next will be another. An agent that refuses
    /// every token costs one new one a second.
    pub(super) fn give_up(&self, refused: &str) -> bool {
        let (held, now) = (&mut *self.held(), Instant::now());
        match &mut held.token {
            Some(token) if token.value.0 != refused || token.ends_at <= now => true,
            Some(token) if held.refused.is_none_or(|last| now >= last + REST) => {
                (token.renew_at, token.ends_at, held.refused) = (now, now, Some(now));
                true
            }
            _ => false,
        }
    }
}

async fn request(http: &Http, client: &Credentials) -> Result<Token, CallError> {
    let fail = |is_passing, why: String| CallError::NoCredentials { why, is_passing };
    let ([.., Some(secret)], Some(url), Some(id)) = (
        client.secrets(),
        &client.oauth_token_url,
        &client.oauth_client_id,
    ) else {
        return Err(fail(false, "the OAuth client is not complete".into()));
    };
    let secret = secret.read().map_err(|why| fail(false, why))?;
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(
        client
            .oauth_params
            .iter()
            .filter_map(|pair| pair.split_once('=')),
    );
    let encode =
        |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let mut proof = Proof::default().hiding(&secret).hiding(&encode(&secret));
    if client.oauth_in_form {
        form.extend([("client_id", id.as_str()), ("client_secret", &secret)]);
    } else {
        proof = basic(proof, &encode(id), &encode(&secret)).unwrap_or_default();
    }
    let began = Instant::now();
    let reply = http.fetch_document(url, Some(&form), &proof).await;
    let (status, body) =
        reply.map_err(|error| fail(true, format!("no token came from {url}: {error}")))?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(value) = body["access_token"]
        .as_str()
        .filter(|token| status == 200 && !token.is_empty())
    else {
        let said: Vec<_> = ["error", "error_description"]
            .iter()
            .filter_map(|key| body[key].as_str())
            .collect();
        let why = format!(
            "{url} gave no token (HTTP {status}) {}",
            clip(&said.join(": "), 300)
        );
        return Err(fail(
            status == 429 || status >= 500,
            format!("{}; check the `--oauth-…` flags", why.trim_end()),
        ));
    };
    // Some servers write the number as a string.
    let seconds = body["expires_in"]
        .to_string()
        .trim_matches('"')
        .parse()
        .ok();
    let life = seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .unwrap_or(USUAL_LIFE)
        .min(LONGEST_LIFE);
    let ends_at = began + life;
    Ok(Token {
        value: Secret(value.into()),
        renew_at: ends_at - MOST_MARGIN.min(life / 4),
        ends_at,
    })
}
