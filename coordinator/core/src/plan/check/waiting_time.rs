//! Finds constant sleeps, delays and signal deadlines that would pass the plan's own deadline.
//!
//! A step is reckoned to begin after the sleeps that are sure to come before it, and to take all of
//! its rounds. Calls and computed times count as no time, since nothing is known of them here.
//!
//! A constant timestamp is held against the deadline of a task that begins at the time of the check.
//! A later task has a later deadline, so a plan that has passed will always pass.
//!
//! A plan with such a step is refused when it is added, run from a file or proposed. A stored plan
//! is not checked again.

use crate::plan::problem::Problem;
use crate::plan::{Body, Plan, Program, Step, WaitTime, Work};
use muster_base::{Moment, PlanName, format_duration};
use std::collections::BTreeMap;
use std::time::Duration;

/// How long some steps spend on their constant waits.
#[derive(Clone, Copy, Default)]
struct Span {
    /// Whatever the input is, and whenever the signals come.
    least: Duration,
    /// If every round is run, and no signal comes before its time is nearly up.
    most: Duration,
}

impl Span {
    fn capped(self, deadline: Option<Duration>) -> Self {
        let cap = deadline.unwrap_or(Duration::MAX);
        Self {
            least: self.least.min(cap),
            most: self.most.min(cap),
        }
    }
}

struct Reckoner<'a> {
    /// `None` if the stored plans have not been looked up.
    program: Option<&'a Program>,
    stored_plans: BTreeMap<PlanName, Span>,
}

impl Plan {
    pub(crate) fn overlong_waits(&self, program: Option<&Program>) -> Vec<Problem> {
        let mut reckoner = Reckoner {
            program,
            stored_plans: BTreeMap::new(),
        };
        let timeline = reckoner.timeline(&self.body);
        let mut problems = Vec::new();
        for (step, (start, span)) in self.body.steps.iter().zip(timeline) {
            // If the step begins too late, the fault is that of a step before it.
            if start < self.deadline && start.saturating_add(span.most) >= self.deadline {
                problems.push(self.overlong_wait(step, start, span.most));
            }
        }
        problems
    }

    fn overlong_wait(&self, step: &Step, start: Duration, length: Duration) -> Problem {
        let mut what = format!("may wait for {}", format_duration(length));
        let mut help = "give the plan a longer `deadline`, or shorten the wait";
        if let Work::Repeat(_, repeat) = &step.work {
            what += &format!(" over {} rounds", repeat.max);
            help = "give the plan a longer `deadline`, or lower `max` or the wait";
        }
        if !start.is_zero() {
            what += &format!(", after {} of sleep", format_duration(start));
        }
        what += &format!(", but {}", self.describe_deadline());
        Problem::about(&step.path, what).on_key().help(help)
    }

    fn describe_deadline(&self) -> String {
        let default = match self.document.get("deadline") {
            Some(_) => "",
            None => " by default",
        };
        let deadline = format_duration(self.deadline);
        format!("the task's deadline is {deadline}{default}")
    }
}

impl Program {
    /// Finds the waits until a constant time that a task which begins `now` would not live to see.
    pub(crate) fn times_past_deadline(&self, now: Moment) -> Vec<Problem> {
        let deadline = now + self.root.deadline;
        let check = |step: &Step| {
            let until = constant_end(step).filter(|until| *until >= deadline)?;
            let what = format!(
                "may wait until {:.0}, but {}, so a task that begins now ends at {:.0}",
                until.timestamp(),
                self.root.describe_deadline(),
                deadline.timestamp()
            );
            let help = "give the plan a longer `deadline`, or wait until an earlier time";
            Some(Problem::about(&step.path, what).on_key().help(help))
        };
        let own_steps = self.root.body.all_steps().into_iter();
        let mut problems: Vec<_> = own_steps.filter_map(check).collect();
        for nested in self.nested.values() {
            let found = nested.plan.body.all_steps().into_iter().filter_map(check);
            problems.extend(found.map(|it| it.in_nested_plan(&nested.plan, &nested.entry)));
        }
        problems
    }
}

/// The step's `sleep`, `delay` or `deadline`, if that is a constant timestamp.
fn constant_end(step: &Step) -> Option<Moment> {
    match &step.work {
        Work::Sleep(time) => time.constant_end(),
        Work::Signal(signal) => signal.deadline.as_ref()?.constant_end(),
        Work::Ask(ask) => ask.deadline.as_ref()?.constant_end(),
        Work::Repeat(_, repeat) => repeat.delay.as_ref()?.constant_end(),
        _ => None,
    }
}

impl Reckoner<'_> {
    /// For each of the body's steps: its earliest start, and how long it waits.
    fn timeline(&mut self, body: &Body) -> Vec<(Duration, Span)> {
        let spans: Vec<_> = body.steps.iter().map(|step| self.of_step(step)).collect();
        let mut starts = vec![None; spans.len()];
        (0..spans.len())
            .map(|at| (earliest_start(body, &spans, &mut starts, at), spans[at]))
            .collect()
    }

    fn of_body(&mut self, body: &Body) -> Span {
        let mut whole = Span::default();
        for (start, span) in self.timeline(body) {
            whole.least = whole.least.max(start.saturating_add(span.least));
            whole.most = whole.most.max(start.saturating_add(span.most));
        }
        whole
    }

    fn of_step(&mut self, step: &Step) -> Span {
        let mut span = self.of_work(&step.work);
        // The step may be skipped, or have no items.
        if step.condition.is_some() || step.for_each.is_some() {
            span.least = Duration::ZERO;
        }
        span
    }

    fn of_work(&mut self, work: &Work) -> Span {
        let fixed = |time: Option<&WaitTime>| time.and_then(WaitTime::fixed).unwrap_or_default();
        match work {
            Work::Sleep(time) => Span {
                least: fixed(Some(time)),
                most: fixed(Some(time)),
            },
            Work::Signal(signal) => Span {
                least: Duration::ZERO,
                most: fixed(signal.deadline.as_ref()),
            },
            Work::Ask(ask) => Span {
                least: Duration::ZERO,
                most: fixed(ask.deadline.as_ref()),
            },
            Work::Group(body, deadline) => self.of_body(body).capped(*deadline),
            Work::Plan(name, _, deadline) => self.of_stored_plan(name).capped(*deadline),
            Work::Repeat(round, repeat) => {
                let round = self.of_body(round);
                let delay = fixed(repeat.delay.as_ref());
                let over = |rounds: usize, each: Duration| {
                    let delays = delay.saturating_mul(rounds as u32 - 1);
                    each.saturating_mul(rounds as u32).saturating_add(delays)
                };
                let fewest_rounds = match repeat.until {
                    Some(_) => 1,
                    None => repeat.max,
                };
                Span {
                    least: over(fewest_rounds, round.least),
                    most: over(repeat.max, round.most),
                }
            }
            _ => Span::default(),
        }
    }

    fn of_stored_plan(&mut self, name: &PlanName) -> Span {
        let Some(program) = self.program else {
            return Span::default();
        };
        if let Some(span) = self.stored_plans.get(name) {
            return *span;
        }
        let plan = program.plan(name);
        let span = self.of_body(&plan.body).capped(Some(plan.deadline));
        self.stored_plans.insert(name.clone(), span);
        span
    }
}

/// The earliest start of the step at position `at`. `starts` holds those that are known already.
fn earliest_start(
    body: &Body,
    spans: &[Span],
    starts: &mut [Option<Duration>],
    at: usize,
) -> Duration {
    if let Some(start) = starts[at] {
        return start;
    }
    // A plan with errors is checked too, and this ends the recursion if its steps form a cycle.
    starts[at] = Some(Duration::ZERO);
    let mut start = Duration::ZERO;
    for dependency in &body.steps[at].dependencies {
        let mut names = body.steps.iter().map(|step| &step.name);
        if let Some(before) = names.position(|name| *name == dependency.step) {
            let began = earliest_start(body, spans, starts, before);
            start = start.max(began.saturating_add(spans[before].least));
        }
    }
    starts[at] = Some(start);
    start
}
