//! The rules of `combine`: given how a panel's children stand, what the panel does next.
//!
//! Only `first` and `vote` can be decided before every agent has answered. The results of `collect`
//! and `merge` do not depend on who answers first.

use crate::machine::scope::ExpressionScope;
use crate::machine::state::child::Phase;
use crate::machine::state::panel::{self, Disagreement, Filling, Panel};
use crate::machine::{Child, ChildNo, Fate, Outcome, State, payload};
use crate::plan::{Budget, Call, Combine, Template};
use muster_base::{Moment, counted};
use serde_json::Value;
use std::collections::BTreeSet;

pub(super) enum PanelAction {
    Wait,
    StartNextAgent,
    /// End the slot with an accepted result.
    Fill {
        filling: Filling,
        payload: payload::SlotEnded,
    },
    /// End the slot without one.
    Fail {
        outcome: Outcome,
        payload: payload::SlotEnded,
    },
}

impl PanelAction {
    fn fill(filling: Filling) -> Self {
        Self::Fill {
            filling,
            payload: payload::SlotEnded::default(),
        }
    }

    fn fail(outcome: Outcome, why: String) -> Self {
        Self::Fail {
            outcome,
            payload: payload::SlotEnded::failed(why),
        }
    }
}

pub(super) fn next_action(state: &State, call: &Call, panel: &Panel, now: Moment) -> PanelAction {
    let children = panel.children.iter().map(|child| state.child(*child));
    let children: Vec<_> = children.collect();
    match call.combine {
        Combine::First { .. } => take_first(call, panel, &children, now),
        _ => combine_all(state, call, panel, &children),
    }
}

/// For `combine: first`, which tries the agents in turn until one gives an accepted result.
fn take_first(call: &Call, panel: &Panel, children: &[&Child], now: Moment) -> PanelAction {
    let Some(latest) = children.last() else {
        return PanelAction::StartNextAgent;
    };
    if let Some(winner) = children.iter().find(|child| child.is_accepted()) {
        return PanelAction::fill(Filling::One(winner.number));
    }
    let Some(verdict) = &latest.verdict else {
        let is_time_to_hedge = panel.hedge_at.is_some_and(|time| time <= now);
        return if is_time_to_hedge {
            PanelAction::StartNextAgent
        } else {
            PanelAction::Wait
        };
    };

    // As with `retry`, the next agent repeats the work only if Muster saw it end, or if the step is
    // `idempotent`.
    let is_over = |phase| matches!(phase, Phase::Closed(Fate::Ended | Fate::NeverStarted));
    let has_definitely_ended = !matches!(verdict.outcome, Outcome::TimedOut | Outcome::Unknown)
        && latest.attempts.iter().all(|attempt| is_over(attempt.phase));
    let has_next_agent = children.len() < panel.agents.len();
    if has_next_agent && (has_definitely_ended || call.idempotent) {
        return PanelAction::StartNextAgent;
    }
    // With a hedge, an earlier child may still be at work.
    if children.iter().any(|child| child.verdict.is_none()) {
        return PanelAction::Wait;
    }

    let detail = verdict.detail.as_deref().unwrap_or_default();
    let mut why = format!("{}: {detail}", latest.agent);
    if has_next_agent {
        why += "; the next agent is not tried, because the step is not `idempotent`";
    }
    PanelAction::fail(verdict.outcome, why)
}

/// For `collect`, `merge` and `vote`, which start all their agents at once.
fn combine_all(state: &State, call: &Call, panel: &Panel, children: &[&Child]) -> PanelAction {
    let size = panel.agents.len();
    let default_quorum = match call.combine {
        Combine::Vote { .. } => size / 2 + 1,
        _ => size,
    };
    let quorum = call.quorum.unwrap_or(default_quorum);
    let mut accepted = children.to_vec();
    accepted.retain(|child| child.is_accepted());
    let ended = children.iter().filter(|child| child.verdict.is_some());
    let pending = size - ended.count();

    if accepted.len() + pending < quorum {
        let why = format!(
            "it needs {} from {}",
            counted(quorum, "accepted result"),
            counted(size, "agent")
        );
        return PanelAction::fail(Outcome::Failed, why);
    }
    if children.len() < size {
        return PanelAction::StartNextAgent;
    }
    match &call.combine {
        Combine::Vote { by } => count_votes(state, by.as_ref(), &accepted, quorum, pending),
        _ if pending > 0 => PanelAction::Wait,
        Combine::Merge => merge(&accepted),
        _ => PanelAction::fill(Filling::List(numbers_of(&accepted))),
    }
}

fn numbers_of(children: &[&Child]) -> Vec<ChildNo> {
    children.iter().map(|child| child.number).collect()
}

fn merge(accepted: &[&Child]) -> PanelAction {
    let conflicts = conflicting_keys(accepted);
    if conflicts.is_empty() {
        return PanelAction::fill(Filling::Merged(numbers_of(accepted)));
    }
    let keys: Vec<_> = conflicts
        .iter()
        .flat_map(|conflict| &conflict.key)
        .map(|key| format!("`{key}`"))
        .collect();
    let why = format!("the agents differ over {}", keys.join(", "));
    PanelAction::Fail {
        outcome: Outcome::Conflict,
        payload: payload::SlotEnded {
            conflicts,
            ..payload::SlotEnded::failed(why)
        },
    }
}

/// The keys for which the children's objects have different values, in sorted order.
fn conflicting_keys(accepted: &[&Child]) -> Vec<Disagreement> {
    let keys: BTreeSet<_> = accepted
        .iter()
        .filter_map(|child| child.result().as_object())
        .flat_map(|fields| fields.keys())
        .collect();
    let mut conflicts = Vec::new();
    for key in keys {
        let values = accepted
            .iter()
            .filter_map(|child| Some((&child.agent, child.result().get(key)?)));
        let sides = panel::sides(values);
        if sides.len() > 1 {
            conflicts.push(Disagreement {
                key: Some(key.clone()),
                sides,
            });
        }
    }
    conflicts
}

/// What the child votes for: the value of `by`, or else its whole result.
fn ballot_of(state: &State, by: Option<&Template>, child: &Child) -> Value {
    let Some(by) = by else {
        return child.result().clone();
    };
    let view =
        ExpressionScope::of_attempt(state, child, child.attempts.len()).with_result(child.result());
    // This does not fail, because an answer for which `by` fails is not accepted.
    by.evaluate(&view.for_work(), &Budget::default())
        .unwrap_or_default()
}

/// A vote is won when exactly one value has `quorum` votes. `pending` agents have yet to answer.
fn count_votes(
    state: &State,
    by: Option<&Template>,
    accepted: &[&Child],
    quorum: usize,
    pending: usize,
) -> PanelAction {
    if accepted.len() < quorum {
        return PanelAction::Wait;
    }
    let ballots: Vec<_> = accepted
        .iter()
        .map(|child| ballot_of(state, by, child))
        .collect();
    let sides = panel::sides(accepted.iter().map(|child| &child.agent).zip(&ballots));
    let with_quorum: Vec<_> = sides
        .iter()
        .filter(|side| side.agents.len() >= quorum)
        .collect();
    if with_quorum.is_empty() && pending > 0 {
        return PanelAction::Wait;
    }

    let mut payload = payload::SlotEnded {
        votes: Some(sides.clone()),
        ..payload::SlotEnded::default()
    };
    // Dissent is recorded even if the vote is won.
    if sides.len() > 1 {
        payload.conflicts.push(Disagreement {
            key: None,
            sides: sides.clone(),
        });
    }
    let [winning_side] = with_quorum[..] else {
        let votes = counted(quorum, "vote");
        payload.detail = Some(format!("no one answer has the {votes} that it needs"));
        return PanelAction::Fail {
            outcome: Outcome::Conflict,
            payload,
        };
    };
    let winners = accepted
        .iter()
        .zip(&ballots)
        .filter(|(_, ballot)| **ballot == winning_side.value)
        .map(|(child, _)| child.number);
    PanelAction::Fill {
        filling: Filling::Agreed(winners.collect()),
        payload,
    }
}
