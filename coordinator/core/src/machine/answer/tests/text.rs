//! Reasoning, and the JSON in a text.

use super::*;

fn read(text: &str, expect: &Expect) -> Result<Value, String> {
    result_of(in_chunks(&[text]), expect)
}

#[test]
fn reasoning_is_taken_out() {
    for reasoning in [
        "<think>Perhaps {\"n\": 3}.</think>",
        "\n<thinking>\n```json\n{\"n\": 3}\n```\n</thinking>\n\n",
        "Perhaps {\"n\": 3}? No.\n</think>\n\n",
        "so not {\"n\": 3}, but more</think>",
        "<think> perhaps {\"n\": 3} or so </think> ",
        "[THINK]Perhaps {\"n\": 3}.[/THINK]",
        "<think>One.</think><think>Or {\"n\": 3}.</think>",
        "<think>I end with `</think>`, or \"</think>\", after {\"n\": 3}.</think>",
        "<think>A fence left open:\n```\n{\"n\": 3}\n</think>\n",
        "<think>A [ bracket, a 5\" pipe and a ` tick.</think>",
    ] {
        assert_eq!(
            read(&format!("{reasoning}{{\"n\": 9}}"), &count_schema()),
            Ok(json!({"n": 9})),
            "{reasoning}"
        );
        assert_eq!(
            read(&format!("{reasoning}nine depots"), &Expect::Text),
            Ok(json!("nine depots")),
            "{reasoning}"
        );
    }
    assert_eq!(
        read("Sure.<think>Hm.</think>Nine.", &Expect::Text),
        Ok(json!("Sure.\nNine."))
    );
}

#[test]
fn reasoning_that_comes_to_no_answer_is_invalid() {
    for expect in [count_schema(), Expect::Text, Expect::Any, Expect::Parts] {
        assert_invalid(
            read("<think>It may be {\"n\": 3}", &expect),
            "no closing tag",
        );
        assert_invalid(
            read("Let me see.\n<think>It may be {\"n\": 3}", &expect),
            "no closing tag",
        );
        assert_invalid(
            read("<think>It is {\"n\": 3}</think>\n", &expect),
            "nothing else",
        );
        assert_invalid(
            read("Maybe {\"n\": 3} but no </think>", &expect),
            "nothing else",
        );
        assert_invalid(
            read("Assistant: <think>maybe {\"n\": 3}", &expect),
            "no closing tag",
        );
        assert_invalid(
            read("Let me work it out:<think>\nmaybe {\"n\": 3}", &expect),
            "no closing tag",
        );
    }
}

#[test]
fn a_tag_in_a_string_in_code_or_in_a_sentence_is_only_text() {
    for text in [
        r#"{"open": "<think>", "close": "a</think>b"}"#,
        "Here it is:\n{\n  \"template\": \"<think>\\n</think>\\n\"\n}",
        "Write `</think>` at the end.",
        "The template is:\n```\n<think>\nreasons\n</think>\n```\nThat is all.",
        "Some models wrap reasoning in <think> and </think> tags.",
        "They write <think>like this</think> and go on.",
        "It ends with </think>.",
        "<think> is a tag, and <code></think></code> another.",
        "A template ends with </think>\nOtherwise it fails.",
        "模型会在</think>之后输出答案。",
        "Drop all before **</think>** and read on.",
        "The form is <think>reasons</think>\nand then the answer.",
        "Die Antwort folgt nach dem </think> Tag.",
        "| Tag | Use |\n|---|---|\n| </think> | Ends it |",
        "It writes:\n\n    </think>\n\n> </think>\n\nThat is all.",
    ] {
        assert_eq!(read(text, &Expect::Text), Ok(json!(text)));
    }
}

#[test]
fn json_is_found_whole_in_fences_or_in_prose() {
    for (text, value) in [
        ("\u{feff} [1.0, 2.5] ", json!([1, 2.5])),
        ("`12`", json!(12)),
        ("It is:\n```\n\"nine\"\n```", json!("nine")),
        ("```json\n{\"n\": 9}```", json!({"n": 9})),
        ("```json {\"n\": 9}\n```", json!({"n": 9})),
        ("> ~~~JSON\n> {\"n\":\n>  9}\n> ~~~", json!({"n": 9})),
        (
            "1. So:\r\n   ```json\r\n   [true]\r\n   ```\r\n",
            json!([true]),
        ),
        (
            r#"A 5" {pipe} and a [link](x): {"a": {"b": "}\""}}."#,
            json!({"a": {"b": "}\""}}),
        ),
        (
            r#"They are [{"n": 1}, {"n": 2}], as in [1] and a[0]."#,
            json!([{"n": 1}, {"n": 2}]),
        ),
        ("I found [4, 5] in the table.", json!([4, 5])),
        ("The ids are [4, 5].", json!([4, 5])),
        ("Done:\n- [ ] one\n\n[7]", json!([7])),
        (
            r#"Note: {"note": "It gives ```{}``` then"}"#,
            json!({"note": "It gives ```{}``` then"}),
        ),
        (
            "```json\n{\"code\": \"```js\\n[1]\\n```\"}\n```",
            json!({"code": "```js\n[1]\n```"}),
        ),
        (
            "```python\nprint(1)\n```\nIt prints {\"n\": 9}",
            json!({"n": 9}),
        ),
    ] {
        assert_eq!(read(text, &schema(json!({}))), Ok(value), "{text}");
    }
}

#[test]
fn ordinary_prose_and_code_beside_a_fence_do_no_harm() {
    let fence = "```json\n{\"n\": 9}\n```";
    for prose in [
        "I used `df['city']` and ['Braga', 'Faro'].",
        "The range is [0, 100).",
        "The shape is `{\"n\": ...}`.",
        "See [\"Depots\" report](x), and [1, 2].",
        "```python\nget(headers={\"X\": \"y\"})\n```",
    ] {
        for text in [format!("{prose}\n{fence}"), format!("{fence}\n{prose}")] {
            assert_eq!(
                read(&text, &schema(json!({"type": "object"}))),
                Ok(json!({"n": 9})),
                "{text}"
            );
        }
    }
    assert_eq!(
        read(
            "```\n[4, 5]\n```\nSources: [1], as in [1, 2].",
            &schema(json!({}))
        ),
        Ok(json!([4, 5]))
    );
}

#[test]
fn a_valid_draft_is_not_taken_in_place_of_its_faulty_correction() {
    for correction in [
        "```json\n{\"n\": 9.5}\n```",
        "```json\n{\n // all\n \"n\": 9\n}\n```",
        "{n: 9}",
        "{'n': 9}",
    ] {
        assert!(
            read(
                &format!("At first {{\"n\": 3}}. Corrected:\n{correction}"),
                &count_schema()
            )
            .is_err(),
            "{correction}"
        );
        assert_eq!(
            read(
                &format!("{correction}\nCorrected: {{\"n\": 3}}"),
                &count_schema()
            ),
            Ok(json!({"n": 3})),
            "{correction}"
        );
    }
    assert_eq!(
        read(r#"It is {"n": 3}, not {"m": 4}."#, &count_schema()),
        Ok(json!({"n": 3}))
    );
}

#[test]
fn the_wrong_span_is_never_taken() {
    for (text, cause) in [
        (r#"[{"n": 1}, {"n": "#, "cut short"),
        (r#"Here: {"outer": {"n": 1}, "cut"#, "cut short"),
        (
            "For one: {\"n\": 0}. Really:\n```json\n{\"n\": 9, \"a\": [\n```",
            "cut short",
        ),
        ("```json\n12", "cut short"),
        (
            "{\"review\": \"Use:\n```json\n{\"n\": 1}\n```\nok\"}",
            "cut short",
        ),
        ("I found none. Source: [1]", "no well-formed JSON"),
        (r#"{"n": 1}, {"n": 1}]"#, "stray `]`"),
        (r#"Here: {outer: {"n": 1}}"#, "no well-formed JSON"),
        (r#"Like {"n": 0}, it is {"n": NaN}"#, "not well-formed"),
        (
            "Like:\n```json\n{\"n\": 0}\n```\nIt is {\"n\": 9}.",
            "several different",
        ),
        ("```js\nconst n = {\"n\": 9};\n```", "no well-formed JSON"),
        (
            "None were found [1], see also [2, 3] and [ ] this.",
            "no well-formed JSON",
        ),
        (r#"It reads "use {} here"."#, "no well-formed JSON"),
        (
            r#"{"n": 25000000000000000001}"#,
            "25000000000000000001, which would be rounded",
        ),
    ] {
        assert_invalid(read(text, &schema(json!({}))), cause);
    }
    assert_invalid(
        read(r#"They are [{"n": 1}]"#, &count_schema()),
        "not of type \"object\"",
    );
}

#[test]
fn a_tools_text_is_taken_as_it_is() {
    let text = "<think>A file that starts so.";
    let answer = Answer {
        message: vec![a2a_types::Part::text(text)],
        origin: crate::machine::answer::AnswerOrigin::Tool,
        ..Answer::default()
    };
    assert_eq!(
        answer.result(&Expect::Text, None).map(|found| found.value),
        Ok(json!(text))
    );
}
