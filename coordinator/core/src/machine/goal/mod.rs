//! Goals: steps in which a model proposes plans, round by round, until it can answer.
//!
//! This module only reads the state. For each round, `decide` makes a `GoalRound`, and uses it to
//! build what the model is shown (`briefing`) and to check what the model replies (`proposal`).
//! A model may not make up numbers, which `grounding` checks.

mod briefing;
mod grounding;
pub mod numbers;
mod proposal;

pub(super) use proposal::{ModelReply, Proposal, ProposalError};

use super::event::FrameNo;
use super::scope::ExpressionScope;
use super::{Run, SlotId, State, StepEnd};
use crate::plan::{
    Budget, Goal, PinSnapshot, Pins, Plan, Program, Scope, Variable, Work, narrow_pins,
};
use muster_base::{AgentName, StepName};
use serde_json::{Map, Value};

/// Reads from a task's state what its goals have proposed and run.
#[derive(Clone, Copy)]
pub struct Goals<'a> {
    state: &'a State,
}

impl State {
    pub fn goals(&self) -> Goals<'_> {
        Goals { state: self }
    }
}

impl<'a> Goals<'a> {
    /// If the frame runs a proposed plan: the round in which that plan was proposed.
    pub(super) fn round_of_proposal(self, frame: FrameNo) -> Option<FrameNo> {
        self.proposed_document(frame)?;
        let act = self.state.frame(frame).parent?.run;
        Some(self.state.run(act).frame)
    }

    /// If the frame runs a proposed plan: that plan, as the model wrote it.
    fn proposed_document(self, frame: FrameNo) -> Option<&'a Value> {
        self.state.frame(frame).request.as_ref()?.plan.as_deref()
    }

    /// The frames of the plans that were run in the rounds before this one, in order.
    fn plans_run_before(self, round: FrameNo) -> impl Iterator<Item = FrameNo> {
        let state = self.state;
        let round = state.frame(round);
        let earlier_rounds = match round.parent.zip(round.round) {
            Some((SlotId { run, slot }, number)) => {
                &state.run(run).slots[slot].frames()[..number - 1]
            }
            None => &[],
        };
        earlier_rounds.iter().filter_map(move |earlier| {
            let act = state.run(*state.frame(*earlier).runs.get(Goal::ACT)?);
            act.slots.first()?.frames().first().copied()
        })
    }

    /// The runs that completed in the plans of earlier rounds. No two have the same step name.
    pub(super) fn runs_completed_before(self, round: FrameNo) -> impl Iterator<Item = &'a Run> {
        let state = self.state;
        self.plans_run_before(round)
            .flat_map(move |plan| state.frame(plan).runs.values())
            .map(move |run| state.run(*run))
            .filter(|run| run.ended_as() == Some(StepEnd::Completed))
    }

    /// The step names of those runs. A plan that is proposed in this round may refer to them.
    pub(super) fn steps_completed_before(self, round: FrameNo) -> Vec<StepName> {
        self.runs_completed_before(round)
            .map(|run| run.step.clone())
            .collect()
    }

    /// For the `act` step of a round: the proposed plan that it runs, once that has started.
    pub fn latest_proposal<'p>(self, program: &'p Program, run: &Run) -> Option<&'p Plan> {
        let mut frames = run.slots.first()?.frames().iter().copied();
        let frame = frames.find(|frame| self.round_of_proposal(*frame).is_some())?;
        let (_, plan) = self.state.steps().body_of(program, frame);
        plan
    }
}

/// One slot of a goal, as it stands in one of its rounds.
pub(super) struct GoalRound<'a> {
    state: &'a State,
    program: &'a Program,
    pub goal: &'a Goal,
    /// The round's own frame.
    frame: FrameNo,
    /// What the goal asks for, as a JSON string.
    text: Value,
    /// What the proposed plans get as their `input`.
    pub input: Value,
}

impl<'a> GoalRound<'a> {
    /// Evaluates the goal's text and input for the round. An error says why an expression failed.
    pub(super) fn of(
        state: &'a State,
        program: &'a Program,
        frame: FrameNo,
    ) -> Result<Self, String> {
        let SlotId { run, slot } = state.frame(frame).parent.ok_or("it is in no goal")?;
        let Work::Goal(_, goal) = &state.steps().step_of(program, run).work else {
            return Err("it is in no goal".into());
        };
        let view = ExpressionScope::of_slot(state, state.run(run), slot).for_work();
        let budget = Budget::default();
        let input = if let Some(input) = &goal.input {
            input.evaluate(&view, &budget)?
        } else if let Some(item) = view.item() {
            item.clone()
        } else {
            view.variable(Variable::Input).into_owned()
        };
        let text = goal.text.evaluate_text(&view, &budget)?.into();
        Ok(Self {
            state,
            program,
            goal,
            frame,
            text,
            input,
        })
    }

    /// How many more plans or calls may be run, counting one in this round.
    pub(super) fn proposals_left(&self) -> usize {
        let round_number = self.state.frame(self.frame).round.unwrap_or(1);
        (self.goal.max + 1).saturating_sub(round_number)
    }

    /// What the model may call: the goal's `among`, less what the task's caller may not call.
    fn catalogue(&self) -> Pins {
        let named: Pins = self
            .goal
            .among
            .iter()
            .filter_map(|callee| Some((callee.name.clone(), self.snapshot_of(&callee.name)?)))
            .collect();
        let offered = narrow_pins(&named, &self.goal.among);
        match &self.state.request.may_call[..] {
            [] => offered,
            allowed => narrow_pins(&offered, allowed),
        }
    }

    /// What is known of the agent under the task's pin. `None` if the task has no pin for it.
    fn snapshot_of(&self, agent: &AgentName) -> Option<PinSnapshot> {
        let pin = self.state.pins.get(agent)?;
        if let Some(snapshot) = self.program.snapshots.get(pin) {
            return Some(snapshot.clone());
        }
        // A plan's tests have no registry, so the tools that the goal names are taken to exist.
        let named_tools = self
            .goal
            .among
            .iter()
            .filter(|callee| callee.name == *agent)
            .filter_map(|callee| callee.tool.clone());
        Some(PinSnapshot {
            skills: named_tools.collect(),
            ..PinSnapshot::default()
        })
    }

    /// The results of the earlier rounds' steps, by step name.
    pub(super) fn results_by_step(&self) -> Map<String, Value> {
        let runs = self.state.goals().runs_completed_before(self.frame);
        runs.map(|run| {
            (
                run.step.to_string(),
                self.state.results().result_of(run).clone(),
            )
        })
        .collect()
    }
}
