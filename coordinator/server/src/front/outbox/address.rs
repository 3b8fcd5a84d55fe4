//! How a webhook's address and credentials are stored.

use crate::service::IdentityOps;
use a2a_types::{Error, ErrorKind, ProtocolVersion, TaskPushNotificationConfig};
use muster_base::to_json;
use muster_ledger::Webhook;
use serde::{Deserialize, Serialize};

/// All that is needed to post to a webhook. Its JSON is stored, encrypted, as the row's `secret`.
#[derive(Serialize, Deserialize)]
pub(super) struct WebhookAddress {
    pub config: TaskPushNotificationConfig,
    /// The version of A2A in which the webhook was registered, and in which it is sent updates.
    pub version: ProtocolVersion,
}

impl WebhookAddress {
    /// `None` if `secret` was encrypted with another key.
    pub(super) fn decrypt(identity: IdentityOps<'_>, secret: &str) -> Option<Self> {
        let json = identity.decrypt(secret)?;
        serde_json::from_slice(&json).ok()
    }
}

/// The ledger's row for a webhook that `Webhooks::admit` has accepted. Delivery to it begins with
/// the snapshot that has the id `first_snapshot_id`.
pub(in crate::front) fn webhook_row(
    identity: IdentityOps<'_>,
    config: &TaskPushNotificationConfig,
    version: ProtocolVersion,
    first_snapshot_id: u64,
) -> Result<Webhook, Error> {
    // The row is stored under its task, which may not have an id yet.
    let config = TaskPushNotificationConfig {
        task_id: None,
        ..config.clone()
    };
    let id = config.id.clone().unwrap_or_default();
    let public_view = to_json(&config.without_secrets());
    let secret = identity
        .encrypt(to_json(&WebhookAddress { config, version }))
        .map_err(|failure| Error::new(ErrorKind::Internal, failure.message))?;
    Ok(Webhook {
        id,
        public_view,
        secret,
        first_event: first_snapshot_id,
    })
}
