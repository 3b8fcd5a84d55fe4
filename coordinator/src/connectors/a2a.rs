//! Carries out an errand at an A2A agent.

use super::Witness;
use super::line::Line;
use super::reading::{failed_send, refuses_context};
use crate::machine::{Errand, Observation, Outgoing};
use crate::registry::{Pin, bearer_from};
use a2a_client::{Client, Delivery, HeaderName, HeaderValue, Http};
use a2a_types::{COORDINATION_URI, Content, EXTENSIONS_HEADER, Part, SendMessageRequest};

/// Runs until the work has been seen to end, or can no longer be seen. Dropping it is how it is called off.
pub(crate) async fn run(http: &Http, pin: &Pin, errand: Errand, witness: &impl Witness) {
    let client = Client::new(http, pin.endpoint.clone()).map_err(|error| error.to_string()).and_then(|client| {
        let bearer = pin.bearer_env.as_deref().map(bearer_from).transpose()?;
        Ok(bearer.into_iter().fold(client.with_tenant(pin.tenant.clone()), Client::with_bearer))
    });
    let last = match (client, errand) {
        (Err(why), Errand::Send(_)) => vec![Observation::Refused(why)],
        (Err(why), _) => return tracing::warn!("a child at {} cannot be followed: {why}", pin.endpoint),
        (Ok(client), Errand::Send(outgoing)) => send(client, pin, *outgoing, witness).await,
        // The rarer paths are boxed, here and below, to keep small the future that every child has.
        (Ok(client), Errand::Seek(trail)) => vec![Box::pin(Line::new(client, witness).seek(trail)).await],
        (Ok(client), Errand::Follow(id)) => vec![Box::pin(Line::new(client, witness).follow(&id)).await],
        (Ok(client), Errand::Stop(id)) => vec![Box::pin(Line::new(client, witness).stop(&id)).await],
    };
    witness.report(last).await;
}

async fn send(mut client: Client, pin: &Pin, outgoing: Outgoing, witness: &impl Witness) -> Vec<Observation> {
    let Outgoing { mut message, skill, trail, traceparent, tracestate } = outgoing;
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
    request.configuration.return_immediately = !pin.streaming;

    let line = Line { replies_to: request.message.task_id.clone(), ..Line::new(client, witness) };
    let sent = if pin.streaming {
        let opened = line.client.send_streaming_message(&request).await;
        drop(request);
        Box::pin(async { line.listen(opened?).await }).await
    } else {
        let reply = line.client.send_message(&request).await;
        drop(request);
        async { Ok(vec![line.take_reply(reply?).await]) }.await
    };
    let error = match sent {
        Ok(seen) => return seen,
        Err(error) => error,
    };
    vec![match (error.delivery(), &line.replies_to, trail) {
        (Delivery::Threw, Some(id), _) => Box::pin(line.look_after_reply_threw(id, error.to_string())).await,
        (Delivery::Threw, None, Some(trail)) => Box::pin(line.seek_after_throw(&trail, error.to_string())).await,
        (_, None, Some(_)) if refuses_context(&error) => Observation::ContextRefused(error.to_string()),
        _ => failed_send(&error),
    }]
}
