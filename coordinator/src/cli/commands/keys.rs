//! `muster keys`.

use crate::cli::client::ApiClient;
use crate::cli::input::values::future_time;
use crate::cli::output::table::row;
use crate::cli::output::{Printer, comma_separated};
use crate::cli::{CommandResult, Exit};
use clap::{Args, Subcommand};
use jiff::Timestamp;
use muster_base::KeyName;
use muster_engine::registry::Grant;
use muster_server::service::{CreateKey, KeyView, WithWarnings};
use std::fmt::Display;

#[derive(Subcommand)]
pub(crate) enum KeysCommand {
    /// Make a key, and print its token, once; from the first key on, callers must authenticate
    Create(Box<CreateKeyArgs>),
    /// List the keys, without their tokens
    List,
    /// End a key, and all further attempts of its tasks
    Revoke {
        /// The key's name
        name: KeyName,
    },
    /// Print the JWK set that verifies this coordinator's cards and tokens
    Public,
}

#[derive(Args)]
pub(crate) struct CreateKeyArgs {
    /// The caller's name in tasks and in the ledger
    name: KeyName,
    #[command(flatten)]
    grant: Grant,
    /// When it stops working: a duration such as 90d, a date, or a time with its offset [default:
    /// never]
    #[arg(long, value_name = "WHEN", value_parser = future_time)]
    expires: Option<Timestamp>,
    /// Take the place of the name's present key; its tasks go on, and its limits stay unless they
    /// are named
    #[arg(long)]
    replace: bool,
    /// Drop the present key's limits
    #[arg(long, requires = "replace")]
    lift_limits: bool,
}

pub(super) async fn run(api: &ApiClient, command: KeysCommand, out: Printer) -> CommandResult {
    match command {
        KeysCommand::Create(args) => create(api, *args, out).await,
        KeysCommand::List => list(api, out).await,
        KeysCommand::Revoke { name } => revoke(api, &name, out).await,
        KeysCommand::Public => print_public_keys(api, out).await,
    }
}

async fn create(api: &ApiClient, args: CreateKeyArgs, out: Printer) -> CommandResult {
    let request = CreateKey {
        name: args.name,
        grant: args.grant,
        expires_at: args.expires,
        replace: args.replace,
        lift_limits: args.lift_limits,
        unknown: Default::default(),
    };
    let done: WithWarnings<KeyView> = api.post("/keys", &request).await?;
    out.warn_all(&done.warnings);
    if let Some(expiry) = done.value.expires_at {
        out.note(format_args!("It expires at {expiry:.0}."));
    }
    out.json_or(&done, |done| done.value.token.clone().unwrap_or_default());
    Ok(Exit::Success)
}

async fn list(api: &ApiClient, out: Printer) -> CommandResult {
    let keys: Vec<KeyView> = api.get("/keys").await?;
    let heading = ["NAME", "STATE", "ROLES", "PLANS", "QUOTAS", "EXPIRES"];
    let hint = "No keys yet. `muster keys create NAME` makes one.";
    out.list(&keys, &heading, hint, |key| {
        let expiry = match key.expires_at {
            Some(expiry) => format!("{expiry:.0}"),
            None => "never".into(),
        };
        row([
            &key.name,
            &key.state,
            &list_or(&key.grant.roles, "none"),
            &describe_plans(&key.grant),
            &describe_quotas(&key.grant),
            &expiry,
        ])
    });
    Ok(Exit::Success)
}

async fn revoke(api: &ApiClient, name: &KeyName, out: Printer) -> CommandResult {
    let key: KeyView = api.post(&format!("/keys/{name}/revoke"), &()).await?;
    out.json_or(&key, |_| {
        format!("revoked `{name}`; its unfinished tasks make no further attempt")
    });
    Ok(Exit::Success)
}

async fn print_public_keys(api: &ApiClient, out: Printer) -> CommandResult {
    let jwk_set: serde_json::Value = api.get("/public-keys").await?;
    out.pretty_json(&jwk_set);
    Ok(Exit::Success)
}

fn describe_plans(grant: &Grant) -> String {
    if grant.only_signals() {
        let topics = comma_separated(&grant.may_signal);
        return match &grant.signal_for {
            Some(caller) => format!("none; signals {topics} for {caller}"),
            None => format!("none; signals {topics}"),
        };
    }
    let mut plans = list_or(&grant.plans, "all");
    if grant.own_plans {
        plans += &format!(", and its own on {}", list_or(&grant.may_call, "anything"));
    }
    plans
}

fn describe_quotas(grant: &Grant) -> String {
    let mut quotas = Vec::new();
    if let Some(rate) = &grant.rate {
        quotas.push(String::from(rate.clone()));
    }
    if let Some(limit) = grant.max_concurrent {
        quotas.push(format!("{limit} at once"));
    }
    list_or(&quotas, "none")
}

fn list_or(items: &[impl Display], if_empty: &str) -> String {
    if items.is_empty() {
        if_empty.into()
    } else {
        comma_separated(items)
    }
}
