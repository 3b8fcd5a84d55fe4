//! Signing in to the console. A session is a caller's token, locked with the coordinator's key, so any node can open it.
//!
//! It has two halves, and every request needs both. The cookie, which no script can read, goes to every port of its
//! host. The proof, which the page keeps and sends as a header, is out of other sites' reach, and so stops forgery.

use super::wire::Sent;
use super::{Front, cookies, guard};
use crate::service::{Code, Failure};
use axum::Json;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use muster_base::{Digest, Moment, to_json};
use muster_engine::registry::new_token;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

const PROOF: &str = "x-muster-session";
const LIFE: Duration = Duration::from_secs(12 * 3600);
const INVITATION_LIFE: Duration = Duration::from_secs(3600);

/// Leave to sign in once as the operator.
pub struct Invitation {
    code: Digest,
    until: Instant,
}

impl Invitation {
    /// With the path of its link. The code is in the fragment, which browsers send to no server and no log.
    pub fn new() -> Result<(Self, String), Failure> {
        let code = secret()?;
        Ok((
            Self {
                code: Digest::of(code.as_bytes()),
                until: Instant::now() + INVITATION_LIFE,
            },
            format!("/console#/welcome/{code}"),
        ))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SignIn {
    Token(String),
    Invitation(String),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Session {
    token: String,
    proof: Digest,
    until: Moment,
}

fn secret() -> Result<String, Failure> {
    Ok(new_token()
        .map_err(|error| Code::Unavailable.because(error))?
        .split_off(muster_engine::registry::TOKEN_PREFIX.len()))
}

fn now() -> Moment {
    jiff::Timestamp::now().into()
}

pub(super) async fn sign_in(
    State(front): State<Arc<Front>>,
    asked: HeaderMap,
    Sent(how): Sent<SignIn>,
) -> Result<impl IntoResponse, Failure> {
    let token = match how {
        SignIn::Token(token) => token.trim().to_owned(),
        SignIn::Invitation(code) => {
            let mut open = front
                .settings
                .invitation
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            let taken = open
                .take_if(|open| open.code == Digest::of(code.as_bytes()))
                .filter(|taken| Instant::now() < taken.until);
            taken.ok_or_else(|| {
                Code::Unauthorized
                    .because("that link has been used, or is too old; sign in with a token")
            })?;
            front.service.auth().operator_token().to_owned()
        }
    };
    front.service.auth().require_token(Some(&token)).await?;
    let proof = secret()?;
    let session = Session {
        token,
        proof: Digest::of(proof.as_bytes()),
        until: now() + LIFE,
    };
    let locked = front.service.identity().encrypt(to_json(&session))?;
    if locked.len() > cookies::MAX_VALUE_BYTES {
        return Err(Code::Invalid
            .because("the token is too long for a browser to keep; sign in with a key"));
    }
    Ok((
        cookies::store(&front, &asked, &locked, LIFE)?,
        [(CACHE_CONTROL, "no-store")],
        Json(json!({"proof": proof})),
    ))
}

pub(super) async fn sign_out(
    State(front): State<Arc<Front>>,
    asked: HeaderMap,
) -> Result<HeaderMap, Failure> {
    cookies::clear(&front, &asked)
}

/// The request's bearer token, or else that of its session.
pub(super) fn token(front: &Front, request: &Request) -> Result<Option<String>, Failure> {
    let headers = request.headers();
    let (None, Some(proof)) = (guard::bearer(headers), guard::header(headers, PROOF)) else {
        return Ok(guard::bearer(headers).map(str::to_owned));
    };
    let locked = cookies::read(front, headers)?;
    let opened = front.service.identity().decrypt(&locked);
    let session = opened.and_then(|plain| serde_json::from_slice::<Session>(&plain).ok());
    let session = session
        .filter(|session| session.proof == Digest::of(proof.as_bytes()) && now() < session.until);
    session
        .map(|session| Some(session.token))
        .ok_or_else(|| Code::Unauthorized.because("the session has ended; sign in again"))
}
