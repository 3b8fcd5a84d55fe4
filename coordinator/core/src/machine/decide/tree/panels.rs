//! Runs a panel, which is a slot that has several agents: chooses the agents, starts their
//! children, and ends the slot. `combining` says which of those is due.

use super::combining::{PanelAction, next_action};
use crate::machine::decide::Decider;
use crate::machine::decide::sending::Substitute;
use crate::machine::scope::ExpressionScope;
use crate::machine::{ChildNo, EventKind, Outcome, RunNo};
use crate::plan::{AgentRef, Agents, Budget, Call, Combine};
use muster_base::{AgentName, clip, counted, did_you_mean};
use serde_json::Value;

/// How much of a wrong agent name its error quotes.
const MAX_QUOTED_NAME_CHARS: usize = 64;

/// Reads the value of an `agent` expression: one name or a list of names, each of them in `among`.
fn parse_chosen_agents(choice: &Value, among: &[AgentRef]) -> Result<Vec<AgentName>, String> {
    let names = match choice {
        Value::Array(names) => names.as_slice(),
        name => std::slice::from_ref(name),
    };
    if !(1..=among.len()).contains(&names.len()) {
        return Err(format!(
            "`agent` gives {}, and must give from 1 to {}",
            counted(names.len(), "name"),
            among.len()
        ));
    }
    let look_up = |name: &Value| match among.iter().find(|agent| *name == agent.name.as_str()) {
        Some(agent) => Ok(agent.name.clone()),
        None => Err(format!(
            "`agent` gives {}, which is not in `among`; {}",
            clip(&name.to_string(), MAX_QUOTED_NAME_CHARS),
            did_you_mean("", among.iter().map(|agent| agent.name.as_str()))
        )),
    };
    names.iter().map(look_up).collect()
}

impl Decider<'_> {
    pub(crate) fn open_panel(&mut self, call: &Call, run: RunNo, slot: usize) {
        let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
        let mut agents = match self.choose_agents(call, &view) {
            Ok(agents) => agents,
            Err(why) => return self.fail_step_at_slot(run, slot, why),
        };
        if self.state.redrive().earlier_task().is_some()
            && matches!(call.combine, Combine::First { .. })
        {
            self.put_earlier_winner_first(&mut agents, call, run, slot);
        }
        self.emit(EventKind::SlotOpened { run, agents });
        self.advance_panel(call, run, slot);
    }

    fn choose_agents(
        &self,
        call: &Call,
        view: &ExpressionScope<'_>,
    ) -> Result<Vec<AgentName>, String> {
        match &call.agents {
            Agents::Listed(listed) => Ok(listed.iter().map(|agent| agent.name.clone()).collect()),
            Agents::Offering | Agents::Same => call
                .skill
                .as_ref()
                .and_then(|skill| self.state.offers.get(skill))
                .cloned()
                .ok_or_else(|| "no agent offers the skill".to_owned()),
            Agents::Chosen(expression, among) => {
                let choice = expression.evaluate(view, &Budget::default())?;
                parse_chosen_agents(&choice, among)
            }
        }
    }

    /// If a substitute did the work in the redriven task, moves it to the front. The agents before
    /// it must not get the chance to do that work again.
    fn put_earlier_winner_first(
        &mut self,
        agents: &mut [AgentName],
        call: &Call,
        run: RunNo,
        slot: usize,
    ) {
        let winner = agents.iter().position(|agent| {
            let Ok(parts) = self.compose_for_slot(call, run, slot, agent) else {
                return false;
            };
            self.find_redriven_work(call, run, slot, agent, &parts)
                .is_some_and(|work| work.reusable_result.is_some())
        });
        if let Some(position) = winner {
            agents[..=position].rotate_right(1);
        }
    }

    /// Moves the panel as far as it can go.
    pub(super) fn advance_panel(&mut self, call: &Call, run: RunNo, slot: usize) {
        while let Some(panel) = self.state.tree().open_panel(run, slot) {
            match next_action(self.state, call, panel, self.now) {
                PanelAction::Wait => return self.drop_waiters_past_quorum(&panel.children.clone()),
                PanelAction::StartNextAgent => {
                    let position = panel.children.len();
                    let is_last = position + 1 == panel.agents.len();
                    let hedge_at = match call.combine {
                        Combine::First { hedge: Some(wait) } if !is_last => Some(self.now + wait),
                        _ => None,
                    };
                    self.start_child(call, run, slot, panel.agents[position].clone(), hedge_at);
                }
                PanelAction::Fill { filling, payload } => {
                    self.cancel_children(&panel.children.clone(), "its slot had been filled");
                    self.emit(EventKind::SlotEnded {
                        run,
                        slot,
                        outcome: Outcome::Accepted,
                        filling: Some(filling),
                        payload,
                    });
                }
                PanelAction::Fail { outcome, payload } => {
                    self.cancel_children(&panel.children.clone(), "its slot could not be filled");
                    self.emit(EventKind::SlotEnded {
                        run,
                        slot,
                        outcome,
                        filling: None,
                        payload,
                    });
                }
            }
        }
    }

    fn cancel_children(&mut self, children: &[ChildNo], why: &str) {
        for child in children {
            self.stop_child(*child, Outcome::Canceled, why);
        }
    }

    /// Whether the child's slot has as many accepted results as its `quorum` asks for.
    pub(crate) fn has_quorum(&self, child: ChildNo) -> bool {
        let call = self.call_of(child);
        // Accepted votes may still disagree, and a vote ends by itself once enough of them agree.
        if !matches!(call.combine, Combine::Collect | Combine::Merge) {
            return false;
        }
        let Some(quorum) = call.quorum else {
            return false;
        };
        let child = self.state.child(child);
        let Some(panel) = self.state.tree().open_panel(child.run, child.slot) else {
            return false;
        };
        let members = panel.children.iter().map(|other| self.state.child(*other));
        members.filter(|member| member.is_accepted()).count() >= quorum
    }

    /// Once a panel has its quorum, gives up on the children that wait for an unavailable agent.
    fn drop_waiters_past_quorum(&mut self, children: &[ChildNo]) {
        for &child in children {
            let id = self.state.child(child).current_attempt();
            if let Some(hold) = self.state.queues().reason_for_wait(id)
                && self.has_quorum(child)
            {
                let why = hold.why.clone();
                self.give_up_unless_worth_waiting(id, &why, Substitute::Unavailable, self.now);
            }
        }
    }
}
