//! Agents that get a new version, or a new approval role, while a task runs.

use super::*;
use crate::replay::Recording;
use crate::replay::candidate::{AgentReplay, NotSent};
use std::sync::Arc;

const OLD: PinId = PinId(1);
const NEW: PinId = PinId(2);

/// `one` and `two` are done by `a`, and are undone when `last` fails.
const TWO_UNDOS: &str = "steps:
  one: { agent: a, expect: any, compensate: { send: undo, expect: any } }
  two: { agent: a, expect: any, needs: one, compensate: { send: undo, expect: any } }
  last: { agent: b, expect: any, needs: two }";

impl TestTask {
    fn require_approval(&mut self, role: &str) -> &mut Self {
        let roles = Arc::make_mut(&mut self.program.approval_roles);
        roles.set_present(&"a".parse().unwrap(), NEW, role.parse().ok());
        self
    }

    fn grant(&mut self, number: usize) -> &mut Self {
        self.decide(vec![Input::ApprovalDecided(ApprovalDecision {
            approval: ApprovalNo(number),
            by: Caller::Operator,
            is_granted: true,
            why: None,
        })])
    }

    fn approvals(&self) -> Vec<(&str, ApprovalState)> {
        let approvals = self.state.approvals.iter();
        approvals
            .map(|one| (one.role.as_str(), one.state))
            .collect()
    }

    fn pin_used_by(&self, child: usize) -> PinId {
        self.state.pin_of(self.last_attempt(child))
    }
}

fn not_started() -> Observation {
    Observation::NotStarted {
        detail: "refused".into(),
        obstacle: Obstacle::Unreachable,
    }
}

#[test]
fn each_undo_goes_to_the_version_that_did_its_work_if_that_stands() {
    for (is_old_back, pin_of_last_undo) in [(true, OLD), (false, NEW)] {
        let mut task = TestTask::new(TWO_UNDOS);
        task.moves.insert(OLD, NEW);
        task.observe(0, completed(json!(1)))
            .observe(1, completed(json!(2)));
        assert_eq!([task.pin_used_by(0), task.pin_used_by(1)], [OLD, NEW]);
        if is_old_back {
            task.moves.clear();
        }
        task.observe(2, failed()).observe(3, completed(json!(null)));
        assert_eq!(task.pin_used_by(3), NEW);
        assert_eq!(task.pin_used_by(4), pin_of_last_undo);
    }
}

#[test]
fn a_new_role_stops_a_resend_and_asks_for_a_new_attempt() {
    let mut task = one_step("");
    task.observe(0, not_started()).require_approval("boss");
    task.run_to_next_timer().run_to_next_timer();
    assert_eq!(task.count_events("send_resumed"), 0);
    assert_eq!(task.approvals(), [("boss", ApprovalState::Pending)]);

    // The new attempt has its approval, so it may be resent.
    task.grant(0).observe(0, not_started()).run_to_next_timer();
    assert_eq!(task.count_events("send_resumed"), 1);
    assert_eq!(task.pin_used_by(0), OLD);
}

#[test]
fn a_grant_by_a_role_that_has_been_replaced_lets_nothing_go() {
    let mut task = TestTask::new(TWO_UNDOS);
    task.require_approval("boss")
        .observe(0, completed(json!(1)));
    task.require_approval("chief").grant(0);
    assert_eq!(
        task.approvals(),
        [
            ("boss", ApprovalState::Superseded),
            ("chief", ApprovalState::Pending)
        ]
    );
    assert_eq!(task.count_events("attempt_started"), 1);
}

#[test]
fn a_canary_needs_its_own_role_as_well_as_the_present_one() {
    let mut task = TestTask::new(TWO_UNDOS);
    Arc::make_mut(&mut task.program.approval_roles).set_canary(OLD, "tester".parse().unwrap());
    task.require_approval("boss")
        .observe(0, completed(json!(1)));
    task.grant(0);
    assert_eq!(task.count_events("attempt_started"), 1);
    task.grant(1);
    assert_eq!(
        task.approvals(),
        [
            ("boss", ApprovalState::Approved),
            ("tester", ApprovalState::Approved)
        ]
    );
    assert_eq!(task.count_events("attempt_started"), 2);
}

#[test]
fn an_approved_call_goes_to_no_candidate_once_its_role_has_gone() {
    let yaml = "steps:
  one: { agent: a, expect: any }
  two: { agent: a, expect: any, needs: one }";
    let mut task = TestTask::new(yaml);
    task.require_approval("boss")
        .observe(0, completed(json!(1)));
    task.grant(0).observe(1, completed(json!(2)));

    let recording = Recording::new(task.state.id, compile(yaml).into(), task.events).unwrap();
    let replay = AgentReplay::new(
        compile(yaml),
        &recording.program().root.name,
        &|_| Ok(Vec::new()),
        "a".parse().unwrap(),
        &["one".to_owned(), "two".to_owned()],
        None,
    );
    let questions = replay.unwrap().questions(&recording);
    assert!(matches!(questions[..], [Ok(_), Err(NotSent::Guarded)]));
}
