//! Starts children, and decides when each of their messages goes out.
//!
//! [`children`] starts a child, unless [`reuse`] finds that its work has been done before. Every
//! message then goes through [`dispatch`], whether it is a first send, a resend or a reply. These
//! can stop it on the way, in this order:
//!
//! 1. The task is paused, or a new owner is still looking at its children.
//! 2. The ledger was [`restored`] from a backup, and the original may have sent the message.
//! 3. The message needs [`approvals`], or the evidence for those needs one of its [`rechecks`].
//! 4. Other messages are queued for the agent, no permit is free, or the agent is on hold
//!    ([`holds`]).
//!
//! An undo is sent to the one of its agent's [`versions`] that did the work.
//!
//! A message that must wait joins its agent's queue, which is ordered by child.

mod approvals;
mod children;
mod dispatch;
mod holds;
mod rechecks;
mod restored;
mod reuse;
mod versions;

pub(crate) use dispatch::is_sendable;
pub(super) use holds::{Candidates, Substitute};

use super::compose::MessageParts;

/// Why a step with a `session` fails at an agent that refuses contexts.
pub(super) const NO_SESSION: &str =
    "the agent takes no `contextId` from a client, so it cannot keep a `session`";

/// Whether a message still has to wait for its agent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Disposition {
    /// It has been sent or given up on, or now waits for something else, such as an approval.
    Handled,
    /// The caller must queue or defer it.
    MustWait,
}

/// Whether a message has passed the checks that come before asking for a permit.
enum SendReadiness {
    /// It has. These are its parts, if they have been composed already.
    Ready(Option<MessageParts>),
    /// It has not, and this says whether it belongs in its agent's queue.
    NotReady(Disposition),
}

impl SendReadiness {
    /// The message waits for a person or a recheck, or its attempt or its child has ended.
    const HANDLED: Self = Self::NotReady(Disposition::Handled);
}
