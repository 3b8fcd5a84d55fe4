//! Which signals a redrive reuses once work has been undone.

use super::waits::offer;
use super::*;

const PAID: &str = "paid: { signal: { name: payment, key: k } }";
const UNDOABLE: &str = "agent: a, expect: { type: integer }, compensate: { expect: any }";

fn start(steps: &str) -> TestTask {
    let steps = steps.replace("PAID", PAID).replace("UNDOABLE", UNDOABLE);
    TestTask::new(&format!("steps: {{ {steps} }}"))
}

impl TestTask {
    /// Sends each wait its signal. The agent `b` fails once nothing else is left to do, and all
    /// other calls and undos succeed.
    fn run_until_settled(&mut self) -> &mut Self {
        while !self.state.settled {
            let wait = self.state.signals().open().next();
            let open = self.state.children.iter();
            let child = open
                .filter(|child| child.verdict.is_none())
                .map(|child| (child.agent.as_str() == "b", child.number.0))
                .min();
            match (wait, child) {
                (Some(wait), _) => {
                    let number = wait.number.0;
                    self.decide(vec![offer(number, &number.to_string(), json!(5))])
                }
                (None, Some((true, child))) => self.observe(child, failed()),
                (None, Some((false, child))) => self.observe(child, completed(json!(1))),
                (None, None) => panic!("the task is stuck"),
            };
        }
        self
    }

    /// The paths of the steps that wait for a signal.
    fn waiting_steps(&self) -> Vec<String> {
        let waits = self.state.step_waits();
        let paths = waits.open().map(|wait| waits.describe(wait).step_path);
        paths.map(|path| path.to_string()).collect()
    }
}

#[test]
fn a_redrive_waits_anew_if_work_that_was_built_on_its_signal_was_undone() {
    for (steps, waiting) in [
        (
            "PAID, s: { UNDOABLE, send: '${{ steps.paid.result }}' }",
            "paid",
        ),
        ("PAID, s: { UNDOABLE, needs: paid }", "paid"),
        (
            "PAID, s: { UNDOABLE, if: '${{ steps.paid.result > 0 }}' }",
            "paid",
        ),
        (
            "PAID, v: { value: '${{ steps.paid.result }}' }, s: { UNDOABLE, needs: v }",
            "paid",
        ),
        (
            "PAID, g: { steps: { s: { UNDOABLE, needs: paid } } }",
            "paid",
        ),
        (
            "g: { steps: { PAID } }, s: { UNDOABLE, needs: g }",
            "g.paid",
        ),
        (
            "g: { repeat: { max: 2 }, steps: { PAID, s: { UNDOABLE, if: '${{ round == 2 }}' } } }",
            "g#1.paid",
        ),
    ] {
        let mut task = start(&format!("{steps}, ship: {{ agent: b, expect: any }}"));
        assert_eq!(task.run_until_settled().count_events("undo_started"), 1);
        let mut redrive = task.redrive();
        assert_eq!(redrive.waiting_steps(), [waiting], "{steps}");
        assert_eq!(redrive.agents(), ["b"], "{steps}");

        // The signal does not come back further down the chain.
        redrive.observe(0, failed());
        assert_eq!(redrive.redrive().waiting_steps(), [waiting], "{steps}");
    }
}

#[test]
fn a_redrive_reuses_its_signal_if_only_other_work_was_undone() {
    for steps in [
        "s: { UNDOABLE }, paid: { needs: s, signal: { name: payment, key: k } }",
        "s: { UNDOABLE }, PAID, t: { needs: paid, agent: a, expect: any }",
    ] {
        let ship = "ship: { needs: paid, agent: b, expect: any, compensate: { expect: any } }";
        let mut task = start(&format!("{steps}, {ship}"));
        assert_eq!(task.run_until_settled().count_events("undo_started"), 1);
        let mut redrive = task.redrive();
        redrive.observe(0, completed(json!(1)));
        assert!(redrive.waiting_steps().is_empty(), "{steps}");
        assert!(redrive.agents().contains(&"b"), "{steps}");
    }
}

#[test]
fn the_undo_of_an_attempt_that_a_retry_replaced_leaves_the_signal() {
    let mut task = start(
        "PAID, s: { UNDOABLE, needs: paid, retry: 1 }, \
         ship: { needs: s, agent: b, expect: any, on_failure: continue }",
    );
    task.decide(vec![offer(0, "a", json!(5))]);
    task.observe(0, completed(json!("invalid")));
    task.run_to_next_timer().run_until_settled();
    assert_eq!(task.count_events("undo_started"), 1);
    assert_eq!(task.redrive().outcomes(), ["accepted", "working"]);
}

#[test]
fn only_the_item_whose_work_was_undone_waits_anew() {
    let mut task = start(
        "g: { for_each: [x, y], require: any, steps: { PAID, s: { UNDOABLE, needs: paid }, \
         ship: { needs: s, if: \"${{ item == 'y' }}\", agent: b, expect: any } } }",
    );
    assert_eq!(task.run_until_settled().count_events("undo_started"), 1);
    assert_eq!(task.redrive().waiting_steps(), ["g[1].paid"]);
}
