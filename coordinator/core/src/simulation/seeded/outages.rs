//! A seed's outages, and the rule that they cost time and never work.

use super::chaos::{Chaos, spread};
use super::plans::{AGENTS, Cast};
use crate::machine::{Child, Event, EventKind, Outcome};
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
    for end in world.ledger.iter().filter(|event| event.kind.ends_child()) {
        let child = world.state.child(end.kind.child().unwrap());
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
    let (EventKind::AttemptEnded { outcome, .. } | EventKind::ChildEnded { outcome, .. }) =
        end.kind
    else {
        return false;
    };
    let detail = end.kind.detail().unwrap_or_default();
    let about_the_last = || {
        world
            .ledger
            .iter()
            .filter(|event| event.kind.attempt() == Some(child.last_attempt()))
    };
    let last_send = world
        .sent
        .iter()
        .rfind(|sent| Some(sent.attempt) == end.kind.attempt());
    match outcome {
        // Something around it has ended.
        Outcome::Canceled => false,
        _ if detail.contains("deadline passed") || detail.contains("around it passed") => false,
        // The children of a recheck are held to the rule themselves.
        _ if detail.contains("the recheck of") => false,
        Outcome::Lost => {
            about_the_last().any(|event| matches!(event.kind, EventKind::ContactLost { .. }))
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
            .map(|event| &event.kind)
            .filter(|fact| fact.child() == Some(child.number))
    };
    let is_not_needed = consent
        .is_some_and(|consent| consent.has_quorum || (consent.in_turn && consent.idempotent))
        || own().any(|fact| matches!(fact, EventKind::ChildPassedOver { .. }));

    let of_the_last =
        || own().filter(|fact| fact.attempt().is_some() && fact.attempt() == end.kind.attempt());
    let has_asked = of_the_last().any(|fact| matches!(fact, EventKind::QuestionAsked { .. }));
    let may_have_begun = of_the_last().any(|fact| {
        matches!(
            fact,
            EventKind::SendDoubted { .. } | EventKind::Acknowledged { .. }
        )
    }) || matches!(
        end.kind,
        EventKind::AttemptEnded {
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
            EventKind::SendDoubted {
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
