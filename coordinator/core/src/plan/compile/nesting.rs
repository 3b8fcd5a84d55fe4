//! Compiles bodies of steps, and the kinds of work that hold further steps: a group, a stored plan
//! and a `repeat`.

use super::Compiler;
use super::cycles;
use crate::plan::document::{KnownKeys, OnMax, RepeatDocument, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Body, Repeat, Work};
use muster_base::StepName;
use serde_json::{Map, Value};

const MAX_STEPS: usize = 500;
const MAX_ROUNDS: usize = 1000;

/// Lets the steps in `work`, at any depth, run although the outer step `name` has failed.
pub(super) fn allow_failure_of(name: &StepName, work: &mut Work) {
    let (Work::Group(body, _) | Work::Repeat(body, _)) = work else {
        return;
    };
    // A step of this body shadows an outer step of the same name.
    if body.step(name).is_some() {
        return;
    }
    for step in &mut body.steps {
        step.outer_needs.retain(|needed| needed != name);
        allow_failure_of(name, &mut step.work);
    }
}

impl Compiler<'_> {
    /// Compiles the `steps` and the `output` of the plan or group at `path`.
    ///
    /// A step's `dependencies` are only those within this body. A step outside it that any of them
    /// names is added to `referenced`, so the group as a whole waits for it. If its failure would
    /// skip the step that names it, it is also among that step's `outer_needs`.
    pub(super) fn body(
        &mut self,
        documents: &Map<String, Value>,
        output: Option<Value>,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Body> {
        let steps_path = path.join("steps");
        self.step_count += documents.len();
        if documents.is_empty() || self.step_count > MAX_STEPS {
            let message =
                format!("a plan needs from 1 to {MAX_STEPS} steps, and a group at least one");
            let help = "`for_each` gives one step many children";
            return self.fail(Problem::new(&steps_path, message).on_key().help(help));
        }
        let mut own_names: Vec<StepName> = Vec::new();
        for name in documents.keys() {
            match name.parse() {
                Ok(name) => own_names.push(name),
                Err(why) => self
                    .problems
                    .push(Problem::new(&steps_path.join(name), why).on_key()),
            }
        }
        let is_outer = |name: &StepName| !own_names.contains(name);

        // A step of this body shadows an outer step of the same name.
        let unshadowed = self.visible_steps.iter().filter(|name| is_outer(name));
        let visible = own_names.iter().chain(unshadowed).cloned().collect();
        let outer_steps = std::mem::replace(&mut self.visible_steps, visible);
        let mut errors_read = self.errors_read.take();
        let mut steps = Vec::new();
        for name in &own_names {
            let value = &documents[name.as_str()];
            if let Some(step) = self.step(value, name.clone(), &steps_path.join(name), variables) {
                steps.push(step);
            }
        }
        let mut referenced_by_output = Vec::new();
        let output = output.and_then(|output| {
            self.template(
                output,
                &path.join("output"),
                variables,
                &mut referenced_by_output,
            )
        });
        self.visible_steps = outer_steps;
        errors_read.extend(self.errors_read.take().into_iter().filter(is_outer));
        self.errors_read = errors_read.into();

        referenced.extend(referenced_by_output.into_iter().filter(is_outer));
        for step in &mut steps {
            let outer = step
                .dependencies
                .extract_if(.., |dependency| is_outer(&dependency.step));
            for dependency in outer {
                if !dependency.in_condition {
                    step.outer_needs.push(dependency.step.clone());
                }
                referenced.push(dependency.step);
            }
        }
        self.ok_or_report(cycles::check_for_cycles(&steps));
        // A step that did not compile would be reported as missing.
        if steps.len() == own_names.len() {
            self.ok_or_report(super::approval::check_rechecks(&steps));
        }
        Some(Body { steps, output })
    }

    pub(super) fn group(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.duration(document.deadline.take(), &path.join("deadline"));
        let steps = document.steps.take()?;
        let body = self.body(&steps, document.output.take(), path, variables, referenced)?;
        Some(Work::Group(body, deadline))
    }

    /// A step that runs a stored plan. The plan itself is looked up later, by `Program::link`.
    pub(super) fn stored_plan(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.duration(document.deadline.take(), &path.join("deadline"));
        let input = self.message_template(document, path, variables, referenced);
        let name = document.plan.take()?.parse().map_err(|why: String| {
            Problem::new(&path.join("plan"), why)
                .help("give the name of a plan that `muster plans add` has stored")
        });
        Some(Work::Plan(
            self.ok_or_report(name)?,
            Box::new(input),
            deadline,
        ))
    }

    pub(super) fn repeat(
        &mut self,
        value: &Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Repeat> {
        let RepeatDocument {
            until,
            max,
            on_max,
            delay,
        } = self.read_map(value, path, &KnownKeys::repeat())?;
        if until.is_none() && on_max == Some(OnMax::Fail) {
            let problem = Problem::about(
                &path.join("on_max"),
                "has no `until`, so it would always fail",
            );
            self.problems
                .push(problem.help("add `until`, or remove `on_max` to run every round"));
        }
        let variables = [variables, &[Variable::Result]].concat();
        Some(Repeat {
            on_max: if until.is_some() {
                on_max.unwrap_or_default()
            } else {
                OnMax::Last
            },
            until: until.and_then(|until| {
                self.condition(until, &path.join("until"), &variables, referenced)
            }),
            delay: delay.and_then(|delay| {
                self.wait_time(delay, &path.join("delay"), &variables, referenced)
            }),
            max: self.bounded(Some(max), &path.join("max"), 1..=MAX_ROUNDS)?,
        })
    }
}
