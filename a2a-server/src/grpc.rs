//! The gRPC binding (section 10).

use crate::BodyError;
use crate::body::BODY_TIMEOUT;
use crate::dispatch::Outcome;
use crate::incoming::{Call, Opened, Wire};
use a2a_types::grpc::{Frames, MAX_MESSAGE_BYTES, Transcoder};
use a2a_types::{Error, ErrorKind, Method, Status};
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};
use serde_json::json;
use tonic::codec::{EncodeBody, Streaming};

const GRPC: &str = "application/grpc";

pub(crate) async fn open(name: &str, head: &Parts, body: Body) -> Opened {
    if !head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(GRPC.as_bytes()))
    {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "This path takes only gRPC.\n",
        )
            .into_response()
            .into());
    }
    Ok((Wire::Grpc, read(name, body).await))
}

async fn read(name: &str, body: Body) -> Result<Call, Error> {
    let invalid = |why: String| Error::new(ErrorKind::InvalidRequest, why);
    let missing = || {
        Error::new(
            ErrorKind::MethodNotFound,
            format!("there is no method `{name:.100}`"),
        )
    };
    let method = Method::all()
        .find(|method| method.name() == name)
        .ok_or_else(missing)?;
    let mut messages = Streaming::new_request(Frames, body, None, Some(MAX_MESSAGE_BYTES));
    let message = match tokio::time::timeout(BODY_TIMEOUT, messages.message()).await {
        Ok(Ok(message)) => message.ok_or_else(|| invalid("the call has no message".into()))?,
        Ok(Err(status)) if status.code() == tonic::Code::OutOfRange => {
            let limit = MAX_MESSAGE_BYTES >> 20;
            return Err(invalid(format!(
                "the message is larger than gRPC's limit of {limit} MiB; send large files by URL"
            )));
        }
        Ok(Err(status)) => return Err(invalid(status.message().into())),
        Err(_) => return Err(invalid(BodyError::Stalled.to_string())),
    };
    let params = Transcoder::of_method(method)
        .0
        .decode(message)
        .map_err(invalid)?
        .to_string();

    Ok(Call {
        method,
        params: params.into(),
    })
}

pub(crate) fn reply(method: Method, outcome: Outcome) -> Response {
    let messages = match outcome {
        Outcome::One(answer) => stream::iter([Ok(json!(answer))]).boxed(),
        Outcome::Stream(events) => events
            .map(|event| event.map(|event| json!(event.body)))
            .boxed(),
    };
    let messages = messages.map(move |json| {
        let encode = |json| {
            Transcoder::of_method(method)
                .1
                .encode(json)
                .map_err(|why| Error::new(ErrorKind::Internal, why))
        };
        json.and_then(encode)
            .map_err(|error| Status::from(error).into())
    });
    let body = EncodeBody::new_server(Frames, messages, None, Default::default(), None);
    ([(CONTENT_TYPE, GRPC)], Body::new(body)).into_response()
}

pub(crate) fn refuse(error: Error) -> Response {
    tonic::Status::from(Status::from(error)).into_http()
}
