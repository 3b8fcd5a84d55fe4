//! A seed's outages, and the rule that they cost time and never work.

use super::chaos::{Chaos, spread};
use super::plans::{AGENTS, Cast};
use crate::machine::{Child, Event, Fact, Outcome};
use crate::plan::test_file::{Outage, OutageKind};
use crate::simulation::outages::OUTAGE;
use crate::simulation::world::World;
use fastrand::Rng;
use std::time::Duration;

const UNDO_PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// A child with less time than this left cannot be sent again.
const LAST_MOMENT: Duration = Duration::from_millis(250);

pub(super) fn generate(rng: &mut Rng) -> Vec<Outage> {
    use OutageKind::*;
    let count = rng.choice([0, 0, 1, 3, 6]).unwrap();
    let outage = |_| {
        let kind = rng
            .choice([
                Down, Down, Redeploy, Gateway, Gateway, Hang, Busy, Paused, Drifted,
            ])
            .unwrap();
        let agent = rng
            .choice(AGENTS)
            .filter(|_| kind != Paused || rng.bool())
            .map(|name| name.parse().unwrap());
        let from = Duration::from_millis(spread(rng, 30_000));
        Outage {
            agent,
            kind,
            from,
            length: Duration::from_millis(500 + spread(rng, 60) * 2000),
        }
    };
    (0..count).map(outage).collect()
}

/// No child fails for want of its agent before its deadline, if its work certainly did not start or is `idempotent`.
pub(super) fn cost_only_time(cast: &Cast, world: &World<'_, Chaos>) -> Result<(), String> {
    for end in world.ledger.iter().filter(|event| event.fact.ends_child()) {
        let child = world.state.child(end.fact.child().unwrap());
        if is_for_want_of_its_agent(world, child, end) && !has_excuse(cast, world, child, end) {
            return Err(format!(
                "{:?} failed in an outage, with time left",
                child.number
            ));
        }
    }
    Ok(())
}

fn is_for_want_of_its_agent(world: &World<'_, Chaos>, child: &Child, end: &Event) -> bool {
    let (Fact::AttemptEnded { outcome, .. } | Fact::ChildEnded { outcome, .. }) = end.fact else {
        return false;
    };
    let detail = end.fact.detail().unwrap_or_default();
    let about_the_last = || {
        world
            .ledger
            .iter()
            .filter(|event| event.fact.attempt() == Some(child.last_attempt()))
    };
    let last_send = world
        .sent
        .iter()
        .rfind(|sent| Some(sent.attempt) == end.fact.attempt());
    match outcome {
        // Something around it has ended.
        Outcome::Canceled => false,
        _ if detail.contains("deadline passed") || detail.contains("around it passed") => false,
        // The children of a recheck are held to the rule themselves.
        _ if detail.contains("the recheck of") => false,
        Outcome::Lost => {
            about_the_last().any(|event| matches!(event.fact, Fact::ContactLost { .. }))
        }
        Outcome::TimedOut if last_send.is_some_and(|sent| sent.hangs_until > Some(end.at)) => true,
        _ => detail.contains(OUTAGE),
    }
}

fn has_excuse(cast: &Cast, world: &World<'_, Chaos>, child: &Child, end: &Event) -> bool {
    let consent = cast
        .calls
        .get(world.state.runs[child.run.0].step.as_str())
        .filter(|_| child.undoes.is_none());
    let Some(patience) = consent.map_or(Some(UNDO_PATIENCE), |consent| consent.patience) else {
        return true;
    };
    let is_out_of_time = end.at + LAST_MOMENT >= child.deadline.unwrap_or(child.started + patience);

    let own = || {
        world
            .ledger
            .iter()
            .map(|event| &event.fact)
            .filter(|fact| fact.child() == Some(child.number))
    };
    let is_not_needed = consent
        .is_some_and(|consent| consent.has_quorum || (consent.in_turn && consent.idempotent))
        || own().any(|fact| matches!(fact, Fact::ChildPassedOver { .. }));

    let of_the_last =
        || own().filter(|fact| fact.attempt().is_some() && fact.attempt() == end.fact.attempt());
    let has_asked = of_the_last().any(|fact| matches!(fact, Fact::QuestionAsked { .. }));
    let may_have_begun = of_the_last()
        .any(|fact| matches!(fact, Fact::SendDoubted { .. } | Fact::Acknowledged { .. }))
        || matches!(
            end.fact,
            Fact::AttemptEnded {
                outcome: Outcome::TimedOut,
                ..
            }
        );
    let may_go_again =
        !may_have_begun || (consent.is_some_and(|consent| consent.idempotent) && !has_asked);
    // Other trouble may have used up its tries before a search that an outage then drew out.
    let was_sought = of_the_last().any(|fact| {
        matches!(
            fact,
            Fact::SendDoubted {
                seek_until: Some(_),
                ..
            }
        )
    });
    let doubt = child
        .attempts
        .last()
        .and_then(|attempt| attempt.doubt.as_deref());
    let had_other_trouble = was_sought && !doubt.is_some_and(|doubt| doubt.contains(OUTAGE));

    is_out_of_time || is_not_needed || !may_go_again || had_other_trouble
}
