//! Compiles bodies of steps, and the work that holds further steps: a group, a stored plan, a repeat.

use super::Compiler;
use super::order;
use crate::plan::document::{Keys, OnMax, RepeatDocument, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{Path, Problem};
use crate::plan::{Body, Repeat, Work};
use muster_base::StepName;
use serde_json::{Map, Value};

const MAX_STEPS: usize = 500;
const MAX_ROUNDS: usize = 1000;

impl Compiler<'_> {
    /// The steps at `path`, and their `output`. Each step from around them that they name is added to `outer`.
    pub(crate) fn body(
        &mut self,
        written: &Map<String, Value>,
        output: Option<Value>,
        path: &Path,
        variables: &[Variable],
        outer: &mut Vec<StepName>,
    ) -> Option<Body> {
        let place = path.join("steps");
        self.count += written.len();
        if written.is_empty() || self.count > MAX_STEPS {
            let problem = Problem::new(
                &place,
                format!("a plan needs from 1 to {MAX_STEPS} steps, and a group at least one"),
            );
            return self.keep(Err(problem
                .on_key()
                .help("`for_each` gives one step many children")));
        }
        let parse = |name: &String| {
            name.parse()
                .map_err(|why: String| Problem::new(&place.join(name), why).on_key())
        };
        let own: Vec<StepName> = written
            .keys()
            .filter_map(|name| self.keep(parse(name)))
            .collect();

        let visible = own
            .iter()
            .chain(self.steps.iter().filter(|name| !own.contains(name)))
            .cloned()
            .collect();
        let around = std::mem::replace(&mut self.steps, visible);
        let compile = |name: &StepName| {
            self.step(
                &written[name.as_str()],
                name.clone(),
                &place.join(name),
                variables,
            )
        };
        let mut steps: Vec<_> = own.iter().filter_map(compile).collect();
        let mut named = Vec::new();
        let output = output
            .and_then(|output| self.template(output, &path.join("output"), variables, &mut named));
        self.steps = around;

        for step in &mut steps {
            named.extend(
                step.after
                    .extract_if(.., |other| !own.contains(&other.step))
                    .map(|other| other.step),
            );
        }
        outer.extend(named.into_iter().filter(|name| !own.contains(name)));
        self.keep(order::refuse_cycles(&steps));
        if steps.len() == own.len() {
            self.keep(super::approval::check_rechecks(&steps));
        }
        Some(Body { steps, output })
    }

    pub(crate) fn group(
        &mut self,
        written: &mut StepDocument,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.duration(written.deadline.take(), &path.join("deadline"));
        Some(Work::Group(
            self.body(
                &written.steps.take()?,
                written.output.take(),
                path,
                variables,
                named,
            )?,
            deadline,
        ))
    }

    pub(crate) fn stored_plan(
        &mut self,
        written: &mut StepDocument,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.duration(written.deadline.take(), &path.join("deadline"));
        let wording = Box::new(self.wording(written, path, variables, named));
        let name = written.plan.take()?.parse().map_err(|why: String| {
            Problem::new(&path.join("plan"), why)
                .help("give the name of a plan that `muster plans add` has stored")
        });
        Some(Work::Plan(self.keep(name)?, wording, deadline))
    }

    pub(crate) fn repeat(
        &mut self,
        written: &Value,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Repeat> {
        let RepeatDocument { until, max, on_max } = self.read(written, path, &Keys::repeat())?;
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
            until: until.and_then(|until| self.test(until, &path.join("until"), &variables, named)),
            max: self.bounded(Some(max), &path.join("max"), 1, MAX_ROUNDS)?,
        })
    }
}
