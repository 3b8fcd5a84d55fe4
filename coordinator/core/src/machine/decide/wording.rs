//! The phrases that the machine puts around what an agent or a connector has said.
//!
//! An event keeps only the whole text. A [replay](crate::replay) takes these phrases off again, so
//! that the machine can word the same cause anew.

/// Between an attempt's error and the reason why no retry follows.
pub(crate) const NOT_RETRIED: &str = "; not tried again, because ";
/// Before and after the length of a wait that rules a retry out.
pub(crate) const WAIT_TOO_LONG: [&str; 2] = ["a wait of ", " would pass the child's deadline"];
pub(crate) const REPLY_REFUSED: &str = "the last reply did not get through: ";
pub(crate) const NOBODY_IS_ASKED: &str =
    "the agent waits for a person, and nobody is asked for this call: ";
pub(crate) const CANNOT_READ: &str = "its task cannot be read: ";
pub(crate) const CANNOT_SEARCH: &str = "its task cannot be looked for: ";
pub(crate) const SEARCH_EXPIRED: &str =
    "no task of it was found before its time ran out, though it may have run";
/// Before the reason to think that a child's work has been done already.
pub(crate) const NOT_SENT: &str = "it was not sent, because ";
pub(crate) const REPLY_LOST_IN_CRASH: &str =
    "the coordinator stopped after recording the send, before it had recorded a reply";
pub(crate) const DOUBT_AFTER_RESTORE: &str =
    "the ledger was restored from a backup, and this may have been sent after the copy was made";
