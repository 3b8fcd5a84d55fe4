//! Runs the real machine in virtual time, with everything around it simulated: the driver, the
//! store, the connectors, the agents and the people.
//!
//! It has two users. `muster plans test` runs a user's plan against scripted agents, and the seeded
//! simulator runs generated plans under random faults. They differ only in their `Director`.
//!
//! # How a simulation runs
//!
//! 1. The caller makes a `World` for one task, and gives it a `Director`.
//! 2. The caller schedules what comes from outside, such as a crash, an outage or a cancel.
//! 3. `World::run` moves the clock from one thing that is due to the next, until the task settles.
//!    It asks the director whenever there is a choice, such as how an agent treats a message.
//! 4. The caller reads the world: the stored events, the messages that were sent, and the work
//!    that the agents did.
//!
//! The world has no randomness of its own, so the same director always gives the same events.
//!
//! | Module | Subject |
//! |---|---|
//! | `world` | The clock, what is scheduled, and the main loop |
//! | `director` | The choices that the world leaves open |
//! | `driver` | The task's owner, which decides, commits, and then starts calls |
//! | `ownership` | Crashes, freezes and drains, by which the task changes owner |
//! | `calls` | The connectors' calls, and how their reports reach the owner |
//! | `agents` | What an A2A agent does with a message, a poll and a cancel |
//! | `providers` | What a model or a tool does with a request |
//! | `speech` | What an agent or a model says while it works |
//! | `drafts` | How that reaches the task's drafts, for a step that streams |
//! | `outages` | Times in which an agent takes no work |
//! | `signals` | The store of signals, and its offers to the task's waits |
//! | `plan_test`, `script`, `scripted_caller` | `muster plans test`, its director, and its reader of drafts |
//! | `seeded` | The seeded simulator and its rules, which are compiled only for tests |

mod agents;
mod calls;
mod director;
mod drafts;
mod driver;
mod outages;
mod ownership;
mod plan_test;
mod providers;
mod script;
mod scripted_caller;
#[cfg(test)]
mod seeded;
mod signals;
mod speech;
mod world;

pub use plan_test::{PlanTestOutcome, run_plan_test};
