//! Webhooks, and how far each has got. Each has one courier at a time, which keeps its events in order.

use super::Postgres;
use super::change::WebhookRow;
use super::read::{chain, count, text};
use super::statements::params;
use crate::{Delivered, Delivery, DueWebhook, LedgerError, Position, Webhook, WebhookKey};
use muster_base::{Moment, to_json};
use tokio_postgres::Row;

/// `$1` is this node.
const IS_FREE: &str =
    "NOT EXISTS (SELECT FROM muster.nodes WHERE nodes.id = courier AND nodes.id <> $1)";

impl Postgres {
    fn me(&self) -> i64 {
        self.shared.lease.me().0
    }

    pub(crate) async fn put_webhook(
        &self,
        to: Position,
        webhook: Webhook,
        most: usize,
    ) -> Result<bool, LedgerError> {
        let sql = "SELECT muster.put_webhook($1, $2, json_populate_record(NULL::muster.webhooks, $3::json), $4)";
        let row = to_json(&WebhookRow::of(&webhook));
        Ok(self
            .ask(
                sql,
                params![self.me(), to.row.key, row.as_str(), most as i64],
            )
            .await?[0]
            .get(0))
    }

    pub(crate) async fn delete_webhook(&self, of: Position, id: String) -> Result<(), LedgerError> {
        let sql = "DELETE FROM muster.webhooks WHERE chain = $1 AND id = $2";
        self.ask(sql, params![of.row.key, id.as_bytes()])
            .await
            .map(drop)
    }

    pub(crate) async fn webhooks(&self, of: Position) -> Result<Vec<String>, LedgerError> {
        let rows = self
            .ask(
                "SELECT shown FROM muster.webhooks WHERE chain = $1 ORDER BY id",
                params![of.row.key],
            )
            .await?;
        Ok(rows.iter().filter_map(|row| text(row, 0)).collect())
    }

    pub(crate) async fn due_webhooks(
        &self,
        now: Moment,
        most: usize,
        except: &[String],
    ) -> Result<Vec<DueWebhook>, LedgerError> {
        let sql = format!(
            "SELECT key, caller FROM muster.webhooks, \
             LATERAL (SELECT caller FROM muster.chains WHERE chains.key = chain LIMIT 1) AS chains \
             WHERE due <= $2 AND {IS_FREE} AND caller <> ALL ($4) ORDER BY due LIMIT $3"
        );
        let except: Vec<_> = except.iter().map(String::as_bytes).collect();
        let rows = self
            .ask(&sql, params![self.me(), now.0, most as i64, except])
            .await?;
        let due = |row: &Row| DueWebhook {
            key: WebhookKey(row.get(0)),
            caller: text(row, 1).unwrap_or_default(),
        };
        Ok(rows.iter().map(due).collect())
    }

    pub(crate) async fn delivery(
        &self,
        key: WebhookKey,
        now: Moment,
    ) -> Result<Option<Delivery>, LedgerError> {
        // Of two that find it free, the second meets a courier that it has not seen, and leaves it.
        let sql = format!(
            "WITH seen AS (SELECT * FROM muster.webhooks WHERE key = $2 AND due <= $3), \
                  taken AS (UPDATE muster.webhooks SET courier = $1 WHERE key = $2 AND due <= $3 AND {IS_FREE} \
                            AND courier IS DISTINCT FROM $1 AND courier IS NOT DISTINCT FROM (SELECT courier FROM seen) RETURNING *) \
             SELECT chains.id, secret, first, last, failures \
             FROM (SELECT * FROM seen WHERE courier = $1 UNION ALL TABLE taken) AS mine JOIN muster.chains ON chains.key = chain"
        );
        Ok(self
            .ask(&sql, params![self.me(), key.0, now.0])
            .await?
            .first()
            .map(|row| Delivery {
                chain: chain(row, 0),
                secret: text(row, 1).unwrap_or_default(),
                first: row.get::<_, i64>(2) as u64,
                last: row.get::<_, Option<i64>>(3).map(|last| last as u64),
                failures: count(row, 4),
            }))
    }

    pub(crate) async fn note_delivery(
        &self,
        key: WebhookKey,
        secret: &str,
        what: Delivered,
    ) -> Result<(), LedgerError> {
        let (columns, value) = match what {
            Delivered::Event(id) => ("last = $4, failures = 0", id as i64),
            Delivered::Missed(id) => ("last = $4", id as i64),
            Delivered::Failed { retry_at } => ("due = $4, failures = failures + 1", retry_at.0),
            // The lock waits for a record on its way, which has found the webhook due and so does not rouse it.
            Delivered::AllOf { records } => (
                "due = CASE WHEN (SELECT length FROM muster.chains WHERE chains.key = chain FOR SHARE) > $4 THEN due END",
                records.into(),
            ),
            Delivered::ForNow(due) => ("due = $4", due.0),
            Delivered::Finally => ("due = NULL, secret = NULL", 0),
        };
        let sql = format!(
            "UPDATE muster.webhooks SET {columns} WHERE key = $2 AND secret = $3 AND courier = $1"
        );
        self.ask(&sql, params![self.me(), key.0, secret.as_bytes(), value])
            .await
            .map(drop)
    }
}
