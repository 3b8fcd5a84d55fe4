//! `muster plans test`. The tests of `NAME.yaml` are in `NAME.test.yaml` beside it.

use super::junit;
use crate::cli::commands::apply::offline;
use crate::cli::input::files::{self, DOCUMENT_EXTENSIONS};
use crate::cli::input::plan;
use crate::cli::output::report_file::ReportFile;
use crate::cli::output::{Printer, one_line};
use crate::cli::{CommandResult, Exit};
use muster_base::{PlanName, counted, format_duration};
use muster_core::input::InputFormat;
use muster_core::plan::test_file::PlanTestFile;
use muster_core::plan::{Plan, Source};
use muster_server::service::{PlanTestResult, ServiceError, TestPlan};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use walkdir::{DirEntry, WalkDir};

/// The plans in the `plans` of each `apply` folder that has been read.
type PlansByFolder = BTreeMap<PathBuf, BTreeMap<PlanName, (Arc<Plan>, Source)>>;

pub(super) fn run(paths: &[PathBuf], junit_file: Option<&Path>, out: Printer) -> CommandResult {
    let mut test_files = BTreeSet::new();
    for path in paths {
        test_files.extend(find_test_files(path)?);
    }

    let junit_file = junit_file.map(ReportFile::claim).transpose()?;
    let mut results = Vec::new();
    let mut report = junit::Report::new();
    let mut folders = PlansByFolder::new();
    let ran: Result<(), ServiceError> = test_files.iter().try_for_each(|file| {
        let outcome = read_with_plans(file, &mut folders).and_then(|tests| tests.run());
        report.add(file, &outcome);
        let file_results = outcome?;
        if !out.json {
            print_results(file, &file_results, out);
        }
        results.extend(file_results);
        Ok(())
    });
    // The report is written even if a file could not be run, so that CI shows why.
    if let Some(file) = junit_file {
        report.write(file)?;
    }
    ran?;

    let passed = results.iter().filter(|result| result.passed).count();
    let failed = results.len() - passed;
    out.json_or(&results, |results| {
        let tests = counted(results.len(), "test");
        format!("{tests}: {passed} passed, {failed} failed")
    });
    Ok(Exit::of_check(failed == 0))
}

/// `path` is a test file, a plan or a folder.
fn find_test_files(path: &Path) -> Result<Vec<PathBuf>, ServiceError> {
    if !path.exists() {
        Err(files::unusable(path, "there is no such file or folder"))
    } else if path.is_dir() {
        test_files_in_folder(path)
    } else if is_test_file(path) {
        Ok(vec![path.to_owned()])
    } else {
        Ok(vec![test_file_of_plan(path)?])
    }
}

fn is_test_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    DOCUMENT_EXTENSIONS
        .iter()
        .any(|extension| path.ends_with(&format!(".test.{extension}")))
}

/// Searches at any depth, and skips hidden files and folders.
fn test_files_in_folder(folder: &Path) -> Result<Vec<PathBuf>, ServiceError> {
    let is_hidden = |entry: &DirEntry| {
        // The folder itself is searched even if its name starts with a dot, as `.` does.
        entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.')
    };
    let entries = WalkDir::new(folder).into_iter();
    let mut test_files = Vec::new();
    for entry in entries.filter_entry(|entry| !is_hidden(entry)) {
        let entry = entry.map_err(|error| files::unusable(folder, error))?;
        if is_test_file(entry.path()) {
            test_files.push(entry.into_path());
        }
    }
    if test_files.is_empty() {
        let why = "it holds no tests; write those of NAME.yaml in NAME.test.yaml";
        return Err(files::unusable(folder, why));
    }
    Ok(test_files)
}

fn test_file_of_plan(plan: &Path) -> Result<PathBuf, ServiceError> {
    let candidates =
        DOCUMENT_EXTENSIONS.map(|extension| plan.with_extension(format!("test.{extension}")));
    if let Some(found) = candidates.iter().find(|path| path.is_file()) {
        return Ok(found.clone());
    }
    let example = candidates[0].display();
    let why = format!("it has no tests; write them in {example}");
    Err(files::unusable(plan, why))
}

fn plan_of_test_file(test_file: &Path) -> Result<PathBuf, ServiceError> {
    // Setting an extension on `NAME.test` replaces the `.test`.
    let stem = test_file.with_extension("");
    let candidates = DOCUMENT_EXTENSIONS.map(|extension| stem.with_extension(extension));
    if let Some(found) = candidates.iter().find(|path| path.is_file()) {
        return Ok(found.clone());
    }
    let example = candidates[0].display();
    let why = format!("there is no plan beside it, such as {example}");
    Err(files::unusable(test_file, why))
}

/// Reads a test file, the plan beside it, and the nested plans and inputs that it lists. In an
/// `apply` folder, the plans that it does not list are found there.
fn read_with_plans(
    test_file: &Path,
    folders: &mut PlansByFolder,
) -> Result<TestPlan, ServiceError> {
    let file = test_file.display().to_string();
    let tests = files::read_text(test_file)?;
    let parsed = PlanTestFile::read(&file, &tests)?;
    let nested_names = parsed.plan_files().to_vec();
    let mut inputs = BTreeMap::new();
    for name in parsed.input_files() {
        let path = test_file.with_file_name(name);
        let format = InputFormat::of_file(name).map_err(|why| files::unusable(&path, why))?;
        inputs.insert(name.to_owned(), files::read_input(&path, format)?);
    }

    let plan = plan::read(&plan_of_test_file(test_file)?)?;
    let mut nested = Vec::new();
    for name in nested_names {
        nested.push(plan::read(&test_file.with_file_name(name))?);
    }
    add_plans_of_folder(test_file, &plan, &mut nested, folders)?;
    Ok(TestPlan {
        plan,
        nested,
        file,
        tests,
        inputs,
    })
}

/// Adds to `nested` each plan that `root` runs at any depth, and that only the folder has.
fn add_plans_of_folder(
    test_file: &Path,
    root: &Source,
    nested: &mut Vec<Source>,
    folders: &mut PlansByFolder,
) -> Result<(), ServiceError> {
    let given = nested.iter().chain([root]);
    let mut pending: Vec<_> = given.filter_map(Source::compile_unchecked).collect();
    let mut found: BTreeSet<_> = pending.iter().map(|plan| plan.name.clone()).collect();
    while let Some(plan) = pending.pop() {
        for name in plan.stored_plans() {
            if !found.insert(name.clone()) {
                continue;
            }
            let in_folder = match folders.entry(test_file.with_file_name("")) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(by_name(offline::plans_beside(test_file)?)),
            };
            if let Some((inner, source)) = in_folder.get(name) {
                pending.push(Arc::clone(inner));
                nested.push(source.clone());
            }
        }
    }
    Ok(())
}

fn by_name(sources: Vec<Source>) -> BTreeMap<PlanName, (Arc<Plan>, Source)> {
    let entry = |source: Source| {
        let plan = source.compile_unchecked()?;
        Some((plan.name.clone(), (plan, source)))
    };
    sources.into_iter().filter_map(entry).collect()
}

fn print_results(test_file: &Path, results: &[PlanTestResult], out: Printer) {
    out.line(one_line(&test_file.display().to_string()));
    for result in results {
        let verdict = if result.passed { "ok  " } else { "FAIL" };
        let name = one_line(&result.name);
        let duration = format_duration(Duration::from_millis(result.virtual_ms));
        out.line(format_args!(
            "  {verdict}  {name}  ({duration} of virtual time)"
        ));
        for line in result.faults.iter().chain(&result.last_events) {
            out.line(format_args!("        {}", one_line(line)));
        }
    }
}
