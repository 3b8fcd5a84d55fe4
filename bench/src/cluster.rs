//! Muster on PostgreSQL: beside DBOS, with more nodes, and when one of them stops.

use crate::client::{any_part, call, fan_out, nonblocking_send_params};
use crate::muster::{FANOUT_PLAN, Muster};
use crate::process::{Server, cpu_ms_with_children, set_cpu_affinity, wait_for};
use crate::stub::StubBehavior;
use crate::{Harness, Result, load};
use scratch_postgres::{Postgres, sql};
use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum ClusterCase {
    /// One node beside DBOS
    Dbos,
    /// 1, 2 and 4 nodes, each with the same callers
    Nodes,
    /// The same callers, spread over 1, 2 and 4 nodes
    Spread,
    /// 1, 2 and 4 nodes, each with the same light, steady load
    Steady,
    /// How soon other nodes claim the tasks of one that stops
    Takeover,
}

#[derive(Clone, Copy)]
enum ClusterContender {
    Muster { nodes: usize, demand: Demand },
    Dbos,
}

impl ClusterContender {
    fn label(self, harness: &Harness) -> String {
        let Self::Muster { nodes, demand } = self else {
            return format!("DBOS, {} callers", harness.callers);
        };
        match demand {
            Demand::Callers(callers) => format!("{nodes} x Muster, {callers} callers"),
            Demand::PerSecond(rate) => format!("{nodes} x Muster, {rate} a second"),
        }
    }
}

/// The load on all the nodes together.
#[derive(Clone, Copy)]
enum Demand {
    /// So many callers, who each make one call after another.
    Callers(usize),
    /// So many tasks a second.
    PerSecond(usize),
}

/// How the node is stopped in a takeover.
#[derive(Clone, Copy)]
enum StopSignal {
    Kill,
    Terminate,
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
/// How long the latency of a single caller is measured.
const ALONE_DURATION: Duration = Duration::from_secs(3);
/// How many tasks the stopped node has in a takeover.
const TAKEOVER_TASKS: usize = 1000;
const NODE_COUNTS: [usize; 3] = [1, 2, 4];
/// Tasks a second for each node, so few that four nodes leave the cores time to spare.
const STEADY_RATE: usize = 50;

pub(crate) fn start_postgres(harness: &Harness) -> Postgres {
    Postgres::start(&harness.data_dir, "")
}

/// Gives PostgreSQL the last core, and everything else the other cores. The database's CPU time
/// then shows the work that nodes ask of it, without the cost of sharing CPU caches with them.
pub(crate) fn start_postgres_on_own_core(harness: &Harness) -> Result<Postgres> {
    let last = std::thread::available_parallelism()?.get() - 1;
    let next_to_last = last
        .checked_sub(1)
        .ok_or("there is one core only; leave out --own-core")?;
    set_cpu_affinity(last..=last)?;
    let postgres = start_postgres(harness);
    set_cpu_affinity(0..=next_to_last)?;
    Ok(postgres)
}

pub(crate) async fn run(
    harness: &Harness,
    postgres: &Postgres,
    cases: Vec<ClusterCase>,
) -> Result<()> {
    let callers = harness.callers;
    for case in cases {
        let contenders = match case {
            ClusterCase::Dbos => {
                let demand = Demand::Callers(callers);
                vec![
                    ClusterContender::Dbos,
                    ClusterContender::Muster { nodes: 1, demand },
                ]
            }
            ClusterCase::Nodes => for_each_node_count(|nodes| Demand::Callers(nodes * callers)),
            ClusterCase::Spread => for_each_node_count(|_| Demand::Callers(callers)),
            ClusterCase::Steady => {
                for_each_node_count(|nodes| Demand::PerSecond(nodes * STEADY_RATE))
            }
            ClusterCase::Takeover => {
                compare_takeovers(harness, postgres).await?;
                continue;
            }
        };
        let labels: Vec<_> = contenders
            .iter()
            .map(|contender| contender.label(harness))
            .collect();
        let measure_one = async |index: usize| measure(harness, postgres, contenders[index]).await;
        harness.compare(&labels, FIGURES, measure_one).await?;
    }
    Ok(())
}

fn for_each_node_count(demand_for: impl Fn(usize) -> Demand) -> Vec<ClusterContender> {
    let contender = |nodes| ClusterContender::Muster {
        nodes,
        demand: demand_for(nodes),
    };
    NODE_COUNTS.map(contender).to_vec()
}

/// Runs a query that gives one number.
fn query_number(url: &str, query: &str) -> Result<f64> {
    Ok(sql(url, query)?.parse()?)
}

fn database_bytes(url: &str) -> Result<f64> {
    query_number(url, "SELECT pg_database_size(current_database())")
}

/// How many rows have been inserted, updated or deleted. A session's statistics are complete only
/// once it has ended, so this first waits for all other sessions to end.
async fn rows_written(url: &str) -> Result<f64> {
    let other_sessions = "SELECT count(*) - 1 FROM pg_stat_activity \
        WHERE datname = current_database() AND backend_type = 'client backend'";
    let have_ended = async || Ok(query_number(url, other_sessions)? == 0.0);
    wait_for("the sessions to end", have_ended).await?;
    query_number(
        url,
        "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables",
    )
}

/// Drops a used database, so that vacuuming it is not counted against the next contender.
pub(crate) fn drop_database(url: &str) -> Result<()> {
    let (server, name) = url.rsplit_once('/').ok_or("no name")?;
    sql(
        &format!("{server}/postgres"),
        &format!("DROP DATABASE {name} (FORCE)"),
    )?;
    Ok(())
}

/// Totals that only grow. They are read before and after a load.
struct Counters {
    /// Of the servers and the database together.
    total_cpu_ms: f64,
    database_cpu_ms: f64,
    /// The current transaction id, which grows by one for each transaction that writes.
    commits: f64,
    wal_bytes: f64,
}

impl Counters {
    fn read(servers: &[Server], postgres: &Postgres, url: &str) -> Result<Self> {
        let servers_cpu_ms = servers.iter().map(Server::cpu_ms).sum::<Result<f64>>()?;
        let database_cpu_ms = cpu_ms_with_children(postgres.postmaster_pid())?;
        Ok(Self {
            total_cpu_ms: servers_cpu_ms + database_cpu_ms,
            database_cpu_ms,
            commits: query_number(url, "SELECT txid_current()")?,
            wal_bytes: query_number(url, "SELECT pg_current_wal_lsn() - '0/0'")?,
        })
    }
}

fn start_dbos(harness: &Harness, url: &str) -> Result<Server> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/dbos");
    let mut command = Command::new(format!("{folder}/.venv/bin/python"));
    command
        .arg(format!("{folder}/service.py"))
        .arg(url)
        .args(harness.stub.instant_endpoints());
    Server::start(&mut command)
}

/// The figures, in the order of [`FIGURES`].
async fn measure(
    harness: &Harness,
    postgres: &Postgres,
    contender: ClusterContender,
) -> Result<[f64; FIGURES.len()]> {
    let url = postgres.create_database();
    // Declared here so that its data directory outlives the servers.
    let muster;
    let (servers, demand) = match contender {
        ClusterContender::Muster { nodes, demand } => {
            muster = Muster::on_postgres(&url, harness, StubBehavior::Instant, FANOUT_PLAN)?;
            let servers = (0..nodes).map(|_| muster.serve()).collect::<Result<_>>()?;
            (servers, demand)
        }
        ClusterContender::Dbos => {
            let server = start_dbos(harness, &url)?;
            (vec![server], Demand::Callers(harness.callers))
        }
    };

    let tasks_sent = Cell::new(0);
    let call_next_server = async || {
        let server = &servers[tasks_sent.get() % servers.len()];
        tasks_sent.set(tasks_sent.get() + 1);
        fan_out(&server.endpoint).await
    };
    let apply_load = async |demand, duration| match demand {
        Demand::Callers(callers) => load::for_duration(callers, duration, call_next_server).await,
        Demand::PerSecond(rate) => load::at_rate(rate, duration, call_next_server).await,
    };

    let empty_bytes = database_bytes(&url)?;
    apply_load(demand, WARM_UP).await?;
    let before = Counters::read(&servers, postgres, &url)?;
    let busy = apply_load(demand, harness.duration).await?;
    let after = Counters::read(&servers, postgres, &url)?;
    let alone = apply_load(Demand::Callers(1), ALONE_DURATION).await?;
    for server in servers {
        server.stop()?;
    }
    let rows = rows_written(&url).await?;
    let added_bytes = database_bytes(&url)? - empty_bytes;
    drop_database(&url)?;

    // The counters cover the busy period alone. Rows and disk cover all three periods.
    let busy_tasks = busy.count();
    let all_tasks = tasks_sent.get() as f64;
    Ok([
        busy.per_second(),
        (after.total_cpu_ms - before.total_cpu_ms) / busy_tasks,
        (after.database_cpu_ms - before.database_cpu_ms) / busy_tasks,
        (after.commits - before.commits) / busy_tasks,
        rows / all_tasks,
        (after.wal_bytes - before.wal_bytes) / busy_tasks / 1000.0,
        added_bytes / 1000.0 / all_tasks,
        alone.p50_ms(),
    ])
}

async fn compare_takeovers(harness: &Harness, postgres: &Postgres) -> Result<()> {
    let labels = ["SIGKILL", "SIGTERM"].map(String::from);
    let signals = [StopSignal::Kill, StopSignal::Terminate];
    let figures = ["Seconds until all have new owners"];
    let measure_one = async |index: usize| {
        let elapsed = time_takeover(harness, postgres, signals[index]).await?;
        Ok([elapsed.as_secs_f64()])
    };
    harness.compare(&labels, figures, measure_one).await
}

/// Gives one of three nodes all the tasks, each with a child at work, and stops that node. Returns
/// how long it takes until the other two have claimed every task.
async fn time_takeover(
    harness: &Harness,
    postgres: &Postgres,
    signal: StopSignal,
) -> Result<Duration> {
    let url = postgres.create_database();
    let plan = "name: held\nsteps: { s: { agent: child0, expect: any } }";
    let muster = Muster::on_postgres(&url, harness, StubBehavior::Held, plan)?;
    let owner = muster.serve()?;
    let other_nodes = [muster.serve()?, muster.serve()?];

    let start_task = async || {
        let params = nonblocking_send_params(any_part());
        call(&owner.endpoint, "SendMessage", params).await?;
        Ok(())
    };
    load::for_calls(harness.callers, TAKEOVER_TASKS, start_task).await?;
    let all_tasks_match = |condition: &str| {
        let query = format!("SELECT count(*) FROM muster.chains WHERE key > 0 AND {condition}");
        Ok(query_number(&url, &query)? == TAKEOVER_TASKS as f64)
    };
    wait_for("the children to be at work", async || {
        all_tasks_match("length > 1")
    })
    .await?;

    let stopped_at = Instant::now();
    match signal {
        StopSignal::Kill => drop(owner),
        StopSignal::Terminate => owner.stop()?,
    }
    wait_for("new owners", async || all_tasks_match("epoch = 2")).await?;
    let elapsed = stopped_at.elapsed();
    drop(other_nodes);
    drop_database(&url)?;
    Ok(elapsed)
}
