//! The commands and their flags.

pub(crate) mod agents;
pub(crate) mod apply;
pub(crate) mod approvals;
pub(crate) mod card;
pub(crate) mod conformance;
pub(crate) mod contexts;
pub(crate) mod init;
pub(crate) mod keys;
pub(crate) mod ledger;
pub(crate) mod plans;
pub(crate) mod providers;
pub(crate) mod run;
pub(crate) mod samples;
pub(crate) mod serve;
pub(crate) mod tasks;
pub(crate) mod usage;

use crate::cli::commands::agents::AgentsCommand;
use crate::cli::commands::apply::ApplyArgs;
use crate::cli::commands::approvals::ApprovalsCommand;
use crate::cli::commands::card::CardCommand;
use crate::cli::commands::conformance::ConformanceArgs;
use crate::cli::commands::contexts::ContextsCommand;
use crate::cli::commands::keys::KeysCommand;
use crate::cli::commands::ledger::LedgerCommand;
use crate::cli::commands::ledger::verify::VerifyArgs;
use crate::cli::commands::plans::PlansCommand;
use crate::cli::commands::providers::{ModelsCommand, ToolsCommand};
use crate::cli::commands::run::RunArgs;
use crate::cli::commands::serve::ServeArgs;
use crate::cli::commands::tasks::TasksCommand;
use crate::cli::commands::usage::UsageArgs;
use crate::cli::input::values::http_url;
use crate::cli::output::help;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::path::PathBuf;
use url::Url;

/// A durable coordinator for A2A agents. Start with `muster demo`.
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub common: Common,
}

#[derive(Args, Clone)]
pub(crate) struct Common {
    /// The data directory
    #[arg(
        long,
        global = true,
        env = "MUSTER_DATA",
        default_value = ".muster",
        value_name = "DIR"
    )]
    pub data: PathBuf,
    /// The user has named it, and has not left it to the default.
    #[arg(skip)]
    pub is_data_named: bool,
    /// Use the coordinator at this URL, as MUSTER_TOKEN
    #[arg(long, global = true, value_name = "URL", value_parser = http_url)]
    pub server: Option<Url>,
    /// Keep the ledger in PostgreSQL, which many nodes can share: postgres://USER@HOST/DATABASE
    #[arg(
        long,
        global = true,
        env = "MUSTER_DATABASE",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub database: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// How the log is written
    #[arg(
        long,
        global = true,
        env = "MUSTER_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    pub log_format: crate::cli::output::logging::LogFormat,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the portfolio example on the sample agents, and keep nothing
    Demo {
        /// Then go on serving it, with the console, until Ctrl-C
        #[arg(long)]
        serve: bool,
        /// Where to listen [default: 127.0.0.1:7420]
        #[arg(long, value_name = "ADDR", requires = "serve")]
        listen: Option<String>,
    },
    /// Make a starter folder: a plan, its schema, its test and an input
    Init {
        /// Where to put them; no file is overwritten
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Serve the sample agents
    Samples {
        /// Where to listen
        #[arg(long, default_value = "127.0.0.1:7421", value_name = "ADDR")]
        listen: String,
        /// Register them in the data directory too
        #[arg(long)]
        register: bool,
        /// Serve the librarian too, on the documents in this folder
        #[arg(long, value_name = "DIR", requires = "register")]
        library: Option<PathBuf>,
    },
    /// Serve the plans as A2A agents, and finish every unsettled task
    Serve(Box<ServeArgs>),
    /// Run a plan, and print its result
    Run(Box<RunArgs>),
    /// Register and manage agents
    #[command(subcommand)]
    Agents(AgentsCommand),
    /// Register language models
    #[command(subcommand)]
    Models(ModelsCommand),
    /// Register MCP servers
    #[command(subcommand)]
    Tools(ToolsCommand),
    /// Look at an Agent Card
    #[command(subcommand)]
    Card(CardCommand),
    /// Check, test and store plans
    #[command(subcommand)]
    Plans(PlansCommand),
    /// Bring the agents and plans in line with the files in a folder, all at once or not at all
    Apply(ApplyArgs),
    /// Make and revoke callers' keys
    #[command(subcommand)]
    Keys(KeysCommand),
    /// Look at tasks, answer them, cancel them and run them again
    #[command(subcommand)]
    Tasks(TasksCommand),
    /// Look at callers' contexts, and erase them
    #[command(subcommand)]
    Contexts(ContextsCommand),
    /// Sum up calls, time and tokens, by agent, plan or caller
    Usage(UsageArgs),
    /// See what waits for your role, and decide it
    #[command(subcommand)]
    Approvals(ApprovalsCommand),
    /// Read, verify, seal, erase and back up the record
    #[command(subcommand)]
    Ledger(LedgerCommand),
    /// Check any A2A agent against the specification; this sends it real messages
    Conformance(ConformanceArgs),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// Every command, with its examples.
    pub(crate) fn described() -> clap::Command {
        help::attach(Self::command(), "muster")
    }

    pub(crate) fn read() -> Self {
        let matches = Self::described().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.common.is_data_named = matches.value_source("data") != Some(ValueSource::DefaultValue);
        cli
    }
}

impl Command {
    /// Whether it is about what a ledger holds already, so that making a data directory for it would hide a slip.
    pub(crate) fn needs_a_ledger(&self) -> bool {
        matches!(
            self,
            Self::Ledger(_)
                | Self::Tasks(_)
                | Self::Approvals(_)
                | Self::Contexts(_)
                | Self::Usage(_)
        ) && !matches!(
            self,
            Self::Tasks(TasksCommand::List { .. })
                | Self::Approvals(ApprovalsCommand::List)
                | Self::Ledger(
                    LedgerCommand::Restore {
                        in_place: false,
                        ..
                    } | LedgerCommand::Move
                        | LedgerCommand::Verify(VerifyArgs { file: Some(_), .. })
                )
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A command's own flag of the same name would take the place of one that every command has.
    #[test]
    fn no_command_reuses_the_name_of_a_common_flag() {
        fn check(command: &clap::Command, common: &[&clap::Id]) {
            for inner in command.get_subcommands() {
                assert_eq!(
                    inner
                        .get_arguments()
                        .map(clap::Arg::get_id)
                        .find(|id| common.contains(id)),
                    None
                );
                check(inner, common);
            }
        }
        let root = Cli::command();
        check(
            &root,
            &root
                .get_arguments()
                .map(clap::Arg::get_id)
                .collect::<Vec<_>>(),
        );
    }
}
