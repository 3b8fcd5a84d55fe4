//! What the machine and the store of signals tell each other.

use super::WaitNo;
use crate::machine::{Event, EventKind, State};
use muster_base::{Caller, Moment};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt;

/// Muster's own id for a stored signal. It holds no text from the sender.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct SignalId(pub String);

impl fmt::Display for SignalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A wait for a signal, as the store needs to know it.
#[derive(Clone, Debug, PartialEq)]
pub struct SignalWait {
    pub number: WaitNo,
    /// The plan whose text has the step. A stored plan that another runs keeps its own name.
    pub plan: String,
    pub name: String,
    pub key: String,
}

/// A signal that the store offers to one wait. It is safe to deliver twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignalDelivery {
    pub wait: WaitNo,
    pub signal: SignalId,
    /// Who sent the signal.
    pub by: Caller,
    pub body: Value,
    /// When the signal was stored.
    pub sent_at: Moment,
}

/// What the store must record in the same commit as a decision's events.
#[derive(Clone, Debug, PartialEq)]
pub enum SignalChange {
    Opened(SignalWait),
    /// The wait has ended with this signal.
    Used {
        wait: WaitNo,
        signal: SignalId,
    },
    /// The signal fails the step's `expect` or `check`. That alone does not end the wait.
    Rejected {
        wait: WaitNo,
        signal: SignalId,
    },
    /// The wait has timed out or been stopped.
    Closed(WaitNo),
}

/// Reads a task's waits for signals.
#[derive(Clone, Copy)]
pub struct Signals<'a> {
    state: &'a State,
}

impl State {
    /// The task's waits for signals, as the store sees them.
    pub fn signals(&self) -> Signals<'_> {
        Signals { state: self }
    }
}

impl Signals<'_> {
    /// The waits for signals that are open, oldest first.
    pub fn open(self) -> impl Iterator<Item = SignalWait> {
        let waits = self.state.step_waits().open();
        waits.filter_map(move |wait| self.describe(wait.number))
    }

    /// What the events of one decision mean for the store, in order. The state must be the one just
    /// after them. A wait that began and ended within the decision is left out.
    pub fn changes(self, events: &[Event]) -> Vec<SignalChange> {
        let mut changes = Vec::new();
        let mut left_out = BTreeSet::new();
        for event in events {
            match &event.kind {
                EventKind::SignalAwaited { wait, .. } => {
                    if self.state.step_waits().is_open(*wait) {
                        changes.extend(self.describe(*wait).map(SignalChange::Opened));
                    } else {
                        left_out.insert(*wait);
                    }
                }
                EventKind::SignalRejected { wait, signal, .. } => {
                    changes.push(SignalChange::Rejected {
                        wait: *wait,
                        signal: signal.clone(),
                    });
                }
                EventKind::WaitEnded { wait, signal, .. }
                    if self.state.step_waits().get(*wait).signal.is_some()
                        && !left_out.contains(wait) =>
                {
                    changes.push(match signal.clone() {
                        Some(signal) => SignalChange::Used {
                            wait: *wait,
                            signal,
                        },
                        None => SignalChange::Closed(*wait),
                    });
                }
                _ => {}
            }
        }
        changes
    }

    /// `None` for a sleep or a delay.
    fn describe(self, number: WaitNo) -> Option<SignalWait> {
        let signal = self.state.step_waits().get(number).signal.as_ref()?;
        Some(SignalWait {
            number,
            plan: signal.plan.to_string(),
            name: signal.name.clone(),
            key: signal.key.clone(),
        })
    }
}
