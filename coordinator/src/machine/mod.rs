//! One task, as a pure state machine: no I/O, no clock, no randomness.
//!
//! [`decide`] turns inputs into events, and [`State::apply`] folds them. What the runtime must do next is read from the
//! folded state, through [`State::duty`] and [`State::next_timer`], so recovery has no code of its own.
//!
//! A task has *runs* (one execution of a step), a run has *slots*, a *child* works on a slot, and a child makes
//! *attempts*. An attempt's outcome and the fate of the work at its agent are separate facts:
//!
//! | Phase      | On                                     | Event            | Next phase           |
//! |------------|----------------------------------------|------------------|----------------------|
//! | (none)     | a place for it                         | `AttemptStarted` | `Sending`            |
//! | `Sending`  | it did not start, or its agent dedupes | `SendDeferred`   | `Deferred`           |
//! | `Deferred` | its timer                              | `SendResumed`    | `Sending`            |
//! | `Sending`  | a lost reply, or a crash               | `SendDoubted`    | `Seeking`            |
//! | any above  | the remote task's id                   | `Acknowledged`   | `Running`            |
//! | any above  | an answer, a fault, or a vain search   | `AttemptEnded`   | `Closed`             |
//! | any above  | a time-out or a stop                   | `AttemptEnded`   | `Stopping`, `Closed` |
//! | `Stopping` | the reply to `CancelTask`              | `CancelAnswered` | `Stopping`           |
//! | `Stopping` | the work's end, or its timer           | `WatchEnded`     | `Closed`             |

mod answer;
mod apply;
mod decide;
mod duty;
mod event;
mod input;
mod panel;
mod report;
mod request;
mod scope;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use answer::Answer;
pub(crate) use decide::{Admission, Roster, create, decide};
pub(crate) use duty::{Duty, Outgoing};
pub(crate) use event::{
    AttemptId, Cancel, Event, Fact, Fate, Ignored, Manner, Outcome, PlanRef, Reason, StepEnd, TaskEnd,
};
pub(crate) use input::{Finish, Input, Observation, Resolution};
pub(crate) use report::Report;
pub(crate) use request::{Request, Trace};
pub(crate) use state::{Child, Run, State};
