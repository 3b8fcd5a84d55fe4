//! A plan as it is written. These types give both the list of known keys and the schema for editors.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// A Muster plan: how a task splits into work for agents.
#[derive(Deserialize, JsonSchema)]
#[schemars(title = "Muster plan", deny_unknown_fields)]
pub(super) struct PlanDocument {
    /// The plan's name, which is also its skill id.
    #[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"))]
    pub name: String,
    /// What the plan does. Callers see it on the card.
    pub description: Option<String>,
    /// A JSON Schema for the input, or the path of a file that holds one.
    pub input: Option<Value>,
    /// How long the whole task may take, such as 30s. The default is 24h.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub deadline: Option<Value>,
    /// The steps, by name. A step starts once every step that it names has ended.
    #[schemars(with = "BTreeMap<String, StepDocument>")]
    pub steps: Map<String, Value>,
    /// The task's result. The default is each step's result under its name.
    pub output: Option<Value>,
    /// The result in words, for chat clients.
    pub text: Option<String>,
}

/// One step. It needs `agent`, `skill` or `value`.
#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "a step: keys such as `agent` and `expect`")]
#[schemars(rename = "Step", deny_unknown_fields)]
pub(super) struct StepDocument {
    /// The agent to call: `name`, `name@^1.2`, a list of those, or an expression that gives some of `among`.
    #[serde(default)]
    #[schemars(schema_with = "one_or_many")]
    pub agent: Option<Value>,
    /// The agents that an expression in `agent` may give.
    #[serde(default)]
    #[schemars(schema_with = "one_or_many")]
    pub among: Option<Value>,
    /// How several agents fill one slot.
    pub combine: Option<CombineWord>,
    /// How many accepted results a slot needs. The default is all, or for a vote an agreeing majority.
    #[schemars(range(min = 1))]
    pub quorum: Option<usize>,
    /// An expression over `result` on which votes are compared. The default is the whole result.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub by: Option<Value>,
    /// Start the next agent after this long, without waiting for a failure. It needs `idempotent`.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub hedge: Option<Value>,
    /// A skill that the agent's pinned card must offer. Without `agent`: every agent that offers it.
    pub skill: Option<String>,
    /// In place of an agent: the step's result.
    pub value: Option<Value>,
    /// What to send. A string goes as text, anything else as data. The default is `item`, or else the caller's parts.
    pub send: Option<Value>,
    /// A list of A2A parts to send as well.
    pub attach: Option<Value>,
    /// What a result must be: a JSON Schema, the path of one, `text`, `parts` or `any`.
    pub expect: Option<Value>,
    /// The name of the artifact that holds the result.
    pub artifact: Option<String>,
    /// An expression over `result` that must hold, or a list of them.
    #[serde(default)]
    #[schemars(schema_with = "one_or_many")]
    pub check: Option<Value>,
    /// A list. The step has one slot for each item.
    pub for_each: Option<Value>,
    /// How many slots run at once. The default is 64.
    #[schemars(range(min = 1))]
    pub concurrency: Option<u32>,
    /// How many slots must be filled: `all` (the default), `any`, a number, or a share such as `80%`.
    #[serde(default)]
    #[schemars(schema_with = "require")]
    pub require: Option<Value>,
    /// Steps that must end first, although this one uses nothing from them.
    #[serde(default)]
    #[schemars(schema_with = "one_or_many")]
    pub needs: Option<Value>,
    /// An expression. If it is false, the step is skipped.
    #[serde(rename = "if")]
    pub condition: Option<Value>,
    /// What the step's failure does to the task.
    pub on_failure: Option<OnFailure>,
    /// What follows when nothing shows whether a call arrived.
    pub on_unknown: Option<OnUnknown>,
    /// How long a child may take over all its attempts. The default is 15m.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub deadline: Option<Value>,
    /// How long one attempt may take.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Value>,
    /// Further attempts after a failed or invalid one. The default is 0.
    #[schemars(range(max = 100))]
    pub retry: Option<u32>,
    /// Whether doing the work twice is harmless. Only then is work in doubt tried again.
    pub idempotent: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnFailure {
    /// The task fails, and its other children are stopped.
    #[default]
    Fail,
    /// The task goes on without this step and its dependants.
    Continue,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnUnknown {
    /// The child ends `unknown`.
    #[default]
    Fail,
    /// The task waits for `muster tasks resolve`.
    Escalate,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Combine")]
pub(super) enum CombineWord {
    /// One after another, until one is accepted.
    #[default]
    First,
    /// All at once. The result lists theirs, in agent order.
    Collect,
    /// All at once. The result is the one that enough of them agree on.
    Vote,
    /// All at once. Their objects are joined key by key, and differing values are a conflict.
    Merge,
}

fn one_or_many(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
}

fn require(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "integer"], "minimum": 1, "pattern": "^(all|any|[0-9.]+ ?%)$"})
}

/// The JSON Schema of a plan file.
pub(crate) fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(PlanDocument).to_value());
    &SCHEMA
}

fn keys_of(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect()
}

pub(super) fn plan_keys() -> Vec<&'static str> {
    keys_of(json_schema())
}

pub(super) fn step_keys() -> Vec<&'static str> {
    keys_of(&json_schema()["$defs"]["Step"])
}

/// Keys that are kept for features which are not built. They are refused by name, so none passes for a typo.
pub(super) const RESERVED_PLAN_KEYS: &[&str] = &["limits"];
pub(super) const RESERVED_STEP_KEYS: &[&str] = &[
    "approval",
    "compensate",
    "goal",
    "instruct",
    "model",
    "on_question",
    "output",
    "plan",
    "repeat",
    "session",
    "steps",
    "tool",
];
