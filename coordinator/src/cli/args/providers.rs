//! The flags of `models` and `tools`.

use super::http_url;
use clap::{Args, Subcommand};
use muster_base::{AgentName, Role};
use muster_engine::registry::{Credentials, Rate};
use serde_json::Value;
use std::num::NonZeroU32;
use url::Url;

#[derive(Subcommand)]
pub(in crate::cli) enum ModelsCommand {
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
pub(in crate::cli) enum ToolsCommand {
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
pub(in crate::cli) struct TermsArgs {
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
pub(in crate::cli) struct AddModelArgs {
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
pub(in crate::cli) struct AddToolsArgs {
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
