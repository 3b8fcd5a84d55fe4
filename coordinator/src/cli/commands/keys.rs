//! `muster keys`.

use crate::cli::client::Api;
use crate::cli::input::values::{exact_time, or_a_date};
use crate::cli::output::terminal::{Out, row};
use crate::cli::{Exit, Outcome};
use clap::Subcommand;
use jiff::Timestamp;
use muster_base::{KeyName, parse_duration};
use muster_engine::registry::Grant;
use muster_server::service::{CreateKey, Done, KeyView};
use std::fmt::Display;

#[derive(Subcommand)]
pub(crate) enum KeysCommand {
    /// Make a key, and print its token, once; from the first key on, callers must authenticate
    Create {
        /// The caller's name in tasks and in the ledger
        name: KeyName,
        #[command(flatten)]
        grant: Grant,
        /// When it stops working: a duration such as 90d, a date, or a time with its offset [default: never]
        #[arg(long, value_name = "WHEN", value_parser = moment)]
        expires: Option<Timestamp>,
        /// Take the place of the name's present key; its tasks go on, and its limits stay unless they are named
        #[arg(long)]
        replace: bool,
        /// Drop the present key's limits
        #[arg(long, requires = "replace")]
        lift_limits: bool,
    },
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

fn moment(text: &str) -> Result<Timestamp, String> {
    exact_time(text).or_else(|_| {
        parse_duration(text)
            .map(|life| Timestamp::now() + life)
            .map_err(or_a_date)
    })
}

fn listed(all: &[impl Display], if_none: &str) -> String {
    if all.is_empty() {
        if_none.into()
    } else {
        all.iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn cells(
    KeyView {
        name,
        state,
        grant,
        expires_at,
        ..
    }: &KeyView,
) -> Vec<String> {
    let quotas = [
        grant.rate.clone().map(String::from),
        grant.max_concurrent.map(|most| format!("{most} at once")),
    ];
    let quotas = listed(&quotas.into_iter().flatten().collect::<Vec<_>>(), "none");
    let own = grant
        .own_plans
        .then(|| format!(", and its own on {}", listed(&grant.may_call, "anything")));
    let plans = listed(&grant.plans, "all") + &own.unwrap_or_default();
    let expires = expires_at.map_or("never".into(), |end| format!("{end:.0}"));
    row([
        name,
        state,
        &listed(&grant.roles, "none"),
        &plans,
        &quotas,
        &expires,
    ])
}

pub(crate) async fn run(api: &Api, command: KeysCommand, out: Out) -> Outcome {
    match command {
        KeysCommand::Create {
            name,
            grant,
            expires,
            replace,
            lift_limits,
        } => {
            let request = CreateKey {
                name,
                grant,
                expires_at: expires,
                replace,
                lift_limits,
                unknown: Default::default(),
            };
            let done: Done<KeyView> = api.post("/keys", &request).await?;
            out.warn(&done.warnings);
            done.what
                .expires_at
                .iter()
                .for_each(|end| out.note(format_args!("It expires at {end:.0}.")));
            out.either(&done, |done| done.what.token.clone().unwrap_or_default());
        }
        KeysCommand::List => {
            let keys: Vec<KeyView> = api.get("/keys").await?;
            let heading = ["NAME", "STATE", "ROLES", "PLANS", "QUOTAS", "EXPIRES"];
            out.list(
                &keys,
                &heading,
                "No keys yet. `muster keys create NAME` makes one.",
                cells,
            );
        }
        KeysCommand::Revoke { name } => {
            let key: KeyView = api.post(&format!("/keys/{name}/revoke"), &()).await?;
            out.either(&key, |_| {
                format!("revoked `{name}`; its unfinished tasks make no further attempt")
            });
        }
        KeysCommand::Public => out.pretty(&api.get::<serde_json::Value>("/public-keys").await?),
    }
    Ok(Exit::Done)
}
