//! A model of the store of signals. It keeps each signal, and offers the oldest that is pending to
//! the oldest free wait with the same plan, name and key.
//!
//! An offer is an entry in the task's inbox, so it outlasts a crash. Only a commit of the task
//! turns it into a use or a rejection. A wait that closes gives its unanswered offer back.

use super::director::Director;
use super::world::{Occurrence, World};
use crate::machine::{Input, SignalChange, SignalDelivery, SignalId, SignalWait, WaitNo};
use crate::plan::test_file::SentSignal;
use muster_base::{Caller, Moment};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct SignalStore {
    /// Every signal that has been sent, oldest first.
    pub signals: Vec<StoredSignal>,
    pub open_waits: BTreeMap<WaitNo, SignalWait>,
    /// The offers that a committed decision took in, and neither used nor rejected.
    pub unanswered: Vec<SignalDelivery>,
    /// For each wait that closed while a signal was next in line for it: when that was stored.
    pub passed_over: BTreeMap<WaitNo, Moment>,
}

pub(super) struct StoredSignal {
    pub id: SignalId,
    pub sent: SentSignal,
    pub stored_at: Moment,
    pub state: SignalState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SignalState {
    Pending,
    Offered(WaitNo),
    Used(WaitNo),
    Rejected(WaitNo),
}

impl SignalStore {
    /// Moves the signal from being offered to the wait to `state`. Any other change is ignored.
    fn answer_offer(&mut self, wait: WaitNo, id: Option<&SignalId>, state: SignalState) {
        for signal in &mut self.signals {
            if signal.state == SignalState::Offered(wait) && id.is_none_or(|id| *id == signal.id) {
                signal.state = state;
            }
        }
    }

    /// Records a commit. `inputs` are the inbox entries that its decision took in.
    fn commit(&mut self, inputs: Vec<Input>, changes: Vec<SignalChange>) {
        let mut closed = Vec::new();
        for change in changes {
            match change {
                SignalChange::Opened(wait) => {
                    self.open_waits.insert(wait.number, wait);
                }
                SignalChange::Used { wait, signal } => {
                    self.answer_offer(wait, Some(&signal), SignalState::Used(wait));
                    closed.push(wait);
                }
                SignalChange::Rejected { wait, signal } => {
                    self.answer_offer(wait, Some(&signal), SignalState::Rejected(wait));
                }
                SignalChange::Closed(wait) => {
                    if let Some(stored_at) = self.next_in_line(wait).map(|it| it.stored_at) {
                        self.passed_over.insert(wait, stored_at);
                    }
                    closed.push(wait);
                }
            }
        }
        for input in inputs {
            if let Input::Signal(delivery) = input
                && self.is_still_offered(&delivery)
            {
                self.unanswered.push(delivery);
            }
        }
        for wait in closed {
            self.open_waits.remove(&wait);
            self.answer_offer(wait, None, SignalState::Pending);
        }
    }

    /// The signal that is offered to the wait, or else the one that would be offered next.
    fn next_in_line(&self, number: WaitNo) -> Option<&StoredSignal> {
        let wait = self.open_waits.get(&number)?;
        let first_in_state = |state| {
            let mut all = self.signals.iter();
            all.find(|signal| signal.state == state && is_for(&signal.sent, wait))
        };
        first_in_state(SignalState::Offered(number))
            .or_else(|| first_in_state(SignalState::Pending))
    }

    fn is_still_offered(&self, delivery: &SignalDelivery) -> bool {
        self.signals.iter().any(|signal| {
            signal.id == delivery.signal && signal.state == SignalState::Offered(delivery.wait)
        })
    }

    /// Makes every offer that can be made.
    fn make_offers(&mut self) -> Vec<SignalDelivery> {
        let mut offers = Vec::new();
        for wait in self.open_waits.values() {
            let offered = SignalState::Offered(wait.number);
            if self.signals.iter().any(|signal| signal.state == offered) {
                continue;
            }
            let oldest = self
                .signals
                .iter_mut()
                .find(|signal| signal.state == SignalState::Pending && is_for(&signal.sent, wait));
            if let Some(signal) = oldest {
                signal.state = offered;
                offers.push(SignalDelivery {
                    wait: wait.number,
                    signal: signal.id.clone(),
                    by: Caller::Operator,
                    body: signal.sent.body.clone(),
                    sent_at: signal.stored_at,
                });
            }
        }
        offers
    }
}

fn is_for(signal: &SentSignal, wait: &SignalWait) -> bool {
    signal.is_for(&wait.plan, &wait.name, &wait.key)
}

impl<D: Director> World<'_, D> {
    /// Has the signal reach the store when its `after` has passed.
    pub(super) fn schedule_signal(&mut self, signal: SentSignal) {
        self.schedule(signal.after, Occurrence::Signal(signal));
    }

    pub(super) fn store_signal(&mut self, sent: SentSignal) {
        let number = self.signal_store.signals.len();
        // A redrive has a store of its own, whose ids must differ from those that it inherits.
        let id = match self.state.redrive().earlier_task() {
            Some(_) => format!("r{number}"),
            None => format!("s{number}"),
        };
        self.signal_store.signals.push(StoredSignal {
            id: SignalId(id),
            sent,
            stored_at: self.now,
            state: SignalState::Pending,
        });
        self.offer_signals();
    }

    /// Does what the store does in the same transaction as a commit of the task.
    pub(super) fn commit_signal_changes(&mut self, inputs: Vec<Input>, changes: Vec<SignalChange>) {
        for change in &changes {
            if let SignalChange::Opened(wait) = change {
                let until = self.state.step_waits().get(wait.number).until;
                let time_left = until.map(|until| until.since(self.now));
                for signal in self.director.respond_to_signal_wait(wait, time_left) {
                    self.schedule_signal(signal);
                }
            }
        }
        let has_changes = !changes.is_empty();
        self.signal_store.commit(inputs, changes);
        if has_changes {
            self.offer_signals();
        }
    }

    fn offer_signals(&mut self) {
        for offer in self.signal_store.make_offers() {
            // The owner may read an inbox entry again before that has been deleted.
            if self.director.duplicates_report() {
                let delay = self.director.network_delay();
                self.schedule_command(delay, Input::Signal(offer.clone()));
            }
            self.inbox.push(Input::Signal(offer));
        }
    }
}
