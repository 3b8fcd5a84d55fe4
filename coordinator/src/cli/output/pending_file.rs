//! Writes a file so that it appears whole or not at all.

use crate::cli::input::files::unusable;
use muster_server::service::ServiceError;
use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A temporary file, readable only by its owner, that [`Self::commit`] moves to its target. If it
/// is dropped instead, it is deleted.
pub(crate) struct PendingFile {
    temporary: NamedTempFile,
    target: PathBuf,
    may_replace: bool,
}

impl PendingFile {
    /// Fails if `target` exists.
    pub(crate) fn create(target: &Path) -> Result<Self, ServiceError> {
        if target.exists() {
            return Err(unusable(target, "it is there already; name a new file"));
        }
        Self::beside(target)
    }

    /// For a `target` that exists. It keeps its permissions, and a link to it stays a link.
    pub(crate) fn replacing(target: &Path) -> Result<Self, ServiceError> {
        let failed = |error: std::io::Error| unusable(target, error);
        let pending = Self::beside(&target.canonicalize().map_err(failed)?)?;
        let permissions = target.metadata().map_err(failed)?.permissions();
        let file = pending.temporary.as_file();
        file.set_permissions(permissions).map_err(failed)?;
        Ok(Self {
            may_replace: true,
            ..pending
        })
    }

    fn beside(target: &Path) -> Result<Self, ServiceError> {
        let folder = target.with_file_name(".");
        let temporary = NamedTempFile::new_in(folder).map_err(|error| {
            // The error's own text names the temporary file.
            let why = match error.kind() {
                ErrorKind::NotFound => "its folder does not exist".to_owned(),
                kind => kind.to_string(),
            };
            unusable(target, format!("it cannot be written: {why}"))
        })?;
        Ok(Self {
            temporary,
            target: target.into(),
            may_replace: false,
        })
    }

    pub(crate) fn temporary_path(&self) -> &Path {
        self.temporary.path()
    }

    pub(crate) fn file(&mut self) -> &mut File {
        self.temporary.as_file_mut()
    }

    pub(crate) fn write_line(&mut self, line: impl Display) -> Result<(), ServiceError> {
        self.temporary
            .write_all(format!("{line}\n").as_bytes())
            .map_err(|error| unusable(&self.target, error))
    }

    /// Moves the file to its target, and returns once both it and its name are on disk.
    pub(crate) fn commit(self) -> Result<(), ServiceError> {
        let Self {
            temporary,
            target,
            may_replace,
        } = self;
        let persist = || {
            temporary.as_file().sync_all()?;
            if may_replace {
                temporary.persist(&target)?;
            } else {
                temporary.persist_noclobber(&target)?;
            }
            let folder = target.with_file_name(".");
            File::open(folder)?.sync_all()
        };
        persist().map_err(|error| unusable(&target, error))
    }
}
