//! Resolving many of a task's attempts at once.
//!
//! A client lists the attempts that wait, and then names those that did not happen. Each is named
//! by its child and its number, so a request that is sent again cannot touch a later attempt. The
//! task takes them all in one decision, and is folded only a few times however many there are.

use super::PAUSE_BEFORE_RESEND;
use crate::service::tasks::{COMMAND_TIMEOUT, not_recorded_yet};
use crate::service::{ErrorCode, ServiceError, TaskOps, TaskViewOps};
use muster_base::{AgentName, Caller, TaskId};
use muster_core::machine::{AttemptId, Child, ChildNo, Outcome, State, StepPath};
use muster_engine::runtime::{Command, WaitUntil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tokio::time::{Instant, sleep, timeout};

/// The most attempts that one request may name.
pub const MAX_ATTEMPTS_RESOLVED: usize = 10_000;

/// One attempt of one child.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct ChildAttempt {
    /// The child's number, which ends its id.
    pub child: usize,
    pub attempt: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnresolvedAttempt {
    #[serde(flatten)]
    pub id: ChildAttempt,
    #[serde(flatten)]
    pub step_path: StepPath,
    /// Its step and slot, in words.
    pub label: String,
    pub agent: AgentName,
    pub outcome: Outcome,
    pub is_undo: bool,
    /// It is an undo that was withheld, which can be resolved only as having happened.
    pub is_withheld: bool,
    /// It began after an earlier resolution in its task, which may be what started it.
    pub follows_resolution: bool,
    /// Its task is a redrive, made after a resolution in some earlier task of its chain.
    pub redrive_follows_resolution: bool,
    /// It came to wait after an earlier resolution in its task, whenever it began.
    pub is_newly_waiting: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NoneHappened {
    /// Up to 10,000.
    pub did_not_happen: Vec<ChildAttempt>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ResolvedAttempts")]
pub struct Resolved {
    /// For each attempt of the request, in order: whether it is on record as not having happened.
    /// If not, it did not wait to be resolved in that way.
    pub recorded: Vec<bool>,
}

impl From<ChildAttempt> for AttemptId {
    fn from(named: ChildAttempt) -> Self {
        (ChildNo(named.child), named.attempt).into()
    }
}

impl UnresolvedAttempt {
    fn of(state: &State, child: &Child) -> Self {
        let outcome = match child.ending() {
            Some(ending) => Some(ending.outcome),
            None => child.attempts.last().and_then(|last| last.outcome),
        };
        Self {
            id: ChildAttempt {
                child: child.number.0,
                attempt: child.attempts.len(),
            },
            step_path: state.paths().of_child(child),
            label: state.paths().label(child),
            agent: child.agent.clone(),
            outcome: outcome.unwrap_or(Outcome::Unknown),
            is_undo: child.undoes.is_some(),
            is_withheld: child.is_withheld(),
            follows_resolution: state.resolutions().may_follow_a_resolution(child.number),
            redrive_follows_resolution: state.redrive().follows_resolution(),
            is_newly_waiting: state
                .resolutions()
                .came_to_wait_after_a_resolution(child.number),
        }
    }
}

impl TaskViewOps<'_> {
    pub async fn unresolved(self, id: TaskId) -> Result<Vec<UnresolvedAttempt>, ServiceError> {
        let list = |state: &State| -> Vec<_> {
            let children = state.children.iter();
            children
                .filter(|child| state.resolutions().is_resolvable(child.last_attempt()))
                .map(|child| UnresolvedAttempt::of(state, child))
                .collect()
        };
        Ok(self.runtime.inspect(id, WaitUntil::Now, list).await?)
    }
}

/// How far the named attempts have got.
struct Standing {
    /// Those that can still be resolved as not having happened.
    waiting: Vec<AttemptId>,
    recorded: Vec<bool>,
}

impl Standing {
    fn of(state: &State, named: &[AttemptId]) -> Self {
        let resolutions = state.resolutions();
        let waits =
            |id: &AttemptId| resolutions.is_resolvable(*id) && !state.child(id.child).is_withheld();
        let is_recorded = |id: &AttemptId| {
            let child = state.children.get(id.child.0);
            child.is_some_and(|child| id.number <= child.attempts.len())
                && resolutions.needs_attempt_named(id.child)
                && !resolutions.is_resolvable(*id)
                && resolutions.did_not_happen(*id)
        };
        Self {
            waiting: named.iter().copied().filter(waits).collect(),
            recorded: named.iter().map(is_recorded).collect(),
        }
    }
}

impl TaskOps<'_> {
    /// Returns once the resolutions are on disk. An attempt that does not wait is left as it is.
    pub async fn resolve_many(
        self,
        by: &Caller,
        id: TaskId,
        request: NoneHappened,
    ) -> Result<Resolved, ServiceError> {
        if request.did_not_happen.len() > MAX_ATTEMPTS_RESOLVED {
            return Err(ErrorCode::Invalid.because(format!(
                "a request resolves at most {MAX_ATTEMPTS_RESOLVED} attempts; send several"
            )));
        }
        let named = request.did_not_happen.into_iter().map(AttemptId::from);
        let named: Arc<[AttemptId]> = named.collect();
        let standing_of = move |state: &State| Standing::of(state, &named);
        let reading = self
            .runtime
            .inspect(id, WaitUntil::Now, standing_of.clone());
        let mut standing = reading.await?;

        // The command may have to be sent again, for the same reason as a single resolution.
        let deadline = Instant::now() + COMMAND_TIMEOUT;
        while let Some(&last) = standing.waiting.last() {
            let command = Command::NoneHappened {
                attempts: standing.waiting,
                by: by.clone(),
            };
            self.runtime.send_command(id, command).await?;
            let until = WaitUntil::Resolved(last);
            let reading = self.runtime.inspect(id, until, standing_of.clone());
            let too_late = || not_recorded_yet(id, "these resolutions");
            standing = timeout(COMMAND_TIMEOUT, reading)
                .await
                .map_err(|_| too_late())??;
            if !standing.waiting.is_empty() {
                if self.runtime.is_draining() || Instant::now() > deadline {
                    return Err(too_late());
                }
                sleep(PAUSE_BEFORE_RESEND).await;
            }
        }
        let recorded = standing.recorded;
        Ok(Resolved { recorded })
    }
}
