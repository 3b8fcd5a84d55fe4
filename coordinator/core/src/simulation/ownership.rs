//! How a task passes from one owner to the next.
//!
//! - A *crash* loses the owner's memory and its calls. A new owner recovers from the ledger.
//! - A *freeze* stops the owner for a while, as a long pause of its process would. If that outlasts
//!   its lease, two nodes take the task for their own, and the first to commit keeps it.
//! - A *drain* is an orderly exit. The owner sends nothing new, and leaves once no send is open.

use super::agents::AgentAction;
use super::director::{Crash, Director};
use super::driver::{OwnerNo, SimulatedOwner};
use super::world::{Occurrence, World, recover_state};
use crate::machine::{Input, State};
use std::time::Duration;

/// A cancel that is younger than this has not left its node yet, and so is lost in a crash.
const CANCEL_DEPARTURE_TIME: Duration = Duration::from_secs(1);

/// Something other than a crash that may cost an owner its task.
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "a plan's own tests have only crashes")
)]
pub(super) enum Disruption {
    /// The owner stands still for `pause`. After `lease`, another node takes the task over.
    Freeze {
        lease: Duration,
        pause: Duration,
    },
    /// This frozen owner wakes.
    Thaw(OwnerNo),
    Drain,
}

/// An owner that stands still. When it wakes, it will believe that it still has the task.
pub(super) struct FrozenOwner {
    pub owner: SimulatedOwner,
    state: State,
    /// How many commits the ledger had when it froze.
    known_commits: usize,
}

impl<D: Director> World<'_, D> {
    /// Kills the owner, if the task has one, and schedules a takeover.
    pub(super) fn crash(&mut self, crash: Crash) {
        if crash.is_commit_stored {
            self.store_commit();
        }
        let Some(owner) = self.owner.take() else {
            return;
        };
        self.node_of_crashed_owner = Some(owner.node);
        self.lose_fresh_cancels(&owner);
        self.close_calls(owner.calls());
        self.schedule(crash.downtime, Occurrence::TakeOver);
    }

    /// A cancel that has only just been started dies with its sender. The next owner must make it
    /// again.
    fn lose_fresh_cancels(&mut self, owner: &SimulatedOwner) {
        self.timeline.retain(|_, occurrence| {
            let Occurrence::Agent(AgentAction::Cancel(call, _)) = *occurrence else {
                return true;
            };
            let departure = self.calls[call.0].last_report_due + CANCEL_DEPARTURE_TIME;
            let is_lost = owner.has_call(call) && self.now < departure;
            if is_lost {
                self.cancels.remove(&call);
            }
            !is_lost
        });
    }

    pub(super) fn take_over_if_unowned(&mut self) -> Result<(), String> {
        if self.owner.is_some() {
            return Ok(());
        }
        self.state = recover_state(self.state.id, &self.ledger)?;
        self.owner = Some(SimulatedOwner {
            number: self.allocate_owner_number(),
            node: self.node_for_new_owner(),
            mailbox: vec![Input::Claim],
            changed_attempts: self.state.open_attempts().collect(),
            ..SimulatedOwner::default()
        });
        Ok(())
    }

    fn allocate_owner_number(&mut self) -> OwnerNo {
        self.latest_owner.0 += 1;
        self.latest_owner
    }

    /// Whether the owner is draining, has nothing left to decide, and has no send open.
    pub(super) fn is_ready_to_hand_over(&self) -> bool {
        let is_drained = self.idle_owner().is_some_and(|owner| {
            owner.is_draining && !owner.must_decide && owner.mailbox.is_empty()
        });
        is_drained && !self.state.settled && self.state.duties().open_sends().next().is_none()
    }

    /// The next owner cannot tell a handover from a crash, so it is simulated as one.
    pub(super) fn hand_over(&mut self) {
        self.handovers.push(self.ledger.len());
        let downtime = self.director.network_delay();
        self.crash(Crash {
            downtime,
            is_commit_stored: false,
        });
    }

    pub(super) fn disrupt(&mut self, disruption: Disruption) -> Result<(), String> {
        match disruption {
            Disruption::Freeze { lease, pause } => self.freeze(lease, pause)?,
            Disruption::Thaw(number) => self.thaw(number),
            Disruption::Drain => {
                if let Some(owner) = &mut self.owner {
                    owner.is_draining = true;
                }
            }
        }
        Ok(())
    }

    fn freeze(&mut self, lease: Duration, pause: Duration) -> Result<(), String> {
        let Some(owner) = self.owner.take() else {
            return Ok(());
        };
        self.postpone_sends(&owner, pause);
        // Its commit stands still too, and is tried again when it wakes.
        self.timeline
            .retain(|_, occurrence| !matches!(occurrence, Occurrence::Committed(_)));
        let thaw = Disruption::Thaw(owner.number);
        self.schedule(pause, Occurrence::Disruption(thaw));
        self.schedule(lease, Occurrence::TakeOver);

        let stored_state = recover_state(self.state.id, &self.ledger)?;
        self.frozen_owners.push(FrozenOwner {
            owner,
            state: std::mem::replace(&mut self.state, stored_state),
            known_commits: self.commit_count,
        });
        Ok(())
    }

    /// A frozen owner has recorded its sends, and makes them when it wakes, whatever has happened
    /// to the task by then.
    fn postpone_sends(&mut self, owner: &SimulatedOwner, pause: Duration) {
        let is_own_send = |occurrence: &Occurrence| match occurrence {
            Occurrence::Agent(AgentAction::Receive(call, _)) => owner.has_call(*call),
            _ => false,
        };
        let sends: Vec<_> = self
            .timeline
            .extract_if(.., |_, occurrence| is_own_send(occurrence))
            .collect();
        for (_, send) in sends {
            self.schedule(pause, send);
        }
    }

    /// Wakes a frozen owner. Of it and its successor, whoever commits first has the task, and the
    /// other is fenced.
    fn thaw(&mut self, number: OwnerNo) {
        let is_it = |frozen: &FrozenOwner| frozen.owner.number == number;
        let Some(index) = self.frozen_owners.iter().position(is_it) else {
            return;
        };
        let frozen = self.frozen_owners.remove(index);
        let mut owner = frozen.owner;
        if frozen.known_commits != self.commit_count {
            self.fenced_count += 1;
            self.close_calls(owner.calls());
            return;
        }

        owner.number = self.allocate_owner_number();
        owner.must_decide = true;
        if owner.commit.is_some() {
            self.schedule(Duration::ZERO, Occurrence::Committed(owner.number));
        }
        self.state = frozen.state;
        self.node_of_crashed_owner = None;
        if let Some(successor) = self.owner.replace(owner) {
            self.close_calls(successor.calls());
        }
    }
}
