//! The keys that sign cards and tokens, and those that verify them. Shared secrets are never taken for either.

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
        "it holds no public RSA, P-256, P-384 or Ed25519 key; give a JWK, a JWK set or a PEM public key"
    )]
    NoPublicKey,
    /// It begins as JSON, and goes wrong at this line.
    #[error("it is not valid JSON, at line {0}")]
    BadJson(usize),
    /// A private key was given for a public one.
    #[error("it holds a private key, which must stay with its owner; ask for the public one")]
    Private,
    /// The key cannot sign.
    #[error("it is not a P-256 private key in PKCS #8 and PEM")]
    CannotSign,
}

/// A key that verifies signatures. Its JSON is a JWK.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicKey(Jwk);

impl PublicKey {
    /// Reads a JWK, a JWK set or PEM. Keys in a set that are not for signatures are passed over.
    pub fn read_all(text: &str) -> Result<Vec<Self>, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let json = if text.starts_with('{') {
            serde_json::from_str(text)
        } else {
            Ok(Value::Null)
        };
        let json = json.map_err(|error| KeyError::BadJson(error.line()))?;
        let entries = json["keys"]
            .as_array()
            .map_or(std::slice::from_ref(&json), Vec::as_slice);
        if text.contains("PRIVATE KEY-----") || entries.iter().any(|entry| entry.get("d").is_some())
        {
            return Err(KeyError::Private);
        }
        let in_pem = pem::parse_many(text)
            .unwrap_or_default()
            .into_iter()
            .filter_map(|block| {
                let readers = [
                    DecodingKey::from_ec_pem,
                    DecodingKey::from_ed_pem,
                    DecodingKey::from_rsa_pem,
                ];
                let key = readers
                    .iter()
                    .find_map(|read| read(pem::encode(&block).as_bytes()).ok())?;
                Jwk::from_decoding_key(&key, None).ok()
            });
        let keys = entries
            .iter()
            .filter_map(|entry| Jwk::deserialize(entry).ok())
            .chain(in_pem)
            .map(Self);
        let keys: Vec<_> = keys.filter(|key| key.usable().is_some()).collect();
        if keys.is_empty() {
            Err(KeyError::NoPublicKey)
        } else {
            Ok(keys)
        }
    }

    fn usable(&self) -> Option<DecodingKey> {
        let is_for_signatures = self
            .0
            .common
            .public_key_use
            .as_ref()
            .is_none_or(|is| *is == PublicKeyUse::Signature);
        DecodingKey::from_jwk(&self.0)
            .ok()
            .filter(|key| is_for_signatures && key.family() != AlgorithmFamily::Hmac)
    }

    /// Its `kid`, or else its thumbprint.
    pub fn id(&self) -> String {
        self.0
            .common
            .key_id
            .clone()
            .or_else(|| self.0.thumbprint(ThumbprintHash::SHA256).ok())
            .unwrap_or_default()
    }

    /// The key, if it is one that a signature with this header may be verified by. Keys that the header itself
    /// carries or points to count for nothing.
    #[doc(hidden)]
    pub fn for_header(&self, header: &Header) -> Option<DecodingKey> {
        let own = &self.0.common;
        let is_named = own
            .key_id
            .as_ref()
            .zip(header.kid.as_ref())
            .is_none_or(|(own, named)| own == named);
        let is_for_it = own.key_algorithm.is_none_or(|own| own == header.alg.into());
        self.usable().filter(|key| {
            is_named && is_for_it && key.family() == header.alg.family() && header.crit.is_none()
        })
    }
}

/// A private key, for ES256.
pub struct SigningKey {
    private: EncodingKey,
    public: PublicKey,
}

impl SigningKey {
    /// A new key, in PEM.
    pub fn generate() -> Result<String, KeyError> {
        let key =
            EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
        Ok(pem::encode(&pem::Pem::new(
            "PRIVATE KEY",
            key.map_err(|_| KeyError::CannotSign)?.as_ref(),
        )))
    }

    /// Reads a P-256 key in PKCS #8.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let read = || {
            let private = EncodingKey::from_ec_pem(text.as_bytes())?;
            let mut public = Jwk::from_encoding_key(&private, Algorithm::ES256)?;
            public.common.key_id = Some(public.thumbprint(ThumbprintHash::SHA256)?);
            public.common.public_key_use = Some(PublicKeyUse::Signature);
            Ok(Self {
                private,
                public: PublicKey(public),
            })
        };
        read().map_err(|_: jsonwebtoken::errors::Error| KeyError::CannotSign)
    }

    /// The key that verifies its signatures.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// A JWT with these claims.
    pub fn token(&self, claims: &Value) -> Result<String, KeyError> {
        self.sign("JWT", claims.to_string().as_bytes())
            .map(|parts| parts.join("."))
    }

    /// The three parts of a JWS.
    pub(crate) fn sign(&self, kind: &str, payload: &[u8]) -> Result<[String; 3], KeyError> {
        let header = json!({"alg": "ES256", "typ": kind, "kid": self.public.id()}).to_string();
        let [header, payload] =
            [header.as_bytes(), payload].map(|part| URL_SAFE_NO_PAD.encode(part));
        let input = format!("{header}.{payload}");
        let signature =
            jsonwebtoken::crypto::sign(input.as_bytes(), &self.private, Algorithm::ES256);
        Ok([
            header,
            payload,
            signature.map_err(|_| KeyError::CannotSign)?,
        ])
    }
}
