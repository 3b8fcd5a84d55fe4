//! Grows a task's tree of frames, runs and slots, and ends its nodes.
//!
//! Applying an event puts the nodes that it affects on the agenda, and each node is then advanced:
//!
//! - A frame starts the steps whose dependencies have ended, and ends when all have ([`frames`]).
//! - A run starts slots up to its `concurrency`, and ends when they have all ended ([`steps`]), or
//!   as soon as its `require` cannot be met ([`shortfall`]).
//! - A slot with several agents starts them ([`panels`]) and combines their results
//!   ([`combining`]).
//! - A slot of a repeat or of one of the [`goals`] opens its next round.
//! - A slot that sleeps or waits for a signal is ended by its alarm or its signal ([`waits`]).
//!
//! Advancing a node in which nothing has changed does nothing, so the agenda may list too much.

mod combining;
mod frames;
mod goals;
mod limits;
mod panels;
mod shortfall;
mod steps;
mod waits;

pub(super) use limits::{LimitCheck, PlannedWork};
