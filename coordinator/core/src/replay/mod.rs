//! Runs a past task through another plan, on the answers that were recorded.

pub mod candidate;
pub mod diff;
mod explain;
mod recording;
mod to_test;
mod verdict;

pub use explain::Gap;
pub use recording::{RecordedAttempt, RecordedChild, RecordedEnd, Recording};
pub use to_test::{Limitation, NotWritten, WrittenTest, to_test};
pub use verdict::{
    Difference, EffectChange, EffectChangeKind, Ending, Replayed, Unknown, UnknownCause, Verdict,
};

use crate::machine::TaskAgents;
use crate::plan::Program;

/// Says how the recorded task would have gone under `candidate`.
///
/// `agents` are those that a new task of the candidate would get. They count only for the agents
/// and skills that the recorded task had no pin for.
pub fn replay(recording: &Recording, _candidate: &Program, _agents: &TaskAgents) -> Verdict {
    let unknown = if recording.state().settled {
        Unknown::TooMuchWork
    } else {
        Unknown::NotSettled
    };
    Verdict::CannotBeJudged(unknown.into())
}
