//! Reads YAML 1.2, and so JSON, into a value and the place of everything in it.

use super::problem::{Diagnostic, Focus, KeyPath, Problem};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use std::collections::HashMap;
use std::ops::Range;

pub(super) const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 48;
/// How much aliases may add to a file, in values.
const MAX_ALIASED: usize = 100_000;

pub(super) const QUOTE_HELP: &str = "put the whole value in quotes, as in \"${{ a ? b : c }}\": YAML gives `: `, ` #`, `{ }` and `[ ]` meanings of its own";

pub(super) struct YamlFile<'a> {
    file: &'a str,
    text: &'a str,
    keys: HashMap<KeyPath, Range<usize>>,
    values: HashMap<KeyPath, Range<usize>>,
}

/// Any file in YAML or JSON, by the same rules as a plan.
pub fn read_yaml(file: &str, text: &str) -> Result<Value, Vec<Diagnostic>> {
    YamlFile::read(file, text)
        .map(|(_, value)| value)
        .map_err(|error| vec![*error])
}

/// What comes next in the collection that is being read.
enum OpenCollection {
    List(usize),
    Key,
    ValueOf(String),
}

impl<'a> YamlFile<'a> {
    pub(super) fn read(file: &'a str, text: &'a str) -> Result<(Self, Value), Box<Diagnostic>> {
        let text = text.trim_start_matches('\u{feff}');
        let mut yaml = Self {
            file,
            text,
            keys: HashMap::new(),
            values: HashMap::new(),
        };
        if text.len() > MAX_FILE_BYTES {
            return Err(yaml.error(
                0..0,
                "the file is larger than the limit of 1 MiB",
                "pass large data as input",
            ));
        }
        // YAML would read it as part of the next key, and a schema would then check nothing.
        if let Some(at) = slash_comment(text) {
            let message = "this is a comment, which JSON does not allow";
            return Err(yaml.error(
                at..at + 2,
                message,
                "remove it, or start it with `#`, as in YAML",
            ));
        }
        let mut options = serde_saphyr::Options::default();
        options.strict_booleans = true;
        options.with_snippet = false;
        options.alias_limits.max_total_replayed_events = MAX_ALIASED;
        if let Some(budget) = &mut options.budget {
            budget.max_total_scalar_bytes = 8 * MAX_FILE_BYTES;
            budget.max_depth = MAX_DEPTH;
        }
        let read = serde_saphyr::from_str_with_options(text, options);
        yaml.refuse_inexact_numbers()?;
        let mut value = read.map_err(|error| yaml.explain(error.without_snippet()))?;
        yaml.record_spans()?;
        super::json::normalise(&mut value);
        Ok((yaml, value))
    }

    fn error(&self, span: Range<usize>, message: &str, help: &str) -> Box<Diagnostic> {
        Box::new(Diagnostic::new(
            Problem::new(&KeyPath::default(), message).help(help),
            self.file,
            self.text,
            span,
        ))
    }

    fn explain(&self, error: &serde_saphyr::Error) -> Box<Diagnostic> {
        let chars = error
            .location()
            .map_or(0, |location| location.span().offset()) as usize;
        let at = self
            .text
            .char_indices()
            .nth(chars)
            .map_or(self.text.len(), |(at, _)| at);
        // It looks like a space, and the parser stumbles only further on.
        if let Some(colon) = self.text.find(":\u{a0}").filter(|colon| *colon <= at) {
            let message = "this is not valid YAML: a non-breaking space follows a key";
            return self.error(
                colon + 1..colon + 3,
                message,
                "type a plain space in its place",
            );
        }
        let line = self.text[self.text[..at].rfind('\n').map_or(0, |end| end + 1)..]
            .lines()
            .next()
            .unwrap_or("");
        let full = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let cause = full.split(" at line ").next().unwrap_or(&full);
        let (message, help) = if error.budget_breach().is_some()
            || cause.contains("too large")
            || cause.contains("limit exceeded")
        {
            let limits = format!(
                "a file may nest {MAX_DEPTH} levels deep, and its aliases may add {MAX_ALIASED} values"
            );
            (
                "the file is too deep, or too large once its aliases are expanded".to_owned(),
                limits,
            )
        } else if cause.contains("duplicate") {
            (cause.to_owned(), "keep one of the two".to_owned())
        } else if line.contains("${{") {
            (
                format!("this is not valid YAML: {cause}"),
                QUOTE_HELP.to_owned(),
            )
        } else {
            (
                format!("this is not valid YAML: {cause}"),
                "check the indentation (spaces, not tabs), quotes and brackets".into(),
            )
        };
        self.error(at..at + 1, &message, &help)
    }

    fn refuse_inexact_numbers(&self) -> Result<(), Box<Diagnostic>> {
        for (event, span) in Parser::new_from_str(self.text).map_while(Result::ok) {
            if let Some((text, ScalarStyle::Plain { .. })) = event.scalar()
                && is_too_large(text)
            {
                let message = "this number is too large to be read exactly";
                return Err(self.error(
                    span.byte_range().unwrap_or_default(),
                    message,
                    "put it in quotes, as a string",
                ));
            }
        }
        Ok(())
    }

    /// Notes where each key and value is, and refuses what YAML would read without a word and wrongly.
    fn record_spans(&mut self) -> Result<(), Box<Diagnostic>> {
        let (mut open, mut is_like_json) = (Vec::<OpenCollection>::new(), false);
        for (event, span) in Parser::new_from_str(self.text).map_while(Result::ok) {
            let span = span.byte_range().unwrap_or_default();
            if let Some(tag) = event.tag() {
                let message = format!("the tag `{}` is not allowed", tag.original());
                return Err(self.error(
                    span,
                    &message,
                    "remove it; quote a value to make it a string",
                ));
            }
            if event.is_node() {
                let scalar = event.scalar();
                is_like_json |= open.is_empty() && self.text[span.start..].starts_with(['{', '[']);
                if let Some((text, ScalarStyle::Plain { .. })) = scalar
                    && (is_like_json
                        || matches!(open.last(), Some(OpenCollection::Key))
                            && text.starts_with('/'))
                    && text
                        .split_whitespace()
                        .any(|word| slash_comment(word).is_some())
                {
                    let message = "YAML reads this as text, and not as a comment";
                    return Err(self.error(
                        span,
                        message,
                        "start a comment with `#`, or put the text in quotes",
                    ));
                }
                if let Some(next @ OpenCollection::Key) = open.last_mut() {
                    let key = scalar.map_or("", |(text, _)| text);
                    if key.contains("${{") {
                        let message = "YAML reads this as a key, and keys cannot hold expressions";
                        return Err(self.error(span, message, QUOTE_HELP));
                    }
                    *next = OpenCollection::ValueOf(key.to_owned());
                    self.keys.insert(path_of(&open), span);
                    continue;
                }
                if matches!(scalar, Some((_, ScalarStyle::Plain { .. }))) {
                    self.refuse_cut_value(span.end)?;
                }
                self.values.insert(path_of(&open), span);
            }
            match event {
                Event::MappingStart { .. } => open.push(OpenCollection::Key),
                Event::SequenceStart { .. } => open.push(OpenCollection::List(0)),
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                    open.pop();
                    advance(&mut open);
                }
                _ if event.is_node() => advance(&mut open),
                _ => {}
            }
        }
        Ok(())
    }

    /// `Invoice #${{ id }}` is the word `Invoice` and a comment.
    fn refuse_cut_value(&self, end: usize) -> Result<(), Box<Diagnostic>> {
        let rest = self.text[end..].trim_start_matches([' ', '\t']);
        let Some(comment) = rest
            .strip_prefix('#')
            .and_then(|comment| comment.lines().next())
        else {
            return Ok(());
        };
        let glued = !comment.starts_with([' ', '\t']) && comment.contains("${{");
        if glued || comment.trim_start().starts_with("${{") {
            let at = self.text.len() - rest.len();
            let message =
                "YAML reads everything from this `#` as a comment, which cuts the value short";
            return Err(self.error(at..at + 1 + comment.len(), message, QUOTE_HELP));
        }
        Ok(())
    }

    /// The first problems, in the order of their lines.
    pub(super) fn locate_all(&self, problems: Vec<Problem>) -> Vec<Diagnostic> {
        let mut diagnostics: Vec<_> = problems
            .into_iter()
            .take(20)
            .map(|problem| self.locate(problem))
            .collect();
        diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        diagnostics
    }

    /// Places a problem at its value, or at the nearest thing around it that was written in this file.
    fn locate(&self, problem: Problem) -> Diagnostic {
        let mut path = problem.path.clone();
        let mut on_key = matches!(problem.focus, Focus::Key);
        let mut span = loop {
            let (value, key) = (self.values.get(&path), self.keys.get(&path));
            match if on_key {
                key.or(value)
            } else {
                value.filter(|span| !span.is_empty()).or(key).or(value)
            } {
                Some(span) => break span.clone(),
                None if path.0.pop().is_none() => break 0..0,
                None => on_key = false,
            }
        };
        if let Focus::Text(text) = &problem.focus
            && let Some(at) = self
                .text
                .get(span.clone())
                .and_then(|value| value.find(text.as_str()))
        {
            span = span.start + at..span.start + at + text.len();
        }
        Diagnostic::new(problem, self.file, self.text, span)
    }
}

/// Whether a plain scalar is a number that would be rounded, or an integer that YAML's reader does not take.
fn is_too_large(scalar: &str) -> bool {
    let digits = scalar.trim_start_matches(['+', '-']);
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    match is_integer {
        true => scalar.parse::<i64>().is_err() && scalar.parse::<u64>().is_err(),
        false => !scalar.contains(['e', 'E']) && a2a_types::unreadable::is_inexact(scalar),
    }
}

/// Where a `//` or `/*` comment starts, if one is the first thing that keeps `text` from being
/// JSON. A `#` comment is valid YAML, so it does not count. Nor does a URL or `image/*`.
///
/// The reader asks this of the whole file. Something else may keep the file from being JSON first,
/// such as a trailing comma, so it also asks this of each unquoted word where a comment could be.
fn slash_comment(text: &str) -> Option<usize> {
    a2a_types::comment_in_json(text).filter(|at| text[*at..].starts_with('/'))
}

fn path_of(open: &[OpenCollection]) -> KeyPath {
    let segment = |level: &OpenCollection| match level {
        OpenCollection::List(index) => index.to_string(),
        OpenCollection::ValueOf(key) => key.clone(),
        OpenCollection::Key => String::new(),
    };
    KeyPath(open.iter().map(segment).collect())
}

fn advance(open: &mut [OpenCollection]) {
    match open.last_mut() {
        Some(OpenCollection::List(index)) => *index += 1,
        Some(entry) => *entry = OpenCollection::Key,
        None => {}
    }
}
