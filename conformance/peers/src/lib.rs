//! Runs agents and callers that are written on the official A2A SDKs and on agent frameworks, as peers for tests.
//!
//! The scripts are in this package's folder, and `install` there installs their SDKs beside them.

mod frameworks;
mod rust;

pub use frameworks::Framework;

use serde_json::Value;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// The standard bindings, as cards name them.
pub const BINDINGS: [&str; 3] = ["JSONRPC", "HTTP+JSON", "GRPC"];

/// An official SDK.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sdk {
    /// `a2a-sdk` 1.x.
    Python,
    /// `@a2a-js/sdk`.
    JavaScript,
    /// `a2a-lf` and its fellows, in this process.
    Rust,
    /// `a2a-sdk` 0.3, which speaks that version of A2A.
    PythonV03,
    /// Google's Agent Development Kit, on a scripted model. `adk/agent.py` says what it understands.
    Adk,
}

/// A running agent, which is stopped when this is dropped. `agent.py` says what it understands.
pub struct Agent {
    /// Its origin.
    pub url: String,
    _running: Box<dyn Send + Sync>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A server's first line is its origin.
fn start(command: &mut Command) -> io::Result<Agent> {
    let mut process = Process(command.spawn()?);
    let line = process
        .0
        .stdout
        .take()
        .and_then(|output| BufReader::new(output).lines().next());
    let url = line.ok_or_else(|| io::Error::other("the server ended before it had started"))??;
    Ok(Agent {
        url,
        _running: Box::new(process),
    })
}

/// Starts an OpenID provider on loopback. `provider.mjs` says which clients it has.
pub fn provider() -> io::Result<Agent> {
    start(&mut Sdk::JavaScript.command("provider")?)
}

/// Starts the Python SDK's agent under OpenTelemetry, sending its spans to this OTLP collector.
pub fn traced(collector: &str) -> io::Result<Agent> {
    start(
        Sdk::Python
            .command("traced")?
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector)
            .env("OTEL_SERVICE_NAME", "stock"),
    )
}

impl Sdk {
    /// Those of A2A 1.0, each of which has all three bindings.
    pub const CURRENT: [Self; 3] = [Self::Python, Self::JavaScript, Self::Rust];

    fn command(self, script: &str) -> io::Result<Command> {
        let peers = Path::new(env!("CARGO_MANIFEST_DIR"));
        let (installed, script) = match self {
            Self::JavaScript => ("node_modules", format!("{script}.mjs")),
            Self::PythonV03 => ("v03/.venv", format!("v03/{script}.py")),
            Self::Adk => (".venv", format!("adk/{script}.py")),
            Self::Python | Self::Rust => (".venv", format!("{script}.py")),
        };
        if !peers.join(installed).exists() {
            return Err(io::Error::other(format!(
                "the {self:?} SDK is not installed; run conformance/peers/install"
            )));
        }
        let mut command = Command::new(if self == Self::JavaScript {
            "node".into()
        } else {
            peers.join(installed).join("bin/python")
        });
        command
            .arg(peers.join(script))
            .env("no_proxy", "127.0.0.1")
            .env("NO_PROXY", "127.0.0.1")
            .stdout(Stdio::piped());
        Ok(command)
    }

    /// Starts an agent on loopback. Without `streaming`, its card says that it must be polled.
    pub fn agent(self, streaming: bool) -> io::Result<Agent> {
        if self == Self::Rust {
            return rust::agent(streaming);
        }
        start(
            self.command("agent")?
                .args((!streaming).then_some("--no-streaming")),
        )
    }

    /// Starts an MCP server on streamable HTTP, on the official MCP SDK for this language. Its URL is whole.
    /// `tools.py` says what it offers.
    pub fn tools(self) -> io::Result<Agent> {
        start(self.command("tools")?.arg("http"))
    }

    /// The command that runs the same server on standard input and output.
    pub fn tools_command(self) -> io::Result<Vec<String>> {
        let command = self.command("tools")?;
        Ok([command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(|word| word.to_string_lossy().into())
            .collect())
    }

    /// Has the SDK's client call the agent at `url`, and gives what it saw: the tasks `sent`, `got` and `canceled`, the
    /// events `streamed`, the page `listed`, and whether a `missing` task was said to be. The input `quick` must complete, and `slow` must
    /// work until canceled.
    pub fn call(self, url: &str, binding: &str, quick: &Value, slow: &Value) -> io::Result<Value> {
        match self {
            Self::Rust => rust::call(url, binding, quick, slow),
            _ => self.run(
                "caller",
                &[url, binding, &quick.to_string(), &slow.to_string()],
            ),
        }
    }

    /// Runs one of the SDK's scripts, such as `caller` or `cards`, and gives the JSON that it prints.
    pub fn run(self, script: &str, arguments: &[&str]) -> io::Result<Value> {
        let output = self.command(script)?.args(arguments).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
