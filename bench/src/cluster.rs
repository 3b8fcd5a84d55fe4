//! Muster on PostgreSQL: beside DBOS, with more nodes, and when one of them stops.

use crate::load::{Load, call, fan_out, message, new_id};
use crate::muster::Muster;
use crate::process::{Server, family_cpu_ms, keep_to_cores, until};
use crate::stub::{CHILDREN, Manner};
use crate::{Result, Rig};
use scratch_postgres::{Postgres, sql};
use serde_json::json;
use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Case {
    Dbos,
    /// 1, 2 and 4 nodes, each with the same callers
    Nodes,
    /// The same callers, spread over 1, 2 and 4 nodes
    Spread,
    /// 1, 2 and 4 nodes, each with the same light, steady load
    Steady,
    Takeover,
}

#[derive(Clone, Copy)]
enum Contender {
    Muster { nodes: usize, demand: Demand },
    Dbos,
}

#[derive(Clone, Copy)]
enum Demand {
    Callers(usize),
    PerSecond(usize),
}

const FIGURES: [&str; 8] = [
    "Tasks a second",
    "CPU ms a task, in all",
    "Of that, the database's",
    "Commits a task",
    "Rows written a task",
    "Log kB a task",
    "Disk kB a task",
    "p50 ms, alone",
];
const WARM_UP: Duration = Duration::from_secs(3);
const ORPHANS: usize = 1000;
const NODES: [usize; 3] = [1, 2, 4];
/// Tasks a second for each node, so few that four nodes leave the cores time to spare.
const STEADY: usize = 50;

/// This tells what nodes ask of the database apart from what their crowding of its caches costs it.
fn start_on_a_core_of_its_own(rig: &Rig) -> Result<Postgres> {
    let last = std::thread::available_parallelism()?.get() - 1;
    let next_to_last = last
        .checked_sub(1)
        .ok_or("there is one core only; leave out --own-core")?;
    keep_to_cores(last..=last)?;
    let postgres = Postgres::start(&rig.data, "");
    keep_to_cores(0..=next_to_last).map(|()| postgres)
}

pub(crate) async fn run(rig: &Rig, cases: Vec<Case>, own_core: bool) -> Result<()> {
    let postgres = if own_core {
        start_on_a_core_of_its_own(rig)?
    } else {
        Postgres::start(&rig.data, "")
    };
    let callers = rig.callers;
    let with = |nodes, demand| Contender::Muster { nodes, demand };
    for case in cases {
        let contenders = match case {
            Case::Dbos => vec![Contender::Dbos, with(1, Demand::Callers(callers))],
            Case::Nodes => NODES
                .map(|nodes| with(nodes, Demand::Callers(nodes * callers)))
                .to_vec(),
            Case::Spread => NODES
                .map(|nodes| with(nodes, Demand::Callers(callers)))
                .to_vec(),
            Case::Steady => NODES
                .map(|nodes| with(nodes, Demand::PerSecond(nodes * STEADY)))
                .to_vec(),
            Case::Takeover => {
                let stop = async |column| takeover(rig, &postgres, column == 0).await;
                rig.take_turns(
                    &["SIGKILL", "SIGTERM"].map(String::from),
                    ["Seconds until all have new owners"],
                    stop,
                )
                .await?;
                continue;
            }
        };
        let name = |contender: &Contender| match contender {
            Contender::Muster {
                nodes,
                demand: Demand::Callers(callers),
            } => {
                format!("{nodes} x Muster, {callers} callers")
            }
            Contender::Muster {
                nodes,
                demand: Demand::PerSecond(rate),
            } => {
                format!("{nodes} x Muster, {rate} a second")
            }
            Contender::Dbos => format!("DBOS, {callers} callers"),
        };
        let names: Vec<_> = contenders.iter().map(name).collect();
        rig.take_turns(&names, FIGURES, async |column| {
            measure(rig, &postgres, contenders[column]).await
        })
        .await?;
    }
    Ok(())
}

fn number(url: &str, query: &str) -> Result<f64> {
    Ok(sql(url, &format!("SELECT {query}"))?.parse()?)
}

/// Its upkeep must not be counted against the next contender.
fn drop_database(url: &str) -> Result<()> {
    let (server, name) = url.rsplit_once('/').ok_or("no name")?;
    Ok(sql(
        &format!("{server}/postgres"),
        &format!("DROP DATABASE {name} (FORCE)"),
    )
    .map(drop)?)
}

/// The figures, in the order of [`FIGURES`].
async fn measure(
    rig: &Rig,
    postgres: &Postgres,
    contender: Contender,
) -> Result<[f64; FIGURES.len()]> {
    let url = postgres.database();
    let muster = matches!(contender, Contender::Muster { .. })
        .then(|| Muster::on(rig, Some(&url), Manner::Instant, Muster::FANOUT));
    let (muster, folder) = (
        muster.transpose()?,
        concat!(env!("CARGO_MANIFEST_DIR"), "/dbos"),
    );
    let (servers, demand) = match (contender, &muster) {
        (Contender::Muster { nodes, demand }, Some(muster)) => (
            (0..nodes).map(|_| muster.serve()).collect::<Result<_>>()?,
            demand,
        ),
        _ => {
            let mut service = Command::new(format!("{folder}/.venv/bin/python"));
            service.arg(format!("{folder}/service.py")).arg(&url);
            (
                vec![Server::start(service.args((0..CHILDREN).map(|child| {
                    rig.stub.url(Manner::Instant, child) + "/a2a"
                })))?],
                Demand::Callers(rig.callers),
            )
        }
    };
    let made = Cell::new(0);
    let call =
        async || fan_out(&servers[made.replace(made.get() + 1) % servers.len()].endpoint).await;
    let load = async |demand, time| match demand {
        Demand::Callers(callers) => Load::timed(callers, time, call).await,
        Demand::PerSecond(rate) => Load::paced(rate, time, call).await,
    };
    let size = || number(&url, "pg_database_size(current_database())");
    let counters = || {
        let (own, database) = (
            servers.iter().map(Server::cpu_ms).sum::<Result<f64>>()?,
            family_cpu_ms(postgres.process())?,
        );
        Result::Ok([
            own + database,
            database,
            number(&url, "txid_current()")?,
            number(&url, "pg_current_wal_lsn() - '0/0'")?,
        ])
    };
    let empty = size()?;
    load(demand, WARM_UP).await?;
    let (before, busy, after) = (counters()?, load(demand, rig.time).await?, counters()?);
    let [cpu, database, commits, log] =
        [0, 1, 2, 3].map(|at| (after[at] - before[at]) / busy.count());
    let alone = load(Demand::Callers(1), WARM_UP).await?;
    let tasks = made.get() as f64;
    servers.into_iter().try_for_each(Server::stop)?;
    // A session's counts are in only once it has ended.
    let others = "count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'";
    until("the sessions to end", async || {
        Ok(number(&url, others)? == 0.0)
    })
    .await?;
    let rows = number(
        &url,
        "sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables",
    )? / tasks;
    let disk = (size()? - empty) / 1000.0 / tasks;
    drop_database(&url)?;
    Ok([
        busy.per_second(),
        cpu,
        database,
        commits,
        rows,
        log / 1000.0,
        disk,
        alone.latency_ms(0.5),
    ])
}

/// One of three nodes has all the tasks, each with a child at work, and is stopped.
async fn takeover(rig: &Rig, postgres: &Postgres, is_killed: bool) -> Result<[f64; 1]> {
    let (url, plan) = (
        postgres.database(),
        "name: held\nsteps: { s: { agent: child0, expect: any } }",
    );
    let muster = Muster::on(rig, Some(&url), Manner::Held, plan)?;
    let (first, others) = (muster.serve()?, [muster.serve()?, muster.serve()?]);
    let begin = async || {
        let mut params = message(&new_id(), json!({"text": "go"}));
        params["configuration"] = json!({"returnImmediately": true});
        call(&first.endpoint, "SendMessage", params).await.map(drop)
    };
    Load::counted(rig.callers, ORPHANS, begin).await?;
    let all_have = async |what: &str| {
        Ok(number(
            &url,
            &format!("count(*) FROM muster.chains WHERE key > 0 AND {what}"),
        )? == ORPHANS as f64)
    };
    until("the children to be at work", async || {
        all_have("length > 1").await
    })
    .await?;
    let began = Instant::now();
    if is_killed {
        drop(first)
    } else {
        first.stop()?
    }
    until("new owners", async || all_have("epoch = 2").await).await?;
    let seconds = began.elapsed().as_secs_f64();
    drop(others);
    drop_database(&url).map(|()| [seconds])
}
