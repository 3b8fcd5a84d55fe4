//! Reads a file of plan tests: how the mock agents answer, what people do, and what must come of
//! it. `docs/testing.md` describes the keys, and `simulation` runs the tests.
//!
//! A caller first calls `read`, then links the plan with the files in `plan_files`, and then passes
//! the program to `compile`.

mod origin;
mod people;
mod response;
mod signals;
mod writing;

pub use origin::Origin;
pub use people::{PersonAction, PersonRule};
pub(crate) use response::to_part;
pub use response::{Response, ResponseArtifact};
pub use signals::SentSignal;
pub use writing::{new_test_file, with_test_added};

use super::compile::{Compiler, one_or_many};
use super::document::KnownKeys;
use super::expr::Variable;
use super::json::some_even_if_null;
use super::problem::{Diagnostic, KeyPath, Problem};
use super::yaml::YamlFile;
use super::{Pins, Program, Template};
use crate::input::DecimalMark;
use crate::machine::TokenCounts;
use muster_base::{AgentName, Resolution, did_you_mean};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The highest `times` that a rule may have.
const MAX_TIMES: usize = 1_000_000;

/// The agents that offer each skill.
type Skills = BTreeMap<String, Vec<String>>;

#[derive(Deserialize, JsonSchema)]
struct FileDocument {
    tests: Map<String, Value>,
    /// Files of the plans that this one runs.
    plans: Option<Vec<String>>,
    /// The agents that offer each skill, for steps that name only a skill.
    skills: Option<Skills>,
    /// Rules that every test shares. They come after a test's own rules.
    agents: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
struct TestDocument {
    expect: Value,
    input: Option<Value>,
    input_file: Option<String>,
    input_decimal: Option<DecimalMark>,
    text: Option<String>,
    history: Option<Vec<Value>>,
    labels: Option<Map<String, Value>>,
    agents: Option<Map<String, Value>>,
    replies: Option<Vec<Value>>,
    resolutions: Option<Vec<Resolution>>,
    approvals: Option<Vec<ApproverDecision>>,
    reply_after: Option<Value>,
    cancel_after: Option<Value>,
    crash_after: Option<Value>,
    outages: Option<Vec<Value>>,
    signals: Option<Vec<Value>>,
    people: Option<Vec<Value>>,
    /// They take the place of the file's.
    skills: Option<Skills>,
    start_time: Option<String>,
    task: Option<Value>,
    message: Option<Value>,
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
    /// The agent is down, and comes back without the tasks that it was working on.
    Redeploy,
    Gateway,
    Hang,
    Busy,
    Paused,
    Drifted,
}

/// A period in which an agent takes no work.
#[derive(Clone, Debug)]
pub struct Outage {
    /// `None` pauses the task itself.
    pub agent: Option<AgentName>,
    pub kind: OutageKind,
    /// When it begins, counted from the start of the task.
    pub from: Duration,
    pub length: Duration,
}

#[derive(Deserialize, JsonSchema)]
struct RuleDocument {
    answer: Option<Value>,
    fail: Option<Value>,
    ask: Option<Value>,
    response: Option<Value>,
    invalid: Option<Value>,
    unknown: Option<Value>,
    literal: Option<bool>,
    tokens: Option<TokenCounts>,
    draft: Option<Value>,
    fault: Option<InjectedFault>,
    when: Option<Value>,
    step: Option<String>,
    times: Option<usize>,
    after: Option<Value>,
    on_cancel: Option<OnCancel>,
}

/// A failure that a rule injects into a call.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InjectedFault {
    Unreachable,
    Refuse,
    Throw,
    LoseRequest,
    LoseReply,
    Hang,
    Forget,
}

/// What a mock agent does when it is asked to cancel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnCancel {
    #[default]
    Stop,
    Refuse,
    Ignore,
}

/// What an approver decides.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApproverDecision {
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
    /// It waits for a signal that the test does not send.
    Working,
}

/// A test's `expect`. Only the fields that are given are checked.
#[derive(Deserialize, JsonSchema)]
pub struct Expected {
    pub state: Option<FinalState>,
    #[serde(default, deserialize_with = "some_even_if_null")]
    pub result: Option<Value>,
    pub text: Option<String>,
    /// Why the task failed, such as the message of a `fail` step.
    pub error: Option<String>,
    /// All of the task's labels.
    pub labels: Option<Map<String, Value>>,
    /// Only the keys that it names are compared.
    pub report: Option<Value>,
    /// How many messages each agent got.
    pub calls: Option<Map<String, Value>>,
    /// What each agent got, in order.
    pub sent: Option<Map<String, Value>>,
    /// The provisional text that the caller had before each withdrawal, and at the end.
    pub streamed: Option<Vec<String>>,
    /// The longest that the task may take to end.
    within: Option<Value>,
}

/// One compiled plan test.
pub struct PlanTest {
    pub name: String,
    pub input: Option<Value>,
    /// The file from which the caller is to fill in `input`.
    pub input_file: Option<String>,
    pub input_decimal: Option<DecimalMark>,
    pub text: Option<String>,
    pub history: Vec<Value>,
    /// The caller's own labels.
    pub labels: Map<String, Value>,
    /// A message is handled by the first rule of its agent that matches it and is not used up.
    pub rules: Vec<MockRule>,
    /// How many of the rules, from the first, are the test's own. The rest are the file's shared
    /// rules.
    pub own_rule_count: usize,
    /// The caller's replies to questions, in order.
    pub replies: Vec<Value>,
    /// The operator's resolutions of attempts in doubt, in order.
    pub resolutions: Vec<Resolution>,
    /// The approvers' decisions, in order.
    pub approvals: Vec<ApproverDecision>,
    /// How long a person takes over each reply, resolution or decision.
    pub reply_after: Duration,
    pub cancel_after: Option<Duration>,
    pub crash_after: Option<Duration>,
    pub outages: Vec<Outage>,
    pub signals: Vec<SentSignal>,
    /// These come before `replies`, `resolutions` and `approvals`.
    pub people: Vec<PersonRule>,
    /// Set if the test has `skills` of its own.
    pub pins: Option<Pins>,
    pub origin: Origin,
    pub expected: Expected,
    pub within: Option<Duration>,
}

/// How a mock agent responds to the messages that match `step` and `when`.
pub struct MockRule {
    pub agent: AgentName,
    pub step: Option<String>,
    pub when: Option<Template>,
    /// How many messages the rule handles before it is used up. `None` is no limit.
    pub times: Option<usize>,
    /// How long the agent works before it responds.
    pub after: Duration,
    /// How the work ends, and with what content. `None` if a fault keeps it from ending.
    pub action: Option<(MockAction, Template)>,
    /// A whole answer, in place of an `action`.
    pub response: Option<Response>,
    /// What the answer costs.
    pub tokens: Option<TokenCounts>,
    /// The text that the agent streams as it begins. With none, it streams an answer that is text.
    pub draft: Option<Template>,
    pub fault: Option<InjectedFault>,
    pub on_cancel: OnCancel,
}

/// How a mock agent's work ends: with an answer, a failure or a question.
#[derive(Clone, Copy)]
pub enum MockAction {
    Answer,
    Fail,
    Ask,
    /// An answer comes that cannot be read.
    Invalid,
    /// Nothing shows whether the work was done.
    Unknown,
}

/// A file of tests that has been read, but not yet compiled against its plan.
pub struct PlanTestFile<'a> {
    yaml: YamlFile<'a>,
    document: FileDocument,
}

/// The names that tests may use.
struct KnownNames<'a> {
    program: &'a Program,
    agents: Vec<AgentName>,
    steps: BTreeSet<&'a str>,
    signals: Vec<signals::KnownSignal<'a>>,
}

/// The step names in a step path: `doc` and `edit` in `doc[2].edit#3`.
pub(crate) fn step_names(path: &str) -> impl Iterator<Item = &str> {
    path.split('.')
        .filter_map(|step| step.split(['[', '#']).next())
}

impl<'a> PlanTestFile<'a> {
    pub fn read(file: &'a str, text: &'a str) -> Result<Self, Vec<Diagnostic>> {
        let (yaml, value) = YamlFile::read(file, text).map_err(|error| vec![*error])?;
        let mut problems = Vec::new();
        match Compiler::new(&mut problems).read_as(&value, &KeyPath::default()) {
            Some(document) => Ok(Self { yaml, document }),
            None => Err(yaml.locate_all(problems)),
        }
    }

    /// The files of the plans that the plan under test runs.
    pub fn plan_files(&self) -> &[String] {
        self.document.plans.as_deref().unwrap_or_default()
    }

    /// The files from which tests take their inputs.
    pub fn input_files(&self) -> BTreeSet<&str> {
        let tests = self.document.tests.values();
        tests
            .filter_map(|test| test["input_file"].as_str())
            .collect()
    }

    /// The tests, and a pin for each agent that the file gives a skill to.
    pub fn compile(self, program: &Program) -> Result<(Vec<PlanTest>, Pins), Vec<Diagnostic>> {
        let mut problems = Vec::new();
        let mut compiler = Compiler::new(&mut problems);
        let path = KeyPath::default().join("skills");
        let pins = compiler.mock_pins(self.document.skills.as_ref(), &path);
        let mut agents = program.agents(&pins);
        let mut is_any_without_skills = false;
        for test in self.document.tests.values() {
            match Skills::deserialize(&test["skills"]) {
                Ok(own) => agents.extend(own.values().flatten().flat_map(|name| name.parse())),
                Err(_) => is_any_without_skills = true,
            }
        }
        if is_any_without_skills {
            compiler.check_skills_are_offered(program, &pins, &path);
        }
        let known = KnownNames {
            program,
            agents: agents.into_iter().collect(),
            steps: program.all_steps().map(|step| step.name.as_str()).collect(),
            signals: signals::known_signals(program),
        };
        let tests = compiler.plan_tests(&self.document, &known);
        if problems.is_empty() {
            Ok((tests, pins))
        } else {
            Err(self.yaml.locate_all(problems))
        }
    }
}

impl Compiler<'_> {
    /// Deserializes a map whose known keys are the fields of `T`.
    fn read_as<T: DeserializeOwned + JsonSchema>(
        &mut self,
        value: &Value,
        path: &KeyPath,
    ) -> Option<T> {
        let schema = schemars::schema_for!(T);
        self.read_map(value, path, &KnownKeys::of(schema.as_value()))
    }

    /// Compiles the `skills` of the file or of a test.
    fn mock_pins(&mut self, skills: Option<&Skills>, path: &KeyPath) -> Pins {
        let mut pins = Pins::new();
        for (skill, agents) in skills.into_iter().flatten() {
            for name in agents {
                if let Some(name) = self.parse_name(name, &path.join(skill)) {
                    pins.entry(name).or_default().skills.push(skill.clone());
                }
            }
        }
        pins
    }

    /// Every step that names only a skill needs an agent with it.
    fn check_skills_are_offered(&mut self, program: &Program, pins: &Pins, path: &KeyPath) {
        let agents_by_skill = program.agents_by_skill(pins);
        if let Some((skill, _)) = agents_by_skill.iter().find(|(_, agents)| agents.is_empty()) {
            let message = format!("no agent offers the skill `{skill:.64}`");
            let help = format!("add `skills: {{ {skill:.64}: [a, b] }}`");
            self.problems.push(Problem::new(path, message).help(help));
        }
    }

    fn plan_tests(&mut self, file: &FileDocument, known: &KnownNames<'_>) -> Vec<PlanTest> {
        let root = KeyPath::default();
        let path = root.join("tests");
        if file.tests.is_empty() {
            let problem = Problem::new(&path, "there are no tests");
            self.problems
                .push(problem.help("write each under its name"));
        }
        let mut tests = Vec::new();
        for (name, value) in &file.tests {
            let test = self.plan_test(name, value, &path.join(name), known);
            // Each test compiles its own copy of the shared rules.
            let problems_before = self.problems.len();
            let shared_rules = self.rules(file.agents.clone(), &root.join("agents"), known);
            if self.problems.len() > problems_before {
                // Every further test would report the same problems again.
                break;
            }
            if let Some(mut test) = test {
                test.rules.extend(shared_rules);
                tests.push(test);
            }
        }
        tests
    }

    fn plan_test(
        &mut self,
        name: &str,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<PlanTest> {
        let document: TestDocument = self.read_as(value, path)?;
        if document.input.is_some() && document.input_file.is_some() {
            let problem = Problem::about(path, "has both `input` and `input_file`");
            return self.fail(problem.help("keep one of the two"));
        }
        let expect_path = path.join("expect");
        let mut expected = self.expected(&document.expect, &expect_path, known)?;
        let rules = self.rules(document.agents, &path.join("agents"), known);
        let outages = document
            .outages
            .iter()
            .flatten()
            .enumerate()
            .filter_map(|(index, outage)| {
                self.outage(outage, &path.join("outages").join(index), known)
            })
            .collect();
        let reply_after = self.duration_or_zero(document.reply_after, &path.join("reply_after"));
        let cancel_after = self.duration_or_zero(document.cancel_after, &path.join("cancel_after"));
        let crash_after = self.duration_or_zero(document.crash_after, &path.join("crash_after"));
        let within = self.duration_or_zero(expected.within.take(), &expect_path.join("within"));
        let pins = document.skills.as_ref().map(|skills| {
            let path = path.join("skills");
            let pins = self.mock_pins(Some(skills), &path);
            self.check_skills_are_offered(known.program, &pins, &path);
            pins
        });
        Some(PlanTest {
            name: name.to_owned(),
            input: document.input,
            input_file: document.input_file,
            input_decimal: document.input_decimal,
            text: document.text,
            history: document.history.unwrap_or_default(),
            labels: document.labels.unwrap_or_default(),
            own_rule_count: rules.len(),
            rules,
            replies: document.replies.unwrap_or_default(),
            resolutions: document.resolutions.unwrap_or_default(),
            approvals: document.approvals.unwrap_or_default(),
            reply_after: reply_after.unwrap_or_default(),
            cancel_after,
            crash_after,
            outages,
            signals: self.sent_signals(document.signals, &path.join("signals"), known),
            people: self.people(document.people, &path.join("people"), known),
            pins,
            origin: self.origin(document.start_time, document.task, document.message, path),
            expected,
            within,
        })
    }

    fn expected(
        &mut self,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<Expected> {
        let expected: Expected = self.read_as(value, path)?;
        if value.as_object().is_some_and(Map::is_empty) {
            let problem = Problem::about(path, "expects nothing");
            self.problems
                .push(problem.help("give a `state`, a `result` or a `report`"));
        }
        for (key, by_agent) in [("calls", &expected.calls), ("sent", &expected.sent)] {
            for name in by_agent.iter().flat_map(Map::keys) {
                self.ok_or_report(known.agent(name, &path.join(key)));
            }
        }
        Some(expected)
    }

    fn outage(&mut self, value: &Value, path: &KeyPath, known: &KnownNames<'_>) -> Option<Outage> {
        let document: OutageDocument = self.read_as(value, path)?;
        let kind = document.kind.unwrap_or_default();
        let agent = match &document.agent {
            Some(name) => Some(self.ok_or_report(known.agent(name, path))?),
            None if kind == OutageKind::Paused => None,
            None => {
                let help = "only `kind: paused` may have none, and then pauses the task";
                return self.fail(Problem::about(path, "has an outage with no `agent`").help(help));
            }
        };
        let from = self.duration_or_zero(document.from, &path.join("from"));
        let length = self.duration(Some(document.length), &path.join("for"))?;
        Some(Outage {
            agent,
            kind,
            from: from.unwrap_or_default(),
            length,
        })
    }

    /// Compiles an `agents` map, which gives each agent one rule or a list of them.
    fn rules(
        &mut self,
        by_agent: Option<Map<String, Value>>,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Vec<MockRule> {
        let mut rules = Vec::new();
        for (name, value) in by_agent.into_iter().flatten() {
            let Some(agent) = self.ok_or_report(known.agent(&name, path)) else {
                continue;
            };
            for (path, value) in one_or_many(Some(value), &path.join(name)) {
                if let Some(rule) = self.rule(agent.clone(), &value, &path, known) {
                    rules.push(rule);
                }
            }
        }
        rules
    }

    fn rule(
        &mut self,
        agent: AgentName,
        value: &Value,
        path: &KeyPath,
        known: &KnownNames<'_>,
    ) -> Option<MockRule> {
        let document: RuleDocument = self.read_as(value, path)?;
        if let Some(step_path) = &document.step {
            self.ok_or_report(known.check_step_path(step_path, &path.join("step")))?;
        }
        // `answer: null` is an answer, but serde reads it as `None`.
        let answer = value
            .get("answer")
            .map(|_| document.answer.unwrap_or_default());
        let mut actions: Vec<_> = [
            ("answer", MockAction::Answer, answer),
            ("fail", MockAction::Fail, document.fail),
            ("ask", MockAction::Ask, document.ask),
            ("invalid", MockAction::Invalid, document.invalid),
            ("unknown", MockAction::Unknown, document.unknown),
        ]
        .into_iter()
        .filter_map(|(key, action, content)| Some((key, action, content?)))
        .collect();
        let work_ends = matches!(document.fault, None | Some(InjectedFault::LoseReply));
        let response = match &document.response {
            Some(response) => Some(self.read_as(response, &path.join("response"))?),
            None => None,
        };
        let mistake = match actions.len() + usize::from(response.is_some()) {
            0 | 2.. if work_ends => Some(
                "needs exactly one of `answer`, `fail` and `ask`, \
                 or `response`, `invalid` or `unknown` in its place",
            ),
            1.. if !work_ends => Some("has a `fault` that leaves nothing to answer"),
            _ => None,
        };
        if let Some(mistake) = mistake {
            let problem = Problem::about(path, format!("has a rule for `{agent}` that {mistake}"));
            return self.fail(problem.help("only `fault: lose_reply` goes with one of those keys"));
        }
        let work_begins = work_ends
            || matches!(
                document.fault,
                Some(InjectedFault::Hang | InjectedFault::Forget)
            );
        if document.draft.is_some() && !work_begins {
            let what = format!("has a rule for `{agent}` with a `draft` of work that never begins");
            let help = "take the `draft` out, or use `fail` or `fault: hang`";
            return self.fail(Problem::about(path, what).help(help));
        }

        let variables = &[Variable::Sent];
        let referenced = &mut Vec::new();
        let when = document
            .when
            .and_then(|when| self.condition(when, &path.join("when"), variables, referenced));
        let times = self.bounded(document.times, &path.join("times"), 1..=MAX_TIMES);
        let after = self.duration_or_zero(document.after, &path.join("after"));
        let mut template = |key: &str, content: Value| match document.literal {
            Some(true) => Some(Template::Literal(content)),
            _ => self.template(content, &path.join(key), variables, referenced),
        };
        let action = actions
            .pop()
            .and_then(|(key, action, content)| Some((action, template(key, content)?)));
        let draft = document.draft.and_then(|draft| template("draft", draft));
        Some(MockRule {
            agent,
            step: document.step,
            when,
            times,
            after: after.unwrap_or_default(),
            action,
            response,
            tokens: document.tokens,
            draft,
            fault: document.fault,
            on_cancel: document.on_cancel.unwrap_or_default(),
        })
    }
}

impl KnownNames<'_> {
    /// The agent called `name`, which is written in the map at `parent`.
    fn agent(&self, name: &str, parent: &KeyPath) -> Result<AgentName, Problem> {
        let agent = self.agents.iter().find(|agent| agent.as_str() == name);
        agent.cloned().ok_or_else(|| {
            let what = format!("names `{name:.64}`, which the plan does not call");
            let help = did_you_mean(name, self.agents.iter().map(AgentName::as_str));
            Problem::about(&parent.join(name), what).on_key().help(help)
        })
    }

    fn check_step_path(&self, step_path: &str, path: &KeyPath) -> Result<(), Problem> {
        // The steps within a goal's round have whatever names its model gives them.
        let declared = match step_path.split_once('#') {
            Some((before_round, _)) if self.program.has_goals() => before_round,
            _ => step_path,
        };
        let Some(name) = step_names(declared).find(|name| !self.steps.contains(name)) else {
            return Ok(());
        };
        let what = format!("names `{name:.64}`, which is no step of the plan");
        let help = did_you_mean(name, self.steps.iter().copied());
        Err(Problem::about(path, what).help(help))
    }
}
