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

mod accounts;
mod activity;
pub(crate) mod answer;
mod apply;
mod approval;
mod child;
mod claims;
mod decide;
mod duty;
mod event;
mod footprint;
mod holds;
mod inheritance;
mod input;
mod note;
pub(crate) mod numbers;
mod outgoing;
mod panel;
mod place;
mod pursuit;
mod report;
mod request;
mod scope;
mod scribe;
mod state;
#[cfg(test)]
mod tests;
mod trace;
mod tree;
mod waits;
mod words;

pub(crate) use crate::base::Resolution;
pub(crate) use accounts::{Spent, Tokens};
pub(crate) use answer::{Answer, Flaw, FoundIn};
pub(crate) use approval::{ApprovalId, ApprovalNo, Awaited};
pub(crate) use child::Child;
pub(crate) use decide::{Admission, Ask, Purpose, Roster, create, decide};
pub(crate) use duty::{Duty, Errand};
pub(crate) use event::{AttemptId, ChildNo, Event, Fact, Manner, PlanRef, RunNo};
pub(crate) use footprint::footprint_of_text;
pub(crate) use holds::{AgentWait, Pause};
pub(crate) use inheritance::Heir;
pub(crate) use input::{Asked, Finish, Input, Observation, Obstacle, Reply, Ruling, SEARCH};
pub(crate) use outgoing::{Evidence, Outgoing, Trail};
pub(crate) use place::Place;
pub(crate) use report::{Question, Report};
pub(crate) use request::{Asking, Form, Request};
pub(crate) use scope::gist;
pub(crate) use scribe::Scribe;
pub(crate) use state::State;
pub(crate) use trace::Trace;
pub(crate) use tree::Run;
pub(crate) use words::{
    Activity, Cancel, Fate, Ignored, Need, Outcome, Reason, Stage, Standing, StepEnd, TaskEnd, Wait, WaitCause,
};
