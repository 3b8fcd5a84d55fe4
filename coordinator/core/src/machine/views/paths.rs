//! Names the position of a piece of work in its task, for people and reports.

use crate::machine::{Child, Run, State, StepPath};
use crate::plan::Goal;

/// Builds the paths of a task's runs, slots and children.
#[derive(Clone, Copy)]
pub struct StepPaths<'a> {
    pub(super) state: &'a State,
}

impl StepPaths<'_> {
    /// The path of one of the run's slots, or with `None` of the run as a whole.
    pub fn of_run(self, run: &Run, slot: Option<usize>) -> StepPath {
        // Only the slots of a `for_each` are shown with an index.
        let index = slot.filter(|_| run.items.is_some());
        let own = StepPath {
            step: run.step.to_string(),
            index,
            path: None,
        };
        let frame = self.state.frame(run.frame);
        let Some(parent_slot) = frame.parent else {
            return own;
        };
        let parent = self.state.run(parent_slot.run);
        let outer = self.of_run(parent, Some(parent_slot.slot));
        let Some(round) = frame.round else {
            return StepPath {
                step: format!("{}.{}", outer.step, own.step),
                index: index.or(outer.index),
                path: Some(format!("{outer}.{own}")),
            };
        };
        // A round is named after the step around it. Only a goal's proposal adds its own name.
        let is_proposal = run.step.as_str() == Goal::PROPOSE && run.step != parent.step;
        let path = if is_proposal {
            format!("{outer}#{round}.{}", run.step)
        } else {
            format!("{outer}#{round}")
        };
        StepPath {
            path: Some(path),
            ..outer
        }
    }

    /// Whether the run is of this step, or of one in it. `a.b` has `a.b.c` in it, but not `a.bc`.
    pub fn is_in_step(self, run: &Run, step: &str) -> bool {
        let own = self.of_run(run, None).step;
        own.strip_prefix(step)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The path of the child's slot. An undo has the path of the work that it undoes.
    pub fn of_child(self, child: &Child) -> StepPath {
        self.of_run(self.state.run(child.run), Some(child.slot))
    }

    /// What to call the child in a sentence, such as `book[2]` or `the undo of book[2]`.
    pub fn label(self, child: &Child) -> String {
        let prefix = if child.undoes.is_some() {
            "the undo of "
        } else if self.state.run(child.run).recheck_for.is_some() {
            "the recheck of "
        } else {
            ""
        };
        format!("{prefix}{}", self.of_child(child))
    }
}
