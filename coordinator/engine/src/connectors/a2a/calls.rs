//! [`AttemptCalls`], and the steps that several of its effects have in common.

use super::backoff::PollBackoff;
use super::fetch::TaskReader;
use super::observations::{final_observation, has_ended};
use super::poller::Poller;
use crate::connectors::CallContext;
use crate::connectors::clients::AgentClient;
use a2a_client::Client;
use a2a_types::TaskId;
use muster_core::machine::Observation;
use std::time::Duration;

/// The calls of one attempt to one agent. Each effect's module adds its own methods.
///
/// Its reads and cancels all use the agent's urgent permits.
pub(super) struct AttemptCalls<'a, C> {
    /// Has this attempt's credentials and, during a send, its trace headers.
    pub client: &'a Client,
    pub agent: &'a AgentClient,
    pub context: &'a C,
    /// Set if the message that is sent is a person's reply to this remote task's question.
    pub replies_to: Option<TaskId>,
    /// During a send, the step's `artifact` key.
    pub wanted_artifact: Option<&'a str>,
}

impl<'a, C: CallContext> AttemptCalls<'a, C> {
    pub(super) fn reader(&self) -> TaskReader<'a> {
        TaskReader::new(self.client, &self.agent.urgent_permits)
    }

    /// Reads the task once. `None` if it has not ended, or cannot be read.
    pub(super) async fn read_if_ended(&self, id: &TaskId) -> Option<Observation> {
        let task = self.reader().read(id).await.ok()?;
        has_ended(&task).then(|| final_observation(task))
    }

    pub(super) async fn poll_until_ended(&self, id: &TaskId, first_pause: Duration) -> Observation {
        let backoff = PollBackoff::new(self.agent, first_pause);
        let is_asking = false;
        let poller = Poller::new(self.reader(), self.context, id.clone(), backoff, is_asking);
        poller.run().await
    }
}
