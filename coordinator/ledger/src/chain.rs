//! Records, and the hash chain that links them.
//!
//! Each record's hash covers the hash before it, so altering one record breaks all that follow. A
//! payload enters the hash only by its digest, so it can be erased and the chain still verifies.
//! `docs/storage.md` has the formulas, which are part of the stored format.

use muster_base::{Digest, Moment, TaskId};
use schemars::JsonSchema;
use std::fmt;
use uuid::Uuid;

pub(crate) const MISSING_PAYLOAD: &str = "the record's payload is missing";

// A task's id, or the nil UUID for the registry. (A doc comment would enter the API's schema.)
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct ChainId(pub(crate) Uuid);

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

    /// `None` for the registry's chain.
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

/// A record before it has been numbered and hashed.
#[derive(Clone)]
pub struct NewRecord {
    pub at: Moment,
    /// The part that is kept for ever, so it must hold no text from a caller or an agent.
    pub body: String,
    /// The part that an erasure removes.
    pub payload: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// The record's number in its chain, from 1.
    pub seq: u32,
    pub at: Moment,
    pub body: String,
    /// The payload's digest, which stays after an erasure. `None` if there never was a payload.
    pub digest: Option<Digest>,
    /// `None` if there never was one, or if it has been erased.
    pub payload: Option<SaltedPayload>,
    pub hash: Digest,
}

impl Record {
    /// The size of the body and the payload, in bytes.
    pub fn size(&self) -> usize {
        let payload = self.payload.as_ref();
        self.body.len() + payload.map_or(0, |payload| payload.content.len())
    }
}

#[derive(Clone, Debug)]
pub struct SaltedPayload {
    /// Random bytes, which keep a short payload from being guessed from its digest.
    pub salt: Vec<u8>,
    pub content: String,
}

impl SaltedPayload {
    fn with_random_salt(content: String) -> Self {
        Self {
            salt: Uuid::new_v4().into(),
            content,
        }
    }

    fn digest(&self) -> Digest {
        Digest::of_fields(&[&self.salt, self.content.as_bytes()])
    }
}

/// The end of a chain. The default is the head of an empty chain.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Head {
    /// How many records the chain has.
    pub length: u32,
    /// The hash of the last record.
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

    /// Makes `new` the chain's next record, and advances the head to it.
    pub(crate) fn push(&mut self, chain: ChainId, new: NewRecord) -> Record {
        let payload = new.payload.map(SaltedPayload::with_random_salt);
        let digest = payload.as_ref().map(SaltedPayload::digest);
        *self = Self {
            length: self.length + 1,
            hash: self.next_hash(chain, new.at, &new.body, digest),
        };
        Record {
            seq: self.length,
            at: new.at,
            body: new.body,
            digest,
            payload,
            hash: self.hash,
        }
    }

    /// Checks that a stored record comes next and is intact, and advances the head to it. An error
    /// says what is wrong with the record, and leaves the head as it was.
    pub fn advance(&mut self, chain: ChainId, record: &Record) -> Result<(), &'static str> {
        let mut next = *self;
        next.advance_allowing_erased(chain, record)?;
        if record.digest.is_some() && record.payload.is_none() {
            return Err(MISSING_PAYLOAD);
        }
        *self = next;
        Ok(())
    }

    /// Like [`Self::advance`], but accepts a record whose payload is gone, as in an erased chain.
    pub fn advance_allowing_erased(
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
        if let Some(payload) = &record.payload
            && record.digest != Some(payload.digest())
        {
            return Err("the record's payload does not match its digest, so it was altered");
        }
        *self = Self {
            length: record.seq,
            hash: record.hash,
        };
        Ok(())
    }
}
