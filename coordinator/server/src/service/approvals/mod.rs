//! Showing approvers what waits for them, and taking their decisions.

use super::tasks::COMMAND_TIMEOUT;
use super::{ApprovalOps, Code, Failure, Principal};
use a2a_types::Part;
use futures::stream::{self, Stream, TryStreamExt};
use jiff::Timestamp;
use muster_base::{AgentName, Caller, Digest, Role, TaskId, json_schemas};
use muster_core::machine::{ApprovalId, ApprovalNo, PlanRef, Ruling, Standing, State, StepPath};
use muster_engine::registry::Catalogue;
use muster_engine::runtime::{Command, RuntimeError, Until};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;
use url::Url;

const MAX_REASON_CHARS: usize = 2000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub state: Standing,
    pub role: Role,
    pub task: TaskId,
    pub caller: Caller,
    pub redrive_of: Option<TaskId>,
    /// Who asked for that redrive, and for any before it.
    pub redriven_by: Vec<Caller>,
    /// The ledger was restored from a backup, so the original may have sent this message.
    pub restored: bool,
    pub plan: PlanRef,
    pub child: String,
    #[serde(flatten)]
    pub place: StepPath,
    pub is_undo: bool,
    pub agent: AgentName,
    pub skill: Option<String>,
    pub endpoint: Option<Url>,
    /// The digest of the agent's pinned card.
    pub pin: Option<String>,
    #[schemars(with = "Vec<json_schemas::Part>")]
    pub message: Vec<Part>,
    pub evidence: Option<Arc<Value>>,
    pub digest: Digest,
    #[schemars(with = "json_schemas::Time")]
    pub requested_at: Timestamp,
    /// The task's own deadline, if that comes first.
    #[schemars(with = "json_schemas::Time")]
    pub expires_at: Timestamp,
    pub decision: Option<Decision>,
    /// Why it was superseded or canceled.
    pub detail: Option<String>,
    pub superseded_by: Option<ApprovalId>,
    /// The `messageId` of each attempt that was made on the strength of it.
    #[schemars(with = "Vec<String>")]
    pub sent_as: Vec<a2a_types::MessageId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub by: Caller,
    #[schemars(with = "json_schemas::Time")]
    pub at: Timestamp,
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Decide {
    pub reason: Option<String>,
    /// The decision is refused unless the approval has this digest, or one that starts with it.
    pub digest: Option<String>,
}

impl ApprovalView {
    pub(super) fn of(state: &State, number: ApprovalNo, catalogue: &Catalogue) -> Option<Self> {
        let approval = state.approvals.get(number.0)?;
        let (child, pin) = (state.child(approval.child), catalogue.pin(approval.pin));
        let mut later = state
            .approvals
            .iter()
            .enumerate()
            .skip(number.0 + 1)
            .filter(|_| approval.standing == Standing::Superseded);
        let successor = later
            .find(|(_, other)| other.child == approval.child)
            .map(|(at, _)| ApprovalId(state.id, ApprovalNo(at)));
        let expires = if child.undoes.is_some() {
            approval.expires
        } else {
            approval.expires.min(state.deadline())
        };
        Some(Self {
            id: ApprovalId(state.id, number),
            state: approval.standing,
            role: approval.role.clone(),
            task: state.id,
            caller: state.caller.clone(),
            redrive_of: state.redrive_of(),
            redriven_by: state.redrivers().to_vec(),
            restored: state.is_restored(),
            plan: state.plan.clone(),
            child: state.child_id(approval.child),
            place: state.place_of(child),
            is_undo: child.undoes.is_some(),
            agent: child.agent.clone(),
            skill: approval.skill.clone(),
            endpoint: pin.map(|pin| pin.endpoint.clone()),
            pin: pin.map(|pin| pin.digest.clone()),
            message: approval
                .parts
                .as_deref()
                .unwrap_or(&state.request.message.parts)
                .to_vec(),
            evidence: approval.evidence.clone(),
            digest: approval.digest,
            requested_at: approval.requested.timestamp(),
            expires_at: expires.timestamp(),
            decision: approval.decision.clone().map(|(by, at, reason)| Decision {
                by,
                at: at.timestamp(),
                reason,
            }),
            detail: approval.detail.clone(),
            superseded_by: successor,
            sent_as: approval
                .attempts
                .iter()
                .map(|attempt| state.message_id(approval.child, *attempt))
                .collect(),
        })
    }

    /// An operator reads everything anyway.
    fn is_visible_to(&self, who: &Principal) -> bool {
        who.is_operator() || who.holds(&self.role) && who.caller != self.caller
    }

    /// Why it takes no decision now.
    fn closure(&self) -> Failure {
        let decided = self
            .decision
            .as_ref()
            .map(|Decision { by, at, .. }| format!(", by `{by}` at {at:.0}"));
        let why = self
            .detail
            .as_ref()
            .map(|detail| format!(", because {detail}"))
            .or(decided)
            .unwrap_or_default();
        let next = self
            .superseded_by
            .map(|id| format!("; `muster approvals show {id}` shows what waits now"))
            .unwrap_or_default();
        let next = match self.state {
            Standing::Superseded if next.is_empty() => {
                "; the task goes on under the agent's new pin, which may need no approval".into()
            }
            _ => next,
        };
        Code::Conflict.because(format!(
            "approval {} is {}{why}, so this decision has no effect{next}",
            self.id, self.state
        ))
    }
}

fn missing(id: ApprovalId) -> Failure {
    Code::NotFound.because(format!(
        "there is no approval {id}, or it is not for a role of yours; see `muster approvals list`"
    ))
}

impl ApprovalOps<'_> {
    pub(super) async fn find(self, id: ApprovalId, until: Until) -> Result<ApprovalView, Failure> {
        let runtime = Arc::clone(self.runtime);
        match self
            .runtime
            .look(id.0, until, move |state| {
                ApprovalView::of(state, id.1, &runtime.registry.catalogue())
            })
            .await
        {
            Err(RuntimeError::NotFound(_) | RuntimeError::Erased(_)) => Err(missing(id)),
            found => found?.ok_or_else(|| missing(id)),
        }
    }

    pub async fn show(self, who: &Principal, id: ApprovalId) -> Result<ApprovalView, Failure> {
        Some(self.find(id, Until::Now).await?)
            .filter(|view| view.is_visible_to(who))
            .ok_or_else(|| missing(id))
    }

    /// Those that are pending, from the oldest task on.
    pub fn list_pending(
        self,
        who: Principal,
    ) -> impl Stream<Item = Result<ApprovalView, Failure>> + use<> {
        let runtime = Arc::clone(self.runtime);
        let (ledger, roles) = (
            Arc::clone(&self.runtime.ledger),
            who.grant.roles.iter().map(Role::to_string).collect(),
        );
        let roles = Some(roles).filter(|_| !who.is_operator());
        let page = move |after| {
            let (ledger, roles) = (Arc::clone(&ledger), roles.clone());
            async move { Ok(ledger.chains_with_marks(roles, after).await?) }
        };
        let of_task = move |chain: muster_ledger::ChainId| {
            let (runtime, catalogue) = (Arc::clone(&runtime), runtime.registry.catalogue());
            let pending = move |state: &State| {
                state
                    .awaited()
                    .filter_map(|one| ApprovalView::of(state, one.id.1, &catalogue))
                    .collect::<Vec<_>>()
            };
            async move {
                let Some(id) = chain.task() else {
                    return Ok(stream::iter(Vec::new()));
                };
                match runtime.look(id, Until::Now, pending).await {
                    // One damaged task must not hide the others.
                    Err(RuntimeError::Damaged(..)) => Ok(stream::iter(Vec::new())),
                    views => Ok(stream::iter(
                        views?
                            .into_iter()
                            .map(Ok)
                            .collect::<Vec<Result<_, Failure>>>(),
                    )),
                }
            }
        };
        let views = super::audit::events::paged(None, page, |chain| Some(*chain))
            .and_then(of_task)
            .try_flatten();
        views.try_filter(move |view| std::future::ready(view.is_visible_to(&who)))
    }

    /// Returns once the decision is on disk. The same person may give the same one again.
    pub async fn decide(
        self,
        who: &Principal,
        id: ApprovalId,
        is_granted: bool,
        request: Decide,
    ) -> Result<ApprovalView, Failure> {
        let mut view = self.find(id, Until::Now).await?;
        let why = request.reason.filter(|reason| !reason.trim().is_empty());
        if who.caller == view.caller || view.redriven_by.contains(&who.caller) {
            return Err(Code::Forbidden.because(format!(
                "`{}` asked for this task, and so may not decide its approvals",
                who.caller
            )));
        } else if !who.holds(&view.role) {
            let why = format!(
                "`{}` does not hold the role `{}`; set MUSTER_TOKEN to a key that does",
                who.caller, view.role
            );
            return Err(Code::Forbidden.because(why));
        } else if why
            .as_ref()
            .is_some_and(|why| why.chars().count() > MAX_REASON_CHARS)
        {
            return Err(Code::Invalid.because(format!(
                "the reason is longer than the limit of {MAX_REASON_CHARS} characters"
            )));
        } else if let Some(start) = request.digest
            && !view
                .digest
                .to_string()
                .starts_with(&super::agents::repinning::digest_start(&start)?)
        {
            return Err(Code::Conflict.because(format!(
                "approval {id} is not for the action with that digest, but for {}",
                view.digest
            )));
        }
        if view.state == Standing::Pending {
            self.runtime
                .order(
                    id.0,
                    Command::Rule(Ruling {
                        approval: id.1,
                        by: who.caller.clone(),
                        is_granted,
                        why,
                    }),
                )
                .await?;
            let late = |_| {
                Code::Unavailable.because(format!(
                    "the owner of task {} has not recorded the decision yet; ask again",
                    id.0
                ))
            };
            view = tokio::time::timeout(COMMAND_TIMEOUT, self.find(id, Until::Decided(id.1)))
                .await
                .map_err(late)??;
        }
        // One that was granted may have been superseded or canceled since.
        let is_ours = view
            .decision
            .as_ref()
            .is_some_and(|decision| decision.by == who.caller)
            && is_granted == (view.state != Standing::Denied);
        match view.state {
            Standing::Pending => Err(Code::Unavailable.because(RuntimeError::Draining)),
            _ if is_ours => Ok(view),
            _ => Err(view.closure()),
        }
    }
}
