//! A task as its driver holds it in memory, and how one is made from what the ledger stores.

use crate::registry::Catalogue;
use crate::runtime::follower::FoldedTask;
use crate::runtime::limits::caller_shares::CallerCharge;
use crate::runtime::{Follower, MemoryReservation, Runtime, RuntimeError};
use muster_core::machine::{Event, EventCodec, Input, State};
use muster_core::plan::{Plan, Program};
use muster_ledger::{AppendTarget, InboxEntryId};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A task's state, with what is waiting for its next decision and its next commit.
pub(crate) struct LoadedTask {
    pub state: State,
    /// It has seen all of the task's records so far, which it needs in order to write the next.
    pub codec: EventCodec,
    /// The memory that `state` takes.
    pub reservation: MemoryReservation,
    /// Counts the task against its caller's share until it is dropped.
    #[expect(dead_code, reason = "it is held only for its drop")]
    pub caller_charge: CallerCharge,
    pub program: Program,
    /// Where the next commit goes.
    pub target: AppendTarget,
    /// Events that are applied to `state`, but are not yet committed.
    pub events: Vec<Event>,
    /// What the next decision is given.
    pub inputs: Vec<Input>,
    /// The inbox entries that have become inputs. The next commit deletes them.
    pub consumed_entries: Vec<InboxEntryId>,
}

impl LoadedTask {
    /// Whether the ledger has the task as one that is not released, as of its last commit.
    pub(super) fn has_owner(&self) -> bool {
        matches!(&self.target, AppendTarget::After(position) if position.owner.is_some())
    }
}

impl Runtime {
    /// Makes a task ready for a driver, from a follower that has caught up. `inputs` are for the
    /// driver's first decision.
    pub(crate) async fn prepare_to_drive(
        self: &Arc<Self>,
        follower: Follower,
        inputs: Vec<Input>,
    ) -> Result<LoadedTask, RuntimeError> {
        let FoldedTask {
            state,
            codec,
            position,
            reservation,
        } = follower.into_folded();
        let program = match program_of(&state, &self.registry.catalogue()) {
            Ok(program) => program,
            // Another process may have stored a plan or a pin that this one has not read yet.
            Err(_) => {
                let (_, catalogue) = self.registry.refresh().await?;
                program_of(&state, &catalogue)?
            }
        };
        Ok(LoadedTask {
            caller_charge: CallerCharge::new(self, &state),
            state,
            codec,
            reservation,
            program,
            target: AppendTarget::After(position),
            events: Vec::new(),
            inputs,
            consumed_entries: Vec::new(),
        })
    }
}

/// Rebuilds a task's program from the plans that the task began with.
pub fn program_of(state: &State, catalogue: &Catalogue) -> Result<Program, RuntimeError> {
    // The first record is the one that names the plans.
    let damaged = |why| RuntimeError::Damaged {
        task: state.id,
        seq: 1,
        why,
    };
    let mut program = link_program(state, catalogue).map_err(damaged)?;
    catalogue.bind(&mut program);
    Ok(program)
}

fn link_program(state: &State, catalogue: &Catalogue) -> Result<Program, String> {
    if state.pins.values().any(|pin| catalogue.pin(*pin).is_none()) {
        return Err("its pins are not in the registry".into());
    }
    let stored_plan = |digest| {
        let document = catalogue.plan_by_digest(digest);
        document.ok_or("its plan is not in the registry")?.plan()
    };
    let root = match (stored_plan(state.plan.digest), &state.request.plan) {
        // A plan that came with the request need not be in the registry.
        (Err(_), Some(document)) => Arc::new(Plan::compile(Arc::clone(document))?),
        (stored, _) => stored?,
    };
    let mut nested = BTreeMap::new();
    for (name, digest) in state.nested.iter() {
        nested.insert(name.clone(), stored_plan(*digest)?);
    }
    Program::link(root, &nested).map_err(|problem| problem.message_with_help())
}
