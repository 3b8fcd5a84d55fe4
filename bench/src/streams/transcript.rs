//! What one caller assembles from its events, by A2A's rule: append the parts, or replace them.

use super::answer::read_send_times;
use crate::Result;
use serde::Deserialize;
use std::borrow::Cow;
use std::time::Duration;

/// The parts of an event that a caller reads. They borrow from it, to keep their cost low.
#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    result: Event<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Event<'a> {
    Task {
        #[serde(borrow)]
        status: Status<'a>,
        #[serde(borrow, default)]
        artifacts: Vec<Artifact<'a>>,
    },
    StatusUpdate {
        #[serde(borrow)]
        status: Status<'a>,
    },
    ArtifactUpdate {
        #[serde(borrow)]
        artifact: Artifact<'a>,
        #[serde(default)]
        append: bool,
    },
}

#[derive(Deserialize)]
struct Status<'a> {
    state: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Artifact<'a> {
    artifact_id: &'a str,
    #[serde(borrow, default)]
    parts: Vec<Part<'a>>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

#[derive(Default)]
pub(super) struct Transcript {
    pub is_completed: bool,
    artifact_id: Option<String>,
    text: String,
    /// The length of the tokens whose send times have been given out.
    timed_bytes: usize,
    new_send_times: Vec<Duration>,
    /// Something wrong that the final text would not show.
    fault: Option<&'static str>,
}

impl Transcript {
    /// Takes in an event. Gives the send times of the tokens that the caller has not had before.
    pub(super) fn apply(&mut self, data: &str) -> Result<&[Duration]> {
        let Reply { result } = serde_json::from_str(data)
            .map_err(|error| format!("an unexpected event ({error}): {data:.500}"))?;
        let status = match result {
            Event::Task { status, artifacts } => {
                for artifact in &artifacts {
                    self.replace(artifact);
                }
                Some(status)
            }
            Event::StatusUpdate { status } => Some(status),
            Event::ArtifactUpdate { artifact, append } => {
                if append {
                    self.append(&artifact);
                } else {
                    self.replace(&artifact);
                }
                None
            }
        };
        match status.map(|status| status.state) {
            None | Some("TASK_STATE_SUBMITTED" | "TASK_STATE_WORKING") => {}
            Some("TASK_STATE_COMPLETED") => self.is_completed = true,
            Some(_) => return Err(format!("a task did not complete: {data:.500}").into()),
        }

        self.new_send_times.clear();
        let new_text = self.text.get(self.timed_bytes..).unwrap_or_default();
        self.timed_bytes += read_send_times(new_text, &mut self.new_send_times);
        Ok(&self.new_send_times)
    }

    fn append(&mut self, artifact: &Artifact) {
        let id = artifact.artifact_id;
        if self.artifact_id.get_or_insert_with(|| id.to_owned()) != id {
            self.fault = Some("a second artifact");
        }
        for part in &artifact.parts {
            self.text.push_str(&part.text);
        }
    }

    fn replace(&mut self, artifact: &Artifact) {
        let old = std::mem::take(&mut self.text);
        self.append(artifact);
        // The agent never takes anything back, so a right result must not cover up a wrong draft.
        if !self.text.starts_with(&old) && !old.starts_with(&self.text) {
            self.fault = Some("text that was later replaced by other text");
        }
    }

    /// Fails unless the text is all that was `sent`, or its beginning if the task has not completed.
    pub(super) fn check(&self, sent: &str) -> Result<()> {
        if let Some(fault) = self.fault {
            return Err(format!("a caller got {fault}").into());
        }
        if self.text == sent || (!self.is_completed && sent.starts_with(&self.text)) {
            return Ok(());
        }
        let pairs = self.text.chars().zip(sent.chars());
        let same: usize = pairs
            .take_while(|(got, sent)| got == sent)
            .map(|(got, _)| got.len_utf8())
            .sum();
        let got = &self.text[same..];
        let sent = &sent[same..];
        Err(format!("after {same} bytes, a caller got `{got:.80}` for `{sent:.80}`").into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    const SENT: &str = "w0@1; w1@2; w2@3;";
    const COMPLETED: &str =
        r#"{"result":{"statusUpdate":{"status":{"state":"TASK_STATE_COMPLETED"}}}}"#;

    fn chunk(artifact_id: &str, append: bool, text: &str) -> String {
        let artifact = json!({"artifactId": artifact_id, "parts": [{"text": text}]});
        json!({"result": {"artifactUpdate": {"artifact": artifact, "append": append}}}).to_string()
    }

    fn append(text: &str) -> String {
        chunk("result", true, text)
    }

    fn replace(text: &str) -> String {
        chunk("result", false, text)
    }

    fn assemble(events: &[&str]) -> Transcript {
        let mut transcript = Transcript::default();
        for event in events {
            transcript.apply(event).unwrap();
        }
        transcript
    }

    #[test]
    fn each_token_is_timed_once_whether_it_is_split_joined_or_sent_again() {
        let mut transcript = Transcript::default();
        let mut micros_in = |event: &str| -> Vec<u128> {
            let times = transcript.apply(event).unwrap();
            times.iter().map(Duration::as_micros).collect()
        };
        assert!(micros_in(&replace("w0@")).is_empty());
        assert_eq!(micros_in(&append("1; w1@2;")), [1, 2]);
        assert!(micros_in(&replace("")).is_empty());
        assert_eq!(micros_in(&replace(SENT)), [3]);
        assert!(micros_in(COMPLETED).is_empty());
        transcript.check(SENT).unwrap();
    }

    #[test]
    fn only_a_stream_that_was_cut_off_may_lack_its_end() {
        let start = replace("w0@1;");
        assemble(&[&start]).check(SENT).unwrap();
        assemble(&[&start, COMPLETED]).check(SENT).unwrap_err();
    }

    #[test]
    fn a_gap_a_repeat_or_a_wrong_draft_fails_the_check() {
        let start = replace("w0@1;");
        let gap = append(" w2@3;");
        let elsewhere = chunk("other", true, " w1@2; w2@3;");
        let cases: [&[&str]; 4] = [
            &[&start, &gap],
            &[&start, &append(SENT), COMPLETED],
            &[&start, &gap, &replace(SENT), COMPLETED],
            &[&start, &elsewhere, COMPLETED],
        ];
        for events in cases {
            assert!(assemble(events).check(SENT).is_err(), "{events:?}");
        }
    }
}
