//! Reads the `signals` of a plan's test.

use super::KnownNames;
use crate::plan::compile::Compiler;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Program, signal_key};
use muster_base::did_you_mean;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

#[derive(Deserialize, JsonSchema)]
struct SignalDocument {
    name: String,
    key: Value,
    body: Option<Value>,
    after: Option<Value>,
    plan: Option<String>,
}

/// A signal that is sent in a simulation.
#[derive(Clone, Debug)]
pub struct SentSignal {
    /// `None` is for whichever plan waits for it.
    pub plan: Option<String>,
    pub name: String,
    pub key: String,
    pub body: Value,
    /// How long after it is scheduled it arrives. A test schedules all when the task starts.
    pub after: Duration,
}

impl SentSignal {
    pub(crate) fn is_for(&self, plan: &str, name: &str, key: &str) -> bool {
        self.name == name && self.key == key && self.plan.as_ref().is_none_or(|own| own == plan)
    }
}

/// A signal that some step of the program waits for.
pub(super) struct KnownSignal<'a> {
    plan: &'a str,
    name: &'a str,
}

pub(super) fn known_signals(program: &Program) -> Vec<KnownSignal<'_>> {
    let mut known = Vec::new();
    for plan in program.plans() {
        known.extend(plan.signal_steps().into_iter().map(|step| KnownSignal {
            plan: plan.name.as_str(),
            name: step.name,
        }));
    }
    known
}

impl Compiler<'_> {
    pub(super) fn sent_signals(
        &mut self,
        values: Option<Vec<Value>>,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Vec<SentSignal> {
        let values = values.iter().flatten().enumerate();
        values
            .filter_map(|(index, value)| self.sent_signal(value, &path.join(index), known))
            .collect()
    }

    fn sent_signal(
        &mut self,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<SentSignal> {
        let document: SignalDocument = self.read_as(value, path)?;
        let name = document.name;
        let is_in_plan = |signal: &&KnownSignal<'_>| {
            let plan = document.plan.as_ref();
            plan.is_none_or(|plan| plan == signal.plan)
        };
        let in_plan = known.signals.iter().filter(is_in_plan);
        let names: Vec<_> = in_plan.map(|signal| signal.name).collect();
        if !names.contains(&name.as_str()) {
            let whose = match &document.plan {
                Some(plan) => format!("`{plan:.64}`"),
                None => "the plan".to_owned(),
            };
            let what = format!("sends the signal `{name:.64}`, which no step of {whose} waits for");
            let problem = Problem::about(&path.join("name"), what);
            return self.fail(problem.help(did_you_mean(&name, names)));
        }
        let key = signal_key(&document.key);
        let key = key.map_err(|why| Problem::invalid_value(&path.join("key"), why));
        let after = self.duration_or_zero(document.after, &path.join("after"));
        Some(SentSignal {
            plan: document.plan,
            name,
            key: self.ok_or_report(key)?,
            body: document.body.unwrap_or_default(),
            after: after.unwrap_or_default(),
        })
    }
}
