//! Posts each task's updates to its callers' webhooks: in order, at least once, and across restarts.

use super::task::Parts;
use super::updates::Updates;
use crate::base::{Moment, to_json};
use crate::ledger::{Delivered, Delivery, Sign, Webhook, WebhookKey};
use crate::runtime::{Runtime, RuntimeError};
use a2a_server::{Event, Webhooks};
use a2a_types::{Error, ErrorKind, Method, ProtocolVersion, TaskPushNotificationConfig, Translation};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

const MAX_AT_ONCE: usize = 128;
const BUSY_POLL: Duration = Duration::from_millis(20);
const IDLE_POLL: Duration = Duration::from_millis(200);
/// After this, a webhook with more to take goes behind the others that are due.
const LONGEST_TURN: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(3600);
/// They take about a day.
const MAX_FAILURES: u32 = 38;

#[derive(Serialize, Deserialize)]
struct Address {
    config: TaskPushNotificationConfig,
    version: ProtocolVersion,
}

/// A webhook that has been admitted, as the ledger keeps it.
pub(super) fn row(
    runtime: &Runtime,
    config: &TaskPushNotificationConfig,
    version: ProtocolVersion,
    first: u64,
) -> Result<Webhook, Error> {
    let config = TaskPushNotificationConfig { task_id: None, ..config.clone() };
    let (id, shown) = (config.id.clone().unwrap_or_default(), to_json(&config.without_secrets()));
    let secret = runtime.lanes.identity.lock(to_json(&Address { config, version }));
    Ok(Webhook { id, shown, secret: secret.map_err(|why| Error::new(ErrorKind::Internal, why))?, first })
}

fn now() -> Moment {
    jiff::Timestamp::now().into()
}

/// Runs until it is dropped. What is cut short then is sent again by the next server.
pub(crate) async fn deliver(runtime: Arc<Runtime>, sender: Webhooks) {
    let mut turns = HashMap::<_, AbortOnDropHandle<()>>::new();
    loop {
        turns.retain(|_, turn| !turn.is_finished());
        // A store that fails is reported by those who write to it.
        for key in runtime.ledger.due_webhooks(now(), 2 * MAX_AT_ONCE).await.unwrap_or_default() {
            if turns.len() < MAX_AT_ONCE && !turns.contains_key(&key) {
                let turn = Turn { runtime: Arc::clone(&runtime), sender: sender.clone(), key };
                turns.insert(key, AbortOnDropHandle::new(tokio::spawn(turn.run())));
            }
        }
        if turns.is_empty() {
            runtime.ledger.wait_for(Sign::DueWebhook, IDLE_POLL).await;
        } else {
            sleep(BUSY_POLL).await;
        }
    }
}

struct Turn {
    runtime: Arc<Runtime>,
    sender: Webhooks,
    key: WebhookKey,
}

impl Turn {
    async fn run(self) {
        let ledger = &self.runtime.ledger;
        let Ok(Some(mut delivery)) = ledger.delivery(self.key, now()).await else { return };
        let last = match self.post_all(&mut delivery).await {
            Ok(last) => last,
            Err(why) if delivery.failures + 1 >= MAX_FAILURES => {
                tracing::warn!(task = %delivery.chain, "a webhook is given up after {MAX_FAILURES} tries: {why}");
                Delivered::Finally
            }
            Err(why) => {
                if delivery.failures == 0 {
                    tracing::warn!(task = %delivery.chain, "a webhook will be tried again: {why}");
                }
                let pause = FIRST_RETRY.saturating_mul(2u32.saturating_pow(delivery.failures));
                Delivered::Failed { retry_at: now() + pause.min(SLOWEST_RETRY) }
            }
        };
        if ledger.note_delivery(self.key, &delivery.secret, last).await.is_err() {
            // It is still due, and a receiver should not get the same event as fast as the store can fail.
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn post_all(&self, delivery: &mut Delivery) -> Result<Delivered, String> {
        let (ledger, began, words) = (&self.runtime.ledger, Instant::now(), |error: RuntimeError| error.to_string());
        let address =
            self.runtime.lanes.identity.unlock(&delivery.secret).and_then(|text| serde_json::from_slice(&text).ok());
        let (Some(task), Some::<Address>(address)) = (delivery.chain.task(), address) else {
            tracing::warn!(task = %delivery.chain, "a webhook is given up, because `signing.key` is not the key that locked it");
            return Ok(Delivered::Finally);
        };
        let updates =
            Updates::after(&self.runtime, task, delivery.last.unwrap_or(delivery.first)).await.map_err(words)?;
        let Some(mut updates) = updates else { return Ok(Delivered::Finally) };
        // Folding a large task again for each of its events would be quadratic, so its next one is waited for.
        let (patience, mut last_news) = (began.elapsed() * 20, Instant::now());
        let mut opening = delivery.last.is_none().then(|| updates.snapshot(Parts::with_history_length(Some(0))));
        while began.elapsed() < LONGEST_TURN {
            let event = match opening.take() {
                Some(snapshot) => snapshot,
                None => match updates.next_known().await.map_err(words)? {
                    Some(event) => event,
                    None if updates.is_over() => return Ok(Delivered::Finally),
                    None if last_news.elapsed() + BUSY_POLL > patience => {
                        return Ok(Delivered::AllOf { records: updates.records() });
                    }
                    None => {
                        sleep(BUSY_POLL).await;
                        continue;
                    }
                },
            };
            if self.runtime.registry.catalogue().is_revoked(updates.state()) {
                return Ok(Delivered::Finally);
            }
            // It may have been deleted or replaced since the last one.
            let current = ledger.delivery(self.key, now()).await.map_err(|error| error.to_string())?;
            if current.is_none_or(|current| current.secret != delivery.secret) {
                break;
            }
            let delivered = match self
                .sender
                .post(&address.config, address.version, event.id, body(&address, &updates, &event))
                .await
            {
                Ok(()) => {
                    delivery.failures = 0;
                    Delivered::Event(event.id)
                }
                Err(why) if delivery.failures + 1 < MAX_FAILURES => return Err(why),
                Err(why) => {
                    tracing::warn!(%task, "a webhook has missed event {}, and gets one try at each later one: {why}", event.id);
                    Delivered::Missed(event.id)
                }
            };
            ledger.note_delivery(self.key, &delivery.secret, delivered).await.map_err(|error| error.to_string())?;
            last_news = Instant::now();
        }
        Ok(Delivered::ForNow(now()))
    }
}

/// In 0.3 a notification is the whole task.
fn body(address: &Address, updates: &Updates, event: &Event) -> String {
    if address.version != ProtocolVersion::V0_3 {
        return to_json(&event.body);
    }
    let task = updates.snapshot(Parts::with_history_length(Some(0))).body;
    Translation::Down.result(Method::SubscribeToTask, json!(task)).to_string()
}
