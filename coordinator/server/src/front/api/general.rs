//! The routes about the coordinator as a whole, and about the API itself.

use super::extract::{Authenticated, JsonBody};
use super::response::json;
use super::{GET, POST, openapi};
use crate::front::FrontState;
use crate::front::routes::{RouteEntry, Routes};
use axum::{Extension, Json};
use muster_base::{Caller, Role};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

pub(super) fn routes() -> Routes {
    Routes::default()
        .operation(GET, "/openapi.json", "This document", openapi_document)
        .operation(GET, "/routes", "Every route of the server", list_routes)
        .operation(
            GET,
            "/overview",
            "What needs a person, and what is slow",
            async |front: FrontState| json(front.service.reports().overview().await),
        )
        .operation(
            POST,
            "/apply",
            "Bring the agents and plans in line with these",
            async |front: FrontState, who: Authenticated, JsonBody(request)| {
                json(front.service.plans().apply(&who.caller, request).await)
            },
        )
}

/// Unlike the others here, this route takes any token.
pub(super) fn me_route() -> Routes {
    Routes::default().operation(GET, "/me", "Whose token this is", token_owner)
}

async fn openapi_document(front: FrontState) -> Json<Value> {
    let routes = front.routes.get().map(Vec::as_slice).unwrap_or_default();
    Json(openapi::document(routes))
}

async fn list_routes(front: FrontState) -> Json<Vec<RouteEntry>> {
    Json(front.routes.get().cloned().unwrap_or_default())
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Me")]
struct TokenOwner {
    caller: Caller,
    roles: Vec<Role>,
    is_operator: bool,
}

async fn token_owner(Extension(who): Authenticated) -> Json<TokenOwner> {
    // The operator's own token has the operator's role without a grant that says so.
    let roles = if who.caller == Caller::Operator {
        Role::OPERATOR.parse().into_iter().collect()
    } else {
        who.grant.roles.clone()
    };
    Json(TokenOwner {
        is_operator: who.is_operator(),
        caller: who.caller,
        roles,
    })
}
