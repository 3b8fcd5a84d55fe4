//! Checks a plan's expressions against its schemas, before anything is sent.
//!
//! `Source` calls [`Plan::check_shapes`] for a plan that has compiled. A stored plan is never
//! checked when it is loaded, so these checks may get stricter without breaking one.
//!
//! | Module | Job |
//! |---|---|
//! | `kinds`, `shape` | What is known of a value |
//! | `schemas` | The shape of a JSON Schema |
//! | `steps` | Goes through a plan in order, and gives each variable and step its shape |
//! | `expressions`, `keys`, `calls` | The shape of an expression, and what in it cannot work |
//! | `findings` | Words the problems, and leaves out those that the plan guards against |
//!
//! A false error would block a good plan. So an error needs certainty that no value which the
//! shapes allow would work, and whatever is not understood may be anything.

mod calls;
mod expressions;
mod findings;
mod keys;
mod kinds;
mod schemas;
mod shape;
mod steps;
#[cfg(test)]
mod tests;

use crate::plan::problem::Problem;
use crate::plan::{Pins, Plan, Program, Schema};
use findings::Findings;
use muster_base::PlanName;
use shape::{ShapeId, Shapes};
use std::collections::HashMap;

impl Plan {
    /// Without the `program`, nothing is known of what stored plans give. Without `pins`, nothing
    /// is known of the schemas on cards.
    pub(in crate::plan) fn check_shapes(
        &self,
        program: Option<&Program>,
        pins: Option<&Pins>,
    ) -> Vec<Problem> {
        let mut checker = Checker {
            program,
            pins,
            shapes: Shapes::new(),
            findings: Findings::default(),
            schemas: HashMap::new(),
            stored_plans: HashMap::new(),
            patterns_left: schemas::MAX_PATTERNS,
        };
        checker.plan(self);
        checker.findings.into_problems()
    }
}

struct Checker<'a> {
    program: Option<&'a Program>,
    pins: Option<&'a Pins>,
    shapes: Shapes,
    findings: Findings,
    /// The shape of each schema that has been read, by its text. Many steps may share one.
    schemas: HashMap<&'a str, ShapeId>,
    /// The shape of each stored plan's output.
    stored_plans: HashMap<&'a PlanName, ShapeId>,
    patterns_left: usize,
}

impl<'a> Checker<'a> {
    fn schema(&mut self, schema: &'a Schema) -> ShapeId {
        *self.schemas.entry(&schema.text).or_insert_with(|| {
            schemas::read(&schema.to_json(), &mut self.shapes, &mut self.patterns_left)
        })
    }
}
