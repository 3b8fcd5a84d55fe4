//! Describes a reply that is not JSON at all, such as a proxy's error page, for an error message.

use super::scanner::{Scanner, describe_number};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// How much of the body is examined to classify it.
const PREVIEW_BYTES: usize = 200;

// How the descriptions of a web page start. They are constants so that they can be recognized.
const HTML: &str = "it looks like an HTML page, perhaps a proxy's";
const TEXT: &str = "it is text that starts with";
const EMPTY: &str = "it is empty";

/// Says what a body that failed to parse as JSON looks like, such as "it is empty".
///
/// Returns `None` if it starts like JSON and holds no unreadable number. The parser's own error is
/// then the best description.
pub fn describe_non_json(body: &[u8]) -> Option<String> {
    let preview = String::from_utf8_lossy(&body[..body.len().min(PREVIEW_BYTES)]);
    let preview = preview.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_binary = |c: char| c == char::REPLACEMENT_CHARACTER || c.is_control();
    let description = if preview.is_empty() {
        EMPTY.into()
    } else if body.starts_with(GZIP_MAGIC) {
        "it is compressed with gzip, which was not asked for".into()
    } else if body.starts_with(ZSTD_MAGIC) {
        "it is compressed with zstd, which was not asked for".into()
    } else if preview.starts_with(['{', '[']) {
        let range = Scanner::new(body).numbers().next()?;
        let number = str::from_utf8(&body[range]).ok()?;
        format!("it holds {}", describe_number(number))
    } else if preview.starts_with('<') {
        format!("{HTML}: {preview:.120}")
    } else if preview.contains(is_binary) {
        "it is binary, and may be compressed".into()
    } else {
        format!("{TEXT}: {preview:.120}")
    };
    Some(description)
}

/// Whether `description`, which the function above returned, is of HTML, plain text or an empty
/// body. A proxy sends such a page when it answers instead of the agent.
pub fn describes_web_page(description: &str) -> bool {
    [HTML, TEXT, EMPTY]
        .iter()
        .any(|prefix| description.starts_with(prefix))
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
                describe_non_json(body).unwrap().contains(expected),
                "{expected}"
            );
        }
        assert_eq!(describe_non_json(b"{\"a\": 1"), None);
    }
}
