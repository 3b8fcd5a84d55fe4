//! Pausing and resuming agents and tasks, and telling what disabling an agent would fail.

use super::find;
use crate::service::tasks::COMMAND_TIMEOUT;
use crate::service::{AgentOps, AgentView, Code, Done, Failure, TaskOps};
use muster_base::{AgentName, Caller, PlanName, TaskId};
use muster_core::machine::State;
use muster_core::plan::Program;
use muster_engine::registry::{Catalogue, Change};
use muster_engine::runtime::{Command, Follower, RuntimeError, Until};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What would fail if the agent took no more work.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependents {
    /// How many unsettled tasks have a plan that calls it.
    pub open_tasks: usize,
    /// The stored plans that call it.
    pub plans: Vec<PlanName>,
}

impl AgentOps<'_> {
    pub(crate) async fn set_paused(
        self,
        by: &Caller,
        name: &AgentName,
        is_paused: bool,
    ) -> Result<Done<AgentView>, Failure> {
        let propose = |catalogue: &Catalogue| {
            let differs = find(catalogue, name)?.paused_at.is_some() != is_paused;
            let name = name.clone();
            let change = if is_paused {
                Change::AgentPaused { name }
            } else {
                Change::AgentResumed { name }
            };
            Ok::<_, Failure>(differs.then_some(change))
        };
        let (_, catalogue) = self.runtime.registry.change(by, propose).await?;
        let agent = find(&catalogue, name)?;
        let warning = format!(
            "`{name}` is disabled, so its children fail; `muster agents enable {name}` undoes that"
        );
        Ok(Done {
            what: AgentView::of(name, agent),
            warnings: Vec::from_iter(agent.disabled.then_some(warning)),
        })
    }

    pub async fn dependents(self, name: &AgentName) -> Result<Dependents, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        find(&catalogue, name)?;
        let programs = catalogue
            .plans
            .values()
            .filter_map(|plan| Program::link(plan.plan().ok()?, &*catalogue).ok());
        let callers =
            programs.filter(|program| program.agents(&catalogue.snapshots).contains(name));
        let plans = callers.map(|program| program.root.name.clone()).collect();

        let mut open_tasks = 0;
        for id in self
            .runtime
            .ledger
            .unsettled()
            .await?
            .iter()
            .filter_map(|open| open.chain.task())
        {
            // A task's first event names all its agents. One that is damaged sends nothing anyway.
            match Follower::open(self.runtime, id).await {
                Err(RuntimeError::Damaged(..) | RuntimeError::Erased(_)) => {}
                opened => open_tasks += usize::from(opened?.0.state.pins.contains_key(name)),
            }
        }
        Ok(Dependents { open_tasks, plans })
    }
}

impl TaskOps<'_> {
    /// Returns once the change is on disk.
    pub(crate) async fn set_paused(
        self,
        id: TaskId,
        by: Caller,
        is_paused: bool,
    ) -> Result<(), Failure> {
        let standing = |until| {
            self.runtime.look(id, until, |state: &State| {
                (state.settled, state.pause.is_some())
            })
        };
        if standing(Until::Now).await?.0 {
            return Err(Code::Conflict.because(format!(
                "task {id} has settled, so it has nothing more to send"
            )));
        }
        self.runtime
            .order(
                id,
                if is_paused {
                    Command::Pause { by }
                } else {
                    Command::Resume { by }
                },
            )
            .await?;
        match tokio::time::timeout(COMMAND_TIMEOUT, standing(Until::PauseIs(is_paused)))
            .await
            .ok()
            .transpose()?
        {
            Some((has_settled, is_paused_now)) if has_settled || is_paused_now == is_paused => {
                Ok(())
            }
            _ => Err(Code::Unavailable.because(format!(
                "the owner of task {id} has not recorded this yet; ask again"
            ))),
        }
    }
}
