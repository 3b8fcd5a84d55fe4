//! Plans that are generated from a seed, and what the rules need to know of them.
//!
//! The rules do not read the compiled plan, since they must not share the machine's view of it.
//! They read a [`CallSpec`], which the generator notes for each call as it writes that.
//!
//! Every generated call sends `{"step": NAME, "from": AN_EARLIER_RESULT}`, and accepts only
//! `{"n": AN_INTEGER}` below [`N_LIMIT`]. No two steps have one name. So a message shows which step
//! sent it, and any value shows whether an invalid answer has got into it.

mod generator;

use crate::plan::{PinSnapshot, Pins, Plan, Program, Source};
use a2a_types::Message;
use generator::PlanGenerator;
use muster_base::PlanName;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(super) const AGENTS: [&str; 4] = ["a", "b", "c", "d"];
/// A generated call's `check` passes only an `n` that is less than this.
pub(super) const N_LIMIT: u64 = 100;

/// Which keys a generated plan may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlanFeatures {
    All,
    /// Nothing that makes time matter: no hedge, vote, deadline or limit.
    TimeIndependent,
}

/// What the plan says of one step that calls an agent.
pub(super) struct CallSpec {
    pub is_idempotent: bool,
    pub max_retries: usize,
    /// How long it waits for an agent that is unavailable. `None` if it fails at once.
    pub max_wait_for_agent: Option<Duration>,
    pub has_quorum: bool,
    pub has_undo: bool,
    /// It names one agent, and not a list.
    pub has_single_agent: bool,
    /// It names a list, in which each agent stands in for the one before it.
    pub has_substitutes: bool,
    pub needs_approval: bool,
    /// Its approval has a `recheck`.
    pub has_recheck: bool,
    /// The names of the calls that it waits for, directly or by way of others.
    pub builds_on: Vec<String>,
}

/// A compiled plan, with the stored plans that it runs and the agents that it may call.
pub(super) struct GeneratedPlan {
    pub program: Program,
    pub pins: Pins,
    /// The stored plans, and then the root.
    pub documents: Vec<Value>,
    /// By the name of the step. It is empty for a plan that was written by hand.
    pub calls: BTreeMap<String, CallSpec>,
    /// The root's `limits.children`.
    pub max_children: Option<usize>,
}

/// The message's data part, or null.
pub(super) fn data_of(message: &Message) -> &Value {
    message.data().unwrap_or(&Value::Null)
}

/// The name of the step that sent this message. `None` for an undo, or a person's reply.
pub(super) fn step_name_of(message: &Message) -> Option<&str> {
    data_of(message)["step"].as_str()
}

impl GeneratedPlan {
    pub(super) fn generate(seed: u64, features: PlanFeatures) -> Self {
        PlanGenerator::new(seed, features).generate()
    }

    /// The last document is the root. Each may run those before it as stored plans.
    pub(super) fn from_documents(documents: Vec<Value>) -> Self {
        let snapshot = PinSnapshot {
            skills: vec!["k".into()],
            ..PinSnapshot::default()
        };
        let pins = Pins::from(AGENTS.map(|name| (name.parse().unwrap(), snapshot.clone())));

        let mut stored_plans = BTreeMap::<PlanName, Arc<Plan>>::new();
        let mut last_program = None;
        for document in &documents {
            let no_files = |_: &str| Err(String::new());
            let source = Source::gather("plan.json".into(), format!("{document:#}"), no_files);
            let (program, _warnings) = source
                .check(&stored_plans, Some(&pins))
                .unwrap_or_else(|errors| panic!("{document}\n{}", errors[0].rendered));
            stored_plans.insert(program.root.name.clone(), Arc::clone(&program.root));
            last_program = Some(program);
        }
        Self {
            program: last_program.unwrap(),
            pins,
            documents,
            calls: BTreeMap::new(),
            max_children: None,
        }
    }

    /// The spec of the step that sent this message. `None` for an undo, or a person's reply.
    pub(super) fn spec_of(&self, message: &Message) -> Option<&CallSpec> {
        self.calls.get(step_name_of(message)?)
    }

    /// Each document as a line of JSON.
    pub(super) fn describe(&self) -> String {
        let lines = self
            .documents
            .iter()
            .map(|document| format!("{document}\n"));
        lines.collect()
    }
}
