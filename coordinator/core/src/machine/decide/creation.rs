//! Creates a task.

use crate::machine::event::FORMAT;
use crate::machine::{Event, EventKind, PlanRef, Request, State, payload};
use crate::plan::{Pins, Program};
use muster_base::{AgentName, Caller, CallerAuth, Moment, PinId, TaskId};
use std::collections::BTreeMap;

/// The agents that a task may call, fixed when it starts.
pub struct TaskAgents {
    pub pins: BTreeMap<AgentName, PinId>,
    /// For each skill that a step names without an agent: the agents that offer it.
    offers: BTreeMap<String, Vec<AgentName>>,
}

impl TaskAgents {
    /// The agents among `pins` that the program may call. `pin_of` gives an agent's current pin.
    pub fn of(program: &Program, pins: &Pins, pin_of: impl Fn(&AgentName) -> PinId) -> Self {
        let called = program
            .agents(pins)
            .into_iter()
            .map(|name| (name.clone(), pin_of(&name)));
        Self {
            pins: called.collect(),
            offers: program.agents_by_skill(pins),
        }
    }
}

/// Returns a new task's state, and its first event, which that state already includes.
pub fn create(
    id: TaskId,
    program: &Program,
    agents: TaskAgents,
    (caller, caller_auth): (Caller, CallerAuth),
    mut request: Request,
    now: Moment,
) -> (State, Event) {
    let root = &program.root;
    let deadline = now + root.deadline;
    let deadline = request
        .deadline_cap
        .take()
        .unwrap_or(deadline)
        .min(deadline);
    let created = EventKind::TaskCreated {
        format: FORMAT,
        plan: PlanRef {
            name: root.name.clone(),
            digest: root.digest,
        },
        nested: program.nested_digests(),
        pins: agents.pins,
        offers: agents.offers,
        caller,
        caller_auth,
        deadline,
        redriven_by: request.redrivers().last().cloned(),
        streams: program.streams(),
        payload: payload::TaskCreated {
            request: Some(request.into()),
        },
    };
    let event = Event {
        at: now,
        kind: created,
    };
    let state = State::begin(id, &event).expect("this is a first event");
    (state, event)
}

/// The first state of a past task, had it been created under `program`. `past` is the first state
/// that it did have, under `past_program`. An error says why `program` refuses the request.
///
/// The task keeps the pins that it began with. `present` gives those that it did not have.
pub(crate) fn create_again(
    past: &State,
    past_program: &Program,
    program: &Program,
    present: &TaskAgents,
) -> Result<State, a2a_types::Error> {
    let mut request = past.request.admit_again(&program.root)?;
    request.complete_labels(&program.root, past.id, &past.caller)?;
    let was_capped = past.clock.own < past.created + past_program.root.deadline;
    request.deadline_cap = was_capped.then_some(past.clock.own);

    let mut agents = TaskAgents {
        pins: present.pins.clone(),
        offers: present.offers.clone(),
    };
    agents.pins.extend(past.pins.clone());
    agents.offers.extend(past.offers.clone());
    let caller = (past.caller.clone(), past.caller_auth.clone());
    let (_, mut created) = create(past.id, program, agents, caller, request, past.created);
    // The ids that agents are given depend on the format.
    if let EventKind::TaskCreated { format, .. } = &mut created.kind {
        *format = past.format;
    }
    Ok(State::begin(past.id, &created).expect("this is a first event"))
}
