//! The outbox.

use super::{TestStore, metadata, new_chain_id, one_record};
use crate::{AppendTarget, DeliveryOutcome, Webhook};
use muster_base::Moment;

on_both_stores!(an_idle_webhook_misses_no_record_and_a_late_outcome_spares_its_replacement);

/// All have the same id, so one replaces another. The public view is the secret in capitals.
fn webhook(secret: &str) -> Webhook {
    Webhook {
        id: "w".into(),
        public_view: secret.to_uppercase(),
        secret: secret.into(),
        first_event: 7,
    }
}

async fn an_idle_webhook_misses_no_record_and_a_late_outcome_spares_its_replacement(
    store: TestStore,
) {
    let ledger = store.open().await.unwrap();
    let now = Moment(9);
    let append_to = async |target| ledger.append(one_record(target)).await.unwrap();
    let due_webhooks = async || ledger.due_webhooks(now, 5, &[]).await.unwrap();
    let is_due = async || !due_webhooks().await.is_empty();

    let new_task = AppendTarget::New {
        chain: new_chain_id(),
        metadata: metadata(None),
        webhook: Some(webhook("a").into()),
    };
    let task = append_to(new_task).await;
    let key = due_webhooks().await.pop().unwrap().key;
    let record = async |secret: &str, outcome| {
        ledger.record_delivery(key, secret, outcome).await.unwrap();
    };
    let over_the_limit = Webhook {
        id: "one too many".into(),
        ..webhook("c")
    };
    assert!(!ledger.put_webhook(task, over_the_limit, 1).await.unwrap());

    // A record that comes during a delivery keeps the webhook due.
    let task = append_to(AppendTarget::After(task)).await;
    record("a", DeliveryOutcome::CaughtUp { records: 1 }).await;
    assert!(is_due().await);
    record("a", DeliveryOutcome::CaughtUp { records: 2 }).await;
    assert!(!is_due().await);

    // A record that comes while it is idle makes it due again.
    let task = append_to(AppendTarget::After(task)).await;
    assert!(is_due().await);

    // The same webhook, given again, keeps its progress. A different one starts again.
    record("a", DeliveryOutcome::Accepted(12)).await;
    for (secret, last_event) in [("a", Some(12)), ("b", None)] {
        assert!(ledger.put_webhook(task, webhook(secret), 1).await.unwrap());
        let delivery = ledger.claim_delivery(key, now).await.unwrap().unwrap();
        assert_eq!(delivery.last_event, last_event);
    }

    // An outcome for the replaced webhook changes nothing.
    record("a", DeliveryOutcome::Finished).await;
    assert!(is_due().await);

    // A finished webhook is never due again, but is still listed.
    record("b", DeliveryOutcome::Finished).await;
    append_to(AppendTarget::After(task)).await;
    assert!(!is_due().await);
    assert_eq!(ledger.webhooks(task).await.unwrap(), ["B"]);
}
