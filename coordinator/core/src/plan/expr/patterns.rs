//! Regular expressions, for `matches`. A pattern is compiled once, and each call pays for the work that it causes.

use super::Budget;
use super::evaluate::EvalResult;
use muster_base::{Cache, Cached, cache, clip};
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::nfa::thompson::{self, NFA, pikevm::PikeVM};
use regex_automata::{Input, MatchErrorKind};
use regex_syntax::ast::{self, Ast, ClassSetItem};
use regex_syntax::hir::{Hir, HirKind, translate::Translator};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

const LARGEST_AUTOMATON: usize = 10 << 20;
/// What the states that one pattern builds as it reads may take.
const STATES_BYTES: usize = 1 << 20;
const CACHE_BYTES: u64 = 64 << 20;
const ALL_CHARACTERS: usize = char::MAX as usize;
/// These are in the units of a budget: for each byte of a pattern, for each byte of an automaton that is built, and for
/// each byte of text at each position of a pattern that has to be tried position by position.
const PARSING: usize = 2000;
const BUILDING: usize = 8;
const STEPPING: usize = 4;
/// Any pattern takes some memory, which its evaluation keeps.
const LEAST_PRICE: usize = 32 << 10;

static COMPILED: LazyLock<Cache<String, Pattern>> = LazyLock::new(|| cache(CACHE_BYTES));

pub(super) struct Pattern {
    /// It reads each byte once, but gives up on a pattern that needs too many states.
    quick: DFA,
    states: Mutex<dfa::Cache>,
    slow: PikeVM,
    positions: usize,
    /// What compiling it has cost.
    price: usize,
}

impl Cached for Pattern {
    fn bytes(&self) -> usize {
        self.quick.get_nfa().memory_usage() + STATES_BYTES
    }
}

/// An evaluation's limit counts each of its patterns once, cached or not. So its outcome is the same after a restart.
pub(super) fn is_match(text: &str, source: &str, budget: &Budget) -> EvalResult<bool> {
    let mut counted = budget.patterns.borrow_mut();
    if let Some(pattern) = counted.get(source) {
        return pattern.is_match(text, budget);
    }
    let pattern = match COMPILED.get(source) {
        Some(pattern) => budget
            .count_without_spending(pattern.price)
            .map(|()| pattern)?,
        None => {
            let pattern = Arc::new(Pattern::compile(source, budget)?);
            COMPILED.insert(source.to_owned(), Arc::clone(&pattern));
            pattern
        }
    };
    counted
        .entry(source.to_owned())
        .or_insert(pattern)
        .is_match(text, budget)
}

/// Counts the characters that ignoring case has to go through, which the parser does one by one.
#[derive(Default)]
struct CaseFolding {
    is_on: bool,
    characters: usize,
}

impl ast::Visitor for CaseFolding {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(if self.is_on { self.characters } else { 0 })
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        let flags = match node {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.is_on |=
            flags.is_some_and(|flags| flags.flag_state(ast::Flag::CaseInsensitive) == Some(true));
        self.characters += if matches!(node, Ast::ClassUnicode(_)) {
            ALL_CHARACTERS
        } else {
            0
        };
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        self.characters += match item {
            ClassSetItem::Empty(_) | ClassSetItem::Literal(_) | ClassSetItem::Union(_) => 0,
            ClassSetItem::Range(range) => {
                (range.end.c as usize).saturating_sub(range.start.c as usize)
            }
            ClassSetItem::Perl(ast::ClassPerl { negated: false, .. })
            | ClassSetItem::Ascii(ast::ClassAscii { negated: false, .. }) => ALL_CHARACTERS / 8,
            _ => ALL_CHARACTERS,
        };
        Ok(())
    }

    fn visit_class_set_binary_op_pre(
        &mut self,
        _: &ast::ClassSetBinaryOp,
    ) -> Result<(), Infallible> {
        self.characters += 2 * ALL_CHARACTERS;
        Ok(())
    }
}

/// How many characters and classes a pattern has, with its counted repetitions written out.
fn positions(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(many) => {
            positions(&many.sub).saturating_mul(many.max.unwrap_or(many.min).max(1) as usize)
        }
        other => other
            .subs()
            .iter()
            .map(positions)
            .fold(1, usize::saturating_add),
    }
}

impl Pattern {
    fn compile(source: &str, budget: &Budget) -> EvalResult<Self> {
        let refusal = |why: &dyn std::fmt::Display| {
            let why = why.to_string();
            let cause = why
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            format!(
                "`{}` is not a regular expression that can be used: {cause}",
                clip(source, 64)
            )
        };
        let spent_before = budget.spent();
        budget.spend(
            source
                .len()
                .saturating_mul(PARSING)
                .saturating_add(LEAST_PRICE),
        )?;
        let syntax = ast::parse::Parser::new()
            .parse(source)
            .map_err(|error| refusal(&error))?;
        let Ok(folded) = ast::visit(&syntax, CaseFolding::default());
        budget.spend(folded * STEPPING)?;
        let parsed = Translator::new()
            .translate(source, &syntax)
            .map_err(|error| refusal(&error))?;
        let limits = thompson::Config::new().nfa_size_limit(Some(LARGEST_AUTOMATON));
        let built = NFA::compiler()
            .configure(limits.which_captures(thompson::WhichCaptures::Implicit))
            .build_from_hir(&parsed);
        budget.spend(built.as_ref().map_or(LARGEST_AUTOMATON, NFA::memory_usage) * BUILDING)?;
        let automaton = built.map_err(|error| refusal(&error))?;

        let settings = DFA::config()
            .cache_capacity(STATES_BYTES)
            .skip_cache_capacity_check(true)
            .minimum_cache_clear_count(Some(0))
            .unicode_word_boundary(true);
        let quick = DFA::builder()
            .configure(settings)
            .build_from_nfa(automaton.clone())
            .map_err(|error| refusal(&error))?;
        let slow = PikeVM::new_from_nfa(automaton).map_err(|error| refusal(&error))?;
        Ok(Self {
            states: quick.create_cache().into(),
            quick,
            slow,
            positions: positions(&parsed),
            price: budget.spent() - spent_before,
        })
    }

    fn is_match(&self, text: &str, budget: &Budget) -> EvalResult<bool> {
        let input = Input::new(text).earliest(true);
        if let Some(found) = self.search_quickly(&input, budget)? {
            return Ok(found);
        }
        let steps = text.len().saturating_mul(self.positions);
        budget.spend(
            steps
                .saturating_mul(STEPPING)
                .saturating_add(self.slow.get_nfa().memory_usage()),
        )?;
        Ok(self.slow.is_match(&mut self.slow.create_cache(), input))
    }

    /// `None` if it gives up.
    fn search_quickly(&self, input: &Input<'_>, budget: &Budget) -> EvalResult<Option<bool>> {
        let mut states = self.states.lock().unwrap_or_else(PoisonError::into_inner);
        // Earlier texts may have used up the room, so it has a second try with all of it.
        for _ in 0..2 {
            let before = states.memory_usage();
            let outcome = self.quick.try_search_fwd(&mut states, input);
            budget.spend(states.memory_usage().saturating_sub(before) * BUILDING)?;
            match outcome {
                Ok(found) => return Ok(Some(found.is_some())),
                Err(error) if matches!(error.kind(), MatchErrorKind::GaveUp { .. }) => {
                    *states = self.quick.create_cache()
                }
                Err(_) => break,
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(text: &str, pattern: &str) -> (EvalResult<bool>, usize) {
        let budget = Budget::default();
        (is_match(text, pattern, &budget), budget.spent())
    }

    #[test]
    fn a_pattern_is_paid_for_once() {
        let pattern = r"^\w{1,64}@\w{1,63}$";
        let (first, again) = (cost("zoë@example", pattern), cost("zoë@example", pattern));
        assert_eq!((first.0, again), (Ok(true), (Ok(true), 0)));
        assert!(first.1 > Budget::WHOLE / 100, "{}", first.1);
        assert_eq!(cost("no address", pattern).0, Ok(false));
    }

    #[test]
    fn costly_patterns_run_out_of_budget_whether_or_not_they_are_cached() {
        let [cold, warm] = [(); 2].map(|()| {
            let budget = Budget::default();
            (0..1000)
                .take_while(|number| {
                    is_match("", &format!(r"\w{{1,100}}{number}"), &budget).is_ok()
                })
                .count()
        });
        assert!((1..50).contains(&cold) && cold == warm, "{cold} and {warm}");
        assert!(
            cost("", &format!("(?i){}", r"[\s\S]".repeat(1000)))
                .0
                .unwrap_err()
                .contains("passed the limit")
        );
        assert_eq!(
            cost("Größe", &format!("(?i){}", "[a-zäöüß]?".repeat(100))).0,
            Ok(true)
        );
    }

    #[test]
    fn a_pattern_that_must_be_tried_position_by_position_pays_for_that_first() {
        let mut random = fastrand::Rng::with_seed(1);
        let text: String = (0..200_000)
            .map(|_| if random.bool() { 'a' } else { 'b' })
            .collect();
        assert!(
            cost(&text, "a[ab]{900}c")
                .0
                .unwrap_err()
                .contains("passed the limit")
        );
        assert_eq!(cost("größer als", r"\bals\b").0, Ok(true));
        assert_eq!(cost("größerals", r"\bals\b").0, Ok(false));
    }

    #[test]
    fn a_pattern_that_cannot_be_used_is_named_with_the_cause() {
        assert_eq!(
            cost("", "(a").0.unwrap_err(),
            "`(a` is not a regular expression that can be used: unclosed group"
        );
    }
}
