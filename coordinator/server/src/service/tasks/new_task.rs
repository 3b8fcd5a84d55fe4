//! Puts a task together, for a new request and for a redrive alike. Both therefore go by the grant
//! that the caller has now.

use crate::service::{ErrorCode, Principal, ServiceError, TaskOps};
use muster_core::machine::{Request, TaskAgents, TaskVersions};
use muster_core::plan::{Plan, PlanLookup, Program, Severity};
use muster_engine::registry::Catalogue;
use muster_engine::runtime::TaskSpec;
use std::sync::Arc;

/// Where a task's plan came from.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::service) enum PlanOrigin {
    /// It is in the registry.
    Stored,
    /// An operator sent it with the request, as `muster run FILE` does.
    File,
    /// An A2A caller sent it in its message.
    Own,
}

impl TaskOps<'_> {
    /// `make_request` checks the caller's input against the plan, and returns the request. What
    /// follows from canaries and from the caller's grant and context is then added here. Nothing is
    /// stored yet.
    ///
    /// A stored `plan` is the present version. `redriven` is set for a redrive.
    pub(in crate::service) async fn new_task(
        self,
        who: &Principal,
        plan: Arc<Plan>,
        origin: PlanOrigin,
        redriven: Option<TaskVersions>,
        make_request: impl FnOnce(&Plan) -> Result<Request, a2a_types::Error>,
    ) -> Result<TaskSpec, ServiceError> {
        // A caller's own plan was checked against its grant when it was compiled.
        if !who.is_operator() && origin != PlanOrigin::Own {
            who.check_may_run(plan.name.as_str())?;
        }
        let catalogue = self.service.catalogue().current();
        let (program, roster) = link_with(plan, &*catalogue, &catalogue)?;
        let mut task = TaskSpec {
            request: make_request(&program.root)?,
            program,
            roster,
            caller: who.caller.clone(),
            caller_auth: who.caller_auth(),
            dedupe: None,
            webhook: None,
        };
        let mut agents = task.roster.pins.keys();
        let has_agent_canary = agents.any(|name| catalogue.agents[name].canary.is_some());
        if has_agent_canary || !catalogue.plan_canaries.is_empty() {
            Box::pin(self.choose_versions(&mut task, &catalogue, origin, redriven)).await?;
        }

        let TaskSpec {
            request, program, ..
        } = &mut task;
        request.is_callers_plan = origin == PlanOrigin::Own;
        // A plan that is not in the registry is stored with the task.
        request.plan = match origin {
            PlanOrigin::Stored => None,
            PlanOrigin::File | PlanOrigin::Own => Some(Arc::clone(&program.root.document)),
        };
        if program.has_goals() {
            request.may_call = who.grant.may_call.clone().into();
        }
        // A redrive keeps any history that its task had, so that its messages are the same.
        if program.uses_history()
            && request.history.is_none()
            && let Some(context) = &request.message.context_id
        {
            let history = self.history(&who.caller, context, request.first_task_created());
            request.history = Some(Box::pin(history).await?);
        }
        Ok(task)
    }

    /// Links a plan to the present versions of the stored plans and the agents.
    pub(in crate::service) fn link(
        self,
        plan: Arc<Plan>,
    ) -> Result<(Program, TaskAgents), ServiceError> {
        let catalogue = self.service.catalogue().current();
        link_with(plan, &*catalogue, &catalogue)
    }
}

/// Links a plan to the `stored` plans, and to the present pins of the catalogue's agents.
pub(in crate::service) fn link_with(
    plan: Arc<Plan>,
    stored: &dyn PlanLookup,
    catalogue: &Catalogue,
) -> Result<(Program, TaskAgents), ServiceError> {
    let name = plan.name.clone();
    let cannot_run = |why| ErrorCode::BadPlan.because(format!("plan `{name}` cannot run: {why}"));

    let mut program =
        Program::link(plan, stored).map_err(|problem| cannot_run(problem.message_with_help()))?;
    let problems = program.check_agents(&catalogue.snapshots);
    if let Some(error) = problems
        .iter()
        .find(|problem| problem.severity == Severity::Error)
    {
        return Err(cannot_run(error.message_with_help()));
    }
    let roster = TaskAgents::of(&program, &catalogue.snapshots, |agent| {
        catalogue.agents[agent].pin_id
    });
    catalogue.bind(&mut program);
    Ok((program, roster))
}
