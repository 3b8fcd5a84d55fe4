//! What a command does about a data directory that is not there.

use crate::cli::commands::agents::AgentsCommand;
use crate::cli::commands::keys::KeysCommand;
use crate::cli::commands::ledger::LedgerCommand;
use crate::cli::commands::ledger::verify::VerifyArgs;
use crate::cli::commands::plans::PlansCommand;
use crate::cli::commands::providers::{ModelsCommand, ToolsCommand};
use crate::cli::commands::{Command, run};
use crate::cli::input::files;
use crate::cli::output::terminal::Out;
use muster_server::service::{Code, DataDir, Failure};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// It reads or changes what is stored, so a directory that is not there was most likely mistyped.
    Reads,
    /// It works on files, and only compares them with what is stored.
    Compares,
    /// It makes the directory, or has no use for one.
    Other,
}

fn use_of(command: &Command) -> Use {
    match command {
        Command::Agents(AgentsCommand::Add(_))
        | Command::Models(ModelsCommand::Add(_))
        | Command::Tools(ToolsCommand::Add(_))
        | Command::Keys(KeysCommand::Create { .. })
        | Command::Plans(
            PlansCommand::Add { .. } | PlansCommand::Test { .. } | PlansCommand::Schema,
        )
        | Command::Ledger(
            LedgerCommand::Restore { .. } | LedgerCommand::Verify(VerifyArgs { file: Some(_), .. }),
        ) => Use::Other,
        Command::Plans(PlansCommand::Check { .. }) => Use::Compares,
        Command::Apply(args) if args.dry_run => Use::Compares,
        Command::Plans(PlansCommand::Graph { plan }) if run::stored_name(plan).is_none() => {
            Use::Other
        }
        Command::Run(args)
            if args
                .plan
                .as_deref()
                .is_some_and(|plan| run::stored_name(plan).is_none()) =>
        {
            Use::Other
        }
        Command::Run(_)
        | Command::Agents(_)
        | Command::Models(_)
        | Command::Tools(_)
        | Command::Plans(_)
        | Command::Keys(_)
        | Command::Tasks(_)
        | Command::Contexts(_)
        | Command::Usage(_)
        | Command::Approvals(_)
        | Command::Ledger(_) => Use::Reads,
        Command::Demo { .. }
        | Command::Init { .. }
        | Command::Samples { .. }
        | Command::Serve(_)
        | Command::Card(_)
        | Command::Apply(_)
        | Command::Conformance(_)
        | Command::Completions { .. } => Use::Other,
    }
}

/// An empty directory for a command that stores nothing, to use in place of one that is not there.
///
/// `is_named` says that the user has named the directory, and has not left it to the default.
pub(crate) fn stand_in(
    command: &Command,
    data: &DataDir,
    is_named: bool,
) -> Result<Option<TempDir>, Failure> {
    if data.database().is_some() || data.path().exists() {
        return Ok(None);
    }
    match use_of(command) {
        Use::Other => Ok(None),
        Use::Reads if is_named => Err(Code::Invalid.because(format!(
            "there is no data directory {}; check `--data` and MUSTER_DATA",
            data.path().display()
        ))),
        // A signing key that was made there would be lost.
        Use::Reads if matches!(command, Command::Keys(KeysCommand::Public)) => Ok(None),
        Use::Reads | Use::Compares => tempfile::tempdir()
            .map(Some)
            .map_err(|error| files::unusable(&std::env::temp_dir(), error)),
    }
}

/// Makes the directory if it is not there, and says so.
pub(crate) fn make(data: &DataDir) -> Result<(), Failure> {
    if data.make()? {
        Out { json: false }.note(format_args!(
            "Made the data directory {}.",
            data.path().display()
        ));
    }
    Ok(())
}
