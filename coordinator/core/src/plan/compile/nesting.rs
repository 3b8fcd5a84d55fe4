//! Compiles bodies of steps, and the work that holds further steps: a group, a stored plan, a repeat.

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

impl Compiler<'_> {
    /// The steps at `path`, and their `output`. Each step from around them that they name is added to `outer`.
    pub(crate) fn body(
        &mut self,
        document: &Map<String, Value>,
        output: Option<Value>,
        path: &KeyPath,
        variables: &[Variable],
        outer: &mut Vec<StepName>,
    ) -> Option<Body> {
        let place = path.join("steps");
        self.count += document.len();
        if document.is_empty() || self.count > MAX_STEPS {
            let problem = Problem::new(
                &place,
                format!("a plan needs from 1 to {MAX_STEPS} steps, and a group at least one"),
            );
            return self.ok_or_report(Err(problem
                .on_key()
                .help("`for_each` gives one step many children")));
        }
        let parse = |name: &String| {
            name.parse()
                .map_err(|why: String| Problem::new(&place.join(name), why).on_key())
        };
        let own: Vec<StepName> = document
            .keys()
            .filter_map(|name| self.ok_or_report(parse(name)))
            .collect();

        let visible = own
            .iter()
            .chain(self.steps.iter().filter(|name| !own.contains(name)))
            .cloned()
            .collect();
        let around = std::mem::replace(&mut self.steps, visible);
        let compile = |name: &StepName| {
            self.step(
                &document[name.as_str()],
                name.clone(),
                &place.join(name),
                variables,
            )
        };
        let mut steps: Vec<_> = own.iter().filter_map(compile).collect();
        let mut referenced = Vec::new();
        let output = output.and_then(|output| {
            self.template(output, &path.join("output"), variables, &mut referenced)
        });
        self.steps = around;

        for step in &mut steps {
            referenced.extend(
                step.after
                    .extract_if(.., |other| !own.contains(&other.step))
                    .map(|other| other.step),
            );
        }
        outer.extend(referenced.into_iter().filter(|name| !own.contains(name)));
        self.ok_or_report(cycles::check_for_cycles(&steps));
        if steps.len() == own.len() {
            self.ok_or_report(super::approval::check_rechecks(&steps));
        }
        Some(Body { steps, output })
    }

    pub(crate) fn group(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.duration(document.deadline.take(), &path.join("deadline"));
        Some(Work::Group(
            self.body(
                &document.steps.take()?,
                document.output.take(),
                path,
                variables,
                referenced,
            )?,
            deadline,
        ))
    }

    pub(crate) fn stored_plan(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.duration(document.deadline.take(), &path.join("deadline"));
        let wording = Box::new(self.wording(document, path, variables, referenced));
        let name = document.plan.take()?.parse().map_err(|why: String| {
            Problem::new(&path.join("plan"), why)
                .help("give the name of a plan that `muster plans add` has stored")
        });
        Some(Work::Plan(self.ok_or_report(name)?, wording, deadline))
    }

    pub(crate) fn repeat(
        &mut self,
        document: &Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Repeat> {
        let RepeatDocument { until, max, on_max } =
            self.read_map(document, path, &KnownKeys::repeat())?;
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
            max: self.bounded(Some(max), &path.join("max"), 1, MAX_ROUNDS)?,
        })
    }
}
