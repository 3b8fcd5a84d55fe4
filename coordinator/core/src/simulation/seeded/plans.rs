//! Plans made from a seed, and what the checkers need to know of them.

use crate::plan::{PinSnapshot, Pins, Plan, Program, Source};
use fastrand::Rng;
use muster_base::{PlanName, parse_duration};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(super) const AGENTS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Range {
    Everything,
    /// Nothing that makes time matter: no hedge, vote, deadline or limit.
    Timeless,
}

/// What a call's author consented to.
pub(super) struct Consent {
    pub idempotent: bool,
    pub retry: usize,
    /// It waits for an agent that is unavailable, and for how long.
    pub patience: Option<Duration>,
    pub has_quorum: bool,
    pub undoable: bool,
    pub is_alone: bool,
    pub needs_approval: bool,
    pub is_rechecked: bool,
    /// Its agents are asked one after another.
    pub in_turn: bool,
    /// The steps that it waits for, by way of any others.
    pub builds_on: Vec<String>,
}

pub(super) struct Cast {
    pub program: Program,
    pub pins: Pins,
    pub text: String,
    /// By the step's name, which no other step has. Each call sends that as `step`.
    pub calls: BTreeMap<String, Consent>,
    pub most_children: Option<usize>,
}

struct Author {
    rng: Rng,
    range: Range,
    named: usize,
    calls: BTreeMap<String, Consent>,
    stored: Vec<Value>,
    /// The steps that may be rechecked.
    plain: Vec<String>,
}

impl Cast {
    pub(super) fn generate(seed: u64, range: Range) -> Self {
        let mut author = Author {
            rng: Rng::with_seed(!seed),
            range,
            named: 0,
            calls: BTreeMap::new(),
            stored: Vec::new(),
            plain: Vec::new(),
        };
        let root = author.plan("root", 0);
        let most_children = root["limits"]["children"]
            .as_u64()
            .map(|most| most as usize);
        author.stored.push(root);
        Self {
            calls: author.calls,
            most_children,
            ..Self::of(&author.stored)
        }
    }

    /// The last of `documents` is the root.
    pub(super) fn of(documents: &[Value]) -> Self {
        let pin = || PinSnapshot {
            skills: vec!["k".into()],
            ..PinSnapshot::default()
        };
        let pins: Pins = AGENTS.map(|name| (name.parse().unwrap(), pin())).into();
        let (mut shelf, mut program) = (BTreeMap::<PlanName, Arc<Plan>>::new(), None);
        for document in documents {
            let source = Source::gather("plan.json".into(), format!("{document:#}"), |_| {
                Err(String::new())
            });
            let (made, _) = source
                .check(&shelf, Some(&pins))
                .unwrap_or_else(|faults| panic!("{document}\n{}", faults[0].rendered));
            shelf.insert(made.root.name.clone(), Arc::clone(&made.root));
            program = Some(made);
        }
        let text = documents
            .iter()
            .map(|document| format!("{document}\n"))
            .collect();
        Self {
            program: program.unwrap(),
            pins,
            text,
            calls: BTreeMap::new(),
            most_children: None,
        }
    }
}

impl Author {
    fn one_in(&mut self, odds: u8) -> bool {
        self.rng.u8(..odds) == 0
    }

    /// Sometimes gives the key one of the values.
    fn maybe<T: Into<Value>, const N: usize>(
        &mut self,
        odds: u8,
        holder: &mut Value,
        key: &str,
        values: [T; N],
    ) -> bool {
        let value = self.rng.choice(values).filter(|_| self.one_in(odds));
        value.map(|value| holder[key] = value.into()).is_some()
    }

    fn is_timed(&self) -> bool {
        self.range == Range::Everything
    }

    fn plan(&mut self, name: &str, depth: usize) -> Value {
        let mut plan = json!({"name": name, "steps": self.steps(depth, &[])});
        if self.is_timed() {
            self.maybe(3, &mut plan, "deadline", ["20s", "2m", "10m"]);
            self.maybe(
                10,
                &mut plan,
                "limits",
                [json!({"children": 5}), json!({"attempts": 8})],
            );
        }
        plan
    }

    fn steps(&mut self, depth: usize, around: &[String]) -> Value {
        let (mut steps, mut earlier) = (Map::new(), Vec::<(String, Vec<String>)>::new());
        for _ in 0..self.rng.usize(1..=3 - depth.min(1)) {
            self.named += 1;
            let name = format!("s{}", self.named);
            let source = self
                .rng
                .choice(&earlier)
                .cloned()
                .filter(|_| !self.one_in(3));
            let mut builds_on: Vec<_> = around
                .iter()
                .chain(source.iter().flat_map(|(_, calls)| calls))
                .cloned()
                .collect();
            let known: Vec<_> = self.calls.keys().cloned().collect();
            let mut step = self.step(
                &name,
                depth,
                &builds_on,
                source.as_ref().map(|(name, _)| name.as_str()),
            );
            builds_on.extend(
                self.calls
                    .keys()
                    .filter(|call| !known.contains(call))
                    .cloned(),
            );
            if self.maybe(
                3,
                &mut step,
                "for_each",
                [json!([1]), json!([1, 2]), json!([1, 2, 3])],
            ) {
                self.maybe(2, &mut step, "require", ["any", "50%"]);
                self.maybe(3, &mut step, "concurrency", [1, 2]);
            }
            if self.maybe(7, &mut step, "repeat", [json!({"max": 2})])
                && step.get("agent").is_some_and(Value::is_string)
            {
                let on_max = self.rng.choice(["fail", "last"]);
                step["repeat"] =
                    json!({"until": "${{ result.n == 1 }}", "max": 3, "on_max": on_max});
            }
            self.plain
                .retain(|plain| *plain != name || step.get("repeat").is_none());
            self.maybe(3, &mut step, "on_failure", ["continue"]);
            steps.insert(name.clone(), step);
            earlier.push((name, builds_on));
        }
        steps.into()
    }

    fn step(
        &mut self,
        name: &str,
        depth: usize,
        builds_on: &[String],
        source: Option<&str>,
    ) -> Value {
        let mut step = match self.rng.u8(..12) {
            0 | 1 if depth < 2 => json!({"steps": self.steps(depth + 1, builds_on)}),
            2 if depth < 2 => {
                let plan = self.plan(&format!("plan-{name}"), depth + 1);
                self.stored.push(plan);
                json!({"plan": format!("plan-{name}")})
            }
            _ => return self.call(name, builds_on, source),
        };
        source
            .into_iter()
            .for_each(|source| step["needs"] = source.into());
        if self.is_timed() {
            self.maybe(4, &mut step, "deadline", ["5s", "1m"]);
        }
        step
    }

    fn call(&mut self, name: &str, builds_on: &[String], source: Option<&str>) -> Value {
        let mut agents = AGENTS;
        self.rng.shuffle(&mut agents);
        let mut step = json!({
            "agent": agents[0],
            "send": {"step": name, "from": source.map(|source| format!("${{{{ steps.{source}.result }}}}"))},
            "expect": {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}},
            "check": "${{ result.n < 100 }}",
        });
        let idempotent = self.maybe(2, &mut step, "idempotent", [true]);
        if self.maybe(3, &mut step, "agent", [&agents[..2], &agents[..3]]) {
            let combine = self
                .rng
                .choice(["first", "first", "collect", "merge", "vote"])
                .filter(|way| self.is_timed() || *way != "vote");
            step["combine"] = combine.unwrap_or("first").into();
            match combine {
                Some("first") if idempotent && self.is_timed() => {
                    self.maybe(2, &mut step, "hedge", ["0s", "1s"])
                }
                Some("collect" | "merge") => self.maybe(2, &mut step, "quorum", [1]),
                _ => false,
            };
        }
        let policy = json!({"max": 2, "delay": "1s", "if": "${{ error.outcome != 'invalid' }}"});
        self.maybe(2, &mut step, "retry", [json!(1), json!(2), policy]);
        let by_task = json!({"expect": "any", "send": {"cancel": "${{ child.remote_task_id }}"}});
        let undos = [
            by_task,
            json!({"expect": "any"}),
            json!({"expect": "any", "retry": 2, "agent": agents[3]}),
        ];
        let undoable = self.maybe(3, &mut step, "compensate", undos);
        if self.is_timed() {
            self.maybe(2, &mut step, "deadline", ["10s", "1m"]);
            self.maybe(4, &mut step, "timeout", ["2s", "8s"]);
            self.maybe(4, &mut step, "on_unknown", ["escalate"]);
            self.maybe(8, &mut step, "on_unavailable", ["fail"]);
            self.maybe(6, &mut step, "on_question", ["fail"]);
            self.maybe(8, &mut step, "session", ["task", "context"]);
        }
        let needs_approval = self.is_timed()
            && self.maybe(
                5,
                &mut step,
                "approval",
                [json!({"role": "r"}), json!({"role": "r", "expires": "20s"})],
            );
        let may_run_again = |name: &&str| self.plain.iter().any(|plain| plain == name);
        let recheck = source.filter(may_run_again).filter(|_| needs_approval);
        recheck
            .into_iter()
            .for_each(|source| step["approval"]["recheck"] = source.into());
        self.plain
            .extend((idempotent && !undoable && !needs_approval).then(|| name.to_owned()));
        let retry = step["retry"]
            .as_u64()
            .or(step["retry"]["max"].as_u64())
            .unwrap_or(0) as usize;
        let deadline = parse_duration(step["deadline"].as_str().unwrap_or("15m")).ok();
        let (is_alone, in_turn) = (step["agent"].is_string(), step["combine"] == "first");
        self.calls.insert(
            name.to_owned(),
            Consent {
                idempotent,
                retry,
                patience: deadline.filter(|_| step["on_unavailable"] != "fail"),
                has_quorum: step.get("quorum").is_some(),
                undoable,
                is_alone,
                needs_approval,
                is_rechecked: recheck.is_some(),
                in_turn,
                builds_on: builds_on.to_vec(),
            },
        );
        step
    }
}
