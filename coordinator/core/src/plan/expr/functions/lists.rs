//! Functions on lists, on lists as sets, and on maps.

use super::{Arguments, Kind, strings};
use crate::plan::expr::Budget;
use crate::plan::expr::evaluate::EvalResult;
use crate::plan::expr::keys::{HashKey, sorted_positions};
use crate::plan::expr::value::{Entries, Val};
use serde_json::Value;
use std::collections::HashSet;

/// Counting a string's characters costs one unit of the budget for this many bytes.
const BYTES_COUNTED_PER_UNIT: usize = 8;

pub(super) fn size(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let value = args.take(0);
    Ok(Val::owned(match (&value, value.as_json()) {
        (_, Some(Value::String(text))) => {
            args.budget.spend(text.len() / BYTES_COUNTED_PER_UNIT)?;
            text.chars().count()
        }
        (Val::Bytes(bytes), _) => bytes.len(),
        _ => value.entry_count(),
    }))
}

pub(super) fn first(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    Ok(Val::optional(args.take(0).into_items().next()))
}

pub(super) fn last(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let list = args.take(0);
    let count = list.entry_count();
    let mut last = list.into_items_at(count.saturating_sub(1)..count);
    Ok(Val::optional(last.next()))
}

pub(super) fn slice(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let start = args.count(1)?;
    let end = args.count(2)?;
    let list = args.take(0);
    let count = list.entry_count();
    if start > end || end > count {
        return Err(format!(
            "a list of {count} has no slice from {start} to {end}"
        ));
    }
    args.budget.spend_on_items(end - start)?;
    Val::collect(list.into_items_at(start..end), args.budget)
}

pub(super) fn reverse(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    if args.json(0).is_string() {
        return strings::reverse(args);
    }
    Val::collect(args.take_items(0)?.into_iter().rev(), args.budget)
}

pub(super) fn sort(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let items = args.take_items(0)?;
    let positions = sorted_positions(&items, args.budget)?;
    pick(items, &positions, args.budget)
}

/// Keeps the first of each set of equal items.
pub(super) fn distinct(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let items = args.take_items(0)?;
    let mut seen = HashSet::new();
    let mut positions = Vec::new();
    for (position, item) in items.iter().enumerate() {
        if seen.insert(HashKey::new(item, args.budget)?) {
            positions.push(position);
        }
    }
    drop(seen);
    pick(items, &positions, args.budget)
}

/// A list of the items at these positions. No position may come twice.
pub(in crate::plan::expr) fn pick(
    mut items: Vec<Val<'_>>,
    positions: &[usize],
    budget: &Budget,
) -> EvalResult<Val<'static>> {
    let picked = positions
        .iter()
        .filter_map(|position| items.get_mut(*position).map(std::mem::take));
    Val::collect(picked, budget)
}

pub(super) fn flatten(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let depth = args.count_if_given(1)?.unwrap_or(1);
    let mut flat = Vec::new();
    append_flattened(args.take(0), depth, &mut flat, args.budget)?;
    Ok(Val::list(flat))
}

fn append_flattened(
    list: Val<'_>,
    depth: usize,
    flat: &mut Vec<Val<'static>>,
    budget: &Budget,
) -> EvalResult<()> {
    budget.spend_on_items(list.entry_count())?;
    for item in list.into_items() {
        if depth > 0 && Kind::of(&item) == Kind::List {
            append_flattened(item, depth - 1, flat, budget)?;
        } else {
            flat.push(item.into_owned(budget)?);
        }
    }
    Ok(())
}

pub(super) fn chunk(mut args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let size = match args.integer(1)? {
        size @ ..=0 => return Err(format!("`chunk` takes a size from 1 up, not {size}")),
        _ => args.count(1)?,
    };
    let mut items = args.take(0).into_items();
    let chunk_count = items.len().div_ceil(size);
    args.budget.spend_on_items(items.len() + chunk_count)?;
    let chunks = (0..chunk_count).map(|_| Val::collect(items.by_ref().take(size), args.budget));
    chunks.collect::<EvalResult<_>>().map(Val::list)
}

pub(super) fn range(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let count = args.count(0)?;
    args.budget.spend_on_items(count)?;
    Ok(Val::owned((0..count).collect::<Value>()))
}

/// Applies a test to the two arguments, as sets.
fn compare_sets(
    mut args: Arguments<'_>,
    test: for<'v> fn(&HashSet<HashKey<'v>>, &HashSet<HashKey<'v>>) -> bool,
) -> EvalResult<Val<'_>> {
    let first = args.take_items(0)?;
    let second = args.take_items(1)?;
    let holds = test(
        &to_set(&first, args.budget)?,
        &to_set(&second, args.budget)?,
    );
    Ok(Val::owned(holds))
}

fn to_set<'v>(items: &'v [Val<'_>], budget: &Budget) -> EvalResult<HashSet<HashKey<'v>>> {
    items
        .iter()
        .map(|item| HashKey::new(item, budget))
        .collect()
}

pub(super) fn contains_all(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    compare_sets(args, |first, second| first.is_superset(second))
}

pub(super) fn are_equivalent(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    compare_sets(args, |first, second| first == second)
}

pub(super) fn intersect(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    compare_sets(args, |first, second| !first.is_disjoint(second))
}

/// One map with the entries of all. A later value replaces an earlier one.
pub(super) fn merge(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let mut merged = Entries::new();
    for (key, value) in args.values.into_iter().flat_map(Val::into_entries) {
        args.budget.spend(Budget::OPERATION + key.len())?;
        merged.insert(key.into_owned(), value.into_owned(args.budget)?);
    }
    Ok(Val::map(merged))
}
