//! The caller of a plan test, which reads the task's drafts as soon as they change.

use crate::drafts::{DraftChange, Transcript, TranscriptCursor};
use a2a_types::Part;

#[derive(Default)]
pub(super) struct ScriptedCaller {
    cursor: TranscriptCursor,
    /// The provisional text that it has now.
    text: String,
    /// The text that it had each time that some of it was taken back.
    withdrawn: Vec<String>,
}

impl ScriptedCaller {
    pub(super) fn read(&mut self, transcript: &Transcript) {
        while let Some(change) = self.cursor.read(transcript) {
            match change {
                DraftChange::Append(parts) => self.append(&parts),
                DraftChange::Replace(parts) => {
                    if !self.text.is_empty() {
                        self.withdrawn.push(std::mem::take(&mut self.text));
                    }
                    self.append(&parts);
                }
                DraftChange::Note(_) => {}
            }
        }
    }

    fn append(&mut self, parts: &[Part]) {
        let texts = parts.iter().filter(|part| part.filename.is_none());
        self.text.extend(texts.filter_map(Part::as_text));
    }

    /// What a test's `streamed` is compared with: the text before each withdrawal, and at the end.
    pub(super) fn streamed(&self) -> Vec<&str> {
        let texts = self.withdrawn.iter().chain([&self.text]);
        texts
            .map(String::as_str)
            .filter(|text| !text.is_empty())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::Source;
    use crate::plan::test_file::PlanTestFile;
    use crate::simulation::run_plan_test;
    use std::collections::BTreeMap;

    const CHECKED: &str = "
name: checked
steps:
  route: { agent: router, expect: text }
  answer:
    needs: route
    agent: writer
    stream: true
    expect: text
    check: ${{ result != 'Bad.' }}
    retry: 1
output: ${{ steps.answer.result }}
";
    const HEDGED: &str = "
name: hedged
steps:
  intro: { agent: host, stream: true, expect: any }
  answer:
    needs: intro
    agent: [slow, fast]
    idempotent: true
    hedge: 1s
    stream: true
    expect: text
  log: { needs: answer, agent: logger, expect: any }
";

    /// Why each of the tests fails, or else why their file is refused.
    fn faults(plan: &str, tests: &str) -> Vec<String> {
        let source = Source::gather(
            "plan.yaml".into(),
            plan.into(),
            |_: &str| Err(String::new()),
        );
        let (program, _warnings) = source
            .check(&BTreeMap::new(), None)
            .unwrap_or_else(|errors| panic!("{}", errors[0].rendered));
        let file = PlanTestFile::read("plan.test.yaml", tests);
        match file.and_then(|file| file.compile(&program)) {
            Ok((tests, pins)) => tests
                .iter()
                .flat_map(|test| run_plan_test(&program, &pins, test).faults)
                .collect(),
            Err(errors) => errors.into_iter().map(|error| error.rendered).collect(),
        }
    }

    #[test]
    fn a_test_sees_each_draft_that_was_withdrawn_and_then_the_last() {
        let tests = "
agents:
  router: { answer: Not for people. }
tests:
  rejected:
    agents:
      writer: [{ answer: Bad., times: 1 }, { answer: Good. }]
    expect: { streamed: [Bad., Good.], result: Good. }
  failed halfway:
    agents:
      writer: [{ draft: Once upon, fail: broken, times: 1 }, { answer: Good. }]
    expect: { streamed: [Once upon, Good.] }
  canceled:
    agents:
      writer: { answer: Good., after: 1m }
    cancel_after: 1s
    expect: { streamed: [Good.], state: canceled }
  crashed:
    agents:
      writer: { answer: Good., after: 1m }
    crash_after: 1s
    expect: { streamed: [Good.] }
  with reasoning:
    agents:
      writer: { answer: <think>Hm.</think>Good. }
    expect: { streamed: [Good.] }
  silent:
    agents:
      writer: { fail: broken }
    expect: { streamed: [], state: failed }
";
        assert_eq!(faults(CHECKED, tests), [""; 0]);
    }

    #[test]
    fn a_test_sees_drafts_take_turns() {
        let tests = r#"
tests:
  beaten:
    agents:
      host: { draft: Hello., answer: { mood: good } }
      slow: { answer: Slow., after: 1m }
      fast: { answer: Fast. }
      logger: { answer: ok }
    expect: { streamed: ["Hello.\n\nSlow.", "Hello.\n\nFast."] }
"#;
        assert_eq!(faults(HEDGED, tests), [""; 0]);
    }

    #[test]
    fn a_test_fails_if_other_text_is_streamed() {
        let tests = "
tests:
  unaware of the first draft:
    agents:
      router: { answer: writer }
      writer: [{ answer: Bad., times: 1 }, { answer: Good. }]
    expect: { streamed: [Good.] }
";
        let fault = r#"streamed: expected ["Good."], got ["Bad.","Good."]"#;
        assert_eq!(faults(CHECKED, tests), [fault]);
    }

    #[test]
    fn a_draft_of_work_that_never_begins_is_refused() {
        let tests = "
tests:
  refused:
    agents:
      writer: { draft: Hello., fault: refuse }
    expect: { state: failed }
";
        let faults = faults(CHECKED, tests);
        assert!(faults[0].contains("`draft`"), "{faults:?}");
    }
}
