//! The coordinator's own key. It signs cards and tokens, and locks the secrets that must be stored.

use super::read_file;
use crate::base::Digest;
use agent_card::SigningKey;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use serde_json::{Value, json};
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Most commands never need the key, so it is read, or made, on first use.
pub(crate) struct Identity {
    file: PathBuf,
    keys: OnceLock<Result<(SigningKey, RandomizedNonceKey), String>>,
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.file.fmt(f)
    }
}

impl Identity {
    pub(crate) fn at(file: PathBuf) -> Self {
        Self { file, keys: OnceLock::new() }
    }

    fn create(&self) -> std::io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.file.with_file_name("."))?;
        draft.write_all(SigningKey::generate().map_err(std::io::Error::other)?.as_bytes())?;
        draft.as_file().sync_all()?;
        // If another process gets there first, its key stands.
        let _ = draft.persist_noclobber(&self.file);
        Ok(())
    }

    fn keys(&self) -> Result<&(SigningKey, RandomizedNonceKey), String> {
        let file = self.file.display();
        let load = || {
            if !self.file.exists() {
                self.create().map_err(|error| format!("cannot make {file}: {error}"))?;
            }
            let pem = read_file(&self.file)?;
            let signing = SigningKey::from_pem(&pem)
                .map_err(|why| format!("{file}: {why}; restore it, or delete it for a new one"))?;
            let secret = Digest::of_fields(&[b"lock", pem.split_whitespace().collect::<String>().as_bytes()]);
            Ok((signing, RandomizedNonceKey::new(&AES_256_GCM, &secret.0).map_err(|error| error.to_string())?))
        };
        self.keys.get_or_init(load).as_ref().map_err(String::clone)
    }

    pub(crate) fn key(&self) -> Result<&SigningKey, String> {
        self.keys().map(|(signing, _)| signing)
    }

    /// The `iss` of its tokens.
    pub(crate) fn issuer(&self) -> Result<String, String> {
        Ok(format!("urn:muster:{}", self.key()?.public().id()))
    }

    /// A JWK set, with the issuer beside it.
    pub(crate) fn published(&self) -> Result<Value, String> {
        Ok(json!({"issuer": self.issuer()?, "keys": [self.key()?.public()]}))
    }

    pub(crate) fn lock(&self, secret: String) -> Result<String, String> {
        let mut bytes = secret.into_bytes();
        let nonce =
            self.keys()?.1.seal_in_place_append_tag(Aad::empty(), &mut bytes).map_err(|error| error.to_string())?;
        Ok(hex::encode([nonce.as_ref().as_slice(), &bytes].concat()))
    }

    /// `None` if another key locked it.
    pub(crate) fn unlock(&self, locked: &str) -> Option<Vec<u8>> {
        let mut bytes = hex::decode(locked).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        Some(self.keys().ok()?.1.open_in_place(Nonce::from(&*nonce), Aad::empty(), rest).ok()?.to_vec())
    }
}
