//! The file locks by which processes on one data directory see each other.
//!
//! A process is a live owner for as long as it holds the lock on `owners/ID.lock`. The kernel
//! releases that lock however the process ends, so SQLite needs no lease that could lapse.
//!
//! A process also holds `open.lock` while it opens the store. So none can open it between another's
//! check that it is alone and the migration that follows.

use crate::OwnerId;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

const OWNERS_FOLDER: &str = "owners";

/// This process's owner id, and the lock which shows that it is alive.
pub(super) struct OwnerLock {
    pub id: OwnerId,
    /// The data directory.
    pub directory: PathBuf,
    _lock: File,
}

fn lock_path(directory: &Path, owner: OwnerId) -> PathBuf {
    directory
        .join(OWNERS_FOLDER)
        .join(format!("{:016x}.lock", owner.0))
}

/// If the lock cannot be checked, it counts as held. Taking a live owner's tasks would do more
/// harm, because it would put their sends in doubt.
fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => match file.try_lock_shared() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock | TryLockError::Error(_)) => true,
        },
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

pub(super) fn is_alive(directory: &Path, owner: OwnerId) -> bool {
    is_locked(&lock_path(directory, owner))
}

fn remove_files_of_dead_owners(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory.join(OWNERS_FOLDER))? {
        let path = entry?.path();
        if !is_locked(&path) {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

impl OwnerLock {
    /// Makes this process an owner, under a new id. It also returns `open.lock`, which keeps other
    /// processes from opening the store until it is dropped.
    pub(super) fn acquire(directory: &Path) -> io::Result<(Self, File)> {
        fs::create_dir_all(directory.join(OWNERS_FOLDER))?;
        let open_lock = File::create(directory.join("open.lock"))?;
        open_lock.lock()?;
        remove_files_of_dead_owners(directory)?;

        let id = OwnerId::random();
        let lock = File::create_new(lock_path(directory, id))?;
        lock.lock()?;
        let owner = Self {
            id,
            directory: directory.to_owned(),
            _lock: lock,
        };
        Ok((owner, open_lock))
    }

    /// Whether no other process has the store open.
    pub(super) fn is_alone(&self) -> io::Result<bool> {
        let own_path = lock_path(&self.directory, self.id);
        let entries: Vec<_> =
            fs::read_dir(self.directory.join(OWNERS_FOLDER))?.collect::<io::Result<_>>()?;
        let mut paths = entries.iter().map(fs::DirEntry::path);
        Ok(paths.all(|path| path == own_path || !is_locked(&path)))
    }
}

impl Drop for OwnerLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(lock_path(&self.directory, self.id));
    }
}
