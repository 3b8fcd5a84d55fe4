//! Calls a model, through OpenAI's chat completions.

use super::CallContext;
use super::a2a::observations::failed_send;
use super::clients::CallTarget;
use crate::connectors::token_usage;
use crate::registry::Model;
use a2a_client::{CallError, Credentials, HeaderMap};
use a2a_types::{Content, Dialect, Metadata, Part, unreadable};
use base64::prelude::*;
use muster_base::clip;
use muster_core::machine::answer::{Origin, without_reasoning};
use muster_core::machine::{Answer, Finish, Observation, Obstacle, Outgoing};
use serde_json::{Value, json};
use std::time::Duration;

fn piece(part: &Part) -> Result<Value, String> {
    let kind = part.media_type.as_deref().unwrap_or_default();
    let text = |text: &str| json!({"type": "text", "text": text});
    let image = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    Ok(match &part.content {
        Content::Text(words) => text(words),
        Content::Data(data) => text(&data.to_string()),
        Content::Url(url) if kind.starts_with("image/") => image(url),
        Content::Raw(bytes) if kind.starts_with("image/") => image(&format!(
            "data:{kind};base64,{}",
            BASE64_STANDARD.encode(bytes)
        )),
        Content::Raw(bytes) if let Ok(words) = str::from_utf8(bytes) => text(words),
        _ => {
            return Err(format!(
                "a model takes text, data and images, and this message has a file of type `{kind:.100}`"
            ));
        }
    })
}

fn request(model: &Model, outgoing: &Outgoing) -> Result<Value, String> {
    let pieces = outgoing
        .message
        .parts
        .iter()
        .map(piece)
        .collect::<Result<Vec<_>, _>>()?;
    // Not every server takes a list of pieces.
    let texts: Option<Vec<_>> = pieces.iter().map(|piece| piece["text"].as_str()).collect();
    let content = texts.map_or_else(|| json!(pieces), |texts| texts.join("\n\n").into());
    let system = outgoing
        .system
        .iter()
        .map(|rules| json!({"role": "system", "content": rules}));
    let mut options = model.options.clone();
    // The operator's options may have a `response_format` of their own.
    if outgoing.omits_response_format {
        options.shift_remove("response_format");
    }
    let mut body = Value::Object(options);
    body["model"] = model.id.as_str().into();
    body["messages"] = system
        .chain([json!({"role": "user", "content": content})])
        .collect();
    // `strict` would refuse most schemas, and the answer is checked here anyway.
    let schema = outgoing
        .schema
        .as_ref()
        .and_then(|text| text.parse::<Value>().ok());
    if let Some(schema) = schema.filter(|schema| {
        schema["type"] == "object" && !model.no_structured_output && !outgoing.omits_response_format
    }) {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    }
    Ok(body)
}

/// What a server said with an error status. Servers differ in where they put it.
struct ErrorReply {
    detail: String,
    is_out_of_quota: bool,
}

impl ErrorReply {
    fn read(status: u16, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let error = [&json[0]["error"], &json["error"]]
            .into_iter()
            .find(|error| !error.is_null())
            .unwrap_or(&json);
        let message = error["message"]
            .as_str()
            .or(error.as_str())
            .map_or_else(|| String::from_utf8_lossy(body), Into::into);
        Self {
            detail: format!("HTTP {status}: {}", clip(message.trim(), 600)),
            is_out_of_quota: error["code"] == "insufficient_quota",
        }
    }
}

async fn failure(
    status: u16,
    headers: &HeaderMap,
    body: &[u8],
    witness: &impl CallContext,
) -> Observation {
    let ErrorReply {
        detail,
        is_out_of_quota,
    } = ErrorReply::read(status, body);
    let header = |name| headers.get(name)?.to_str().ok();
    let in_ms = header("retry-after-ms")
        .and_then(|text| Duration::try_from_secs_f64(text.parse::<f64>().ok()? / 1000.0).ok());
    let asked_to_wait = in_ms.or_else(|| a2a_client::retry_after(headers));
    let wait = asked_to_wait.unwrap_or_default();
    match status {
        _ if header("x-should-retry") == Some("false") || is_out_of_quota => {
            Observation::Refused(detail)
        }
        // One prompt may always take too long, and each try may be billed.
        504 if asked_to_wait.is_none() && !witness.is_agent_down_or_hung(&detail).await => {
            Observation::NotStarted {
                detail,
                obstacle: Obstacle::Other(wait),
            }
        }
        502..=504 if asked_to_wait.is_none() => Observation::NotStarted {
            detail,
            obstacle: Obstacle::Unreachable,
        },
        // Some providers say 529 for "overloaded".
        429 | 502..=504 | 529 => Observation::NotStarted {
            detail,
            obstacle: Obstacle::Busy(wait),
        },
        _ if matches!(status, 408 | 409 | 500..) || header("x-should-retry") == Some("true") => {
            Observation::NotStarted {
                detail,
                obstacle: Obstacle::Other(wait),
            }
        }
        401 | 403 => Observation::Refused(format!(
            "{detail}; check the variable that `--key-env` names"
        )),
        300..=399 | 404 | 405 => Observation::Refused(format!(
            "{detail}; check `--model`, and `--base-url`, which usually ends in /v1"
        )),
        _ => Observation::Refused(detail),
    }
}

fn reading(body: &[u8]) -> Observation {
    let reply: Metadata = Some(unreadable::mark(body.to_vec()))
        .filter(|body| !a2a_types::has_too_many_values(body))
        .and_then(|body| serde_json::from_slice(&body).ok())
        .unwrap_or_default();
    let Some(choice) = reply.get("choices").and_then(|all| all.get(0)) else {
        return match reply.get("error") {
            // A gateway that has sent its status already can fail only so.
            Some(error) => Observation::Threw(
                error["message"]
                    .as_str()
                    .map_or_else(|| error.to_string(), str::to_owned),
            ),
            None => {
                let looks = unreadable::describe_non_json(body)
                    .map(|looks| format!(" ({looks})"))
                    .unwrap_or_default();
                Observation::Unreadable(format!(
                    "the reply is not a chat completion{looks}; check `--base-url`"
                ))
            }
        };
    };
    let text: String = match &choice["message"]["content"] {
        Value::Array(pieces) => pieces
            .iter()
            .filter_map(|piece| piece["text"].as_str())
            .collect(),
        whole => whole.as_str().unwrap_or_default().into(),
    };
    // Local servers may leave a model's thoughts in its answer.
    let text = without_reasoning(&text).unwrap_or_default();
    let fault = match (
        choice["message"]["refusal"]
            .as_str()
            .filter(|why| !why.is_empty()),
        choice["finish_reason"].as_str(),
    ) {
        (Some(why), _) => Some(format!("the model refused: {why}")),
        (_, Some("length" | "model_length")) => {
            Some("the model's answer was cut short at its limit of tokens".into())
        }
        (_, Some("content_filter")) => {
            Some("the model's answer was stopped by a content filter".into())
        }
        (_, Some(other @ ("tool_calls" | "function_call" | "error" | "abort"))) => {
            Some(format!("the model stopped with `{other}`, and no answer"))
        }
        _ => text
            .trim()
            .is_empty()
            .then(|| "the model's answer is empty".into()),
    };
    let model = reply
        .get("model")
        .and_then(Value::as_str)
        .map(|name| clip(name, 200));
    let answer = Box::new(Answer {
        message: vec![Part::text(text)],
        origin: Origin::Reply,
        tokens: token_usage::reported(&reply),
        model,
        ..Answer::default()
    });
    Observation::Finished(
        None,
        if let Some(why) = fault {
            Finish::Incomplete(why, answer)
        } else {
            Finish::Completed(answer)
        },
    )
}

pub(super) async fn call(
    way: &CallTarget,
    model: &Model,
    outgoing: &Outgoing,
    witness: &impl CallContext,
) -> Observation {
    let body = match request(model, outgoing) {
        Ok(body) => body,
        Err(why) => return Observation::Refused(why),
    };
    let endpoint = &way.lane.pin.endpoint;
    let post = async || {
        let proof = way.access().present(endpoint).await?;
        let headers = [("traceparent", outgoing.traceparent.as_str())];
        way.lane
            .http
            .post_json(endpoint, &headers, body.to_string(), &proof)
            .await
    };
    match super::a2a::with_a_socket(witness, post).await {
        Ok((200..300, _, reply)) => reading(&reply),
        Ok((status @ (400 | 422), _, reply)) if body.get("response_format").is_some() => {
            Observation::BadRequestWithSchema(ErrorReply::read(status, &reply).detail)
        }
        Ok((status, headers, reply)) => failure(status, &headers, &reply, witness).await,
        Err(error @ CallError::TooLarge { .. }) => Observation::Unreadable(error.to_string()),
        Err(error) => failed_send(&error, Dialect::JsonRpc, witness).await,
    }
}
