//! A server under measurement, read through `/proc`.

use crate::Result;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// `/proc` counts in hundredths of a second on every Linux.
const MS_PER_TICK: f64 = 10.0;

pub(crate) struct Server {
    pub url: String,
    child: Child,
}

impl Server {
    /// Starts a server that prints `{"url": …}` once it listens.
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let mut server = Self { url: String::new(), child: command.stdout(Stdio::piped()).spawn()? };
        let mut line = String::new();
        BufReader::new(server.child.stdout.take().ok_or("no pipe")?).read_line(&mut line)?;
        server.url = serde_json::from_str::<serde_json::Value>(&line)?["url"].as_str().ok_or("no URL")?.to_owned();
        Ok(server)
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }

    /// User and system time, over all threads.
    pub(crate) fn cpu_ms(&self) -> Result<f64> {
        let stat = self.read("stat")?;
        let ticks = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        ticks.map(|count| Ok(count.parse::<f64>()? * MS_PER_TICK)).sum()
    }

    pub(crate) fn memory_mib(&self, field: &str) -> Result<f64> {
        let status = self.read("status")?;
        let kib = status.lines().find(|line| line.starts_with(field)).and_then(|line| line.split_whitespace().nth(1));
        Ok(kib.ok_or("no such field")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
