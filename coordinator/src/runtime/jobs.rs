//! Keeps connectors running for each of a task's attempts that has a duty, and for no other.

use super::{Mail, Runtime, now};
use crate::base::{AgentName, PinId, TaskId};
use crate::connectors::{self, Witness};
use crate::ledger::OwnerId;
use crate::machine::{AttemptId, Duty, Errand, Observation, State};
use crate::plan::Program;
use a2a_types::TaskPushNotificationConfig;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub(super) struct Jobs(HashMap<AttemptId, Job>, OwnerId);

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
    is_wanted: AtomicBool,
    /// This is a first message that goes without a context, because one with was refused.
    tries_no_context: bool,
}

impl Witness for Reporter {
    fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    async fn called_off(&self) {
        while self.is_wanted() {
            self.push.notified().await;
        }
    }

    fn may_send(&self) -> impl Future<Output = ()> {
        self.runtime.ledger.lease.in_force_for(self.owner)
    }

    fn ids(&self) -> (TaskId, String) {
        (self.task, self.task.child(self.attempt.0.0))
    }

    fn due(&self) -> Option<Instant> {
        self.due
    }

    fn webhook(&self) -> Option<TaskPushNotificationConfig> {
        self.runtime.callbacks.get().map(|callbacks| callbacks.webhook(self.task, self.attempt))
    }

    fn pushed(&self) -> impl Future<Output = ()> {
        self.push.notified()
    }
    async fn report(&self, seen: Vec<Observation>) {
        // The refusal may only have quoted the request. That this one is taken shows that the context was the cause.
        if self.tries_no_context
            && matches!(seen.first(), Some(Observation::Acknowledged(_) | Observation::Finished(..)))
        {
            // If this fails, the next attempt is refused too, and tries again.
            let _ = Box::pin(self.runtime.registry.stop_sending_contexts(self.pin)).await;
        }
        if let Some(first) = seen.first() {
            // A send that was called off before it left says nothing of the agent.
            if self.is_wanted() || !matches!(first, Observation::NotStarted { busy_for: None, .. }) {
                self.runtime.note_health(&self.agent, first);
            }
            let _ = self.mail.send(Mail::Seen(Box::new((self.attempt, seen)))).await;
        }
    }
}

impl Jobs {
    pub(super) fn new(owner: OwnerId) -> Self {
        Self(HashMap::new(), owner)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn prompt(&self, id: AttemptId) {
        self.0.get(&id).and_then(|job| job.reporter.as_ref()).inspect(|reporter| reporter.push.notify_one());
    }

    /// Brings these attempts' jobs in line with `state`, which must be committed.
    pub(super) fn reconcile(
        &mut self,
        attempts: Vec<AttemptId>,
        state: &State,
        program: &Program,
        runtime: &Arc<Runtime>,
        mail: &mpsc::Sender<Mail>,
    ) {
        let before = self.len();
        attempts.into_iter().for_each(|id| self.reconcile_one(id, state, program, runtime, mail));
        // Tokio runs the task that was spawned last ahead of its whole queue. A child that left so far ahead of the
        // others would answer alone, and take a commit of its own.
        if self.len() > before + 1 {
            tokio::spawn(async {});
        }
    }

    fn reconcile_one(
        &mut self,
        id: AttemptId,
        state: &State,
        program: &Program,
        runtime: &Arc<Runtime>,
        mail: &mpsc::Sender<Mail>,
    ) {
        let old = self.0.remove(&id).map(|job| (Some(job.duty), job.running, job.reporter));
        let ((before, mut running, mut latest), Some(duty)) = (old.unwrap_or_default(), state.duty(id)) else { return };
        if let Some(reporter) = latest.as_ref().filter(|_| duty == Duty::Listen) {
            reporter.is_wanted.store(false, Relaxed);
            reporter.push.notify_one();
        }
        let (errand, agent) = (state.errand(program, id, before.as_ref()), &state.child(id.0).agent);
        let pin_id = state.pin_of(id);
        if let Some(errand) = errand
            && let Some(way) = runtime.lanes.way(&runtime.registry.catalogue(), state, id)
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
                is_wanted: true.into(),
                tries_no_context: matches!(&errand, Errand::Send(out) if out.trail.is_none() && out.message.task_id.is_none())
                    && !runtime.registry.catalogue().manner(pin_id).bare,
            });
            latest = Some(Arc::clone(&reporter));
            let errand = Box::new(errand);
            let job = async move { connectors::run(&way, errand, &*reporter).await };
            running.reserve_exact(1);
            running.push(AbortOnDropHandle::new(tokio::spawn(job)));
        }
        self.0.insert(id, Job { duty, running, reporter: latest });
    }
}
