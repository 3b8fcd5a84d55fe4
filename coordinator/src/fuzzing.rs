//! Entry points for `scripts/fuzz`, one for each parser that Muster implements itself.
//!
//! No parser may panic or hang, whatever its input. An error is a valid result, so most results are
//! ignored here.

use a2a_types::grpc::Transcoder;
use a2a_types::{
    Message, Method, Part, SendMessageRequest, StreamResponse, Translation, unreadable,
};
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

/// What a fuzzed expression sees as `input`.
const EXPRESSION_INPUT: &str = concat!(
    r#"{"n": 3, "big": 9223372036854775807, "x": -0.5, "s": "é b", "#,
    r#""list": [1, "a", [2], null], "map": {"k": {}}}"#
);

/// The plan that a fuzzed test file is run against.
const PLAN_UNDER_TEST: &str =
    "name: p\ndeadline: 1m\nsteps: { s: { agent: a, expect: any, retry: 1 } }";

/// Properties of time values. For any two lines of input, each step must be true or fail to
/// evaluate.
const TIME_PROPERTIES: &str = "
name: p
steps:
  timestamp:
    value: '${{ timestamp(string(timestamp(input[0]))) == timestamp(input[0]) }}'
  duration:
    value: '${{ duration(string(duration(input[1]))) == duration(input[1]) }}'
  sum:
    value: '${{ timestamp(input[0]) + duration(input[1]) - timestamp(input[0]) == duration(input[1]) }}'
  zone:
    value: '${{ timestamp(input[0]).getDayOfYear(input[1]) <= 365 }}'
";

/// Gives `bytes` to the named parser. Each parser has a folder of the same name in `fuzz/inputs`.
pub fn feed(parser: &str, bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    match parser {
        "plan" => fuzz_plan(text),
        "expression" => fuzz_expression(text),
        "tests" => run_plan_tests(PLAN_UNDER_TEST, text),
        "answer" => fuzz_answer(text),
        "card" => fuzz_card(text),
        "wire" => fuzz_wire(bytes),
        "record" => fuzz_record(text),
        "time" => fuzz_time(text),
        "word" => fuzz_short_values(text),
        other => panic!("there is no parser `{other}`"),
    }
}

/// A plan in which every schema file that it names holds `{}`.
fn plan_source(text: &str) -> Source {
    Source::gather("p.yaml".into(), text.into(), |_| Ok("{}".into()))
}

fn run_plan_tests(plan: &str, tests: &str) {
    let request = TestPlan {
        inputs: Default::default(),
        plan: plan_source(plan),
        nested: Vec::new(),
        file: "p.test.yaml".into(),
        tests: tests.into(),
    };
    let _ = request.run();
}

fn fuzz_plan(text: &str) {
    if let Ok((program, _)) = plan_source(text).check(&BTreeMap::new(), None) {
        let _ = program.root.mermaid();
    }
}

fn fuzz_expression(text: &str) {
    let plan = json!({"name": "p", "steps": {"s": {"value": text}}});
    let tests =
        format!("tests: {{ t: {{ input: {EXPRESSION_INPUT}, expect: {{ state: completed }} }} }}");
    run_plan_tests(&plan.to_string(), &tests);
}

/// Reads `text` as an agent's answer twice: as one message, and as a message for each line.
fn fuzz_answer(text: &str) {
    let in_one_message = Answer {
        message: vec![Part::text(text)],
        ..Answer::default()
    };
    let messages = text
        .split('\n')
        .map(|line| Message::agent(vec![Part::text(line)]));
    let line_by_line = Answer::of_messages(messages.collect());
    let any_json = Schema::compile(&json!({}))
        .map_err(|(fault, _)| fault)
        .expect("it is a schema");

    for expect in [Expect::Schema(any_json), Expect::Text, Expect::Parts] {
        let _ = in_one_message.result(&expect, None);
        let _ = line_by_line.result(&expect, None);
    }
    let _ = numbers::find_numbers(text);
    let _ = unreadable::rejoin_surrogates(text);
    let _ = unreadable::mark(text.into());
}

/// The first line is the body of a ledger record, and the rest is its payload.
fn fuzz_record(text: &str) {
    let (body, payload) = match text.split_once('\n') {
        Some((body, payload)) => (body, Some(payload)),
        None => (text, None),
    };
    let _ = EventCodec::default().read(Moment(0), body, payload);
}

fn fuzz_short_values(text: &str) {
    let _ = parse_duration(text);
    let _ = text.parse::<Rate>();
    let _ = text.parse::<ApprovalId>();
    let _ = ListCursor::parse(text);
    let _ = Trace::parse(text, Some(text));
    let _ = text.parse::<a2a_server::Allowance>();
    let _ = Spent::read(text).count();
}

/// A scope in which every variable is the list of the fuzzer's lines.
struct LinesScope(Value);

impl Scope for LinesScope {
    fn variable(&self, _: Variable) -> Cow<'_, Value> {
        Cow::Borrowed(&self.0)
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        unreachable!("the properties name no step")
    }
}

fn fuzz_time(text: &str) {
    static PROPERTIES: LazyLock<Arc<Plan>> = LazyLock::new(|| {
        let compiled = plan_source(TIME_PROPERTIES).compile();
        let (plan, _) = compiled.expect("the properties are a plan");
        plan
    });
    let scope = LinesScope(text.lines().collect());
    for step in &PROPERTIES.body.steps {
        let Work::Value(property) = &step.work else {
            unreachable!("each property is a value")
        };
        let holds = property.evaluate_bool(&scope, &Budget::default());
        assert_ne!(holds, Ok(false), "{}", step.name);
    }
}

fn fuzz_card(text: &str) {
    let _ = agent_card::PublicKey::read_all(text);
    let _ = agent_card::verify(text, &[]);
    if let Ok(card) = agent_card::read(text) {
        assert!(agent_card::diff(&card, &card).is_empty());
    }
}

fn fuzz_wire(bytes: &[u8]) {
    a2a_types::has_too_many_values(bytes);
    let value = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
    for method in [
        Method::SendMessage,
        Method::SendStreamingMessage,
        Method::CreateTaskPushNotificationConfig,
    ] {
        for translation in [Translation::FromV03, Translation::ToV03] {
            let _ = translation.params(method, value.clone());
            let _ = translation.result(method, value.clone());
        }
        let (request, response) = Transcoder::of_method(method);
        for transcoder in [request, response] {
            let _ = transcoder.decode(bytes.to_vec().into());
            let _ = transcoder.encode(value.clone());
        }
    }
    assert_round_trips::<SendMessageRequest>(bytes);
    assert_round_trips::<StreamResponse>(bytes);
}

/// Muster stores what it accepts from the wire, so it must be able to read that back.
fn assert_round_trips<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    if let Ok(accepted) = serde_json::from_slice::<T>(bytes) {
        let stored = muster_base::to_json(&accepted);
        assert!(serde_json::from_str::<T>(&stored).is_ok(), "{stored}");
    }
}

/// `fuzz/inputs` holds the fuzzer's seeds, and each input that has ever broken a parser.
#[test]
fn the_kept_inputs_break_no_parser() {
    let feed_all = || {
        let inputs = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/inputs");
        let mut count = 0;
        for entry in walkdir::WalkDir::new(inputs).min_depth(2) {
            let file = entry.unwrap().into_path();
            println!("{}", file.display());
            let folder = file.parent().unwrap();
            let parser = folder.file_name().unwrap().to_str().unwrap();
            feed(parser, &std::fs::read(&file).unwrap());
            count += 1;
        }
        assert!(count >= 8);
    };
    let thread = std::thread::Builder::new().stack_size(crate::cli::THREAD_STACK_BYTES);
    thread.spawn(feed_all).unwrap().join().unwrap();
}
