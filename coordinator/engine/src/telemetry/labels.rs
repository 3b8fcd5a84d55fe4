//! The labels of metrics. A value is a registered agent, a stored plan or a fixed word, so the
//! number of series is bounded.

use muster_base::{AgentName, PlanName};
use muster_core::machine::State;
use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder};
use std::fmt;

/// A label's name and its value.
pub(super) type Label = (&'static str, LabelValue);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum LabelValue {
    Agent(AgentName),
    Plan(PlanName),
    Fixed(&'static str),
}

impl EncodeLabelValue for LabelValue {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        match self {
            Self::Agent(name) => name.as_str().encode(encoder),
            Self::Plan(name) => name.as_str().encode(encoder),
            Self::Fixed(value) => value.encode(encoder),
        }
    }
}

pub(super) fn fixed(name: &'static str, value: &'static str) -> Label {
    (name, LabelValue::Fixed(value))
}

pub(super) fn outcome(value: &'static str) -> Label {
    fixed("outcome", value)
}

pub(super) fn agent(name: &AgentName) -> Label {
    ("agent", LabelValue::Agent(name.clone()))
}

pub(super) fn plan(name: &PlanName) -> Label {
    ("plan", LabelValue::Plan(name.clone()))
}

/// A plan that came with its request may have any name, so all such plans share one value.
pub(super) fn plan_of_task(state: &State) -> Label {
    if state.request.plan.is_some() {
        fixed("plan", "(inline)")
    } else {
        plan(&state.plan.name)
    }
}
