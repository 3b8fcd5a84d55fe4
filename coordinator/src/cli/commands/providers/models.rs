//! `muster models`.

use super::ProviderArgs;
use crate::cli::client::ApiClient;
use crate::cli::commands::agents::{self, canary, state_name};
use crate::cli::input::values::http_url;
use crate::cli::output::Printer;
use crate::cli::output::table::row;
use crate::cli::{CommandResult, Exit};
use clap::{Args, Subcommand};
use muster_base::AgentName;
use muster_engine::registry::Model;
use muster_server::service::{AddModel, AgentView, WithWarnings};
use serde_json::Value;
use url::Url;

#[derive(Subcommand)]
pub(crate) enum ModelsCommand {
    /// Register a model at an OpenAI-compatible chat completions endpoint
    Add(Box<AddModelArgs>),
    /// List the models
    List,
    /// Show a model's pin, the tasks on each of its versions, and how a canary compares
    Show {
        /// Its name
        name: AgentName,
    },
    #[command(flatten)]
    Canary(canary::CanaryCommand),
    #[command(flatten)]
    History(agents::history::HistoryCommand),
    /// Forget a model
    Remove {
        /// Its name
        name: AgentName,
    },
}

#[derive(Args)]
pub(crate) struct AddModelArgs {
    /// What comes before /chat/completions, such as https://api.openai.com/v1
    #[arg(long, value_name = "URL", value_parser = http_url)]
    base_url: Url,
    /// The name that the server knows the model by
    #[arg(long, value_name = "ID")]
    model: String,
    /// The environment variable that holds the API key; the same as --bearer-env
    #[arg(long, value_name = "VAR", conflicts_with = "bearer_env")]
    key_env: Option<String>,
    /// A further field of each request, such as temperature=0; may be given more than once
    #[arg(long = "option", value_name = "NAME=VALUE", value_parser = parse_option)]
    options: Vec<(String, Value)>,
    /// Do not ask the server to hold answers to their schemas
    #[arg(long)]
    no_structured_output: bool,
    #[command(flatten)]
    provider: ProviderArgs,
}

/// Parses `NAME=VALUE`. The value is JSON if it can be, and otherwise a string.
fn parse_option(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text
        .split_once('=')
        .ok_or("write it as NAME=VALUE, such as temperature=0")?;
    let is_json = value.parse::<Value>().is_ok();
    let value = if is_json {
        // This parser is stricter, and what it refuses must not quietly become a string.
        muster_core::plan::json::parse(value)?
    } else {
        value.into()
    };
    Ok((name.trim().to_owned(), value))
}

pub(in crate::cli) async fn run(
    api: &ApiClient,
    command: ModelsCommand,
    out: Printer,
) -> CommandResult {
    match command {
        ModelsCommand::Add(args) => add(api, *args, out).await,
        ModelsCommand::List => list(api, out).await,
        ModelsCommand::Show { name } => agents::show::run(api, &name, out).await,
        ModelsCommand::Canary(command) => canary::run(api, command, out).await,
        ModelsCommand::History(command) => agents::history::run(api, "/models", command, out).await,
        ModelsCommand::Remove { name } => agents::remove(api, "/models", &name, out).await,
    }
}

async fn add(api: &ApiClient, mut args: AddModelArgs, out: Printer) -> CommandResult {
    if let Some(variable) = args.key_env {
        args.provider.credentials.bearer_env = Some(variable);
    }
    let request = AddModel {
        url: args.base_url,
        model: Model {
            id: args.model,
            options: args.options.into_iter().collect(),
            no_structured_output: args.no_structured_output,
        },
        settings: args.provider.into_request(),
    };
    let done: WithWarnings<AgentView> = api.post("/models", &request).await?;
    let describe = |model: &AgentView| {
        format!(
            "added `{}`: {} at {}",
            model.name, model.version, model.endpoint
        )
    };
    let settings = &request.settings;
    let replaces = settings.replace || settings.move_running;
    Ok(agents::add::report(api, &done, settings.canary, replaces, describe, out).await)
}

async fn list(api: &ApiClient, out: Printer) -> CommandResult {
    let models: Vec<AgentView> = api.get("/models").await?;
    let heading = ["NAME", "STATE", "MODEL", "ENDPOINT"];
    let hint = "No models yet. `muster models add` registers one.";
    out.list_with_canaries(&models, &heading, hint, canary::summary, |model| {
        let state = state_name(model);
        // The card that Muster writes for a model has the model's id as its version.
        row([&model.name, &state, &model.version, &model.endpoint])
    });
    Ok(Exit::Success)
}
