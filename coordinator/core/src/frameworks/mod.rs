//! The quirks of agent frameworks, in a file for each. The rest of Muster calls these functions,
//! and does not know the frameworks' conventions itself.
//!
//! A framework needs a file only if it has its own metadata, stock phrases or wrappers. Microsoft
//! Agent Framework and Strands have none. They answer in status messages and in chunks, which
//! `machine::answer` reads for any agent.

pub(crate) mod adk;
mod fasta2a;
mod kagent;
pub mod langgraph;

pub(crate) use fasta2a::{WRAPPER_KEY, typed_output};

use a2a_types::{Artifact, Metadata, Part};

/// The keys in metadata under which frameworks report the tokens that they used.
pub const USAGE_KEYS: [&str; 2] = [adk::USAGE_KEY, kagent::USAGE_KEY];

/// Whether a framework marks the part as reasoning, a tool call or a tool's result. Such a part
/// belongs neither to an answer nor to the text of a question.
pub fn is_internal_part(part: &Part) -> bool {
    adk::is_internal_part(part)
        || kagent::is_internal_part(part)
        || fasta2a::is_internal_part(part)
        || langgraph::is_internal_part(part)
}

/// Whether a message or an artifact with this metadata is a streamed token, which the framework
/// later sends again as part of a complete one.
pub fn is_partial(metadata: &Metadata) -> bool {
    adk::is_partial(metadata) || kagent::is_partial(metadata)
}

/// Whether the framework made the artifact for its own purposes, so that it holds no answer.
pub(crate) fn is_placeholder(artifact: &Artifact) -> bool {
    langgraph::is_interrupt(artifact) || langgraph::is_empty_response(artifact)
}

fn is_flag_set(metadata: &Metadata, key: &str) -> bool {
    metadata.get(key).is_some_and(|value| *value == true)
}
