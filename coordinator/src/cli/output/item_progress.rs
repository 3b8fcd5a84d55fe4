//! Shows a large task's progress on stderr, by items: done, failed and left.
//!
//! At a terminal, the counts are drawn in place under a bar. Anywhere else they are printed every
//! few seconds. Either way, a step gets a line that stays when it ends.
//!
//! The owner passes on each new [`TaskProgress`], and calls [`ItemDisplay::refresh`] about every
//! [`REFRESH_INTERVAL`], since a task that is stuck reports nothing.

use super::{Printer, duration_ms, elapsed, one_line};
use indicatif::{MultiProgress, ProgressBar};
use jiff::Timestamp;
use muster_base::{clip, counted};
use muster_core::machine::WaitCause;
use muster_core::machine::batch::{ItemProgress, TaskProgress};
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

pub(crate) const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// The time between two reports off a terminal.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// The same, if the report would say nothing new.
const REPEAT_INTERVAL: Duration = Duration::from_secs(60);
/// A rate is taken over at least this long and this many items, once there have been that many.
const RATE_WINDOW: Duration = Duration::from_secs(30);
const RATE_WINDOW_ITEMS: usize = 100;
const MIN_RATE_WINDOW: Duration = Duration::from_secs(1);
/// A step has stalled once no item has ended for this long, and for this many times the usual gap
/// between two items.
const MIN_STALL: Duration = Duration::from_secs(3);
const STALL_GAPS: f64 = 5.0;
const MAX_REASON_CHARS: usize = 200;

const TEMPLATE: &str = "{bar:40.green} {percent}%\n{msg}";

/// Identifies one run of a step. A step in a repeat has a run for each round.
type RunKey = (String, Timestamp);

pub(super) struct ItemDisplay {
    out: Printer,
    screen: MultiProgress,
    /// False if stderr is not a terminal.
    draws_in_place: bool,
    bar: Option<ProgressBar>,
    latest: Option<TaskProgress>,
    rates: HashMap<RunKey, RateMeter>,
    /// The steps that have had their last line.
    ended: HashSet<RunKey>,
    /// What was last printed off a terminal, and when.
    last_report: Option<(String, Instant)>,
}

impl ItemDisplay {
    pub(super) fn new(out: Printer, screen: MultiProgress) -> Self {
        Self {
            out,
            draws_in_place: !screen.is_hidden(),
            screen,
            bar: None,
            latest: None,
            rates: HashMap::new(),
            ended: HashSet::new(),
            last_report: None,
        }
    }

    /// Takes in new counts, and shows nothing yet.
    pub(super) fn record(&mut self, progress: &TaskProgress) {
        for step in &progress.steps {
            let meter = self.rates.entry(key_of(step)).or_default();
            meter.record(step.done + step.failed, Instant::now());
        }
        self.latest = Some(progress.clone());
    }

    pub(super) fn refresh(&mut self) {
        let Some(progress) = self.latest.take() else {
            return;
        };
        let now = Instant::now();
        let mut lines = Vec::new();
        for step in &progress.steps {
            if let Some(end) = step.ended_at {
                if self.ended.insert(key_of(step)) {
                    self.screen.suspend(|| self.out.note(last_line(step, end)));
                }
            } else {
                let rate = self.rates[&key_of(step)].per_second(now);
                lines.push(running_line(step, rate, &progress, Timestamp::now()));
            }
        }
        lines.extend(wait_lines(&progress));
        if lines.is_empty() {
            self.remove_bar();
        } else if self.draws_in_place {
            self.draw(&progress, lines.join("\n"));
        } else {
            self.report(&progress, lines.join("\n"), now);
        }
        self.latest = Some(progress);
    }

    pub(super) fn remove_bar(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            self.screen.remove(&bar);
        }
    }

    fn draw(&mut self, progress: &TaskProgress, text: String) {
        let new_bar = || self.screen.add(super::progress::new_bar(TEMPLATE));
        let bar = self.bar.get_or_insert_with(new_bar);
        let running = || progress.steps.iter().filter(|step| step.ended_at.is_none());
        bar.set_length(running().map(|step| step.total as u64).sum());
        bar.set_position(running().map(|step| (step.total - step.left) as u64).sum());
        bar.set_message(text);
    }

    fn report(&mut self, progress: &TaskProgress, text: String, now: Instant) {
        let is_due = match &self.last_report {
            None => true,
            Some((last, at)) if *last == text => !progress.dormant && now - *at >= REPEAT_INTERVAL,
            Some((_, at)) => now - *at >= REPORT_INTERVAL,
        };
        if is_due {
            self.out.note(&text);
            self.last_report = Some((text, now));
        }
    }
}

fn key_of(step: &ItemProgress) -> RunKey {
    (step.step.clone(), step.started_at)
}

fn counts(step: &ItemProgress) -> String {
    format!(
        "{}: {} of {} done, {} failed, {} left",
        step.step, step.done, step.total, step.failed, step.left
    )
}

/// The counts, with the rate and an estimate unless the task is held up.
pub(super) fn running_line(
    step: &ItemProgress,
    per_second: Option<f64>,
    progress: &TaskProgress,
    now: Timestamp,
) -> String {
    let mut line = counts(step);
    let mut agent_waits = progress.waiting_for.iter();
    let is_held_up = progress.paused
        || progress.dormant
        || progress.in_doubt >= step.left
        || agent_waits.any(|wait| wait.cause != WaitCause::Busy);
    let Some(per_second) = per_second.filter(|_| !is_held_up) else {
        return line;
    };
    let seconds_to_go = (step.left as f64 / per_second).ceil();
    line += &format!(
        "; {}, about {} to go",
        describe_rate(per_second),
        describe_estimate(seconds_to_go as u64)
    );
    if seconds_to_go > now.duration_until(progress.deadline).as_secs_f64() {
        line += ", which is past the task's deadline";
    }
    line
}

fn last_line(step: &ItemProgress, end: Timestamp) -> String {
    let time = elapsed(step.started_at, end);
    let mut line = format!("{}; {} after {time}", counts(step), step.state);
    let seconds = step.started_at.duration_until(end).as_secs_f64();
    if seconds > 0.0 && step.left < step.total {
        let per_second = (step.total - step.left) as f64 / seconds;
        line += &format!(", at {}", describe_rate(per_second));
    }
    line
}

fn describe_rate(per_second: f64) -> String {
    match per_second {
        10.0.. => format!("{per_second:.0}/s"),
        1.0.. => format!("{per_second:.1}/s"),
        0.01.. => format!("{:.1}/min", per_second * 60.0),
        _ => format!("{:.1}/h", per_second * 3600.0),
    }
}

/// Whole seconds, or whole minutes from ten minutes on.
fn describe_estimate(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..600 => duration_ms(seconds * 1000),
        _ => duration_ms((seconds / 60).saturating_mul(60_000)),
    }
}

/// A line for each thing that holds the task up.
fn wait_lines(progress: &TaskProgress) -> Vec<String> {
    let mut lines = Vec::new();
    if progress.paused {
        lines.push("  the task is paused".to_owned());
    }
    for wait in &progress.waiting_for {
        let why = clip(&one_line(&wait.why), MAX_REASON_CHARS);
        lines.push(format!("  children wait for `{}`: {why}", wait.agent));
    }
    if progress.waiting_for_people > 0 {
        let count = progress.waiting_for_people;
        lines.push(format!("  waiting for a person: {count}"));
    }
    if progress.in_doubt > 0 {
        let count = progress.in_doubt;
        lines.push(format!("  in doubt, and being looked for: {count}"));
    }
    if progress.step_waits > 0 {
        let count = progress.step_waits;
        lines.push(format!("  sleeping or waiting for a signal: {count}"));
    }
    if progress.undos > 0 && !progress.settled {
        lines.push(format!("  {} begun", counted(progress.undos, "undo")));
    }
    lines
}

/// Items a second, where `items` ended within `took`, and none in the `quiet` since. `None` if none
/// has ended, or the step has stalled.
fn rate_unless_stalled(items: usize, took: Duration, quiet: Duration) -> Option<f64> {
    let window = took + quiet;
    if items == 0 || window < MIN_RATE_WINDOW {
        return None;
    }
    let usual_gap = took.as_secs_f64() / items as f64;
    let has_stalled = quiet >= MIN_STALL && quiet.as_secs_f64() >= STALL_GAPS * usual_gap;
    (!has_stalled).then(|| items as f64 / window.as_secs_f64())
}

/// The rate since the step began, for a command that looks at it only once.
pub(super) fn average_rate(step: &ItemProgress, now: Timestamp) -> Option<f64> {
    // The times come from several clocks, so they may be out of order.
    let between = |start: Timestamp, end: Timestamp| {
        Duration::try_from(start.duration_until(end)).unwrap_or_default()
    };
    let took = between(step.started_at, step.last_progress_at);
    let quiet = between(step.last_progress_at, now);
    rate_unless_stalled(step.done + step.failed, took, quiet)
}

/// Measures the recent rate of a step's items. An average over the whole step would be thrown off
/// by an outage, or by the results that a redrive reuses at its start.
#[derive(Default)]
struct RateMeter {
    /// How many items had ended at each time, oldest first.
    samples: VecDeque<(usize, Instant)>,
}

impl RateMeter {
    fn record(&mut self, ended: usize, now: Instant) {
        if self.samples.back().is_none_or(|(last, _)| *last != ended) {
            self.samples.push_back((ended, now));
        }
        while let Some(&(earlier, at)) = self.samples.get(1)
            && now - at >= RATE_WINDOW
            && ended.saturating_sub(earlier) >= RATE_WINDOW_ITEMS
        {
            self.samples.pop_front();
        }
    }

    /// `None` until items have been seen to end, and in a stall.
    fn per_second(&self, now: Instant) -> Option<f64> {
        let &(first, since) = self.samples.front()?;
        let &(last, until) = self.samples.back()?;
        rate_unless_stalled(last.saturating_sub(first), until - since, now - until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_rate_is_that_of_the_latest_items() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut meter = RateMeter::default();
        meter.record(0, at(0));
        assert_eq!(meter.per_second(at(5)), None);
        // A redrive reuses 5,000 results at once, and then does ten items a second.
        for second in 1..=60 {
            meter.record(5000 + 10 * second as usize, at(second));
        }
        assert_eq!(meter.per_second(at(60)), Some(10.0));
    }

    #[test]
    fn a_stall_has_no_rate_but_a_slow_batch_keeps_its_own() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let (mut fast, mut slow) = (RateMeter::default(), RateMeter::default());
        for count in 0..=3 {
            fast.record(64 * count as usize, at(count));
            slow.record(count as usize, at(60 * count));
        }
        assert!(fast.per_second(at(4)).is_some());
        assert_eq!(fast.per_second(at(8)), None);
        fast.record(200, at(20));
        assert_eq!(fast.per_second(at(20)), Some(10.0));
        assert!(slow.per_second(at(180 + 90)).is_some());
        assert_eq!(slow.per_second(at(180 + 600)), None);
    }

    #[test]
    fn a_summary_has_no_rate_in_a_stall() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let step: ItemProgress = serde_json::from_value(json!({
            "step": "each", "state": "working", "startedAt": at(0), "lastProgressAt": at(9),
            "total": 2000, "done": 490, "failed": 10, "left": 1500,
        }))
        .unwrap();
        assert_eq!(average_rate(&step, at(10)), Some(50.0));
        assert_eq!(average_rate(&step, at(20)), None);
    }

    #[test]
    fn a_line_has_an_estimate_unless_the_task_is_held_up() {
        let now = Timestamp::UNIX_EPOCH;
        let mut progress: TaskProgress = serde_json::from_value(json!({
            "state": "working", "settled": false, "large": true, "waitingFor": [],
            "waitingForPeople": 0, "stepWaits": 0, "undos": 0, "paused": false, "parked": false,
            "dormant": false, "inDoubt": 0, "deadline": "1970-01-01T01:00:00Z",
            "steps": [{
                "step": "each", "state": "working", "startedAt": now, "lastProgressAt": now,
                "total": 2000, "done": 490, "failed": 10, "left": 1500,
            }],
        }))
        .unwrap();
        let line = |progress: &TaskProgress, per_second| {
            running_line(&progress.steps[0], Some(per_second), progress, now)
        };
        let counts = "each: 490 of 2000 done, 10 failed, 1500 left";
        assert_eq!(
            line(&progress, 50.0),
            format!("{counts}; 50/s, about 30s to go")
        );
        assert!(line(&progress, 0.25).ends_with("past the task's deadline"));
        progress.in_doubt = 1500;
        assert_eq!(line(&progress, 50.0), counts);
        progress.in_doubt = 0;
        progress.paused = true;
        assert_eq!(line(&progress, 50.0), counts);
    }
}
