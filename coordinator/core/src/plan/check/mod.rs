//! Checks that a compiled plan must also pass: against the pinned agents, and for likely mistakes.

pub(super) mod agents;
pub(super) mod confined;
pub(super) mod lax_schemas;
pub(super) mod lint;
mod shapes;
mod waiting_time;
