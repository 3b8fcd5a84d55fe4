//! A plan's text together with the schema files that it names. Whoever has the files reads them; this reads none.

use super::problem::{Diagnostic, Path, Problem, Severity};
use super::yaml::Yaml;
use super::{PinSnapshot, Plan};
use crate::base::AgentName;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Source {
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

impl Source {
    /// Gathers a plan's schema files through `read`.
    pub(crate) fn gather(file: String, text: String, read: impl Fn(&str) -> Result<String, String>) -> Self {
        let mut document = Yaml::read(&file, &text).map(|(_, document)| document).unwrap_or_default();
        let (mut schemas, mut unreadable) = (BTreeMap::new(), BTreeMap::new());
        for (_, name, _) in schema_files(&mut document) {
            match read(&name) {
                Ok(text) => schemas.insert(name, text),
                Err(why) => unreadable.insert(name, why),
            };
        }
        Self { file, text, schemas, unreadable }
    }

    /// The plan and any warnings, or else everything that is wrong with it.
    pub(crate) fn check(
        &self,
        pins: &BTreeMap<AgentName, PinSnapshot>,
    ) -> Result<(Plan, Vec<Diagnostic>), Vec<Diagnostic>> {
        let (yaml, mut document) = Yaml::read(&self.file, &self.text).map_err(|fault| vec![*fault])?;
        let mut problems = Vec::new();
        for (path, name, value) in schema_files(&mut document) {
            *value = match self.schemas.get(&name) {
                Some(text) => Yaml::read(&name, text).map_err(|fault| vec![*fault])?.1,
                None => {
                    let why = self.unreadable.get(&name).map_or("it was not sent with the plan", String::as_str);
                    let message = format!("{} names the schema file `{name}`, but {why}", path.subject());
                    let words = if path.0.len() > 1 { ", or write `text`, `parts` or `any`" } else { "" };
                    let help = format!("give a JSON Schema, or its path from the plan's folder{words}");
                    problems.push(Problem::new(&path, message).help(help));
                    Value::Bool(true)
                }
            };
        }
        let plan = Plan::draft(document.into(), &mut problems);
        problems.extend(plan.iter().flat_map(|plan| plan.check_agents(pins)));
        let sound = problems.iter().all(|problem| problem.severity == Severity::Warning);
        problems.extend(plan.iter().filter(|_| sound).flat_map(Plan::lint));
        let mut diagnostics: Vec<_> = problems.into_iter().take(20).map(|problem| yaml.place(problem)).collect();
        diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        match plan {
            Some(plan) if sound => Ok((plan, diagnostics)),
            _ => Err(diagnostics),
        }
    }
}

/// Every value that names a schema file: its place, the name, and the value itself.
fn schema_files(document: &mut Value) -> Vec<(Path, String, &mut Value)> {
    let mut places = Vec::new();
    for (key, value) in document.as_object_mut().into_iter().flatten() {
        match (key.as_str(), value) {
            ("input", value) => places.push((Path::default().join(key), value)),
            ("steps", Value::Object(steps)) => places.extend(steps.iter_mut().filter_map(|(name, step)| {
                let expect = step.as_object_mut()?.get_mut("expect")?;
                let is_word = matches!(expect.as_str(), Some("text" | "parts" | "any"));
                (!is_word).then(|| (Path::of_step(name).join("expect"), expect))
            })),
            _ => {}
        }
    }
    places.into_iter().filter_map(|(path, value)| Some((path, value.as_str()?.to_owned(), value))).collect()
}
