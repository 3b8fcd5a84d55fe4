//! One simulated task with all that surrounds it, and the loop that moves it through virtual time.

use super::agents::{AgentAction, RemoteWork};
use super::calls::{CallNo, ConnectorCall, SentCancel, SentMessage};
use super::director::{Crash, Director};
use super::drafts::NodeNo;
use super::driver::{OwnerNo, SimulatedOwner};
use super::outages::Outages;
use super::ownership::{Disruption, FrozenOwner};
use super::signals::SignalStore;
use crate::drafts::Drafts;
use crate::machine;
use crate::machine::{
    EncodedEvents, Event, EventCodec, Input, Observation, RedriveNews, Request, State, TaskAgents,
};
use crate::plan::test_file::{Outage, SentSignal};
use crate::plan::{Pins, Program};
use muster_base::{AgentName, Caller, CallerAuth, Moment, TaskId};
use std::collections::BTreeMap;
use std::time::Duration;

/// When a simulated task begins, unless its test says otherwise: 2030-01-01T00:00:00Z.
pub(super) const START_TIME: Moment = Moment(1_893_456_000_000);
/// Turns a simulation that would never end into a failure.
const MAX_ITERATIONS: usize = 50_000_000;

/// Something that is scheduled to happen. "Event" is kept for what the ledger records.
pub(super) enum Occurrence {
    Agent(AgentAction),
    /// A call's report reaches the owner that made the call.
    Report(CallNo, Observation),
    /// A person's command reaches the task's inbox.
    Command(Input),
    /// A signal reaches the store.
    Signal(SentSignal),
    /// The owner decides again with no new input, to ask again for an agent that had no room.
    RetryAdmission,
    /// This owner's commit has succeeded.
    Committed(OwnerNo),
    Crash(Crash),
    /// A node takes the task over, unless it has an owner that is at work.
    TakeOver,
    Disruption(Disruption),
    OutageBegins(Outage),
    OutageEnds(AgentName),
}

/// Orders occurrences by time, and those of one millisecond as they were scheduled.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ScheduleKey {
    due: Moment,
    sequence: usize,
}

pub(super) struct World<'a, D> {
    pub director: D,
    pub program: &'a Program,
    pub now: Moment,
    /// All that is still to happen.
    pub timeline: BTreeMap<ScheduleKey, Occurrence>,
    scheduled_count: usize,

    // The store.
    /// The events that are on disk.
    pub ledger: Vec<Event>,
    pub commit_count: usize,
    /// People's commands. They outlast a crash, because only the commit that answers a command
    /// takes it out.
    pub inbox: Vec<Input>,
    pub signal_store: SignalStore,

    // The coordinator's nodes.
    /// The owner's state, which is ahead of the ledger while a commit is under way.
    pub state: State,
    /// `None` between a crash or a freeze and the next takeover.
    pub owner: Option<SimulatedOwner>,
    pub frozen_owners: Vec<FrozenOwner>,
    pub latest_owner: OwnerNo,
    /// Every call that any owner has started, by [`CallNo`].
    pub calls: Vec<ConnectorCall>,
    /// The drafts in the memory of each node that has had the task, by [`NodeNo`].
    pub drafts_by_node: Vec<Drafts>,
    /// Set between a crash and the next takeover.
    pub node_of_crashed_owner: Option<NodeNo>,

    // The agents.
    /// All the work that any agent has begun, by `WorkNo`.
    pub remote_work: Vec<RemoteWork>,
    pub outages: Outages,

    // A record for the checks that follow the simulation.
    /// Every message that has left the coordinator, in order.
    pub sent: Vec<SentMessage>,
    /// Every cancel that has left the coordinator, by the call that made it.
    pub cancels: BTreeMap<CallNo, SentCancel>,
    /// Each time that a redrive has told its news, with how many events the ledger had then.
    pub told_news: Vec<(usize, RedriveNews)>,
    /// How many events the ledger had each time that a draining owner left.
    pub handovers: Vec<usize>,
    /// How many owners have woken from a freeze to find that another has committed since.
    pub fenced_count: usize,
}

/// The state that a new owner would have. Each event is written in the stored format and read back,
/// so that whatever the codec loses is lost here too.
pub(super) fn recover_state(id: TaskId, ledger: &[Event]) -> Result<State, String> {
    let mut writer = EventCodec::default();
    let mut reader = EventCodec::default();
    let mut round_trip = |event: &Event| {
        let EncodedEvents { body, payload } = writer.write(std::slice::from_ref(event));
        match reader.read(event.at, &body, payload.as_deref()) {
            Ok(mut events) => Ok(events.remove(0)),
            Err(error) => Err(error.to_string()),
        }
    };

    let (first, rest) = ledger.split_first().ok_or("the ledger is empty")?;
    let mut state = State::begin(id, &round_trip(first)?).map_err(|error| error.to_string())?;
    for event in rest {
        let event = round_trip(event)?;
        state.apply(&event).map_err(|error| error.to_string())?;
    }
    Ok(state)
}

impl<'a, D: Director> World<'a, D> {
    /// A world whose task the operator has started at [`START_TIME`].
    #[cfg(test)]
    pub(super) fn new(
        id: TaskId,
        program: &'a Program,
        pins: &Pins,
        request: Request,
        director: D,
    ) -> Self {
        let start = (Caller::Operator, START_TIME);
        Self::started_by(start, id, program, pins, request, director)
    }

    /// A world whose task has just been created, and has an owner that is about to decide.
    pub(super) fn started_by(
        (caller, now): (Caller, Moment),
        id: TaskId,
        program: &'a Program,
        pins: &Pins,
        request: Request,
        director: D,
    ) -> Self {
        let roster = TaskAgents::of(program, pins, |agent| director.first_pin(agent));
        let caller = (caller, CallerAuth::default());
        let (state, created) = machine::create(id, program, roster, caller, request, now);
        let owner = SimulatedOwner {
            must_decide: true,
            ..SimulatedOwner::default()
        };
        Self {
            director,
            program,
            now,
            timeline: BTreeMap::new(),
            scheduled_count: 0,
            ledger: vec![created],
            commit_count: 0,
            inbox: Vec::new(),
            signal_store: SignalStore::default(),
            state,
            latest_owner: owner.number,
            owner: Some(owner),
            frozen_owners: Vec::new(),
            calls: Vec::new(),
            drafts_by_node: vec![Drafts::default()],
            node_of_crashed_owner: None,
            remote_work: Vec::new(),
            outages: Outages::default(),
            sent: Vec::new(),
            cancels: BTreeMap::new(),
            told_news: Vec::new(),
            handovers: Vec::new(),
            fenced_count: 0,
        }
    }

    pub(super) fn schedule(&mut self, delay: Duration, occurrence: Occurrence) {
        self.scheduled_count += 1;
        let key = ScheduleKey {
            due: self.now + delay,
            sequence: self.scheduled_count,
        };
        self.timeline.insert(key, occurrence);
    }

    pub(super) fn schedule_command(&mut self, delay: Duration, input: Input) {
        self.schedule(delay, Occurrence::Command(input));
    }

    /// Runs until the task has settled.
    ///
    /// Whenever only the task's own timers are left, `may_stop_early` is asked whether to stop
    /// there. A plan's test uses that to see a task that waits for a person.
    pub(super) fn run(&mut self, may_stop_early: impl Fn(&State) -> bool) -> Result<(), String> {
        for _ in 0..MAX_ITERATIONS {
            if self.is_ready_to_hand_over() {
                self.hand_over();
                continue;
            }
            if self.idle_owner().is_some() {
                let has_only_timers = !self.must_decide_now() && self.timeline.is_empty();
                if self.state.settled || (has_only_timers && may_stop_early(&self.state)) {
                    return Ok(());
                }
            }
            self.advance()?;
            self.show_drafts();
        }
        Err(format!(
            "the task has not settled after {MAX_ITERATIONS} steps"
        ))
    }

    /// Moves the clock to the next decision or occurrence, and carries that out. If both are due at
    /// once the occurrence goes first, so that one decision sees all the inputs of a millisecond.
    fn advance(&mut self) -> Result<(), String> {
        let next_occurrence = self.timeline.keys().next().map(|key| key.due);
        if let Some(due) = self.next_decision_time()
            && next_occurrence.is_none_or(|next| due < next)
        {
            self.now = self.now.max(due);
            self.decide();
            return Ok(());
        }

        let Some((key, occurrence)) = self.timeline.pop_first() else {
            return Err("the task has not settled, and nothing is left to happen".into());
        };
        self.now = key.due;
        self.handle(occurrence)
    }

    fn handle(&mut self, occurrence: Occurrence) -> Result<(), String> {
        match occurrence {
            Occurrence::Agent(action) => self.run_agent_action(action)?,
            Occurrence::Report(call, observation) => self.deliver_report(call, observation),
            Occurrence::Command(input) => self.inbox.push(input),
            Occurrence::Signal(signal) => self.store_signal(signal),
            Occurrence::RetryAdmission => {
                if let Some(owner) = &mut self.owner {
                    owner.must_decide = true;
                }
            }
            Occurrence::Committed(owner) => self.finish_commit(owner),
            Occurrence::Crash(crash) => self.crash(crash),
            Occurrence::TakeOver => self.take_over_if_unowned()?,
            Occurrence::Disruption(disruption) => self.disrupt(disruption)?,
            Occurrence::OutageBegins(outage) => self.begin_outage(outage),
            Occurrence::OutageEnds(agent) => self.end_outage(&agent),
        }
        Ok(())
    }
}
