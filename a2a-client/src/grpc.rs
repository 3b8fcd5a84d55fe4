//! The gRPC binding. Requests are transcoded from JSON to protobuf. Replies are converted to what
//! HTTP+JSON would have returned, so that one decoder serves both bindings.

use crate::credentials::Secrets;
use crate::error::root_cause;
use crate::reply::cooperative;
use crate::request::encoding_error;
use crate::{Body, CallError, Frame, Reply};
use a2a_types::grpc::{MAX_MESSAGE_BYTES, RawBytesCodec, Transcoder};
use a2a_types::{Method, RpcStatus};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use futures::stream::{self, Stream, StreamExt};
use http_body_util::BodyExt;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use std::error::Error;
use tonic::codec::EncodeBody;
use tonic::{Code, Streaming};

pub(crate) const MEDIA_TYPE: &str = "application/grpc";

/// The base64 of gRPC's binary headers, in which padding is optional.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// One thing that the server sent: a message, as JSON, or the error status that ended the call.
type MessageOrStatus = Result<Value, RpcStatus>;

pub(crate) fn request_body(method: Method, params: Value) -> Result<reqwest::Body, CallError> {
    let (request_transcoder, _) = Transcoder::of_method(method);
    let message = request_transcoder.encode(params).map_err(encoding_error)?;
    let framed = EncodeBody::new_client(RawBytesCodec, stream::iter([Ok(message)]), None, None);
    Ok(reqwest::Body::wrap(framed))
}

/// Reads a gRPC response. For a method that streams, it returns once the first message is in.
pub(crate) async fn read_reply(
    mut headers: HeaderMap,
    body: reqwest::Body,
    method: Method,
    secrets: Secrets,
) -> Result<Reply, CallError> {
    remove_invalid_details(&mut headers);
    // A call that fails at once has its status in the headers, and no body.
    if let Some(status) = tonic::Status::from_header_map(&headers)
        && status.code() != Code::Ok
    {
        let status = status_from_server(status)?;
        return Ok(whole_reply(headers, Err(status), &secrets));
    }

    let mut messages = read_messages(body, method);
    let Some(first) = messages.next().await.transpose()? else {
        return Err(CallError::Cut("the call ended with no message".into()));
    };
    if first.is_err() {
        return Ok(whole_reply(headers, first, &secrets));
    }
    if !method.streams() {
        // Reading the trailers ends the call cleanly, and they may still say that it failed.
        let outcome = match messages.next().await.transpose()? {
            Some(Err(status)) => Err(status),
            _ => first,
        };
        return Ok(whole_reply(headers, outcome, &secrets));
    }

    let frames = stream::iter([Ok(first)]).chain(messages).map(move |item| {
        Ok(Frame {
            id: None,
            event: None,
            data: to_redacted_json(item?, &secrets),
        })
    });
    Ok(Reply {
        status: StatusCode::OK,
        headers,
        body: Body::Stream(frames.boxed()),
    })
}

/// The body's messages, and then its error status if the trailers hold one.
fn read_messages(
    body: reqwest::Body,
    method: Method,
) -> impl Stream<Item = Result<MessageOrStatus, CallError>> {
    let body = body.map_frame(|mut frame| {
        if let Some(trailers) = frame.trailers_mut() {
            remove_invalid_details(trailers);
        }
        frame
    });
    let messages = Streaming::new_response(
        RawBytesCodec,
        body,
        StatusCode::OK,
        None,
        Some(MAX_MESSAGE_BYTES),
    );
    let (_, response_transcoder) = Transcoder::of_method(method);
    cooperative(messages).map(move |message| match message {
        Ok(message) => {
            let json = response_transcoder
                .decode(message)
                .map_err(CallError::Malformed)?;
            Ok(Ok(json))
        }
        Err(status) => Ok(Err(status_from_server(status)?)),
    })
}

fn whole_reply(headers: HeaderMap, outcome: MessageOrStatus, secrets: &Secrets) -> Reply {
    let status = match &outcome {
        Ok(_) => StatusCode::OK,
        Err(error) => StatusCode::from_u16(error.code).unwrap_or_default(),
    };
    Reply {
        status,
        headers,
        body: Body::Whole(to_redacted_json(outcome, secrets)),
    }
}

fn to_redacted_json(item: MessageOrStatus, secrets: &Secrets) -> Vec<u8> {
    let json = item.unwrap_or_else(|status| json!({"error": status}));
    secrets.redact(json.to_string().into())
}

/// Removes a status's details if they are not valid base64, on which tonic would panic.
fn remove_invalid_details(headers: &mut HeaderMap) {
    const DETAILS: &str = "grpc-status-details-bin";
    if let Some(details) = headers.get(DETAILS)
        && BASE64.decode(details).is_err()
    {
        headers.remove(DETAILS);
    }
}

/// Returns the status if the server sent it.
///
/// Tonic also reports failures at this end, such as a broken connection, as statuses. Those become
/// a [`CallError`], since they say nothing about what the agent did.
fn status_from_server(status: tonic::Status) -> Result<RpcStatus, CallError> {
    /// Parts of the messages that tonic writes for a response that ends badly.
    const LOCAL_FAILURES: [&str; 3] = ["Unexpected EOF", "protocol error", "missing grpc-status"];

    let message = status.message();
    if status.source().is_some() {
        Err(CallError::Cut(root_cause(&status)))
    } else if status.code() == Code::OutOfRange && message.contains("too large") {
        Err(CallError::TooLarge {
            limit: MAX_MESSAGE_BYTES,
        })
    } else if LOCAL_FAILURES.iter().any(|text| message.contains(text)) {
        Err(CallError::Cut(message.into()))
    } else {
        Ok(status.into())
    }
}
