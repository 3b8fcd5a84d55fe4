//! Reads a model's reply in a round of a goal, and checks that it can be acted on.

use super::GoalRound;
use crate::plan::{Goal, Plan, json};
use serde::Deserialize;
use serde_json::{Value, json};

/// The most memory that a proposed plan's document may take.
const MAX_PLAN_BYTES: usize = 1 << 20;

/// A model's reply as it wrote it. The schema of proposals lets the fields be missing, so that the
/// model can be told which one it forgot.
#[derive(Deserialize)]
#[serde(tag = "next", rename_all = "snake_case")]
pub(in crate::machine) enum ModelReply {
    Plan {
        #[serde(default)]
        plan: Value,
    },
    /// A plan of one step.
    Call {
        name: Option<String>,
        #[serde(default)]
        call: Value,
    },
    Answer {
        text: Option<String>,
    },
    Decline {
        text: Option<String>,
    },
}

impl ModelReply {
    pub(in crate::machine) fn is_decline(reply: &Value) -> bool {
        matches!(Self::deserialize(reply), Ok(Self::Decline { .. }))
    }
}

/// A reply that has passed its checks.
pub(in crate::machine) enum Proposal {
    Plan(Box<Plan>),
    Answer(String),
    /// The model cannot serve the goal, for this reason.
    Decline(String),
}

/// Why a reply is not accepted. The text goes back to the model, so that it can correct itself.
pub(in crate::machine) enum ProposalError {
    /// The reply lacks a field, or its plan is faulty or not allowed.
    Invalid(String),
    /// The answer has numbers that are in neither the request nor a result.
    InventedNumbers(String),
}

impl ProposalError {
    pub(in crate::machine) fn into_message(self) -> String {
        match self {
            Self::Invalid(message) | Self::InventedNumbers(message) => message,
        }
    }
}

fn invalid<T>(why: &str) -> Result<T, ProposalError> {
    Err(ProposalError::Invalid(why.to_owned()))
}

fn require_text(text: Option<String>) -> Result<String, ProposalError> {
    match text {
        Some(text) if !text.trim().is_empty() => Ok(text),
        _ => invalid("it has no `text`"),
    }
}

impl GoalRound<'_> {
    /// The proposal in the result of this round's `propose` step. It is checked again, and may fail
    /// now if a pin has changed since it was accepted.
    pub(in crate::machine) fn accepted_proposal(&self) -> Result<Proposal, String> {
        let propose = self.state.frame(self.frame).runs[Goal::PROPOSE];
        let reply = self.state.results().result_of(self.state.run(propose));
        self.parse_proposal(reply)
            .map_err(ProposalError::into_message)
    }

    /// Reads and checks a reply that has passed the schema of proposals.
    pub(in crate::machine) fn parse_proposal(
        &self,
        reply: &Value,
    ) -> Result<Proposal, ProposalError> {
        let reply = ModelReply::deserialize(reply)
            .map_err(|error| ProposalError::Invalid(error.to_string()))?;
        match reply {
            ModelReply::Plan { plan } => self.compile_plan(plan),
            ModelReply::Call { name, call } => match name {
                Some(name) => self.compile_plan(json!({"steps": {name: call}})),
                None => invalid("the call has no `name`"),
            },
            ModelReply::Answer { .. } if self.goal.is_dry_run => {
                invalid("a plan is asked for, and not an answer")
            }
            ModelReply::Answer { text } => {
                let text = require_text(text)?;
                self.check_numbers_in_answer(&text)
                    .map_err(ProposalError::InventedNumbers)?;
                Ok(Proposal::Answer(text))
            }
            ModelReply::Decline { text } => require_text(text).map(Proposal::Decline),
        }
    }

    fn compile_plan(&self, document: Value) -> Result<Proposal, ProposalError> {
        if json::estimated_bytes(&document) > MAX_PLAN_BYTES {
            return invalid("the plan is too large");
        }
        let earlier_steps = self.state.goals().steps_completed_before(self.frame);
        let plan = Plan::compile_proposal(document, earlier_steps, &self.catalogue())
            .map_err(ProposalError::Invalid)?;
        self.check_numbers_in_plan(&plan.document)
            .map_err(ProposalError::Invalid)?;
        Ok(Proposal::Plan(Box::new(plan)))
    }
}
