//! A person's leave to send one exact message.

use crate::machine::event::ChildNo;
use crate::machine::{RunNo, Standing, State, StepPath};
use a2a_types::Part;
use jiff::Timestamp;
use muster_base::{AgentName, Caller, Digest, Moment, PinId, Role, TaskId, json_schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// Counts a task's approvals from 0. One that takes another's place has a number of its own.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct ApprovalNo(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\.a[0-9]{1,9}$"))]
pub struct ApprovalId(pub TaskId, pub ApprovalNo);

impl std::fmt::Display for ApprovalId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.a{}", self.0, self.1.0)
    }
}

impl std::str::FromStr for ApprovalId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.trim().split_once(".a").and_then(|(task, number)| {
            Some(Self(task.parse().ok()?, ApprovalNo(number.parse().ok()?)))
        });
        id.ok_or_else(|| {
            format!("`{text:.100}` is not an approval's id; `muster approvals list` shows them")
        })
    }
}

impl TryFrom<String> for ApprovalId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ApprovalId> for String {
    fn from(id: ApprovalId) -> Self {
        id.to_string()
    }
}

#[derive(Debug)]
pub struct Approval {
    pub child: ChildNo,
    pub role: Role,
    pub pin: PinId,
    pub skill: Option<String>,
    pub digest: Digest,
    /// `None` stands for the caller's parts.
    pub parts: Option<Arc<[Part]>>,
    pub evidence: Option<Arc<Value>>,
    pub requested: Moment,
    pub expires: Moment,
    pub standing: Standing,
    /// Who decided, when, and why.
    pub decision: Option<(Caller, Moment, Option<String>)>,
    /// Why it was superseded or canceled.
    pub detail: Option<String>,
    /// The attempts that were made on the strength of it.
    pub attempts: Vec<usize>,
}

/// What a child that needs approval has got so far.
#[derive(Debug, Default)]
pub(crate) struct Vetting {
    /// Those that are pending or granted, one for each role.
    pub approvals: Vec<ApprovalNo>,
    /// The roles that have ever been asked.
    pub asked: Vec<Role>,
    /// The run that rechecks for its next attempt, and how many have grown old before it.
    pub recheck: Option<RunNo>,
    pub stale: u32,
    /// A recheck whose result differed, and which this child's expressions see in place of the first run.
    pub basis: Option<RunNo>,
    /// Set if it was denied, or has expired.
    pub refusal: Option<Standing>,
}

/// A pending approval, as a task's caller is told of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Awaited {
    pub id: ApprovalId,
    #[serde(flatten)]
    pub place: StepPath,
    pub agent: AgentName,
    pub role: Role,
    #[schemars(with = "json_schemas::Time")]
    pub expires_at: Timestamp,
}

impl std::fmt::Display for Awaited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            id,
            place,
            agent,
            role,
            expires_at,
        } = self;
        write!(
            f,
            "{place} ({agent}) needs approval {id}, from a holder of the role `{role}`, by {expires_at:.0}"
        )
    }
}

impl State {
    pub fn approval(&self, number: ApprovalNo) -> &Approval {
        &self.approvals[number.0]
    }

    /// Oldest first.
    pub fn awaited(&self) -> impl Iterator<Item = Awaited> {
        self.pending.approvals.iter().map(|number| {
            let approval = self.approval(*number);
            let (child, id) = (self.child(approval.child), ApprovalId(self.id, *number));
            let (role, expires_at) = (approval.role.clone(), approval.expires.timestamp());
            Awaited {
                id,
                place: self.place_of(child),
                agent: child.agent.clone(),
                role,
                expires_at,
            }
        })
    }
}
