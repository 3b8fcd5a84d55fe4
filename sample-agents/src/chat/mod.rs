//! The agents of the chat example: a router, and three specialists that stream their answers.
//!
//! Real agents stream in several ways, and each specialist shows one:
//!
//! | Specialist | Sends |
//! |---|---|
//! | `storyteller` | Each token as a chunk of one artifact |
//! | `accountant` | A progress note, each token as a `WORKING` status, and then the whole answer |
//! | `analyst` | Chunks with `<think>` reasoning first, and a file at the end |
//!
//! None of them uses a model. Each remembers earlier turns by the message's `contextId`.

pub(crate) mod accountant;
pub(crate) mod analyst;
mod memory;
pub(crate) mod router;
pub(crate) mod storyteller;
mod tokens;

use crate::hosting::{BoxedWork, boxed};
use crate::skill::JobResult;
use a2a_server::Job;
use memory::Memory;

/// An agent that runs `work` for each message, with a memory of its own.
pub(crate) fn with_memory<T, F>(work: fn(Job, Memory<T>) -> F) -> BoxedWork
where
    T: Send + 'static,
    F: Future<Output = JobResult> + Send + 'static,
{
    let memory = Memory::new();
    boxed(move |job| work(job, memory.clone()))
}

/// A count with its noun, such as "1 word" or "2 words".
fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
