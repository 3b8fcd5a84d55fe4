//! The cursor. `machine/tests/drafts.rs` tests how drafts follow a task.

use super::{DraftChange, Transcript, TranscriptCursor};
use a2a_types::{Content, Part};

fn text(text: &str) -> Part {
    Part::text(text)
}

fn file(bytes: &[u8]) -> Part {
    Content::Raw(bytes.into()).into()
}

fn transcript_of(parts: &[Part]) -> Transcript {
    let mut transcript = Transcript::default();
    transcript.mirror(DraftChange::Replace(parts.into()));
    transcript
}

fn read_all(cursor: &mut TranscriptCursor, transcript: &Transcript) -> Vec<DraftChange> {
    std::iter::from_fn(|| cursor.read(transcript)).collect()
}

#[test]
fn a_slow_subscriber_gets_what_it_missed_as_one_chunk() {
    let mut transcript = transcript_of(&[text("a")]);
    let mut cursor = TranscriptCursor::default();
    assert_eq!(
        read_all(&mut cursor, &transcript),
        [DraftChange::Replace(vec![text("a")])]
    );
    for token in ["b", "c"] {
        transcript.mirror(DraftChange::Append(vec![text(token)]));
    }
    assert_eq!(
        read_all(&mut cursor, &transcript),
        [DraftChange::Append(vec![text("bc")])]
    );
}

#[test]
fn a_subscriber_takes_text_back_only_if_what_it_has_no_longer_stands() {
    let mut transcript = transcript_of(&[text("ab")]);
    let mut cursor = TranscriptCursor::default();
    read_all(&mut cursor, &transcript);
    for rewritten in ["", "abc"] {
        transcript.mirror(DraftChange::Replace(vec![text(rewritten)]));
    }
    assert_eq!(
        read_all(&mut cursor, &transcript),
        [DraftChange::Append(vec![text("c")])]
    );
    transcript.mirror(DraftChange::Replace(vec![text("xbcd")]));
    assert_eq!(
        read_all(&mut cursor, &transcript),
        [DraftChange::Replace(vec![text("xbcd")])]
    );
}

#[test]
fn a_long_text_comes_in_several_changes_that_cut_no_character() {
    let long = "€".repeat(200_000);
    let changes = read_all(
        &mut TranscriptCursor::default(),
        &transcript_of(&[text(&long)]),
    );
    let [
        DraftChange::Replace(first),
        DraftChange::Append(second),
        DraftChange::Append(third),
    ] = &changes[..]
    else {
        panic!("{} changes", changes.len());
    };
    let parts = first.iter().chain(second).chain(third);
    assert_eq!(parts.filter_map(Part::as_text).collect::<String>(), long);
}

#[test]
fn the_result_is_appended_only_if_it_goes_on_from_what_the_subscriber_has() {
    let data = Part::data(1.into());
    // What the subscriber has, the result, and what is appended.
    let cases = [
        (vec![text("ab")], vec![text("ab")], Some(vec![text("")])),
        (
            vec![text("ab")],
            vec![text("a"), text("bc"), data.clone()],
            Some(vec![text("c"), data.clone()]),
        ),
        (
            vec![text("a"), file(b"f")],
            vec![text("a"), file(b"f")],
            Some(vec![text("")]),
        ),
        (
            vec![text("a")],
            vec![text("a"), file(b"f")],
            Some(vec![text(""), file(b"f")]),
        ),
        (vec![], vec![text("a")], None),
        (vec![text("ab")], vec![text("a")], None),
        (vec![text("ab")], vec![text("xb")], None),
        (vec![text("a")], vec![text("é")], None),
        (vec![text("a")], vec![data, text("a")], None),
        (
            vec![text("a"), file(b"f")],
            vec![text("a"), file(b"g")],
            None,
        ),
        (
            vec![text("a"), file(b"f")],
            vec![text("ab"), file(b"f")],
            None,
        ),
        (
            vec![text("a"), file(b"f")],
            vec![file(b"f"), text("a")],
            None,
        ),
    ];
    for (shown, result, appended) in cases {
        let mut cursor = TranscriptCursor::default();
        read_all(&mut cursor, &transcript_of(&shown));
        let last = cursor.finish(result.clone());
        assert_eq!(
            last.is_appended,
            appended.is_some(),
            "{shown:?} and {result:?}"
        );
        assert_eq!(last.parts, appended.unwrap_or(result));
    }
}

#[test]
fn a_subscriber_that_reconnects_is_first_told_all_that_stands() {
    let mut cursor = TranscriptCursor::after_reconnect();
    assert!(!cursor.finish(vec![text("a")]).is_appended);
    // Nothing is known of the task yet.
    assert_eq!(read_all(&mut cursor, &Transcript::default()), []);
    assert_eq!(
        read_all(&mut cursor, &transcript_of(&[])),
        [DraftChange::Replace(vec![])]
    );
}

#[test]
fn a_late_subscriber_gets_only_the_latest_note() {
    let note = |text: &str| DraftChange::Note(text.into());
    let mut transcript = transcript_of(&[]);
    let mut early = TranscriptCursor::default();
    read_all(&mut early, &transcript);
    for text in ["a", "b", "b"] {
        transcript.mirror(note(text));
    }
    assert_eq!(read_all(&mut early, &transcript), [note("a"), note("b")]);
    assert_eq!(
        read_all(&mut TranscriptCursor::default(), &transcript),
        [note("b")]
    );
}
