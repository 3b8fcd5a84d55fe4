//! Holds a send back until this process may make it, and has a socket for it.

use super::CallContext;
use a2a_client::CallError;
use std::time::Duration;

/// The detail of a send that the machine stopped before it was made.
pub(super) const CALLED_OFF: &str = "it was called off before it had left";
const PAUSE_WHEN_OUT_OF_FILES: Duration = Duration::from_millis(100);

/// Calls `send` once this process holds its lease, unless the send is no longer wanted by then.
///
/// Many busy agents together can use up the process's file descriptors. That is temporary, and is
/// not the agent's fault. Nothing has left in that case, so this waits and tries again.
pub(super) async fn send_when_ready<T, Call: Future<Output = Result<T, CallError>>>(
    context: &impl CallContext,
    send: impl Fn() -> Call,
) -> Result<T, CallError> {
    loop {
        context.wait_for_lease().await;
        if !context.is_wanted() {
            return Err(CallError::Unreachable(CALLED_OFF.into()));
        }
        match send().await {
            Err(CallError::OutOfFiles) => tokio::time::sleep(PAUSE_WHEN_OUT_OF_FILES).await,
            result => return result,
        }
    }
}
