//! The append-only store: one hash chain for each task, and one for the registry. It knows no event's meaning.
//!
//! What a store promises:
//!
//! - An [`Append`] is atomic, and is on disk when it returns.
//! - It is refused unless the chain still has the length and the epoch that its writer knew.
//! - One dedupe key belongs to one chain.
//! - One append's refusal does not fail another's.
//! - After any other error, the append may or may not have happened.

#![allow(missing_docs, reason = "only Muster's own crates use this one")]

mod batch;
mod chain;
mod erasure;
mod format;
mod lease;
mod postgres;
mod sqlite;
mod store;
#[cfg(test)]
mod tests;
mod transfer;
mod verify;
mod webhook;

pub use chain::{ChainId, Draft, Head, Payload, Record};
pub use erasure::Erasure;
pub(crate) use lease::Lease;
pub use lease::{Allotment, Bid, Tenure};
pub use postgres::Database;
pub use sqlite::Sqlite;
pub use store::Ledger;
pub use verify::{Fault, Sealed, Verification, Walk};
pub use webhook::{Delivered, Delivery, DueWebhook, Webhook, WebhookKey};

use muster_base::{Digest, Moment};
use uuid::Uuid;

/// A page of records ends after so many, or with the one that takes it past this size.
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 1 << 20;
/// How often the store is asked after a task that another process owns.
const FOLLOWER_POLL: std::time::Duration = std::time::Duration::from_millis(100);

#[derive(Clone, Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("another process has written to this chain")]
    Fenced,
    #[error("this message has made a task already")]
    Duplicate(ChainId, Digest),
    #[error("{0}")]
    Store(String),
}

/// A process that may own tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnerId(i64);

impl OwnerId {
    /// The owner of a parked task. It is never alive, so anyone may claim the task.
    pub const NOBODY: Self = Self(0);
    /// The owner of a task whose last one has left, or has been given up.
    const GONE: Self = Self(1);
    /// The owner of a damaged task. It is never alive either, but no poll looks for its tasks.
    pub const ASIDE: Self = Self(-1);

    fn random() -> Self {
        Self((Uuid::new_v4().as_u64_pair().1 >> 1) as i64)
    }
}

/// Who has a chain after an append.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Mine,
    /// Nobody, until this time or a letter.
    Parked(Moment),
    /// Whoever takes it next, which should be soon.
    HandedOver,
    /// It needs no owner.
    Released,
}

impl Hold {
    fn owner(self, me: OwnerId) -> Option<OwnerId> {
        match self {
            Self::Mine => Some(me),
            Self::Parked(_) => Some(OwnerId::NOBODY),
            Self::HandedOver => Some(OwnerId::GONE),
            Self::Released => None,
        }
    }

    /// The owner, and when to wake.
    fn columns(self, me: OwnerId) -> (Option<i64>, Option<i64>) {
        (
            self.owner(me).map(|owner| owner.0),
            if let Self::Parked(wake) = self {
                Some(wake.0)
            } else {
                None
            },
        )
    }
}

#[derive(Clone, Copy)]
pub struct Parked {
    pub chain: ChainId,
    place: Cursor,
}

/// Where a chain stood when it was last read or written. Appends go on from here.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub chain: ChainId,
    pub head: Head,
    pub epoch: u32,
    /// `None` once a task has settled, and for the registry.
    pub owner: Option<OwnerId>,
    /// Its payloads are gone, and its last record says so.
    pub erased: bool,
    row: RowRef,
}

/// The store's own handle on a chain.
#[derive(Clone, Copy, Debug, Default)]
struct RowRef {
    key: i64,
    kind: Option<i64>,
}

#[derive(Clone)]
pub enum Target {
    New(ChainId, Listing, Option<Box<Webhook>>),
    After(Position),
}

/// What a task is found and filtered by. All of it can be rebuilt from the events.
#[derive(Clone)]
pub struct Listing {
    pub caller: String,
    pub plan: String,
    /// `None` if the task's own id serves as its context.
    pub context: Option<String>,
    pub dedupe: Option<Dedupe>,
}

#[derive(Clone, Copy)]
pub struct Dedupe {
    /// Of the caller and its `messageId`.
    pub key: [u8; 16],
    /// Of what was asked.
    pub content: Digest,
}

#[derive(Clone)]
pub struct Append {
    pub target: Target,
    pub drafts: Vec<Draft>,
    pub epoch: u32,
    pub hold: Hold,
    pub status: Option<Status>,
    /// Letters that these events answer, which leave the inbox in the same transaction.
    pub consumed: Vec<LetterId>,
    pub marks: Vec<Mark>,
    /// How long the task has worked since its last commit, which says how long a wait it would not feel.
    pub since_last: Option<std::time::Duration>,
}

/// What another process may leave for this one to see to.
#[derive(Clone, Copy)]
pub enum Sign {
    /// A letter for one of its tasks, or a registry that has another length than this.
    Mail {
        registry: u32,
    },
    Orphan,
    DueWebhook,
    /// A parked task that has a letter, or whose time has come.
    Stirring,
}

/// How a task stands, for lists. All of it can be rebuilt from the events.
#[derive(Clone, Default)]
pub struct Status {
    pub state: &'static str,
    pub updated: Moment,
    /// Bits that it can be found by.
    pub needs: u8,
    pub spent: Option<String>,
}

impl Append {
    /// `updated`, `needs` and `spent`, as both stores keep them.
    fn columns(&self) -> (Option<i64>, Option<u8>, Option<&str>) {
        let Some(Status {
            updated,
            needs,
            spent,
            ..
        }) = &self.status
        else {
            return Default::default();
        };
        (
            Some(updated.0),
            Some(*needs).filter(|needs| *needs != 0),
            spent.as_deref(),
        )
    }
    /// One that adds nothing, and sets no status.
    pub fn bare(target: Target, epoch: u32, hold: Hold) -> Self {
        let (drafts, consumed, marks) = Default::default();
        Self {
            target,
            drafts,
            epoch,
            hold,
            status: None,
            consumed,
            marks,
            since_last: None,
        }
    }
}

/// Gives a chain a numbered mark that it can be found by, or with no label takes that away.
#[derive(Clone)]
pub struct Mark {
    pub number: u32,
    pub label: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LetterId(i64);

/// Something for a task's owner, from a process that is not.
pub struct Letter {
    pub id: LetterId,
    pub to: Position,
    pub body: String,
}

#[derive(Clone, Default)]
pub struct Filter {
    pub caller: Option<String>,
    pub plan: Option<String>,
    pub context: Option<String>,
    pub state: Option<String>,
    pub updated_since: Option<Moment>,
    /// Only those that have one of these bits.
    pub needs: Option<u8>,
    pub oldest_first: bool,
    /// The page's total is then 0.
    pub uncounted: bool,
}

impl Filter {
    /// The place before the first row, and the comparison and the order that lead on from a place.
    fn direction(&self) -> (Cursor, &'static str, &'static str) {
        if self.oldest_first {
            (Cursor(i64::MIN, 0), ">", "ASC")
        } else {
            (Cursor(i64::MAX, 0), "<", "DESC")
        }
    }

    /// The task whose own id would serve as the context.
    fn context_as_id(&self) -> Option<Uuid> {
        self.context.as_ref().and_then(|context| {
            context
                .parse::<Uuid>()
                .ok()
                .filter(|id| id.to_string() == *context)
        })
    }
}

/// A place in the list of tasks, which runs from the most recently updated.
#[derive(Clone, Copy)]
pub struct Cursor(i64, i64);

impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Cursor {
    /// Where the tasks begin that were last updated before this time.
    pub fn before(time: Moment) -> Self {
        Self(time.0, 0)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (updated, key) = text.split_once('.')?;
        Some(Self(updated.parse().ok()?, key.parse().ok()?))
    }
}

pub struct Listed {
    pub chain: ChainId,
    pub caller: String,
    pub plan: String,
    pub context: Option<String>,
    pub state: String,
    pub updated: Moment,
    pub settled: bool,
    pub needs: u8,
    pub spent: Option<String>,
    pub length: u32,
    pub place: Cursor,
}

pub struct Page {
    pub tasks: Vec<Listed>,
    pub next: Option<Cursor>,
    pub total: u32,
}

impl Page {
    /// A row beyond `size` shows that there is more.
    fn of(mut rows: Vec<Listed>, size: u32, total: u32) -> Self {
        let has_more = rows.len() > size as usize;
        rows.truncate(size as usize);
        let next = rows.last().filter(|_| has_more).map(|last| last.place);
        Self {
            tasks: rows,
            next,
            total,
        }
    }
}
