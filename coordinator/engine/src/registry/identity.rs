//! The coordinator's own key. It signs cards and tokens, and locks the secrets that must be stored.

use super::read_file;
use agent_card::SigningKey;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use muster_base::Digest;
use serde_json::{Value, json};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The variable whose value locks a cluster's signing key in its database.
const CLUSTER_KEY: &str = "MUSTER_CLUSTER_KEY";
const SHORTEST_CLUSTER_KEY: usize = 16;

/// Most commands never need the key, so it is read, or made, on first use.
pub struct Identity {
    home: Home,
    keys: OnceLock<Result<Keys, String>>,
}

enum Home {
    File(PathBuf),
    /// As the database has it.
    Cluster(Option<String>),
}

struct Keys {
    signing: SigningKey,
    lock: Lock,
    for_pushes: Digest,
}

fn cluster_key() -> Option<String> {
    std::env::var(CLUSTER_KEY)
        .ok()
        .map(|key| key.trim().to_owned())
        .filter(|key| !key.is_empty())
}

struct Lock(RandomizedNonceKey);

impl Lock {
    fn of(secret: &str) -> Result<Self, String> {
        let key = Digest::of_fields(&[b"lock", secret.as_bytes()]);
        RandomizedNonceKey::new(&AES_256_GCM, &key.0)
            .map(Self)
            .map_err(|error| error.to_string())
    }

    fn of_the_cluster() -> Result<Self, String> {
        match cluster_key() {
            None => Err(format!(
                "a cluster needs {CLUSTER_KEY}, which encrypts its signing key in the database. Set it as on the other \
                 nodes. If none has it yet, make one with `openssl rand -hex 32`, and keep it safe"
            )),
            Some(short) if short.len() < SHORTEST_CLUSTER_KEY => Err(format!(
                "{CLUSTER_KEY} must have {SHORTEST_CLUSTER_KEY} characters or more; `openssl rand -hex 32` makes one"
            )),
            Some(secret) => Self::of(&secret),
        }
    }

    fn close(&self, secret: String) -> Result<String, String> {
        let mut bytes = secret.into_bytes();
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::empty(), &mut bytes)
            .map_err(|error| error.to_string())?;
        Ok(hex::encode([nonce.as_ref().as_slice(), &bytes].concat()))
    }

    fn open(&self, locked: &str) -> Option<Vec<u8>> {
        let mut bytes = hex::decode(locked).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        Some(
            self.0
                .open_in_place(Nonce::from(&*nonce), Aad::empty(), rest)
                .ok()?
                .to_vec(),
        )
    }
}

impl Keys {
    fn of(pem: &str) -> Result<Self, String> {
        let secret = pem.split_whitespace().collect::<String>();
        let (signing, for_pushes) = (
            SigningKey::from_pem(pem),
            Digest::of_fields(&[b"push", secret.as_bytes()]),
        );
        Ok(Self {
            signing: signing.map_err(|why| why.to_string())?,
            lock: Lock::of(&secret)?,
            for_pushes,
        })
    }
}

fn read_key(file: &Path) -> Result<(String, Keys), String> {
    let pem = read_file(file)?;
    let keys = Keys::of(&pem).map_err(|why| {
        format!(
            "{}: {why}; restore it, or delete it for a new one",
            file.display()
        )
    })?;
    Ok((pem, keys))
}

fn create_key(file: &Path) -> std::io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(file.with_file_name("."))?;
    draft.write_all(
        SigningKey::generate()
            .map_err(std::io::Error::other)?
            .as_bytes(),
    )?;
    draft.as_file().sync_all()?;
    // If another process gets there first, its key stands.
    let _ = draft.persist_noclobber(file);
    Ok(())
}

impl Home {
    fn keys(&self) -> Result<Keys, String> {
        let stored = match self {
            Self::File(file) if file.exists() => return Ok(read_key(file)?.1),
            Self::File(file) => {
                create_key(file)
                    .map_err(|error| format!("cannot make {}: {error}", file.display()))?;
                return Ok(read_key(file)?.1);
            }
            Self::Cluster(stored) => stored,
        };
        let lock = Lock::of_the_cluster()?;
        let pem = stored.as_deref().and_then(|stored| lock.open(stored));
        let pem = pem.ok_or(format!(
            "{CLUSTER_KEY} is not the one that this cluster was set up with"
        ))?;
        Keys::of(&String::from_utf8_lossy(&pem))
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

impl Identity {
    pub fn at(file: PathBuf) -> Self {
        Self {
            home: Home::File(file),
            keys: OnceLock::new(),
        }
    }

    /// What a cluster's database is to keep: the key in `file` if there is one, or else a new one.
    pub fn for_a_cluster(file: &Path) -> Result<String, String> {
        let pem = if file.exists() {
            read_key(file)?.0
        } else {
            SigningKey::generate().map_err(|why| why.to_string())?
        };
        Lock::of_the_cluster()?.close(pem)
    }

    pub fn check_cluster_key() -> Result<(), String> {
        Lock::of_the_cluster().map(drop)
    }

    /// What the database is to keep in place of `stored`, if that is missing or in the clear.
    ///
    /// With no cluster key it stays as it is, and only what needs the signing key is refused.
    pub fn to_store(stored: Option<&str>, file: &Path) -> Result<Option<String>, String> {
        match stored {
            _ if cluster_key().is_none() => Ok(None),
            None => Self::for_a_cluster(file).map(Some),
            Some(pem) if pem.contains("PRIVATE KEY") => {
                Lock::of_the_cluster()?.close(pem.to_owned()).map(Some)
            }
            Some(_) => Ok(None),
        }
    }

    pub fn of_a_cluster(stored: Option<String>) -> Self {
        Self {
            home: Home::Cluster(stored),
            keys: OnceLock::new(),
        }
    }

    fn keys(&self) -> Result<&Keys, String> {
        self.keys
            .get_or_init(|| self.home.keys())
            .as_ref()
            .map_err(String::clone)
    }

    pub fn key(&self) -> Result<&SigningKey, String> {
        self.keys().map(|keys| &keys.signing)
    }

    /// What children's push tokens are derived from.
    pub fn push_secret(&self) -> Result<Digest, String> {
        self.keys().map(|keys| keys.for_pushes)
    }

    /// The `iss` of its tokens.
    pub fn issuer(&self) -> Result<String, String> {
        Ok(format!("urn:muster:{}", self.key()?.public().id()))
    }

    /// A JWK set, with the issuer beside it.
    pub fn published(&self) -> Result<Value, String> {
        Ok(json!({"issuer": self.issuer()?, "keys": [self.key()?.public()]}))
    }

    pub fn lock(&self, secret: String) -> Result<String, String> {
        self.keys()?.lock.close(secret)
    }

    /// `None` if another key locked it.
    pub fn unlock(&self, locked: &str) -> Option<Vec<u8>> {
        self.keys().ok()?.lock.open(locked)
    }
}

#[cfg(test)]
mod tests {
    /// The bytes were made by another implementation, from the formula in `docs/storage.md`.
    #[test]
    fn a_secret_that_was_locked_in_the_released_format_opens() {
        let open = |key| {
            super::Lock::of(key)
                .unwrap()
                .open("000102030405060708090a0ba58c95e98d5eeb485fa149459e4e1ade0c4e73413cbf8a27")
        };
        assert_eq!(
            [open("a key"), open("another")],
            [Some(b"a secret".to_vec()), None]
        );
    }
}
