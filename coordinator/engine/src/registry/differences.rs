//! How one card or pin differs from another.

use super::{Pin, Sighting};
use agent_card::{Aspect, Difference};

pub fn between_cards(old: &str, new: &str) -> Vec<Difference> {
    agent_card::read(old)
        .and_then(|old| Ok(agent_card::diff(&old, &agent_card::read(new)?)))
        .unwrap_or_default()
}

pub fn between_pins(old: &Pin, new: &Pin) -> Vec<Difference> {
    let mut changes = between_cards(&old.card, &new.card);
    // What an agent offers is taken from its extended card, where it has one.
    let [was, is] = [old, new].map(|pin| pin.extended_card.as_ref().unwrap_or(&pin.card));
    let further: Vec<_> = between_cards(was, is)
        .into_iter()
        .filter(|change| !changes.contains(change))
        .collect();
    changes.extend(further);
    if old.signed_by.is_some() && new.signed_by.is_none() {
        changes.push(Difference::incompatible(
            Aspect::Authentication,
            "the card is no longer signed by a trusted key",
        ));
    }
    if !old.leads_to_the_same(new) && changes.iter().all(|change| change.compatible) {
        changes.push(Difference::incompatible(
            Aspect::Endpoint,
            format!("calls would go to {}, over {}", new.endpoint, new.binding),
        ));
    }
    changes.sort_by_key(|change| change.aspect);
    changes
}

impl Sighting {
    /// Whether the card could be approved, and differs from the pin in nothing that could change what a call does.
    pub fn is_compatible_with(&self, pin: &Pin) -> bool {
        matches!(self, Self::Usable(new) if between_pins(pin, new).iter().all(|change| change.compatible))
    }
}
