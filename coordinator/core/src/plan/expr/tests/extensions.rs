//! The edges of the functions. `docs/expressions.md` has their ordinary uses.

use super::{eval, render};
use serde_json::json;

#[test]
fn edge_cases_give_these_values() {
    let cases = [
        (
            "[input.none.?a, input.?none.?a, input.list[?-1], input.list[?3]]",
            json!([null, null, null, null]),
        ),
        (
            "input.?n.orValue(1 / 0) + input.?n.or(optional.of(1 / 0)).value()",
            json!(6),
        ),
        (
            "[{'at': timestamp(0)}].map(m, [m.?at.hasValue(), m.?no.hasValue(), m.at.getHours()])",
            json!([[true, false, 0]]),
        ),
        (
            "['é€é'.indexOf('é', 1), 'é€é'.lastIndexOf('é', 1), 'é€é'.lastIndexOf(''), 'é'.indexOf('', 1)]",
            json!([2, 0, 3, 1]),
        ),
        (
            "[regex.replace('aé', '', '-'), regex.replace('baac', 'a*', '-')]",
            json!(["-a-é-", "-b-c-"]),
        ),
        (
            r"regex.replace('größer als', r'\b(\w)', r'\\\1')",
            json!(r"\größer \als"),
        ),
        (
            "[regex.extractAll('aaa', '^a'), regex.extractAll('ab', 'a|ab')]",
            json!([["a"], ["a"]]),
        ),
        (
            "[10000000000000001, 1e16, -0.5, 9999999999999999, -2].sort()",
            json!([-2, -0.5, 9999999999999999u64, 1e16, 10000000000000001u64]),
        ),
        (
            "[{'a': 1, 'b': 2}, {'b': 2.0, 'a': 1}, '1s', duration('1s'), duration('1000ms')].distinct()",
            json!([{"a": 1, "b": 2}, "1s", "1s"]),
        ),
        (
            "['bb', 'a', 'aa', 'b'].sortBy(s, size(s))",
            json!(["a", "b", "bb", "aa"]),
        ),
        (
            "[[].chunk(3), [].sort(), [].groupBy(x, x), [].last()]",
            json!([[], [], {}, null]),
        ),
        (
            "[math.abs(-9223372036854775808), math.floor(input.big), math.bitShiftRight(-1, 63)]",
            json!([9223372036854775808u64, 9007199254740993u64, 1]),
        ),
        (
            "input.map.transformList(key, value, cel.bind(key, key + '!', [key, value]))",
            json!([["a!", 2], ["b!", 1]]),
        ),
        ("{'a-b': 1}.`a-b`", json!(1)),
    ];
    for (source, value) in cases {
        assert_eq!(eval(source), Ok(value), "{source}");
    }
}

#[test]
fn a_variable_named_like_a_namespace_keeps_its_meaning() {
    let cases = [
        (
            "[1.26].map(math, math.round(1) + math.round())",
            json!([2.3]),
        ),
        ("['ab'].map(sets, sets.contains('a'))", json!([true])),
        ("['ab'].map(regex, regex.replace('a', 'c'))", json!(["cb"])),
        ("[-1].map(math, math.abs(math))", json!([1])),
        (
            "[{'x': 1}].map(json, json.x) + [2].map(bytes, bytes)",
            json!([1, 2]),
        ),
    ];
    for (source, value) in cases {
        assert_eq!(eval(source), Ok(value), "{source}");
    }
}

#[test]
fn a_wrong_call_that_a_stored_plan_may_have_still_compiles() {
    for call in [
        "'a'.trim(1)",
        "split()",
        "int()",
        "1.getHours(2, 3)",
        "size(1)",
    ] {
        assert_eq!(eval(&format!("true ? 1 : {call}")), Ok(json!(1)), "{call}");
        assert!(eval(call).unwrap_err().contains("cannot take"), "{call}");
    }
}

#[test]
fn raw_and_triple_quoted_strings_end_where_cel_says() {
    let cases = [
        (r"${{ r'\' }} ${{ R'\d}}' }}", r"\ \d}}"),
        (r"${{ '''it's }}''' }}!", "it's }}!"),
        (r#"${{ """a "}}" b""" + '' }}"#, r#"a "}}" b"#),
        (r"${{ r'''\''' }}${{ '\'}}' }}", r"\'}}"),
    ];
    for (text, value) in cases {
        assert_eq!(render(text), Ok(json!(value)), "{text}");
    }
    assert!(render(r"${{ 'a\").unwrap_err().contains("with no `}}`"));
}

#[test]
fn each_mistake_names_its_cause() {
    let cases = [
        (
            "frobnicate(1)",
            "unknown function `frobnicate`; docs/expressions.md",
        ),
        (
            "math.flor(1)",
            "unknown function `math.flor`; did you mean `math.floor`?",
        ),
        ("Math.floor(1)", "did you mean `math.floor`?"),
        ("abs(1)", "did you mean `math.abs`?"),
        ("len(input.list)", "did you mean `size`?"),
        ("input.list.fliter(x, x > 1)", "did you mean `filter`?"),
        ("input?.name", "`a.?b`"),
        ("sort(input.list)", "it is a method; write `list.sort()`"),
        ("input.list.slice(1)", "write `list.slice(number, number)`"),
        (
            "input.list.sortBy(1, 2)",
            "it is written like `list.sortBy(x, x.price)`",
        ),
        ("input.list.all(x, x, true)", "in the wrong form"),
        ("input.name.sort()", "`sort` cannot take a string"),
        ("input.?name.trim()", "`trim` cannot take an optional"),
        ("input.?n + 1", "take the optional's value first"),
        (
            "input.?n in [3]",
            "cannot compare an optional with a number",
        ),
        ("input.name.orValue('')", "`orValue` cannot take a string"),
        ("[?1]", "needs an optional"),
        ("input.n.?a", "a number has no key `a`"),
        ("[1, 'a'].sort()", "cannot compare a number with a string"),
        (
            "input.list.slice(2, 4)",
            "a list of 3 has no slice from 2 to 4",
        ),
        ("input.list.chunk(0)", "from 1 up"),
        ("lists.range(1.5)", "a whole number"),
        ("input.list.groupBy(x, [x])", "cannot group by a list"),
        (
            "[1, 2].transformMapEntry(i, x, {'a': x})",
            "the key `a` comes twice",
        ),
        ("regex.extract('a', '(a)(b)')", "at most one group"),
        (r"regex.replace('a', 'a', r'\1')", "no group 1"),
        ("json.decode('{')", "cannot be read as JSON"),
        (
            "json.decode('123456789012345678901234567890')",
            "would be rounded",
        ),
        (
            "json.decode(input.hundred.map(x, '[').join())",
            "levels deep",
        ),
        ("base64.decode('!')", "not base64"),
        ("math.sqrt(-1)", "no square root"),
    ];
    for (source, expected_text) in cases {
        let error = eval(source).unwrap_err();
        assert!(error.contains(expected_text), "{source}: {error}");
    }
}
