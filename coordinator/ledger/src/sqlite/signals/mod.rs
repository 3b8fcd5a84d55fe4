//! The queries of [signals](crate::signal). There is one writer at a time, so they need no locks.

pub(super) mod waits;

use super::SqliteStore;
use super::read::{chain_id_at, text_at};
use super::readers::query_all;
use crate::signal::{SWEEP_ROWS, caller_from_column, now};
use crate::{
    ChainId, ChainPosition, LedgerResult, NewSignal, Offer, SendOutcome, SignalAddress,
    SignalFilter, SignalLimits, SignalQuota, SignalState, StoredSignal,
};
use muster_base::Moment;
use rusqlite::{Connection, Row, params};
use uuid::Uuid;
use waits::execute;

/// The `caller` of the row in `signal_counts` that sums up a topic.
const ALL_CALLERS: &str = "*";

/// Selects what [`decode_signal`] reads. `?1` is the time.
const SELECT_SIGNALS: &str = "SELECT * FROM (SELECT number, id, topic, caller, sender, \
    idempotency_key, key, iif(state = 'pending' AND expires <= ?1, 'expired', state) AS state, \
    sent, expires, (SELECT id FROM chains WHERE chains.key = chain) AS task FROM signals)";

fn decode_signal(row: &Row<'_>) -> rusqlite::Result<StoredSignal> {
    Ok(StoredSignal {
        number: row.get(0)?,
        id: Uuid::from_bytes(row.get(1)?),
        topic: text_at(row, 2).unwrap_or_default(),
        caller: caller_from_column(text_at(row, 3)),
        sender: text_at(row, 4).unwrap_or_default().into(),
        idempotency_key: text_at(row, 5),
        key: text_at(row, 6),
        state: SignalState::from_column(&text_at(row, 7).unwrap_or_default()),
        sent_at: Moment(row.get(8)?),
        expires_at: Moment(row.get(9)?),
        task: row
            .get::<_, Option<[u8; 16]>>(10)?
            .map(|id| ChainId(Uuid::from_bytes(id))),
    })
}

fn signal_by_number(db: &Connection, number: i64) -> rusqlite::Result<StoredSignal> {
    db.prepare_cached(&format!("{SELECT_SIGNALS} WHERE number = ?2"))?
        .query_row([now().0, number], decode_signal)
}

fn send(
    db: &Connection,
    signal: &NewSignal,
    limits: SignalLimits,
) -> rusqlite::Result<SendOutcome> {
    if let Some(outcome) = compare_with_earlier(db, signal)? {
        return Ok(outcome);
    }
    let address = &signal.address;
    let caller = address.stored_caller();
    let wait_id = waits::free_wait(db, address.digest(), caller)?;
    if wait_id.is_none() {
        if !signal.may_be_early {
            return Ok(SendOutcome::NotAwaited);
        }
        if would_pass(db, signal, caller, limits.per_caller)? {
            return Ok(SendOutcome::CallerFull);
        }
        if would_pass(db, signal, ALL_CALLERS, limits.all_callers)? {
            return Ok(SendOutcome::TopicFull);
        }
    }

    let sql = "INSERT INTO signals (id, topic, caller, sender, idempotency_key, content, state, \
               sent, expires, address, key, body) VALUES (?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?, ?)";
    let number = db.prepare_cached(sql)?.insert(params![
        signal.id.as_bytes(),
        address.topic,
        caller,
        signal.sender.as_str(),
        signal.idempotency_key,
        signal.content.0,
        signal.sent_at.0,
        signal.expires_at.0,
        address.digest(),
        address.key,
        signal.body,
    ])?;
    if let Some(wait_id) = wait_id {
        waits::make_offer(db, number, wait_id)?;
    }
    signal_by_number(db, number).map(SendOutcome::Stored)
}

/// The outcome of the send, if a stored signal has its id or its idempotency key.
fn compare_with_earlier(
    db: &Connection,
    signal: &NewSignal,
) -> rusqlite::Result<Option<SendOutcome>> {
    let sql = "SELECT number, content FROM signals WHERE id = ? UNION ALL \
               SELECT number, content FROM signals \
               WHERE topic = ? AND caller = ? AND idempotency_key = ?";
    let values = params![
        signal.id.as_bytes(),
        signal.address.topic,
        signal.address.stored_caller(),
        signal.idempotency_key,
    ];
    let found: Vec<(i64, [u8; 32])> = query_all(db, sql, values, |row| row.try_into())?;
    let Some(&(number, content)) = found.first() else {
        return Ok(None);
    };
    let earlier = signal_by_number(db, number)?;
    Ok(Some(if earlier.id == signal.id {
        SendOutcome::Stored(earlier)
    } else if content == signal.content.0 {
        SendOutcome::Repeated(earlier)
    } else {
        SendOutcome::Conflict
    }))
}

/// Whether storing the signal would take `caller`'s part of its topic past `quota`.
fn would_pass(
    db: &Connection,
    signal: &NewSignal,
    caller: &str,
    quota: SignalQuota,
) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM signal_counts WHERE topic = ? AND caller = ? \
               AND (signals >= ? OR bytes + ? > ?)";
    db.prepare_cached(sql)?.exists(params![
        signal.address.topic,
        caller,
        quota.signals,
        signal.body.len() as i64,
        quota.bytes,
    ])
}

impl SqliteStore {
    pub(crate) async fn send_signal(
        &self,
        signal: NewSignal,
        limits: SignalLimits,
    ) -> LedgerResult<SendOutcome> {
        let bytes = signal.body.len();
        self.run_in_writer(bytes, move |db| send(db, &signal, limits))
            .await
    }

    pub(crate) async fn earlier_signal(
        &self,
        signal: NewSignal,
    ) -> LedgerResult<Option<SendOutcome>> {
        self.read(move |db| compare_with_earlier(db, &signal)).await
    }

    pub(crate) async fn signal(&self, id: Uuid) -> LedgerResult<Option<StoredSignal>> {
        let sql = format!("{SELECT_SIGNALS} WHERE id = ?2");
        let mut found = self
            .read(move |db| query_all(db, &sql, params![now().0, id.as_bytes()], decode_signal))
            .await?;
        Ok(found.pop())
    }

    pub(crate) async fn signals(
        &self,
        filter: SignalFilter,
        limit: u32,
    ) -> LedgerResult<Vec<StoredSignal>> {
        let sql = format!(
            "{SELECT_SIGNALS} WHERE number < ?2 \
             AND (?3 IS NULL OR substr(topic, 1, instr(topic, '/') - 1) = ?3) \
             AND (?4 IS NULL OR substr(topic, instr(topic, '/') + 1) = ?4) \
             AND (?5 IS NULL OR caller = ?5) AND (?6 IS NULL OR state = ?6) \
             ORDER BY number DESC LIMIT ?7"
        );
        self.read(move |db| {
            let values = params![
                now().0,
                filter.before.unwrap_or(i64::MAX),
                filter.plan,
                filter.name,
                filter.caller,
                filter.state.map(|state| state.to_string()),
                limit,
            ];
            query_all(db, &sql, values, decode_signal)
        })
        .await
    }

    pub(crate) async fn offers(
        &self,
        task: ChainPosition,
        first_wait: u32,
        limit: u32,
    ) -> LedgerResult<Vec<Offer>> {
        let sql = "SELECT waits.number, signals.id, sender, body, sent \
                   FROM signal_waits AS waits CROSS JOIN signals ON signals.number = offer \
                   WHERE waits.chain = ? AND waits.number >= ? ORDER BY waits.number LIMIT ?";
        let decode = |row: &Row<'_>| {
            Ok(Offer {
                wait: row.get(0)?,
                signal: Uuid::from_bytes(row.get(1)?),
                sender: text_at(row, 2).unwrap_or_default().into(),
                body: text_at(row, 3).unwrap_or_default(),
                sent_at: Moment(row.get(4)?),
            })
        };
        self.read(move |db| query_all(db, sql, params![task.row.key, first_wait, limit], decode))
            .await
    }

    pub(crate) async fn task_waiting_at(
        &self,
        address: SignalAddress,
    ) -> LedgerResult<Option<ChainId>> {
        let sql = "SELECT chains.id FROM signal_waits AS waits CROSS JOIN chains ON key = chain \
                   WHERE waits.id = ?";
        self.read(move |db| {
            let wait_id = waits::free_wait(db, address.digest(), address.stored_caller())?;
            let mut tasks = query_all(db, sql, [wait_id], |row| Ok(chain_id_at(row, 0)))?;
            Ok(tasks.pop())
        })
        .await
    }

    pub(crate) async fn expire_signals(
        &self,
        now: Moment,
        ended_before: Moment,
    ) -> LedgerResult<bool> {
        let expire = "UPDATE signals SET state = 'expired', ended = ?1, address = NULL, body = NULL \
                      WHERE number IN (SELECT number FROM signals \
                                       WHERE state = 'pending' AND expires <= ?1 LIMIT ?2)";
        let delete = "DELETE FROM signals \
                      WHERE number IN (SELECT number FROM signals WHERE ended < ? LIMIT ?)";
        self.run_in_writer(0, move |db| {
            let expired = execute(db, expire, [now.0, SWEEP_ROWS])?;
            let deleted = execute(db, delete, [ended_before.0, SWEEP_ROWS])?;
            Ok(expired.max(deleted) as i64 == SWEEP_ROWS)
        })
        .await
    }

    pub(crate) async fn repair_offers(&self) -> LedgerResult<()> {
        // There is seldom anything to repair, and a reader can find that out.
        if self.read(waits::stranded_signals).await?.is_empty() {
            return Ok(());
        }
        self.run_in_writer(0, waits::repair_offers).await
    }
}
