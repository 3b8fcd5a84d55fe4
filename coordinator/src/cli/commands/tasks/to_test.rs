//! `muster tasks to-test`.

use crate::cli::client::{ApiClient, with_query};
use crate::cli::input::files::{self, DOCUMENT_EXTENSIONS};
use crate::cli::input::{ids, plan};
use crate::cli::output::pending_file::PendingFile;
use crate::cli::output::{Printer, one_line};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::ShortTaskId;
use muster_core::plan::test_file::{new_test_file, with_test_added};
use muster_core::replay::Limitation;
use muster_server::service::{PlanRef, ServiceError, TaskTest, TaskTestQuery};
use std::path::{Path, PathBuf};

/// How many of a test's faults are shown.
const MAX_FAULTS_SHOWN: usize = 10;

#[derive(Args)]
pub(crate) struct ToTestArgs {
    /// The task's id, or its last 8 digits
    id: ShortTaskId,
    /// Add the test to this file, such as NAME.test.yaml, which is made if need be [default: print
    /// it]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The test's name [default: task ID]
    #[arg(long)]
    name: Option<String>,
}

pub(super) async fn run(api: &ApiClient, args: ToTestArgs, out: Printer) -> CommandResult {
    let id = ids::task(api, args.id).await?;
    let query = TaskTestQuery { name: args.name };
    let path = with_query(&format!("/tasks/{id}/test"), &query);
    let test: TaskTest = api.get(&path).await?;

    match &args.output {
        Some(file) => {
            if file.exists() {
                add_to_file(file, &test, out)?;
            } else {
                let mut pending = PendingFile::create(file)?;
                pending.write_line(first_test(file, &test, out).trim_end())?;
                pending.commit()?;
            }
            out.json_or(&test, |test| {
                one_line(&format!("added `{}` to {}", test.name, file.display()))
            });
        }
        None => out.json_or(&test, |test| test.text.trim_end().to_owned()),
    }
    report(&test, out);
    Ok(Exit::of_check(test.written.faults.is_empty()))
}

fn add_to_file(file: &Path, test: &TaskTest, out: Printer) -> Result<(), ServiceError> {
    let text = files::read_text(file)?;
    let mut lines = text.lines().map(str::trim);
    let has_only_comments = lines.all(|line| line.is_empty() || line.starts_with('#'));
    let added = if has_only_comments {
        let added = format!("{}\n{}", text.trim_end(), first_test(file, test, out));
        added.trim_start().to_owned()
    } else {
        let file_name = file.display().to_string();
        with_test_added(&file_name, &text, &test.name, &test.written.test)?
    };
    let mut pending = PendingFile::replacing(file)?;
    pending.write_line(added.strip_suffix('\n').unwrap_or(&added))?;
    pending.commit()
}

/// The text of a file that has only this test.
fn first_test(file: &Path, test: &TaskTest, out: Printer) -> String {
    let mut plan_files = Vec::new();
    for nested in &test.nested {
        plan_files.push(file_beside(file, nested).unwrap_or_else(|| {
            let usual = nested.usual_file();
            out.warn(format_args!(
                "the test needs a nested plan that is not beside it: muster plans show {nested} > \
                 {usual}"
            ));
            usual
        }));
    }
    new_test_file(&test.name, &test.written.test, &plan_files)
}

/// The name of a file in the same folder as `test_file` that holds a plan of this name.
fn file_beside(test_file: &Path, wanted: &PlanRef) -> Option<String> {
    let entries = std::fs::read_dir(test_file.with_file_name(".")).ok()?;
    let holds_plan = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        let compiled = || plan::read(path).ok()?.compile_unchecked();
        DOCUMENT_EXTENSIONS.iter().any(|known| extension == *known)
            && compiled().is_some_and(|plan| plan.name == wanted.name)
    };
    let paths = entries.flatten().map(|entry| entry.path());
    let names = paths
        .filter(holds_plan)
        .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    names.min_by_key(|name| (*name != wanted.usual_file(), name.clone()))
}

fn report(test: &TaskTest, out: Printer) {
    let TaskTest { plan, written, .. } = test;
    if written.faults.is_empty() {
        out.note(format_args!(
            "Under its own plan, {plan}, the test ends as the task did."
        ));
    } else {
        out.warn(format_args!(
            "under its own plan, {plan}, the test does not end as the task did, so it fails:"
        ));
        for fault in written.faults.iter().take(MAX_FAULTS_SHOWN) {
            out.note(format_args!("  {}", one_line(fault)));
        }
        for limitation in &written.limitations {
            out.note(format_args!("It may be because {}.", explain(*limitation)));
        }
    }
    out.note("It holds the task's input, answers and replies. Read it before you commit it.");
}

fn explain(limitation: Limitation) -> &'static str {
    match limitation {
        Limitation::ApprovalRole => {
            "an agent's `--approval-role` asked for an approval, and a test has only the plan's own"
        }
        Limitation::Waiting => {
            "work waited for an agent, which in a test takes it at once; `outages` can script that"
        }
        Limitation::Takeover => {
            "another process took the task over; `crash_after` can script one crash"
        }
        Limitation::Redrive => {
            "the task is a redrive, and a test does again the work and the sleeps that it reused"
        }
        Limitation::RejectedSignal => "a signal was rejected, and its body was not kept",
        Limitation::Registry => {
            "a test has no cards to check a goal by, and treats models and tools as agents"
        }
        Limitation::Clock => {
            "the plan may read `now()`, which after a timer is a moment later than in a test"
        }
        Limitation::Timing => {
            "Muster takes no time in a test, so things that nearly coincided may swap their order"
        }
    }
}
