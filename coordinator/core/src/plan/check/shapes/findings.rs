//! Collects a plan's problems, and leaves out those that its own guards make harmless.
//!
//! A *guard* tests for a key: `has(x.key)`, `'key' in x` or `x.?key`. It counts wherever it is in
//! the plan, since one step's `if` or `filter` often protects what a later step reads.

use crate::plan::problem::{Problem, Severity};
use std::collections::{BTreeSet, HashSet};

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
        if !self.wants(problem.severity, guard.as_ref()) {
            return;
        }
        let list = match problem.severity {
            Severity::Error => &mut self.errors,
            Severity::Warning => &mut self.warnings,
        };
        list.push((problem, guard));
    }

    /// Whether such a problem would be kept, and so is worth a hint.
    pub(super) fn wants(&self, severity: Severity, guard: Option<&Guard>) -> bool {
        let count = match severity {
            Severity::Error => self.errors.len(),
            Severity::Warning => self.warnings.len(),
        };
        count < MAX_PROBLEMS && !guard.is_some_and(|guard| self.has_guard(guard))
    }

    pub(super) fn has_guard(&self, guard: &Guard) -> bool {
        self.guards.contains(guard)
    }

    pub(super) fn note_guard(&mut self, guard: Guard) {
        self.guards.insert(guard);
    }

    /// A mistake that one value makes twice is given once.
    pub(super) fn into_problems(self) -> Vec<Problem> {
        let mut seen = HashSet::new();
        let all = self.errors.into_iter().chain(self.warnings);
        all.filter(|(_, guard)| !guard.as_ref().is_some_and(|it| self.guards.contains(it)))
            .map(|(problem, _)| problem)
            .filter(|problem| seen.insert((problem.path.clone(), problem.message.clone())))
            .collect()
    }
}
