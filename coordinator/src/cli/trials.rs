//! `muster plans test`.

use super::terminal::{Out, one_line};
use super::{Exit, Outcome, files};
use crate::base::{PlanName, clip, counted, spell_duration};
use crate::machine::{Event, State};
use crate::plan::trial::TrialFile;
use crate::plan::{Plan, Program};
use crate::rehearsal::{Verdict, rehearse};
use crate::service::{Code, Failure, story};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const ENDINGS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_EVENTS_TOLD: usize = 60;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tried {
    file: PathBuf,
    name: String,
    passed: bool,
    faults: Vec<String>,
    virtual_ms: u128,
}

pub(super) fn run(paths: &[PathBuf], out: Out) -> Outcome {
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
        format!("{}: {} passed, {failed} failed", counted(tried.len(), "test"), tried.len() - failed)
    });
    Ok(if failed == 0 { Exit::Done } else { Exit::Fault })
}

fn is_tests(path: &Path) -> bool {
    ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(&format!(".test.{ending}")))
}

/// The files of tests that a path stands for.
fn find(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.exists() {
        return Err(files::unusable(path, "there is no such file or folder"));
    } else if path.is_dir() {
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
        let entries: Result<Vec<_>, _> = walkdir::WalkDir::new(path).into_iter().filter_entry(is_shown).collect();
        let entries = entries.map_err(|error| files::unusable(path, error))?;
        let tests: Vec<_> =
            entries.into_iter().map(walkdir::DirEntry::into_path).filter(|path| is_tests(path)).collect();
        let none = || files::unusable(path, "it holds no tests; write those of NAME.yaml in NAME.test.yaml");
        return Some(tests).filter(|tests| !tests.is_empty()).ok_or_else(none);
    } else if is_tests(path) {
        return Ok(vec![path.to_owned()]);
    }
    let beside = ENDINGS.map(|ending| path.with_extension(format!("test.{ending}")));
    let none = || files::unusable(path, format!("it has no tests; write them in {}", beside[0].display()));
    Ok(vec![beside.iter().find(|path| path.is_file()).cloned().ok_or_else(none)?])
}

fn try_file(path: &Path, tried: &mut Vec<Tried>, out: Out) -> Result<(), Failure> {
    let (name, text) = (path.display().to_string(), files::text(path)?);
    let file = TrialFile::read(&name, &text)?;
    let program = program(path, file.plan_files())?;
    let (trials, pins) = file.compile(&program)?;
    if !out.json {
        out.line(one_line(&name));
    }
    for trial in trials {
        let Verdict { faults, took, record } = rehearse(&program, &pins, &trial);
        if !out.json {
            let word = if faults.is_empty() { "ok  " } else { "FAIL" };
            out.line(format_args!("  {word}  {}  ({} of virtual time)", one_line(&trial.name), spell_duration(took)));
            let story = record
                .filter(|_| !faults.is_empty())
                .and_then(|(id, events)| tell(State::begin(id, events.first()?).ok()?, &events));
            faults
                .iter()
                .chain(story.iter().flatten())
                .for_each(|line| out.line(format_args!("        {}", one_line(line))));
        }
        tried.push(Tried {
            file: path.to_owned(),
            name: trial.name,
            passed: faults.is_empty(),
            faults,
            virtual_ms: took.as_millis(),
        });
    }
    Ok(())
}

/// The plan beside the tests, with the plans that they list for it.
fn program(tests: &Path, nested: &[String]) -> Result<Program, Failure> {
    let beside = ENDINGS.map(|ending| tests.with_extension("").with_extension(ending));
    let none = || files::unusable(tests, format!("there is no plan beside it, such as {}", beside[0].display()));
    let plan = files::plan(beside.iter().find(|path| path.is_file()).ok_or_else(none)?)?;
    let mut shelf = BTreeMap::<PlanName, Arc<Plan>>::new();
    for file in nested {
        let (inner, _) = files::plan(&tests.with_file_name(file))?.compile()?;
        shelf.insert(inner.name.clone(), inner);
    }
    let (root, _) = plan.compile()?;
    Program::link(root, &shelf).map_err(|problem| {
        let help = format!("list the file of each nested plan under `plans` in {}", tests.display());
        Code::BadPlan.because(format!("{}: {}; {help}", plan.file, problem.message))
    })
}

/// The end of the task's story.
fn tell(mut state: State, events: &[Event]) -> Option<Vec<String>> {
    let skipped = (events.len() - 1).saturating_sub(MAX_EVENTS_TOLD);
    let mut lines = vec![if skipped > 0 {
        format!("what happened, after {}:", counted(skipped, "event"))
    } else {
        "what happened:".into()
    }];
    for (position, event) in events[1..].iter().enumerate() {
        state.apply(event).ok()?;
        if position >= skipped {
            lines.push(format!(
                "  {:>10}  {}",
                spell_duration(event.at.since(state.created)),
                clip(&story::tell(&state, event), 300)
            ));
        }
    }
    Some(lines)
}
