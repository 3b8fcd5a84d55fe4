use super::DraftReader;
use crate::drafts::DraftEdit;
use serde_json::{Value, json};

/// A reader, and all that its edits have shown.
#[derive(Default)]
struct Screen {
    reader: DraftReader,
    text: String,
    /// The text after each edit that changed it.
    stages: Vec<String>,
    notes: Vec<String>,
}

impl Screen {
    fn after(events: impl IntoIterator<Item = Value>) -> Self {
        let mut screen = Self::default();
        for event in events {
            screen.show(event);
        }
        screen
    }

    fn show(&mut self, event: Value) {
        self.reader
            .read_event(&serde_json::from_value(event).unwrap());
        for edit in self.reader.take_edits() {
            match edit {
                DraftEdit::Append(text) => self.text += &text,
                DraftEdit::Set(content) => self.text = content.text().to_owned(),
                DraftEdit::Note(note) => self.notes.push(note),
            }
        }
        if self.stages.last().map_or("", String::as_str) != self.text {
            self.stages.push(self.text.clone());
        }
    }

    /// Asserts that the text ends as `expected`, and that nothing was ever taken back.
    #[track_caller]
    fn grew_into(&self, expected: &str) {
        assert_eq!(self.text, expected);
        for stage in &self.stages {
            assert!(expected.starts_with(stage), "{stage:?} was shown");
        }
    }
}

fn artifact(id: &str, text: &str, append: bool) -> Value {
    let artifact = json!({"artifactId": id, "parts": [{"text": text}]});
    json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": append}})
}

fn chunk(text: &str) -> Value {
    artifact("a", text, true)
}

fn agent_message(parts: Value) -> Value {
    json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts})
}

fn status_with(parts: Value) -> Value {
    let status = json!({"state": "TASK_STATE_WORKING", "message": agent_message(parts)});
    json!({"statusUpdate": {"taskId": "t", "status": status}})
}

fn status(text: &str) -> Value {
    status_with(json!([{"text": text}]))
}

fn snapshot(chunks: &[&str]) -> Value {
    let parts: Vec<_> = chunks.iter().map(|text| json!({"text": text})).collect();
    let artifacts = json!([{"artifactId": "a", "parts": parts}]);
    json!({"task": {"id": "t", "status": {"state": "TASK_STATE_WORKING"}, "artifacts": artifacts}})
}

const TOKENS: [&str; 5] = ["Bra", "ga has", " nine", " bridges", "."];
const TEXT: &str = "Braga has nine bridges.";

fn growing() -> impl Iterator<Item = String> {
    (1..=TOKENS.len()).map(|count| TOKENS[..count].concat())
}

#[test]
fn every_way_to_send_tokens_gives_the_text_once_as_it_grows() {
    let numbered = |(index, text): (usize, String)| artifact(&index.to_string(), &text, false);
    let direct = |text| json!({"message": agent_message(json!([{"text": text}]))});
    let shapes: [Vec<Value>; 8] = [
        TOKENS.map(chunk).into(),
        TOKENS.map(status).into(),
        TOKENS.map(direct).into(),
        TOKENS
            .map(String::from)
            .into_iter()
            .enumerate()
            .map(numbered)
            .collect(),
        growing().map(|text| artifact("a", &text, false)).collect(),
        growing().map(|text| status(&text)).collect(),
        growing().enumerate().map(numbered).collect(),
        (1..=TOKENS.len())
            .map(|count| snapshot(&TOKENS[..count]))
            .collect(),
    ];
    for events in shapes {
        let mut screen = Screen::after(events.clone());
        assert_eq!(screen.stages, Vec::from_iter(growing()), "{events:?}");
        assert_eq!(screen.notes, [""; 0]);
        // Many agents end with a whole copy.
        screen.show(artifact("final", TEXT, false));
        screen.grew_into(TEXT);
    }
    Screen::after(TOKENS.into_iter().chain([TEXT]).map(chunk)).grew_into(TEXT);
}

#[test]
fn reasoning_is_never_shown_wherever_the_chunks_are_cut() {
    let cases = [
        (
            "<think>A secret.\nMore.</think>\n\nNine bridges, I think.",
            "Nine bridges, I think.",
        ),
        ("\n[THINK]secret[/THINK]9", "9"),
        ("<thinking>a secret that never ends", ""),
        (
            "Use the `<think>` tag, or a[1] < b.",
            "Use the `<think>` tag, or a[1] < b.",
        ),
    ];
    for (raw, expected) in cases {
        for size in 1..raw.len() {
            let pieces = raw.as_bytes().chunks(size);
            let texts = pieces.map(|piece| str::from_utf8(piece).unwrap());
            Screen::after(texts.map(chunk)).grew_into(expected);
        }
    }
}

#[test]
fn reasoning_in_status_messages_is_neither_text_nor_a_note() {
    let tokens = [
        "<think>",
        "Looking up the secret...",
        "It is odd.",
        "</think>",
        "Nine",
        " bridges.",
    ];
    let screen = Screen::after(tokens.map(status));
    screen.grew_into("Nine bridges.");
    assert_eq!(screen.notes, [""; 0]);
}

#[test]
fn a_closing_tag_alone_takes_back_what_came_before_it() {
    let screen = Screen::after(["Let me count.", "\n</think>", "\nNine."].map(chunk));
    assert_eq!(screen.stages, ["Let me count.", "", "Nine."]);
}

#[test]
fn thoughts_tool_calls_and_data_are_passed_over() {
    let call = json!({"data": {"name": "count"}, "metadata": {"adk_type": "function_call"}});
    let screen = Screen::after([
        status_with(json!([{"text": "A secret", "metadata": {"adk_thought": true}}])),
        status_with(json!([{"text": "I will count them"}, call])),
        status_with(json!([{"data": {"progress": 50}}])),
        artifact("reasoning", "A secret", false),
        chunk("Nine."),
    ]);
    screen.grew_into("Nine.");
    assert_eq!(screen.notes, [""; 0]);
}

#[test]
fn notes_on_progress_are_no_part_of_the_text() {
    let screen = Screen::after([
        status("Looking up the bridges..."),
        status("Found 3 maps"),
        status("Thinking"),
        chunk("Nine"),
        status("Step 2 of 2"),
        chunk(" bridges."),
    ]);
    screen.grew_into("Nine bridges.");
    let notes = [
        "Looking up the bridges...",
        "Found 3 maps",
        "Thinking",
        "Step 2 of 2",
    ];
    assert_eq!(screen.notes, notes);
}

#[test]
fn a_first_chunk_that_was_taken_for_a_note_is_not_lost() {
    Screen::after(["Braga has", " nine bridges."].map(status)).grew_into(TEXT);
    Screen::after(["Let me check", " the map."].map(status)).grew_into("Let me check the map.");
    Screen::after(["King", "dom", " come."].map(status)).grew_into("Kingdom come.");
}

#[test]
fn a_poll_that_shows_less_than_the_stream_did_takes_nothing_back() {
    let events = [
        chunk("Bra"),
        chunk("ga has"),
        snapshot(&["Bra"]),
        snapshot(&TOKENS),
    ];
    Screen::after(events).grew_into(TEXT);
}

#[test]
fn a_character_that_is_cut_in_half_is_shown_whole() {
    let halves = ["Hi \u{fdd0}d83d", "\u{fdd0}de00!"];
    Screen::after(halves.map(chunk)).grew_into("Hi 😀!");
}

#[test]
fn of_two_artifacts_that_grow_by_turns_only_the_first_is_shown() {
    let by_turns = [
        ("a", "One"),
        ("b", "Uno"),
        ("a", " two"),
        ("b", " dos"),
        ("a", " three"),
    ];
    let screen = Screen::after(by_turns.map(|(id, text)| artifact(id, text, true)));
    assert_eq!(screen.text, "One two three");
}

#[test]
fn a_step_that_names_its_artifact_shows_no_other() {
    let mut screen = Screen {
        reader: DraftReader::new(Some("a".into())),
        ..Screen::default()
    };
    for event in [
        status("Pri"),
        artifact("b", "Private.", false),
        chunk("Nine."),
    ] {
        screen.show(event);
    }
    screen.grew_into("Nine.");
}

#[test]
fn reasoning_in_a_polled_history_is_neither_text_nor_a_note() {
    let texts = [
        "<think>",
        "Looking up the secret...",
        "The user wants it.",
        "The key is 12.\n",
    ];
    for count in 1..=texts.len() {
        let history = texts[..count]
            .iter()
            .map(|text| agent_message(json!([{"text": text}])));
        let mut event = snapshot(&[]);
        event["task"]["history"] = history.collect();
        let screen = Screen::after([event]);
        screen.grew_into("");
        assert_eq!(screen.notes, [""; 0]);
    }
}

#[test]
fn a_whole_answer_in_a_status_is_left_to_the_result() {
    let screen = Screen::after([status("Porto has twelve orders.")]);
    screen.grew_into("");
    assert_eq!(screen.notes, [""; 0]);
}

#[test]
fn the_words_before_a_tool_call_give_way_to_the_answer() {
    let partial = |text| {
        let mut event = status(text);
        event["statusUpdate"]["status"]["message"]["metadata"] = json!({"adk_partial": true});
        event
    };
    let call = json!({"data": {"name": "count"}, "metadata": {"adk_type": "function_call"}});
    let screen = Screen::after([
        partial("Let me"),
        partial(" check."),
        status_with(json!([{"text": "Let me check."}, call])),
        partial("The answer"),
        partial(" is 9."),
        status("The answer is 9."),
    ]);
    assert_eq!(
        screen.stages,
        ["Let me", "Let me check.", "The answer", "The answer is 9."]
    );
}

#[test]
fn of_another_muster_s_statuses_only_those_that_it_marks_are_notes() {
    let mut first = snapshot(&[]);
    first["task"]["metadata"] = json!({a2a_types::COORDINATION_URI: {}});
    let mut note = status("Nearly there");
    note["statusUpdate"]["metadata"] = json!({a2a_types::COORDINATION_URI: {"provisional": true}});
    let screen = Screen::after([
        first,
        status("review[2] (critic) accepted"),
        status("route (router) accepted"),
        note,
    ]);
    screen.grew_into("");
    assert_eq!(screen.notes, ["Nearly there"]);
}

#[test]
fn empty_files_fill_a_reader_by_their_number_or_by_their_metadata() {
    for (metadata_bytes, most_files) in [(0, 1025), (8 << 20, 8)] {
        let mut event = chunk("");
        let file = json!({"raw": "", "metadata": {"k": "x".repeat(metadata_bytes)}});
        event["artifactUpdate"]["artifact"]["parts"] = json!([file]);
        let event = serde_json::from_value(event).unwrap();
        let mut reader = DraftReader::default();
        for _ in 0..most_files {
            assert!(!reader.is_full());
            reader.read_event(&event);
        }
        assert!(reader.is_full());
    }
}
