//! `muster run`.

use super::api::Api;
use super::args::RunArgs;
use super::live::Live;
use super::terminal::{Out, one_line};
use super::{Exit, Outcome, files, tree};
use crate::base::{PlanName, TaskId};
use crate::front::NewTask;
use crate::machine::Fact;
use crate::service::{Code, Failure, PlanChoice, Progress, Submitted, TaskView};
use a2a_types::{Content, MAX_JSON_DEPTH, Message, Part};
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

pub(super) async fn run(api: &Api, args: RunArgs, out: Out) -> Outcome {
    let plan = args.plan.as_deref().map_or_else(|| collect(&args), choose)?;
    let mut message = Message::user(parts(&args)?);
    if let Some(key) = args.id {
        message.message_id = key.into();
    }
    let task = start_and_follow(api, NewTask { plan, message }, args.settle.patience, out).await?;
    if out.json {
        out.pretty(&task);
    } else {
        if task.state == "completed" {
            out.line(tree::result(&task));
        }
        task.text.iter().for_each(|text| out.note(text));
        out.note(one_line(&task.status));
        out.warn(tree::concerns(&task));
    }
    Ok(exit_for(&task))
}

pub(super) fn exit_for(task: &TaskView) -> Exit {
    match task.state.as_str() {
        "completed" if task.report.complete => Exit::Done,
        "completed" => Exit::Partial,
        "input_required" => Exit::Waiting,
        _ => Exit::Fault,
    }
}

/// A file, if there is one by that name, and otherwise a stored plan.
fn choose(plan: &Path) -> Result<PlanChoice, Failure> {
    let looks_like_a_file =
        plan.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known));
    match plan.to_str().and_then(|name| name.parse::<PlanName>().ok()) {
        Some(name) if !plan.is_file() && !looks_like_a_file => Ok(PlanChoice::Name(name.to_string())),
        _ => files::plan(plan).map(PlanChoice::Source),
    }
}

/// The plan that `--agent` stands for.
fn collect(args: &RunArgs) -> Result<PlanChoice, Failure> {
    let expect = match args.expect.as_deref().unwrap_or("any") {
        inline if inline.trim_start().starts_with('{') => {
            inline.parse().map_err(|error| Code::Invalid.because(format!("`--expect` is not valid JSON: {error}")))?
        }
        word_or_file => Value::from(word_or_file),
    };
    let ask = json!({"agent": args.agents, "combine": "collect", "expect": expect});
    let plan = json!({"name": "collect", "steps": {"ask": ask}, "output": "${{ steps.ask.result }}"});
    Ok(PlanChoice::Source(files::with_schemas("--agent".into(), format!("{plan:#}"), Path::new("."))))
}

fn parts(args: &RunArgs) -> Result<Vec<Part>, Failure> {
    let mut parts = Vec::new();
    if let Some(path) = &args.input {
        if !path.exists() && path.to_string_lossy().starts_with(['{', '[']) {
            return Err(Code::Invalid.because("`--input` takes a file; pipe JSON to `--input -`"));
        }
        let input: Value = serde_json::from_str(&files::text(path)?).map_err(|error| {
            let why = match error.to_string() {
                cause if cause.starts_with("recursion limit") => {
                    format!("it nests more than {MAX_JSON_DEPTH} levels deep")
                }
                cause => format!("it is not valid JSON: {cause}; plain text goes with `--text`"),
            };
            files::unusable(path, why)
        })?;
        parts.push(Part::data(input));
    }
    parts.extend(args.text.clone().map(Part::text));
    for path in &args.files {
        parts.push(Part {
            filename: path.file_name().map(|name| name.to_string_lossy().into_owned()),
            media_type: Some(mime_guess::from_path(path).first_or_octet_stream().to_string()),
            ..Content::Raw(files::bytes(path)?).into()
        });
    }
    // A message needs a part, and a plan may need no input.
    Ok(if parts.is_empty() { vec![Part::data(serde_json::Map::new().into())] } else { parts })
}

pub(super) async fn start_and_follow(
    api: &Api,
    task: NewTask,
    patience: Duration,
    out: Out,
) -> Result<TaskView, Failure> {
    let mut interrupt = Interrupt::catch()?;
    let Submitted { id, is_new, diagnostics } = api.post("/tasks", &task).await.map_err(|mut failure| {
        failure.message = failure.message.replace("message.messageId:", "`--id`");
        failure
    })?;
    diagnostics.iter().for_each(|warning| out.note(&warning.rendered));
    out.note(format_args!(
        "task {id}{}",
        if is_new { "" } else { ", which this `--id` made before; it keeps the plan that it began with" }
    ));
    follow(api, id, patience, &mut interrupt, Some(Live::new(out)), out).await
}

/// Waits for the task to end, and then up to `patience` for it to settle; or until only a person can move it on.
pub(super) async fn follow(
    api: &Api,
    id: TaskId,
    patience: Duration,
    interrupt: &mut Interrupt,
    mut live: Option<Live>,
    out: Out,
) -> Result<TaskView, Failure> {
    let mut reply = api.open(&format!("/tasks/{id}/watch")).await?;
    let (mut leave_at, mut is_canceling) = (None, false);
    loop {
        tokio::select! {
            biased;
            stop = interrupt.next() => match stop {
                _ if leave_at.is_some() => break,
                Stop::CtrlC if !std::mem::replace(&mut is_canceling, true) => {
                    live.iter().for_each(|live| live.say("Canceling. Press Ctrl-C again to leave without waiting."));
                    // A task that has just ended cannot be canceled, and the watch is about to say how it ended.
                    let canceled = api.post::<TaskView>(&format!("/tasks/{id}/cancel"), &()).await;
                    canceled.map(drop).or_else(|failure| if failure.code == Code::Conflict { Ok(()) } else { Err(failure) })?;
                }
                _ => return Err(left_running(id)),
            },
            line = reply.line::<Progress>() => {
                let progress = match line {
                    Ok(Some(progress)) => progress,
                    Err(failure) if failure.code == Code::Damaged => return Err(failure),
                    _ => return Err(left_running(id)),
                };
                live.iter_mut().for_each(|live| live.show(&progress));
                match progress.event {
                    Fact::TaskSettled => break,
                    Fact::TaskEnded { .. } => leave_at = Some(Instant::now() + patience),
                    // The watch begins at the first event, so this wait may be long over.
                    _ if progress.parked && !is_canceling && is_parked(&api.get(&format!("/tasks/{id}")).await?) => break,
                    _ => {}
                }
            }
            () = sleep_until(leave_at.unwrap_or_else(Instant::now)), if leave_at.is_some() => break,
        }
    }
    drop(live);
    let task: TaskView = api.get(&format!("/tasks/{id}")).await?;
    if task.ended_at.is_some() && !task.report.settled {
        let who =
            if api.is_here() { format!("`muster tasks watch {id}` or `muster serve`") } else { "the server".into() };
        out.warn([format!("some children have not been seen to stop; {who} goes on watching them")]);
    }
    Ok(task)
}

fn is_parked(task: &TaskView) -> bool {
    let open = task.children.iter().filter(|child| child.outcome.is_none()).count();
    open > 0 && open == task.report.questions.len()
}

pub(super) fn left_running(id: TaskId) -> Failure {
    Code::Unavailable.because(format!(
        "stopped following task {id} before it settled; it is kept, and `muster tasks watch {id}` goes on"
    ))
}

pub(super) enum Stop {
    CtrlC,
    /// SIGTERM, which never cancels anything.
    Terminate,
}

/// Catches both signals from the moment that it is made.
pub(super) struct Interrupt([Signal; 2]);

impl Interrupt {
    pub(super) fn catch() -> Result<Self, Failure> {
        let catch =
            |kind| signal(kind).map_err(|error| Code::Unavailable.because(format!("cannot catch signals: {error}")));
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    pub(super) async fn next(&mut self) -> Stop {
        let [ctrl_c, terminate] = &mut self.0;
        tokio::select! {
            _ = ctrl_c.recv() => Stop::CtrlC,
            _ = terminate.recv() => Stop::Terminate,
        }
    }
}
