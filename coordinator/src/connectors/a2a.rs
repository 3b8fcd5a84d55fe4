//! Carries out an errand at an A2A agent.

use super::Witness;
use super::lanes::{FIRST_POLL, Lane, Rhythm};
use super::line::{Line, Next, news, read};
use super::reading::{failed_send, finished, is_over, refuses_context};
use crate::machine::{Errand, Observation, Outgoing};
use a2a_client::{CallError, Delivery, HeaderName, HeaderValue};
use a2a_types::{COORDINATION_URI, Content, EXTENSIONS_HEADER, ErrorKind, Part, SendMessageRequest, TaskId};
use rustix::io::Errno;

/// Runs until the work has been seen to end, or can no longer be seen. Dropping it is how it is called off.
pub(crate) async fn run(lane: &Lane, errand: Errand, witness: &impl Witness) {
    let line = match (&lane.client, &errand) {
        (Ok(client), _) => Line { client, lane, turns: &lane.urgent, witness, replies_to: None },
        (Err(why), Errand::Send(_)) => return witness.report(vec![Observation::Refused(why.clone())]).await,
        (Err(why), _) => return tracing::warn!("a child at {} cannot be followed: {why}", lane.pin.endpoint),
    };
    // All but polling is boxed, so that a child which only waits takes little memory.
    let (id, rhythm, was_asking) = match errand {
        Errand::Follow(id) => (id, Rhythm::in_turn(lane), true),
        Errand::Seek(trail) => return witness.report(vec![Box::pin(line.seek(trail)).await]).await,
        Errand::Stop(id) => return witness.report(vec![Box::pin(line.stop(&id)).await]).await,
        Errand::Send(outgoing) => match Box::pin(send(&line, outgoing)).await {
            Next::Report(last) => return witness.report(last).await,
            Next::Poll { id, is_asking } => (id, Rhythm::new(lane, FIRST_POLL), is_asking),
        },
    };
    let line = Line { turns: &lane.polls, ..line };
    let last = vec![line.poll_from(&id, rhythm, was_asking).await];
    witness.report(last).await;
}

/// One look at a task that was waiting for a person.
pub(crate) async fn glance(lane: &Lane, id: &TaskId) -> Vec<Observation> {
    let Ok(client) = &lane.client else { return Vec::new() };
    match read(client, &lane.urgent, id).await {
        Some(Ok(task)) if is_over(&task) => vec![finished(task)],
        Some(Ok(task)) => news(&task, &mut true),
        Some(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => vec![Observation::Missing],
        _ => Vec::new(),
    }
}

/// Many busy agents together can use up the process's files. That is no fault of the agent's, and passes.
async fn with_a_socket<T, Call: Future<Output = Result<T, CallError>>>(
    witness: &impl Witness,
    call: impl Fn() -> Call,
) -> Result<T, CallError> {
    loop {
        match call().await {
            Err(CallError::Unreachable(why)) if why == std::io::Error::from(Errno::MFILE).to_string() => {
                tokio::time::sleep(FIRST_POLL * 5).await;
                if !witness.is_wanted() {
                    return Err(CallError::Unreachable(why));
                }
            }
            other => return other,
        }
    }
}

async fn send(line: &Line<'_, impl Witness>, outgoing: Box<Outgoing>) -> Next {
    let Outgoing { mut message, skill, trail, traceparent, tracestate } = *outgoing;
    let (pin, mut client) = (&line.lane.pin, line.client.clone());
    let activation = pin.coordinates.then(|| COORDINATION_URI.to_owned());
    message.extensions.retain(|uri| uri != COORDINATION_URI);
    message.extensions.extend(activation.clone());
    for (name, value) in
        [("traceparent", Some(traceparent)), ("tracestate", tracestate), (EXTENSIONS_HEADER, activation)]
    {
        if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
            client = client.with_header(HeaderName::from_static(name), value);
        }
    }
    if pin.takes_only_text(skill.as_deref()) {
        for part in &mut message.parts {
            if let Content::Data(data) = &part.content {
                *part = Part { metadata: std::mem::take(&mut part.metadata), ..Part::text(data.to_string()) };
            }
        }
    }
    let mut request = SendMessageRequest::from(message);
    request.configuration.history_length = Some(0);
    // The remote id is wanted early, to cancel and to recover.
    let stream = pin.streaming.then(|| line.lane.streams.try_acquire().ok()).flatten();
    request.configuration.return_immediately = stream.is_none();

    let line = Line { client: &client, replies_to: request.message.task_id.clone(), ..*line };
    let sent = if stream.is_some() {
        let opened = with_a_socket(line.witness, || client.send_streaming_message(&request)).await;
        drop(request);
        Box::pin(async { line.listen(opened?).await }).await
    } else {
        let reply = with_a_socket(line.witness, || client.send_message(&request)).await;
        drop(request);
        async { Ok(line.take_reply(reply?).await) }.await
    };
    let error = match sent {
        Ok(seen) => return seen,
        Err(error) => error,
    };
    drop(stream);
    Next::Report(vec![match (error.delivery(), &line.replies_to, trail) {
        (Delivery::Threw, Some(id), _) => Box::pin(line.look_after_reply_threw(id, error.to_string())).await,
        (Delivery::Threw, None, Some(trail)) => Box::pin(line.seek_after_throw(&trail, error.to_string())).await,
        (_, None, Some(_)) if refuses_context(&error) => Observation::ContextRefused(error.to_string()),
        _ => failed_send(&error),
    }])
}
