//! `--save DIR`, which writes the files of a task's result.

use super::names::SafeName;
use super::{bytes_of, label, of_task, size};
use crate::cli::output::{Printer, one_line};
use clap::Args;
use muster_base::counted;
use muster_core::machine::Stage;
use muster_server::service::{ErrorCode, ServiceError, TaskView};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct SaveArgs {
    /// Write the result's files into this folder, which is made if need be; nothing is overwritten
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl SaveArgs {
    /// Makes the folder, and checks that it can be written. `None` without `--save`.
    pub(crate) fn prepare(self) -> Result<Option<SaveDir>, ServiceError> {
        let Some(path) = self.save else {
            return Ok(None);
        };
        let trial_file = fs::create_dir_all(&path).and_then(|()| tempfile::tempfile_in(&path));
        if let Err(error) = trial_file {
            let why = match error.kind() {
                ErrorKind::AlreadyExists => "it is not a folder".to_owned(),
                kind => kind.to_string(),
            };
            return Err(ErrorCode::Invalid.because(format!(
                "`--save` cannot write into {}: {why}; name another folder",
                path.display()
            )));
        }
        Ok(Some(SaveDir {
            path,
            last_numbers: HashMap::new(),
        }))
    }
}

pub(crate) struct SaveDir {
    path: PathBuf,
    /// For each name, the highest number that has been tried with it.
    last_numbers: HashMap<SafeName, usize>,
}

impl SaveDir {
    /// Writes the task's files, and says on stderr what it wrote.
    pub(crate) fn save(mut self, task: &TaskView, out: Printer) -> Result<(), ServiceError> {
        if task.state != Stage::Completed {
            out.note("Nothing was saved, because the task has no result.");
            return Ok(());
        }
        let files = of_task(task);
        if files.is_empty() {
            out.note(
                "Nothing was saved, because the result has no files. A step keeps its agent's \
                 files only with `expect: parts`.",
            );
        }
        for file in &files {
            let Some(bytes) = bytes_of(file) else {
                let note = format!("not saved, since no URL is fetched: {}", label(file));
                out.note(one_line(&note));
                continue;
            };
            let path = self.write(&SafeName::of(file), bytes).map_err(|error| {
                ErrorCode::Unavailable.because(format!(
                    "cannot save {} in {}: {error}; the result is kept, and \
                     `muster tasks show {} --save DIR` tries again",
                    label(file),
                    self.path.display(),
                    task.id
                ))
            })?;
            out.note(format_args!("saved {} ({})", path.display(), size(bytes)));
        }
        Ok(())
    }

    /// Writes a new file under the first form of `name` that is free, and returns its path.
    fn write(&mut self, name: &SafeName, bytes: &[u8]) -> io::Result<PathBuf> {
        let number = self.last_numbers.entry(name.clone()).or_default();
        let (mut file, path) = loop {
            *number += 1;
            let path = self.path.join(name.numbered(*number));
            // This fails on a symbolic link too, even one that leads nowhere.
            match File::create_new(&path) {
                Ok(file) => break (file, path),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
            }
        };
        if let Err(error) = file.write_all(bytes) {
            let _ = fs::remove_file(&path);
            return Err(error);
        }
        Ok(path)
    }
}

/// Says how to save the task's files, if it has any.
pub(crate) fn offer_to_save(task: &TaskView, out: Printer) {
    if out.json {
        return;
    }
    let count = of_task(task).iter().filter_map(bytes_of).count();
    if count > 0 {
        out.note(format_args!(
            "The result has {}, which `muster tasks show {} --save DIR` writes.",
            counted(count, "file"),
            task.id
        ));
    }
}
