//! `muster tasks watch`.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::stopped_following;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer, one_line};
use muster_base::{TaskId, to_json};
use muster_core::machine::EventKind;
use muster_server::service::{Progress, TaskView};

/// Exits with the status that `muster run` would have. Ctrl-C ends the watching, and not the task.
pub(super) async fn run(api: &ApiClient, id: TaskId, out: Printer) -> CommandResult {
    let mut signals = Signals::catch()?;
    let mut events = api.get_stream(&format!("/tasks/{id}/watch")).await?;
    let mut is_settled = false;
    loop {
        let line = tokio::select! {
            line = events.next_line::<Progress>() => line?,
            _ = signals.next() => return Err(stopped_following(id)),
        };
        let Some(progress) = line else {
            break;
        };
        if out.json {
            out.line(to_json(&progress));
        } else {
            let description = one_line(&progress.words);
            out.line(format_args!("{:.3}  {description}", progress.at));
        }
        is_settled = progress.event == EventKind::TaskSettled;
    }
    if !is_settled {
        return Err(stopped_following(id));
    }
    let task: TaskView = api.get(&format!("/tasks/{id}")).await?;
    Ok(output::task::exit_status(&task))
}
