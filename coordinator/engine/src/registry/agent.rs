//! What the catalogue holds under an agent's name: its pin, its state, and any drift.

use super::{AgentCanary, OtherVersion, Pace, Pin, diff_pins};
use muster_base::{Moment, PinId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// An agent, a model or an MCP server that an operator has added.
#[derive(Clone)]
pub struct RegisteredAgent {
    /// The id of `pin`, which is the number of the record that made it.
    pub pin_id: PinId,
    pub pin: Arc<Pin>,
    pub pinned_at: Moment,
    pub pace: Pace,
    /// A child fails if its agent is disabled.
    pub disabled: bool,
    /// A child waits while its agent is paused.
    pub paused_at: Option<Moment>,
    /// An earlier pin whose card is still approved, while a new version is rolled out.
    pub also_approved: Option<Arc<Pin>>,
    pub drift: Option<Drift>,
    /// The last drifted card that was shown to someone, since the pin was made.
    pub reviewed: Option<Arc<ObservedCard>>,
    /// The other pins that tasks may stay on.
    pub others: BTreeMap<PinId, OtherVersion>,
    pub canary: Option<AgentCanary>,
}

impl RegisteredAgent {
    /// Whether a card with this digest is approved.
    pub fn approves(&self, digest: &str) -> bool {
        self.approved_pins().any(|pin| pin.digest == digest)
    }

    /// Whether `new`, which has no extended card, has the same public card as an approved pin that
    /// does have one.
    pub fn matches_except_extended_card(&self, new: &Pin) -> bool {
        let has_same_public_card = |pin: &Arc<Pin>| {
            let public_card = pin.options.read_card(&pin.card);
            public_card.is_ok_and(|card| card.reading.digest == new.digest)
        };
        self.approved_pins()
            .filter(|pin| pin.extended_card.is_some())
            .any(has_same_public_card)
    }

    fn approved_pins(&self) -> impl Iterator<Item = &Arc<Pin>> {
        self.also_approved.iter().chain([&self.pin])
    }
}

/// The agent serves a card that is not approved.
#[derive(Clone)]
pub struct Drift {
    pub since: Moment,
    /// The latest such card.
    pub seen: Arc<ObservedCard>,
    /// Another unapproved card was seen before this one. So someone who approves without looking
    /// again may mean that one.
    pub replaces_earlier_card: bool,
    /// The card differs from the pin in nothing that could change what a call does.
    pub is_compatible: bool,
}

impl Drift {
    /// The drift from `pin` once this card has been seen. `earlier` is the drift until then.
    pub(super) fn after(
        earlier: Option<&Self>,
        pin: &Pin,
        seen: Arc<ObservedCard>,
        at: Moment,
    ) -> Self {
        Self {
            since: earlier.map_or(at, |drift| drift.since),
            replaces_earlier_card: earlier.is_some(),
            is_compatible: seen.is_compatible_with(pin),
            seen,
        }
    }
}

/// A card that an agent was seen to serve.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ObservedCard {
    /// The card could be approved, and this would then be the pin.
    Usable(Arc<Pin>),
    /// No pin can be made from the card.
    Unusable {
        card: String,
        digest: String,
        why: String,
    },
}

impl ObservedCard {
    pub fn digest(&self) -> &str {
        match self {
            Self::Usable(pin) => &pin.digest,
            Self::Unusable { digest, .. } => digest,
        }
    }

    /// Whether the two are the same card, and are both usable or both unusable.
    pub fn is_same_card(&self, other: &Self) -> bool {
        self.digest() == other.digest() && self.is_usable() == other.is_usable()
    }

    /// Whether the card could be approved, and differs from `pin` in nothing that could change what
    /// a call does.
    pub fn is_compatible_with(&self, pin: &Pin) -> bool {
        let Self::Usable(new) = self else {
            return false;
        };
        let differences = diff_pins(pin, new);
        differences.iter().all(|difference| difference.compatible)
    }

    fn is_usable(&self) -> bool {
        matches!(self, Self::Usable(_))
    }
}
