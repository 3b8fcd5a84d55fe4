mod costs;
mod extensions;
mod manual;

use super::*;
use crate::plan::Template;
use serde_json::json;

/// A scope whose only variable is `input`.
struct InputScope(Value);

impl Scope for InputScope {
    fn variable(&self, _: Variable) -> Cow<'_, Value> {
        Cow::Borrowed(&self.0)
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        unreachable!("these expressions name no step")
    }
}

fn render(text: &str) -> Result<Value, String> {
    let input = json!({
        "n": 3,
        "half": 0.5,
        "big": 9007199254740993u64,
        "name": "Ünit",
        "none": null,
        "list": [3, 1, 2],
        "map": {"b": 1, "a": 2},
        "trap": "${{ 1 + 1 }}",
        "hundred": vec![0; 100],
    });
    let names = VisibleNames {
        steps: &[],
        variables: &[Variable::Input],
        uses: &Cell::default(),
        errors_read: &std::cell::RefCell::default(),
    };
    let template = Template::compile(&text.into(), &KeyPath::default(), &names, &mut Vec::new())
        .map_err(|problem| problem.message_with_help())?;
    template.evaluate(&InputScope(input), &Budget::default())
}

fn eval(source: &str) -> Result<Value, String> {
    render(&format!("${{{{ {source} }}}}"))
}

#[test]
fn expressions_give_these_values() {
    let cases = [
        ("input.n + 1", json!(4)),
        ("input.n * input.half", json!(1.5)),
        (
            "[7 / 2, 6 / 2, 7 % 2, -input.n, 1.5 + 1.5]",
            json!([3.5, 3, 1, -3, 3]),
        ),
        (
            "input.n == 3.0 && 2 < 2.5 && 3.0 in input.list && [3.0] == [3]",
            json!(true),
        ),
        (
            "[input.big, input.big + 2, input.big > input.big - 1]",
            json!([9007199254740993u64, 9007199254740995u64, true]),
        ),
        (
            "[sum(input.list), sum([]), min(input.list), max(1, 2.5), input.list.max()]",
            json!([6, 0, 1, 2.5, 3]),
        ),
        (
            "[round(2.5), round(-2.5), round(1.005, 2), round(input.big)]",
            json!([3, -3, 1.01, 9007199254740993u64]),
        ),
        (
            "input.list.filter(x, x > 1).map(x, input.list.map(y, y < x, x * y))",
            json!([[3, 6], [2]]),
        ),
        (
            "[input.list.all(x, x > 0), input.list.exists(x, x > 3), input.list.exists_one(x, x == \
             1)]",
            json!([true, false, true]),
        ),
        ("input.map.map(key, key)", json!(["a", "b"])),
        (
            "[has(input.none), has(input.nope), 'a' in input.map, input.map['b'], input.list[2]]",
            json!([true, false, true, 1, 2]),
        ),
        ("input.nope || true", json!(true)),
        (
            "input.none == null ? {'a': {'b': '}}'}} : 0",
            json!({"a": {"b": "}}"}}),
        ),
        (
            "[size(input.name), input.name.startsWith('Ü'), 'a,b'.split(',').join('+'), \
             'ab'.matches('^a.$')]",
            json!([4, true, "a+b", true]),
        ),
        (
            "[string(input.n) + '!', int('12'), int(2.9), double('0.5'), 'abc'.substring(1)]",
            json!(["3!", 12, 2, 0.5, "bc"]),
        ),
        (
            "[type(input.n) == double, type(input.name) == string, type(input.none) == list]",
            json!([true, true, false]),
        ),
        (
            "[type(3.5) == int, type(3.5) == double, type(3) == int, type(3.0) == double]",
            json!([false, true, true, true]),
        ),
        (
            "[type(-3) == uint, type(3) == uint, type(3.5) != int, int == double]",
            json!([false, true, true, false]),
        ),
        (
            "[type(3.5) in [int, string], type(3) in [int, string], type(1) == type(2.5)]",
            json!([false, true, true]),
        ),
        (
            "['a ' + type(3), type(3) in {'number': 1}, type(1e16) == int]",
            json!(["a number", true, true]),
        ),
        (
            "[type(3.5), string(type('a')), type(3) == 'number']",
            json!(["number", "string", true]),
        ),
    ];
    for (source, value) in cases {
        assert_eq!(eval(source), Ok(value), "{source}");
    }
}

#[test]
fn times_give_these_values() {
    // `T` stands for the timestamp, and `Z` for the zone.
    let fields = "[T.getFullYear(Z), T.getMonth(Z), T.getDate(Z), T.getDayOfMonth(Z), \
        T.getDayOfWeek(Z), T.getDayOfYear(Z), T.getHours(Z), T.getMinutes(Z), T.getSeconds(Z), \
        T.getMilliseconds(Z)]";
    let in_zone = |zone| {
        fields
            .replace('Z', zone)
            .replace('T', "timestamp('2027-01-01T01:30:05.25+02:00')")
    };
    assert_eq!(
        eval(&in_zone("")),
        Ok(json!([2026, 11, 31, 30, 4, 364, 23, 30, 5, 250]))
    );
    for zone in ["'Asia/Kathmandu'", "'+05:45'", "'05:45'"] {
        assert_eq!(
            eval(&in_zone(zone)),
            Ok(json!([2027, 0, 1, 0, 5, 0, 5, 15, 5, 250])),
            "{zone}"
        );
    }
    let cases = [
        (
            "timestamp('2026-07-01T12:00:00Z').getHours('Europe/Paris')",
            json!(14),
        ),
        (
            "timestamp('2126-07-01T12:00:00,5Z').getHours('europe/paris')",
            json!(14),
        ),
        (
            "timestamp('2026-07-01T12:00:00Z').getMinutes('-00:20')",
            json!(40),
        ),
        (
            "timestamp('2026-01-31T00:00:00Z') + duration('24h')",
            json!("2026-02-01T00:00:00Z"),
        ),
        (
            "duration('1.5s') + timestamp(0) - duration('1h')",
            json!("1969-12-31T23:00:01.5Z"),
        ),
        (
            "timestamp('9999-12-31T23:59:59Z') - timestamp('9999-12-31T23:00:00Z')",
            json!("3599s"),
        ),
        (
            "timestamp('9999-12-31T23:59:59Z').getHours('America/New_York')",
            json!(18),
        ),
        (
            "[duration('1h30m'), duration('0'), duration('1us') - duration('1ms')]",
            json!(["5400s", "0s", "-0.000999s"]),
        ),
        (
            "[duration('90m').getHours(), duration('90m').getMinutes(), \
             duration('-1.5s').getSeconds()]",
            json!([1, 90, -1]),
        ),
        (
            "[duration(string(1 / 3) + 'h'), duration(string(0.1 + 0.2) + 's')]",
            json!(["1200s", "0.3s"]),
        ),
        (
            "[duration('1.5h30m'), duration('-.5s1m'), duration('+1.s')]",
            json!(["7200s", "-60.5s", "1s"]),
        ),
        (
            "(duration('1s') + duration('5ms')).getMilliseconds()",
            json!(1005),
        ),
        (
            "[int(timestamp('1969-12-31T23:59:59.5Z')), string(timestamp(timestamp(60)))]",
            json!([-1, "1970-01-01T00:01:00Z"]),
        ),
        (
            "timestamp('2026-01-01T01:00:00+02:00') < timestamp('2026-01-01T00:00:00Z')",
            json!(true),
        ),
        (
            "[duration('1m') >= duration('60s'), duration('1m') > duration('60s')]",
            json!([true, false]),
        ),
        (
            "[timestamp('1970-01-01T01:00:00+01:00') == timestamp(0), timestamp(0) != 0]",
            json!([true, true]),
        ),
        (
            "[timestamp(0) in [timestamp(0)], timestamp(0) in [timestamp(1)]]",
            json!([true, false]),
        ),
    ];
    for (source, value) in cases {
        assert_eq!(eval(source), Ok(value), "{source}");
    }
}

#[test]
fn times_are_right_where_the_cel_crate_alone_is_not() {
    let cases = [
        ("duration('1.001s')", json!("1.001s")),
        ("duration('1µs')", json!("0.000001s")),
        ("duration(duration('8766000h'))", json!("31557600000s")),
        (
            "timestamp('9999-12-31T00:00:00Z') - timestamp(0)",
            json!("253402214400s"),
        ),
        (
            "timestamp(0) + duration('8766000h')",
            json!("2970-01-08T00:00:00Z"),
        ),
        (
            "timestamp('2026-01-31T09:00:00+0200')",
            json!("2026-01-31T07:00:00Z"),
        ),
        (
            "timestamp('2026-01-31 09:00:00-02')",
            json!("2026-01-31T11:00:00Z"),
        ),
        (
            "timestamp('2016-12-31T23:59:60Z')",
            json!("2016-12-31T23:59:59Z"),
        ),
        (
            "timestamp('0001-01-01T00:00:00Z').getDayOfYear('-01:00')",
            json!(365),
        ),
    ];
    for (source, value) in cases {
        assert_eq!(eval(source), Ok(value), "{source}");
    }
    let errors = [
        ("duration('1h 30m')", "is no duration"),
        ("timestamp('2026-01-31')", "is no timestamp"),
        (
            "duration('1s') + timestamp('9999-12-31T23:59:59Z')",
            "within the years",
        ),
        ("timestamp(0) + duration('87660000h')", "within the years"),
        ("timestamp(0) - duration('87660000h')", "within the years"),
        (
            "duration('87660000h') + duration('1ns')",
            "within 10,000 years",
        ),
        ("timestamp(0) + timestamp(0)", "`+` cannot take"),
        ("timestamp(1.5)", "`timestamp` cannot take a number"),
        ("timestamp(0).getHours(2)", "`getHours` cannot take"),
        ("timestamp(0).contains('1')", "`contains` cannot take"),
        ("getHours()", "`getHours` cannot take nothing"),
    ];
    for (source, expected_text) in errors {
        let error = eval(source).unwrap_err();
        assert!(error.contains(expected_text), "{source}: {error}");
    }
}

#[test]
fn times_keep_their_type_until_they_leave_the_expression() {
    let cases = [
        ("max(duration('2h'), duration('3h'))", json!("10800s")),
        (
            "min(['3h', '2h', '100s'].map(text, duration(text))).getSeconds()",
            json!(100),
        ),
        (
            "max([timestamp('2026-01-01T00:00:00.5Z'), timestamp('2026-01-01T00:00:00Z')])",
            json!("2026-01-01T00:00:00.5Z"),
        ),
        ("sum([duration('1m'), duration('30s')])", json!("90s")),
        (
            "[duration('90s') in [duration('90s')], duration('90s') in [duration('1m30s'), 1]]",
            json!([true, true]),
        ),
        (
            "[duration('90s') in ['90s'], '90s' in [duration('90s')]]",
            json!([true, false]),
        ),
        (
            "[duration('2h'), duration('3h')].filter(one, one > duration('150m'))",
            json!(["10800s"]),
        ),
        (
            "([duration('1s')] + [1, duration('2s')])[2] + duration('1s')",
            json!("3s"),
        ),
        (
            "{'a': {'due': timestamp(0)}}.a.due + duration('1h')",
            json!("1970-01-01T01:00:00Z"),
        ),
        (
            "[{'a': duration('1s'), 'b': 1} == {'b': 1, 'a': duration('1s')}, [timestamp(0)] == \
             [timestamp(1)]]",
            json!([true, false]),
        ),
        (
            "[{'b': timestamp(0), 'a': 1}].map(m, [size(m), has(m.b), 'a' in m, m.map(key, key)])",
            json!([[2, true, true, ["a", "b"]]]),
        ),
        (
            "[duration('1s'), duration('2s')].join(', ')",
            json!("1s, 2s"),
        ),
        ("type(duration('1s')) == string", json!(false)),
    ];
    for (source, value) in cases {
        assert_eq!(eval(source), Ok(value), "{source}");
    }
}

#[test]
fn one_expression_keeps_its_type_and_input_is_never_evaluated() {
    assert_eq!(render(" ${{ input.list }}\n"), Ok(json!([3, 1, 2])));
    assert_eq!(
        render("${{ input.n }} of ${{ input.list }}: ${{ input.name }}"),
        Ok(json!("3 of [3,1,2]: Ünit"))
    );
    assert_eq!(
        render("say ${{ input.trap }}"),
        Ok(json!("say ${{ 1 + 1 }}"))
    );
}

#[test]
fn each_error_names_its_cause() {
    let cases = [
        ("input.nme", "no key `nme`; did you mean `name`?"),
        ("input.list[3]", "no item 3 in a list of 3"),
        ("input.name + 1", "`+` cannot take a string and a number"),
        ("1 / 0", "division by zero"),
        ("input.big * input.big", "too large"),
        (
            "timestamp('2026-01-31T09:00:00')",
            "is no timestamp; write it like",
        ),
        ("timestamp('2026-02-30T09:00:00Z')", "is no timestamp"),
        ("timestamp(input.big)", "within the years 1 to 9999"),
        (
            "timestamp('0001-01-01T00:00:00Z') - duration('1s')",
            "within the years 1 to 9999",
        ),
        ("duration('2,160h')", "is no duration"),
        ("duration('')", "is no duration"),
        ("duration('h')", "is no duration"),
        ("duration('1h30')", "is no duration"),
        ("duration('1.2.3s')", "is no duration"),
        ("duration('-9223372036854775807s')", "within 10,000 years"),
        ("timestamp('2026-01-01T09:00-10:00')", "is no timestamp"),
        ("timestamp('2026-01-01T09:00:00+25:00')", "is no timestamp"),
        (
            "timestamp('2026-07-01T09:00:00+05:00[Europe/Paris]')",
            "is no timestamp",
        ),
        ("timestamp(0).getHours('+25:00')", "is no time zone"),
        ("duration('1d')", "in h, m, s, ms, us or ns"),
        ("timestamp(0).getHours('Paris')", "is no time zone"),
        ("'2026-01-31'.getMonth()", "`getMonth` cannot take a string"),
        (
            "duration('1s').getMonth()",
            "`getMonth` cannot take a duration",
        ),
        (
            "timestamp(0) < duration('1s')",
            "`<` cannot take a timestamp and a duration",
        ),
        (
            "timestamp(0) + 1",
            "`+` cannot take a timestamp and a number",
        ),
        ("min([])", "empty list"),
        (
            "max(duration('1s'), timestamp(0))",
            "cannot compare a timestamp with a duration",
        ),
        ("[duration('1s')][1]", "no item 1 in a list of 1"),
        ("input.n ? 1 : 2", "expected true or false"),
        ("rund(1)", "did you mean `round`?"),
        ("round()", "wrong number of arguments"),
        ("inptu", "did you mean `input`?"),
        ("1 +", "cannot be read"),
        ("", "it is empty"),
    ];
    for (source, expected_text) in cases {
        let error = eval(source).unwrap_err();
        assert!(error.contains(expected_text), "{source}: {error}");
    }
}

#[test]
fn a_runaway_is_stopped_whatever_it_spends() {
    let loops = "input.hundred.all(a, input.hundred.all(b, input.hundred.all(c, \
        input.hundred.all(d, input.hundred.all(e, true)))))";
    let doubling =
        |double: &str| format!("['xxxxxxxx']{}", format!(".map(s, {double})").repeat(40));
    for source in [
        loops.into(),
        format!("{loops} || true"),
        doubling("s + s"),
        doubling("[s, s]"),
        doubling("s.replace('x', s)"),
        doubling("[s, s, timestamp(0)]"),
    ] {
        let error = eval(&source).unwrap_err();
        assert!(error.contains("passed the limit"), "{source}: {error}");
    }
}

#[test]
fn a_deep_expression_is_refused_and_overflows_no_stack() {
    let deep = [
        format!("{}1{}", "(".repeat(2000), ")".repeat(2000)),
        format!("{}1", "1+".repeat(2000)),
        format!("input{}", ".a".repeat(2000)),
        format!("{}1", "1?1:".repeat(1000)),
        "[".repeat(4000),
    ];
    let on_a_workers_stack = std::thread::Builder::new().stack_size(16 << 20);
    let errors = on_a_workers_stack
        .spawn(move || deep.map(|source| eval(&source).unwrap_err()))
        .unwrap()
        .join()
        .unwrap();
    for error in errors {
        assert!(error.contains("cannot be read"), "{error}");
    }
}
