//! The route to which agents post push notifications about the work that Muster sent them.
//!
//! A push is only a signal to ask the agent for the task's state. Its body is never parsed.

use super::{FrontState, headers};
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use muster_base::TaskId;
use muster_core::machine::{AttemptId, ChildNo};
use muster_engine::runtime::PushOutcome;

pub(super) async fn receive(
    front: FrontState,
    Path((task, child, number)): Path<(TaskId, usize, usize)>,
    request: Request,
) -> Response {
    let attempt = AttemptId {
        child: ChildNo(child),
        number,
    };
    let (head, body) = request.into_parts();
    // An agent may return the token in either header.
    let in_token_header = headers::text(&head.headers, a2a_types::TOKEN_HEADER);
    let as_bearer = headers::bearer_token(&head.headers);
    let tokens = in_token_header.into_iter().chain(as_bearer);
    match front.service.callbacks().receive(task, attempt, tokens) {
        PushOutcome::Accepted => {
            // Some senders read no response until they have written the whole body.
            drop(a2a_server::read_body(body).await);
            StatusCode::NO_CONTENT.into_response()
        }
        PushOutcome::WrongToken => {
            let why = "This is not the token that came with this webhook.\n";
            (StatusCode::UNAUTHORIZED, why).into_response()
        }
        PushOutcome::TooMany => {
            (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response()
        }
    }
}
