//! A plan's tests as they are written: what the agents answer, what people do, and what must come of it.

use super::compile::Compiler;
use super::compile::step::one_or_many;
use super::document::KnownKeys;
use super::expr::Variable;
use super::problem::{Diagnostic, KeyPath, Problem};
use super::yaml::YamlFile;
use super::{PinSnapshot, Pins, Program, Template};
use muster_base::Resolution;
use muster_base::{AgentName, did_you_mean};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Deserialize, JsonSchema)]
struct FileDocument {
    tests: Map<String, Value>,
    /// Files of the plans that this one runs.
    plans: Option<Vec<String>>,
    /// For steps that name only a skill.
    skills: Option<BTreeMap<String, Vec<String>>>,
    /// Rules for every test, which come after its own.
    agents: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
struct TestDocument {
    expect: Value,
    input: Option<Value>,
    text: Option<String>,
    history: Option<Vec<Value>>,
    agents: Option<Map<String, Value>>,
    replies: Option<Vec<Value>>,
    resolutions: Option<Vec<Resolution>>,
    approvals: Option<Vec<Word>>,
    reply_after: Option<Value>,
    cancel_after: Option<Value>,
    crash_after: Option<Value>,
    outages: Option<Vec<Value>>,
}

#[derive(Deserialize, JsonSchema)]
struct OutageDocument {
    agent: Option<String>,
    kind: Option<OutageKind>,
    from: Option<Value>,
    #[serde(rename = "for")]
    length: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutageKind {
    #[default]
    Down,
    /// It is down, and comes back without the tasks that it was at work on.
    Redeploy,
    Gateway,
    Hang,
    Busy,
    Paused,
    Drifted,
}

/// A time in which an agent takes no work. With no agent, the task is paused.
#[derive(Clone, Debug)]
pub struct Outage {
    pub agent: Option<AgentName>,
    pub kind: OutageKind,
    pub from: Duration,
    pub length: Duration,
}

#[derive(Deserialize, JsonSchema)]
struct RuleDocument {
    answer: Option<Value>,
    fail: Option<Value>,
    ask: Option<Value>,
    fault: Option<Fault>,
    when: Option<Value>,
    step: Option<String>,
    times: Option<usize>,
    after: Option<Value>,
    on_cancel: Option<OnCancel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Unreachable,
    Refuse,
    Throw,
    LoseRequest,
    LoseReply,
    Hang,
    Forget,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnCancel {
    #[default]
    Stop,
    Refuse,
    Ignore,
}

/// What an approver says.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    Approve,
    Deny,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FinalState {
    Completed,
    Failed,
    Canceled,
    InputRequired,
    AuthRequired,
}

#[derive(Deserialize, JsonSchema)]
pub struct Expected {
    pub state: Option<FinalState>,
    #[serde(default, deserialize_with = "present")]
    pub result: Option<Value>,
    pub text: Option<String>,
    /// Only the keys that it names are compared.
    pub report: Option<Value>,
    /// How many messages each agent got.
    pub calls: Option<Map<String, Value>>,
    /// What each agent got, in order.
    pub sent: Option<Map<String, Value>>,
    /// The longest that the task may take to end.
    within: Option<Value>,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

pub struct Trial {
    pub name: String,
    pub input: Option<Value>,
    pub text: Option<String>,
    pub history: Vec<Value>,
    /// A message gets the first rule of its agent that fits it and is not used up.
    pub rules: Vec<Rule>,
    /// How many of the rules, from the first, are its own.
    pub own_rules: usize,
    pub replies: Vec<Value>,
    pub resolutions: Vec<Resolution>,
    pub approvals: Vec<Word>,
    pub reply_after: Duration,
    pub cancel_after: Option<Duration>,
    pub crash_after: Option<Duration>,
    pub outages: Vec<Outage>,
    pub expected: Expected,
    pub within: Option<Duration>,
}

pub struct Rule {
    pub agent: AgentName,
    pub step: Option<String>,
    pub when: Option<Template>,
    pub times: Option<usize>,
    pub after: Duration,
    /// `None` if a fault keeps the work from ending.
    pub deed: Option<(Deed, Template)>,
    pub fault: Option<Fault>,
    pub on_cancel: OnCancel,
}

#[derive(Clone, Copy)]
pub enum Deed {
    Answer,
    Fail,
    Ask,
}

/// A file of tests that has been read, and waits for its plan.
pub struct TrialFile<'a> {
    yaml: YamlFile<'a>,
    document: FileDocument,
}

/// The names that tests may use.
struct KnownNames<'a> {
    agents: Vec<AgentName>,
    steps: BTreeSet<&'a str>,
}

/// The names in a path such as `doc[2].edit#3`.
pub(crate) fn step_names(path: &str) -> impl Iterator<Item = &str> {
    path.split('.')
        .filter_map(|step| step.split(['[', '#']).next())
}

type Faults = Vec<Diagnostic>;

impl<'a> TrialFile<'a> {
    pub fn read(file: &'a str, text: &'a str) -> Result<Self, Faults> {
        let (yaml, document) = YamlFile::read(file, text).map_err(|fault| vec![*fault])?;
        let mut problems = Vec::new();
        match Compiler::new(&mut problems).read_as(&document, &KeyPath::default()) {
            Some(document) => Ok(Self { yaml, document }),
            None => Err(yaml.locate_all(problems)),
        }
    }

    pub fn plan_files(&self) -> &[String] {
        self.document.plans.as_deref().unwrap_or_default()
    }

    /// The tests, and the agents that the file gives skills to.
    pub fn compile(self, program: &Program) -> Result<(Vec<Trial>, Pins), Faults> {
        let (root, mut problems, mut pins) = (KeyPath::default(), Vec::new(), Pins::new());
        let mut compiler = Compiler::new(&mut problems);
        for (skill, agents) in self.document.skills.iter().flatten() {
            let wrong = |why: String| Problem::new(&root.join("skills").join(skill), why);
            for name in agents
                .iter()
                .filter_map(|name| compiler.ok_or_report(name.parse().map_err(wrong)))
            {
                pins.entry(name)
                    .or_insert_with(PinSnapshot::default)
                    .skills
                    .push(skill.clone());
            }
        }
        if let Some((skill, _)) = program
            .offers(&pins)
            .iter()
            .find(|(_, agents)| agents.is_empty())
        {
            let problem = Problem::new(
                &root.join("skills"),
                format!("no agent offers the skill `{skill:.64}`"),
            );
            compiler
                .problems
                .push(problem.help(format!("add `skills: {{ {skill:.64}: [a, b] }}`")));
        }
        if self.document.tests.is_empty() {
            compiler.problems.push(
                Problem::new(&root.join("tests"), "there are no tests")
                    .help("write each under its name"),
            );
        }
        let steps = program
            .plans()
            .flat_map(|plan| plan.body.all_steps())
            .map(|step| step.name.as_str())
            .collect();
        let known = KnownNames {
            agents: program.agents(&pins).into_iter().collect(),
            steps,
        };
        let mut tests = Vec::new();
        for (name, document) in &self.document.tests {
            let plan_test =
                compiler.plan_test(name, document, &root.join("tests").join(name), &known);
            // Each test gets rules of its own, but a fault in the shared ones is told once.
            let before = compiler.problems.len();
            let shared = compiler.rules(self.document.agents.clone(), &root.join("agents"), &known);
            let has_faults = compiler.problems.len() > before;
            tests.extend(plan_test.map(|plan_test| Trial {
                rules: plan_test.rules.into_iter().chain(shared).collect(),
                ..plan_test
            }));
            if has_faults {
                break;
            }
        }
        if problems.is_empty() {
            Ok((tests, pins))
        } else {
            Err(self.yaml.locate_all(problems))
        }
    }
}

impl Compiler<'_> {
    fn read_as<T: DeserializeOwned + JsonSchema>(
        &mut self,
        value: &Value,
        path: &KeyPath,
    ) -> Option<T> {
        self.read_map(
            value,
            path,
            &KnownKeys::of(schemars::schema_for!(T).as_value()),
        )
    }

    fn plan_test(
        &mut self,
        name: &str,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<Trial> {
        let document: TestDocument = self.read_as(value, path)?;
        let place = path.join("expect");
        let mut expected: Expected = self.read_as(&document.expect, &place)?;
        if document.expect.as_object().is_some_and(Map::is_empty) {
            self.problems.push(
                Problem::about(&place, "expects nothing")
                    .help("give a `state`, a `result` or a `report`"),
            );
        }
        for (key, agents) in [("calls", &expected.calls), ("sent", &expected.sent)] {
            agents
                .iter()
                .flat_map(Map::keys)
                .for_each(|agent| drop(self.known_agent(agent, &place.join(key), known)));
        }
        let rules = self.rules(document.agents, &path.join("agents"), known);
        let outages = document.outages.iter().flatten().enumerate();
        let outages = outages
            .filter_map(|(index, one)| self.outage(one, &path.join("outages").join(index), known));
        Some(Trial {
            outages: outages.collect(),
            name: name.to_owned(),
            input: document.input,
            text: document.text,
            history: document.history.unwrap_or_default(),
            own_rules: rules.len(),
            rules,
            resolutions: document.resolutions.unwrap_or_default(),
            approvals: document.approvals.unwrap_or_default(),
            replies: document.replies.unwrap_or_default(),
            reply_after: self
                .duration_or_zero(document.reply_after, &path.join("reply_after"))
                .unwrap_or_default(),
            cancel_after: self.duration_or_zero(document.cancel_after, &path.join("cancel_after")),
            crash_after: self.duration_or_zero(document.crash_after, &path.join("crash_after")),
            within: self.duration_or_zero(expected.within.take(), &place.join("within")),
            expected,
        })
    }

    fn outage(&mut self, value: &Value, path: &KeyPath, known: &KnownNames<'_>) -> Option<Outage> {
        let document: OutageDocument = self.read_as(value, path)?;
        let kind = document.kind.unwrap_or_default();
        let agent = match &document.agent {
            Some(name) => Some(self.known_agent(name, path, known)?),
            None if kind == OutageKind::Paused => None,
            None => {
                let problem = Problem::about(path, "has an outage with no `agent`");
                return self.ok_or_report(Err(
                    problem.help("only `kind: paused` may have none, and then pauses the task")
                ));
            }
        };
        let from = self
            .duration_or_zero(document.from, &path.join("from"))
            .unwrap_or_default();
        Some(Outage {
            agent,
            kind,
            from,
            length: self.duration(Some(document.length), &path.join("for"))?,
        })
    }

    fn known_agent(
        &mut self,
        name: &str,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<AgentName> {
        self.ok_or_report(
            known
                .agents
                .iter()
                .find(|agent| agent.as_str() == name)
                .cloned()
                .ok_or_else(|| {
                    let problem = Problem::about(
                        &path.join(name),
                        format!("names `{name:.64}`, which the plan does not call"),
                    );
                    problem.on_key().help(did_you_mean(
                        name,
                        known.agents.iter().map(AgentName::as_str),
                    ))
                }),
        )
    }

    fn rules(
        &mut self,
        document: Option<Map<String, Value>>,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Vec<Rule> {
        let mut rules = Vec::new();
        for (name, document) in document.into_iter().flatten() {
            let Some(agent) = self.known_agent(&name, path, known) else {
                continue;
            };
            let listed = one_or_many(Some(document), &path.join(name));
            rules.extend(
                listed
                    .iter()
                    .filter_map(|(path, rule)| self.rule(agent.clone(), rule, path, known)),
            );
        }
        rules
    }

    fn rule(
        &mut self,
        agent: AgentName,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<Rule> {
        let document: RuleDocument = self.read_as(value, path)?;
        if let Some(name) = document
            .step
            .iter()
            .flat_map(|step| step_names(step))
            .find(|name| !known.steps.contains(name))
        {
            let problem = Problem::about(
                &path.join("step"),
                format!("names `{name:.64}`, which is no step of the plan"),
            );
            return self.ok_or_report(Err(
                problem.help(did_you_mean(name, known.steps.iter().copied()))
            ));
        }
        let answer = value
            .get("answer")
            .map(|_| document.answer.unwrap_or_default());
        let deeds = [
            ("answer", Deed::Answer, answer),
            ("fail", Deed::Fail, document.fail),
            ("ask", Deed::Ask, document.ask),
        ];
        let mut given: Vec<_> = deeds
            .into_iter()
            .filter_map(|(key, deed, words)| Some((key, deed, words?)))
            .collect();
        let is_done = matches!(document.fault, None | Some(Fault::LoseReply));
        if given.len() != usize::from(is_done) {
            let what = if is_done {
                "needs exactly one of `answer`, `fail` and `ask`"
            } else {
                "has a `fault` that leaves nothing to answer"
            };
            let problem = Problem::about(path, format!("has a rule for `{agent}` that {what}"));
            return self.ok_or_report(Err(
                problem.help("only `fault: lose_reply` goes with one of those keys")
            ));
        }
        let (variables, named) = (&[Variable::Sent], &mut Vec::new());
        Some(Rule {
            agent,
            step: document.step,
            when: document
                .when
                .and_then(|test| self.condition(test, &path.join("when"), variables, named)),
            times: self.bounded(document.times, &path.join("times"), 1, 1_000_000),
            after: self
                .duration_or_zero(document.after, &path.join("after"))
                .unwrap_or_default(),
            deed: given.pop().and_then(|(key, deed, words)| {
                Some((
                    deed,
                    self.template(words, &path.join(key), variables, named)?,
                ))
            }),
            fault: document.fault,
            on_cancel: document.on_cancel.unwrap_or_default(),
        })
    }
}
