//! An accepted answer reads the same from the ledger as it did when it came, and nothing in it is
//! stored twice.

use super::property::{SHAPES, WrappedValue, cut_into_chunks, deliver, random_value, wrap};
use super::*;
use crate::machine::answer::{AnswerOrigin, EarlierTurns, KeptAnswer};
use crate::machine::{AttemptId, ChildNo, Event, EventCodec, EventKind, Fate, Outcome, payload};
use a2a_types::Part;
use fastrand::Rng;
use muster_base::Moment;
use std::collections::BTreeSet;

const SEEDS: std::ops::Range<u64> = 0..2_000;
const SENTENCE: &str = "Braga has nine open orders.";

fn expectations() -> [Expect; 5] {
    let any_json = schema(json!({}));
    [
        Expect::Any,
        Expect::Text,
        Expect::Parts,
        any_json,
        count_schema(),
    ]
}

fn answer_of(fields: Value) -> Answer {
    Answer::of_task(completed(fields)).unwrap()
}

/// An accepted answer, after the codec has written it and read it back.
struct Stored {
    payload: String,
    answer: Option<Answer>,
}

/// `None` if the answer is invalid.
fn store(answer: &Answer, expect: &Expect, artifact: Option<&str>) -> Option<Stored> {
    let result = answer.result(expect, artifact).ok()?.value;
    let written = payload::AttemptEnded {
        kept: KeptAnswer::of(answer, &result, artifact).map(Into::into),
        result: payload::result(result),
        ..payload::AttemptEnded::default()
    };
    let kind = EventKind::AttemptEnded {
        attempt: AttemptId {
            child: ChildNo(0),
            number: 1,
        },
        outcome: Outcome::Accepted,
        work: Fate::Ended,
        retry_at: None,
        escalated: false,
        excused: false,
        payload: written.clone(),
    };
    let at = Moment(0);
    let record = EventCodec::default().write(&[Event { at, kind }]);
    let events = EventCodec::default().read(at, &record.body, record.payload.as_deref());
    let EventKind::AttemptEnded { payload: read, .. } = events.unwrap().remove(0).kind else {
        panic!("another event was read");
    };
    assert_eq!(json!(read).to_string(), json!(written).to_string());
    Some(Stored {
        payload: record.payload.unwrap(),
        answer: read.recorded_answer(),
    })
}

/// The result as text, so that the order of keys counts. A hint at other artifacts is left out.
fn reading(answer: &Answer, expect: &Expect, artifact: Option<&str>) -> String {
    match answer.result(expect, artifact) {
        Ok(found) => format!("{} in {:?}", found.value, found.found_in),
        Err(why) if why.starts_with("the answer has no artifact") => "no such artifact".into(),
        Err(why) => why,
    }
}

/// Stores the answer under each `expect` that accepts it, and reads it under each `expect` and each
/// of the `names`. Returns how many times it was stored.
#[track_caller]
fn assert_reads_the_same(answer: &Answer, names: &[&str], expectations: &[Expect]) -> usize {
    let names = names.iter().copied().chain(["missing"]);
    let artifacts: Vec<_> = [None].into_iter().chain(names.map(Some)).collect();
    let readings = |answer: &Answer| -> Vec<String> {
        let under = |expect| {
            artifacts
                .iter()
                .map(move |name| reading(answer, expect, *name))
        };
        expectations.iter().flat_map(under).collect()
    };
    let original = readings(answer);
    let mut count = 0;
    for (expect, artifact) in expectations.iter().zip(artifacts.iter().cycle()) {
        let stored = store(answer, expect, *artifact).or_else(|| store(answer, expect, None));
        if let Some(Stored {
            payload,
            answer: read,
        }) = stored
        {
            assert_eq!(readings(&read.unwrap()), original, "{answer:?}\n{payload}");
            count += 1;
        }
    }
    count
}

fn names_and_ids(answer: &Answer) -> Vec<&str> {
    let artifacts = answer.artifacts.iter();
    let names = artifacts.flat_map(|it| it.name.as_deref().into_iter().chain([&*it.artifact_id]));
    Vec::from_iter(names.collect::<BTreeSet<_>>())
}

#[test]
fn a_value_in_any_shape_reads_the_same_under_any_expect_and_artifact() {
    let expectations = expectations();
    let mut stored = [0; SHAPES.len()];
    for seed in SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let value = random_value(rng, 3);
        let WrappedValue { head, tail, .. } = wrap(rng, &value);
        let text = head + &tail;
        let chunks = cut_into_chunks(rng, &text);
        let chunks: Vec<_> = chunks.iter().map(String::as_str).collect();
        let shape = SHAPES[rng.usize(..SHAPES.len())];
        let answer = deliver(shape, &chunks, &text).unwrap();

        // The id of one token is kept only among a few, and only if none can be reasoning.
        let mut names = names_and_ids(&answer);
        if answer.artifacts.len() > 16 || text.contains("think") {
            names.retain(|name| !name.starts_with('a'));
        }
        stored[shape as usize] += assert_reads_the_same(&answer, &names, &expectations);
    }
    assert!(stored.iter().all(|count| *count > 200), "{stored:?}");
}

fn random_parts(rng: &mut Rng) -> Value {
    let parts = [
        json!({"text": SENTENCE}),
        json!({"text": " And Porto has two."}),
        json!({"text": "Here: {\"n\": 9.0}", "mediaType": "text/markdown"}),
        json!({"text": "Done."}),
        json!({"text": "Looking it up..."}),
        json!({"text": "Task completed successfully"}),
        json!({"text": ""}),
        json!({"text": " \n"}),
        json!({"text": "12"}),
        json!({"text": "one", "filename": "1.txt"}),
        json!({"text": "two", "filename": "2.txt"}),
        json!({"text": "Hm.", "metadata": {"adk_thought": true}}),
        json!({"data": {"name": "look"}, "metadata": {"adk_type": "function_call"}}),
        json!({"data": {"n": 9.0}}),
        json!({"text": "{\"progress\": 50}"}),
        json!({"data": {"progress": 50}}),
        json!({"data": {"=": "/1/result"}}),
        json!({"data": null}),
        json!({"data": {"result": {"n": 9}}, "metadata": {"json_schema": {}}}),
        json!({"raw": "AAEC", "filename": "a.bin"}),
        json!({"url": "https://example.com/a"}),
    ];
    (0..rng.choice([0, 1, 1, 1, 2, 3]).unwrap())
        .map(|_| rng.choice(&parts).unwrap().clone())
        .collect()
}

#[test]
fn any_mixture_of_parts_reads_the_same() {
    let expectations = expectations();
    for seed in SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let piece = |rng: &mut Rng| {
            json!({
                "artifactId": rng.choice(["x", "y", "z"]),
                "name": rng.choice([None, Some("x"), Some("part1"), Some("part2"), Some("final")]),
                "metadata": {"adk_partial": rng.u8(..8) == 0},
                "parts": random_parts(rng),
            })
        };
        let fields = json!({
            "artifacts": (0..rng.usize(..4)).map(|_| piece(rng)).collect::<Value>(),
            "history": (0..rng.usize(..4)).map(|_| piece(rng)).collect::<Value>(),
            "message": random_parts(rng),
        });
        let origins = [AnswerOrigin::Reply, AnswerOrigin::Tool];
        let turns = [
            EarlierTurns::MadeAllArtifacts,
            EarlierTurns::MayHaveShownTheAnswer,
        ];
        let answer = Answer {
            origin: origins.get(rng.usize(..6)).copied().unwrap_or_default(),
            earlier_turns: turns.get(rng.usize(..6)).copied().unwrap_or_default(),
            ..serde_json::from_value(fields).unwrap()
        };
        assert_reads_the_same(&answer, &names_and_ids(&answer), &expectations);
    }
}

#[test]
fn no_text_is_stored_twice_whatever_the_step_expects() {
    let value = json!({"n": 9, "note": SENTENCE, "city": "Évora"});
    let in_python = format!(r#"{{"n": 9.0, "note": "{SENTENCE}", "city": "\u00c9vora"}}"#);
    let tokens: Vec<_> = SENTENCE.split_inclusive(' ').collect();
    let copy = json!({"artifactId": "copy", "name": "final", "parts": [{"text": SENTENCE}]});
    let answers = [
        with_parts(json!([{"data": value}])),
        with_parts(json!([{"data": {"result": value}, "metadata": {"json_schema": {}}}])),
        with_parts(json!([{"data": value}, {"text": value.to_string()}])),
        with_parts(json!([{"data": value}, {"text": SENTENCE}])),
        in_chunks(&[SENTENCE]),
        in_chunks(&tokens),
        in_chunks(&[&tokens[..], &[SENTENCE]].concat()),
        in_artifacts(None, &tokens),
        in_artifacts(None, &[SENTENCE, "Porto has two."]),
        in_history(&tokens),
        json!({"artifacts": [in_chunks(&tokens)["artifacts"][0], copy]}),
        with_status(in_chunks(&[SENTENCE]), SENTENCE),
        with_status(in_chunks(&[SENTENCE]), "Done."),
        in_chunks(&[&in_python]),
        in_chunks(&[&format!("Here it is: {value} Anything else?")]),
        in_chunks(&[&format!(
            "A 5\" pipe {{:\n```json\n{value:#}\n```\nThat is all."
        )]),
        with_status(in_chunks(&[&format!("{value:#}")]), &value.to_string()),
    ];
    for (index, fields) in answers.into_iter().enumerate() {
        let answer = answer_of(fields);
        for (kind, expect) in expectations().iter().enumerate() {
            // These results hold the sentence twice, or beside data that holds it.
            let has_own_repeat = matches!((index, kind), (2, 2) | (3, 1 | 2));
            if let Some(stored) = store(&answer, expect, None).filter(|_| !has_own_repeat) {
                let count = stored.payload.matches("nine").count();
                assert_eq!(count, 1, "{}", stored.payload);
            }
        }
    }

    let quoted = with_status(in_chunks(&[SENTENCE]), &format!("I found this: {SENTENCE}"));
    let stored = store(&answer_of(quoted), &Expect::Text, None).unwrap();
    assert_eq!(stored.payload.matches("nine").count(), 1);
}

#[test]
fn the_commonest_shapes_cost_a_few_bytes() {
    let payload_of = |fields| {
        store(&answer_of(fields), &Expect::Any, None)
            .unwrap()
            .payload
    };
    assert_eq!(
        payload_of(with_parts(json!([{"data": {"n": 9}}]))),
        r#"{"1":{"result":{"n":9},"kept":{"documents":[{"names":["out"],"parts":["result"]}]}}}"#
    );
    let tokens: Vec<_> = (0..1000).map(|number| format!(" w{number}")).collect();
    let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
    for fields in [
        in_chunks(&tokens),
        in_artifacts(Some("token"), &tokens),
        in_history(&tokens),
    ] {
        let extra_bytes = payload_of(fields).len() - tokens.concat().len();
        assert!(extra_bytes < 120, "{extra_bytes}");
    }
}

#[test]
fn reasoning_tool_calls_and_message_ids_are_not_stored() {
    let texts = [
        "<think>It is a secret, and a secret it stays.</think>\nBraga has nine.",
        "It is a secret, and a secret it stays.\n</think>\nBraga has nine.",
    ];
    let mut answers = vec![answer_of(json!({
        "artifacts": [{"artifactId": "out", "description": "secret", "metadata": {"secret": 1},
            "parts": [
                {"text": "secret", "metadata": {"adk_thought": true}},
                {"data": "secret", "metadata": {"adk_type": "function_call"}},
                {"text": "Braga has nine."},
            ]}],
        "status": {"message": {"messageId": "secret", "parts": [{"text": "Done."}]}},
    }))];
    for text in texts {
        let tokens: Vec<_> = text.split_inclusive(' ').collect();
        answers.extend(SHAPES.map(|shape| deliver(shape, &tokens, text).unwrap()));
    }
    for answer in answers {
        let stored = store(&answer, &Expect::Text, None).unwrap();
        assert!(stored.payload.contains("Braga has nine."));
        assert!(!stored.payload.contains("secret"), "{}", stored.payload);
    }
}

#[test]
fn a_large_file_is_kept_only_if_it_is_the_result() {
    let mut answer = answer_of(with_parts(json!([{"data": {"n": 9}}])));
    let file = a2a_types::Content::Raw(vec![7; 2 << 20]);
    answer.artifacts[0].parts.push(Part::from(file));

    let beside_data = store(&answer, &Expect::Any, None).unwrap();
    assert_eq!(beside_data.payload, r#"{"1":{"result":{"n":9}}}"#);
    assert_eq!(beside_data.answer, None);

    let as_parts = store(&answer, &Expect::Parts, None).unwrap();
    assert!(as_parts.payload.len() < 3 << 20);
    assert_eq!(as_parts.answer.unwrap().into_parts(), answer.into_parts());
}

#[test]
fn a_dropped_id_is_not_taken_for_a_missing_artifact() {
    let is_readable = |texts: &[&str], artifact: &str| {
        let answer = answer_of(in_artifacts(Some("token"), texts));
        let result = answer.result(&Expect::Text, None).unwrap().value;
        let ended = payload::AttemptEnded {
            kept: KeptAnswer::of(&answer, &result, None).map(Into::into),
            result: payload::result(result),
            ..payload::AttemptEnded::default()
        };
        ended.answer_to_read(Some(artifact)).is_some()
    };
    let tokens: Vec<_> = (0..1000).map(|number| format!(" w{number}")).collect();
    let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
    assert!(!is_readable(&tokens, "a7"));
    assert!(is_readable(&tokens, "token"));
    assert!(is_readable(&[SENTENCE], "a7"));
}
