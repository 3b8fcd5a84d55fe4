//! Compiles a plan that came with a request.
//!
//! That may take a while, so it runs on a blocking thread, where it delays no running task.

use crate::service::{ErrorCode, PlanOps, Principal, ServiceError};
use a2a_types::{COORDINATION_URI, Error};
use jiff::Timestamp;
use muster_base::AgentName;
use muster_core::plan::{Diagnostic, PinSnapshot, Plan, Severity, Source, narrow_pins};
use muster_engine::registry::Catalogue;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// How many of the faults in a caller's own plan its error lists.
const MAX_FAULTS_LISTED: usize = 20;

pub(crate) struct CompiledPlan {
    pub plan: Arc<Plan>,
    pub warnings: Vec<Diagnostic>,
    pub source: Source,
}

impl PlanOps<'_> {
    /// Compiles an operator's plan, and checks it against the registered agents and plans.
    pub(crate) async fn compile(self, source: Source) -> Result<CompiledPlan, ServiceError> {
        let catalogue = self.service.catalogue().refreshed().await?;
        let compiling = spawn_blocking(move || {
            let pins = Some(&catalogue.snapshots);
            let (program, warnings) =
                source.check_at(&*catalogue, pins, Timestamp::now().into())?;
            Ok(CompiledPlan {
                plan: program.root,
                warnings,
                source,
            })
        });
        compiling.await.map_err(|error| {
            ErrorCode::BadPlan.because(format!("the plan could not be checked: {error}"))
        })?
    }

    /// Compiles a plan that a caller has sent in its message. It may call only what the caller's
    /// grant allows.
    pub(crate) async fn compile_own(
        self,
        who: &Principal,
        text: String,
    ) -> Result<Arc<Plan>, ServiceError> {
        let catalogue = self.service.catalogue().refreshed().await?;
        let callable = callable_by(who, &catalogue)?;
        let source = Source {
            file: "plan".into(),
            text,
            schemas: BTreeMap::new(),
            unreadable: BTreeMap::new(),
        };
        let (plan, _warnings) = spawn_blocking(move || source.check_confined(&callable))
            .await
            .map_err(|error| invalid_own_plan(error.to_string()))?
            .map_err(|faults| invalid_own_plan(list_faults(&faults)))?;
        check_name_is_free(&plan, &catalogue)?;
        Ok(plan)
    }
}

/// Checks a caller's own plan, which has run before, against the grant that the caller has now. It
/// is not held to the other checks on new plans, which may have become stricter since.
pub(crate) fn recheck_own(
    who: &Principal,
    plan: &Plan,
    catalogue: &Catalogue,
) -> Result<(), ServiceError> {
    let problems = plan.check_confinement(&callable_by(who, catalogue)?);
    if let Some(error) = problems
        .into_iter()
        .find(|problem| problem.severity == Severity::Error)
    {
        return Err(invalid_own_plan(error.message));
    }
    check_name_is_free(plan, catalogue)
}

/// What a plan of this caller's own may call.
fn callable_by(
    who: &Principal,
    catalogue: &Catalogue,
) -> Result<BTreeMap<AgentName, PinSnapshot>, ServiceError> {
    if !who.grant.own_plans && !who.is_operator() {
        return Err(ErrorCode::Forbidden.because(format!(
            "`{}` may not send a plan of its own; that takes a key which is made with \
                 `--own-plans`",
            who.caller
        )));
    }
    Ok(match who.grant.may_call.as_slice() {
        [] => catalogue.snapshots.clone(),
        allowed => narrow_pins(&catalogue.snapshots, allowed),
    })
}

fn check_name_is_free(plan: &Plan, catalogue: &Catalogue) -> Result<(), ServiceError> {
    // An approver is shown the plan's name, and would mistake it for the operator's plan.
    if catalogue.plans.contains_key(&plan.name) {
        return Err(invalid_own_plan(format!(
            "`{}` is the name of a stored plan; choose another",
            plan.name
        )));
    }
    Ok(())
}

fn list_faults(faults: &[Diagnostic]) -> String {
    let describe = |fault: &Diagnostic| match &fault.help {
        Some(help) => format!("{}; {help}", fault.message),
        None => fault.message.clone(),
    };
    let sentences: Vec<_> = faults
        .iter()
        .filter(|fault| fault.severity == Severity::Error)
        .take(MAX_FAULTS_LISTED)
        .map(describe)
        .collect();
    sentences.join(". ")
}

fn invalid_own_plan(why: String) -> ServiceError {
    let field = format!("message.metadata[\"{COORDINATION_URI}\"].plan");
    Error::invalid_field(&field, why).into()
}
