//! Reserves memory for a large request, so that many at once cannot exhaust it.
//!
//! A request has two reservations, one after the other:
//!
//! 1. [`Upload::admit`] reserves for the body's bytes, before they are read. Once it has read them,
//!    the route must check [`Upload::refusal`].
//! 2. The route reserves for the parsed JSON, which can be several times as large, and then drops
//!    the [`Upload`].
//!
//! [`receive`] does both. The A2A routes do the steps themselves, since they must write a refusal
//! in the request's own binding.

use crate::service::{ErrorCode, Service, ServiceError};
use a2a_types::MAX_BODY_BYTES;
use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use muster_base::Caller;
use muster_engine::runtime::{LARGE_BYTES, MemoryReservation, UploadReservation};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Holds the memory for a request's body, until it is dropped.
pub(super) struct Upload {
    /// `None` if the body is known to need no reservation.
    reservation: Option<Arc<ReservationCell>>,
}

/// The result of reserving memory for a body. It is empty until that has been tried.
type ReservationCell = OnceLock<Result<UploadReservation, ServiceError>>;

impl Upload {
    /// Reserves memory for the request's body. A body of unknown length is instead replaced with
    /// one that reserves when it turns out to be large.
    pub(super) async fn admit(
        service: &Arc<Service>,
        caller: &Caller,
        request: &mut Request,
    ) -> Result<Self, ServiceError> {
        let Some(length) = request.body().size_hint().exact() else {
            return Ok(Self::meter(service, caller, request));
        };
        let length = length as usize;
        // A small body is not counted, and one that is too long will be refused unread.
        if !(LARGE_BYTES..=MAX_BODY_BYTES).contains(&length) {
            return Ok(Self { reservation: None });
        }
        let resources = service.resources();
        let reserved = resources.reserve_for_upload(caller, length).await?;
        Ok(Self {
            reservation: Some(Arc::new(OnceLock::from(Ok(reserved)))),
        })
    }

    fn meter(service: &Arc<Service>, caller: &Caller, request: &mut Request) -> Self {
        let reservation = Arc::default();
        let body = MeteredBody {
            chunks: std::mem::take(request.body_mut()).into_data_stream(),
            received_bytes: 0,
            service: Arc::clone(service),
            caller: caller.clone(),
            reservation: Arc::clone(&reservation),
        };
        *request.body_mut() = Body::from_stream(stream::try_unfold(body, MeteredBody::next_chunk));
        Self {
            reservation: Some(reservation),
        }
    }

    /// Why the body was cut off, if that was because no memory could be reserved for it.
    pub(super) fn refusal(&self) -> Option<ServiceError> {
        let result = self.reservation.as_ref()?.get()?;
        result.as_ref().err().cloned()
    }
}

/// A body of unknown length. Once it is large, it reserves memory for the longest body allowed.
struct MeteredBody {
    chunks: BodyDataStream,
    received_bytes: usize,
    service: Arc<Service>,
    caller: Caller,
    reservation: Arc<ReservationCell>,
}

impl MeteredBody {
    async fn next_chunk(mut self) -> Result<Option<(Bytes, Self)>, axum::Error> {
        if self.received_bytes >= LARGE_BYTES && self.reservation.get().is_none() {
            let resources = self.service.resources();
            let result = resources
                .reserve_for_upload(&self.caller, MAX_BODY_BYTES)
                .await;
            if let Err(refusal) = self.reservation.get_or_init(|| result) {
                return Err(axum::Error::new(refusal.clone()));
            }
        }
        let Some(chunk) = self.chunks.next().await.transpose()? else {
            return Ok(None);
        };
        self.received_bytes += chunk.len();
        Ok(Some((chunk, self)))
    }
}

/// Reads a request's JSON body into memory. Returns the request with that body, and a reservation
/// to keep for as long as the parsed JSON is in use. An error is the response to send.
pub(super) async fn receive(
    service: &Arc<Service>,
    caller: &Caller,
    mut request: Request,
) -> Result<(Request, MemoryReservation), Box<Response>> {
    let upload = Upload::admit(service, caller, &mut request)
        .await
        .map_err(IntoResponse::into_response)?;
    let (head, body) = request.into_parts();
    let body = a2a_server::read_body(body).await;
    if let Some(refusal) = upload.refusal() {
        return Err(refusal.into_response().into());
    }
    let body =
        body.map_err(|error| (error.status(), ErrorCode::Invalid.because(error)).into_response())?;
    let reservation = service
        .resources()
        .reserve_for_parsing(&body)
        .await
        .map_err(IntoResponse::into_response)?;
    Ok((Request::from_parts(head, Body::from(body)), reservation))
}

/// The reservation for a parsed request that may go on to wait hours for its task. It can be
/// released early, once the task has a reservation of its own.
pub(super) struct RequestReservation(Mutex<Option<MemoryReservation>>);

impl RequestReservation {
    pub(super) fn new(reservation: MemoryReservation) -> Self {
        Self(Mutex::new(Some(reservation)))
    }

    pub(super) fn release(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
