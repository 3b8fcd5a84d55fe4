//! Whether a new task goes to a canary, or to the present version.
//!
//! A task follows the latest earlier task of its context that used the same name. If there is none,
//! a draw decides. Nothing here reads a clock or a store, so every node gives the same answer.

use super::{AgentCanary, PlanCanary, Share};
use crate::registry::Catalogue;
use muster_base::{AgentName, Digest, PinId, PlanName};
use muster_core::machine::TaskVersions;

/// A canary, with the name that it is of.
#[derive(Clone, Copy)]
pub enum Canary<'a> {
    Agent(&'a AgentName, &'a AgentCanary),
    Plan(&'a PlanName, &'a PlanCanary),
}

impl Canary<'_> {
    /// Whether a new task goes to this canary. Tasks of one context must have the same `seed`.
    ///
    /// `earlier` has the context's tasks, latest first. `None` stands for a task of format 1, which
    /// is older than any canary.
    pub fn takes(
        self,
        seed: Digest,
        earlier: &[Option<TaskVersions>],
        catalogue: &Catalogue,
    ) -> bool {
        let side_of_context = self.side_of_context(earlier, catalogue);
        side_of_context.unwrap_or_else(|| match self {
            Self::Agent(_, canary) => draw(seed, canary.pin_id.0, canary.share),
            Self::Plan(_, canary) => draw(seed, canary.record, canary.share),
        })
    }

    /// Whether the `earlier` tasks put their context on this canary. `None` if a draw must decide.
    pub fn side_of_context(
        self,
        earlier: &[Option<TaskVersions>],
        catalogue: &Catalogue,
    ) -> Option<bool> {
        earlier.iter().find_map(|task| match task {
            Some(task) => self.was_used_by(task, catalogue),
            None => Some(false),
        })
    }

    /// Whether the task has the canary's version. `None` if it has no version of that name.
    fn was_used_by(self, task: &TaskVersions, catalogue: &Catalogue) -> Option<bool> {
        match self {
            Self::Agent(name, canary) => {
                let is_used = |pins: &&Vec<PinId>| pins.iter().any(|pin| task.pins.contains(pin));
                let pins = catalogue.agent_revisions(name).iter().find(is_used)?;
                Some(pins.contains(&canary.pin_id))
            }
            Self::Plan(name, canary) => {
                let digests = catalogue.plan_revisions().get(name)?;
                let used = digests.iter().find(|digest| task.has_plan(**digest))?;
                Some(*used == canary.plan.digest)
            }
        }
    }
}

/// `record` is the number of the record that started the canary, which makes each canary's draw
/// independent of every other's. A larger share keeps every seed that a smaller one had.
fn draw(seed: Digest, record: u32, share: Share) -> bool {
    let hash = Digest::of_fields(&[&seed.0, &record.to_be_bytes()]);
    let point = u128::from_be_bytes(hash.first_half()) % u128::from(Share::WHOLE);
    point < u128::from(share.basis_points())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 20,000 seeds meet the condition.
    fn count(condition: impl Fn(Digest) -> bool) -> usize {
        let seeds = (0..20_000_u32).map(|number| Digest::of(&number.to_be_bytes()));
        seeds.filter(|seed| condition(*seed)).count()
    }

    fn share(text: &str) -> Share {
        text.parse().unwrap()
    }

    #[test]
    fn a_canary_draws_its_share_of_the_seeds() {
        for (text, expected) in [
            ("0%", 0..=0),
            ("0.5%", 60..=140),
            ("10%", 1830..=2170),
            ("50%", 9720..=10_280),
            ("100%", 20_000..=20_000),
        ] {
            let drawn = count(|seed| draw(seed, 7, share(text)));
            assert!(expected.contains(&drawn), "{text}: {drawn}");
        }
    }

    #[test]
    fn two_canaries_draw_independently() {
        let half = share("50%");
        let on_both = count(|seed| draw(seed, 7, half) && draw(seed, 8, half));
        assert!((4750..=5250).contains(&on_both), "{on_both}");
    }

    #[test]
    fn a_larger_share_loses_no_seed() {
        let lost = count(|seed| draw(seed, 7, share("10%")) && !draw(seed, 7, share("25%")));
        assert_eq!(lost, 0);
    }
}
