//! The parsers that Muster has written itself, for `scripts/fuzz`. None may panic or hang, whatever it is given.

use a2a_types::grpc::Transcoder;
use a2a_types::{Method, SendMessageRequest, StreamResponse, Translation, unreadable};
use muster_base::{Moment, StepName, parse_duration};
use muster_core::machine::goal::numbers;
use muster_core::machine::{Answer, ApprovalId, EventCodec, Spent, Trace};
use muster_core::plan::{Budget, Expect, Plan, Schema, Scope, Source, StepField, Variable, Work};
use muster_engine::registry::Rate;
use muster_ledger::ListCursor;
use muster_server::service::TestPlan;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

const INPUT: &str = r#"{"n": 3, "big": 9223372036854775807, "x": -0.5, "s": "é b", "list": [1, "a", [2], null], "map": {"k": {}}}"#;

/// Gives `bytes` to the parser of this name, which is also that of a folder in `fuzz/inputs`.
pub fn feed(parser: &str, bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    match parser {
        "plan" => drop(
            source(text)
                .check(&BTreeMap::new(), None)
                .map(|(program, _)| program.root.mermaid()),
        ),
        "expression" => rehearse(
            &json!({"name": "p", "steps": {"s": {"value": text}}}).to_string(),
            &format!("tests: {{ t: {{ input: {INPUT}, expect: {{ state: completed }} }} }}"),
        ),
        "tests" => rehearse(
            "name: p\ndeadline: 1m\nsteps: { s: { agent: a, expect: any, retry: 1 } }",
            text,
        ),
        "answer" => answer(text),
        "card" => card(text),
        "wire" => wire(bytes),
        "record" => {
            let (body, payload) = text
                .split_once('\n')
                .map_or((text, None), |(body, rest)| (body, Some(rest)));
            drop(EventCodec::default().read(Moment(0), body, payload));
        }
        "time" => time(text),
        "word" => {
            drop((
                parse_duration(text),
                text.parse::<Rate>(),
                text.parse::<ApprovalId>(),
                ListCursor::parse(text),
            ));
            drop((
                Trace::parse(text, Some(text)),
                text.parse::<a2a_server::Allowance>(),
                Spent::read(text).count(),
            ));
        }
        other => panic!("there is no parser `{other}`"),
    }
}

/// Each line is a message of the agent's.
fn answer(text: &str) {
    let messages = text
        .split('\n')
        .map(|line| a2a_types::Message::agent(vec![a2a_types::Part::text(line)]));
    let any_json = Schema::compile(&json!({}))
        .map_err(|(fault, _)| fault)
        .expect("it is a schema");
    let whole = Answer {
        message: vec![a2a_types::Part::text(text)],
        ..Answer::default()
    };
    let answers = [whole, Answer::of_messages(messages.collect())];
    for expect in [Expect::Schema(any_json), Expect::Text, Expect::Parts] {
        answers
            .iter()
            .for_each(|answer| drop(answer.result(&expect, None)));
    }
    drop((
        numbers::figures(text),
        unreadable::rejoin_surrogates(text),
        unreadable::mark(text.into()),
    ));
}

fn source(text: &str) -> Source {
    Source::gather("p.yaml".into(), text.into(), |_| Ok("{}".into()))
}

fn rehearse(plan: &str, tests: &str) {
    drop(
        TestPlan {
            plan: source(plan),
            nested: Vec::new(),
            file: "p.test.yaml".into(),
            tests: tests.into(),
        }
        .run(),
    );
}

/// Each is true, or an error, for any two lines.
const TIME_LAWS: &str = "
name: p
steps:
  timestamp: { value: '${{ timestamp(string(timestamp(input[0]))) == timestamp(input[0]) }}' }
  duration: { value: '${{ duration(string(duration(input[1]))) == duration(input[1]) }}' }
  sum: { value: '${{ timestamp(input[0]) + duration(input[1]) - timestamp(input[0]) == duration(input[1]) }}' }
  zone: { value: '${{ timestamp(input[0]).getDayOfYear(input[1]) <= 365 }}' }
";

struct Given(Value);

impl Scope for Given {
    fn variable(&self, _: Variable) -> Cow<'_, Value> {
        Cow::Borrowed(&self.0)
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        unreachable!("the laws name no step")
    }
}

fn time(text: &str) {
    static LAWS: LazyLock<Arc<Plan>> =
        LazyLock::new(|| source(TIME_LAWS).compile().expect("the laws are a plan").0);
    let lines = Given(text.lines().collect());
    for step in &LAWS.body.steps {
        let Work::Value(law) = &step.work else {
            unreachable!("each law is a value")
        };
        assert_ne!(
            law.holds(&lines, &Budget::default()),
            Ok(false),
            "{}",
            step.name
        );
    }
}

fn card(text: &str) {
    drop((
        agent_card::PublicKey::read_all(text),
        agent_card::verify(text, &[]),
    ));
    if let Ok(reading) = agent_card::read(text) {
        assert!(agent_card::diff(&reading, &reading).is_empty());
    }
}

fn wire(bytes: &[u8]) {
    a2a_types::has_too_many_values(bytes);
    let value = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
    for method in [
        Method::SendMessage,
        Method::SendStreamingMessage,
        Method::CreateTaskPushNotificationConfig,
    ] {
        for way in [Translation::FromV03, Translation::ToV03] {
            drop((
                way.params(method, value.clone()),
                way.result(method, value.clone()),
            ));
        }
        let (request, response) = Transcoder::of_method(method);
        [request, response]
            .iter()
            .for_each(|one| drop((one.decode(bytes.to_vec().into()), one.encode(value.clone()))));
    }
    reads_what_it_writes::<SendMessageRequest>(bytes);
    reads_what_it_writes::<StreamResponse>(bytes);
}

/// What is taken from the wire is stored, and must be read back.
fn reads_what_it_writes<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    if let Ok(taken) = serde_json::from_slice::<T>(bytes) {
        let written = muster_base::to_json(&taken);
        assert!(serde_json::from_str::<T>(&written).is_ok(), "{written}");
    }
}

/// The fuzzer's seeds, and each input that has ever broken a parser.
#[test]
fn the_kept_inputs_break_no_parser() {
    let inputs =
        walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/inputs")).min_depth(2);
    let each = move || {
        let fed = inputs.into_iter().map(|file| {
            let file = file.unwrap().into_path();
            println!("{}", file.display());
            feed(
                file.parent()
                    .unwrap()
                    .file_name()
                    .unwrap()
                    .to_str()
                    .unwrap(),
                &std::fs::read(&file).unwrap(),
            );
        });
        assert!(fed.count() >= 8);
    };
    std::thread::Builder::new()
        .stack_size(16 << 20)
        .spawn(each)
        .unwrap()
        .join()
        .unwrap();
}
