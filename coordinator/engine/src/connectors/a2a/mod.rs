//! The connector for A2A agents.
//!
//! [`start`] makes an [`AttemptCalls`], and calls the method for the effect:
//!
//! | Effect | Module | What happens |
//! |---|---|---|
//! | `Send` | `send` | Sends the message. Then the task is followed by its stream, or by polling |
//! | `Follow` | `poller` | Polls a task whose id is known, as after a restart |
//! | `Seek` | `search` | Lists the agent's tasks, to find that of a send whose reply was lost |
//! | `Stop` | `cancel` | Sends `CancelTask` until the agent answers, and polls until the end |
//!
//! # The course of a send
//!
//! 1. If the ledger may be a copy whose original has sent this work, `earlier_send` looks for its
//!    task first. If it finds one, nothing is sent.
//! 2. The message goes by `SendStreamingMessage` if the agent streams and a stream permit is free.
//!    Otherwise it goes by `SendMessage`, with `returnImmediately`.
//! 3. The first reply or event gives the remote task's id. That is reported at once, so that the
//!    machine can cancel the task, and can follow it after a crash.
//! 4. `stream` reads the events into a `streamed_task`, until the task ends. If the stream breaks,
//!    or there is none, the [`Poller`] takes over. A push to the webhook only brings the next poll
//!    forward.
//! 5. Once the task has ended, `fetch` reads its history if the answer may be there, and
//!    `observations` turns the task into the last observation.
//!
//! For a step that streams, `draft` relays each event and each poll along the way.
//!
//! If the agent throws an internal error, `after_throw` finds out whether it made a task anyway.
//! Other failures of the send go to `refusals` and to `send_failure`.
//!
//! # What must hold
//!
//! - Once the agent has given a task's id, a broken stream or a failed read says nothing about the
//!   work. The connector reads on, and `silence` reports that the agent does not answer. It gives
//!   up only on a reply that can never be read, such as one that is too large.
//! - Only [`observations::has_ended`] says whether a task has ended, since a terminal state is not
//!   always enough.
//! - Every read and cancel holds one of the agent's permits, and takes no second one meanwhile.
//! - A method reports what it sees on the way, but returns its last observation. So its caller can
//!   amend that one, or race the method against another.

mod after_throw;
mod backoff;
mod calls;
mod cancel;
mod coordinator_report;
mod draft;
mod earlier_send;
mod fetch;
mod observations;
mod packed_chunks;
mod poller;
mod refusals;
mod search;
mod send;
mod silence;
mod size;
mod stream;
mod streamed_task;

pub(super) use poller::Poller;

use super::CallContext;
use super::clients::CallTarget;
use a2a_types::TaskId;
use backoff::{FIRST_POLL_PAUSE, PollBackoff};
use calls::AttemptCalls;
use fetch::TaskReader;
use muster_core::machine::{Effect, Observation};
use observations::{final_observation, has_ended, progress};
use send::AfterSend;

/// The cause that is reported when a read times out.
const NO_ANSWER: &str = "the agent does not answer";

/// Carries out `effect` as far as that is possible without routine polling. Returns a poller if
/// the remote task is still to be followed.
pub(super) async fn start<'a, C: CallContext>(
    target: &'a CallTarget,
    effect: Effect,
    context: &'a C,
) -> Option<Poller<'a, C>> {
    let agent = &*target.agent;
    let client = match target.client() {
        Ok(client) => client,
        Err(why) if matches!(effect, Effect::Send(_)) => {
            let refused = Observation::Refused(why.clone());
            context.report(vec![refused]).await;
            return None;
        }
        Err(why) => {
            let (task, child) = context.log_ids();
            let endpoint = &agent.pin.endpoint;
            tracing::warn!(%task, %child, "a child at {endpoint} cannot be followed: {why}");
            return None;
        }
    };
    let calls = AttemptCalls {
        client,
        agent,
        context,
        replies_to: None,
        wanted_artifact: None,
    };
    let poller = |id, backoff, is_asking| {
        let reader = TaskReader::new(client, &agent.poll_permits);
        Poller::new(reader, context, id, backoff, is_asking)
    };
    let last = match effect {
        Effect::Follow(id) => {
            // The machine may think that the task waits for a person. Assume so here too, so that
            // the first poll reports `Working` if it does not.
            let is_asking = true;
            return Some(poller(id, PollBackoff::staggered(agent), is_asking));
        }
        Effect::Seek(trail) => vec![calls.search_until_found(trail).await],
        Effect::Stop(id) => vec![calls.stop(&id).await],
        Effect::Send(outgoing) => match calls.send(*outgoing).await {
            AfterSend::Report(last) => last,
            AfterSend::Poll { id, is_asking } => {
                let backoff = PollBackoff::new(agent, FIRST_POLL_PAUSE);
                return Some(poller(id, backoff, is_asking));
            }
        },
    };
    context.report(last).await;
    None
}

/// Reads once a remote task that was waiting for a person. Returns nothing if the read fails.
pub(crate) async fn read_once(target: &CallTarget, id: &TaskId) -> Vec<Observation> {
    let Ok(client) = target.client() else {
        return Vec::new();
    };
    let reader = TaskReader::new(client, &target.agent.urgent_permits);
    match reader.read(id).await {
        Ok(task) if has_ended(&task) => vec![final_observation(task)],
        Ok(task) => {
            let was_asking = true;
            Vec::from_iter(progress(&task, was_asking))
        }
        Err(error) if error.is_task_not_found() => vec![Observation::Missing],
        Err(_) => Vec::new(),
    }
}
