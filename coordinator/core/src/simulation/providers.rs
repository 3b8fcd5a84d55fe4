//! Simulated models and tools, as their connectors report them.
//!
//! A call to either is one request with one reply. So it differs from a call to an agent:
//!
//! - There is no remote task. Nothing is acknowledged, followed, searched for or canceled by id.
//! - A reply that is lost is lost for good.
//! - A tool's call can be called off while it is open, but the server does not say whether that
//!   stopped it.
//!
//! A plan's tests have no registry to say what is a model or a tool, and so simulate all as agents.

use super::agents::{AgentAction, WorkNo, failure_to_begin, lost_connection};
use super::calls::{Awaiting, CallNo, MessageNo};
use super::director::{Director, ProviderFault, WorkEnd};
use super::world::{Occurrence, World};
use crate::machine::answer::AnswerOrigin;
use crate::machine::{Answer, Observation, Obstacle, RemoteOutcome, TokenCounts};
use crate::plan::test_file::{InjectedFault, OnCancel};
use a2a_types::Part;
use muster_base::{CalleeKind, to_json};
use std::time::Duration;

/// What every reply of a model costs.
const TOKENS_PER_REPLY: TokenCounts = TokenCounts {
    input: 80,
    output: 20,
};

fn model_answer(text: String) -> Box<Answer> {
    Box::new(Answer {
        message: vec![Part::text(text)],
        origin: AnswerOrigin::Reply,
        tokens: Some(TOKENS_PER_REPLY),
        model: Some("simulated".into()),
        ..Answer::default()
    })
}

/// `None` if the work ended without a reply. A model gives only text, so data comes as JSON.
fn model_reply(end: WorkEnd) -> Option<RemoteOutcome> {
    match end {
        WorkEnd::Answer(part) => {
            let text = match part.as_data() {
                Some(data) => to_json(data),
                None => part.as_text().unwrap_or_default().to_owned(),
            };
            Some(RemoteOutcome::Completed(model_answer(text)))
        }
        WorkEnd::CutShort(text) => {
            let why = "the model's answer was cut short at its limit of tokens".into();
            Some(RemoteOutcome::Incomplete(why, model_answer(text)))
        }
        WorkEnd::Fail(why) => {
            let why = format!("the model refused: {why}");
            Some(RemoteOutcome::Incomplete(why, model_answer(String::new())))
        }
        WorkEnd::Finish(outcome) => Some(outcome),
        WorkEnd::Ask(_) | WorkEnd::Canceled | WorkEnd::Forget => None,
    }
}

/// `None` if the work ended without a reply.
fn tool_reply(end: WorkEnd) -> Option<RemoteOutcome> {
    match end {
        WorkEnd::Answer(part) => Some(RemoteOutcome::Completed(Box::new(Answer {
            message: vec![part],
            origin: AnswerOrigin::Tool,
            ..Answer::default()
        }))),
        WorkEnd::Fail(why) => Some(RemoteOutcome::Failed(why)),
        WorkEnd::Finish(outcome) => Some(outcome),
        WorkEnd::CutShort(_) | WorkEnd::Ask(_) | WorkEnd::Canceled | WorkEnd::Forget => None,
    }
}

/// The request did not start, for a cause other than its server being down or busy.
fn not_started(detail: &str) -> Observation {
    Observation::NotStarted {
        detail: detail.into(),
        obstacle: Obstacle::Other(Duration::ZERO),
    }
}

impl<D: Director> World<'_, D> {
    /// A request reaches a model or a tool server that has no outage.
    pub(super) fn receive_at_provider(
        &mut self,
        call: CallNo,
        number: MessageNo,
    ) -> Result<(), String> {
        let sent = &self.sent[number.0];
        if sent.has_response_format && self.director.refuses_response_format(&sent.agent) {
            let detail = "HTTP 400: unknown field `response_format`".into();
            self.report(call, Observation::BadRequestWithSchema(detail));
            return Ok(());
        }

        let behavior = self
            .director
            .behavior(&sent.agent, &sent.step_path, &sent.message)?;
        let failure = match behavior.provider_fault {
            Some(ProviderFault::ServerError) => Some(not_started("HTTP 500")),
            Some(ProviderFault::ToolChanged) => sent.tool.clone().map(Observation::ToolChanged),
            None => behavior.fault.and_then(failure_to_begin),
        };
        if let Some(failure) = failure {
            self.report_after(behavior.duration, call, failure);
            return Ok(());
        }

        let work = self.add_work(call, sent.message.clone(), &behavior);
        if behavior.fault == Some(InjectedFault::LoseReply) {
            self.report(call, lost_connection());
        } else {
            self.calls[call.0].awaiting = Awaiting::FirstReply(work);
        }
        self.schedule_work(work, behavior);
        Ok(())
    }

    /// Reports the one reply of a model or a tool, whose work has come to this end.
    pub(super) fn report_provider_reply(&mut self, call: CallNo, end: WorkEnd) {
        let reply = match self.calls[call.0].kind {
            CalleeKind::Model => model_reply(end),
            _ => tool_reply(end),
        };
        let observation = match reply {
            Some(finish) => Observation::Finished(None, finish),
            None => lost_connection(),
        };
        self.calls[call.0].awaiting = Awaiting::Nothing;
        self.report(call, observation);
    }

    /// The call's attempt has ended. If the call is to a tool and still has no reply, its connector
    /// gives up on it.
    ///
    /// A model's call needs none of this, because the owner simply closes it.
    pub(super) fn call_off_if_tool(&mut self, number: CallNo) {
        let call = &mut self.calls[number.0];
        if call.kind != CalleeKind::Tools || call.has_reported {
            return;
        }
        let awaiting = std::mem::replace(&mut call.awaiting, Awaiting::Nothing);

        // The connector lists the server's tools before it calls one. A request that has not
        // arrived is taken to be at that stage.
        if let Some(message) = self.withdraw_request(number) {
            self.sent[message.0].is_in_transit = false;
            self.report_locally(number, not_started("it was called off before it had left"));
            return;
        }
        let detail = "the tool was asked to stop, and MCP does not say whether it did".into();
        self.report_locally(number, Observation::InDoubt(detail));
        if let Awaiting::FirstReply(work) = awaiting {
            self.stop_tool_if_it_obeys(work);
        }
    }

    /// Takes the call's request off the network, if it is still there.
    fn withdraw_request(&mut self, call: CallNo) -> Option<MessageNo> {
        let mut withdrawn = None;
        self.timeline.retain(|_, occurrence| match *occurrence {
            Occurrence::Agent(AgentAction::Receive(sender, message)) if sender == call => {
                withdrawn = Some(message);
                false
            }
            _ => true,
        });
        withdrawn
    }

    fn stop_tool_if_it_obeys(&mut self, work: WorkNo) {
        if self.remote_work[work.0].on_cancel == OnCancel::Stop {
            let delay = self.director.network_delay();
            self.schedule_at_agent(delay, AgentAction::EndWork(work, WorkEnd::Canceled));
        }
    }
}
