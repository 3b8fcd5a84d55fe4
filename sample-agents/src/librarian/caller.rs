//! Who is asking, by the coordinator's word alone.

use axum::http::HeaderMap;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Reader {
    pub sub: String,
    pub roles: Vec<String>,
}

pub(super) struct Trust {
    keys: Vec<DecodingKey>,
    rules: Validation,
}

impl Trust {
    /// `public` is what `muster keys public` prints. A token must be meant for `endpoint`.
    pub(super) fn new(public: &serde_json::Value, endpoint: &str) -> Option<Self> {
        let keys = JwkSet::deserialize(public)
            .ok()?
            .keys
            .iter()
            .map(DecodingKey::from_jwk)
            .collect::<Result<_, _>>()
            .ok()?;
        let mut rules = Validation::new(Algorithm::ES256);
        rules.set_issuer(&[public["issuer"].as_str()?]);
        rules.set_audience(&[endpoint]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        Some(Self { keys, rules })
    }

    pub(super) fn reader(&self, headers: &HeaderMap) -> Option<Reader> {
        let token = headers.get("muster-caller")?.to_str().ok()?;
        self.keys
            .iter()
            .find_map(|key| jsonwebtoken::decode(token, key, &self.rules).ok())
            .map(|token| token.claims)
    }
}
