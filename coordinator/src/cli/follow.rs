//! Stays with a task for as long as the command has something to wait for.

use crate::cli::client::Api;
use crate::cli::input::prompt::Prompt;
use crate::cli::input::signals::{Interrupt, Stop};
use crate::cli::output::progress::Live;
use crate::cli::output::terminal::Out;
use clap::Args;
use muster_base::{TaskId, parse_duration};
use muster_core::machine::Fact;
use muster_server::service::{Code, Failure, Progress, TaskView};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct Settle {
    /// How long to wait, once the task has ended, for its clean-up [default: 5s, or 1m once an undo has begun]
    #[arg(long = "settle", value_name = "TIME", value_parser = parse_duration)]
    pub patience: Option<Duration>,
}

const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_WITH_AN_UNDO: Duration = Duration::from_secs(60);

/// Waits for the task to end, and then a while for it to settle; or until only a person can move it on.
/// With `live`, questions are put to whoever is at the terminal.
pub(crate) async fn follow(
    api: &Api,
    id: TaskId,
    Settle { patience }: Settle,
    interrupt: &mut Interrupt,
    mut live: Option<Live>,
    out: Out,
) -> Result<TaskView, Failure> {
    let show = format!("/tasks/{id}");
    let mut reply = api.open(&format!("{show}/watch")).await?;
    let mut prompt = Prompt::new(live.is_some(), out);
    let (mut leave_at, mut is_canceling, mut is_settled) = (None, false, false);
    loop {
        let needs_a_look = tokio::select! {
            biased;
            stop = interrupt.next() => match stop {
                _ if leave_at.is_some() => break,
                Stop::CtrlC if !std::mem::replace(&mut is_canceling, true) => {
                    prompt.close();
                    live.iter().for_each(|live| live.say("Canceling. Press Ctrl-C again to leave without waiting."));
                    // A task that has just ended cannot be canceled, and the watch is about to say how it ended.
                    let canceled = api.post::<TaskView>(&format!("{show}/cancel"), &()).await;
                    canceled.map(drop).or_else(|failure| if failure.code == Code::Conflict { Ok(()) } else { Err(failure) })?;
                    false
                }
                Stop::CtrlC => return Err(left_running(id)),
                Stop::Terminate => {
                    if let Some(service) = api.service() {
                        interrupt.drain(service, None).await;
                    }
                    return Err(left_running(id));
                }
            },
            line = reply.line::<Progress>() => {
                let progress = match line {
                    Ok(Some(progress)) => progress,
                    // An operator's word reopens a settled task, so only the stream's end shows which event is last.
                    Ok(None) if is_settled => break,
                    Err(failure) if failure.code == Code::Damaged => return Err(failure),
                    Err(failure) => return Err(Code::Unavailable.because(format!("{failure}; {}", left_running(id)))),
                    Ok(None) => return Err(left_running(id)),
                };
                live.iter_mut().for_each(|live| live.show(&progress));
                is_settled = progress.event == Fact::TaskSettled;
                match progress.event {
                    Fact::TaskEnded { .. } => leave_at = Some(Instant::now() + patience.unwrap_or(PATIENCE)),
                    Fact::UndoStarted { .. } if patience.is_none() => leave_at = Some(Instant::now() + PATIENCE_WITH_AN_UNDO),
                    _ => {}
                }
                progress.parked || prompt.cares_about(&progress)
            }
            answering = prompt.typed() => {
                if let Some(answering) = answering {
                    out.warn(api.post::<TaskView>(&format!("{show}/reply"), &answering).await.err());
                }
                true
            }
            () = sleep_until(leave_at.unwrap_or_else(Instant::now)), if leave_at.is_some() => break,
        };
        // The watch begins at the first event, so a wait that it tells of may be long over.
        if needs_a_look && !is_canceling {
            let task: TaskView = api.get(&show).await?;
            let is_asking = prompt.put(&task.report.questions, |is_asking| {
                live.iter().for_each(|live| live.hush(is_asking))
            });
            if task.parked && !is_asking {
                break;
            }
        }
    }
    drop(live);
    let task: TaskView = api.get(&show).await?;
    if task.ended_at.is_some() && !task.report.settled {
        let who = if api.is_here() {
            format!("`muster tasks watch {id}` or `muster serve`")
        } else {
            "the server".into()
        };
        let is_undoing = task
            .report
            .compensations
            .iter()
            .any(|undo| undo.outcome.is_none());
        let what = if is_undoing {
            "some work has not been undone yet"
        } else {
            "some children have not been seen to stop"
        };
        out.warn([format!("{what}; {who} goes on with that")]);
    }
    Ok(task)
}

pub(crate) fn left_running(id: TaskId) -> Failure {
    Code::Unavailable.because(format!(
        "stopped following task {id} before it settled; it is kept, and `muster tasks watch {id}` goes on"
    ))
}
