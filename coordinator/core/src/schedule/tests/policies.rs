//! What becomes of ticks that overlap, are missed, or meet a pause, a change or a restore.

use super::*;
use crate::schedule::progress::{MAX_HISTORY, MAX_MADE_UP_TICKS, RunningTask};
use muster_base::{Caller, to_json};

/// Decides all that is due at second `now`, as if each task settled at once. Returns the seconds of
/// the ticks that start a task.
fn catch_up(progress: &mut Progress, schedule: &Schedule, now: i64) -> Vec<i64> {
    let mut started = Vec::new();
    let is_due = |tick| tick <= second(now);
    while progress.next_undecided(schedule).is_some_and(is_due) {
        progress.decide(schedule, second(now), None);
        if let Some(tick) = progress.starting {
            started.push(tick.0 / 1000);
            let task = task(tick.0 as u128);
            progress.finish_starting(TickOutcome::Started { task });
        }
    }
    started
}

fn running(number: u128) -> Option<RunningTask> {
    Some(RunningTask {
        id: task(number),
        is_ending: false,
    })
}

fn ending(number: u128) -> Option<RunningTask> {
    Some(RunningTask {
        id: task(number),
        is_ending: true,
    })
}

fn missed(first: i64, last: i64, count: u64, cause: MissCause) -> TickRecord {
    TickRecord {
        first: second(first),
        last: second(last),
        count,
        outcome: TickOutcome::Missed { cause },
    }
}

#[test]
fn after_downtime_each_policy_starts_its_ticks_and_records_the_rest() {
    for (policy, now, started, missed) in [
        (MissedPolicy::Latest, 1000, &[900][..], 2),
        (MissedPolicy::All, 1000, &[300, 600, 900], 0),
        (MissedPolicy::None, 1000, &[], 3),
        (MissedPolicy::None, 960, &[900], 2),
    ] {
        let schedule = every(300, OverlapPolicy::Skip, policy);
        let mut progress = Progress::default();
        assert_eq!(catch_up(&mut progress, &schedule, now), started);
        assert_eq!(progress.totals.missed, missed);
    }
}

#[test]
fn a_long_downtime_is_one_record_and_only_so_many_ticks_are_made_up() {
    let schedule = every(1, OverlapPolicy::Allow, MissedPolicy::Latest);
    let mut progress = Progress::default();
    assert_eq!(catch_up(&mut progress, &schedule, 100_000), [100_000]);
    assert_eq!(
        progress.history[0],
        missed(1, 99_999, 99_999, MissCause::Late)
    );

    let schedule = every(1, OverlapPolicy::Allow, MissedPolicy::All);
    let mut progress = Progress::default();
    let started = catch_up(&mut progress, &schedule, 100_000);
    assert_eq!(started.len(), MAX_MADE_UP_TICKS);
    assert_eq!(started[0], 99_901);
    assert_eq!(progress.history.len(), MAX_HISTORY);
    assert_eq!(progress.totals.missed, 99_900);
}

#[test]
fn a_tick_is_skipped_while_a_task_runs_unless_overlap_is_allowed() {
    let schedule = every(10, OverlapPolicy::Skip, MissedPolicy::Latest);
    let mut progress = Progress::default();
    for now in [10, 20] {
        progress.decide(&schedule, second(now), running(1));
    }
    assert_eq!(progress.starting, None);
    assert_eq!(progress.history.len(), 1);
    assert_eq!(progress.totals.skipped, 2);

    let schedule = every(10, OverlapPolicy::Allow, MissedPolicy::Latest);
    progress.decide(&schedule, second(30), running(1));
    assert_eq!(progress.starting, Some(second(30)));
}

#[test]
fn missed_ticks_that_may_not_overlap_take_turns() {
    let schedule = every(10, OverlapPolicy::Skip, MissedPolicy::All);
    let mut progress = Progress::default();
    progress.decide(&schedule, second(25), None);
    progress.finish_starting(TickOutcome::Started { task: task(1) });
    assert!(
        progress
            .decide(&schedule, second(31), running(1))
            .is_empty()
    );
    assert_eq!(progress.starting, None);

    progress.decide(&schedule, second(32), None);
    assert_eq!(progress.starting, Some(second(20)));
    progress.finish_starting(TickOutcome::Started { task: task(2) });
    // The tick at 30 was not missed. It came while a task ran.
    progress.decide(&schedule, second(32), running(2));
    assert_eq!(progress.totals.skipped, 1);
}

#[test]
fn a_pause_is_not_made_up_and_what_was_due_before_it_is_recorded() {
    let mut schedule = every(10, OverlapPolicy::Allow, MissedPolicy::All);
    let mut progress = Progress::default();
    schedule.set_paused(true, second(25));
    schedule.set_paused(false, second(95));
    assert_eq!(catch_up(&mut progress, &schedule, 110), [100, 110]);
    assert_eq!(progress.history[0], missed(10, 20, 2, MissCause::Paused));
}

#[test]
fn only_a_new_timing_moves_the_ticks() {
    let mut schedule = every(10, OverlapPolicy::Allow, MissedPolicy::Latest);
    let mut progress = Progress::default();
    let with_interval = |seconds| definition(seconds, OverlapPolicy::Skip, MissedPolicy::All);
    schedule.replace(with_interval(10), second(15));
    assert_eq!(catch_up(&mut progress, &schedule, 20), [10, 20]);
    schedule.replace(with_interval(7), second(33));
    assert_eq!(catch_up(&mut progress, &schedule, 50), [40, 47]);
    assert_eq!(progress.history[2], missed(30, 30, 1, MissCause::Changed));
}

#[test]
fn a_restored_schedule_starts_no_tick_that_its_original_may_have_run() {
    let mut schedule = every(10, OverlapPolicy::Allow, MissedPolicy::All);
    let mut progress = Progress::default();
    schedule.mark_restored(second(35));
    assert_eq!(catch_up(&mut progress, &schedule, 40), [40]);
    assert_eq!(progress.history[0], missed(10, 30, 3, MissCause::Restored));
}

#[test]
fn a_clock_that_goes_back_repeats_no_tick() {
    let schedule = every(10, OverlapPolicy::Allow, MissedPolicy::All);
    let mut progress = Progress::default();
    assert_eq!(catch_up(&mut progress, &schedule, 20), [10, 20]);
    assert!(progress.decide(&schedule, second(10), None).is_empty());
    assert_eq!(catch_up(&mut progress, &schedule, 30), [30]);
}

#[test]
fn a_manual_run_is_recorded_once_and_stored_progress_is_read_whole() {
    let mut progress = Progress::default();
    for _ in 0..2 {
        progress.record_manual_run(task(1), Caller::Operator, second(5));
    }
    assert_eq!(Vec::from_iter(progress.last_tasks()), [task(1)]);
    let id = task(1);
    let stored = format!(
        r#"{{"decided_until":0,"starting":null,"catching_up_until":0,"held":null,"last_tick_task":null,"last_manual_task":"{id}","history":[{{"first":5000,"last":5000,"count":1,"outcome":"manual","task":"{id}","by":"operator"}}],"totals":{{"started":0,"skipped":0,"missed":0,"failed":0}}}}"#
    );
    assert_eq!(to_json(&progress), stored);
    assert_eq!(serde_json::from_str::<Progress>(&stored).unwrap(), progress);
}

#[test]
fn a_tick_is_held_for_a_minute_that_a_server_has_watched_and_is_then_skipped() {
    let schedule = every(1000, OverlapPolicy::Skip, MissedPolicy::Latest);
    let mut progress = Progress::default();
    // No server runs from 1000 to 1500.
    for now in [1000, 1500, 1559] {
        progress.decide(&schedule, second(now), ending(1));
        assert_eq!(progress.next_undecided(&schedule), Some(second(1000)));
    }
    progress.decide(&schedule, second(1560), ending(1));
    assert_eq!(progress.totals.skipped, 1);
}

#[test]
fn a_held_tick_that_the_next_one_overtakes_is_skipped_and_not_missed() {
    let schedule = every(10, OverlapPolicy::Skip, MissedPolicy::Latest);
    let mut progress = Progress::default();
    for now in [10, 20] {
        progress.decide(&schedule, second(now), ending(1));
    }
    assert_eq!(catch_up(&mut progress, &schedule, 21), [20]);
    assert_eq!((progress.totals.skipped, progress.totals.missed), (1, 0));
}
