//! Which drafts a task's caller is shown, and in what order.

use super::*;
use crate::drafts::{DraftChange, DraftEdit, DraftKey, DraftReader, Drafts, TranscriptCursor};

/// A task with its drafts, which follow each decision as they do in a driver.
struct StreamingTask {
    task: TestTask,
    drafts: Drafts,
}

impl StreamingTask {
    fn new(steps: &str) -> Self {
        // The step `hold` keeps the task from ending. Its child is number 0.
        let task = TestTask::new(&format!(
            "steps: {{ hold: {{ agent: c, expect: any }}, {steps} }}"
        ));
        let mut drafts = Drafts::default();
        drafts.restore(&task.state, &task.program);
        Self { task, drafts }
    }

    fn act(&mut self, action: impl FnOnce(&mut TestTask) -> &mut TestTask) -> &mut Self {
        let known = self.task.events.len();
        let task = action(&mut self.task);
        self.drafts
            .follow(&task.state, &task.program, &task.events[known..]);
        self
    }

    fn key(&self, child: usize) -> DraftKey {
        DraftKey::of(&self.task.state, self.task.last_attempt(child)).unwrap()
    }

    fn say(&mut self, child: usize, text: &str) -> &mut Self {
        self.drafts
            .edit(self.key(child), DraftEdit::Append(text.into()));
        self
    }

    fn finish(&mut self, child: usize, result: &str) -> &mut Self {
        self.act(|task| task.observe(child, completed(result.into())))
    }

    #[track_caller]
    fn shows(&mut self, expected: &str) -> &mut Self {
        let text = match TranscriptCursor::default().read(&self.drafts.transcript) {
            Some(DraftChange::Replace(parts)) => Message::agent(parts).text(),
            _ => String::new(),
        };
        assert_eq!(text, expected);
        self
    }
}

const STREAMS: &str = "expect: any, stream: true";

#[test]
fn the_slots_of_a_for_each_take_turns_in_order() {
    StreamingTask::new(&format!(
        "s: {{ agent: a, for_each: [x, y, z], {STREAMS} }}"
    ))
    .say(0, "silent")
    .say(2, "Two")
    .say(3, "Three")
    .shows("")
    .say(1, "On")
    .shows("On")
    .finish(3, "Three!")
    .shows("On")
    .finish(1, "One")
    .shows("One\n\nTwo")
    .say(2, " more")
    .shows("One\n\nTwo more")
    .finish(2, "Two")
    .shows("One\n\nTwo\n\nThree!");
}

#[test]
fn a_retry_starts_a_new_draft_that_the_old_attempt_cannot_add_to() {
    let mut task = StreamingTask::new(&format!(
        "s: {{ agent: a, retry: 1, check: \"${{{{ result == 'good' }}}}\", {STREAMS} }}"
    ));
    let first = task.key(1);
    task.say(1, "bad").shows("bad").finish(1, "bad").shows("");
    task.act(TestTask::run_to_next_timer).say(1, "go");
    task.drafts.edit(first, DraftEdit::Append("late".into()));
    task.shows("go");
}

#[test]
fn a_draft_that_is_beaten_in_a_hedge_gives_way_to_the_winner() {
    StreamingTask::new(&format!(
        "s: {{ agent: [a, b], hedge: 0s, idempotent: true, {STREAMS} }}"
    ))
    .say(2, "Slow")
    .say(1, "Qui")
    .shows("Slow")
    .finish(1, "Quick")
    .shows("Quick");
}

#[test]
fn an_accepted_result_is_withdrawn_if_it_loses_a_vote_or_its_round_is_repeated() {
    StreamingTask::new(&format!(
        "s: {{ agent: [a, b, c], combine: vote, {STREAMS} }}"
    ))
    .finish(1, "no")
    .shows("no")
    .finish(2, "yes")
    .finish(3, "yes")
    .shows("yes");
    StreamingTask::new(&format!(
        "s: {{ agent: a, repeat: {{ max: 2 }}, {STREAMS} }}"
    ))
    .say(1, "First")
    .finish(1, "First")
    .shows("")
    .say(2, "Second")
    .finish(2, "Second")
    .shows("Second");
}

#[test]
fn a_group_streams_the_calls_that_are_meant_for_people_until_it_fails() {
    let group = "g: { stream: true, on_failure: continue, steps: {
        json: { agent: a, expect: { type: string } },
        quiet: { agent: a, expect: any, stream: false },
        talk: { agent: b, expect: any } } }";
    StreamingTask::new(group)
        .say(1, "{}")
        .say(2, "Hush")
        .say(3, "Hello")
        .shows("Hello")
        .finish(3, "Hello")
        .finish(2, "Hush")
        .shows("Hello")
        .act(|task| task.observe(1, failed()))
        .shows("");
}

#[test]
fn a_new_owner_shows_the_accepted_results_and_takes_nothing_back_before_it_has_read_the_agent() {
    let mut task = StreamingTask::new(&format!("s: {{ agent: a, for_each: [x, y], {STREAMS} }}"));
    task.finish(1, "One")
        .act(|task| task.observe(2, acknowledged()))
        .say(2, "Tw");
    let mut subscriber = TranscriptCursor::default();
    assert!(subscriber.read(&task.drafts.transcript).is_some());

    task.drafts
        .restore(&task.task.recovered_state(), &task.task.program);
    task.shows("One");
    assert_eq!(subscriber.read(&task.drafts.transcript), None);
    task.say(2, "Two");
    let rest = DraftChange::Append(vec![Part::text("o")]);
    assert_eq!(subscriber.read(&task.drafts.transcript), Some(rest));
}

#[test]
fn an_agent_that_a_new_owner_cannot_reach_holds_up_no_withdrawal() {
    let mut task = StreamingTask::new(&format!(
        "one: {{ agent: a, on_failure: continue, {STREAMS} }}, two: {{ agent: b, {STREAMS} }}"
    ));
    task.act(|task| task.observe(1, acknowledged()))
        .act(|task| task.observe(2, acknowledged()))
        .say(1, "Wrong");
    let mut subscriber = TranscriptCursor::default();
    assert!(subscriber.read(&task.drafts.transcript).is_some());

    task.drafts
        .restore(&task.task.recovered_state(), &task.task.program);
    task.act(|task| task.observe(1, failed()))
        .act(|task| task.observe(2, Observation::ContactError(Some("down".into()))));
    let withdrawal = DraftChange::Replace(Vec::new());
    assert_eq!(subscriber.read(&task.drafts.transcript), Some(withdrawal));
}

#[test]
fn a_new_owner_that_subscribes_just_after_the_first_token_does_not_lose_it() {
    let working = |token: &str| {
        let message = Message::agent(vec![Part::text(token)]);
        json!({"state": "TASK_STATE_WORKING", "message": message})
    };
    let snapshot = json!({"task": {"id": REMOTE_ID, "status": working("<think>")}});
    let updates = ["A", " secret.", "</think>", "\n\nNine", " bridges."]
        .map(|token| json!({"statusUpdate": {"taskId": REMOTE_ID, "status": working(token)}}));

    let mut task = StreamingTask::new(&format!("s: {{ agent: a, {STREAMS} }}"));
    let mut reader = DraftReader::default();
    let shown = ["", "", "", "", "Nine", "Nine bridges."];
    for (event, text) in [snapshot].into_iter().chain(updates).zip(shown) {
        reader.read_event(&serde_json::from_value(event).unwrap());
        for edit in reader.take_edits() {
            task.drafts.edit(task.key(1), edit);
        }
        task.shows(text);
    }
}

#[test]
fn nothing_is_kept_once_the_task_has_ended() {
    let mut task = StreamingTask::new(&format!("s: {{ agent: a, {STREAMS} }}"));
    task.say(1, "Hello").act(TestTask::cancel).shows("");
    assert!(task.drafts.transcript.is_closed());
}
