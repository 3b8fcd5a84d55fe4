//! How a task's input is read from its caller's message.

use super::*;

#[test]
fn input_is_the_data_part_or_else_the_text_searched_only_if_the_schema_wants_json() {
    let input = |schema: &str, part: Part| {
        let plan = compile(&format!("{schema}\nsteps: {{ s: {{ value: 1 }} }}"));
        Request::admit(Message::user(vec![part]), &plan.root)
            .map(|request| request.input())
            .map_err(|error| error.message)
    };
    let object = "input: { required: [n], properties: { n: { type: integer } } }";
    let prose = || Part::text("Use {\"n\": 3}.");
    assert_eq!(input("", prose()), Ok(json!("Use {\"n\": 3}.")));
    assert_eq!(
        input("input: { type: string }", prose()),
        Ok(json!("Use {\"n\": 3}."))
    );
    assert_eq!(input(object, prose()), Ok(json!({"n": 3})));
    assert_eq!(
        input(object, Part::data(json!({"n": 3.0}))),
        Ok(json!({"n": 3}))
    );
    assert!(
        input(object, Part::data(json!({"n": "3"})))
            .unwrap_err()
            .starts_with("input/n: ")
    );
    assert!(
        input(object, Part::text("three"))
            .unwrap_err()
            .contains("takes JSON")
    );
    assert!(
        input(object, Part::text("[{\"n\": 3}, {\"n\""))
            .unwrap_err()
            .contains("cut short")
    );
    assert!(
        input(object, Part::text("{\"n\": 25000000000000000001}"))
            .unwrap_err()
            .contains("would be rounded")
    );
}
