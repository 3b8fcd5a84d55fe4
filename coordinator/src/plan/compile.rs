//! From a document to a [`Plan`], finding as many of its problems as one pass can.

use super::document::{self, PlanDocument};
use super::expr::{Names, Variable};
use super::problem::{Path, Problem};
use super::{Plan, Schema, Template, json, order};
use crate::base::{Digest, StepName, did_you_mean, parse_duration, to_json};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(24 * 3600);
const MAX_STEPS: usize = 500;
pub(super) const EVERYWHERE: [Variable; 3] = [Variable::Input, Variable::Message, Variable::Task];

impl Plan {
    /// Compiles a stored document.
    pub(crate) fn compile(document: Arc<Value>) -> Result<Self, String> {
        let mut problems = Vec::new();
        let plan = Self::draft(document, &mut problems).filter(|_| problems.is_empty());
        plan.ok_or_else(|| problems.iter().map(Problem::in_words).collect::<Vec<_>>().join(". "))
    }

    /// As much of a plan as could be made. It is sound only if no problem was added.
    pub(super) fn draft(document: Arc<Value>, problems: &mut Vec<Problem>) -> Option<Self> {
        let root = Path::default();
        let mut compiler = Compiler { problems, steps: Vec::new(), has_loops: Cell::default() };
        let written: PlanDocument =
            compiler.read(&document, &root, &document::plan_keys(), document::RESERVED_PLAN_KEYS)?;
        if written.steps.is_empty() || written.steps.len() > MAX_STEPS {
            let problem = Problem::new(&root.join("steps"), format!("a plan needs from 1 to {MAX_STEPS} steps"));
            return compiler.keep(Err(problem.on_key().help("`for_each` gives one step many children")));
        }
        for name in written.steps.keys() {
            let parsed = name.parse().map_err(|why: String| Problem::new(&Path::of_step(name), why).on_key());
            let name = compiler.keep(parsed);
            compiler.steps.extend(name);
        }
        let steps: Vec<_> = (compiler.steps.clone().into_iter())
            .filter_map(|name| compiler.step(&written.steps[name.as_str()], name))
            .collect();
        compiler.keep(order::refuse_cycles(&steps));

        let mut closing =
            |key, value: Option<Value>| compiler.template(value?, &root.join(key), &EVERYWHERE, &mut Vec::new());
        Some(Self {
            output: closing("output", written.output),
            text: closing("text", written.text.map(Value::String)),
            input: written.input.and_then(|schema| compiler.schema(&schema, &root.join("input"))),
            deadline: compiler.duration(written.deadline, &root.join("deadline")).unwrap_or(DEFAULT_DEADLINE),
            name: compiler.keep(written.name.parse().map_err(|why: String| Problem::new(&root.join("name"), why)))?,
            description: written.description,
            has_loops: compiler.has_loops.get(),
            digest: Digest::of(to_json(&document).as_bytes()),
            document,
            steps,
        })
    }
}

pub(super) struct Compiler<'a> {
    pub problems: &'a mut Vec<Problem>,
    pub steps: Vec<StepName>,
    has_loops: Cell<bool>,
}

impl Compiler<'_> {
    pub(super) fn keep<T>(&mut self, outcome: Result<T, Problem>) -> Option<T> {
        outcome.map_err(|problem| self.problems.push(problem)).ok()
    }

    /// Reads a map whose keys must all be `known` and have values.
    pub(super) fn read<T: DeserializeOwned>(
        &mut self,
        value: &Value,
        path: &Path,
        known: &[&str],
        reserved: &[&str],
    ) -> Option<T> {
        let subject = path.subject();
        let Some(fields) = value.as_object() else {
            let found = if value.is_null() { "empty" } else { json::kind(value) };
            let problem = Problem::new(path, format!("{subject} must be a map of keys, but is {found}"));
            return self.keep(Err(problem.help(format!("start with `{}:`", known[0]))));
        };
        let before = self.problems.len();
        for (key, field) in fields {
            let (what, help) = if reserved.contains(&key.as_str()) {
                (
                    format!("uses `{key}`, which this release does not support"),
                    "`muster plans schema` lists the keys".into(),
                )
            } else if !known.contains(&key.as_str()) {
                (format!("has an unknown key, `{key:.64}`"), did_you_mean(key, known.iter().copied()))
            } else if field.is_null() && key != "value" {
                (format!("gives `{key}` no value"), "give it one, indented beneath it, or remove the key".into())
            } else {
                continue;
            };
            self.problems.push(Problem::new(&path.join(key), format!("{subject} {what}")).on_key().help(help));
        }
        if self.problems.len() > before {
            return None;
        }
        self.keep(serde_path_to_error::deserialize(value).map_err(|error| {
            let Some(key) = error.path().iter().next().map(ToString::to_string) else {
                return Problem::new(path, format!("{subject} has a {}", error.inner())).on_key().help("add it");
            };
            let cause = error
                .inner()
                .to_string()
                .replace("u32", "a whole number")
                .replace("usize", "a whole number")
                .replace("sequence", "list");
            let help = match (key.as_str(), &fields[&key]) {
                ("steps", _) => "write each step under its name, with no `-` before it",
                (_, Value::String(text)) if text.contains("${{") => "this key takes no expression",
                _ => "`muster plans schema` gives every key's type",
            };
            Problem::new(&path.join(&key), format!("{subject} has a wrong `{key}`: {cause:.200}")).help(help)
        }))
    }

    pub(super) fn template(
        &mut self,
        value: Value,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Template> {
        let template = Template::compile(
            &value,
            path,
            &Names { steps: &self.steps, variables, has_loops: &self.has_loops },
            named,
        );
        self.keep(template)
    }

    pub(super) fn schema(&mut self, schema: &Value, path: &Path) -> Option<Schema> {
        self.keep(Schema::compile(schema).map_err(|(violation, help)| {
            let inside = violation.pointer.split('/').skip(1).fold(path.clone(), |path, key| path.join(key));
            Problem::new(&inside, format!("{} has a bad schema: {violation}", path.subject())).help(help)
        }))
    }

    /// A duration that may be zero.
    pub(super) fn wait(&mut self, value: Option<Value>, path: &Path) -> Option<Duration> {
        let text = value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))?;
        self.keep(parse_duration(&text).map_err(|why| Problem::new(path, format!("{}: {why}", path.subject()))))
    }

    pub(super) fn duration(&mut self, value: Option<Value>, path: &Path) -> Option<Duration> {
        let duration = Some(self.wait(value, path)?).filter(|duration| duration.as_millis() > 0);
        self.keep(
            duration.ok_or_else(|| Problem::new(path, format!("{} is left no time; give 1ms or more", path.subject()))),
        )
    }
}
