//! Parses `agents/NAME.yaml`.

use crate::cli::commands::agents::add::AddAgentArgs;
use clap::{Args, FromArgMatches};
use muster_base::did_you_mean;
use serde_json::{Map, Value};
use std::path::Path;

/// An agent's keys are the flags of `agents add`, so they are read as those.
pub(super) fn parse(
    file: &Path,
    written: &Value,
    env: Option<&str>,
) -> Result<AddAgentArgs, String> {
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
