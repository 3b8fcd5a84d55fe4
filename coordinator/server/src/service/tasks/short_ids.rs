//! Finds the whole id that a short one stands for.
//!
//! Only the operator API offers this. A short id can be guessed, so no A2A route takes one.

use crate::service::{ApprovalOps, ErrorCode, Principal, ServiceError, TaskViewOps};
use muster_base::{ShortApprovalId, ShortTaskId, TaskId};
use muster_core::machine::{ApprovalId, ApprovalNo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// If more tasks than this match, the error lists only these.
const MAX_MATCHES: usize = 20;
/// One more shows whether there are more.
const IDS_TO_FETCH: u32 = MAX_MATCHES as u32 + 1;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Whole{Id}")]
pub struct WholeId<Id> {
    pub id: Id,
}

impl TaskViewOps<'_> {
    /// It is for operators, since it looks among all callers' tasks.
    pub async fn whole_id(self, short: ShortTaskId) -> Result<WholeId<TaskId>, ServiceError> {
        let found = self.runtime.ledger.find_by_short_id(short, IDS_TO_FETCH);
        match found.await?.as_slice() {
            [] => Err(ErrorCode::NotFound.because(format!(
                "there is no task {short}; `muster tasks list` shows them"
            ))),
            [id] => Ok(WholeId { id: *id }),
            several => Err(ambiguous(short, "task", several)),
        }
    }
}

impl ApprovalOps<'_> {
    /// It looks only among the approvals that `who` may see, and names no others.
    pub async fn whole_id(
        self,
        who: &Principal,
        short: ShortApprovalId,
    ) -> Result<WholeId<ApprovalId>, ServiceError> {
        let ledger = &self.runtime.ledger;
        let tasks = ledger.find_by_short_id(short.task, IDS_TO_FETCH).await?;
        if tasks.len() > MAX_MATCHES {
            return Err(ErrorCode::Invalid.because(format!(
                "`{short}` is not enough to tell which approval is meant; give the last 8 digits \
                 of its task's id, or its whole id"
            )));
        }
        let mut visible = Vec::new();
        for task in tasks {
            let id = ApprovalId(task, ApprovalNo(short.number));
            match self.show(who, id).await {
                Ok(_) => visible.push(id),
                Err(error) if matches!(error.code, ErrorCode::NotFound | ErrorCode::Damaged) => {}
                Err(error) => return Err(error),
            }
        }
        match visible.as_slice() {
            [] => Err(ErrorCode::NotFound.because(format!(
                "there is no approval {short}, or it is not for a role of yours; see \
                 `muster approvals list`"
            ))),
            [id] => Ok(WholeId { id: *id }),
            several => Err(ambiguous(short, "approval", several)),
        }
    }
}

fn ambiguous(short: impl Display, noun: &str, matches: &[impl Display]) -> ServiceError {
    let mut message = format!("`{short}` matches more than one {noun}; give one of these:");
    for id in matches.iter().take(MAX_MATCHES) {
        message += &format!("\n  {id}");
    }
    if matches.len() > MAX_MATCHES {
        message += &format!(
            "\nOver {MAX_MATCHES} match, so give more digits; `muster tasks list --json` has \
             whole ids"
        );
    }
    ErrorCode::Invalid.because(message)
}
