//! gRPC, whose replies are turned into what HTTP+JSON would have given.

use crate::credentials::Secrets;
use crate::http::causes;
use crate::reply::MAX_STREAM_BYTES;
use crate::request::unwritable;
use crate::{Body, CallError, Frame, Reply};
use a2a_types::grpc::{Frames, MAX_MESSAGE_BYTES, Transcoder};
use a2a_types::{Method, Status};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use futures::stream::{self, StreamExt};
use http_body_util::BodyExt;
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use serde_json::{Value, json};
use std::error::Error;
use tonic::codec::EncodeBody;
use tonic::{Code, Streaming};

const STANDARD_PAD_INDIFFERENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(crate) fn body(method: Method, params: Value) -> Result<reqwest::Body, CallError> {
    let message = Transcoder::of_method(method)
        .0
        .encode(params)
        .map_err(unwritable)?;
    Ok(reqwest::Body::wrap(EncodeBody::new_client(
        Frames,
        stream::iter([Ok(message)]),
        None,
        None,
    )))
}

/// Tonic panics on them.
fn drop_unreadable_details(headers: &mut HeaderMap) {
    const DETAILS: &str = "grpc-status-details-bin";
    if headers
        .get(DETAILS)
        .is_some_and(|details| STANDARD_PAD_INDIFFERENT.decode(details).is_err())
    {
        headers.remove(DETAILS);
    }
}

/// The status, if the server sent it. Tonic makes others up, for what goes wrong at this end.
fn sent(status: tonic::Status) -> Result<Status, CallError> {
    const MADE_UP: [&str; 3] = ["Unexpected EOF", "protocol error", "missing grpc-status"];
    match status.code() {
        _ if status.source().is_some() => Err(CallError::Cut(causes(&status))),
        Code::OutOfRange if status.message().contains("too large") => Err(CallError::TooLarge {
            limit: MAX_MESSAGE_BYTES,
        }),
        _ if MADE_UP.iter().any(|words| status.message().contains(words)) => {
            Err(CallError::Cut(status.message().into()))
        }

        _ => Ok(status.into()),
    }
}

pub(crate) async fn read(
    response: Response,
    method: Method,
    secrets: Secrets,
) -> Result<Reply, CallError> {
    let mut headers = response.headers().clone();
    drop_unreadable_details(&mut headers);
    let text = move |json: Value| secrets.redact(json.to_string().into());
    let whole = |outcome: Result<Value, Status>| {
        let status = outcome.as_ref().map_or_else(
            |error| StatusCode::from_u16(error.code),
            |_| Ok(StatusCode::OK),
        );
        let body = Body::Whole(text(
            outcome.unwrap_or_else(|error| json!({"error": error})),
        ));
        Ok(Reply {
            status: status.unwrap_or_default(),
            headers: headers.clone(),
            body,
        })
    };
    if let Some(status) =
        tonic::Status::from_header_map(&headers).filter(|status| status.code() != Code::Ok)
    {
        return whole(Err(sent(status)?));
    }
    let body = reqwest::Body::from(response).map_frame(|mut frame| {
        frame
            .trailers_mut()
            .into_iter()
            .for_each(drop_unreadable_details);
        frame
    });
    let mut total = 0;
    let messages =
        Streaming::new_response(Frames, body, StatusCode::OK, None, Some(MAX_MESSAGE_BYTES));
    let mut messages = messages.map(move |message| match message {
        Err(status) => sent(status).map(Err),
        Ok(message) => {
            total += message.len();
            if total > MAX_STREAM_BYTES {
                return Err(CallError::TooLarge {
                    limit: MAX_STREAM_BYTES,
                });
            }
            Transcoder::of_method(method)
                .1
                .decode(message)
                .map(Ok)
                .map_err(CallError::Malformed)
        }
    });
    let first = messages
        .next()
        .await
        .ok_or_else(|| CallError::Cut("the call ended with no message".into()))??;
    if first.is_err() {
        return whole(first);
    } else if !method.streams() {
        // Reading the trailers ends the call cleanly, and they may yet say that it failed.
        return whole(
            messages
                .next()
                .await
                .transpose()?
                .filter(Result::is_err)
                .unwrap_or(first),
        );
    }
    let frames = stream::iter([Ok(first)])
        .chain(messages)
        .map(move |message| {
            Ok(Frame {
                id: None,
                event: None,
                data: text(message?.unwrap_or_else(|error| json!({"error": error}))),
            })
        });
    Ok(Reply {
        status: StatusCode::OK,
        headers,
        body: Body::Stream(frames.boxed()),
    })
}
