//! Keeps connectors running for each of a task's attempts that has a duty, and for no other.

use crate::connectors;
use crate::connectors::CallContext;
use crate::runtime::{Mail, Runtime, locked, now};
use a2a_types::TaskPushNotificationConfig;
use muster_base::{AgentName, PinId, TaskId};
use muster_core::machine::{AttemptId, Duty, Effect, Observation, State};
use muster_core::plan::Program;
use muster_ledger::OwnerId;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// An agent that takes longer than this to name a task may have waited for its end.
const EARLY: Duration = Duration::from_secs(5);

pub(crate) struct Jobs(HashMap<AttemptId, Job>, OwnerId);

struct Job {
    duty: Duty,
    running: Vec<AbortOnDropHandle<()>>,
    /// The latest connector's.
    reporter: Option<Arc<Reporter>>,
}

struct Reporter {
    runtime: Arc<Runtime>,
    agent: AgentName,
    pin: PinId,
    task: TaskId,
    attempt: AttemptId,
    owner: OwnerId,
    push: Notify,
    mail: mpsc::Sender<Mail>,
    due: Option<Instant>,
    began: Instant,
    is_wanted: AtomicBool,
    /// Its errand is a send, and nothing has come of that yet.
    is_unanswered: AtomicBool,
}

impl CallContext for Reporter {
    fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    async fn called_off(&self) {
        while self.is_wanted() {
            self.push.notified().await;
        }
    }

    fn may_send(&self) -> impl Future<Output = ()> {
        self.runtime.ledger.lease.wait_until_held_by(self.owner)
    }

    fn ids(&self) -> (TaskId, String) {
        (self.task, self.task.child(self.attempt.child.0))
    }

    fn due(&self) -> Option<Instant> {
        self.due
    }

    fn webhook(&self) -> Option<TaskPushNotificationConfig> {
        self.runtime
            .callbacks
            .get()
            .map(|callbacks| callbacks.webhook(self.task, self.attempt))
    }

    fn pushed(&self) -> impl Future<Output = ()> {
        self.push.notified()
    }

    async fn is_agent_down(&self, cause: &str) -> bool {
        self.runtime.check_agent(&self.agent, cause).await
    }

    async fn is_agent_down_or_hung(&self, cause: &str) -> bool {
        self.is_unanswered.store(false, Relaxed);
        let child = (self.task, self.attempt.child);
        self.runtime.tell_breaker(&self.agent, |breaker, now| {
            breaker.failed(child, cause, now)
        });
        self.is_agent_down(cause).await
    }

    fn has_agent_worked(&self) -> bool {
        self.runtime.has_worked(&self.agent)
    }

    fn note_open_task(&self) {
        if self.began.elapsed() < EARLY {
            self.runtime.note_early_naming(self.pin);
        }
    }

    fn names_tasks_early(&self) -> bool {
        self.runtime
            .registry
            .catalogue()
            .names_tasks_early(self.pin)
    }

    async fn report(&self, seen: Vec<Observation>) {
        let Some(first) = seen.first() else { return };
        // A send that was called off before it left says nothing of the agent.
        let was_called_off = !self.is_wanted()
            && matches!(
                first,
                Observation::NotStarted { .. } | Observation::InDoubt(_)
            );
        if self.is_unanswered.swap(false, Relaxed) && !was_called_off {
            self.runtime
                .note_send(&self.agent, (self.task, self.attempt.child), first);
        }
        let _ = self.mail.send(Mail::Seen((self.attempt, seen))).await;
    }
}

impl Runtime {
    /// It is recorded once, and holds up no child.
    fn note_early_naming(self: &Arc<Self>, pin: PinId) {
        if !self.registry.catalogue().names_tasks_early(pin)
            && locked(&self.early_namers).insert(pin)
        {
            let runtime = Arc::clone(self);
            self.helpers.spawn(async move {
                // If this fails, the next send tries again.
                let _ = runtime.registry.note_early_naming(pin).await;
                locked(&runtime.early_namers).remove(&pin);
            });
        }
    }
}

impl Jobs {
    pub(crate) fn new(owner: OwnerId) -> Self {
        Self(HashMap::new(), owner)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn prompt(&self, id: AttemptId) {
        self.0
            .get(&id)
            .and_then(|job| job.reporter.as_ref())
            .inspect(|reporter| reporter.push.notify_one());
    }

    /// Brings these attempts' jobs in line with `state`, which must be committed.
    pub(crate) fn reconcile(
        &mut self,
        attempts: Vec<AttemptId>,
        state: &State,
        program: &Program,
        runtime: &Arc<Runtime>,
        mail: &mpsc::Sender<Mail>,
    ) {
        attempts
            .into_iter()
            .for_each(|id| self.reconcile_one(id, state, program, runtime, mail));
    }

    fn reconcile_one(
        &mut self,
        id: AttemptId,
        state: &State,
        program: &Program,
        runtime: &Arc<Runtime>,
        mail: &mpsc::Sender<Mail>,
    ) {
        let old = self
            .0
            .remove(&id)
            .map(|job| (Some(job.duty), job.running, job.reporter));
        let ((before, mut running, mut latest), Some(duty)) =
            (old.unwrap_or_default(), state.duty(id))
        else {
            return;
        };
        if let Some(reporter) = latest.as_ref().filter(|_| duty == Duty::Listen) {
            reporter.is_wanted.store(false, Relaxed);
            reporter.push.notify_one();
        }
        let agent = &state.child(id.child).agent;
        let pin_id = state.pin_of(id);
        let (_, call) = state.work_of(program, id.child);
        if before.as_ref() != Some(&duty)
            && let Some(way) = runtime.lanes.way(&runtime.registry.catalogue(), state, id)
            && let Some(errand) = state.errand(
                program,
                id,
                before.as_ref(),
                way.recipient(call.skill.as_deref()),
            )
        {
            if duty != Duty::Listen {
                running.clear();
            }
            let reporter = Arc::new(Reporter {
                runtime: Arc::clone(runtime),
                agent: agent.clone(),
                pin: pin_id,
                task: state.id,
                attempt: id,
                owner: self.1,
                push: Notify::new(),
                mail: mail.clone(),
                due: state
                    .attempt(id)
                    .and_then(|attempt| attempt.timer())
                    .map(|time| Instant::now() + time.since(now())),
                began: Instant::now(),
                is_wanted: true.into(),
                is_unanswered: matches!(errand, Effect::Send(_)).into(),
            });
            latest = Some(Arc::clone(&reporter));
            let errand = Box::new(errand);
            let job = async move { connectors::run(&way, errand, &*reporter).await };
            running.push(AbortOnDropHandle::new(tokio::spawn(job)));
        }
        self.0.insert(
            id,
            Job {
                duty,
                running,
                reporter: latest,
            },
        );
    }
}
