//! Runs the `muster` binary in a temporary folder, and calls it.
//!
//! Tests import all of this module. A typical one makes a [`Muster`], registers a mock agent and a
//! plan, and then either runs a command and checks its [`Output`], or starts a [`Server`] and calls
//! it over HTTP.
//!
//! Two rules keep the tests reliable:
//!
//! - Wait for a condition, as [`eventually`] does. Sleep only when elapsed time is what is tested.
//! - Dropping a [`Process`] or a [`Server`] kills it. So `let _server = ..` keeps a server running
//!   to the end of the block, `let _ = ..` does not, and `drop(server)` simulates a crash.

mod instance;
mod json;
mod network;
mod process;
mod server;
mod store;
mod tasks;
mod wait;

pub(crate) use instance::*;
pub(crate) use json::*;
pub(crate) use network::*;
pub(crate) use process::*;
pub(crate) use server::*;
pub(crate) use tasks::*;
pub(crate) use wait::*;
