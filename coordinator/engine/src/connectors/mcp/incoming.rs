//! Makes a server's messages readable before the SDK gets them.
//!
//! The SDK skips a message that it cannot parse, so the call that it answers would wait until it
//! timed out. The SDK also rounds large integers. So unreadable values are marked, as they are in
//! an agent's reply, and a response that still cannot be parsed is replaced with an error that
//! says why.

use a2a_types::{MAX_BODY_BYTES, MAX_JSON_VALUES, unreadable};
use rmcp::model::{ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::child_process::process_wrap::tokio::{CommandWrap, CommandWrapper};
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};
use std::io;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdout, Command};

/// The code of an [`unreadable_response`]. It is outside the range that JSON-RPC reserves, and no
/// server is known to use it.
pub(super) const UNREADABLE: ErrorCode = ErrorCode(-31_999_018);

/// The JSON-RPC error that stands in for an unreadable response to the request with this `id`.
pub(super) fn unreadable_response(id: &Value, why: &str) -> Vec<u8> {
    let message = format!("the tool's reply cannot be read: {why}");
    let response = json!({
        "jsonrpc": "2.0",
        "id": id,
        "error": {"code": UNREADABLE.0, "message": message},
    });
    response.to_string().into()
}

/// The message in a form that the SDK can read. Anything that is not a response, such as a line of
/// a log, is not replaced.
pub(super) fn make_readable(message: Vec<u8>) -> Vec<u8> {
    if a2a_types::has_too_many_values(&message) {
        let why = format!("it holds more than the limit of {MAX_JSON_VALUES} JSON values");
        return replace_if_response(message, &why);
    }
    // A large number in a tool's schema is only a bound. It is left unmarked, so that the schema
    // reads as it did when the tool was pinned.
    if unreadable::first_inexact_number(&message).is_some() && is_tool_list(&message) {
        return message;
    }
    let message = unreadable::mark(message);
    let Err(shape_error) = serde_json::from_slice::<ServerJsonRpcMessage>(&message) else {
        return message;
    };
    // If the message is not even JSON, that is the more useful error.
    let syntax_error = serde_json::from_slice::<Value>(&message).err();
    let why = syntax_error.unwrap_or(shape_error).to_string();
    replace_if_response(message, &why)
}

fn is_tool_list(message: &[u8]) -> bool {
    serde_json::from_slice(message).is_ok_and(|json: Value| json["result"]["tools"].is_array())
}

fn replace_if_response(message: Vec<u8>, why: &str) -> Vec<u8> {
    match response_id(&message) {
        Some(id) => unreadable_response(&id, why),
        None => message,
    }
}

/// The `id` of a response, from as much of it as can be parsed. `None` if it is not a response.
fn response_id(message: &[u8]) -> Option<Value> {
    /// Keeps what it has found, even if parsing then fails.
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

    // The `id` may come after a string that cannot be parsed. So first take out what can spoil a
    // string: escapes and control characters.
    let unescaped = String::from_utf8_lossy(message)
        .replace("\\\\", "")
        .replace("\\\"", "");
    let sanitised = unescaped.replace(|c: char| c == '\\' || c.is_control(), " ");
    let mut envelope = Envelope::default();
    let _ = serde_json::Deserializer::from_str(&sanitised).deserialize_map(&mut envelope);
    envelope.id.filter(|_| envelope.is_response)
}

/// Passes each line that a program writes to its standard output through [`make_readable`].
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
        let original = child.stdout.replace(filtered);
        if let Some(output) = original {
            tokio::spawn(copy_readable_lines(output, sender));
        }
        Ok(())
    }
}

/// Runs until the program closes its output, or the SDK stops reading.
async fn copy_readable_lines(output: ChildStdout, mut to_sdk: pipe::Sender) -> io::Result<()> {
    let mut output = BufReader::new(output);
    let mut is_at_line_start = true;
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut output).take(MAX_BODY_BYTES as u64 + 1);
        let bytes_read = limited.read_until(b'\n', &mut line).await?;
        if bytes_read == 0 {
            return Ok(());
        }
        let ends_line = line.ends_with(b"\n");
        // A line over the limit is passed on unchanged, in pieces. The SDK then fails the call that
        // it answers.
        if is_at_line_start && ends_line {
            line.pop();
            line = make_readable(line);
            line.push(b'\n');
        }
        is_at_line_start = ends_line;
        to_sdk.write_all(&line).await?;
    }
}
