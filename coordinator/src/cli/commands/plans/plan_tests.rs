//! `muster plans test`.

use crate::cli::input::files;
use crate::cli::output::terminal::{Out, one_line};
use crate::cli::{Exit, Outcome};
use muster_base::{counted, spell_duration};
use muster_core::plan::test_file::TrialFile;
use muster_server::service::{Failure, TestPlan, Tried};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) fn run(paths: &[PathBuf], out: Out) -> Outcome {
    let mut found = BTreeSet::new();
    for path in paths {
        found.extend(find(path)?);
    }
    let mut tried = Vec::new();
    for file in found {
        try_file(&file, &mut tried, out)?;
    }
    let failed = tried.iter().filter(|one| !one.passed).count();
    out.either(&tried, |tried| {
        format!(
            "{}: {} passed, {failed} failed",
            counted(tried.len(), "test"),
            tried.len() - failed
        )
    });
    Ok(if failed == 0 { Exit::Done } else { Exit::Fault })
}

fn is_tests(path: &Path) -> bool {
    ENDINGS
        .iter()
        .any(|ending| path.to_string_lossy().ends_with(&format!(".test.{ending}")))
}

/// The files of tests that a path stands for.
fn find(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.exists() {
        return Err(files::unusable(path, "there is no such file or folder"));
    } else if path.is_dir() {
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        };
        let entries: Result<Vec<_>, _> = walkdir::WalkDir::new(path)
            .into_iter()
            .filter_entry(is_shown)
            .collect();
        let entries = entries.map_err(|error| files::unusable(path, error))?;
        let tests: Vec<_> = entries
            .into_iter()
            .map(walkdir::DirEntry::into_path)
            .filter(|path| is_tests(path))
            .collect();
        let none = || {
            files::unusable(
                path,
                "it holds no tests; write those of NAME.yaml in NAME.test.yaml",
            )
        };
        return Some(tests)
            .filter(|tests| !tests.is_empty())
            .ok_or_else(none);
    } else if is_tests(path) {
        return Ok(vec![path.to_owned()]);
    }
    let beside = ENDINGS.map(|ending| path.with_extension(format!("test.{ending}")));
    let none = || {
        files::unusable(
            path,
            format!("it has no tests; write them in {}", beside[0].display()),
        )
    };
    Ok(vec![
        beside
            .iter()
            .find(|path| path.is_file())
            .cloned()
            .ok_or_else(none)?,
    ])
}

/// The tests, with the plan beside them and the plans that they list for it.
fn gather(path: &Path) -> Result<TestPlan, Failure> {
    let (file, tests) = (path.display().to_string(), files::text(path)?);
    let nested = TrialFile::read(&file, &tests)?.plan_files().to_vec();
    let beside = ENDINGS.map(|ending| path.with_extension("").with_extension(ending));
    let none = || {
        files::unusable(
            path,
            format!(
                "there is no plan beside it, such as {}",
                beside[0].display()
            ),
        )
    };
    let plan = files::plan(beside.iter().find(|path| path.is_file()).ok_or_else(none)?)?;
    let nested = nested
        .iter()
        .map(|name| files::plan(&path.with_file_name(name)))
        .collect::<Result<_, _>>()?;
    Ok(TestPlan {
        plan,
        nested,
        file,
        tests,
    })
}

fn try_file(path: &Path, all: &mut Vec<Tried>, out: Out) -> Result<(), Failure> {
    let tried = gather(path)?.run()?;
    if !out.json {
        out.line(one_line(&path.display().to_string()));
        for Tried {
            name,
            passed,
            faults,
            virtual_ms,
            story,
            ..
        } in &tried
        {
            let (word, took) = (
                if *passed { "ok  " } else { "FAIL" },
                spell_duration(Duration::from_millis(*virtual_ms)),
            );
            out.line(format_args!(
                "  {word}  {}  ({took} of virtual time)",
                one_line(name)
            ));
            faults
                .iter()
                .chain(story)
                .for_each(|line| out.line(format_args!("        {}", one_line(line))));
        }
    }
    all.extend(tried);
    Ok(())
}
