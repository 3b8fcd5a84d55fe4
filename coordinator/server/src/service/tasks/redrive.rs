//! Running a settled task again as a new task, which reuses the results that still hold.

use super::new_task::PlanOrigin;
use crate::service::plans::stored_plan;
use crate::service::{ErrorCode, PlanChoice, Principal, ServiceError, Submitted, TaskOps};
use muster_base::{Caller, Digest, TaskId, to_json};
use muster_core::machine::{RedriveBuilder, State};
use muster_core::plan::{Diagnostic, Plan, Program};
use muster_engine::registry::Catalogue;
use muster_engine::runtime::{RuntimeError, program_of};
use muster_ledger::{ChainId, Dedupe, Ledger, LedgerError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Redrive {
    /// The default is the task's own plan: a stored one as it is now, and one from a file as it
    /// was.
    pub plan: Option<PlanChoice>,
}

/// The plan that a redrive will run.
struct RedrivePlan {
    plan: Arc<Plan>,
    origin: PlanOrigin,
    warnings: Vec<Diagnostic>,
}

impl TaskOps<'_> {
    /// A task has at most one redrive, since two could each repeat its work. Asking again returns
    /// the same one. `by` is who asks; the redrive runs as the old task's caller.
    pub async fn redrive(
        self,
        by: &Caller,
        id: TaskId,
        request: Redrive,
    ) -> Result<Submitted, ServiceError> {
        let key = redrive_key(id);
        let content = Digest::of(to_json(&request.plan).as_bytes());
        let names_plan = request.plan.is_some();
        let existing_redrive = |first: ChainId, first_content: Digest| {
            if names_plan && first_content != content {
                return Err(ErrorCode::Conflict.because(format!(
                    "task {id} has been redriven as {first}, with another plan; redrive that one \
                     instead"
                )));
            }
            let Some(id) = first.task() else {
                return Err(ErrorCode::Damaged.because("the registry is listed as a redrive"));
            };
            Ok(Submitted {
                id,
                is_new: false,
                diagnostics: Vec::new(),
            })
        };
        if let Some((first, first_content)) = self.runtime.ledger.find_by_dedupe_key(key).await? {
            return existing_redrive(first, first_content);
        }

        let (old, builder) = self.fold_for_redrive(id).await?;
        let catalogue = self.service.catalogue().refreshed().await?;
        let old_program = program_of(&old, &catalogue)?;
        check_safe_to_redrive(&old, &old_program)?;
        let who = self.service.auth().caller_of(&old, &catalogue)?;
        let chosen = self
            .plan_for_redrive(request.plan, &who, &old, &old_program, &catalogue)
            .await?;

        let make_request = |plan: &Plan| {
            builder.build(&old, &old_program, plan, by.clone(), catalogue.restored_at)
        };
        let mut task = self
            .new_task(&who, chosen.plan, chosen.origin, make_request)
            .await?;
        // The two states of a large task should not be in memory together.
        drop(old);
        task.dedupe = Some(Dedupe { key, content });
        match self.runtime.start(task).await {
            Ok(id) => Ok(Submitted {
                id,
                is_new: true,
                diagnostics: chosen.warnings,
            }),
            // Another request has redriven it meanwhile.
            Err(RuntimeError::Ledger(LedgerError::Duplicate {
                first,
                first_content,
            })) => existing_redrive(first, first_content),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads all of a task's events. The builder collects from them the work that can be reused.
    async fn fold_for_redrive(self, id: TaskId) -> Result<(State, RedriveBuilder), ServiceError> {
        let mut builder = RedriveBuilder::default();
        let mut follower = self.service.task_states().follow(id).await?;
        while let Some(event) = follower.step().await? {
            builder.add_event(&event);
        }
        Ok((follower.into_state(), builder))
    }

    async fn plan_for_redrive(
        self,
        choice: Option<PlanChoice>,
        who: &Principal,
        old: &State,
        old_program: &Program,
        catalogue: &Catalogue,
    ) -> Result<RedrivePlan, ServiceError> {
        let plans = self.service.plans();
        let mut warnings = Vec::new();
        let (plan, origin) = match choice {
            Some(PlanChoice::Source(source)) => {
                let compiled = plans.compile(source).await?;
                warnings = compiled.warnings;
                let origin = if old.request.is_callers_plan {
                    PlanOrigin::Own
                } else {
                    PlanOrigin::File
                };
                (compiled.plan, origin)
            }
            Some(PlanChoice::Name(name)) => (stored_plan(catalogue, &name)?, PlanOrigin::Stored),
            // A caller's own plan is checked again, against the grant that the caller has now.
            _ if old.request.is_callers_plan => {
                let text = to_json(&old_program.root.document);
                (plans.compile_own(who, text).await?, PlanOrigin::Own)
            }
            _ if old.request.plan.is_some() => (Arc::clone(&old_program.root), PlanOrigin::File),
            _ => (
                stored_plan(catalogue, old.plan.name.as_str())?,
                PlanOrigin::Stored,
            ),
        };
        Ok(RedrivePlan {
            plan,
            origin,
            warnings,
        })
    }
}

/// The task that redrives this one, if there is one.
pub(crate) async fn find_redrive(
    ledger: &Ledger,
    id: TaskId,
) -> Result<Option<TaskId>, ServiceError> {
    let found = ledger.find_by_dedupe_key(redrive_key(id)).await?;
    Ok(found.and_then(|(chain, _)| chain.task()))
}

/// The dedupe key of a task's redrive. It is a digest of three fields, and a caller's key is one of
/// two, so they never collide.
fn redrive_key(TaskId(uuid): TaskId) -> [u8; 16] {
    Digest::of_fields(&[b"", b"redrive", uuid.as_bytes()]).first_half()
}

/// Says that a task has not settled, and what an operator can do about that.
pub(super) fn unsettled_message(state: &State) -> String {
    let id = state.id;
    match state.ending {
        Some(_) => format!(
            "task {id} has not settled, as children are still being stopped or undone; \
             `muster tasks watch {id}` waits for that"
        ),
        None => format!(
            "task {id} has not settled; `muster tasks watch {id}` waits for that, and \
             `muster tasks cancel` ends it"
        ),
    }
}

/// Fails if the old task has work that is still going on, or whose outcome is not known.
fn check_safe_to_redrive(old: &State, program: &Program) -> Result<(), ServiceError> {
    if !old.settled {
        return Err(ErrorCode::Conflict.because(unsettled_message(old)));
    }
    let blockers = old.redrive().blockers(program);
    let Some((&first, others)) = blockers.split_first() else {
        return Ok(());
    };
    let and_more = match others.len() {
        0 => String::new(),
        count => format!(", and {count} more,"),
    };
    let child = old.child(first);
    Err(ErrorCode::Conflict.because(format!(
        "{label}{and_more} is unresolved, so a redrive might do work twice. Find out what became \
         of it, and say so with `muster tasks resolve {id} --child {child_id} --attempt {attempt} \
         --happened JSON` or `--did-not-happen`",
        label = old.paths().label(child),
        id = old.id,
        child_id = old.ids().child_id(first),
        attempt = child.attempts.len(),
    )))
}
