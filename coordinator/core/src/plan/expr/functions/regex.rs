//! `matches`, and the `regex` functions. Each takes the text first, and then the pattern.

use super::Arguments;
use crate::plan::expr::Budget;
use crate::plan::expr::evaluate::EvalResult;
use crate::plan::expr::patterns::{self, Groups, Pattern};
use crate::plan::expr::value::Val;
use regex_automata::util::captures::Captures;
use serde_json::Value;
use std::sync::Arc;

/// Charges for reading the arguments once.
fn charge(args: &Arguments<'_>) -> EvalResult<()> {
    args.budget
        .spend(args.values.iter().map(Val::estimated_bytes).sum())
}

pub(super) fn matches(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    charge(&args)?;
    patterns::is_match(args.text(0), args.text(1), args.budget).map(Val::owned)
}

fn pattern_with_groups(args: &Arguments<'_>) -> EvalResult<Arc<Pattern>> {
    charge(args)?;
    patterns::compiled(args.text(1), Groups::Captured, args.budget)
}

/// The text that a group matched, which is empty if it took no part. Group 0 is the whole match.
fn group_text<'t>(text: &'t str, captures: &Captures, group: usize) -> &'t str {
    let span = captures.get_group(group);
    span.and_then(|span| text.get(span.range()))
        .unwrap_or_default()
}

/// The first `limit` matches. If the pattern has a group, each is what the group matched, and is
/// left out if that is empty.
fn extract_up_to(args: &Arguments<'_>, limit: usize) -> EvalResult<Vec<Value>> {
    let pattern = pattern_with_groups(args)?;
    let group = pattern.group_count();
    if group > 1 {
        let name = args.name;
        return Err(format!(
            "`{name}` takes a pattern with at most one group; write the others as `(?:…)`"
        ));
    }
    let text = args.text(0);
    let mut found = Vec::new();
    pattern.for_each_match(text, limit, args.budget, |captures| {
        let part = group_text(text, captures, group);
        if group == 0 || !part.is_empty() {
            args.budget.spend(Budget::OPERATION + part.len())?;
            found.push(part.into());
        }
        Ok(())
    })?;
    Ok(found)
}

pub(super) fn extract(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let first = extract_up_to(&args, 1)?.pop();
    Ok(Val::optional(first.map(Val::owned)))
}

pub(super) fn extract_all(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    extract_up_to(&args, usize::MAX).map(Val::owned)
}

/// A part of a replacement.
enum Piece<'t> {
    Text(&'t str),
    Group(usize),
}

/// In a replacement, `\1` stands for the first group, and `\\` for a backslash.
fn parse_replacement<'t>(
    replacement: &'t str,
    groups: usize,
    budget: &Budget,
) -> EvalResult<Vec<Piece<'t>>> {
    let mut pieces = Vec::new();
    let mut rest = replacement;
    while let Some((text, escaped)) = rest.split_once('\\') {
        budget.spend(Budget::OPERATION)?;
        pieces.push(Piece::Text(text));
        pieces.push(match escaped.bytes().next() {
            Some(b'\\') => Piece::Text("\\"),
            Some(digit @ b'0'..=b'9') => match usize::from(digit - b'0') {
                group if group <= groups => Piece::Group(group),
                group => return Err(format!("the pattern has no group {group}")),
            },
            _ => {
                return Err(
                    "in a replacement, a digit or a backslash must follow a backslash".into(),
                );
            }
        });
        rest = &escaped[1..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

pub(super) fn replace(args: Arguments<'_>) -> EvalResult<Val<'_>> {
    let limit = match args.values.get(3) {
        // A negative count means all.
        Some(_) => usize::try_from(args.integer(3)?).unwrap_or(usize::MAX),
        None => usize::MAX,
    };
    let pattern = pattern_with_groups(&args)?;
    let pieces = parse_replacement(args.text(2), pattern.group_count(), args.budget)?;
    let text = args.text(0);
    let mut result = String::new();
    let mut append = |part: &str| {
        let charged = args.budget.spend(part.len() + 1);
        charged.map(|()| result.push_str(part))
    };
    let mut copied_to = 0;
    pattern.for_each_match(text, limit, args.budget, |captures| {
        let whole = captures
            .get_group(0)
            .map(|span| span.range())
            .unwrap_or_default();
        append(text.get(copied_to..whole.start).unwrap_or_default())?;
        copied_to = whole.end;
        pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(part) => append(part),
            Piece::Group(group) => append(group_text(text, captures, *group)),
        })
    })?;
    append(text.get(copied_to..).unwrap_or_default())?;
    Ok(Val::owned(result))
}
