//! Compiles one step: the keys that every step shares, around the work that it does.

use super::{Compiler, keys, one_or_many, stream};
use crate::plan::document::{KnownKeys, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Body, Dependency, Expect, Require, Step, Work, json};
use muster_base::{StepName, did_you_mean};
use serde_json::Value;

pub(crate) const DEFAULT_CONCURRENCY: usize = 64;
const MAX_CONCURRENCY: usize = 100_000;

impl Compiler<'_> {
    /// Compiles the step `value`. The order of the keys here matters, because each may add
    /// variables for those after it: `if` and `for_each` cannot use `item`, but the work can, and
    /// `check` can use `result` too.
    pub(super) fn step(
        &mut self,
        value: &Value,
        name: StepName,
        path: &KeyPath,
        outer_variables: &[Variable],
    ) -> Option<Step> {
        let mut document: StepDocument = self.read_map(value, path, &KnownKeys::step())?;
        self.ok_or_report(keys::check_combination(value, path))?;

        let errors_read_before = self.errors_read.get_mut().len();
        let mut variables = outer_variables.to_vec();
        let mut referenced = self.needs(document.needs.take(), &path.join("needs"), &name);
        let mut referenced_by_if = Vec::new();
        let condition = document.condition.take().and_then(|condition| {
            self.condition(
                condition,
                &path.join("if"),
                &variables,
                &mut referenced_by_if,
            )
        });

        let mut for_each = None;
        if let Some(list) = document.for_each.take() {
            for_each = self.list(list, &path.join("for_each"), &variables, &mut referenced);
            variables.extend([Variable::Item, Variable::Index]);
        }
        let needed_by_whole = referenced.clone();
        let errors_read_by_whole = self.errors_read.get_mut().len();
        let mut repeat = None;
        if let Some(policy) = document.repeat.take() {
            variables.extend([Variable::Round, Variable::Previous, Variable::Rounds]);
            repeat = self.repeat(&policy, &path.join("repeat"), &variables, &mut referenced);
        }
        let work = self.work(
            value,
            &mut document,
            &name,
            path,
            &variables,
            &mut referenced,
        );

        if keys::non_call_key(value).is_none() {
            variables.push(Variable::Attempt);
        }
        variables.push(Variable::Result);
        let checks = one_or_many(document.check, &path.join("check"))
            .into_iter()
            .filter_map(|(path, check)| self.condition(check, &path, &variables, &mut referenced))
            .collect();
        let expect = match document.expect {
            None if document.model.is_some() => Expect::Text,
            None if matches!(work, Some(Work::Ask(_))) => Expect::Text,
            None if matches!(work, Some(Work::Call(_))) => Expect::Published,
            given => self.expect(given, path),
        };
        let require = self.ok_or_report(parse_require(document.require, &path.join("require")));
        let concurrency = self.bounded(
            document.concurrency,
            &path.join("concurrency"),
            1..=MAX_CONCURRENCY,
        );

        let mut work = work?;
        // A group's `if` decides for all the steps in it.
        for named in &referenced_by_if {
            super::nesting::allow_failure_of(named, &mut work);
        }
        let errors_read = self.errors_read.get_mut();
        referenced_by_if.extend_from_slice(&errors_read[errors_read_before..errors_read_by_whole]);
        // What a group needs as a whole is not waived by one step in it.
        let is_group = matches!(work, Work::Group(..));
        let waived = errors_read[errors_read_by_whole..]
            .iter()
            .filter(|read| !(is_group && needed_by_whole.contains(read)));
        referenced_by_if.extend(waived.cloned());

        // A wait loads no agent, and one that began late would end late.
        let default_concurrency = match work {
            Work::Sleep(_) | Work::Signal(_) => MAX_CONCURRENCY,
            _ => DEFAULT_CONCURRENCY,
        };
        if let Some(streams) = document.stream {
            stream::pass_on(streams, &mut work);
        }

        // The work, `expect` and `check` apply to each round, so `repeat` wraps only those.
        let mut step = Step {
            checks,
            stream: document.stream,
            ..Step::bare(name.clone(), path, work, expect)
        };
        if let Some(repeat) = repeat {
            let round = Body {
                steps: vec![step],
                output: None,
            };
            let work = Work::Repeat(round, Box::new(repeat));
            step = Step::bare(name, path, work, Expect::Any);
        }
        Some(Step {
            for_each,
            concurrency: concurrency.unwrap_or(default_concurrency),
            require: require.unwrap_or(Require::All),
            condition,
            dependencies: dependencies(referenced, &referenced_by_if),
            on_failure: document.on_failure.unwrap_or_default(),
            ..step
        })
    }

    /// `step` is the same step as `document`, as JSON. Only there does `value: null` show.
    fn work(
        &mut self,
        step: &Value,
        document: &mut StepDocument,
        name: &StepName,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        match keys::non_call_key(step) {
            Some("steps") => self.group(document, path, variables, referenced),
            Some("goal") => self.goal(document, path, variables, referenced),
            Some("plan") => self.stored_plan(document, path, variables, referenced),
            Some("sleep") => self.sleep(document, path, variables, referenced),
            Some("signal") => self.signal(document, path, variables, referenced),
            Some("ask") => self.ask(document, path, variables, referenced),
            Some("fail") => self.fail_step(document, path, variables, referenced),
            Some(value_key) => {
                let value = step[value_key].clone();
                self.template(value, &path.join(value_key), variables, referenced)
                    .map(Work::Value)
            }
            None => {
                let call = self.call(document, name, path, variables, referenced)?;
                Some(Work::Call(Box::new(call)))
            }
        }
    }

    fn fail_step(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let path = path.join("fail");
        let message = document.fail.take().unwrap_or_default();
        if message.trim().is_empty() {
            let problem = Problem::about(&path, "fails with no message");
            return self.fail(problem.help("say why, as in `fail: The order is too large.`"));
        }
        self.template(message.into(), &path, variables, referenced)
            .map(Work::Fail)
    }

    /// Compiles an `expect`. The default is `any`.
    pub(super) fn expect(&mut self, value: Option<Value>, step_path: &KeyPath) -> Expect {
        let Some(value) = value else {
            return Expect::Any;
        };
        match value.as_str() {
            Some("text") => Expect::Text,
            Some("parts") => Expect::Parts,
            Some("any") => Expect::Any,
            _ => self
                .schema(&value, &step_path.join("expect"))
                .map_or(Expect::Any, Expect::Schema),
        }
    }

    /// The steps that `needs` lists.
    fn needs(
        &mut self,
        value: Option<Value>,
        path: &KeyPath,
        own_name: &StepName,
    ) -> Vec<StepName> {
        let mut needed = Vec::new();
        for (path, name) in one_or_many(value, path) {
            let name = json::to_text(&name);
            if let Some(step) = self.visible_step(&name) {
                needed.push(step);
            } else {
                let others = self
                    .visible_step_names()
                    .filter(|other| *other != own_name.as_str());
                let help = did_you_mean(&name, others);
                let what = format!("needs `{name:.64}`, which does not exist");
                self.problems.push(Problem::about(&path, what).help(help));
            }
        }
        needed
    }
}

/// One dependency for each step in either list, in name order.
fn dependencies(mut referenced: Vec<StepName>, referenced_by_if: &[StepName]) -> Vec<Dependency> {
    referenced.extend_from_slice(referenced_by_if);
    referenced.sort();
    referenced.dedup();
    referenced
        .into_iter()
        .map(|step| Dependency {
            in_condition: referenced_by_if.contains(&step),
            step,
        })
        .collect()
}

fn parse_require(value: Option<Value>, path: &KeyPath) -> Result<Require, Problem> {
    let Some(value) = value else {
        return Ok(Require::All);
    };
    let require = match value.as_str() {
        Some("all") => Some(Require::All),
        Some("any") => Some(Require::AtLeast(1)),
        Some(text) => parse_share(text),
        None => value
            .as_u64()
            .filter(|count| *count >= 1)
            .map(|count| Require::AtLeast(count as usize)),
    };
    require.ok_or_else(|| {
        Problem::about(path, "has a wrong `require`")
            .help("write `all`, `any`, a whole number from 1, or a share such as `80%`")
    })
}

fn parse_share(text: &str) -> Option<Require> {
    let percent: f64 = text.strip_suffix('%')?.trim().parse().ok()?;
    let hundredths = (percent * 100.0).round() as usize;
    (0.01..=100.0)
        .contains(&percent)
        .then_some(Require::Share(hundredths))
}
