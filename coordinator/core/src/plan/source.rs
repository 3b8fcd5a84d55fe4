//! A plan's text together with the schema files that it names.
//!
//! This module reads no files. The process that has them, usually the CLI, builds a [`Source`] and
//! can send it to a server to be checked.

use super::problem::{Diagnostic, KeyPath, Problem, Severity};
use super::yaml::{YamlFile, read_yaml};
use super::{Pins, Plan, PlanLookup, Program};
use muster_base::Moment;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// What to call the plan's file in messages.
    pub file: String,
    pub text: String,
    /// Each schema file's text, by the path that the plan gives.
    #[serde(default)]
    pub schemas: BTreeMap<String, String>,
    /// Why each of the others could not be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unreadable: BTreeMap<String, String>,
}

/// What was made and its warnings, or else all the errors and warnings.
type CompileResult<T> = Result<(T, Vec<Diagnostic>), Vec<Diagnostic>>;

impl Source {
    /// Finds the schema files that the plan's `text` names, and calls `read` for each. Errors are
    /// kept until the source is checked.
    pub fn gather(
        file: String,
        text: String,
        read: impl Fn(&str) -> Result<String, String>,
    ) -> Self {
        let mut document = read_yaml(&file, &text).unwrap_or_default();
        let mut schemas = BTreeMap::new();
        let mut unreadable = BTreeMap::new();
        for SchemaFileRef { name, .. } in schema_file_refs(&mut document) {
            match read(&name) {
                Ok(text) => schemas.insert(name, text),
                Err(why) => unreadable.insert(name, why),
            };
        }
        Self {
            file,
            text,
            schemas,
            unreadable,
        }
    }

    /// Compiles the plan, links it with the `stored` plans, and checks it against the `pins`.
    /// Without `pins`, it may name any agent.
    pub fn check(&self, stored: &dyn PlanLookup, pins: Option<&Pins>) -> CompileResult<Program> {
        self.link_and_check(stored, pins, None)
    }

    /// Like [`Self::check`], and also refuses a wait until a constant time that is past the
    /// deadline of a task that begins `now`. Use this for a plan that a user checks, adds or runs.
    pub fn check_at(
        &self,
        stored: &dyn PlanLookup,
        pins: Option<&Pins>,
        now: Moment,
    ) -> CompileResult<Program> {
        self.link_and_check(stored, pins, Some(now))
    }

    fn link_and_check(
        &self,
        stored: &dyn PlanLookup,
        pins: Option<&Pins>,
        now: Option<Moment>,
    ) -> CompileResult<Program> {
        self.compile_and(|plan, problems| match Program::link(plan, stored) {
            Ok(program) => {
                if problems.is_empty() {
                    problems.extend(program.root.check_shapes(Some(&program), pins));
                }
                problems.extend(program.root.overlong_waits(Some(&program)));
                if let Some(now) = now {
                    problems.extend(program.times_past_deadline(now));
                }
                if let Some(pins) = pins {
                    problems.extend(program.check_agents(pins));
                }
                Some(program)
            }
            Err(problem) => {
                problems.push(problem);
                None
            }
        })
    }

    /// Compiles a plan that a caller sent. It may call only `pins`, and may not use the keys that
    /// are reserved for operators.
    pub fn check_confined(&self, pins: &Pins) -> CompileResult<Arc<Plan>> {
        self.compile_and(|plan, problems| {
            if problems.is_empty() {
                problems.extend(plan.check_shapes(None, Some(pins)));
            }
            problems.extend(plan.check_confinement(pins));
            Some(plan)
        })
    }

    /// Compiles the plan alone, without looking up the agents and plans that it names.
    pub fn compile(&self) -> CompileResult<Arc<Plan>> {
        self.compile_and(|plan, problems| {
            if problems.is_empty() {
                problems.extend(plan.check_shapes(None, None));
            }
            problems.extend(plan.overlong_waits(None));
            Some(plan)
        })
    }

    /// Compiles the plan as a stored one would be, for others to run. `None` if it cannot be.
    pub fn compile_unchecked(&self) -> Option<Arc<Plan>> {
        let mut document = read_yaml(&self.file, &self.text).ok()?;
        self.inline_schema_files(&mut document, &mut Vec::new())
            .ok()?;
        Plan::compile(document.into()).ok().map(Arc::new)
    }

    /// The plan's `input`, without the cost of compiling the plan. It may not be a valid schema.
    pub fn input_schema(&self) -> Result<Option<Value>, Vec<Diagnostic>> {
        let mut document = read_yaml(&self.file, &self.text)?;
        self.inline_schema_files(&mut document, &mut Vec::new())?;
        Ok(document.get_mut("input").map(Value::take))
    }

    /// Compiles the plan and passes it to `finish`, which may add problems. `finish` runs even if
    /// the plan has errors, so that the user sees as many as possible at once. But shapes are
    /// checked only in a plan that compiled whole, since a missing part would cause false errors.
    fn compile_and<T>(
        &self,
        finish: impl FnOnce(Arc<Plan>, &mut Vec<Problem>) -> Option<T>,
    ) -> CompileResult<T> {
        let (yaml, mut document) =
            YamlFile::read(&self.file, &self.text).map_err(|error| vec![*error])?;
        let mut problems = Vec::new();
        self.inline_schema_files(&mut document, &mut problems)?;
        let Some(plan) = Plan::compile_partial(document.into(), Vec::new(), &mut problems) else {
            return Err(yaml.locate_all(problems));
        };
        if problems.is_empty() {
            problems.extend(plan.lax_schemas());
        }
        let plan = Arc::new(plan);
        let finished = finish(Arc::clone(&plan), &mut problems);
        let has_errors = problems
            .iter()
            .any(|problem| problem.severity == Severity::Error);
        if !has_errors {
            problems.extend(plan.lint());
        }
        let diagnostics = yaml.locate_all(problems);
        match finished {
            Some(finished) if !has_errors => Ok((finished, diagnostics)),
            _ => Err(diagnostics),
        }
    }

    /// Replaces each name of a schema file with the schema in it. A missing file adds a problem. A
    /// file that cannot be parsed is an `Err`, because its diagnostic points into that file.
    fn inline_schema_files(
        &self,
        document: &mut Value,
        problems: &mut Vec<Problem>,
    ) -> Result<(), Vec<Diagnostic>> {
        for SchemaFileRef { path, name, value } in schema_file_refs(document) {
            if let Some(text) = self.schemas.get(&name) {
                *value = read_yaml(&name, text)?;
            } else {
                problems.push(self.missing_schema_file(&path, &name));
                // This schema accepts anything, so the rest of the plan can still be checked.
                *value = Value::Bool(true);
            }
        }
        Ok(())
    }

    fn missing_schema_file(&self, path: &KeyPath, name: &str) -> Problem {
        let why = self
            .unreadable
            .get(name)
            .map_or("it was not sent with the plan", String::as_str);
        let is_in_a_step = path.segments().len() > 1;
        let alternatives = if is_in_a_step {
            ", or write `text`, `parts` or `any`"
        } else {
            ""
        };
        let help = format!("give a JSON Schema, or its path from the plan's folder{alternatives}");
        Problem::about(path, format!("names the schema file `{name}`, but {why}")).help(help)
    }
}

/// An `input` or an `expect` that gives the name of a schema file.
struct SchemaFileRef<'a> {
    path: KeyPath,
    name: String,
    /// The string in the document, to be replaced with the schema.
    value: &'a mut Value,
}

fn schema_file_refs(document: &mut Value) -> Vec<SchemaFileRef<'_>> {
    let mut refs = Vec::new();
    collect_schema_file_refs(document, &KeyPath::default(), &mut refs);
    refs
}

/// `parent` is the plan, a step, or a `compensate`.
fn collect_schema_file_refs<'a>(
    parent: &'a mut Value,
    parent_path: &KeyPath,
    refs: &mut Vec<SchemaFileRef<'a>>,
) {
    let is_plan = parent_path.segments().is_empty();
    for (key, value) in parent.as_object_mut().into_iter().flatten() {
        let path = parent_path.join(key);
        let holds_schema = match key.as_str() {
            "input" => is_plan,
            "expect" => !is_plan && !matches!(value.as_str(), Some("text" | "parts" | "any")),
            _ => false,
        };
        if holds_schema && let Some(name) = value.as_str() {
            let name = name.to_owned();
            refs.push(SchemaFileRef { path, name, value });
        } else if key == "compensate" {
            collect_schema_file_refs(value, &path, refs);
        } else if key == "steps" {
            for (name, step) in value.as_object_mut().into_iter().flatten() {
                collect_schema_file_refs(step, &path.join(name), refs);
            }
        }
    }
}
