//! The queries of the [outbox](crate::webhook).
//!
//! Only one node at a time delivers to a webhook, which keeps its events in order. The SQL calls
//! that node its `courier`. Another node can claim the webhook once the courier has been evicted.

use super::PostgresStore;
use super::change::WebhookRow;
use super::connection::params;
use super::read::{chain_id_at, text_at, u32_at};
use crate::{
    ChainPosition, DeliveryOutcome, DueWebhook, LedgerResult, Webhook, WebhookKey, WebhookProgress,
};
use muster_base::{Moment, to_json};
use tokio_postgres::Row;

/// Holds for a webhook whose courier is this node, which is `$1`, or is no longer in the cluster.
const IS_CLAIMABLE: &str =
    "NOT EXISTS (SELECT FROM muster.nodes WHERE nodes.id = courier AND nodes.id <> $1)";

impl PostgresStore {
    pub(crate) async fn put_webhook(
        &self,
        task: ChainPosition,
        webhook: Webhook,
        limit: usize,
    ) -> LedgerResult<bool> {
        let sql = "SELECT muster.put_webhook($1, $2, \
                   json_populate_record(NULL::muster.webhooks, $3::json), $4)";
        let me = self.node_id();
        let json = to_json(&WebhookRow::new(&webhook));
        let rows = self
            .query(sql, params![me, task.row.key, json.as_str(), limit as i64])
            .await?;
        Ok(rows[0].get(0))
    }

    pub(crate) async fn delete_webhook(&self, task: ChainPosition, id: String) -> LedgerResult<()> {
        let sql = "DELETE FROM muster.webhooks WHERE chain = $1 AND id = $2";
        self.query(sql, params![task.row.key, id.as_bytes()])
            .await?;
        Ok(())
    }

    pub(crate) async fn webhooks(&self, task: ChainPosition) -> LedgerResult<Vec<String>> {
        let sql = "SELECT shown FROM muster.webhooks WHERE chain = $1 ORDER BY id";
        let rows = self.query(sql, params![task.row.key]).await?;
        Ok(rows.iter().filter_map(|row| text_at(row, 0)).collect())
    }

    pub(crate) async fn due_webhooks(
        &self,
        now: Moment,
        limit: usize,
        except_callers: &[String],
    ) -> LedgerResult<Vec<DueWebhook>> {
        let sql = format!(
            "SELECT key, caller FROM muster.webhooks, \
             LATERAL (SELECT caller FROM muster.chains WHERE chains.key = chain LIMIT 1) AS chains \
             WHERE due <= $2 AND {IS_CLAIMABLE} AND caller <> ALL ($4) ORDER BY due LIMIT $3"
        );
        let me = self.node_id();
        let except_callers: Vec<_> = except_callers.iter().map(String::as_bytes).collect();
        let rows = self
            .query(&sql, params![me, now.0, limit as i64, except_callers])
            .await?;
        let decode = |row: &Row| DueWebhook {
            key: WebhookKey(row.get(0)),
            caller: text_at(row, 1).unwrap_or_default(),
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn claim_delivery(
        &self,
        key: WebhookKey,
        now: Moment,
    ) -> LedgerResult<Option<WebhookProgress>> {
        // `seen` is the row as the statement began, and is the answer if this node is its courier
        // already. Otherwise `taken` claims it, with a compare-and-swap on `courier`. If two nodes
        // try at once, the second finds a courier other than the one it saw, and gets no row.
        let sql = format!(
            "WITH seen AS (SELECT * FROM muster.webhooks WHERE key = $2 AND due <= $3), \
                  taken AS (UPDATE muster.webhooks SET courier = $1 \
                            WHERE key = $2 AND due <= $3 AND {IS_CLAIMABLE} \
                            AND courier IS DISTINCT FROM $1 \
                            AND courier IS NOT DISTINCT FROM (SELECT courier FROM seen) \
                            RETURNING *) \
             SELECT chains.id, secret, first, last, failures \
             FROM (SELECT * FROM seen WHERE courier = $1 UNION ALL TABLE taken) AS mine \
             JOIN muster.chains ON chains.key = chain"
        );
        let rows = self
            .query(&sql, params![self.node_id(), key.0, now.0])
            .await?;
        let decode = |row: &Row| WebhookProgress {
            chain: chain_id_at(row, 0),
            secret: text_at(row, 1).unwrap_or_default(),
            first_event: row.get::<_, i64>(2) as u64,
            last_event: row.get::<_, Option<i64>>(3).map(|id| id as u64),
            failures: u32_at(row, 4),
        };
        Ok(rows.first().map(decode))
    }

    pub(crate) async fn record_delivery(
        &self,
        key: WebhookKey,
        secret: &str,
        outcome: DeliveryOutcome,
    ) -> LedgerResult<()> {
        let (assignments, fourth_value) = match outcome {
            DeliveryOutcome::Accepted(id) => ("last = $4, failures = 0", id as i64),
            DeliveryOutcome::Missed(id) => ("last = $4", id as i64),
            DeliveryOutcome::Failed { retry_at } => {
                ("due = $4, failures = failures + 1", retry_at.0)
            }
            // The webhook goes idle only if the chain has not grown. `FOR SHARE` waits for an
            // append that is under way, which found the webhook still due and so will not wake it.
            DeliveryOutcome::CaughtUp { records } => (
                "due = CASE WHEN \
                 (SELECT length FROM muster.chains WHERE chains.key = chain FOR SHARE) > $4 \
                 THEN due END",
                i64::from(records),
            ),
            DeliveryOutcome::ContinueAt(due) => ("due = $4", due.0),
            DeliveryOutcome::Finished => ("due = NULL, secret = NULL", 0),
        };
        let sql = format!(
            "UPDATE muster.webhooks SET {assignments} \
             WHERE key = $2 AND secret = $3 AND courier = $1"
        );
        let me = self.node_id();
        self.query(&sql, params![me, key.0, secret.as_bytes(), fourth_value])
            .await?;
        Ok(())
    }
}
