//! Running a settled task again, without repeating what stands.

use super::new_task::PlanOrigin;
use super::stored_plan;
use crate::service::{Code, Failure, PlanChoice, Submitted, TaskOps};
use muster_base::{Caller, Digest, TaskId, to_json};
use muster_core::machine::{RedriveBuilder, State};
use muster_core::plan::{Plan, Program};
use muster_engine::runtime::{Follower, RuntimeError, program_of};
use muster_ledger::{ChainId, Dedupe, LedgerError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Redrive {
    /// The default is the task's own plan: a stored one as it is now, and one from a file as it was.
    pub plan: Option<PlanChoice>,
}

/// What there is to do about a task that has not settled.
pub(crate) fn unsettled(state: &State) -> String {
    let id = state.id;
    match state.ending {
        Some(_) => format!(
            "task {id} has not settled, as children are still being stopped or undone; `muster tasks watch {id}` waits for that"
        ),
        None => format!(
            "task {id} has not settled; `muster tasks watch {id}` waits for that, and `muster tasks cancel` ends it"
        ),
    }
}

fn refuse_if_unsafe(old: &State, program: &Program) -> Result<(), Failure> {
    let id = old.id;
    if !old.settled {
        return Err(Code::Conflict.because(unsettled(old)));
    }
    let blockers = old.redrive_blockers(program);
    let Some(first) = blockers.first() else {
        return Ok(());
    };
    let more = if blockers.len() > 1 {
        format!(", and {} more,", blockers.len() - 1)
    } else {
        String::new()
    };
    Err(Code::Conflict.because(format!(
        "{}{more} is unresolved, so a redrive might do work twice. Find out what became of it, and say so with \
         `muster tasks resolve {id} --child {} --attempt {} --happened JSON` or `--did-not-happen`",
        old.label(old.child(*first)),
        old.child_id(*first),
        old.child(*first).attempts.len()
    )))
}

/// The dedupe key of a task's redrive. It has one field more than any caller's.
pub(crate) fn redrive_key(id: TaskId) -> [u8; 16] {
    Digest::of_fields(&[b"", b"redrive", id.0.as_bytes()]).half()
}

impl TaskOps<'_> {
    /// A task has one redrive, or two of them could each repeat its work. Asking again gives the same one.
    pub async fn redrive(
        self,
        by: &Caller,
        id: TaskId,
        request: Redrive,
    ) -> Result<Submitted, Failure> {
        let key = redrive_key(id);
        let (content, is_choosy) = (
            Digest::of(to_json(&request.plan).as_bytes()),
            request.plan.is_some(),
        );
        let made_before = |first: ChainId, asked_then: Digest| {
            if is_choosy && asked_then != content {
                let why = format!(
                    "task {id} has been redriven as {first}, with another plan; redrive that one instead"
                );
                return Err(Code::Conflict.because(why));
            }
            let id = first
                .task()
                .ok_or_else(|| Code::Damaged.because("the registry is listed as a redrive"))?;
            Ok(Submitted {
                id,
                is_new: false,
                diagnostics: Vec::new(),
            })
        };
        if let Some((first, asked_then)) = self.runtime.ledger.find_by_dedupe_key(key).await? {
            return made_before(first, asked_then);
        }
        let (mut heir, (mut follower, _)) = (
            RedriveBuilder::default(),
            Follower::open(self.runtime, id).await?,
        );
        while let Some(event) = follower.step().await? {
            heir.note(&event);
        }
        let (old, (_, catalogue)) = (
            follower.into_state(),
            self.runtime.registry.refresh().await?,
        );
        let program = program_of(&old, &catalogue)?;
        refuse_if_unsafe(&old, &program)?;

        let who = self.service.auth().present_caller(&old, &catalogue)?;
        let inline = if old.request.is_own {
            PlanOrigin::Own
        } else {
            PlanOrigin::File
        };
        let (plan, diagnostics, origin) = match request.plan {
            Some(PlanChoice::Source(source)) => self
                .service
                .plans()
                .compile(source)
                .await
                .map(|(plan, warnings, _)| (plan, warnings, inline))?,
            Some(PlanChoice::Name(name)) => (
                stored_plan(&catalogue, Some(&name))?,
                Vec::new(),
                PlanOrigin::Stored,
            ),
            _ if old.request.is_own => (
                self.service
                    .plans()
                    .compile_own(&who, to_json(&program.root.document))
                    .await?,
                Vec::new(),
                inline,
            ),
            _ if old.request.plan.is_some() => (Arc::clone(&program.root), Vec::new(), inline),
            _ => (
                stored_plan(&catalogue, Some(old.plan.name.as_str()))?,
                Vec::new(),
                PlanOrigin::Stored,
            ),
        };
        let admit =
            |plan: &Plan| heir.request(&old, &program, plan, by.clone(), catalogue.restored);
        let mut task = self.new_task(&who, plan, origin, admit).await?;
        task.dedupe = Some(Dedupe { key, content });
        match self.runtime.start(task).await {
            Err(RuntimeError::Ledger(LedgerError::Duplicate(first, asked_then))) => {
                made_before(first, asked_then)
            }
            started => Ok(Submitted {
                id: started?,
                is_new: true,
                diagnostics,
            }),
        }
    }
}
