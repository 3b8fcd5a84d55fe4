//! `muster tasks`.

use crate::cli::client::{Api, with_query};
use crate::cli::commands::run;
use crate::cli::follow::Settle;
use crate::cli::follow::{follow, left_running};
use crate::cli::input::signals::Interrupt;
use crate::cli::output::progress::Live;
use crate::cli::output::terminal::{Out, one_line, row};
use crate::cli::output::tree;
use crate::cli::{Exit, Outcome};
use a2a_types::Message;
use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_base::{PlanName, TaskId, to_json};
use muster_core::machine::{Fact, Need, Resolution, Stage};
use muster_server::service::{
    Answering, Progress, Redrive, Resolve, Submitted, TaskPage, TaskQuery, TaskView,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::PathBuf;

#[derive(Subcommand)]
pub(crate) enum TasksCommand {
    /// List tasks, most recently updated first
    List {
        /// Only tasks in this state
        #[arg(long, value_parser = one_of::<Stage>(Stage::ALL.map(Stage::word)))]
        state: Option<Stage>,
        /// Only tasks of this plan
        #[arg(long)]
        plan: Option<PlanName>,
        /// Only this caller's tasks
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// Only tasks in this context
        #[arg(long, value_name = "ID")]
        context: Option<String>,
        /// Only tasks that need a person for this
        #[arg(long, value_name = "WHAT", value_parser = one_of::<Need>(Need::ALL.map(Need::word)))]
        needs: Option<Need>,
        /// Begin with the one that has gone the longest without an update
        #[arg(long)]
        oldest: bool,
        /// How many to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show a task, its steps and its children
    Show {
        /// The task's id
        id: TaskId,
    },
    /// Print a task's events as they happen, until it settles
    Watch {
        /// The task's id
        id: TaskId,
    },
    /// Answer a child's question, and go on with its task
    #[command(group = clap::ArgGroup::new("reply").required(true).multiple(true).args(["words", "text", "input", "files"]))]
    Reply {
        /// The task's id
        id: TaskId,
        /// The reply, in words
        #[arg(value_name = "TEXT", conflicts_with = "text")]
        words: Option<String>,
        /// The same, for words that start with a hyphen
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
        /// A JSON file to reply with, or - for standard input; --data is the data directory
        #[arg(long, value_name = "FILE")]
        input: Option<PathBuf>,
        /// A file to send; may be given more than once
        #[arg(long = "file", value_name = "PATH")]
        files: Vec<PathBuf>,
        /// The child to answer, if not the one whose question is shown
        #[arg(long, value_name = "ID")]
        child: Option<String>,
        #[command(flatten)]
        settle: Settle,
    },
    /// Run a settled task again, keeping the results that stand
    Redrive {
        /// The task's id
        id: TaskId,
        /// A plan's file, or a stored plan's name, to run in place of the task's own
        #[arg(long)]
        plan: Option<PathBuf>,
        #[command(flatten)]
        settle: Settle,
    },
    /// Say what became of work whose outcome is unknown, and go on with its task
    #[command(group = clap::ArgGroup::new("word").required(true).args(["happened", "did_not_happen"]))]
    Resolve {
        /// The task's id
        id: TaskId,
        /// The child's id, if several wait
        #[arg(long, value_name = "ID")]
        child: Option<String>,
        /// The attempt that this is about; needed if the child has been resolved before
        #[arg(long, value_name = "N")]
        attempt: Option<usize>,
        /// It happened, and this is its result, as JSON
        #[arg(long, value_name = "JSON", allow_hyphen_values = true, value_parser = muster_core::plan::json::parse)]
        happened: Option<Value>,
        /// It did not happen; a child that waits, or an undo, is sent again
        #[arg(long)]
        did_not_happen: bool,
        #[command(flatten)]
        settle: Settle,
    },
    /// Hold a task's new sends; children already running finish
    Pause {
        /// The task's id
        id: TaskId,
    },
    /// Undo `pause`
    Resume {
        /// The task's id
        id: TaskId,
        #[command(flatten)]
        settle: Settle,
    },
    /// Cancel a task and its children
    Cancel {
        /// The task's id
        id: TaskId,
        #[command(flatten)]
        settle: Settle,
    },
}

fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}

const PAGE: u32 = 1000;

pub(crate) async fn run(api: &Api, command: TasksCommand, out: Out) -> Outcome {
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
        is_settled = progress.event == Fact::TaskSettled;
    }
}
