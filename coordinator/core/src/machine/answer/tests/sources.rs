//! Where the answer is, and what is never taken for it.

use super::*;
use crate::machine::FoundIn;

const ANSWER: &str = "Braga has nine depots.";

#[test]
fn the_answer_is_found_wherever_the_agent_put_it() {
    let file = json!({"url": "https://files.example/map.png"});
    let cases = [
        (in_chunks(&[ANSWER]), FoundIn::Artifacts),
        (
            with_status(in_chunks(&[ANSWER]), "All is well."),
            FoundIn::Artifacts,
        ),
        (with_status(json!({}), ANSWER), FoundIn::Status),
        (
            with_status(with_parts(json!([file])), ANSWER),
            FoundIn::Status,
        ),
        (with_status(in_chunks(&[" "]), ANSWER), FoundIn::Status),
        (
            with_status(in_history(&["working", "step 2"]), ANSWER),
            FoundIn::Status,
        ),
        (
            with_status(in_history(&["Let", " me", " see", "."]), ANSWER),
            FoundIn::Status,
        ),
        (
            with_status(in_history(&["Reading the table. "]), ANSWER),
            FoundIn::Status,
        ),
        (
            with_status(in_history(&["Step 1: fetch\n", "Step 2: count\n"]), ANSWER),
            FoundIn::Status,
        ),
        (
            with_status(in_history(&[r#"The tool gave [{"city": "Bra..."#]), ANSWER),
            FoundIn::Status,
        ),
        (in_history(&[ANSWER, "Done."]), FoundIn::History),
        (
            in_history(&["Starting the count", "Bra", "ga has", " nine depots."]),
            FoundIn::History,
        ),
        (in_history(&[ANSWER]), FoundIn::History),
        (
            in_history(&["Let me look that up.", ANSWER]),
            FoundIn::History,
        ),
        (
            in_history(&["Searching", ANSWER, "Finishing up..."]),
            FoundIn::History,
        ),
        (
            with_status(in_history(&[ANSWER]), "Done."),
            FoundIn::History,
        ),
        (
            with_status(in_history(&[ANSWER]), "Success"),
            FoundIn::History,
        ),
        (
            with_status(
                in_history(&[ANSWER]),
                "Your request has been processed successfully!",
            ),
            FoundIn::History,
        ),
        (
            with_status(
                in_history(&["one moment", ANSWER]),
                "Task completed successfully",
            ),
            FoundIn::History,
        ),
    ];
    for (task, found_in) in cases {
        for expect in [Expect::Text, Expect::Any] {
            let found = Answer::of_task(completed(task.clone()))
                .unwrap()
                .result(&expect, None);
            assert_eq!(
                found.map(|found| (found.value, found.found_in)),
                Ok((json!(ANSWER), Some(found_in))),
                "{task}"
            );
        }
    }
}

#[test]
fn the_request_an_earlier_turn_and_a_placeholder_are_no_answer() {
    let mut of_another_task = agent_message("Faro has two.");
    of_another_task["taskId"] = "other".into();
    for task in [
        in_history(&[]),
        json!({"status": {"message": user_message("Count them.")}}),
        json!({"history": [
            user_message("And Faro?"),
            agent_message("Faro has two."),
            user_message("Count them."),
        ]}),
        json!({"history": [user_message("Count them."), of_another_task]}),
        in_history(&["Counting the depots...", "Working on it"]),
        in_history(&["Processing your order"]),
        json!({"history": [{"role": "ROLE_AGENT", "parts": [{"data": {"progress": 50}}]}]}),
        json!({"history": [{"role": "ROLE_AGENT", "parts": [
            {"text": "A tool knows."},
            {"data": {}, "metadata": {"adk_type": "function_call"}},
        ]}]}),
        with_status(in_history(&["Counting..."]), "Task completed successfully"),
        with_status(in_history(&[]), "Task completed successfully"),
    ] {
        assert_eq!(
            result_of(task.clone(), &Expect::Any),
            Ok(Value::Null),
            "{task}"
        );
        assert_invalid(result_of(task, &Expect::Text), "no text");
    }
    assert_invalid(
        result_of(
            with_status(json!({}), "Task completed successfully"),
            &Expect::Any,
        ),
        "stock phrase",
    );
}

#[test]
fn a_closing_phrase_is_the_answer_if_there_is_no_other() {
    for answer in ["The job has not finished.", "Task 7 is done.", "The task"] {
        assert_eq!(
            result_of(with_status(in_history(&[ANSWER]), answer), &Expect::Text),
            Ok(json!(answer))
        );
    }
    for task in [
        json!({}),
        in_history(&["Reserving a seat."]),
        in_history(&["I'll send it now."]),
    ] {
        assert_eq!(
            result_of(with_status(task, "Done."), &Expect::Text),
            Ok(json!("Done."))
        );
    }
    for answer in [
        "42",
        "Beijing is larger.",
        "# Depots\n\n- Braga",
        "Processing takes two days.",
    ] {
        assert_eq!(
            result_of(
                with_status(in_history(&[answer]), "Task completed"),
                &Expect::Text
            ),
            Ok(json!(answer))
        );
    }
}

#[test]
fn a_final_status_that_repeats_the_stream_counts_once() {
    let number = schema(json!({"type": "integer"}));
    for earlier in [
        &["12"][..],
        &["\n\n", "12"],
        &["<think>", "Hm.", "</think>", "1", "2"],
    ] {
        assert_eq!(
            result_of(with_status(in_history(earlier), "12"), &number),
            Ok(json!(12)),
            "{earlier:?}"
        );
    }
}

#[test]
fn a_final_status_has_the_json_only_if_the_artifacts_have_none() {
    let beside = |text| {
        result_of(
            with_status(in_chunks(&[text]), r#"{"n": 9}"#),
            &count_schema(),
        )
    };
    assert_eq!(beside("A report in prose."), Ok(json!({"n": 9})));
    assert_eq!(beside(r#"{"n": 2}"#), Ok(json!({"n": 2})));
    assert_invalid(beside(r#"{"n": "two"}"#), "fails its schema");
    assert_invalid(beside(r#"{"n": "#), "cut short");
}

#[test]
fn an_earlier_message_is_never_taken_for_the_last() {
    assert_invalid(
        result_of(
            in_history(&[r#"{"n": 3}"#, "I could not count them."]),
            &count_schema(),
        ),
        "no well-formed JSON",
    );
    assert_invalid(
        result_of(in_history(&[r#"{"n": 3}"#, r#"{"n": 9}"#]), &count_schema()),
        "several different",
    );
    assert_eq!(
        result_of(
            in_history(&[r#"{"progress": 1}"#, r#"{"n": 9}"#]),
            &count_schema()
        ),
        Ok(json!({"n": 9}))
    );
}

#[test]
fn what_frameworks_mark_as_thoughts_and_tool_traffic_is_passed_over() {
    for internal_part in [
        json!({"text": "{\"n\": 3}", "metadata": {"adk_thought": true}}),
        json!({"text": "{\"n\": 3}", "metadata": {"kagent_thought": true}}),
        json!({"text": "{\"n\": 3}", "metadata": {"type": "thinking"}}),
        json!({"data": {"n": 3}, "metadata": {"adk_type": "function_call"}}),
        json!({"data": {"n": 3}, "metadata": {"kagent_type": "function_response"}}),
        json!({"data": {"n": 3, "tool_results": [{"toolCallId": "c"}]}}),
    ] {
        let task = with_parts(json!([internal_part, {"text": "{\"n\": 9}"}]));
        assert_eq!(
            result_of(task.clone(), &count_schema()),
            Ok(json!({"n": 9})),
            "{internal_part}"
        );
        assert_eq!(
            result_of(task, &Expect::Any),
            Ok(json!("{\"n\": 9}")),
            "{internal_part}"
        );
    }
}

#[test]
fn typed_output_is_taken_out_of_its_wrapper_unless_the_schema_describes_that() {
    let task =
        || with_parts(json!([{"data": {"result": {"n": 9}}, "metadata": {"json_schema": {}}}]));
    assert_eq!(result_of(task(), &count_schema()), Ok(json!({"n": 9})));
    assert_eq!(result_of(task(), &Expect::Any), Ok(json!({"n": 9})));
    let of_wrapper = schema(json!({"type": "object", "required": ["result"]}));
    assert_eq!(
        result_of(task(), &of_wrapper),
        Ok(json!({"result": {"n": 9}}))
    );
    assert_eq!(
        result_of(with_parts(json!([{"data": {"result": 9}}])), &Expect::Any),
        Ok(json!({"result": 9}))
    );
}

#[test]
fn the_one_valid_candidate_is_accepted_and_none_or_several_is_invalid() {
    let parts =
        json!([{"data": {"n": 3.0}}, {"text": "{\"n\": 3}, from {\"cut"}, {"data": "other"}]);
    assert_eq!(
        result_of(with_parts(parts), &count_schema()),
        Ok(json!({"n": 3}))
    );
    for (parts, cause) in [
        (
            json!([{"data": {"n": "3"}}]),
            "at /n: \"3\" is not of type \"integer\"",
        ),
        (json!([{"data": {}}]), "at /n: \"n\" is a required property"),
        (json!([{"text": "three"}]), "no well-formed JSON"),
        (
            json!([{"data": {"n": 1}}, {"data": {"n": 2}}]),
            "several different",
        ),
    ] {
        assert_invalid(result_of(with_parts(parts), &count_schema()), cause);
    }
}

#[test]
fn naming_an_artifact_picks_its_value() {
    let artifact = |name: &str, n| {
        let id = name.to_uppercase();
        json!({"artifactId": id, "name": name, "parts": [{"data": {"n": n}}]})
    };
    let answer = Answer::of_task(completed(
        json!({"artifacts": [artifact("draft", 1), artifact("final", 2)]}),
    ))
    .unwrap();
    let named = |name| {
        answer
            .result(&count_schema(), Some(name))
            .map(|found| found.value)
    };
    assert_eq!(named("final"), Ok(json!({"n": 2})));
    assert_invalid(named("finale"), "did you mean `final`?");
}

#[test]
fn text_parts_and_any_take_what_they_say() {
    let mixed = || json!([{"text": "a"}, {"data": [1]}, {"text": "b"}]);
    assert_eq!(
        result_of(with_parts(mixed()), &Expect::Text),
        Ok(json!("ab"))
    );
    assert_eq!(result_of(with_parts(mixed()), &Expect::Parts), Ok(mixed()));
    assert_eq!(result_of(with_parts(mixed()), &Expect::Any), Ok(json!([1])));
    assert_eq!(result_of(in_chunks(&["{}"]), &Expect::Any), Ok(json!("{}")));
    assert_eq!(result_of(in_chunks(&[""]), &Expect::Text), Ok(json!("")));
    assert_eq!(
        result_of(
            in_chunks(&["<think>Hm", ".</think>", "Yes"]),
            &Expect::Parts
        ),
        Ok(json!([{"text": "Yes"}]))
    );
    assert_invalid(
        result_of(with_parts(json!([{"data": 1}])), &Expect::Text),
        "no text",
    );
}
