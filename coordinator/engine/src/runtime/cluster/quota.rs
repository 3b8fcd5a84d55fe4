//! A node's part of an agent's limits, in a cluster. It reads no clock.
//!
//! TaskPermits are given up here before the database hears of it, and used only after it has granted them, so those of
//! all nodes never add up to more than the limit. A rate is shared by booking stretches of the agent's time.

use crate::registry::Pace;
use muster_ledger::{QuotaGrant, QuotaRequest};
use std::time::{Duration, Instant};

/// A node keeps spare places for so long after it has last had work for the agent.
const IDLE: Duration = Duration::from_secs(5);
/// At a high rate, this much time is booked at once.
const STRETCH: Duration = Duration::from_millis(100);
/// A turn may be taken this late, or by a tenth of the rate's interval. After that it is lost.
const LATE: Duration = Duration::from_millis(50);

/// The places of a task that is handed over are kept for so long, until its next owner has counted them.
const HANDOVER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Allowance {
    pub places: u64,
    /// The most places that it could have used since the last bid.
    peak: u64,
    busy_at: Option<Instant>,
    /// What the database last said, and whether it has places down for this node.
    last: QuotaGrant,
    is_listed: bool,
    handed_over: Vec<(u64, Instant)>,
    pub turns: Option<Turns>,
}

pub(crate) struct Turns {
    next: Instant,
    left: u32,
    until: Instant,
}

/// What is so at the gate.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub holds: u64,
    pub queued: u64,
    /// Nothing but the rate keeps the next one back.
    pub is_ready: bool,
}

/// When all cannot have what they want, each gets its proportion, and what does not divide goes by lot.
fn fair_part(most: u64, wants: u64, peers: u64, last: QuotaGrant) -> u64 {
    let total = wants + last.others_demand;
    if total <= most {
        return wants + (most - total) / peers;
    }
    let as_far_as = |want: u64| {
        (u128::from(want + last.tie_breaker % total) * u128::from(most) / u128::from(total)) as u64
    };
    as_far_as(last.demand_ahead + wants) - as_far_as(last.demand_ahead)
}

impl Allowance {
    /// When the next send's turn comes, if one is booked.
    pub(crate) fn next_turn(&self, now: Instant) -> Option<Instant> {
        self.turns
            .as_ref()
            .filter(|turns| turns.left > 0 && now <= turns.until)
            .map(|turns| turns.next)
    }

    /// `after` gives the time of the turn after one that was due at a time.
    pub(crate) fn take_turn(
        &mut self,
        now: Instant,
        after: impl FnOnce(Instant) -> Instant,
    ) -> bool {
        let is_due = self.next_turn(now).is_some_and(|time| time <= now);
        let turns = self.turns.as_mut().filter(|_| is_due);
        turns
            .map(|turns| (turns.next, turns.left) = (after(turns.next), turns.left - 1))
            .is_some()
    }

    /// Says whether the next bid should not wait for its usual time.
    pub(crate) fn note(&mut self, pace: &Pace, need: Need, now: Instant) -> bool {
        self.peak = self.peak.max(need.holds + need.queued);
        pace.max_concurrent.is_some() && self.peak > 0 && !self.is_listed
            || self.time_to_book(pace, need, now).is_some()
    }

    fn time_to_book(&self, pace: &Pace, need: Need, now: Instant) -> Option<Duration> {
        let rate = pace
            .rate
            .as_ref()
            .filter(|_| need.queued > 0 && need.is_ready && self.next_turn(now).is_none())?;
        let fit = STRETCH
            .as_nanos()
            .checked_div(rate.interval.as_nanos())
            .unwrap_or(1)
            .clamp(1, need.queued.into());
        Some(rate.interval * fit as u32)
    }

    /// `None` if there is nothing to say.
    pub(crate) fn bid(
        &mut self,
        pace: &Pace,
        need: Need,
        peers: u64,
        now: Instant,
    ) -> Option<QuotaRequest> {
        let most = pace.max_concurrent.map_or(0, |most| most.get().into());
        let wants = std::mem::take(&mut self.peak)
            .max(need.holds + need.queued)
            .min(most);
        self.busy_at = if wants > 0 {
            Some(now)
        } else {
            self.busy_at.filter(|time| now < *time + IDLE)
        };
        let was_listed = std::mem::replace(&mut self.is_listed, self.busy_at.is_some());
        let time = self.time_to_book(pace, need, now).unwrap_or_default();
        // A turn would be lost if its place went to another node before it came.
        let awaits_turn = need.queued > 0 && (!time.is_zero() || self.next_turn(now).is_some());
        let for_the_turn = if awaits_turn {
            self.places.min(need.holds + 1)
        } else {
            0
        };
        let (holds, asked) = if self.is_listed {
            (
                need.holds,
                fair_part(most, wants, peers, self.last).max(for_the_turn),
            )
        } else {
            (0, 0)
        };
        let spacing = pace
            .rate
            .as_ref()
            .map(|rate| rate.interval)
            .unwrap_or_default();
        self.places = self.places.min(asked);
        (was_listed || self.is_listed || !time.is_zero()).then_some(QuotaRequest {
            limit: most,
            in_use: holds,
            requested: asked,
            demand: wants,
            time_to_book: time,
            send_interval: spacing,
        })
    }

    pub(crate) fn hand_over(&mut self, places: u64, now: Instant) {
        self.handed_over.push((places, now + HANDOVER));
    }

    /// The bid of a node that is leaving.
    pub(crate) fn give_back(&mut self, need: Need, now: Instant) -> Option<QuotaRequest> {
        self.handed_over.retain(|(_, until)| now < *until);
        let holds = need.holds
            + self
                .handed_over
                .iter()
                .map(|(places, _)| places)
                .sum::<u64>();
        self.is_listed.then_some(QuotaRequest {
            in_use: holds,
            ..QuotaRequest::default()
        })
    }

    /// `None` if the bid got no answer.
    pub(crate) fn settle(
        &mut self,
        pace: &Pace,
        bid: QuotaRequest,
        answer: Option<QuotaGrant>,
        now: Instant,
    ) {
        self.last = answer.unwrap_or_default();
        (self.places, self.is_listed) = (self.last.permits, self.is_listed || answer.is_none());
        let rate = pace
            .rate
            .as_ref()
            .filter(|rate| rate.interval == bid.send_interval && !bid.time_to_book.is_zero());
        if let Some((QuotaGrant { wait, .. }, rate)) = answer.zip(rate) {
            let left = bid
                .time_to_book
                .as_nanos()
                .checked_div(rate.interval.as_nanos())
                .unwrap_or(1)
                .max(1) as u32;
            let until = now + wait + rate.interval * (left - 1) + LATE.max(rate.interval / 10);
            self.turns = Some(Turns {
                next: now + wait,
                left,
                until,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_add_up_to_the_limit_and_nobody_starves() {
        for (most, wants) in [
            (1, [1, 1, 1]),
            (2, [2, 1, 2]),
            (10, [10, 1, 7]),
            (7, [0, 7, 7]),
        ] {
            let total: u64 = wants.iter().sum();
            let parts = |second| {
                [0, 1, 2].map(|node| {
                    let (others_want, want_ahead) =
                        (total - wants[node], wants[..node].iter().sum());
                    fair_part(
                        most,
                        wants[node],
                        3,
                        QuotaGrant {
                            others_demand: others_want,
                            demand_ahead: want_ahead,
                            tie_breaker: second,
                            ..QuotaGrant::default()
                        },
                    )
                })
            };
            assert!((0..total).all(|second| parts(second).iter().sum::<u64>() == most));
            for (node, want) in wants.into_iter().enumerate() {
                assert_eq!(
                    (0..total).map(|second| parts(second)[node]).sum::<u64>(),
                    most * want
                );
            }
        }
        assert_eq!(
            fair_part(
                100,
                4,
                3,
                QuotaGrant {
                    others_demand: 6,
                    ..QuotaGrant::default()
                }
            ),
            34
        );
    }

    #[test]
    fn a_place_is_kept_for_a_booked_turn_and_for_a_task_that_has_just_been_handed_over() {
        let (pace, now) = (
            Pace {
                rate: "1/s".parse().ok(),
                max_concurrent: 1.try_into().ok(),
            },
            Instant::now(),
        );
        let (mut allowance, need) = (
            Allowance::default(),
            Need {
                holds: 0,
                queued: 5,
                is_ready: true,
            },
        );
        let first = allowance.bid(&pace, need, 3, now).unwrap();
        let anothers_lot = QuotaGrant {
            permits: 1,
            others_demand: 2,
            wait: Duration::from_secs(2),
            ..QuotaGrant::default()
        };
        allowance.settle(&pace, first, Some(anothers_lot), now);
        assert_eq!(allowance.bid(&pace, need, 3, now).unwrap().requested, 1);
        allowance.turns = None;
        assert_eq!(
            allowance
                .bid(
                    &pace,
                    Need {
                        is_ready: false,
                        ..need
                    },
                    3,
                    now
                )
                .unwrap()
                .requested,
            0
        );

        allowance.hand_over(1, now);
        assert_eq!(
            [now, now + HANDOVER].map(|time| allowance.give_back(need, time).unwrap().in_use),
            [1, 0]
        );
    }

    #[test]
    fn a_booked_turn_is_taken_on_time_or_not_at_all() {
        let (pace, start) = (
            Pace {
                rate: "50/s".parse().ok(),
                max_concurrent: None,
            },
            Instant::now(),
        );
        let (mut allowance, at) = (Allowance::default(), |ms| start + Duration::from_millis(ms));
        let bid = allowance
            .bid(
                &pace,
                Need {
                    holds: 0,
                    queued: 9,
                    is_ready: true,
                },
                2,
                at(0),
            )
            .unwrap();
        assert_eq!(bid.time_to_book, STRETCH);
        allowance.settle(
            &pace,
            bid,
            Some(QuotaGrant {
                wait: Duration::from_millis(300),
                ..QuotaGrant::default()
            }),
            at(0),
        );
        let taken = [299, 300, 319, 320, 430, 431]
            .map(|ms| allowance.take_turn(at(ms), |due| due + Duration::from_millis(20)));
        assert_eq!(taken, [false, true, false, true, true, false]);
    }
}
