//! Compiles one step.

use super::Compiler;
use crate::plan::document::{KnownKeys, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Body, Dependency, Expect, Require, Step, Template, Work};
use muster_base::{StepName, did_you_mean};
use serde_json::Value;

pub(crate) const DEFAULT_CONCURRENCY: usize = 64;
const MAX_CONCURRENCY: usize = 100_000;
/// The keys of any step, and then the further keys of each kind of work but a call, which has all the rest.
const COMMON_KEYS: [&str; 8] = [
    "expect",
    "check",
    "for_each",
    "require",
    "needs",
    "if",
    "on_failure",
    "repeat",
];
const KEYS_BY_WORK: [(&str, &[&str]); 4] = [
    ("goal", &["send", "concurrency"]),
    ("value", &[]),
    ("steps", &["output", "concurrency", "deadline"]),
    ("plan", &["send", "attach", "concurrency", "deadline"]),
];

/// The keys that mean something only to an A2A agent, or not to a tool.
const ONLY_FOR_AGENTS: [&str; 5] = ["skill", "among", "artifact", "session", "on_question"];
const NOT_FOR_TOOLS: [&str; 6] = ["attach", "instruct", "combine", "quorum", "by", "hedge"];

impl Compiler<'_> {
    pub(crate) fn step(
        &mut self,
        value: &Value,
        name: StepName,
        path: &KeyPath,
        around: &[Variable],
    ) -> Option<Step> {
        let mut document: StepDocument = self.read_map(value, path, &KnownKeys::step())?;
        self.ok_or_report(check_combination(value, path))?;

        let mut variables = around.to_vec();
        let (mut referenced, mut in_condition) = (
            self.needs(document.needs.take(), &path.join("needs"), &name),
            Vec::new(),
        );
        let condition = (document.condition.take())
            .and_then(|test| self.condition(test, &path.join("if"), &variables, &mut in_condition));
        let for_each = document
            .for_each
            .take()
            .and_then(|list| self.list(list, &path.join("for_each"), &variables, &mut referenced));
        if value.get("for_each").is_some() {
            variables.extend([Variable::Item, Variable::Index]);
        }
        let repeat = document.repeat.take().and_then(|repeat| {
            variables.extend([Variable::Round, Variable::Previous, Variable::Rounds]);
            self.repeat(&repeat, &path.join("repeat"), &variables, &mut referenced)
        });
        let work = match KEYS_BY_WORK
            .iter()
            .map(|kind| kind.0)
            .find(|key| value.get(key).is_some())
        {
            Some("steps") => self.group(&mut document, path, &variables, &mut referenced),
            Some("goal") => self.goal(&mut document, path, &variables, &mut referenced),
            Some("plan") => self.stored_plan(&mut document, path, &variables, &mut referenced),
            Some(key) => self
                .template(
                    value[key].clone(),
                    &path.join(key),
                    &variables,
                    &mut referenced,
                )
                .map(Work::Value),
            None => {
                let call = self.call(&mut document, &name, path, &variables, &mut referenced);
                variables.push(Variable::Attempt);
                call.map(|call| Work::Call(Box::new(call)))
            }
        };
        variables.push(Variable::Result);
        let checks = (one_or_many(document.check, &path.join("check")).into_iter())
            .filter_map(|(path, check)| self.condition(check, &path, &variables, &mut referenced))
            .collect();
        document.expect = document
            .expect
            .or_else(|| value.get("model").map(|_| "text".into()));
        let is_left_to_the_card = document.expect.is_none() && matches!(work, Some(Work::Call(_)));
        let expect = if is_left_to_the_card {
            Expect::Published
        } else {
            self.expect(document.expect, path)
        };
        let require = self.ok_or_report(require(document.require, &path.join("require")));
        let concurrency = self.bounded(
            document.concurrency,
            &path.join("concurrency"),
            1,
            MAX_CONCURRENCY,
        );

        let mut step = Step {
            checks,
            ..Step::bare(name.clone(), path, work?, expect)
        };
        if let Some(repeat) = repeat {
            let work = Work::Repeat(
                Body {
                    steps: vec![step],
                    output: None,
                },
                Box::new(repeat),
            );
            step = Step::bare(name, path, work, Expect::Any);
        }
        referenced.extend(in_condition.iter().cloned());
        referenced.sort();
        referenced.dedup();
        let after = referenced.into_iter().map(|step| Dependency {
            in_condition: in_condition.contains(&step),
            step,
        });
        Some(Step {
            for_each,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            require: require.unwrap_or(Require::All),
            condition,
            after: after.collect(),
            on_failure: document.on_failure.unwrap_or_default(),
            ..step
        })
    }

    pub(crate) fn expect(&mut self, document: Option<Value>, step: &KeyPath) -> Expect {
        match document.unwrap_or_else(|| "any".into()) {
            word if word == "text" => Expect::Text,
            word if word == "parts" => Expect::Parts,
            word if word == "any" => Expect::Any,
            schema => self
                .schema(&schema, &step.join("expect"))
                .map_or(Expect::Any, Expect::Schema),
        }
    }

    /// A template that must give true or false.
    pub(crate) fn condition(
        &mut self,
        value: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Template> {
        match self.template(value, path, variables, referenced)? {
            test @ (Template::Whole(_) | Template::Literal(Value::Bool(_))) => Some(test),
            _ => self.ok_or_report(Err(not_one_expression(
                path,
                "true or false",
                "input.count > 0",
            ))),
        }
    }

    /// A template that must be one expression.
    pub(crate) fn expression(
        &mut self,
        value: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Template> {
        match self.template(value, path, variables, referenced)? {
            whole @ Template::Whole(_) => Some(whole),
            _ => self.ok_or_report(Err(not_one_expression(
                path,
                "an expression",
                "result.label",
            ))),
        }
    }

    /// A template that must give a list.
    pub(crate) fn list(
        &mut self,
        value: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Template> {
        match self.template(value, path, variables, referenced)? {
            list @ (Template::Whole(_) | Template::List(_)) => Some(list),
            _ => self.ok_or_report(Err(not_one_expression(path, "a list", "input.items"))),
        }
    }

    fn needs(&mut self, value: Option<Value>, path: &KeyPath, own: &StepName) -> Vec<StepName> {
        let mut needed = Vec::new();
        for (path, name) in one_or_many(value, path) {
            let name = name
                .as_str()
                .map_or_else(|| name.to_string(), str::to_owned);
            let step = self
                .steps
                .iter()
                .find(|step| step.as_str() == name)
                .cloned()
                .ok_or_else(|| {
                    Problem::new(
                        &path,
                        format!(
                            "{} needs `{name:.64}`, which does not exist",
                            path.subject()
                        ),
                    )
                    .help(did_you_mean(
                        &name,
                        self.steps
                            .iter()
                            .map(StepName::as_str)
                            .filter(|other| *other != own.as_str()),
                    ))
                });
            needed.extend(self.ok_or_report(step));
        }
        needed
    }
}

fn not_one_expression(path: &KeyPath, wanted: &str, example: &str) -> Problem {
    Problem::new(
        path,
        format!("{} needs {wanted} in `{}`", path.subject(), path.key()),
    )
    .help(format!(
        "put the whole expression inside one `${{{{ }}}}`, as in `${{{{ {example} }}}}`"
    ))
}

pub(crate) fn one_or_many(value: Option<Value>, path: &KeyPath) -> Vec<(KeyPath, Value)> {
    match value {
        Some(Value::Array(items)) => items
            .into_iter()
            .enumerate()
            .map(|(index, item)| (path.join(index), item))
            .collect(),
        one => one.map(|one| (path.clone(), one)).into_iter().collect(),
    }
}

/// A key that would have no effect is refused, not ignored.
fn check_combination(step: &Value, path: &KeyPath) -> Result<(), Problem> {
    let has = |key: &&str| step.get(key).is_some();
    let doers: Vec<_> = ["agent", "model", "tool", "goal", "value", "steps", "plan"]
        .into_iter()
        .filter(has)
        .collect();
    let kind = KEYS_BY_WORK.iter().find(|kind| has(&kind.0));
    let mut keys = step
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key.as_str());
    let stray = kind.and_then(|(kind, own)| {
        keys.find(|key| key != kind && !own.contains(key) && !COMMON_KEYS.contains(key))
    });
    let (place, what, help) = if let [first, second, ..] = doers[..] {
        (
            path.join(second),
            format!("has both `{first}` and `{second}`"),
            "keep one; `send` is what goes to an agent",
        )
    } else if doers.is_empty() && !has(&"skill") {
        (
            path.clone(),
            "has nothing to do".into(),
            "give it an `agent`, a `model` or a `tool` to call, a `goal`, a `value`, `steps` or a `plan`",
        )
    } else if has(&"system") && !has(&"model") {
        (
            path.join("system"),
            "has `system`, but calls no `model`".into(),
            "remove it",
        )
    } else if let Some(key) = (ONLY_FOR_AGENTS
        .into_iter()
        .find(has)
        .filter(|_| has(&"model") || has(&"tool")))
    .or(NOT_FOR_TOOLS.into_iter().find(has).filter(|_| has(&"tool")))
    {
        (
            path.join(key),
            format!("has `{key}`, which means nothing to a {}", doers[0]),
            "remove it",
        )
    } else if has(&"output") && !has(&"steps") {
        (
            path.join("output"),
            "has `output`, but no `steps`".into(),
            "a further step with `value` can reshape its result",
        )
    } else if let Some(key) = stray {
        let help = if has(&"value") || has(&"goal") {
            "remove it"
        } else {
            "put it on the steps inside"
        };
        (
            path.join(key),
            format!("has `{key}`, but calls no agent"),
            help,
        )
    } else if let Some(key) = ["require", "concurrency"]
        .into_iter()
        .find(has)
        .filter(|_| !has(&"for_each"))
    {
        (
            path.join(key),
            format!("has `{key}`, but only one slot"),
            "add `for_each`; to go on after a failure, use `on_failure`",
        )
    } else if kind.is_some() && step["expect"] == "parts" {
        (
            path.join("expect"),
            "expects `parts`, but calls no agent".into(),
            "give a schema, `text` or `any`",
        )
    } else {
        return Ok(());
    };
    Err(Problem::new(&place, format!("{} {what}", path.subject()))
        .on_key()
        .help(help))
}

fn require(value: Option<Value>, path: &KeyPath) -> Result<Require, Problem> {
    let Some(value) = value else {
        return Ok(Require::All);
    };
    let share = value
        .as_str()
        .and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
    match (value.as_str(), value.as_u64(), share) {
        (Some("all"), ..) => Ok(Require::All),
        (Some("any"), ..) => Ok(Require::AtLeast(1)),
        (_, Some(count @ 1..), _) => Ok(Require::AtLeast(count as usize)),
        (.., Some(share)) if (0.01..=100.0).contains(&share) => {
            Ok(Require::Share((share * 100.0).round() as usize))
        }
        _ => Err(
            Problem::new(path, format!("{} has a wrong `require`", path.subject()))
                .help("write `all`, `any`, a whole number from 1, or a share such as `80%`"),
        ),
    }
}
