//! What fits the budget, and what it stops.

use super::{InputScope, eval};
use crate::plan::expr::functions::{FUNCTIONS, Function, Kind, Style};
use crate::plan::expr::{
    Budget, Expression, Scope, StepField, Variable, VisibleNames, evaluate_standalone,
};
use crate::plan::json::estimated_bytes;
use crate::plan::problem::KeyPath;
use fastrand::Rng;
use muster_base::StepName;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeSet;

/// The result of an expression that must compile, and what it cost.
fn measure(source: &str, scope: &InputScope) -> (Result<Value, String>, usize) {
    let names = VisibleNames {
        steps: &[],
        variables: &[Variable::Input],
        uses: &Cell::default(),
        errors_read: &std::cell::RefCell::default(),
    };
    let expression = Expression::compile(source, &KeyPath::default(), &names, &mut Vec::new())
        .unwrap_or_else(|problem| panic!("{source}: {}", problem.message_with_help()));
    let budget = Budget::default();
    (expression.evaluate(scope, &budget), budget.spent())
}

/// Rows of a table, in no order. Their number must not be a multiple of 7919.
fn suppliers(count: usize) -> InputScope {
    let row = |position: usize| {
        let id = position * 7919 % count;
        json!({
            "id": id,
            "name": format!(" Supplier {id:06} "),
            "email": format!("Orders@Supplier{id:06}.example"),
            "country": (["DE", "FR", "JP"][id % 3]),
            "phone": "+49 30 123456",
            "qty": "12",
            "price": 2.5,
            "active": true,
        })
    };
    InputScope((0..count).map(row).collect())
}

#[test]
fn work_on_100_000_rows_fits_the_budget_and_is_not_quadratic() {
    let few = suppliers(10_000);
    let many = suppliers(100_000);
    let cases = [
        ("input.map(r, r.email).sort()", 100_000),
        ("input.sortBy(r, r.name)", 100_000),
        ("input.distinct()", 100_000),
        ("input.groupBy(r, r.id)", 100_000),
        ("input.transformMapEntry(i, r, {r.email: r})", 100_000),
        (
            "input.filter(r, r.active).sortBy(r, -r.id).chunk(100)",
            1000,
        ),
        (
            "input.map(r, r.merge({'total': int(r.qty) * r.price}))",
            100_000,
        ),
        (
            "input.map(r, {'name': r.name.trim(), 'email': r.email.trim().lowerAscii()})",
            100_000,
        ),
        (
            "input.map(r, regex.replace(r.phone, '[^0-9]', ''))",
            100_000,
        ),
        ("[sets.equivalent(input, input)]", 1),
        (
            "cel.bind(due, input.transformMapEntry(i, r, {r.name: optional.of(i)}), input.map(r, due[r.name]))",
            100_000,
        ),
    ];
    for (source, size) in cases {
        let source = format!("size({source})");
        let (_, cost_of_few) = measure(&source, &few);
        let (result, cost_of_many) = measure(&source, &many);
        assert_eq!(result, Ok(json!(size)), "{source}");
        assert!(cost_of_many < 13 * cost_of_few, "{source}");
    }
}

#[test]
fn a_function_that_would_grow_without_bound_is_stopped() {
    let growing = |step: &str| format!(r#"['"x,x"']{}"#, format!(".map(s, {step})").repeat(40));
    for source in [
        "lists.range(9223372036854775807)".into(),
        growing("json.encode(s)"),
        growing("strings.quote(s)"),
        growing("'%x'.format([s])"),
        growing("regex.replace(s, 'x', s)"),
        growing("bytes(s) + bytes(s)"),
        growing("optional.of([s, s])"),
        growing("cel.bind(t, [s, s], [t, t].flatten())"),
        // Each search reads to the end of the text before it settles for one character.
        "regex.extractAll(lists.range(40000).map(x, 'A').join(), '.*[^A-Z]|[A-Z]')".into(),
    ] {
        let error = eval(&source).unwrap_err();
        assert!(error.contains("passed the limit"), "{source}: {error}");
    }
}

#[test]
fn format_pays_for_each_list_around_a_number() {
    let scope = InputScope(json!(vec![0; 1000]));
    let (_, cost_if_flat) = measure("'%s'.format([input])", &scope);
    let (_, cost_if_nested) = measure("'%s'.format([[[[[input]]]]])", &scope);
    // Four more lists each copy a thousand times `0, `.
    assert!(cost_if_nested > cost_if_flat + 4 * 3000);
}

/// Every variable, and every field of every step, has this value.
struct UniformScope(Value);

impl Scope for UniformScope {
    fn variable(&self, _: Variable) -> Cow<'_, Value> {
        Cow::Borrowed(&self.0)
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        Cow::Borrowed(&self.0)
    }
}

#[test]
fn an_optional_field_of_a_step_is_checked_and_read_in_place() {
    let scope = UniformScope(json!(vec![1; 10_000]));
    let steps: [StepName; 1] = ["rows".parse().unwrap()];
    let evaluate = |source: &str| evaluate_standalone(source, &steps, &[], &scope);
    assert_eq!(
        evaluate("sum(lists.range(10000).map(i, steps.rows.?result[i].orValue(0)))"),
        Ok(json!(10_000))
    );
    let error = evaluate("steps.rows.?reslt").unwrap_err();
    assert!(error.contains("does not exist"), "{error}");
}

fn literals(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Null | Kind::Any => &["null"],
        Kind::Bool => &["true", "false"],
        Kind::Number => &[
            "0",
            "1",
            "2",
            "(-1)",
            "64",
            "0.5",
            "1e308",
            "(-1e-300)",
            "9223372036854775807",
            "(-9223372036854775808)",
            "18446744073709551615u",
        ],
        Kind::String => &[
            "''",
            "'a'",
            "'é€😀'",
            "'12'",
            "'true'",
            "'(é)|€*'",
            r"r'\1\'",
            "'%s %.100f'",
            "'[{}]'",
            "'aGk='",
            "'1h'",
            "'-23:59'",
            "'Asia/Tokyo'",
        ],
        Kind::Bytes => &["b''", r"b'\xff\x00'", "b'abc'"],
        Kind::List => &[
            "[]",
            "input",
            "['b', 'a', 'b']",
            "[2, 1e308, 2]",
            "[[1, [2]], [b'x']]",
            "[optional.none()]",
            "[timestamp(0), duration('1s')]",
        ],
        Kind::Map => &[
            "{}",
            "{'a': [1]}",
            "{'a': duration('1s'), 'b': optional.of(1)}",
        ],
        Kind::Timestamp => &[
            "timestamp('0001-01-01T00:00:00Z')",
            "timestamp('9999-12-31T23:59:59.999999999Z')",
        ],
        Kind::Duration => &["duration('0')", "duration('-87660000h')"],
        Kind::Optional => &[
            "optional.none()",
            "input[?0]",
            "optional.of(optional.of(b''))",
        ],
        Kind::Type => &["int", "type(1)", "type"],
    }
}

/// An expression that mostly gives a value of this kind.
fn random_value(random: &mut Rng, wanted: Kind, depth: usize) -> String {
    use Kind::*;
    let kinds = [
        Null, Bool, Number, String, Bytes, List, Map, Timestamp, Duration, Optional, Type,
    ];
    let kind = match wanted {
        _ if wanted == Any || random.u8(..12) == 0 => random.choice(kinds).unwrap(),
        _ => wanted,
    };
    if depth > 0 && random.u8(..3) == 0 {
        let may_fit = |function: &&Function| function.signatures[0].result.admits(kind);
        let candidates: Vec<_> = FUNCTIONS.iter().filter(may_fit).collect();
        let function = random.choice(candidates).unwrap();
        return random_call(random, function, depth - 1);
    }
    (*random.choice(literals(kind)).unwrap()).to_owned()
}

fn random_call(random: &mut Rng, function: &Function, depth: usize) -> String {
    let parameters = random
        .choice(function.signatures)
        .unwrap()
        .parameters
        .iter();
    let args: Vec<_> = parameters
        .map(|kind| random_value(random, *kind, depth))
        .collect();
    match function.style {
        Style::Method => format!("({}).{}({})", args[0], function.name, args[1..].join(", ")),
        _ => format!("{}({})", function.name, args.join(", ")),
    }
}

/// In a test build, each call also asserts that its result is of the kind that the table gives.
#[test]
fn random_calls_never_panic_and_pay_for_what_they_make() {
    let scope = InputScope(json!(["é", 1, [2, null], {"a": 0.5}]));
    let try_all = move || {
        let mut succeeded = BTreeSet::new();
        for seed in 0..40 {
            let mut random = Rng::with_seed(seed);
            for function in FUNCTIONS {
                let source = random_call(&mut random, function, 1);
                let (result, cost) = measure(&source, &scope);
                assert_eq!(measure(&source, &scope).0, result, "{source}");
                if let Ok(value) = result {
                    assert!(cost < Budget::LIMIT, "{source}");
                    assert!(estimated_bytes(&value) <= cost, "{source}");
                    succeeded.insert(function.name);
                }
            }
        }
        succeeded.len()
    };
    let on_a_workers_stack = std::thread::Builder::new().stack_size(16 << 20);
    let succeeded = on_a_workers_stack.spawn(try_all).unwrap().join().unwrap();
    assert!(succeeded * 100 >= FUNCTIONS.len() * 95, "{succeeded}");
}
