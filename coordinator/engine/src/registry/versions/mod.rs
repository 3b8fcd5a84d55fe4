//! The versions of agents and plans: their history, and those that are in use beside the present
//! one.
//!
//! A version of an agent is a card at a destination. A version of a plan is a digest. Each has a
//! *revision*, which is its number in the history of its name, from 1. A version that comes back
//! keeps its number.
//!
//! | Module | Subject |
//! |---|---|
//! | `revisions` | The numbers of versions |
//! | `history` | What has happened to each name, and where a rollback leads |
//! | `staying` | Which version a running task uses |
//! | `credentials` | Which credentials each version gets |
//! | `canaries` | New versions that get a share of new tasks |
//! | `share` | The size of such a share |

mod canaries;
mod credentials;
mod history;
mod revisions;
mod share;
mod staying;
#[cfg(test)]
mod tests;

pub use canaries::{AgentCanary, PlanCanary};
pub(super) use credentials::LatestByOrigin;
pub use history::{Histories, History, HistoryAction, HistoryEntry, PinAndPace};
pub(super) use revisions::Revisions;
pub use share::Share;
pub use staying::Placement;

use super::Pin;
use super::agent::Drift;
use muster_base::Moment;
use std::sync::Arc;

/// A version of an agent that is not the present one, but that tasks may stay on. It is an earlier
/// version, or a canary.
#[derive(Clone)]
pub struct OtherVersion {
    pub pin: Arc<Pin>,
    pub pinned_at: Moment,
    pub drift: Option<Drift>,
}
