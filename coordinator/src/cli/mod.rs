//! Commands and terminal output. Data goes to stdout; progress, warnings and errors go to stderr.

mod client;
mod commands;
mod data_dir;
mod follow;
mod input;
mod output;

use crate::cli::client::Api;
use crate::cli::commands::apply::folder;
use crate::cli::commands::card::CardCommand;
use crate::cli::commands::ledger::{LedgerCommand, backup, transfer, verify};
use crate::cli::commands::plans::{PlansCommand, plan_tests};
use crate::cli::commands::serve::ServeArgs;
use crate::cli::commands::{
    Cli, Command, agents, apply, approvals, card, conformance, contexts, init, keys, ledger, plans,
    providers, run, samples, serve, tasks, usage,
};
use crate::cli::output::logging;
use crate::cli::output::terminal::Out;
use muster_ledger::Database;
use muster_server::service::{Code, DataDir, Failure};
use std::process::ExitCode;

/// The exit status.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Done = 0,
    /// The task failed or was canceled, or a check found a fault.
    Fault = 1,
    /// Wrong usage, or an input that cannot be read or fails the plan's schema.
    Usage = 2,
    /// The task waits for a person.
    Waiting = 3,
    Partial = 4,
}

type Outcome = Result<Exit, Failure>;

/// Runs the `muster` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::read();
    let level = if matches!(cli.command, Command::Serve(_)) {
        tracing::Level::INFO
    } else {
        tracing::Level::WARN
    };
    logging::start(cli.common.log_format, level);

    let (out, is_run) = (
        Out {
            json: cli.common.json,
        },
        matches!(cli.command, Command::Run(_)),
    );
    // One core is left to the ledger's writer. On two, a second worker adds more CPU than it does speed.
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    // The CEL parser recurses deeply.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .thread_stack_size(16 << 20)
        .build();
    let outcome =
        runtime.map_err(|error| Code::Unavailable.because(format!("cannot start: {error}")));
    let exit = outcome
        .and_then(|runtime| runtime.block_on(dispatch(cli, out)))
        .unwrap_or_else(|failure| {
            out.failure(&failure);
            match failure.code {
                Code::Invalid | Code::NotFound | Code::Unauthorized | Code::Forbidden => {
                    Exit::Usage
                }
                // For `run`, 1 would say that a task had failed.
                Code::BadPlan if is_run => Exit::Usage,
                _ => Exit::Fault,
            }
        });
    ExitCode::from(exit as u8)
}

async fn dispatch(Cli { command, common }: Cli, out: Out) -> Outcome {
    let database = common.database.filter(|url| !url.is_empty());
    let database = database
        .map(|url| Database::parse(&url, std::env::var("PGPASSWORD").ok()))
        .transpose();
    let database = database.map_err(|why| {
        Code::Invalid.because(format!("`--database` or MUSTER_DATABASE is refused: {why}"))
    })?;
    let data = DataDir::new(common.data, database);
    let server = common.server;
    let mut stand_in = None;
    if server.is_none() {
        if command.needs_a_ledger() {
            data.check_ledger().await?;
        }
        stand_in = data_dir::stand_in(&command, &data, common.is_data_named)?;
    }
    let data = stand_in
        .as_ref()
        .map_or(data, |empty| DataDir::new(empty.path().into(), None));
    match command {
        Command::Demo { .. } | Command::Serve(_) if server.is_some() => {
            Err(Code::Invalid.because("this command runs a coordinator of its own, so it takes no `--server`"))
        }
        Command::Ledger(LedgerCommand::Backup { .. } | LedgerCommand::Restore { .. } | LedgerCommand::Move)
            if server.is_some() =>
        {
            Err(Code::Invalid
                .because("this command works on files, so it takes no `--server`; run it on the coordinator's machine"))
        }
        Command::Ledger(LedgerCommand::Backup { file }) => backup::backup(&data, &file, out).await,
        Command::Ledger(LedgerCommand::Restore { file, keep_keys, .. }) => {
            let keys = if keep_keys { backup::Keys::Kept } else { backup::Keys::Suspended };
            match file {
                Some(file) => backup::restore(&data, &file, keys, out).await,
                None => backup::restore_in_place(&data, keys, out).await,
            }
        }
        Command::Ledger(LedgerCommand::Move) => transfer::run(&data, out).await,
        Command::Ledger(LedgerCommand::Verify(args)) if let Some(file) = args.file.clone() => {
            verify::of_export(&file, &args, out)
        }
        Command::Approvals(command) => {
            Api::with(&data, server, async |api| approvals::run(api, command, out).await).await
        }
        Command::Contexts(command) => {
            Api::with(&data, server, async |api| contexts::run(api, command, out).await).await
        }
        Command::Usage(args) => Api::with(&data, server, async |api| usage::run(api, args, out).await).await,
        Command::Demo { serve, listen } => {
            samples::demo(serve.then(|| ServeArgs { listen, ..Default::default() }), out).await
        }
        Command::Models(command) => {
            Api::with(&data, server, async |api| providers::models(api, command, out).await).await
        }
        Command::Tools(command) => {
            Api::with(&data, server, async |api| providers::tools(api, command, out).await).await
        }
        Command::Samples { listen, register, library } => {
            samples::serve(&listen, library, register.then_some((&data, server)), out).await
        }
        Command::Serve(args) => serve::serve(&data, *args, out).await,
        Command::Card(CardCommand::Check(card)) => card::check(*card, out).await,
        Command::Init { folder } => init::run(&folder, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::described(), "muster", &mut script);
            out.line(String::from_utf8_lossy(&script).trim_end());
            Ok(Exit::Done)
        }
        Command::Conformance(args) => conformance::run(args, out).await,
        Command::Plans(PlansCommand::Schema) => plans::schema(out),
        Command::Plans(PlansCommand::Test { paths }) => plan_tests::run(&paths, out),
        Command::Plans(PlansCommand::Graph { plan }) => plans::graph(&plan, &data, server, out).await,
        Command::Run(args) => Api::with(&data, server, async |api| run::run(api, *args, out).await).await,
        Command::Agents(command) => Api::with(&data, server, async |api| agents::run(api, command, out).await).await,
        Command::Plans(command) => Api::with(&data, server, async |api| plans::run(api, command, out).await).await,
        Command::Apply(args) => {
            let folder = folder::Folder::read(&args.folder, args.env.as_deref())?;
            Api::with(&data, server, async |api| apply::run(api, folder, args, out).await).await
        }
        Command::Keys(command) => Api::with(&data, server, async |api| keys::run(api, command, out).await).await,
        Command::Tasks(command) => Api::with(&data, server, async |api| tasks::run(api, command, out).await).await,
        Command::Ledger(command) => Api::with(&data, server, async |api| ledger::run(api, command, out).await).await,
    }
}
