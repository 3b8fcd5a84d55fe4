//! Finds the plan that a replay runs tasks through, and checks it.
//!
//! A file gets the checks of `plans check`. But a replay calls nobody, so what is wrong only with
//! the agents as they are now is a warning. A stored version is not checked again.

use crate::service::plans::history::find_plan_version;
use crate::service::{ErrorCode, PlanChoice, PlanRef, ReplayOps, ServiceError};
use jiff::Timestamp;
use muster_core::plan::{Diagnostic, Program, Severity, Source};
use muster_engine::registry::Catalogue;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// A plan that is compiled once for a whole replay.
pub(in crate::service) struct Target {
    /// It is linked with the present versions of the plans that it runs, and knows every pin.
    pub program: Program,
    /// The registry when the replay began.
    pub catalogue: Arc<Catalogue>,
    pub warnings: Vec<Diagnostic>,
}

impl ReplayOps<'_> {
    pub(in crate::service) async fn target(
        self,
        choice: PlanChoice,
    ) -> Result<Target, ServiceError> {
        let catalogue = self.service.catalogue().refreshed().await?;
        let compiling = spawn_blocking(move || {
            let (mut program, warnings) = match choice {
                PlanChoice::Source(source) => check_file(&source, &catalogue)?,
                PlanChoice::Name(name) => (link_stored(&name, &catalogue)?, Vec::new()),
                PlanChoice::Own(_) | PlanChoice::Only => {
                    let fix = "name a stored plan, or send its source";
                    return Err(ErrorCode::Invalid.because(fix));
                }
            };
            catalogue.bind(&mut program);
            Ok(Target {
                program,
                catalogue,
                warnings,
            })
        });
        compiling.await.map_err(|error| {
            ErrorCode::BadPlan.because(format!("the plan could not be checked: {error}"))
        })?
    }
}

fn check_file(
    source: &Source,
    catalogue: &Catalogue,
) -> Result<(Program, Vec<Diagnostic>), ServiceError> {
    let pins = &catalogue.snapshots;
    let faults = match source.check_at(catalogue, Some(pins), Timestamp::now().into()) {
        Ok(checked) => return Ok(checked),
        Err(faults) => faults,
    };
    // An agent that has never been registered is most likely a typo.
    let was_registered = |agent| !catalogue.pins_of_revision(agent, 1).is_empty();
    match source.check(catalogue, None) {
        Ok((program, _)) if program.agents(pins).iter().all(was_registered) => {
            Ok((program, faults.into_iter().map(as_warning).collect()))
        }
        _ => Err(faults.into()),
    }
}

fn as_warning(fault: Diagnostic) -> Diagnostic {
    if fault.severity == Severity::Warning {
        return fault;
    }
    let Diagnostic { file, line, .. } = &fault;
    Diagnostic {
        severity: Severity::Warning,
        rendered: format!(
            "warning: the plan could not be added now: {file}:{line}: {}",
            fault.message
        ),
        ..fault
    }
}

fn link_stored(name: &str, catalogue: &Catalogue) -> Result<Program, ServiceError> {
    let cannot_run = |why| ErrorCode::BadPlan.because(format!("plan `{name}` cannot run: {why}"));
    let version: PlanRef = name
        .parse()
        .map_err(|why| ErrorCode::Invalid.because(why))?;
    let plan = find_plan_version(catalogue, &version)?
        .plan()
        .map_err(cannot_run)?;
    Program::link(plan, catalogue).map_err(|problem| cannot_run(problem.message_with_help()))
}
