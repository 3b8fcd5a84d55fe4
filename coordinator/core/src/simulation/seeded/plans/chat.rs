//! Writes a random chat plan: one whose calls answer in text, and whose result is made of those
//! texts. Only there can a stream end with no more than the rest of its draft.

use super::callees::{AGENTS, MODELS};
use crate::simulation::seeded::random::Draw;
use crate::simulation::seeded::speeches::{INVALID_ENDING, USUAL_ENDING};
use fastrand::Rng;
use serde_json::{Map, Value, json};

/// How deep groups and stored plans may be nested.
const MAX_DEPTH: usize = 2;

struct ChatPlanGenerator<'a> {
    rng: &'a mut Rng,
    step_count: usize,
    stored_plans: Vec<Value>,
}

/// The stored plans, and then the root. None has `stream` yet.
pub(super) fn generate_documents(rng: &mut Rng) -> Vec<Value> {
    let mut generator = ChatPlanGenerator {
        rng,
        step_count: 0,
        stored_plans: Vec::new(),
    };
    let mut root = generator.body(0);
    let mut documents = generator.stored_plans;
    root["name"] = "root".into();
    rng.maybe_set(4, &mut root, "attach", ["${{ message.parts }}"]);
    documents.push(root);
    documents
}

impl ChatPlanGenerator<'_> {
    /// The `steps` of a plan or a group, and an `output` that joins their texts as drafts are joined.
    fn body(&mut self, depth: usize) -> Value {
        let max_steps = if depth == 0 { 3 } else { 2 };
        let mut steps = Map::new();
        let mut texts = Vec::new();
        let mut previous_name = None;
        for _ in 0..self.rng.usize(1..=max_steps) {
            self.step_count += 1;
            let name = format!("s{}", self.step_count);
            let mut step = self.step(&name, depth);
            if let Some(previous) = previous_name.replace(name.clone())
                && !self.rng.one_in(4)
            {
                step["needs"] = previous.into();
            }
            // The result of a step that may fail is not used.
            if !self.rng.maybe_set(5, &mut step, "on_failure", ["continue"]) {
                texts.push(text_of_step(&name, &step));
            }
            steps.insert(name, step);
        }
        if self.rng.one_in(6) || texts.is_empty() {
            texts.push("That is all.".into());
        }
        json!({"steps": steps, "output": texts.join("\n\n")})
    }

    fn step(&mut self, name: &str, depth: usize) -> Value {
        let may_nest = depth < MAX_DEPTH;
        let mut step = match self.rng.u8(..10) {
            0 if may_nest => self.body(depth + 1),
            1 if may_nest => self.stored_plan(name, depth),
            2 | 3 => self.call(name, "model", MODELS),
            _ => self.call(name, "agent", AGENTS),
        };
        if step["combine"] == "collect" {
            return step;
        }
        let lists = [json!([1, 2]), json!([1, 2, 3])];
        if self.rng.maybe_set(5, &mut step, "for_each", lists) {
            self.rng.maybe_set(3, &mut step, "concurrency", [1, 2]);
        }
        let repeats = [
            json!({"max": 2}),
            json!({"until": ends_with(USUAL_ENDING), "max": 3, "on_max": "last"}),
        ];
        self.rng.maybe_set(6, &mut step, "repeat", repeats);
        step
    }

    fn stored_plan(&mut self, step_name: &str, depth: usize) -> Value {
        let name = format!("plan-{step_name}");
        let mut plan = self.body(depth + 1);
        plan["name"] = json!(name);
        self.stored_plans.push(plan);
        json!({"plan": name})
    }

    /// `key` is the one that names its callees.
    fn call<const N: usize>(&mut self, name: &str, key: &str, mut callees: [&str; N]) -> Value {
        self.rng.shuffle(&mut callees);
        let mut step = json!({
            key: callees[0],
            "send": {"step": name},
            "expect": "text",
            "check": format!("${{{{ !result.endsWith('{INVALID_ENDING}') }}}}"),
            "idempotent": true,
        });
        self.rng.maybe_set(1, &mut step, "retry", [1, 3]);
        self.rng.maybe_set(3, &mut step, "timeout", ["2s", "1m"]);
        if self.rng.maybe_set(3, &mut step, key, [&callees[..]]) {
            match self.rng.u8(..5) {
                0 => step["combine"] = "collect".into(),
                1 => {
                    step["combine"] = "vote".into();
                    step["by"] = ends_with(USUAL_ENDING).into();
                }
                2 | 3 => step["hedge"] = self.rng.pick(["0s", "100ms"]).into(),
                _ => {}
            }
        }
        step
    }
}

fn ends_with(ending: &str) -> String {
    format!("${{{{ result.endsWith('{ending}') }}}}")
}

/// An expression for the step's result as one text.
fn text_of_step(name: &str, step: &Value) -> String {
    let is_list = step.get("for_each").is_some() || step["combine"] == "collect";
    let join = if is_list { r".join('\n\n')" } else { "" };
    format!("${{{{ steps.{name}.result{join} }}}}")
}
