//! From a plan's text to a checked [`Plan`].
//!
//! ```text
//! Source ──read──▶ JSON document ──compile──▶ Plan ──link──▶ Program ──check_agents──▶ problems, if any
//! ```
//!
//! The document has its schema files written into it. It is what gets stored, and what the digest covers.

mod check;
mod compile;
mod contract;
mod document;
mod expr;
mod graph;
mod interface;
pub mod json;
mod problem;
mod program;
mod schema;
mod source;
mod template;
pub mod test_file;
#[cfg(test)]
mod tests;
mod yaml;

pub use check::agents::PinSnapshot;
pub(crate) use check::agents::{AgentRef, Pins};
pub use check::confined::narrowed;
pub(crate) use compile::approval::ApprovalRule;
pub(crate) use compile::goal::Goal;
pub use compile::panel::Agents;
pub(crate) use compile::panel::Combine;
pub(crate) use compile::retry::Retry;
pub use contract::{Contracts, Published};
pub(crate) use document::{OnFailure, OnMax, OnQuestion, OnUnavailable, OnUnknown};
pub use document::{Session, json_schema};
pub use expr::{Budget, Scope, StepField, Variable};
pub use graph::Node;
pub use interface::End;
pub use problem::{Diagnostic, Severity};
pub use program::{AllContracts, Guards, Program, Shelf, Snapshots};
pub use schema::Schema;
pub use source::Source;
pub(crate) use template::Template;
pub use yaml::read_yaml;

use muster_base::{AgentName, Digest, PlanName, StepName};
use problem::KeyPath;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

pub struct Plan {
    pub name: PlanName,
    pub description: Option<String>,
    pub digest: Digest,
    pub document: Arc<Value>,
    pub input: Option<Schema>,
    pub deadline: Duration,
    pub limits: Limits,
    pub body: Body,
    pub text: Option<Template>,
    pub attach: Option<Template>,
    uses: expr::FeaturesUsed,
}

/// What a plan may spend, together with everything that is nested in it.
#[derive(Clone, Copy)]
pub struct Limits {
    pub children: Option<usize>,
    pub attempts: Option<usize>,
    pub model_calls: Option<usize>,
    pub tokens: Option<usize>,
}

impl Limits {
    /// A task's, unless its plan gives others.
    pub(crate) const CHILDREN: usize = 100_000;
    pub(crate) const MODEL_CALLS: usize = 1000;
}

/// Steps that know each other by name: a plan's, a group's, or the one step of a round.
pub struct Body {
    /// In the order in which they were written.
    pub steps: Vec<Step>,
    pub output: Option<Template>,
}

impl Body {
    pub fn step(&self, name: &StepName) -> Option<&Step> {
        self.steps.iter().find(|step| step.name == *name)
    }

    /// Every step, at any depth, but not those of other plans.
    fn all_steps(&self) -> Vec<&Step> {
        let mut found: Vec<_> = self.steps.iter().collect();
        found.extend(
            self.steps
                .iter()
                .filter_map(Step::body)
                .flat_map(Self::all_steps),
        );
        found
    }
}

impl Plan {
    /// Every step and undo that is written in the plan, at any depth. A `repeat` counts as the step that it repeats.
    fn declared_steps(&self) -> impl Iterator<Item = &Step> {
        let steps = self
            .body
            .all_steps()
            .into_iter()
            .filter(|step| !matches!(step.work, Work::Repeat(..)));
        steps
            .flat_map(|step| [Some(step), step.call().and_then(|call| call.undo.as_ref())])
            .flatten()
    }
}

pub struct Step {
    pub name: StepName,
    pub work: Work,
    pub expect: Expect,
    pub checks: Vec<Template>,
    pub for_each: Option<Template>,
    pub concurrency: usize,
    pub require: Require,
    pub condition: Option<Template>,
    /// Every step of the same body that this one names, each of which must end first.
    pub after: Vec<Dependency>,
    pub on_failure: OnFailure,
    path: KeyPath,
}

impl Step {
    /// A step that has one slot and waits for nothing: a round, or an undo.
    fn bare(name: StepName, path: &KeyPath, work: Work, expect: Expect) -> Self {
        Self {
            name,
            work,
            expect,
            checks: Vec::new(),
            for_each: None,
            concurrency: compile::step::DEFAULT_CONCURRENCY,
            require: Require::All,
            condition: None,
            after: Vec::new(),
            on_failure: OnFailure::Fail,
            path: path.clone(),
        }
    }

    pub fn call(&self) -> Option<&Call> {
        if let Work::Call(call) = &self.work {
            Some(call)
        } else {
            None
        }
    }

    fn body(&self) -> Option<&Body> {
        match &self.work {
            Work::Group(body, _) | Work::Repeat(body, _) | Work::Goal(body, _) => Some(body),
            _ => None,
        }
    }

    /// The agents, models and tool servers that it names itself.
    fn callees(&self) -> impl Iterator<Item = &AgentName> {
        let among = if let Work::Goal(_, goal) = &self.work {
            &goal.among[..]
        } else {
            &[]
        };
        self.call()
            .into_iter()
            .flat_map(Call::references)
            .map(|one| &one.name)
            .chain(among.iter().map(|one| &one.name))
    }
}

pub struct Dependency {
    pub step: StepName,
    /// The `if` names it, so the `if` decides what its failure means.
    pub in_condition: bool,
}

/// What fills a slot. A group and a stored plan may have a deadline.
pub enum Work {
    Call(Box<Call>),
    Value(Template),
    Group(Body, Option<Duration>),
    Plan(PlanName, Box<Wording>, Option<Duration>),
    /// The body is the step as it would be without `repeat` and `for_each`.
    Repeat(Body, Box<Repeat>),
    /// The body is one round.
    Goal(Body, Box<Goal>),
    /// In such a round: the plan that the model has proposed.
    Proposed,
}

pub struct Repeat {
    /// Without it, every round is run.
    pub until: Option<Template>,
    pub max: usize,
    pub on_max: OnMax,
}

/// What goes into a message.
pub struct Wording {
    pub send: Option<Template>,
    pub attach: Option<Template>,
}

pub struct Call {
    pub agents: Agents,
    pub kind: muster_base::Kind,
    /// A model's standing instructions.
    pub system: Option<String>,
    /// It asks a goal's model what to do next.
    pub proposes: bool,
    pub combine: Combine,
    pub quorum: Option<usize>,
    pub skill: Option<String>,
    pub wording: Wording,
    pub instruct: bool,
    pub artifact: Option<String>,
    pub deadline: Duration,
    pub timeout: Option<Duration>,
    pub retry: Retry,
    pub idempotent: bool,
    pub session: Session,
    pub on_unknown: OnUnknown,
    pub on_question: OnQuestion,
    pub on_unavailable: OnUnavailable,
    pub approval: Option<Box<ApprovalRule>>,
    /// The step's `compensate`, which is a call too.
    pub undo: Option<Step>,
}

impl Call {
    /// The agent, if the step has just one and its result is the slot's.
    pub(crate) fn only_agent(&self) -> Option<&AgentName> {
        match (&self.agents, &self.combine) {
            (Agents::Listed(listed), Combine::First { .. }) if listed.len() == 1 => {
                Some(&listed[0].name)
            }
            _ => None,
        }
    }
}

pub enum Expect {
    Schema(Schema),
    Text,
    Parts,
    Any,
    /// The schema that the agent's card gives for its answer. [`Program::expect`] looks it up.
    Published,
}

/// How many of a step's slots must be filled.
#[derive(Clone, Copy)]
pub enum Require {
    All,
    AtLeast(usize),
    /// In hundredths of a percent, so that the arithmetic is exact.
    Share(usize),
}

impl Require {
    pub fn of(self, slots: usize) -> usize {
        match self {
            _ if slots == 0 => 0,
            Self::All => slots,
            Self::AtLeast(count) => count,
            Self::Share(share) => (slots * share).div_ceil(10_000),
        }
    }
}
