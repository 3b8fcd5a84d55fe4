//! `muster tools`.

use super::ProviderArgs;
use crate::cli::client::ApiClient;
use crate::cli::commands::agents::{self, canary, state_name};
use crate::cli::input::values::http_url;
use crate::cli::output::Printer;
use crate::cli::output::table::row;
use crate::cli::{CommandResult, Exit};
use clap::{Args, Subcommand};
use muster_base::AgentName;
use muster_engine::registry::{StdioProgram, Tools};
use muster_server::service::{AddTools, AgentView, ErrorCode, ServiceError, WithWarnings};
use std::fmt::Display;
use url::Url;

#[derive(Subcommand)]
pub(crate) enum ToolsCommand {
    /// Pin the tools of an MCP server; `agents check`, `diff` and `approve` then work on it too
    Add(Box<AddToolsArgs>),
    /// List the servers, with their tools
    List,
    /// Show a server's pin, the tasks on each of its versions, and how a canary compares
    Show {
        /// Its name
        name: AgentName,
    },
    #[command(flatten)]
    Canary(canary::CanaryCommand),
    #[command(flatten)]
    History(agents::history::HistoryCommand),
    /// Forget a server
    Remove {
        /// Its name
        name: AgentName,
    },
}

#[derive(Args)]
pub(crate) struct AddToolsArgs {
    /// A server on streamable HTTP
    #[arg(
        long,
        value_parser = http_url,
        required_unless_present = "command",
        conflicts_with_all = ["command", "env"]
    )]
    url: Option<Url>,
    /// Pin only this tool; may be given more than once [default: all]
    #[arg(long, value_name = "TOOL")]
    allow: Vec<String>,
    /// A variable for the command, which gets no others: the coordinator's own, or with a value;
    /// may be given more than once
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    #[command(flatten)]
    provider: ProviderArgs,
    /// A server on standard input and output. It is run in this folder
    #[arg(last = true, help_heading = "Arguments")]
    command: Vec<String>,
}

pub(in crate::cli) async fn run(
    api: &ApiClient,
    command: ToolsCommand,
    out: Printer,
) -> CommandResult {
    match command {
        ToolsCommand::Add(args) => add(api, *args, out).await,
        ToolsCommand::List => list(api, out).await,
        ToolsCommand::Show { name } => agents::show::run(api, &name, out).await,
        ToolsCommand::Canary(command) => canary::run(api, command, out).await,
        ToolsCommand::History(command) => agents::history::run(api, "/tools", command, out).await,
        ToolsCommand::Remove { name } => agents::remove(api, "/tools", &name, out).await,
    }
}

async fn add(api: &ApiClient, args: AddToolsArgs, out: Printer) -> CommandResult {
    let program = match args.command.split_first() {
        Some((name, arguments)) => Some(locate_program(name, arguments, args.env)?),
        None => None,
    };
    let request = AddTools {
        url: args.url,
        tools: Tools {
            program,
            allow: args.allow,
        },
        settings: args.provider.into_request(),
    };
    let done: WithWarnings<AgentView> = api.post("/tools", &request).await?;
    let describe = |server: &AgentView| {
        let tools = server.skills.join(", ");
        format!("pinned the tools of `{}`: {tools}", server.name)
    };
    let settings = &request.settings;
    let replaces = settings.replace || settings.move_running;
    Ok(agents::add::report(api, &done, settings.canary, replaces, describe, out).await)
}

/// Finds the program's absolute path now, because a coordinator that is started later may have
/// another `PATH` and another working directory.
fn locate_program(
    name: &str,
    arguments: &[String],
    env: Vec<String>,
) -> Result<StdioProgram, ServiceError> {
    let cannot_run = |error: &dyn Display| {
        ErrorCode::Invalid.because(format!("cannot run `{name:.200}`: {error}"))
    };
    let path = which::which(name).map_err(|error| cannot_run(&error))?;
    let folder = std::env::current_dir().map_err(|error| cannot_run(&error))?;
    Ok(StdioProgram {
        path: folder.join(path),
        arguments: arguments.to_vec(),
        folder,
        env,
    })
}

async fn list(api: &ApiClient, out: Printer) -> CommandResult {
    let servers: Vec<AgentView> = api.get("/tools").await?;
    let heading = ["NAME", "STATE", "SERVER", "TOOLS"];
    let hint = "No tool servers yet. `muster tools add` registers one.";
    out.list_with_canaries(&servers, &heading, hint, canary::summary, |server| {
        let tools = server.skills.join(", ");
        row([&server.name, &state_name(server), &server.endpoint, &tools])
    });
    Ok(Exit::Success)
}
