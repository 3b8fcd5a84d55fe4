//! Regular expressions, for `matches` and the `regex` functions.
//!
//! A pattern is compiled once and cached for the whole process. A search first tries a lazy DFA,
//! which reads each byte once. If that gives up, it falls back to the PikeVM, whose cost is the
//! length of the text times the size of the pattern. All of this is charged to the budget.
//!
//! To find where a match and its groups are, the PikeVM reads only as far as the DFA found its end.

use super::Budget;
use super::evaluate::EvalResult;
use muster_base::{Cache, Cached, clip, new_cache};
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA};
use regex_automata::util::captures::Captures;
use regex_automata::{Input, MatchErrorKind};
use regex_syntax::ast::{self, Ast, ClassSetItem};
use regex_syntax::hir::{Hir, HirKind, translate::Translator};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

const MAX_NFA_BYTES: usize = 10 << 20;
/// The memory for the states that one pattern's lazy DFA builds as it reads.
const DFA_CACHE_BYTES: usize = 1 << 20;
const PATTERN_CACHE_BYTES: u64 = 64 << 20;
const ALL_CHARACTERS: usize = char::MAX as usize;
/// In units of the budget, for each byte of a pattern.
const PARSE_COST: usize = 2000;
/// In units of the budget, for each byte of an automaton that is built.
const BUILD_COST: usize = 8;
/// In units of the budget, for each byte of text at each position of a pattern in the PikeVM.
const STEP_COST: usize = 4;
/// What even the smallest pattern costs, since the budget keeps it in memory.
const BASE_COST: usize = 32 << 10;

/// A replacement can refer to no more groups than this, and each makes a search slower.
const MAX_GROUPS: usize = 9;
/// For each state and each end of a group, the PikeVM keeps two offsets.
const BYTES_PER_SLOT: usize = 16;

/// Whether a pattern is compiled so that it can say where its groups matched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Groups {
    Ignored,
    Captured,
}

/// A pattern's source, and how it is compiled.
pub(super) type PatternKey = (String, Groups);

static COMPILED: LazyLock<Cache<PatternKey, Pattern>> =
    LazyLock::new(|| new_cache(PATTERN_CACHE_BYTES));

pub(super) struct Pattern {
    /// Fast, but it gives up on a pattern that needs too many states.
    dfa: DFA,
    dfa_cache: Mutex<dfa::Cache>,
    /// Slow, but it never gives up.
    pike_vm: PikeVM,
    /// Made when a match is first located.
    pike_vm_cache: Mutex<Option<pikevm::Cache>>,
    /// The size of the pattern, as [`positions`] counts it.
    positions: usize,
    /// In units of the budget.
    compile_cost: usize,
}

impl Cached for Pattern {
    fn bytes(&self) -> usize {
        let nfa = self.dfa.get_nfa();
        nfa.memory_usage() + slot_table_bytes(nfa) + DFA_CACHE_BYTES
    }
}

fn slot_table_bytes(nfa: &NFA) -> usize {
    nfa.states().len() * nfa.group_info().slot_len() * BYTES_PER_SLOT
}

/// Whether the pattern `source` matches anywhere in the text.
pub(super) fn is_match(text: &str, source: &str, budget: &Budget) -> EvalResult<bool> {
    compiled(source, Groups::Ignored, budget)?.is_match(text, budget)
}

/// Each pattern counts towards a budget's limit once, whether or not it was cached. So the outcome
/// is the same after a restart.
pub(super) fn compiled(source: &str, groups: Groups, budget: &Budget) -> EvalResult<Arc<Pattern>> {
    let key = (source.to_owned(), groups);
    let mut charged = budget.patterns.borrow_mut();
    if let Some(pattern) = charged.get(&key) {
        return Ok(Arc::clone(pattern));
    }
    let pattern = match COMPILED.get(&key) {
        Some(pattern) => {
            budget.count_cached(pattern.compile_cost)?;
            pattern
        }
        None => {
            let pattern = Arc::new(Pattern::compile(source, groups, budget)?);
            COMPILED.insert(key.clone(), Arc::clone(&pattern));
            pattern
        }
    };
    charged.insert(key, Arc::clone(&pattern));
    Ok(pattern)
}

/// What a search with the DFA found.
struct DfaSearch {
    match_end: Option<usize>,
    /// To rule out a longer match, it may have read far past the end.
    bytes_read: usize,
}

/// Estimates how many characters the parser must case-fold under `(?i)`. It goes through a class
/// one character at a time, so a short pattern such as `(?i)[\s\S]` can be very slow.
#[derive(Default)]
struct CaseFoldingCounter {
    ignores_case: bool,
    characters: usize,
}

impl ast::Visitor for CaseFoldingCounter {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(if self.ignores_case {
            self.characters
        } else {
            0
        })
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        let flags = match node {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.ignores_case |=
            flags.is_some_and(|flags| flags.flag_state(ast::Flag::CaseInsensitive) == Some(true));
        if matches!(node, Ast::ClassUnicode(_)) {
            self.characters += ALL_CHARACTERS;
        }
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
        HirKind::Repetition(repetition) => {
            let times = repetition.max.unwrap_or(repetition.min).max(1);
            positions(&repetition.sub).saturating_mul(times as usize)
        }
        other => other
            .subs()
            .iter()
            .map(positions)
            .fold(1, usize::saturating_add),
    }
}

/// The message for a pattern that cannot be compiled. The last line of the error has the cause.
fn unusable(source: &str, error: &dyn std::fmt::Display) -> String {
    let error = error.to_string();
    let last_line = error.lines().last().unwrap_or_default();
    let cause = last_line.trim_start_matches("error: ");
    format!(
        "`{}` is not a regular expression that can be used: {cause}",
        clip(source, 64)
    )
}

fn parse(source: &str, budget: &Budget) -> EvalResult<Hir> {
    let parse_cost = source.len().saturating_mul(PARSE_COST);
    budget.spend(parse_cost.saturating_add(BASE_COST))?;
    let syntax = ast::parse::Parser::new()
        .parse(source)
        .map_err(|error| unusable(source, &error))?;
    let Ok(folded_characters) = ast::visit(&syntax, CaseFoldingCounter::default());
    budget.spend(folded_characters * STEP_COST)?;
    Translator::new()
        .translate(source, &syntax)
        .map_err(|error| unusable(source, &error))
}

fn build_nfa(source: &str, parsed: &Hir, groups: Groups, budget: &Budget) -> EvalResult<NFA> {
    let captures = match groups {
        Groups::Ignored => thompson::WhichCaptures::Implicit,
        Groups::Captured if parsed.properties().explicit_captures_len() > MAX_GROUPS => {
            let cause = format!("it has more than {MAX_GROUPS} groups; write some as `(?:…)`");
            return Err(unusable(source, &cause));
        }
        Groups::Captured => thompson::WhichCaptures::All,
    };
    let config = thompson::Config::new()
        .nfa_size_limit(Some(MAX_NFA_BYTES))
        .which_captures(captures);
    let built = NFA::compiler().configure(config).build_from_hir(parsed);
    // A build that failed is charged as if it had reached the size limit.
    let bytes = built.as_ref().map_or(MAX_NFA_BYTES, NFA::memory_usage);
    budget.spend(bytes * BUILD_COST)?;
    built.map_err(|error| unusable(source, &error))
}

impl Pattern {
    fn compile(source: &str, groups: Groups, budget: &Budget) -> EvalResult<Self> {
        let spent_before = budget.spent();
        let parsed = parse(source, budget)?;
        let nfa = build_nfa(source, &parsed, groups, budget)?;
        if groups == Groups::Captured {
            budget.spend(slot_table_bytes(&nfa))?;
        }
        let settings = DFA::config()
            .cache_capacity(DFA_CACHE_BYTES)
            .skip_cache_capacity_check(true)
            .minimum_cache_clear_count(Some(0))
            .unicode_word_boundary(true);
        let dfa = DFA::builder()
            .configure(settings)
            .build_from_nfa(nfa.clone())
            .map_err(|error| unusable(source, &error))?;
        let pike_vm = PikeVM::new_from_nfa(nfa).map_err(|error| unusable(source, &error))?;
        Ok(Self {
            dfa_cache: dfa.create_cache().into(),
            dfa,
            pike_vm,
            pike_vm_cache: Mutex::default(),
            positions: positions(&parsed),
            compile_cost: budget.spent() - spent_before,
        })
    }

    fn is_match(&self, text: &str, budget: &Budget) -> EvalResult<bool> {
        let input = Input::new(text).earliest(true);
        if let Some(search) = self.search_with_dfa(&input, budget)? {
            return Ok(search.match_end.is_some());
        }
        let steps = text.len().saturating_mul(self.positions);
        budget.spend(
            steps
                .saturating_mul(STEP_COST)
                .saturating_add(self.pike_vm.get_nfa().memory_usage()),
        )?;
        Ok(self
            .pike_vm
            .is_match(&mut self.pike_vm.create_cache(), input))
    }

    /// How many groups in parentheses it captures.
    pub(super) fn group_count(&self) -> usize {
        let with_whole_match = self.pike_vm.get_nfa().group_info().all_group_len();
        with_whole_match.saturating_sub(1)
    }

    /// Visits the first `limit` matches that do not overlap, from left to right.
    pub(super) fn for_each_match(
        &self,
        text: &str,
        limit: usize,
        budget: &Budget,
        mut visit: impl FnMut(&Captures) -> EvalResult<()>,
    ) -> EvalResult<()> {
        let mut captures = self.pike_vm.create_captures();
        let mut start = 0;
        let mut previous_end = None;
        let mut visited = 0;
        while visited < limit && start <= text.len() {
            self.locate(Input::new(text).range(start..), &mut captures, budget)?;
            let Some(found) = captures.get_match() else {
                break;
            };
            if previous_end == Some(found.end()) {
                // An empty match does not count where another match has just ended.
                start += 1;
                continue;
            }
            visit(&captures)?;
            visited += 1;
            start = found.end();
            previous_end = Some(start);
        }
        Ok(())
    }

    /// Fills `captures` with the first match, or clears it.
    fn locate(
        &self,
        mut input: Input<'_>,
        captures: &mut Captures,
        budget: &Budget,
    ) -> EvalResult<()> {
        budget.spend(Budget::OPERATION)?;
        if let Some(search) = self.search_with_dfa(&input, budget)? {
            // One search reads the text at most once, but the searches for all matches may read it
            // many times over.
            budget.spend(search.bytes_read)?;
            let Some(end) = search.match_end else {
                captures.clear();
                return Ok(());
            };
            input.set_end(end);
        }
        let steps = (input.get_span().len() + 1).saturating_mul(self.positions);
        budget.spend(steps.saturating_mul(STEP_COST + self.group_count()))?;
        let mut cache = self
            .pike_vm_cache
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let cache = cache.get_or_insert_with(|| self.pike_vm.create_cache());
        self.pike_vm.search(cache, &input, captures);
        Ok(())
    }

    /// `None` if the DFA gives up.
    fn search_with_dfa(&self, input: &Input<'_>, budget: &Budget) -> EvalResult<Option<DfaSearch>> {
        let mut dfa_cache = self
            .dfa_cache
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        // Earlier searches may have filled the cache, so there is a second try with an empty one.
        for _ in 0..2 {
            let before = dfa_cache.memory_usage();
            let read_before = dfa_cache.search_total_len();
            let outcome = self.dfa.try_search_fwd(&mut dfa_cache, input);
            budget.spend(dfa_cache.memory_usage().saturating_sub(before) * BUILD_COST)?;
            match outcome {
                Ok(found) => {
                    return Ok(Some(DfaSearch {
                        match_end: found.map(|end| end.offset()),
                        bytes_read: dfa_cache.search_total_len().saturating_sub(read_before),
                    }));
                }
                Err(error) if matches!(error.kind(), MatchErrorKind::GaveUp { .. }) => {
                    *dfa_cache = self.dfa.create_cache()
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

    fn matches(text: &str, pattern: &str) -> EvalResult<bool> {
        is_match(text, pattern, &Budget::default())
    }

    #[test]
    fn a_pattern_is_paid_for_once() {
        let pattern = r"^\w{1,64}@\w{1,63}$";
        let first = Budget::default();
        assert_eq!(is_match("zoë@example", pattern, &first), Ok(true));
        assert!(first.spent() > Budget::LIMIT / 100, "{}", first.spent());
        let again = Budget::default();
        assert_eq!(is_match("zoë@example", pattern, &again), Ok(true));
        assert_eq!(again.spent(), 0);
        assert_eq!(matches("no address", pattern), Ok(false));
    }

    #[test]
    fn costly_patterns_run_out_of_budget_whether_or_not_they_are_cached() {
        let patterns_within_budget = || {
            let budget = Budget::default();
            (0..1000)
                .take_while(|number| {
                    is_match("", &format!(r"\w{{1,100}}{number}"), &budget).is_ok()
                })
                .count()
        };
        let cold = patterns_within_budget();
        let warm = patterns_within_budget();
        assert!((1..50).contains(&cold) && cold == warm, "{cold} and {warm}");
        assert!(
            matches("", &format!("(?i){}", r"[\s\S]".repeat(1000)))
                .unwrap_err()
                .contains("passed the limit")
        );
        assert_eq!(
            matches("Größe", &format!("(?i){}", "[a-zäöüß]?".repeat(100))),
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
            matches(&text, "a[ab]{900}c")
                .unwrap_err()
                .contains("passed the limit")
        );
        assert_eq!(matches("größer als", r"\bals\b"), Ok(true));
        assert_eq!(matches("größerals", r"\bals\b"), Ok(false));
    }

    #[test]
    fn a_pattern_that_cannot_be_used_is_named_with_the_cause() {
        assert_eq!(
            matches("", "(a").unwrap_err(),
            "`(a` is not a regular expression that can be used: unclosed group"
        );
    }
}
