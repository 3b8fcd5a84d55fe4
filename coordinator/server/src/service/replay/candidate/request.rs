//! What an operator asks of a replay against a candidate agent.

use crate::service::replay::walk::PastTasks;
use crate::service::{AddAgent, CardSource, ErrorCode, PlanChoice, ServiceError};
use jiff::Timestamp;
use muster_base::{AgentName, json_schemas};
use muster_engine::registry::{AgentCredentials, Pace, PinOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;

const DEFAULT_CONCURRENCY: NonZeroU32 = NonZeroU32::new(4).unwrap();
const MAX_CONCURRENCY: u32 = 64;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgentReplayRequest {
    /// Its steps say how answers are read and checked.
    pub plan: PlanChoice,
    #[serde(default)]
    pub tasks: PastTasks,
    pub candidate: CandidateAgent,
    /// The steps to send, such as `score` or `review.score`.
    pub steps: Vec<String>,
    /// An expression over `result`. Two answers are the same if its values are.
    pub by: Option<String>,
    /// Count only so many calls, those of the latest tasks first.
    pub max_calls: Option<NonZeroU32>,
    /// An estimate's `agreed`. No call is made without it.
    pub agreed: Option<AgreedCalls>,
}

/// What an estimate found. A replay does no more than this.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AgreedCalls {
    pub calls: u32,
    /// The digest of the candidate's card.
    pub digest: String,
    /// Tasks that settle after this are left out.
    #[schemars(with = "json_schemas::Time")]
    pub as_of: Timestamp,
}

/// An agent that is not registered. Its keys are those for adding one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CandidateAgent {
    /// The agent whose place it takes.
    pub name: AgentName,
    pub card: CardSource,
    #[serde(flatten)]
    pub options: PinOptions,
    #[serde(flatten)]
    pub credentials: AgentCredentials,
    #[serde(flatten)]
    pub pace: Pace,
    /// These are refused.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: a2a_types::Metadata,
}

impl CandidateAgent {
    /// Its own pace, or else that of the `registered` agent. It always limits the calls at once.
    pub(super) fn pace_beside(&self, registered: Option<&Pace>) -> Result<Pace, ServiceError> {
        let own = &self.pace;
        if own.max_concurrent.map_or(0, NonZeroU32::get) > MAX_CONCURRENCY {
            return Err(ErrorCode::Invalid.because(format!(
                "`--max-concurrent` is at most {MAX_CONCURRENCY} for a candidate"
            )));
        }
        let registered = registered.cloned().unwrap_or_default();
        let usual = registered.max_concurrent.unwrap_or(DEFAULT_CONCURRENCY);
        Ok(Pace {
            rate: own.rate.clone().or(registered.rate),
            max_concurrent: own.max_concurrent.or(Some(usual.min(DEFAULT_CONCURRENCY))),
        })
    }

    /// The request by which it would be added, so that it is pinned with the same guards.
    pub(super) fn into_addition(self) -> Result<AddAgent, ServiceError> {
        // Such a token is made out to the agent's name, so the pinned agent would accept it too.
        if self.credentials.assert_caller {
            return Err(ErrorCode::Invalid.because(
                "a candidate is never given a token that names a caller; leave out \
                 `--assert-caller`, and give it a credential of its own",
            ));
        }
        let options = &self.options;
        if options.dedupes || options.allow_compatible || options.approval_role.is_some() {
            return Err(ErrorCode::Invalid
                .because("a candidate takes no `dedupes`, `allowCompatible` or `approvalRole`"));
        }
        Ok(AddAgent {
            options: self.options,
            credentials: self.credentials,
            unknown: self.unknown,
            ..AddAgent::new(self.name, self.card)
        })
    }
}
