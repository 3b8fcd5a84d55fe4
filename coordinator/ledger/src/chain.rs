//! The hash chain.

use muster_base::{Digest, Moment, TaskId};
use schemars::JsonSchema;
use std::fmt;
use uuid::Uuid;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct ChainId(pub(super) Uuid);

impl TryFrom<String> for ChainId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "registry" {
            Ok(Self::REGISTRY)
        } else {
            text.parse::<TaskId>().map(Self::from)
        }
    }
}

impl From<ChainId> for String {
    fn from(chain: ChainId) -> Self {
        chain.to_string()
    }
}

impl ChainId {
    pub const REGISTRY: Self = Self(Uuid::nil());

    pub fn task(self) -> Option<TaskId> {
        (self != Self::REGISTRY).then_some(TaskId(self.0))
    }
}

impl From<TaskId> for ChainId {
    fn from(task: TaskId) -> Self {
        Self(task.0)
    }
}

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task() {
            Some(task) => task.fmt(f),
            None => f.write_str("registry"),
        }
    }
}

/// A record on its way into a chain.
#[derive(Clone)]
pub struct Draft {
    pub at: Moment,
    pub body: String,
    pub payload: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// From 1.
    pub seq: u32,
    pub at: Moment,
    pub body: String,
    /// The payload enters the chain only by this, so it can be taken away and the chain still holds.
    pub digest: Option<Digest>,
    pub payload: Option<Payload>,
    pub hash: Digest,
}

#[derive(Clone, Debug)]
pub struct Payload {
    /// Keeps a short payload from being guessed from its digest.
    pub salt: Vec<u8>,
    pub content: String,
}

impl Record {
    pub fn size(&self) -> usize {
        self.body.len()
            + self
                .payload
                .as_ref()
                .map_or(0, |payload| payload.content.len())
    }
}

impl Payload {
    fn digest(&self) -> Digest {
        Digest::of_fields(&[&self.salt, self.content.as_bytes()])
    }
}

/// The end of a chain.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Head {
    pub length: u32,
    pub hash: Digest,
}

impl Head {
    fn next_hash(&self, chain: ChainId, at: Moment, body: &str, digest: Option<Digest>) -> Digest {
        let seq = u64::from(self.length + 1).to_be_bytes();
        let digest = digest.as_ref().map_or(&[][..], |digest| &digest.0);
        Digest::of_fields(&[
            &self.hash.0,
            chain.0.as_bytes(),
            &seq,
            &at.0.to_be_bytes(),
            body.as_bytes(),
            digest,
        ])
    }

    pub(super) fn link(&mut self, chain: ChainId, draft: Draft) -> Record {
        let payload = draft.payload.map(|content| Payload {
            salt: Uuid::new_v4().into(),
            content,
        });
        let digest = payload.as_ref().map(Payload::digest);
        *self = Self {
            length: self.length + 1,
            hash: self.next_hash(chain, draft.at, &draft.body, digest),
        };
        Record {
            seq: self.length,
            at: draft.at,
            body: draft.body,
            digest,
            payload,
            hash: self.hash,
        }
    }

    /// Moves on to `record`, or says why it does not belong next.
    pub fn follow(&mut self, chain: ChainId, record: &Record) -> Result<(), &'static str> {
        let mut next = *self;
        next.follow_even_if_bare(chain, record)?;
        if record.digest.is_some() && record.payload.is_none() {
            return Err("the record's payload is missing");
        }
        *self = next;
        Ok(())
    }

    /// The same, for a chain that may have been erased.
    pub fn follow_even_if_bare(
        &mut self,
        chain: ChainId,
        record: &Record,
    ) -> Result<(), &'static str> {
        if record.seq != self.length + 1 {
            return Err("the record is missing, or another stands in its place");
        }
        if record.hash != self.next_hash(chain, record.at, &record.body, record.digest) {
            return Err("the record does not match its hash, so it was altered");
        }
        match (record.digest, record.payload.as_ref().map(Payload::digest)) {
            (linked, found @ Some(_)) if linked != found => {
                return Err("the record's payload does not match its digest, so it was altered");
            }
            _ => {
                *self = Self {
                    length: record.seq,
                    hash: record.hash,
                }
            }
        }
        Ok(())
    }
}
