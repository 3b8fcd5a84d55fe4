//! The routes for callers' keys, and for the coordinator's own public keys.

use super::extract::{Authenticated, JsonBody, PathParam};
use super::response::json;
use super::{GET, POST};
use crate::front::FrontState;
use crate::front::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default()
        .operation(
            GET,
            "/keys",
            "List callers' keys",
            async |front: FrontState| json(front.service.keys().list().await),
        )
        .operation(
            POST,
            "/keys",
            "Make a key",
            async |front: FrontState, who: Authenticated, JsonBody(request)| {
                json(front.service.keys().create(&who.caller, request).await)
            },
        )
        .operation(
            POST,
            "/keys/{name}/revoke",
            "Revoke a key",
            async |front: FrontState, who: Authenticated, PathParam(name): PathParam<_>| {
                json(front.service.keys().revoke(&who.caller, &name).await)
            },
        )
        .operation(
            GET,
            "/public-keys",
            "The keys that verify its cards and seals",
            async |front: FrontState| json(front.service.identity().public_keys()),
        )
}
