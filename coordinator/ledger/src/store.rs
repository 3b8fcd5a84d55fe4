//! The ledger as its users see it, whichever store keeps it.

use crate::batch::Linked;
use crate::postgres::{Database, Postgres};
use crate::sqlite::Sqlite;
use crate::{
    Append, ChainId, Cursor, Delivered, Delivery, DueWebhook, Erasure, Fault, Filter, Head, Hold,
    Lease, LedgerError, Letter, OwnerId, Page, Parked, Position, Record, Sealed, Sign, Target,
    Webhook, WebhookKey,
};
use muster_base::{Digest, Moment};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub struct Ledger {
    store: Store,
    pub lease: Arc<Lease>,
}

enum Store {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

/// Declares what both stores do. PostgreSQL's futures are boxed, so that SQLite's callers do not carry their size.
macro_rules! in_both_stores {
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {
        impl Ledger {
            $($(#[$doc])* $visibility async fn $name(&self, $($argument: $kind),*) -> Result<$output, LedgerError> {
                match &self.store {
                    Store::Sqlite(store) => store.$name($($argument),*).await,
                    Store::Postgres(store) => Box::pin(store.$name($($argument),*)).await,
                }
            })*
        }
    };
}

in_both_stores! {
    fn write(write: Linked) -> crate::RowRef;

    pub fn position(chain: ChainId) -> Option<Position>;
    /// The next page of all chains, oldest first. The registry's is the very first.
    pub fn chains_after(last: Option<Position>) -> Vec<Position>;
    /// The next page of a chain's records after number `after`, as far as `of`. It is empty when there are no more.
    pub fn records(of: Position, after: u32) -> Vec<Record>;
    /// Where the chain stands, and the next page of its records, in one read.
    pub fn news(chain: ChainId, after: u32) -> Option<(Position, Vec<Record>)>;
    /// Waits until it is worth looking at a chain again that another process owns.
    pub fn wait_past(position: Position) -> ();
    /// The task that a dedupe key made, and the digest of what it was asked.
    pub fn deduped(key: [u8; 16]) -> Option<(ChainId, Digest)>;
    /// How many tasks are in each state, of one caller's or of all.
    pub fn tally(caller: Option<String>) -> Vec<(String, u32)>;
    /// How many tasks have each set of needs.
    pub fn needy() -> Vec<(u8, u32)>;
    pub fn list(filter: Filter, after: Option<Cursor>, size: u32) -> Page;

    pub fn unsettled() -> Vec<Position>;
    /// The unsettled tasks whose owners are gone.
    pub fn orphans() -> Vec<ChainId>;
    /// A page of the parked tasks that are due by `now`, and come after `last`, in the order in which they are due.
    pub fn parked(now: Moment, last: Option<Parked>, most: u32) -> Vec<Parked>;
    /// Takes a task out of every poll, and gives it these needs alone. False if it has had another owner since.
    pub fn set_aside(at: Position, needs: u8) -> bool;
    /// Makes orphans of all tasks that are set aside.
    pub fn take_back_set_aside() -> ();
    /// Leaves a letter for the chain's owner. One for a settled task is dropped.
    pub fn post(to: Position, body: String) -> ();
    /// The letters for one chain, oldest first.
    pub fn letters_to(to: Position) -> Vec<Letter>;
    /// The letters for this owner's chains, oldest first.
    pub fn letters(owner: OwnerId) -> Vec<Letter>;
    /// All letters, whoever they are for.
    pub fn inbox() -> Vec<Letter>;

    /// Adds a webhook, or replaces the one with its id. False if the task has `most` others.
    pub fn put_webhook(to: Position, webhook: Webhook, most: usize) -> bool;
    pub fn delete_webhook(of: Position, id: String) -> ();
    /// What may be shown of each.
    pub fn webhooks(of: Position) -> Vec<String>;
    /// Those that have been due the longest, and that no other node is seeing to, except those of some callers.
    pub fn due_webhooks(now: Moment, most: usize, except: &[String]) -> Vec<DueWebhook>;
    /// `None` if it has been deleted, is not due, or is another node's.
    pub fn delivery(key: WebhookKey, now: Moment) -> Option<Delivery>;
    /// It counts only if the webhook is still the one that `secret` was read from.
    pub fn note_delivery(key: WebhookKey, secret: &str, what: Delivered) -> ();

    /// A page of the chains that have a mark, oldest first. With `labels`, only those that have one of them.
    pub fn marked(labels: Option<Vec<String>>, after: Option<ChainId>) -> Vec<ChainId>;
    /// Some of the marks that nobody has been told of.
    pub fn untold() -> Vec<(ChainId, u32)>;
    pub fn note_told(chain: ChainId, number: u32) -> ();

    /// Some of the settled tasks that ended before this time, and have not been erased.
    pub fn older_than(time: Moment, most: u32) -> Vec<Position>;
    pub fn hold_against(sealed: Vec<Sealed>) -> Vec<Fault>;
    /// For each chain that has records beyond its length, or only a key because its row is gone: the first such record.
    pub(super) fn strays(most: usize) -> Vec<(Result<ChainId, i64>, u32)>;
}

impl Ledger {
    /// Opens the SQLite ledger in `directory`, creating it if need be.
    pub fn open(directory: &Path) -> Result<Self, LedgerError> {
        Sqlite::open(directory).map(Self::of)
    }

    pub(super) fn of(store: Sqlite) -> Self {
        Self {
            lease: Lease::new(store.me(), None).into(),
            store: Store::Sqlite(store),
        }
    }

    /// Becomes a node of the cluster on this database, creating its schema if need be.
    pub async fn join(database: &Database) -> Result<Self, LedgerError> {
        let (store, lease) = Postgres::open(database).await?;
        Ok(Self {
            store: Store::Postgres(store),
            lease,
        })
    }

    /// For what only a cluster needs.
    pub fn cluster(&self) -> Option<&Postgres> {
        if let Store::Postgres(store) = &self.store {
            Some(store)
        } else {
            None
        }
    }

    /// A node lets go of its tasks, and commits no more, but can still read. SQLite's owner does so when it is dropped.
    pub async fn leave(&self) {
        if let Some(store) = self.cluster() {
            self.lease.tenure().ended.cancel();
            store.leave().await;
        }
    }

    pub fn is_alive(&self, owner: OwnerId) -> bool {
        match &self.store {
            Store::Sqlite(store) => store.is_alive(owner),
            // A node that is given up loses its tasks in the same transaction.
            Store::Postgres(_) => {
                ![OwnerId::NOBODY, OwnerId::GONE, OwnerId::ASIDE].contains(&owner)
            }
        }
    }

    /// Waits until it is worth looking for this again. SQLite is cheap to ask, so there that is simply after `pause`.
    pub async fn wait_for(&self, sign: Sign, pause: Duration) {
        match &self.store {
            Store::Sqlite(_) => tokio::time::sleep(pause).await,
            Store::Postgres(store) => store.wait_for(sign).await,
        }
    }

    /// It fails if the database is lost.
    pub async fn append(&self, append: Append) -> Result<Position, LedgerError> {
        self.lease
            .unless_lost(self.link(self.lease.me(), append, false))
            .await?
    }

    /// It waits out a lost database, for as long as the owner's tenure lasts.
    pub fn append_as(
        &self,
        owner: OwnerId,
        append: Append,
    ) -> impl Future<Output = Result<Position, LedgerError>> {
        self.link(owner, append, false)
    }

    /// For a settled task.
    pub async fn erase(
        &self,
        of: Position,
        erasure: &Erasure,
        at: Moment,
    ) -> Result<(), LedgerError> {
        // With no status, the chain leaves every list.
        let append = Append {
            drafts: vec![erasure.draft(at)],
            ..Append::bare(Target::After(of), of.epoch, Hold::Released)
        };
        self.lease
            .unless_lost(self.link(self.lease.me(), append, true))
            .await?
            .map(drop)
    }

    /// Empties SQLite's log, which holds earlier versions of pages. False if a long read was in the way.
    pub async fn forget_old_pages(&self) -> Result<bool, LedgerError> {
        if let Store::Sqlite(store) = &self.store {
            store.forget_old_pages().await
        } else {
            Ok(true)
        }
    }

    /// Gives back the room of SQLite's log after a long read has made it grow. It runs until it is dropped.
    pub async fn keep_log_short(self: Arc<Self>) {
        if let Store::Sqlite(store) = &self.store {
            store.keep_log_short().await;
        }
    }

    async fn link(
        &self,
        by: OwnerId,
        mut append: Append,
        erases: bool,
    ) -> Result<Position, LedgerError> {
        let (chain, mut head) = match &append.target {
            Target::New(chain, ..) => (*chain, Head::default()),
            Target::After(position) => (position.chain, position.head),
        };
        let records = append
            .drafts
            .drain(..)
            .map(|draft| head.link(chain, draft))
            .collect();
        let (epoch, owner) = (append.epoch, append.hold.owner(by));
        let row = self
            .write(Linked {
                append,
                records,
                head,
                by,
                erases,
            })
            .await?;
        Ok(Position {
            chain,
            head,
            epoch,
            owner,
            erased: erases,
            row,
        })
    }
}
