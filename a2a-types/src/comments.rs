//! Detects comments in JSON text. Editors allow them and JSON does not, so callers use this to
//! give a clearer error than "expected value".

const COMMENT_OPENERS: [&str; 3] = ["//", "/*", "#"];

/// The byte offset of a `//`, `/*` or `#` comment, if that comment is the first syntax error in
/// `text`. Returns `None` for valid JSON, and for text whose first error is something else.
pub fn comment_in_json(text: &str) -> Option<usize> {
    let error = serde_json::from_str::<serde::de::IgnoredAny>(text).err()?;
    // serde_json counts lines and columns from 1.
    let lines_before = error.line().checked_sub(1)?;
    let line_start: usize = text
        .split_inclusive('\n')
        .take(lines_before)
        .map(str::len)
        .sum();
    let offset = line_start + error.column().checked_sub(1)?;
    let rest = text.get(offset..)?;
    let is_comment = COMMENT_OPENERS
        .iter()
        .any(|opener| rest.starts_with(opener));
    is_comment.then_some(offset)
}

#[cfg(test)]
mod tests {
    use super::comment_in_json;

    #[test]
    fn comments_are_found_in_any_position_and_lookalikes_are_not() {
        for text in [
            "// a\n{}",
            "{\r\n  // a\r\n}",
            "{\"é\": /* a */ 1}",
            "{\"a\": 1 // b\n}",
            "[1, // a\n2]",
            "{}\n// a",
        ] {
            assert_eq!(comment_in_json(text), text.find('/'), "{text}");
        }
        assert_eq!(
            ["# é\n{}", "{\"#\": 1}\n#"].map(comment_in_json),
            [Some(0), Some(9)]
        );
        for text in [
            "",
            "{\"a\": \"// b\"}",
            "url: http://a // b",
            "{\"a\": /b}",
            "{a: //b}",
        ] {
            assert_eq!(comment_in_json(text), None, "{text}");
        }
    }
}
