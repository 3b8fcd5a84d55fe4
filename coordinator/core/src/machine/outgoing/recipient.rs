//! Fits a message to the agent that gets it, which may read only text, or only one text.

use crate::frameworks::is_internal_part;
use crate::plan::PublishedSchemas;
use a2a_types::{COORDINATION_URI, Content, Message, Part};

/// What an A2A agent's pin says of the messages that it can read.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    /// Its card declares Muster's extension, so the message may name that.
    pub declares_coordination: bool,
    /// The skill that is called takes no data parts, except those that `schemas` describes.
    pub takes_only_text: bool,
    /// Its framework drops every text part but the last.
    pub keeps_only_last_text: bool,
    pub schemas: &'a PublishedSchemas,
}

impl Recipient<'_> {
    /// `is_instructed` says that the step has `instruct`, whose text must reach the agent's model
    /// together with the input.
    pub(super) fn fit(&self, message: &mut Message, is_instructed: bool) {
        message.extensions.retain(|uri| uri != COORDINATION_URI);
        if self.declares_coordination {
            message.extensions.push(COORDINATION_URI.into());
        }
        for part in &mut message.parts {
            if self.takes_only_text && !self.schemas.describes(part) && !is_internal_part(part) {
                data_to_text(part);
            }
        }
        if message.parts.len() > 1 && (is_instructed || self.keeps_only_last_text) {
            join_texts(&mut message.parts, is_instructed);
        }
    }
}

/// Writes the data of a part as JSON text.
fn data_to_text(part: &mut Part) {
    if let Content::Data(data) = &part.content {
        *part = Part {
            metadata: std::mem::take(&mut part.metadata),
            ..Part::text(data.to_string())
        };
    }
}

/// Joins the text parts into one, at the position of the first. A text that is a named file stays a
/// part of its own.
///
/// With `quotes_data`, the text also holds each data part as JSON, for an agent that shows its
/// model only the text. The data parts stay, for an agent that reads those.
fn join_texts(parts: &mut Vec<Part>, quotes_data: bool) {
    let is_text = |part: &Part| {
        part.as_text().is_some() && part.filename.is_none() && !is_internal_part(part)
    };
    let text_of = |part: &Part| match &part.content {
        Content::Text(text) if is_text(part) => Some(text.clone()),
        Content::Data(data) if quotes_data && !is_internal_part(part) => Some(data.to_string()),
        _ => None,
    };
    let Some(first) = parts.iter().position(is_text) else {
        return;
    };
    let joined = parts
        .iter()
        .filter_map(text_of)
        .collect::<Vec<_>>()
        .join("\n\n");
    let rest = parts.split_off(first + 1);
    parts[first].content = Content::Text(joined);
    parts.extend(rest.into_iter().filter(|part| !is_text(part)));
}
