//! Reads numbers as spreadsheets write them in different countries.
//!
//! Most show their decimal mark: `12,5`, `1,234.50` and `1.234.567` can each be read in one way.
//! `1.234` and `1,234` can be read in two, so the caller must know the mark from elsewhere.

use super::DecimalMark;

/// What may stand between groups of digits, beside the point and the comma.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

/// The ways in which a cell can be read as a number, each as JSON text.
pub(super) struct Spelling {
    with_point: Option<String>,
    with_comma: Option<String>,
}

impl Spelling {
    /// `None` if the text is not a number under either mark.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let spelling = Self {
            with_point: to_json(text, '.', ','),
            with_comma: to_json(text, ',', '.'),
        };
        (spelling.with_point.is_some() || spelling.with_comma.is_some()).then_some(spelling)
    }

    /// The decimal mark of whoever wrote this number, if it can be read with only one.
    pub(super) fn shown_mark(&self) -> Option<DecimalMark> {
        match (&self.with_point, &self.with_comma) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    pub(super) fn with(&self, mark: DecimalMark) -> Option<&str> {
        match mark {
            DecimalMark::Point => self.with_point.as_deref(),
            DecimalMark::Comma => self.with_comma.as_deref(),
        }
    }

    /// The number, unless it depends on the decimal mark.
    pub(super) fn only_reading(&self) -> Option<&str> {
        match (self.with_point.as_deref(), self.with_comma.as_deref()) {
            (Some(one), Some(other)) if one != other => None,
            (one, other) => one.or(other),
        }
    }
}

fn to_json(text: &str, decimal_mark: char, thousands_mark: char) -> Option<String> {
    let (sign, unsigned) = match text.strip_prefix(['-', '\u{2212}']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i16>().ok()?)),
        None => (unsigned, None),
    };
    let (whole, fraction) = mantissa.split_once(decimal_mark).unwrap_or((mantissa, ""));
    if !is_digits(fraction) || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let groups: Vec<_> = whole
        .split(|c| c == thousands_mark || GROUP_SEPARATORS.contains(&c))
        .collect();
    let is_grouped = groups.len() > 1;
    if !groups.iter().all(|group| is_digits(group))
        || (is_grouped && (exponent.is_some() || !are_thousands(&groups)))
    {
        return None;
    }

    let digits = groups.concat();
    let mut json = match digits.trim_start_matches('0') {
        "" => format!("{sign}0"),
        significant => format!("{sign}{significant}"),
    };
    if !fraction.is_empty() {
        json = format!("{json}.{fraction}");
    }
    if let Some(exponent) = exponent {
        json = format!("{json}e{exponent}");
    }
    Some(json)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether digits are grouped as in `12,345,678`, or as in India's `1,23,45,678`.
fn are_thousands(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else {
        return false;
    };
    let has_groups_of =
        |size: usize| first.len() <= size && middle.iter().all(|group| group.len() == size);
    !first.is_empty()
        && !first.starts_with('0')
        && last.len() == 3
        && (has_groups_of(3) || has_groups_of(2))
}

/// Whether this is how a spreadsheet shortens a long number, as in `1.2E+11`.
pub(super) fn is_shortened(text: &str) -> bool {
    text.split_once("E+").is_some_and(|(_, exponent)| {
        exponent.len() == 2 && exponent >= "10" && Spelling::parse(text).is_some()
    })
}
