//! Muster's extension: what a parent tells each child about its place in the work.

use crate::{Error, Message, MessageId, TaskId, lenient};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Names the extension, and is its key in metadata.
pub const COORDINATION_URI: &str = "urn:muster:coordination:v1";

/// The block under [`COORDINATION_URI`] in the metadata of a message to a child.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
#[non_exhaustive]
pub struct Coordination {
    /// The task at the top of the tree.
    pub root_task_id: Option<TaskId>,
    /// The task that sent this message.
    pub parent_task_id: Option<TaskId>,
    /// The parent's name for this piece of work.
    pub child_id: Option<String>,
    /// Which try this is, from 1.
    #[serde(deserialize_with = "lenient::count_or_zero")]
    pub attempt: u32,
    /// How many coordinators stand above the receiver.
    #[serde(deserialize_with = "lenient::count_or_zero")]
    pub depth: u32,
    /// When the parent stops waiting.
    #[serde(serialize_with = "lenient::write_time")]
    pub deadline: Option<Timestamp>,
    /// The same for every attempt at this piece of work.
    pub idempotency_key: Option<String>,
    /// In a reply: the `messageId` of the status message that it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<MessageId>,
}

impl Coordination {
    /// The block that `message` carries, if any.
    pub fn of(message: &Message) -> Result<Option<Self>, Error> {
        let block = message
            .metadata
            .get(COORDINATION_URI)
            .map(Self::deserialize)
            .transpose();
        block.map_err(|error| {
            Error::invalid_field(&format!("message.metadata[\"{COORDINATION_URI}\"]"), error)
        })
    }
}
