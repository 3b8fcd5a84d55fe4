//! The connector for models, which it calls through OpenAI's chat completions.
//!
//! A call is one HTTP request. `request` builds its body, `reply` reads a successful response, and
//! `failure` classifies an error status.

mod failure;
mod reply;
mod request;

use super::clients::CallTarget;
use super::socket::send_when_ready;
use super::{CallContext, send_failure};
use crate::registry::Model;
use a2a_client::{CallError, Credentials as _};
use a2a_types::Dialect;
use failure::ErrorReply;
use muster_core::machine::{Observation, Outgoing};

pub(super) async fn call(
    target: &CallTarget,
    model: &Model,
    outgoing: &Outgoing,
    context: &impl CallContext,
) -> Observation {
    let request = match request::build(model, outgoing) {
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
    let (status, headers, body) = match send_when_ready(context, post).await {
        Ok(response) => response,
        Err(error @ CallError::TooLarge { .. }) => {
            return Observation::Unreadable(error.to_string());
        }
        Err(error) => return send_failure::classify(&error, Dialect::JsonRpc, context).await,
    };
    match status {
        200..300 => reply::read(&body),
        // Not every server supports `response_format`, so the machine may try again without it.
        400 | 422 if request.get("response_format").is_some() => {
            Observation::BadRequestWithSchema(ErrorReply::parse(status, &body).detail)
        }
        _ => failure::classify(status, &headers, &body, context).await,
    }
}
