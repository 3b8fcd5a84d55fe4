//! From a document to a [`Plan`], finding as many of its problems as one pass can.

pub(super) mod approval;
pub(super) mod call;
pub(super) mod cycles;
pub(super) mod goal;
pub(super) mod nesting;
pub(super) mod panel;
pub(super) mod retry;
pub(super) mod step;

use super::document::{KnownKeys, LimitsDocument, PlanDocument};
use super::expr::{FeaturesUsed, Variable, VisibleNames};
use super::problem::{KeyPath, Problem};
use super::{Limits, Plan, Schema, Template, json};
use muster_base::{Digest, StepName, did_you_mean, parse_duration, to_json};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

pub(super) const DEFAULT_DEADLINE: Duration = Duration::from_secs(24 * 3600);
const MAX_CHILDREN: usize = 1_000_000;
const GLOBAL_VARIABLES: [Variable; 4] = [
    Variable::Input,
    Variable::Message,
    Variable::Task,
    Variable::History,
];

impl Plan {
    /// Compiles a stored document.
    pub fn compile(document: Arc<Value>) -> Result<Self, String> {
        Self::compile_with_earlier_steps(document, Vec::new())
    }

    /// The same for one that may name `earlier` steps, which are not in it.
    pub(super) fn compile_with_earlier_steps(
        document: Arc<Value>,
        earlier: Vec<StepName>,
    ) -> Result<Self, String> {
        let mut problems = Vec::new();
        let plan =
            Self::compile_partial(document, earlier, &mut problems).filter(|_| problems.is_empty());
        plan.ok_or_else(|| {
            problems
                .iter()
                .map(Problem::in_words)
                .collect::<Vec<_>>()
                .join(". ")
        })
    }

    /// As much of a plan as could be made. It is sound only if no problem was added.
    pub(super) fn compile_partial(
        document: Arc<Value>,
        earlier: Vec<StepName>,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let root = KeyPath::default();
        let mut compiler = Compiler {
            steps: earlier,
            ..Compiler::new(problems)
        };
        let parsed: PlanDocument = compiler.read_map(&document, &root, &KnownKeys::plan())?;
        let body = compiler.body(
            &parsed.steps,
            parsed.output,
            &root,
            &GLOBAL_VARIABLES,
            &mut Vec::new(),
        )?;
        compiler
            .steps
            .extend(parsed.steps.keys().filter_map(|name| name.parse().ok()));
        let text = parsed.text.and_then(|text| {
            compiler.template(
                text.into(),
                &root.join("text"),
                &GLOBAL_VARIABLES,
                &mut Vec::new(),
            )
        });
        let attach = parsed.attach.and_then(|parts| {
            compiler.list(
                parts,
                &root.join("attach"),
                &GLOBAL_VARIABLES,
                &mut Vec::new(),
            )
        });
        Some(Self {
            text,
            attach,
            input: parsed
                .input
                .and_then(|schema| compiler.schema(&schema, &root.join("input"))),
            deadline: compiler
                .duration(parsed.deadline, &root.join("deadline"))
                .unwrap_or(DEFAULT_DEADLINE),
            limits: compiler.limits(parsed.limits, &root.join("limits")),
            name: compiler.ok_or_report(
                parsed
                    .name
                    .parse()
                    .map_err(|why: String| Problem::new(&root.join("name"), why)),
            )?,
            description: parsed.description,
            uses: compiler.uses.get(),
            digest: Digest::of(to_json(&document).as_bytes()),
            document,
            body,
        })
    }
}

pub(super) struct Compiler<'a> {
    pub problems: &'a mut Vec<Problem>,
    /// The steps that can be named here: those of the body being compiled, and then those around it.
    pub steps: Vec<StepName>,
    /// How many steps have been met, at any depth.
    pub count: usize,
    pub uses: Cell<FeaturesUsed>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(problems: &'a mut Vec<Problem>) -> Self {
        Self {
            problems,
            steps: Vec::new(),
            count: 0,
            uses: Cell::default(),
        }
    }

    fn limits(&mut self, document: Option<Value>, path: &KeyPath) -> Limits {
        let document: LimitsDocument = document
            .and_then(|limits| self.read_map(&limits, path, &KnownKeys::limits()))
            .unwrap_or_default();
        Limits {
            children: self.bounded(document.children, &path.join("children"), 1, MAX_CHILDREN),
            attempts: self.bounded(
                document.attempts,
                &path.join("attempts"),
                1,
                100 * MAX_CHILDREN,
            ),
            model_calls: self.bounded(
                document.model_calls,
                &path.join("model_calls"),
                1,
                100 * MAX_CHILDREN,
            ),
            tokens: self.bounded(document.tokens, &path.join("tokens"), 1, u32::MAX as usize),
        }
    }

    pub(super) fn bounded(
        &mut self,
        value: Option<usize>,
        path: &KeyPath,
        least: usize,
        most: usize,
    ) -> Option<usize> {
        let value = value?;
        let wrong = || {
            Problem::about(
                path,
                format!(
                    "has a `{}` of {value}; it must be from {least} to {most}",
                    path.key()
                ),
            )
        };
        self.ok_or_report(
            Some(value)
                .filter(|value| (least..=most).contains(value))
                .ok_or_else(wrong),
        )
    }

    pub(super) fn ok_or_report<T>(&mut self, outcome: Result<T, Problem>) -> Option<T> {
        outcome.map_err(|problem| self.problems.push(problem)).ok()
    }

    /// Reads a map whose keys must all be `known` and have values.
    pub(super) fn read_map<T: DeserializeOwned>(
        &mut self,
        value: &Value,
        path: &KeyPath,
        KnownKeys { known }: &KnownKeys<'_>,
    ) -> Option<T> {
        let subject = path.subject();
        let Some(fields) = value.as_object() else {
            let found = if value.is_null() {
                "empty"
            } else {
                json::kind(value)
            };
            let problem = Problem::new(
                path,
                format!("{subject} must be a map of keys, but is {found}"),
            );
            return self.ok_or_report(Err(problem.help(format!("start with `{}:`", known[0]))));
        };
        let before = self.problems.len();
        for (key, field) in fields {
            let (what, help) = if !known.contains(&key.as_str()) {
                (
                    format!("has an unknown key, `{key:.64}`"),
                    did_you_mean(key, known.iter().copied()),
                )
            } else if field.is_null() && !["value", "answer", "result"].contains(&key.as_str()) {
                (
                    format!("gives `{key}` no value"),
                    "give it one, indented beneath it, or remove the key".into(),
                )
            } else {
                continue;
            };
            self.problems.push(
                Problem::new(&path.join(key), format!("{subject} {what}"))
                    .on_key()
                    .help(help),
            );
        }
        if self.problems.len() > before {
            return None;
        }
        self.ok_or_report(serde_path_to_error::deserialize(value).map_err(|error| {
            let Some(key) = error.path().iter().next().map(ToString::to_string) else {
                return Problem::new(path, format!("{subject} has a {}", error.inner()))
                    .on_key()
                    .help("add it");
            };
            let cause = error
                .inner()
                .to_string()
                .replace("u32", "a whole number")
                .replace("usize", "a whole number")
                .replace("sequence", "list");
            let help = match (key.as_str(), &fields[&key]) {
                ("steps", _) => "write each step under its name, with no `-` before it",
                ("tests", _) => "write each test under its name, with no `-` before it",
                (_, Value::String(text)) if text.contains("${{") => "this key takes no expression",
                _ if path
                    .0
                    .first()
                    .is_some_and(|key| key == "tests" || key == "agents") =>
                {
                    "the manual's page on testing gives every key"
                }
                _ => "`muster plans schema` gives every key's type",
            };
            Problem::new(
                &path.join(&key),
                format!("{subject} has a wrong `{key}`: {cause:.200}"),
            )
            .help(help)
        }))
    }

    pub(super) fn template(
        &mut self,
        value: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Template> {
        let template = Template::compile(
            &value,
            path,
            &VisibleNames {
                steps: &self.steps,
                variables,
                uses: &self.uses,
            },
            referenced,
        );
        self.ok_or_report(template)
    }

    pub(super) fn schema(&mut self, schema: &Value, path: &KeyPath) -> Option<Schema> {
        self.ok_or_report(Schema::compile(schema).map_err(|(violation, help)| {
            let inside = violation
                .pointer
                .split('/')
                .skip(1)
                .fold(path.clone(), |path, key| path.join(key));
            Problem::new(
                &inside,
                format!("{} has a bad schema: {violation}", path.subject()),
            )
            .help(help)
        }))
    }

    /// A duration that may be zero.
    pub(super) fn duration_or_zero(
        &mut self,
        value: Option<Value>,
        path: &KeyPath,
    ) -> Option<Duration> {
        let text = value.map(|value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        })?;
        self.ok_or_report(
            parse_duration(&text)
                .map_err(|why| Problem::new(path, format!("{}: {why}", path.subject()))),
        )
    }

    pub(super) fn duration(&mut self, value: Option<Value>, path: &KeyPath) -> Option<Duration> {
        let duration =
            Some(self.duration_or_zero(value, path)?).filter(|duration| duration.as_millis() > 0);
        self.ok_or_report(duration.ok_or_else(|| {
            Problem::new(
                path,
                format!("{} is left no time; give 1ms or more", path.subject()),
            )
        }))
    }
}
