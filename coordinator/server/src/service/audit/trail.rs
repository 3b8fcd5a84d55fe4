//! A task's story as evidence: its events, with the pins, the checks and the doubts that they only point to.

use super::describe;
use crate::service::{AuditOps, Failure};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use muster_base::{Caller, TaskId, clip, json_schemas};
use muster_core::machine::{Event, EventKind, Outcome, State};
use muster_core::plan::{Expect, Program};
use muster_engine::registry::Catalogue;
use muster_engine::runtime::{Follower, program_of};
use muster_ledger::{ChainPosition, Erasure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

/// One event of a task's story.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TaskEvent")]
pub struct Told {
    pub task: TaskId,
    pub seq: u32,
    #[schemars(with = "json_schemas::Time")]
    pub at: Timestamp,
    pub words: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    pub event: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub payload: Value,
}

struct Witness {
    follower: Follower,
    catalogue: Arc<Catalogue>,
    /// The story can be told without it.
    program: Option<Program>,
}

impl Witness {
    fn tell(&self, event: Event) -> Told {
        let (state, seq) = (&self.follower.state, self.follower.seq());
        let payload = json!(event.kind.payload());
        let mut details = self.details(state, &event);
        if self.follower.is_at_the_end() {
            let unknown = state.report().unresolved.into_iter();
            details.extend(unknown.map(|work| {
                format!(
                    "still unresolved: {} ({}): {}",
                    work.place,
                    work.agent,
                    work.detail.unwrap_or_default()
                )
            }));
            details.extend(
                (!state.settled).then(|| format!("not settled yet: {}", describe::status(state))),
            );
        }
        Told {
            task: state.id,
            seq,
            at: event.at.timestamp(),
            words: describe::event(state, &event),
            details,
            event: json!(event.kind),
            payload,
        }
    }

    fn details(&self, state: &State, event: &Event) -> Vec<String> {
        let pinned = |(agent, id): (_, &_)| {
            let pin = self.catalogue.pin(*id)?;
            Some(format!(
                "pin of `{agent}`: {} ({:.19}), registry record {}",
                pin.in_words(),
                pin.digest,
                id.0
            ))
        };
        match (&event.kind, &self.program) {
            (EventKind::TaskCreated { pins, nested, .. }, _) => {
                let plans = nested.iter().map(|(name, digest)| {
                    format!("nested plan `{name}` ({:.19})", digest.to_string())
                });
                plans.chain(pins.iter().filter_map(pinned)).collect()
            }
            (EventKind::AgentRepinned { agent, pin }, _) => {
                pinned((agent, pin)).into_iter().collect()
            }
            (
                EventKind::AttemptStarted {
                    attempt, approvals, ..
                },
                _,
            ) => {
                let granted = approvals
                    .iter()
                    .map(|number| (number, state.approval(*number)));
                let granted = granted.map(|(number, approval)| {
                    format!(
                        "as approved in {}.a{} ({})",
                        state.id, number.0, approval.digest
                    )
                });
                [format!(
                    "messageId {}",
                    state.message_id(attempt.child, attempt.number)
                )]
                .into_iter()
                .chain(granted)
                .collect()
            }
            (
                EventKind::AttemptEnded {
                    attempt,
                    outcome: Outcome::Accepted,
                    payload,
                    ..
                },
                Some(program),
            ) => {
                let (step, _) = state.work_of(program, attempt.child);
                let expected = match (program.expect(step, state.pin_of(*attempt)), &step.expect) {
                    (Expect::Schema(_), Expect::Published) => "the schema on the agent's card",
                    (Expect::Schema(_), _) => "the step's schema",
                    (Expect::Text, _) => "that it is text",
                    _ => "no schema",
                };
                let checks = step.checks.iter().map(|check| {
                    format!("passed `{}`", clip(check.source().unwrap_or("true"), 200))
                });
                let model = payload
                    .model
                    .iter()
                    .map(|model| format!("answered by {model}"));
                let is_a_proposal = step.call().is_some_and(|call| call.proposes);
                let proposal = payload
                    .result
                    .iter()
                    .filter(|_| is_a_proposal)
                    .map(|reply| format!("proposed {}", clip(&reply.to_string(), 2000)));
                model
                    .chain(proposal)
                    .chain([format!("checked against {expected}").replace("against that", "that")])
                    .chain(checks)
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl AuditOps<'_> {
    /// The task's events so far, each with its meaning in words.
    pub async fn trail(
        self,
        id: TaskId,
    ) -> Result<BoxStream<'static, Result<Told, Failure>>, Failure> {
        if let position @ ChainPosition { erased: true, .. } = self.runtime.position(id).await? {
            return Ok(self.skeleton(id, position));
        }
        let ((follower, first), catalogue) = (
            Follower::open(self.runtime, id).await?,
            self.runtime.registry.catalogue(),
        );
        let witness = Witness {
            program: program_of(&follower.state, &catalogue).ok(),
            follower,
            catalogue,
        };
        let first = witness.tell(first);
        let rest = stream::try_unfold(witness, async |mut witness| {
            Ok(witness
                .follower
                .step()
                .await?
                .map(|event| (witness.tell(event), witness)))
        });
        Ok(stream::iter([Ok(first)]).chain(rest).boxed())
    }

    /// What is left of an erased task: its events, with nothing that anyone wrote.
    fn skeleton(
        self,
        task: TaskId,
        position: ChainPosition,
    ) -> BoxStream<'static, Result<Told, Failure>> {
        let (mut seqs, mut head) = (1.., muster_ledger::Head::default());
        let told = Self::records(std::sync::Arc::clone(&self.runtime.ledger), position).map(
            move |record| {
                let record = record?;
                head.advance_allowing_erased(task.into(), &record)
                    .map_err(|why| {
                        muster_engine::runtime::RuntimeError::Damaged(task, record.seq, why.into())
                    })?;
                let events = match Erasure::of(&record) {
                    Some(Erasure { erased_by }) => {
                        let cause = if erased_by == Caller::Muster {
                            ", at the end of the retention period"
                        } else {
                            ""
                        };
                        vec![(
                            format!("its content was erased by {erased_by}{cause}"),
                            json!({"type": "erased", "by": erased_by}),
                        )]
                    }
                    None => serde_json::from_str::<Vec<Value>>(&record.body)
                        .unwrap_or_default()
                        .into_iter()
                        .map(|event| (event.to_string(), event))
                        .collect(),
                };
                let at = record.at.timestamp();
                let told = events
                    .into_iter()
                    .zip(&mut seqs)
                    .map(|((words, event), seq)| {
                        Ok(Told {
                            task,
                            seq,
                            at,
                            words,
                            details: Vec::new(),
                            event,
                            payload: Value::Null,
                        })
                    });
                Ok::<_, Failure>(stream::iter(told.collect::<Vec<_>>()))
            },
        );
        told.try_flatten().boxed()
    }
}
