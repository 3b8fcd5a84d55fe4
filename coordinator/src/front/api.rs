//! The operator API. The command line has no other way in, with or without a server.

use super::Front;
use crate::base::{AgentName, Caller, PlanName, TaskId, to_json};
use crate::plan::Source;
use crate::runtime::Until;
use crate::service::{
    AddAgent, Answering, Code, Failure, PlanChoice, Redrive, Resolve, Submission, TaskQuery, TaskView,
};
use axum::body::Body;
use axum::extract::{self, FromRequest, FromRequestParts, Query, Request, State, rejection::QueryRejection};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{StatusCode, request::Parts};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

type Api = State<Arc<Front>>;
type Reply = Result<Response, Failure>;

pub(super) fn router(front: &Arc<Front>) -> Router<Arc<Front>> {
    let set_enabled = |enabled| {
        post(async move |State(api): Api, Named::<AgentName>(name)| json(api.service.set_enabled(&name, enabled).await))
    };
    Router::new()
        .route("/agents", get(async |State(api): Api| json(api.service.agents().await)))
        .route(
            "/agents",
            post(async |State(api): Api, Sent::<AddAgent>(agent)| json(api.service.add_agent(agent).await)),
        )
        .route(
            "/agents/{name}",
            get(async |State(api): Api, Named(name)| json(api.service.agent(&name).await))
                .delete(async |State(api): Api, Named(name)| json(api.service.remove_agent(&name).await)),
        )
        .route("/agents/{name}/enable", set_enabled(true))
        .route("/agents/{name}/disable", set_enabled(false))
        .route("/plans", get(async |State(api): Api| json(api.service.plans().await)))
        .route("/plans", post(async |State(api): Api, Sent::<Source>(plan)| json(api.service.add_plan(plan).await)))
        .route(
            "/plan-checks",
            post(async |State(api): Api, Sent::<Source>(plan)| json(api.service.check_plan(plan).await)),
        )
        .route(
            "/plans/{name}",
            get(async |State(api): Api, Named::<PlanName>(name)| json(api.service.plan(&name).await))
                .delete(async |State(api): Api, Named(name)| json(api.service.remove_plan(&name).await)),
        )
        .route("/plans/{name}/graph", get(async |State(api): Api, Named(name)| json(api.service.graph(&name).await)))
        .route("/tasks", get(list_tasks).post(create_task))
        .route("/tasks/{id}", get(show_task))
        .route("/tasks/{id}/cancel", post(cancel_task))
        .route("/tasks/{id}/resolve", post(resolve_task))
        .route("/tasks/{id}/reply", post(reply_to_task))
        .route(
            "/tasks/{id}/redrive",
            post(async |State(api): Api, Named(id), Sent::<Redrive>(how)| json(api.service.redrive(id, how).await)),
        )
        .route("/tasks/{id}/watch", get(async |State(api): Api, Named(id)| api.service.watch(id).await.map(lines)))
        .route("/ledger/tasks/{id}", get(async |State(api): Api, Named(id)| api.service.story(id).await.map(lines)))
        .route("/ledger/export", get(async |State(api): Api| api.service.export(None).await.map(lines)))
        .route(
            "/ledger/export/{id}",
            get(async |State(api): Api, Named(id)| api.service.export(Some(id)).await.map(lines)),
        )
        .route("/ledger/verify", get(async |State(api): Api| json(api.service.runtime.ledger.verify().await)))
        .fallback(async || Code::NotFound.because("the operator API has no such route"))
        .layer(middleware::from_fn_with_state(Arc::clone(front), require_operator))
}

async fn require_operator(State(api): Api, request: Request, next: Next) -> Response {
    if api.caller(request.headers()) == Caller::Operator {
        return next.run(request).await;
    }
    let why = "the token is missing or wrong; MUSTER_TOKEN, or `Authorization: Bearer`, must hold what is in \
               `operator.token` in the coordinator's data directory";
    ([(WWW_AUTHENTICATE, "Bearer")], Code::Unauthorized.because(why)).into_response()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewTask {
    pub plan: PlanChoice,
    pub message: a2a_types::Message,
}

async fn create_task(State(api): Api, Sent(NewTask { plan, message }): Sent<NewTask>) -> Reply {
    let submission = Submission {
        caller: Caller::Operator,
        plan,
        message,
        asking: crate::machine::Asking::default(),
        webhook: None,
        dedupe: true,
    };
    json(api.service.submit(submission).await)
}

async fn list_tasks(State(api): Api, query: Result<Query<TaskQuery>, QueryRejection>) -> Reply {
    let Query(query) = query.map_err(|rejection| Code::Invalid.because(rejection.body_text()))?;
    json(api.service.list(Caller::Operator, query).await)
}

async fn show_task(State(api): Api, Named(id): Named<TaskId>) -> Reply {
    json(api.service.runtime.look(id, Until::Now, TaskView::of).await)
}

async fn cancel_task(api: Api, id: Named<TaskId>) -> Reply {
    api.service.cancel(id.0, Caller::Operator).await?;
    show_task(api, id).await
}

async fn resolve_task(api: Api, id: Named<TaskId>, Sent(request): Sent<Resolve>) -> Reply {
    api.service.resolve(id.0, request).await?;
    show_task(api, id).await
}

async fn reply_to_task(api: Api, id: Named<TaskId>, Sent(reply): Sent<Answering>) -> Reply {
    api.service.reply(id.0, reply, true).await?;
    show_task(api, id).await
}

fn json(outcome: Result<impl Serialize, impl Into<Failure>>) -> Reply {
    outcome.map(|body| Json(body).into_response()).map_err(Into::into)
}

/// JSON Lines. A failure part of the way through is the last line, as an [`ErrorBody`].
fn lines<T: Serialize>(items: impl Stream<Item = Result<T, Failure>> + Send + 'static) -> Response {
    let lines = items.map(|item| item.map_or_else(|error| to_json(&ErrorBody { error }), |item| to_json(&item)) + "\n");
    ([(CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines.map(Ok::<_, Infallible>))).into_response()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ErrorBody {
    pub error: Failure,
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.code {
            Code::Invalid => StatusCode::BAD_REQUEST,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict => StatusCode::CONFLICT,
            Code::BadPlan | Code::BadCard => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(ErrorBody { error: self })).into_response()
    }
}

/// The name or id in a route.
struct Named<T>(T);

impl<S: Send + Sync, T: FromStr<Err = String>> FromRequestParts<S> for Named<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let text =
            extract::Path::<String>::from_request_parts(parts, state).await.map_err(|rejection| rejection.body_text());
        text.and_then(|text| text.parse()).map(Self).map_err(|why| Code::Invalid.because(why))
    }
}

/// A JSON body, within the same limits as an A2A request.
struct Sent<T>(T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Sent<T> {
    type Rejection = (StatusCode, Failure);

    async fn from_request(request: Request, _: &S) -> Result<Self, Self::Rejection> {
        let body = a2a_server::read_body(request.into_body())
            .await
            .map_err(|error| (error.status(), Code::Invalid.because(error)))?;
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&body)).map(Self).map_err(|error| {
            (
                StatusCode::BAD_REQUEST,
                Code::Invalid.because(format!("the request cannot be read: {:.400}", error.to_string())),
            )
        })
    }
}
