//! Signing and encrypting with the coordinator's own key, which every node of a cluster shares.
//!
//! The key is read on first use, so any of these can find that it is missing or unreadable.

use crate::service::{ErrorCode, IdentityOps, ServiceError};
use agent_card::AgentCard;

impl IdentityOps<'_> {
    /// The JWK set that verifies the coordinator's cards and tokens.
    pub fn public_keys(self) -> Result<serde_json::Value, ServiceError> {
        let identity = &self.runtime.clients.identity;
        identity.jwk_set().map_err(unavailable)
    }

    /// The `iss` of the coordinator's tokens. It is derived from the key.
    pub(crate) fn issuer(self) -> Result<String, ServiceError> {
        self.runtime.clients.identity.issuer().map_err(unavailable)
    }

    pub(crate) fn sign_card(self, card: &mut AgentCard) -> Result<(), ServiceError> {
        let key = self
            .runtime
            .clients
            .identity
            .signing_key()
            .map_err(unavailable)?;
        card.sign(key).map_err(unavailable)
    }

    /// Encrypts a secret that is to be kept in a cookie or in the database.
    pub(crate) fn encrypt(self, secret: String) -> Result<String, ServiceError> {
        let identity = &self.runtime.clients.identity;
        identity.encrypt(secret).map_err(unavailable)
    }

    /// Reverses [`Self::encrypt`]. `None` if the text was not encrypted with this key.
    pub(crate) fn decrypt(self, encrypted: &str) -> Option<Vec<u8>> {
        self.runtime.clients.identity.decrypt(encrypted)
    }
}

fn unavailable(why: impl ToString) -> ServiceError {
    ErrorCode::Unavailable.because(why)
}
