//! The relay: a table through which nodes pass each other batches of drafts. A batch is opaque here.
//!
//! The table is unlogged and no post waits for the disk. So a batch may be lost, or be read twice,
//! and the engine's protocol recovers from both.
//!
//! # Who calls what
//!
//! While a node has drafts in use, it repeats two steps:
//!
//! 1. [`PostgresStore::read_relay`] gives the batches that wait for it.
//! 2. [`PostgresStore::post_to_relay`] deletes those, and posts the node's own.
//!
//! # What must hold
//!
//! - A node that freezes holds no lock. That is why reading does not delete: the database cannot
//!   commit a statement until the node has taken its rows, and those may be large.
//! - One node's batches are read in the order in which it posted them.
//! - An erasure deletes every batch that has content of its task, and no such batch is posted later.
//! - Evicting a node deletes the batches to it and from it.
//! - A batch that is not read in [`MAX_BATCH_AGE`] is deleted by its sender's next post. So a node
//!   goes on posting, even nothing, until none of its batches wait.

#[cfg(test)]
mod tests;

use super::PostgresStore;
use super::connection::params;
use crate::{LedgerResult, OwnerId};
use muster_base::TaskId;
use std::collections::HashMap;
use std::time::Duration;
use tokio_postgres::Row;

const MAX_BATCH_AGE: Duration = Duration::from_secs(5);
/// A read ends with the batch that brings it to this size.
const MAX_READ_BYTES: i64 = 4 << 20;

pub struct OutgoingBatch {
    pub recipient: OwnerId,
    /// The tasks whose content is in the body.
    pub tasks: Vec<TaskId>,
    pub body: Vec<u8>,
}

pub struct IncomingBatch {
    pub id: BatchId,
    pub sender: OwnerId,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct BatchId(i64);

/// Where a task's drafts are to be had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TaskLocation {
    Node(OwnerId),
    /// The task is parked, orphaned or set aside.
    Unowned,
    Settled,
}

impl PostgresStore {
    /// The oldest batches for this node. They are given again until a post names them as handled.
    pub async fn read_relay(&self) -> LedgerResult<Vec<IncomingBatch>> {
        let sql = "SELECT * FROM muster.read_relay($1, $2)";
        let rows = self
            .query(sql, params![self.node_id(), MAX_READ_BYTES])
            .await?;
        let decode = |row: &Row| IncomingBatch {
            id: BatchId(row.get(0)),
            sender: OwnerId(row.get(1)),
            body: row.get(2),
        };
        Ok(rows.iter().map(decode).collect())
    }

    /// Deletes the `handled` batches, and posts `batches`, which must each have another recipient.
    /// A batch for a node that has gone, or with content of an erased task, is dropped.
    ///
    /// Returns how many bytes of this node's batches now wait for each recipient.
    pub async fn post_to_relay(
        &self,
        handled: &[BatchId],
        batches: &[OutgoingBatch],
    ) -> LedgerResult<HashMap<OwnerId, usize>> {
        let handled: Vec<i64> = handled.iter().map(|id| id.0).collect();
        let recipients: Vec<i64> = batches.iter().map(|batch| batch.recipient.0).collect();
        let bodies: Vec<&[u8]> = batches.iter().map(|batch| &batch.body[..]).collect();
        let mut task_recipients = Vec::new();
        let mut task_ids = Vec::new();
        for batch in batches {
            for task in &batch.tasks {
                task_recipients.push(batch.recipient.0);
                task_ids.push(task.0);
            }
        }
        let sql = "SELECT * FROM muster.post_relay($1, $2, $3 * interval '1 ms', $4, $5, $6, $7)";
        let rows = self
            .query(
                sql,
                params![
                    self.node_id(),
                    handled,
                    MAX_BATCH_AGE.as_millis() as i64,
                    recipients,
                    bodies,
                    task_recipients,
                    task_ids,
                ],
            )
            .await?;
        let decode = |row: &Row| (OwnerId(row.get(0)), row.get::<_, i64>(1) as usize);
        Ok(rows.iter().map(decode).collect())
    }

    /// A task that does not exist is left out.
    pub async fn locate_tasks(
        &self,
        tasks: &[TaskId],
    ) -> LedgerResult<Vec<(TaskId, TaskLocation)>> {
        let ids: Vec<_> = tasks.iter().map(|task| task.0).collect();
        let sql = "SELECT id, owner FROM muster.chains WHERE id = ANY ($1)";
        let rows = self.query(sql, params![ids]).await?;
        let decode = |row: &Row| {
            let location = match row.get::<_, Option<i64>>(1).map(OwnerId) {
                None => TaskLocation::Settled,
                Some(owner) if owner.is_reserved() => TaskLocation::Unowned,
                Some(owner) => TaskLocation::Node(owner),
            };
            (TaskId(row.get(0)), location)
        };
        Ok(rows.iter().map(decode).collect())
    }
}
