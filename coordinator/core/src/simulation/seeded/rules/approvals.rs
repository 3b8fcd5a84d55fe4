//! The rule that a message which needs approval is sent only as it was approved.

use super::RuleResult;
use super::versions::pins_of_attempts;
use crate::machine::{AttemptId, Event, EventKind};
use crate::simulation::calls::SentMessage;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{CallSpec, GeneratedPlan};
use muster_base::{Caller, PinId};
use std::collections::HashMap;

pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for event in world.events() {
        check_request_ends_once(world, event)?;
    }
    let pins = pins_of_attempts(world);
    for sent in &world.sent {
        if let Some(spec) = plan.spec_of(&sent.message)
            && spec.needs_approval
        {
            check_send_was_approved(world, sent, spec, &pins)?;
        }
    }
    Ok(())
}

/// If the event is a request for approval, exactly one event ends it. The exception is a grant,
/// which one more event may withdraw.
fn check_request_ends_once(world: &ChaosWorld<'_>, event: &EventKind) -> RuleResult {
    let EventKind::ApprovalRequested {
        approval,
        expires,
        payload: request,
        ..
    } = event
    else {
        return Ok(());
    };
    let later_events: Vec<_> = world
        .ledger
        .iter()
        .filter(|event| event.kind.approval() == Some(*approval))
        .skip(1)
        .collect();

    let is_sound_grant = |event: &Event| match &event.kind {
        // The operator is the caller of every simulated task.
        EventKind::ApprovalGranted { by, payload, .. } => {
            *by != Caller::Operator && event.at < *expires && payload.digest == request.digest
        }
        _ => false,
    };
    let is_sound = match later_events[..] {
        [only] => !is_grant(only) || is_sound_grant(only),
        [first, second] => is_sound_grant(first) && is_withdrawal(second),
        _ => false,
    };
    ensure!(
        is_sound,
        "{approval:?} did not end once, in time, and by another than the caller"
    );
    Ok(())
}

fn is_grant(event: &Event) -> bool {
    matches!(event.kind, EventKind::ApprovalGranted { .. })
}

fn is_withdrawal(event: &Event) -> bool {
    matches!(
        event.kind,
        EventKind::ApprovalSuperseded { .. } | EventKind::ApprovalCanceled { .. }
    )
}

/// When the attempt started, its child's latest request stood granted, for the same message and the
/// same pin. If the step has a `recheck`, that had been made since the grant.
fn check_send_was_approved(
    world: &ChaosWorld<'_>,
    sent: &SentMessage,
    spec: &CallSpec,
    pins: &HashMap<AttemptId, PinId>,
) -> RuleResult {
    let attempt = sent.attempt;
    let start_index = world.events().position(|event| {
        matches!(event, EventKind::AttemptStarted { .. }) && event.attempt() == Some(attempt)
    });
    let before_start = &world.ledger[..start_index.unwrap_or(0)];

    let mut latest_request = None;
    for (index, event) in before_start.iter().enumerate() {
        if let EventKind::ApprovalRequested { child, pin, .. } = event.kind
            && child == attempt.child
        {
            latest_request = Some((index, pin));
        }
    }
    let Some((request_index, approved_pin)) = latest_request else {
        return Err(format!("{attempt:?} went with no approval"));
    };
    let since_request = &before_start[request_index..];
    let request = &since_request[0].kind;

    let decision_index = since_request
        .iter()
        .rposition(|event| event.kind.approval() == request.approval())
        .expect("the request itself is about its approval");
    let since_decision = &since_request[decision_index..];
    let is_granted = is_grant(&since_decision[0]);
    let is_repinned = pins[&attempt] != approved_pin;
    let is_same_message = request
        .parts()
        .is_some_and(|parts| parts[..] == sent.message.parts[..]);
    ensure!(
        is_granted && !is_repinned && is_same_message,
        "{attempt:?} is not what was approved"
    );

    let was_rechecked = since_decision.iter().any(|event| match event.kind {
        EventKind::StepStarted { recheck_for, .. } => recheck_for == Some(attempt.child),
        _ => false,
    });
    ensure!(
        was_rechecked || !spec.has_recheck,
        "{attempt:?} went with no recheck"
    );
    Ok(())
}
