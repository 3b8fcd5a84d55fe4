//! Replay: running past tasks through another plan, on the answers that were recorded.
//!
//! | Module | Job |
//! |---|---|
//! | `target` | Finds and checks the plan that the tasks are run through |
//! | `walk` | Reads the chosen tasks, one at a time |
//! | `to_test` | Writes one task as a test of its plan |
//! | `erased` | Finds the erased tasks, which are in no list |
//! | `run` | Replays each task, and streams the report |
//! | `report` | The lines of that report, and their tally |
//! | `candidate` | Asks a candidate agent the recorded questions |

pub(super) mod candidate;
mod erased;
pub(super) mod report;
pub(super) mod run;
mod target;
pub(super) mod to_test;
pub(super) mod walk;
