//! What Muster knows of agent frameworks, in a file for each. The rest of Muster asks its questions here.
//!
//! A framework needs a file only if it has marks, words or wrappers of its own. Microsoft Agent Framework and Strands
//! have none. They answer in status messages and in chunks, which `machine::answer` reads for any agent.

pub(crate) mod adk;
mod fasta2a;
mod kagent;
pub mod langgraph;

pub(crate) use fasta2a::{WRAPPER_KEY, typed_output};

use a2a_types::{Artifact, Metadata, Part};

/// The keys in metadata under which frameworks report the tokens that they used.
pub const USAGE_KEYS: [&str; 2] = [adk::USAGE_KEY, kagent::USAGE_KEY];

/// Whether the part is reasoning or tool traffic, and so is no part of an answer or of a question's words.
pub fn is_aside(part: &Part) -> bool {
    adk::is_aside(part)
        || kagent::is_aside(part)
        || fasta2a::is_aside(part)
        || langgraph::is_aside(part)
}

/// Whether a message or an artifact with this metadata is a token, which the framework sends again in a whole one.
pub fn is_partial(metadata: &Metadata) -> bool {
    adk::is_partial(metadata) || kagent::is_partial(metadata)
}

/// Whether the artifact is the framework's own, and holds no answer.
pub(crate) fn is_placeholder(artifact: &Artifact) -> bool {
    langgraph::is_interrupt(artifact) || langgraph::is_empty_response(artifact)
}

fn is_flag_set(metadata: &Metadata, key: &str) -> bool {
    metadata.get(key).is_some_and(|value| *value == true)
}
