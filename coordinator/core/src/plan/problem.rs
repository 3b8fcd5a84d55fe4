//! What is wrong with a plan, where, and how to mend it.

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// A place in the document, as the keys and list positions that lead to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyPath(pub Vec<String>);

impl KeyPath {
    pub(super) fn join(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }

    /// The names of the steps that this is in, from the outside in, and the rest of the way.
    fn split(&self) -> (Vec<&str>, &[String]) {
        let (mut names, mut rest) = (Vec::new(), self.0.as_slice());
        while let [steps, name, inside @ ..] = rest
            && steps == "steps"
        {
            names.push(name.as_str());
            rest = inside;
        }
        (names, rest)
    }

    /// How a message names the part of the file that this is in.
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

    /// The innermost key, passing over positions in lists.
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

/// A fault in the document. It knows no lines, because a stored plan has none.
#[derive(Clone, Debug)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    pub(super) path: KeyPath,
    pub(super) focus: Focus,
}

impl Problem {
    pub(super) fn new(path: &KeyPath, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            help: None,
            path: path.clone(),
            focus: Focus::Value,
        }
    }

    /// A problem whose message begins with the part of the file that it is in.
    pub(super) fn about(path: &KeyPath, what: impl std::fmt::Display) -> Self {
        Self::new(path, format!("{} {what}", path.subject()))
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    pub(super) fn on_key(self) -> Self {
        Self {
            focus: Focus::Key,
            ..self
        }
    }

    pub(super) fn on_text(self, text: impl Into<String>) -> Self {
        Self {
            focus: Focus::Text(text.into()),
            ..self
        }
    }

    pub fn in_words(&self) -> String {
        self.help.as_ref().map_or_else(
            || self.message.clone(),
            |help| format!("{}; {help}", self.message),
        )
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
        let (line, column) = (
            text[..start].matches('\n').count() + 1,
            text[line_start..start].chars().count() + 1,
        );

        let label = if severity == Severity::Error {
            "error"
        } else {
            "warning"
        };
        let mut rendered = format!("{label}: {message}\n");
        // Generated files are often one enormous line, which would bury the message.
        if line_end - line_start > 400 || text.is_empty() {
            rendered += &format!("  at {file}:{line}:{column}\n");
        } else {
            let end = text.floor_char_boundary(span.end).clamp(start, line_end);
            let snippet = miette::Report::new(
                MietteDiagnostic::new("").with_label(LabeledSpan::underline(start..end)),
            )
            .with_source_code(NamedSource::new(file, text.to_owned()));
            let mut drawn = String::new();
            let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor())
                .with_context_lines(1);
            let _ = handler.render_report(&mut drawn, snippet.as_ref());
            rendered.extend(
                drawn
                    .split_inclusive('\n')
                    .skip_while(|line| !line.contains('╭')),
            );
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
