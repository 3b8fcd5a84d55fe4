//! The commands and their flags.

mod accounts;
mod evidence;
mod examples;
mod providers;
#[cfg(test)]
mod reference;
mod registry;
mod serving;
mod tasks;

pub(super) use accounts::{ContextsCommand, UsageArgs};
pub(super) use evidence::{ApprovalsCommand, DecideArgs, LedgerCommand, VerifyArgs};
pub(super) use providers::{AddModelArgs, AddToolsArgs, ModelsCommand, TermsArgs, ToolsCommand};
pub(super) use registry::{
    AddAgentArgs, AgentsCommand, ApplyArgs, CardArgs, CardCommand, KeysCommand,
};
pub(super) use serving::{ServeArgs, memory_size, older_protocol};
pub(super) use tasks::{RunArgs, Settle, TasksCommand};

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use muster_base::{PlanName, parse_duration};
use std::path::PathBuf;
use std::time::Duration;
use url::Url;

/// A durable coordinator for A2A agents. Start with `muster demo`.
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 110)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub common: Common,
}

#[derive(Args, Clone)]
pub(super) struct Common {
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
    pub log_format: super::logging::LogFormat,
}

#[derive(Subcommand)]
pub(super) enum Command {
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
    pub(super) fn described() -> clap::Command {
        examples::attach(Self::command(), "muster")
    }

    pub(super) fn read() -> Self {
        let matches = Self::described().get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.common.is_data_named = matches.value_source("data") != Some(ValueSource::DefaultValue);
        cli
    }
}

impl Command {
    /// Whether it is about what a ledger holds already, so that making a data directory for it would hide a slip.
    pub(super) fn needs_a_ledger(&self) -> bool {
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

#[derive(Args)]
pub(super) struct ConformanceArgs {
    /// The agent's origin or base URL, or the card's own URL
    #[arg(value_parser = http_url)]
    pub url: Url,
    /// Something that the agent understands, and soon finishes; a JSON object goes as a data part [default: a greeting]
    #[arg(long, value_name = "TEXT|JSON", allow_hyphen_values = true)]
    pub message: Option<String>,
    /// Something that keeps it at work for ten seconds or more, to try cancels and subscriptions on
    #[arg(long, value_name = "TEXT|JSON", allow_hyphen_values = true)]
    pub slow_message: Option<String>,
    /// The skill to ask for, as metadata.skillId
    #[arg(long, value_name = "ID")]
    pub skill: Option<String>,
    /// The environment variable that holds the agent's bearer token
    #[arg(long, value_name = "VAR")]
    pub bearer_env: Option<String>,
    /// How long to wait for any one reply
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub timeout: Duration,
    /// Write the findings to this file too, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(super) enum PlansCommand {
    /// Check a plan, store it, and publish it as a skill
    Add {
        /// The plan's file
        file: PathBuf,
    },
    /// Check a plan against the registered agents
    Check {
        /// The plan's file
        file: PathBuf,
    },
    /// Run plans' tests, offline and in virtual time; NAME.yaml has its tests in NAME.test.yaml
    Test {
        /// A plan, its tests, or a folder to look through
        #[arg(default_value = ".", value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Print a plan as a Mermaid flowchart
    Graph {
        /// A plan's file, or a stored plan's name
        plan: PathBuf,
    },
    /// List the stored plans
    List,
    /// Print a stored plan
    Show {
        /// The plan's name
        name: PlanName,
    },
    /// Withdraw a plan; its running tasks finish
    Remove {
        /// The plan's name
        name: PlanName,
    },
    /// Print the JSON Schema of a plan file, for editors
    Schema,
}

pub(super) fn http_url(text: &str) -> Result<Url, String> {
    let url = text
        .parse()
        .ok()
        .filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "expected a URL that starts with http:// or https://".to_owned())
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
