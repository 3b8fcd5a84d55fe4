//! Carries out an errand at an A2A agent.

mod coordinator_report;
pub(super) mod earlier_send;
pub(super) mod fetch;
pub(super) mod silence;

pub(super) mod calls;
pub(super) mod observations;
pub(super) mod poller;
pub(super) mod refusals;
pub(super) mod search;
pub(super) mod stream;

use super::CallContext;
use super::clients::{CallTarget, FIRST_POLL, PollBackoff};
use a2a_client::{CallError, Client, Delivery, HeaderName, HeaderValue};
use a2a_types::{ErrorKind, Method, SendMessageConfiguration, SendMessageRequest, TaskId};
use earlier_send::Suspect;
use fetch::read;

use muster_core::machine::{Effect, Observation, Obstacle, Outgoing, Trail};

use calls::{Next, RemoteTask};
use observations::{failed_send, finished, is_over, news};
use poller::Poller;
use refusals::{refuses_context, refuses_webhook};

use serde_json::value::{RawValue, to_raw_value};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

/// Does the errand, as far as it can be done without polling.
pub(super) async fn begin<'a, W: CallContext>(
    way: &'a CallTarget,
    errand: Effect,
    witness: &'a W,
) -> Option<Poller<'a, W>> {
    let lane = &*way.lane;
    let line = way.client().map(|client| RemoteTask {
        client,
        lane,
        turns: &lane.urgent,
        witness,
        replies_to: None,
    });
    let poller = |line: &RemoteTask<'a, W>, id, rhythm, is_asking| {
        Some(Poller::new(
            &RemoteTask {
                turns: &lane.polls,
                replies_to: None,
                ..*line
            },
            id,
            rhythm,
            is_asking,
        ))
    };
    let last = match (line, errand) {
        (Err(why), Effect::Send(_)) => vec![Observation::Refused(why.clone())],
        (Err(why), _) => {
            let (task, child) = witness.ids();
            tracing::warn!(%task, %child, "a child at {} cannot be followed: {why}", lane.pin.endpoint);
            return None;
        }
        (Ok(line), Effect::Follow(id)) => {
            return poller(&line, id, PollBackoff::in_turn(lane), true);
        }
        (Ok(line), Effect::Seek(trail)) => vec![line.seek(trail).await],
        (Ok(line), Effect::Stop(id)) => vec![line.stop(&id).await],
        (Ok(line), Effect::Send(outgoing)) => match send(&line, *outgoing).await {
            Next::Report(last) => last,
            Next::Poll { id, is_asking } => {
                return poller(&line, id, PollBackoff::new(lane, FIRST_POLL), is_asking);
            }
        },
    };
    witness.report(last).await;
    None
}

/// One look at a task that was waiting for a person.
pub(crate) async fn glance(way: &CallTarget, id: &TaskId) -> Vec<Observation> {
    let Ok(client) = way.client() else {
        return Vec::new();
    };
    match read(client, &way.lane.urgent, id).await {
        Some(Ok(task)) if is_over(&task) => vec![finished(task)],
        Some(Ok(task)) => news(&task, &mut true),
        Some(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {
            vec![Observation::Missing]
        }
        _ => Vec::new(),
    }
}

/// Many busy agents together can use up the process's files. That is no fault of the agent's, and passes.
pub(super) async fn with_a_socket<T, Call: Future<Output = Result<T, CallError>>>(
    witness: &impl CallContext,
    call: impl Fn() -> Call,
) -> Result<T, CallError> {
    loop {
        witness.may_send().await;
        if !witness.is_wanted() {
            return Err(CallError::Unreachable(
                "it was called off before it had left".into(),
            ));
        }
        match call().await {
            Err(CallError::OutOfFiles) => {
                tokio::time::sleep(FIRST_POLL * 5).await;
            }
            other => return other,
        }
    }
}

struct Ready {
    client: Client,
    /// As text, which takes far less memory for as long as the agent keeps the send open.
    params: Box<RawValue>,
    suspect: Option<Suspect>,
    replies_to: Option<TaskId>,
    trail: Option<Trail>,
    has_webhook: bool,
}

fn ready(line: &RemoteTask<'_, impl CallContext>, outgoing: Outgoing, is_streamed: bool) -> Ready {
    let Outgoing {
        message,
        accepts,
        trail,
        look_first,
        traceparent,
        tracestate,
        ..
    } = outgoing;
    let mut client = line.client.clone();
    for (name, value) in [(TRACEPARENT, Some(traceparent)), (TRACESTATE, tracestate)] {
        if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
            client = client.with_header(name, value);
        }
    }

    let webhook = line
        .lane
        .may_push()
        .then(|| line.witness.webhook())
        .flatten();
    if let Some(token) = webhook.as_ref().and_then(|webhook| webhook.token.as_ref()) {
        client = client.hiding(&token.0);
    }
    let (has_webhook, replies_to) = (webhook.is_some(), message.task_id.clone());
    let configuration = SendMessageConfiguration {
        accepted_output_modes: accepts,
        task_push_notification_config: webhook.map(Box::new),
        history_length: Some(0),
        // The remote id is wanted early, to cancel and to recover.
        return_immediately: !is_streamed,
    };
    let suspect =
        look_first.and_then(|evidence| Some(Suspect::new(&message, trail.clone()?, evidence)));
    let params = to_raw_value(&SendMessageRequest {
        configuration,
        ..message.into()
    })
    .expect("a message is plain JSON");
    Ready {
        client,
        params,
        suspect,
        replies_to,
        trail,
        has_webhook,
    }
}

async fn send(line: &RemoteTask<'_, impl CallContext>, outgoing: Outgoing) -> Next {
    let pin = &line.lane.pin;
    let stream = pin
        .offer
        .streaming
        .then(|| line.lane.streams.try_acquire().ok())
        .flatten();
    let Ready {
        client,
        params,
        suspect,
        replies_to,
        trail,
        has_webhook,
    } = ready(line, outgoing, stream.is_some());
    let line = RemoteTask {
        client: &client,
        replies_to,
        ..*line
    };
    if let Some(suspect) = suspect
        && let Some(instead) = line.look_before_sending(&suspect).await
    {
        return instead;
    }
    let sent = if stream.is_some() {
        let opened = with_a_socket(line.witness, || {
            client.stream(Method::SendStreamingMessage, &params)
        })
        .await;
        drop(params);
        async { line.listen(opened?).await }.await
    } else {
        let reply = with_a_socket(line.witness, || client.call(Method::SendMessage, &params)).await;
        drop(params);
        async { Ok(line.take_reply(reply?).await) }.await
    };
    if !has_webhook {
        line.lane.note_send_without_webhook(sent.as_ref().err());
    }
    let error = match sent {
        Ok(seen) => return seen,
        Err(error) => error,
    };
    drop(stream);
    Next::Report(vec![match (error.delivery(), &line.replies_to, trail) {
        (Delivery::Threw, Some(id), _) => line.look_after_reply_threw(id, error.to_string()).await,
        (Delivery::Threw, None, Some(trail)) => {
            line.seek_after_throw(&trail, error.to_string()).await
        }
        _ if has_webhook && refuses_webhook(&error) => {
            line.lane.suspect_webhooks();
            Observation::NotStarted {
                detail: error.to_string(),
                obstacle: Obstacle::Other(std::time::Duration::ZERO),
            }
        }
        (_, None, Some(trail)) if refuses_context(&error, &trail.context) => {
            Observation::ContextRefused(error.to_string())
        }
        _ => failed_send(&error, pin.dialect(), line.witness).await,
    }])
}
