//! The names and the escapes in the CSV that `muster tasks results` writes.
//!
//! They are here, beside the reader, because such a table can be corrected and given as an input
//! again. The reader then leaves out the columns that Muster added, and undoes the escapes.

/// The item's position in its list, from 0.
pub const INDEX: &str = "muster.index";
/// The step with the position of each item around it, as in `order[2].line[0]`.
pub const PATH: &str = "muster.path";
/// The whole item, if it cannot be split into columns.
pub const ITEM: &str = "muster.item";
/// The reader knows a table of results by this column.
pub const STATE: &str = "muster.state";
pub const OUTCOME: &str = "muster.outcome";
pub const DETAIL: &str = "muster.detail";
/// The whole result, and the start of the name of each of its fields.
pub const RESULT: &str = "result";

/// It goes before an item's key that could be taken for one of the other columns.
const ITEM_PREFIX: &str = "item.";
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// The header for one of an item's keys.
pub fn item_column(key: &str) -> String {
    if is_added_column(key) || key.starts_with(ITEM_PREFIX) {
        format!("{ITEM_PREFIX}{key}")
    } else {
        key.to_owned()
    }
}

/// The reverse of [`item_column`]. `None` for a column that Muster added.
pub(super) fn key_of_item_column(header: &str) -> Option<&str> {
    (!is_added_column(header)).then(|| header.strip_prefix(ITEM_PREFIX).unwrap_or(header))
}

fn is_added_column(header: &str) -> bool {
    let after_result = header.strip_prefix(RESULT);
    header.starts_with("muster.")
        || after_result.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. That includes text
/// after a semicolon, which starts a new cell for Excel in many countries.
pub fn guarded(text: &str) -> String {
    let guard = |part: &str| {
        let apostrophe = if needs_guard(part) { "'" } else { "" };
        format!("{apostrophe}{part}")
    };
    let parts: Vec<_> = text.split(';').map(guard).collect();
    parts.join(";")
}

/// The reverse of [`guarded`].
pub(super) fn unguarded(cell: &str) -> String {
    let parts = cell.split(';').map(|part| {
        let inner = part.strip_prefix('\'');
        inner.filter(|inner| needs_guard(inner)).unwrap_or(part)
    });
    parts.collect::<Vec<_>>().join(";")
}

/// Text that has apostrophes of its own before a formula gets one more, so that it can be restored.
fn needs_guard(text: &str) -> bool {
    let is_negative_number = text.strip_prefix('-').is_some_and(|digits| {
        digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok()
    });
    let visible = text.trim_start_matches(|c: char| matches!(c, '\'' | '"') || c.is_whitespace());
    visible.starts_with(FORMULA_STARTS) && !is_negative_number
}
