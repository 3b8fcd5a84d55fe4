//! The rules that must always hold. They are judged by what the agents saw and by the stored events and the report,
//! and call on none of the machine's reasoning.

use super::chaos::{Chaos, good_answer, reply_for};
use super::plans::{Cast, Consent};
use crate::machine::{AttemptId, EventKind, Fate, Ignored, Outcome, TaskEnd};
use crate::simulation::agents::{Remote, RemoteNo, Sent};
use crate::simulation::director::End;
use crate::simulation::world::World;
use a2a_types::{Coordination, Message};
use muster_base::Moment;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

type Run<'a> = World<'a, Chaos>;
type Checked = Result<(), String>;
type Rule = fn(&Cast, &Run<'_>) -> Checked;

macro_rules! require {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}

pub(super) fn all(cast: &Cast, world: &Run<'_>) -> Checked {
    let rules: [(&str, Rule); 11] = [
        ("a handover puts nothing in doubt", handed_over_clean),
        ("only what was approved is sent", super::approvals::hold),
        ("nothing is sent before its commit", committed_first),
        ("work is undone once, and in order", undone_once),
        ("work is never repeated without consent", never_twice),
        ("only accepted results go on", only_valid),
        ("everything ends once, and the task settles", ends_once),
        ("work that is left running is asked to stop", stopped),
        ("the record is true", honest),
        ("a reply reaches the child that asked", replies_arrive),
        (
            "an outage costs time, and never work",
            super::outages::cost_only_time,
        ),
    ];
    rules
        .into_iter()
        .try_for_each(|(rule, check)| check(cast, world).map_err(|why| format!("{rule}: {why}")))
}

fn facts<'a>(world: &'a Run<'_>) -> impl Iterator<Item = &'a EventKind> {
    world.ledger.iter().map(|event| &event.kind)
}

fn data(message: &Message) -> &Value {
    message.data().unwrap_or(&Value::Null)
}

/// `None` for an undo.
pub(super) fn consent<'a>(cast: &'a Cast, message: &Message) -> Option<&'a Consent> {
    cast.calls.get(data(message)["step"].as_str()?)
}

fn key(message: &Message) -> Value {
    Coordination::of(message)
        .unwrap()
        .unwrap()
        .idempotency_key
        .into()
}

fn is_completed(remote: &Remote) -> bool {
    matches!(remote.end, Some(End::Answer(_)))
}

fn is_unresolved(world: &Run<'_>, attempt: AttemptId) -> bool {
    let child = world.state.child_id(attempt.child);
    world
        .state
        .report()
        .unresolved
        .iter()
        .any(|work| work.child.as_ref() == Some(&child))
}

fn committed_first(_: &Cast, world: &Run<'_>) -> Checked {
    for (
        position,
        Sent {
            attempt: id,
            stored,
            ..
        },
    ) in world.sent.iter().enumerate()
    {
        let before = || facts(world).take(*stored);
        let allowed = before().filter(|fact| matches!(fact, EventKind::AttemptStarted { attempt, .. } | EventKind::SendResumed { attempt, .. } if attempt == id));
        let made = world.sent[..=position]
            .iter()
            .filter(|sent| sent.attempt == *id)
            .count();
        require!(
            made <= allowed.count(),
            "transmission {made} of {id:?} has no event behind it"
        );
        require!(
            !before().any(
                |fact| matches!(fact, EventKind::AttemptEnded { attempt, .. } if attempt == id)
            ),
            "{id:?} was sent after its end"
        );
    }
    Ok(())
}

fn handed_over_clean(_: &Cast, world: &Run<'_>) -> Checked {
    for length in &world.handovers {
        let is_claim = |fact: &&EventKind| matches!(fact, EventKind::Claimed { .. });
        let mut after = world.ledger[*length..]
            .iter()
            .skip(1)
            .take_while(|event| !is_claim(&&event.kind));
        let is_blamed = after.any(|event| {
            matches!(event.kind, EventKind::SendDoubted { .. })
                && event
                    .kind
                    .detail()
                    .is_some_and(|why| why.starts_with("the coordinator stopped"))
                && event.at == world.ledger[*length].at
        });
        require!(
            !is_blamed,
            "the owner left after event {length} with a send open"
        );
    }
    Ok(())
}

fn never_twice(cast: &Cast, world: &Run<'_>) -> Checked {
    let mut seen = BTreeSet::new();
    for message in world.remotes.iter().flat_map(|remote| &remote.messages) {
        require!(
            seen.insert(message.message_id.as_str()),
            "the message {} ran twice",
            message.message_id
        );
    }
    let place = |remote: &Remote| {
        world
            .sent
            .iter()
            .find(|sent| sent.attempt == remote.attempt)
            .map(|sent| &sent.place)
    };
    for (position, later) in world.remotes.iter().enumerate() {
        let consent = consent(cast, &later.messages[0]);
        if consent.is_some_and(|consent| consent.idempotent) {
            continue;
        }
        // A substitute repeats its slot's work as much as a retry does.
        let is_same_work = |earlier: &&Remote| {
            key(&earlier.messages[0]) == key(&later.messages[0])
                || consent.is_some_and(|consent| consent.in_turn)
                    && data(&earlier.messages[0]).get("step").is_some()
                    && place(earlier) == place(later)
        };
        let earlier: Vec<_> = world.remotes[..position]
            .iter()
            .filter(is_same_work)
            .collect();
        for earlier in &earlier {
            let is_over = !earlier.is_running()
                && earlier.since <= later.began
                && earlier.end != Some(End::Forget);
            require!(
                is_over && good_answer(earlier).is_none(),
                "{:?} ran though {:?} had not failed",
                later.attempt,
                earlier.attempt
            );
        }
        let retries = earlier
            .iter()
            .filter(|earlier| earlier.attempt.child == later.attempt.child)
            .count();
        require!(
            consent.is_none_or(|consent| retries <= consent.retry),
            "{:?} is past its `retry`",
            later.attempt
        );
    }
    Ok(())
}

fn is_tainted(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields
                .get("n")
                .is_some_and(|n| n.as_u64().is_none_or(|n| n >= 100))
                || fields.values().any(is_tainted)
        }
        Value::Array(items) => items.iter().any(is_tainted),
        _ => false,
    }
}

fn only_valid(cast: &Cast, world: &Run<'_>) -> Checked {
    let is_work = |id: AttemptId| {
        world
            .sent
            .iter()
            .any(|sent| sent.attempt == id && consent(cast, &sent.message).is_some())
    };
    for event in world
        .ledger
        .iter()
        .filter(|event| event.kind.attempt().is_none_or(is_work))
    {
        let result = event.kind.result().map(|result| &**result);
        require!(
            !result.is_some_and(is_tainted),
            "{:?} holds {result:?}",
            event.kind
        );
        if let EventKind::AttemptEnded {
            attempt,
            outcome: Outcome::Accepted,
            ..
        } = event.kind
        {
            let answer = world
                .remotes
                .iter()
                .find(|remote| remote.attempt == attempt)
                .and_then(good_answer);
            require!(
                answer.is_some() && answer == result,
                "{attempt:?} is accepted with {result:?}, and its agent said {answer:?}"
            );
        }
    }
    for sent in world
        .sent
        .iter()
        .filter(|sent| consent(cast, &sent.message).is_some())
    {
        require!(
            !is_tainted(data(&sent.message)),
            "{} was sent an invalid result",
            sent.place
        );
    }
    Ok(())
}

fn ends_once(cast: &Cast, world: &Run<'_>) -> Checked {
    let mut ends = BTreeMap::new();
    let (mut has_ended, mut children) = (false, 0);
    for fact in facts(world) {
        match *fact {
            EventKind::ChildStarted { child, .. } | EventKind::UndoStarted { child, .. } => {
                require!(
                    has_ended == matches!(fact, EventKind::UndoStarted { .. }),
                    "{child:?} began on the wrong side of the task's end"
                );
                children += usize::from(!has_ended);
                ends.insert(child, 0);
            }
            EventKind::TaskEnded { .. } => {
                require!(
                    !std::mem::replace(&mut has_ended, true),
                    "the task ended twice"
                );
                require!(
                    ends.values().all(|count| *count == 1),
                    "the task ended before a child"
                );
            }
            _ if fact.ends_child() => *ends.entry(fact.child().unwrap()).or_default() += 1,
            _ => {}
        }
    }
    require!(
        ends.values().all(|count| *count == 1),
        "the children's counts of outcomes are {ends:?}"
    );
    require!(
        has_ended && facts(world).last() == Some(&EventKind::TaskSettled),
        "the task did not end and settle"
    );
    require!(
        cast.most_children.is_none_or(|most| children <= most),
        "{children} children are past the limit"
    );
    require!(
        world.state.report().counts.values().sum::<usize>() == children,
        "the counts leave a child out"
    );
    Ok(())
}

fn stopped(_: &Cast, world: &Run<'_>) -> Checked {
    for (number, remote) in world
        .remotes
        .iter()
        .enumerate()
        .filter(|(_, remote)| remote.is_running())
    {
        let is_named = world
            .ledger
            .iter()
            .any(|event| event.kind.remote() == Some(&RemoteNo(number).id()));
        require!(
            !is_named || world.cancels.values().any(|asked| asked.0 == number),
            "{:?} was never asked",
            remote.attempt
        );
    }
    Ok(())
}

fn honest(cast: &Cast, world: &Run<'_>) -> Checked {
    for event in &world.ledger {
        let (EventKind::AttemptEnded { attempt, work, .. }
        | EventKind::WatchEnded { attempt, work, .. }) = event.kind
        else {
            continue;
        };
        let remote = world
            .remotes
            .iter()
            .find(|remote| remote.attempt == attempt);
        require!(
            work != Fate::NeverStarted || remote.is_none(),
            "{attempt:?} ran, and is said never to have started"
        );
        require!(
            work != Fate::Ended || remote.is_none_or(|remote| !remote.is_running()),
            "{attempt:?} runs, and is said to have ended"
        );
    }
    for remote in &world.remotes {
        let id = remote.attempt;
        let was_seen_to_end = facts(world).any(|fact| match *fact {
            EventKind::AttemptEnded { attempt, work, .. }
            | EventKind::WatchEnded { attempt, work, .. } => attempt == id && work == Fate::Ended,
            EventKind::Resolved { attempt, .. } | EventKind::AnswerIgnored { attempt, .. } => {
                attempt == id
            }
            EventKind::Cleared { child, .. } => child == id.child,
            _ => false,
        });
        // An accepted attempt stands for the one effect that idempotent work has.
        let is_covered = consent(cast, &remote.messages[0])
            .is_some_and(|consent| consent.idempotent)
            && world.state.child(id.child).is_accepted();
        require!(
            was_seen_to_end || is_covered || is_unresolved(world, id),
            "nothing tells of {id:?}, which ran"
        );
    }
    Ok(())
}

fn replies_arrive(_: &Cast, world: &Run<'_>) -> Checked {
    for remote in &world.remotes {
        require!(
            remote.messages[1..]
                .iter()
                .all(|reply| reply.parts == [reply_for(remote.attempt)]),
            "{:?} got another's",
            remote.attempt
        );
    }
    Ok(())
}

fn undone_once(cast: &Cast, world: &Run<'_>) -> Checked {
    let undos = || {
        world.ledger.iter().filter_map(|event| {
            if let EventKind::UndoStarted { child, of, .. } = event.kind {
                Some((child, of, event.at))
            } else {
                None
            }
        })
    };
    let has_failed = world
        .state
        .ending
        .as_ref()
        .is_some_and(|ending| ending.state != TaskEnd::Completed);
    let work_of = |id: AttemptId| world.remotes.iter().find(|remote| remote.attempt == id);
    for (_, of, _) in undos() {
        require!(
            work_of(of).is_some_and(is_completed),
            "{of:?} is undone, and had not completed"
        );
    }
    for remote in &world.remotes {
        let (id, Some(consent)) = (remote.attempt, consent(cast, &remote.messages[0])) else {
            continue;
        };
        let own: Vec<_> = undos().filter(|(_, of, _)| *of == id).collect();
        require!(
            own.len() <= usize::from(consent.undoable),
            "{id:?} has {} undos",
            own.len()
        );
        let is_accepted = facts(world).any(|fact| match *fact {
            EventKind::AttemptEnded {
                attempt,
                outcome: Outcome::Accepted,
                ..
            } => attempt == id,
            EventKind::Resolved {
                attempt,
                again_until: None,
                ..
            } => attempt == id,
            _ => false,
        });
        let is_used = is_accepted && consent.is_alone && world.state.report().complete;
        require!(
            !is_used || own.is_empty(),
            "{id:?} is undone, though its result was used"
        );
        let names_it =
            |sent: &Sent| data(&sent.message)["idempotency_key"] == key(&remote.messages[0]);
        require!(
            !is_used || !world.sent.iter().any(names_it),
            "an undo has the key of {id:?}, whose result was used"
        );
        let is_refused = facts(world).any(|fact| match *fact {
            EventKind::AttemptEnded {
                attempt,
                outcome: Outcome::Invalid,
                ..
            } => attempt == id,
            EventKind::AnswerIgnored {
                attempt,
                why: Ignored::Late,
                ..
            } => attempt == id && !is_accepted,
            _ => false,
        });
        if consent.undoable && (has_failed || is_refused) && is_completed(remote) {
            require!(
                own.len() == 1 || is_unresolved(world, id),
                "{id:?} is neither undone nor reported"
            );
        }
        // What it was built on is undone only after it. Under `for_each` or `repeat`, a name stands for several.
        let is_single = |id: AttemptId| {
            world
                .sent
                .iter()
                .any(|sent| sent.attempt == id && !sent.place.contains(['[', '#']))
        };
        let Some((undo, ..)) = own.first().filter(|_| is_single(id)) else {
            continue;
        };
        let ended = world
            .ledger
            .iter()
            .find(|event| event.kind.ends_child() && event.kind.child() == Some(*undo))
            .map_or(Moment(0), |event| event.at);
        for (_, of, began) in undos() {
            let step = work_of(of)
                .and_then(|work| data(&work.messages[0])["step"].as_str())
                .unwrap_or_default();
            require!(
                !consent.builds_on.iter().any(|name| name == step) || began >= ended,
                "{of:?} was undone before {id:?}"
            );
        }
    }
    Ok(())
}

/// Holds a redrive against the task before it.
pub(super) fn nothing_redone(cast: &Cast, first: &Run<'_>, second: &Run<'_>) -> Checked {
    let is_undone = |id| {
        facts(first).any(|fact| matches!(fact, EventKind::UndoStarted { of, .. } if *of == id))
    };
    for old in first
        .remotes
        .iter()
        .filter(|old| good_answer(old).is_some() && !is_undone(old.attempt))
    {
        let Some(consent) = consent(cast, &old.messages[0]).filter(|consent| !consent.idempotent)
        else {
            continue;
        };
        let was = first
            .sent
            .iter()
            .find(|sent| sent.attempt == old.attempt)
            .unwrap();
        let is_same = |sent: &&Sent| {
            (consent.in_turn || sent.agent == was.agent)
                && sent.place == was.place
                && sent.message.parts == was.message.parts
        };
        let again = second.sent.iter().find(is_same).map(|sent| sent.attempt);
        require!(
            again.is_none(),
            "a redrive repeats nothing that stands: {again:?} is {:?} again",
            old.attempt
        );
    }
    Ok(())
}

/// How much of each kind the run had.
pub(super) fn tally(world: &Run<'_>) -> Vec<(String, usize)> {
    let report = world.state.report();
    let count = |is_kind: fn(&EventKind) -> bool| facts(world).filter(|fact| is_kind(fact)).count();
    let is_adopted = |(position, fact): (usize, &EventKind)| {
        let was_sought = |earlier: &EventKind| {
            matches!(
                earlier,
                EventKind::SendDoubted {
                    seek_until: Some(_),
                    ..
                }
            ) && earlier.attempt() == fact.attempt()
        };
        matches!(
            fact,
            EventKind::AttemptEnded {
                outcome: Outcome::Accepted,
                ..
            }
        ) && facts(world).take(position).any(was_sought)
    };
    let kinds = [
        ("events", world.ledger.len()),
        ("messages", world.sent.len()),
        ("handovers", world.handovers.len()),
        ("fenced owners", world.fenced),
        (
            "takeovers",
            count(|fact| matches!(fact, EventKind::Claimed { .. })),
        ),
        (
            "undos",
            count(|fact| matches!(fact, EventKind::UndoStarted { .. })),
        ),
        (
            "withheld undos",
            report
                .compensations
                .iter()
                .filter(|undo| undo.outcome == Some(Outcome::Canceled))
                .count(),
        ),
        (
            "resolutions",
            count(|fact| matches!(fact, EventKind::Resolved { .. })),
        ),
        (
            "approvals granted",
            count(|fact| matches!(fact, EventKind::ApprovalGranted { .. })),
        ),
        (
            "approvals denied",
            count(|fact| matches!(fact, EventKind::ApprovalDenied { .. })),
        ),
        (
            "approvals expired",
            count(|fact| matches!(fact, EventKind::ApprovalExpired { .. })),
        ),
        (
            "approvals canceled",
            count(|fact| matches!(fact, EventKind::ApprovalCanceled { .. })),
        ),
        (
            "approvals superseded",
            count(|fact| matches!(fact, EventKind::ApprovalSuperseded { .. })),
        ),
        (
            "rechecks",
            count(|fact| {
                matches!(
                    fact,
                    EventKind::StepStarted {
                        recheck_for: Some(_),
                        ..
                    }
                )
            }),
        ),
        (
            "late answers",
            count(|fact| matches!(fact, EventKind::AnswerIgnored { .. })),
        ),
        (
            "adoptions",
            facts(world)
                .enumerate()
                .filter(|one| is_adopted(*one))
                .count(),
        ),
        ("redrives", usize::from(world.state.redrive_of().is_some())),
        (
            "reused results",
            world
                .state
                .workers()
                .filter(|child| child.is_reused())
                .count(),
        ),
        ("replies", world.state.replies.len()),
        (
            "sends that met an outage",
            world.sent.iter().filter(|sent| sent.met_outage).count(),
        ),
        (
            "holds",
            count(|fact| matches!(fact, EventKind::AgentHeld { .. })),
        ),
        (
            "pauses",
            count(|fact| matches!(fact, EventKind::TaskPaused { .. })),
        ),
        (
            "excused attempts",
            count(|fact| matches!(fact, EventKind::AttemptEnded { excused: true, .. })),
        ),
        (
            "children passed over",
            count(|fact| matches!(fact, EventKind::ChildPassedOver { .. })),
        ),
        (
            "looks after a takeover",
            count(|fact| matches!(fact, EventKind::LookEnded)),
        ),
        ("conflicts", report.conflicts.len()),
    ];
    let outcomes = report
        .counts
        .iter()
        .map(|(outcome, count)| (format!("child {outcome}"), *count));
    kinds
        .map(|(kind, count)| (kind.to_owned(), count))
        .into_iter()
        .chain(outcomes)
        .chain([(format!("task {}", world.state.stage()), 1)])
        .collect()
}
