//! The queries of [signals](crate::signal). There is one writer at a time, so they need no locks.
//!
//! A signal's key, body and id, and the digests of those, are all [erasable](super::erasable).

pub(super) mod waits;

use super::read::{chain_id_at, text_at};
use super::readers::query_all;
use super::{SqliteStore, erasable};
use crate::signal::{SWEEP_ROWS, SweptSignals, caller_from_column, now};
use crate::{
    ChainId, ChainPosition, LedgerResult, NewSignal, Offer, SendOutcome, SignalAddress,
    SignalFilter, SignalLimits, SignalQuota, SignalState, StoredSignal,
};
use muster_base::Moment;
use rusqlite::{Connection, Row, params};
use uuid::Uuid;
use waits::ERASABLE_COLUMNS;

/// The `caller` of the row in `signal_counts` that sums up a topic.
const ALL_CALLERS: &str = "*";

/// Selects what [`decode_signal`] reads. `?1` is the time.
const SELECT_SIGNALS: &str = "SELECT * FROM (SELECT number, id, topic, caller, sender, \
    (SELECT bytes FROM erasable WHERE id = idempotency_key), \
    (SELECT bytes FROM erasable WHERE id = key), \
    iif(state = 'pending' AND expires <= ?1, 'expired', state) AS state, \
    sent, expires, (SELECT id FROM chains WHERE chains.key = chain) AS task, key \
    FROM signals)";

fn decode_signal(row: &Row<'_>) -> rusqlite::Result<StoredSignal> {
    Ok(StoredSignal {
        number: row.get(0)?,
        id: Uuid::from_bytes(row.get(1)?),
        topic: text_at(row, 2).unwrap_or_default(),
        caller: caller_from_column(text_at(row, 3)),
        sender: text_at(row, 4).unwrap_or_default().into(),
        idempotency_key: erasable::text_at(row, 5),
        key: erasable::text_at(row, 6).unwrap_or_default(),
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
    let wait_id = waits::free_wait_at(db, address)?;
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
    let idempotency_key = match &signal.idempotency_key {
        Some(key) => Some(erasable::intern(db, key.as_bytes())?),
        None => None,
    };
    let content = erasable::put(db, &signal.content.0)?;
    let address_id = erasable::intern(db, &address.digest())?;
    let key = erasable::intern(db, address.key.as_bytes())?;
    let body = erasable::put(db, signal.body.as_bytes())?;
    let number = db.prepare_cached(sql)?.insert(params![
        signal.id.as_bytes(),
        address.topic,
        caller,
        signal.sender.as_str(),
        idempotency_key,
        content,
        signal.sent_at.0,
        signal.expires_at.0,
        address_id,
        key,
        body,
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
    let idempotency_key = match &signal.idempotency_key {
        Some(key) => erasable::find(db, key.as_bytes())?,
        None => None,
    };
    let sql = "SELECT number, content FROM signals WHERE id = ? UNION ALL \
               SELECT number, content FROM signals \
               WHERE topic = ? AND caller = ? AND idempotency_key = ?";
    let values = params![
        signal.id.as_bytes(),
        signal.address.topic,
        signal.address.stored_caller(),
        idempotency_key,
    ];
    let found: Vec<(i64, erasable::ValueId)> = query_all(db, sql, values, |row| row.try_into())?;
    let Some(&(number, content)) = found.first() else {
        return Ok(None);
    };
    let earlier = signal_by_number(db, number)?;
    Ok(Some(if earlier.id == signal.id {
        SendOutcome::Stored(earlier)
    } else if erasable::get(db, content)?.is_some_and(|digest| digest == signal.content.0) {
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
        self.read_consistently(move |db| compare_with_earlier(db, &signal))
            .await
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
        // With an `OR` between these, SQLite would not use the index of keys.
        let has_key = if filter.key.is_some() {
            "key = ?8"
        } else {
            "?8 IS NULL"
        };
        let sql = format!(
            "{SELECT_SIGNALS} WHERE number < ?2 \
             AND (?3 IS NULL OR substr(topic, 1, instr(topic, '/') - 1) = ?3) \
             AND (?4 IS NULL OR substr(topic, instr(topic, '/') + 1) = ?4) \
             AND (?5 IS NULL OR caller = ?5) AND (?6 IS NULL OR state = ?6) \
             AND {has_key} ORDER BY number DESC LIMIT ?7"
        );
        self.read_consistently(move |db| {
            let key = match &filter.key {
                Some(key) => erasable::find(db, key.as_bytes())?,
                None => None,
            };
            let values = params![
                now().0,
                filter.before.unwrap_or(i64::MAX),
                filter.plan,
                filter.name,
                filter.caller,
                filter.state.map(|state| state.to_string()),
                limit,
                key,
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
        let sql = "SELECT waits.number, signals.id, sender, \
                   (SELECT bytes FROM erasable WHERE id = body), sent \
                   FROM signal_waits AS waits CROSS JOIN signals ON signals.number = offer \
                   WHERE waits.chain = ? AND waits.number >= ? ORDER BY waits.number LIMIT ?";
        let decode = |row: &Row<'_>| {
            Ok(Offer {
                wait: row.get(0)?,
                signal: Uuid::from_bytes(row.get(1)?),
                sender: text_at(row, 2).unwrap_or_default().into(),
                body: erasable::text_at(row, 3).unwrap_or_default(),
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
        self.read_consistently(move |db| {
            let wait_id = waits::free_wait_at(db, &address)?;
            let mut tasks = query_all(db, sql, [wait_id], |row| Ok(chain_id_at(row, 0)))?;
            Ok(tasks.pop())
        })
        .await
    }

    pub(crate) async fn expire_signals(
        &self,
        now: Moment,
        ended_before: Moment,
    ) -> LedgerResult<SweptSignals> {
        let select_due =
            "SELECT number FROM signals WHERE state = 'pending' AND expires <= ? LIMIT ?";
        let delete = format!(
            "DELETE FROM signals \
             WHERE number IN (SELECT number FROM signals WHERE ended < ? LIMIT ?) \
             RETURNING {ERASABLE_COLUMNS}"
        );
        self.run_in_writer(0, move |db| {
            let due: Vec<i64> = query_all(db, select_due, [now.0, SWEEP_ROWS], |row| row.get(0))?;
            for number in &due {
                waits::end_signal(db, *number, SignalState::Expired, now)?;
            }
            let deleted = erasable::release_all(db, &delete, [ended_before.0, SWEEP_ROWS])?;
            Ok(SweptSignals {
                expired: due.len() as u64,
                deleted: deleted as u64,
            })
        })
        .await
    }

    pub(crate) async fn count_pending_signals(&self) -> LedgerResult<Vec<(String, u32)>> {
        let sql = "SELECT topic, signals FROM signal_counts WHERE caller = ?";
        self.read(move |db| query_all(db, sql, [ALL_CALLERS], |row| row.try_into()))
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
