//! Errors and warnings about a plan.
//!
//! The compiler and the checks report a [`Problem`], which has a path in the document. If the plan
//! came from a file, each problem then becomes a [`Diagnostic`], which has a line and a column.

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A longer line is not shown. Generated files are often one enormous line, which would bury the
/// message.
const MAX_SNIPPET_LINE_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// A location in the document, as the keys and list positions that lead to it: for example `steps`,
/// `review`, `send`. The default is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyPath(pub Vec<String>);

impl KeyPath {
    pub(super) fn join(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }

    pub(super) fn segments(&self) -> &[String] {
        &self.0
    }

    /// Splits the path into the names of the steps that enclose it, outermost first, and the keys
    /// within the innermost step.
    fn split(&self) -> (Vec<&str>, &[String]) {
        let mut names = Vec::new();
        let mut rest = self.0.as_slice();
        while let [steps, name, inside @ ..] = rest
            && steps == "steps"
        {
            names.push(name.as_str());
            rest = inside;
        }
        (names, rest)
    }

    /// How a message names the part of the file that the path is in, such as "step `review`".
    pub(super) fn subject(&self) -> String {
        let (names, rest) = self.split();
        match rest {
            [key, ..] if !names.is_empty() && (key == "compensate" || key == "repeat") => {
                format!("the `{key}` of step `{}`", names.join("."))
            }
            _ if !names.is_empty() => format!("step `{}`", names.join(".")),
            [tests, name, ..] if tests == "tests" => format!("test `{name:.100}`"),
            [key, ..] => format!("`{key}`"),
            [] => "the file".to_owned(),
        }
    }

    /// The words that add the innermost key to a message. None are needed if it is the subject.
    pub(super) fn in_key(&self) -> String {
        let key = format!("`{}`", self.key());
        if self.subject() == key {
            String::new()
        } else {
            format!(" in {key}")
        }
    }

    /// The innermost key, ignoring positions in lists.
    pub(super) fn key(&self) -> &str {
        self.0
            .iter()
            .rfind(|key| key.parse::<usize>().is_err())
            .map_or("", String::as_str)
    }
}

/// Which part of a key and its value to point at.
#[derive(Clone, Debug)]
pub(super) enum Focus {
    Key,
    Value,
    /// This text within the value, if it can be found there.
    Text(String),
}

/// An error or a warning about a document. It has no line number, because a stored plan has no
/// lines.
#[derive(Clone, Debug)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    /// How to fix it.
    pub help: Option<String>,
    pub(super) path: KeyPath,
    pub(super) focus: Focus,
}

impl Problem {
    /// An error that points at the value at `path`.
    pub(super) fn new(path: &KeyPath, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            help: None,
            path: path.clone(),
            focus: Focus::Value,
        }
    }

    /// An error whose message starts with the subject of `path`. With `what` as "has nothing to
    /// do", it reads "step `a` has nothing to do".
    pub(super) fn about(path: &KeyPath, what: impl std::fmt::Display) -> Self {
        Self::new(path, format!("{} {what}", path.subject()))
    }

    /// An error from a parser, after the subject of `path` and a colon.
    pub(super) fn invalid_value(path: &KeyPath, why: impl std::fmt::Display) -> Self {
        Self::new(path, format!("{}: {why}", path.subject()))
    }

    pub(super) fn into_warning(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// Points at the key instead of its value.
    pub(super) fn on_key(self) -> Self {
        Self {
            focus: Focus::Key,
            ..self
        }
    }

    /// Points at this text within the value.
    pub(super) fn on_text(self, text: impl Into<String>) -> Self {
        Self {
            focus: Focus::Text(text.into()),
            ..self
        }
    }

    /// The message and the help, on one line.
    pub fn message_with_help(&self) -> String {
        match &self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message.clone(),
        }
    }

    /// Several problems as one text, for a reader who has no file to look at.
    pub(super) fn join_all(problems: &[Self]) -> String {
        let sentences: Vec<_> = problems.iter().map(Self::message_with_help).collect();
        sentences.join(". ")
    }
}

/// A problem, placed in the file that the user wrote.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// All of the above, with the lines around the place.
    pub rendered: String,
}

impl Diagnostic {
    /// Locates a problem at the bytes `span` of the file's `text`.
    pub(super) fn new(problem: Problem, file: &str, text: &str, span: Range<usize>) -> Self {
        let Problem {
            severity,
            message,
            help,
            ..
        } = problem;
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |end| end + 1);
        let line_end = text[start..]
            .find(['\r', '\n'])
            .map_or(text.len(), |length| start + length);
        let line = text[..start].matches('\n').count() + 1;
        let column = text[line_start..start].chars().count() + 1;

        let label = match severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        let mut rendered = format!("{label}: {message}\n");
        if line_end - line_start > MAX_SNIPPET_LINE_BYTES || text.is_empty() {
            rendered += &format!("  at {file}:{line}:{column}\n");
        } else {
            let end = text.floor_char_boundary(span.end).clamp(start, line_end);
            rendered += &draw_snippet(file, text, start..end);
        }
        if let Some(help) = &help {
            rendered += &format!("  help: {help}\n");
        }
        Self {
            severity,
            message,
            help,
            file: file.to_owned(),
            line,
            column,
            rendered,
        }
    }
}

/// Draws the lines around `span`, with the span underlined.
fn draw_snippet(file: &str, text: &str, span: Range<usize>) -> String {
    let diagnostic = MietteDiagnostic::new("").with_label(LabeledSpan::underline(span));
    let report =
        miette::Report::new(diagnostic).with_source_code(NamedSource::new(file, text.to_owned()));
    let handler =
        GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor()).with_context_lines(1);
    let mut drawn = String::new();
    let _ = handler.render_report(&mut drawn, report.as_ref());
    // Skip miette's heading, which is empty, up to the top of the frame.
    drawn
        .split_inclusive('\n')
        .skip_while(|line| !line.contains('╭'))
        .collect()
}
