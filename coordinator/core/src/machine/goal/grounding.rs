//! Keeps a goal's model from making up numbers.
//!
//! Every number in its answer must come from the request or from a result. Its plans must refer to
//! earlier results and not retype them, and must not pass off a number of its own as a result.

use super::GoalRound;
use super::numbers::{KnownNumbers, WrittenNumber, find_numbers, visit_texts};
use muster_base::clip;
use serde_json::Value;

/// A number that is written with fewer characters may well be in two places by chance.
const MIN_DISTINCTIVE_CHARS: usize = 4;
/// How many wrong numbers an error lists, and how long that list may be.
const MAX_LISTED_NUMBERS: usize = 50;
const MAX_LIST_CHARS: usize = 600;
/// The keys of a step or a plan whose values become a message or a result.
const DATA_KEYS: [&str; 4] = ["send", "for_each", "value", "output"];

/// Whether an expression may need this number besides its data, as in `x * 100`.
fn is_common_constant(number: &WrittenNumber<'_>) -> bool {
    let size = number.value.abs();
    let is_small_integer = size.fract() == 0.0 && size <= 10.0;
    is_small_integer || [100.0, 1e3, 1e6].contains(&size)
}

/// Whether finding this number in two places shows that one was copied from the other.
fn is_distinctive(number: &WrittenNumber<'_>) -> bool {
    number.written.len() >= MIN_DISTINCTIVE_CHARS && !is_common_constant(number)
}

fn is_year(number: &WrittenNumber<'_>) -> bool {
    number.written.len() == 4 && (1900.0..2100.0).contains(&number.value)
}

/// Whether the text has an expression that seems to read the input or a result.
fn reads_data(text: &str) -> bool {
    let variables = ["steps.", "input", "item"];
    text.contains("${{") && variables.iter().any(|name| text.contains(name))
}

/// Joins the numbers for an error message. `None` if there are none.
fn list_numbers(mut numbers: Vec<String>) -> Option<String> {
    numbers.truncate(MAX_LISTED_NUMBERS);
    numbers.dedup();
    (!numbers.is_empty()).then(|| clip(&numbers.join(", "), MAX_LIST_CHARS))
}

/// Lists the numbers in `value` that are wrong. `is_wrong` also gets the text that holds each one.
fn list_wrong_numbers(
    value: &Value,
    is_wrong: impl Fn(&WrittenNumber<'_>, &str) -> bool,
) -> Option<String> {
    let mut wrong = Vec::new();
    visit_texts(value, &mut |text| {
        for number in find_numbers(text) {
            if is_wrong(&number, text) {
                wrong.push(number.written.to_owned());
            }
        }
    });
    list_numbers(wrong)
}

impl GoalRound<'_> {
    fn numbers_in_request(&self) -> KnownNumbers {
        KnownNumbers::of([&self.text, &self.input])
    }

    fn numbers_in_results(&self) -> KnownNumbers {
        let runs = self.state.goals().runs_completed_before(self.frame);
        KnownNumbers::of(runs.map(|run| self.state.results().result_of(run)))
    }

    /// An error lists the numbers in the answer that are in neither the request nor a result.
    pub(super) fn check_numbers_in_answer(&self, answer: &str) -> Result<(), String> {
        let in_request = self.numbers_in_request();
        let mut in_results = self.numbers_in_results();

        // A number that the model wrote in a plan does not become true because an agent repeats it.
        // A year is exempt, since it is a fair thing for the model to infer.
        let goals = self.state.goals();
        let plans = goals.plans_run_before(self.frame);
        for plan in plans.filter_map(|frame| goals.proposed_document(frame)) {
            visit_texts(plan, &mut |text| {
                for number in find_numbers(text) {
                    if is_distinctive(&number) && !is_year(&number) {
                        in_results.remove(&number);
                    }
                }
            });
        }

        let invented = find_numbers(answer)
            .into_iter()
            .filter(|number| !in_results.supports(number) && !in_request.supports(number))
            .map(|number| number.written.to_owned());
        match list_numbers(invented.collect()) {
            Some(list) => Err(format!(
                "the answer has numbers that are in neither the request nor a result: {list}"
            )),
            None => Ok(()),
        }
    }

    /// A plan may neither retype a number from a result, nor make a result of a number that the
    /// model came up with. A number that is in the request is always allowed.
    pub(super) fn check_numbers_in_plan(&self, document: &Value) -> Result<(), String> {
        let in_request = self.numbers_in_request();
        let in_results = self.numbers_in_results();
        let is_retyped = |number: &WrittenNumber<'_>, _: &str| {
            !in_request.contains(number) && is_distinctive(number) && in_results.contains(number)
        };
        let is_made_up = |number: &WrittenNumber<'_>, text: &str| {
            let is_part_of_formula = reads_data(text) && is_common_constant(number);
            !in_request.contains(number) && !is_part_of_formula
        };

        // The plan itself, and then its steps at any depth.
        let mut unchecked = vec![document];
        while let Some(node) = unchecked.pop() {
            // A call may send numbers of the model's own, because its result is the agent's.
            let is_call = node.get("agent").is_some() || node.get("tool").is_some();
            for key in DATA_KEYS {
                if let Some(list) = list_wrong_numbers(&node[key], is_retyped) {
                    return Err(format!(
                        "the plan retypes {list} from a result; \
                         refer to it as `${{{{ steps.NAME.result }}}}`"
                    ));
                }
                if !is_call && let Some(list) = list_wrong_numbers(&node[key], is_made_up) {
                    return Err(format!(
                        "the plan would make a result of {list}, which the request does not hold"
                    ));
                }
            }
            if let Some(steps) = node["steps"].as_object() {
                unchecked.extend(steps.values());
            }
        }
        Ok(())
    }
}
