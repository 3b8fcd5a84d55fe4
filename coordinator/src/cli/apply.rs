//! `muster apply`, and its lock file.

use super::api::Api;
use super::args::ApplyArgs;
use super::folder::Folder;
use super::terminal::{Out, columns, row};
use super::{Exit, Outcome, files};
use muster_base::counted;
use muster_server::service::{Applied, Apply, Code, Done, Failure, Lock};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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

pub(super) async fn run(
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
