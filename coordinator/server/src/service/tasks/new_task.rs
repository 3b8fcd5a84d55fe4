//! The one place where a task is put together, whether it is new or a redrive. It goes by its caller's present grant.

use crate::service::{Code, Failure, Principal, TaskOps};
use muster_core::machine::{Request, Roster};
use muster_core::plan::{Plan, Program, Severity};
use muster_engine::runtime::NewTask;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PlanOrigin {
    Stored,
    /// An operator has sent it with the request.
    File,
    /// The caller has.
    Own,
}

impl TaskOps<'_> {
    /// `admit` gives what was asked. All that the caller's grant and context decide is added here.
    pub(crate) async fn new_task(
        self,
        who: &Principal,
        plan: Arc<Plan>,
        origin: PlanOrigin,
        admit: impl FnOnce(&Plan) -> Result<Request, a2a_types::Error>,
    ) -> Result<NewTask, Failure> {
        if !who.is_operator() && origin != PlanOrigin::Own {
            who.check_plan(plan.name.as_str())?;
        }
        let (program, roster) = self.link(plan)?;
        let mut request = admit(&program.root)?;
        request.is_own = origin == PlanOrigin::Own;
        request.plan = (origin != PlanOrigin::Stored).then(|| Arc::clone(&program.root.document));
        if program.has_goals() {
            request.may_call = who.grant.may_call.clone().into();
        }
        // A redrive keeps any history that its task had, so that its messages are the same.
        let lacks_history = program.uses_history() && request.history.is_none();
        if let Some(context) = request
            .message
            .context_id
            .as_ref()
            .filter(|_| lacks_history)
        {
            request.history =
                Some(Box::pin(self.history(&who.caller, context, request.first_asked())).await?);
        }
        let (caller, badge) = (who.caller.clone(), who.badge());
        Ok(NewTask {
            request,
            program,
            roster,
            caller,
            badge,
            dedupe: None,
            webhook: None,
        })
    }

    /// Ties a plan to the stored plans and the agents as they are now.
    fn link(self, plan: Arc<Plan>) -> Result<(Program, Roster), Failure> {
        let (catalogue, name) = (self.runtime.registry.catalogue(), plan.name.clone());
        let program = Program::link(plan, &*catalogue).and_then(|program| {
            let mut problems = program.check_agents(&catalogue.snapshots).into_iter();
            problems
                .find(|problem| problem.severity == Severity::Error)
                .map_or(Ok(program), Err)
        });
        let mut program = program.map_err(|problem| {
            Code::BadPlan.because(format!("plan `{name}` cannot run: {}", problem.in_words()))
        })?;
        let roster = Roster::of(&program, &catalogue.snapshots, |name| {
            catalogue.agents[name].id
        });
        catalogue.bind(&mut program);
        Ok((program, roster))
    }
}
