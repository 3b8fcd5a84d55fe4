//! Turns the ids that a person gives, which may be short, into whole ones.

use crate::cli::client::ApiClient;
use muster_base::{ShortApprovalId, ShortTaskId, TaskId};
use muster_core::machine::{ApprovalId, ApprovalNo};
use muster_server::service::{ServiceError, WholeId};

pub(in crate::cli) async fn task(
    api: &ApiClient,
    given: ShortTaskId,
) -> Result<TaskId, ServiceError> {
    if let Some(id) = given.whole() {
        return Ok(id);
    }
    let WholeId { id } = api.get(&format!("/task-ids/{given}")).await?;
    Ok(id)
}

pub(in crate::cli) async fn approval(
    api: &ApiClient,
    given: ShortApprovalId,
) -> Result<ApprovalId, ServiceError> {
    if let Some(task) = given.task.whole() {
        return Ok(ApprovalId(task, ApprovalNo(given.number)));
    }
    let WholeId { id } = api.get(&format!("/approval-ids/{given}")).await?;
    Ok(id)
}
