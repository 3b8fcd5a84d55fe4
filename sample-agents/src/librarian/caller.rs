//! Identifies the caller from a token that the coordinator signs. Nothing else in a request is
//! trusted to say who is asking.

use axum::http::HeaderMap;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

/// The header in which the coordinator sends the token, a JWT.
const CALLER_HEADER: &str = "muster-caller";

/// The caller on whose behalf the coordinator sends a request: the claims of a verified token.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct AssertedCaller {
    #[serde(rename = "sub")]
    pub subject: String,
    pub roles: Vec<String>,
}

impl AssertedCaller {
    pub(super) fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|held| held == role)
    }
}

/// Verifies the tokens of one coordinator.
pub(super) struct CallerVerifier {
    keys: Vec<DecodingKey>,
    validation: Validation,
}

impl CallerVerifier {
    /// `public_keys` is what `muster keys public` prints, and a token's audience must be
    /// `endpoint`. Returns `None` if `public_keys` is malformed.
    pub(super) fn new(public_keys: &Value, endpoint: &str) -> Option<Self> {
        let key_set = JwkSet::deserialize(public_keys).ok()?;
        let keys = key_set
            .keys
            .iter()
            .map(|jwk| DecodingKey::from_jwk(jwk).ok())
            .collect::<Option<_>>()?;
        let mut validation = Validation::new(Algorithm::ES256);
        validation.set_issuer(&[public_keys["issuer"].as_str()?]);
        validation.set_audience(&[endpoint]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        Some(Self { keys, validation })
    }

    /// Returns `None` if the request has no valid token.
    pub(super) fn verify(&self, headers: &HeaderMap) -> Option<AssertedCaller> {
        let token = headers.get(CALLER_HEADER)?.to_str().ok()?;
        self.keys
            .iter()
            .find_map(|key| jsonwebtoken::decode(token, key, &self.validation).ok())
            .map(|token| token.claims)
    }
}
