//! One slot of a goal, as it stands in one of its rounds: what the model is shown, and whether its proposal may be taken.

pub mod numbers;

use super::event::FrameNo;
use super::scope::View;
use super::{Run, RunNo, State, StepEnd};
use crate::plan::{
    Budget, Goal, PinSnapshot, Pins, Plan, Program, Scope, Variable, Work, json, narrowed,
};
use muster_base::{Kind, StepName, clip, to_json};
use numbers::{Figure, Sources, each_text, figures};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// The model sees this much of a value. Its plans get the whole.
const MAX_SHOWN_CHARS: usize = 8000;
const MAX_GAPS_SHOWN: usize = 20;
/// A shorter number may well be in two places by chance.
const TELLING_CHARS: usize = 4;

/// What an expression may need besides its data.
fn is_constant(figure: &Figure<'_>) -> bool {
    let size = figure.value.abs();
    size.fract() == 0.0 && size <= 10.0 || [100.0, 1e3, 1e6].contains(&size)
}

/// A model's reply in a round of a goal. The schema of proposals lets the fields be missing, so that
/// the model can be told which one it forgot.
#[derive(Deserialize)]
#[serde(tag = "next", rename_all = "snake_case")]
pub(super) enum ModelReply {
    Plan {
        #[serde(default)]
        plan: Value,
    },
    Call {
        name: Option<String>,
        #[serde(default)]
        call: Value,
    },
    Answer {
        text: Option<String>,
    },
    Decline {
        text: Option<String>,
    },
}

impl ModelReply {
    pub(super) fn is_decline(reply: &Value) -> bool {
        matches!(Self::deserialize(reply), Ok(Self::Decline { .. }))
    }
}

pub(super) enum Proposal {
    Plan(Box<Plan>),
    Answer(String),
    Decline(String),
}

pub(super) enum Objection {
    Unsound(String),
    /// The answer has numbers that come from nowhere.
    Ungrounded(String),
}

impl State {
    /// The round of a goal in which the frame runs a proposed plan, if it does.
    pub(super) fn round_of_proposal(&self, frame: FrameNo) -> Option<FrameNo> {
        self.frame(frame).request.as_ref()?.plan.as_ref()?;
        Some(self.run(self.frame(frame).parent?.0).frame)
    }

    /// The frame of the plan that was run in each round before this one.
    fn acts_before(&self, round: FrameNo) -> impl Iterator<Item = FrameNo> {
        let earlier = self.frame(round).parent.zip(self.frame(round).round);
        let earlier = earlier.map_or(&[][..], |((run, slot), number)| {
            &self.run(run).slots[slot].frames()[..number - 1]
        });
        earlier.iter().filter_map(|round| {
            self.run(*self.frame(*round).runs.get(Goal::ACT)?)
                .slots
                .first()?
                .frames()
                .first()
                .copied()
        })
    }

    /// The steps of those plans that completed. No two have the same name.
    pub(super) fn done_before(&self, round: FrameNo) -> impl Iterator<Item = &Run> {
        let runs = self
            .acts_before(round)
            .flat_map(|act| self.frame(act).runs.values())
            .map(|run| self.run(*run));
        runs.filter(|run| matches!(run.end, Some((StepEnd::Completed, _))))
    }

    pub(super) fn names_before(&self, round: FrameNo) -> Vec<StepName> {
        self.done_before(round)
            .map(|run| run.step.clone())
            .collect()
    }

    /// The plan that the model last proposed for one of the run's slots, and that was run.
    pub fn latest_proposal<'p>(&self, program: &'p Program, run: &Run) -> Option<&'p Plan> {
        let is_proposal = |frame: &&FrameNo| self.round_of_proposal(**frame).is_some();
        self.body_of(
            program,
            *run.slots.first()?.frames().iter().find(is_proposal)?,
        )
        .1
    }
}

pub(super) struct GoalRound<'a> {
    state: &'a State,
    program: &'a Program,
    pub goal: &'a Goal,
    round: FrameNo,
    text: Value,
    pub input: Value,
}

fn shown(value: &Value) -> Value {
    match to_json(value) {
        long if long.chars().count() > MAX_SHOWN_CHARS => {
            format!("(JSON, cut short) {}", clip(&long, MAX_SHOWN_CHARS)).into()
        }
        _ => value.clone(),
    }
}

fn listed(figures: impl Iterator<Item = String>) -> Option<String> {
    let mut all: Vec<_> = figures.take(50).collect();
    all.dedup();
    (!all.is_empty()).then(|| clip(&all.join(", "), 600))
}

impl<'a> GoalRound<'a> {
    /// An error is that of an expression.
    pub(super) fn of(
        state: &'a State,
        program: &'a Program,
        round: FrameNo,
    ) -> Result<Self, String> {
        let (run, slot): (RunNo, _) = state.frame(round).parent.ok_or("it is in no goal")?;
        let Work::Goal(_, goal) = &state.step_of(program, run).work else {
            return Err("it is in no goal".into());
        };
        let (view, budget) = (
            View::of_slot(state, state.run(run), slot),
            Budget::default(),
        );
        let input = match &goal.input {
            Some(input) => input.evaluate(&view, &budget)?,
            None => view
                .item()
                .cloned()
                .unwrap_or_else(|| view.variable(Variable::Input).into_owned()),
        };
        Ok(Self {
            text: goal.text.evaluate_text(&view, &budget)?.into(),
            state,
            program,
            goal,
            round,
            input,
        })
    }

    /// How many more plans or calls may be run.
    pub(super) fn acts_left(&self) -> usize {
        (self.goal.max + 1).saturating_sub(self.state.frame(self.round).round.unwrap_or(1))
    }

    /// What the goal names, less what the task's caller may not call.
    fn catalogue(&self) -> Pins {
        let pinned = |name: &muster_base::AgentName| {
            // A plan's tests have no registry.
            let named = self
                .goal
                .among
                .iter()
                .filter(|callee| callee.name == *name)
                .filter_map(|callee| callee.tool.clone());
            let unknown = || PinSnapshot {
                skills: named.collect(),
                ..PinSnapshot::default()
            };
            Some((
                name.clone(),
                self.program
                    .snapshots
                    .get(self.state.pins.get(name)?)
                    .cloned()
                    .unwrap_or_else(unknown),
            ))
        };
        let all = narrowed(
            &self
                .goal
                .among
                .iter()
                .map(|callee| &callee.name)
                .filter_map(pinned)
                .collect(),
            &self.goal.among,
        );
        match &self.state.request.may_call[..] {
            [] => all,
            allowed => narrowed(&all, allowed),
        }
    }

    fn describe_catalogue(&self) -> Vec<Value> {
        let mut entries = Vec::new();
        for (name, pin) in self.catalogue() {
            let skills = pin.skills.iter().map(|skill| Some(skill.as_str()));
            for skill in skills
                .chain((pin.skills.is_empty() && pin.kind != Some(Kind::Tools)).then_some(None))
            {
                let mut entry = match skill {
                    Some(tool) if pin.kind == Some(Kind::Tools) => {
                        json!({"tool": format!("{name}/{tool}")})
                    }
                    Some(skill) if pin.skills.len() > 1 => json!({"agent": name, "skill": skill}),
                    _ => json!({"agent": name}),
                };
                entry["does"] = pin
                    .blurbs
                    .get(skill.unwrap_or_default())
                    .map(String::as_str)
                    .into();
                let schemas = pin
                    .contracts
                    .iter()
                    .flat_map(|all| ["takes", "gives"].into_iter().zip(all.texts(skill)));
                for (key, schema) in
                    schemas.filter_map(|(key, text)| Some((key, text?.parse::<Value>().ok()?)))
                {
                    entry[key] = shown(&schema);
                }
                entries.push(entry);
            }
        }
        entries
    }

    fn progress(&self) -> Vec<Value> {
        let state = self.state;
        let of_step = |act: FrameNo, run: &Run| {
            let (word, plan) = (
                state.step_state(run).0,
                state
                    .frame(act)
                    .request
                    .as_ref()
                    .and_then(|request| request.plan.as_ref()),
            );
            let mut entry = json!({"step": run.step, "was": plan.map(|plan| shown(&plan["steps"][run.step.as_str()])), "state": word});
            match run.end {
                Some((StepEnd::Completed, _)) => entry["result"] = shown(state.result_of(run)),
                _ => {
                    entry["why"] = run
                        .detail
                        .as_ref()
                        .or(state
                            .frame(act)
                            .verdict
                            .as_ref()
                            .and_then(|end| end.detail.as_ref()))
                        .cloned()
                        .into()
                }
            }
            let gaps = state.gaps(run).take(MAX_GAPS_SHOWN).filter_map(|(slot, gap)| {
                Some(json!({"item": shown(run.items.as_ref()?.get(slot)?), "outcome": gap.outcome, "why": gap.detail}))
            });
            if let gaps @ [_, ..] = &gaps.collect::<Vec<_>>()[..] {
                entry["missing"] = gaps.into();
            }
            entry
        };
        let steps = |act| {
            state
                .frame(act)
                .runs
                .values()
                .map(move |run| (act, state.run(*run)))
        };
        let mut all: Vec<_> = state.acts_before(self.round).flat_map(steps).collect();
        all.sort_by_key(|(_, run)| run.number);
        all.into_iter()
            .map(|(act, run)| of_step(act, run))
            .collect()
    }

    /// All that the model is told. As JSON, nothing that an agent wrote can pass for another part of it.
    pub(super) fn briefing(&self) -> Value {
        json!({
            "goal": self.text,
            "input": shown(&self.input),
            "catalogue": self.describe_catalogue(),
            "progress": self.progress(),
            "proposals_left": self.acts_left(),
        })
    }

    pub(super) fn results(&self) -> Map<String, Value> {
        self.state
            .done_before(self.round)
            .map(|run| (run.step.to_string(), self.state.result_of(run).clone()))
            .collect()
    }

    fn results_so_far(&self) -> impl Iterator<Item = &Value> {
        self.state
            .done_before(self.round)
            .map(|run| self.state.result_of(run))
    }

    /// Takes a reply that has passed the schema of proposals.
    pub(super) fn weigh(&self, reply: &Value) -> Result<Proposal, Objection> {
        let required = |text: Option<String>| {
            text.filter(|text| !text.trim().is_empty())
                .ok_or_else(|| Objection::Unsound("it has no `text`".into()))
        };
        let reply = ModelReply::deserialize(reply)
            .map_err(|error| Objection::Unsound(error.to_string()))?;
        let document = match reply {
            ModelReply::Plan { plan } => plan,
            ModelReply::Call {
                name: Some(name),
                call,
            } => json!({"steps": {name: call}}),
            ModelReply::Call { name: None, .. } => {
                return Err(Objection::Unsound("the call has no `name`".into()));
            }
            ModelReply::Answer { .. } if self.goal.is_dry => {
                return Err(Objection::Unsound(
                    "a plan is asked for, and not an answer".into(),
                ));
            }
            ModelReply::Answer { text } => {
                let text = required(text)?;
                self.check_answer(&text)?;
                return Ok(Proposal::Answer(text));
            }
            ModelReply::Decline { text } => return required(text).map(Proposal::Decline),
        };
        if json::weight(&document) > 1 << 20 {
            return Err(Objection::Unsound("the plan is too large".into()));
        }
        let plan = Plan::proposed(
            document,
            self.state.names_before(self.round),
            &self.catalogue(),
        );
        let plan = plan.and_then(|plan| self.check_literals(&plan.document).map(|()| plan));
        plan.map(|plan| Proposal::Plan(Box::new(plan)))
            .map_err(Objection::Unsound)
    }

    fn check_answer(&self, text: &str) -> Result<(), Objection> {
        let (state, asked) = (self.state, Sources::of([&self.text, &self.input]));
        let mut sources = Sources::of(self.results_so_far());
        // An agent that repeats what it was sent does not make that true. A year is a fair thing to infer.
        for plan in state
            .acts_before(self.round)
            .filter_map(|act| state.frame(act).request.as_ref()?.plan.as_ref())
        {
            each_text(plan, &mut |text| {
                let is_its_own = |one: &Figure<'_>| {
                    one.written.len() >= TELLING_CHARS
                        && !is_constant(one)
                        && !(one.written.len() == 4 && (1900.0..2100.0).contains(&one.value))
                };
                figures(text)
                    .into_iter()
                    .filter(is_its_own)
                    .for_each(|one| sources.forget(&one));
            });
        }
        let invented = figures(text)
            .into_iter()
            .filter(|one| !sources.bears_out(one) && !asked.bears_out(one))
            .map(|one| one.written.to_owned());
        listed(invented).map_or(Ok(()), |all| {
            Err(Objection::Ungrounded(format!(
                "the answer has numbers that are in neither the request nor a result: {all}"
            )))
        })
    }

    /// A plan may not retype a result's figures, nor make a result of a figure of the model's own.
    fn check_literals(&self, document: &Value) -> Result<(), String> {
        let (asked, results) = (
            Sources::of([&self.text, &self.input]),
            Sources::of(self.results_so_far()),
        );
        let find = |value: &Value, is_wrong: &dyn Fn(&Figure<'_>, &str) -> bool| {
            let mut wrong = Vec::new();
            each_text(value, &mut |text| {
                let all = figures(text)
                    .into_iter()
                    .filter(|one| !asked.has_exactly(one) && is_wrong(one, text));
                wrong.extend(all.map(|one| one.written.to_owned()));
            });
            listed(wrong.into_iter())
        };
        let mut holders = vec![document];
        while let Some(holder) = holders.pop() {
            let is_call = holder.get("agent").or(holder.get("tool")).is_some();
            for value in ["send", "for_each", "value", "output"].map(|key| &holder[key]) {
                let is_retyped = |one: &Figure<'_>, _: &str| {
                    one.written.len() >= TELLING_CHARS
                        && !is_constant(one)
                        && results.has_exactly(one)
                };
                let is_made_up = |one: &Figure<'_>, text: &str| {
                    let reads_data = text.contains("${{")
                        && ["steps.", "input", "item"]
                            .iter()
                            .any(|name| text.contains(name));
                    !(is_call || reads_data && is_constant(one))
                };
                if let Some(all) = find(value, &is_retyped) {
                    return Err(format!(
                        "the plan retypes {all} from a result; refer to it as `${{{{ steps.NAME.result }}}}`"
                    ));
                } else if let Some(all) = find(value, &is_made_up) {
                    return Err(format!(
                        "the plan would make a result of {all}, which the request does not hold"
                    ));
                }
            }
            holders.extend(
                holder["steps"]
                    .as_object()
                    .into_iter()
                    .flat_map(Map::values),
            );
        }
        Ok(())
    }
}
