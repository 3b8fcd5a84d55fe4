//! The gRPC binding (section 10). Messages are transcoded to and from JSON, so that the rest of the
//! server sees the same calls as in the other bindings.

use crate::BodyError;
use crate::body::BODY_TIMEOUT;
use crate::dispatch::Output;
use crate::incoming::{Call, DecodedRequest, ReplyFormat};
use a2a_types::grpc::{MAX_MESSAGE_BYTES, RawBytesCodec, Transcoder};
use a2a_types::{Error, ErrorKind, Method, RpcStatus};
use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use futures::stream::{self, StreamExt};
use serde_json::{Value, json};
use tonic::codec::{EncodeBody, Streaming};

const GRPC_MEDIA_TYPE: &str = "application/grpc";

/// An error is the response to a request that is not gRPC at all.
pub(crate) async fn decode(
    method_name: &str,
    head: &Parts,
    body: Body,
) -> Result<DecodedRequest, Box<Response>> {
    let is_grpc = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(GRPC_MEDIA_TYPE.as_bytes()));
    if !is_grpc {
        let why = "This path takes only gRPC.\n";
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, why)
            .into_response()
            .into());
    }
    Ok(DecodedRequest {
        format: ReplyFormat::Grpc,
        call: read_call(method_name, body).await,
    })
}

async fn read_call(method_name: &str, body: Body) -> Result<Call, Error> {
    let Some(method) = Method::all().find(|method| method.name() == method_name) else {
        let why = format!("there is no method `{method_name:.100}`");
        return Err(Error::new(ErrorKind::MethodNotFound, why));
    };
    let invalid = |why: String| Error::new(ErrorKind::InvalidRequest, why);
    let message = read_message(body).await.map_err(invalid)?;
    let (request_transcoder, _) = Transcoder::of_method(method);
    let params = request_transcoder.decode(message).map_err(invalid)?;
    Ok(Call {
        method,
        params: params.to_string().into(),
    })
}

/// Reads the call's one request message. An error is the reason to give to the client.
async fn read_message(body: Body) -> Result<Bytes, String> {
    let mut messages = Streaming::new_request(RawBytesCodec, body, None, Some(MAX_MESSAGE_BYTES));
    let Ok(first) = tokio::time::timeout(BODY_TIMEOUT, messages.message()).await else {
        return Err(BodyError::Stalled.to_string());
    };
    match first {
        Ok(Some(message)) => Ok(message),
        Ok(None) => Err("the call has no message".into()),
        Err(status) if status.code() == tonic::Code::OutOfRange => Err(format!(
            "the message is larger than the limit of {} MiB for gRPC; send large files by URL",
            MAX_MESSAGE_BYTES >> 20
        )),
        Err(status) => Err(status.message().into()),
    }
}

pub(crate) fn response(method: Method, output: Output) -> Response {
    let results = match output {
        Output::Unary(result) => stream::iter([Ok(json!(result))]).boxed(),
        Output::Stream(events) => events.map(|event| Ok(json!(event?.body))).boxed(),
    };
    let messages = results.map(move |result| {
        result
            .and_then(|json| encode_message(method, json))
            .map_err(to_tonic_status)
    });
    let body = EncodeBody::new_server(RawBytesCodec, messages, None, Default::default(), None);
    ([(CONTENT_TYPE, GRPC_MEDIA_TYPE)], Body::new(body)).into_response()
}

fn encode_message(method: Method, json: Value) -> Result<Bytes, Error> {
    let (_, response_transcoder) = Transcoder::of_method(method);
    response_transcoder
        .encode(json)
        .map_err(|why| Error::new(ErrorKind::Internal, why))
}

pub(crate) fn error_response(error: Error) -> Response {
    to_tonic_status(error).into_http()
}

fn to_tonic_status(error: Error) -> tonic::Status {
    RpcStatus::from(error).into()
}
