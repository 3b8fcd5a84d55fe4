//! `muster completions`.

use super::Cli;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use clap_complete::Shell;

pub(super) fn run(shell: Shell, out: Printer) -> CommandResult {
    let mut command = Cli::command_with_examples();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "muster", &mut script);
    out.line(String::from_utf8_lossy(&script).trim_end());
    Ok(Exit::Success)
}
