//! Describes a reply that is not JSON at all, such as a proxy's error page, for an error message.

use super::scanner::{Scanner, describe_number};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// How much of the body is examined to classify it.
const PREVIEW_BYTES: usize = 200;

/// What a body that is not JSON looks like. Each variant holds a description for a message.
#[derive(Debug, PartialEq)]
pub enum NonJson {
    /// HTML, plain text or nothing. A proxy sends such a page when it answers instead of the agent.
    WebPage(String),
    /// Binary data, or JSON with a number that cannot be read.
    Other(String),
}

impl std::fmt::Display for NonJson {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::WebPage(description) | Self::Other(description)) = self;
        out.write_str(description)
    }
}

/// Says what a body that failed to parse as JSON looks like, such as "it is empty".
///
/// Returns `None` if it starts like JSON and holds no unreadable number. The parser's own error is
/// then the best description.
pub fn describe_non_json(body: &[u8]) -> Option<NonJson> {
    let preview = String::from_utf8_lossy(&body[..body.len().min(PREVIEW_BYTES)]);
    let preview = preview.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_binary = |c: char| c == char::REPLACEMENT_CHARACTER || c.is_control();
    let description = if preview.is_empty() {
        NonJson::WebPage("it is empty".into())
    } else if body.starts_with(GZIP_MAGIC) {
        NonJson::Other("it is compressed with gzip, which was not asked for".into())
    } else if body.starts_with(ZSTD_MAGIC) {
        NonJson::Other("it is compressed with zstd, which was not asked for".into())
    } else if preview.starts_with(['{', '[']) {
        let range = Scanner::new(body).numbers().next()?;
        let number = str::from_utf8(&body[range]).ok()?;
        NonJson::Other(format!("it holds {}", describe_number(number)))
    } else if preview.starts_with('<') {
        NonJson::WebPage(format!(
            "it looks like an HTML page, perhaps a proxy's: {preview:.120}"
        ))
    } else if preview.contains(is_binary) {
        NonJson::Other("it is binary, and may be compressed".into())
    } else {
        NonJson::WebPage(format!("it is text that starts with: {preview:.120}"))
    };
    Some(description)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_is_not_json_is_described() {
        for (body, expected) in [
            (&b"\n<!DOCTYPE html><title>Sign in</title>"[..], "HTML page"),
            (b"\x1f\x8b\x08\x00", "gzip"),
            (b"\x1b\x03\xff", "binary"),
            (b"{\"a\": NaN}", "`NaN`"),
            (b"upstream error", "upstream error"),
            (b"", "empty"),
        ] {
            assert!(
                describe_non_json(body)
                    .unwrap()
                    .to_string()
                    .contains(expected),
                "{expected}"
            );
        }
        assert_eq!(describe_non_json(b"{\"a\": 1"), None);
    }
}
