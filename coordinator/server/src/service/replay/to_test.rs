//! `muster tasks to-test`: a past task as a test of its plan.

use super::walk::COPIES_IN_MEMORY;
use crate::service::{ErrorCode, PlanRef, ReplayOps, ServiceError, VersionRef};
use muster_base::{Digest, PlanName, TaskId};
use muster_core::plan::test_file::new_test_file;
use muster_core::replay::{NotWritten, Recording, WrittenTest, to_test};
use muster_engine::runtime::{Follower, program_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME_CHARS: usize = 100;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskTestQuery {
    /// The test's name. The default is `task ID`.
    pub name: Option<String>,
}

/// A past task as a test. It holds the task's content.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskTest {
    pub name: String,
    /// The plan that the task ran, as `NAME@REVISION`. It is a bare name if that was never stored.
    pub plan: PlanRef,
    /// The stored plans that it runs.
    pub nested: Vec<PlanRef>,
    #[serde(flatten)]
    pub written: WrittenTest,
    /// A file with this one test. It expects each nested plan in `NAME.yaml` beside it.
    pub text: String,
}

impl ReplayOps<'_> {
    /// It calls nobody, and stores nothing.
    pub(crate) async fn to_test(
        self,
        id: TaskId,
        query: TaskTestQuery,
    ) -> Result<TaskTest, ServiceError> {
        let name = query.name.unwrap_or_else(|| format!("task {id}"));
        if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS {
            let why = format!("a test's name must have from 1 to {MAX_NAME_CHARS} characters");
            return Err(ErrorCode::Invalid.because(why));
        }
        let (mut follower, first, _fold_guard) = Follower::open_to_read(self.runtime, id).await?;
        let mut events = vec![first];
        while let Some(event) = follower.step().await? {
            events.push(event);
        }
        let (state, _memory) = follower.into_reserved_state(COPIES_IN_MEMORY);

        let catalogue = self.service.catalogue().refreshed().await?;
        let version_of = |(name, digest): (&PlanName, &Digest)| PlanRef {
            name: name.clone(),
            version: catalogue
                .plan_revision(name, *digest)
                .map(VersionRef::Revision),
        };
        let plan = version_of((&state.plan.name, &state.plan.digest));
        let nested: Vec<_> = state.nested.iter().map(version_of).collect();

        let write = || -> Result<_, ServiceError> {
            let program = program_of(&state, &catalogue)?;
            let recording = Recording::of_folded(program.into(), events, state);
            to_test(&recording).map_err(|why| refusal(id, why))
        };
        let written = self.runtime.run_blocking(write).await?;
        let plan_files: Vec<_> = nested.iter().map(PlanRef::usual_file).collect();
        Ok(TaskTest {
            text: new_test_file(&name, &written.test, &plan_files),
            name,
            plan,
            nested,
            written,
        })
    }
}

fn refusal(id: TaskId, why: NotWritten) -> ServiceError {
    ErrorCode::Conflict.because(match why {
        NotWritten::NotSettled => format!(
            "task {id} has not settled, so a test would have no ending to expect; \
             `muster tasks watch {id}` waits for that"
        ),
        NotWritten::Unreadable(faults) => {
            let causes: Vec<_> = faults.iter().map(|fault| fault.message.as_str()).collect();
            format!(
                "task {id} does not fit in a file of tests: {}; run a smaller input that shows the \
                 same, and use that task",
                causes.join("; ")
            )
        }
    })
}
