//! Finds the plan that a replay runs tasks through, and checks it.
//!
//! A file gets the checks of `plans check`. But a replay calls nobody, so what is wrong only with
//! the agents as they are now is a warning. A stored version is not checked again.

use crate::service::plans::history::find_plan_version;
use crate::service::{ErrorCode, PlanChoice, PlanRef, ReplayOps, ServiceError};
use jiff::Timestamp;
use muster_base::PlanName;
use muster_core::plan::{Diagnostic, Plan, PlanLookup, Program, Severity, Source};
use muster_engine::registry::Catalogue;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// No plan has more nested plans than this.
const MAX_STAND_INS: usize = 32;

/// A plan that is compiled once for a whole replay.
pub(in crate::service) struct Target {
    /// It is linked with the plans that it runs, and knows every pin.
    pub program: Program,
    /// The plans that take the place of nested ones.
    pub stand_ins: Vec<Arc<Plan>>,
    /// The registry when the replay began.
    pub catalogue: Arc<Catalogue>,
    pub warnings: Vec<Diagnostic>,
}

/// The stored plans, of which some have another version in their place.
struct Plans<'a> {
    catalogue: &'a Catalogue,
    stand_ins: BTreeMap<PlanName, Arc<Plan>>,
}

impl PlanLookup for Plans<'_> {
    fn plan(&self, name: &PlanName) -> Option<Arc<Plan>> {
        let stand_in = self.stand_ins.get(name).cloned();
        stand_in.or_else(|| PlanLookup::plan(self.catalogue, name))
    }

    fn names(&self) -> Vec<&str> {
        PlanLookup::names(self.catalogue)
    }
}

impl ReplayOps<'_> {
    /// The plan, with the present version of each plan that it runs.
    pub(in crate::service) async fn target(
        self,
        choice: PlanChoice,
    ) -> Result<Target, ServiceError> {
        self.target_with(choice, Vec::new()).await
    }

    /// Each of `stand_ins` takes the place of the nested plan that has its name.
    pub(super) async fn target_with(
        self,
        choice: PlanChoice,
        stand_ins: Vec<PlanChoice>,
    ) -> Result<Target, ServiceError> {
        if stand_ins.len() > MAX_STAND_INS {
            let why = format!("at most {MAX_STAND_INS} plans can stand in for nested ones");
            return Err(ErrorCode::Invalid.because(why));
        }
        let catalogue = self.service.catalogue().refreshed().await?;
        let compiling = spawn_blocking(move || link_target(&choice, &stand_ins, catalogue));
        compiling.await.map_err(|error| {
            ErrorCode::BadPlan.because(format!("the plan could not be checked: {error}"))
        })?
    }
}

fn link_target(
    choice: &PlanChoice,
    stand_ins: &[PlanChoice],
    catalogue: Arc<Catalogue>,
) -> Result<Target, ServiceError> {
    let mut plans = Plans {
        catalogue: &catalogue,
        stand_ins: BTreeMap::new(),
    };
    for stand_in in stand_ins {
        let plan = compile_alone(stand_in, &catalogue)?;
        if let Some(twin) = plans.stand_ins.insert(plan.name.clone(), plan) {
            let why = format!("two plans stand in for `{}`; give only one", twin.name);
            return Err(ErrorCode::Invalid.because(why));
        }
    }

    // A fault in a stand-in is best shown in its own file, so those come first.
    let mut warnings = Vec::new();
    for stand_in in stand_ins {
        warnings.extend(link(stand_in, &plans)?.1);
    }
    let (mut program, own_warnings) = link(choice, &plans)?;
    warnings.extend(own_warnings);

    let nested = program.nested_digests();
    let mut names = plans.stand_ins.keys();
    if let Some(unused) = names.find(|name| !nested.contains_key(*name)) {
        return Err(ErrorCode::Invalid.because(format!(
            "`{}` runs no nested plan `{unused}`, so nothing can stand in for that",
            program.root.name
        )));
    }
    catalogue.bind(&mut program);
    let stand_ins = plans.stand_ins.into_values().collect();
    Ok(Target {
        program,
        stand_ins,
        catalogue,
        warnings,
    })
}

fn compile_alone(choice: &PlanChoice, catalogue: &Catalogue) -> Result<Arc<Plan>, ServiceError> {
    match choice {
        PlanChoice::Source(source) => Ok(source.compile()?.0),
        PlanChoice::Name(name) => {
            let version: PlanRef = name
                .parse()
                .map_err(|why| ErrorCode::Invalid.because(why))?;
            let stored = find_plan_version(catalogue, &version)?;
            stored.plan().map_err(|why| cannot_run(name, &why))
        }
        PlanChoice::Own(_) | PlanChoice::Only => {
            Err(ErrorCode::Invalid.because("name a stored plan, or send its source"))
        }
    }
}

fn link(
    choice: &PlanChoice,
    plans: &Plans<'_>,
) -> Result<(Program, Vec<Diagnostic>), ServiceError> {
    if let PlanChoice::Source(source) = choice {
        return check_file(source, plans);
    }
    let plan = compile_alone(choice, plans.catalogue)?;
    let program = Program::link(Arc::clone(&plan), plans)
        .map_err(|problem| cannot_run(plan.name.as_str(), &problem.message_with_help()))?;
    Ok((program, Vec::new()))
}

fn cannot_run(name: &str, why: &str) -> ServiceError {
    ErrorCode::BadPlan.because(format!("plan `{name}` cannot run: {why}"))
}

fn check_file(
    source: &Source,
    plans: &Plans<'_>,
) -> Result<(Program, Vec<Diagnostic>), ServiceError> {
    let catalogue = plans.catalogue;
    let pins = &catalogue.snapshots;
    let faults = match source.check_at(plans, Some(pins), Timestamp::now().into()) {
        Ok(checked) => return Ok(checked),
        Err(faults) => faults,
    };
    // An agent that has never been registered is most likely a typo.
    let was_registered = |agent| !catalogue.pins_of_revision(agent, 1).is_empty();
    match source.check(plans, None) {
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
