//! Type-erased wrappers that let agents of different types be served side by side.

use crate::skill::JobResult;
use a2a_server::{Handler, Incoming, Job};
use agent_card::AgentCard;
use axum::extract::Request;
use axum::response::Response;
use futures::future::{BoxFuture, FutureExt};
use std::sync::Arc;

/// Answers one A2A request, on any binding.
pub(crate) type Responder = dyn Fn(Incoming) -> BoxFuture<'static, Response> + Send + Sync;

/// The function that an agent runs for each message.
pub(crate) type BoxedWork = Box<dyn Fn(Job) -> BoxFuture<'static, JobResult> + Send + Sync>;

/// Boxes an agent's function. All agents then have the same type, so the server's generic code is
/// compiled only once for them.
pub(crate) fn boxed<F: Future<Output = JobResult> + Send + 'static>(
    work: impl Fn(Job) -> F + Send + Sync + 'static,
) -> BoxedWork {
    Box::new(move |job| Box::pin(work(job)))
}

pub(crate) fn responder(card: AgentCard, handler: impl Handler + 'static) -> Arc<Responder> {
    let shared = Arc::new((card, handler));
    Arc::new(move |incoming: Incoming| {
        let shared = Arc::clone(&shared);
        async move {
            let (card, handler) = &*shared;
            incoming.answer(card, handler).await
        }
        .boxed()
    })
}

/// Reads an HTTP request as an A2A request, and passes it to `responder` if it is well formed.
pub(crate) async fn respond(request: Request, responder: &Responder) -> Response {
    match Incoming::read(request).await {
        Ok(incoming) => responder(incoming).await,
        Err(rejection) => *rejection,
    }
}
