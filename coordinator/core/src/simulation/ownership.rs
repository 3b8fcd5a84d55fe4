//! How a task passes from owner to owner: by a crash, by a freeze that outlasts a lease, and by a drain.

use super::agents::Cue;
use super::director::{Crash, Director};
use super::world::{Happening, Owner, World, fold};
use crate::machine::{Input, State};
use std::time::Duration;

#[cfg_attr(
    not(test),
    expect(dead_code, reason = "a plan's own tests have only crashes")
)]
pub(super) enum Upheaval {
    /// The owner stands still for `pause`, and after `lease` another node takes the task over.
    Freeze {
        lease: Duration,
        pause: Duration,
    },
    /// The owner makes no more attempts, and leaves once its sends have been answered.
    Drain,
    Thaw(usize),
}

/// A node that stands still, and takes the task for its own.
pub(super) struct Frozen {
    pub owner: Owner,
    state: State,
    /// How many commits there had been.
    knows: usize,
}

impl<D: Director> World<'_, D> {
    pub(super) fn crash(&mut self, Crash { outage, is_stored }: Crash) {
        if is_stored {
            self.store();
        }
        self.lose_fresh_cancels();
        self.owner.take().inspect(|owner| self.hang_up(owner));
        self.schedule(outage, Happening::Restart);
    }

    pub(super) fn take_over(&mut self) -> Result<(), String> {
        (self.state, self.lives) = (fold(self.state.id, &self.ledger)?, self.lives + 1);
        let touched = self.state.open_attempts().collect();
        self.owner = Some(Owner {
            life: self.lives,
            mailbox: vec![Input::Claim],
            touched,
            ..Owner::default()
        });
        Ok(())
    }

    /// The owner must be idle. Says whether it has left.
    pub(super) fn hand_over_if_drained(&mut self) -> bool {
        let is_drained =
            |owner: &Owner| owner.is_draining && !owner.has_work && owner.mailbox.is_empty();
        let leaves = self.owner.as_ref().is_some_and(is_drained)
            && !self.state.settled
            && self.state.open_sends().next().is_none();
        if leaves {
            self.handovers.push(self.ledger.len());
            let outage = self.director.lag();
            self.crash(Crash {
                outage,
                is_stored: false,
            });
        }
        leaves
    }

    pub(super) fn upset(&mut self, upheaval: Upheaval) -> Result<(), String> {
        match upheaval {
            Upheaval::Drain => self
                .owner
                .iter_mut()
                .for_each(|owner| owner.is_draining = true),
            Upheaval::Freeze { lease, pause } => {
                let Some(owner) = self.owner.take() else {
                    return Ok(());
                };
                // It has recorded these sends, and makes them when it wakes, whatever has happened by then.
                let is_its = |happening: &Happening| matches!(happening, Happening::Agent(Cue::Message(line, _)) if owner.has(*line));
                let unsent: Vec<_> = self
                    .agenda
                    .extract_if(.., |_, happening| is_its(happening))
                    .collect();
                unsent
                    .into_iter()
                    .for_each(|(_, send)| self.schedule(pause, send));
                self.agenda
                    .retain(|_, happening| !matches!(happening, Happening::Committed(_)));
                self.schedule(pause, Happening::Upheaval(Upheaval::Thaw(owner.life)));
                self.schedule(lease, Happening::Restart);
                let stored = fold(self.state.id, &self.ledger)?;
                self.frozen.push(Frozen {
                    owner,
                    state: std::mem::replace(&mut self.state, stored),
                    knows: self.commits,
                });
            }
            Upheaval::Thaw(life) => {
                let Some(Frozen {
                    mut owner,
                    state,
                    knows,
                }) = self
                    .frozen
                    .extract_if(.., |one| one.owner.life == life)
                    .next()
                else {
                    return Ok(());
                };
                // Whoever commits first has the task, and the other is fenced.
                if knows == self.commits {
                    self.lives += 1;
                    (owner.life, owner.has_work) = (self.lives, true);
                    owner.committing.iter().for_each(|_| {
                        self.schedule(Duration::ZERO, Happening::Committed(self.lives))
                    });
                    self.state = state;
                    self.owner
                        .replace(owner)
                        .inspect(|rival| self.hang_up(rival));
                } else {
                    self.fenced += 1;
                    self.hang_up(&owner);
                }
            }
        }
        Ok(())
    }

    fn hang_up(&mut self, owner: &Owner) {
        owner
            .jobs
            .values()
            .flat_map(|(_, lines)| lines)
            .for_each(|line| self.lines[line.0].is_open = false);
    }

    /// A cancel that had only just left dies with its sender, and is the next owner's to make again.
    fn lose_fresh_cancels(&mut self) {
        let Some(owner) = &self.owner else { return };
        self.agenda.retain(|_, happening| match happening {
            Happening::Agent(Cue::Cancel(line, _))
                if owner.has(*line)
                    && self.now < self.lines[line.0].free_at + Duration::from_secs(1) =>
            {
                self.cancels.remove(line).is_none()
            }
            _ => true,
        });
    }
}
