//! Makes a safe name for a file from the one that an agent gave it, which is not trusted.
//!
//! A safe name is one path component. It is not hidden, does not look like a flag, and has no
//! character that is invisible. It is valid on Windows too, since files get copied there.

use a2a_types::Part;

const DEFAULT_STEM: &str = "file";
const UNKNOWN_EXTENSION: &str = "bin";
/// With a number and an extension, a name stays within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;
const MAX_EXTENSION_BYTES: usize = 16;

/// The usual extensions of the media types whose subtype is not their usual extension.
const USUAL_EXTENSIONS: [&str; 14] = [
    "txt", "md", "jpg", "svg", "ico", "mp3", "m4a", "mov", "js", "gz", "tar", "docx", "xlsx",
    "pptx",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SafeName {
    stem: String,
    /// With its dot, or empty.
    suffix: String,
}

impl SafeName {
    pub(super) fn of(file: &Part) -> Self {
        let name = clean(file.filename.as_deref().unwrap_or_default());
        if name.is_empty() {
            return Self {
                stem: DEFAULT_STEM.into(),
                suffix: format!(".{}", extension_for(file)),
            };
        }
        let (stem, suffix) = match name.rfind('.') {
            Some(dot) if name.len() - dot <= MAX_EXTENSION_BYTES => name.split_at(dot),
            _ => (name.as_str(), ""),
        };
        let stem = &stem[..stem.floor_char_boundary(MAX_STEM_BYTES)];
        let prefix = if is_windows_device(stem) { "_" } else { "" };
        Self {
            stem: format!("{prefix}{}", stem.trim_end_matches(is_dot_or_space)),
            suffix: suffix.into(),
        }
    }

    /// The name for the file that is `number`th to want it: `a.txt`, `a-2.txt`, `a-3.txt`.
    pub(super) fn numbered(&self, number: usize) -> String {
        let Self { stem, suffix } = self;
        match number {
            1 => format!("{stem}{suffix}"),
            _ => format!("{stem}-{number}{suffix}"),
        }
    }
}

/// The last component of `path`, with nothing unsafe in it. It may be empty.
fn clean(path: &str) -> String {
    let last = path.rsplit(['/', '\\']).next().unwrap_or_default();
    last.replace(is_unsafe, "_")
        .trim_start_matches(|c| is_dot_or_space(c) || c == '-' || c == '~')
        .trim_end_matches(is_dot_or_space)
        .to_owned()
}

fn is_dot_or_space(c: char) -> bool {
    c == '.' || c.is_whitespace()
}

fn is_unsafe(c: char) -> bool {
    // These have no width, break the line, or change the direction of the text.
    let is_invisible = matches!(
        c,
        '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
            | '\u{feff}'
    );
    c.is_control() || is_invisible || "<>:\"|?*`$".contains(c)
}

/// Windows takes a name such as `nul` or `COM1.txt` for a device.
fn is_windows_device(stem: &str) -> bool {
    let first_word = stem.split('.').next().unwrap_or_default();
    matches!(
        first_word.trim_end().to_ascii_uppercase().as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'0'..=b'9']
            | [b'L', b'P', b'T', b'0'..=b'9']
    )
}

/// The extension for a file that has no name, by its media type.
fn extension_for(file: &Part) -> String {
    let media_type = file.media_type.as_deref().unwrap_or_default();
    let essence = media_type.split(';').next().unwrap_or_default();
    let essence = essence.trim().to_ascii_lowercase();
    let subtype = essence.rsplit('/').next().unwrap_or_default();
    let subtype = subtype.trim_start_matches("x-");

    let types_of = |extension: &str| mime_guess::from_ext(extension);
    let usual = USUAL_EXTENSIONS
        .into_iter()
        .find(|extension| types_of(extension).first_raw() == Some(essence.as_str()));
    let extension = match usual {
        Some(extension) => extension,
        // A subtype such as `png` is itself a known extension.
        None if !types_of(subtype).is_empty() => subtype,
        None if essence.starts_with("text/") || file.as_text().is_some() => "txt",
        None => UNKNOWN_EXTENSION,
    };
    extension.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use a2a_types::Content;

    fn name_for(filename: &str, media_type: &str) -> String {
        let file = Part {
            filename: Some(filename.into()),
            media_type: Some(media_type.into()),
            ..Content::Raw(Vec::new()).into()
        };
        SafeName::of(&file).numbered(1)
    }

    #[test]
    fn a_name_is_one_visible_component() {
        for (given, expected) in [
            ("Résumé (final).pdf", "Résumé (final).pdf"),
            ("Makefile", "Makefile"),
            ("../../up.txt", "up.txt"),
            ("C:\\Users\\a.txt", "a.txt"),
            (".profile", "profile"),
            (" . -rf", "rf"),
            ("a\nb\u{1b}.txt", "a_b_.txt"),
            ("a\u{202e}fdp.exe", "a_fdp.exe"),
            ("a.txt:stream. ", "a.txt_stream"),
            ("nul", "_nul"),
            ("Com1.tar.gz", "_Com1.tar.gz"),
            ("..", "file.bin"),
            ("folder/", "file.bin"),
        ] {
            assert_eq!(name_for(given, ""), expected, "{given:?}");
        }
        let long = name_for(&format!("a{}.txt", "é".repeat(300)), "");
        assert_eq!(long, format!("a{}.txt", "é".repeat(99)));
    }

    #[test]
    fn a_file_with_no_name_gets_the_usual_extension() {
        for (media_type, expected) in [
            ("image/png", "file.png"),
            ("IMAGE/JPEG", "file.jpg"),
            ("image/svg+xml", "file.svg"),
            ("text/csv; charset=utf-8", "file.csv"),
            ("text/plain", "file.txt"),
            ("text/unheard-of", "file.txt"),
            ("audio/mpeg", "file.mp3"),
            ("audio/x-wav", "file.wav"),
            ("application/pdf", "file.pdf"),
            ("application/octet-stream", "file.bin"),
            ("a/..", "file.bin"),
        ] {
            assert_eq!(name_for("", media_type), expected, "{media_type}");
        }
    }
}
