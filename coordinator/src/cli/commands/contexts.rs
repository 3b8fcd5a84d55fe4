//! `muster contexts`.

use crate::cli::client::{Api, with_query};
use crate::cli::commands::ledger::confirm_erasing;
use crate::cli::output::terminal::{Out, one_line, row};
use crate::cli::{Exit, Outcome};
use a2a_types::Part;
use clap::Subcommand;
use muster_base::{clip, counted, to_json};
use muster_server::service::{
    ContextName, ContextPage, ContextView, ContextsQuery, Done, ErasedContext, Failure, Turn,
    TurnsQuery,
};

#[derive(Subcommand)]
pub(crate) enum ContextsCommand {
    /// List contexts, most recently updated first
    List {
        /// Only this caller's
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// How many to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show a context's tasks, each with what it was asked and what it answered
    Show {
        /// The context's id
        id: String,
        /// Whose it is, if several callers use the id
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// How many of the latest turns to show
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Remove the content of all its tasks for good
    Erase {
        /// The context's id
        id: String,
        /// Whose it is, if several callers use the id
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

pub(crate) async fn run(api: &Api, command: ContextsCommand, out: Out) -> Outcome {
    match command {
        ContextsCommand::List { caller, limit } => list(api, caller, limit, out).await?,
        ContextsCommand::Show { id, caller, limit } => {
            out.either(&read(api, id, caller, limit).await?, in_words)
        }
        ContextsCommand::Erase { id, caller, yes } => {
            let ContextView {
                id,
                caller,
                tasks,
                unresolved,
                ..
            } = read(api, id, caller, 1).await?;
            if !yes {
                if unresolved > 0 {
                    out.warn(&[format!(
                        "the unresolved work of {} could then no longer be resolved",
                        counted(unresolved as usize, "task")
                    )]);
                }
                confirm_erasing(
                    &format!(
                        "the {} of {caller} in context {id}",
                        counted(tasks as usize, "task")
                    ),
                    out,
                )?;
            }
            let done: Done<ErasedContext> = api
                .post(
                    "/contexts/erase",
                    &ContextName {
                        id,
                        caller: Some(caller),
                    },
                )
                .await?;
            out.warn(&done.warnings);
            out.either(&done, |done| {
                format!(
                    "erased the content of {}",
                    counted(done.what.erased.len(), "task")
                )
            });
        }
    }
    Ok(Exit::Done)
}

async fn list(api: &Api, caller: Option<String>, limit: u32, out: Out) -> Result<(), Failure> {
    let (mut all, mut query) = (
        Vec::new(),
        ContextsQuery {
            caller,
            ..ContextsQuery::default()
        },
    );
    loop {
        query.limit = Some(limit - all.len() as u32);
        let page: ContextPage = api.get(&with_query("/contexts", &query)).await?;
        all.extend(page.contexts);
        query.after = page.next;
        if query.after.is_none() || all.len() >= limit as usize {
            break;
        }
    }
    out.list(
        &all,
        &["ID", "CALLER", "TASKS", "LATEST", "UPDATED"],
        "No contexts.",
        |one| {
            let (latest, updated) = (
                format!("{} {}", one.latest.plan, one.latest.state),
                format!("{:.0}", one.latest.updated_at),
            );
            row([&one.id, &one.caller, &one.tasks, &latest, &updated])
        },
    );
    if query.after.is_some() {
        out.note(format_args!(
            "These are the latest {}; `--limit` lists more.",
            all.len()
        ));
    }
    Ok(())
}

async fn read(
    api: &Api,
    id: String,
    caller: Option<String>,
    limit: u32,
) -> Result<ContextView, Failure> {
    let mut query = TurnsQuery {
        id,
        caller,
        limit: Some(limit),
        after: None,
    };
    let mut context: ContextView = api.get(&with_query("/contexts/turns", &query)).await?;
    while context.next.is_some() && context.turns.len() < limit as usize {
        (query.after, query.limit) = (
            context.next.take(),
            Some(limit - context.turns.len() as u32),
        );
        let more: ContextView = api.get(&with_query("/contexts/turns", &query)).await?;
        context.turns.extend(more.turns);
        context.next = more.next;
    }
    Ok(context)
}

/// Oldest first, as a conversation is read.
fn in_words(context: &ContextView) -> String {
    let line = |name: &str, text: &str| format!("\n  {name:7} {}", one_line(&clip(text, 400)));
    let gist = |parts: &[Part]| {
        let gist = muster_core::machine::gist(parts);
        gist.as_str().map_or_else(|| to_json(&gist), str::to_owned)
    };
    let turn = |Turn { task, said }: &Turn| {
        let mut text = format!(
            "\n\n{:.0}  {}  {}",
            said.asked_at.unwrap_or(task.updated_at),
            task.plan,
            task.id
        );
        text += &line("asked", &gist(&said.asked));
        text.extend(said.replies.iter().map(|reply| line("reply", &gist(reply))));
        text.extend(
            said.text
                .clone()
                .or(said.result.as_ref().map(to_json))
                .map(|answer| line("answer", &answer)),
        );
        text + &line("status", &said.status)
    };
    let shown = if context.next.is_some() {
        format!(", of which these are the latest {}", context.turns.len())
    } else {
        String::new()
    };
    let heading = format!(
        "context {} of {}: {}{shown}",
        context.id,
        context.caller,
        counted(context.tasks as usize, "task")
    );
    one_line(&heading) + &context.turns.iter().rev().map(turn).collect::<String>()
}
