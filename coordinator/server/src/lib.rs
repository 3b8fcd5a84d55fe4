//! What users can ask of Muster. [`service`] has the operations and decides who may use them. [`front`] offers them
//! over HTTP.

#![allow(missing_docs, reason = "only Muster's own crates use this one")]

pub mod front;
pub mod service;
