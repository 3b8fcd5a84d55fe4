//! The data directory: the operator's token, and the note that a running server leaves in it.

use super::{Code, Failure, Service};
use crate::base::to_json;
use crate::ledger::{Ledger, OwnerId};
use crate::runtime::Callbacks;
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use url::Url;

#[derive(Clone)]
pub(crate) struct DataDir(PathBuf);

#[derive(Serialize, Deserialize)]
struct ServerNote {
    url: Url,
    owner: OwnerId,
}

impl DataDir {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn has_ledger(&self) -> bool {
        Ledger::file(&self.0).exists()
    }

    fn token_file(&self) -> PathBuf {
        self.0.join("operator.token")
    }

    fn unusable(&self, error: &io::Error) -> Failure {
        Code::Invalid.because(format!(
            "cannot use the data directory {}: {error}; choose another with `--data`",
            self.0.display()
        ))
    }

    pub(crate) fn operator_token(&self) -> Result<String, Failure> {
        let file = self.token_file();
        match std::fs::read_to_string(&file).map(|token| token.trim().to_owned()) {
            Ok(token) if !token.is_empty() => Ok(token),
            Ok(_) => {
                Err(Code::Invalid.because(format!("{} is empty; delete it, and a new token is made", file.display())))
            }
            Err(error) => Err(Code::Invalid.because(format!(
                "cannot read the operator token in {}: {error}; set MUSTER_TOKEN, or give the server's `--data`",
                file.display()
            ))),
        }
    }

    /// Makes the directory and the token if they are not there, each for its owner alone. Gives the token.
    pub(super) fn prepare(&self) -> Result<String, Failure> {
        let create = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            if !self.token_file().exists() {
                // If another process gets there first, its token stands.
                let _ =
                    self.draft(&format!("{}\n", crate::registry::new_token()?))?.persist_noclobber(self.token_file());
            }
            Ok(())
        };
        create().map_err(|error| self.unusable(&error))?;
        self.operator_token()
    }

    /// A private file to be renamed into place, so that nobody sees half of it.
    fn draft(&self, text: &str) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.0)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file)
    }

    /// The address of the server that is running on this directory.
    pub(crate) fn server(&self) -> Option<Url> {
        let note: ServerNote = serde_json::from_slice(&std::fs::read(self.0.join("server.json")).ok()?).ok()?;
        Ledger::is_alive_in(&self.0, note.owner).then_some(note.url)
    }

    pub(crate) fn announce_server(&self, url: Url, service: &Service) -> Result<(), Failure> {
        let note = to_json(&ServerNote { url, owner: service.runtime.ledger.me() });
        let written = self.draft(&note).and_then(|file| Ok(file.persist(self.0.join("server.json"))?));
        written.map(drop).map_err(|error| self.unusable(&error))
    }
}

impl Service {
    /// From now on, children that can push are asked to, at this address.
    pub(crate) fn invite_pushes(&self, public_url: Url) {
        self.runtime.callbacks.get_or_init(|| Callbacks { public_url, secret: self.operator_token.clone() });
    }
}
