//! `muster.lock`, which records the card that each agent was pinned to, for each environment.

use crate::cli::input::files;
use muster_server::service::{ErrorCode, LockedPins, ServiceError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LockFile {
    format: u32,
    /// The pins, by the name that `--env` gives.
    environments: BTreeMap<String, LockedPins>,
}

impl LockFile {
    /// A file that does not exist counts as one with no pins.
    pub(super) fn read(path: &Path) -> Result<Self, ServiceError> {
        if !path.exists() {
            return Ok(Self {
                format: FORMAT_VERSION,
                environments: BTreeMap::new(),
            });
        }
        let file: Self = serde_json::from_str(&files::read_text(path)?).map_err(|error| {
            let fix = "restore it, or delete it to lock the cards as they are now";
            files::unusable(path, format!("{error}; {fix}"))
        })?;
        if file.format != FORMAT_VERSION {
            let why = "a newer Muster has written it; upgrade";
            return Err(files::unusable(path, why));
        }
        Ok(file)
    }

    pub(super) fn pins(&self, env: &str) -> LockedPins {
        self.environments.get(env).cloned().unwrap_or_default()
    }

    pub(super) fn set_pins(&mut self, env: &str, pins: LockedPins) {
        self.environments.insert(env.to_owned(), pins);
    }
}

/// Replaces the lock file in one step, by renaming a temporary file.
pub(super) struct LockFileWriter<'a> {
    temporary: NamedTempFile,
    path: &'a Path,
}

impl<'a> LockFileWriter<'a> {
    /// `path` is that of the lock file, which must be in `folder`.
    pub(super) fn open(folder: &Path, path: &'a Path) -> Result<Self, ServiceError> {
        // A temporary file is private by default. This one gets an ordinary file's permissions.
        let temporary = tempfile::Builder::new()
            .prefix(".muster")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .map_err(|error| {
                let why = format!("it cannot be written: {error}; `--locked` leaves it alone");
                files::unusable(path, why)
            })?;
        Ok(Self { temporary, path })
    }

    /// Its error assumes that the registry has been changed already.
    pub(super) fn write(self, lock_file: &LockFile) -> Result<(), ServiceError> {
        let Self {
            mut temporary,
            path,
        } = self;
        let text = serde_json::to_string_pretty(lock_file).unwrap_or_default();
        let replace = || -> std::io::Result<()> {
            writeln!(temporary, "{text}")?;
            temporary.persist(path)?;
            Ok(())
        };
        replace().map_err(|error| {
            ErrorCode::Unavailable.because(format!(
                "all is applied, but {} cannot be written: {error}; apply again",
                path.display()
            ))
        })
    }
}
