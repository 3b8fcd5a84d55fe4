//! Posts each task's updates to its callers' webhooks: in order, at least once, and across restarts.

use super::task::Parts;
use super::updates::Updates;
use crate::service::{IdentityOps, Outbox, TaskStateOps, WebhookBackoff};
use a2a_server::{Event, Webhooks};
use a2a_types::{
    Error, ErrorKind, Method, ProtocolVersion, TaskPushNotificationConfig, Translation,
};
use muster_base::{Caller, CallerAuth, Moment, TaskId, to_json};
use muster_engine::runtime::RuntimeError;
use muster_ledger::{DeliveryOutcome, DueWebhook, Webhook, WebhookKey, WebhookProgress};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

const MAX_AT_ONCE: usize = 256;
const BUSY_POLL: Duration = Duration::from_millis(20);
const IDLE_POLL: Duration = Duration::from_millis(200);
/// After this, a webhook with more to take goes behind the others that are due.
const LONGEST_TURN: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(5);
const BATCH_BYTES: usize = 256 << 10;
const BACKOFF: WebhookBackoff = WebhookBackoff {
    first: Duration::from_millis(250),
    longest: Duration::from_secs(3600),
};
/// They take about a day.
const MAX_FAILURES: u32 = 38;

#[derive(Serialize, Deserialize)]
struct Address {
    config: TaskPushNotificationConfig,
    version: ProtocolVersion,
}

/// A webhook that has been admitted, as the ledger keeps it.
pub(super) fn row(
    identity: IdentityOps<'_>,
    config: &TaskPushNotificationConfig,
    version: ProtocolVersion,
    first: u64,
) -> Result<Webhook, Error> {
    let config = TaskPushNotificationConfig {
        task_id: None,
        ..config.clone()
    };
    let (id, shown) = (
        config.id.clone().unwrap_or_default(),
        to_json(&config.without_secrets()),
    );
    let secret = identity.encrypt(to_json(&Address { config, version }));
    Ok(Webhook {
        id,
        public_view: shown,
        secret: secret.map_err(|why| Error::new(ErrorKind::Internal, why.message))?,
        first_event: first,
    })
}

fn now() -> Moment {
    jiff::Timestamp::now().into()
}

/// Runs until it is dropped. What is cut short then is sent again by the next server.
pub async fn deliver(outbox: Outbox, sender: Webhooks) {
    let mut turns = Turns {
        outbox: outbox.clone(),
        sender,
        running: HashMap::new(),
    };
    let mut last_search = Instant::now();
    loop {
        turns.running.retain(|_, (_, turn)| !turn.is_finished());
        let greedy = turns.start_due(&[]).await;
        // Their webhooks may hide all others. Reading past them takes longer, so it is done less often.
        if !greedy.is_empty() && last_search.elapsed() >= IDLE_POLL {
            turns.start_due(&greedy).await;
            last_search = Instant::now();
        }
        if turns.running.is_empty() {
            outbox.wait_for_due(IDLE_POLL).await;
        } else {
            sleep(BUSY_POLL).await;
        }
    }
}

struct Turns {
    outbox: Outbox,
    sender: Webhooks,
    /// With the caller whose webhook each is.
    running: HashMap<WebhookKey, (String, AbortOnDropHandle<()>)>,
}

impl Turns {
    /// A caller has no more turns at once than it leaves free. Gives the callers that have as many as they may.
    async fn start_due(&mut self, except: &[String]) -> Vec<String> {
        // A store that fails is reported by those who write to it.
        let due = self
            .outbox
            .due(now(), MAX_AT_ONCE, except)
            .await
            .unwrap_or_default();
        let mut counts = HashMap::<String, usize>::new();
        self.running
            .values()
            .for_each(|(caller, _)| *counts.entry(caller.clone()).or_default() += 1);
        for DueWebhook { key, caller } in due {
            let own = counts.entry(caller.clone()).or_default();
            if *own < MAX_AT_ONCE - self.running.len() && !self.running.contains_key(&key) {
                *own += 1;
                let turn = Turn {
                    outbox: self.outbox.clone(),
                    sender: self.sender.clone(),
                    key,
                };
                self.running.insert(
                    key,
                    (caller, AbortOnDropHandle::new(tokio::spawn(turn.run()))),
                );
            }
        }
        let free = MAX_AT_ONCE - self.running.len();
        counts
            .into_iter()
            .filter(|(_, own)| *own >= free)
            .map(|(caller, _)| caller)
            .collect()
    }
}

struct Turn {
    outbox: Outbox,
    sender: Webhooks,
    key: WebhookKey,
}

impl Turn {
    async fn run(self) {
        let outbox = &self.outbox;
        let Ok(Some(mut delivery)) = outbox.claim(self.key, now()).await else {
            return;
        };
        let last = match self.post_all(&mut delivery).await {
            Ok(last) => last,
            Err(why) if delivery.failures + 1 >= MAX_FAILURES => {
                tracing::warn!(task = %delivery.chain, "a webhook is given up after {MAX_FAILURES} tries: {why}");
                DeliveryOutcome::Finished
            }
            Err(why) => {
                if delivery.failures == 0 {
                    tracing::warn!(task = %delivery.chain, "a webhook will be tried again: {why}");
                }
                DeliveryOutcome::Failed {
                    retry_at: now() + BACKOFF.pause(delivery.failures),
                }
            }
        };
        if outbox
            .record(self.key, &delivery.secret, last)
            .await
            .is_err()
        {
            // It is still due, and a receiver should not get the same event as fast as the store can fail.
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn post_all(&self, delivery: &mut WebhookProgress) -> Result<DeliveryOutcome, String> {
        let outbox = &self.outbox;
        let began = Instant::now();
        let address = outbox
            .identity()
            .decrypt(&delivery.secret)
            .and_then(|text| serde_json::from_slice(&text).ok());
        let (Some(task), Some::<Address>(address)) = (delivery.chain.task(), address) else {
            return Err("`signing.key` is not the key that locked it; put the old one back".into());
        };
        let batch = match Batch::read(outbox.task_states(), task, delivery, &address).await {
            Ok(Some(batch)) => batch,
            Ok(None) => return Ok(DeliveryOutcome::Finished),
            // That is no fault of the webhook's.
            Err(RuntimeError::OutOfMemory(_)) => return Ok(DeliveryOutcome::ContinueAt(now())),
            Err(error) => return Err(error.to_string()),
        };
        // Folding a large task again for each of its events would be quadratic, so more are given time to come.
        let rest = (began.elapsed() * 20).min(LONGEST_REST);
        for (id, body) in batch.bodies {
            match outbox
                .catalogue()
                .current()
                .current_key(&batch.caller, &batch.badge)
            {
                None if batch.badge.key.is_some() => return Ok(DeliveryOutcome::Finished),
                Some(key) if key.is_suspended => {
                    return Err("its caller's key came back with a restored backup, and has not been replaced".into());
                }
                _ => {}
            }
            // It may have been deleted or replaced since the last one.
            let current = outbox
                .claim(self.key, now())
                .await
                .map_err(|error| error.to_string())?;
            if began.elapsed() >= LONGEST_TURN
                || current.is_none_or(|current| current.secret != delivery.secret)
            {
                return Ok(DeliveryOutcome::ContinueAt(now()));
            }
            let delivered = match self
                .sender
                .post(&address.config, address.version, id, body)
                .await
            {
                Ok(()) => {
                    delivery.failures = 0;
                    DeliveryOutcome::Accepted(id)
                }
                Err(why) if delivery.failures + 1 < MAX_FAILURES => return Err(why),
                Err(why) => {
                    tracing::warn!(%task, "a webhook has missed event {id}, and gets one try at each later one: {why}");
                    DeliveryOutcome::Missed(id)
                }
            };
            outbox
                .record(self.key, &delivery.secret, delivered)
                .await
                .map_err(|error| error.to_string())?;
        }
        if let DeliveryOutcome::CaughtUp { .. } = batch.afterwards {
            sleep(rest.saturating_sub(began.elapsed())).await;
        }
        Ok(batch.afterwards)
    }
}

/// A webhook's next events, written out. So the task need not stay in memory while a receiver is slow.
struct Batch {
    caller: Caller,
    badge: CallerAuth,
    /// With their ids.
    bodies: Vec<(u64, String)>,
    /// How the webhook stands once it has taken them all.
    afterwards: DeliveryOutcome,
}

impl Batch {
    /// `None` if the task has not come as far as the webhook has.
    async fn read(
        states: TaskStateOps<'_>,
        task: TaskId,
        delivery: &WebhookProgress,
        address: &Address,
    ) -> Result<Option<Self>, RuntimeError> {
        let Some(mut updates) = Updates::after(
            states,
            task,
            delivery.last_event.unwrap_or(delivery.first_event),
        )
        .await?
        else {
            return Ok(None);
        };
        let opening = delivery
            .last_event
            .is_none()
            .then(|| updates.snapshot(Parts::with_history_length(Some(0))));
        let mut bodies = Vec::from_iter(
            opening.map(|snapshot| (snapshot.id, body(address, &updates, &snapshot))),
        );
        let mut bytes = 0;
        let afterwards = loop {
            match updates.next_known().await? {
                Some(event) => {
                    bytes += bodies
                        .push_mut((event.id, body(address, &updates, &event)))
                        .1
                        .len()
                }
                None if updates.is_over() => break DeliveryOutcome::Finished,
                None => {
                    break DeliveryOutcome::CaughtUp {
                        records: updates.records(),
                    };
                }
            }
            if bytes >= BATCH_BYTES {
                break DeliveryOutcome::ContinueAt(now());
            }
        };
        Ok(Some(Self {
            caller: updates.state().caller.clone(),
            badge: updates.state().badge.clone(),
            bodies,
            afterwards,
        }))
    }
}

/// In 0.3 a notification is the whole task.
fn body(address: &Address, updates: &Updates, event: &Event) -> String {
    if address.version != ProtocolVersion::V0_3 {
        return to_json(&event.body);
    }
    let task = updates.snapshot(Parts::with_history_length(Some(0))).body;
    Translation::ToV03
        .result(Method::SubscribeToTask, json!(task))
        .to_string()
}
