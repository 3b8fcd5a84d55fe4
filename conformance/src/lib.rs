//! Runs agents and callers that are written on the official A2A SDKs, as peers for tests.
//!
//! The peers are in this package's `peers` folder, and `peers/install` installs the SDKs beside them.

use serde_json::Value;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// An official SDK.
#[derive(Clone, Copy, Debug)]
pub enum Sdk {
    /// `a2a-sdk`.
    Python,
    /// `@a2a-js/sdk`.
    JavaScript,
}

/// A running agent, which is stopped when this is dropped. `peers/agent.py` says what it understands.
pub struct Agent {
    /// Its origin.
    pub url: String,
    process: Child,
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Sdk {
    fn command(self, script: &str) -> io::Result<Command> {
        let peers = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
        let (installed, program, ending) = match self {
            Self::Python => (".venv", peers.join(".venv/bin/python"), "py"),
            Self::JavaScript => ("node_modules", "node".into(), "mjs"),
        };
        if !peers.join(installed).exists() {
            return Err(io::Error::other(format!("the {self:?} SDK is not installed; run conformance/peers/install")));
        }
        let mut command = Command::new(program);
        command.arg(peers.join(script).with_extension(ending)).env("NO_PROXY", "127.0.0.1").stdout(Stdio::piped());
        Ok(command)
    }

    /// Starts an agent on loopback. Without `streaming`, its card says that it must be polled.
    pub fn agent(self, streaming: bool) -> io::Result<Agent> {
        let mut command = self.command("agent")?;
        command.args((!streaming).then_some("--no-streaming"));
        let mut agent = Agent { url: String::new(), process: command.spawn()? };
        let line = agent.process.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        agent.url = line.ok_or_else(|| io::Error::other("the agent ended before it had started"))??;
        Ok(agent)
    }

    /// Has the SDK's client call the agent at `url`, and gives what it saw: the tasks `sent`, `got` and `canceled`, the
    /// events `streamed`, and the page `listed`. The input `quick` must complete, and `slow` must work until canceled.
    pub fn call(self, url: &str, quick: &Value, slow: &Value) -> io::Result<Value> {
        let output = self.command("caller")?.args([url, &quick.to_string(), &slow.to_string()]).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
