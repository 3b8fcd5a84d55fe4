//! Keeps one connector running for each of a task's attempts that has a duty, and none for any other.

use super::{Mail, Runtime};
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
    is_stopping: bool,
    _running: AbortOnDropHandle<()>,
}

struct Reporter {
    attempt: AttemptId,
    mail: mpsc::Sender<Mail>,
}

impl Witness for Reporter {
    async fn report(&self, seen: Vec<Observation>) {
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
        runtime: &Runtime,
        mail: &mpsc::Sender<Mail>,
    ) {
        let errand = match (state.duty(id), self.0.get(&id)) {
            (None, _) => return drop(self.0.remove(&id)),
            (Some(Duty::Send), None) => state.outgoing(plan, id).map(|outgoing| Errand::Send(Box::new(outgoing))),
            (Some(Duty::Follow(remote)), None) => Some(Errand::Follow(remote)),
            (Some(Duty::Stop(remote)), job) if job.is_none_or(|job| !job.is_stopping) => Some(Errand::Stop(remote)),
            // A send goes on to follow its task, and so does a stop.
            _ => None,
        };
        let pin = |errand| {
            Some((errand, Arc::clone(runtime.registry.catalogue().pin(*state.pins.get(&state.child(id.0).agent)?)?)))
        };
        let Some((errand, pin)) = errand.and_then(pin) else { return };
        let is_stopping = matches!(errand, Errand::Stop(_));
        let (http, reporter) = (runtime.http.clone(), Reporter { attempt: id, mail: mail.clone() });
        let running = tokio::spawn(async move { connectors::run(&http, &pin, errand, &reporter).await });
        self.0.insert(id, Job { is_stopping, _running: AbortOnDropHandle::new(running) });
    }
}
