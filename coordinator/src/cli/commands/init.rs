//! `muster init`.

use crate::cli::input::files;
use crate::cli::output::terminal::Out;
use crate::cli::{Exit, Outcome};
use serde_json::json;
use std::io::Write;
use std::path::Path;

const STARTER: [(&str, &str); 4] = [
    ("plan.yaml", include_str!("../../../starter/plan.yaml")),
    (
        "plan.test.yaml",
        include_str!("../../../starter/plan.test.yaml"),
    ),
    (
        "schemas/count.json",
        include_str!("../../../starter/schemas/count.json"),
    ),
    ("input.json", include_str!("../../../starter/input.json")),
];

const NEXT: &str = "In that folder, try:
  muster plans test
  muster samples --register    # leave it running, in a second terminal
  muster run plan.yaml --input input.json";

pub(crate) fn run(folder: &Path, out: Out) -> Outcome {
    let for_editors = format!("{:#}\n", json!(muster_core::plan::json_schema()));
    let all = STARTER
        .into_iter()
        .chain([("plan.schema.json", &*for_editors)]);
    let all: Vec<_> = all.map(|(name, text)| (folder.join(name), text)).collect();
    if let Some((path, _)) = all.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(files::unusable(
            path,
            "it is there already; name another folder",
        ));
    }
    for (path, text) in &all {
        let write = |()| std::fs::File::create_new(path)?.write_all(text.as_bytes());
        let written = std::fs::create_dir_all(path.with_file_name("")).and_then(write);
        written.map_err(|error| files::unusable(path, format!("it cannot be written: {error}")))?;
    }
    let names: Vec<_> = all
        .iter()
        .map(|(path, _)| path.display().to_string())
        .collect();
    out.either(&json!({"files": names}), |_| names.join("\n"));
    out.note(NEXT);
    Ok(Exit::Done)
}
