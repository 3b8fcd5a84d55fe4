//! Admits a new task or refuses it, and gives it its first driver.

use super::driver::loaded_task::LoadedTask;
use super::driver::{self, DriverStart};
use super::limits::caller_shares::CallerCharge;
use super::{Runtime, RuntimeError, now};
use crate::registry::RegisteredAgent;
use muster_base::{AgentName, Caller, CallerAuth, PinId, TaskId};
use muster_core::machine::{self, EventCodec, Request, TaskAgents};
use muster_core::plan::Program;
use muster_ledger::{AppendTarget, Dedupe, LedgerError, TaskMetadata, Webhook};
use std::sync::Arc;
use tokio::sync::{SemaphorePermit, oneshot};

/// How many new tasks may wait for their first commit.
pub(super) const MAX_STARTING_TASKS: usize = 1000;

/// All that [`Runtime::start`] needs to create a task.
pub struct TaskSpec {
    pub program: Program,
    pub roster: TaskAgents,
    pub caller: Caller,
    pub caller_auth: CallerAuth,
    pub request: Request,
    pub dedupe: Option<Dedupe>,
    /// The webhook that came with the request. It is stored in the task's first commit.
    pub webhook: Option<Box<Webhook>>,
}

impl Runtime {
    /// Creates a task, and returns once its first commit is on disk. The task goes on even if this
    /// future is dropped.
    pub async fn start(self: &Arc<Self>, mut spec: TaskSpec) -> Result<TaskId, RuntimeError> {
        let _starting = match self.admit_task(&spec) {
            Ok(permit) => permit,
            Err(refusal) => {
                self.telemetry.metrics.tasks_refused.inc();
                return Err(refusal);
            }
        };
        let id = TaskId(uuid::Uuid::now_v7());
        self.complete_labels(id, &mut spec).await?;
        let task = Box::new(self.create_task(id, spec));
        let (first_commit, committed) = oneshot::channel();
        driver::spawn(self, id, DriverStart::Loaded(task, first_commit));

        let Ok(commit_result) = self.ledger.lease.unless_lost(committed).await? else {
            // A driver exits without answering only if the node's tenure ends. Its commit may have
            // gone through before that.
            let why = "this node lost its lease while it recorded the task";
            return Err(LedgerError::Store(why.into()).into());
        };
        commit_result?;
        Ok(id)
    }

    /// Checks that the process can take the task on, and counts it among the starting tasks for as
    /// long as the result is kept.
    fn admit_task(&self, spec: &TaskSpec) -> Result<SemaphorePermit<'_>, RuntimeError> {
        if self.is_draining() {
            return Err(RuntimeError::Draining);
        }
        if let Err(lost) = self.ledger.lease.check() {
            return Err(RuntimeError::Busy(lost.to_string()));
        }
        self.check_caller_share(&spec.caller)?;
        if let Some(agent) = self.first_overloaded_agent(spec.roster.pins.iter())
            && !self.has_few_tasks(&spec.caller)
        {
            let why = format!("too many wait to be sent to `{agent}`");
            return Err(RuntimeError::Busy(why));
        }
        let permit = self.concurrency.starting_tasks.try_acquire();
        permit.map_err(|_| RuntimeError::Busy("too many wait for the disk".into()))
    }

    /// Whether the agent's canary can take a new task now: it has not drifted, and is not down. If
    /// a draw chose it, it must also have room.
    pub fn canary_takes_work(
        &self,
        name: &AgentName,
        agent: &RegisteredAgent,
        is_drawn: bool,
    ) -> bool {
        let Some(canary) = agent.as_canary() else {
            return false;
        };
        canary.drift.is_none()
            && !self.is_version_down(name, canary.pin_id)
            && (!is_drawn
                || self
                    .first_overloaded_agent(std::iter::once((name, &canary.pin_id)))
                    .is_none())
    }

    /// Whether a task could have the `new` agents in place of the `old`, and not be refused because
    /// too many wait for one of those that it gains.
    pub fn has_room_for(&self, old: &TaskAgents, new: &TaskAgents) -> bool {
        let pins = new.pins.iter();
        let gained = pins.filter(|(name, _)| !old.pins.contains_key(*name));
        self.first_overloaded_agent(gained).is_none()
    }

    /// The first of these agents for which too many wait, at the destination of its pin.
    fn first_overloaded_agent<'a>(
        &self,
        pins: impl Iterator<Item = (&'a AgentName, &'a PinId)>,
    ) -> Option<AgentName> {
        let catalogue = self.registry.catalogue();
        let destinations = pins.map(|(agent, pin)| catalogue.destination(agent, *pin));
        let overloaded = self.limiters.first_overloaded(destinations)?;
        Some(overloaded.agent)
    }

    async fn complete_labels(&self, id: TaskId, spec: &mut TaskSpec) -> Result<(), RuntimeError> {
        let plan = &spec.program.root;
        let may_take_long = !plan.labels.is_empty() && spec.program.has_costly_expressions();
        let mut complete = || spec.request.complete_labels(plan, id, &spec.caller);
        let completed = if may_take_long {
            self.run_blocking(complete).await
        } else {
            complete()
        };
        completed.map_err(|refusal| RuntimeError::BadLabels(refusal.into()))
    }

    /// Builds the task in memory, with its first event still to be committed.
    fn create_task(self: &Arc<Self>, id: TaskId, mut spec: TaskSpec) -> LoadedTask {
        if let Some(tracer) = &self.telemetry.tracer {
            spec.request.trace = tracer.sample(id, spec.request.trace.take());
        }
        let context_id = spec.request.message.context_id.as_ref();
        let metadata = TaskMetadata {
            caller: spec.caller.as_str().to_owned(),
            plan: spec.program.root.name.to_string(),
            context: context_id.map(ToString::to_string),
            dedupe: spec.dedupe,
            labels: spec.request.labels.clone(),
        };
        let (state, first_event) = machine::create(
            id,
            &spec.program,
            spec.roster,
            (spec.caller, spec.caller_auth),
            spec.request,
            now(),
        );
        LoadedTask {
            caller_charge: CallerCharge::new(self, &state),
            reservation: self.memory.states.force_reserve(state.memory().footprint()),
            state,
            codec: EventCodec::default(),
            program: spec.program,
            target: AppendTarget::New {
                chain: id.into(),
                metadata,
                webhook: spec.webhook,
            },
            events: vec![first_event],
            inputs: Vec::new(),
            consumed_entries: Vec::new(),
        }
    }
}
