//! Starts a contender's processes, and reads what they use.

use super::Contender;
use super::agent::Agent;
use super::caller::Caller;
use crate::client::get_path;
use crate::cluster::drop_database;
use crate::muster::Muster;
use crate::process::{Server, cpu_ms_with_children};
use crate::{Harness, Result};
use scratch_postgres::Postgres;
use std::process::Command;

const LIVE_PLAN: &str = include_str!("../../live.yaml");

/// One contender, running. A figure that does not apply to it is NaN.
#[derive(Default)]
pub(super) struct Deployment {
    /// The first takes the messages. Subscribers go to the second, if there is one.
    servers: Vec<Server>,
    /// Declared after the servers, so that its data directory outlives them.
    muster: Option<Muster>,
    /// For the first server, if that is a Muster.
    operator_token: Option<String>,
    database: Option<Database>,
}

struct Database {
    url: String,
    postmaster_pid: u32,
}

/// How often tasks have waited for a commit, and for how long in all.
pub(super) struct Commits {
    count: f64,
    seconds: f64,
}

impl Commits {
    pub(super) fn mean_ms_since(&self, earlier: &Self) -> f64 {
        1000.0 * (self.seconds - earlier.seconds) / (self.count - earlier.count)
    }
}

impl Deployment {
    /// Only [`Contender::Cluster`] needs `postgres`.
    pub(super) fn start(
        contender: Contender,
        harness: &Harness,
        agent: &Agent,
        postgres: Option<&Postgres>,
    ) -> Result<Self> {
        match contender {
            Contender::Direct => Ok(Self::default()),
            Contender::Proxy => {
                let mut this_program = Command::new(std::env::current_exe()?);
                Self::start_relay(this_program.arg("stream-proxy"), agent)
            }
            Contender::Python => {
                let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/relay");
                let mut python = Command::new(format!("{folder}/.venv/bin/python"));
                python
                    .arg(format!("{folder}/relay.py"))
                    .env("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false");
                Self::start_relay(&mut python, agent)
            }
            Contender::Muster => Self::start_muster(harness, agent, None),
            Contender::Cluster => {
                let postgres = postgres.ok_or("PostgreSQL has not been started")?;
                let database = Database {
                    url: postgres.create_database(),
                    postmaster_pid: postgres.postmaster_pid(),
                };
                Self::start_muster(harness, agent, Some(database))
            }
        }
    }

    fn start_relay(command: &mut Command, agent: &Agent) -> Result<Self> {
        Ok(Self {
            servers: vec![Server::start(command.arg(agent.endpoint()))?],
            ..Self::default()
        })
    }

    /// Starts one server on SQLite, or two nodes on `database`.
    fn start_muster(harness: &Harness, agent: &Agent, database: Option<Database>) -> Result<Self> {
        let url = database.as_ref().map(|database| database.url.as_str());
        let muster = Muster::empty(url, harness)?;
        muster.run(&["agents", "add", "storyteller", &agent.origin])?;
        muster.add_plan(LIVE_PLAN)?;
        let mut servers = vec![muster.serve()?];
        let operator_token = Some(muster.operator_token()?);
        if database.is_some() {
            servers.push(muster.serve()?);
        }
        Ok(Self {
            servers,
            muster: Some(muster),
            operator_token,
            database,
        })
    }

    pub(super) fn caller(&self, contender: Contender, agent: &Agent) -> Caller {
        let mut endpoints = self.servers.iter().map(|server| server.endpoint.clone());
        Caller {
            endpoint: endpoints.next().unwrap_or_else(|| agent.endpoint()),
            subscribe_at: endpoints.next(),
            may_fall_behind: contender == Contender::Python,
        }
    }

    fn sum_over_servers(&self, figure: impl Fn(&Server) -> Result<f64>) -> Result<f64> {
        if self.servers.is_empty() {
            return Ok(f64::NAN);
        }
        self.servers.iter().map(figure).sum()
    }

    /// Of the servers and the database together.
    pub(super) fn cpu_ms(&self) -> Result<f64> {
        let database_ms = match &self.database {
            Some(database) => cpu_ms_with_children(database.postmaster_pid)?,
            None => 0.0,
        };
        Ok(self.sum_over_servers(Server::cpu_ms)? + database_ms)
    }

    /// Of the servers alone.
    pub(super) fn peak_mib(&self) -> Result<f64> {
        self.sum_over_servers(Server::peak_mib)
    }

    /// From the metrics of the server that owns the tasks.
    pub(super) async fn commits(&self) -> Result<Commits> {
        let Some(token) = &self.operator_token else {
            return Ok(Commits {
                count: f64::NAN,
                seconds: f64::NAN,
            });
        };
        let metrics = get_path(&self.servers[0].endpoint, "/metrics", token).await?;
        let read = |name: &str| -> Result<f64> {
            let value = metrics.lines().find_map(|line| line.strip_prefix(name));
            let value = value.ok_or_else(|| format!("the metrics lack {name}"))?;
            Ok(value.trim().parse()?)
        };
        Ok(Commits {
            count: read("muster_commit_duration_seconds_count")?,
            seconds: read("muster_commit_duration_seconds_sum")?,
        })
    }

    /// Kills the servers, with whatever work they still have, and removes their stores.
    pub(super) fn remove(self) -> Result<()> {
        drop(self.servers);
        drop(self.muster);
        self.database
            .map_or(Ok(()), |database| drop_database(&database.url))
    }
}
