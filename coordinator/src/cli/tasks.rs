//! `muster tasks`.

use super::api::Api;
use super::args::TasksCommand;
use super::run::{self, Interrupt};
use super::terminal::{Out, one_line, row};
use super::{Exit, Outcome, tree};
use crate::base::{TaskId, to_json};
use crate::machine::{Fact, Resolution};
use crate::service::{Progress, Resolve, TaskPage, TaskView};
use url::form_urlencoded;

const PAGE: u32 = 1000;

pub(super) async fn run(api: &Api, command: TasksCommand, out: Out) -> Outcome {
    match command {
        TasksCommand::List { state, plan, context, limit } => {
            let filters = [("state", state), ("plan", plan.map(|plan| plan.to_string())), ("context", context)];
            list(api, &filters, limit, out).await?;
        }
        TasksCommand::Show { id } => out.either(&api.get(&format!("/tasks/{id}")).await?, tree::with_result),
        TasksCommand::Watch { id } => return watch(api, id, out).await,
        TasksCommand::Resolve { id, child, happened, settle, .. } => {
            let mut interrupt = Interrupt::catch()?;
            let request =
                Resolve { child, resolution: happened.map_or(Resolution::DidNotHappen, Resolution::Happened) };
            api.post::<TaskView>(&format!("/tasks/{id}/resolve"), &request).await?;
            let task = run::follow(api, id, settle.patience, &mut interrupt, None, out).await?;
            out.either(&task, tree::with_result);
            return Ok(run::exit_for(&task));
        }
        TasksCommand::Cancel { id, settle } => {
            let mut interrupt = Interrupt::catch()?;
            api.post::<TaskView>(&format!("/tasks/{id}/cancel"), &()).await?;
            let task = run::follow(api, id, settle.patience, &mut interrupt, None, out).await?;
            out.either(&task, tree::draw);
        }
    }
    Ok(Exit::Done)
}

async fn list(api: &Api, filters: &[(&str, Option<String>)], limit: u32, out: Out) -> Outcome {
    let (mut tasks, mut after) = (Vec::new(), None);
    let total = loop {
        let paging = [("limit", Some((limit - tasks.len() as u32).min(PAGE).to_string())), ("after", after)];
        let pairs = filters.iter().chain(&paging).filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let page: TaskPage = api.get(&format!("/tasks?{query}")).await?;
        tasks.extend(page.tasks);
        after = page.next;
        if after.is_none() || tasks.len() >= limit as usize {
            break page.total;
        }
    };
    out.list(&tasks, &["ID", "STATE", "PLAN", "CALLER", "UPDATED"], "No tasks.", |task| {
        let settling =
            if task.settled || ["working", "input_required"].contains(&&*task.state) { "" } else { ", settling" };
        row([
            &task.id,
            &format!("{}{settling}", task.state),
            &task.plan,
            &task.caller,
            &format!("{:.0}", task.updated_at),
        ])
    });
    if after.is_some() {
        out.note(format_args!("These are the latest {} of {total}; `--limit` lists more.", tasks.len()));
    }
    Ok(Exit::Done)
}

/// Exits as `run` would have. Ctrl-C ends the watching, and not the task.
async fn watch(api: &Api, id: TaskId, out: Out) -> Outcome {
    let mut interrupt = Interrupt::catch()?;
    let mut reply = api.open(&format!("/tasks/{id}/watch")).await?;
    loop {
        let progress: Progress = tokio::select! {
            line = reply.line() => line?.ok_or_else(|| run::left_running(id))?,
            _ = interrupt.next() => return Err(run::left_running(id)),
        };
        out.line(if out.json {
            to_json(&progress)
        } else {
            format!("{:.3}  {}", progress.at, one_line(&progress.words))
        });
        if progress.event == Fact::TaskSettled {
            return Ok(run::exit_for(&api.get(&format!("/tasks/{id}")).await?));
        }
    }
}
