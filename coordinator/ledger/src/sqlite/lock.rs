//! An owner is a process that holds a file lock. The kernel lets go of it however the process ends.

use crate::OwnerId;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub(super) struct Owner {
    pub id: OwnerId,
    pub directory: PathBuf,
    _lock: File,
}

fn lock_file(directory: &Path, owner: OwnerId) -> PathBuf {
    directory
        .join("owners")
        .join(format!("{:016x}.lock", owner.0))
}

/// In doubt an owner counts as alive, since taking a live owner's tasks would put its sends in doubt.
fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => matches!(
            file.try_lock_shared(),
            Err(TryLockError::WouldBlock | TryLockError::Error(_))
        ),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

pub(super) fn is_alive(directory: &Path, owner: OwnerId) -> bool {
    is_locked(&lock_file(directory, owner))
}

impl Owner {
    /// Becomes an owner. The file that comes with it keeps other processes from opening the store until it is dropped.
    pub(super) fn enter(directory: &Path) -> io::Result<(Self, File)> {
        fs::create_dir_all(directory.join("owners"))?;
        let opening = File::create(directory.join("open.lock"))?;
        opening.lock()?;
        for entry in fs::read_dir(directory.join("owners"))? {
            let path = entry?.path();
            if !is_locked(&path) {
                let _ = fs::remove_file(path);
            }
        }
        let id = OwnerId::random();
        let lock = File::create_new(lock_file(directory, id))?;
        lock.lock()?;
        Ok((
            Self {
                id,
                directory: directory.to_owned(),
                _lock: lock,
            },
            opening,
        ))
    }

    /// Whether no other process has the store open.
    pub(super) fn is_alone(&self) -> io::Result<bool> {
        let others = fs::read_dir(self.directory.join("owners"))?
            .collect::<io::Result<Vec<_>>>()?
            .into_iter();
        Ok(!others
            .map(|entry| entry.path())
            .any(|path| path != lock_file(&self.directory, self.id) && is_locked(&path)))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = fs::remove_file(lock_file(&self.directory, self.id));
    }
}
