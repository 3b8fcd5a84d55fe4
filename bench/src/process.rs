//! A server under measurement, read through `/proc`.

use crate::Result;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// `/proc` counts in hundredths of a second on every Linux.
const MS_PER_TICK: f64 = 10.0;
const PATIENCE: Duration = Duration::from_secs(600);

/// Dropping it is `kill -9`.
pub(crate) struct Server {
    pub endpoint: String,
    processes: Vec<Child>,
}

impl Server {
    pub(crate) fn at(endpoint: String) -> Self {
        Self {
            endpoint,
            processes: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, command: &mut Command) -> Result<()> {
        self.processes.push(
            command
                .spawn()
                .map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?,
        );
        Ok(())
    }

    /// Starts a server that prints `{"url": …}` once it listens.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let (mut server, mut line) = (Self::at(String::new()), String::new());
        server.add(command.stdout(Stdio::piped()))?;
        BufReader::new(server.processes[0].stdout.take().ok_or("no pipe")?).read_line(&mut line)?;
        server.endpoint = format!(
            "{}/a2a",
            line.parse::<serde_json::Value>()?["url"]
                .as_str()
                .ok_or("no URL")?
        );
        Ok(server)
    }

    /// Lets it shut down in good order.
    pub(crate) fn stop(mut self) -> Result<()> {
        for process in self.processes.iter_mut().rev() {
            kill_process(Pid::from_child(process), Signal::TERM)?;
            process.wait()?;
        }
        Ok(())
    }

    fn sum(&self, file: &str, figure: impl Fn(&str) -> Result<f64>) -> Result<f64> {
        self.processes
            .iter()
            .map(|one| {
                figure(&std::fs::read_to_string(format!(
                    "/proc/{}/{file}",
                    one.id()
                ))?)
            })
            .sum()
    }

    /// User and system time, over all threads.
    pub(crate) fn cpu_ms(&self) -> Result<f64> {
        self.sum("stat", |stat| cpu_ms_in(stat, 2))
    }

    pub(crate) fn memory_mib(&self, field: &str) -> Result<f64> {
        self.sum("status", |status| {
            let line = status.lines().find(|line| line.starts_with(field));
            Ok(line
                .and_then(|line| line.split_whitespace().nth(1))
                .ok_or("no such field")?
                .parse::<f64>()?
                / 1024.0)
        })
    }

    pub(crate) fn open_files(&self) -> Result<usize> {
        self.processes
            .iter()
            .map(|one| Ok(std::fs::read_dir(format!("/proc/{}/fd", one.id()))?.count()))
            .sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

/// The fields of a `stat` file that follow the program's name.
fn fields(stat: &str) -> impl Iterator<Item = &str> {
    stat.rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace()
}

/// The first two counts are its own, and the next two those of its children that have ended.
fn cpu_ms_in(stat: &str, counts: usize) -> Result<f64> {
    fields(stat)
        .skip(11)
        .take(counts)
        .map(|ticks| Ok(ticks.parse::<f64>()? * MS_PER_TICK))
        .sum()
}

/// The time of a process and of its children, living or not.
pub(crate) fn family_cpu_ms(parent: u32) -> Result<f64> {
    let parent = parent.to_string();
    let stats = std::fs::read_dir("/proc")?
        .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("stat")).ok());
    let is_kin =
        |stat: &String| [stat.split(' ').next(), fields(stat).nth(1)].contains(&Some(&parent));
    stats.filter(is_kin).map(|stat| cpu_ms_in(&stat, 4)).sum()
}

/// It holds for this process, and for those that it starts from now on.
pub(crate) fn keep_to_cores(cores: RangeInclusive<usize>) -> Result<()> {
    let (list, me) = (
        format!("{}-{}", cores.start(), cores.end()),
        std::process::id().to_string(),
    );
    let output = Command::new("taskset")
        .args(["--all-tasks", "--cpu-list", "--pid", &list, &me])
        .output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// The bytes of all the files beneath a folder.
pub(crate) fn size_of(folder: &Path) -> Result<u64> {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| Ok(entry?.metadata()?.len()))
        .sum()
}

/// Gives the seconds that it took.
pub(crate) async fn until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<f64> {
    let start = Instant::now();
    while !holds().await? {
        if start.elapsed() > PATIENCE {
            return Err(format!("gave up waiting for {what}").into());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(start.elapsed().as_secs_f64())
}
