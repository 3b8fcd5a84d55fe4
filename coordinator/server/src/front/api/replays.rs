//! The routes for replaying past tasks.

use super::POST;
use super::extract::JsonBody;
use super::response::JsonLines;
use crate::front::FrontState;
use crate::front::routes::Routes;
use crate::service::{ReplayLine, ReplayRequest, ServiceError};

pub(super) fn routes() -> Routes {
    Routes::default().operation(
        POST,
        "/replays",
        "Run past tasks through a plan, on their recorded answers",
        replay,
    )
}

async fn replay(
    front: FrontState,
    JsonBody(request): JsonBody<ReplayRequest>,
) -> Result<JsonLines<ReplayLine>, ServiceError> {
    let lines = front.service.replays().run(request).await?;
    Ok(JsonLines::new(lines).kept_alive())
}
