//! Starting and canceling tasks.

mod callbacks;
pub(super) mod children;
pub(super) mod contexts;
pub(super) mod exchanges;
pub(super) mod history;
pub(super) mod listing;
pub(super) mod new_task;
pub(super) mod redrive;
pub(super) mod reply;
pub(super) mod resolve;
mod states;
pub(super) mod views;
pub(super) mod webhooks;

use super::{Code, Failure, Principal, TaskOps, plans};
use a2a_types::{Error, ErrorKind, Message};
use muster_base::{Caller, Digest, PlanName, TaskId, did_you_mean, to_json};
use muster_core::machine::{Asking, Request, TaskEnd};
use muster_core::plan::{Diagnostic, Plan, Source, json};
use muster_engine::registry::Catalogue;
use muster_engine::runtime::{Command, RuntimeError, Until};
use muster_ledger::{ChainId, Dedupe, LedgerError, Webhook};
use new_task::PlanOrigin;
use schemars::JsonSchema;

use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// How long an order waits for the task's owner to record it.
pub(super) const COMMAND_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PlanChoice {
    Name(String),
    Source(Source),
    /// The text of a caller's own, which is held to bounds.
    #[serde(skip)]
    Own(String),
    /// The only stored plan.
    #[serde(skip)]
    Only,
}

pub(crate) struct Submission<'a> {
    pub who: &'a Principal,
    pub plan: PlanChoice,
    pub message: Message,
    pub asking: Asking,
    /// It is stored with a new task, in the same commit.
    pub webhook: Option<Box<Webhook>>,
    /// Whether the same `messageId` from this caller means the same task.
    pub dedupe: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submitted {
    pub id: TaskId,
    pub is_new: bool,
    /// Warnings about a plan that came with the request.
    pub diagnostics: Vec<Diagnostic>,
}

/// A digest of the message that does not depend on the order of its keys.
fn gist(message: &Message) -> Digest {
    let mut content = json::normalised(serde_json::to_value(message).unwrap_or_default());
    content.sort_all_objects();
    Digest::of(to_json(&content).as_bytes())
}

/// What makes two requests the same.
fn content_digest(gist: Digest, plan: &str) -> Digest {
    Digest::of_fields(&[plan.as_bytes(), &gist.0])
}

fn same_task(first: ChainId, asked_then: Digest, asked_now: Digest) -> Result<TaskId, Failure> {
    if asked_then == Digest::default() {
        let problem = format!(
            "was used for task {first}, which has since been erased; a new id would run it again"
        );
        return Err(Error::invalid_field("message.messageId", problem).into());
    }
    first.task().filter(|_| asked_then == asked_now).ok_or_else(|| {
        let problem =
            format!("was used for task {first} with other content, or another plan; give this request a new id");
        Error::invalid_field("message.messageId", problem).into()
    })
}

pub(super) fn stored_plan(catalogue: &Catalogue, name: Option<&str>) -> Result<Arc<Plan>, Failure> {
    let mut all = catalogue.plans.values();
    let stored = match (name, all.next(), all.next()) {
        (Some(name), ..) => plans::find(catalogue, name)?,
        (None, Some(only), None) => only,
        (None, None, _) => {
            return Err(Code::NotFound
                .because("there are no plans yet; an operator adds one with `muster plans add`"));
        }
        (None, ..) => {
            let choices = did_you_mean("", catalogue.plans.keys().map(PlanName::as_str));
            return Err(Code::NotFound.because(format!("is needed to pick a plan; {choices}")));
        }
    };
    plans::compiled(stored)
}

impl TaskOps<'_> {
    /// The task for this request: a new one, or the one that the same request made before.
    pub(crate) async fn submit(self, submission: Submission<'_>) -> Result<Submitted, Failure> {
        let Submission {
            who,
            plan,
            message,
            asking,
            webhook,
            dedupe,
        } = submission;
        let caller = &who.caller;
        message.validate()?;
        let key = dedupe.then(|| {
            Digest::of_fields(&[
                caller.as_str().as_bytes(),
                message.message_id.as_str().as_bytes(),
            ])
            .half()
        });
        let origin = match plan {
            PlanChoice::Own(_) => PlanOrigin::Own,
            PlanChoice::Source(_) => PlanOrigin::File,
            PlanChoice::Name(_) | PlanChoice::Only => PlanOrigin::Stored,
        };
        let is_inline = origin != PlanOrigin::Stored;
        let mut diagnostics = Vec::new();
        let (asked_for, plan) = match plan {
            PlanChoice::Source(source) => {
                let (plan, warnings, _) = self.service.plans().compile(source).await?;
                diagnostics = warnings;
                (None, Ok(plan))
            }
            PlanChoice::Own(text) => (
                None,
                Ok(Box::pin(self.service.plans().compile_own(who, text)).await?),
            ),
            PlanChoice::Name(name) => {
                let catalogue = self
                    .service
                    .catalogue()
                    .refreshed_if(|catalogue| plans::find(catalogue, &name).is_err())
                    .await?;
                (Some(name.clone()), stored_plan(&catalogue, Some(&name)))
            }
            PlanChoice::Only => (
                None,
                stored_plan(
                    &*self
                        .service
                        .catalogue()
                        .refreshed_if(|catalogue| catalogue.plans.is_empty())
                        .await?,
                    None,
                ),
            ),
        };
        // A stored plan counts by name, so that a retry still finds its task after the plan has been replaced.
        let identity = |plan: &Plan| {
            if is_inline {
                plan.digest.to_string()
            } else {
                plan.name.to_string()
            }
        };
        let asked_for = plan.as_deref().map(identity).ok().or(asked_for);

        let gist = gist(&message);
        let admit = |plan: &Plan| Ok(Request::admit(message, plan)?.asked(asking, plan));
        let prepared = async { self.new_task(who, plan?, origin, admit).await }.await;
        let (id, is_new) = match prepared {
            Ok(mut task) => {
                let content = content_digest(gist, &identity(&task.program.root));
                task.dedupe = key.map(|key| Dedupe { key, content });
                task.webhook = webhook;
                match self.start_within_quota(who, task).await {
                    Ok(Err(RuntimeError::Ledger(LedgerError::Duplicate(first, then)))) => {
                        (same_task(first, then, content)?, false)
                    }
                    // A refusal says that nothing has started, which is not so for a request that is sent again.
                    Ok(Err(
                        refusal @ (RuntimeError::Busy(_)
                        | RuntimeError::OutOfMemory(_)
                        | RuntimeError::Draining),
                    )) => (
                        self.earlier_task(key, gist, asked_for)
                            .await?
                            .ok_or(refusal)?,
                        false,
                    ),
                    Err(refusal) => (
                        self.earlier_task(key, gist, asked_for)
                            .await?
                            .ok_or(refusal)?,
                        false,
                    ),
                    Ok(started) => (started?, true),
                }
            }
            // What would be refused now may have been accepted before the registry changed.
            Err(refusal) => (
                self.earlier_task(key, gist, asked_for)
                    .await?
                    .ok_or(refusal)?,
                false,
            ),
        };
        Ok(Submitted {
            id,
            is_new,
            diagnostics,
        })
    }

    async fn earlier_task(
        self,
        key: Option<[u8; 16]>,
        gist: Digest,
        plan: Option<String>,
    ) -> Result<Option<TaskId>, Failure> {
        let Some(key) = key else { return Ok(None) };
        let Some((first, then)) = self.runtime.ledger.find_by_dedupe_key(key).await? else {
            return Ok(None);
        };
        let plan = match (plan, first.task()) {
            (None, Some(id)) => {
                self.runtime
                    .look(id, Until::Now, |state| state.plan.name.to_string())
                    .await?
            }
            (plan, _) => plan.unwrap_or_default(),
        };
        Ok(same_task(first, then, content_digest(gist, &plan)).ok())
    }

    /// Returns once the cancel is on disk. The children are still being stopped then.
    pub async fn cancel(self, id: TaskId, by: Caller) -> Result<(), Failure> {
        let ending = |until| {
            self.runtime.look(id, until, |state| {
                state.ending.as_ref().map(|ending| ending.state)
            })
        };
        let mut ended = ending(Until::Now).await?;
        if ended.is_none() {
            self.runtime.order(id, Command::Cancel { by }).await?;
            ended = tokio::time::timeout(COMMAND_TIMEOUT, ending(Until::Ended))
                .await
                .unwrap_or(Ok(None))?;
        }
        match ended {
            Some(TaskEnd::Canceled) => Ok(()),
            Some(other) => Err(Error::new(
                ErrorKind::TaskNotCancelable,
                format!("task {id} has already {other}"),
            )
            .into()),
            None => Err(Code::Unavailable.because(format!(
                "the owner of task {id} has not recorded the cancel yet; ask again"
            ))),
        }
    }
}
