//! Runs one of a plan's tests, and holds what came of it against what it expects.

use super::director::Crash;
use super::script::{Script, part};
use super::world::{DAWN, Happening, World};
use crate::machine::{Event, Input, Request, State, gist};
use crate::plan::test_file::{FinalState, Trial};
use crate::plan::{Pins, Program, json};
use a2a_types::{Message, Part};
use muster_base::{Caller, TaskId, clip, spell_duration};
use serde_json::{Value, json};
use std::time::Duration;

#[derive(Default)]
pub struct Verdict {
    /// Empty if the test passed.
    pub faults: Vec<String>,
    /// Virtual time, until the task ended or came to wait for a person.
    pub took: Duration,
    /// The task's id and events, unless its input was refused.
    pub record: Option<(TaskId, Vec<Event>)>,
}

pub fn rehearse(program: &Program, pins: &Pins, trial: &Trial) -> Verdict {
    let mut parts: Vec<_> = trial
        .input
        .clone()
        .map(part)
        .into_iter()
        .chain(trial.text.clone().map(Part::text))
        .collect();
    if parts.is_empty() {
        parts.push(Part::data(json!({})));
    }
    let message = Message {
        message_id: "test".to_owned().into(),
        parts,
        ..Message::default()
    };
    let mut request = match Request::admit(message, &program.root) {
        Ok(request) => request,
        Err(why) => {
            return Verdict {
                faults: vec![format!("the input is refused: {}", why.message)],
                ..Verdict::default()
            };
        }
    };
    request.history = Some(json::normalised(trial.history.clone().into()));

    let id = TaskId(uuid::Uuid::nil());
    let mut world = World::new(id, program, pins, request, Script::new(trial));
    if let Some(wait) = trial.cancel_after {
        world.schedule(wait, Happening::Command(Input::Cancel(Caller::Operator)));
    }
    if let Some(wait) = trial.crash_after {
        world.schedule(
            wait,
            Happening::Crash(Crash {
                outage: Duration::ZERO,
                is_stored: true,
            }),
        );
    }
    trial
        .outages
        .iter()
        .for_each(|outage| world.plan_outage(outage));
    // A test that expects the task to fail may be waiting for its deadline to end the wait for a person.
    let waits_it_out = trial.expected.state == Some(FinalState::Failed);
    let ran = world.run(|state| state.is_parked() && !waits_it_out);
    let took = world.state.updated.since(DAWN);
    Verdict {
        faults: ran.map_or_else(|why| vec![why], |()| compare(trial, &world, took)),
        took,
        record: Some((id, world.ledger)),
    }
}

fn compare(trial: &Trial, world: &World<'_, Script<'_>>, took: Duration) -> Vec<String> {
    let (expected, state, mut faults): (_, &State, _) = (&trial.expected, &world.state, Vec::new());
    let ending = state.ending.as_ref();
    let mut hold = |name: &str, wanted: Option<Value>, found: Value, is_exact: bool| {
        if let Some(wanted) = wanted.map(json::normalised) {
            differences(
                name,
                &wanted,
                Some(&json::normalised(found)),
                is_exact,
                &mut faults,
            );
        }
    };
    hold(
        "state",
        expected.state.map(|state| json!(state)),
        state.stage().into_str().into(),
        true,
    );
    hold(
        "result",
        expected.result.clone(),
        json!(ending.and_then(|ending| ending.result.as_ref())),
        true,
    );
    hold(
        "text",
        expected.text.clone().map(Into::into),
        json!(ending.and_then(|ending| ending.text.as_ref())),
        true,
    );
    // A report leaves out the counts that are 0, and a test may name them.
    let mut report = state.report();
    let named = expected
        .report
        .iter()
        .filter_map(|wanted| wanted["counts"].as_object())
        .flat_map(|counts| counts.keys());
    for outcome in named.filter_map(|word| serde_json::from_value(word.as_str().into()).ok()) {
        report.counts.entry(outcome).or_default();
    }
    hold("report", expected.report.clone(), json!(report), false);
    let got = |agent: &str| -> Vec<_> {
        world
            .sent
            .iter()
            .filter(|sent| !sent.met_outage && sent.agent.as_str() == agent)
            .map(|sent| gist(&sent.message.parts))
            .collect()
    };
    for (agent, count) in expected.calls.iter().flatten() {
        hold(
            &format!("calls.{agent}"),
            Some(count.clone()),
            got(agent).len().into(),
            true,
        );
    }
    for (agent, messages) in expected.sent.iter().flatten() {
        hold(
            &format!("sent.{agent}"),
            Some(messages.clone()),
            got(agent).into(),
            false,
        );
    }
    if let Some(limit) = trial
        .within
        .filter(|limit| took > *limit || ending.is_none())
    {
        let how = if ending.is_some() {
            format!("took {}", spell_duration(took))
        } else {
            "did not end".into()
        };
        faults.push(format!(
            "within: expected {}, but it {how}",
            spell_duration(limit)
        ));
    }
    faults.extend(world.director.leftovers());
    faults
}

/// Unless `is_exact`, an object may have keys that `wanted` does not name.
fn differences(
    path: &str,
    wanted: &Value,
    found: Option<&Value>,
    is_exact: bool,
    faults: &mut Vec<String>,
) {
    let brief = |value: &Value| clip(&value.to_string(), 400);
    match (wanted, found) {
        (Value::Object(wanted), Some(Value::Object(found))) => {
            for (key, value) in wanted {
                differences(
                    &format!("{path}.{key}"),
                    value,
                    found.get(key),
                    is_exact,
                    faults,
                );
            }
            let extra = found
                .iter()
                .filter(|(key, _)| is_exact && !wanted.contains_key(*key));
            faults.extend(extra.map(|(key, value)| {
                format!("{path}.{key}: expected no such key, got {}", brief(value))
            }));
        }
        (Value::Array(wanted), Some(Value::Array(found))) if wanted.len() == found.len() => {
            for (index, (wanted, found)) in wanted.iter().zip(found).enumerate() {
                differences(
                    &format!("{path}[{index}]"),
                    wanted,
                    Some(found),
                    is_exact,
                    faults,
                );
            }
        }
        _ if found == Some(wanted) => {}
        _ => faults.push(format!(
            "{path}: expected {}, got {}",
            brief(wanted),
            found.map_or("no such key".into(), brief)
        )),
    }
}
