//! Whether the numbers in a text come from somewhere.

use serde_json::Value;
use std::collections::HashSet;

/// Past this many digits a float no longer tells two numbers apart.
const EXACT_DIGITS: usize = 15;

const SCALES: [(&str, f64); 7] = [
    ("%", 0.01),
    ("percent", 0.01),
    ("per cent", 0.01),
    ("thousand", 1e3),
    ("million", 1e6),
    ("billion", 1e9),
    ("trillion", 1e12),
];

/// A number, as a text writes it.
#[derive(Debug)]
pub struct Figure<'a> {
    pub written: &'a str,
    /// NaN for digits that are not ASCII, which match nothing.
    pub value: f64,
    /// What one in its last place is worth.
    unit: f64,
    /// What the word after it may multiply it by, as `%` and `million` do.
    scale: f64,
}

/// The length of the number that starts `text`: digits in groups of three or not, a fraction, and an exponent.
fn length_of(text: &str) -> usize {
    let digits = |from: usize| {
        text.get(from..).map_or(0, |rest| {
            rest.bytes().take_while(u8::is_ascii_digit).count()
        })
    };
    let mut end = digits(0);
    let may_be_grouped = (1..=3).contains(&end);
    while may_be_grouped && text[end..].starts_with(',') && digits(end + 1) == 3 {
        end += 4;
    }
    for marks in [&["."][..], &["e", "E", "e-", "E-", "e+", "E+"]] {
        let more = marks
            .iter()
            .filter(|mark| text[end..].starts_with(**mark))
            .find_map(|mark| {
                Some(digits(end + mark.len()))
                    .filter(|count| *count > 0 && (*mark == "." || *count <= 3))
                    .map(|count| mark.len() + count)
            });
        end += more.unwrap_or(0);
    }
    end
}

/// The digit of a name such as CO2 or Q3 is no number, and nor are those that count a list's items off.
pub fn figures(text: &str) -> Vec<Figure<'_>> {
    let (mut found, mut at, mut item) = (Vec::new(), 0, 1.0);
    while let Some(first) = text[at..].chars().next() {
        let (before, rest) = (&text[..at], &text[at..]);
        let follows_a_word = before.ends_with(char::is_alphanumeric);
        let length = if first == '.' && follows_a_word {
            0
        } else if "0123456789.".contains(first) {
            length_of(rest)
        } else {
            0
        };
        if length == 0 {
            let is_foreign = first.is_numeric() && !"²³¹⁰⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉".contains(first);
            let written = &rest[..first.len_utf8()];
            found.extend(is_foreign.then_some(Figure {
                written,
                value: f64::NAN,
                unit: 0.0,
                scale: 1.0,
            }));
            at += written.len();
            continue;
        }
        let (plain, after) = (
            rest[..length].replace(',', "").to_lowercase(),
            &rest[length..],
        );
        let (digits, exponent) = plain.split_once('e').unwrap_or((&plain, "0"));
        let places = digits
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len() as i32);
        let value: f64 = plain.parse().unwrap_or(f64::NAN);
        let stem = before
            .trim_end_matches(['$', '€', '£', '¥'])
            .strip_suffix(['-', '−'])
            .filter(|stem| !stem.ends_with(char::is_alphanumeric));
        let starts_a_line = before.is_empty() || before.trim_end_matches(' ').ends_with('\n');
        let capitals = before
            .bytes()
            .rev()
            .take_while(u8::is_ascii_uppercase)
            .count();
        if starts_a_line
            && [1.0, item].contains(&value)
            && (after.starts_with(". ") || after.starts_with(") "))
        {
            item = value + 1.0;
        } else if !((1..=2).contains(&capitals) && length == 1) {
            found.push(Figure {
                written: &text[stem.map_or(at, str::len)..at + length],
                value: if stem.is_some() { -value } else { value },
                unit: 10f64.powi(exponent.parse().unwrap_or(0) - places),
                scale: SCALES
                    .iter()
                    .find(|(word, _)| after.trim_start().starts_with(word))
                    .map_or(1.0, |(_, scale)| *scale),
            });
        }
        at += length;
    }
    found
}

fn digits_of(written: &str) -> String {
    written.replace(|c: char| !c.is_ascii_digit(), "")
}

/// Every number in some values, those in their strings and keys included.
pub struct Sources {
    sorted: Vec<f64>,
    long: HashSet<String>,
}

impl Sources {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut all = Self {
            sorted: Vec::new(),
            long: HashSet::new(),
        };
        values
            .into_iter()
            .for_each(|value| each_text(value, &mut |text| all.add(text)));
        all.sorted.sort_by(f64::total_cmp);
        all
    }

    fn add(&mut self, text: &str) {
        for figure in figures(text)
            .into_iter()
            .filter(|figure| figure.value.is_finite())
        {
            self.sorted.push(figure.value);
            self.long.extend(
                Some(digits_of(figure.written)).filter(|digits| digits.len() > EXACT_DIGITS),
            );
        }
    }

    pub(crate) fn forget(&mut self, figure: &Figure<'_>) {
        self.sorted.retain(|known| *known != figure.value);
        self.long.remove(&digits_of(figure.written));
    }

    fn has_within(&self, value: f64, distance: f64) -> bool {
        let distance = distance + value.abs() * f64::EPSILON * 2.0;
        self.sorted
            .get(
                self.sorted
                    .partition_point(|known| *known < value - distance),
            )
            .is_some_and(|known| *known <= value + distance)
    }

    pub(crate) fn has_exactly(&self, figure: &Figure<'_>) -> bool {
        self.has_within(figure.value, 0.0)
    }

    /// Whether it is one of these, rounded to the digits shown or written as a percentage.
    pub(crate) fn bears_out(
        &self,
        Figure {
            written,
            value,
            unit,
            scale,
        }: &Figure<'_>,
    ) -> bool {
        if *unit == 1.0 && digits_of(written).len() > EXACT_DIGITS {
            return self.long.contains(&digits_of(written));
        }
        value.is_finite()
            && [1.0, *scale]
                .iter()
                .any(|scale| self.has_within(value * scale, unit * scale / 2.0))
    }
}

/// Each string and number of a value, and each key that is a number, as text.
pub(crate) fn each_text(value: &Value, take: &mut impl FnMut(&str)) {
    match value {
        Value::Number(number) => take(&number.to_string()),
        Value::String(text) => take(text),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, take)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            Some(key)
                .filter(|key| key.starts_with(|c: char| c.is_ascii_digit() || c == '-'))
                .into_iter()
                .for_each(|key| take(key));
            each_text(field, take);
        }),
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_number_is_borne_out_rounded_or_as_a_percentage_and_in_no_other_way() {
        let known = json!({"waci": 163.59, "coverage": 0.8, "share": 0.8404, "loss": -12.5, "big": 1_234_567, "on": "2023-06-30", "id": 9_007_199_254_740_993_u64});
        let sources = Sources::of([&known]);
        let invented = |text| {
            figures(text)
                .iter()
                .filter(|one| !sources.bears_out(one))
                .map(|one| one.written)
                .collect::<Vec<_>>()
        };
        for sound in [
            "163.59, 163.6 or 164 t CO2e.",
            "80% of it, 84.0 percent, or .8",
            "-12.5, −$12.50",
            "1,234,567 or 1.2e6 m²",
            "In Q2 2023, to 2023-06-30",
            "1. First\n2. Then\n 3) Last\nAnd:\n1. Again",
            "About 1.2 million",
            "9007199254740993",
        ] {
            assert_eq!(invented(sound), [""; 0], "{sound}");
        }
        let wrong = "163.5, 160, 80, 85%, 12.5, -164, 1,234,568, USD500, USD9, 1.3 million, 9007199254740992, 1e999, ٤\n42. It is";
        let named = [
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
        assert_eq!(invented(wrong), named);
    }
}
