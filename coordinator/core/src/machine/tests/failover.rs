//! A task whose version of an agent is down, while a later one answers.

use super::outages::{bad_gateway, connection_refused};
use super::*;

const OLD: PinId = PinId(1);
const NEW: PinId = PinId(2);

/// The breaker of the old version.
#[derive(Clone, Copy, PartialEq)]
enum OldBreaker {
    Closed,
    Open,
}

impl TestTask {
    /// Decides as for an agent that has been replaced, with a plan that fits the new version.
    fn decide_beside_new_version(&mut self, breaker: OldBreaker, inputs: Vec<Input>) -> &mut Self {
        let mut admit = |request: AdmissionRequest<'_>| match request.purpose {
            _ if request.pin == NEW => Admission::Go(self.capabilities),
            AdmissionPurpose::OtherVersion => Admission::Repin(NEW),
            _ if breaker == OldBreaker::Closed => Admission::Go(self.capabilities),
            purpose if purpose.continues_an_attempt() => Admission::VersionDown("down".into()),
            _ => Admission::Repin(NEW),
        };
        let decided = decide(&mut self.state, &self.program, inputs, self.now, &mut admit);
        self.events.extend(decided.events);
        self
    }

    fn observe_old_version(&mut self, child: usize, observation: Observation) -> &mut Self {
        let input = Input::Observed(self.last_attempt(child), observation);
        self.decide_beside_new_version(OldBreaker::Open, vec![input])
    }

    fn fire_next_timer_while(&mut self, breaker: OldBreaker) -> &mut Self {
        self.now = self.state.next_timer().expect("a timer");
        self.decide_beside_new_version(breaker, Vec::new())
    }

    fn pins_of_attempts(&self, child: usize) -> Vec<PinId> {
        let attempts = self.state.child(ChildNo(child)).attempts.iter();
        attempts.map(|attempt| attempt.pin).collect()
    }
}

#[test]
fn a_refused_send_moves_with_no_retry_even_if_its_step_does_not_wait() {
    for keys in ["", "on_unavailable: fail"] {
        let mut task = one_step(keys);
        task.observe_old_version(0, connection_refused())
            .fire_next_timer_while(OldBreaker::Open)
            .fire_next_timer_while(OldBreaker::Open);
        assert_eq!(task.pins_of_attempts(0), [OLD, NEW], "{keys}");
        assert_eq!(task.now.since(task.state.created).as_secs(), 0);
        task.observe(0, completed(json!(1)));
        assert_eq!(task.result(), json!({"s": 1}));
    }
}

#[test]
fn one_refused_send_moves_nothing_and_a_second_fails_a_step_that_does_not_wait() {
    let mut task = one_step("on_unavailable: fail");
    task.observe_old_version(0, connection_refused())
        .fire_next_timer_while(OldBreaker::Closed);
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    task.observe_old_version(0, connection_refused());
    assert_eq!(task.outcomes(), ["failed"]);
    assert_eq!(task.count_events("agent_repinned"), 0);
}

#[test]
fn a_send_in_doubt_waits_for_its_own_version_and_holds_up_no_other_child() {
    let mut task = one_step_at_deduping_agent("for_each: [0, 1, 2], concurrency: 2");
    let message = task.sent_message(0);
    task.observe_old_version(0, bad_gateway())
        .fire_next_timer_while(OldBreaker::Open)
        .observe_old_version(1, completed(json!(1)));
    assert_eq!(task.duty(0), None);
    assert_eq!(task.report()["waitingFor"][0]["cause"], json!("down"));
    assert_eq!(task.pins_of_attempts(2), [NEW]);

    task.fire_next_timer_while(OldBreaker::Closed);
    assert_eq!(task.pins_of_attempts(0), [OLD]);
    assert_eq!(task.duty(0), Some(Duty::Send(1)));
    assert_eq!(task.sent_message(0), message);
}
