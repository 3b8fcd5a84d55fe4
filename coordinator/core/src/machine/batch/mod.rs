//! A task seen as a batch of items: how far it has got, and what went wrong.
//!
//! | Method                     | Gives                                  | Its cost grows with |
//! |----------------------------|----------------------------------------|---------------------|
//! | [`Batch::progress`]        | The items of each outermost `for_each` | The plan's steps    |
//! | [`Batch::step_counts`]     | Counts for every step, at any depth    | The task's runs     |
//! | [`Batch::failure_causes`]  | The failures, grouped by cause         | The task's slots    |
//!
//! A driver works out the progress after every commit while someone watches, so that must never go
//! through the children, the slots or the runs inside a `for_each`.

mod causes;
mod counts;
mod progress;
mod wording;

pub use causes::{FailureCause, FailureExample};
pub use counts::StepCounts;
pub use progress::{ItemProgress, TaskProgress};

use super::State;

/// A read-only view of a task's state, like those in [`views`](super::views).
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    state: &'a State,
}

impl State {
    /// The task's progress by items, and its failures by cause.
    pub fn batch(&self) -> Batch<'_> {
        Batch { state: self }
    }
}
