//! How a person's reply is read.

use crate::machine::answer::read_reply;
use crate::plan::{Expect, Schema};
use a2a_types::Part;
use serde_json::{Value, json};

fn typed(text: &str, schema: &Value) -> Result<Value, String> {
    let expect = Expect::Schema(Schema::compile(schema).unwrap());
    read_reply(&[Part::text(text)], &expect)
}

#[test]
fn what_a_person_types_is_understood() {
    let colors = json!({"enum": ["red", "Green", "no"]});
    for (text, schema, meant) in [
        (" 42\n", json!({"type": "integer"}), json!(42)),
        ("-1.5", json!({"type": "number"}), json!(-1.5)),
        ("Yes", json!({"type": "boolean"}), json!(true)),
        ("n", json!({"type": "boolean"}), json!(false)),
        ("false", json!({"type": "boolean"}), json!(false)),
        ("red", colors.clone(), json!("red")),
        ("\"red\"", colors.clone(), json!("red")),
        ("GREEN", colors.clone(), json!("Green")),
        ("No", colors, json!("no")),
        ("2", json!({"enum": [1, 2]}), json!(2)),
        ("1.50", json!({"type": "string"}), json!("1.50")),
        ("yes", json!({"type": "string"}), json!("yes")),
        ("Flat {2", json!({"type": "string"}), json!("Flat {2")),
        (
            "Take {\"n\": 1}.",
            json!({"type": "object"}),
            json!({"n": 1}),
        ),
    ] {
        assert_eq!(typed(text, &schema), Ok(meant), "{text}");
    }
}

#[test]
fn nothing_is_guessed_and_the_reason_fits_what_was_typed() {
    let integer = json!({"type": "integer", "maximum": 9});
    let postcode = json!({"type": "string", "minLength": 5});
    for (text, schema, reason) in [
        ("not 4", integer.clone(), "is not of type \"integer\""),
        ("1,000", integer.clone(), "integer"),
        ("yes", integer.clone(), "integer"),
        ("10", integer.clone(), "maximum"),
        ("  ", integer, "it is empty"),
        ("yes, but later", json!({"type": "boolean"}), "boolean"),
        ("1", json!({"type": "boolean"}), "boolean"),
        ("no", json!({"const": true}), "true"),
        ("re", json!({"enum": ["red", "green"]}), "is not one of"),
        ("Ab", json!({"enum": ["ab", "AB"]}), "is not one of"),
        ("123", postcode, "shorter than 5"),
        (
            "{\"n\": 1} or {\"n\": 2}",
            json!({"type": "object"}),
            "several",
        ),
    ] {
        let why = typed(text, &schema).unwrap_err();
        assert!(why.contains(reason), "{text}: {why}");
    }
}

#[test]
fn text_is_taken_as_it_is_and_data_is_not_converted() {
    let text = "<think>so</think> 42";
    assert_eq!(
        read_reply(&[Part::text(text)], &Expect::Text),
        Ok(json!(text))
    );
    assert_eq!(
        read_reply(&[Part::data(json!("a"))], &Expect::Text),
        Ok(json!("a"))
    );
    assert!(read_reply(&[Part::data(json!(42))], &Expect::Text).is_err());

    let boolean = Expect::Schema(Schema::compile(&json!({"type": "boolean"})).unwrap());
    assert_eq!(
        read_reply(&[Part::data(json!(true))], &boolean),
        Ok(json!(true))
    );
    assert!(read_reply(&[Part::data(json!("yes"))], &boolean).is_err());
}
