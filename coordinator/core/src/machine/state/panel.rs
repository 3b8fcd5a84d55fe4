//! A slot that several agents work on, and what their results add up to.

use super::tree::WorkVerdict;
use crate::machine::event::ChildNo;
use muster_base::{AgentName, Moment};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A slot that several agents work on.
#[derive(Debug)]
pub struct Panel {
    /// In the order in which they start. An agent that is passed over is added again at the end.
    pub agents: Vec<AgentName>,
    /// One for each agent that has been started, in the same order.
    pub children: Vec<ChildNo>,
    /// When the next agent starts, unless the slot is filled first.
    pub hedge_at: Option<Moment>,
    pub verdict: Option<WorkVerdict>,
    /// Set if the slot has ended with a result.
    pub filling: Option<Filling>,
    /// Set if the slot has ended with a vote.
    pub votes: Option<Vec<Side>>,
}

/// Whose results fill a slot, and how. The results themselves are not stored again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Filling {
    One(ChildNo),
    List(Vec<ChildNo>),
    Merged(Vec<ChildNo>),
    /// These children won a vote, and the result of the first one fills the slot.
    Agreed(Vec<ChildNo>),
}

impl Filling {
    pub fn children(&self) -> &[ChildNo] {
        match self {
            Self::One(child) => std::slice::from_ref(child),
            Self::List(children) | Self::Merged(children) | Self::Agreed(children) => children,
        }
    }
}

/// A value, and the agents that gave it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Side {
    pub value: Value,
    pub agents: Vec<AgentName>,
}

/// The different values that agents gave, in a vote or for one key of a merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disagreement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub sides: Vec<Side>,
}

/// Groups equal values, in the order in which each first appears.
pub(crate) fn sides<'a>(answers: impl Iterator<Item = (&'a AgentName, &'a Value)>) -> Vec<Side> {
    let mut sides: Vec<Side> = Vec::new();
    for (agent, value) in answers {
        match sides.iter_mut().find(|side| side.value == *value) {
            Some(side) => side.agents.push(agent.clone()),
            None => sides.push(Side {
                value: value.clone(),
                agents: vec![agent.clone()],
            }),
        }
    }
    sides
}
