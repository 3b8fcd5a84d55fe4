//! The error for an event that does not fit the state, as one from a damaged ledger might not.

use super::*;

/// Text from a caller or an agent. The error is logged, so it must never quote this.
const PRIVATE_TEXT: &str = "card 4111 1111";

fn child_failed(at: Moment) -> Event {
    let kind = EventKind::ChildEnded {
        child: ChildNo(0),
        outcome: Outcome::Failed,
        payload: payload::WorkEnded::failed(PRIVATE_TEXT),
    };
    Event { at, kind }
}

#[test]
fn an_illegal_transition_names_the_event_and_the_state_but_no_payload() {
    let message = Message::user(vec![Part::text(PRIVATE_TEXT)]);
    let mut task = TestTask::with_message("steps: { s: { agent: a, expect: any } }", message);
    task.observe(0, completed(json!(PRIVATE_TEXT)));

    let error = task.state.apply(&child_failed(task.now)).unwrap_err();
    let text = error.to_string();
    assert!(text.contains(r#""type":"child_ended""#), "{text}");
    assert!(text.contains("the task is completed"), "{text}");
    assert!(text.contains("child 0 has ended accepted"), "{text}");
    assert!(!text.contains(PRIVATE_TEXT), "{text}");
    assert!(!format!("{error:?}").contains(PRIVATE_TEXT));
}

#[test]
fn a_wrong_first_event_is_named_without_its_payload() {
    let id = TaskId(uuid::Uuid::from_u128(7));
    let error = State::begin(id, &child_failed(Moment(0))).unwrap_err();
    let text = error.to_string();
    assert!(text.contains(r#""type":"child_ended""#), "{text}");
    assert!(text.contains("must be `task_created`"), "{text}");
    assert!(!text.contains(PRIVATE_TEXT), "{text}");
}
