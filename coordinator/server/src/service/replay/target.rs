//! Finds the plan that a replay runs tasks through, and checks it.
//!
//! A file gets the checks of `plans check`. But a replay calls nobody, so what is wrong only with
//! the agents as they are now is a warning. A stored version is not checked again.

use crate::service::plans::find_plan;
use crate::service::{ErrorCode, PlanChoice, ReplayOps, ServiceError};
use jiff::Timestamp;
use muster_base::PlanName;
use muster_core::plan::{Diagnostic, Program, Severity, Source};
use muster_engine::registry::{Catalogue, StoredPlan};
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
    let plan = find_version(name, catalogue)?.plan().map_err(cannot_run)?;
    Program::link(plan, catalogue).map_err(|problem| cannot_run(problem.message_with_help()))
}

fn find_version<'a>(text: &str, catalogue: &'a Catalogue) -> Result<&'a StoredPlan, ServiceError> {
    let Some((name, version)) = text.split_once('@') else {
        return find_plan(catalogue, text);
    };
    let name: PlanName = name
        .parse()
        .map_err(|why| ErrorCode::Invalid.because(why))?;
    let found = match version.parse() {
        Ok(revision) => catalogue.plan_at_revision(&name, revision),
        Err(_) if version == "canary" => catalogue.plan_canaries.get(&name).map(|it| &it.plan),
        Err(_) => None,
    };
    found.map(Arc::as_ref).ok_or_else(|| {
        ErrorCode::NotFound.because(format!(
            "plan `{name}` has no version `{version:.64}`; `muster plans history {name}` lists them"
        ))
    })
}
