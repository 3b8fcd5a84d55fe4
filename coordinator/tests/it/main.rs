//! End-to-end tests, on the real binary.
#![cfg(test)]

mod access;
mod apply;
mod bad_input;
mod bindings;
mod callers;
mod children;
mod commands;
mod crashes;
mod credentials;
mod doubt;
mod drift;
mod examples;
mod faults;
mod harness;
mod layers;
mod load;
mod manners;
mod mock;
mod modes;
mod oidc;
mod panels;
mod pushes;
mod questions;
mod registry;
mod sdks;
mod serving;
mod signatures;
mod soak;
mod streams;
mod structure;
mod tls;
mod undo;
