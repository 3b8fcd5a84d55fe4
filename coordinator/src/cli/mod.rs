//! The command line.
//!
//! [`main`] parses the arguments, starts the log and the async runtime, and runs one command. Most
//! commands are thin clients of the operator API, so they behave alike with and without a server.
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | Each command, with its arguments beside it |
//! | `input` | Files, the values of flags, signals, and what a person types |
//! | `output` | Printing, tables, progress, the log, and the examples in `--help` |
//! | `client` | Calls the operator API, over HTTP or in this process |
//! | `data_dir` | Decides what to do when the data directory does not exist |
//! | `follow` | Waits for a task, on behalf of the commands that start or change one |
//!
//! Data goes to stdout. Progress, warnings and errors go to stderr.

mod client;
mod commands;
mod data_dir;
mod follow;
mod input;
mod output;

use commands::{Cli, CliCommand};
use muster_server::service::{ErrorCode, ServiceError};
use output::{Printer, logging};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use tokio::runtime::Runtime as TokioRuntime;

/// Threads need a large stack, because the CEL parser recurses deeply.
pub(crate) const THREAD_STACK_BYTES: usize = 16 << 20;

/// The process's exit status.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Success = 0,
    /// The task failed or was canceled, or a check found a fault.
    Failed = 1,
    /// Wrong usage, or an input that cannot be read or fails the plan's schema.
    Usage = 2,
    /// The task waits for a person, a signal or the end of a sleep.
    Waiting = 3,
    /// The task completed, but some of its results are missing. Or a replay judged too few tasks.
    Partial = 4,
}

impl Exit {
    /// The status of a command that checks something.
    fn of_check(has_passed: bool) -> Self {
        if has_passed {
            Self::Success
        } else {
            Self::Failed
        }
    }
}

/// With `Ok`, the command has printed all that it has to say. An `Err` is printed by [`main`].
type CommandResult = Result<Exit, ServiceError>;

/// Runs the `muster` command with this process's arguments.
pub fn main() -> ExitCode {
    // Some commands compile plans themselves, and the system sets the size of the main stack.
    std::thread::Builder::new()
        .stack_size(THREAD_STACK_BYTES)
        .spawn(run_command)
        .expect("a process that has just begun can start a thread")
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn run_command() -> ExitCode {
    let cli = Cli::from_process_args();
    let default_log_level = match cli.command {
        CliCommand::Serve(_) => tracing::Level::INFO,
        _ => tracing::Level::WARN,
    };
    logging::start(cli.common.log_format, default_log_level);

    let out = Printer {
        json: cli.common.json,
    };
    let runs_plan = matches!(cli.command, CliCommand::Run(_) | CliCommand::Replay(_));
    let result = start_runtime().and_then(|runtime| runtime.block_on(cli.run(out)));
    let exit = result.unwrap_or_else(|failure| {
        out.failure(&failure);
        match failure.code {
            ErrorCode::Invalid
            | ErrorCode::NotFound
            | ErrorCode::Unauthorized
            | ErrorCode::Forbidden => Exit::Usage,
            // A status of 1 would say that a task had started and failed, or would end differently.
            ErrorCode::BadPlan if runs_plan => Exit::Usage,
            _ => Exit::Failed,
        }
    });
    ExitCode::from(exit as u8)
}

fn start_runtime() -> Result<TokioRuntime, ServiceError> {
    // One core is left for the ledger's writer thread. On a machine with two cores, a second worker
    // adds more CPU time than it does throughput.
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = (cores - 1).max(1);
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .thread_stack_size(THREAD_STACK_BYTES)
        .build()
        .map_err(|error| ErrorCode::Unavailable.because(format!("cannot start: {error}")))
}
