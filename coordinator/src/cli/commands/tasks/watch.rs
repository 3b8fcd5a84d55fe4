//! `muster tasks watch`.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{self, stopped_following};
use crate::cli::input::signals::Signals;
use crate::cli::output::draft::DraftPrinter;
use crate::cli::output::{self, Printer, one_line};
use muster_base::{TaskId, to_json};
use muster_core::drafts::DraftChange;
use muster_core::machine::EventKind;
use muster_server::service::{Progress, ServiceError, TaskView, WatchItem};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Events that would split a draft are printed once it has not changed for this long.
const DRAFT_PAUSE: Duration = Duration::from_secs(3);

/// Exits with the status that `muster run` would have. Ctrl-C ends the watching, and not the task.
pub(super) async fn run(api: &ApiClient, id: TaskId, out: Printer) -> CommandResult {
    let mut log = EventLog::new(out);
    let watched = watch_until_settled(api, id, &mut log).await;
    log.release_held_lines();
    watched?;
    let task: TaskView = api.get(&format!("/tasks/{id}?input=false")).await?;
    Ok(output::task::exit_status(&task))
}

async fn watch_until_settled(
    api: &ApiClient,
    id: TaskId,
    log: &mut EventLog,
) -> Result<(), ServiceError> {
    let mut signals = Signals::catch()?;
    let mut items = follow::watch(api, id, !log.out.json).await?;
    let mut is_settled = false;
    loop {
        let item = tokio::select! {
            biased;
            _ = signals.next() => return Err(stopped_following(id)),
            item = items.next_line::<WatchItem>() => item?,
            () = sleep_until(log.draft_changed_at + DRAFT_PAUSE), if !log.held_lines.is_empty() => {
                log.release_held_lines();
                continue;
            }
        };
        match item {
            Some(WatchItem::Event(progress)) => {
                log.print_event(&progress);
                is_settled = progress.event == EventKind::TaskSettled;
            }
            Some(WatchItem::Draft { draft }) => log.print_draft(&draft),
            None if is_settled => return Ok(()),
            None => return Err(stopped_following(id)),
        }
    }
}

/// Prints events on stdout and the draft on stderr. If those are one screen, it keeps the events
/// out of the draft's text.
struct EventLog {
    out: Printer,
    shares_screen: bool,
    draft: DraftPrinter,
    draft_changed_at: Instant,
    /// Events that came while the draft was being printed.
    held_lines: Vec<String>,
}

impl EventLog {
    fn new(out: Printer) -> Self {
        Self {
            out,
            shares_screen: out.has_one_destination(),
            draft: DraftPrinter::new(out),
            draft_changed_at: Instant::now(),
            held_lines: Vec::new(),
        }
    }

    fn print_event(&mut self, progress: &Progress) {
        let line = if self.out.json {
            to_json(progress)
        } else {
            format!("{:.3}  {}", progress.at, one_line(&progress.words))
        };
        if self.shares_screen && self.draft.is_printing() {
            self.held_lines.push(line);
        } else {
            self.out.line(line);
        }
    }

    fn print_draft(&mut self, change: &DraftChange) {
        self.draft.apply(change);
        self.draft_changed_at = Instant::now();
        if !self.draft.is_printing() {
            self.release_held_lines();
        }
    }

    fn release_held_lines(&mut self) {
        self.draft.end_line();
        for line in self.held_lines.drain(..) {
            self.out.line(line);
        }
    }
}
