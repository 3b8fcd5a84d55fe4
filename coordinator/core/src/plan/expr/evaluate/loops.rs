//! Runs a loop over a list or a map.

use super::{EvalResult, Evaluator};
use crate::plan::expr::functions::{Kind, lists};
use crate::plan::expr::tree::{Loop, LoopAction};
use crate::plan::expr::value::{Counted, Entries, Val};
use crate::plan::expr::{Budget, keys};
use crate::plan::json;
use indexmap::IndexMap;
use muster_base::clip;

/// The cost of sorting a key, on top of its length.
const SORT_COST_PER_KEY: usize = 4 * Budget::OPERATION;
/// The cost of a new entry in a map, on top of its key and its value.
const ENTRY_COST: usize = 2 * Budget::OPERATION;

/// The variables of one round of a loop.
struct Round<'a> {
    /// The position or the key, if the loop has two variables.
    key: Option<Val<'a>>,
    item: Val<'a>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn run_loop(self, collection: Val<'a>, the_loop: &'a Loop) -> EvalResult<Val<'a>> {
        let rounds = self.rounds(collection, the_loop.has_two_variables)?;
        let is_true =
            |round: &Round<'_>| self.in_round(round, |inner| inner.evaluate_bool(&the_loop.body));
        match the_loop.action {
            LoopAction::Test(quantifier) => {
                let conditions = rounds.map(|round| is_true(&round));
                self.quantify(quantifier, conditions).map(Val::owned)
            }
            LoopAction::ExistsOne => {
                let mut matches = 0;
                for round in rounds {
                    matches += usize::from(is_true(&round)?);
                }
                Ok(Val::owned(matches == 1))
            }
            LoopAction::Filter => {
                let mut kept = Vec::new();
                for round in rounds {
                    if is_true(&round)? {
                        self.budget.spend(Budget::OPERATION)?;
                        kept.push(round.item.into_owned(self.budget)?);
                    }
                }
                Ok(Val::list(kept))
            }
            LoopAction::TransformList => {
                let values = self.results(rounds, the_loop).map(|result| Ok(result?.1));
                values.collect::<EvalResult<_>>().map(Val::list)
            }
            LoopAction::TransformMap => self.transform_map(rounds, the_loop),
            LoopAction::TransformMapEntry => self.transform_map_entry(rounds, the_loop),
            LoopAction::SortBy => self.sort_by(rounds, the_loop),
            LoopAction::GroupBy => self.group_by(rounds, the_loop),
        }
    }

    /// A map's rounds are in the order of its keys. Agents that keep JSON in protobuf send keys in
    /// any order, and a result must not depend on it.
    fn rounds(
        self,
        collection: Val<'a>,
        has_two_variables: bool,
    ) -> EvalResult<Counted<'a, Round<'a>>> {
        match Kind::of(&collection) {
            Kind::List => {
                let items = collection.into_items().enumerate();
                Ok(Box::new(items.map(move |(position, item)| Round {
                    key: has_two_variables.then(|| Val::owned(position)),
                    item,
                })))
            }
            Kind::Map => {
                let mut entries = Vec::new();
                for (key, value) in collection.into_entries() {
                    self.budget.spend(key.len() + SORT_COST_PER_KEY)?;
                    entries.push((key, value));
                }
                entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
                Ok(Box::new(entries.into_iter().map(move |(key, value)| {
                    let key = Val::owned(key.into_owned());
                    if has_two_variables {
                        Round {
                            key: Some(key),
                            item: value,
                        }
                    } else {
                        Round {
                            key: None,
                            item: key,
                        }
                    }
                })))
            }
            _ => Err(format!("cannot loop over {}", collection.kind())),
        }
    }

    fn in_round<T>(self, round: &Round<'_>, body: impl FnOnce(Evaluator<'_>) -> T) -> T {
        match &round.key {
            Some(key) => self.with_local(key, |outer| outer.with_local(&round.item, body)),
            None => self.with_local(&round.item, body),
        }
    }

    /// Each round that passes the loop's filter, with the value of its body.
    fn results(
        self,
        rounds: Counted<'a, Round<'a>>,
        the_loop: &'a Loop,
    ) -> impl Iterator<Item = EvalResult<(Round<'a>, Val<'static>)>> {
        rounds.filter_map(move |round| {
            let value = self.in_round(&round, |inner| match &the_loop.filter {
                Some(filter) if !inner.evaluate_bool(filter)? => Ok(None),
                _ => inner.evaluate_owned(&the_loop.body).map(Some),
            });
            Some(value.transpose()?.map(|value| (round, value)))
        })
    }

    fn transform_map(
        self,
        rounds: Counted<'a, Round<'a>>,
        the_loop: &'a Loop,
    ) -> EvalResult<Val<'a>> {
        let mut entries = Entries::new();
        for result in self.results(rounds, the_loop) {
            let (round, value) = result?;
            self.budget.spend(ENTRY_COST)?;
            entries.insert(key_text(round.key.unwrap_or_default())?, value);
        }
        Ok(Val::map(entries))
    }

    fn transform_map_entry(
        self,
        rounds: Counted<'a, Round<'a>>,
        the_loop: &'a Loop,
    ) -> EvalResult<Val<'a>> {
        let mut entries = Entries::new();
        for result in self.results(rounds, the_loop) {
            let (_, map) = result?;
            if Kind::of(&map) != Kind::Map {
                let found = map.kind();
                return Err(format!(
                    "the body of `transformMapEntry` must give a map, not {found}"
                ));
            }
            for (key, value) in map.into_entries() {
                self.budget.spend(ENTRY_COST + key.len())?;
                if entries.contains_key(&*key) {
                    let key = clip(&key, 64);
                    return Err(format!(
                        "the key `{key}` comes twice; `groupBy` keeps all items with a key"
                    ));
                }
                entries.insert(key.into_owned(), value);
            }
        }
        Ok(Val::map(entries))
    }

    fn sort_by(self, rounds: Counted<'a, Round<'a>>, the_loop: &'a Loop) -> EvalResult<Val<'a>> {
        self.budget.spend_on_items(rounds.len())?;
        let mut items = Vec::new();
        let mut sort_keys = Vec::new();
        for result in self.results(rounds, the_loop) {
            let (round, key) = result?;
            items.push(round.item);
            sort_keys.push(key);
        }
        let positions = keys::sorted_positions(&sort_keys, self.budget)?;
        lists::pick(items, &positions, self.budget)
    }

    /// The groups come in the order of their first items.
    fn group_by(self, rounds: Counted<'a, Round<'a>>, the_loop: &'a Loop) -> EvalResult<Val<'a>> {
        let mut groups: IndexMap<String, Vec<Val<'static>>> = IndexMap::new();
        for result in self.results(rounds, the_loop) {
            let (round, key) = result?;
            self.budget.spend(ENTRY_COST)?;
            // A new list would otherwise take room for four items, and many groups have one.
            let group = groups
                .entry(key_text(key)?)
                .or_insert_with(|| Vec::with_capacity(1));
            group.push(round.item.into_owned(self.budget)?);
        }
        let entries = groups
            .into_iter()
            .map(|(key, items)| (key, Val::list(items)));
        Ok(Val::map(entries.collect()))
    }
}

/// A value as the key of a map, which must be a string.
fn key_text(key: Val<'_>) -> EvalResult<String> {
    match Kind::of(&key) {
        Kind::List | Kind::Map | Kind::Optional | Kind::Bytes => Err(format!(
            "cannot group by {}; give a string, a number or a boolean",
            key.kind()
        )),
        _ => Ok(json::to_text(&key.into_cow())),
    }
}
