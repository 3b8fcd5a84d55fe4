//! From a plan's text to a checked [`Plan`].
//!
//! ```text
//! Source ──read──▶ JSON document ──compile──▶ Plan ──check_agents──▶ problems, if any
//! ```
//!
//! The document has its schema files written into it. It is what gets stored, and what the digest covers.

mod agents;
mod compile;
mod document;
mod expr;
pub(crate) mod json;
mod lint;
mod order;
mod panel;
mod problem;
mod schema;
mod source;
mod step;
mod template;
#[cfg(test)]
mod tests;
mod yaml;

pub(crate) use agents::{AgentRef, PinSnapshot};
pub(crate) use document::{OnFailure, OnUnknown, json_schema};
pub(crate) use expr::{Budget, Scope, StepField, Variable};
pub(crate) use panel::{Agents, Combine};
pub(crate) use problem::{Diagnostic, Severity};
pub(crate) use schema::Schema;
pub(crate) use source::Source;
pub(crate) use template::Template;

use crate::base::{AgentName, Digest, PlanName, StepName};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

pub(crate) struct Plan {
    pub name: PlanName,
    pub description: Option<String>,
    pub digest: Digest,
    pub document: Arc<Value>,
    pub input: Option<Schema>,
    pub deadline: Duration,
    /// In the order in which they were written.
    pub steps: Vec<Step>,
    pub output: Option<Template>,
    pub text: Option<Template>,
    /// Some expression loops or calls the library, and so may cost far more than the size of its data.
    pub has_loops: bool,
}

impl Plan {
    pub(crate) fn step(&self, name: &StepName) -> Option<&Step> {
        self.steps.iter().find(|step| step.name == *name)
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = (&Step, &Call)> {
        self.steps.iter().filter_map(|step| Some((step, step.call()?)))
    }
}

pub(crate) struct Step {
    pub name: StepName,
    pub work: Work,
    pub expect: Expect,
    pub checks: Vec<Template>,
    pub for_each: Option<Template>,
    pub require: Require,
    pub condition: Option<Template>,
    /// Every step that this one names, each of which must end first.
    pub after: Vec<Dependency>,
    pub on_failure: OnFailure,
}

impl Step {
    pub(crate) fn call(&self) -> Option<&Call> {
        if let Work::Call(call) = &self.work { Some(call) } else { None }
    }
}

pub(crate) struct Dependency {
    pub step: StepName,
    /// The `if` names it, so the `if` decides what its failure means.
    pub in_condition: bool,
}

/// What fills a slot.
pub(crate) enum Work {
    Call(Box<Call>),
    Value(Template),
}

pub(crate) struct Call {
    pub agents: Agents,
    pub combine: Combine,
    pub quorum: Option<usize>,
    pub skill: Option<String>,
    pub send: Option<Template>,
    pub attach: Option<Template>,
    pub artifact: Option<String>,
    pub concurrency: usize,
    pub deadline: Duration,
    pub timeout: Option<Duration>,
    pub retry: u32,
    pub idempotent: bool,
    pub on_unknown: OnUnknown,
}

impl Call {
    /// The agent, if the step has just one and its result is the slot's.
    pub(crate) fn only_agent(&self) -> Option<&AgentName> {
        match (&self.agents, &self.combine) {
            (Agents::Listed(listed), Combine::First { .. }) if listed.len() == 1 => Some(&listed[0].name),
            _ => None,
        }
    }
}

pub(crate) enum Expect {
    Schema(Schema),
    Text,
    Parts,
    Any,
}

/// How many of a step's slots must be filled.
#[derive(Clone, Copy)]
pub(crate) enum Require {
    All,
    AtLeast(usize),
    /// In hundredths of a percent, so that the arithmetic is exact.
    Share(usize),
}

impl Require {
    pub(crate) fn of(self, slots: usize) -> usize {
        match self {
            _ if slots == 0 => 0,
            Self::All => slots,
            Self::AtLeast(count) => count,
            Self::Share(share) => (slots * share).div_ceil(10_000),
        }
    }
}
