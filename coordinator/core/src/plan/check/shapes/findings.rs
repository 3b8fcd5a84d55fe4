//! Collects a plan's problems, and leaves out those that its own guards make harmless.
//!
//! A *guard* tests for a key: `has(x.key)`, `'key' in x` or `x.?key`. It counts wherever it is in
//! the plan, since one step's `if` or `filter` often protects what a later step reads.

use crate::plan::problem::{KeyPath, Problem, Severity};
use std::collections::BTreeSet;

/// More than are shown, since guards may yet excuse some. It bounds the cost of hints.
const MAX_PROBLEMS: usize = 200;

/// A guard that would excuse a problem.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guard {
    /// A test for this key, in any map.
    OfKey(String),
    /// A test for this very key of this very map, such as `input.note`.
    OfPath(String),
}

#[derive(Default)]
pub(super) struct Findings {
    errors: Vec<(Problem, Option<Guard>)>,
    warnings: Vec<(Problem, Option<Guard>)>,
    guards: BTreeSet<Guard>,
}

impl Findings {
    pub(super) fn add(&mut self, problem: Problem) {
        self.add_unless(None, problem);
    }

    pub(super) fn add_unless(&mut self, guard: Option<Guard>, problem: Problem) {
        let is_excused = guard.as_ref().is_some_and(|it| self.guards.contains(it));
        let list = match problem.severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        };
        let is_repeat = |old: &Problem| is_at(old, &problem.path, &problem.message);
        if !is_excused && list.len() < MAX_PROBLEMS && !list.iter().any(|(old, _)| is_repeat(old)) {
            list.push((problem, guard));
        }
    }

    /// Whether a problem of this severity would be kept, and so is worth a hint.
    pub(super) fn has_room_for(&self, severity: Severity) -> bool {
        match severity {
            Severity::Error => self.errors.len() < MAX_PROBLEMS,
            Severity::Warning => self.warnings.len() < MAX_PROBLEMS,
        }
    }

    pub(super) fn note_guard(&mut self, guard: Guard) {
        self.guards.insert(guard);
    }

    pub(super) fn into_problems(self) -> Vec<Problem> {
        let all = self.errors.into_iter().chain(self.warnings);
        all.filter(|(_, guard)| !guard.as_ref().is_some_and(|it| self.guards.contains(it)))
            .map(|(problem, _)| problem)
            .collect()
    }
}

fn is_at(problem: &Problem, path: &KeyPath, message: &str) -> bool {
    problem.path == *path && problem.message == message
}
