//! Sets up a seed's task, schedules the faults that come from outside it, runs it, and checks it.

use super::chaos::{Chaos, ChaosWorld, FoldCheck};
use super::plans::{GeneratedPlan, PlanFeatures};
use super::random::Draw;
use super::rules::{self, RuleResult};
use crate::machine::{Input, RedriveBuilder, Request, add_labels_to_message};
use crate::plan::test_file::{Outage, OutageKind};
use crate::simulation::director::{Crash, Director};
use crate::simulation::ownership::Disruption;
use crate::simulation::world::{Occurrence, World};
use a2a_types::{Message, Part};
use fastrand::Rng;
use muster_base::{AgentName, Caller, TaskId};
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use uuid::Uuid;

/// Compiling a plan costs more than running it, so this many seeds in a row share one.
pub(super) const SEEDS_PER_PLAN: u64 = 10;
/// Crashes, freezes, drains and cancels come within this time of the task's start.
pub(super) const FAULT_WINDOW: Duration = Duration::from_secs(90);
/// Outages begin within this time of the task's start.
const OUTAGE_WINDOW: Duration = Duration::from_secs(30);

/// A task that has been simulated.
pub(super) struct CheckedTask<'a> {
    /// The world as the task left it.
    pub world: ChaosWorld<'a>,
    /// An error names the first rule that it broke, or says why the simulation could not finish.
    pub result: RuleResult,
}

pub(super) fn plan_for_seed(seed: u64) -> GeneratedPlan {
    GeneratedPlan::generate(seed / SEEDS_PER_PLAN, PlanFeatures::All)
}

pub(super) fn chat_plan_for_seed(seed: u64) -> GeneratedPlan {
    GeneratedPlan::generate_chat(seed / SEEDS_PER_PLAN)
}

pub(super) fn first_task_id(seed: u64) -> TaskId {
    TaskId(Uuid::from_u128(seed.into()))
}

/// Every other seed's caller gives its task a label.
pub(super) fn callers_labels(seed: u64) -> Map<String, Value> {
    let label = ("seed".to_owned(), seed.to_string().into());
    Map::from_iter(seed.is_multiple_of(2).then_some(label))
}

/// A world with a new task of the plan, and nothing scheduled. The seed is the task's id.
pub(super) fn new_world<D: Director>(plan: &GeneratedPlan, seed: u64, director: D) -> World<'_, D> {
    new_world_with(plan, seed, None, director)
}

/// As [`new_world`], for a task whose caller sends this `data` beside its text.
pub(super) fn new_world_with<D: Director>(
    plan: &GeneratedPlan,
    seed: u64,
    data: Option<Part>,
    director: D,
) -> World<'_, D> {
    let mut message = Message {
        parts: data.into_iter().chain([Part::text("go")]).collect(),
        ..Message::default()
    };
    add_labels_to_message(&mut message, callers_labels(seed));
    let root = &plan.program.root;
    let id = first_task_id(seed);
    let mut request = Request::admit(message, root).unwrap();
    request
        .complete_labels(root, id, &Caller::Operator)
        .unwrap();
    World::new(id, &plan.program, &plan.pins, request, director)
}

pub(super) fn simulate(plan: &GeneratedPlan, seed: u64, fold_check: FoldCheck) -> CheckedTask<'_> {
    let mut rng = Rng::with_seed(seed);
    let world = new_world(plan, seed, Chaos::new(plan, rng.fork(), fold_check));
    run_under_faults(plan, world, rng)
}

/// Runs the redrive of `first` in a world of its own, under fresh faults. `None` if that task was
/// complete, or if unresolved work blocks its redrive.
pub(super) fn simulate_redrive<'a>(
    plan: &'a GeneratedPlan,
    seed: u64,
    first: &ChaosWorld<'_>,
) -> Option<CheckedTask<'a>> {
    if first.state.is_complete() {
        return None;
    }
    let mut redrive = run_redrive(plan, seed, first, None)?;
    if redrive.result.is_ok() {
        redrive.result = rules::check_redrive(plan, first, &redrive.world);
    }
    if redrive.result.is_ok() {
        redrive.result = rules::check_redrive_of_waits(plan, first, &redrive.world);
    }
    Some(redrive)
}

/// Runs a redrive, and holds it only to the rules for any task. `None` if unresolved work blocks it.
pub(super) fn run_redrive<'a>(
    plan: &'a GeneratedPlan,
    seed: u64,
    first: &ChaosWorld<'_>,
    new_input: Option<serde_json::Value>,
) -> Option<CheckedTask<'a>> {
    let program = &plan.program;
    if !first.state.redrive().blockers(program).is_empty() {
        return None;
    }
    let mut builder = RedriveBuilder::default();
    if let Some(input) = new_input {
        builder.set_input(input);
    }
    for event in &first.ledger {
        builder.add_event(event);
    }
    let mut request = builder
        .build(&first.state, program, &program.root, Caller::Operator, None)
        .unwrap();

    let mut rng = Rng::with_seed(!seed);
    let id = TaskId(Uuid::from_u64_pair(1, seed));
    request
        .complete_labels(&program.root, id, &Caller::Operator)
        .unwrap();
    let chaos = Chaos::new(plan, rng.fork(), FoldCheck::WhenSettled);
    let world = World::new(id, program, &plan.pins, request, chaos);
    Some(run_under_faults(plan, world, rng))
}

pub(super) fn run_under_faults<'a>(
    plan: &GeneratedPlan,
    mut world: ChaosWorld<'a>,
    mut rng: Rng,
) -> CheckedTask<'a> {
    schedule_crashes(&mut world, &mut rng);
    schedule_disruptions(&mut world, &mut rng);
    let callees = plan.program.agents(&plan.pins);
    for _ in 0..rng.pick([0, 0, 1, 3, 6]) {
        world.schedule_outage(&random_outage(&callees, &mut rng));
    }
    if !plan.waits.is_empty() {
        super::waits::schedule_stray_signals(&mut world, &mut rng);
    }
    if rng.one_in(6) {
        let delay = rng.time_up_to(FAULT_WINDOW);
        world.schedule_command(delay, Input::Cancel(Caller::Operator));
    }

    // A panic is caught, so that its seed and its events are printed like those of a broken rule.
    let result = match catch_unwind(AssertUnwindSafe(|| run_to_the_end(&mut world))) {
        Ok(Ok(())) => rules::check_all(plan, &world),
        Ok(Err(why)) => Err(why),
        Err(_) => Err("a panic".into()),
    };
    CheckedTask { world, result }
}

/// Runs the task until it has settled, and then ends the streams of its subscribers.
fn run_to_the_end(world: &mut ChaosWorld<'_>) -> Result<(), String> {
    world.run(|_| false)?;
    let result = world.state.output().parts();
    world.director.subscribers.finish(result.as_deref());
    Ok(())
}

fn schedule_crashes(world: &mut ChaosWorld<'_>, rng: &mut Rng) {
    for _ in 0..rng.pick([0, 0, 1, 2, 6]) {
        let crash = Crash {
            downtime: rng.time_up_to(FAULT_WINDOW) / 2,
            is_commit_stored: rng.bool(),
        };
        world.schedule(rng.time_up_to(FAULT_WINDOW), Occurrence::Crash(crash));
    }
}

fn schedule_disruptions(world: &mut ChaosWorld<'_>, rng: &mut Rng) {
    for _ in 0..rng.pick([0, 0, 1, 3]) {
        // The pause usually outlasts the lease.
        let freeze = Disruption::Freeze {
            lease: rng.time_up_to(FAULT_WINDOW) / 16,
            pause: rng.time_up_to(FAULT_WINDOW) / 2,
        };
        let delay = rng.time_up_to(FAULT_WINDOW);
        let disruption = if rng.bool() {
            freeze
        } else {
            Disruption::Drain
        };
        world.schedule(delay, Occurrence::Disruption(disruption));
    }
}

/// An outage of one of the callees, which lasts from half a second to two minutes.
fn random_outage(callees: &BTreeSet<AgentName>, rng: &mut Rng) -> Outage {
    use OutageKind::*;
    let kind = rng.pick([
        Down, Down, Redeploy, Gateway, Gateway, Hang, Busy, Paused, Drifted,
    ]);
    let agent = rng.choice(callees).cloned();
    // A plan that only waits calls nobody, but its task can be paused.
    let kind = if agent.is_some() { kind } else { Paused };
    // Half of the pauses are of the whole task.
    let is_of_one_agent = kind != Paused || rng.bool();
    Outage {
        agent: agent.filter(|_| is_of_one_agent),
        kind,
        from: rng.time_up_to(OUTAGE_WINDOW),
        length: Duration::from_millis(500 + rng.log_uniform(60) * 2000),
    }
}
