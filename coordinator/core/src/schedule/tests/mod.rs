//! Tests of schedules, all in virtual time.

mod late_starts;
mod policies;
mod simulation;
mod timing;

use super::*;
use muster_base::TaskId;

fn second(seconds: i64) -> Moment {
    Moment(seconds * 1000)
}

fn task(number: u128) -> TaskId {
    TaskId(uuid::Uuid::from_u128(number))
}

fn definition(seconds: u32, overlap: OverlapPolicy, missed: MissedPolicy) -> ScheduleDefinition {
    ScheduleDefinition {
        plan: "p".parse().unwrap(),
        timing: Timing::Every { seconds },
        overlap,
        missed,
        input: None,
    }
}

/// A schedule that was added at the Unix epoch.
fn every(seconds: u32, overlap: OverlapPolicy, missed: MissedPolicy) -> Schedule {
    let definition = definition(seconds, overlap, missed);
    Schedule::new(ScheduleId(1), definition, Moment(0))
}
