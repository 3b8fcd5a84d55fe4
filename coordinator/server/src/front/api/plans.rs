//! The routes for storing, drawing, checking and testing plans.

use super::extract::{Authenticated, JsonBody, PathParam};
use super::response::{JsonResult, json};
use super::{DELETE, GET, POST};
use crate::front::FrontState;
use crate::front::routes::Routes;
use crate::service::{Graph, TestPlan};
use axum::Json;
use muster_base::PlanName;
use muster_core::plan::Source;
use tokio::task::block_in_place;

type PlanParam = PathParam<PlanName>;

pub(super) fn routes() -> Routes {
    Routes::default()
        .operation(
            GET,
            "/plans",
            "List the stored plans",
            async |front: FrontState| json(front.service.plans().list().await),
        )
        .operation(
            POST,
            "/plans",
            "Store a plan",
            async |front: FrontState, who: Authenticated, JsonBody(source)| {
                json(front.service.plans().add(&who.caller, source).await)
            },
        )
        .operation(
            GET,
            "/plans/{name}",
            "A plan, with its source",
            async |front: FrontState, PathParam(name): PlanParam| {
                json(front.service.plans().show(&name).await)
            },
        )
        .operation(
            DELETE,
            "/plans/{name}",
            "Withdraw a plan",
            async |front: FrontState, who: Authenticated, PathParam(name): PlanParam| {
                json(front.service.plans().remove(&who.caller, &name).await)
            },
        )
        .operation(
            GET,
            "/plans/{name}/graph",
            "Draw a stored plan",
            async |front: FrontState, PathParam(name): PlanParam| {
                json(front.service.plans().graph(&name).await)
            },
        )
        .operation(
            GET,
            "/plans/{name}/versions",
            "The tasks on each of its versions, and how a canary compares",
            async |front: FrontState, PathParam(name): PlanParam| {
                json(front.service.reports().plan_versions(&name).await)
            },
        )
        .operation(POST, "/plan-graphs", "Draw a plan", draw_plan)
        .operation(
            POST,
            "/plan-checks",
            "Check a plan",
            async |front: FrontState, JsonBody(source)| {
                json(front.service.plans().check(source).await)
            },
        )
        .operation(
            POST,
            "/plan-tests",
            "Run a plan's tests",
            async |JsonBody(tests): JsonBody<TestPlan>| json(block_in_place(|| tests.run())),
        )
        .operation(
            GET,
            "/plan-schema",
            "The JSON Schema of a plan file",
            async || Json(muster_core::plan::json_schema()),
        )
}

async fn draw_plan(JsonBody(source): JsonBody<Source>) -> JsonResult<Graph> {
    let (plan, _warnings) = block_in_place(|| source.compile())?;
    Ok(Json(Graph::of(&plan)))
}
