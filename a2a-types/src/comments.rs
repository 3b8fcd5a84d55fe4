//! Editors allow comments in JSON files, and JSON does not.

/// Where a `//`, `/*` or `#` comment begins, if one is the first thing that keeps `text` from being JSON.
pub fn comment_in_json(text: &str) -> Option<usize> {
    let error = serde_json::from_str::<serde::de::IgnoredAny>(text).err()?;
    let line: usize = text
        .split_inclusive('\n')
        .take(error.line().checked_sub(1)?)
        .map(str::len)
        .sum();
    let at = line + error.column().checked_sub(1)?;
    let rest = text.get(at..)?;
    ["//", "/*", "#"]
        .iter()
        .any(|sign| rest.starts_with(sign))
        .then_some(at)
}

#[cfg(test)]
mod tests {
    use super::comment_in_json;

    #[test]
    fn a_comment_is_found_wherever_it_stands_and_text_that_looks_like_one_is_not() {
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
