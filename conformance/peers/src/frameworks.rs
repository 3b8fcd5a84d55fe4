//! Agents on real frameworks, with a canned model.
//!
//! `frameworks/canned.py` lists the requests that they understand.

use crate::{PeerServer, start_server};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

/// A framework, set up in one of the ways that change how it answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framework {
    /// Microsoft Agent Framework, with its defaults. It answers in a `WORKING` status.
    AgentFramework,
    /// Microsoft Agent Framework, with `stream=True`. It answers in artifact chunks.
    AgentFrameworkStreaming,
    /// LangGraph's Agent Server. It needs `unshare` and `ip`.
    LangGraph,
    /// Strands, with its defaults. Tokens come as status updates.
    Strands,
    /// Strands, with tokens as artifact chunks.
    StrandsChunks,
    /// fasta2a, for an agent whose output is text.
    FastA2a,
    /// fasta2a, for an agent whose output is typed.
    FastA2aTyped,
}

impl Framework {
    /// Starts this framework's agent on loopback, in a `folder` where it may leave files. The
    /// agent's `url` leads to its card.
    pub fn agent(self, folder: &Path) -> io::Result<PeerServer> {
        let (name, flag) = match self {
            Self::AgentFramework => ("agent_framework", None),
            Self::AgentFrameworkStreaming => ("agent_framework", Some("--stream")),
            Self::LangGraph => ("langgraph", None),
            Self::Strands => ("strands", None),
            Self::StrandsChunks => ("strands", Some("--chunks")),
            Self::FastA2a => ("fasta2a", None),
            Self::FastA2aTyped => ("fasta2a", Some("--typed")),
        };
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("frameworks");
        let python = scripts.join(".venv").join(name).join("bin/python");
        if !python.exists() {
            return Err(io::Error::other(format!(
                "{name} is not installed; run conformance/peers/install"
            )));
        }
        let script = scripts.join(format!("on_{name}.py"));
        start_server(
            Command::new(python)
                .arg(script)
                .args(flag)
                .current_dir(folder)
                .stdout(Stdio::piped()),
        )
    }
}
