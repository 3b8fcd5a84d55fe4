//! One poll for all that a node watches for, so that a further node costs the database next to nothing.

use super::statements::params;
use super::{Postgres, Shared};
use crate::Sign;
use muster_base::Moment;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const POLL: Duration = Duration::from_millis(200);
/// One silent connection must not hold up all who wait.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one poll has found.
#[derive(Clone, Copy)]
pub(super) struct Signs {
    has_letters: bool,
    registry: i64,
    has_orphans: bool,
    has_due_webhooks: bool,
    has_stirring: bool,
}

impl Signs {
    /// When the poll fails, all look for themselves, and say why they cannot.
    pub(super) const ALL: Self = Self {
        has_letters: true,
        registry: 0,
        has_orphans: true,
        has_due_webhooks: true,
        has_stirring: true,
    };

    pub(super) fn show(self, sign: Sign) -> bool {
        match sign {
            Sign::Mail { registry } => self.has_letters || self.registry != i64::from(registry),
            Sign::Orphan => self.has_orphans,
            Sign::DueWebhook => self.has_due_webhooks,
            Sign::Stirring => self.has_stirring,
        }
    }
}

impl Shared {
    /// Runs until it is dropped.
    pub(super) async fn watch_for_signs(self: Arc<Self>) {
        loop {
            sleep(POLL).await;
            let (me, now) = (self.lease.me(), Moment::from(jiff::Timestamp::now()));
            let rows = timeout(
                PATIENCE,
                self.ask("SELECT * FROM muster.signs($1, $2)", params![me.0, now.0]),
            )
            .await;
            self.signs
                .send_replace(
                    rows.iter()
                        .flatten()
                        .flatten()
                        .next()
                        .map_or(Signs::ALL, |row| Signs {
                            has_letters: row.get(0),
                            registry: row.get(1),
                            has_orphans: row.get(2),
                            has_due_webhooks: row.get(3),
                            has_stirring: row.get(4),
                        }),
                );
        }
    }
}

impl Postgres {
    pub(crate) async fn wait_for(&self, sign: Sign) {
        let mut signs = self.shared.signs.subscribe();
        while signs.changed().await.is_ok() && !signs.borrow_and_update().show(sign) {}
    }
}
