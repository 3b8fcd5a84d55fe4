//! Starts and stops the servers under measurement, and reads their resource use from `/proc`.

use crate::Result;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// `/proc` counts CPU time in hundredths of a second on every Linux.
const MS_PER_TICK: f64 = 10.0;
const WAIT_TIMEOUT: Duration = Duration::from_secs(600);
const WAIT_POLL_INTERVAL: Duration = Duration::from_millis(50);
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(10);

// Indexes into what `stat_fields` gives.
/// `ppid`.
const PARENT_PID_FIELD: usize = 1;
/// `utime` and `stime`.
const OWN_CPU_FIELDS: Range<usize> = 11..13;
/// The same, and `cutime` and `cstime`, which count the children that have ended.
const OWN_AND_ENDED_CHILDREN_CPU_FIELDS: Range<usize> = 11..15;

/// A server under measurement. Each figure is the sum over its processes. Dropping it kills them,
/// as `kill -9` does.
pub(crate) struct Server {
    /// The URL that takes A2A's JSON-RPC calls.
    pub endpoint: String,
    processes: Vec<Child>,
}

impl Server {
    /// A server with no processes yet. [`Self::spawn`] adds them.
    pub(crate) fn new(endpoint: String) -> Self {
        Self {
            endpoint,
            processes: Vec::new(),
        }
    }

    pub(crate) fn spawn(&mut self, command: &mut Command) -> Result<&mut Child> {
        let process = command
            .spawn()
            .map_err(|error| format!("cannot start {:?}: {error}", command.get_program()))?;
        Ok(self.processes.push_mut(process))
    }

    /// Starts a server of one process, and waits for it to print `{"url": …}` once it listens.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let mut server = Self::new(String::new());
        let process = server.spawn(command.stdout(Stdio::piped()))?;
        let stdout = process.stdout.take().ok_or("no pipe")?;
        let mut first_line = String::new();
        BufReader::new(stdout).read_line(&mut first_line)?;
        let announcement: serde_json::Value = first_line.parse()?;
        let origin = announcement["url"].as_str().ok_or("no URL")?;
        server.endpoint = format!("{origin}/a2a");
        Ok(server)
    }

    /// Shuts it down gracefully, with `SIGTERM`, starting from the last process.
    pub(crate) fn stop(mut self) -> Result<()> {
        for process in self.processes.iter_mut().rev() {
            kill_process(Pid::from_child(process), Signal::TERM)?;
            process.wait()?;
        }
        Ok(())
    }

    /// Reads `/proc/PID/{file}` for each process, and adds up what `parse` finds there.
    fn sum_proc_file(&self, file: &str, parse: impl Fn(&str) -> Result<f64>) -> Result<f64> {
        let mut sum = 0.0;
        for process in &self.processes {
            let content = std::fs::read_to_string(format!("/proc/{}/{file}", process.id()))?;
            sum += parse(&content)?;
        }
        Ok(sum)
    }

    /// User and system time so far, over all threads.
    pub(crate) fn cpu_ms(&self) -> Result<f64> {
        self.sum_proc_file("stat", |stat| parse_cpu_ms(stat, OWN_CPU_FIELDS))
    }

    /// Resident memory now.
    pub(crate) fn resident_mib(&self) -> Result<f64> {
        self.sum_proc_file("status", |status| parse_mib(status, "VmRSS"))
    }

    /// The most resident memory so far.
    pub(crate) fn peak_mib(&self) -> Result<f64> {
        self.sum_proc_file("status", |status| parse_mib(status, "VmHWM"))
    }

    pub(crate) fn open_files(&self) -> Result<usize> {
        self.processes
            .iter()
            .map(|process| Ok(std::fs::read_dir(format!("/proc/{}/fd", process.id()))?.count()))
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

/// Reads a line such as `VmRSS: 1234 kB` from a `status` file.
fn parse_mib(status: &str, field: &str) -> Result<f64> {
    let kib: f64 = status
        .lines()
        .find(|line| line.starts_with(field))
        .and_then(|line| line.split_whitespace().nth(1))
        .ok_or("no such field")?
        .parse()?;
    Ok(kib / 1024.0)
}

/// The fields of a `stat` file that follow the program's name, which may itself contain spaces.
fn stat_fields(stat: &str) -> impl Iterator<Item = &str> {
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    after_name.split_whitespace()
}

fn parse_cpu_ms(stat: &str, fields: Range<usize>) -> Result<f64> {
    stat_fields(stat)
        .skip(fields.start)
        .take(fields.len())
        .map(|ticks| Ok(ticks.parse::<f64>()? * MS_PER_TICK))
        .sum()
}

/// The CPU time of a process and of its children, both running and ended.
pub(crate) fn cpu_ms_with_children(pid: u32) -> Result<f64> {
    let pid = pid.to_string();
    let is_process_or_child = |stat: &String| {
        let own_pid = stat.split(' ').next();
        let parent_pid = stat_fields(stat).nth(PARENT_PID_FIELD);
        own_pid == Some(&pid) || parent_pid == Some(&pid)
    };
    std::fs::read_dir("/proc")?
        .filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("stat")).ok())
        .filter(is_process_or_child)
        .map(|stat| parse_cpu_ms(&stat, OWN_AND_ENDED_CHILDREN_CPU_FIELDS))
        .sum()
}

/// Runs a command to its end. If it fails, the error is what it wrote to standard error.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(())
}

/// What a command took, from its start to its end.
pub(crate) struct Usage {
    pub cpu_ms: f64,
    pub seconds: f64,
    pub peak_mib: f64,
}

/// As [`run`], and measures the command.
pub(crate) async fn measure(command: &mut Command) -> Result<Usage> {
    let log = tempfile::NamedTempFile::new()?;
    let start = Instant::now();
    let mut program = Server::new(String::new());
    program.spawn(command.stderr(log.reopen()?))?;
    let mut peak_mib = 0.0;
    // A process that has exited has no figures for its memory. It keeps those for its CPU time
    // until it is waited for.
    while let Ok(so_far) = program.peak_mib() {
        peak_mib = so_far;
        tokio::time::sleep(MEMORY_POLL_INTERVAL).await;
    }
    let usage = Usage {
        cpu_ms: program.cpu_ms()?,
        seconds: start.elapsed().as_secs_f64(),
        peak_mib,
    };
    if !program.processes[0].wait()?.success() {
        return Err(std::fs::read_to_string(log.path())?.into());
    }
    Ok(usage)
}

/// Restricts this process to these cores, and with it every process that it starts from now on.
pub(crate) fn set_cpu_affinity(cores: RangeInclusive<usize>) -> Result<()> {
    let cpu_list = format!("{}-{}", cores.start(), cores.end());
    let pid = std::process::id().to_string();
    run(Command::new("taskset").args(["--all-tasks", "--cpu-list", "--pid", &cpu_list, &pid]))
}

/// The size of all the files beneath a folder.
pub(crate) fn folder_bytes(folder: &Path) -> Result<u64> {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| Ok(entry?.metadata()?.len()))
        .sum()
}

/// Polls until `condition` holds, and gives how long that took. `what` names it in the error.
pub(crate) async fn wait_for(
    what: &str,
    condition: impl AsyncFn() -> Result<bool>,
) -> Result<Duration> {
    let start = Instant::now();
    while !condition().await? {
        if start.elapsed() > WAIT_TIMEOUT {
            return Err(format!("gave up waiting for {what}").into());
        }
        tokio::time::sleep(WAIT_POLL_INTERVAL).await;
    }
    Ok(start.elapsed())
}
