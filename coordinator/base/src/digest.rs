//! SHA-256 digests, written as `sha256:` and 64 hex digits.

use aws_lc_rs::digest::{self, Context, SHA256};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[schemars(with = "crate::json_schemas::Sha256", inline)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        digest::digest(&SHA256, bytes).into()
    }

    /// Hashes several fields. Each is preceded by its length, so `["ab", "c"]` and `["a", "bc"]`
    /// give different digests.
    pub fn of_fields(fields: &[&[u8]]) -> Self {
        let mut hasher = Context::new(&SHA256);
        for field in fields {
            hasher.update(&(field.len() as u64).to_be_bytes());
            hasher.update(field);
        }
        hasher.finish().into()
    }

    /// The first 128 bits. They are enough for a key that only has to be unique.
    pub fn first_half(self) -> [u8; 16] {
        std::array::from_fn(|index| self.0[index])
    }

    /// A UUID that is derived from the digest, so the same input always gives the same id.
    pub fn to_uuid(self) -> Uuid {
        uuid::Builder::from_custom_bytes(self.first_half()).into_uuid()
    }
}

/// The digest of bytes that come in pieces. It does not depend on where they were cut.
pub struct RunningDigest(Context);

impl Default for RunningDigest {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl RunningDigest {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn so_far(&self) -> Digest {
        self.0.clone().finish().into()
    }
}

impl From<digest::Digest> for Digest {
    fn from(digest: digest::Digest) -> Self {
        Self(digest.as_ref().try_into().expect("SHA-256 gives 32 bytes"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut bytes = [0; 32];
        let text = String::deserialize(deserializer)?;
        hex::decode_to_slice(text.trim_start_matches("sha256:"), &mut bytes)
            .map_err(serde::de::Error::custom)?;
        Ok(Self(bytes))
    }
}
