//! Muster's A2A extension: metadata that tells an agent how a message fits into a larger task.

use crate::{Error, Message, MessageId, TaskId, lenient};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The extension's URI, which is also its key in a message's metadata.
pub const COORDINATION_URI: &str = "urn:muster:coordination:v1";

/// What a coordinator puts under [`COORDINATION_URI`] in the metadata of each message that it
/// sends to an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
#[non_exhaustive]
pub struct Coordination {
    /// The task at the root of the tree of delegated tasks.
    pub root_task_id: Option<TaskId>,
    /// The task that sent this message.
    pub parent_task_id: Option<TaskId>,
    /// The parent's id for this piece of work.
    pub child_id: Option<String>,
    /// The number of this attempt, starting from 1.
    #[serde(deserialize_with = "lenient::count_or_zero")]
    pub attempt: u32,
    /// How many coordinators the work has passed through to reach the receiver.
    #[serde(deserialize_with = "lenient::count_or_zero")]
    pub depth: u32,
    /// When the parent stops waiting.
    #[serde(serialize_with = "lenient::write_time")]
    pub deadline: Option<Timestamp>,
    /// A key that is the same for every attempt at this piece of work, so that the receiver can
    /// detect repeats.
    pub idempotency_key: Option<String>,
    /// Set in a reply to the agent's question: the `messageId` of the status message that asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<MessageId>,
}

impl Coordination {
    /// Reads the extension's metadata from `message`. Returns `None` if it is absent, and an
    /// `InvalidParams` error if it is malformed.
    pub fn of(message: &Message) -> Result<Option<Self>, Error> {
        let Some(json) = message.metadata.get(COORDINATION_URI) else {
            return Ok(None);
        };
        Self::deserialize(json).map(Some).map_err(|error| {
            Error::invalid_field(&format!("message.metadata[\"{COORDINATION_URI}\"]"), error)
        })
    }
}
