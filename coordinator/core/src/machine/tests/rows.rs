//! What a task's row says of its versions, and of its spending under each pin.

use super::*;

/// A task begins with this pin for every agent.
const OLD: PinId = PinId(1);
const NEW: PinId = PinId(2);

impl TestTask {
    fn row(&self) -> String {
        self.state.accounts().for_row(&self.program)
    }

    fn versions(&self) -> TaskVersions {
        TaskVersions::of_row(Some(&self.row())).unwrap()
    }

    fn move_to(&mut self, agent: &str, pin: PinId) -> &mut Self {
        let agent = agent.parse().unwrap();
        let event = Event {
            at: self.now,
            kind: EventKind::AgentRepinned { agent, pin },
        };
        self.state.apply(&event).unwrap();
        self.events.push(event);
        self
    }
}

#[test]
fn a_call_counts_under_its_own_pin_which_is_in_use_until_the_call_has_stopped() {
    let mut task = one_step("retry: 1, timeout: 10s, idempotent: true");
    assert!(task.versions().has_plan(task.program.root.digest));
    task.observe(0, acknowledged()).move_to("a", NEW);
    assert_eq!(task.versions().pins, [NEW]);
    assert_eq!(task.versions().busy_pins, [OLD]);

    task.run_to_next_timer();
    assert_eq!(task.duty(0), stop());
    assert_eq!(task.versions().busy_pins, [OLD]);
    task.observe(0, failed());
    while task.last_attempt(0).number == 1 {
        task.run_to_next_timer();
    }
    assert_eq!(task.versions().busy_pins, [NEW]);
    task.sleep(2).observe(0, completed(json!(1)));

    let row = task.row();
    let (_, by_pin) = PinSpending::read(&row).next().unwrap();
    let figures = |one: &PinSpending| (one.pin, one.spent.accepted(), one.spent.total_ms);
    let figures: Vec<_> = by_pin.iter().map(figures).collect();
    assert_eq!(figures, [(Some(OLD), 0, 10_000), (Some(NEW), 1, 2000)]);
    assert_eq!(by_pin[1].latencies.percentile_ms(50), Some(1984));
    let (agent, in_all) = Spent::read(&row).next().unwrap();
    assert_eq!((agent, in_all.calls(), in_all.total_ms), ("a", 2, 12_000));
    assert_eq!(
        task.recovered_state().accounts().for_row(&task.program),
        row
    );
}

#[test]
fn a_pin_that_the_task_has_left_is_kept_for_the_undo_of_its_work() {
    let mut task = TestTask::new(
        "steps:
  book: { agent: a, expect: any, compensate: { send: back, expect: any } }
  pay: { needs: book, agent: b, expect: any }",
    );
    task.observe(0, completed(json!(1))).move_to("a", NEW);
    assert_eq!(task.versions().undo_pins, [OLD]);
    task.observe(1, completed(json!(1)));
    assert!(task.state.settled);
    assert_eq!(task.versions().undo_pins, []);
}

#[test]
fn a_settled_task_names_only_the_pins_at_which_a_resolution_could_start_an_undo() {
    let undo_pins = |keys: &str| {
        let mut task = one_step(keys);
        if task.state.pins.contains_key("b") {
            task.move_to("b", NEW);
        }
        task.observe(0, in_doubt()).observe(0, cannot_seek());
        assert!(task.state.settled);
        task.versions().undo_pins
    };
    assert_eq!(undo_pins(""), []);
    assert_eq!(undo_pins("compensate: { send: back, expect: any }"), [OLD]);
    let by_another = "compensate: { agent: b, send: back, expect: any }";
    assert_eq!(undo_pins(by_another), [NEW]);
}

#[test]
fn a_row_of_format_1_has_its_spending_under_no_pin() {
    let row = r#"{"a":[2,500,300],"b":[]}"#;
    assert_eq!(TaskVersions::of_row(Some(row)), None);
    let (_, by_pin) = PinSpending::read(row).next().unwrap();
    assert_eq!((by_pin[0].pin, by_pin[0].spent.accepted()), (None, 2));
}
