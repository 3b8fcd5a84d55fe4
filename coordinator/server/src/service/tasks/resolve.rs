//! An operator's word on work whose outcome is unknown.

use super::COMMAND_TIMEOUT;
use super::reply::named;
use crate::service::{Code, Failure, TaskOps};
use muster_base::{Caller, TaskId};
use muster_core::machine::{AttemptId, Resolution, State};
use muster_core::plan::json;
use muster_engine::registry::Catalogue;
use muster_engine::runtime::{Command, Until, program_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const PAUSE_BEFORE_REPEAT: Duration = Duration::from_millis(10);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Resolve {
    /// It may be left out if only one child waits.
    pub child: Option<String>,
    /// The child's attempt that this is about. It may be left out unless the child has been resolved before.
    pub attempt: Option<usize>,
    pub resolution: Resolution,
}

impl Resolve {
    /// The attempt that this is about, if the resolution fits it.
    fn check(&self, state: &State, catalogue: &Catalogue) -> Result<AttemptId, Failure> {
        let latest = state.children.iter().map(|child| child.last_attempt());
        let open: Vec<_> = latest
            .filter(|attempt| state.is_resolvable(*attempt))
            .collect();
        let attempt = match (&open[..], &self.child) {
            ([], _) if state.ending.is_some() && !state.settled => {
                return Err(Code::Conflict.because(format!(
                    "nothing waits to be resolved yet: {}",
                    super::redrive::unsettled(state)
                )));
            }
            ([], _) => {
                return Err(Code::Conflict
                    .because(format!("nothing in task {} waits to be resolved", state.id)));
            }
            ([only], None) => *only,
            (_, child) => named(state, &open, child.as_deref().unwrap_or_default())?,
        };
        self.refuse_if_stale(state, attempt)?;
        if matches!(self.resolution, Resolution::DidNotHappen)
            && state.child(attempt.child).is_withheld()
        {
            return Err(Code::Invalid.because(
                "this undo was withheld, and sending it could still take back work that stands; \
                 undo by hand whatever its attempt left, and then say `--happened null`",
            ));
        } else if let Resolution::Happened(result) = &self.resolution {
            let checked = if a2a_types::is_too_deep(result) {
                Err("it nests too deeply".into())
            } else {
                state.check_result(&program_of(state, catalogue)?, attempt.child, result)
            };
            checked.map_err(|why| {
                Code::Invalid.because(format!(
                    "the result is refused, and the child still waits: {why}"
                ))
            })?;
        }
        Ok(attempt)
    }

    /// A resolution from an old page, or one that is sent again, must not be taken for the attempt that waits now.
    fn refuse_if_stale(&self, state: &State, waiting: AttemptId) -> Result<(), Failure> {
        let AttemptId { child, number } = waiting;
        let may_be_a_repeat = self.child.is_none() && state.needs_child_named(waiting)
            || self.attempt.is_none() && state.needs_attempt_named(child);
        let why = match self.attempt {
            Some(named) if named != number => {
                format!("attempt {named} does not wait to be resolved")
            }
            _ if may_be_a_repeat => "this may be an earlier resolution, sent again".to_owned(),
            _ => return Ok(()),
        };
        Err(Code::Conflict.because(format!(
            "{why}, so nothing was changed. Attempt {number} of {} waits now; find out what became of that one, and \
             name it with `--child {} --attempt {number}`",
            state.label(state.child(child)),
            child.0
        )))
    }

    /// Whether the attempt, which no longer waits, was resolved this way.
    fn took_effect(&self, state: &State, attempt: AttemptId) -> bool {
        let child = state.child(attempt.child);
        match &self.resolution {
            Resolution::Happened(result) => {
                child.attempts.len() == attempt.number && child.known_result() == Some(result)
            }
            Resolution::DidNotHappen => state.did_not_happen(attempt),
        }
    }
}

impl TaskOps<'_> {
    /// Returns once the resolution is on disk.
    pub async fn resolve(
        self,
        by: &Caller,
        id: TaskId,
        mut request: Resolve,
    ) -> Result<(), Failure> {
        if let Resolution::Happened(result) = &mut request.resolution {
            json::normalise(result);
        }
        let (catalogue, asked) = (self.runtime.registry.refresh().await?.1, request.clone());
        let attempt = self
            .runtime
            .look(id, Until::Now, move |state| asked.check(state, &catalogue))
            .await??;
        let order = Command::Resolve {
            attempt,
            resolution: request.resolution.clone(),
            by: Some(by.clone()),
        };
        let outcome = move |state: &State| {
            (!state.is_resolvable(attempt)).then(|| request.took_effect(state, attempt))
        };
        // Another child's resolution may reopen the task, or settle it again, just ahead of this one. That drops the order.
        let insist = async {
            loop {
                self.runtime.order(id, order.clone()).await?;
                let took_effect = self
                    .runtime
                    .look(id, Until::Resolved(attempt), outcome.clone())
                    .await?;
                if took_effect.is_some() || self.runtime.is_draining() {
                    return Ok::<_, Failure>(took_effect);
                }
                tokio::time::sleep(PAUSE_BEFORE_REPEAT).await;
            }
        };
        match tokio::time::timeout(COMMAND_TIMEOUT, insist)
            .await
            .unwrap_or(Ok(None))?
        {
            Some(true) => Ok(()),
            Some(false) => Err(Code::Conflict
                .because("something else settled that child first; see `muster tasks show`")),
            None => Err(Code::Unavailable.because(format!(
                "the owner of task {id} has not recorded this yet; ask again"
            ))),
        }
    }
}
