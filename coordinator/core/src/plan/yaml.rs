//! Reads YAML 1.2, and so JSON too, into a value. It records where each key and value is, so that a
//! problem can later be shown at its line.
//!
//! It also refuses text that is valid YAML but surely not what was meant, such as a `//` comment or
//! a number that would be rounded.

use super::problem::{Diagnostic, Focus, KeyPath, Problem};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use std::collections::HashMap;
use std::ops::Range;

pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 48;
/// How many values aliases may add to a file.
const MAX_ALIASED_VALUES: usize = 100_000;
const MAX_DIAGNOSTICS: usize = 20;

/// The help for an expression that YAML has taken apart.
pub(super) const QUOTE_HELP: &str = "put the whole value in quotes, as in \"${{ a ? b : c }}\": \
    YAML gives `: `, ` #`, `{ }` and `[ ]` meanings of its own";

/// A file that has been read, and the bytes that each of its keys and values spans.
pub(super) struct YamlFile<'a> {
    /// What messages call the file.
    name: &'a str,
    text: &'a str,
    key_spans: HashMap<KeyPath, Range<usize>>,
    value_spans: HashMap<KeyPath, Range<usize>>,
}

/// Reads any file in YAML or JSON, by the same rules as a plan. `file` is its name for messages.
pub fn read_yaml(file: &str, text: &str) -> Result<Value, Vec<Diagnostic>> {
    match YamlFile::read(file, text) {
        Ok((_, value)) => Ok(value),
        Err(error) => Err(vec![*error]),
    }
}

/// The offset and the text of the first unquoted number with a zero in front, which YAML would drop.
pub(crate) fn first_padded_number(text: &str) -> Option<(usize, String)> {
    let mut events = Parser::new_from_str(text).map_while(Result::ok);
    events.find_map(|(event, span)| {
        let scalar = plain_scalar(&event)?;
        let is_padded = scalar.len() > 1
            && scalar.starts_with('0')
            && scalar.bytes().all(|byte| byte.is_ascii_digit());
        is_padded.then(|| {
            (
                span.byte_range().unwrap_or_default().start,
                scalar.to_owned(),
            )
        })
    })
}

/// What the parser will read next, in one of the lists or maps that it is inside.
enum ParserPosition {
    /// In a list, before the item at this position.
    ListItem(usize),
    /// In a map, before a key.
    MapKey,
    /// In a map, before the value of this key.
    MapValue(String),
}

impl<'a> YamlFile<'a> {
    pub(super) fn read(name: &'a str, text: &'a str) -> Result<(Self, Value), Box<Diagnostic>> {
        let text = text.trim_start_matches('\u{feff}');
        let mut yaml = Self {
            name,
            text,
            key_spans: HashMap::new(),
            value_spans: HashMap::new(),
        };
        if text.len() > MAX_FILE_BYTES {
            let message = "the file is larger than the limit of 1 MiB";
            return Err(yaml.error(0..0, message, "pass large data as input"));
        }
        // YAML would read the comment as part of the next key, and a schema would then check
        // nothing.
        if let Some(at) = slash_comment(text) {
            let message = "this is a comment, which JSON does not allow";
            let help = "remove it, or start it with `#`, as in YAML";
            return Err(yaml.error(at..at + 2, message, help));
        }
        // This check comes before the parser's own error, because its message is more useful.
        yaml.check_numbers_are_exact()?;
        let mut value = serde_saphyr::from_str_with_options(text, parser_options())
            .map_err(|error| yaml.explain(error.without_snippet()))?;
        yaml.check_and_record_spans()?;
        super::json::normalise(&mut value);
        Ok((yaml, value))
    }

    fn error(&self, span: Range<usize>, message: &str, help: &str) -> Box<Diagnostic> {
        let problem = Problem::new(&KeyPath::default(), message).help(help);
        Box::new(Diagnostic::new(problem, self.name, self.text, span))
    }

    /// Turns the parser's error into a diagnostic with a hint at the likely cause.
    fn explain(&self, error: &serde_saphyr::Error) -> Box<Diagnostic> {
        let at = self.byte_offset_of(error);
        // A non-breaking space looks like a space, and the parser fails only further on.
        const COLON_AND_NBSP: &str = ":\u{a0}";
        if let Some(colon) = self.text.find(COLON_AND_NBSP).filter(|colon| *colon <= at) {
            let message = "this is not valid YAML: a non-breaking space follows a key";
            let space = colon + 1..colon + COLON_AND_NBSP.len();
            return self.error(space, message, "type a plain space in its place");
        }
        let span = at..at + 1;
        let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let cause = rendered.split(" at line ").next().unwrap_or(&rendered);
        let is_over_a_limit = error.budget_breach().is_some()
            || cause.contains("too large")
            || cause.contains("limit exceeded");
        if is_over_a_limit {
            let message = "the file is too deep, or too large once its aliases are expanded";
            let help = format!(
                "a file may nest {MAX_DEPTH} levels deep, and its aliases may add \
                 {MAX_ALIASED_VALUES} values"
            );
            return self.error(span, message, &help);
        }
        if cause.contains("duplicate") {
            return self.error(span, cause, "keep one of the two");
        }
        let help = if self.line_at(at).contains("${{") {
            QUOTE_HELP
        } else {
            "check the indentation (spaces, not tabs), quotes and brackets"
        };
        self.error(span, &format!("this is not valid YAML: {cause}"), help)
    }

    /// The parser gives the location of an error in characters.
    fn byte_offset_of(&self, error: &serde_saphyr::Error) -> usize {
        let chars = error
            .location()
            .map_or(0, |location| location.span().offset());
        self.text
            .char_indices()
            .nth(chars as usize)
            .map_or(self.text.len(), |(at, _)| at)
    }

    fn line_at(&self, at: usize) -> &str {
        let start = self.text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        self.text[start..].lines().next().unwrap_or("")
    }

    fn check_numbers_are_exact(&self) -> Result<(), Box<Diagnostic>> {
        for (event, span) in Parser::new_from_str(self.text).map_while(Result::ok) {
            if plain_scalar(&event).is_some_and(is_too_large) {
                let span = span.byte_range().unwrap_or_default();
                let message = "this number is too large to be read exactly";
                return Err(self.error(span, message, "put it in quotes, as a string"));
            }
        }
        Ok(())
    }

    /// Records where each key and value is, and refuses what YAML would silently misread.
    fn check_and_record_spans(&mut self) -> Result<(), Box<Diagnostic>> {
        let mut stack = Vec::new();
        // Whether the whole file is in braces or brackets.
        let mut is_like_json = false;
        for (event, span) in Parser::new_from_str(self.text).map_while(Result::ok) {
            let span = span.byte_range().unwrap_or_default();
            if let Some(tag) = event.tag() {
                let message = format!("the tag `{}` is not allowed", tag.original());
                let help = "remove it; quote a value to make it a string";
                return Err(self.error(span, &message, help));
            }
            if event.is_node() {
                is_like_json |= stack.is_empty() && self.text[span.start..].starts_with(['{', '[']);
                let is_key = matches!(stack.last(), Some(ParserPosition::MapKey));
                let unquoted = plain_scalar(&event);
                // Elsewhere in YAML, `a // b` is ordinary text.
                if let Some(text) = unquoted
                    && (is_like_json || is_key && text.starts_with('/'))
                {
                    self.check_has_no_comment(text, &span)?;
                }
                if is_key {
                    let key = event.scalar().map_or("", |(text, _)| text);
                    self.check_key(&span)?;
                    stack.pop();
                    stack.push(ParserPosition::MapValue(key.to_owned()));
                    self.key_spans.insert(path_of(&stack), span);
                    continue;
                }
                if unquoted.is_some() {
                    self.check_value_is_not_cut(span.end)?;
                }
                self.value_spans.insert(path_of(&stack), span);
            }
            match event {
                Event::MappingStart { .. } => stack.push(ParserPosition::MapKey),
                Event::SequenceStart { .. } => stack.push(ParserPosition::ListItem(0)),
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                    stack.pop();
                    advance(&mut stack);
                }
                _ if event.is_node() => advance(&mut stack),
                _ => {}
            }
        }
        Ok(())
    }

    fn check_has_no_comment(
        &self,
        unquoted: &str,
        span: &Range<usize>,
    ) -> Result<(), Box<Diagnostic>> {
        if unquoted
            .split_whitespace()
            .any(|word| slash_comment(word).is_some())
        {
            let message = "YAML reads this as text, and not as a comment";
            let help = "start a comment with `#`, or put the text in quotes";
            return Err(self.error(span.clone(), message, help));
        }
        Ok(())
    }

    /// YAML reads an unquoted `${{ a ? b : c }}` as the key `${{ a ? b` and the value `c }}`.
    /// A key that is to hold those characters has its `$` written as an escape.
    fn check_key(&self, span: &Range<usize>) -> Result<(), Box<Diagnostic>> {
        if self.text[span.clone()].contains("${{") {
            let message = "YAML reads this as a key, and keys cannot hold expressions";
            return Err(self.error(span.clone(), message, QUOTE_HELP));
        }
        Ok(())
    }

    /// YAML reads an unquoted `Invoice #${{ id }}` as the word `Invoice` and a comment. `end` is
    /// where the value ends.
    fn check_value_is_not_cut(&self, end: usize) -> Result<(), Box<Diagnostic>> {
        let rest = self.text[end..].trim_start_matches([' ', '\t']);
        let Some(comment) = rest
            .strip_prefix('#')
            .and_then(|comment| comment.lines().next())
        else {
            return Ok(());
        };
        // A real comment may mention an expression, as in `# was ${{ 2 }}`.
        let touches_hash = !comment.starts_with([' ', '\t']);
        let is_part_of_value =
            touches_hash && comment.contains("${{") || comment.trim_start().starts_with("${{");
        if is_part_of_value {
            let at = self.text.len() - rest.len();
            let message =
                "YAML reads everything from this `#` as a comment, which cuts the value short";
            return Err(self.error(at..at + 1 + comment.len(), message, QUOTE_HELP));
        }
        Ok(())
    }

    /// The offset of a key in the text, which is counted after any byte order mark.
    pub(super) fn start_of_key(&self, path: &KeyPath) -> Option<usize> {
        Some(self.key_spans.get(path)?.start)
    }

    /// Turns the first few problems into diagnostics, in the order of their lines.
    pub(super) fn locate_all(&self, mut problems: Vec<Problem>) -> Vec<Diagnostic> {
        // Warnings must not crowd an error out.
        problems.sort_by_key(|problem| problem.severity == super::Severity::Warning);
        let mut diagnostics: Vec<_> = problems
            .into_iter()
            .take(MAX_DIAGNOSTICS)
            .map(|problem| self.locate(problem))
            .collect();
        diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        diagnostics
    }

    fn locate(&self, problem: Problem) -> Diagnostic {
        let mut span = self.span_of(&problem);
        if let Focus::Text(text) = &problem.focus
            && let Some(value) = self.text.get(span.clone())
            && let Some(offset) = value.find(text.as_str())
        {
            let start = span.start + offset;
            span = start..start + text.len();
        }
        Diagnostic::new(problem, self.name, self.text, span)
    }

    /// The span of the problem's key or value. If that is not in this file, as with a key that is
    /// missing or in a schema file, it is the span of the nearest value around it.
    fn span_of(&self, problem: &Problem) -> Range<usize> {
        let mut path = problem.path.clone();
        if matches!(problem.focus, Focus::Key)
            && let Some(key) = self.key_spans.get(&path)
        {
            return key.clone();
        }
        loop {
            let value = self.value_spans.get(&path);
            let visible_value = value.filter(|span| !span.is_empty());
            if let Some(span) = visible_value.or(self.key_spans.get(&path)).or(value) {
                return span.clone();
            }
            if path.0.pop().is_none() {
                return 0..0;
            }
        }
    }
}

fn parser_options() -> serde_saphyr::Options {
    let mut options = serde_saphyr::Options::default();
    options.strict_booleans = true;
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
    if let Some(budget) = &mut options.budget {
        budget.max_total_scalar_bytes = 8 * MAX_FILE_BYTES;
        budget.max_depth = MAX_DEPTH;
    }
    options
}

/// The text of a scalar that has no quotes and is not a block.
fn plain_scalar<'e>(event: &'e Event<'_>) -> Option<&'e str> {
    match event.scalar()? {
        (text, ScalarStyle::Plain { .. }) => Some(text),
        _ => None,
    }
}

/// Whether a plain scalar is a number that would be rounded, or an integer of more than 64 bits.
fn is_too_large(scalar: &str) -> bool {
    let digits = scalar.trim_start_matches(['+', '-']);
    let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_integer {
        scalar.parse::<i64>().is_err() && scalar.parse::<u64>().is_err()
    } else {
        !scalar.contains(['e', 'E']) && a2a_types::unreadable::is_inexact(scalar)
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

fn path_of(stack: &[ParserPosition]) -> KeyPath {
    let segment = |level: &ParserPosition| match level {
        ParserPosition::ListItem(index) => index.to_string(),
        ParserPosition::MapValue(key) => key.clone(),
        ParserPosition::MapKey => String::new(),
    };
    KeyPath(stack.iter().map(segment).collect())
}

/// Moves past a value that has been read, to the next item or key of the innermost collection.
fn advance(stack: &mut [ParserPosition]) {
    match stack.last_mut() {
        Some(ParserPosition::ListItem(index)) => *index += 1,
        Some(entry) => *entry = ParserPosition::MapKey,
        None => {}
    }
}
