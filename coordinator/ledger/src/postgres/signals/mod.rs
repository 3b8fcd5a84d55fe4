//! The queries of [signals](crate::signal). Most are calls of the functions in `format2.sql`.

use super::PostgresStore;
use super::change::Bytea;
use super::connection::params;
use super::read::{chain_id_at, text_at, u32_at};
use crate::batch::{AppendKind, HashedAppend};
use crate::signal::{SWEEP_ROWS, SweptSignals, caller_from_column, now};
use crate::{
    ChainId, ChainPosition, LedgerError, LedgerResult, NewSignal, OFFER_NOTICE, Offer, SendOutcome,
    SignalAddress, SignalFilter, SignalLimits, SignalState, StoredSignal, WaitChange,
};
use muster_base::{Moment, to_json};
use serde::Serialize;
use tokio_postgres::Row;
use uuid::Uuid;

/// How many of the pool's connections may be sending signals. Sends to one topic take turns, so a
/// flood would otherwise fill the pool with statements that only wait.
pub(super) const MAX_CONCURRENT_SENDS: usize = 3;

/// Selects what [`decode_signal`] reads. `$1` is the time.
const SELECT_SIGNALS: &str = "SELECT * FROM (SELECT number, id, topic, caller, sender, \
    idempotency_key, key, \
    CASE WHEN state = 'pending' AND expires <= $1 THEN 'expired' ELSE state END AS state, \
    sent, expires, (SELECT id FROM muster.chains WHERE chains.key = chain) AS task \
    FROM muster.signals) AS signals";

fn decode_signal(row: &Row) -> StoredSignal {
    StoredSignal {
        number: row.get(0),
        id: row.get(1),
        topic: row.get(2),
        caller: caller_from_column(text_at(row, 3)),
        sender: text_at(row, 4).unwrap_or_default().into(),
        idempotency_key: text_at(row, 5),
        key: text_at(row, 6).unwrap_or_default(),
        state: SignalState::from_column(row.get(7)),
        sent_at: Moment(row.get(8)),
        expires_at: Moment(row.get(9)),
        task: row.get::<_, Option<Uuid>>(10).map(ChainId),
    }
}

/// A value of the SQL type `muster.wait_change`.
#[derive(Default, Serialize)]
struct WaitChangeRow<'a> {
    place: usize,
    action: &'static str,
    number: Option<u32>,
    topic: Option<&'a str>,
    caller: Option<Bytea<'a>>,
    /// A `bytea` in JSON.
    address: Option<String>,
    signal: Option<Uuid>,
}

impl<'a> WaitChangeRow<'a> {
    fn new(place: usize, change: &'a WaitChange) -> Self {
        let row = |action, wait: &u32, signal: Option<&Uuid>| Self {
            place,
            action,
            number: Some(*wait),
            signal: signal.copied(),
            ..Self::default()
        };
        match change {
            WaitChange::Open { wait, address } => Self {
                topic: Some(&address.topic),
                caller: Some(Bytea::of_text(address.stored_caller())),
                address: Some(format!("\\x{}", hex::encode(address.digest()))),
                ..row("open", wait, None)
            },
            WaitChange::Use { wait, signal } => row("use", wait, Some(signal)),
            WaitChange::Reject { wait, signal } => row("reject", wait, Some(signal)),
            WaitChange::Close { wait } => row("close", wait, None),
        }
    }
}

/// The `changes` of `muster.change_waits`. `None` if the batch has none, and need not call it.
pub(super) fn encode_wait_changes<'a>(
    appends: impl Iterator<Item = &'a HashedAppend>,
) -> Option<String> {
    let mut rows = Vec::new();
    for (place, hashed) in (1..).zip(appends) {
        let changes = hashed.append.waits.iter();
        rows.extend(changes.map(|change| WaitChangeRow::new(place, change)));
        if hashed.kind == AppendKind::Erasure {
            rows.push(WaitChangeRow {
                place,
                action: "erase",
                ..WaitChangeRow::default()
            });
        }
    }
    (!rows.is_empty()).then(|| to_json(&rows))
}

impl PostgresStore {
    pub(crate) async fn send_signal(
        &self,
        signal: NewSignal,
        limits: SignalLimits,
    ) -> LedgerResult<SendOutcome> {
        let _turn = self.signal_sends.acquire().await;
        let address = &signal.address;
        let digest = address.digest();
        let limits: Vec<i64> = [limits.per_caller, limits.all_callers]
            .iter()
            .flat_map(|quota| [quota.signals.into(), quota.bytes.into()])
            .collect();
        let sql = "SELECT * FROM muster.send_signal(\
                   $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
        let rows = self
            .query(
                sql,
                params![
                    signal.id,
                    address.topic.as_str(),
                    address.stored_caller().as_bytes(),
                    signal.sender.as_str().as_bytes(),
                    signal.idempotency_key.as_deref().map(str::as_bytes),
                    signal.content.0.as_slice(),
                    digest.as_slice(),
                    address.key.as_bytes(),
                    signal.body.as_bytes(),
                    signal.sent_at.0,
                    signal.expires_at.0,
                    signal.may_be_early,
                    limits,
                    OFFER_NOTICE.as_bytes(),
                ],
            )
            .await?;
        let outcome = match rows[0].get(0) {
            "stored" => SendOutcome::Stored,
            "repeated" => SendOutcome::Repeated,
            "conflict" => return Ok(SendOutcome::Conflict),
            "not_awaited" => return Ok(SendOutcome::NotAwaited),
            "caller_full" => return Ok(SendOutcome::CallerFull),
            _ => return Ok(SendOutcome::TopicFull),
        };
        let stored = self.signal(rows[0].get(1)).await?;
        stored
            .map(outcome)
            .ok_or_else(|| LedgerError::Store("the signal was stored, and is gone already".into()))
    }

    pub(crate) async fn earlier_signal(
        &self,
        signal: NewSignal,
    ) -> LedgerResult<Option<SendOutcome>> {
        let sql = "SELECT id, content = $4 FROM muster.signals \
                   WHERE topic = $1 AND caller = $2 AND idempotency_key = $3";
        let rows = self
            .query(
                sql,
                params![
                    signal.address.topic.as_str(),
                    signal.address.stored_caller().as_bytes(),
                    signal.idempotency_key.as_deref().map(str::as_bytes),
                    signal.content.0.as_slice(),
                ],
            )
            .await?;
        let Some(row) = rows.first() else {
            return Ok(None);
        };
        let has_same_content: bool = row.get(1);
        if !has_same_content {
            return Ok(Some(SendOutcome::Conflict));
        }
        let earlier = self.signal(row.get(0)).await?;
        Ok(earlier.map(SendOutcome::Repeated))
    }

    pub(crate) async fn signal(&self, id: Uuid) -> LedgerResult<Option<StoredSignal>> {
        let sql = format!("{SELECT_SIGNALS} WHERE id = $2");
        let rows = self.query(&sql, params![now().0, id]).await?;
        Ok(rows.first().map(decode_signal))
    }

    pub(crate) async fn signals(
        &self,
        filter: SignalFilter,
        limit: u32,
    ) -> LedgerResult<Vec<StoredSignal>> {
        let sql = format!(
            "{SELECT_SIGNALS} WHERE number < $2 \
             AND ($3 IS NULL OR split_part(topic, '/', 1) = $3) \
             AND ($4 IS NULL OR split_part(topic, '/', 2) = $4) \
             AND ($5 IS NULL OR caller = $5) AND ($6 IS NULL OR state = $6) \
             AND ($8 IS NULL OR key = $8) ORDER BY number DESC LIMIT $7"
        );
        let state: Option<&str> = filter.state.map(Into::into);
        let rows = self
            .query(
                &sql,
                params![
                    now().0,
                    filter.before.unwrap_or(i64::MAX),
                    filter.plan.as_deref(),
                    filter.name.as_deref(),
                    filter.caller.as_deref().map(str::as_bytes),
                    state,
                    i64::from(limit),
                    filter.key.as_deref().map(str::as_bytes),
                ],
            )
            .await?;
        Ok(rows.iter().map(decode_signal).collect())
    }

    pub(crate) async fn offers(
        &self,
        task: ChainPosition,
        first_wait: u32,
        limit: u32,
    ) -> LedgerResult<Vec<Offer>> {
        let sql = "SELECT waits.number, signals.id, sender, body, sent \
                   FROM muster.signal_waits AS waits JOIN muster.signals ON signals.number = offer \
                   WHERE waits.chain = $1 AND waits.number >= $2 ORDER BY waits.number LIMIT $3";
        let first_wait = i64::from(first_wait);
        let limit = i64::from(limit);
        let rows = self
            .query(sql, params![task.row.key, first_wait, limit])
            .await?;
        let decode = |row: &Row| Offer {
            wait: u32_at(row, 0),
            signal: row.get(1),
            sender: text_at(row, 2).unwrap_or_default().into(),
            body: text_at(row, 3).unwrap_or_default(),
            sent_at: Moment(row.get(4)),
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn task_waiting_at(
        &self,
        address: SignalAddress,
    ) -> LedgerResult<Option<ChainId>> {
        let sql = "SELECT chains.id FROM muster.signal_waits AS waits \
                   JOIN muster.chains ON key = chain \
                   WHERE waits.id = (SELECT muster.free_wait($1, $2))";
        let digest = address.digest();
        let caller = address.stored_caller().as_bytes();
        let rows = self.query(sql, params![digest.as_slice(), caller]).await?;
        Ok(rows.first().map(|row| chain_id_at(row, 0)))
    }

    pub(crate) async fn expire_signals(
        &self,
        now: Moment,
        ended_before: Moment,
    ) -> LedgerResult<SweptSignals> {
        let sql = "SELECT expired, deleted FROM muster.expire_signals($1, $2, $3)";
        let rows = self
            .query(sql, params![now.0, ended_before.0, SWEEP_ROWS])
            .await?;
        Ok(SweptSignals {
            expired: u32_at(&rows[0], 0).into(),
            deleted: u32_at(&rows[0], 1).into(),
        })
    }

    pub(crate) async fn count_pending_signals(&self) -> LedgerResult<Vec<(String, u32)>> {
        let sql = "SELECT topic, signals FROM muster.signal_counts \
                   WHERE caller = '*' AND signals > 0";
        let rows = self.query(sql, &[]).await?;
        let decode = |row: &Row| (row.get(0), u32_at(row, 1));
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn repair_offers(&self) -> LedgerResult<()> {
        let sql = "SELECT muster.repair_offers($1, $2)";
        self.query(sql, params![now().0, OFFER_NOTICE.as_bytes()])
            .await?;
        Ok(())
    }
}
