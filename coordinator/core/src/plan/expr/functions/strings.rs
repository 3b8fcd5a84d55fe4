//! Functions on strings. Positions count characters, not bytes.
//!
//! Those that the standard library does in one call are not left to the `cel` crate. It would copy
//! their arguments, at a cost that leaves a loop over 100,000 rows room for few of them. Its
//! `indexOf` also takes quadratic time.

use super::{Arguments, library};
use crate::plan::expr::Budget;
use crate::plan::expr::evaluate::EvalResult;
use crate::plan::expr::value::Val;
use serde_json::Value;
use std::collections::HashMap;

/// `format` writes a float without an exponent, so `1e-300` takes over 300 characters.
const MAX_FLOAT_CHARS: usize = 330;
/// About the most that `%s` writes for an integer or a time, with the separator after it.
const CHARS_PER_VALUE: usize = 32;
/// Counting the occurrences of a string costs one unit of the budget for this many bytes.
const BYTES_SEARCHED_PER_UNIT: usize = 8;
/// The most digits that a clause such as `%.2f` can ask for.
const MAX_PRECISION: usize = 100;

fn test<'a>(args: &Arguments<'a>, holds: fn(&str, &str) -> bool) -> EvalResult<Val<'a>> {
    charge_search(args)?;
    Ok(Val::owned(holds(args.text(0), args.text(1))))
}

pub(super) fn contains(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    test(&args, |text, part| text.contains(part))
}

pub(super) fn starts_with(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    test(&args, |text, part| text.starts_with(part))
}

pub(super) fn ends_with(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    test(&args, |text, part| text.ends_with(part))
}

/// For a change that makes the text no longer.
fn edit<'a>(args: &Arguments<'a>, change: fn(&str) -> String) -> EvalResult<Val<'a>> {
    args.budget.spend(args.text(0).len())?;
    Ok(Val::owned(change(args.text(0))))
}

pub(super) fn lower_ascii(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    edit(&args, str::to_ascii_lowercase)
}

pub(super) fn upper_ascii(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    edit(&args, str::to_ascii_uppercase)
}

pub(super) fn trim(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    edit(&args, |text| text.trim().to_owned())
}

pub(super) fn reverse(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    edit(&args, |text| text.chars().rev().collect())
}

/// Charges for a search of the second argument in the first.
fn charge_search(args: &Arguments<'_>) -> EvalResult<()> {
    args.budget.spend(args.text(0).len() + args.text(1).len())
}

/// The offset in bytes of the position that the third argument gives, if there is one.
fn search_offset(args: &Arguments<'_>) -> EvalResult<Option<usize>> {
    let Some(position) = args.count_if_given(2)? else {
        return Ok(None);
    };
    let text = args.text(0);
    let offsets = text.char_indices().map(|(offset, _)| offset);
    let offset = offsets.chain([text.len()]).nth(position).ok_or_else(|| {
        let length = text.chars().count();
        format!("a string of {length} characters has no position {position}")
    })?;
    Ok(Some(offset))
}

/// An offset in bytes as a position, or -1 if there is none.
fn to_position(text: &str, offset: Option<usize>) -> Val<'static> {
    match offset {
        Some(offset) => Val::owned(text[..offset].chars().count()),
        None => Val::owned(-1),
    }
}

pub(super) fn index_of(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    charge_search(&args)?;
    let text = args.text(0);
    let start = search_offset(&args)?.unwrap_or(0);
    let found = text[start..].find(args.text(1));
    Ok(to_position(text, found.map(|offset| start + offset)))
}

pub(super) fn last_index_of(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    charge_search(&args)?;
    let text = args.text(0);
    let part = args.text(1);
    let latest_start = search_offset(&args)?.unwrap_or(text.len());
    let end = text.floor_char_boundary(latest_start + part.len());
    Ok(to_position(text, text[..end].rfind(part)))
}

/// How often the second argument occurs in the first.
fn occurrences(args: &Arguments<'_>) -> EvalResult<usize> {
    args.budget
        .spend(args.text(0).len() / BYTES_SEARCHED_PER_UNIT)?;
    Ok(args.text(0).matches(args.text(1)).count())
}

pub(super) fn split(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    args.budget.spend_on_items(2 * (occurrences(&args)? + 1))?;
    library::call(args)
}

pub(super) fn replace(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    args.budget
        .spend(occurrences(&args)?.saturating_mul(args.text(2).len()))?;
    library::call(args)
}

pub(super) fn join(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let items = args.values.first().map_or(0, Val::entry_count);
    args.budget
        .spend(items.saturating_mul(args.text(1).len()))?;
    library::call(args)
}

pub(super) fn quote(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    // Every character may need a backslash.
    args.budget.spend(2 * args.text(0).len())?;
    library::call(args)
}

pub(super) fn format(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    library::charge(&args)?;
    args.budget
        .spend(args.text(0).matches("%.").count() * MAX_PRECISION)?;
    let values = args
        .values
        .into_iter()
        .map(|value| to_formattable(value, 0, args.budget));
    library::call_with(args.name, args.style, values.collect::<EvalResult<_>>()?)
}

/// Converts a value for `format`, and charges for its text. The crate copies that text once for
/// each of the `depth` lists and maps around it.
fn to_formattable(value: Val<'_>, depth: usize, budget: &Budget) -> EvalResult<cel::Value> {
    let charge = |chars: usize| budget.spend(chars.saturating_mul(depth + 1));
    charge(CHARS_PER_VALUE)?;
    match (&value, value.as_json()) {
        (Val::Optional(_), _) => {
            Err("`format` cannot take an optional; give it a default with `orValue`".into())
        }
        (Val::Time(time), _) => Ok(time.to_cel()),
        (Val::Bytes(bytes), _) => {
            charge(2 * bytes.len())?;
            Ok(cel::Value::Bytes(bytes.to_vec().into()))
        }
        (Val::List(_), _) | (_, Some(Value::Array(_))) => {
            let items = value
                .into_items()
                .map(|item| to_formattable(item, depth + 1, budget));
            Ok(cel::Value::List(
                items.collect::<EvalResult<Vec<_>>>()?.into(),
            ))
        }
        (Val::Map(_), _) | (_, Some(Value::Object(_))) => {
            // The crate sorts the entries as it writes them.
            let mut entries = HashMap::new();
            for (key, entry) in value.into_entries() {
                charge(key.len())?;
                entries.insert(key.into_owned(), to_formattable(entry, depth + 1, budget)?);
            }
            Ok(entries.into())
        }
        (_, json) => {
            charge(match json {
                Some(Value::String(text)) => text.len(),
                Some(number) if number.is_f64() => MAX_FLOAT_CHARS,
                _ => 0,
            })?;
            library::to_cel(&value.into_cow())
        }
    }
}
