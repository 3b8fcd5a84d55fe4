//! The coordinator's own key.
//!
//! It signs cards and tokens. Two more keys are derived from it: one encrypts the secrets that must
//! be stored, and the other makes children's push tokens.
//!
//! On one machine, the key is in a file. In a cluster it is in the database, encrypted under the
//! *cluster key*, which each node has in an environment variable.

use super::secrets::read_file;
use agent_card::SigningKey;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use muster_base::Digest;
use serde_json::{Value, json};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, io};

const CLUSTER_KEY_VARIABLE: &str = "MUSTER_CLUSTER_KEY";
const MIN_CLUSTER_KEY_LENGTH: usize = 16;

/// Most commands never need the key, so it is read, or made, on first use.
pub struct Identity {
    source: KeySource,
    keys: OnceLock<Result<IdentityKeys, String>>,
}

impl Identity {
    /// The key in this file, which is created if it does not exist.
    pub fn from_file(file: PathBuf) -> Self {
        Self {
            source: KeySource::File(file),
            keys: OnceLock::new(),
        }
    }

    /// The key that a cluster's database holds, encrypted. `None` if it holds none yet.
    pub fn from_cluster(stored: Option<String>) -> Self {
        Self {
            source: KeySource::Cluster(stored),
            keys: OnceLock::new(),
        }
    }

    /// An encrypted key for a cluster's database to keep: the one in `file` if that exists, or else
    /// a new one.
    pub fn encrypted_key_for_cluster(file: &Path) -> Result<String, String> {
        let pem = if file.exists() {
            read_key_file(file)?.pem
        } else {
            SigningKey::generate().map_err(|why| why.to_string())?
        };
        SecretCipher::from_cluster_key()?.encrypt(pem)
    }

    /// Fails if the cluster key is not set, or is too short.
    pub fn check_cluster_key() -> Result<(), String> {
        SecretCipher::from_cluster_key().map(drop)
    }

    /// What a cluster's database should keep in place of `stored`, if that is missing or is not
    /// encrypted. `None` if it should stay as it is.
    ///
    /// With no cluster key it always stays, and only what needs the signing key is refused.
    pub fn key_to_store(stored: Option<&str>, file: &Path) -> Result<Option<String>, String> {
        if cluster_key().is_none() {
            return Ok(None);
        }
        match stored {
            None => Self::encrypted_key_for_cluster(file).map(Some),
            Some(pem) if pem.contains("PRIVATE KEY") => {
                let cipher = SecretCipher::from_cluster_key()?;
                cipher.encrypt(pem.to_owned()).map(Some)
            }
            Some(_) => Ok(None),
        }
    }

    pub fn signing_key(&self) -> Result<&SigningKey, String> {
        self.keys().map(|keys| &keys.signing)
    }

    /// What children's push tokens are derived from.
    pub fn push_secret(&self) -> Result<Digest, String> {
        self.keys().map(|keys| keys.push_secret)
    }

    /// The `iss` claim of the tokens that it signs.
    pub fn issuer(&self) -> Result<String, String> {
        Ok(format!("urn:muster:{}", self.signing_key()?.public().id()))
    }

    /// The public key as a JWK set, with the issuer beside it.
    pub fn jwk_set(&self) -> Result<Value, String> {
        Ok(json!({"issuer": self.issuer()?, "keys": [self.signing_key()?.public()]}))
    }

    /// Encrypts a secret that must be stored.
    pub fn encrypt(&self, secret: String) -> Result<String, String> {
        self.keys()?.cipher.encrypt(secret)
    }

    /// `None` if the secret was not encrypted with this key, or the key cannot be loaded.
    pub fn decrypt(&self, encrypted: &str) -> Option<Vec<u8>> {
        self.keys().ok()?.cipher.decrypt(encrypted)
    }

    fn keys(&self) -> Result<&IdentityKeys, String> {
        self.keys
            .get_or_init(|| self.source.load_or_create())
            .as_ref()
            .map_err(String::clone)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

enum KeySource {
    File(PathBuf),
    /// The encrypted key from the database, if that has one.
    Cluster(Option<String>),
}

impl KeySource {
    fn load_or_create(&self) -> Result<IdentityKeys, String> {
        match self {
            Self::File(file) => {
                if !file.exists() {
                    create_key_file(file)
                        .map_err(|error| format!("cannot make {}: {error}", file.display()))?;
                }
                Ok(read_key_file(file)?.keys)
            }
            Self::Cluster(stored) => {
                let cipher = SecretCipher::from_cluster_key()?;
                let Some(pem) = stored.as_ref().and_then(|stored| cipher.decrypt(stored)) else {
                    return Err(format!(
                        "{CLUSTER_KEY_VARIABLE} is not the one that this cluster was set up with"
                    ));
                };
                IdentityKeys::from_pem(&String::from_utf8_lossy(&pem))
            }
        }
    }
}

struct KeyFile {
    pem: String,
    keys: IdentityKeys,
}

fn read_key_file(file: &Path) -> Result<KeyFile, String> {
    let pem = read_file(file)?;
    let keys = IdentityKeys::from_pem(&pem).map_err(|why| {
        let file = file.display();
        format!("{file}: {why}; restore it, or delete it for a new one")
    })?;
    Ok(KeyFile { pem, keys })
}

fn create_key_file(file: &Path) -> io::Result<()> {
    let folder = file.with_file_name(".");
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    let pem = SigningKey::generate().map_err(io::Error::other)?;
    temporary.write_all(pem.as_bytes())?;
    temporary.as_file().sync_all()?;
    // If another process creates the file first, its key is the one that is used.
    let _ = temporary.persist_noclobber(file);
    Ok(())
}

/// The signing key, and those that are derived from it.
struct IdentityKeys {
    signing: SigningKey,
    cipher: SecretCipher,
    push_secret: Digest,
}

impl IdentityKeys {
    fn from_pem(pem: &str) -> Result<Self, String> {
        // White space is left out, so that a change of line endings does not change the keys.
        let secret: String = pem.split_whitespace().collect();
        Ok(Self {
            signing: SigningKey::from_pem(pem).map_err(|why| why.to_string())?,
            cipher: SecretCipher::derive(&secret)?,
            push_secret: Digest::of_fields(&[b"push", secret.as_bytes()]),
        })
    }
}

/// Encrypts with AES-256-GCM, in the stored format that `docs/storage.md` calls a locked secret.
struct SecretCipher {
    key: RandomizedNonceKey,
}

impl SecretCipher {
    fn derive(secret: &str) -> Result<Self, String> {
        let digest = Digest::of_fields(&[b"lock", secret.as_bytes()]);
        let key = RandomizedNonceKey::new(&AES_256_GCM, &digest.0);
        let key = key.map_err(|error| error.to_string())?;
        Ok(Self { key })
    }

    fn from_cluster_key() -> Result<Self, String> {
        match cluster_key() {
            None => Err(format!(
                "a cluster needs {CLUSTER_KEY_VARIABLE}, which encrypts its signing key in the \
                 database. Set it as on the other nodes. If none has it yet, make one with \
                 `openssl rand -hex 32`, and keep it safe"
            )),
            Some(short) if short.len() < MIN_CLUSTER_KEY_LENGTH => Err(format!(
                "{CLUSTER_KEY_VARIABLE} must have {MIN_CLUSTER_KEY_LENGTH} characters or more; \
                 `openssl rand -hex 32` makes one"
            )),
            Some(secret) => Self::derive(&secret),
        }
    }

    /// Returns the nonce, the ciphertext and its tag, in hex.
    fn encrypt(&self, secret: String) -> Result<String, String> {
        let mut bytes = secret.into_bytes();
        let nonce = self
            .key
            .seal_in_place_append_tag(Aad::empty(), &mut bytes)
            .map_err(|error| error.to_string())?;
        Ok(hex::encode([nonce.as_ref().as_slice(), &bytes].concat()))
    }

    fn decrypt(&self, encrypted: &str) -> Option<Vec<u8>> {
        let mut bytes = hex::decode(encrypted).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::from(&*nonce);
        let secret = self.key.open_in_place(nonce, Aad::empty(), ciphertext);
        Some(secret.ok()?.to_vec())
    }
}

/// `None` if the variable is not set, or is blank.
fn cluster_key() -> Option<String> {
    let value = std::env::var(CLUSTER_KEY_VARIABLE).ok()?;
    let key = value.trim();
    (!key.is_empty()).then(|| key.to_owned())
}

#[cfg(test)]
mod tests {
    use super::SecretCipher;

    /// The bytes were made by another implementation, from the formula in `docs/storage.md`.
    #[test]
    fn a_secret_in_the_released_format_is_decrypted() {
        let encrypted = "000102030405060708090a0ba58c95e98d5eeb485fa149459e4e1ade0c4e73413cbf8a27";
        let decrypt = |key| SecretCipher::derive(key).unwrap().decrypt(encrypted);
        assert_eq!(decrypt("a key"), Some(b"a secret".to_vec()));
        assert_eq!(decrypt("another"), None);
    }
}
