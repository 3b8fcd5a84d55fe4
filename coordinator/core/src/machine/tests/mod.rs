//! The machine in virtual time. After every decision, the events are folded again from their JSON and must give the
//! same state.

mod attempts;
mod doubt;
mod input;
mod outages;
mod panels;
mod steps;

use super::event::ChildNo;
use super::*;
use crate::plan::{PinSnapshot, Program, Source};
use a2a_types::{Artifact, Message, Part};
use muster_base::{AgentName, Caller, Moment, PinId, TaskId, to_json};
use serde_json::{Value, json};
use std::collections::BTreeMap;

struct Rig {
    state: State,
    plan: Program,
    now: Moment,
    events: Vec<Event>,
    barred: bool,
    held: BTreeMap<&'static str, WaitCause>,
    manner: AgentCapabilities,
}

/// The agents `a`, `b` and `c`, of which the last two offer the skill `k`.
fn pins() -> BTreeMap<AgentName, PinSnapshot> {
    let pin = |name: &str| PinSnapshot {
        skills: (name != "a").then(|| "k".into()).into_iter().collect(),
        ..Default::default()
    };
    ["a", "b", "c"]
        .map(|name| (name.parse().unwrap(), pin(name)))
        .into()
}

fn plan(yaml: &str) -> Program {
    let source = Source::gather("plan.yaml".into(), format!("name: p\n{yaml}"), |_| {
        Err(String::new())
    });
    source
        .check(&BTreeMap::new(), Some(&pins()))
        .unwrap_or_else(|faults| panic!("{}", faults[0].rendered))
        .0
}

/// A plan of one step, `s`, that calls the agent `a` and has these further keys.
fn step_plan(keys: &str) -> String {
    format!("steps: {{ s: {{ agent: a, expect: {{ type: integer }}, {keys} }} }}")
}

fn one_step(keys: &str) -> Rig {
    Rig::new(&step_plan(keys))
}

fn cannot_seek() -> Observation {
    Observation::CannotSeek("no list".into())
}

fn completed(value: Value) -> Observation {
    let answer = Answer {
        artifacts: vec![Artifact::named("out", vec![Part::data(value)])],
        ..Answer::default()
    };
    Observation::Finished(None, Finish::Completed(Box::new(answer)))
}

fn failed() -> Observation {
    Observation::Finished(None, Finish::Failed("no".into()))
}

fn acknowledged() -> Observation {
    Observation::Acknowledged("r".into())
}

fn doubt() -> Observation {
    Observation::InDoubt("cut".into())
}

impl State {
    /// All but the agenda and the caches, which a fresh fold has more and less of.
    pub(crate) fn essence(&self) -> String {
        let state::Pending {
            attempts,
            timers,
            queues,
            set_back,
            ..
        } = &self.pending;
        let queues = (queues, set_back);
        let frames: Vec<_> = self
            .frames
            .iter()
            .map(|frame| {
                (
                    &frame.verdict,
                    frame.deadline,
                    frame.children,
                    frame.debtors,
                )
            })
            .collect();
        let runs: Vec<_> = self
            .runs
            .iter()
            .map(|run| {
                (
                    &run.slots,
                    run.end,
                    run.filled,
                    run.unfilled,
                    &run.owed,
                    run.undoing,
                )
            })
            .collect();
        let rest = (
            &self.children,
            &self.ending,
            &self.clock,
            &self.waits,
            self.settled,
            self.next_timer(),
            self.report(),
        );
        format!(
            "{:?}",
            (
                attempts,
                timers,
                queues,
                frames,
                runs,
                rest,
                &self.pins,
                &self.holds,
                &self.approvals,
                &self.restored
            )
        )
    }
}

impl Rig {
    fn new(yaml: &str) -> Self {
        Self::asked(yaml, Message::user(vec![Part::text("go")]))
    }

    fn asked(yaml: &str, message: Message) -> Self {
        Self::with_manner(yaml, message, AgentCapabilities::default())
    }

    fn with_manner(yaml: &str, message: Message, manner: AgentCapabilities) -> Self {
        let (plan, now) = (plan(yaml), Moment(1_000_000));
        let request = Request::admit(message, &plan.root).unwrap();
        let roster = Roster::of(&plan, &pins(), |_| PinId(1));
        let (state, first) = create(
            TaskId(uuid::Uuid::from_u128(7)),
            &plan,
            roster,
            (Caller::Anonymous, Default::default()),
            request,
            now,
        );
        let mut rig = Self {
            state,
            plan,
            now,
            events: vec![first],
            barred: false,
            held: BTreeMap::new(),
            manner,
        };
        rig.take(Vec::new());
        rig
    }

    fn take(&mut self, inputs: Vec<Input>) -> &mut Self {
        let mut admit = |ask: Ask<'_>| match self.held.get(ask.agent.as_str()) {
            _ if self.barred => Admission::Barred("disabled".into()),
            Some(cause) => Admission::Held(*cause, format!("it is {cause}")),
            None => Admission::Go(self.manner),
        };
        let decided = decide(&mut self.state, &self.plan, inputs, self.now, &mut admit);
        self.events.extend(decided.events);

        let stored = |event: &Event| {
            let mut fact: EventKind = serde_json::from_str(&to_json(&event.kind)).unwrap();
            if let Some(payload) = event.kind.payload() {
                fact.read_payload(json!(payload)).unwrap();
            }
            Event {
                at: event.at,
                kind: fact,
            }
        };
        let mut folded = State::begin(self.state.id, &stored(&self.events[0])).unwrap();
        self.events[1..]
            .iter()
            .for_each(|event| folded.apply(&stored(event)).unwrap());
        assert_eq!(folded.essence(), self.state.essence());
        if decided.more {
            self.take(Vec::new())
        } else {
            self
        }
    }

    fn latest(&self, child: usize) -> AttemptId {
        self.state.child(ChildNo(child)).last_attempt()
    }

    fn see(&mut self, child: usize, observation: Observation) -> &mut Self {
        self.take(vec![Input::Seen(self.latest(child), observation)])
    }

    fn cancel(&mut self) -> &mut Self {
        self.take(vec![Input::Cancel(Caller::Anonymous)])
    }

    /// Moves to the next timer.
    fn tick(&mut self) -> &mut Self {
        self.now = self.state.next_timer().expect("a timer");
        self.take(Vec::new())
    }

    fn duty(&self, child: usize) -> Option<Duty> {
        self.state.duty(self.latest(child))
    }

    fn sent(&self, child: usize) -> Message {
        self.state
            .outgoing(&self.plan, self.latest(child), None)
            .unwrap()
            .message
    }

    fn outcomes(&self) -> Vec<&'static str> {
        self.state
            .children
            .iter()
            .map(|child| {
                child
                    .verdict
                    .as_ref()
                    .map_or("working", |verdict| verdict.outcome.into_str())
            })
            .collect()
    }

    fn report(&self) -> Value {
        json!(self.state.report())
    }

    fn result(&self) -> Value {
        json!(self.state.ending.as_ref().expect("an ended task").result)
    }
}
