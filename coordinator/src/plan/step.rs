//! Compiles one step.

use super::compile::{Compiler, EVERYWHERE};
use super::document::{self, StepDocument};
use super::expr::Variable;
use super::problem::{Path, Problem};
use super::{Call, Dependency, Expect, Require, Step, Template, Work};
use crate::base::{StepName, did_you_mean};
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

const DEFAULT_CONCURRENCY: u32 = 64;
const DEFAULT_DEADLINE: Duration = Duration::from_secs(15 * 60);
const MAX_RETRY: u32 = 100;
const CALL_KEYS: [&str; 15] = [
    "among",
    "combine",
    "quorum",
    "by",
    "hedge",
    "on_unknown",
    "skill",
    "send",
    "attach",
    "artifact",
    "concurrency",
    "deadline",
    "timeout",
    "retry",
    "idempotent",
];

impl Compiler<'_> {
    pub(super) fn step(&mut self, value: &Value, name: StepName) -> Option<Step> {
        let path = Path::of_step(name.as_str());
        let mut written: StepDocument =
            self.read(value, &path, &document::step_keys(), document::RESERVED_STEP_KEYS)?;
        self.keep(check_combination(value, &path))?;

        let mut variables = EVERYWHERE.to_vec();
        let (mut named, mut in_condition) = (self.needs(written.needs.take(), &path.join("needs")), Vec::new());
        let condition = (written.condition.take())
            .and_then(|test| self.test(test, &path.join("if"), &variables, &mut in_condition));
        let for_each =
            written.for_each.take().and_then(|list| self.list(list, &path.join("for_each"), &variables, &mut named));
        if value.get("for_each").is_some() {
            variables.extend([Variable::Item, Variable::Index]);
        }
        let work = if value.get("value").is_none() {
            self.call(&mut written, &path, &mut variables, &mut named).map(|call| Work::Call(Box::new(call)))
        } else {
            self.template(written.value.unwrap_or_default(), &path.join("value"), &variables, &mut named)
                .map(Work::Value)
        };
        variables.push(Variable::Result);
        let checks = (one_or_many(written.check, &path.join("check")).into_iter())
            .filter_map(|(path, check)| self.test(check, &path, &variables, &mut named))
            .collect();
        let expect = match written.expect.unwrap_or_else(|| "any".into()) {
            word if word == "text" => Some(Expect::Text),
            word if word == "parts" => Some(Expect::Parts),
            word if word == "any" => Some(Expect::Any),
            schema => self.schema(&schema, &path.join("expect")).map(Expect::Schema),
        };
        let require = self.keep(require(written.require, &path.join("require")));

        named.extend(in_condition.iter().cloned());
        named.sort();
        named.dedup();
        let after = named.into_iter().map(|step| Dependency { in_condition: in_condition.contains(&step), step });
        Some(Step {
            name,
            work: work?,
            expect: expect.unwrap_or(Expect::Any),
            checks,
            for_each,
            require: require.unwrap_or(Require::All),
            condition,
            after: after.collect(),
            on_failure: written.on_failure.unwrap_or_default(),
        })
    }

    fn call(
        &mut self,
        written: &mut StepDocument,
        path: &Path,
        variables: &mut Vec<Variable>,
        named: &mut Vec<StepName>,
    ) -> Option<Call> {
        let subject = path.subject();
        let mut bounded = |key: &str, value: u32, least: u32, most: u32| {
            if !(least..=most).contains(&value) {
                let message = format!("{subject} has a `{key}` of {value}; it must be from {least} to {most}");
                self.problems.push(Problem::new(&path.join(key), message));
            }
            value
        };
        let concurrency = bounded("concurrency", written.concurrency.unwrap_or(DEFAULT_CONCURRENCY), 1, 100_000);
        let retry = bounded("retry", written.retry.unwrap_or(0), 0, MAX_RETRY);
        if let Some(Value::Array(parts)) = &written.attach {
            let literal = parts.iter().enumerate().filter(|(_, part)| !part.to_string().contains("${{"));
            for (index, why) in
                literal.filter_map(|(index, part)| Some((index, a2a_types::Part::deserialize(part).err()?)))
            {
                self.problems.push(Problem::new(
                    &path.join("attach").join(index),
                    format!("{subject} cannot attach this: {why}"),
                ));
            }
        }
        let agents = self.agents(written, path, variables, named)?;
        variables.push(Variable::Attempt);
        Some(Call {
            send: written.send.take().and_then(|send| self.template(send, &path.join("send"), variables, named)),
            attach: written.attach.take().and_then(|parts| self.list(parts, &path.join("attach"), variables, named)),
            deadline: self.duration(written.deadline.take(), &path.join("deadline")).unwrap_or(DEFAULT_DEADLINE),
            timeout: self.duration(written.timeout.take(), &path.join("timeout")),
            combine: self.combine(written, &agents, path, variables, named)?,
            agents,
            quorum: written.quorum,
            skill: written.skill.take(),
            artifact: written.artifact.take(),
            concurrency: concurrency as usize,
            retry,
            idempotent: written.idempotent.unwrap_or(false),
            on_unknown: written.on_unknown.unwrap_or_default(),
        })
    }

    /// A template that must give true or false.
    fn test(
        &mut self,
        value: Value,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Template> {
        match self.template(value, path, variables, named)? {
            test @ (Template::Whole(_) | Template::Literal(Value::Bool(_))) => Some(test),
            _ => self.keep(Err(not_one_expression(path, "true or false", "input.count > 0"))),
        }
    }

    /// A template that must be one expression.
    pub(super) fn expression(
        &mut self,
        value: Value,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Template> {
        match self.template(value, path, variables, named)? {
            whole @ Template::Whole(_) => Some(whole),
            _ => self.keep(Err(not_one_expression(path, "an expression", "result.label"))),
        }
    }

    /// A template that must give a list.
    fn list(
        &mut self,
        value: Value,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Template> {
        match self.template(value, path, variables, named)? {
            list @ (Template::Whole(_) | Template::List(_)) => Some(list),
            _ => self.keep(Err(not_one_expression(path, "a list", "input.items"))),
        }
    }

    fn needs(&mut self, value: Option<Value>, path: &Path) -> Vec<StepName> {
        let mut needed = Vec::new();
        for (path, name) in one_or_many(value, path) {
            let name = name.as_str().map_or_else(|| name.to_string(), str::to_owned);
            let step = self.steps.iter().find(|step| step.as_str() == name).cloned().ok_or_else(|| {
                Problem::new(&path, format!("{} needs `{name:.64}`, which does not exist", path.subject())).help(
                    did_you_mean(&name, self.steps.iter().map(StepName::as_str).filter(|other| *other != path.0[1])),
                )
            });
            needed.extend(self.keep(step));
        }
        needed
    }
}

fn not_one_expression(path: &Path, wanted: &str, example: &str) -> Problem {
    Problem::new(path, format!("{} needs {wanted} in `{}`", path.subject(), path.0[2]))
        .help(format!("put the whole expression inside one `${{{{ }}}}`, as in `${{{{ {example} }}}}`"))
}

pub(super) fn one_or_many(value: Option<Value>, path: &Path) -> Vec<(Path, Value)> {
    match value {
        Some(Value::Array(items)) => {
            items.into_iter().enumerate().map(|(index, item)| (path.join(index), item)).collect()
        }
        one => one.map(|one| (path.clone(), one)).into_iter().collect(),
    }
}

/// A key that would have no effect is refused, not ignored.
fn check_combination(step: &Value, path: &Path) -> Result<(), Problem> {
    let has = |key: &&str| step.get(key).is_some();
    let (place, what, help) = if has(&"agent") && has(&"value") {
        (path.join("value"), "has both `agent` and `value`".into(), "keep one; `send` is what goes to an agent")
    } else if !has(&"agent") && !has(&"skill") && !has(&"value") {
        (path.clone(), "has nothing to do".into(), "give it an `agent` to call, or a `value`")
    } else if !has(&"value") && !has(&"expect") {
        let help = "add `expect:` with a JSON Schema, the path of one, `text`, `parts` or `any`";
        (path.clone(), "does not say what to expect from its agent".into(), help)
    } else if let Some(key) = CALL_KEYS.into_iter().find(has).filter(|_| has(&"value")) {
        (path.join(key), format!("has `{key}`, but calls no agent"), "remove it")
    } else if let Some(key) = ["require", "concurrency"].into_iter().find(has).filter(|_| !has(&"for_each")) {
        (
            path.join(key),
            format!("has `{key}`, but only one slot"),
            "add `for_each`; to go on after a failure, use `on_failure`",
        )
    } else if has(&"value") && step["expect"] == "parts" {
        (path.join("expect"), "expects `parts`, but calls no agent".into(), "give a schema, `text` or `any`")
    } else {
        return Ok(());
    };
    Err(Problem::new(&place, format!("{} {what}", path.subject())).on_key().help(help))
}

fn require(value: Option<Value>, path: &Path) -> Result<Require, Problem> {
    let Some(value) = value else { return Ok(Require::All) };
    let share = value.as_str().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
    match (value.as_str(), value.as_u64(), share) {
        (Some("all"), ..) => Ok(Require::All),
        (Some("any"), ..) => Ok(Require::AtLeast(1)),
        (_, Some(count @ 1..), _) => Ok(Require::AtLeast(count as usize)),
        (.., Some(share)) if (0.01..=100.0).contains(&share) => Ok(Require::Share((share * 100.0).round() as usize)),
        _ => Err(Problem::new(path, format!("{} has a wrong `require`", path.subject()))
            .help("write `all`, `any`, a whole number from 1, or a share such as `80%`")),
    }
}
