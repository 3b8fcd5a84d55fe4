//! Tasks that start late, because the one before them ran until its deadline.

use super::*;
use crate::machine::{Request, TaskAgents, create};
use crate::plan::{Pins, Plan, Program};
use a2a_types::{Message, Part};
use muster_base::{Caller, CallerAuth, PinId};
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

const DAY_SECONDS: u32 = 86_400;
const DAY: Duration = Duration::from_secs(DAY_SECONDS as u64);

fn daily(overlap: OverlapPolicy) -> Schedule {
    every(DAY_SECONDS, overlap, MissedPolicy::Latest)
}

/// One server with no faults, whose every task times out after the default of 24 hours.
struct Server {
    now: Cell<Moment>,
    program: Program,
    stored: RefCell<StoredProgress>,
    /// How long after its deadline a task settles.
    time_to_settle: Duration,
    /// Indexed by the tasks' ids.
    deadlines: RefCell<Vec<Moment>>,
    greatest_lateness: Cell<Duration>,
}

impl Server {
    fn new(time_to_settle: Duration) -> Self {
        let document = json!({"name": "p", "steps": {"s": {"signal": {"name": "n", "key": "k"}}}});
        let plan = Arc::new(Plan::compile(document.into()).unwrap());
        Self {
            now: Cell::default(),
            program: Program::link(plan, &BTreeMap::new()).unwrap(),
            stored: RefCell::default(),
            time_to_settle,
            deadlines: RefCell::default(),
            greatest_lateness: Cell::default(),
        }
    }

    fn deadline_of(&self, id: TaskId) -> Moment {
        self.deadlines.borrow()[id.0.as_u128() as usize]
    }

    fn run_until(&self, end: Moment) {
        while self.now.get() < end {
            match pin!(step(self)).poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(NextStep::Now)) => {}
                Poll::Ready(Ok(NextStep::At(time))) => self.now.set(time),
                other => panic!("the schedule has stopped: {other:?}"),
            }
        }
    }
}

impl TickHost for Server {
    type Error = Infallible;

    fn now(&self) -> Moment {
        self.now.get()
    }

    async fn load(&self) -> Result<StoredProgress, Infallible> {
        Ok(self.stored.borrow().clone())
    }

    async fn schedule(&self) -> Result<Option<Schedule>, Infallible> {
        Ok(Some(daily(OverlapPolicy::Skip)))
    }

    async fn save(&self, stored: &StoredProgress, _: &[TickRecord]) -> Result<(), Infallible> {
        self.stored.replace(stored.clone());
        Ok(())
    }

    async fn has_settled(&self, id: TaskId) -> Result<bool, Infallible> {
        Ok(self.deadline_of(id) + self.time_to_settle <= self.now())
    }

    async fn deadline(&self, id: TaskId) -> Result<Option<Moment>, Infallible> {
        Ok(Some(self.deadline_of(id)))
    }

    async fn find_task(&self, _: Moment) -> Result<Option<TaskId>, Infallible> {
        Ok(None)
    }

    async fn start_task(&self, schedule: &Schedule, tick: Moment) -> Result<TickStart, Infallible> {
        let now = self.now();
        let plan = &self.program.root;
        let mut request = Request::admit(Message::user(vec![Part::text("go")]), plan).unwrap();
        request.deadline_cap = schedule.deadline_cap(tick, now, plan.deadline);
        let id = task(self.deadlines.borrow().len() as u128);
        let agents = TaskAgents::of(&self.program, &Pins::new(), |_| PinId(1));
        let caller = (Caller::Muster, CallerAuth::default());
        let (state, _) = create(id, &self.program, agents, caller, request, now);

        self.deadlines.borrow_mut().push(state.deadline());
        let greatest = self.greatest_lateness.get().max(now.since(tick));
        self.greatest_lateness.set(greatest);
        Ok(TickStart::Task(id))
    }
}

#[test]
fn a_daily_task_that_always_times_out_costs_no_tick_and_does_not_drift() {
    for millis in [100, 3000, 50_000] {
        let time_to_settle = Duration::from_millis(millis);
        let server = Server::new(time_to_settle);
        server.run_until(Moment(0) + DAY * 801);
        let expected = TickTotals {
            started: 800,
            ..TickTotals::default()
        };
        assert_eq!(server.stored.borrow().progress.totals, expected);
        assert!(server.greatest_lateness.get() < time_to_settle + Duration::from_secs(6));
    }
}

#[test]
fn a_late_task_gives_up_only_a_little_time_and_only_to_end_by_a_tick() {
    let seconds_cut = |schedule: &Schedule, late: i64, allowed: u64| {
        let allowed = Duration::from_secs(allowed);
        let deadline = second(86_400 + late) + allowed;
        let cap = schedule.deadline_cap(second(86_400), second(86_400 + late), allowed);
        deadline.since(cap.unwrap_or(deadline)).as_secs()
    };
    let skipping = daily(OverlapPolicy::Skip);
    for (late, allowed, cut) in [
        (5, 86_400, 0),
        (35, 86_400, 30),
        (35, 3600, 0),
        (35, 86_401, 0),
        (3600, 86_400, 0),
    ] {
        assert_eq!(
            seconds_cut(&skipping, late, allowed),
            cut,
            "{late} {allowed}"
        );
    }
    assert_eq!(seconds_cut(&daily(OverlapPolicy::Allow), 35, 86_400), 0);
    let frequent = every(30, OverlapPolicy::Skip, MissedPolicy::Latest);
    assert_eq!(seconds_cut(&frequent, 25, 30), 0);
}
