//! Webhooks, and how far each has got.

use super::Sqlite;
use super::read::chain;
use crate::{Delivered, Delivery, DueWebhook, LedgerError, Position, Webhook, WebhookKey};
use muster_base::{Moment, to_json};
use rusqlite::types::Value;
use rusqlite::{OptionalExtension, Row, Transaction, params_from_iter};

/// One that is given again as it was goes on from where it is.
const PUT: &str = "INSERT INTO webhooks (chain, id, shown, secret, first, due) SELECT ?1, ?2, ?3, ?4, ?5, 0 \
                   WHERE (SELECT count(*) FROM webhooks WHERE chain = ?1 AND id != ?2) < ?6 \
                   ON CONFLICT (chain, id) DO UPDATE SET shown = ?3, secret = ?4, failures = 0, due = 0, \
                   first = iif(shown = ?3, first, ?5), last = iif(shown = ?3, last, NULL)";

fn put_values(
    chain: i64,
    Webhook {
        id,
        shown,
        secret,
        first,
    }: Webhook,
    most: usize,
) -> Vec<Value> {
    vec![
        chain.into(),
        id.into(),
        shown.into(),
        secret.into(),
        (first as i64).into(),
        (most as i64).into(),
    ]
}

pub(super) fn add_first(
    db: &Transaction<'_>,
    chain: i64,
    webhook: &Webhook,
) -> rusqlite::Result<()> {
    db.prepare_cached(PUT)?
        .execute(params_from_iter(put_values(chain, webhook.clone(), 1)))
        .map(drop)
}

/// The chain has a new record, so its resting webhooks are due.
pub(super) fn rouse(db: &Transaction<'_>, chain: i64, at: Moment) -> rusqlite::Result<()> {
    let sql = "UPDATE webhooks SET due = ? WHERE chain = ? AND due IS NULL AND secret IS NOT NULL";
    db.prepare_cached(sql)?.execute([at.0, chain]).map(drop)
}

impl Sqlite {
    pub(crate) async fn put_webhook(
        &self,
        to: Position,
        webhook: Webhook,
        most: usize,
    ) -> Result<bool, LedgerError> {
        self.execute(PUT, put_values(to.row.key, webhook, most))
            .await
    }

    pub(crate) async fn delete_webhook(&self, of: Position, id: String) -> Result<(), LedgerError> {
        self.execute(
            "DELETE FROM webhooks WHERE chain = ? AND id = ?",
            vec![of.row.key.into(), id.into()],
        )
        .await
        .map(drop)
    }

    pub(crate) async fn webhooks(&self, of: Position) -> Result<Vec<String>, LedgerError> {
        let sql = "SELECT shown FROM webhooks WHERE chain = ?";
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_map([of.row.key], |row| row.get(0))?
                .collect()
        })
        .await
    }

    pub(crate) async fn due_webhooks(
        &self,
        now: Moment,
        most: usize,
        except: &[String],
    ) -> Result<Vec<DueWebhook>, LedgerError> {
        let sql = "SELECT webhooks.key, coalesce(caller, '') AS who \
                   FROM webhooks CROSS JOIN chains ON chains.key = chain LEFT JOIN kinds USING (kind) \
                   WHERE due <= ? AND who NOT IN (SELECT value FROM json_each(?)) ORDER BY due LIMIT ?";
        let values = (now.0, to_json(&except), most as i64);
        let due = |row: &Row<'_>| {
            Ok(DueWebhook {
                key: WebhookKey(row.get(0)?),
                caller: row.get(1)?,
            })
        };
        self.read(move |db| db.prepare_cached(sql)?.query_map(values, due)?.collect())
            .await
    }

    pub(crate) async fn delivery(
        &self,
        key: WebhookKey,
        now: Moment,
    ) -> Result<Option<Delivery>, LedgerError> {
        let sql = "SELECT chains.id, secret, first, last, failures FROM webhooks CROSS JOIN chains ON chains.key = chain \
                   WHERE webhooks.key = ? AND due <= ?";
        let delivery = |row: &Row<'_>| {
            let (first, last) = (
                row.get::<_, i64>(2)? as u64,
                row.get::<_, Option<i64>>(3)?.map(|last| last as u64),
            );
            Ok(Delivery {
                chain: chain(row, 0),
                secret: row.get(1)?,
                first,
                last,
                failures: row.get(4)?,
            })
        };
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_row([key.0, now.0], delivery)
                .optional()
        })
        .await
    }

    pub(crate) async fn note_delivery(
        &self,
        key: WebhookKey,
        secret: &str,
        what: Delivered,
    ) -> Result<(), LedgerError> {
        macro_rules! set {
            ($columns:literal) => {
                concat!(
                    "UPDATE webhooks SET ",
                    $columns,
                    " WHERE key = ?1 AND secret = ?2"
                )
            };
        }
        let (sql, value) = match what {
            Delivered::Event(id) => (set!("last = ?3, failures = 0"), Some(id as i64)),
            Delivered::Missed(id) => (set!("last = ?3"), Some(id as i64)),
            Delivered::Failed { retry_at } => {
                (set!("due = ?3, failures = failures + 1"), Some(retry_at.0))
            }
            // A record that came since the last read found the webhook due, and so did not rouse it.
            Delivered::AllOf { records } => (
                set!(
                    "due = iif((SELECT length FROM chains WHERE chains.key = chain) > ?3, due, NULL)"
                ),
                Some(records.into()),
            ),
            Delivered::ForNow(due) => (set!("due = ?3"), Some(due.0)),
            Delivered::Finally => (set!("due = NULL, secret = NULL"), None),
        };
        let values = [key.0.into(), secret.to_owned().into()]
            .into_iter()
            .chain(value.map(Value::from));
        self.execute(sql, values.collect()).await.map(drop)
    }
}
