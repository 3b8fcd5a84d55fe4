//! Shows a running task's progress on stderr.
//!
//! Notable events are printed as lines that stay. At a terminal, there is also a bar for each
//! running step, with a spinner for each of its running children. While a draft is being
//! printed there are no bars, and only a line that explains a stall interrupts it.
//!
//! A large task has no events to show. It is shown [by items](super::item_progress).

use super::draft::{self, DraftPrinter};
use super::item_progress::ItemDisplay;
use super::{Printer, one_line, tree};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use muster_base::{AgentName, clip};
use muster_core::drafts::DraftChange;
use muster_core::machine::batch::TaskProgress;
use muster_core::machine::{EventKind, Outcome, RunNo, WaitCause};
use muster_server::service::{ChildView, Progress, StepView};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const MAX_STEP_BARS: usize = 12;
/// Running children beyond these are only counted in their step's bar.
const MAX_CHILD_SPINNERS: usize = 12;
const MAX_LINE_CHARS: usize = 300;
const SPINNER_INTERVAL: Duration = Duration::from_millis(120);

const STEP_TEMPLATE: &str = "{prefix:.bold} {bar:24.green} {pos}/{len} {wide_msg}";
const CHILD_TEMPLATE: &str = "  {spinner:.cyan} {elapsed:>3} {wide_msg}";

/// Dropping it clears the bars.
pub(crate) struct ProgressDisplay {
    out: Printer,
    screen: MultiProgress,
    draft: DraftPrinter,
    items: ItemDisplay,
    /// False if stderr is not a terminal.
    has_bars: bool,
    step_bars: HashMap<RunNo, ProgressBar>,
    /// By the child's id.
    child_spinners: HashMap<String, ProgressBar>,
    /// The agents that a line has reported as busy. `None` stands for events that name no child.
    reported_busy: HashSet<Option<AgentName>>,
    /// The steps that a line has reported as waiting, since any of their waits last ended.
    reported_waiting: HashSet<RunNo>,
    /// The task may have been parked after the last event, so a claim is no news.
    was_dormant: bool,
}

impl ProgressDisplay {
    pub(crate) fn new(out: Printer) -> Self {
        let screen = MultiProgress::new();
        Self {
            out,
            has_bars: !screen.is_hidden(),
            items: ItemDisplay::new(out, screen.clone()),
            screen,
            draft: DraftPrinter::new(out),
            step_bars: HashMap::new(),
            child_spinners: HashMap::new(),
            reported_busy: HashSet::new(),
            reported_waiting: HashSet::new(),
            was_dormant: false,
        }
    }

    /// Takes the bars off the screen while a person types, or puts them back.
    pub(crate) fn set_hidden(&mut self, is_hidden: bool) {
        if is_hidden {
            self.draft.end_line();
        }
        let _ = self.screen.clear();
        self.screen.set_draw_target(if is_hidden {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr()
        });
    }

    /// Prints a line that stays, above the bars.
    pub(crate) fn print_line(&mut self, text: &str) {
        self.draft.end_line();
        let line = clip(&one_line(text), MAX_LINE_CHARS);
        self.screen.suspend(|| self.out.note(line));
    }

    pub(crate) fn update_draft(&mut self, change: &DraftChange) {
        if draft::has_text(change) && !self.draft.is_printing() {
            self.remove_bars();
        }
        self.screen.suspend(|| self.draft.apply(change));
    }

    /// Clears the bars, and returns the draft's text that has been printed and still stands.
    pub(crate) fn into_printed_draft(self) -> String {
        self.draft.into_text()
    }

    pub(crate) fn update(&mut self, progress: &Progress) {
        let was_dormant = std::mem::replace(&mut self.was_dormant, progress.dormant);
        if self.draft.is_printing() {
            if explains_a_stall(&progress.event) {
                self.print_line(&format!("  {}", progress.words));
            }
            return;
        }
        if self.has_bars {
            if let Some(step) = &progress.step {
                self.update_step_bar(step);
            }
            if let Some(child) = &progress.child {
                self.update_child_spinner(child);
            }
        }

        let deserves_line = match progress.event {
            // One line does for all the sends that a busy agent turns away. An agent that is down
            // needs none, because the breaker's own event soon reports it.
            EventKind::SendDeferred {
                cause: Some(WaitCause::Busy),
                ..
            } => {
                let agent = progress.child.as_ref().map(|child| child.agent.clone());
                self.reported_busy.insert(agent)
            }
            // One line does for all the items of a step that begin to wait together.
            EventKind::SleepStarted { run, .. } | EventKind::SignalAwaited { run, .. } => {
                self.reported_waiting.insert(run)
            }
            EventKind::WaitEnded { outcome, .. } => {
                if let Some(step) = &progress.step {
                    self.reported_waiting.remove(&step.run);
                }
                outcome == Outcome::TimedOut
            }
            EventKind::Claimed { .. } if was_dormant => false,
            _ => is_notable(&progress.event),
        };
        if deserves_line {
            self.print_line(&format!("  {}", progress.words));
        }
    }

    /// Takes in the counts of a large task. [`Self::refresh_counts`] shows them.
    pub(crate) fn record_counts(&mut self, progress: &TaskProgress) {
        if !self.step_bars.is_empty() {
            self.remove_bars();
        }
        self.items.record(progress);
    }

    pub(crate) fn refresh_counts(&mut self) {
        if !self.draft.is_printing() {
            self.items.refresh();
        }
    }

    pub(crate) fn remove_bars(&mut self) {
        self.items.remove_bar();
        let spinners = self.child_spinners.drain().map(|(_, spinner)| spinner);
        let step_bars = self.step_bars.drain().map(|(_, bar)| bar);
        for bar in spinners.chain(step_bars) {
            self.screen.remove(&bar);
        }
        let _ = self.screen.clear();
    }

    fn update_step_bar(&mut self, step: &StepView) {
        if step.ended_at.is_some() {
            if let Some(bar) = self.step_bars.remove(&step.run) {
                self.screen.remove(&bar);
            }
            return;
        }
        if self.step_bars.len() < MAX_STEP_BARS && !self.step_bars.contains_key(&step.run) {
            let bar = new_bar(STEP_TEMPLATE).with_prefix(step.name.to_string());
            let bar = self.screen.add(bar);
            bar.set_length(step.slots as u64);
            self.step_bars.insert(step.run, bar);
        }
        if let Some(bar) = self.step_bars.get(&step.run) {
            bar.set_position((step.filled + step.unfilled) as u64);
            bar.set_message(match step.unfilled {
                0 => String::new(),
                unfilled => format!("{unfilled} unfilled"),
            });
        }
    }

    fn update_child_spinner(&mut self, child: &ChildView) {
        if child.outcome.is_some() {
            if let Some(spinner) = self.child_spinners.remove(&child.id) {
                self.screen.remove(&spinner);
            }
            return;
        }
        if let Some(step_bar) = self.step_bars.get(&child.run)
            && self.child_spinners.len() < MAX_CHILD_SPINNERS
            && !self.child_spinners.contains_key(&child.id)
        {
            let spinner = self.screen.insert_after(step_bar, new_bar(CHILD_TEMPLATE));
            spinner.enable_steady_tick(SPINNER_INTERVAL);
            self.child_spinners.insert(child.id.clone(), spinner);
        }
        if let Some(spinner) = self.child_spinners.get(&child.id) {
            let mut message = format!("{} at {}", tree::child_label(child), child.agent);
            if child.attempts > 1 {
                message += &format!(", attempt {}", child.attempts);
            }
            spinner.set_message(one_line(&message));
        }
    }
}

fn explains_a_stall(event: &EventKind) -> bool {
    matches!(
        event,
        EventKind::AgentHeld { .. }
            | EventKind::TaskPaused { .. }
            | EventKind::SleepStarted { .. }
            | EventKind::SignalAwaited { .. }
    )
}

/// Whether the event gets a line of its own each time that it occurs.
fn is_notable(event: &EventKind) -> bool {
    match event {
        EventKind::AttemptEnded { outcome, .. } => *outcome != Outcome::Accepted,
        EventKind::ChildEnded { .. }
        | EventKind::Claimed { .. }
        | EventKind::WatchEnded { .. }
        | EventKind::CancelAnswered { .. }
        | EventKind::AgentHeld { .. }
        | EventKind::AgentReleased { .. }
        | EventKind::TaskPaused { .. }
        | EventKind::TaskResumed { .. }
        | EventKind::CommandUnreadable { .. }
        | EventKind::SendDoubted { .. }
        | EventKind::UndoStarted { .. }
        | EventKind::StepCompleted { .. }
        | EventKind::StepSkipped { .. }
        | EventKind::SignalRejected { .. }
        | EventKind::AnswerIgnored { .. } => true,
        _ => false,
    }
}

pub(super) fn new_bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template)
        .expect("the templates are fixed")
        .progress_chars("━╸ ");
    ProgressBar::hidden()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
