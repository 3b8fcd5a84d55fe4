//! The queries of the [outbox](crate::webhook).
//!
//! In the SQL, `shown` is a webhook's public view, and `first` and `last` are ids of events. `due`
//! is null while the webhook is idle. A webhook's id, public view and secret are
//! [erasable](super::erasable).

use super::SqliteStore;
use super::erasable::{self, ValueId};
use super::read::chain_id_at;
use super::readers::query_all;
use crate::{
    ChainPosition, DeliveryOutcome, DueWebhook, LedgerResult, Webhook, WebhookKey, WebhookProgress,
};
use muster_base::{Moment, to_json};
use rusqlite::{Connection, OptionalExtension, Row, Transaction, params, params_from_iter};

/// Adds or replaces a webhook, and makes it due. Returns false if the task has `limit` others.
fn put(db: &Connection, chain_key: i64, webhook: &Webhook, limit: usize) -> rusqlite::Result<bool> {
    let known_id = erasable::find(db, webhook.id.as_bytes())?;
    let others: u32 = db
        .prepare_cached("SELECT count(*) FROM webhooks WHERE chain = ? AND id IS NOT ?")?
        .query_row(params![chain_key, known_id], |row| row.get(0))?;
    if others as usize >= limit {
        return Ok(false);
    }
    let existing = db
        .prepare_cached("SELECT key, shown FROM webhooks WHERE chain = ? AND id = ?")?
        .query_row(params![chain_key, known_id], |row| row.try_into())
        .optional()?;
    match existing {
        Some((key, shown)) => replace(db, key, shown, webhook)?,
        None => insert(db, chain_key, webhook)?,
    }
    Ok(true)
}

pub(super) fn insert(db: &Connection, chain_key: i64, webhook: &Webhook) -> rusqlite::Result<()> {
    let id = erasable::intern(db, webhook.id.as_bytes())?;
    let shown = erasable::put(db, webhook.public_view.as_bytes())?;
    let secret = erasable::put(db, webhook.secret.as_bytes())?;
    let first = webhook.first_event as i64;
    let sql = "INSERT INTO webhooks (chain, id, shown, secret, first, due) \
               VALUES (?, ?, ?, ?, ?, 0)";
    db.prepare_cached(sql)?
        .execute(params![chain_key, id, shown, secret, first])?;
    Ok(())
}

/// If the public view is unchanged, the webhook keeps its progress. Otherwise it starts again from
/// its first event.
fn replace(
    db: &Connection,
    key: i64,
    old_shown: ValueId,
    webhook: &Webhook,
) -> rusqlite::Result<()> {
    let public_view = webhook.public_view.as_bytes();
    if erasable::get(db, old_shown)?.as_deref() != Some(public_view) {
        erasable::release(db, old_shown)?;
        let shown = erasable::put(db, public_view)?;
        db.prepare_cached("UPDATE webhooks SET shown = ?, first = ?, last = NULL WHERE key = ?")?
            .execute(params![shown, webhook.first_event as i64, key])?;
    }
    erasable::release_all(db, "SELECT secret FROM webhooks WHERE key = ?", [key])?;
    let secret = erasable::put(db, webhook.secret.as_bytes())?;
    db.prepare_cached("UPDATE webhooks SET secret = ?, failures = 0, due = 0 WHERE key = ?")?
        .execute(params![secret, key])?;
    Ok(())
}

/// Deletes all webhooks of one chain.
pub(super) fn erase(db: &Connection, chain_key: i64) -> rusqlite::Result<()> {
    let sql = "DELETE FROM webhooks WHERE chain = ? RETURNING id, shown, secret";
    erasable::release_all(db, sql, [chain_key])?;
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
        let bytes = webhook.public_view.len() + webhook.secret.len();
        self.run_in_writer(bytes, move |db| put(db, task.row.key, &webhook, limit))
            .await
    }

    pub(crate) async fn delete_webhook(&self, task: ChainPosition, id: String) -> LedgerResult<()> {
        let sql = "DELETE FROM webhooks WHERE chain = ? AND id = ? RETURNING id, shown, secret";
        self.run_in_writer(0, move |db| {
            let id = erasable::find(db, id.as_bytes())?;
            erasable::release_all(db, sql, params![task.row.key, id])?;
            Ok(())
        })
        .await
    }

    /// They are in the order of their ids.
    pub(crate) async fn webhooks(&self, task: ChainPosition) -> LedgerResult<Vec<String>> {
        let sql = "SELECT (SELECT bytes FROM erasable WHERE erasable.id = webhooks.id), \
                   (SELECT bytes FROM erasable WHERE id = shown) FROM webhooks WHERE chain = ?";
        let decode = |row: &Row<'_>| Ok((erasable::text_at(row, 0), erasable::text_at(row, 1)));
        let mut found = self
            .read(move |db| query_all(db, sql, [task.row.key], decode))
            .await?;
        found.sort();
        Ok(found.into_iter().filter_map(|(_, shown)| shown).collect())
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
        let sql = "SELECT chains.id, (SELECT bytes FROM erasable WHERE id = secret), \
                   first, last, failures \
                   FROM webhooks CROSS JOIN chains ON chains.key = chain \
                   WHERE webhooks.key = ? AND due <= ?";
        let decode = |row: &Row<'_>| {
            Ok(WebhookProgress {
                chain: chain_id_at(row, 0),
                secret: erasable::text_at(row, 1).unwrap_or_default(),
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
        let is_finished = matches!(outcome, DeliveryOutcome::Finished);
        let (assignments, value) = match outcome {
            DeliveryOutcome::Accepted(id) => ("last = ?2, failures = 0", Some(id as i64)),
            DeliveryOutcome::Missed(id) => ("last = ?2", Some(id as i64)),
            DeliveryOutcome::Failed { retry_at } => {
                ("due = ?2, failures = failures + 1", Some(retry_at.0))
            }
            // The webhook goes idle only if the chain has not grown. An append since the last read
            // found the webhook still due, and so did nothing to wake it.
            DeliveryOutcome::CaughtUp { records } => (
                "due = iif((SELECT length FROM chains WHERE chains.key = chain) > ?2, due, NULL)",
                Some(i64::from(records)),
            ),
            DeliveryOutcome::ContinueAt(due) => ("due = ?2", Some(due.0)),
            DeliveryOutcome::Finished => ("due = NULL, secret = NULL", None),
        };
        let sql = format!("UPDATE webhooks SET {assignments} WHERE key = ?1");
        let padded_secret = erasable::padded(secret.as_bytes());
        self.run_in_writer(0, move |db| {
            let select_secret = "SELECT secret FROM webhooks WHERE key = ? \
                                 AND (SELECT bytes FROM erasable WHERE id = secret) = ?";
            let values = params![key.0, padded_secret];
            let mut found: Vec<ValueId> = query_all(db, select_secret, values, |row| row.get(0))?;
            // With another secret or none, the webhook has been replaced or has ended.
            let Some(secret_id) = found.pop() else {
                return Ok(());
            };
            let values = std::iter::once(key.0).chain(value);
            db.prepare_cached(&sql)?.execute(params_from_iter(values))?;
            if is_finished {
                erasable::release(db, secret_id)?;
            }
            Ok(())
        })
        .await
    }
}
