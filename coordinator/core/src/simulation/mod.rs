//! The real machine in virtual time, against modelled agents, people and a modelled store.
//!
//! A [`Director`] says how each of them behaves. For `plans test` that is a user's script, and for the simulator a seed.

mod agents;
mod director;
mod outages;
mod ownership;
mod plan_test;
mod script;
#[cfg(test)]
mod seeded;
mod world;

pub use plan_test::{Verdict, rehearse};
