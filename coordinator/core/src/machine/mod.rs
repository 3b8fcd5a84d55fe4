//! One task, as a pure state machine: no I/O, no clock, no randomness.
//!
//! [`decide`] turns inputs into events, and [`State::apply`] folds them. What the runtime must do next is read from the
//! folded state, through [`State::duty`] and [`State::next_timer`], so recovery has no code of its own.
//!
//! A task is a tree. A *frame* is one execution of a body of steps, and has *runs*, one for each step. A run has
//! *slots*. A slot is worked on by *children*, or by further frames. A child makes *attempts*, and an attempt's outcome
//! and the fate of the work at its agent are separate facts:
//!
//! | Phase      | On                                     | Event              | Next phase           |
//! |------------|----------------------------------------|--------------------|----------------------|
//! | (none)     | a place for it                         | `AttemptStarted`   | `Sending`            |
//! | `Sending`  | it did not start, or its agent dedupes | `SendDeferred`     | `Deferred`           |
//! | `Deferred` | its timer, and no place or a hold      | `Queued`           | `Queued`             |
//! | both       | a place for it                         | `SendResumed`      | `Sending`            |
//! | `Sending`  | a lost reply, or a crash               | `SendDoubted`      | `Seeking`            |
//! | any above  | the remote task's id                   | `Acknowledged`     | `Running`            |
//! | `Running`  | the agent's question                   | `QuestionAsked`    | `Asking`             |
//! | `Asking`   | a person's reply, which is a send too  | `QuestionClosed`   | `Deferred`           |
//! | `Asking`   | the agent going on by itself           | `QuestionClosed`   | `Running`            |
//! | any above  | an answer, a fault, or a vain search   | `AttemptEnded`     | `Closed`             |
//! | any above  | a time-out or a stop                   | `AttemptEnded`     | `Stopping`, `Closed` |
//! | `Stopping` | the reply to `CancelTask`              | `CancelAnswered`   | `Stopping`           |
//! | `Stopping` | the work's end, or its timer           | `WatchEnded`       | `Closed`             |

pub mod answer;
mod apply;
mod codec;
mod decide;
mod event;
pub mod goal;
mod input;
mod outcomes;
mod outgoing;
pub mod payload;
mod redrive;
mod report;
mod request;
mod scope;
mod state;
#[cfg(test)]
mod tests;
mod trace;
mod views;

pub use answer::{Answer, Flaw, FoundIn};
pub use apply::IllegalTransition;
pub use codec::EventCodec;
pub use decide::{Admission, Ask, Purpose, Roster, create, decide};
pub use event::{AgentCapabilities, AttemptId, ChildNo, Event, EventKind, PlanRef, RunNo};
pub use input::{Asked, Finish, Input, Observation, Obstacle, Reply, Ruling, SEARCH};
pub use muster_base::Resolution;
pub(crate) use outcomes::Reason;
pub use outcomes::{
    Activity, Cancel, Fate, Ignored, Need, Outcome, Stage, Standing, StepEnd, TaskEnd, Wait,
    WaitCause,
};
pub use outgoing::{Evidence, Outgoing, Recipient, Trail};
pub use redrive::RedriveBuilder;
pub use report::{Question, Report};
pub use request::{Asking, Form, Request};
pub use scope::gist;
pub use state::State;
pub use state::accounts::{Spent, Tokens};
pub(crate) use state::approval::Awaited;
pub use state::approval::{ApprovalId, ApprovalNo};
pub use state::child::Child;
pub use state::footprint::footprint_of_text;
pub use state::holds::{AgentWait, Pause};
pub use state::path::StepPath;
pub use state::tree::Run;
pub use trace::Trace;
pub use views::duties::{Duty, Effect};
