//! `muster models` and `muster tools`.

use crate::cli::client::Api;
use crate::cli::commands::agents::state;
use crate::cli::input::values::http_url;
use crate::cli::output::terminal::{Out, one_line, row};
use crate::cli::{Exit, Outcome};
use clap::{Args, Subcommand};
use muster_base::{AgentName, Role};
use muster_engine::registry::{Credentials, Model, Pace, Program, Rate, Tools};
use muster_server::service::{AddModel, AddTools, AgentView, Code, Done, Failure, Removed, Terms};
use serde_json::Value;
use std::num::NonZeroU32;
use std::path::Path;
use url::Url;

#[derive(Subcommand)]
pub(crate) enum ModelsCommand {
    /// Register a model at an OpenAI-compatible chat completions endpoint
    Add(Box<AddModelArgs>),
    /// List the models
    List,
    /// Forget a model
    Remove {
        /// Its name
        name: AgentName,
    },
}

#[derive(Subcommand)]
pub(crate) enum ToolsCommand {
    /// Pin the tools of an MCP server; `agents check`, `diff` and `approve` then work on it too
    Add(Box<AddToolsArgs>),
    /// List the servers, with their tools
    List,
    /// Forget a server
    Remove {
        /// Its name
        name: AgentName,
    },
}

#[derive(Args)]
pub(crate) struct TermsArgs {
    /// The name that plans call it by
    pub name: AgentName,
    /// Make no more calls than this, evenly spaced, such as 10/s or 100/min
    #[arg(long, value_name = "N/TIME")]
    pub rate: Option<Rate>,
    /// Make no more calls than this at once
    #[arg(long, value_name = "N", value_parser = muster_base::one_or_more::<NonZeroU32>)]
    pub max_concurrent: Option<NonZeroU32>,
    /// Have someone with this role approve every call, whatever the plan says
    #[arg(long, value_name = "ROLE")]
    pub approval_role: Option<Role>,
    /// Replace what has the name now
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(Args)]
pub(crate) struct AddModelArgs {
    /// What comes before /chat/completions, such as https://api.openai.com/v1
    #[arg(long, value_name = "URL", value_parser = http_url)]
    pub base_url: Url,
    /// The name that the server knows the model by
    #[arg(long, value_name = "ID")]
    pub model: String,
    /// The environment variable that holds the API key; the same as --bearer-env
    #[arg(long, value_name = "VAR", conflicts_with = "bearer_env")]
    pub key_env: Option<String>,
    /// A further field of each request, such as temperature=0; may be given more than once
    #[arg(long = "option", value_name = "NAME=VALUE", value_parser = option)]
    pub options: Vec<(String, Value)>,
    /// Do not ask the server to hold answers to their schemas
    #[arg(long)]
    pub no_structured_output: bool,
    #[command(flatten)]
    pub terms: TermsArgs,
}

#[derive(Args)]
pub(crate) struct AddToolsArgs {
    /// A server on streamable HTTP
    #[arg(long, value_parser = http_url, required_unless_present = "command", conflicts_with_all = ["command", "env"])]
    pub url: Option<Url>,
    /// Pin only this tool; may be given more than once [default: all]
    #[arg(long, value_name = "TOOL")]
    pub allow: Vec<String>,
    /// A variable for the command, which gets no others: the coordinator's own, or with a value; may be given more than once
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    #[command(flatten)]
    pub terms: TermsArgs,
    /// A server on standard input and output. It is run in this folder
    #[arg(last = true, help_heading = "Arguments")]
    pub command: Vec<String>,
}

/// A value that is not JSON is text.
fn option(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text
        .split_once('=')
        .ok_or("write it as NAME=VALUE, such as temperature=0")?;
    let is_json = value.parse::<Value>().is_ok();
    Ok((
        name.trim().to_owned(),
        if is_json {
            muster_core::plan::json::parse(value)?
        } else {
            value.into()
        },
    ))
}

fn terms(
    TermsArgs {
        name,
        rate,
        max_concurrent,
        approval_role,
        replace,
        credentials,
    }: TermsArgs,
) -> Terms {
    let (credentials, pace) = (
        credentials.seen_from(Path::new("")),
        Pace {
            rate,
            max_concurrent,
        },
    );
    Terms {
        name,
        replace,
        approval_role,
        credentials,
        pace,
        unknown: Default::default(),
    }
}

async fn remove(api: &Api, path: &str, name: &AgentName, out: Out) -> Result<(), Failure> {
    let done: Done<Removed> = api.delete(&format!("{path}/{name}")).await?;
    out.warn(&done.warnings);
    out.either(&done, |_| format!("removed `{name}`"));
    Ok(())
}

pub(crate) async fn models(api: &Api, command: ModelsCommand, out: Out) -> Outcome {
    match command {
        ModelsCommand::Add(args) => {
            let AddModelArgs {
                base_url: url,
                model: id,
                key_env,
                options,
                no_structured_output,
                terms: mut given,
            } = *args;
            given.credentials.bearer_env = key_env.or(given.credentials.bearer_env);
            let model = Model {
                id,
                options: options.into_iter().collect(),
                no_structured_output,
            };
            let done: Done<AgentView> = api
                .post(
                    "/models",
                    &AddModel {
                        url,
                        model,
                        terms: terms(given),
                    },
                )
                .await?;
            out.warn(&done.warnings);
            out.either(&done, |Done { what, .. }| {
                one_line(&format!(
                    "added `{}`: {} at {}",
                    what.name, what.version, what.endpoint
                ))
            });
        }
        ModelsCommand::List => {
            let (all, none) = (
                api.get::<Vec<AgentView>>("/models").await?,
                "No models yet. `muster models add` registers one.",
            );
            out.list(&all, &["NAME", "STATE", "MODEL", "ENDPOINT"], none, |one| {
                row([&one.name, &state(one), &one.version, &one.endpoint])
            });
        }
        ModelsCommand::Remove { name } => remove(api, "/models", &name, out).await?,
    }
    Ok(Exit::Done)
}

/// It is found now, since a server that is started later has another `PATH` and another folder.
fn program(command: Vec<String>, env: Vec<String>) -> Result<Option<Program>, Failure> {
    let Some((name, arguments)) = command.split_first() else {
        return Ok(None);
    };
    let unfound = |error: &dyn std::fmt::Display| {
        Code::Invalid.because(format!("cannot run `{name:.200}`: {error}"))
    };
    let (path, folder) = (
        which::which(name).map_err(|error| unfound(&error))?,
        std::env::current_dir().map_err(|error| unfound(&error))?,
    );
    Ok(Some(Program {
        path: folder.join(path),
        arguments: arguments.to_vec(),
        folder,
        env,
    }))
}

pub(crate) async fn tools(api: &Api, command: ToolsCommand, out: Out) -> Outcome {
    match command {
        ToolsCommand::Add(args) => {
            let AddToolsArgs {
                url,
                allow,
                env,
                terms: given,
                command,
            } = *args;
            let tools = Tools {
                program: program(command, env)?,
                allow,
            };
            let done: Done<AgentView> = api
                .post(
                    "/tools",
                    &AddTools {
                        url,
                        tools,
                        terms: terms(given),
                    },
                )
                .await?;
            out.warn(&done.warnings);
            out.either(&done, |Done { what, .. }| {
                one_line(&format!(
                    "pinned the tools of `{}`: {}",
                    what.name,
                    what.skills.join(", ")
                ))
            });
        }
        ToolsCommand::List => {
            let (all, none) = (
                api.get::<Vec<AgentView>>("/tools").await?,
                "No tool servers yet. `muster tools add` registers one.",
            );
            out.list(&all, &["NAME", "STATE", "SERVER", "TOOLS"], none, |one| {
                row([
                    &one.name,
                    &state(one),
                    &one.endpoint,
                    &one.skills.join(", "),
                ])
            });
        }
        ToolsCommand::Remove { name } => remove(api, "/tools", &name, out).await?,
    }
    Ok(Exit::Done)
}
