//! Why the runtime could not start, read or steer a task.

use bytesize::ByteSize;
use muster_base::TaskId;
use muster_ledger::LedgerError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error("there is no task {0}")]
    NotFound(TaskId),
    #[error(
        "task {task} is damaged at record {seq}: {why}; `muster ledger verify` checks the rest, \
         and `muster ledger erase {task}` gives it up"
    )]
    Damaged {
        task: TaskId,
        /// The number of the faulty record, from 1. It is 0 if no record is at fault.
        seq: u32,
        why: String,
    },
    #[error(
        "the content of task {0} has been erased; `muster ledger show {0}` tells when, and by whom"
    )]
    Erased(TaskId),
    #[error("the coordinator is shutting down")]
    Draining,
    #[error("the coordinator takes no new task now, because {0}; send it again shortly")]
    Busy(String),
    /// It holds the value of `--max-memory`.
    #[error(
        "the coordinator has no memory to spare now, of its {0} (`--max-memory`); try again shortly"
    )]
    OutOfMemory(ByteSize),
    #[error(
        "the request needs a `--max-memory` of {needed}, and the coordinator has {limit}; \
         send large data by URL"
    )]
    TooLarge { needed: ByteSize, limit: ByteSize },
    /// A new task's labels cannot be set, so the task has not been created.
    #[error("{}", .0.message)]
    BadLabels(Box<a2a_types::Error>),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}
