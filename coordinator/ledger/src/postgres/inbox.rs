//! The queries of the [inbox](crate::inbox). `muster.answer_inboxes`, in `format2.sql`, deletes its
//! entries.

use super::PostgresStore;
use super::connection::params;
use super::read::{AFTER_POSITION, POSITION_COLUMNS, decode_position, text_at};
use crate::{ChainPosition, InboxEntry, InboxEntryId, LedgerResult, OwnerId};
use tokio_postgres::Row;

/// Decodes a position's columns, followed by an entry's id and body.
fn decode_entry(row: &Row) -> InboxEntry {
    InboxEntry {
        id: InboxEntryId(row.get(AFTER_POSITION)),
        to: decode_position(row),
        body: text_at(row, AFTER_POSITION + 1).unwrap_or_default(),
    }
}

impl PostgresStore {
    pub(crate) async fn post_to_inbox(
        &self,
        task: ChainPosition,
        body: String,
    ) -> LedgerResult<bool> {
        // `FOR SHARE` waits for a commit that is settling the task. Without it, the entry could
        // arrive just after that commit had found the inbox empty, and stay there for ever.
        let sql = "INSERT INTO muster.inbox (chain, body) \
                   SELECT key, $2 FROM muster.chains WHERE key = $1 AND owner IS NOT NULL \
                   FOR SHARE RETURNING id";
        let stored = self
            .query(sql, params![task.row.key, body.as_bytes()])
            .await?;
        Ok(!stored.is_empty())
    }

    pub(crate) async fn inbox_of_chain(
        &self,
        task: ChainPosition,
    ) -> LedgerResult<Vec<InboxEntry>> {
        let sql = "SELECT id, body FROM muster.inbox WHERE chain = $1 ORDER BY id";
        let rows = self.query(sql, params![task.row.key]).await?;
        let decode = |row: &Row| InboxEntry {
            id: InboxEntryId(row.get(0)),
            to: task,
            body: text_at(row, 1).unwrap_or_default(),
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn inbox_of_owner(&self, owner: OwnerId) -> LedgerResult<Vec<InboxEntry>> {
        // `LIMIT 1` makes the planner start from the inbox, which is nearly empty, whatever its
        // statistics say.
        let sql = format!(
            "SELECT {POSITION_COLUMNS}, inbox.id, body FROM muster.inbox, \
             LATERAL (SELECT * FROM muster.chains WHERE key = chain LIMIT 1) AS chains \
             WHERE owner = $1 ORDER BY inbox.id"
        );
        let rows = self.query(&sql, params![owner.0]).await?;
        Ok(rows.iter().map(decode_entry).collect())
    }

    pub(crate) async fn inbox(&self) -> LedgerResult<Vec<InboxEntry>> {
        let sql = format!(
            "SELECT {POSITION_COLUMNS}, inbox.id, body \
             FROM muster.inbox JOIN muster.chains ON key = chain"
        );
        let rows = self.query(&sql, &[]).await?;
        Ok(rows.iter().map(decode_entry).collect())
    }
}
