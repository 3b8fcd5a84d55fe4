//! What a simulated model replies in a round of a goal.
//!
//! Like a real model, it knows only its briefing. Most replies are sound, and the rest are the
//! mistakes that the machine must catch.

use super::plans::callees::{AGENTS, TOOLS};
use super::plans::{PROPOSED_STEP, PROPOSED_STEP_RETRIES, result_check};
use super::random::Draw;
use a2a_types::Part;
use fastrand::Rng;
use serde_json::{Map, Value, json};

/// No request and no result has this number, so no answer may.
pub(super) const INVENTED_NUMBER: &str = "987654";

/// One reply in the making.
struct GoalModel<'a> {
    rng: &'a mut Rng,
    briefing: &'a Value,
}

pub(super) fn reply_to(briefing: &Value, rng: &mut Rng) -> Part {
    GoalModel { rng, briefing }.reply()
}

impl<'a> GoalModel<'a> {
    fn reply(&mut self) -> Part {
        let reply = match self.rng.u8(..24) {
            0 => return Part::text("Let me think about that."),
            1 => self.unsound_proposal(),
            2 | 3 => self.proposal_outside_catalogue(),
            4 => json!({"next": "decline", "text": "Nothing here can do that."}),
            5 | 6 => json!({"next": "answer", "text": format!("It is {INVENTED_NUMBER}.")}),
            _ if self.wants_to_answer() => self.sound_answer(),
            _ => self.sound_proposal(),
        };
        Part::data(reply)
    }

    /// The steps of the earlier rounds, each with its `step` name, what it `was` and its `result`.
    fn progress(&self) -> &'a [Value] {
        self.briefing["progress"].as_array().unwrap()
    }

    /// It sometimes goes on proposing although it has been told that nothing more will be run.
    fn wants_to_answer(&mut self) -> bool {
        if self.briefing["proposals_left"] == 0 {
            !self.rng.one_in(3)
        } else {
            !self.progress().is_empty() && self.rng.one_in(3)
        }
    }

    fn sound_answer(&self) -> Value {
        let mut numbers = self.progress().iter().map(|step| &step["result"]["n"]);
        let text = match numbers.find(|n| n.is_number()) {
            Some(n) => format!("It is {n}."),
            None => "There is no result.".to_owned(),
        };
        json!({"next": "answer", "text": text})
    }

    fn sound_proposal(&mut self) -> Value {
        let mut calls = Vec::new();
        for _ in 0..self.rng.pick([1, 1, 2]) {
            let call = match self.rng.choice(self.progress()) {
                Some(earlier) if self.rng.bool() => self.repeat_of(earlier),
                _ => self.call_within_catalogue(),
            };
            calls.push(call);
        }
        self.proposal_of(calls)
    }

    fn unsound_proposal(&mut self) -> Value {
        let mut call = self.call_within_catalogue();
        match self.rng.u8(..4) {
            0 => return json!({"next": "ponder"}),
            1 => call["idempotent"] = true.into(),
            2 => call["needs"] = "no_such_step".into(),
            _ => call = json!({}),
        }
        self.proposal_of(vec![call])
    }

    fn proposal_outside_catalogue(&mut self) -> Value {
        let catalogue = self.catalogue();
        let mut others: Vec<_> = AGENTS.into_iter().chain(TOOLS).collect();
        others.retain(|callee| !catalogue.contains(callee));
        let callee = self
            .rng
            .choice(others)
            .expect("no goal may call everything");
        let call = self.call_to(callee);
        self.proposal_of(vec![call])
    }

    /// Gives the calls names that no earlier step has, in the form that the goal's `mode` asks for.
    /// In `step` mode only the first call is proposed.
    fn proposal_of(&self, calls: Vec<Value>) -> Value {
        let names = (self.progress().len()..).map(|number| format!("p{number}"));
        let mut named_calls = names.zip(calls);
        if self.briefing["input"]["mode"] == "step" {
            let (name, call) = named_calls.next().unwrap();
            json!({"next": "call", "name": name, "call": call})
        } else {
            let steps: Map<_, _> = named_calls.collect();
            json!({"next": "plan", "plan": {"steps": steps}})
        }
    }

    /// The agents and tools that it may call, as a step names them.
    fn catalogue(&self) -> Vec<&'a str> {
        let entries = self.briefing["catalogue"].as_array().unwrap();
        let name_of = |entry: &'a Value| entry["tool"].as_str().or(entry["agent"].as_str());
        entries.iter().filter_map(name_of).collect()
    }

    fn call_within_catalogue(&mut self) -> Value {
        let catalogue = self.catalogue();
        let callee = self.rng.choice(catalogue).unwrap();
        self.call_to(callee)
    }

    /// There are only two jobs, so a call may also repeat an earlier one by chance.
    fn call_to(&mut self, callee: &str) -> Value {
        let key = if TOOLS.contains(&callee) {
            "tool"
        } else {
            "agent"
        };
        let mut call = json!({
            key: callee,
            "send": {"step": PROPOSED_STEP, "job": self.rng.pick(["x", "y"])},
            "check": result_check(),
        });
        if let Some(earlier) = self.rng.choice(self.progress())
            && earlier["state"] == "completed"
            && self.rng.one_in(3)
        {
            let name = earlier["step"].as_str().unwrap();
            call["send"]["from"] = format!("${{{{ steps.{name}.result }}}}").into();
        }
        self.rng
            .maybe_set(3, &mut call, "retry", [PROPOSED_STEP_RETRIES]);
        self.rng.maybe_set(4, &mut call, "timeout", ["2s"]);
        self.rng
            .maybe_set(6, &mut call, "for_each", [json!([1, 2])]);
        self.rng.maybe_set(3, &mut call, "on_failure", ["continue"]);
        call
    }

    /// The call of an earlier step, whatever became of it. The keys of its message may come in
    /// another order, which does not make it another message.
    fn repeat_of(&mut self, earlier: &Value) -> Value {
        let mut call = earlier["was"].clone();
        if self.rng.one_in(3) {
            call["send"].sort_all_objects();
        }
        call
    }
}
