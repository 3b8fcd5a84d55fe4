//! Changes to waits, and the making of offers, within the writer's transaction. PostgreSQL does the
//! same in `postgres/signals/format2.sql`.

use crate::signal::now;
use crate::sqlite::erasable::{self, ValueId};
use crate::sqlite::readers::query_all;
use crate::{OFFER_NOTICE, SignalAddress, SignalState, WaitChange};
use muster_base::Moment;
use rusqlite::{Connection, OptionalExtension, Params, ffi, params};
use uuid::Uuid;

/// The columns of `signals` whose values must be released when a row is deleted.
pub(super) const ERASABLE_COLUMNS: &str = "idempotency_key, content, address, key, body";

/// Runs a cached statement, and returns how many rows it changed.
fn execute(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

/// The first column of a cached query's first row.
fn query_number(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<Option<i64>> {
    db.prepare_cached(sql)?
        .query_row(params, |row| row.get(0))
        .optional()
}

pub(in crate::sqlite) fn apply(
    db: &Connection,
    chain_key: i64,
    changes: &[WaitChange],
) -> rusqlite::Result<()> {
    for change in changes {
        match change {
            WaitChange::Open { wait, address } => open(db, chain_key, *wait, address)?,
            WaitChange::Use { wait, signal } => {
                answer_offer(db, chain_key, *wait, *signal, SignalState::Used)?;
                close(db, chain_key, *wait)?;
            }
            WaitChange::Reject { wait, signal } => {
                let wait_id = answer_offer(db, chain_key, *wait, *signal, SignalState::Rejected)?;
                fill(db, wait_id)?;
            }
            WaitChange::Close { wait } => close(db, chain_key, *wait)?,
        }
    }
    Ok(())
}

/// Deletes a task's waits, and the signals that it has used or rejected.
pub(in crate::sqlite) fn erase(db: &Connection, chain_key: i64) -> rusqlite::Result<()> {
    let sql = "SELECT number FROM signal_waits WHERE chain = ?";
    for wait in query_all(db, sql, [chain_key], |row| row.get(0))? {
        close(db, chain_key, wait)?;
    }
    let sql = format!("DELETE FROM signals WHERE chain = ? RETURNING {ERASABLE_COLUMNS}");
    erasable::release_all(db, &sql, [chain_key])?;
    Ok(())
}

/// Gives a signal its last state, and wipes its address and its body.
pub(super) fn end_signal(
    db: &Connection,
    number: i64,
    state: SignalState,
    at: Moment,
) -> rusqlite::Result<()> {
    let (address, body): (ValueId, ValueId) = db
        .prepare_cached("SELECT address, body FROM signals WHERE number = ?")?
        .query_row([number], |row| row.try_into())?;
    let sql = "UPDATE signals SET state = ?, ended = ?, address = NULL, body = NULL \
               WHERE number = ?";
    execute(db, sql, params![state.to_string(), at.0, number])?;
    erasable::release(db, address)?;
    erasable::release(db, body)
}

fn open(
    db: &Connection,
    chain_key: i64,
    wait: u32,
    address: &SignalAddress,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO signal_waits (chain, number, topic, caller, address) \
               VALUES (?, ?, ?, ?, ?)";
    let address_id = erasable::intern(db, &address.digest())?;
    let wait_id = db.prepare_cached(sql)?.insert(params![
        chain_key,
        wait,
        address.topic,
        address.stored_caller(),
        address_id,
    ])?;
    fill(db, wait_id)
}

/// Deletes a wait, and gives back the signal that it has not answered.
fn close(db: &Connection, chain_key: i64, wait: u32) -> rusqlite::Result<()> {
    let sql = "DELETE FROM signal_waits WHERE chain = ? AND number = ? \
               RETURNING address, offer, notice";
    let deleted: Vec<(ValueId, Option<i64>, Option<i64>)> =
        query_all(db, sql, params![chain_key, wait], |row| row.try_into())?;
    let [(address, offer, notice)] = deleted[..] else {
        return Ok(());
    };
    erasable::release(db, address)?;
    if let Some(signal) = offer {
        delete_notice(db, notice)?;
        requeue(db, signal)?;
    }
    Ok(())
}

/// Ends the signal that is offered to a wait, which leaves the wait free. Returns the wait's id.
fn answer_offer(
    db: &Connection,
    chain_key: i64,
    wait: u32,
    signal: Uuid,
    state: SignalState,
) -> rusqlite::Result<i64> {
    let sql = "SELECT waits.id, offer, notice \
               FROM signal_waits AS waits CROSS JOIN signals ON signals.number = offer \
               WHERE waits.chain = ? AND waits.number = ? AND signals.id = ?";
    let values = params![chain_key, wait, signal.as_bytes()];
    let found: Vec<(i64, i64, i64)> = query_all(db, sql, values, |row| row.try_into())?;
    let [(wait_id, signal_number, notice)] = found[..] else {
        return Err(rusqlite::Error::SqliteFailure(
            ffi::Error::new(ffi::SQLITE_CONSTRAINT),
            Some("the signal is no longer offered to this task".into()),
        ));
    };
    end_signal(db, signal_number, state, now())?;
    delete_notice(db, Some(notice))?;
    withdraw_offer(db, signal_number)?;
    Ok(wait_id)
}

/// In a copy of a cluster's ledger, even the text of a notice is erasable.
fn delete_notice(db: &Connection, notice: Option<i64>) -> rusqlite::Result<()> {
    let sql = "DELETE FROM inbox WHERE id = ? RETURNING command";
    erasable::release_all(db, sql, [notice])?;
    Ok(())
}

fn withdraw_offer(db: &Connection, signal: i64) -> rusqlite::Result<()> {
    let sql = "UPDATE signal_waits SET offer = NULL, notice = NULL WHERE offer = ?";
    execute(db, sql, [signal])?;
    Ok(())
}

/// Offers a free wait the oldest signal that suits it.
fn fill(db: &Connection, wait_id: i64) -> rusqlite::Result<()> {
    let sql = "SELECT signals.number \
               FROM signal_waits AS waits CROSS JOIN signals INDEXED BY signals_by_address \
               WHERE waits.id = ? AND signals.address = waits.address AND state = 'pending' \
               AND signals.caller IN (waits.caller, '') AND expires > ? \
               ORDER BY signals.number LIMIT 1";
    match query_number(db, sql, [wait_id, now().0])? {
        Some(signal) => make_offer(db, signal, wait_id),
        None => Ok(()),
    }
}

/// Makes a signal pending, and offers it to the oldest wait that it suits.
fn requeue(db: &Connection, signal: i64) -> rusqlite::Result<()> {
    let sql = "UPDATE signals SET state = 'pending', chain = NULL WHERE number = ? \
               RETURNING address, caller, expires";
    let requeued: Vec<(ValueId, String, i64)> = query_all(db, sql, [signal], |row| row.try_into())?;
    if let [(address, caller, expires)] = &requeued[..]
        && *expires > now().0
        && let Some(wait_id) = free_wait(db, *address, caller)?
    {
        make_offer(db, signal, wait_id)?;
    }
    Ok(())
}

/// The id of the oldest wait that a signal could be offered to. A task that is set aside as damaged
/// is offered nothing.
pub(super) fn free_wait_at(
    db: &Connection,
    address: &SignalAddress,
) -> rusqlite::Result<Option<i64>> {
    match erasable::find(db, &address.digest())? {
        Some(address_id) => free_wait(db, address_id, address.stored_caller()),
        None => Ok(None),
    }
}

fn free_wait(db: &Connection, address: ValueId, caller: &str) -> rusqlite::Result<Option<i64>> {
    let sql = "SELECT waits.id FROM signal_waits AS waits INDEXED BY signal_waits_free \
               CROSS JOIN chains ON key = chain \
               WHERE address = ? AND offer IS NULL AND ? IN (waits.caller, '') AND owner >= 0 \
               ORDER BY waits.id LIMIT 1";
    query_number(db, sql, params![address, caller])
}

pub(super) fn make_offer(db: &Connection, signal: i64, wait_id: i64) -> rusqlite::Result<()> {
    let sql = "INSERT INTO inbox (chain, body) SELECT chain, ? FROM signal_waits WHERE id = ?";
    let notice = db
        .prepare_cached(sql)?
        .insert(params![OFFER_NOTICE, wait_id])?;
    let sql = "UPDATE signal_waits SET offer = ?, notice = ? WHERE id = ?";
    execute(db, sql, [signal, notice, wait_id])?;
    let sql = "UPDATE signals SET state = 'offered', \
               chain = (SELECT chain FROM signal_waits WHERE id = ?) WHERE number = ?";
    execute(db, sql, [wait_id, signal])?;
    Ok(())
}

/// The signals that are offered to a task which cannot answer, and the pending ones that a free
/// wait may suit, oldest first.
pub(super) fn stranded_signals(db: &Connection) -> rusqlite::Result<Vec<i64>> {
    let sql = "SELECT offer FROM signal_waits INDEXED BY signal_waits_offered \
               WHERE offer IS NOT NULL \
               AND coalesce((SELECT owner FROM chains WHERE key = chain), -1) < 0 \
               UNION ALL \
               SELECT number FROM signals INDEXED BY signals_by_expiry \
               WHERE state = 'pending' AND expires > ? AND EXISTS ( \
                   SELECT 1 FROM signal_waits AS waits CROSS JOIN chains ON chains.key = waits.chain \
                   WHERE waits.address = signals.address AND offer IS NULL \
                   AND signals.caller IN (waits.caller, '') AND owner >= 0) \
               ORDER BY 1";
    query_all(db, sql, [now().0], |row| row.get(0))
}

pub(super) fn repair_offers(db: &Connection) -> rusqlite::Result<()> {
    for signal in stranded_signals(db)? {
        withdraw_offer(db, signal)?;
        requeue(db, signal)?;
    }
    Ok(())
}
