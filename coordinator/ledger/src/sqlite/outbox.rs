//! The queries of the [outbox](crate::webhook).
//!
//! In the SQL, `shown` is a webhook's public view, and `first` and `last` are ids of events. `due`
//! is null while the webhook is idle.

use super::SqliteStore;
use super::read::chain_id_at;
use super::readers::query_all;
use crate::{
    ChainPosition, DeliveryOutcome, DueWebhook, LedgerResult, Webhook, WebhookKey, WebhookProgress,
};
use muster_base::{Moment, to_json};
use rusqlite::types::Value;
use rusqlite::{OptionalExtension, Row, Transaction, params_from_iter};

/// Adds or replaces a webhook, and makes it due. If its public view is unchanged, it keeps its
/// progress; otherwise it starts again from its first event.
const UPSERT: &str = "INSERT INTO webhooks (chain, id, shown, secret, first, due) \
    SELECT ?1, ?2, ?3, ?4, ?5, 0 \
    WHERE (SELECT count(*) FROM webhooks WHERE chain = ?1 AND id != ?2) < ?6 \
    ON CONFLICT (chain, id) DO UPDATE SET shown = ?3, secret = ?4, failures = 0, due = 0, \
    first = iif(shown = ?3, first, ?5), last = iif(shown = ?3, last, NULL)";

fn upsert_values(chain_key: i64, webhook: Webhook, limit: usize) -> Vec<Value> {
    vec![
        chain_key.into(),
        webhook.id.into(),
        webhook.public_view.into(),
        webhook.secret.into(),
        (webhook.first_event as i64).into(),
        (limit as i64).into(),
    ]
}

pub(super) fn add_to_new_task(
    db: &Transaction<'_>,
    chain_key: i64,
    webhook: &Webhook,
) -> rusqlite::Result<()> {
    // A new task has no other webhook, so any limit will do.
    let values = upsert_values(chain_key, webhook.clone(), 1);
    db.prepare_cached(UPSERT)?
        .execute(params_from_iter(values))?;
    Ok(())
}

/// For a chain that has a new record.
pub(super) fn make_idle_webhooks_due(
    db: &Transaction<'_>,
    chain_key: i64,
    due: Moment,
) -> rusqlite::Result<()> {
    let sql = "UPDATE webhooks SET due = ? WHERE chain = ? AND due IS NULL AND secret IS NOT NULL";
    db.prepare_cached(sql)?.execute([due.0, chain_key])?;
    Ok(())
}

impl SqliteStore {
    pub(crate) async fn put_webhook(
        &self,
        task: ChainPosition,
        webhook: Webhook,
        limit: usize,
    ) -> LedgerResult<bool> {
        let values = upsert_values(task.row.key, webhook, limit);
        self.execute(UPSERT, values).await
    }

    pub(crate) async fn delete_webhook(&self, task: ChainPosition, id: String) -> LedgerResult<()> {
        let sql = "DELETE FROM webhooks WHERE chain = ? AND id = ?";
        let values = vec![task.row.key.into(), id.into()];
        self.execute(sql, values).await?;
        Ok(())
    }

    pub(crate) async fn webhooks(&self, task: ChainPosition) -> LedgerResult<Vec<String>> {
        let sql = "SELECT shown FROM webhooks WHERE chain = ?";
        self.read(move |db| query_all(db, sql, [task.row.key], |row| row.get(0)))
            .await
    }

    pub(crate) async fn due_webhooks(
        &self,
        now: Moment,
        limit: usize,
        except_callers: &[String],
    ) -> LedgerResult<Vec<DueWebhook>> {
        let sql = "SELECT webhooks.key, coalesce(caller, '') AS who \
                   FROM webhooks CROSS JOIN chains ON chains.key = chain \
                   LEFT JOIN kinds USING (kind) \
                   WHERE due <= ? AND who NOT IN (SELECT value FROM json_each(?)) \
                   ORDER BY due LIMIT ?";
        let values = (now.0, to_json(&except_callers), limit as i64);
        let decode = |row: &Row<'_>| {
            Ok(DueWebhook {
                key: WebhookKey(row.get(0)?),
                caller: row.get(1)?,
            })
        };
        self.read(move |db| query_all(db, sql, values, decode))
            .await
    }

    /// Only one server runs on a SQLite ledger, so there is no claim to store.
    pub(crate) async fn claim_delivery(
        &self,
        key: WebhookKey,
        now: Moment,
    ) -> LedgerResult<Option<WebhookProgress>> {
        let sql = "SELECT chains.id, secret, first, last, failures \
                   FROM webhooks CROSS JOIN chains ON chains.key = chain \
                   WHERE webhooks.key = ? AND due <= ?";
        let decode = |row: &Row<'_>| {
            Ok(WebhookProgress {
                chain: chain_id_at(row, 0),
                secret: row.get(1)?,
                first_event: row.get::<_, i64>(2)? as u64,
                last_event: row.get::<_, Option<i64>>(3)?.map(|id| id as u64),
                failures: row.get(4)?,
            })
        };
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_row([key.0, now.0], decode)
                .optional()
        })
        .await
    }

    pub(crate) async fn record_delivery(
        &self,
        key: WebhookKey,
        secret: &str,
        outcome: DeliveryOutcome,
    ) -> LedgerResult<()> {
        // It is a macro because the writer takes only `&'static str`.
        macro_rules! update {
            ($assignments:literal) => {
                concat!(
                    "UPDATE webhooks SET ",
                    $assignments,
                    " WHERE key = ?1 AND secret = ?2"
                )
            };
        }
        let (sql, third_value) = match outcome {
            DeliveryOutcome::Accepted(id) => (update!("last = ?3, failures = 0"), Some(id as i64)),
            DeliveryOutcome::Missed(id) => (update!("last = ?3"), Some(id as i64)),
            DeliveryOutcome::Failed { retry_at } => (
                update!("due = ?3, failures = failures + 1"),
                Some(retry_at.0),
            ),
            // The webhook goes idle only if the chain has not grown. An append since the last read
            // found the webhook still due, and so did nothing to wake it.
            DeliveryOutcome::CaughtUp { records } => (
                update!(
                    "due = iif((SELECT length FROM chains WHERE chains.key = chain) > ?3, \
                     due, NULL)"
                ),
                Some(i64::from(records)),
            ),
            DeliveryOutcome::ContinueAt(due) => (update!("due = ?3"), Some(due.0)),
            DeliveryOutcome::Finished => (update!("due = NULL, secret = NULL"), None),
        };
        let mut values = vec![key.0.into(), secret.to_owned().into()];
        if let Some(value) = third_value {
            values.push(value.into());
        }
        self.execute(sql, values).await?;
        Ok(())
    }
}
