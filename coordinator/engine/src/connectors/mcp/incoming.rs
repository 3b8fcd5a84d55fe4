//! Makes a server's messages readable before the SDK gets them.
//!
//! The SDK passes over a message that it cannot parse, so the call that it answers would wait until its time ran out.
//! It also rounds large integers. So odd values are marked, as they are in an agent's reply, and a response that still
//! cannot be parsed is replaced with an error that says why.

use a2a_types::{MAX_BODY_BYTES, unreadable};
use rmcp::model::{ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::child_process::process_wrap::tokio::{CommandWrap, CommandWrapper};
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};
use std::io;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdout, Command};

/// The code of such an error. It is outside the range that JSON-RPC reserves, and no server is known to use it.
pub(super) const UNREADABLE: ErrorCode = ErrorCode(-31_999_018);

/// The error that stands in for the response to request `id`.
pub(super) fn unreadable_response(id: &Value, why: &str) -> Vec<u8> {
    let error =
        json!({"code": UNREADABLE.0, "message": format!("the tool's reply cannot be read: {why}")});
    json!({"jsonrpc": "2.0", "id": id, "error": error})
        .to_string()
        .into()
}

/// The message in a form that the SDK can read. Anything that is no response, such as a line of a log, stays as it is.
pub(super) fn readable(message: Vec<u8>) -> Vec<u8> {
    let refuse = |message: Vec<u8>, why: &str| {
        response_id(&message).map_or(message, |id| unreadable_response(&id, why))
    };
    if a2a_types::has_too_many_values(&message) {
        return refuse(
            message,
            &format!(
                "it holds more than the limit of {} JSON values",
                a2a_types::MAX_JSON_VALUES
            ),
        );
    }
    // A large number in a tool's schema is only a bound, and must read as it did when the tool was pinned.
    let is_listing = |message: &Value| message["result"]["tools"].is_array();
    if unreadable::first_inexact_number(&message).is_some()
        && serde_json::from_slice(&message).is_ok_and(|read| is_listing(&read))
    {
        return message;
    }
    let message = unreadable::mark(message);
    let Err(error) = serde_json::from_slice::<ServerJsonRpcMessage>(&message) else {
        return message;
    };
    let why = serde_json::from_slice::<Value>(&message)
        .map_or_else(|syntax| syntax.to_string(), |_| error.to_string());
    refuse(message, &why)
}

/// The `id` of a response, from as much of it as can be read.
fn response_id(message: &[u8]) -> Option<Value> {
    #[derive(Default)]
    struct Envelope {
        id: Option<Value>,
        is_response: bool,
    }

    impl<'de> Visitor<'de> for &mut Envelope {
        type Value = ();

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("a JSON-RPC message")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while let Some(key) = fields.next_key::<String>()? {
                self.is_response |= key == "result" || key == "error";
                if key == "id" {
                    self.id = Some(fields.next_value()?);
                } else {
                    fields.next_value::<IgnoredAny>()?;
                }
            }
            Ok(())
        }
    }

    // The `id` may come after the string that is at fault, so escapes and control characters are taken out first.
    let unescaped = String::from_utf8_lossy(message)
        .replace("\\\\", "")
        .replace("\\\"", "");
    let tolerant = unescaped.replace(|one: char| one == '\\' || one.is_control(), " ");
    let mut envelope = Envelope::default();
    let _ = serde_json::Deserializer::from_str(&tolerant).deserialize_map(&mut envelope);
    envelope.id.filter(|_| envelope.is_response)
}

/// Passes each line that a program writes through [`readable`].
#[derive(Debug)]
pub(super) struct ReadableOutput;

impl CommandWrapper for ReadableOutput {
    fn post_spawn(
        &mut self,
        _: &mut Command,
        child: &mut Child,
        _: &CommandWrap,
    ) -> io::Result<()> {
        let (sender, receiver) = pipe::pipe()?;
        let filtered = ChildStdout::from_std(receiver.into_blocking_fd()?.into())?;
        if let Some(output) = child.stdout.replace(filtered) {
            tokio::spawn(copy_lines(output, sender));
        }
        Ok(())
    }
}

/// It ends when the program closes its output, or the SDK stops reading.
async fn copy_lines(output: ChildStdout, mut to: pipe::Sender) -> io::Result<()> {
    let mut output = BufReader::new(output);
    let mut is_at_line_start = true;
    loop {
        let mut line = Vec::new();
        if (&mut output)
            .take(MAX_BODY_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)
            .await?
            == 0
        {
            return Ok(());
        }
        let ends_line = line.ends_with(b"\n");
        // A line past the limit goes on in pieces, as it is. The SDK fails the call that it answers.
        if is_at_line_start && ends_line {
            line.pop();
            line = readable(line);
            line.push(b'\n');
        }
        is_at_line_start = ends_line;
        to.write_all(&line).await?;
    }
}
