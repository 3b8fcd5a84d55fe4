//! Reads a test's `people`: replies, decisions and resolutions that each name their step.

use super::{ApproverDecision, KnownNames, to_part};
use crate::plan::compile::Compiler;
use crate::plan::problem::{KeyPath, Problem};
use a2a_types::Part;
use muster_base::{AgentName, Caller, Resolution, json_schemas};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

#[derive(Deserialize, JsonSchema)]
struct PersonDocument {
    step: String,
    agent: Option<String>,
    reply: Option<Value>,
    #[schemars(with = "Option<Vec<json_schemas::Part>>")]
    parts: Option<Vec<Part>>,
    approval: Option<ApproverDecision>,
    resolution: Option<Resolution>,
    after: Option<Value>,
    by: Option<Caller>,
    reason: Option<String>,
}

/// What a person does, once, when a step waits for it.
pub struct PersonRule {
    pub step: String,
    /// `None` fits any of the step's agents, and an `ask` step.
    pub agent: Option<AgentName>,
    pub action: PersonAction,
    /// The default is the test's `reply_after`.
    pub after: Option<Duration>,
    pub by: Option<Caller>,
}

#[derive(Clone)]
pub enum PersonAction {
    Reply(Vec<Part>),
    /// With the approver's reason.
    Decide(ApproverDecision, Option<String>),
    Resolve(Resolution),
}

impl Compiler<'_> {
    pub(super) fn people(
        &mut self,
        values: Option<Vec<Value>>,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Vec<PersonRule> {
        let values = values.iter().flatten().enumerate();
        values
            .filter_map(|(index, value)| self.person_rule(value, &path.join(index), known))
            .collect()
    }

    fn person_rule(
        &mut self,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<PersonRule> {
        let document: PersonDocument = self.read_as(value, path)?;
        self.ok_or_report(known.check_step_path(&document.step, &path.join("step")))?;
        let agent = match &document.agent {
            Some(name) => Some(self.ok_or_report(known.agent(name, path))?),
            None => None,
        };
        let reply = document.reply.map(|reply| vec![to_part(reply)]);
        let decide = |decision| PersonAction::Decide(decision, document.reason);
        let actions = [
            reply.map(PersonAction::Reply),
            document.parts.map(PersonAction::Reply),
            document.approval.map(decide),
            document.resolution.map(PersonAction::Resolve),
        ];
        let mut actions = actions.into_iter().flatten();
        let (Some(action), None) = (actions.next(), actions.next()) else {
            let problem =
                Problem::about(path, "has an item of `people` that does not do one thing");
            let help = "give exactly one of `reply`, `parts`, `approval` and `resolution`";
            return self.fail(problem.help(help));
        };
        Some(PersonRule {
            step: document.step,
            agent,
            action,
            after: self.duration_or_zero(document.after, &path.join("after")),
            by: document.by,
        })
    }
}
