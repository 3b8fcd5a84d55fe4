use crate::plan::{Contracts, PinSnapshot, Pins, Plan, Severity, Source};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

const ERROR: Option<Severity> = Some(Severity::Error);
const WARNING: Option<Severity> = Some(Severity::Warning);
const SOUND: Option<Severity> = None;

fn closed(properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn receipt() -> Value {
    closed(json!({"ref": {"type": "string"}}))
}

/// The worst problem of the plan, and its text. It may call `a`, whose card says that it answers
/// with a [`receipt`], and may run the stored plan `inner`, which gives one too.
fn check(mut document: Value) -> (Option<Severity>, String) {
    let published =
        json!({"schemas": {"x/y": receipt()}, "modes": {"": {"inputs": [], "output": "x/y"}}});
    let pin = PinSnapshot {
        contracts: Some(Contracts::of(&serde_json::from_value(published).unwrap()).into()),
        ..PinSnapshot::default()
    };
    let pins = Pins::from([("a".parse().unwrap(), pin)]);
    // Its own mistake must not keep it from being loaded or run.
    let inner = json!({
        "name": "inner",
        "steps": {"s": {"agent": "a", "send": "${{ 1 + 'a' }}"}},
        "output": "${{ steps.s.result }}",
    });
    let inner = Arc::new(Plan::compile(inner.into()).unwrap());
    let stored = BTreeMap::from([(inner.name.clone(), inner)]);

    document["name"] = "p".into();
    let source = Source::gather(
        "p.json".into(),
        document.to_string(),
        |_| Err(String::new()),
    );
    let (Ok((_, diagnostics)) | Err(diagnostics)) = source.check(&stored, Some(&pins));
    let severities = diagnostics.iter().map(|diagnostic| diagnostic.severity);
    let worst = severities.min_by_key(|severity| *severity != Severity::Error);
    let texts = diagnostics.into_iter().map(|found| found.rendered);
    (worst, texts.collect())
}

#[track_caller]
fn assert_found(document: Value, severity: Option<Severity>, words: &str) {
    let (found, text) = check(document.clone());
    assert_eq!(found, severity, "{}\n{text}", document["steps"]);
    assert!(text.contains(words), "{}\n{text}", document["steps"]);
}

fn reading(input: &Value, expression: &str) -> Value {
    json!({"input": input, "steps": {"s": {"value": format!("${{{{ {expression} }}}}")}}})
}

#[test]
fn expressions_are_held_to_the_schema_of_the_input() {
    let input = closed(json!({
        "order": {"type": "string"},
        "count": {"type": ["integer", "null"]},
        "lines": {"type": "array", "items": closed(json!({"sku": {"type": "string"}}))},
        "buyer": {"type": "object", "properties": {"name": {"type": "string"}}},
        "prices": {"type": "object", "additionalProperties": {"type": "number"}},
        "extra": {},
    }));
    let cases = [
        ("input.ordr", ERROR, "did you mean `order`?"),
        ("input['ordr']", ERROR, "did you mean `order`?"),
        ("input.order.id", ERROR, "from a string"),
        ("input.lines.sku", ERROR, "take an item first"),
        ("input.lines[0].skuu", ERROR, "`input.lines[0].skuu`"),
        ("input.lines.map(line, line.skuu)", ERROR, "`line.skuu`"),
        ("input.order[0]", ERROR, "indexes a string"),
        ("input.lines.filter(x, true).map(x, x.skuu)", ERROR, "`sku`"),
        ("input.lines.all(i, x, x.skuu == i)", ERROR, "`sku`"),
        ("cel.bind(x, input.lines[0], x.skuu)", ERROR, "`sku`"),
        ("input.lines.first().value().skuu", ERROR, "`sku`"),
        ("input.lines.groupBy(x, x.sku).a[0].skuu", ERROR, "`sku`"),
        ("input.?lines[0].optMap(x, x.skuu)", ERROR, "`sku`"),
        ("input.lines.chunk(2).flatten()[0].skuu", ERROR, "`sku`"),
        ("[input.lines, 1].flatten()[0].other", SOUND, ""),
        ("input.lines[0].merge({'n': 1}).skuu", ERROR, "`sku`"),
        ("input.lines[0].merge({'sku': 1}).sku + 1", SOUND, ""),
        ("input.lines[0].merge(input.extra).other", SOUND, ""),
        ("'a' in input.order", ERROR, "text.contains(part)"),
        ("input.buyer.nme", WARNING, "did you mean `name`?"),
        ("has(input.ordr) ? input.ordr : ''", WARNING, "tests for"),
        ("has(input.buyer.note) ? input.buyer.note : ''", SOUND, ""),
        ("'note' in input.buyer && input.buyer.note", SOUND, ""),
        ("input.buyer.?note.orValue('')", SOUND, ""),
        ("input.extra.a.b[0] + input.prices.tea", SOUND, ""),
        ("input.count + 1", SOUND, ""),
        ("input.count + ' items'", ERROR, "can never work"),
        (
            "input.prices.tea.trim()",
            ERROR,
            "calls `trim` with a number",
        ),
        ("input.order < now()", ERROR, "a string and a timestamp"),
        ("timestamp(input.order) - now() > duration('1h')", SOUND, ""),
        ("input.order.startsWith()", ERROR, "with 0 arguments"),
        ("trim(input.order)", ERROR, "string.trim()"),
        ("input.order && true", ERROR, "needs a boolean"),
        ("input.count.map(x, x)", ERROR, "to a loop"),
        ("input.?count + 1", ERROR, "orValue"),
        ("type(input.order) == list ? input.order[0] : 1", SOUND, ""),
        ("dyn(input).ordr", SOUND, ""),
        ("[].map(x, x.a + 1) + [{'a': 1}, 2].map(x, x.a)", SOUND, ""),
    ];
    for (expression, severity, words) in cases {
        assert_found(reading(&input, expression), severity, words);
    }
}

#[test]
fn a_key_that_some_part_of_a_schema_allows_is_no_error() {
    let naming = |key: &str| json!({"properties": {key: {"type": "string"}}});
    let only = |key: &str| closed(json!({key: {"type": "string"}}));
    let with = |mut schema: Value, key: &str, value: Value| {
        schema[key] = value;
        schema
    };
    let both = json!({"allOf": [naming("a"), naming("b")]});
    let sealed = with(both.clone(), "unevaluatedProperties", json!(false));
    let either = json!({"oneOf": [only("a"), only("b"), {"type": "null"}]});
    let tree = closed(json!({"a": {}, "next": {"$ref": "#"}}));
    let patterned = |pattern: &str| with(only("a"), "patternProperties", json!({pattern: {}}));
    let conditional = with(with(naming("a"), "if", naming("a")), "then", naming("b"));
    let by_anchor = json!({"$ref": "#it", "$defs": {"x": {"$anchor": "it"}}});
    let cases = [
        (&both, "input.a + input.b", SOUND),
        (&both, "input.c", WARNING),
        (&sealed, "input.b", SOUND),
        (&sealed, "input.c", ERROR),
        (&either, "input.a + input.b", SOUND),
        (&either, "input.c", ERROR),
        (&tree, "input.next.next.a", SOUND),
        (&tree, "input.next.next.c", ERROR),
        (&patterned("^x_"), "input.x_1", SOUND),
        (&patterned("^x_"), "input.y_1", ERROR),
        (&patterned("^(?!x)"), "input.y_1", SOUND),
        (&conditional, "input.b", SOUND),
        (&by_anchor, "input.c.d", SOUND),
        (&json!({"type": "object"}), "input.c.d", SOUND),
    ];
    for (schema, expression, severity) in cases {
        assert_found(reading(schema, expression), severity, "");
    }
}

#[test]
fn what_a_step_gives_is_known_to_those_that_read_it() {
    let cases = [
        (json!({"agent": "a"}), "result"),
        (json!({"agent": "a", "expect": receipt()}), "result"),
        (json!({"agent": "a", "for_each": [1]}), "result[0]"),
        (json!({"agent": "a", "for_each": [1]}), "items[0].result"),
        (
            json!({"value": 1, "for_each": [{"ref": 1}]}),
            "items[0].item",
        ),
        (
            json!({"agent": ["a", "a"], "combine": "collect"}),
            "result[0]",
        ),
        (json!({"agent": "a", "repeat": {"max": 2}}), "result"),
        (json!({"value": {"ref": 1}}), "result"),
        (json!({"value": "${{ {'ref': now()} }}"}), "result"),
        (json!({"steps": {"ref": {"value": 1}}}), "result"),
        (json!({"plan": "inner"}), "result"),
        (json!({"ask": "Which?", "expect": receipt()}), "result"),
        (
            json!({"signal": {"name": "n", "key": 1}, "expect": receipt()}),
            "result",
        ),
    ];
    for (step, field) in cases {
        // The reader comes first, so it must be checked out of order.
        let plan = |key: &str| {
            let value = format!("${{{{ steps.s.{field}.{key} }}}}");
            json!({"steps": {"reader": {"value": value}, "s": step}})
        };
        assert_found(plan("ref"), SOUND, "");
        assert_found(plan("reff"), ERROR, "did you mean `ref`?");
    }
}

#[test]
fn an_expect_names_the_keys_of_a_value_whose_own_are_not_known() {
    let expect = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let plan = |key: &str| {
        json!({"steps": {
            "s": {"value": "${{ json.decode(input) }}", "expect": expect},
            "reader": {"value": format!("${{{{ steps.s.result.{key} }}}}")},
        }})
    };
    assert_found(plan("name"), SOUND, "");
    assert_found(plan("nme"), WARNING, "did you mean `name`?");
}

#[test]
fn a_schema_with_no_properties_names_the_keys_that_it_requires() {
    let schemas = [
        json!({"type": "object", "required": ["ref"]}),
        json!({"type": "object", "dependentRequired": {"ref": ["total"]}}),
        json!({"type": "object", "dependentRequired": {"total": ["ref"]}}),
    ];
    for expect in schemas {
        let plan = |key: &str| {
            json!({"steps": {
                "reserve": {"ask": "Which?", "expect": expect},
                "reader": {"value": format!("${{{{ steps.reserve.result.{key} }}}}")},
            }})
        };
        assert_found(plan("ref"), SOUND, "");
        assert_found(plan("?note.orValue('')"), SOUND, "");
        assert_found(plan("reff"), WARNING, "did you mean `ref`?");
    }
}

#[test]
fn a_schema_with_too_many_keys_for_a_hint_is_still_checked() {
    let keys = (0..10_001).map(|number| (format!("k{number}"), json!({})));
    let plan = reading(&closed(keys.collect()), "input.other");
    assert_found(plan, ERROR, "compare the key's spelling");
}

#[test]
fn every_key_with_an_expression_is_checked() {
    let wrong = "${{ result.reff == 1 }}";
    let keys = [
        ("check", json!([true, wrong]), ERROR, "`ref`"),
        ("repeat", json!({"max": 2, "until": wrong}), ERROR, "`ref`"),
        ("compensate", json!({"send": wrong}), ERROR, "`ref`"),
        ("if", json!("${{ message.text }}"), ERROR, "needs a boolean"),
        ("for_each", json!("${{ 1 }}"), ERROR, "needs a list"),
        (
            "send",
            json!("${{ steps.t.error }}"),
            WARNING,
            "always null",
        ),
        ("send", json!("${{ steps.t.result + 's' }}"), SOUND, ""),
    ];
    for (key, value, severity, words) in keys {
        let steps = json!({"s": {"agent": "a", key: value}, "t": {"value": "${{ now() }}"}});
        assert_found(json!({"steps": steps}), severity, words);
    }
    let step = json!({"agent": "a", "repeat": {"max": 2}, "send": "${{ previous.reff }}"});
    assert_found(json!({"steps": {"s": step}}), ERROR, "`previous.reff`");
}

#[test]
fn an_error_points_at_its_line_among_any_number_of_warnings() {
    let warnings: String = (0..30)
        .map(|n| format!("  s{n}: {{ value: '${{{{ input.k{n} }}}}' }}\n"))
        .collect();
    let text = format!(
        "name: p\ninput: {{ properties: {{ a: {{ type: string }} }} }}\nsteps:\n{warnings}  \
         last:\n    value: ${{{{ input.a + 1 }}}}"
    );
    let source = Source::gather("p.yaml".into(), text, |_| Err(String::new()));
    let diagnostics = source.compile().err().unwrap();
    let error = diagnostics.last().unwrap();
    assert_eq!(
        (error.severity, error.line, error.column),
        (Severity::Error, 35, 24)
    );
}

/// Without its bounds, each look-up here would take 2 to the power of 40 visits.
#[test]
fn a_schema_that_branches_without_end_is_passed_over() {
    let mut definitions = serde_json::Map::new();
    for level in 0..40 {
        let next = json!({"$ref": format!("#/$defs/d{}", level + 1)});
        definitions.insert(format!("d{level}"), json!({"anyOf": [next, next]}));
    }
    definitions.insert("d40".into(), receipt());
    let mut plan = reading(
        &json!({"$ref": "#/$defs/d0", "$defs": definitions}),
        "input.ref",
    );
    for number in 1..500 {
        plan["steps"][format!("s{number}")] = plan["steps"]["s"].clone();
    }
    assert_found(plan, SOUND, "");
}

#[test]
fn a_key_of_the_plan_is_named_once() {
    let plan = json!({"steps": {"s": {"value": 1}}, "attach": "${{ 1 }}"});
    assert_found(plan, ERROR, "`attach` needs a list, but gives");
}

#[test]
fn a_callers_plan_that_has_run_is_held_only_to_its_grant() {
    let step = json!({"agent": "a", "expect": "any", "send": "${{ true ? 1 : 1 + 'a' }}"});
    let document = json!({"name": "p", "steps": {"s": step}});
    assert_eq!(check(document.clone()).0, ERROR);

    let plan = Plan::compile(document.into()).unwrap();
    let pins = Pins::from([("a".parse().unwrap(), PinSnapshot::default())]);
    assert!(plan.check_confinement(&pins).is_empty());
    assert_eq!(plan.check_confinement(&Pins::new()).len(), 1);
}
