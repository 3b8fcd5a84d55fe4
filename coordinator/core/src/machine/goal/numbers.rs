//! Finds the numbers in a text, and looks them up among the numbers in some JSON values.

use serde_json::Value;
use std::collections::HashSet;

/// With more digits than this, an `f64` no longer tells two integers apart.
const EXACT_DIGITS: usize = 15;
/// An `e` with more digits after it is not taken for an exponent.
const MAX_EXPONENT_DIGITS: usize = 3;

/// The words that may follow a number, and what each multiplies it by.
const SCALES: [(&str, f64); 7] = [
    ("%", 0.01),
    ("percent", 0.01),
    ("per cent", 0.01),
    ("thousand", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
    ("trillion", 1e12),
];

/// These are parts of names and units, such as m² and CO₂.
const SUPERSCRIPTS_AND_SUBSCRIPTS: &str = "²³¹⁰⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉";

/// A number as a text writes it.
#[derive(Debug)]
pub struct WrittenNumber<'a> {
    /// Its characters, from its minus sign if it has one.
    pub written: &'a str,
    /// NaN for a digit that is not ASCII, which then matches no known number.
    pub value: f64,
    /// What a 1 in its last digit is worth: 0.01 for `3.14`.
    precision: f64,
    /// What the word after it may multiply it by, as `%` and `million` do.
    scale: f64,
}

impl<'a> WrittenNumber<'a> {
    /// Reads the number whose digits are `text[start..end]`, with its sign and its scale.
    fn parse(text: &'a str, start: usize, end: usize) -> Self {
        let plain = text[start..end].replace(',', "").to_lowercase();
        let magnitude: f64 = plain.parse().unwrap_or(f64::NAN);
        let (mantissa, exponent) = plain.split_once('e').unwrap_or((&plain, "0"));
        let exponent: i32 = exponent.parse().unwrap_or(0);
        let (_, fraction) = mantissa.split_once('.').unwrap_or_default();

        let minus_sign = find_minus_sign(&text[..start]);
        let next_word = text[end..].trim_start();
        let scale = SCALES.iter().find(|(word, _)| next_word.starts_with(word));
        Self {
            written: &text[minus_sign.unwrap_or(start)..end],
            value: if minus_sign.is_some() {
                -magnitude
            } else {
                magnitude
            },
            precision: 10f64.powi(exponent - fraction.len() as i32),
            scale: scale.map_or(1.0, |(_, scale)| *scale),
        }
    }

    fn from_non_ascii_digit(written: &'a str) -> Self {
        Self {
            written,
            value: f64::NAN,
            precision: 0.0,
            scale: 1.0,
        }
    }

    /// Its digits alone, without sign, separators or decimal point.
    fn digits(&self) -> String {
        self.written.replace(|c: char| !c.is_ascii_digit(), "")
    }
}

/// The offset of the minus sign in the text `before` a number, as in `-5` or `-$5`. A hyphen that
/// follows a word or a number, as in `2023-06`, is not one.
fn find_minus_sign(before: &str) -> Option<usize> {
    let before_currency = before.trim_end_matches(['$', '€', '£', '¥']);
    let before_sign = before_currency.strip_suffix(['-', '−'])?;
    (!before_sign.ends_with(char::is_alphanumeric)).then_some(before_sign.len())
}

fn count_leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// The length of the number at the start of `text`, or 0 if there is none. A number has digits,
/// perhaps grouped in threes by commas, and then perhaps a fraction and an exponent.
fn number_length(text: &str) -> usize {
    let mut end = count_leading_digits(text);
    let may_be_grouped = (1..=3).contains(&end);
    while may_be_grouped
        && let Some(group) = text[end..].strip_prefix(',')
        && count_leading_digits(group) == 3
    {
        end += ",000".len();
    }

    if let Some(fraction) = text[end..].strip_prefix('.') {
        let digits = count_leading_digits(fraction);
        if digits > 0 {
            end += ".".len() + digits;
        }
    }

    if let Some(signed) = text[end..].strip_prefix(['e', 'E']) {
        let exponent = signed.strip_prefix(['-', '+']).unwrap_or(signed);
        let digits = count_leading_digits(exponent);
        if (1..=MAX_EXPONENT_DIGITS).contains(&digits) {
            let exponent_start = text.len() - exponent.len();
            end = exponent_start + digits;
        }
    }
    end
}

/// Whether a number between these texts stands where a list numbers an item: `1. ` or `1) `.
fn is_at_list_marker(before: &str, after: &str) -> bool {
    let starts_line = before.is_empty() || before.trim_end_matches(' ').ends_with('\n');
    starts_line && (after.starts_with(". ") || after.starts_with(") "))
}

/// Whether the text ends in one or two capitals, like the `CO` of CO2 but not the `USD` of USD9.
fn ends_in_short_abbreviation(text: &str) -> bool {
    let capitals = text.bytes().rev().take_while(u8::is_ascii_uppercase);
    (1..=2).contains(&capitals.count())
}

/// Finds the numbers in a text. It leaves out the digit in a name such as CO2 or Q3, and the
/// numbers of a list's items.
pub fn find_numbers(text: &str) -> Vec<WrittenNumber<'_>> {
    let mut found = Vec::new();
    let mut offset = 0;
    // A list may go on with this number, or a new one may start at 1.
    let mut next_list_item = 1.0;

    while let Some(first) = text[offset..].chars().next() {
        let (before, rest) = text.split_at(offset);
        // A dot starts a number such as `.8`, unless it follows a word.
        let may_start_number =
            first.is_ascii_digit() || (first == '.' && !before.ends_with(char::is_alphanumeric));
        let length = if may_start_number {
            number_length(rest)
        } else {
            0
        };
        if length == 0 {
            let character = &rest[..first.len_utf8()];
            if first.is_numeric() && !SUPERSCRIPTS_AND_SUBSCRIPTS.contains(first) {
                found.push(WrittenNumber::from_non_ascii_digit(character));
            }
            offset += character.len();
            continue;
        }

        let number = WrittenNumber::parse(text, offset, offset + length);
        let is_list_item = [1.0, next_list_item].contains(&number.value)
            && is_at_list_marker(before, &rest[length..]);
        let is_part_of_name = length == 1 && ends_in_short_abbreviation(before);
        if is_list_item {
            next_list_item = number.value + 1.0;
        } else if !is_part_of_name {
            found.push(number);
        }
        offset += length;
    }
    found
}

/// Every number in some JSON values, including those in their strings and keys.
pub(super) struct KnownNumbers {
    sorted: Vec<f64>,
    /// The digits of the numbers that are too long for an `f64`, such as ids.
    long_digits: HashSet<String>,
}

impl KnownNumbers {
    pub(super) fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut known = Self {
            sorted: Vec::new(),
            long_digits: HashSet::new(),
        };
        for value in values {
            visit_texts(value, &mut |text| known.add_numbers_in(text));
        }
        known.sorted.sort_by(f64::total_cmp);
        known
    }

    fn add_numbers_in(&mut self, text: &str) {
        for number in find_numbers(text) {
            if !number.value.is_finite() {
                continue;
            }
            self.sorted.push(number.value);
            let digits = number.digits();
            if digits.len() > EXACT_DIGITS {
                self.long_digits.insert(digits);
            }
        }
    }

    pub(super) fn remove(&mut self, number: &WrittenNumber<'_>) {
        self.sorted.retain(|known| *known != number.value);
        self.long_digits.remove(&number.digits());
    }

    /// Whether a known number has the same value.
    pub(super) fn contains(&self, number: &WrittenNumber<'_>) -> bool {
        self.has_within(number.value, 0.0)
    }

    /// Whether it is a known number, perhaps rounded to the digits shown or scaled by the word
    /// after it. For example, 0.8404 supports `84%`.
    pub(super) fn supports(&self, number: &WrittenNumber<'_>) -> bool {
        let is_long_integer = number.precision == 1.0 && number.digits().len() > EXACT_DIGITS;
        if is_long_integer {
            return self.long_digits.contains(&number.digits());
        }
        let matches_at =
            |scale: f64| self.has_within(number.value * scale, number.precision * scale / 2.0);
        number.value.is_finite() && (matches_at(1.0) || matches_at(number.scale))
    }

    fn has_within(&self, value: f64, distance: f64) -> bool {
        let rounding_error = value.abs() * f64::EPSILON * 2.0;
        let distance = distance + rounding_error;
        let first_in_range = self
            .sorted
            .partition_point(|known| *known < value - distance);
        self.sorted
            .get(first_in_range)
            .is_some_and(|known| *known <= value + distance)
    }
}

/// Calls `visit` with each string and number in the value, and each key that starts like a number.
pub(super) fn visit_texts(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::Number(number) => visit(&number.to_string()),
        Value::String(text) => visit(text),
        Value::Array(items) => {
            for item in items {
                visit_texts(item, visit);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if key.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
                    visit(key);
                }
                visit_texts(field, visit);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_number_is_supported_rounded_or_as_a_percentage_and_in_no_other_way() {
        let results = json!({
            "waci": 163.59,
            "coverage": 0.8,
            "share": 0.8404,
            "loss": -12.5,
            "big": 1_234_567,
            "on": "2023-06-30",
            "id": 9_007_199_254_740_993_u64,
        });
        let known = KnownNumbers::of([&results]);
        let invented = |text| {
            find_numbers(text)
                .iter()
                .filter(|number| !known.supports(number))
                .map(|number| number.written)
                .collect::<Vec<_>>()
        };
        for supported in [
            "163.59, 163.6 or 164 t CO2e.",
            "80% of it, 84.0 percent, or .8",
            "-12.5, −$12.50",
            "1,234,567 or 1.2e6 m²",
            "In Q2 2023, to 2023-06-30",
            "1. First\n2. Then\n 3) Last\nAnd:\n1. Again",
            "About 1.2 million",
            "9007199254740993",
        ] {
            assert_eq!(invented(supported), [""; 0], "{supported}");
        }
        let unsupported = "163.5, 160, 80, 85%, 12.5, -164, 1,234,568, USD500, USD9, 1.3 million, \
                           9007199254740992, 1e999, ٤\n42. It is";
        let expected = [
            "163.5",
            "160",
            "80",
            "85",
            "12.5",
            "-164",
            "1,234,568",
            "500",
            "9",
            "1.3",
            "9007199254740992",
            "1e999",
            "٤",
            "42",
        ];
        assert_eq!(invented(unsupported), expected);
    }
}
