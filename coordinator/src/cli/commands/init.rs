//! `muster init`.

use crate::cli::input::files;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap::Args;
use serde_json::json;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Each file's path in the new folder, and its content.
const STARTER_FILES: [(&str, &str); 4] = [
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

const NEXT_STEPS: &str = "In that folder, try:
  muster plans test
  muster samples --register    # leave it running, in a second terminal
  muster run plan.yaml --input input.json";

#[derive(Args)]
pub(crate) struct InitArgs {
    /// Where to put them; no file is overwritten
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
}

pub(super) fn run(args: &InitArgs, out: Printer) -> CommandResult {
    let schema_for_editors = format!("{:#}\n", json!(muster_core::plan::json_schema()));
    let mut new_files = STARTER_FILES.to_vec();
    new_files.push(("plan.schema.json", &schema_for_editors));

    // Check every path first, so that a refusal leaves nothing half made.
    for (name, _) in &new_files {
        let path = args.folder.join(name);
        if path.symlink_metadata().is_ok() {
            let why = "it is there already; name another folder";
            return Err(files::unusable(&path, why));
        }
    }
    let mut written = Vec::new();
    for (name, content) in new_files {
        let path = args.folder.join(name);
        write_new_file(&path, content)
            .map_err(|error| files::unusable(&path, format!("it cannot be written: {error}")))?;
        written.push(path.display().to_string());
    }
    out.json_or(&json!({"files": written}), |_| written.join("\n"));
    out.note(NEXT_STEPS);
    Ok(Exit::Success)
}

fn write_new_file(path: &Path, content: &str) -> std::io::Result<()> {
    let folder = path.with_file_name("");
    std::fs::create_dir_all(folder)?;
    File::create_new(path)?.write_all(content.as_bytes())
}
