//! Drafts: what the children of a step with `stream: true` have said so far. `docs/streaming.md`
//! gives the rules for users.
//!
//! ```text
//! an agent's events ─▶ DraftReader ─▶ Drafts ─▶ Transcript ─▶ TranscriptCursor ─▶ a subscriber
//!                      (a connector's)   ▲      (one a task)  (one a subscriber)
//!                          the task's committed state
//! ```
//!
//! # Who calls what
//!
//! 1. A connector shows a [`DraftReader`] all that its agent sends. The reader picks out what is
//!    meant for people, and gives [`DraftEdit`]s to the task's [`Drafts`].
//! 2. After each commit, the task's driver has [`Drafts`] follow the state. It opens a draft for
//!    each attempt that streams, and withdraws those that have come to nothing.
//! 3. [`Drafts`] lets the drafts take turns in one [`Transcript`].
//! 4. Each subscriber reads the transcript through a [`TranscriptCursor`], at its own pace. When
//!    the task ends, the cursor says how to get from what the subscriber has to the result.
//!
//! # What must hold
//!
//! - A draft is never an input of the machine, and never reaches the ledger.
//! - A subscriber that applies its cursor's changes has a beginning of the transcript, and at the
//!   end has exactly the result. The cursor checks that by a digest of what it has given out. So it
//!   holds whatever happened to the transcript in between, even a change of the task's owner.
//! - Appending costs time in proportion to the chunk, and not to the text so far.

mod content;
mod cursor;
#[cfg(test)]
mod tests;
mod transcript;
mod turns;

pub use crate::machine::answer::DraftReader;
pub use content::DraftContent;
pub(crate) use content::{ContentPosition, is_file};
pub use cursor::{LastChunk, TranscriptCursor};
pub use transcript::Transcript;
pub use turns::{DraftKey, Drafts};

use a2a_types::{COORDINATION_URI, Metadata, Part};
use muster_base::json_schemas;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The field of Muster's extension that marks an update as part of a draft.
pub const PROVISIONAL_KEY: &str = "provisional";

/// Whether an update with this metadata is part of a Muster's draft.
pub fn is_provisional(metadata: &Metadata) -> bool {
    metadata
        .get(COORDINATION_URI)
        .is_some_and(|fields| fields[PROVISIONAL_KEY] == true)
}

/// What a connector has learnt of one attempt's draft.
#[derive(Debug, PartialEq)]
pub enum DraftEdit {
    Append(String),
    /// The whole draft. It may well begin with what the draft had before.
    Set(DraftContent),
    /// A note on the agent's progress, which is no part of the draft.
    Note(String),
}

/// A change to the provisional text and files of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DraftChange {
    /// These parts follow those that came before.
    Append(#[schemars(with = "Vec<json_schemas::Part>")] Vec<Part>),
    /// These parts are all that there is now. There may be none.
    Replace(#[schemars(with = "Vec<json_schemas::Part>")] Vec<Part>),
    /// A child's note on its progress.
    Note(String),
}
