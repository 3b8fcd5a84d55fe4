//! Server-sent events, for both bindings that use them.

use crate::Events;
use a2a_types::{Error, StreamResponse};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use std::time::Duration;

/// How often an idle stream shows that it is alive. Proxies commonly cut one after 30 or 60 s.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(crate) fn stream(
    events: Events,
    write: impl Fn(Event, Result<StreamResponse, Error>) -> Result<Event, axum::Error> + Send + 'static,
) -> Response {
    // An error is no place to go on from, so it has the id of the event before it.
    let mut last = None;
    let events = events.map(move |event| {
        last = event.as_ref().ok().map(|event| event.id).or(last);
        let frame = last
            .iter()
            .fold(Event::default(), |frame, id| frame.id(id.to_string()));
        write(frame, event.map(|event| event.body))
    });
    Sse::new(events)
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
        .into_response()
}
