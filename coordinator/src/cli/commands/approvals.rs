//! `muster approvals`.

use crate::cli::client::Api;
use crate::cli::output::terminal::{Out, columns, one_line, row};
use crate::cli::{Exit, Outcome};
use clap::{Args, Subcommand};
use muster_core::machine::{ApprovalId, Standing};
use muster_server::service::{ApprovalView, Decide, Decision};
use serde::Serialize;

#[derive(Subcommand)]
pub(crate) enum ApprovalsCommand {
    /// List what waits for a role of yours; an operator sees all
    List,
    /// Show the exact message, its recipient, the evidence and the expiry
    Show {
        /// The approval's id
        id: ApprovalId,
    },
    /// Let exactly that message be sent
    Approve(DecideArgs),
    /// Refuse it; its child fails
    Deny(DecideArgs),
}

#[derive(Args)]
pub(crate) struct DecideArgs {
    /// The approval's id
    pub id: ApprovalId,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Decide only if the approval has this digest, or one that starts with these 12 digits or more
    #[arg(long)]
    pub digest: Option<String>,
}

pub(crate) async fn run(api: &Api, command: ApprovalsCommand, out: Out) -> Outcome {
    match command {
        ApprovalsCommand::List => {
            let (mut reply, mut all) = (api.open("/approvals").await?, Vec::<ApprovalView>::new());
            while let Some(one) = reply.line().await? {
                all.push(one);
            }
            let heading = ["ID", "ROLE", "PLAN", "STEP", "AGENT", "CALLER", "EXPIRES"];
            out.list(&all, &heading, "Nothing waits for you.", |one| {
                row([
                    &one.id,
                    &one.role,
                    &one.plan.name,
                    &one.place,
                    &one.agent,
                    &one.caller,
                    &format!("{:.0}", one.expires_at),
                ])
            });
        }
        ApprovalsCommand::Show { id } => {
            out.either(&api.get(&format!("/approvals/{id}")).await?, describe)
        }
        ApprovalsCommand::Approve(args) => decide(api, "approve", args, out).await?,
        ApprovalsCommand::Deny(args) => decide(api, "deny", args, out).await?,
    }
    Ok(Exit::Done)
}

async fn decide(
    api: &Api,
    verb: &str,
    DecideArgs { id, reason, digest }: DecideArgs,
    out: Out,
) -> Result<(), muster_server::service::Failure> {
    let mut view: ApprovalView = api
        .post(
            &format!("/approvals/{id}/{verb}"),
            &Decide { reason, digest },
        )
        .await?;
    // With no server, the task goes on only for as long as this command stays.
    if api.is_here() {
        api.carry_on(view.task).await;
        view = api.get(&format!("/approvals/{id}")).await?;
    }
    let again = view.superseded_by.zip(view.detail.as_ref());
    out.warn(
        again.map(|(next, why)| {
            format!("nothing was sent, because {why}; it waits again as {next}")
        }),
    );
    out.either(&view, |_| {
        format!(
            "{} {id}",
            if verb == "deny" { "denied" } else { "approved" }
        )
    });
    Ok(())
}

/// As indented JSON, in which no text of a caller's can pass for a line of ours, or hide.
fn whole(value: &impl Serialize) -> String {
    let is_unseen = |c: char| matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    let spell = |c: char| {
        if is_unseen(c) {
            c.escape_unicode().to_string()
        } else {
            c.to_string()
        }
    };
    let text = serde_json::to_string_pretty(value).unwrap_or_default();
    text.lines()
        .map(|line| format!("\n  {}", line.chars().map(spell).collect::<String>()))
        .collect()
}

fn describe(one: &ApprovalView) -> String {
    let decided = |Decision { by, at, reason }: &Decision| {
        format!(
            "by {by} at {at:.0}{}",
            reason
                .as_ref()
                .map(|why| format!(": {why}"))
                .unwrap_or_default()
        )
    };
    let facts = [
        ("approval", Some(one.id.to_string())),
        (
            "state",
            Some(format!(
                "{}{}",
                one.state,
                one.detail
                    .as_ref()
                    .map(|why| format!(", because {why}"))
                    .unwrap_or_default()
            )),
        ),
        ("decided", one.decision.as_ref().map(decided)),
        ("waits again as", one.superseded_by.map(|id| id.to_string())),
        ("needs the role", Some(one.role.to_string())),
        ("asked by", Some(one.caller.to_string())),
        (
            "a redrive of",
            one.redrive_of
                .zip(one.redriven_by.last())
                .map(|(task, by)| format!("{task}, by {by}")),
        ),
        (
            "note",
            one.restored.then(|| {
                "the ledger was restored from a backup, and this may have been sent since".into()
            }),
        ),
        (
            "plan",
            Some(format!(
                "{} ({:.19})",
                one.plan.name,
                one.plan.digest.to_string()
            )),
        ),
        (
            if one.is_undo { "undoes step" } else { "step" },
            Some(one.place.to_string()),
        ),
        (
            "goes to",
            Some(format!(
                "{} at {}",
                one.agent,
                one.endpoint.as_ref().map_or("", |url| url.as_str())
            )),
        ),
        ("skill", one.skill.clone()),
        ("its card", one.pin.clone()),
        ("expires", Some(format!("{:.0}", one.expires_at))),
        ("digest", Some(one.digest.to_string())),
        (
            "sent as",
            Some(
                one.sent_as
                    .iter()
                    .map(|id| id.as_str())
                    .collect::<Vec<_>>()
                    .join(", "),
            )
            .filter(|ids| !ids.is_empty()),
        ),
    ];
    let facts: Vec<_> = facts
        .into_iter()
        .filter_map(|(name, value)| Some(vec![name.into(), one_line(&value?)]))
        .collect();
    let evidence = one
        .evidence
        .as_ref()
        .map(|evidence| format!("\n\nEvidence{}", whole(evidence)))
        .unwrap_or_default();
    let next = format!("\n\nmuster approvals approve|deny {} --reason TEXT", one.id);
    format!(
        "{}\n\nMessage{}{evidence}{}",
        columns(&facts),
        whole(&one.message),
        if one.state == Standing::Pending {
            &next
        } else {
            ""
        }
    )
}
