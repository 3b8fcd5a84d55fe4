//! Connectors carry out one call and report what they saw. They decide nothing.

mod a2a;
mod clients;
mod mcp;
mod model;
mod probe;
mod token_usage;

pub(crate) use a2a::glance;
pub(crate) use clients::AgentClients;
pub use mcp::Session;
pub(crate) use probe::probe;

use crate::registry::Provider;
use muster_core::machine::{Effect, Observation};

/// Runs until the work has been seen to end, or can no longer be seen. Dropping it is how it is called off.
pub async fn run(way: &clients::CallTarget, errand: Box<Effect>, witness: &impl CallContext) {
    // A child that only waits between polls must hold neither the future of a send nor the
    // message, since there can be 100,000 such children. Both are freed with this box.
    let Some(mut poller) = Box::pin(begin(way, *errand, witness)).await else {
        return;
    };
    loop {
        poller.pause().await;
        if let Some(last) = poller.look().await {
            return witness.report(vec![last]).await;
        }
    }
}

/// Carries out the effect, as far as that can be done without polling.
async fn begin<'a, W: CallContext>(
    way: &'a clients::CallTarget,
    errand: Effect,
    witness: &'a W,
) -> Option<a2a::poller::Poller<'a, W>> {
    let Some(provider) = &way.lane.pin.provider else {
        return a2a::begin(way, errand, witness).await;
    };
    let seen = match (provider, errand) {
        (Provider::Model(model), Effect::Send(outgoing)) => {
            model::call(way, model, &outgoing, witness).await
        }
        (Provider::Tools(tools), Effect::Send(outgoing)) => {
            mcp::call(way, tools, &outgoing, witness).await
        }
        _ => Observation::CannotSeek("a tool's server cannot be asked about a call".into()),
    };
    witness.report(vec![seen]).await;
    None
}

/// Where a connector's observations go. Those in one report are decided on together.
pub trait CallContext: Send + Sync {
    fn report(&self, seen: Vec<Observation>) -> impl Future<Output = ()> + Send;

    /// Whether a message that has not left yet still may.
    fn is_wanted(&self) -> bool;

    /// Waits until it no longer may.
    fn called_off(&self) -> impl Future<Output = ()> + Send;

    /// Waits while this process cannot be sure that the task is still its own.
    fn may_send(&self) -> impl Future<Output = ()> + Send;

    /// Where the agent may push news of this attempt, if it can reach the coordinator at all.
    fn webhook(&self) -> Option<a2a_types::TaskPushNotificationConfig>;

    /// Waits for such a push. One that has come since the last wait counts.
    fn pushed(&self) -> impl Future<Output = ()> + Send;

    /// Has the agent checked after a send's connection was cut, and says whether it is down.
    fn is_agent_down(&self, cause: &str) -> impl Future<Output = bool> + Send;

    /// The same after a gateway's time-out, which counts against the agent even if it answers reads.
    fn is_agent_down_or_hung(&self, cause: &str) -> impl Future<Output = bool> + Send;

    /// Whether the agent has taken a send since this process began.
    fn has_agent_worked(&self) -> bool;

    /// The agent has named a task on which it is still at work.
    fn note_open_task(&self);

    /// Whether the agent is known to name a task before it has ended.
    fn names_tasks_early(&self) -> bool;

    /// The ids of the task and of the child, for the log.
    fn ids(&self) -> (muster_base::TaskId, String);

    /// When the attempt's time runs out.
    fn due(&self) -> Option<tokio::time::Instant>;
}
