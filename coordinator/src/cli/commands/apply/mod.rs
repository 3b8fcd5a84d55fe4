//! `muster apply`, and its lock file.

pub(crate) mod folder;

use crate::cli::client::Api;
use crate::cli::commands::apply::folder::Folder;
use crate::cli::input::files;
use crate::cli::output::terminal::{Out, columns, row};
use crate::cli::{Exit, Outcome};
use clap::Args;
use muster_base::{AgentName, counted};
use muster_server::service::{Applied, Apply, Code, Done, Failure, Lock};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct ApplyArgs {
    /// A folder with agents/NAME.yaml and plans/*.yaml in it
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Take endpoints and credentials from this entry of each agent's `env`
    #[arg(long, value_name = "NAME")]
    pub env: Option<String>,
    /// Fail if any card differs from the lock file, and leave that file as it is
    #[arg(long)]
    pub locked: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Remove the agents and plans that have no file
    #[arg(long)]
    pub prune: bool,
    /// Accept a new endpoint or authentication in this agent's card, or only in the one with this digest; may be given
    /// more than once
    #[arg(long, value_name = "NAME[=DIGEST]", conflicts_with = "locked", value_parser = card_of)]
    pub approve: Vec<(AgentName, Option<String>)>,
}

fn card_of(text: &str) -> Result<(AgentName, Option<String>), String> {
    let (name, digest) = text
        .split_once('=')
        .map_or((text, None), |(name, digest)| (name, Some(digest.into())));
    Ok((name.parse()?, digest))
}

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LockFile {
    format: u32,
    /// The pins of each `--env`, and of none under `default`.
    environments: BTreeMap<String, Lock>,
}

impl LockFile {
    fn read(path: &Path) -> Result<Self, Failure> {
        if !path.exists() {
            return Ok(Self {
                format: FORMAT,
                environments: BTreeMap::new(),
            });
        }
        match serde_json::from_str::<Self>(&files::text(path)?) {
            Ok(file) if file.format == FORMAT => Ok(file),
            Ok(_) => Err(files::unusable(
                path,
                "a newer Muster has written it; upgrade",
            )),
            Err(error) => Err(files::unusable(
                path,
                format!("{error}; restore it, or delete it to lock the cards as they are now"),
            )),
        }
    }
}

pub(crate) async fn run(
    api: &Api,
    Folder {
        agents,
        plans,
        warnings,
    }: Folder,
    args: ApplyArgs,
    out: Out,
) -> Outcome {
    out.warn(warnings);
    let ApplyArgs {
        folder,
        env,
        locked,
        dry_run,
        prune,
        approve,
    } = args;
    let (path, env) = (folder.join("muster.lock"), env.unwrap_or("default".into()));
    let mut file = LockFile::read(&path)?;
    let lock = file.environments.get(&env).cloned().unwrap_or_default();
    // A folder that cannot be written to is better found before the registry has changed.
    let draft = || {
        tempfile::Builder::new()
            .prefix(".muster")
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(&folder)
    };
    let draft = (!locked && !dry_run).then(draft).transpose();
    let draft = draft.map_err(|error| {
        files::unusable(
            &path,
            format!("it cannot be written: {error}; `--locked` leaves it alone"),
        )
    })?;

    let request = Apply {
        agents,
        plans,
        lock,
        locked,
        dry_run,
        prune,
        approve: approve.into_iter().collect(),
    };
    let done: Done<Applied> = api.post("/apply", &request).await?;
    done.what
        .diagnostics
        .iter()
        .for_each(|warning| out.note(&warning.rendered));
    out.warn(&done.warnings);
    let is_stale = done.what.lock != request.lock || !locked && !path.exists();
    if let Some(mut draft) = draft.filter(|_| is_stale) {
        file.environments
            .insert(env.clone(), done.what.lock.clone());
        let text = serde_json::to_string_pretty(&file).unwrap_or_default();
        writeln!(draft, "{text}")
            .and_then(|()| Ok(draft.persist(&path)?))
            .map_err(|error| {
                Code::Unavailable.because(format!(
                    "all is applied, but {} cannot be written: {error}; apply again",
                    path.display()
                ))
            })?;
    }
    out.either(&done, |done| in_words(&done.what, &env, dry_run, is_stale));
    Ok(Exit::Done)
}

fn in_words(Applied { changes, .. }: &Applied, env: &str, is_dry: bool, is_stale: bool) -> String {
    let mut rows = Vec::new();
    for step in changes {
        let mut details = step.details.iter();
        rows.push(row([
            &step.action,
            &step.kind,
            &step.name,
            details.next().unwrap_or(&String::new()),
        ]));
        rows.extend(details.map(|detail| row([&"", &"", &"", detail])));
    }
    let summary = match (changes.len(), is_dry) {
        (0, _) => "The registry is as the files say.".into(),
        (count, true) => format!("{} would be made.", counted(count, "change")),
        (count, false) => format!("{} made.", counted(count, "change")),
    };
    let lock = match (is_stale, is_dry) {
        (false, _) => "",
        (true, true) => " The lock file would be written.",
        (true, false) => " The lock file is written.",
    };
    format!("{}\nEnvironment `{env}`. {summary}{lock}", columns(&rows))
        .trim_start()
        .to_owned()
}
