//! Prints a replay's report piece by piece, as text or as one JSON object.

use super::wording;
use crate::cli::output::Printer;
use muster_base::to_json;
use muster_server::service::{
    PassedOver, ReplayFinding, ReplaySummary, ReplayedPlan, ReplayedTask,
};

pub(super) struct ReportPrinter {
    out: Printer,
    /// The JSON of the last task. It waits to see whether a comma must follow it.
    last_task: Option<String>,
}

impl ReportPrinter {
    pub(super) fn new(out: Printer) -> Self {
        Self {
            out,
            last_task: None,
        }
    }

    pub(super) fn plan(&self, plan: &ReplayedPlan) {
        self.out.diagnostics(&plan.diagnostics);
        if self.out.json {
            let plan = to_json(plan);
            self.out
                .line(format_args!("{{\n  \"plan\": {plan},\n  \"tasks\": ["));
        } else {
            self.out.note(wording::plan(plan));
        }
    }

    pub(super) fn task(&mut self, task: &ReplayedTask) {
        let id = task.id;
        match &task.finding {
            ReplayFinding::Different(changes) if !self.out.json => {
                let lines = wording::indented(&wording::changes(changes));
                self.out
                    .line(format_args!("task {id} would end differently\n{lines}"));
            }
            ReplayFinding::PassedOver {
                why: PassedOver::Damaged,
            } => self.out.warn(format_args!(
                "task {id} is damaged; `muster ledger verify` says how"
            )),
            _ => {}
        }
        if self.out.json
            && let Some(earlier) = self.last_task.replace(to_json(task))
        {
            self.out.line(format_args!("    {earlier},"));
        }
    }

    pub(super) fn summary(&self, summary: &ReplaySummary) {
        if !self.out.json {
            return self.out.line(wording::summary(summary));
        }
        if let Some(task) = &self.last_task {
            self.out.line(format_args!("    {task}"));
        }
        let summary = to_json(summary);
        self.out
            .line(format_args!("  ],\n  \"summary\": {summary}\n}}"));
    }
}
