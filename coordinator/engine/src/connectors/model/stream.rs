//! Reads a streamed chat completion. It relays each token, and puts together the choice that an
//! unstreamed reply would have had, so that both give the same result.

use super::reply::{content_text, parse_object, read_choice, without_choice};
use crate::connectors::DraftWriter;
use a2a_client::{CallError, Frame};
use a2a_types::unreadable::rejoin_surrogates;
use a2a_types::{MAX_BODY_BYTES, Metadata};
use futures::stream::{BoxStream, StreamExt};
use muster_core::machine::Observation;
use serde_json::{Value, json};

/// The data of a stream's last event.
const DONE: &[u8] = b"[DONE]";

/// The chunks of a completion so far.
#[derive(Default)]
struct StreamedChoice {
    content: String,
    refusal: String,
    finish_reason: Value,
    /// The latest value of the chunks' `model` and `usage`.
    fields: Metadata,
}

pub(super) async fn read(
    mut frames: BoxStream<'static, Result<Frame, CallError>>,
    draft: Option<&DraftWriter>,
) -> Result<Observation, CallError> {
    let mut choice = StreamedChoice::default();
    loop {
        let frame = match frames.next().await {
            Some(Ok(frame)) if frame.data.trim_ascii() == DONE => break,
            Some(Ok(frame)) => frame,
            // Not every server sends `[DONE]`.
            None if !choice.finish_reason.is_null() => break,
            None => {
                return Err(CallError::Cut(
                    "the stream ended before the answer did".into(),
                ));
            }
            Some(Err(error)) => return Err(error),
        };
        let is_keep_alive = matches!(frame.event.as_deref(), Some("ping" | "keepalive"));
        if is_keep_alive {
            continue;
        }
        let is_chunk = |chunk: &Metadata| chunk.get("error").is_none_or(Value::is_null);
        let chunk = match parse_object(&frame.data) {
            Some(chunk) if is_chunk(&chunk) => chunk,
            other => return Ok(without_choice(&other.unwrap_or_default(), &frame.data)),
        };
        let tokens = choice.add(chunk);
        if choice.content.len() + choice.refusal.len() > MAX_BODY_BYTES {
            let limit = MAX_BODY_BYTES;
            return Err(CallError::TooLarge { limit });
        }
        if let Some(draft) = draft {
            draft.write(|reader| reader.read_tokens(&tokens));
        }
    }
    let message = json!({"content": rejoin_surrogates(&choice.content), "refusal": choice.refusal});
    let whole = json!({"message": message, "finish_reason": choice.finish_reason});
    Ok(read_choice(&whole, &choice.fields))
}

impl StreamedChoice {
    /// Returns the text that the chunk adds. Reasoning and tool calls come in other fields.
    fn add(&mut self, mut chunk: Metadata) -> String {
        let choices = chunk.remove("choices").unwrap_or_default();
        for key in ["model", "usage"] {
            if let Some(value) = chunk.remove(key).filter(|value| !value.is_null()) {
                self.fields.insert(key.to_owned(), value);
            }
        }
        // An operator's options may ask for several choices, whose chunks come mixed.
        let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or(0) == 0;
        let Some(choice) = choices.as_array().and_then(|all| all.iter().find(is_first)) else {
            return String::new();
        };
        if !choice["finish_reason"].is_null() {
            self.finish_reason = choice["finish_reason"].clone();
        }
        let delta = &choice["delta"];
        self.refusal += delta["refusal"].as_str().unwrap_or_default();
        let tokens = content_text(&delta["content"]);
        self.content += &tokens;
        tokens
    }
}
