//! End-to-end tests, on the real binary.
#![cfg(test)]

mod bad_input;
mod children;
mod commands;
mod crashes;
mod doubt;
mod faults;
mod harness;
mod layers;
mod mock;
mod panels;
mod registry;
mod sdks;
mod serving;
