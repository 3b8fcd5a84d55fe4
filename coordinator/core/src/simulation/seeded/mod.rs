//! Seeded simulation: generated plans, in a world where everything that can go wrong sometimes does.
//!
//! `MUSTER_SEEDS=FROM..TO` chooses the seeds. A seed decides everything, so one that fails does so again.

#![allow(
    clippy::disallowed_methods,
    reason = "these tests read their seeds and their recorded histories"
)]

mod approvals;
mod chaos;
mod checks;
mod comparison;
mod histories;
mod outages;
mod plans;
mod properties;

use super::director::{Crash, Director};
use super::ownership::Upheaval;
use super::world::{Happening, World};
use crate::machine::{Event, Input, RedriveBuilder, Request};
use a2a_types::{Message, Part};
use chaos::Chaos;
use fastrand::Rng;
use muster_base::{Caller, TaskId, to_json};
use plans::{Cast, Range};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// Compiling a plan costs more than running it, so this many seeds in a row share one.
const SEEDS_A_PLAN: u64 = 10;
const QUICK_SET: std::ops::Range<u64> = 0..3000;

fn world<D: Director>(cast: &Cast, seed: u64, director: D) -> World<'_, D> {
    let message = Message {
        parts: vec![Part::text("go")],
        ..Message::default()
    };
    let request = Request::admit(message, &cast.program.root).unwrap();
    World::new(
        TaskId(uuid::Uuid::from_u128(seed.into())),
        &cast.program,
        &cast.pins,
        request,
        director,
    )
}

fn cast_of(seed: u64) -> Cast {
    Cast::generate(seed / SEEDS_A_PLAN, Range::Everything)
}

/// Runs a seed, and gives the world as it was left, with the first rule that was broken in it.
fn simulate(
    cast: &Cast,
    seed: u64,
    checks_every_prefix: bool,
) -> (World<'_, Chaos>, Result<(), String>) {
    let mut rng = Rng::with_seed(seed);
    play(
        cast,
        world(cast, seed, Chaos::new(rng.fork(), checks_every_prefix)),
        rng,
    )
}

/// Runs the task's redrive in a world of its own, if there is cause for one and nothing blocks it.
fn redrive<'a>(
    cast: &'a Cast,
    seed: u64,
    first: &World<'_, Chaos>,
) -> Option<(World<'a, Chaos>, Result<(), String>)> {
    if first.state.is_complete() || !first.state.redrive_blockers(&cast.program).is_empty() {
        return None;
    }
    let (mut heir, mut rng) = (RedriveBuilder::default(), Rng::with_seed(!seed));
    first.ledger.iter().for_each(|event| heir.note(event));
    let request = heir
        .request(
            &first.state,
            &cast.program,
            &cast.program.root,
            Caller::Operator,
            None,
        )
        .unwrap();
    let id = TaskId(uuid::Uuid::from_u64_pair(1, seed));
    let (second, checked) = play(
        cast,
        World::new(
            id,
            &cast.program,
            &cast.pins,
            request,
            Chaos::new(rng.fork(), false),
        ),
        rng,
    );
    let checked = checked.and_then(|()| checks::nothing_redone(cast, first, &second));
    Some((second, checked))
}

fn play<'a>(
    cast: &Cast,
    mut world: World<'a, Chaos>,
    mut rng: Rng,
) -> (World<'a, Chaos>, Result<(), String>) {
    let moment = |rng: &mut Rng| Duration::from_millis(chaos::spread(rng, 90_000));
    for _ in 0..rng.choice([0, 0, 1, 2, 6]).unwrap() {
        let crash = Happening::Crash(Crash {
            outage: moment(&mut rng) / 2,
            is_stored: rng.bool(),
        });
        world.schedule(moment(&mut rng), crash);
    }
    for _ in 0..rng.choice([0, 0, 1, 3]).unwrap() {
        let freeze = Upheaval::Freeze {
            lease: moment(&mut rng) / 16,
            pause: moment(&mut rng) / 2,
        };
        world.schedule(
            moment(&mut rng),
            Happening::Upheaval(if rng.bool() { freeze } else { Upheaval::Drain }),
        );
    }
    outages::generate(&mut rng)
        .iter()
        .for_each(|outage| world.plan_outage(outage));
    if rng.u8(..6) == 0 {
        world.schedule(
            moment(&mut rng),
            Happening::Command(Input::Cancel(Caller::Operator)),
        );
    }
    let ran =
        catch_unwind(AssertUnwindSafe(|| world.run(|_| false))).unwrap_or(Err("a panic".into()));
    let checked = ran.and_then(|()| checks::all(cast, &world));
    (world, checked)
}

fn transcript(ledger: &[Event]) -> String {
    let line = |event: &Event| {
        format!(
            "{:>8} {} {}\n",
            event.at.0 - ledger[0].at.0,
            to_json(&event.kind),
            to_json(&event.kind.payload())
        )
    };
    ledger.iter().map(line).collect()
}

#[test]
fn no_seed_breaks_a_rule() {
    let seeds = std::env::var("MUSTER_SEEDS").map_or(QUICK_SET, |range| {
        let (from, to) = range.split_once("..").expect("MUSTER_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let (mut cast, mut tally) = (cast_of(seeds.start), BTreeMap::<String, usize>::new());
    for seed in seeds.clone() {
        if seed % SEEDS_A_PLAN == 0 {
            cast = cast_of(seed);
        }
        let (world, checked) = simulate(&cast, seed, false);
        let (second, checked) = match checked
            .is_ok()
            .then(|| redrive(&cast, seed, &world))
            .flatten()
        {
            Some((second, checked)) => (Some(second), checked),
            None => (None, checked),
        };
        let worlds = || [&world].into_iter().chain(&second);
        if let Err(broken) = checked {
            let events: Vec<_> = worlds().map(|world| transcript(&world.ledger)).collect();
            let (plans, events) = (&cast.text, events.join("\nIts redrive:\n"));
            panic!(
                "{plans}\n{events}\nbroken: {broken}\nreplay with MUSTER_SEEDS={seed}..{}",
                seed + 1
            );
        }
        worlds()
            .flat_map(checks::tally)
            .for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    println!("{} seeds: {tally:#?}", seeds.end - seeds.start);
    if seeds == QUICK_SET {
        // A simulator that stopped reaching these would pass for the wrong reason.
        let outcomes = [
            "accepted",
            "invalid",
            "failed",
            "timed_out",
            "canceled",
            "unknown",
            "lost",
        ]
        .map(|word| format!("child {word}"));
        let rest = [
            "task completed",
            "task failed",
            "task canceled",
            "takeovers",
            "handovers",
            "fenced owners",
            "undos",
            "replies",
            "resolutions",
            "late answers",
            "conflicts",
            "adoptions",
            "reused results",
            "approvals granted",
            "approvals denied",
            "approvals expired",
            "approvals canceled",
            "approvals superseded",
            "rechecks",
            "sends that met an outage",
            "holds",
            "pauses",
            "excused attempts",
            "children passed over",
            "looks after a takeover",
        ];
        for what in outcomes.iter().map(String::as_str).chain(rest) {
            assert!(
                tally.get(what).is_some_and(|count| *count >= 10),
                "too few of: {what}"
            );
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| transcript(&simulate(&cast_of(seed), seed, false).0.ledger);
    for seed in (0..400).step_by(10) {
        assert_eq!(run(seed), run(seed), "seed {seed}");
        assert_ne!(run(seed), run(seed + 1));
    }
}
