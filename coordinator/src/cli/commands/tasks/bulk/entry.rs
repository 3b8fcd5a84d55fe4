//! A line in the report of a command that acts on many tasks or attempts.

use super::Action;
use crate::cli::output::table::{render_with_heading, row};
use muster_base::TaskId;
use muster_server::service::{ErrorCode, ServiceError, TaskSummary};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::cli::commands::tasks) enum Status {
    /// It would be acted on.
    Planned,
    Done,
    PassedOver,
    Failed,
}

impl Status {
    pub(super) fn count_in(self, entries: &[Entry]) -> usize {
        entries.iter().filter(|entry| entry.status == self).count()
    }
}

#[derive(Serialize)]
pub(in crate::cli::commands::tasks) struct Entry {
    pub task: TaskId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<usize>,
    /// The task or the attempt, in words.
    pub description: String,
    pub status: Status,
    /// The task's redrive, whether this command made it or found it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redrive: Option<TaskId>,
    /// Why it was passed over, or has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<String>,
    /// The code of the error, if it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<ErrorCode>,
}

impl Entry {
    pub(crate) fn new(task: TaskId, description: String) -> Self {
        Self {
            task,
            child: None,
            attempt: None,
            description,
            status: Status::Planned,
            redrive: None,
            why: None,
            code: None,
        }
    }

    pub(crate) fn of_task(task: &TaskSummary) -> Self {
        let description = format!("{} {} {}", task.plan, task.listed_state(), task.labels);
        Self::new(task.id, description.trim_end().to_owned())
    }

    pub(crate) fn is_planned(&self) -> bool {
        self.status == Status::Planned
    }

    pub(crate) fn pass_over(&mut self, why: impl Into<String>) {
        self.status = Status::PassedOver;
        self.why = Some(why.into());
    }

    pub(crate) fn fail(&mut self, error: &ServiceError) {
        self.status = Status::Failed;
        self.why = Some(error.message.clone());
        self.code = Some(error.code);
    }

    fn result_in_words(&self, action: &Action) -> String {
        let why = self.why.as_deref().unwrap_or_default();
        match (self.status, self.redrive) {
            (Status::Planned, _) => format!("would {}", action.verb),
            (Status::Done, Some(redrive)) => format!("{} as {redrive}", action.done),
            (Status::Done, None) => action.done.to_owned(),
            (Status::PassedOver, _) => format!("passed over: {why}"),
            (Status::Failed, _) => format!("failed: {why}"),
        }
    }
}

pub(super) fn render(entries: &[Entry], action: &Action) -> String {
    let to_row = |entry: &Entry| {
        row([
            &entry.task,
            &entry.description,
            &entry.result_in_words(action),
        ])
    };
    render_with_heading(&["TASK", "WHAT", "RESULT"], entries.iter().map(to_row))
}
