//! A task's spans: its own, one for each run of a step, and one for each attempt.
//!
//! A span is made when it ends, from the task's state. Its id and its times are in the ledger or follow from it, so any
//! owner can end a span that another began.

use super::Tracer;
use a2a_types::Part;
use muster_base::{Kind, Moment, clip, to_json};
use muster_core::machine::{
    AttemptId, Event, EventKind, Outcome, Run, RunNo, State, StepEnd, TaskEnd,
};
use muster_core::plan::Program;
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry_sdk::trace::{SpanData, SpanProcessor};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// An owner that died may have had the spans of this much of its time still in its queue.
const UNSENT: Duration = Duration::from_secs(40);
const MAX_PAYLOAD_CHARS: usize = 32_000;

/// What open attempts were sent, while payloads are traced. The state lets go of it sooner.
#[derive(Default)]
pub(crate) struct Inputs(BTreeMap<AttemptId, Option<Arc<[Part]>>>);

struct Span {
    name: String,
    kind: SpanKind,
    id: u64,
    parent: Option<u64>,
    times: (Moment, Moment),
    error: Option<&'static str>,
    attributes: Vec<KeyValue>,
}

fn text(key: &'static str, value: impl ToString) -> KeyValue {
    KeyValue::new(key, value.to_string())
}

impl Span {
    /// Under the names of both conventions.
    fn with_payload(&mut self, is_input: bool, payload: &impl Serialize) {
        let (ours, theirs, role) = if is_input {
            ("gen_ai.input.messages", "input.value", "user")
        } else {
            ("gen_ai.output.messages", "output.value", "assistant")
        };
        let content = clip(&to_json(payload), MAX_PAYLOAD_CHARS);
        let mut message = json!({"role": role, "parts": [{"type": "text", "content": content}]});
        if !is_input {
            message["finish_reason"] = if self.error.is_some() {
                "error"
            } else {
                "stop"
            }
            .into();
        }
        self.attributes
            .extend([text(ours, json!([message])), text(theirs, content)]);
    }
}

fn of_task(state: &State) -> Option<Span> {
    let ending = state.ending.as_ref()?;
    let attributes = vec![
        text("openinference.span.kind", "CHAIN"),
        text("gen_ai.operation.name", "invoke_workflow"),
        text("gen_ai.workflow.name", &state.plan.name),
        text("muster.caller", &state.caller),
        text("muster.outcome", ending.state),
        KeyValue::new("muster.complete", state.is_complete()),
    ];
    Some(Span {
        name: format!("invoke_workflow {}", state.plan.name),
        kind: SpanKind::Server,
        id: state.span_of_task(),
        parent: state.trace().parent(),
        times: (state.created, state.updated),
        error: (ending.state == TaskEnd::Failed)
            .then(|| ending.reason.map_or("failed", |reason| reason.into_str())),
        attributes,
    })
}

fn of_run(state: &State, run: &Run) -> Option<Span> {
    let (word, Some(ended)) = state.step_state(run) else {
        return None;
    };
    let attributes = vec![
        text("openinference.span.kind", "CHAIN"),
        text("muster.step", state.place(run, None)),
        text("muster.outcome", word),
    ];
    Some(Span {
        name: format!("step {}", run.step),
        kind: SpanKind::Internal,
        id: state.span_of_run(run.number),
        parent: Some(
            state
                .parent_of(run)
                .map_or_else(|| state.span_of_task(), |outer| state.span_of_run(outer)),
        ),
        times: (run.started, ended),
        error: matches!(run.end, Some((StepEnd::Failed, _))).then_some("step_failed"),
        attributes,
    })
}

fn of_attempt(state: &State, program: &Program, id: AttemptId) -> Option<Span> {
    let (child, attempt) = (state.child(id.child), state.attempt(id)?);
    let (outcome, ended) = attempt.outcome.zip(attempt.ended())?;
    let (call, pin) = (
        state.work_of(program, id.child).1,
        program.snapshots.get(&state.pin_of(id)),
    );
    let (kind, operation, provider, (key, subject)) = match call.kind {
        Kind::Agent => (
            "AGENT",
            "invoke_agent",
            "a2a",
            ("gen_ai.agent.name", child.agent.as_str()),
        ),
        Kind::Model => (
            "LLM",
            "chat",
            "openai",
            ("gen_ai.request.model", pin.map_or("", |pin| &pin.version)),
        ),
        Kind::Tools => (
            "TOOL",
            "execute_tool",
            "mcp",
            (
                "gen_ai.tool.name",
                call.skill.as_deref().unwrap_or_default(),
            ),
        ),
    };
    let mut attributes = vec![
        text("openinference.span.kind", kind),
        text("gen_ai.operation.name", operation),
        text("gen_ai.provider.name", provider),
        text(key, subject),
        text("muster.agent", &child.agent),
        text("muster.child.id", state.child_id(id.child)),
        text("muster.step", state.label(child)),
        KeyValue::new("muster.attempt", id.number as i64),
        text("muster.outcome", outcome),
    ];
    attributes.extend(
        attempt
            .remote
            .as_ref()
            .map(|remote| text("muster.remote_task.id", clip(remote.as_str(), 200))),
    );
    attributes.extend(
        call.skill
            .iter()
            .filter(|_| call.kind == Kind::Agent)
            .map(|skill| text("muster.skill", skill)),
    );
    for model in attempt.receipt.iter().flat_map(|receipt| &receipt.model) {
        attributes.extend([
            text("gen_ai.response.model", model),
            text("llm.model_name", model),
        ]);
    }
    for (keys, count) in attempt
        .receipt
        .iter()
        .flat_map(|receipt| receipt.tokens)
        .flat_map(|all| {
            [
                (
                    ["gen_ai.usage.input_tokens", "llm.token_count.prompt"],
                    all.input,
                ),
                (
                    ["gen_ai.usage.output_tokens", "llm.token_count.completion"],
                    all.output,
                ),
            ]
        })
    {
        attributes.extend(keys.map(|key| KeyValue::new(key, count as i64)));
    }
    Some(Span {
        name: format!("{operation} {subject}"),
        kind: SpanKind::Client,
        id: state.span_of_attempt(id),
        parent: Some(state.span_of_run(child.run)),
        times: (attempt.began, ended),
        error: (![Outcome::Accepted, Outcome::Canceled].contains(&outcome))
            .then(|| outcome.into_str()),
        attributes,
    })
}

impl Tracer {
    pub(super) fn trace(
        &self,
        state: &State,
        program: &Program,
        events: &[Event],
        inputs: &mut Inputs,
    ) {
        if !state.trace().is_sampled() {
            return;
        }
        let stopped = |runs: Vec<RunNo>| {
            let open = runs
                .into_iter()
                .map(|run| state.run(run))
                .filter(|run| run.end.is_none());
            open.filter_map(|run| of_run(state, run))
                .for_each(|span| self.send(state, span));
        };
        for Event { kind: fact, .. } in events {
            let (span, input) = match *fact {
                EventKind::AttemptStarted { attempt, .. } if self.has_payloads => {
                    inputs.0.insert(attempt, fact.parts().cloned());
                    continue;
                }
                EventKind::AttemptEnded { attempt, .. } => (
                    of_attempt(state, program, attempt),
                    inputs.0.remove(&attempt),
                ),
                EventKind::StepCompleted { run } | EventKind::StepFailed { run, .. } => {
                    (of_run(state, state.run(run)), None)
                }
                EventKind::FrameEnded { frame, .. } => {
                    stopped(state.runs_of(Some(frame)));
                    continue;
                }
                EventKind::TaskEnded { .. } => {
                    stopped(state.runs_of(None));
                    (of_task(state), Some(None))
                }
                _ => continue,
            };
            let Some(mut span) = span else { continue };
            if self.has_payloads {
                input.iter().for_each(|parts| {
                    span.with_payload(
                        true,
                        &parts.as_deref().unwrap_or(&state.request.message.parts),
                    )
                });
                fact.result()
                    .into_iter()
                    .for_each(|result| span.with_payload(false, result));
                fact.answer()
                    .into_iter()
                    .for_each(|answer| span.with_payload(false, answer));
                span.attributes.extend(
                    fact.detail()
                        .into_iter()
                        .map(|detail| text("muster.detail", detail)),
                );
            }
            self.send(state, span);
        }
    }

    /// Sends again what the task's last owner may not have got out. A span that comes twice has the same id.
    pub(crate) fn take_over(&self, state: &State, program: &Program) {
        let attempts = state.children.iter().flat_map(|child| {
            (1..=child.attempts.len()).map(|at| AttemptId {
                child: child.number,
                number: at,
            })
        });
        let attempts = attempts.filter(|id| {
            state
                .attempt(*id)
                .and_then(|one| one.ended())
                .is_some_and(|at| at + UNSENT > state.updated)
        });
        let runs = state
            .runs
            .iter()
            .filter(|run| !matches!(run.end, Some((StepEnd::Skipped, _))));
        let spans = of_task(state)
            .into_iter()
            .chain(runs.filter_map(|run| of_run(state, run)));
        let spans = spans.filter(|span| span.times.1 + UNSENT > state.updated);
        if state.trace().is_sampled() {
            spans
                .chain(attempts.filter_map(|id| of_attempt(state, program, id)))
                .for_each(|span| self.send(state, span));
        }
    }

    fn send(
        &self,
        state: &State,
        Span {
            name,
            kind,
            id,
            parent,
            times,
            error,
            mut attributes,
        }: Span,
    ) {
        let (trace, context) = (state.trace(), clip(state.context_id().as_str(), 200));
        attributes.extend([
            text("muster.task.id", state.id),
            text("gen_ai.conversation.id", &context),
            text("session.id", context),
        ]);
        attributes.extend(error.map(|word| text("error.type", word)));
        let vendors = trace
            .state
            .as_ref()
            .and_then(|vendors| vendors.parse().ok())
            .unwrap_or_default();
        self.processor.on_end(SpanData {
            span_context: SpanContext::new(
                TraceId::from(trace.id()),
                id.into(),
                TraceFlags::SAMPLED,
                false,
                vendors,
            ),
            parent_span_id: parent.map_or(SpanId::INVALID, SpanId::from),
            parent_span_is_remote: parent.is_some() && kind == SpanKind::Server,
            span_kind: kind,
            name: name.into(),
            start_time: times.0.into(),
            end_time: times.1.into(),
            attributes,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: error.map_or(Status::Unset, Status::error),
            instrumentation_scope: self.scope.clone(),
        });
    }
}
