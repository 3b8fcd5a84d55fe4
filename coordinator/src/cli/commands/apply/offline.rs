//! Reads an `apply` folder for `plans check` and `plans test`, which need no coordinator for it.

use super::folder::{self, FolderContents};
use super::lock_file::LockFile;
use super::{DEFAULT_ENV, LOCK_FILE, schedule_file};
use crate::cli::output::{Printer, comma_separated};
use crate::cli::{CommandResult, Exit};
use muster_base::counted;
use muster_core::plan::Source;
use muster_server::service::{Apply, CheckedFolder, ErrorCode, ServiceError};
use std::path::{Path, PathBuf};

/// The `apply` folder of which `folder` is the `plans`, if it is.
pub(in crate::cli::commands) fn root_around(folder: &Path) -> Option<PathBuf> {
    let root = match folder.file_name() {
        Some(name) if name == "plans" => match folder.parent()? {
            parent if parent == "" => PathBuf::from("."),
            parent => parent.to_owned(),
        },
        Some(_) => return None,
        // It is `.`, or ends in `..`.
        None if Path::new(".")
            .join(folder)
            .canonicalize()
            .ok()?
            .ends_with("plans") =>
        {
            folder.join("..")
        }
        None => return None,
    };
    Some(root)
}

/// The plans of the `apply` folder that this plan or test file is in. None if it is in no such one.
pub(in crate::cli::commands) fn plans_beside(file: &Path) -> Result<Vec<Source>, ServiceError> {
    match file.parent().and_then(root_around) {
        Some(root) => folder::read_plans_of(&root),
        None => Ok(Vec::new()),
    }
}

/// Checks the folder's plans and schedules, or only the plan in `only_file`.
pub(in crate::cli::commands) fn check(
    root: &Path,
    only_file: Option<&Path>,
    env: Option<&str>,
    out: Printer,
) -> CommandResult {
    let contents = FolderContents::read(root, env)?;
    out.warn_all(&contents.warnings);
    let schedules = schedule_file::read_inputs_offline(contents.schedules, &contents.plans)?;
    let request = Apply {
        agents: contents.agents,
        plans: contents.plans,
        schedules,
        lock: LockFile::read(&root.join(LOCK_FILE))?.pins(env.unwrap_or(DEFAULT_ENV)),
        ..Apply::default()
    };
    let only_file = only_file.map(|file| name_among(file, &request.plans));
    let checked = request.check_offline(only_file.transpose()?)?;

    for plan in &checked.plans {
        out.diagnostics(&plan.diagnostics);
    }
    warn_of_unchecked(&checked, root, env, out);
    out.json_or(&checked, describe);
    Ok(Exit::Success)
}

/// What the folder's `plans` call this file.
fn name_among<'a>(file: &Path, plans: &'a [Source]) -> Result<&'a str, ServiceError> {
    let mut names = plans.iter().map(|source| source.file.as_str());
    let found = names.find(|name| Path::new(name).file_name() == file.file_name());
    found.ok_or_else(|| {
        let file = file.display();
        ErrorCode::Invalid.because(format!("{file} is not one of the plans in its folder"))
    })
}

fn warn_of_unchecked(checked: &CheckedFolder, root: &Path, env: Option<&str>, out: Printer) {
    if !checked.not_locked.is_empty() {
        let env_flag = env.map(|env| format!(" --env {env}")).unwrap_or_default();
        out.warn(format_args!(
            "versions, skills and schemas are not checked for {}, since {LOCK_FILE} does not have \
             their cards; run `muster apply {}{env_flag}` where the agents can be reached, and \
             commit that file",
            comma_separated(&checked.not_locked),
            root.display()
        ));
    }
    if !checked.not_in_folder.is_empty() {
        out.warn(format_args!(
            "calls to {} are not checked, since the folder has no file for them; `muster apply \
             --dry-run` checks them against the registry",
            comma_separated(&checked.not_in_folder)
        ));
    }
}

fn describe(checked: &CheckedFolder) -> String {
    let mut lines = Vec::new();
    for plan in &checked.plans {
        lines.push(format!("plan `{}` is sound ({})", plan.name, plan.digest));
    }
    for name in &checked.schedules {
        lines.push(format!("schedule `{name}` is sound"));
    }
    let plans = counted(checked.plans.len(), "plan");
    let schedules = counted(checked.schedules.len(), "schedule");
    lines.push(format!(
        "Checked {plans} and {schedules}, from files alone."
    ));
    lines.join("\n")
}
