//! The routes for asking a candidate agent the questions of past tasks.

use super::POST;
use super::extract::{Authenticated, JsonBody};
use super::response::{JsonLines, json};
use crate::front::FrontState;
use crate::front::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::default()
        .operation(
            POST,
            "/agent-replay-estimates",
            "Count the calls that a replay would make to a candidate agent",
            async |front: FrontState, JsonBody(request)| {
                json(front.service.replays().estimate_calls(request).await)
            },
        )
        .operation(
            POST,
            "/agent-replays",
            "Ask a candidate agent the questions of past tasks",
            async |front: FrontState, who: Authenticated, JsonBody(request)| {
                let replays = front.service.replays();
                let lines = replays.ask_candidate(&who.caller, request).await;
                lines.map(|lines| JsonLines::new(lines).kept_alive())
            },
        )
}
