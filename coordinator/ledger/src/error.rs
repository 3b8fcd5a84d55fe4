//! Why an operation on the ledger failed.

use crate::ChainId;
use muster_base::Digest;

pub(crate) type LedgerResult<T> = Result<T, LedgerError>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LedgerError {
    /// The chain no longer has the length and the epoch that the writer knew. Nothing was written.
    #[error("another process has written to this chain")]
    Fenced,
    /// The dedupe key is taken. Nothing was written.
    #[error("this message has made a task already")]
    Duplicate {
        /// The chain that has the key.
        first: ChainId,
        /// The digest of the request that created that chain.
        first_content: Digest,
    },
    /// Any other failure, in words for an operator. A write may or may not have happened.
    #[error("{0}")]
    Store(String),
}
