//! Runs a past task through another plan, the *candidate*, on what was recorded.
//!
//! `muster replay` makes a [`Recording`] of each past task, and calls [`replay`]. That runs the real
//! machine in virtual time, with the task's own id, start, caller and request. Everything else from
//! outside comes from the recording, at its recorded time. What happened to a message is moved in
//! time only if the candidate sends that message at another time.
//!
//! What must hold:
//!
//! - A task that is replayed under its own plan is [`Verdict::Same`].
//! - Nothing is guessed. The replay stops at the first thing that the recording does not show.
//! - The cost is linear in the size of the task, and any candidate comes to an end.
//!
//! | Module | Subject |
//! |---|---|
//! | `timeline` | Sorts the recorded events into decisions, turns and transmissions |
//! | `cues` | Works back from an event to the input that caused it |
//! | `matching` | Says when two pieces of work are the same |
//! | `world` | Finds the counterpart of each piece of the candidate's work, and schedules its cues |
//! | `inputs` | Gives the machine the cues that are due, and notices what is missing |
//! | `admission` | Makes each message wait for its agent as the recorded one did |
//! | `run` | The clock and the main loop |
//! | `effects` | Finds the calls, undos and approvals that would be dropped, and the undos that would be added |

mod admission;
pub mod candidate;
mod cues;
pub mod diff;
mod effects;
mod explain;
mod inputs;
mod matching;
mod recording;
mod run;
mod timeline;
mod to_test;
mod verdict;
mod world;

pub use explain::Gap;
pub use recording::{RecordedAttempt, RecordedChild, RecordedEnd, Recording};
pub use to_test::{Limitation, NotWritten, WrittenTest, to_test};
pub use verdict::{
    Difference, EffectChange, EffectChangeKind, Ending, Replayed, Unknown, UnknownCause, Verdict,
};

use crate::machine::{TaskAgents, create_again};
use crate::plan::Program;
use run::Replay;
use timeline::Timeline;
use world::World;

const MAX_LISTED_EFFECTS: usize = 100;
/// A replay may make this many events, and [`EVENTS_PER_RECORDED_EVENT`] for each recorded one.
const BASE_EVENTS: usize = 1_000_000;
const EVENTS_PER_RECORDED_EVENT: usize = 10;

/// Says how the recorded task would have gone under `candidate`.
///
/// `agents` are those that a new task of the candidate would get. They count only for the agents
/// and skills that the recorded task had no pin for.
pub fn replay(recording: &Recording, candidate: &Program, agents: &TaskAgents) -> Verdict {
    let max_events = BASE_EVENTS + EVENTS_PER_RECORDED_EVENT * recording.events().len();
    replay_within(recording, candidate, agents, max_events)
}

pub(crate) fn replay_within(
    recording: &Recording,
    candidate: &Program,
    agents: &TaskAgents,
    max_events: usize,
) -> Verdict {
    let Some(recorded) = recording.ending().filter(|_| recording.state().settled) else {
        return Verdict::CannotBeJudged(Unknown::NotSettled.into());
    };
    let first_state = recording.first_state();
    let state = match create_again(&first_state, recording.program(), candidate, agents) {
        Ok(state) => state,
        Err(refusal) => return different(recorded, Replayed::Refused(refusal.message), Vec::new()),
    };
    if candidate.uses_history() && !recording.program().uses_history() {
        return Verdict::CannotBeJudged(Unknown::HistoryNotKept.into());
    }

    let timeline = Timeline::of(recording, first_state);
    let world = World::new(recording, &timeline);
    let mut replay = Replay::new(world, state, candidate, max_events);
    let outcome = replay.run();

    // A task that has ended differently is different, whatever becomes of its undos.
    if let Some(replayed) = Ending::of(&replay.state).filter(|_| replay.is_ending_sure) {
        let effects = effects::effect_changes(&replay.world, &replay.state);
        if !effects.is_empty() || !replayed.is_same_as(&recorded) {
            return different(recorded, Replayed::Ended(replayed), effects);
        }
    }
    match outcome {
        Ok(()) => Verdict::Same,
        Err(unknown) => Verdict::CannotBeJudged(unknown.into()),
    }
}

fn different(recorded: Ending, replayed: Replayed, mut effects: Vec<EffectChange>) -> Verdict {
    let effect_count = effects.len();
    effects.truncate(MAX_LISTED_EFFECTS);
    Verdict::Different(Box::new(Difference {
        recorded,
        replayed,
        effects,
        effect_count,
    }))
}
