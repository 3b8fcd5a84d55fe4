//! Replay: running past tasks through another plan, on the answers that were recorded.
//!
//! | Module | Job |
//! |---|---|
//! | `target` | Finds and checks the plan that the tasks are run through |
//! | `walk` | Reads the chosen tasks, one at a time |
//! | `erased` | Finds the erased tasks, which are in no list |

mod erased;
mod target;
pub(super) mod walk;
