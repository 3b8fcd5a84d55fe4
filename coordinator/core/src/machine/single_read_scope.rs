//! The scope of an expression that is evaluated once in its frame: an `output` or a `for_each`.
//!
//! `steps.NAME.result` and `steps.NAME.items` are lists that are built on first use and then cached,
//! since each item of a later step may read them. An `output` or a `for_each` usually reads such a
//! list once and keeps it, so the cache would only be a second copy. Here the first read of a long
//! list builds it for the expression alone. Any further read uses the cache.

use super::event::FrameNo;
use super::scope::ExpressionScope;
use super::{Run, RunNo, State, StepEnd};
use crate::plan::{Scope, StepField, Variable, json};
use muster_base::StepName;
use serde_json::Value;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;

pub(super) struct SingleReadScope<'a> {
    state: &'a State,
    frame: FrameNo,
    cached: ExpressionScope<'a>,
    runs_read: RefCell<BTreeSet<RunNo>>,
}

impl<'a> SingleReadScope<'a> {
    pub(super) fn of_frame(state: &'a State, frame: FrameNo) -> Self {
        Self {
            state,
            frame,
            cached: ExpressionScope::of_frame(state, frame),
            runs_read: RefCell::default(),
        }
    }

    /// The step's run, if it has completed a long list. A step of an outer frame does not count,
    /// because every frame inside that one would build its list again.
    fn long_run(&self, name: &StepName) -> Option<&'a Run> {
        let run = self
            .state
            .run(*self.state.frame(self.frame).runs.get(name)?);
        let has_completed = run.ended_as() == Some(StepEnd::Completed);
        (has_completed && run.slot_count >= json::LONG_LIST).then_some(run)
    }
}

impl Scope for SingleReadScope<'_> {
    fn variable(&self, variable: Variable) -> Cow<'_, Value> {
        self.cached.variable(variable)
    }

    fn step(&self, name: &StepName, field: StepField) -> Cow<'_, Value> {
        let results = self.state.results();
        let is_first_read = |run: &Run| self.runs_read.borrow_mut().insert(run.number);
        match (field, self.long_run(name)) {
            (StepField::Result, Some(run)) if is_first_read(run) => {
                Cow::Owned(results.list_results(run))
            }
            (StepField::Items, Some(run)) if is_first_read(run) => {
                Cow::Owned(results.list_items(run))
            }
            _ => self.cached.step(name, field),
        }
    }
}
