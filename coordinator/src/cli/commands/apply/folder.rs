//! Reads the folder that `muster apply` is given.
//!
//! Each YAML or JSON file directly in `agents/` is an agent, each in `plans/` is a plan, and each in
//! `schedules/` is a schedule. The exceptions are hidden files, plans' tests, and files that another
//! file names as a schema, a card, a key or an input.

use super::{agent_file, schedule_file};
use crate::cli::input::files::{self, DOCUMENT_EXTENSIONS};
use crate::cli::input::plan;
use muster_base::did_you_mean;
use muster_core::plan::{Source, read_yaml};
use muster_server::service::{AddAgent, ErrorCode, ServiceError};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub(super) struct FolderContents {
    pub agents: Vec<AddAgent>,
    pub plans: Vec<Source>,
    pub schedules: Vec<schedule_file::PendingSchedule>,
    pub warnings: Vec<String>,
}

/// A file in `agents/`, parsed as YAML but not yet as an agent.
struct FolderFile {
    path: PathBuf,
    content: Value,
}

impl FolderContents {
    /// `env` is the value of `--env`.
    pub(super) fn read(root: &Path, env: Option<&str>) -> Result<Self, ServiceError> {
        root.read_dir()
            .map_err(|error| files::unusable(root, format!("it cannot be opened: {error}")))?;
        let agents_folder = root.join("agents");
        let plans_folder = root.join("plans");
        let agent_paths = list_documents(&agents_folder)?;
        let plan_paths = list_documents(&plans_folder)?;
        let schedules_folder = root.join("schedules");
        let schedule_paths = list_documents(&schedules_folder)?;
        if agent_paths.is_empty() && plan_paths.is_empty() && schedule_paths.is_empty() {
            return Err(files::unusable(
                root,
                "there is nothing to apply; it should hold agents/NAME.yaml, plans/NAME.yaml or \
                 schedules/NAME.yaml",
            ));
        }

        let plans = read_plans(&plans_folder, &plan_paths)?;
        let agent_files = read_agent_files(&agents_folder, agent_paths)?;
        if let Some(env) = env {
            check_env_is_defined(env, &agent_files).map_err(|why| files::unusable(root, why))?;
        }
        let mut agents = Vec::new();
        for file in &agent_files {
            let args = agent_file::parse(&file.path, &file.content, env)
                .map_err(|why| files::unusable(&file.path, why))?;
            agents.push(args.into_request(&agents_folder)?);
        }
        Ok(Self {
            agents,
            plans,
            schedules: schedule_file::read_all(&schedules_folder, &schedule_paths)?,
            warnings: misnamed_folder_warnings(root),
        })
    }
}

/// Reads only the plans of the folder.
pub(super) fn read_plans_of(root: &Path) -> Result<Vec<Source>, ServiceError> {
    let folder = root.join("plans");
    read_plans(&folder, &list_documents(&folder)?)
}

fn misnamed_folder_warnings(root: &Path) -> Vec<String> {
    ["agent", "plan", "schedule"]
        .into_iter()
        .filter(|name| root.join(name).is_dir())
        .map(|name| format!("{name}/ is not read; did you mean {name}s/?"))
        .collect()
}

/// The YAML and JSON files directly in a folder, sorted by name. A missing folder has none.
fn list_documents(folder: &Path) -> Result<Vec<PathBuf>, ServiceError> {
    let mut paths = Vec::new();
    if !folder.exists() {
        return Ok(paths);
    }
    let entries = WalkDir::new(folder).min_depth(1).max_depth(1);
    for entry in entries.sort_by_file_name() {
        let entry = entry.map_err(|error| files::unusable(folder, error))?;
        if is_document(&entry.file_name().to_string_lossy()) {
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

fn is_document(file_name: &str) -> bool {
    let file_name = file_name.to_lowercase();
    let Some((stem, extension)) = file_name.rsplit_once('.') else {
        return false;
    };
    DOCUMENT_EXTENSIONS.contains(&extension) && !stem.starts_with('.') && !stem.ends_with(".test")
}

/// Reads the files as plans, and leaves out those that another plan names as a schema.
fn read_plans(folder: &Path, paths: &[PathBuf]) -> Result<Vec<Source>, ServiceError> {
    let mut candidates = Vec::new();
    let mut schema_paths = BTreeSet::new();
    for path in paths {
        let source = plan::read(path)?;
        schema_paths.extend(source.schemas.keys().map(|name| folder.join(name)));
        candidates.push((path, source));
    }
    candidates.retain(|(path, _)| !schema_paths.contains(*path));
    Ok(candidates.into_iter().map(|(_, source)| source).collect())
}

/// Reads the files as YAML, and leaves out those that a string in any of them names.
fn read_agent_files(folder: &Path, paths: Vec<PathBuf>) -> Result<Vec<FolderFile>, ServiceError> {
    let mut candidates = Vec::new();
    let mut named_paths = BTreeSet::new();
    for path in paths {
        let text = files::read_text(&path)?;
        let content =
            read_yaml(&path.display().to_string(), &text).map_err(|diagnostics| ServiceError {
                diagnostics,
                ..ErrorCode::Invalid.because("an agent's file cannot be read")
            })?;
        for name in all_strings(&content) {
            named_paths.insert(folder.join(name));
        }
        candidates.push(FolderFile { path, content });
    }
    candidates.retain(|file| !named_paths.contains(&file.path));
    Ok(candidates)
}

/// Every string in a value, at any depth.
fn all_strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(all_strings).collect(),
        Value::Object(fields) => fields.values().flat_map(all_strings).collect(),
        _ => Vec::new(),
    }
}

/// Catches a typo in `--env`, which would otherwise apply every agent's default keys.
fn check_env_is_defined(env: &str, agent_files: &[FolderFile]) -> Result<(), String> {
    let mut defined = BTreeSet::new();
    for file in agent_files {
        if let Some(envs) = file.content["env"].as_object() {
            defined.extend(envs.keys().map(String::as_str));
        }
    }
    if defined.contains(env) {
        return Ok(());
    }
    let hint = did_you_mean(env, defined);
    Err(format!("no agent has `{env}` under `env`; {hint}"))
}
