//! End-to-end tests, on the real binary.
#![cfg(test)]

mod bad_input;
mod bindings;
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
mod modes;
mod panels;
mod pushes;
mod questions;
mod registry;
mod sdks;
mod serving;
mod soak;
mod streams;
mod structure;
mod undo;
