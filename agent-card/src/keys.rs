//! The keys that sign and verify cards and tokens. Only asymmetric keys are accepted, never shared
//! secrets (HMAC).

use crate::BYTE_ORDER_MARK;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse, ThumbprintHash};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Why a key cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// There is no public key in the text.
    #[error(
        "it holds no public RSA, P-256, P-384 or Ed25519 key; \
         give a JWK, a JWK set or a PEM public key"
    )]
    NoPublicKey,
    /// The text starts like JSON, but has a syntax error at this line.
    #[error("it is not valid JSON, at line {0}")]
    BadJson(usize),
    /// The text holds a private key, where a public one was expected.
    #[error("it holds a private key, which must stay with its owner; ask for the public one")]
    Private,
    /// The key cannot sign.
    #[error("it is not a P-256 private key in PKCS #8 and PEM")]
    CannotSign,
}

/// A key that verifies signatures. It serializes as a JWK.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicKey(Jwk);

impl PublicKey {
    /// Reads every public key in a JWK, a JWK set or a PEM file. Keys that are not for signatures
    /// are skipped, and it is an error if none is left.
    pub fn read_all(text: &str) -> Result<Vec<Self>, KeyError> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK).trim();
        let json = if text.starts_with('{') {
            serde_json::from_str(text).map_err(|error| KeyError::BadJson(error.line()))?
        } else {
            Value::Null
        };
        let entries = match json["keys"].as_array() {
            Some(set) => set.as_slice(),
            None => std::slice::from_ref(&json),
        };
        // `d` is the private part of a JWK.
        let has_private_jwk = entries.iter().any(|entry| entry.get("d").is_some());
        if has_private_jwk || text.contains("PRIVATE KEY-----") {
            return Err(KeyError::Private);
        }

        let json_keys = entries
            .iter()
            .filter_map(|entry| Jwk::deserialize(entry).ok());
        let pem_blocks = pem::parse_many(text).unwrap_or_default();
        let pem_keys = pem_blocks.iter().filter_map(jwk_from_pem);
        let keys: Vec<_> = json_keys
            .chain(pem_keys)
            .map(Self)
            .filter(|key| key.decoding_key().is_some())
            .collect();
        if keys.is_empty() {
            Err(KeyError::NoPublicKey)
        } else {
            Ok(keys)
        }
    }

    /// Returns `None` if the key is malformed, is not for signatures, or is a shared secret.
    fn decoding_key(&self) -> Option<DecodingKey> {
        let Self(jwk) = self;
        let key_use = jwk.common.public_key_use.as_ref();
        let is_for_signatures = key_use.is_none_or(|key_use| *key_use == PublicKeyUse::Signature);
        let key = DecodingKey::from_jwk(jwk).ok()?;
        let is_shared_secret = key.family() == AlgorithmFamily::Hmac;
        (is_for_signatures && !is_shared_secret).then_some(key)
    }

    /// The key's `kid`, or its SHA-256 thumbprint if it has no `kid`.
    pub fn id(&self) -> String {
        let Self(jwk) = self;
        match &jwk.common.key_id {
            Some(id) => id.clone(),
            None => jwk.thumbprint(ThumbprintHash::SHA256).unwrap_or_default(),
        }
    }

    /// This key, ready to verify a JWS with this header. Returns `None` if the header names another
    /// key or algorithm, or has critical extensions (`crit`), none of which is supported.
    ///
    /// A key that the header itself embeds or links to is never used.
    #[doc(hidden)]
    pub fn decoding_key_for(&self, header: &Header) -> Option<DecodingKey> {
        let Self(jwk) = self;
        let key = self.decoding_key()?;
        let id_matches = match (&jwk.common.key_id, &header.kid) {
            (Some(key_id), Some(header_id)) => key_id == header_id,
            _ => true,
        };
        let declared_algorithm = jwk.common.key_algorithm;
        let algorithm_matches = key.family() == header.alg.family()
            && declared_algorithm.is_none_or(|declared| declared == header.alg.into());
        (id_matches && algorithm_matches && header.crit.is_none()).then_some(key)
    }
}

/// Reads a PEM block as an elliptic-curve, Ed25519 or RSA public key.
fn jwk_from_pem(block: &pem::Pem) -> Option<Jwk> {
    let text = pem::encode(block);
    let key = DecodingKey::from_ec_pem(text.as_bytes())
        .or_else(|_| DecodingKey::from_ed_pem(text.as_bytes()))
        .or_else(|_| DecodingKey::from_rsa_pem(text.as_bytes()))
        .ok()?;
    Jwk::from_decoding_key(&key, None).ok()
}

/// The three parts of a JSON Web Signature, each in base64url.
pub(crate) struct Jws {
    pub(crate) header: String,
    pub(crate) payload: String,
    pub(crate) signature: String,
}

/// A private key, for ES256.
pub struct SigningKey {
    private: EncodingKey,
    public: PublicKey,
}

impl SigningKey {
    /// Generates a private key, and returns it as PKCS #8 in PEM.
    pub fn generate() -> Result<String, KeyError> {
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &random)
            .map_err(|_| KeyError::CannotSign)?;
        Ok(pem::encode(&pem::Pem::new("PRIVATE KEY", pkcs8.as_ref())))
    }

    /// Reads a P-256 private key from PKCS #8 in PEM.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        Self::parse_pem(text).map_err(|_| KeyError::CannotSign)
    }

    fn parse_pem(text: &str) -> jsonwebtoken::errors::Result<Self> {
        let private = EncodingKey::from_ec_pem(text.as_bytes())?;
        let mut public = Jwk::from_encoding_key(&private, Algorithm::ES256)?;
        public.common.key_id = Some(public.thumbprint(ThumbprintHash::SHA256)?);
        public.common.public_key_use = Some(PublicKeyUse::Signature);
        Ok(Self {
            private,
            public: PublicKey(public),
        })
    }

    /// The public key that verifies this key's signatures.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// Signs `claims`, and returns the JWT.
    pub fn token(&self, claims: &Value) -> Result<String, KeyError> {
        let jws = self.sign("JWT", claims.to_string().as_bytes())?;
        Ok(format!("{}.{}.{}", jws.header, jws.payload, jws.signature))
    }

    /// Signs `payload`. `header_type` is the `typ` of the JWS header.
    pub(crate) fn sign(&self, header_type: &str, payload: &[u8]) -> Result<Jws, KeyError> {
        let header = json!({"alg": "ES256", "typ": header_type, "kid": self.public.id()});
        let header = URL_SAFE_NO_PAD.encode(header.to_string());
        let payload = URL_SAFE_NO_PAD.encode(payload);
        let input = format!("{header}.{payload}");
        let signature =
            jsonwebtoken::crypto::sign(input.as_bytes(), &self.private, Algorithm::ES256)
                .map_err(|_| KeyError::CannotSign)?;
        Ok(Jws {
            header,
            payload,
            signature,
        })
    }
}
