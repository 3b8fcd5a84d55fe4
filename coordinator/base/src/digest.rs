//! SHA-256 digests.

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

    /// Each field is preceded by its length, so no two lists of fields give the same input.
    pub fn of_fields(fields: &[&[u8]]) -> Self {
        let mut hasher = Context::new(&SHA256);
        for field in fields {
            hasher.update(&(field.len() as u64).to_be_bytes());
            hasher.update(field);
        }
        hasher.finish().into()
    }

    /// The first half, for keys that need to be unique and no more.
    pub fn half(self) -> [u8; 16] {
        std::array::from_fn(|index| self.0[index])
    }

    pub fn to_uuid(self) -> Uuid {
        uuid::Builder::from_custom_bytes(self.half()).into_uuid()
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
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut bytes = [0; 32];
        let text = String::deserialize(from)?;
        hex::decode_to_slice(text.trim_start_matches("sha256:"), &mut bytes)
            .map_err(serde::de::Error::custom)?;
        Ok(Self(bytes))
    }
}
