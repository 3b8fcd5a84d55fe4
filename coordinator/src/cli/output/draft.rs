//! Prints a task's draft on stderr as it arrives.
//!
//! A draft's text usually stops in the middle of a line. So whoever else writes to the terminal
//! must call [`DraftPrinter::end_line`] first, and should hold back while
//! [`DraftPrinter::is_printing`]. Printed text cannot be taken back, so a line says when it no
//! longer stands.

use super::{Printer, files, one_line};
use a2a_types::Part;
use muster_base::clip;
use muster_core::drafts::DraftChange;

const MAX_NOTE_CHARS: usize = 300;

/// Dropping it ends the line.
pub(crate) struct DraftPrinter {
    out: Printer,
    /// The text that has been printed, and still stands.
    text: String,
    /// The labels of the files that have been named, and still stand.
    files: Vec<String>,
    is_mid_line: bool,
}

impl DraftPrinter {
    pub(crate) fn new(out: Printer) -> Self {
        Self {
            out,
            text: String::new(),
            files: Vec::new(),
            is_mid_line: false,
        }
    }

    /// Whether text has been printed, and more of it may follow.
    pub(crate) fn is_printing(&self) -> bool {
        !self.text.is_empty()
    }

    pub(crate) fn apply(&mut self, change: &DraftChange) {
        match change {
            DraftChange::Append(parts) => parts.iter().for_each(|part| self.append(part)),
            DraftChange::Replace(parts) => self.replace(parts),
            // A note would split the text.
            DraftChange::Note(_) if self.is_printing() => {}
            DraftChange::Note(note) => {
                self.print_line(&format!("  {}", clip(note, MAX_NOTE_CHARS)));
            }
        }
    }

    /// Ends the line, and returns the text that has been printed and still stands.
    pub(crate) fn into_text(mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub(crate) fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            self.out.note("");
        }
    }

    fn append(&mut self, part: &Part) {
        if let Some(text) = plain_text(part) {
            self.print_text(text);
        } else if let Some(label) = file_label(part) {
            self.name_file(label);
        }
    }

    /// Prints only what is new, if `parts` go on from what has been printed.
    fn replace(&mut self, parts: &[Part]) {
        let text: String = parts.iter().filter_map(plain_text).collect();
        let files: Vec<_> = parts.iter().filter_map(file_label).collect();
        if !text.starts_with(&self.text) || !files.starts_with(&self.files) {
            self.print_line(if text.is_empty() && files.is_empty() {
                "[The draft above is withdrawn.]"
            } else {
                "[The draft above is withdrawn. This takes its place:]"
            });
            self.text.clear();
            self.files.clear();
        }
        self.print_text(&text[self.text.len()..]);
        for label in files.into_iter().skip(self.files.len()) {
            self.name_file(label);
        }
    }

    fn print_text(&mut self, text: &str) {
        self.text.push_str(text);
        // The two halves of a CRLF may come in different chunks.
        let shown = text.strip_suffix('\r').unwrap_or(text);
        if !shown.is_empty() {
            self.out.note_fragment(shown);
            self.is_mid_line = !shown.ends_with('\n');
        }
    }

    fn name_file(&mut self, label: String) {
        self.print_line(&format!("[File: {label}]"));
        self.files.push(label);
    }

    fn print_line(&mut self, line: &str) {
        self.end_line();
        self.out.note(one_line(line));
    }
}

impl Drop for DraftPrinter {
    fn drop(&mut self) {
        self.end_line();
    }
}

/// Whether the change brings text, as opposed to only files, a note or nothing.
pub(super) fn has_text(change: &DraftChange) -> bool {
    match change {
        DraftChange::Append(parts) | DraftChange::Replace(parts) => {
            let mut texts = parts.iter().filter_map(plain_text);
            texts.any(|text| !text.is_empty())
        }
        DraftChange::Note(_) => false,
    }
}

fn plain_text(part: &Part) -> Option<&str> {
    part.as_text().filter(|_| !files::is_file(part))
}

fn file_label(part: &Part) -> Option<String> {
    files::is_file(part).then(|| files::label(part))
}
