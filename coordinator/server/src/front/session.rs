//! Signing in to the console.
//!
//! The server stores no sessions. A session is the caller's token, encrypted with the coordinator's
//! key, so any node can read it.
//!
//! 1. The page posts a token or an [`Invitation`]'s code to [`sign_in`].
//! 2. The response sets the session as a cookie, and gives the page a random *proof*.
//! 3. The page sends the proof in a header of each request to the operator API, and
//!    [`request_token`] recovers the token. The token is then checked like any other.
//!
//! Every request needs both halves. No script can read the cookie, but the browser sends it to
//! every port of its host. The proof is out of other sites' reach, so they cannot forge a request.

use super::api::JsonBody;
use super::{Front, FrontState, cookies, headers};
use crate::service::{ErrorCode, ServiceError};
use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use muster_base::{Digest, Moment, to_json};
use muster_engine::registry::{TOKEN_PREFIX, new_token};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::PoisonError;
use std::time::{Duration, Instant};

const PROOF_HEADER: &str = "x-muster-session";
const SESSION_LIFETIME: Duration = Duration::from_hours(12);
const INVITATION_LIFETIME: Duration = Duration::from_hours(1);

/// Permission to sign in once as the operator. `muster serve` prints it as a link.
pub struct Invitation {
    code_digest: Digest,
    expires_at: Instant,
}

pub struct IssuedInvitation {
    pub invitation: Invitation,
    /// The code is in the URL's fragment, which browsers do not send, so it reaches no log.
    pub link_path: String,
}

impl Invitation {
    pub fn issue() -> Result<IssuedInvitation, ServiceError> {
        let code = random_secret()?;
        let invitation = Self {
            code_digest: Digest::of(code.as_bytes()),
            expires_at: Instant::now() + INVITATION_LIFETIME,
        };
        Ok(IssuedInvitation {
            invitation,
            link_path: format!("/console#/welcome/{code}"),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SignInRequest {
    Token(String),
    /// The code from an invitation's link.
    Invitation(String),
}

/// What the cookies hold, encrypted.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConsoleSession {
    token: String,
    #[serde(rename = "proof")]
    proof_digest: Digest,
    #[serde(rename = "until")]
    expires_at: Moment,
}

impl ConsoleSession {
    /// `None` if the text was not encrypted with this coordinator's key, or is not a session.
    fn decrypt(front: &Front, encrypted: &str) -> Option<Self> {
        let json = front.service.identity().decrypt(encrypted)?;
        serde_json::from_slice(&json).ok()
    }

    fn is_valid_with(&self, proof: &str) -> bool {
        self.proof_digest == Digest::of(proof.as_bytes()) && now() < self.expires_at
    }
}

pub(super) async fn sign_in(
    front: FrontState,
    request_headers: HeaderMap,
    JsonBody(request): JsonBody<SignInRequest>,
) -> Result<impl IntoResponse, ServiceError> {
    let token = match request {
        SignInRequest::Token(token) => token.trim().to_owned(),
        SignInRequest::Invitation(code) => {
            redeem_invitation(&front, &code)?;
            front.service.auth().operator_token().to_owned()
        }
    };
    front.service.auth().require_token(Some(&token)).await?;

    let proof = random_secret()?;
    let session = ConsoleSession {
        token,
        proof_digest: Digest::of(proof.as_bytes()),
        expires_at: now() + SESSION_LIFETIME,
    };
    let encrypted = front.service.identity().encrypt(to_json(&session))?;
    if encrypted.len() > cookies::MAX_VALUE_BYTES {
        let why = "the token is too long for a browser to keep; sign in with a key";
        return Err(ErrorCode::Invalid.because(why));
    }
    let set_cookies = cookies::store(&front, &request_headers, &encrypted, SESSION_LIFETIME)?;
    let body = Json(json!({"proof": proof}));
    Ok((set_cookies, [(CACHE_CONTROL, "no-store")], body))
}

/// Uses up the invitation, if `code` is its code. A wrong code leaves it open.
fn redeem_invitation(front: &Front, code: &str) -> Result<(), ServiceError> {
    let digest = Digest::of(code.as_bytes());
    let invitation = &front.settings.invitation;
    let mut open = invitation.lock().unwrap_or_else(PoisonError::into_inner);
    match open.take_if(|invitation| invitation.code_digest == digest) {
        Some(invitation) if Instant::now() < invitation.expires_at => Ok(()),
        _ => {
            let why = "that link has been used, or is too old; sign in with a token";
            Err(ErrorCode::Unauthorized.because(why))
        }
    }
}

pub(super) async fn sign_out(
    front: FrontState,
    request_headers: HeaderMap,
) -> Result<HeaderMap, ServiceError> {
    cookies::clear(&front, &request_headers)
}

/// The request's bearer token, or else the token in its session. `None` if it has neither a bearer
/// token nor a session's proof.
pub(super) fn request_token(
    front: &Front,
    request_headers: &HeaderMap,
) -> Result<Option<String>, ServiceError> {
    if let Some(token) = headers::bearer_token(request_headers) {
        return Ok(Some(token.to_owned()));
    }
    let Some(proof) = headers::text(request_headers, PROOF_HEADER) else {
        return Ok(None);
    };
    let encrypted = cookies::read(front, request_headers)?;
    match ConsoleSession::decrypt(front, &encrypted) {
        Some(session) if session.is_valid_with(proof) => Ok(Some(session.token)),
        _ => Err(ErrorCode::Unauthorized.because("the session has ended; sign in again")),
    }
}

/// As random as a token, but without the prefix that marks one.
fn random_secret() -> Result<String, ServiceError> {
    let mut token = new_token().map_err(|error| ErrorCode::Unavailable.because(error))?;
    Ok(token.split_off(TOKEN_PREFIX.len()))
}

fn now() -> Moment {
    jiff::Timestamp::now().into()
}
