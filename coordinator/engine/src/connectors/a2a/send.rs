//! Sends an attempt's message, or a person's reply to its question, and handles the response.

use super::calls::AttemptCalls;
use super::earlier_send::PossibleDuplicate;
use super::fetch::ReceivedVia;
use super::observations::{direct_reply, final_observation, has_ended, question};
use super::refusals::{refuses_context, refuses_webhook};
use crate::connectors::socket::send_when_ready;
use crate::connectors::{CallContext, send_failure};
use a2a_client::{CallError, Client, Delivery, HeaderName, HeaderValue};
use a2a_types::{
    Method, SendMessageConfiguration, SendMessageRequest, SendMessageResponse, TaskId,
};
use muster_core::machine::{Observation, Obstacle, Outgoing, SearchKey};
use serde_json::value::{RawValue, to_raw_value};
use std::time::Duration;

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// What is left to do when a send, or its stream, is over.
pub(super) enum AfterSend {
    /// Report these last observations.
    Report(Vec<Observation>),
    /// Follow this task by polling.
    Poll {
        id: TaskId,
        /// Whether it was last seen waiting for a person.
        is_asking: bool,
    },
}

impl AfterSend {
    pub(super) fn report(last: Observation) -> Self {
        Self::Report(vec![last])
    }
}

/// A request that is ready to go, with what is needed to interpret its response.
struct PreparedSend {
    /// Adds the trace headers, and redacts the webhook's token from what the agent says.
    client: Client,
    /// The request as JSON text. That takes far less memory than the message, for as long as the
    /// agent keeps the send open.
    params: Box<RawValue>,
    /// Set if the agent is to be searched for this work before it is sent.
    possible_duplicate: Option<PossibleDuplicate>,
    replies_to: Option<TaskId>,
    wanted_artifact: Option<String>,
    trail: Option<SearchKey>,
    has_webhook: bool,
}

impl<C: CallContext> AttemptCalls<'_, C> {
    pub(super) async fn send(&self, outgoing: Outgoing) -> AfterSend {
        // If no permit is free, the message goes without a stream, and its task is polled.
        let stream_permit = if self.agent.pin.offer.streaming {
            self.agent.stream_permits.try_acquire().ok()
        } else {
            None
        };
        let is_streamed = stream_permit.is_some();
        let prepared = self.prepare(outgoing, is_streamed);
        let calls = AttemptCalls {
            client: &prepared.client,
            replies_to: prepared.replies_to,
            wanted_artifact: prepared.wanted_artifact.as_deref(),
            ..*self
        };
        if let Some(duplicate) = &prepared.possible_duplicate
            && let Some(instead) = calls.check_for_earlier_send(duplicate).await
        {
            return instead;
        }
        let result = if is_streamed {
            calls.send_with_stream(prepared.params).await
        } else {
            calls.send_without_stream(prepared.params).await
        };
        if !prepared.has_webhook {
            self.agent.record_send_without_webhook(result.is_ok());
        }
        let error = match result {
            Ok(after_send) => return after_send,
            Err(error) => error,
        };
        drop(stream_permit);
        let failure = calls.handle_send_error(&error, prepared.trail, prepared.has_webhook);
        AfterSend::report(failure.await)
    }

    fn prepare(&self, outgoing: Outgoing, is_streamed: bool) -> PreparedSend {
        let mut client = self.client.clone();
        let trace_headers = [
            (TRACEPARENT, Some(outgoing.traceparent)),
            (TRACESTATE, outgoing.tracestate),
        ];
        for (name, value) in trace_headers {
            if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
                client = client.with_header(name, value);
            }
        }

        let webhook = if self.agent.accepts_webhooks() {
            self.context.webhook()
        } else {
            None
        };
        let has_webhook = webhook.is_some();
        if let Some(token) = webhook.as_ref().and_then(|webhook| webhook.token.as_ref()) {
            client = client.hiding(&token.0);
        }

        let message = outgoing.message;
        let replies_to = message.task_id.clone();
        let possible_duplicate = match (outgoing.search_first, &outgoing.search_key) {
            (Some(evidence), Some(trail)) => {
                Some(PossibleDuplicate::new(&message, trail.clone(), evidence))
            }
            _ => None,
        };
        let request = SendMessageRequest {
            configuration: SendMessageConfiguration {
                accepted_output_modes: outgoing.accepts,
                task_push_notification_config: webhook.map(Box::new),
                history_length: Some(0),
                // The remote task's id is needed early, to cancel it and to recover from a crash.
                return_immediately: !is_streamed,
            },
            ..message.into()
        };
        PreparedSend {
            client,
            params: to_raw_value(&request).expect("a message is plain JSON"),
            possible_duplicate,
            replies_to,
            wanted_artifact: outgoing.artifact,
            trail: outgoing.search_key,
            has_webhook,
        }
    }

    async fn send_with_stream(&self, params: Box<RawValue>) -> Result<AfterSend, CallError> {
        let open_stream = || self.client.stream(Method::SendStreamingMessage, &params);
        let events = send_when_ready(self.context, open_stream).await?;
        drop(params);
        self.follow_stream(events).await
    }

    async fn send_without_stream(&self, params: Box<RawValue>) -> Result<AfterSend, CallError> {
        let call = || self.client.call(Method::SendMessage, &params);
        let response = send_when_ready(self.context, call).await?;
        drop(params);
        Ok(self.handle_response(response).await)
    }

    async fn handle_response(&self, response: SendMessageResponse) -> AfterSend {
        let mut task = match response {
            SendMessageResponse::Task(task) => task,
            SendMessageResponse::Message(message) => {
                return AfterSend::report(direct_reply(vec![message]));
            }
        };
        if let Some(wrong_task) = self.wrong_task_error(&task.id) {
            return AfterSend::report(wrong_task);
        }
        if has_ended(&task) {
            let reader = self.reader();
            return if reader.fill_in_answer(&mut task, ReceivedVia::Reply).await {
                AfterSend::report(final_observation(task))
            } else {
                self.acknowledge_and_poll(task.id).await
            };
        }

        let is_asking = task.status.state.is_interrupted();
        if self.replies_to.is_none() && !is_asking {
            self.context.record_open_task();
        }
        let mut observations = vec![self.acknowledgement(&task.id)];
        observations.extend(question(&task));
        self.context.report(observations).await;
        AfterSend::Poll {
            id: task.id,
            is_asking,
        }
    }

    async fn handle_send_error(
        &self,
        error: &CallError,
        trail: Option<SearchKey>,
        had_webhook: bool,
    ) -> Observation {
        if error.delivery() == Delivery::Threw {
            if let Some(id) = &self.replies_to {
                return self.read_after_throw(id, error.to_string()).await;
            }
            if let Some(trail) = &trail {
                return self.search_after_throw(trail, error.to_string()).await;
            }
        }
        if had_webhook && refuses_webhook(error) {
            // The machine sends the message again, and it then goes without a webhook.
            self.agent.suspect_webhook();
            return Observation::NotStarted {
                detail: error.to_string(),
                obstacle: Obstacle::Other(Duration::ZERO),
            };
        }
        if self.replies_to.is_none()
            && let Some(trail) = &trail
            && refuses_context(error, &trail.context)
        {
            return Observation::ContextRefused(error.to_string());
        }
        send_failure::classify(error, self.agent.pin.dialect(), self.context).await
    }

    /// What to report when the agent has answered the send with this task.
    pub(super) fn acknowledgement(&self, id: &TaskId) -> Observation {
        if self.replies_to.is_some() {
            Observation::ReplyTaken
        } else {
            Observation::Acknowledged(id.clone())
        }
    }

    /// What to report if a person's reply to one task was answered with another. The first task is
    /// then still waiting, and the other's answer is not this attempt's.
    pub(super) fn wrong_task_error(&self, id: &TaskId) -> Option<Observation> {
        let expected = self.replies_to.as_ref()?;
        if expected == id {
            return None;
        }
        Some(Observation::Unreadable(format!(
            "the agent answered a reply to task {expected:.100} with another task, {id:.100}"
        )))
    }

    /// Falls back to polling, for a task whose end or whose answer the response cannot give.
    pub(super) async fn acknowledge_and_poll(&self, id: TaskId) -> AfterSend {
        self.context.report(vec![self.acknowledgement(&id)]).await;
        AfterSend::Poll {
            id,
            is_asking: false,
        }
    }
}
