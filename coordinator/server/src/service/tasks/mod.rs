//! Starting tasks, changing them and looking at them.
//!
//! Only a task's owner, which may be another process, can change the task. So cancel, pause, reply
//! and resolve all work in three steps, as does the decision on an approval:
//!
//! 1. Read the task's state, and refuse a request that does not fit it.
//! 2. Send a `Command` to the owner. Sending one twice is always safe.
//! 3. Wait until the committed state shows the effect, for up to [`COMMAND_TIMEOUT`]. Another
//!    command may have come first, so the state then says whether this one succeeded.

mod callbacks;
pub(super) mod children;
pub(super) mod contexts;
mod control;
pub(super) mod evaluation;
mod exchanges;
mod history;
pub(super) mod listing;
pub(super) mod new_task;
mod old_partials;
pub(super) mod redrive;
pub(super) mod reply;
pub(super) mod resolve;
pub(super) mod results;
pub(super) mod short_ids;
mod states;
pub(super) mod submit;
pub(super) mod views;
pub(super) mod watch;
pub(super) mod webhooks;

use super::{ErrorCode, ServiceError};
use muster_base::TaskId;
use std::time::Duration;

/// How long an operation waits for the task's owner to record its command.
pub(super) const COMMAND_TIMEOUT: Duration = Duration::from_secs(15);

/// The error for a command, such as `the cancel`, whose effect did not show in time.
pub(super) fn not_recorded_yet(id: TaskId, command: &str) -> ServiceError {
    ErrorCode::Unavailable.because(format!(
        "the owner of task {id} has not recorded {command} yet; ask again"
    ))
}
