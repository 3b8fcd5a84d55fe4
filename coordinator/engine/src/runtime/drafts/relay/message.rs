//! What nodes say to each other about drafts. A batch is a JSON list of messages.

use muster_base::TaskId;
use muster_ledger::{OutgoingBatch, OwnerId};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// Names one run of the protocol for one task. A listening node counts these up.
pub(super) type SubscriptionId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Message {
    pub task: TaskId,
    pub subscription: SubscriptionId,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    /// From a listener. Request 0 opens the subscription, and each later one renews it.
    Listen { request: u64 },
    /// From a listener that has no more subscribers.
    Stop,
    /// From the owner: a piece of an update. An *update* is a JSON list of all the changes that the
    /// listener lacked at one moment. A subscription's pieces are numbered from 0.
    Piece {
        number: u64,
        json: String,
        is_last: bool,
    },
    /// From the owner: its `pieces` so far have all that it knew when it got this request.
    CaughtUp { request: u64, pieces: u64 },
    /// From the owner: it does not know the subscription that was to be renewed.
    Unknown,
    /// From the owner: the task has ended.
    Ended,
}

/// The messages that a node has yet to post, by recipient.
#[derive(Default)]
pub(super) struct Outgoing(HashMap<OwnerId, Vec<Message>>);

impl Outgoing {
    pub(super) fn push(
        &mut self,
        recipient: OwnerId,
        task: TaskId,
        subscription: SubscriptionId,
        body: Body,
    ) {
        self.0.entry(recipient).or_default().push(Message {
            task,
            subscription,
            body,
        });
    }

    /// Empties it into one batch for each recipient.
    pub(super) fn take_batches(&mut self) -> Vec<OutgoingBatch> {
        let encode = |(recipient, messages): (OwnerId, Vec<Message>)| OutgoingBatch {
            recipient,
            tasks: messages
                .iter()
                .filter(|message| matches!(message.body, Body::Piece { .. }))
                .map(|message| message.task)
                .collect(),
            body: to_plain_json(&messages).into_bytes(),
        };
        self.0.drain().map(encode).collect()
    }
}

/// A batch that cannot be read counts as lost.
pub(super) fn decode_batch(body: &[u8]) -> Vec<Message> {
    serde_json::from_slice(body).unwrap_or_default()
}

/// No person reads this JSON, so it is spared the pass that makes it safe to print.
pub(super) fn to_plain_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("messages and changes have only string keys")
}
