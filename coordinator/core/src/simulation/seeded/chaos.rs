//! Agents, people, a network and a store that do as a seed says.

use super::plans::AGENTS;
use crate::machine::{
    Admission, AgentCapabilities, ApprovalNo, Ask, AttemptId, Event, Input, Purpose, Reply,
    Resolution, Ruling, State, WaitCause,
};
use crate::plan::test_file::{Fault, OnCancel};
use crate::simulation::agents::Remote;
use crate::simulation::director::{Conduct, Crash, Director, End, Truth};
use crate::simulation::world::fold;
use a2a_types::{Message, Part};
use fastrand::Rng;
use muster_base::AgentName;
use muster_base::Caller;
use serde_json::json;
use std::time::Duration;

pub(super) struct Chaos {
    rng: Rng,
    /// In percent.
    trouble: u8,
    habits: [Habits; AGENTS.len()],
    checks_every_prefix: bool,
}

#[derive(Clone, Copy)]
struct Habits {
    dedupes: bool,
    lists_tasks: bool,
    names_tasks_early: bool,
}

/// Milliseconds up to `most`, with short times as likely as long ones on a logarithmic scale.
pub(super) fn spread(rng: &mut Rng, most: u64) -> u64 {
    let bits = rng.u32(0..=most.ilog2());
    rng.u64(0..=most >> bits)
}

/// What a person replies to a question, by which a checker can tell whose it was.
pub(super) fn reply_for(attempt: AttemptId) -> Part {
    Part::text(format!("for {attempt:?}"))
}

/// Whether the work was done, with an answer that a generated plan accepts.
pub(super) fn good_answer(remote: &Remote) -> Option<&serde_json::Value> {
    let Some(End::Answer(part)) = &remote.end else {
        return None;
    };
    part.as_data()
        .filter(|answer| answer["n"].as_u64().is_some_and(|n| n < 100))
}

impl Chaos {
    pub(super) fn new(mut rng: Rng, checks_every_prefix: bool) -> Self {
        let habits = AGENTS.map(|_| Habits {
            dedupes: rng.u8(..4) == 0,
            lists_tasks: rng.u8(..4) > 0,
            names_tasks_early: rng.u8(..4) > 0,
        });
        Self {
            trouble: rng.choice([0, 5, 15, 30, 60]).unwrap(),
            rng,
            habits,
            checks_every_prefix,
        }
    }

    fn goes_wrong(&mut self, rarity: u32) -> bool {
        self.rng.u32(..100 * rarity) < self.trouble.into()
    }

    fn time(&mut self, most: u64) -> Duration {
        Duration::from_millis(spread(&mut self.rng, most))
    }

    fn habits(&self, agent: &AgentName) -> Habits {
        self.habits[AGENTS
            .iter()
            .position(|name| *name == agent.as_str())
            .unwrap()]
    }
}

impl Director for Chaos {
    fn conduct(&mut self, _: &AgentName, _: &str, _: &Message) -> Result<Conduct, String> {
        use Fault::*;
        let faults = [
            Unreachable,
            Refuse,
            Throw,
            LoseRequest,
            LoseReply,
            LoseReply,
            Hang,
            Forget,
        ];
        let fault = self.rng.choice(faults).filter(|_| self.goes_wrong(1));
        let answer = |n| End::Answer(Part::data(json!({"n": n})));
        let bad = [
            answer(json!("poison")),
            answer(json!(666)),
            End::Fail("no".into()),
            End::Canceled,
            End::Ask("which?".into()),
            End::Ask("which?".into()),
        ];
        let good = answer(json!(self.rng.choice([1, 1, 1, 2])));
        let end = self
            .rng
            .choice(bad)
            .filter(|_| self.goes_wrong(1))
            .unwrap_or(good);
        let slowest = if self.goes_wrong(1) { 200_000 } else { 4000 };
        let after = self.time(slowest);
        Ok(Conduct {
            fault,
            after,
            names_after: if self.rng.u8(..3) == 0 {
                after + Duration::from_millis(1)
            } else {
                Duration::ZERO
            },
            end: Some(end).filter(|_| !matches!(fault, Some(Hang | Forget))),
            on_cancel: self
                .rng
                .choice([
                    OnCancel::Stop,
                    OnCancel::Stop,
                    OnCancel::Refuse,
                    OnCancel::Ignore,
                ])
                .unwrap(),
        })
    }

    /// The operator never lies, and says nothing while the truth is still open.
    fn attend(
        &mut self,
        state: &State,
        attempt: AttemptId,
        truth: Truth<'_>,
    ) -> Option<(Duration, Input)> {
        let wait = Some(self.time(600_000)).filter(|_| self.rng.u8(..10) > 0)?;
        if let Some((_, question)) = state.asked(attempt) {
            let message = Message {
                parts: vec![reply_for(attempt)],
                ..Message::default()
            }
            .into();
            return Some((
                wait,
                Input::Reply(Reply {
                    attempt,
                    question,
                    message,
                    by: Some(state.caller.clone()),
                }),
            ));
        }
        let resolution = match truth {
            Truth::Began(remote) => Resolution::Happened(good_answer(remote)?.clone()),
            Truth::NeverBegan => Resolution::DidNotHappen,
            Truth::OnItsWay => return None,
        };
        Some((
            wait,
            Input::Resolve(attempt, resolution, Some(Caller::Operator)),
        ))
    }

    /// Decisions come late, twice, against each other, and from the task's own caller.
    fn weigh(&mut self, approval: ApprovalNo) -> Vec<(Duration, Input)> {
        let count = self.rng.choice([0, 1, 1, 1, 1, 2, 3]).unwrap();
        let ruling = |_| {
            let by = self
                .rng
                .choice(["ann", "ann", "bob", "operator"])
                .unwrap()
                .to_owned()
                .into();
            (
                self.time(100_000),
                Input::Rule(Ruling {
                    approval,
                    by,
                    is_granted: self.rng.u8(..6) > 0,
                    why: None,
                }),
            )
        };
        (0..count).map(ruling).collect()
    }

    fn manner(&self, agent: &AgentName) -> AgentCapabilities {
        AgentCapabilities {
            dedupes: self.habits(agent).dedupes,
            ..AgentCapabilities::default()
        }
    }

    fn admit(
        &mut self,
        Ask {
            agent,
            pin,
            purpose,
            ..
        }: Ask<'_>,
    ) -> Admission {
        match self.rng.u8(..10) {
            _ if !self.goes_wrong(2) => Admission::Go(self.manner(agent)),
            0 => Admission::Barred("disabled".into()),
            1 => Admission::Held(WaitCause::Down, "its breaker is open".into()),
            2 if purpose != Purpose::Reply => {
                Admission::Held(WaitCause::Paused, "it is paused".into())
            }
            3 if purpose != Purpose::Reply => {
                Admission::Held(WaitCause::Drifted, "it has drifted".into())
            }
            4 if purpose == Purpose::Resend => Admission::Moved("it has moved".into()),
            4 if matches!(purpose, Purpose::Attempt | Purpose::Preview) => {
                Admission::Repin(muster_base::PinId(pin.0 + 1))
            }
            _ => Admission::Wait,
        }
    }

    fn can_list(&self, agent: &AgentName) -> bool {
        self.habits(agent).lists_tasks
    }

    fn names_tasks_early(&self, agent: &AgentName) -> bool {
        self.habits(agent).names_tasks_early
    }

    fn lag(&mut self) -> Duration {
        let most = if self.goes_wrong(4) { 40_000 } else { 50 };
        self.time(most)
    }

    fn repeats(&mut self) -> bool {
        self.goes_wrong(2)
    }

    /// A commit that fails may have been stored all the same, and its owner starts again from the ledger.
    fn commit(&mut self) -> (Duration, Option<Crash>) {
        let failure = self.goes_wrong(10).then(|| Crash {
            outage: Duration::from_secs(1),
            is_stored: self.rng.bool(),
        });
        (self.time(40), failure)
    }

    fn inspect(&mut self, state: &State, ledger: &[Event]) {
        if self.checks_every_prefix || state.settled {
            assert_eq!(
                fold(state.id, ledger).unwrap().essence(),
                state.essence(),
                "after {} events",
                ledger.len()
            );
        }
    }
}
