//! One task's side of the [limiters](super::limiter): the permits that its attempts hold, and the
//! wait queues that it is in.
//!
//! The machine knows nothing of limiters. Before it decides to send, it asks a callback whether it
//! may, and [`TaskPermits`] answers. The machine never gives a permit back either. Instead, after
//! each commit, `TaskPermits` reads from the state what the task really holds, and corrects the
//! limiters by the difference. So no path through the machine can leak a permit.
//!
//! # Who calls what
//!
//! The task's driver owns it, and calls:
//!
//! 1. [`TaskPermits::recount`] when it has loaded the task, to count the work already under way.
//! 2. [`TaskPermits::take_agent_changes`] before each decision.
//! 3. [`TaskPermits::admit`] during a decision, for each message that the machine wants to send.
//! 4. [`TaskPermits::reconcile`] after each commit.
//! 5. [`TaskPermits::wait_for_change`] while it waits. When that returns, it decides again.
//!
//! When the driver exits, the drop gives everything back.
//!
//! # What must hold
//!
//! - A limiter's load is the sum of all tasks' [`TaskLoad::counted`], and of its reserved permits.
//! - A permit is taken before the commit that starts its attempt, and is given back after the
//!   commit which shows that the agent is no longer at work on it. So once a task has been counted,
//!   a limiter may count too much for it for a moment, but never too little.
//! - A task that cannot send must leave the wait queue. Otherwise a permit would be reserved for
//!   it, and never be used.

use super::breaker::ChildKey;
use super::limiter::{AcquireOutcome, AgentLoad};
use crate::registry::Catalogue;
use crate::runtime::{Runtime, locked};
use muster_base::{AgentName, TaskId};
use muster_core::machine::{
    Admission, AdmissionPurpose, AdmissionRequest, AgentWait, AttemptId, ChildNo, State, WaitCause,
};
use muster_core::plan::Program;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use tokio::sync::Notify;

pub(crate) struct TaskPermits {
    runtime: Arc<Runtime>,
    task: TaskId,
    /// The attempts that hold a permit, as of the last reconcile.
    holders: HashMap<AttemptId, AgentLoad>,
    loads: BTreeMap<AgentName, TaskLoad>,
    /// The agents at which the task may be in the wait queue, or have a permit reserved.
    joined_queues: BTreeSet<AgentName>,
    /// A limiter notifies this when it has reserved a permit for the task.
    waker: Arc<Notify>,
    /// The task was told to wait because of [uncounted work](super::agent_limiters::UncountedWork).
    waits_for_uncounted_work: bool,
    /// Set if the task was told to wait. Under later versions the answer may be different.
    told_to_wait_at: Option<AgentVersions>,
    /// Whether the runtime's table of agent waits has an entry for the task.
    has_published_waits: bool,
}

/// One task's load on one agent.
#[derive(Default)]
struct TaskLoad {
    /// What the agent's limiter counts for the task.
    counted: AgentLoad,
    /// What the task's committed state shows.
    actual: AgentLoad,
}

/// Two counters, one of which goes up whenever anything changes about any agent.
#[derive(Clone, Copy, Default, PartialEq)]
struct AgentVersions {
    /// For changes in the registry, such as a pause or a new pin.
    catalogue: u32,
    /// For agents that go down or come back.
    outages: u64,
}

/// Asking for permits.
impl TaskPermits {
    pub(crate) fn new(runtime: &Arc<Runtime>, task: TaskId) -> Self {
        Self {
            runtime: Arc::clone(runtime),
            task,
            holders: HashMap::new(),
            loads: BTreeMap::new(),
            joined_queues: BTreeSet::new(),
            waker: Arc::default(),
            waits_for_uncounted_work: false,
            told_to_wait_at: None,
            has_published_waits: false,
        }
    }

    /// Answers the machine's question whether a message may go now. If it may, and the question is
    /// about a real send, a permit has been taken for it.
    ///
    /// The machine also calls this when a send has timed out with no answer. That takes no permit,
    /// and is reported to the agent's breaker.
    pub(crate) fn admit(
        &mut self,
        catalogue: &Catalogue,
        program: &Program,
        request: AdmissionRequest<'_>,
    ) -> Admission {
        // This is read first, so that a change while the answer is being worked out is not missed.
        let versions = self.agent_versions(catalogue);
        let admission = self.answer(catalogue, program, request);
        if matches!(admission, Admission::Wait | Admission::Held(..)) {
            self.told_to_wait_at.get_or_insert(versions);
        }
        admission
    }

    fn answer(
        &mut self,
        catalogue: &Catalogue,
        program: &Program,
        request: AdmissionRequest<'_>,
    ) -> Admission {
        if let AdmissionPurpose::TimedOut(child) = request.purpose {
            self.report_timeout(catalogue, request, child);
            return self.preview(catalogue, request);
        }
        // The registry has the first word. The agent may be paused, or the caller's key revoked.
        if let Some(refusal) = catalogue.check_send(program, request) {
            if matches!(refusal, Admission::Held(..)) {
                self.join_backlog(request);
            }
            return refusal;
        }
        if request.purpose == AdmissionPurpose::Preview {
            return self.preview(catalogue, request);
        }
        if request.purpose == AdmissionPurpose::Attempt && self.has_too_much_outgoing(request.state)
        {
            self.leave_queue(request.agent);
            return Admission::Wait;
        }
        self.acquire(catalogue, request)
    }

    /// Tells the breaker of a send that has timed out with no answer.
    fn report_timeout(&self, catalogue: &Catalogue, request: AdmissionRequest<'_>, child: ChildNo) {
        // A time-out at an endpoint that has been replaced says nothing about the new one.
        let agent = catalogue.agents.get(request.agent);
        let is_current_pin = agent.is_some_and(|agent| agent.pin_id == request.pin);
        if is_current_pin {
            let task = self.task;
            self.runtime.update_breaker(request.agent, |breaker, now| {
                breaker.send_timed_out(ChildKey { task, child }, now);
            });
        }
    }

    /// Says only whether the agent is up. It takes no permit, and joins no queue.
    fn preview(&self, catalogue: &Catalogue, request: AdmissionRequest<'_>) -> Admission {
        match self.runtime.limiters.outage_cause(request.agent) {
            Some(cause) => held_for_outage(request.agent, &cause),
            None => Admission::Go(catalogue.capabilities(request.pin)),
        }
    }

    /// The agent is paused or has drifted, so the task's work for it builds up outside the queue.
    fn join_backlog(&mut self, request: AdmissionRequest<'_>) {
        let agent = request.agent;
        self.runtime
            .with_limiter(agent, |limiter, _| limiter.has_backlog = true);
        // A reply is sent all the same, so a task that has one waiting stays in the queue.
        if request.state.queues().first_reply_at(agent).is_none() {
            self.leave_queue(agent);
        }
    }

    /// Each child gets its own copy of a message, so a large one goes to a few children at a time.
    /// The next may go when an open send has been answered.
    fn has_too_much_outgoing(&self, state: &State) -> bool {
        state.memory().outgoing_bytes() > self.runtime.memory.max_outgoing_bytes()
            && state.duties().open_sends().next().is_some()
    }

    /// Takes a permit from the agent's limiter, or joins its wait queue.
    fn acquire(&mut self, catalogue: &Catalogue, request: AdmissionRequest<'_>) -> Admission {
        let agent = request.agent;
        let pace = &catalogue.agents[agent].pace;
        if pace.max_concurrent.is_some() && self.runtime.limiters.has_uncounted_work() {
            self.waits_for_uncounted_work = true;
            return match self.runtime.limiters.outage_cause(agent) {
                Some(cause) => held_for_outage(agent, &cause),
                None => Admission::Wait,
            };
        }

        let outcome = self.runtime.with_limiter(agent, |limiter, now| {
            limiter.set_pace(pace);
            limiter.max_open_sends = self.runtime.capacity.calls;
            // Any other message gets this far only if the agent is neither paused nor drifted.
            if request.purpose != AdmissionPurpose::Reply {
                limiter.release_backlog(now);
            }
            limiter.try_acquire(self.task, &self.waker, now)
        });

        // The entry is needed without a permit too, to report how many children are queued.
        let load = self.loads.entry(agent.clone()).or_default();
        match outcome {
            AcquireOutcome::Granted => {
                load.counted.add(AgentLoad::NEW_PERMIT);
                Admission::Go(catalogue.capabilities(request.pin))
            }
            AcquireOutcome::Queued => {
                self.joined_queues.insert(agent.clone());
                Admission::Wait
            }
            AcquireOutcome::AgentDown(cause) => {
                self.joined_queues.insert(agent.clone());
                held_for_outage(agent, &cause)
            }
        }
    }

    fn leave_queue(&mut self, agent: &AgentName) {
        let had_joined = self.joined_queues.remove(agent);
        if had_joined {
            self.runtime
                .with_limiter(agent, |limiter, _| limiter.leave_queue(self.task));
        }
    }
}

/// Waiting to ask again.
impl TaskPermits {
    /// Waits until [`Self::admit`] may answer differently than it last did. If the task has not
    /// been told to wait, that is for ever.
    pub(crate) async fn wait_for_change(&mut self) {
        let registry = &self.runtime.registry;
        let limiters = &self.runtime.limiters;
        let was_told_to_wait = self.told_to_wait_at.is_some();
        let seen = self.told_to_wait_at.unwrap_or_default();
        tokio::select! {
            () = self.waker.notified() => {}
            () = registry.wait_for_version_after(seen.catalogue), if was_told_to_wait => {}
            () = limiters.wait_for_outage_version_after(seen.outages), if was_told_to_wait => {}
            () = limiters.wait_until_all_work_is_counted(), if self.waits_for_uncounted_work => {
                self.waits_for_uncounted_work = false;
            }
        }
    }

    /// Returns whether any agent has changed since the task was told to wait. Each change is
    /// reported once.
    pub(crate) fn take_agent_changes(&mut self, catalogue: &Catalogue) -> bool {
        let has_changed = self
            .told_to_wait_at
            .is_some_and(|seen| seen != self.agent_versions(catalogue));
        if has_changed {
            self.told_to_wait_at = None;
        }
        has_changed
    }

    fn agent_versions(&self, catalogue: &Catalogue) -> AgentVersions {
        AgentVersions {
            catalogue: catalogue.version(),
            outages: self.runtime.limiters.outage_version(),
        }
    }
}

/// Keeping the limiters in line with the task's state.
impl TaskPermits {
    /// For a state that has just been folded, in which any attempt may have changed.
    pub(crate) fn recount(&mut self, state: &State) {
        let old_holders = self.holders.keys().copied();
        let all_attempts: Vec<_> = old_holders.chain(state.open_attempts()).collect();
        self.reconcile(state, &all_attempts);
        self.inherit_outages(state);
    }

    /// Tells the breakers of the outages that the task's last owner recorded.
    fn inherit_outages(&self, state: &State) {
        for (agent, hold) in state.holds.iter() {
            if hold.cause == WaitCause::Down && state.queues().len_at(agent) > 0 {
                let cause = outage_cause_in(&hold.why);
                self.runtime
                    .update_breaker(agent, |breaker, now| breaker.inherit_outage(cause, now));
            }
        }
    }

    /// For a committed state in which only the `changed` attempts differ from the last call.
    pub(crate) fn reconcile(&mut self, state: &State, changed: &[AttemptId]) {
        for &attempt in changed {
            self.recount_attempt(state, attempt);
        }
        for (agent, load) in &mut self.loads {
            load.actual.queued = state.queues().len_at(agent) as i32;
        }
        self.leave_queues_where(|agent| !state.queues().wants_permit_at(agent));
        self.correct_limiters();
        self.publish_waits(state.queues().agent_waits());
    }

    /// Updates the attempt's part of [`TaskLoad::actual`].
    fn recount_attempt(&mut self, state: &State, id: AttemptId) {
        let holder = state.attempt(id).filter(|attempt| attempt.needs_permit());
        let new = holder.map(|attempt| AgentLoad {
            permits: 1,
            open_sends: i32::from(attempt.is_sending()),
            queued: 0,
        });
        let old = match new {
            Some(load) => self.holders.insert(id, load),
            None => self.holders.remove(&id),
        };
        if old != new {
            let agent = &state.child(id.child).agent;
            let load = self.loads.entry(agent.clone()).or_default();
            load.actual
                .replace_part(old.unwrap_or_default(), new.unwrap_or_default());
        }
    }

    fn leave_queues_where(&mut self, should_leave: impl Fn(&AgentName) -> bool) {
        for agent in self.joined_queues.extract_if(.., should_leave) {
            self.runtime
                .with_limiter(&agent, |limiter, _| limiter.leave_queue(self.task));
        }
    }

    /// Has each limiter count what the task actually holds.
    fn correct_limiters(&mut self) {
        for (agent, load) in &mut self.loads {
            if load.counted != load.actual {
                self.runtime.with_limiter(agent, |limiter, _| {
                    limiter.replace_load(load.counted, load.actual);
                });
                load.counted = load.actual;
            }
        }
    }

    /// Shows operators which agents hold the task up. Most tasks never take the lock for this.
    fn publish_waits(&mut self, waits: Vec<AgentWait>) {
        let waits_by_task = &self.runtime.tasks.agent_waits;
        let has_waits = !waits.is_empty();
        if has_waits {
            locked(waits_by_task).insert(self.task, waits);
        } else if self.has_published_waits {
            locked(waits_by_task).remove(&self.task);
        }
        self.has_published_waits = has_waits;
    }
}

impl Drop for TaskPermits {
    fn drop(&mut self) {
        for (agent, load) in &mut self.loads {
            let held = std::mem::take(&mut load.actual);
            // In a drain, the work goes on at the agent, and the task's next owner will count it.
            if held.permits > 0 && self.runtime.is_draining() {
                self.runtime
                    .with_limiter(agent, |limiter, now| limiter.hand_over(held, now));
            }
        }
        self.leave_queues_where(|_| true);
        self.correct_limiters();
        self.publish_waits(Vec::new());
    }
}

fn held_for_outage(agent: &AgentName, cause: &str) -> Admission {
    let why = format!("the agent `{agent}` is down: {cause}");
    Admission::Held(WaitCause::Down, why)
}

/// Takes the cause back out of the text of [`held_for_outage`], which is all that a hold stores.
fn outage_cause_in(why: &str) -> &str {
    why.split_once(": ").map_or(why, |(_, cause)| cause)
}
