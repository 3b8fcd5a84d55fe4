//! End-to-end tests, on the real binary.
#![cfg(test)]

mod bad_input;
mod children;
mod commands;
mod crashes;
mod doubt;
mod examples;
mod faults;
mod harness;
mod layers;
mod load;
mod manners;
mod mock;
mod panels;
mod questions;
mod registry;
mod sdks;
mod serving;
mod soak;
mod structure;
mod undo;
