//! A running task's progress on stderr: moving bars at a terminal, and plain lines anywhere else.

use crate::cli::output::terminal::{Out, one_line};
use crate::cli::output::tree;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use muster_base::{AgentName, clip};
use muster_core::machine::{Fact, Outcome, RunNo, WaitCause};
use muster_server::service::{ChildView, Progress, StepView};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const MAX_STEP_LINES: usize = 12;
/// Running children beyond these are only counted in their step's bar.
const MAX_CHILD_LINES: usize = 12;

pub(crate) struct Live {
    out: Out,
    screen: MultiProgress,
    has_bars: bool,
    steps: HashMap<RunNo, ProgressBar>,
    children: HashMap<String, ProgressBar>,
    /// The agents that have been said to be busy.
    busy: HashSet<Option<AgentName>>,
}

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template)
        .expect("the templates are fixed")
        .progress_chars("━╸ ");
    ProgressBar::hidden()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

impl Live {
    pub(crate) fn new(out: Out) -> Self {
        let screen = MultiProgress::new();
        Self {
            out,
            has_bars: !screen.is_hidden(),
            screen,
            steps: HashMap::new(),
            children: HashMap::new(),
            busy: HashSet::new(),
        }
    }

    /// Takes the bars off the screen while a person types, or puts them back.
    pub(crate) fn hush(&self, is_hushed: bool) {
        let _ = self.screen.clear();
        self.screen.set_draw_target(if is_hushed {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr()
        });
    }

    /// A line that stays, above the bars.
    pub(crate) fn say(&self, words: &str) {
        self.screen
            .suspend(|| self.out.note(clip(&one_line(words), 300)));
    }

    pub(crate) fn show(&mut self, progress: &Progress) {
        if self.has_bars {
            progress.step.iter().for_each(|step| self.show_step(step));
            progress
                .child
                .iter()
                .for_each(|child| self.show_child(child));
        }
        let stays = match progress.event {
            Fact::AttemptEnded { outcome, .. } => outcome != Outcome::Accepted,
            Fact::ChildEnded { .. }
            | Fact::Claimed { .. }
            | Fact::WatchEnded { .. }
            | Fact::CancelAnswered { .. } => true,
            // The breaker soon tells of an agent that is down, and one line does for all that a busy one turns away.
            Fact::SendDeferred {
                cause: Some(WaitCause::Busy),
                ..
            } => self
                .busy
                .insert(progress.child.as_ref().map(|child| child.agent.clone())),
            Fact::AgentHeld { .. } | Fact::AgentReleased { .. } => true,
            Fact::TaskPaused { .. } | Fact::TaskResumed { .. } | Fact::CommandUnreadable => true,
            Fact::SendDoubted { .. }
            | Fact::UndoStarted { .. }
            | Fact::StepCompleted { .. }
            | Fact::StepSkipped { .. }
            | Fact::AnswerIgnored { .. } => true,
            _ => false,
        };
        if stays {
            self.say(&format!("  {}", progress.words));
        }
    }

    fn show_step(&mut self, step: &StepView) {
        if step.ended_at.is_some() {
            return self
                .steps
                .remove(&step.run)
                .iter()
                .for_each(|bar| self.screen.remove(bar));
        } else if self.steps.len() == MAX_STEP_LINES && !self.steps.contains_key(&step.run) {
            return;
        }
        let shown = self.steps.entry(step.run).or_insert_with(|| {
            let shown = self.screen.add(
                bar("{prefix:.bold} {bar:24.green} {pos}/{len} {wide_msg}")
                    .with_prefix(step.name.to_string()),
            );
            shown.set_length(step.slots as u64);
            shown
        });
        shown.set_position((step.filled + step.unfilled) as u64);
        shown.set_message(if step.unfilled > 0 {
            format!("{} unfilled", step.unfilled)
        } else {
            String::new()
        });
    }

    fn show_child(&mut self, child: &ChildView) {
        if child.outcome.is_some() {
            return self
                .children
                .remove(&child.id)
                .iter()
                .for_each(|bar| self.screen.remove(bar));
        }
        if let Some(step) = self.steps.get(&child.run)
            && self.children.len() < MAX_CHILD_LINES
            && !self.children.contains_key(&child.id)
        {
            let shown = self
                .screen
                .insert_after(step, bar("  {spinner:.cyan} {elapsed:>3} {wide_msg}"));
            shown.enable_steady_tick(Duration::from_millis(120));
            self.children.insert(child.id.clone(), shown);
        }
        if let Some(shown) = self.children.get(&child.id) {
            let attempt = if child.attempts > 1 {
                format!(", attempt {}", child.attempts)
            } else {
                String::new()
            };
            shown.set_message(one_line(&format!(
                "{} at {}{attempt}",
                tree::name(child),
                child.agent
            )));
        }
    }
}
