//! Canaries: new versions of agents and plans that get a share of new tasks.
//!
//! [`agents`] and [`plans`] start a canary, change its share and promote it. [`routing`] chooses
//! the versions of each new task.
//!
//! # What must hold
//!
//! - A name has one canary at most, and only beside a present version.
//! - While it has one, no other version takes the present one's place, except an approved card.
//! - An agent's canary is at another destination than its present version, and lacks none of that
//!   version's safeguards.
//! - The present version decides which requests are accepted. A canary only takes some of them.

pub(super) mod agents;
pub(super) mod plans;
mod routing;
pub(super) mod task_revisions;

use muster_engine::registry::Share;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetShare {
    pub share: Share,
}
