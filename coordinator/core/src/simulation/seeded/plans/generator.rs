//! Writes a random plan, as JSON. To have the simulator use a new step key, set it here.

use super::{AGENTS, CallSpec, GeneratedPlan, N_LIMIT, PlanFeatures};
use crate::simulation::seeded::random::Draw;
use fastrand::Rng;
use muster_base::parse_duration;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// How deep groups and stored plans may be nested.
const MAX_DEPTH: usize = 2;
/// The `deadline` of a call that gives none.
const DEFAULT_DEADLINE: &str = "15m";

pub(super) struct PlanGenerator {
    rng: Rng,
    features: PlanFeatures,
    step_count: usize,
    calls: BTreeMap<String, CallSpec>,
    stored_plans: Vec<Value>,
    /// The names of the calls that an approval may name as its `recheck`.
    recheckable: Vec<String>,
}

/// Where in the plan a new step goes.
struct StepContext {
    name: String,
    /// How many groups and stored plans are around it.
    depth: usize,
    /// The earlier step of the same body that it depends on, if any.
    dependency: Option<String>,
    /// The names of all the calls that must have ended before it begins.
    builds_on: Vec<String>,
}

/// A step that has been written, and that later steps of its body may depend on.
struct EarlierStep {
    name: String,
    /// The names of the calls in it, and of those that it builds on.
    calls: Vec<String>,
}

impl PlanGenerator {
    pub(super) fn new(seed: u64, features: PlanFeatures) -> Self {
        Self {
            rng: Rng::with_seed(!seed),
            features,
            step_count: 0,
            calls: BTreeMap::new(),
            stored_plans: Vec::new(),
            recheckable: Vec::new(),
        }
    }

    pub(super) fn generate(mut self) -> GeneratedPlan {
        let root = self.plan("root", 0);
        let max_children = root["limits"]["children"].as_u64();
        let mut documents = self.stored_plans;
        documents.push(root);
        GeneratedPlan {
            calls: self.calls,
            max_children: max_children.map(|max| max as usize),
            ..GeneratedPlan::from_documents(documents)
        }
    }

    /// One time in `odds`, sets the object's `key` to one of the values. Returns whether it did.
    fn maybe_set<T: Into<Value>, const N: usize>(
        &mut self,
        odds: u8,
        object: &mut Value,
        key: &str,
        values: [T; N],
    ) -> bool {
        let value = self.rng.pick(values);
        let is_set = self.rng.one_in(odds);
        if is_set {
            object[key] = value.into();
        }
        is_set
    }

    fn may_depend_on_time(&self) -> bool {
        self.features == PlanFeatures::All
    }

    fn plan(&mut self, name: &str, depth: usize) -> Value {
        let mut plan = json!({"name": name, "steps": self.body(depth, &[])});
        if self.may_depend_on_time() {
            self.maybe_set(3, &mut plan, "deadline", ["20s", "2m", "10m"]);
            let limits = [json!({"children": 5}), json!({"attempts": 8})];
            self.maybe_set(10, &mut plan, "limits", limits);
        }
        plan
    }

    /// The `steps` of a plan or a group. `outer_calls` are the calls that all of them build on.
    fn body(&mut self, depth: usize, outer_calls: &[String]) -> Value {
        let max_steps = if depth == 0 { 3 } else { 2 };
        let mut steps = Map::new();
        let mut earlier_steps = Vec::new();
        for _ in 0..self.rng.usize(1..=max_steps) {
            let context = self.next_context(depth, outer_calls, &earlier_steps);
            let calls_before: Vec<_> = self.calls.keys().cloned().collect();
            steps.insert(context.name.clone(), self.step(&context));

            let own_calls = self
                .calls
                .keys()
                .filter(|call| !calls_before.contains(call));
            let mut calls = context.builds_on;
            calls.extend(own_calls.cloned());
            earlier_steps.push(EarlierStep {
                name: context.name,
                calls,
            });
        }
        steps.into()
    }

    /// Names the next step of a body, and chooses which of the earlier ones it depends on.
    fn next_context(
        &mut self,
        depth: usize,
        outer_calls: &[String],
        earlier_steps: &[EarlierStep],
    ) -> StepContext {
        self.step_count += 1;
        let mut context = StepContext {
            name: format!("s{}", self.step_count),
            depth,
            dependency: None,
            builds_on: outer_calls.to_vec(),
        };
        if let Some(earlier) = self.rng.choice(earlier_steps)
            && !self.rng.one_in(3)
        {
            context.dependency = Some(earlier.name.clone());
            context.builds_on.extend_from_slice(&earlier.calls);
        }
        context
    }

    fn step(&mut self, context: &StepContext) -> Value {
        let may_nest = context.depth < MAX_DEPTH;
        let mut step = match self.rng.u8(..12) {
            0 | 1 if may_nest => self.group(context),
            2 if may_nest => self.stored_plan(context),
            _ => self.agent_call(context),
        };

        let lists = [json!([1]), json!([1, 2]), json!([1, 2, 3])];
        if self.maybe_set(3, &mut step, "for_each", lists) {
            self.maybe_set(2, &mut step, "require", ["any", "50%"]);
            self.maybe_set(3, &mut step, "concurrency", [1, 2]);
        }
        if self.maybe_set(7, &mut step, "repeat", [json!({"max": 2})]) {
            self.recheckable.retain(|name| *name != context.name);
            // Only a single agent's result is sure to have an `n`.
            if step["agent"].is_string() {
                let on_max = self.rng.pick(["fail", "last"]);
                step["repeat"] =
                    json!({"until": "${{ result.n == 1 }}", "max": 3, "on_max": on_max});
            }
        }
        self.maybe_set(3, &mut step, "on_failure", ["continue"]);
        step
    }

    fn group(&mut self, context: &StepContext) -> Value {
        let mut step = json!({"steps": self.body(context.depth + 1, &context.builds_on)});
        self.add_nesting_keys(&mut step, context);
        step
    }

    fn stored_plan(&mut self, context: &StepContext) -> Value {
        let name = format!("plan-{}", context.name);
        let plan = self.plan(&name, context.depth + 1);
        self.stored_plans.push(plan);
        let mut step = json!({"plan": name});
        self.add_nesting_keys(&mut step, context);
        step
    }

    /// Adds the keys that a group and a stored plan have in common.
    fn add_nesting_keys(&mut self, step: &mut Value, context: &StepContext) {
        if let Some(dependency) = &context.dependency {
            step["needs"] = json!(dependency);
        }
        if self.may_depend_on_time() {
            self.maybe_set(4, step, "deadline", ["5s", "1m"]);
        }
    }

    fn agent_call(&mut self, context: &StepContext) -> Value {
        let mut agents = AGENTS;
        self.rng.shuffle(&mut agents);
        let mut step = bare_call("agent", agents[0], context);
        self.maybe_set(2, &mut step, "idempotent", [true]);
        if self.maybe_set(3, &mut step, "agent", [&agents[..2], &agents[..3]]) {
            self.add_combine(&mut step);
        }
        self.maybe_add_retry(&mut step);

        let undos = [
            json!({"expect": "any", "send": {"cancel": "${{ child.remote_task_id }}"}}),
            json!({"expect": "any"}),
            json!({"expect": "any", "retry": 2, "agent": agents[3]}),
        ];
        self.maybe_set(3, &mut step, "compensate", undos);
        if self.may_depend_on_time() {
            self.maybe_add_failure_keys(&mut step);
            self.maybe_set(6, &mut step, "on_question", ["fail"]);
            self.maybe_set(8, &mut step, "session", ["task", "context"]);
            self.maybe_add_approval(&mut step, context);
        }
        self.note_call(&step, context);
        step
    }

    /// Says how the results of a step's several agents make one.
    fn add_combine(&mut self, step: &mut Value) {
        let combine = self
            .rng
            .pick(["first", "first", "collect", "merge", "vote"]);
        // A vote takes the answers that come first.
        if combine == "vote" && !self.may_depend_on_time() {
            step["combine"] = "first".into();
            return;
        }
        step["combine"] = combine.into();
        match combine {
            "first" if is_idempotent(step) && self.may_depend_on_time() => {
                self.maybe_set(2, step, "hedge", ["0s", "1s"]);
            }
            "collect" | "merge" => {
                self.maybe_set(2, step, "quorum", [1]);
            }
            _ => {}
        }
    }

    fn maybe_add_retry(&mut self, step: &mut Value) {
        let policy = json!({"max": 2, "delay": "1s", "if": "${{ error.outcome != 'invalid' }}"});
        self.maybe_set(2, step, "retry", [json!(1), json!(2), policy]);
    }

    /// The keys that say when a call gives up, and what follows then.
    fn maybe_add_failure_keys(&mut self, step: &mut Value) {
        self.maybe_set(2, step, "deadline", ["10s", "1m"]);
        self.maybe_set(4, step, "timeout", ["2s", "8s"]);
        self.maybe_set(4, step, "on_unknown", ["escalate"]);
        self.maybe_set(8, step, "on_unavailable", ["fail"]);
    }

    fn maybe_add_approval(&mut self, step: &mut Value, context: &StepContext) {
        let approvals = [json!({"role": "r"}), json!({"role": "r", "expires": "20s"})];
        if self.maybe_set(5, step, "approval", approvals)
            && let Some(dependency) = &context.dependency
            && self.recheckable.contains(dependency)
        {
            step["approval"]["recheck"] = json!(dependency);
        }
    }

    /// Notes what a finished call says, for the rules and for later steps.
    fn note_call(&mut self, step: &Value, context: &StepContext) {
        let spec = spec_of_call(step, context);
        if spec.is_idempotent && !spec.has_undo && !spec.needs_approval {
            self.recheckable.push(context.name.clone());
        }
        self.calls.insert(context.name.clone(), spec);
    }
}

/// A call with only the keys that all have. `key` is the one that names its `callee`.
fn bare_call(key: &str, callee: &str, context: &StepContext) -> Value {
    let earlier_result = context
        .dependency
        .as_ref()
        .map(|name| format!("${{{{ steps.{name}.result }}}}"));
    json!({
        key: callee,
        "send": {"step": context.name, "from": earlier_result},
        "expect": {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}},
        "check": format!("${{{{ result.n < {N_LIMIT} }}}}"),
    })
}

fn is_idempotent(step: &Value) -> bool {
    step["idempotent"] == true
}

fn spec_of_call(step: &Value, context: &StepContext) -> CallSpec {
    let max_retries = step["retry"].as_u64().or(step["retry"]["max"].as_u64());
    let deadline = step["deadline"].as_str().unwrap_or(DEFAULT_DEADLINE);
    let waits_for_agent = step["on_unavailable"] != "fail";
    CallSpec {
        is_idempotent: is_idempotent(step),
        max_retries: max_retries.unwrap_or(0) as usize,
        max_wait_for_agent: waits_for_agent.then(|| parse_duration(deadline).unwrap()),
        has_quorum: step.get("quorum").is_some(),
        has_undo: step.get("compensate").is_some(),
        has_single_agent: step["agent"].is_string(),
        has_substitutes: step["combine"] == "first",
        needs_approval: step.get("approval").is_some(),
        has_recheck: step["approval"].get("recheck").is_some(),
        builds_on: context.builds_on.clone(),
    }
}
