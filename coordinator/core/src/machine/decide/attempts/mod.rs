//! Follows an attempt from its send to its outcome, and decides whether the work is repeated.
//!
//! [`observations`] and [`timers`] are the two ways in. Work can go to an agent again in two ways:
//!
//! - A *resend* repeats the same message within one attempt. It is allowed only if the message
//!   certainly did not start ([`outages`], [`fallbacks`]), or if the agent dedupes ([`doubt`]).
//! - A *retry* is a new attempt with a new message id. [`retries`] says whether the child has tries
//!   and time left, and [`ending`] whether another try is safe: either Muster saw the work end, or
//!   the step is `idempotent`.
//!
//! An attempt or a resend is *excused* if an outage caused it. It then costs the child time, but
//! does not count against its `retry` or its few resends.
//!
//! The work at the agent may go on after the attempt has its outcome. [`stopping`] then cancels
//! that work, and watches it until its fate is known.

mod abandoned;
mod doubt;
mod ending;
mod fallbacks;
mod observations;
mod outages;
mod questions;
mod retries;
mod stopping;
mod timers;

pub(super) use ending::AttemptEnd;

use std::time::Duration;

/// How long work is watched after the decision to stop it.
const WATCH: Duration = Duration::from_secs(30);
/// An agent may name a task before it has stored it. For this long, "not found" is not believed.
const NOT_FOUND_GRACE: Duration = Duration::from_secs(3);
