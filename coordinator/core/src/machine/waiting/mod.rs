//! Step waits: a `sleep`, the `delay` between two rounds of a repeat, and a wait for a `signal`.
//! An `ask` is one too, and `asks.rs` says how it differs.
//!
//! A step wait has no child and no connector. It is an entry in the state, with an alarm if it has
//! an end, so a task that has nothing else under way can be parked. `decide/tree/waits.rs` starts
//! and ends them, and `apply/waits.rs` folds their events.
//!
//! # Signals
//!
//! The machine stores no signal. It shares the work with the task's owner and the store:
//!
//! 1. A decision emits `SignalAwaited`. The owner reads that through [`Signals::changes`], and has
//!    the store open a wait in the same commit.
//! 2. The store *offers* a signal to the wait. It reaches the machine as a [`SignalDelivery`].
//! 3. A decision uses the signal, which ends the wait, or rejects it, which leaves the wait open.
//!    The same commit tells the store. A wait that has rejected too many fails.
//!
//! # What must hold
//!
//! - Each wait that the store was told of is ended by exactly one `Used` or `Closed`.
//! - A delivery for a wait that has ended causes no event. The store then offers that signal to
//!   another wait, so none is lost.
//! - A signal that was stored before the end of its wait wins over the time-out, however late the
//!   decision is. For that, a decision that [may fire timers](super::State::may_fire_timers) must
//!   be given the offers as they are at its time or later.
//! - A signal that was stored after the deadline of its wait, of a group around that, or of the task
//!   causes no event. The wait times out, and the store takes the signal back.
//! - No sleep ends before its time, unless it is stopped or a redrive has slept it already.

mod asks;
mod signals;
mod view;

pub use asks::StepQuestion;
pub use signals::{SignalChange, SignalDelivery, SignalId, SignalWait, Signals};
pub use view::{OpenWait, StepWaits};

use super::SlotId;
use super::state::tree::WorkVerdict;
use muster_base::{Caller, Moment, PlanName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Counts a task's sleeps, delays and waits for signals from 0, in the order in which they began.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct WaitNo(pub u32);

/// What a step waits for: its `sleep`, the `delay` before its next round, its `signal`, or the
/// reply to its question.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    Sleep,
    Delay,
    Signal,
    Question,
}

/// One sleep, delay or wait for a signal.
#[derive(Debug)]
pub struct StepWait {
    pub number: WaitNo,
    pub kind: WaitKind,
    /// For a delay, this is the slot of the repeat.
    pub slot: SlotId,
    pub since: Moment,
    /// When it ends or times out. `None` for a signal with no deadline of its own.
    pub until: Option<Moment>,
    /// Set if the kind is `Signal`.
    pub signal: Option<Box<AwaitedSignal>>,
    /// Set if the kind is `Question`.
    pub question: Option<Box<StepQuestion>>,
    /// For a delay: the round that it follows.
    pub after_round: Option<usize>,
    /// A redrive took it over from the earlier task, so it ended as soon as it began.
    pub is_reused: bool,
    /// The result of a wait for a signal is that signal's body.
    pub verdict: Option<WorkVerdict>,
}

/// The signal that a step waits for, and what has been offered to it.
#[derive(Debug)]
pub struct AwaitedSignal {
    /// The plan whose text has the step.
    pub plan: PlanName,
    pub name: String,
    pub key: String,
    pub rejected: BTreeSet<SignalId>,
    /// Why the latest of those was rejected.
    pub last_rejection: Option<String>,
    /// The signal that ended the wait, and its sender.
    pub used: Option<(SignalId, Caller)>,
}

/// The part of a task's state that holds its step waits.
#[derive(Debug, Default)]
pub(super) struct WaitTable {
    /// Indexed by [`WaitNo`].
    pub all: Vec<StepWait>,
    /// Those that have not ended. Open questions are not here, but among the waits for a person.
    pub open: BTreeSet<WaitNo>,
    /// In a redrive: the positions, in the request, of the earlier waits that were taken over.
    pub taken_over: BTreeSet<usize>,
}
