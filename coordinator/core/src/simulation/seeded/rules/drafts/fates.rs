//! Reads from the stored events what became of each text that an agent streamed.

use crate::machine::{AttemptId, ChildNo, EventKind, Filling, FrameNo, Outcome, RunNo};
use crate::simulation::agents::RemoteWork;
use crate::simulation::seeded::chaos::ChaosWorld;
use std::collections::BTreeMap;

/// Why a draft has to be withdrawn. Its string is the label under which the tally counts it.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
pub(in crate::simulation::seeded) enum Withdrawal {
    #[strum(serialize = "drafts rejected")]
    Rejected,
    #[strum(serialize = "drafts of attempts that came to nothing")]
    Unanswered,
    #[strum(serialize = "drafts beaten in a hedge or a vote")]
    Beaten,
    #[strum(serialize = "drafts of rounds that were repeated")]
    Repeated,
    #[strum(serialize = "drafts of steps that failed")]
    StepFailed,
}

pub(in crate::simulation::seeded) struct DraftFates<'a> {
    world: &'a ChaosWorld<'a>,
    /// The run and the slot of each child. Undos have none.
    slots: BTreeMap<ChildNo, (RunNo, usize)>,
    frames_of_runs: BTreeMap<RunNo, FrameNo>,
    runs_of_frames: BTreeMap<FrameNo, RunNo>,
    rechecks: Vec<RunNo>,
}

/// The drafts in a subscriber's text.
pub(super) fn drafts_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n\n").filter(|_| !text.is_empty())
}

impl<'a> DraftFates<'a> {
    pub(in crate::simulation::seeded) fn new(world: &'a ChaosWorld<'a>) -> Self {
        let mut fates = Self {
            world,
            slots: BTreeMap::new(),
            frames_of_runs: BTreeMap::new(),
            runs_of_frames: BTreeMap::new(),
            rechecks: Vec::new(),
        };
        for event in world.events() {
            match *event {
                EventKind::ChildStarted {
                    child, run, slot, ..
                } => {
                    fates.slots.insert(child, (run, slot));
                }
                EventKind::StepStarted {
                    run,
                    frame,
                    recheck_for,
                    ..
                } => {
                    fates.frames_of_runs.insert(run, frame);
                    fates.rechecks.extend(recheck_for.map(|_| run));
                }
                EventKind::FrameOpened { frame, run, .. } => {
                    fates.runs_of_frames.insert(frame, run);
                }
                _ => {}
            }
        }
        fates
    }

    /// The work that has said a text which begins with `draft`.
    pub(super) fn author_of(&self, draft: &str) -> Option<&'a RemoteWork> {
        let has_said_it = |work: &&RemoteWork| {
            let mut speeches = work.speeches.iter();
            speeches.any(|speech| speech.text.starts_with(draft))
        };
        let author = self.world.remote_work.iter().find(has_said_it);
        author.filter(|_| !draft.is_empty())
    }

    /// Whether the attempt is of a step itself, and not an undo or a recheck.
    pub(super) fn is_of_a_step(&self, attempt: AttemptId) -> bool {
        let slot = self.slots.get(&attempt.child);
        slot.is_some_and(|(run, _)| !self.rechecks.contains(run))
    }

    /// The first draft in `text` that one of the first `event_count` events has made worthless, and
    /// why.
    pub(in crate::simulation::seeded) fn first_withdrawn<'t>(
        &self,
        text: &'t str,
        event_count: usize,
    ) -> Option<(&'t str, Withdrawal)> {
        drafts_in(text).find_map(|draft| {
            let attempt = self.author_of(draft)?.attempt;
            Some((draft, self.withdrawal(attempt, event_count)?))
        })
    }

    fn withdrawal(&self, own_attempt: AttemptId, event_count: usize) -> Option<Withdrawal> {
        let own_slot = *self.slots.get(&own_attempt.child)?;
        let runs_around: Vec<_> = std::iter::successors(Some(own_slot.0), |run| {
            self.runs_of_frames.get(&self.frames_of_runs[run]).copied()
        })
        .collect();
        let is_around = |frame: &FrameNo| {
            let mut runs = runs_around.iter();
            runs.any(|run| self.frames_of_runs[run] == *frame)
        };

        let events = || self.world.events().take(event_count);
        // The loser of a hedge is canceled too, but that is only a consequence.
        let has_lost = |event: &EventKind| match event {
            EventKind::SlotEnded {
                run, slot, filling, ..
            } if (*run, *slot) == own_slot => match filling {
                // Of those that win a vote, only the first gives the result.
                Some(Filling::Agreed(winners)) => winners[0] != own_attempt.child,
                Some(filling) => !filling.children().contains(&own_attempt.child),
                None => true,
            },
            _ => false,
        };
        if events().any(has_lost) {
            return Some(Withdrawal::Beaten);
        }
        events().find_map(|event| match event {
            EventKind::AttemptEnded {
                attempt, outcome, ..
            } if *attempt == own_attempt => match outcome {
                Outcome::Accepted => None,
                Outcome::Invalid => Some(Withdrawal::Rejected),
                _ => Some(Withdrawal::Unanswered),
            },
            EventKind::FrameEnded {
                frame, again: true, ..
            } if is_around(frame) => Some(Withdrawal::Repeated),
            EventKind::FrameEnded { frame, outcome, .. } if is_around(frame) => {
                (*outcome != Outcome::Accepted).then_some(Withdrawal::StepFailed)
            }
            EventKind::StepFailed { run, .. } if runs_around.contains(run) => {
                Some(Withdrawal::StepFailed)
            }
            _ => None,
        })
    }
}
