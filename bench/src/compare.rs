//! The main comparison: one request, eight children and one merged reply, on each contender.

use crate::client::{fan_out, get_path};
use crate::load::{self, LoadStats};
use crate::muster::{FANOUT_PLAN, Muster};
use crate::process::{Server, folder_bytes};
use crate::stub::StubBehavior;
use crate::{Harness, Result, restate};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Contender {
    Muster,
    Restate,
    Proxy,
    /// Muster, with children that stream
    Streamed,
    /// Muster, with children that must be polled
    Polled,
    /// Muster, with its metrics read every second
    Scraped,
    /// Muster, with every span sent to a collector that never answers
    Traced,
    /// The build that `--other` names
    Other,
}

const FIGURES: [&str; 8] = [
    "CPU ms a task, under load",
    "CPU ms a task, alone",
    "Tasks a second, under load",
    "p50 ms, alone",
    "p99 ms, under load",
    "Idle MiB",
    "Peak MiB",
    "Disk kB a task",
];
const WARM_UP: Duration = Duration::from_secs(2);
const SCRAPE_INTERVAL: Duration = Duration::from_secs(1);

/// `other_build` is the program for [`Contender::Other`], which is left out if there is none.
pub(crate) async fn run(
    harness: &Harness,
    mut contenders: Vec<Contender>,
    other_build: Option<PathBuf>,
) -> Result<()> {
    if other_build.is_none() {
        contenders.retain(|contender| *contender != Contender::Other);
    }
    let names: Vec<_> = contenders
        .iter()
        .map(|contender| format!("{contender:?}"))
        .collect();
    let measure_one = async |index: usize| {
        let setup = ContenderSetup::new(harness, contenders[index], other_build.clone())?;
        setup.measure().await
    };
    harness.compare(&names, FIGURES, measure_one).await
}

/// What one round of one contender needs. All contenders get the same, and each uses its own part.
struct ContenderSetup<'a> {
    harness: &'a Harness,
    contender: Contender,
    muster: Muster,
    restate_folder: tempfile::TempDir,
    /// The collector for [`Contender::Traced`]. Nothing reads from it, so it never answers.
    _collector: TcpListener,
}

/// One period of load, and the server's CPU time in it.
struct Phase {
    stats: LoadStats,
    cpu_ms_per_task: f64,
}

impl<'a> ContenderSetup<'a> {
    fn new(
        harness: &'a Harness,
        contender: Contender,
        other_build: Option<PathBuf>,
    ) -> Result<Self> {
        let behavior = match contender {
            Contender::Streamed => StubBehavior::Streamed,
            Contender::Polled => StubBehavior::Polled,
            _ => StubBehavior::Instant,
        };
        let mut muster = match other_build {
            Some(program) if contender == Contender::Other => {
                Muster::with_program(program, harness, behavior, FANOUT_PLAN)?
            }
            _ => Muster::new(harness, behavior, FANOUT_PLAN)?,
        };
        let collector = TcpListener::bind("127.0.0.1:0")?;
        if contender == Contender::Traced {
            let url = format!("http://{}", collector.local_addr()?);
            muster.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", url));
        }
        Ok(Self {
            harness,
            contender,
            muster,
            restate_folder: harness.temp_folder()?,
            _collector: collector,
        })
    }

    /// The figures, in the order of [`FIGURES`].
    async fn measure(&self) -> Result<[f64; FIGURES.len()]> {
        let Harness {
            callers, duration, ..
        } = *self.harness;

        // A first start creates the store, whose fixed size is not counted against the tasks.
        self.start_and_run_one_task().await?.stop()?;
        let bytes_before = self.stored_bytes()?;
        let server = self.start_and_run_one_task().await?;
        let idle_mib = server.resident_mib()?;

        let warm_up = self.run_phase(&server, callers, WARM_UP).await?;
        let alone = self.run_phase(&server, 1, duration).await?;
        let busy = self.run_phase(&server, callers, duration).await?;
        let peak_mib = server.peak_mib()?;
        server.stop()?;

        let added_kb = self.stored_bytes()?.saturating_sub(bytes_before) as f64 / 1000.0;
        // The second start ran one task too.
        let tasks = 1.0 + warm_up.stats.count() + alone.stats.count() + busy.stats.count();
        Ok([
            busy.cpu_ms_per_task,
            alone.cpu_ms_per_task,
            busy.stats.per_second(),
            alone.stats.p50_ms(),
            busy.stats.p99_ms(),
            idle_mib,
            peak_mib,
            added_kb / tasks,
        ])
    }

    async fn start_and_run_one_task(&self) -> Result<Server> {
        let child_urls = self.harness.stub.instant_endpoints();
        let server = match self.contender {
            Contender::Restate => restate::start(self.restate_folder.path(), child_urls).await?,
            Contender::Proxy => {
                let mut this_program = Command::new(std::env::current_exe()?);
                Server::start(this_program.arg("proxy").args(child_urls))?
            }
            _ => self.muster.serve()?,
        };
        fan_out(&server.endpoint).await?;
        Ok(server)
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(folder_bytes(self.muster.folder.path())? + folder_bytes(self.restate_folder.path())?)
    }

    async fn run_phase(
        &self,
        server: &Server,
        callers: usize,
        duration: Duration,
    ) -> Result<Phase> {
        let cpu_ms_before = server.cpu_ms()?;
        let tasks = load::for_duration(callers, duration, async || fan_out(&server.endpoint).await);
        let is_scraped = self.contender == Contender::Scraped;
        let stats = tokio::select! {
            stats = tasks => stats?,
            failure = self.scrape_until_failure(server), if is_scraped => failure?,
        };
        let cpu_ms_per_task = (server.cpu_ms()? - cpu_ms_before) / stats.count();
        Ok(Phase {
            stats,
            cpu_ms_per_task,
        })
    }

    /// Reads the metrics again and again. It returns only with an error.
    async fn scrape_until_failure<T>(&self, server: &Server) -> Result<T> {
        loop {
            let token = self.muster.operator_token()?;
            get_path(&server.endpoint, "/metrics", &token).await?;
            tokio::time::sleep(SCRAPE_INTERVAL).await;
        }
    }
}
