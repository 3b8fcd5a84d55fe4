//! Evaluates every example in the reference for expressions.

use crate::plan::evaluate_on_input;
use crate::plan::expr::functions::FUNCTIONS;
use crate::plan::expr::lower::loops::MACROS;
use muster_base::Moment;
use serde_json::Value;

const PAGE: &str = include_str!("../../../../../../docs/expressions.md");

/// Each example and the result that is shown for it. They are in tables that begin with these two
/// columns.
fn examples() -> Vec<(String, &'static str)> {
    let tables = PAGE.split("\n| Example | Result |").skip(1);
    let rows = tables.flat_map(|table| table.lines().skip(2).take_while(|line| !line.is_empty()));
    rows.map(|row| {
        let mut cells = row[1..row.len() - 1].split(" | ").map(str::trim);
        let example = cells.next().unwrap().trim_matches('`');
        (example.replace("\\|", "|"), cells.next().unwrap())
    })
    .collect()
}

/// The page's first block of JSON.
fn input() -> Value {
    let (_, rest) = PAGE.split_once("```json\n").unwrap();
    let (json, _) = rest.split_once("```").unwrap();
    serde_json::from_str(json).unwrap()
}

#[test]
fn every_example_gives_the_result_that_is_shown() {
    let examples = examples();
    assert!(examples.len() > 100);
    let mut wrong = Vec::new();
    for (example, shown) in examples {
        let result = evaluate_on_input(&example, input(), Moment(1_800_000_000_000));
        let is_right = match (shown.strip_prefix("Error: "), &result) {
            (Some(cause), Err(error)) => error.contains(cause),
            (None, Ok(value)) => {
                *value == serde_json::from_str::<Value>(shown.trim_matches('`')).unwrap()
            }
            _ => false,
        };
        if !is_right {
            wrong.push(format!("{example} gives {result:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_function_has_an_example() {
    let examples = examples();
    let mut called = Vec::new();
    for (example, _) in &examples {
        // The words before a parenthesis, such as `input.name.trim`.
        for (end, _) in example.match_indices('(') {
            let is_boundary = |c: char| !c.is_alphanumeric() && c != '_' && c != '.';
            called.extend(example[..end].rsplit(is_boundary).next());
        }
    }
    let is_shown = |name: &str| {
        let as_method = format!(".{name}");
        called.iter().any(|words| {
            let is_in_namespace = FUNCTIONS.iter().any(|function| function.name == *words);
            *words == name || (words.ends_with(&as_method) && !is_in_namespace)
        })
    };
    let functions = FUNCTIONS.iter().map(|function| function.name);
    let names = functions.chain(MACROS.iter().map(|known| known.name));
    let missing: Vec<_> = names.filter(|name| !is_shown(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
