//! The connector for models, which it calls through OpenAI's chat completions.
//!
//! A call is one HTTP request. `request` builds its body, `reply` reads a successful response, and
//! `failure` classifies an error status. For a step that streams, `stream` reads the response.

mod failure;
mod reply;
mod request;
mod stream;

use super::clients::CallTarget;
use super::socket::send_when_ready;
use super::{CallContext, send_failure};
use crate::registry::Model;
use a2a_client::{Body, CallError, Credentials as _};
use a2a_types::Dialect;
use failure::ErrorReply;
use muster_core::machine::{Observation, Outgoing};

pub(super) async fn call(
    target: &CallTarget,
    model: &Model,
    outgoing: &Outgoing,
    context: &impl CallContext,
) -> Observation {
    let is_streamed = context.draft().is_some();
    let request = match request::build(model, outgoing, is_streamed) {
        Ok(request) => request,
        Err(why) => return Observation::Refused(why),
    };
    let http = &target.agent.http;
    let endpoint = &target.agent.pin.endpoint;
    let post = async || {
        let proof = target.auth().present(endpoint).await?;
        let headers = [("traceparent", outgoing.traceparent.as_str())];
        http.post_json(endpoint, &headers, request.to_string(), &proof)
            .await
    };
    let response = match send_when_ready(context, post).await {
        Ok(response) => response,
        Err(error) => return classify_error(&error, context).await,
    };
    let body = match response.body {
        Body::Whole(body) => body,
        Body::Stream(frames) => {
            return match stream::read(frames, context.draft()).await {
                Ok(observation) => observation,
                Err(error) => classify_error(&error, context).await,
            };
        }
    };
    match response.status.as_u16() {
        200..300 => reply::read(&body),
        // Not every server supports `response_format`, so the machine may try again without it.
        status @ (400 | 422) if request.get("response_format").is_some() => {
            Observation::BadRequestWithSchema(ErrorReply::parse(status, &body).detail)
        }
        status => failure::classify(status, &response.headers, &body, context).await,
    }
}

async fn classify_error(error: &CallError, context: &impl CallContext) -> Observation {
    match error {
        CallError::TooLarge { .. } => Observation::Unreadable(error.to_string()),
        _ => send_failure::classify(error, Dialect::JsonRpc, context).await,
    }
}
