//! Keeps connectors running for each of a task's attempts that has a duty, and for no other.

use super::{Mail, Runtime};
use crate::base::PinId;
use crate::connectors::{self, Errand, Witness};
use crate::machine::{AttemptId, Duty, Input, Observation, State};
use crate::plan::Plan;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub(super) struct Jobs(HashMap<AttemptId, Job>);

struct Job {
    duty: Duty,
    running: Vec<AbortOnDropHandle<()>>,
}

struct Reporter {
    runtime: Arc<Runtime>,
    pin: PinId,
    attempt: AttemptId,
    mail: mpsc::Sender<Mail>,
}

impl Witness for Reporter {
    async fn report(&self, seen: Vec<Observation>) {
        if matches!(seen.first(), Some(Observation::ContextRefused(_))) {
            // If this fails, the next attempt is refused too, and tries again.
            let _ = self.runtime.registry.stop_sending_contexts(self.pin).await;
        }
        if !seen.is_empty() {
            let inputs = seen.into_iter().map(|observation| Input::Seen(self.attempt, observation)).collect();
            let _ = self.mail.send(Mail::Inputs(inputs)).await;
        }
    }
}

impl Jobs {
    /// Brings one attempt's job in line with `state`, which must be committed.
    pub(super) fn reconcile(
        &mut self,
        id: AttemptId,
        state: &State,
        plan: &Plan,
        runtime: &Arc<Runtime>,
        mail: &mpsc::Sender<Mail>,
    ) {
        let (before, mut running) = self.0.remove(&id).map_or((None, Vec::new()), |job| (Some(job.duty), job.running));
        let Some(duty) = state.duty(id) else { return };
        let errand = match (&duty, &before) {
            (now, Some(before)) if now == before => None,
            // A send goes on to follow its task, and so does a stop.
            (Duty::Follow(_), Some(Duty::Send(_) | Duty::Stop(_))) => None,
            (Duty::Send(_), _) => state.outgoing(plan, id).map(|outgoing| Errand::Send(Box::new(outgoing))),
            (Duty::Listen | Duty::Seek, _) => Some(Errand::Seek(state.context_of(id))),
            (Duty::Follow(remote), _) => Some(Errand::Follow(remote.clone())),
            (Duty::Stop(remote), _) => Some(Errand::Stop(remote.clone())),
        };
        let pin_id = state.pins[&state.child(id.0).agent];
        if let Some((errand, pin)) =
            errand.and_then(|errand| Some((errand, Arc::clone(runtime.registry.catalogue().pin(pin_id)?))))
        {
            if duty != Duty::Listen {
                running.clear();
            }
            let reporter = Reporter { runtime: Arc::clone(runtime), pin: pin_id, attempt: id, mail: mail.clone() };
            let job = async move { connectors::run(&reporter.runtime.http, &pin, errand, &reporter).await };
            running.push(AbortOnDropHandle::new(tokio::spawn(job)));
        }
        self.0.insert(id, Job { duty, running });
    }
}
