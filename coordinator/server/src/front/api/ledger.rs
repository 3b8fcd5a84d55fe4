//! The routes for reading, verifying, exporting and erasing what the ledger holds.

use super::extract::{Authenticated, JsonBody, ListRange, PathParam, QueryParams};
use super::response::{BackupDownload, JsonLines, json};
use super::tasks::TaskParam;
use super::{GET, POST};
use crate::front::FrontState;
use crate::front::routes::Routes;
use crate::service::{Period, ServiceError, TrailEntry};
use muster_ledger::SealedHead;
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) fn routes() -> Routes {
    Routes::default()
        .operation(
            GET,
            "/ledger/tasks/{id}",
            "A task's events, in words",
            audit_trail,
        )
        .operation(
            POST,
            "/ledger/tasks/{id}/erase",
            "Erase a task's content",
            async |front: FrontState, who: Authenticated, PathParam(id): TaskParam| {
                json(front.service.erasure().erase(&who.caller, id).await)
            },
        )
        .operation(
            GET,
            "/ledger/registry",
            "The registry's events",
            async |front: FrontState| {
                let events = front.service.audit().registry_events().await;
                events.map(JsonLines::new)
            },
        )
        .operation(
            GET,
            "/ledger/seal",
            "A signed list of all chains",
            async |front: FrontState| JsonLines::new(front.service.audit().seal()),
        )
        .operation(
            POST,
            "/ledger/seal-checks",
            "Hold chains against a seal's lines",
            async |front: FrontState, JsonBody(SealCheck { chains })| {
                json(front.service.audit().check_seal(chains).await)
            },
        )
        .operation(
            GET,
            "/ledger/export",
            "Export the ledger",
            async |front: FrontState, QueryParams(period)| {
                let records = front.service.audit().export(None, period).await;
                records.map(JsonLines::new)
            },
        )
        .operation(
            GET,
            "/ledger/export/{id}",
            "Export a task",
            async |front: FrontState, PathParam(id): TaskParam| {
                let any_time = Period::default();
                let records = front.service.audit().export(Some(id), any_time).await;
                records.map(JsonLines::new)
            },
        )
        .operation(
            GET,
            "/ledger/verify",
            "Check every chain",
            async |front: FrontState| json(front.service.audit().verify().await),
        )
        .operation(
            GET,
            "/ledger/backup",
            "A consistent copy of the ledger",
            async |front: FrontState| front.service.audit().backup().await.map(BackupDownload),
        )
}

#[derive(Deserialize, JsonSchema)]
struct SealCheck {
    chains: Vec<SealedHead>,
}

async fn audit_trail(
    front: FrontState,
    PathParam(id): TaskParam,
    QueryParams(range): QueryParams<ListRange>,
) -> Result<JsonLines<TrailEntry>, ServiceError> {
    let trail = front.service.audit().trail(id).await?;
    Ok(JsonLines::new(range.select(trail)))
}
