//! A node's lease: taking it, renewing it, giving up those who have not renewed theirs, and sharing out agents' limits.

use super::connect::Pool;
use super::statements::{Failed, ask, params};
use super::{Postgres, Shared};
use crate::format::FORMAT;
use crate::lease::{Share, Source};
use crate::{Allotment, Bid, LedgerError, OwnerId};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

const LEASE: Duration = Duration::from_secs(5);
/// A node takes its lease to end this much sooner than the database does.
const MARGIN: Duration = Duration::from_millis(500);
const RENEWAL: Duration = Duration::from_millis(500);
const RENEWAL_PATIENCE: Duration = Duration::from_secs(3);
const STUCK: Duration = Duration::from_secs(30);
/// A node whose commits have failed for this long takes no more tasks.
const STALLED: Duration = Duration::from_secs(10);
/// It hands its own over once another node has gone on serving for this long. By then, one that had the same trouble
/// would have stalled too.
const OUTLASTED: Duration = Duration::from_secs(10);

/// Takes a lease under a new id. Gives that, and when to take the lease for over.
pub(super) async fn enter(pool: &Pool) -> Result<(OwnerId, Instant), Failed> {
    let (id, asked) = (OwnerId::random(), Instant::now());
    let sql = "WITH node AS (INSERT INTO muster.nodes VALUES ($1, clock_timestamp() + $2 * interval '1 ms', false, $3) \
                             ON CONFLICT DO NOTHING RETURNING id) \
               INSERT INTO muster.receipts SELECT id FROM node";
    ask(
        pool,
        sql,
        params![id.0, LEASE.as_millis() as i64, FORMAT as i64],
    )
    .await?;
    Ok((id, asked + LEASE - MARGIN))
}

/// What a renewal has shown of the other nodes.
struct Others {
    has_lapsed: bool,
    is_any_serving: bool,
}

async fn renew(shared: &Shared, pool: &Pool) -> Result<Others, Failed> {
    let sql = "SELECT * FROM muster.renew($1, $2, $3)";
    let (lease, asked) = (&shared.lease, Instant::now());
    let is_serving = lease.is_serving() && lease.stalled_for() < STALLED;
    let row = ask(
        pool,
        sql,
        params![lease.me().0, LEASE.as_millis() as i64, is_serving],
    )
    .await?
    .remove(0);
    if row.get(0) {
        let share = Share {
            rank: row.get::<_, i64>(2) as u64,
            among: row.get::<_, i64>(3) as u64 + 1,
        };
        lease.renewed(asked + LEASE - MARGIN, is_serving.then_some(share));
    } else {
        if lease.end_tenure() {
            tracing::warn!(
                "this node was given up for dead, so it drops its tasks, and joins as a new one"
            );
        }
        let (id, until) = enter(pool).await?;
        lease.begin_tenure(id, until);
    }
    Ok(Others {
        has_lapsed: row.get(1),
        is_any_serving: row.get::<_, i64>(3) > 0,
    })
}

/// Lets go of this node's tasks. Its next renewal then finds it given up, and it joins anew.
async fn step_down(shared: &Shared, pool: &Pool) {
    tracing::error!("this node cannot commit and another can, so it hands its tasks over");
    let me = shared.lease.me().0;
    // If this fails, it is tried again.
    let _ = timeout(
        RENEWAL_PATIENCE,
        ask(pool, "SELECT muster.give_up($1)", params![me]),
    )
    .await;
}

/// Serves the lease and its connection until it is dropped, so that a node which is only busy is not taken for dead.
pub(super) struct LeaseThread {
    pub runtime: Handle,
    _running: oneshot::Sender<()>,
}

impl LeaseThread {
    pub(super) fn start() -> Result<Self, Failed> {
        let own = Builder::new_current_thread().enable_all().build();
        let own =
            own.map_err(|error| Failed::because(format!("a lease cannot be kept: {error}")))?;
        let (runtime, (_running, stopped)) = (own.handle().clone(), oneshot::channel());
        std::thread::spawn(move || own.block_on(stopped));
        Ok(Self { runtime, _running })
    }
}

/// Runs until it is dropped.
pub(super) async fn keep_lease(shared: Arc<Shared>, pool: Pool, workers: Handle) {
    let (lease, mut lenient_until, mut burial) =
        (&shared.lease, Instant::now(), None::<AbortOnDropHandle<()>>);
    let feel = || (workers.spawn(async {}), Instant::now());
    let (mut pulse, mut felt) = feel();
    let mut outlasted_since = None::<Instant>;
    loop {
        // Workers that are stuck must not keep their tasks for ever.
        if pulse.is_finished() || felt.elapsed() > STUCK {
            let _ = pulse.await;
            (pulse, felt) = feel();
        }
        let was_in_touch = lease.is_renewed();
        let renewed = timeout(RENEWAL_PATIENCE, renew(&shared, &pool)).await;
        // Others may have been kept from renewing by the same cause, so they get time to come back.
        if !was_in_touch || !lease.is_renewed() || !matches!(renewed, Ok(Ok(_))) {
            lenient_until = Instant::now() + LEASE;
            shared.pool.retain(|_, _| false);
        }
        // The others may be as silent, and nothing else would end their wait if a new connection saved the lease.
        if renewed.is_err() {
            pool.manager().hang_up();
        }
        let is_outlasted = lease.stalled_for() >= STALLED
            && matches!(
                renewed,
                Ok(Ok(Others {
                    is_any_serving: true,
                    ..
                }))
            );
        outlasted_since = is_outlasted.then(|| outlasted_since.unwrap_or_else(Instant::now));
        if outlasted_since
            .take_if(|since| since.elapsed() >= OUTLASTED)
            .is_some()
        {
            step_down(&shared, &pool).await;
        }
        match renewed {
            Ok(Ok(Others { has_lapsed, .. })) => {
                lease.report(Source::Renewal, None);
                burial.take_if(|burial| burial.is_finished());
                if has_lapsed && burial.is_none() && Instant::now() > lenient_until {
                    burial = Some(AbortOnDropHandle::new(
                        workers.spawn(give_up_the_lapsed(Arc::clone(&shared))),
                    ));
                }
            }
            Ok(Err(failed)) => lease.report(Source::Renewal, Some(failed.into())),
            Err(_) if lease.is_renewed() => continue,
            Err(_) => lease.report(
                Source::Renewal,
                Some(Failed::because("it does not answer").into()),
            ),
        }
        let _ = timeout(RENEWAL, lease.role_changed.notified()).await;
    }
}

/// It has a connection of its own, since many tasks take longer to set free than a renewal can wait.
async fn give_up_the_lapsed(shared: Arc<Shared>) {
    if let Err(error) = shared.ask("SELECT muster.give_up(NULL)", &[]).await {
        tracing::warn!("a dead node's tasks could not be set free: {error}");
    }
}

impl Postgres {
    /// Sets this node's tasks free. If that fails, the end of its lease does it.
    pub(crate) async fn leave(&self) {
        self.renewals.abort();
        let _ = self
            .ask(
                "SELECT muster.give_up($1)",
                params![self.shared.lease.me().0],
            )
            .await;
    }

    /// Gives every node up, and leaves `letter` for each unsettled task's next owner. Says how many those are.
    pub async fn start_over(&self, letter: &str) -> Result<usize, LedgerError> {
        // This one goes too, and must not join again.
        self.renewals.abort();
        let mut connection = super::connect::connection_from(&self.shared.pool).await?;
        let db = connection.transaction().await?;
        db.batch_execute("LOCK muster.nodes; SELECT muster.give_up(id) FROM muster.nodes")
            .await?;
        let sql = "INSERT INTO muster.inbox (chain, body) SELECT key, $1 FROM muster.chains WHERE owner IS NOT NULL";
        let open = db.execute(sql, &[&letter.as_bytes()]).await?;
        db.commit().await?;
        Ok(open as usize)
    }

    pub async fn allot(&self, agent: &str, bid: Bid) -> Result<Allotment, LedgerError> {
        let sql = "SELECT given, others, ahead, (extract(epoch FROM wait) * 1e6)::bigint, hashint8(extract(epoch FROM now())::bigint)::bigint & 2147483647 \
                   FROM muster.allot($1, $2, $3, $4, $5, $6, $7 * interval '1 us', $8 * interval '1 us')";
        let [most, holds, asked, wants] =
            [bid.most, bid.holds, bid.asked, bid.wants].map(|count| count as i64);
        let (me, [booked, spacing]) = (
            self.shared.lease.me().0,
            [bid.time, bid.spacing].map(|time| time.as_micros() as i64),
        );
        let row = self
            .ask(
                sql,
                params![me, agent, most, holds, asked, wants, booked, spacing],
            )
            .await?
            .remove(0);
        let number = |column| row.get::<_, Option<i64>>(column).unwrap_or(0).max(0) as u64;
        let wait = Duration::from_micros(number(3));
        Ok(Allotment {
            places: number(0),
            others_want: number(1),
            want_ahead: number(2),
            wait,
            lot: number(4),
        })
    }
}
