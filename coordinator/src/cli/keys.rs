//! `muster keys`.

use super::api::Api;
use super::args::KeysCommand;
use super::terminal::{Out, row};
use super::{Exit, Outcome};
use muster_server::service::{CreateKey, Done, KeyView};
use std::fmt::Display;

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

pub(super) async fn run(api: &Api, command: KeysCommand, out: Out) -> Outcome {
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
