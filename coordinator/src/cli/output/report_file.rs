//! The file that `--junit` names. A slip in that argument must not cost the user another file.

use super::pending_file::PendingFile;
use crate::cli::input::files;
use muster_server::service::ServiceError;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write, stderr, stdout};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A JUnit report's first suite begins within this many bytes.
const HEAD_BYTES: u64 = 1024;

pub(crate) struct ReportFile {
    path: PathBuf,
    /// Set for a pipe, a device or the command's own output, which cannot be replaced.
    stream: Option<File>,
}

impl ReportFile {
    /// Call it before the work begins. It refuses a file that holds something else. It empties an
    /// earlier report, so that this cannot pass for the new one if the command is killed.
    pub(crate) fn claim(path: &Path) -> Result<Self, ServiceError> {
        let failed = |error: io::Error| unwritable(path, error);
        let stream = match path.metadata() {
            Ok(found) if !found.is_file() => Some(File::create(path).map_err(failed)?),
            Ok(found) => own_output(&found),
            Err(_) => None,
        };
        if stream.is_none() {
            if path.exists() && !may_replace(path).map_err(failed)? {
                let why = "it is not a JUnit report, so it is left as it is; give `--junit` \
                           another file, such as report.xml";
                return Err(files::unusable(path, why));
            }
            File::create(path).map_err(failed)?;
            // This shows that the folder can be written too.
            PendingFile::replacing(path)?;
        }
        let path = path.into();
        Ok(Self { path, stream })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(self, xml: &str) -> Result<(), ServiceError> {
        self.write_with(|file| file.write_all(xml.as_bytes()))
    }

    /// A regular file gets the whole report, or none of it.
    pub(crate) fn write_with(
        self,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<(), ServiceError> {
        let Self { path, stream } = self;
        let failed = |error: io::Error| unwritable(&path, error);
        if let Some(mut stream) = stream {
            return write(&mut stream).map_err(failed);
        }
        let mut pending = PendingFile::replacing(&path)?;
        write(pending.file()).map_err(failed)?;
        pending.commit()
    }
}

pub(crate) fn unwritable(path: &Path, why: impl std::fmt::Display) -> ServiceError {
    files::unusable(path, format!("it cannot be written: {why}"))
}

/// Stdout or stderr, if it has been redirected to this file.
fn own_output(file: &Metadata) -> Option<File> {
    let streams = [
        stdout().as_fd().try_clone_to_owned(),
        stderr().as_fd().try_clone_to_owned(),
    ];
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
    let mut streams = streams.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(is_same))
}

/// Whether the file is named as XML, is empty, or is a JUnit report.
fn may_replace(path: &Path) -> io::Result<bool> {
    if path.extension().is_some_and(|extension| extension == "xml") {
        return Ok(true);
    }
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    let head = String::from_utf8_lossy(&head);
    Ok(head.is_empty() || (head.starts_with('<') && head.contains("<testsuite")))
}
