use super::*;

/// The result, or why there is none, of an answer with these artifacts and this status message.
fn find(keys: &str, artifacts: Value, message: Value) -> Result<Value, String> {
    let plan = plan(&format!("steps: {{ s: {{ agent: a, {keys} }} }}"));
    let answer: Answer = serde_json::from_value(json!({"artifacts": artifacts, "message": message})).unwrap();
    answer.result(&plan.root.body.steps[0].expect, plan.root.body.steps[0].call().unwrap().artifact.as_deref())
}

const SCHEMA: &str = "expect: { type: object, required: [n], properties: { n: { type: integer } } }";

fn in_parts(keys: &str, parts: Value) -> Result<Value, String> {
    find(keys, json!([{"artifactId": "x", "parts": parts}]), json!([]))
}

#[test]
fn the_one_valid_candidate_is_accepted_wherever_it_is() {
    let thought = json!({"text": "{\"n\": 9}", "metadata": {"adk_thought": true}});
    let tool_call = json!({"data": {"n": 8}, "metadata": {"adk_type": "function_call"}});
    for parts in [
        json!([{"data": {"n": 3.0}}]),
        json!([{"text": "{\"n\""}, {"text": ": 3}"}]),
        json!([{"text": "Here:\n```json\n{\"n\": 3}\n```"}]),
        json!([{"text": "It is {\"n\": 3}, not {\"m\": 4}."}]),
        json!([{"data": {"n": 3}}, {"text": "{\"n\": 3.0}"}, {"data": "other"}]),
        json!([thought, tool_call, {"data": {"n": 3}}]),
    ] {
        assert_eq!(in_parts(SCHEMA, parts.clone()), Ok(json!({"n": 3})), "{parts}");
    }
    assert_eq!(find(SCHEMA, json!([]), json!([{"text": "{\"n\": 3}"}])), Ok(json!({"n": 3})));
    let chunks =
        json!([{"artifactId": "x", "parts": [{"text": "{\"n\": 1"}]}, {"artifactId": "x", "parts": [{"text": "2}"}]}]);
    assert_eq!(find(SCHEMA, chunks, json!([{"data": {"n": 0}}])), Ok(json!({"n": 12})));
}

#[test]
fn none_or_several_is_invalid_with_the_cause() {
    for (parts, cause) in [
        (json!([{"data": {"n": "3"}}]), "at /n: \"3\" is not of type \"integer\""),
        (json!([{"data": {}}]), "at /n: \"n\" is a required property"),
        (json!([{"text": "three"}]), "no well-formed JSON"),
        (json!([{"data": {"n": 1}}, {"data": {"n": 2}}]), "several different"),
    ] {
        let why = in_parts(SCHEMA, parts).unwrap_err();
        assert!(why.contains(cause), "{why}");
    }
}

#[test]
fn an_artifacts_name_settles_it() {
    let two = || json!([{"artifactId": "1", "name": "draft", "parts": [{"data": {"n": 1}}]}, {"artifactId": "2", "name": "final", "parts": [{"data": {"n": 2}}]}]);
    assert_eq!(find(&format!("{SCHEMA}, artifact: final"), two(), json!([])), Ok(json!({"n": 2})));
    assert!(
        find(&format!("{SCHEMA}, artifact: finale"), two(), json!([])).unwrap_err().contains("did you mean `final`?")
    );
}

#[test]
fn text_parts_and_any_take_what_they_say() {
    let mixed = || json!([{"text": "a"}, {"data": [1]}, {"text": "b"}]);
    assert_eq!(in_parts("expect: text", mixed()), Ok(json!("ab")));
    assert_eq!(in_parts("expect: parts", mixed()), Ok(mixed()));
    assert_eq!(in_parts("expect: any", mixed()), Ok(json!([1])));
    assert_eq!(in_parts("expect: any", json!([{"text": "{}"}])), Ok(json!("{}")));
    assert!(in_parts("expect: text", json!([{"data": 1}])).is_err());
}

#[test]
fn input_is_the_data_part_or_else_the_text_searched_only_if_the_schema_wants_json() {
    let input = |schema: &str, part: Part| {
        let plan = plan(&format!("{schema}\nsteps: {{ s: {{ value: 1 }} }}"));
        Request::admit(Message::user(vec![part]), &plan.root)
            .map(|request| request.input())
            .map_err(|error| error.message)
    };
    let (object, prose) =
        ("input: { required: [n], properties: { n: { type: integer } } }", || Part::text("Use {\"n\": 3}."));
    assert_eq!(input("", prose()), Ok(json!("Use {\"n\": 3}.")));
    assert_eq!(input("input: { type: string }", prose()), Ok(json!("Use {\"n\": 3}.")));
    assert_eq!(input(object, prose()), Ok(json!({"n": 3})));
    assert_eq!(input(object, Part::data(json!({"n": 3.0}))), Ok(json!({"n": 3})));
    assert!(input(object, Part::data(json!({"n": "3"}))).unwrap_err().starts_with("input/n: "));
    assert!(input(object, Part::text("three")).unwrap_err().contains("takes JSON"));
}
