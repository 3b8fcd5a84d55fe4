//! The routes for providers: models and MCP tool servers.

use super::extract::{Authenticated, JsonBody, PathParam};
use super::response::json;
use super::{DELETE, GET, POST};
use crate::front::FrontState;
use crate::front::routes::Routes;
use muster_base::{AgentName, CalleeKind};

pub(super) fn routes() -> Routes {
    let list =
        |kind| async move |front: FrontState| json(front.service.providers().list(kind).await);
    let remove = |kind| {
        async move |front: FrontState, who: Authenticated, PathParam(name): PathParam<AgentName>| {
            let providers = front.service.providers();
            json(providers.remove(&who.caller, kind, &name).await)
        }
    };
    Routes::default()
        .operation(GET, "/models", "List the models", list(CalleeKind::Model))
        .operation(
            POST,
            "/models",
            "Register a model",
            async |front: FrontState, who: Authenticated, JsonBody(request)| {
                let providers = front.service.providers();
                json(providers.add_model(&who.caller, request).await)
            },
        )
        .operation(
            DELETE,
            "/models/{name}",
            "Remove a model",
            remove(CalleeKind::Model),
        )
        .operation(
            GET,
            "/tools",
            "List the tool servers",
            list(CalleeKind::Tools),
        )
        .operation(
            POST,
            "/tools",
            "Pin an MCP server's tools",
            async |front: FrontState, who: Authenticated, JsonBody(request)| {
                let providers = front.service.providers();
                json(providers.add_tools(&who.caller, request).await)
            },
        )
        .operation(
            DELETE,
            "/tools/{name}",
            "Remove a tool server",
            remove(CalleeKind::Tools),
        )
}
