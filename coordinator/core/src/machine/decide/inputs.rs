//! Routes each input to the code that handles it.

use super::Decider;
use crate::machine::event::FrameNo;
use crate::machine::{AttemptId, EventKind, Input, Observation, Reason, payload};
use muster_base::{Caller, Resolution};

impl Decider<'_> {
    pub(super) fn handle_input(&mut self, input: Input) {
        match input {
            // Only a resolution, or a redrive, can still change a settled task.
            Input::Resolve(id, resolution, by) => self.resolve(id, resolution, by),
            Input::NoneHappened(attempts, by) => {
                for id in attempts {
                    self.resolve(id, Resolution::DidNotHappen, Some(by.clone()));
                }
            }
            Input::RedriveSettled(news) => {
                if let Some(event) = self.state.redrive().event_for(&news) {
                    self.emit(event);
                }
            }
            _ if self.state.settled => {}
            Input::NewsTold(news) => self.told_news = Some(news),
            Input::Claim => self.claim(),
            Input::Cancel(by) => self.cancel_task(by),
            Input::Reply(reply) => self.accept_reply(reply),
            Input::ApprovalDecided(ruling) => self.on_approval_decision(ruling),
            Input::Signal(delivery) => self.on_signal(delivery),
            Input::RejectedSignal {
                wait,
                signal,
                by,
                why,
            } => {
                if self.state.step_waits().is_open(wait) {
                    self.reject_signal(wait, signal, by, &why);
                }
            }
            // It only holds back the timers.
            Input::MoreSignals => {}
            Input::Restored => self.emit(EventKind::Restored),
            Input::ReplyTurnedAway(by) => {
                if self.state.waits.was_withdrawn {
                    self.emit(EventKind::ReplyTurnedAway { by });
                }
            }
            Input::Pause(by) => {
                if self.state.pause.is_none() {
                    self.emit(EventKind::TaskPaused { by });
                }
            }
            Input::Resume(by) => {
                if self.state.pause.is_some() {
                    self.emit(EventKind::TaskResumed { by });
                    self.state.pending.must_review = true;
                }
            }
            Input::UnreadableCommand(text) => self.emit(EventKind::CommandUnreadable {
                payload: payload::CommandUnreadable { text: Some(text) },
            }),
            Input::AgentsChanged => self.state.pending.must_review = true,
            Input::Observed(id, observation) => {
                self.mark_as_heard_from(id, &observation);
                self.observe(id, observation);
            }
        }
    }

    fn cancel_task(&mut self, by: Caller) {
        let who = match &by {
            by if *by == self.state.caller => "its caller".into(),
            Caller::Operator => "the operator".into(),
            other => format!("`{other}`"),
        };
        let why = format!("the task was canceled by {who}");
        self.fail_frame_by(FrameNo::ROOT, Reason::Canceled, &why, Some(by));
    }

    /// Takes the attempt off the list of those that a new owner waits to hear from.
    fn mark_as_heard_from(&mut self, id: AttemptId, observation: &Observation) {
        // A poll that fails shows nothing about the work.
        let is_failed_poll = matches!(observation, Observation::ContactError(Some(_)));
        if !is_failed_poll && let Some(look) = &mut self.state.takeover_check {
            look.awaiting_news.remove(&id);
        }
    }
}
