//! The rule about approvals, judged like the others by what agents were sent and by the stored events.

use super::chaos::Chaos;
use super::checks::consent;
use super::plans::Cast;
use crate::machine::{Event, Fact};
use crate::simulation::world::World;
use muster_base::Caller;

pub(super) fn hold(cast: &Cast, world: &World<'_, Chaos>) -> Result<(), String> {
    for asked in &world.ledger {
        let Fact::ApprovalRequested {
            approval, expires, ..
        } = asked.fact
        else {
            continue;
        };
        let mut story = world
            .ledger
            .iter()
            .filter(|event| event.fact.approval() == Some(approval))
            .skip(1);
        let is_void = |event: &Event| {
            matches!(
                event.fact,
                Fact::ApprovalSuperseded { .. } | Fact::ApprovalCanceled { .. }
            )
        };
        let is_sound = match (story.next(), story.next(), story.next()) {
            (
                Some(Event {
                    fact: Fact::ApprovalGranted { by, payload, .. },
                    at,
                }),
                then,
                None,
            ) => {
                *by != Caller::Operator
                    && *at < expires
                    && matches!(&asked.fact, Fact::ApprovalRequested { payload: request, .. } if request.digest == payload.digest)
                    && then.is_none_or(is_void)
            }
            (first, second, _) => first.is_some() && second.is_none(),
        };
        if !is_sound {
            return Err(format!(
                "{approval:?} did not end once, in time, and by another than the caller"
            ));
        }
    }
    for sent in &world.sent {
        let Some(consent) = consent(cast, &sent.message).filter(|consent| consent.needs_approval)
        else {
            continue;
        };
        let start = world
            .ledger
            .iter()
            .position(|event| matches!(event.fact, Fact::AttemptStarted { attempt, .. } if attempt == sent.attempt));
        let before = || world.ledger[..start.unwrap_or(0)].iter().rev();
        let asked = before()
            .find(|event| matches!(event.fact, Fact::ApprovalRequested { child, .. } if child == sent.attempt.0));
        let asked = asked.ok_or_else(|| format!("{:?} went with no approval", sent.attempt))?;
        let since: Vec<_> = before()
            .take_while(|event| event.fact.approval() != asked.fact.approval())
            .collect();
        let latest = before().nth(since.len()).map(|event| &event.fact);
        let is_other_pin = |event: &Event| matches!((&event.fact, &asked.fact), (Fact::AgentRepinned { agent, pin }, Fact::ApprovalRequested { pin: then, .. }) if *agent == sent.agent && pin != then);
        let is_repinned = before()
            .take_while(|event| !std::ptr::eq(*event, asked))
            .any(is_other_pin);
        let is_recheck = |event: &&Event| matches!(event.fact, Fact::StepStarted { recheck_for, .. } if recheck_for == Some(sent.attempt.0));
        if !matches!(latest, Some(Fact::ApprovalGranted { .. }))
            || is_repinned
            || asked.fact.parts().map(|parts| &parts[..]) != Some(&sent.message.parts)
        {
            return Err(format!("{:?} is not what was approved", sent.attempt));
        } else if consent.is_rechecked && !since.iter().any(is_recheck) {
            return Err(format!("{:?} went with no recheck", sent.attempt));
        }
    }
    Ok(())
}
