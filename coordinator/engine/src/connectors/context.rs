//! What a connector may ask of the runtime.

use super::DraftWriter;
use a2a_types::TaskPushNotificationConfig;
use muster_base::TaskId;
use muster_core::machine::Observation;
use tokio::time::Instant;

/// The runtime's side of one effect of one attempt. The driver implements it.
pub trait CallContext: Send + Sync {
    /// Passes observations to the machine, which decides on those of one report together. An empty
    /// report does nothing.
    fn report(&self, observations: Vec<Observation>) -> impl Future<Output = ()> + Send;

    /// `None` unless the attempt's step streams.
    fn draft(&self) -> Option<&DraftWriter>;

    /// Whether a message that has not left yet may still be sent. It turns false when the machine
    /// decides to stop the attempt.
    fn is_wanted(&self) -> bool;

    /// Waits until [`Self::is_wanted`] is false.
    fn wait_until_unwanted(&self) -> impl Future<Output = ()> + Send;

    /// Waits for as long as this process cannot be sure that it still owns the task.
    fn wait_for_lease(&self) -> impl Future<Output = ()> + Send;

    /// Where the agent may push notifications about this attempt. `None` if agents cannot reach the
    /// coordinator.
    fn webhook(&self) -> Option<TaskPushNotificationConfig>;

    /// Waits for a push to that webhook. It returns at once if one has come since the last wait.
    fn wait_for_push(&self) -> impl Future<Output = ()> + Send;

    /// Has the agent's breaker probe it, as after a cut connection, and waits for the verdict.
    /// Returns true if the agent is down.
    fn check_agent_down(&self, cause: &str) -> impl Future<Output = bool> + Send;

    /// Like [`Self::check_agent_down`], for a send that timed out at a gateway. That time-out
    /// counts against the agent even if it answers the probe.
    fn check_agent_down_or_hung(&self, cause: &str) -> impl Future<Output = bool> + Send;

    /// Whether the agent has accepted a send since this process started.
    fn has_agent_worked(&self) -> bool;

    /// Records that the agent has given the id of a task that it is still working on.
    fn record_open_task(&self);

    /// Whether the agent is known to give a task's id before the task has ended. Some agents list a
    /// task only afterwards, so a search there proves nothing by finding none.
    fn names_tasks_early(&self) -> bool;

    /// The id of Muster's task and the id of the child, for log lines.
    fn log_ids(&self) -> (TaskId, String);

    /// When the attempt times out, if it has a timer.
    fn deadline(&self) -> Option<Instant>;
}
