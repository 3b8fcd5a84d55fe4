//! Starts the agents of a slot that has several, and decides what fills it.

use crate::machine::decide::Decision;
use crate::machine::payload;
use crate::machine::scope::View;
use crate::machine::state::child::Phase;
use crate::machine::state::panel;
use crate::machine::state::panel::{Disagreement, Filling, Panel, Side};
use crate::machine::{Child, ChildNo, EventKind, Fate, Outcome, RunNo};
use crate::plan::{Agents, Budget, Call, Combine, Template};
use muster_base::{AgentName, clip, counted, did_you_mean};
use serde_json::Value;
use std::collections::BTreeSet;

/// What a slot needs next.
enum Next {
    Wait,
    Start,
    End(Outcome, Option<Filling>, Box<payload::SlotEnded>),
}

fn filled(filling: Filling, payload: payload::SlotEnded) -> Next {
    Next::End(Outcome::Accepted, Some(filling), Box::new(payload))
}

impl Decision<'_> {
    pub(in crate::machine::decide) fn open_slot(&mut self, call: &Call, run: RunNo, slot: usize) {
        match self.choose_agents(call, &View::of_slot(self.state, self.state.run(run), slot)) {
            Ok(mut agents) => {
                if self.state.redrive_of().is_some()
                    && matches!(call.combine, Combine::First { .. })
                {
                    self.put_finisher_first(&mut agents, call, (run, slot));
                }
                self.emit(EventKind::SlotOpened { run, agents });
                self.tend_panel(call, run, slot);
            }
            Err(why) => self.fail_slot(run, slot, why),
        }
    }

    /// If a substitute did the work in the earlier task, the agents before it must not get the chance to do it again.
    fn put_finisher_first(&mut self, agents: &mut [AgentName], call: &Call, slot: (RunNo, usize)) {
        let has_result = |agent| {
            let parts = self.first_message(call, slot, agent).ok();
            parts
                .and_then(|parts| self.inheritance(call, slot, agent, &parts))
                .is_some_and(|(_, result)| result.is_some())
        };
        if let Some(position) = agents.iter().position(has_result) {
            agents[..=position].rotate_right(1);
        }
    }

    fn choose_agents(&self, call: &Call, view: &View<'_>) -> Result<Vec<AgentName>, String> {
        let (choice, among) = match &call.agents {
            Agents::Listed(listed) => {
                return Ok(listed.iter().map(|one| one.name.clone()).collect());
            }
            Agents::Offering | Agents::Same => {
                let offering = call
                    .skill
                    .as_ref()
                    .and_then(|skill| self.state.offers.get(skill));
                return offering
                    .cloned()
                    .ok_or_else(|| "no agent offers the skill".to_owned());
            }
            Agents::Chosen(choice, among) => (choice.evaluate(view, &Budget::default())?, among),
        };
        let names = choice
            .as_array()
            .map_or(std::slice::from_ref(&choice), Vec::as_slice);
        if !(1..=among.len()).contains(&names.len()) {
            return Err(format!(
                "`agent` gives {}, and must give from 1 to {}",
                counted(names.len(), "name"),
                among.len()
            ));
        }
        let allowed = |name: &Value| {
            among
                .iter()
                .find(|one| *name == one.name.as_str())
                .map(|one| one.name.clone())
                .ok_or_else(|| {
                    let choices = did_you_mean("", among.iter().map(|one| one.name.as_str()));
                    format!(
                        "`agent` gives {}, which is not in `among`; {choices}",
                        clip(&name.to_string(), 64)
                    )
                })
        };
        names.iter().map(allowed).collect()
    }

    /// Moves one slot as far as it can go.
    pub(in crate::machine::decide) fn tend_panel(&mut self, call: &Call, run: RunNo, slot: usize) {
        while let Some(panel) = self.state.open_panel(run, slot) {
            let children: Vec<_> = panel
                .children
                .iter()
                .map(|child| self.state.child(*child))
                .collect();
            let next = match &call.combine {
                Combine::First { .. } => self.take_first(call, panel, &children),
                _ => self.take_together(call, panel, &children),
            };
            match next {
                Next::Wait => return self.stop_waiting_past_quorum(&panel.children.clone()),
                Next::Start => {
                    let is_last = children.len() + 1 == panel.agents.len();
                    let hedge = if let Combine::First { hedge } = call.combine {
                        hedge.filter(|_| !is_last)
                    } else {
                        None
                    };
                    let (agent, hedge_at) = (
                        panel.agents[children.len()].clone(),
                        hedge.map(|wait| self.now + wait),
                    );
                    self.start_child(call, (run, slot), agent, hedge_at);
                }
                Next::End(outcome, filling, payload) => {
                    let why = if filling.is_some() {
                        "its slot had been filled"
                    } else {
                        "its slot could not be filled"
                    };
                    for child in panel.children.clone() {
                        self.stop_child(child, Outcome::Canceled, why);
                    }
                    self.emit(EventKind::SlotEnded {
                        run,
                        slot,
                        outcome,
                        filling,
                        payload: *payload,
                    });
                }
            }
        }
    }

    /// Whether the child's slot has the accepted results that its `quorum` asks for.
    pub(in crate::machine::decide) fn has_quorum(&self, child: ChildNo) -> bool {
        let (call, child) = (self.work_of(child).1, self.state.child(child));
        // Accepted votes may still disagree, and a vote ends by itself once enough agree.
        let quorum = call
            .quorum
            .filter(|_| matches!(call.combine, Combine::Collect | Combine::Merge));
        quorum
            .zip(self.state.open_panel(child.run, child.slot))
            .is_some_and(|(quorum, panel)| {
                panel
                    .children
                    .iter()
                    .filter(|other| self.state.child(**other).is_accepted())
                    .count()
                    >= quorum
            })
    }

    fn stop_waiting_past_quorum(&mut self, children: &[ChildNo]) {
        for child in children {
            let id = self.state.child(*child).current_attempt();
            if let Some(why) = self.state.wait_for_agent(id).map(|hold| hold.why.clone())
                && self.has_quorum(*child)
            {
                self.end_unless_it_waits(id, &why, false, self.now);
            }
        }
    }

    fn take_first(&self, call: &Call, panel: &Panel, children: &[&Child]) -> Next {
        let Some(latest) = children.last() else {
            return Next::Start;
        };
        if let Some(winner) = children.iter().find(|child| child.is_accepted()) {
            return filled(Filling::One(winner.number), payload::SlotEnded::default());
        }
        let has_next = children.len() < panel.agents.len();
        let Some(verdict) = &latest.verdict else {
            return if panel.hedge_at.is_some_and(|time| time <= self.now) {
                Next::Start
            } else {
                Next::Wait
            };
        };
        // Like `retry`, a second agent is consent only to repeat work that has definitely ended.
        let is_over = |phase| matches!(phase, Phase::Closed(Fate::Ended | Fate::NeverStarted));
        let has_ended = verdict.outcome != Outcome::TimedOut
            && latest.attempts.iter().all(|attempt| is_over(attempt.phase));
        if has_next && (has_ended || call.idempotent) {
            Next::Start
        } else if children.iter().any(|child| child.verdict.is_none()) {
            Next::Wait
        } else {
            let held_back = if has_next {
                "; the next agent is not tried, because the step is not `idempotent`"
            } else {
                ""
            };
            let detail = format!(
                "{}: {}{held_back}",
                latest.agent,
                verdict.detail.as_deref().unwrap_or_default()
            );
            Next::End(
                verdict.outcome,
                None,
                Box::new(payload::SlotEnded::failed(detail)),
            )
        }
    }

    /// Only a vote may be decided before everyone has answered. Nothing else here depends on who answers first.
    fn take_together(&self, call: &Call, panel: &Panel, children: &[&Child]) -> Next {
        let size = panel.agents.len();
        let quorum = call
            .quorum
            .unwrap_or(if matches!(call.combine, Combine::Vote { .. }) {
                size / 2 + 1
            } else {
                size
            });
        let accepted: Vec<_> = children
            .iter()
            .copied()
            .filter(|child| child.is_accepted())
            .collect();
        let pending = size
            - children
                .iter()
                .filter(|child| child.verdict.is_some())
                .count();
        let numbers = || accepted.iter().map(|child| child.number).collect();
        match &call.combine {
            _ if accepted.len() + pending < quorum => {
                let detail = format!(
                    "it needs {} from {}",
                    counted(quorum, "accepted result"),
                    counted(size, "agent")
                );
                Next::End(
                    Outcome::Failed,
                    None,
                    Box::new(payload::SlotEnded::failed(detail)),
                )
            }
            _ if children.len() < size => Next::Start,
            Combine::Vote { by } => self.count_votes(by.as_ref(), &accepted, quorum, pending),
            _ if pending > 0 => Next::Wait,
            Combine::Merge => match differences(&accepted) {
                none if none.is_empty() => {
                    filled(Filling::Merged(numbers()), payload::SlotEnded::default())
                }
                conflicts => {
                    let keys: Vec<_> = conflicts
                        .iter()
                        .flat_map(|conflict| &conflict.key)
                        .map(|key| format!("`{key}`"))
                        .collect();
                    let payload = payload::SlotEnded {
                        conflicts,
                        ..payload::SlotEnded::failed(format!(
                            "the agents differ over {}",
                            keys.join(", ")
                        ))
                    };
                    Next::End(Outcome::Conflict, None, Box::new(payload))
                }
            },
            _ => filled(Filling::List(numbers()), payload::SlotEnded::default()),
        }
    }

    fn count_votes(
        &self,
        by: Option<&Template>,
        accepted: &[&Child],
        quorum: usize,
        pending: usize,
    ) -> Next {
        if accepted.len() < quorum {
            return Next::Wait;
        }
        let ballot = |child: &&Child| {
            let view = View::of_attempt(self.state, child, child.attempts.len())
                .with_result(child.result());
            // An answer for which `by` fails is invalid, and so is not among these.
            by.map_or_else(
                || child.result().clone(),
                |by| by.evaluate(&view, &Budget::default()).unwrap_or_default(),
            )
        };
        let ballots: Vec<_> = accepted.iter().map(ballot).collect();
        let sides = panel::sides(accepted.iter().map(|child| &child.agent).zip(&ballots));
        let carried: Vec<&Side> = sides
            .iter()
            .filter(|side| side.agents.len() >= quorum)
            .collect();
        let agrees = |ballot: &Value| matches!(carried[..], [only] if only.value == *ballot);
        let winners: Vec<_> = accepted
            .iter()
            .zip(&ballots)
            .filter(|(_, ballot)| agrees(ballot))
            .map(|(child, _)| child.number)
            .collect();
        let conflicts = (sides.len() > 1)
            .then(|| Disagreement {
                key: None,
                sides: sides.clone(),
            })
            .into_iter()
            .collect();
        let payload = payload::SlotEnded {
            votes: Some(sides.clone()),
            conflicts,
            detail: None,
        };
        match winners.first() {
            Some(_) => filled(Filling::Agreed(winners), payload),
            None if pending > 0 && carried.is_empty() => Next::Wait,
            None => {
                let detail = Some(format!(
                    "no one answer has the {} that it needs",
                    counted(quorum, "vote")
                ));
                Next::End(
                    Outcome::Conflict,
                    None,
                    Box::new(payload::SlotEnded { detail, ..payload }),
                )
            }
        }
    }
}

/// The keys over which the children's objects differ, in sorted order.
fn differences(accepted: &[&Child]) -> Vec<Disagreement> {
    let keys: BTreeSet<_> = accepted
        .iter()
        .filter_map(|child| child.result().as_object())
        .flat_map(|fields| fields.keys())
        .collect();
    let compare = |key: &String| {
        let sides = panel::sides(
            accepted
                .iter()
                .filter_map(|child| Some((&child.agent, child.result().get(key)?))),
        );
        (sides.len() > 1).then(|| Disagreement {
            key: Some(key.clone()),
            sides,
        })
    };
    keys.into_iter().filter_map(compare).collect()
}
