//! Why the runtime could not start, read or steer a task.

use bytesize::ByteSize;
use muster_base::TaskId;
use muster_ledger::LedgerError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error("there is no task {0}")]
    NotFound(TaskId),
    /// The task, the number of the faulty record, and what is wrong with that record.
    #[error(
        "task {0} is damaged at record {1}: {2}; `muster ledger verify` checks the rest, \
         and `muster ledger erase {0}` gives it up"
    )]
    Damaged(TaskId, u32, String),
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
    /// The `--max-memory` that the request would need, and the actual one.
    #[error(
        "the request needs a `--max-memory` of {0}, and the coordinator has {1}; \
         send large data by URL"
    )]
    TooLarge(ByteSize, ByteSize),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}
