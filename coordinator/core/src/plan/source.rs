//! A plan's text together with the schema files that it names. Whoever has the files reads them; this reads none.

use super::problem::{Diagnostic, KeyPath, Problem, Severity};
use super::yaml::YamlFile;
use super::{Pins, Plan, Program, Shelf};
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

type CheckResult<T> = Result<(T, Vec<Diagnostic>), Vec<Diagnostic>>;

impl Source {
    /// Gathers a plan's schema files through `read`.
    pub fn gather(
        file: String,
        text: String,
        read: impl Fn(&str) -> Result<String, String>,
    ) -> Self {
        let mut document = YamlFile::read(&file, &text)
            .map(|(_, document)| document)
            .unwrap_or_default();
        let (mut schemas, mut unreadable) = (BTreeMap::new(), BTreeMap::new());
        for (_, name, _) in schema_files(&mut document) {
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

    /// The program and any warnings, or else everything that is wrong with it. Without `pins`, any agent will do.
    pub fn check(&self, shelf: &dyn Shelf, pins: Option<&Pins>) -> CheckResult<Program> {
        self.compile_and(|plan, problems| {
            let program = Program::link(plan, shelf)
                .map_err(|problem| problems.push(problem))
                .ok()?;
            problems.extend(pins.into_iter().flat_map(|pins| program.check_agents(pins)));
            Some(program)
        })
    }

    /// A caller's own plan, which may call only `pins`.
    pub fn confine(&self, pins: &Pins) -> CheckResult<Arc<Plan>> {
        self.compile_and(|plan, problems| {
            problems.extend(plan.check_confinement(pins));
            Some(plan)
        })
    }

    /// The plan alone, whatever agents and plans it names.
    pub fn compile(&self) -> CheckResult<Arc<Plan>> {
        self.compile_and(|plan, _| Some(plan))
    }

    fn compile_and<T>(
        &self,
        then: impl FnOnce(Arc<Plan>, &mut Vec<Problem>) -> Option<T>,
    ) -> CheckResult<T> {
        let (yaml, mut document) =
            YamlFile::read(&self.file, &self.text).map_err(|fault| vec![*fault])?;
        let mut problems = Vec::new();
        for (path, name, value) in schema_files(&mut document) {
            *value = match self.schemas.get(&name) {
                Some(text) => YamlFile::read(&name, text).map_err(|fault| vec![*fault])?.1,
                None => {
                    let why = self
                        .unreadable
                        .get(&name)
                        .map_or("it was not sent with the plan", String::as_str);
                    let message = format!(
                        "{} names the schema file `{name}`, but {why}",
                        path.subject()
                    );
                    let words = if path.0.len() > 1 {
                        ", or write `text`, `parts` or `any`"
                    } else {
                        ""
                    };
                    let help =
                        format!("give a JSON Schema, or its path from the plan's folder{words}");
                    problems.push(Problem::new(&path, message).help(help));
                    Value::Bool(true)
                }
            };
        }
        let plan = Plan::compile_partial(document.into(), Vec::new(), &mut problems).map(Arc::new);
        if let Some(plan) = plan.as_ref().filter(|_| problems.is_empty()) {
            problems.extend(plan.lax_schemas());
        }
        let made = plan.clone().and_then(|plan| then(plan, &mut problems));
        let sound = problems
            .iter()
            .all(|problem| problem.severity == Severity::Warning);
        problems.extend(plan.iter().filter(|_| sound).flat_map(|plan| plan.lint()));
        let diagnostics = yaml.locate_all(problems);
        match made {
            Some(made) if sound => Ok((made, diagnostics)),
            _ => Err(diagnostics),
        }
    }
}

/// Every value that names a schema file: its place, the name, and the value itself.
fn schema_files(document: &mut Value) -> Vec<(KeyPath, String, &mut Value)> {
    let mut places = Vec::new();
    find_schemas(document, &KeyPath::default(), &mut places);
    places
        .into_iter()
        .filter_map(|(path, value)| Some((path, value.as_str()?.to_owned(), value)))
        .collect()
}

/// `holder` is the plan, a step, or a `compensate`.
fn find_schemas<'a>(
    holder: &'a mut Value,
    path: &KeyPath,
    places: &mut Vec<(KeyPath, &'a mut Value)>,
) {
    for (key, value) in holder.as_object_mut().into_iter().flatten() {
        let (is_plan, path) = (path.0.is_empty(), path.join(key));
        match (key.as_str(), value) {
            ("input", value) if is_plan => places.push((path, value)),
            ("expect", value)
                if !is_plan && !matches!(value.as_str(), Some("text" | "parts" | "any")) =>
            {
                places.push((path, value))
            }
            ("compensate", undo) => find_schemas(undo, &path, places),
            ("steps", Value::Object(steps)) => {
                steps
                    .iter_mut()
                    .for_each(|(name, step)| find_schemas(step, &path.join(name), places));
            }
            _ => {}
        }
    }
}
