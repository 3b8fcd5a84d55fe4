//! Turns the result of a tool's call into an answer.

use crate::registry::Tool;
use a2a_types::{MAX_JSON_DEPTH, Part, unreadable};
use muster_core::machine::answer::AnswerOrigin;
use muster_core::machine::{Answer, RemoteOutcome};
use muster_core::plan::{Schema, json};
use serde_json::{Value, json};

/// `result` is MCP's `CallToolResult`. The answer has its structured content first, then all its
/// text as one part, and then its files.
pub(super) fn read(result: &Value, tool: &Tool) -> RemoteOutcome {
    let blocks = result["content"].as_array().into_iter().flatten();
    let (texts, files): (Vec<_>, Vec<_>) = blocks
        .filter_map(to_part)
        .partition(|part| part.as_text().is_some());
    // An answer's text parts may be read as chunks of one text. Each block is whole, so the blocks
    // are joined here with a line break.
    let texts: Vec<_> = texts.iter().filter_map(Part::as_text).collect();
    let text = (!texts.is_empty()).then(|| texts.join("\n"));
    let data = match &result["structuredContent"] {
        Value::Null => None,
        data => Some(json::normalised(data.clone())),
    };

    if result["isError"] == true {
        let reason = text.or_else(|| data.map(|data| data.to_string()));
        return RemoteOutcome::Failed(
            reason.unwrap_or("the tool failed, with no reason given".into()),
        );
    }
    if let Err(why) = check_structured_content(data.as_ref(), tool) {
        return RemoteOutcome::Unreadable(why);
    }
    let mut message = Vec::from_iter(data.map(Part::data));
    message.extend(text.map(Part::text));
    message.extend(files);
    RemoteOutcome::Completed(Box::new(Answer {
        message,
        origin: AnswerOrigin::Tool,
        ..Answer::default()
    }))
}

fn check_structured_content(data: Option<&Value>, tool: &Tool) -> Result<(), String> {
    if data.is_some_and(a2a_types::is_too_deep) {
        return Err(format!(
            "the result nests more than {MAX_JSON_DEPTH} levels deep"
        ));
    }
    if let Some(unreadable_value) = data.and_then(unreadable::describe_first_mark) {
        return Err(format!("the result holds {unreadable_value}"));
    }
    let Some(Ok(schema)) = tool.output.as_ref().map(Schema::compile_published) else {
        return Ok(());
    };
    let data = data.ok_or("the tool has an output schema, and gave no structured content")?;
    schema
        .check(data)
        .map_err(|violation| format!("the result fails the tool's own schema {violation}"))
}

/// A content block, or the resource that it embeds, as a part. `None` if it has no text, bytes or
/// URI that can be read.
fn to_part(block: &Value) -> Option<Part> {
    let resource = block.get("resource").unwrap_or(block);
    if let Some(text) = resource["text"].as_str() {
        return Some(Part::text(text));
    }
    let media_type = &resource["mimeType"];
    let part = match resource.get("data").or(resource.get("blob")) {
        Some(base64) => json!({"raw": base64, "mediaType": media_type}),
        None => json!({"url": resource.get("uri")?, "mediaType": media_type}),
    };
    serde_json::from_value(part).ok()
}
