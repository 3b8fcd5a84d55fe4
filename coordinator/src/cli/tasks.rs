//! `muster tasks`.

use super::api::{Api, with_query};
use super::args::TasksCommand;
use super::follow::{follow, left_running};
use super::interrupt::Interrupt;
use super::live::Live;
use super::terminal::{Out, one_line, row};
use super::{Exit, Outcome, run, tree};
use a2a_types::Message;
use muster_base::{TaskId, to_json};
use muster_core::machine::{EventKind, Resolution};
use muster_server::service::{
    Answering, Progress, Redrive, Resolve, Submitted, TaskPage, TaskQuery, TaskView,
};

const PAGE: u32 = 1000;

pub(super) async fn run(api: &Api, command: TasksCommand, out: Out) -> Outcome {
    match command {
        TasksCommand::List {
            state,
            plan,
            caller,
            context,
            needs,
            oldest,
            limit,
        } => {
            let plan = plan.map(|plan| plan.to_string());
            list(
                api,
                TaskQuery {
                    state,
                    plan,
                    caller,
                    context,
                    needs,
                    oldest,
                    ..TaskQuery::default()
                },
                limit,
                out,
            )
            .await?;
        }
        TasksCommand::Show { id } => {
            out.either(&api.get(&format!("/tasks/{id}")).await?, tree::with_result)
        }
        TasksCommand::Watch { id } => return watch(api, id, out).await,
        TasksCommand::Resolve {
            id,
            child,
            attempt,
            happened,
            settle,
            ..
        } => {
            let mut interrupt = Interrupt::catch()?;
            let request = Resolve {
                child,
                attempt,
                resolution: happened.map_or(Resolution::DidNotHappen, Resolution::Happened),
            };
            api.post::<TaskView>(&format!("/tasks/{id}/resolve"), &request)
                .await?;
            out.note("The resolution is recorded.");
            let task = follow(api, id, settle, &mut interrupt, None, out).await?;
            out.either(&task, tree::with_result);
            return Ok(run::exit_for(&task));
        }
        TasksCommand::Reply {
            id,
            words,
            text,
            input,
            files,
            child,
            settle,
        } => {
            let parts = run::parts(input.as_deref(), words.or(text), &files)?;
            let mut interrupt = Interrupt::catch()?;
            let answering = Answering {
                child,
                question: None,
                message: Message::user(parts),
            };
            api.post::<TaskView>(&format!("/tasks/{id}/reply"), &answering)
                .await?;
            return Ok(run::conclude(
                &follow(api, id, settle, &mut interrupt, None, out).await?,
                out,
            ));
        }
        TasksCommand::Redrive {
            id: old,
            plan,
            settle,
        } => {
            let request = Redrive {
                plan: plan.as_deref().map(run::choose).transpose()?,
            };
            let mut interrupt = Interrupt::catch()?;
            let Submitted {
                id,
                is_new,
                diagnostics,
            } = api.post(&format!("/tasks/{old}/redrive"), &request).await?;
            diagnostics
                .iter()
                .for_each(|warning| out.note(&warning.rendered));
            let again = if is_new {
                ""
            } else {
                ", made before; to go again, redrive that"
            };
            out.note(format_args!("task {id}, the redrive of {old}{again}"));
            let task = follow(api, id, settle, &mut interrupt, Some(Live::new(out)), out).await?;
            return Ok(run::conclude(&task, out));
        }
        TasksCommand::Pause { id } => out.either(
            &api.post(&format!("/tasks/{id}/pause"), &()).await?,
            tree::draw,
        ),
        TasksCommand::Resume { id, settle } => {
            let mut interrupt = Interrupt::catch()?;
            let mut task: TaskView = api.post(&format!("/tasks/{id}/resume"), &()).await?;
            // With no server, this process may be the one that now runs the task.
            if api.is_here() {
                task = follow(api, id, settle, &mut interrupt, None, out).await?;
            }
            out.either(&task, tree::draw);
        }
        TasksCommand::Cancel { id, settle } => {
            let mut interrupt = Interrupt::catch()?;
            api.post::<TaskView>(&format!("/tasks/{id}/cancel"), &())
                .await?;
            let task = follow(api, id, settle, &mut interrupt, None, out).await?;
            out.either(&task, tree::draw);
        }
    }
    Ok(Exit::Done)
}

async fn list(api: &Api, mut query: TaskQuery, limit: u32, out: Out) -> Outcome {
    let mut tasks = Vec::new();
    let total = loop {
        query.limit = Some((limit - tasks.len() as u32).min(PAGE));
        let page: TaskPage = api.get(&with_query("/tasks", &query)).await?;
        tasks.extend(page.tasks);
        query.after = page.next;
        if query.after.is_none() || tasks.len() >= limit as usize {
            break page.total;
        }
    };
    out.list(
        &tasks,
        &["ID", "STATE", "PLAN", "CALLER", "UPDATED"],
        "No tasks.",
        |task| {
            let settling = if task.settled || !task.state.has_ended() {
                ""
            } else {
                ", settling"
            };
            row([
                &task.id,
                &format!("{}{settling}", task.state),
                &task.plan,
                &task.caller,
                &format!("{:.0}", task.updated_at),
            ])
        },
    );
    if query.after.is_some() {
        let which = if query.oldest { "oldest" } else { "latest" };
        out.note(format_args!(
            "These are the {which} {} of {total}; `--limit` lists more.",
            tasks.len()
        ));
    }
    Ok(Exit::Done)
}

/// Exits as `run` would have. Ctrl-C ends the watching, and not the task.
async fn watch(api: &Api, id: TaskId, out: Out) -> Outcome {
    let mut interrupt = Interrupt::catch()?;
    let mut reply = api.open(&format!("/tasks/{id}/watch")).await?;
    let mut is_settled = false;
    loop {
        let progress: Progress = tokio::select! {
            line = reply.line() => match line? {
                Some(progress) => progress,
                None if is_settled => return Ok(run::exit_for(&api.get(&format!("/tasks/{id}")).await?)),
                None => return Err(left_running(id)),
            },
            _ = interrupt.next() => return Err(left_running(id)),
        };
        out.line(if out.json {
            to_json(&progress)
        } else {
            format!("{:.3}  {}", progress.at, one_line(&progress.words))
        });
        is_settled = progress.event == EventKind::TaskSettled;
    }
}
