//! How much memory a task takes, so that the runtime can limit what it keeps loaded.

use crate::machine::state::child::Attempt;
use crate::machine::{Child, State};

/// Estimates the memory that a task's state takes.
#[derive(Clone, Copy)]
pub struct MemoryUse<'a> {
    pub(super) state: &'a State,
}

impl MemoryUse<'_> {
    /// Roughly how many bytes the whole state takes.
    pub fn footprint(self) -> usize {
        let state = self.state;
        let child_bytes = state.children.len() * (size_of::<Child>() + size_of::<Attempt>());
        state.message_bytes + state.result_bytes + state.outgoing_bytes + child_bytes
    }

    /// The part of the footprint that is in messages which no agent has acknowledged yet.
    pub fn outgoing_bytes(self) -> usize {
        self.state.outgoing_bytes
    }

    /// Whether the state can be dropped and folded again later. It cannot while `decide` has notes
    /// in it that are in no event.
    pub fn can_be_unloaded(self) -> bool {
        let pending = &self.state.pending;
        self.state.takeover_check.is_none() && pending.agenda.is_empty() && !pending.must_review
    }
}
