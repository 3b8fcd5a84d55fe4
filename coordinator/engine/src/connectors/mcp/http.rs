//! The HTTP client that the SDK uses for a server. It passes what the server sends through [`readable`].
//!
//! The SDK's own client parses a JSON reply before anyone else sees it. So a tool's call is posted here, and every other
//! request is left to that client.

use super::incoming::{readable, unreadable_response};
use a2a_types::{MAX_BODY_BYTES, unreadable};
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    HttpStatusError, SseError, StreamableHttpClient, StreamableHttpError,
    StreamableHttpPostResponse,
};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

/// The most that the stream of one call may carry, over all its events.
const MAX_STREAM_BYTES: usize = 4 * MAX_BODY_BYTES;

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct ReadableHttp(pub reqwest::Client);

impl StreamableHttpClient for ReadableHttp {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let id = match &message {
            JsonRpcMessage::Request(call)
                if matches!(call.request, ClientRequest::CallToolRequest(_)) =>
            {
                json!(call.id)
            }
            _ => {
                return Ok(
                    match self
                        .0
                        .post_message(uri, message, session, token, headers)
                        .await?
                    {
                        StreamableHttpPostResponse::Sse(events, session) => {
                            StreamableHttpPostResponse::Sse(readable_events(events), session)
                        }
                        other => other,
                    },
                );
            }
        };
        let mut request = self
            .0
            .post(&*uri)
            .headers(headers.into_iter().collect())
            .json(&message);
        request = request.header(ACCEPT, "text/event-stream, application/json");
        if let Some(session) = &session {
            request = request.header(HEADER_SESSION_ID, &**session);
        }
        let response = request.send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(StreamableHttpError::SessionExpired);
        }
        read_response(response, &id).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        self.0
            .get_stream(uri, session, last_event, token, headers)
            .await
            .map(readable_events)
    }
}

fn readable_events(events: Events) -> Events {
    let pass = |data: String| String::from_utf8_lossy(&readable(data.into())).into_owned();
    events
        .map_ok(move |event| Sse {
            data: event.data.map(pass),
            ..event
        })
        .boxed()
}

/// The response to the tool's call with this `id`.
async fn read_response(response: Response, id: &Value) -> Outcome<StreamableHttpPostResponse> {
    let status = response.status();
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .map(str::to_owned)
    };
    let refusal = HttpStatusError::new(status.as_u16(), header(RETRY_AFTER));
    let is_stream = header(CONTENT_TYPE)
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"));
    if matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT) {
        return Ok(StreamableHttpPostResponse::Accepted);
    } else if matches!(
        status,
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS
    ) {
        return Err(refusal.into());
    } else if status.is_success() && is_stream {
        return Ok(StreamableHttpPostResponse::Sse(
            stream_of(response, id.clone()),
            None,
        ));
    }
    let body = match a2a_client::read_body(response, MAX_BODY_BYTES).await {
        Ok(body) => readable(body),
        Err(error @ a2a_client::CallError::TooLarge { .. }) if status.is_success() => {
            unreadable_response(id, &error.to_string())
        }
        Err(error) if status.is_success() => return Err(io::Error::other(error.to_string()).into()),
        Err(_) => Vec::new(),
    };
    let message = match serde_json::from_slice::<ServerJsonRpcMessage>(&body) {
        Ok(message @ JsonRpcMessage::Error(_)) => message,
        _ if !status.is_success() => return Err(refusal.into()),
        Ok(message) => message,
        Err(error) => {
            let why = unreadable::describe_non_json(&body)
                .map_or_else(|| error.to_string(), |looks| looks.to_string());
            serde_json::from_slice(&unreadable_response(id, &why))?
        }
    };
    Ok(StreamableHttpPostResponse::Json(message, None))
}

/// The events of a call's stream. Only a cut connection is an error, since the SDK then tries to resume the stream.
fn stream_of(response: Response, id: Value) -> Events {
    let mut total = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        total += chunk.len();
        if total > MAX_STREAM_BYTES {
            Err(io::Error::from(io::ErrorKind::FileTooLarge))
        } else {
            Ok(chunk)
        }
    });
    let is_too_large = |cause: &io::Error| cause.kind() == io::ErrorKind::FileTooLarge;
    let too_large = format!(
        "it is larger than the limit of {} MiB",
        MAX_BODY_BYTES >> 20
    );
    let events = SseStream::from_bytes_stream(bytes).map(move |event| {
        let why = match event {
            Ok(event)
                if event
                    .data
                    .as_ref()
                    .is_none_or(|data| data.len() <= MAX_BODY_BYTES) =>
            {
                return Ok(event);
            }
            Err(SseError::Body(cause)) if !cause.downcast_ref().is_some_and(is_too_large) => {
                return Err(SseError::Body(cause));
            }
            Ok(_) | Err(SseError::Body(_)) => too_large.clone(),
            Err(error) => error.to_string(),
        };
        Ok(Sse::default().data(String::from_utf8_lossy(&unreadable_response(&id, &why))))
    });
    readable_events(events.boxed())
}
