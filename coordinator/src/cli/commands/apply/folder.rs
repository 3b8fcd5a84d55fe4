//! Reads the folder that `muster apply` is given.

use crate::cli::commands::agents;
use crate::cli::commands::agents::AddAgentArgs;
use crate::cli::input::files;
use clap::Args;
use clap::FromArgMatches;
use muster_base::did_you_mean;
use muster_core::plan::{Source, read_yaml};
use muster_server::service::Code;
use muster_server::service::{AddAgent, Failure};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(crate) struct Folder {
    pub agents: Vec<AddAgent>,
    pub plans: Vec<Source>,
    pub warnings: Vec<String>,
}

/// The YAML and JSON files right in a folder, in name order. There are none if it is not there.
fn documents(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let is_document = |path: &PathBuf| {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let stem = [".yaml", ".yml", ".json"]
            .iter()
            .find_map(|ending| name.strip_suffix(ending));
        stem.is_some_and(|stem| !stem.starts_with('.') && !stem.ends_with(".test"))
    };
    let entries = walkdir::WalkDir::new(folder)
        .min_depth(1)
        .max_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter(|_| folder.exists());
    let paths = entries.map(|entry| {
        entry
            .map(walkdir::DirEntry::into_path)
            .map_err(|error| files::unusable(folder, error))
    });
    Ok(paths
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .filter(is_document)
        .collect())
}

/// Every string in a value, at any depth.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

impl Folder {
    /// A file that another one names, as a schema, a card or a key, is not read as a plan or an agent.
    pub(crate) fn read(root: &Path, env: Option<&str>) -> Result<Self, Failure> {
        let (of_agents, of_plans) = (root.join("agents"), root.join("plans"));
        root.read_dir()
            .map_err(|error| files::unusable(root, format!("it cannot be opened: {error}")))?;
        let near_misses = ["agent", "plan"]
            .into_iter()
            .filter(|name| root.join(name).is_dir());
        let warnings = near_misses
            .map(|name| format!("{name}/ is not read; did you mean {name}s/?"))
            .collect();
        let (agent_files, plan_files) = (documents(&of_agents)?, documents(&of_plans)?);
        if agent_files.is_empty() && plan_files.is_empty() {
            return Err(files::unusable(
                root,
                "there is nothing to apply; it should hold agents/NAME.yaml or plans/NAME.yaml",
            ));
        }
        let plans = plan_files
            .iter()
            .map(|file| files::plan(file))
            .collect::<Result<Vec<_>, _>>()?;
        let schemas: BTreeSet<_> = plans
            .iter()
            .flat_map(|plan| plan.schemas.keys())
            .map(|name| of_plans.join(name))
            .collect();
        let plans = plan_files
            .iter()
            .zip(plans)
            .filter(|(file, _)| !schemas.contains(*file))
            .map(|(_, plan)| plan)
            .collect();

        let read = |file: &PathBuf| {
            read_yaml(&file.display().to_string(), &files::text(file)?).map_err(|diagnostics| {
                Failure {
                    diagnostics,
                    ..Code::Invalid.because("an agent's file cannot be read")
                }
            })
        };
        let written = agent_files
            .iter()
            .map(read)
            .collect::<Result<Vec<_>, _>>()?;
        let named: BTreeSet<_> = written
            .iter()
            .flat_map(strings)
            .map(|name| of_agents.join(name))
            .collect();
        let own: Vec<_> = agent_files
            .iter()
            .zip(&written)
            .filter(|(file, _)| !named.contains(*file))
            .collect();
        let envs: BTreeSet<_> = own
            .iter()
            .filter_map(|(_, keys)| keys["env"].as_object())
            .flat_map(Map::keys)
            .map(String::as_str)
            .collect();
        if let Some(env) = env.filter(|env| !envs.contains(env)) {
            return Err(files::unusable(
                root,
                format!(
                    "no agent has `{env}` under `env`; {}",
                    did_you_mean(env, envs)
                ),
            ));
        }
        let agent = |(file, keys): &(&PathBuf, &Value)| {
            agents::request(
                as_flags(file, keys, env).map_err(|why| files::unusable(file, why))?,
                &of_agents,
            )
        };
        Ok(Self {
            agents: own.iter().map(agent).collect::<Result<_, _>>()?,
            plans,
            warnings,
        })
    }
}

/// An agent's keys are the flags of `agents add`, so they are read as those.
fn as_flags(file: &Path, written: &Value, env: Option<&str>) -> Result<AddAgentArgs, String> {
    let command = AddAgentArgs::augment_args(
        clap::Command::new("agent")
            .no_binary_name(true)
            .disable_help_flag(true),
    );
    let flags = command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .filter(|flag| *flag != "replace");
    let known: Vec<_> = ["card"]
        .into_iter()
        .chain(flags)
        .map(|flag| flag.replace('-', "_"))
        .collect();
    let keys_of = |value: &Value| -> Result<Map<String, Value>, String> {
        let keys = value
            .as_object()
            .ok_or("it must hold keys and values, such as `card: https://agent.example`")?;
        Ok(keys
            .iter()
            .map(|(key, value)| (key.replace('-', "_"), value.clone()))
            .collect())
    };
    let mut keys = keys_of(written)?;
    let envs = keys.shift_remove("env").unwrap_or(Map::new().into());
    let envs = envs
        .as_object()
        .ok_or("`env` must map each environment's name to its keys")?;
    let envs = envs
        .iter()
        .map(|(name, keys)| Ok((name.as_str(), keys_of(keys)?)))
        .collect::<Result<Vec<_>, String>>()?;
    if let Some(key) = envs
        .iter()
        .flat_map(|(_, keys)| keys.keys())
        .chain(keys.keys())
        .find(|key| !known.contains(key))
    {
        return Err(format!(
            "`{key:.64}` is not a key of an agent; {}",
            did_you_mean(key, known.iter().map(String::as_str))
        ));
    }
    keys.extend(
        envs.into_iter()
            .filter(|(name, _)| Some(*name) == env)
            .flat_map(|(_, keys)| keys),
    );

    let card = keys
        .shift_remove("card")
        .and_then(|card| card.as_str().map(str::to_owned));
    let card =
        card.ok_or("it needs `card:` with a URL or a file; if that is under `env`, give `--env`")?;
    let mut words = Vec::new();
    for (key, values) in &keys {
        let flag = format!("--{}", key.replace('_', "-"));
        let is_switch = command
            .get_arguments()
            .any(|arg| arg.get_long() == Some(&flag[2..]) && !arg.get_action().takes_values());
        for value in values
            .as_array()
            .map_or(std::slice::from_ref(values), Vec::as_slice)
        {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) if is_switch => words.push(flag.clone()),
                _ if is_switch => return Err(format!("`{key}` takes true or false")),
                Value::Object(_) => {
                    return Err(format!(
                        "`{key}` takes text, or a list of texts such as [scope=read]"
                    ));
                }
                Value::String(text) => words.push(format!("{flag}={text}")),
                Value::Number(version) if key == "protocol" => words.push(format!(
                    "{flag}={:.1}",
                    version.as_f64().unwrap_or_default()
                )),
                Value::Number(count) if key == "max_concurrent" => {
                    words.push(format!("{flag}={count}"))
                }
                // YAML would have made 1.1 of 1.10.
                _ => return Err(format!("`{key}` takes text; put its value in quotes")),
            }
        }
    }
    words.extend([
        "--".into(),
        file.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        card,
    ]);
    let parsed = command
        .try_get_matches_from(words)
        .and_then(|matches| AddAgentArgs::from_arg_matches(&matches));
    parsed.map_err(|error| {
        error
            .to_string()
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .trim()
            .to_owned()
    })
}
