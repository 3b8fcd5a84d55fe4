//! The rule about approvals, judged like the others by what agents were sent and by the stored events.

use super::chaos::Chaos;
use super::checks::consent;
use super::plans::Cast;
use crate::machine::{Event, EventKind};
use crate::simulation::world::World;
use muster_base::Caller;

pub(super) fn hold(cast: &Cast, world: &World<'_, Chaos>) -> Result<(), String> {
    for asked in &world.ledger {
        let EventKind::ApprovalRequested {
            approval, expires, ..
        } = asked.kind
        else {
            continue;
        };
        let mut story = world
            .ledger
            .iter()
            .filter(|event| event.kind.approval() == Some(approval))
            .skip(1);
        let is_void = |event: &Event| {
            matches!(
                event.kind,
                EventKind::ApprovalSuperseded { .. } | EventKind::ApprovalCanceled { .. }
            )
        };
        let is_sound = match (story.next(), story.next(), story.next()) {
            (
                Some(Event {
                    kind: EventKind::ApprovalGranted { by, payload, .. },
                    at,
                }),
                then,
                None,
            ) => {
                *by != Caller::Operator
                    && *at < expires
                    && matches!(&asked.kind, EventKind::ApprovalRequested { payload: request, .. } if request.digest == payload.digest)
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
            .position(|event| matches!(event.kind, EventKind::AttemptStarted { attempt, .. } if attempt == sent.attempt));
        let before = || world.ledger[..start.unwrap_or(0)].iter().rev();
        let asked = before()
            .find(|event| matches!(event.kind, EventKind::ApprovalRequested { child, .. } if child == sent.attempt.child));
        let asked = asked.ok_or_else(|| format!("{:?} went with no approval", sent.attempt))?;
        let since: Vec<_> = before()
            .take_while(|event| event.kind.approval() != asked.kind.approval())
            .collect();
        let latest = before().nth(since.len()).map(|event| &event.kind);
        let is_other_pin = |event: &Event| matches!((&event.kind, &asked.kind), (EventKind::AgentRepinned { agent, pin }, EventKind::ApprovalRequested { pin: then, .. }) if *agent == sent.agent && pin != then);
        let is_repinned = before()
            .take_while(|event| !std::ptr::eq(*event, asked))
            .any(is_other_pin);
        let is_recheck = |event: &&Event| matches!(event.kind, EventKind::StepStarted { recheck_for, .. } if recheck_for == Some(sent.attempt.child));
        if !matches!(latest, Some(EventKind::ApprovalGranted { .. }))
            || is_repinned
            || asked.kind.parts().map(|parts| &parts[..]) != Some(&sent.message.parts)
        {
            return Err(format!("{:?} is not what was approved", sent.attempt));
        } else if consent.is_rechecked && !since.iter().any(is_recheck) {
            return Err(format!("{:?} went with no recheck", sent.attempt));
        }
    }
    Ok(())
}
