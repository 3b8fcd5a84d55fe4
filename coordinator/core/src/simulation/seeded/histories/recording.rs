//! Searches the simulator's seeds for histories that show what the stored ones do not.

use super::{FILE, History, meaning_of, records_of};
use crate::machine::{AttemptId, ChildNo, Input, Observation, Resolution};
use crate::simulation::seeded::chaos::{Chaos, spread};
use crate::simulation::seeded::plans::Cast;
use crate::simulation::seeded::{QUICK_SET, cast_of, play, redrive, world};
use crate::simulation::world::{Happening, World};
use fastrand::Rng;
use muster_base::{Caller, to_json};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

fn history_of(cast: &Cast, World { state, ledger, .. }: &World<'_, Chaos>) -> History {
    let plans = cast
        .text
        .lines()
        .map(|plan| plan.parse().unwrap())
        .collect();
    History {
        id: state.id,
        plans,
        records: records_of(ledger),
        meaning: meaning_of(state.id, cast, ledger),
    }
}

/// Generated plans have no `value`, `if`, `skill`, `text` or `attach`.
fn written_cast() -> Cast {
    let inner = json!({"name": "inner", "input": {"type": "integer"}, "steps": {"same": {"value": "${{ input }}"}}});
    let steps = json!({
        "list": {"value": [{"words": "enough of them to be stored only once"}, 2]},
        "never": {"if": "${{ false }}", "value": 1},
        "stored": {"plan": "inner", "for_each": "${{ steps.list.result }}", "require": "any"},
        "found": {"skill": "k", "send": "${{ steps.list.result }}", "expect": "any", "on_failure": "continue"},
    });
    Cast::of(&[
        inner,
        json!({"name": "root", "steps": steps, "text": "Done.", "attach": "${{ message.parts }}"}),
    ])
}

/// A seed's task and its redrive, with the things that the simulator's own people and agents never do.
fn candidates(seed: u64) -> Vec<History> {
    let cast = if seed.is_multiple_of(100) {
        written_cast()
    } else {
        cast_of(seed)
    };
    let (mut rng, first) = (
        Rng::with_seed(seed),
        AttemptId {
            child: ChildNo(0),
            number: 1,
        },
    );
    let mut world = world(&cast, seed, Chaos::new(rng.fork(), false));
    let silent =
        |why: Option<&str>| Input::Seen(first, Observation::Silent(why.map(str::to_owned)));
    let word = Input::Resolve(first, Resolution::DidNotHappen, Some(Caller::Operator));
    let orders = [
        silent(Some("no route")),
        silent(None),
        Input::TurnedAway(Some(Caller::Operator)),
        word,
    ];
    for order in orders
        .into_iter()
        .chain((rng.u8(..10) == 0).then_some(Input::Restored))
    {
        world.schedule(
            Duration::from_millis(spread(&mut rng, 90_000)),
            Happening::Command(order),
        );
    }
    if rng.u8(..10) == 0 {
        world.schedule(
            Duration::from_secs(1),
            Happening::Command(Input::Unreadable("{?".into())),
        );
        world.schedule(
            Duration::from_secs(2),
            Happening::Command(Input::Resume(Caller::Operator)),
        );
    }
    // The checkers know neither that plan nor these orders, so their verdict is left aside.
    let world = play(&cast, world, rng).0;
    let second = world
        .state
        .settled
        .then(|| redrive(&cast, seed, &world))
        .flatten()
        .map(|(second, _)| second);
    let settled = [world]
        .into_iter()
        .chain(second)
        .filter(|world| world.state.settled);
    settled.map(|world| history_of(&cast, &world)).collect()
}

/// Takes those that show the most that is new for their size.
pub(super) fn add_what_is_missing() {
    let mut text = std::fs::read_to_string(FILE).unwrap();
    let mut shown: BTreeSet<_> = History::all().iter().flat_map(History::shows).collect();
    let found: Vec<_> = QUICK_SET
        .flat_map(candidates)
        .map(|one| (to_json(&one), one.shows()))
        .collect();
    loop {
        let worth = |(line, shows): &&(String, BTreeSet<_>)| {
            (shows.difference(&shown).count() << 32) / line.len()
        };
        let Some((line, shows)) = found
            .iter()
            .max_by_key(worth)
            .filter(|best| worth(best) > 0)
        else {
            break;
        };
        text += &format!("{line}\n");
        shown.extend(shows.iter().cloned());
    }
    std::fs::write(FILE, text).unwrap();
}
