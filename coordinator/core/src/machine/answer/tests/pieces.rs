//! How chunks, tokens and copies are joined, and how documents are kept apart.

use super::*;

const TOKENS: [&str; 5] = ["Bra", "ga has", " ni", "ne dep", "ots."];
const WHOLE: &str = "Braga has nine depots.";

#[test]
fn tokens_make_one_text_in_any_shape() {
    let with_copy = [&TOKENS[..], &[WHOLE]].concat();
    let growing = ["Bra", "Braga has", "Braga has nine", WHOLE];
    let under_one_id = TOKENS.map(|text| json!({"artifactId": "same", "parts": [{"text": text}]}));
    let numbered = (0..).zip(TOKENS).map(|(n, text)| {
        json!({
            "artifactId": n.to_string(),
            "name": format!("chunk-{n}"),
            "parts": [{"text": text}],
        })
    });
    let mut copied = in_chunks(&TOKENS);
    copied["artifacts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"artifactId": "copy", "name": "final", "parts": [{"text": WHOLE}]}));
    for task in [
        in_chunks(&TOKENS),
        in_chunks(&with_copy),
        in_chunks(&[WHOLE, WHOLE]),
        in_chunks(&[&["Let me", " see."], &with_copy[..]].concat()),
        in_history(&["Let me check the depots.\n\n", WHOLE]),
        copied,
        json!({"artifacts": under_one_id}),
        json!({"artifacts": numbered.collect::<Value>()}),
        in_artifacts(None, &TOKENS),
        in_artifacts(Some("current"), &TOKENS),
        in_artifacts(Some("current"), &with_copy),
        in_artifacts(Some("current"), &growing),
        in_history(&TOKENS),
        in_history(&with_copy),
        in_history(&growing),
        in_history(&[&["Looking up the depots..."], &TOKENS[..]].concat()),
        with_status(in_history(&TOKENS), WHOLE),
        with_status(in_history(&TOKENS), "Done"),
        with_status(in_history(&TOKENS[..4]), TOKENS[4]),
    ] {
        assert_eq!(
            result_of(task.clone(), &Expect::Text),
            Ok(json!(WHOLE)),
            "{task}"
        );
    }
}

#[test]
fn separate_documents_stay_separate() {
    let text = |task| result_of(task, &Expect::Text);
    for name in [None, Some("report")] {
        assert_eq!(
            text(in_artifacts(name, &["Braga has nine.", "Faro has two."])),
            Ok(json!("Braga has nine.\nFaro has two."))
        );
        assert_invalid(
            result_of(
                in_artifacts(name, &[r#"{"n": 1}"#, r#"{"n": 2}"#]),
                &count_schema(),
            ),
            "several different",
        );
    }
    assert_eq!(
        text(in_artifacts(None, &["north", "south"])),
        Ok(json!("north\nsouth"))
    );
    assert_eq!(
        text(in_artifacts(None, &["Total: 12", "3 late", "\nNotes."])),
        Ok(json!("Total: 12\n3 late\n\nNotes."))
    );
    assert_eq!(
        text(in_artifacts(Some("report"), &["有九个。", "有两个。"])),
        Ok(json!("有九个。\n有两个。"))
    );
    assert_eq!(
        text(in_chunks(&["Woods.\n", "Miles to go.\n", "Miles to go."])),
        Ok(json!("Woods.\nMiles to go.\nMiles to go."))
    );
    assert_eq!(
        text(with_status(in_history(&["It", " is "]), "done")),
        Ok(json!("It is done"))
    );
    let files =
        json!([{"text": "a = 1", "filename": "a.py"}, {"text": "b = 2", "filename": "b.py"}]);
    assert_eq!(text(with_parts(files)), Ok(json!("a = 1\nb = 2")));
    let check = |name| json!({"artifactId": name, "name": name, "parts": [{"text": "PASS"}]});
    assert_eq!(
        text(json!({"artifacts": [check("lint"), check("tests")]})),
        Ok(json!("PASS\nPASS"))
    );
}

#[test]
fn pieces_that_may_be_either_are_invalid() {
    let number = schema(json!({"type": "number"}));
    assert_invalid(
        result_of(in_artifacts(Some("current"), &["Bra", "ga"]), &Expect::Text),
        "one text or several",
    );
    assert_invalid(
        result_of(
            in_artifacts(None, &["布拉加", "有", "九", "个"]),
            &Expect::Text,
        ),
        "one text or several",
    );
    assert_invalid(
        result_of(in_history(&["Anfrage wird bearbeitet..."]), &Expect::Any),
        "note on its progress",
    );
    assert_invalid(
        result_of(in_history(&[WHOLE, "Saving my state"]), &Expect::Text),
        "note on its progress",
    );
    assert_invalid(
        result_of(in_history(&["Bra", "ga"]), &Expect::Text),
        "one text or several",
    );
    assert_invalid(
        result_of(in_artifacts(None, &["1", "1"]), &number),
        "one text or several",
    );
    assert_invalid(
        result_of(with_status(in_history(&["12"]), "5"), &number),
        "one text or several",
    );
    assert_invalid(
        result_of(in_chunks(&["1", "2", "12"]), &number),
        "may be 12 or 1212",
    );
    assert_invalid(
        result_of(in_chunks(&["42", "42"]), &number),
        "may be 42 or 4242",
    );
    assert_invalid(
        result_of(
            in_history(&["Bra", "ga has", "Still working...", " nine."]),
            &Expect::Text,
        ),
        "one text or several",
    );
    assert_eq!(
        result_of(in_chunks(&["positive", "positive"]), &Expect::Text),
        Ok(json!("positive"))
    );
    assert_eq!(result_of(in_chunks(&["1", "1"]), &number), Ok(json!(11)));
}

#[test]
fn a_partial_event_gives_way_to_the_whole_one() {
    let partial = json!({
        "artifactId": "p",
        "metadata": {"kagent_adk_partial": true},
        "parts": [{"text": "Braga ha"}],
    });
    let task = json!({"artifacts": [partial, {"artifactId": "w", "parts": [{"text": WHOLE}]}]});
    assert_eq!(result_of(task, &Expect::Text), Ok(json!(WHOLE)));
}

#[test]
fn a_character_that_was_cut_in_half_is_whole_again_and_a_lone_half_is_invalid() {
    let halves = ["Good<D83D>", "<DE00>trip"];
    for task in [
        in_chunks(&halves),
        in_artifacts(None, &halves),
        in_history(&halves),
    ] {
        assert_eq!(result_of(task, &Expect::Text), Ok(json!("Good😀trip")));
    }
    assert_invalid(
        result_of(in_chunks(&halves[..1]), &Expect::Text),
        "half of a character",
    );
    assert_eq!(
        result_of(with_status(in_chunks(&[WHOLE]), halves[0]), &Expect::Text),
        Ok(json!(WHOLE))
    );
    assert_eq!(
        result_of(in_chunks(&["{\"n\": 9} <D83D>"]), &count_schema()),
        Ok(json!({"n": 9}))
    );
}

#[test]
fn under_parts_the_adjacent_text_of_one_document_is_joined() {
    let parts = |task| result_of(task, &Expect::Parts);
    for task in [
        in_chunks(&TOKENS),
        in_artifacts(None, &TOKENS),
        in_history(&TOKENS),
    ] {
        assert_eq!(parts(task), Ok(json!([{"text": WHOLE}])));
    }
    let picture = json!({"url": "https://example.com/map.png"});
    let around_a_file = json!([
        {"text": "See ", "metadata": {"first": 1}},
        {"text": "this", "metadata": {"second": 2}},
        picture,
        {"text": " and"},
        {"text": " reply."},
    ]);
    let joined = json!([
        {"text": "See this", "metadata": {"first": 1, "second": 2}},
        picture,
        {"text": " and reply."},
    ]);
    assert_eq!(parts(with_parts(around_a_file)), Ok(joined));
}

#[test]
fn under_parts_files_media_types_and_documents_stay_apart() {
    let parts = |task| result_of(task, &Expect::Parts);
    let file = |name: &str| json!({"text": format!("# {name}"), "filename": name});
    for apart in [
        json!([file("a.py"), file("b.py")]),
        json!([{"text": "Here: "}, file("a.py"), {"text": " Enjoy."}]),
        json!([{"text": "A page: "}, {"text": "<p>", "mediaType": "text/html"}]),
    ] {
        assert_eq!(parts(with_parts(apart.clone())), Ok(apart));
    }
    assert_eq!(
        parts(in_artifacts(None, &["Braga has nine.", "Faro has two."])),
        Ok(json!([{"text": "Braga has nine."}, {"text": "Faro has two."}]))
    );
}
