//! A text with files at positions in it, which can be read from any position on.

use a2a_types::{Content, Part};
use muster_base::{Digest, RunningDigest, to_json};
use std::sync::Arc;

/// Goes before a file's digest. No UTF-8 text has this byte, so no text hashes like a file.
const FILE_MARK: u8 = 0xff;

/// A file counts as at least this large. That bounds their number, since adding one costs time for
/// each that there is.
const MIN_FILE_SIZE: usize = 64 << 10;

/// Whether a part is a file: bytes, a URL, or a text with a file name.
pub(crate) fn is_file(part: &Part) -> bool {
    match part.content {
        Content::Raw(_) | Content::Url(_) => true,
        Content::Text(_) => part.filename.is_some(),
        Content::Data(_) => false,
    }
}

/// The text and files of a draft or a transcript. Clones share the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DraftContent {
    text: String,
    files: Vec<PlacedFile>,
}

#[derive(Clone, Debug)]
struct PlacedFile {
    /// How many bytes of the text come before it.
    offset: usize,
    part: Arc<Part>,
    digest: Digest,
    /// What it counts for against the limit on drafts.
    size: usize,
}

impl PartialEq for PlacedFile {
    fn eq(&self, other: &Self) -> bool {
        self.offset == other.offset && self.digest == other.digest
    }
}

/// How much of a content comes before some point.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ContentPosition {
    pub text_bytes: usize,
    pub files: usize,
}

/// A stretch of text that no file interrupts, or one file.
enum Segment<'a> {
    Text(&'a str),
    File(&'a PlacedFile),
}

fn file_bytes(part: &Part) -> &[u8] {
    match &part.content {
        Content::Raw(bytes) => bytes,
        Content::Text(text) | Content::Url(text) => text.as_bytes(),
        Content::Data(_) => &[],
    }
}

fn file_digest(part: &Part) -> Digest {
    Digest::of_fields(&[file_bytes(part), file_attributes(part).as_bytes()])
}

/// All of a file but its bytes, as JSON.
fn file_attributes(part: &Part) -> String {
    let is_url = matches!(part.content, Content::Url(_));
    let is_text = part.as_text().is_some();
    let attributes = (
        is_url,
        is_text,
        &part.filename,
        &part.media_type,
        &part.metadata,
    );
    to_json(&attributes)
}

/// Adds a file to the digest of a content.
pub(super) fn hash_file(digest: &mut RunningDigest, file: &Part) {
    hash_file_digest(digest, file_digest(file));
}

fn hash_file_digest(digest: &mut RunningDigest, file: Digest) {
    digest.update(&[FILE_MARK]);
    digest.update(&file.0);
}

/// Changing it.
impl DraftContent {
    pub fn of_parts(parts: impl IntoIterator<Item = Part>) -> Self {
        let mut content = Self::default();
        for part in parts {
            content.push(part);
        }
        content
    }

    /// Adds a text or a file. Data is left out.
    pub(crate) fn push(&mut self, part: Part) {
        if is_file(&part) {
            self.files.push(PlacedFile {
                offset: self.text.len(),
                digest: file_digest(&part),
                size: MIN_FILE_SIZE.max(file_bytes(&part).len() + file_attributes(&part).len()),
                part: Arc::new(part),
            });
        } else if let Some(text) = part.as_text() {
            self.text.push_str(text);
        }
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Adds what `other` has after the position `from`.
    pub(crate) fn extend_from(&mut self, other: &Self, from: ContentPosition) {
        for segment in other.segments(from) {
            match segment {
                Segment::Text(text) => self.push_text(text),
                Segment::File(file) => self.push_placed(file),
            }
        }
    }

    fn push_placed(&mut self, file: &PlacedFile) {
        self.files.push(PlacedFile {
            offset: self.text.len(),
            ..file.clone()
        });
    }

    pub(crate) fn truncate(&mut self, end: ContentPosition) {
        self.text.truncate(end.text_bytes);
        self.files.truncate(end.files);
    }

    /// A copy in which `convert` has rewritten each stretch of text between files.
    pub(crate) fn map_texts(&self, mut convert: impl FnMut(&str) -> String) -> Self {
        let mut converted = Self::default();
        for segment in self.segments(ContentPosition::default()) {
            match segment {
                Segment::Text(text) => converted.push_text(&convert(text)),
                Segment::File(file) => converted.push_placed(file),
            }
        }
        converted
    }
}

/// Reading it.
impl DraftContent {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty()
    }

    pub(crate) fn end(&self) -> ContentPosition {
        ContentPosition {
            text_bytes: self.text.len(),
            files: self.files.len(),
        }
    }

    /// How many bytes of the text come before the last file.
    pub(crate) fn last_file_offset(&self) -> usize {
        self.files.last().map_or(0, |file| file.offset)
    }

    /// The bytes of its text and its files.
    pub(crate) fn size(&self) -> usize {
        let files = self.files.iter().map(|file| file.size);
        self.text.len() + files.sum::<usize>()
    }

    pub(crate) fn starts_with(&self, beginning: &Self) -> bool {
        self.has_position(beginning.end())
            && self.text.starts_with(&beginning.text)
            && self.files.starts_with(&beginning.files)
    }

    /// Whether some beginning of this content has exactly so much text, and so many files.
    fn has_position(&self, position: ContentPosition) -> bool {
        let Some((before, after)) = self.files.split_at_checked(position.files) else {
            return false;
        };
        self.text.is_char_boundary(position.text_bytes)
            && before
                .last()
                .is_none_or(|file| file.offset <= position.text_bytes)
            && after
                .first()
                .is_none_or(|file| file.offset >= position.text_bytes)
    }

    /// The digest of the beginning that ends at `end`, if there is such a beginning.
    pub(super) fn digest_up_to(&self, end: ContentPosition) -> Option<Digest> {
        if !self.has_position(end) {
            return None;
        }
        let text = self.text.as_bytes();
        let mut digest = RunningDigest::default();
        let mut hashed = 0;
        for file in &self.files[..end.files] {
            digest.update(&text[hashed..file.offset]);
            hash_file_digest(&mut digest, file.digest);
            hashed = file.offset;
        }
        digest.update(&text[hashed..end.text_bytes]);
        Some(digest.so_far())
    }

    /// The part that starts at `position`, which is moved past it and added to `digest`. A text is
    /// cut at `max_text_bytes`. `None` at the end.
    pub(super) fn next_part(
        &self,
        position: &mut ContentPosition,
        digest: &mut RunningDigest,
        max_text_bytes: usize,
    ) -> Option<Part> {
        match self.segments(*position).next()? {
            Segment::Text(text) => {
                let text = &text[..text.floor_char_boundary(max_text_bytes)];
                position.text_bytes += text.len();
                digest.update(text.as_bytes());
                Some(Part::text(text))
            }
            Segment::File(file) => {
                position.files += 1;
                hash_file_digest(digest, file.digest);
                Some(Part::clone(&file.part))
            }
        }
    }

    fn segments(&self, mut position: ContentPosition) -> impl Iterator<Item = Segment<'_>> {
        std::iter::from_fn(move || {
            let next_file = self.files.get(position.files);
            let text_end = next_file.map_or(self.text.len(), |file| file.offset);
            if position.text_bytes < text_end {
                let text = &self.text[position.text_bytes..text_end];
                position.text_bytes = text_end;
                return Some(Segment::Text(text));
            }
            position.files += 1;
            next_file.map(Segment::File)
        })
    }
}
