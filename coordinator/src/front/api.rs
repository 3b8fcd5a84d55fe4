//! The operator API. The command line has no other way in, with or without a server.

use super::routes::Routes;
use super::{Front, guard};
use crate::base::{AgentName, TaskId, to_json};
use crate::runtime::Until;
use crate::service::{
    Answering, Code, Failure, Period, PlanChoice, Principal, Resolve, Submission, TaskQuery, TaskView,
};
use axum::body::Body;
use axum::extract::{self, FromRequest, FromRequestParts, Query, Request, State, rejection::QueryRejection};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{StatusCode, request::Parts};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::convert::Infallible;
use std::str::FromStr;
use std::sync::Arc;

type Api = State<Arc<Front>>;
type Who = Extension<Principal>;
type Reply = Result<Response, Failure>;

pub(super) fn routes(front: &Arc<Front>) -> Routes {
    let set_enabled = |enabled| {
        async move |api: Api, who: Who, Named::<AgentName>(name)| {
            json(api.service.set_enabled(&who.caller, &name, enabled).await)
        }
    };
    let decide = |is_granted| {
        async move |api: Api, who: Who, Named(id), Sent(how)| json(api.service.decide(&who, id, is_granted, how).await)
    };
    let (guard, gate) =
        (middleware::from_fn(require_operator), middleware::from_fn_with_state(Arc::clone(front), require_token));
    Routes::default()
        .get("/routes", async |api: Api| Json(api.routes.get().cloned()))
        .get("/agents", async |api: Api| json(api.service.agents().await))
        .post("/agents", async |api: Api, who: Who, Sent(agent)| json(api.service.add_agent(&who.caller, agent).await))
        .get("/agents/{name}", async |api: Api, Named(name)| json(api.service.agent(&name).await))
        .delete("/agents/{name}", async |api: Api, who: Who, Named(name)| {
            json(api.service.remove_agent(&who.caller, &name).await)
        })
        .post("/agents/{name}/enable", set_enabled(true))
        .post("/agents/{name}/disable", set_enabled(false))
        .post("/agents/{name}/diff", async |api: Api, who: Who, Named(name)| {
            json(api.service.diff_agent(&who.caller, &name).await)
        })
        .post("/agents/{name}/approve", async |api: Api, who: Who, Named(name), Sent(which)| {
            json(api.service.approve_agent(&who.caller, &name, which).await)
        })
        .post("/agent-checks", async |api: Api, who: Who, Sent(which)| {
            json(api.service.check_agents(&who.caller, which).await)
        })
        .get("/plans", async |api: Api| json(api.service.plans().await))
        .post("/plans", async |api: Api, who: Who, Sent(plan)| json(api.service.add_plan(&who.caller, plan).await))
        .post("/plan-checks", async |api: Api, Sent(plan)| json(api.service.check_plan(plan).await))
        .get("/plans/{name}", async |api: Api, Named(name)| json(api.service.plan(&name).await))
        .delete("/plans/{name}", async |api: Api, who: Who, Named(name)| {
            json(api.service.remove_plan(&who.caller, &name).await)
        })
        .get("/plans/{name}/graph", async |api: Api, Named(name)| json(api.service.graph(&name).await))
        .post("/apply", async |api: Api, who: Who, Sent(all)| json(api.service.apply(&who.caller, all).await))
        .get("/keys", async |api: Api| json(api.service.keys().await))
        .post("/keys", async |api: Api, who: Who, Sent(key)| {
            ([(CACHE_CONTROL, "no-store")], json(api.service.create_key(&who.caller, key).await))
        })
        .post("/keys/{name}/revoke", async |api: Api, who: Who, Named(name)| {
            json(api.service.revoke_key(&who.caller, &name).await)
        })
        .get("/public-keys", async |api: Api| json(api.service.public_keys()))
        .get("/tasks", list_tasks)
        .post("/tasks", create_task)
        .get("/tasks/{id}", show_task)
        .post("/tasks/{id}/cancel", cancel_task)
        .post("/tasks/{id}/resolve", resolve_task)
        .post("/tasks/{id}/reply", reply_to_task)
        .post("/tasks/{id}/redrive", async |api: Api, who: Who, Named(id), Sent(how)| {
            json(api.service.redrive(&who.caller, id, how).await)
        })
        .get("/tasks/{id}/watch", watch_task)
        .get("/ledger/tasks/{id}", async |api: Api, Named(id)| api.service.story(id).await.map(lines))
        .get("/ledger/registry", async |api: Api| api.service.registry_story().await.map(lines))
        .post("/ledger/tasks/{id}/erase", async |api: Api, who: Who, Named(id)| {
            json(api.service.erase(&who.caller, id).await)
        })
        .get("/ledger/seal", async |api: Api| lines(Arc::clone(&api.service).seal()))
        .post("/ledger/seal-checks", async |api: Api, Sent(some)| {
            json(api.service.runtime.ledger.hold_against(some).await)
        })
        .get("/ledger/export", async |api: Api, period: Result<Query<Period>, QueryRejection>| {
            let Query(period) = period.map_err(|rejection| Code::Invalid.because(rejection.body_text()))?;
            api.service.export(None, period).await.map(lines)
        })
        .get("/ledger/export/{id}", async |api: Api, Named(id)| {
            api.service.export(Some(id), Period::default()).await.map(lines)
        })
        .get("/ledger/verify", async |api: Api| json(api.service.runtime.ledger.verify().await))
        .wrap(|router| {
            router.fallback(async || Code::NotFound.because("the operator API has no such route")).layer(guard)
        })
        // These are for whoever holds an approval's role.
        .get("/approvals", async |api: Api, Extension(who): Who| lines(Arc::clone(&api.service).approvals(who)))
        .get("/approvals/{id}", async |api: Api, who: Who, Named(id)| json(api.service.approval(&who, id).await))
        .post("/approvals/{id}/approve", decide(true))
        .post("/approvals/{id}/deny", decide(false))
        .wrap(|router| router.layer(gate))
}

async fn require_operator(who: Who, request: Request, next: Next) -> Reply {
    who.check_operator()?;
    Ok(next.run(request).await)
}

async fn require_token(api: Api, mut request: Request, next: Next) -> Reply {
    let who = api.service.authenticate(guard::bearer(request.headers())).await?;
    if who.caller == crate::base::Caller::Anonymous {
        who.check_operator()?;
    }
    request.extensions_mut().insert(who);
    Ok(next.run(request).await)
}

async fn watch_task(api: Api, who: Who, Named(id): Named<TaskId>) -> Reply {
    let events =
        api.service.watch(id).await?.map(move |event| who.check(&api.service.runtime.registry.catalogue()).and(event));
    // It ends with its first failure.
    Ok(lines(events.scan(false, |has_failed, event| {
        std::future::ready((!std::mem::replace(has_failed, event.is_err())).then_some(event))
    })))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NewTask {
    pub plan: PlanChoice,
    pub message: a2a_types::Message,
}

async fn create_task(State(api): Api, who: Who, Sent(NewTask { plan, message }): Sent<NewTask>) -> Reply {
    let submission =
        Submission { who: &who, plan, message, asking: crate::machine::Asking::default(), webhook: None, dedupe: true };
    json(api.service.submit(submission).await)
}

async fn list_tasks(State(api): Api, who: Who, query: Result<Query<TaskQuery>, QueryRejection>) -> Reply {
    let Query(query) = query.map_err(|rejection| Code::Invalid.because(rejection.body_text()))?;
    json(api.service.list(&who, query).await)
}

async fn show_task(State(api): Api, Named(id): Named<TaskId>) -> Reply {
    json(api.service.runtime.look(id, Until::Now, TaskView::of).await)
}

async fn cancel_task(api: Api, who: Who, id: Named<TaskId>) -> Reply {
    api.service.cancel(id.0, who.0.caller).await?;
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
            Code::BadPlan | Code::BadCard | Code::Unreachable => StatusCode::UNPROCESSABLE_ENTITY,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::OverQuota => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let advice = match self.code {
            Code::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer")]),
            Code::OverQuota => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        (status, advice, Json(ErrorBody { error: self })).into_response()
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
