//! Finds memory for a large request before it is received, and again before it is parsed.

use crate::service::{Code, Failure, Service};
use a2a_types::MAX_BODY_BYTES;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use muster_base::Caller;
use muster_engine::runtime::{LARGE, Room, UploadRoom};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Leave for a request's bytes to be in memory, until it is dropped.
pub(super) struct Upload(Option<Arc<Verdict>>);

type Verdict = OnceLock<Result<UploadRoom, Failure>>;

impl Upload {
    /// A body that does not say how long it is waits for leave when it turns out to be large.
    pub(super) async fn admit(
        service: &Arc<Service>,
        caller: &Caller,
        request: &mut Request,
    ) -> Result<Self, Failure> {
        match request
            .body()
            .size_hint()
            .exact()
            .map(|length| length as usize)
        {
            // One that is too long is refused unread.
            Some(length) if !(LARGE..=MAX_BODY_BYTES).contains(&length) => Ok(Self(None)),
            Some(length) => {
                let room = service
                    .resources()
                    .reserve_for_upload(caller, length)
                    .await?;
                Ok(Self(Some(Arc::new(Ok(room).into()))))
            }
            None => {
                let (verdict, body) = (Arc::default(), std::mem::take(request.body_mut()));
                *request.body_mut() = metered(
                    (Arc::clone(service), caller.clone()),
                    body,
                    Arc::clone(&verdict),
                );
                Ok(Self(Some(verdict)))
            }
        }
    }

    /// Set if the body was cut off for want of leave.
    pub(super) fn refusal(&self) -> Option<Failure> {
        self.0.as_ref()?.get()?.as_ref().err().cloned()
    }
}

fn metered(asker: (Arc<Service>, Caller), body: Body, verdict: Arc<Verdict>) -> Body {
    let start = (body.into_data_stream(), 0, asker, verdict);
    Body::from_stream(stream::try_unfold(
        start,
        async |(mut chunks, received, asker, verdict)| {
            if received >= LARGE && verdict.get().is_none() {
                let (service, caller) = &asker;
                let outcome = service
                    .resources()
                    .reserve_for_upload(caller, MAX_BODY_BYTES)
                    .await;
                verdict
                    .get_or_init(|| outcome)
                    .as_ref()
                    .map_err(|refusal| axum::Error::new(refusal.clone()))?;
            }
            let chunk = chunks.next().await.transpose()?;
            Ok::<_, axum::Error>(chunk.map(|chunk| {
                let received = received + chunk.len();
                (chunk, (chunks, received, asker, verdict))
            }))
        },
    ))
}

/// Receives a request whose body is JSON, and gives it again with room to parse that. An error is the reply.
pub(super) async fn receive(
    service: &Arc<Service>,
    caller: &Caller,
    mut request: Request,
) -> Result<(Request, Room), Box<Response>> {
    let upload = Upload::admit(service, caller, &mut request)
        .await
        .map_err(IntoResponse::into_response)?;
    let (head, body) = request.into_parts();
    let body = a2a_server::read_body(body).await;
    if let Some(refusal) = upload.refusal() {
        return Err(refusal.into_response().into());
    }
    let body =
        body.map_err(|error| (error.status(), Code::Invalid.because(error)).into_response())?;
    let room = service
        .resources()
        .reserve_for_parsing(&body)
        .await
        .map_err(IntoResponse::into_response)?;
    Ok((Request::from_parts(head, Body::from(body)), room))
}

/// The room of a request that may wait for hours. It is given back once the task has room of its own.
pub(super) struct RequestRoom(Mutex<Option<Room>>);

impl RequestRoom {
    pub(super) fn new(room: Room) -> Self {
        Self(Some(room).into())
    }

    pub(super) fn give_back(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
