//! Serves the coordinator, or one of its plans, as an A2A agent.
//!
//! `a2a_server` reads and writes the bindings. For each request, [`serve`] authenticates the
//! caller, reads the body, and makes an [`A2aCall`]. `a2a_server` then calls one of that value's
//! `Handler` methods.
//!
//! | Module | Subject |
//! |---|---|
//! | `handler` | The `Handler` methods |
//! | `sending` | What a message does: it starts a task, finds one again, or replies to one |
//! | `streaming` | Starting and resuming a stream |
//! | `live` | Adding drafts to a stream |
//! | `listing` | `ListTasks` |
//!
//! A task id in a request must go through [`A2aCall::read_visible_task`] before anything else is
//! done with it. That is where a caller is kept from other callers' tasks.

mod handler;
mod listing;
mod live;
mod sending;
mod streaming;

use super::intake::{RequestReservation, Upload};
use super::{Front, FrontState, headers};
use crate::service::{ErrorCode, Principal, Service, ServiceError};
use a2a_server::Incoming;
use a2a_types::{Error, ErrorKind, ProtocolVersion};
use axum::extract::{Path, Request, State};
use axum::response::Response;
use muster_base::{Caller, TaskId};
use muster_core::machine::{self, Trace};
use muster_engine::runtime::WaitUntil;
use std::sync::Arc;
use std::time::Duration;

/// How long a caller is told to wait when the coordinator is unavailable.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(super) async fn serve_coordinator(State(front): FrontState, request: Request) -> Response {
    serve(front, None, request).await
}

#[derive(serde::Deserialize)]
pub(super) struct PlanPath {
    name: String,
}

pub(super) async fn serve_plan(
    State(front): FrontState,
    Path(plan): Path<PlanPath>,
    request: Request,
) -> Response {
    serve(front, Some(plan.name), request).await
}

async fn serve(front: Arc<Front>, plan_in_path: Option<String>, request: Request) -> Response {
    let host = headers::host(&request).to_owned();
    let trace = headers::trace(request.headers());
    let token = headers::bearer_token(request.headers());
    let who = match front.service.auth().authenticate(token).await {
        Ok(who) => who,
        Err(refusal) => return Incoming::turn_away(request, to_a2a_error(refusal)),
    };
    let (incoming, reservation) = match receive(&front.service, &who.caller, request).await {
        Ok(received) => received,
        Err(refusal) => return *refusal,
    };
    let plan = match addressed_plan(plan_in_path, incoming.tenant()) {
        Ok(plan) => plan,
        Err(error) => return incoming.refuse(error),
    };
    let call = A2aCall {
        front,
        plan,
        host,
        who,
        trace,
        version: incoming.dialect().version(),
        reservation,
    };
    incoming.answer(&call.front.supported, &call).await
}

/// Reads a request's body, with memory reserved for it. An error is the response to send.
async fn receive(
    service: &Arc<Service>,
    caller: &Caller,
    mut request: Request,
) -> Result<(Incoming, RequestReservation), Box<Response>> {
    let upload = match Upload::admit(service, caller, &mut request).await {
        Ok(upload) => upload,
        Err(refusal) => return Err(Incoming::turn_away(request, to_a2a_error(refusal)).into()),
    };
    let uri = request.uri().clone();
    let incoming = Incoming::read(request).await;
    if let Some(refusal) = upload.refusal() {
        // The request has been consumed, but its path is enough to choose the refusal's binding.
        let mut stand_in = Request::default();
        *stand_in.uri_mut() = uri;
        return Err(Incoming::turn_away(stand_in, to_a2a_error(refusal)).into());
    }
    let incoming = incoming?;
    let resources = service.resources();
    match resources.reserve_for_parsing(incoming.params()).await {
        Ok(reservation) => Ok((incoming, RequestReservation::new(reservation))),
        Err(refusal) => Err(incoming.refuse(to_a2a_error(refusal)).into()),
    }
}

/// The plan that a request is addressed to, or `None` for the coordinator. A gRPC address has no
/// path, so there the request's tenant names the plan.
fn addressed_plan(in_path: Option<String>, tenant: Option<&str>) -> Result<Option<String>, Error> {
    match (in_path, tenant) {
        (Some(plan), Some(tenant)) if plan != tenant => Err(names_another_plan("tenant", &plan)),
        (Some(plan), _) => Ok(Some(plan)),
        (None, tenant) => Ok(tenant.map(str::to_owned)),
    }
}

/// The error for a request to `plan`'s endpoint in which `field` names a different plan.
fn names_another_plan(field: &str, plan: &str) -> Error {
    let why = format!("must be `{plan:.100}` at this endpoint, or absent");
    Error::invalid_field(field, why)
}

/// One A2A request: who makes it, and of which agent.
struct A2aCall {
    front: Arc<Front>,
    /// The plan whose endpoint was called. `None` for the coordinator's own.
    plan: Option<String>,
    /// The request's `Host`.
    host: String,
    who: Principal,
    trace: Option<Trace>,
    version: ProtocolVersion,
    reservation: RequestReservation,
}

impl A2aCall {
    /// Returns what `view` makes of a task's state. A task of another caller, or of another plan
    /// than this endpoint's, gives the same error as one that does not exist.
    async fn read_visible_task<T: Send + 'static>(
        &self,
        id: &a2a_types::TaskId,
        view: impl Fn(&machine::State) -> T + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let Ok(task) = id.as_str().parse::<TaskId>() else {
            return Err(Error::task_not_found(id));
        };
        let only_caller = self.who.visible_caller();
        let only_plan = self.plan.clone();
        let view_if_visible = move |state: &machine::State| {
            let is_right_caller = only_caller
                .as_ref()
                .is_none_or(|caller| *caller == state.caller);
            let is_right_plan = only_plan
                .as_ref()
                .is_none_or(|plan| plan == state.plan.name.as_str());
            (is_right_caller && is_right_plan).then(|| view(state))
        };
        let states = self.front.service.task_states();
        let result = states.read(task, WaitUntil::Now, view_if_visible).await;
        match result.map_err(to_a2a_error) {
            Ok(Some(viewed)) => Ok(viewed),
            Err(error) if error.kind != ErrorKind::TaskNotFound => Err(error),
            Ok(None) | Err(_) => Err(Error::task_not_found(id)),
        }
    }

    /// Parses a task's id, and checks that this caller may see the task.
    async fn visible_task_id(&self, id: &a2a_types::TaskId) -> Result<TaskId, Error> {
        self.read_visible_task(id, |state| state.id).await
    }
}

fn to_a2a_error(failure: impl Into<ServiceError>) -> Error {
    let failure = failure.into();
    if let Some(error) = failure.a2a_error {
        return *error;
    }
    let kind = match failure.code {
        ErrorCode::Unavailable => return Error::unavailable(failure.message, RETRY_AFTER),
        ErrorCode::NotFound => ErrorKind::TaskNotFound,
        ErrorCode::Unauthorized => ErrorKind::Unauthenticated,
        ErrorCode::Forbidden => ErrorKind::PermissionDenied,
        ErrorCode::BadPlan => ErrorKind::UnsupportedOperation,
        _ => ErrorKind::Internal,
    };
    Error::new(kind, failure.message)
}
