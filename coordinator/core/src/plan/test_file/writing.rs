//! Writes a test into a file of tests.
//!
//! Every string is written as JSON writes it, which YAML reads the same. A YAML library would leave
//! some unquoted, where neither a terminal's escapes nor Muster's stricter reader are safe.

use crate::plan::problem::{Diagnostic, KeyPath, Problem};
use crate::plan::yaml::{YamlFile, read_yaml};
use muster_base::to_json;
use serde_json::{Map, Value, json};

/// A list or a map that would make a line longer than this is written over several.
const MAX_LINE_CHARS: usize = 110;
const INDENT: usize = 2;

/// A file with this one test. `plan_files` are those of the plans that its plan runs.
pub fn new_test_file(name: &str, test: &Value, plan_files: &[String]) -> String {
    let mut text = String::new();
    if !plan_files.is_empty() {
        write_entry(&mut text, 0, "plans", &json!(plan_files));
    }
    text.push_str("tests:\n");
    write_entry(&mut text, INDENT, name, test);
    text
}

/// The `text` of a file of tests, with this test after its last. Nothing else in it changes.
pub fn with_test_added(
    file: &str,
    text: &str,
    name: &str,
    test: &Value,
) -> Result<String, Vec<Diagnostic>> {
    let text = text.trim_start_matches('\u{feff}');
    let (yaml, mut document) = YamlFile::read(file, text).map_err(|error| vec![*error])?;
    let tests_path = KeyPath::default().join("tests");
    let refusal = |path: &KeyPath, what: &str, help: &str| {
        yaml.locate_all(vec![Problem::new(path, what).on_key().help(help)])
    };
    let cannot_add = || {
        let what = "a test can be added only to a map of `tests` with each name on its own line";
        refusal(&tests_path, what, "print the test, and paste it in")
    };
    let Some(tests) = document.get_mut("tests") else {
        return Err(cannot_add());
    };
    if tests.is_null() {
        *tests = Map::new().into();
    }
    let tests = tests.as_object_mut().ok_or_else(cannot_add)?;
    let first_name = tests.keys().next().cloned();
    if tests.insert(name.to_owned(), test.clone()).is_some() {
        let what = "the file has a test of this name already";
        let help = "give the new one another, with `--name`";
        return Err(refusal(&tests_path.join(name), what, help));
    }

    let first_key = first_name.and_then(|first| yaml.start_of_key(&tests_path.join(first)));
    let indent = first_key.map_or(INDENT, |at| at - start_of_line(text, at));
    let mut entry = String::new();
    write_entry(&mut entry, indent, name, test);

    let (before, after) = text.split_at(end_of_tests(&yaml, text, &document));
    if !before.ends_with('\n') {
        entry.insert(0, '\n');
    }
    if text.contains("\r\n") {
        entry = entry.replace('\n', "\r\n");
    }
    let added = format!("{before}{entry}{after}");
    match read_yaml(file, &added) {
        Ok(read) if read == document => Ok(added),
        Err(errors) if added.len() > crate::plan::MAX_YAML_BYTES => Err(errors),
        _ => Err(cannot_add()),
    }
}

/// Where the last test ends: before the file's next key, and the comments that lead up to that.
fn end_of_tests(yaml: &YamlFile<'_>, text: &str, document: &Value) -> usize {
    let keys = document.as_object().into_iter().flat_map(Map::keys);
    let next_key = keys.skip_while(|key| *key != "tests").nth(1);
    let Some(at) = next_key.and_then(|key| yaml.start_of_key(&KeyPath::default().join(key))) else {
        return text.len();
    };
    let before = &text[..start_of_line(text, at)];
    let lines = before.split_inclusive('\n').rev();
    let leading_up = lines.take_while(|line| line.starts_with('#') || line.trim().is_empty());
    before.len() - leading_up.map(str::len).sum::<usize>()
}

fn start_of_line(text: &str, at: usize) -> usize {
    let before = &text.as_bytes()[..at];
    let newline = before.iter().rposition(|byte| *byte == b'\n');
    newline.map_or(0, |newline| newline + 1)
}

fn write_entry(text: &mut String, indent: usize, key: &str, value: &Value) {
    let head = format!("{:indent$}{}:", "", key_text(key));
    write_value(text, indent, &head, value);
}

/// `head` is a key with its colon, or a list's dash, with the `indent` before it.
fn write_value(text: &mut String, indent: usize, head: &str, value: &Value) {
    text.push_str(head);
    let line = on_one_line(value);
    let fits = head.len() + line.len() < MAX_LINE_CHARS;
    match value {
        Value::Object(fields) if !fits && !fields.is_empty() => {
            let mut fields = fields.iter();
            // In a list, a map's first key shares the line of the dash.
            if head.ends_with('-')
                && let Some((key, field)) = fields.next()
            {
                let head = format!(" {}:", key_text(key));
                write_value(text, indent + INDENT, &head, field);
            } else {
                text.push('\n');
            }
            for (key, field) in fields {
                write_entry(text, indent + INDENT, key, field);
            }
        }
        Value::Array(items) if !fits && !items.is_empty() => {
            text.push('\n');
            let indent = indent + INDENT;
            for item in items {
                write_value(text, indent, &format!("{:indent$}-", ""), item);
            }
        }
        _ => text.push_str(&format!(" {line}\n")),
    }
}

fn on_one_line(value: &Value) -> String {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let entry = |(key, field): (&String, &Value)| {
                format!("{}: {}", key_text(key), on_one_line(field))
            };
            let entries: Vec<_> = fields.iter().map(entry).collect();
            format!("{{ {} }}", entries.join(", "))
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(on_one_line).collect();
            format!("[{}]", items.join(", "))
        }
        Value::String(text) => quoted(text),
        scalar => scalar.to_string(),
    }
}

fn key_text(key: &str) -> String {
    let is_word = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let is_value = ["true", "false", "null"].contains(&key.to_lowercase().as_str());
    if is_word && !is_value {
        key.to_owned()
    } else {
        // The reader takes `${{` in a key for a slip, unless it is escaped.
        quoted(key).replace("${{", "\\u0024{{")
    }
}

/// JSON allows these characters as they are, but YAML does not.
fn quoted(text: &str) -> String {
    let mut quoted = to_json(&text);
    for character in ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'] {
        if quoted.contains(character) {
            quoted = quoted.replace(character, &format!("\\u{:04x}", u32::from(character)));
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_read_back_as_it_was_and_is_safe_to_print() {
        let texts = [
            "",
            "no",
            "null",
            "True",
            "inf",
            "007",
            "1e3",
            "<<",
            "- a: [b] # c",
            "// d",
            "*e &f !g",
            "${{ 1 }} \\${{",
            "line\r\n---\n\tnext ",
            "\u{0}\u{1b}[2J\u{7f}\u{85}\u{a0}\u{202e}\u{2028}\u{feff}\u{ffff}😀",
        ];
        let by_text: Map<_, _> = texts
            .iter()
            .map(|text| (text.to_string(), json!({*text: text})))
            .collect();
        let numbers = json!([0.1, 1e300, -5, u64::MAX, null, true, [], {}]);
        let test = json!({"input": [by_text, [texts, texts], numbers]});
        for name in texts {
            let text = new_test_file(name, &test, &[]);
            assert_eq!(muster_base::printable(&text), text);
            let read = read_yaml("t", &text).unwrap_or_else(|all| panic!("{}", all[0].rendered));
            assert_eq!(read, json!({"tests": {name: test}}), "{text}");
        }
    }

    #[test]
    fn a_test_is_added_after_the_last_and_nothing_else_changes() {
        let add = |text: &str| with_test_added("t", text, "new", &json!({"text": "b"}));
        for (before, added, after) in [
            ("tests:\n", "  new: { text: \"b\" }\n", ""),
            ("tests:\n a: 1 # é", "\n new: { text: \"b\" }\n", ""),
            ("tests:\r\n  a: 1\r\n", "  new: { text: \"b\" }\r\n", ""),
            (
                "# Top\ntests:\n    a:\n      text: |\n        # kept\n",
                "    new: { text: \"b\" }\n",
                "\n# For all\nagents: {}\n",
            ),
        ] {
            let text = add(&format!("{before}{after}")).unwrap();
            assert_eq!(text, format!("{before}{added}{after}"));
        }
        for (text, message) in [
            ("tests:\n  new: 1\n", "already"),
            ("{\"tests\": {\"a\": 1}}", "its own line"),
            ("name: plan\n", "its own line"),
        ] {
            assert!(add(text).unwrap_err()[0].message.contains(message));
        }
    }
}
