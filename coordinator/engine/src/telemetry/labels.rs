//! The labels of metrics. A value is a registered agent, a stored plan, a schedule or a fixed
//! word, so the number of series is bounded.

use muster_base::{AgentName, PlanName, ScheduleName};
use muster_core::machine::State;
use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder};
use std::fmt;

/// A label's name and its value.
pub(super) type Label = (&'static str, LabelValue);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum LabelValue {
    Agent(AgentName),
    Plan(PlanName),
    Schedule(ScheduleName),
    Fixed(&'static str),
}

impl EncodeLabelValue for LabelValue {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        match self {
            Self::Agent(name) => name.as_str().encode(encoder),
            Self::Plan(name) => name.as_str().encode(encoder),
            Self::Schedule(name) => name.as_str().encode(encoder),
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

pub(super) fn schedule(name: &ScheduleName) -> Label {
    ("schedule", LabelValue::Schedule(name.clone()))
}

/// A plan that is not stored may have any name, so all such plans share one value.
pub(super) fn plan_or_inline(stored: Option<&PlanName>) -> Label {
    stored.map_or(fixed("plan", "(inline)"), plan)
}

pub(super) fn plan_of_task(state: &State) -> Label {
    plan_or_inline(state.request.plan.is_none().then_some(&state.plan.name))
}
