//! Work that a server does in the background.

pub(super) mod approval_notifier;
pub(super) mod card_watch;
pub(super) mod retention;
