//! The routes for schedules.

use super::extract::{Authenticated, JsonBody, PathParam};
use super::response::json;
use super::{DELETE, GET, POST};
use crate::front::FrontState;
use crate::front::routes::Routes;
use muster_base::ScheduleName;

type ScheduleParam = PathParam<ScheduleName>;

pub(super) fn routes() -> Routes {
    let set_paused = |is_paused| {
        async move |front: FrontState, who: Authenticated, PathParam(name): ScheduleParam| {
            let schedules = front.service.schedules();
            json(schedules.set_paused(&who.caller, &name, is_paused).await)
        }
    };
    Routes::default()
        .operation(
            GET,
            "/schedules",
            "List the schedules",
            async |front: FrontState| json(front.service.schedules().list().await),
        )
        .operation(
            POST,
            "/schedules",
            "Add or replace a schedule",
            async |front: FrontState, who: Authenticated, JsonBody(request)| {
                json(front.service.schedules().add(&who.caller, request).await)
            },
        )
        .operation(
            GET,
            "/schedules/{name}",
            "A schedule, with its next times and its history",
            async |front: FrontState, PathParam(name): ScheduleParam| {
                json(front.service.schedules().show(&name).await)
            },
        )
        .operation(
            DELETE,
            "/schedules/{name}",
            "Remove a schedule, with its input and its history",
            async |front: FrontState, who: Authenticated, PathParam(name): ScheduleParam| {
                json(front.service.schedules().remove(&who.caller, &name).await)
            },
        )
        .operation(
            POST,
            "/schedules/{name}/pause",
            "Stop a schedule's ticks",
            set_paused(true),
        )
        .operation(
            POST,
            "/schedules/{name}/resume",
            "Let a paused schedule tick again",
            set_paused(false),
        )
        .operation(
            POST,
            "/schedules/{name}/run",
            "Start a schedule's task now",
            async |front: FrontState, who: Authenticated, PathParam(name): ScheduleParam| {
                json(front.service.schedules().run(&who, &name).await)
            },
        )
}
