//! What one child was sent, beside what came back.

use super::children::ChildRow;
use crate::service::audit::describe;
use crate::service::{Code, Failure, TaskViewOps};
use a2a_types::{MessageId, Part};
use jiff::Timestamp;
use muster_base::{TaskId, json_schemas};
use muster_core::machine::{ChildNo, Event, EventKind, Flaw, FoundIn, State, Tokens};
use muster_core::plan::{Expect, Program};
use muster_engine::runtime::{Follower, program_of};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use std::sync::Arc;

#[derive(Serialize, JsonSchema)]
pub struct Exchanges {
    child: ChildRow,
    /// The schema that its answer is held to.
    schema: Option<Value>,
    /// The result that it was given, if that is from the task which this one redrives, or from an earlier round of its goal.
    given: Option<Value>,
    /// The task that this one redrives.
    earlier: Option<TaskId>,
    /// One for each attempt.
    exchanges: Vec<Exchange>,
    /// Its events, in words.
    events: Vec<Line>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Exchange {
    #[schemars(with = "String")]
    message_id: MessageId,
    #[schemars(with = "Vec<json_schemas::Part>")]
    sent: Vec<Part>,
    /// The agent's questions and the replies to them, in order.
    talk: Vec<Remark>,
    /// Set if it was accepted.
    result: Option<Arc<Value>>,
    /// Where in the answer that result was.
    found_in: Option<FoundIn>,
    /// The parts of an answer that was not accepted.
    #[schemars(with = "Vec<json_schemas::Part>")]
    answer: Vec<Part>,
    flaw: Option<Flaw>,
    detail: Option<String>,
    tokens: Option<Tokens>,
    /// The model that answered.
    model: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Remark {
    Question(String),
    Reply(#[schemars(with = "Vec<json_schemas::Part>")] Vec<Part>),
}

#[derive(Serialize, JsonSchema)]
struct Line {
    seq: u32,
    #[schemars(with = "json_schemas::Time")]
    at: Timestamp,
    words: String,
}

fn expectation<'p>(
    state: &State,
    program: &'p Program,
    child: ChildNo,
) -> (&'p Expect, Option<&'p str>) {
    let (step, call) = state.work_of(program, child);
    (
        program.expect(step, state.pin_of(state.child(child).last_attempt())),
        call.artifact.as_deref(),
    )
}

fn add(
    exchanges: &mut Vec<Exchange>,
    state: &State,
    program: Option<&Program>,
    Event { kind: fact, .. }: Event,
) -> Option<()> {
    let id = fact.attempt()?;
    if let EventKind::AttemptStarted { .. } = fact {
        let (message_id, sent) = (
            state.message_id(id.child, id.number),
            fact.parts()
                .map(|parts| &parts[..])
                .unwrap_or(&state.request.message.parts)
                .to_vec(),
        );
        exchanges.push(Exchange {
            message_id,
            sent,
            ..Exchange::default()
        });
    }
    let exchange = exchanges.get_mut(id.number - 1)?;
    exchange.result = exchange.result.take().or(fact.result().cloned());
    exchange.tokens = exchange.tokens.or(fact.tokens());
    let answer = match fact {
        EventKind::QuestionAsked { payload, .. } => {
            exchange
                .talk
                .push(Remark::Question(payload.question?.words()));
            None
        }
        EventKind::QuestionClosed { payload, .. } => {
            exchange
                .talk
                .push(Remark::Reply(payload.reply?.parts.clone()));
            None
        }
        EventKind::AttemptEnded { payload, .. } => {
            exchange.found_in = payload.found_in;
            exchange.model = payload.model;
            exchange.detail = payload.detail;
            payload.answer
        }
        EventKind::AnswerIgnored { payload, .. } => {
            exchange.model = exchange.model.take().or(payload.model);
            payload.answer
        }
        _ => None,
    };
    let answer = answer.filter(|_| exchange.answer.is_empty() && exchange.result.is_none())?;
    exchange.flaw = program
        .map(|program| expectation(state, program, id.child))
        .and_then(|(expect, artifact)| answer.flaw(expect, artifact));
    exchange.answer = answer.into_parts();
    Some(())
}

impl TaskViewOps<'_> {
    pub async fn exchanges(self, id: TaskId, child: ChildNo) -> Result<Exchanges, Failure> {
        let (mut follower, _) = Follower::open(self.runtime, id).await?;
        let program = program_of(&follower.state, &self.runtime.registry.catalogue()).ok();
        let (mut exchanges, mut events) = (Vec::new(), Vec::new());
        while let Some(event) = follower.step().await? {
            let state = &follower.state;
            if event.kind.child().or(event
                .kind
                .approval()
                .map(|number| state.approval(number).child))
                == Some(child)
            {
                events.push(Line {
                    seq: follower.seq(),
                    at: event.at.timestamp(),
                    words: describe::event(state, &event),
                });
                add(&mut exchanges, state, program.as_ref(), event);
            }
        }
        let state = &follower.state;
        let missing = || Code::NotFound.because(format!("task {id} has no child {}", child.0));
        let row = ChildRow::of(state, state.children.get(child.0).ok_or_else(missing)?);
        let schema = match program
            .as_ref()
            .map(|program| expectation(state, program, child).0)
        {
            Some(Expect::Schema(schema)) => schema.text.parse().ok(),
            _ => None,
        };
        let own = state.child(child);
        let given = (own.is_reused()).then(|| own.result().clone());
        Ok(Exchanges {
            given,
            earlier: state.redrive_of(),
            child: row,
            schema,
            exchanges,
            events,
        })
    }
}
