//! The route at which children push. What they post is never read.

use super::{Front, guard};
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use muster_base::TaskId;
use muster_core::machine::{AttemptId, ChildNo};
use muster_engine::runtime::PushOutcome;
use std::sync::Arc;

pub(super) async fn take(
    State(front): State<Arc<Front>>,
    Path((task, child, attempt)): Path<(TaskId, usize, usize)>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let tokens = guard::header(&head.headers, a2a_types::TOKEN_HEADER)
        .into_iter()
        .chain(guard::bearer(&head.headers));
    match front.service.callbacks().receive(
        task,
        AttemptId {
            child: ChildNo(child),
            number: attempt,
        },
        tokens,
    ) {
        PushOutcome::Accepted => {
            // A sender may read no answer until it has written everything.
            drop(a2a_server::read_body(body).await);
            StatusCode::NO_CONTENT.into_response()
        }
        PushOutcome::WrongToken => (
            StatusCode::UNAUTHORIZED,
            "This is not the token that came with this webhook.\n",
        )
            .into_response(),
        PushOutcome::TooMany => {
            (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response()
        }
    }
}
