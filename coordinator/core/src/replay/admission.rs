//! Answers the replayed task's requests for admission, so that each message waits for its agent as
//! the recorded one did.
//!
//! The ledger has only the answers that caused an event: a send, a hold, a release, a repin or a
//! refusal. Such an answer is given once its event is *due*. Until then the answer is
//! [`NOT_YET`].

use super::timeline::{Turn, TurnEnd, TurnId};
use super::world::{Cue, World};
use crate::machine::{
    Admission, AdmissionPurpose, AdmissionRequest, AgentCapabilities, AttemptId, EventKind,
    HoldReason, WaitCause,
};
use muster_base::AgentName;
use std::mem::discriminant;

/// The one answer that makes a message wait, and neither begins nor ends a hold.
const NOT_YET: Admission = Admission::Draining;

fn go() -> Admission {
    Admission::Go(AgentCapabilities::default())
}

/// Says that the hold which the task has on record still stands.
fn still_held(ask: AdmissionRequest<'_>) -> Admission {
    match ask.state.holds.get(ask.agent) {
        Some(hold) => Admission::held(hold.cause, hold.why.as_str()),
        None => NOT_YET,
    }
}

/// The answer that causes this event about an agent.
fn answer_behind(event: &EventKind) -> Admission {
    match event {
        EventKind::AgentHeld { cause, payload, .. } => Admission::Held(HoldReason {
            cause: *cause,
            why: payload.detail.clone().unwrap_or_default(),
            outage_error: payload.outage_error.clone(),
        }),
        EventKind::AgentRepinned { pin, .. } => Admission::Repin(*pin),
        _ => Admission::Wait,
    }
}

impl<'a> World<'a> {
    pub(super) fn admit(&mut self, ask: AdmissionRequest<'_>) -> Admission {
        let id = ask.attempt;
        match ask.purpose {
            AdmissionPurpose::TimedOut(_) => return self.admit_after_time_out(id),
            AdmissionPurpose::OtherVersion => return self.admit_other_version(ask),
            _ => {}
        }
        if *ask.agent != ask.state.child(id.child).agent {
            return self.admit_substitute(id);
        }
        let turn = self.recorded_turn(ask);
        let agent_event = self.due_agent_event(ask, turn);
        if ask.purpose.is_a_send() {
            self.admit_send(ask, turn, agent_event)
        } else if ask.pin != ask.state.pins[ask.agent] {
            // An undo asks after the version that did its work.
            match agent_event {
                Some(event @ EventKind::AgentRepinned { .. }) => answer_behind(event),
                _ => NOT_YET,
            }
        } else if ask.confirms_hold {
            self.confirm_hold(ask, turn, agent_event)
        } else {
            self.preview(ask, turn, agent_event)
        }
    }

    /// An attempt that timed out was excused if its agent was found to be down.
    fn admit_after_time_out(&self, id: AttemptId) -> Admission {
        let recorded = self.counterpart(id);
        let attempt = recorded.and_then(|id| self.recording.state().attempt(id));
        if attempt.is_some_and(|attempt| attempt.is_excused) {
            Admission::held(WaitCause::Down, "")
        } else {
            NOT_YET
        }
    }

    /// The answer is not recorded. But all that another version does here is to make a first send
    /// go again, so to say that there is one has the same effect wherever the send did go again.
    fn admit_other_version(&self, ask: AdmissionRequest<'_>) -> Admission {
        let events = self.timeline.events;
        let first = self.recorded_transmission(ask.attempt, 0);
        let mut cues = first.into_iter().flat_map(|first| &first.cues);
        if cues
            .any(|(position, _)| matches!(events[*position].kind, EventKind::SendDeferred { .. }))
        {
            Admission::Repin(ask.pin)
        } else {
            NOT_YET
        }
    }

    fn admit_substitute(&self, id: AttemptId) -> Admission {
        let link = self.links[id.child.0];
        let recorded_time = self.now.shifted(-link.shift_ms).at;
        let was_available = link.recorded.is_some_and(|child| {
            let times = &self.timeline.children[child.0].substitutes;
            times.binary_search(&recorded_time).is_ok()
        });
        if was_available { go() } else { NOT_YET }
    }

    fn recorded_turn(&self, ask: AdmissionRequest<'_>) -> Option<&'a Turn<'a>> {
        let mut turn = TurnId::next_of(ask.state, ask.attempt);
        turn.attempt.child = self.links[ask.attempt.child.0].recorded?;
        self.timeline.turns.get(&turn)
    }

    /// Whether the recorded event at `position` is due for the attempt. If it is not, the task is
    /// woken when it is.
    fn is_due(&mut self, ask: AdmissionRequest<'_>, turn: &Turn<'_>, position: usize) -> bool {
        let shift_ms = self.links[ask.attempt.child.0].shift_ms;
        // While a decision goes as the recorded one went, its answers keep their order.
        if let Some(expected) = &self.expected
            && shift_ms == 0
            && expected.contains(&position)
        {
            if position != turn.position {
                return position == expected.start;
            }
            // The end of a turn may follow from events that lead up to it, such as other stops.
            let admissions = &self.timeline.admissions;
            let next = admissions.partition_point(|other| *other < expected.start);
            return admissions.get(next).is_none_or(|next| position <= *next);
        }
        let went_at_once = ask.purpose.is_a_send() && !turn.was_queued;
        if went_at_once || self.timeline.tick_of(position).shifted(shift_ms) <= self.now {
            return true;
        }
        // Without a shift, there is a decision at that time in any case.
        if shift_ms != 0 {
            self.add_cue(position, shift_ms, Cue::Wake);
        }
        false
    }

    fn next_agent_event(&self, agent: &AgentName) -> Option<usize> {
        let passed = self.agent_progress.get(agent).copied().unwrap_or(0);
        self.timeline.agent_events.get(agent)?.get(passed).copied()
    }

    /// The agent's next hold, release or repin, if that is due and came before the end of the turn.
    fn due_agent_event(
        &mut self,
        ask: AdmissionRequest<'_>,
        turn: Option<&Turn<'_>>,
    ) -> Option<&'a EventKind> {
        let position = self.next_agent_event(ask.agent)?;
        let turn = turn.filter(|turn| position < turn.position)?;
        let is_due = self.is_due(ask, turn, position);
        is_due.then(|| &self.timeline.events[position].kind)
    }

    /// The replayed task has made this event about the agent.
    pub(super) fn pass_agent_event(&mut self, agent: &AgentName, event: &EventKind) {
        let recorded = self.next_agent_event(agent);
        let recorded = recorded.map(|position| discriminant(&self.timeline.events[position].kind));
        if recorded == Some(discriminant(event)) {
            *self.agent_progress.entry(agent.clone()).or_default() += 1;
        }
    }

    /// Whether the answer behind the agent's event would cause that event now.
    fn would_take_effect(ask: AdmissionRequest<'_>, event: &EventKind) -> bool {
        let queues = ask.state.queues();
        match event {
            EventKind::AgentHeld { cause, .. } => {
                let hold = ask.state.holds.get(ask.agent);
                let is_reply = ask.state.questions().has_asked(ask.attempt);
                hold.is_none_or(|hold| hold.cause != *cause && !is_reply)
            }
            EventKind::AgentReleased { .. } => queues.hold_on(ask.attempt).is_some(),
            _ => true,
        }
    }

    fn admit_send(
        &mut self,
        ask: AdmissionRequest<'_>,
        turn: Option<&Turn<'_>>,
        agent_event: Option<&EventKind>,
    ) -> Admission {
        let Some(turn) = turn else { return go() };
        match agent_event.filter(|event| Self::would_take_effect(ask, event)) {
            // One answer may both end the hold and let the message go.
            Some(EventKind::AgentReleased { .. }) => {
                let before = turn.position - 1;
                let is_same_answer = self.next_agent_event(ask.agent) == Some(before)
                    && self.timeline.tick_of(before) == self.timeline.tick_of(turn.position);
                match turn.end {
                    TurnEnd::Sent(capabilities) if is_same_answer => Admission::Go(capabilities),
                    _ => Admission::Wait,
                }
            }
            Some(event) => answer_behind(event),
            None if !self.is_due(ask, turn, turn.position) => NOT_YET,
            None => match turn.end {
                TurnEnd::Sent(capabilities) => Admission::Go(capabilities),
                TurnEnd::Barred(why) => Admission::Barred(why.into()),
                TurnEnd::Moved(why) => Admission::Moved(why.into()),
                TurnEnd::VersionDown(why) => Admission::VersionDown(why.into()),
                TurnEnd::GaveUp if ask.state.holds.contains_key(ask.agent) => still_held(ask),
                // The machine asks again once its agenda, which may stop the child, is done.
                TurnEnd::Stopped
                    if ask.state.has_agenda() && ask.state.queues().contains(ask.attempt) =>
                {
                    NOT_YET
                }
                // If its plan does not stop the message again, it is a new one.
                TurnEnd::GaveUp | TurnEnd::Stopped => go(),
            },
        }
    }

    /// A child gives up only if it is told that the hold stands.
    fn confirm_hold(
        &mut self,
        ask: AdmissionRequest<'_>,
        turn: Option<&Turn<'_>>,
        agent_event: Option<&EventKind>,
    ) -> Admission {
        let child = ask.state.child(ask.attempt.child);
        let is_out_of_time = child.timer().is_some_and(|time| time <= self.now.at);
        let gives_up = match turn {
            _ if matches!(agent_event, Some(EventKind::AgentReleased { .. })) => false,
            Some(turn) if matches!(turn.end, TurnEnd::GaveUp) => {
                self.is_due(ask, turn, turn.position)
            }
            _ => {
                is_out_of_time
                    && child.deadline.is_none()
                    && ask.state.queues().contains(ask.attempt)
            }
        };
        if gives_up { still_held(ask) } else { NOT_YET }
    }

    /// The machine asks this before it asks an approver, and before it ends a hold for an outage.
    fn preview(
        &mut self,
        ask: AdmissionRequest<'_>,
        turn: Option<&Turn<'_>>,
        agent_event: Option<&EventKind>,
    ) -> Admission {
        let hold = ask.state.holds.get(ask.agent).map(|hold| hold.cause);
        let Some(turn) = turn else { return go() };
        match agent_event.filter(|event| Self::would_take_effect(ask, event)) {
            Some(EventKind::AgentReleased { .. }) => return go(),
            // No approver waits for an outage, so that hold came from the send.
            Some(EventKind::AgentHeld {
                cause: WaitCause::Down,
                ..
            }) => return NOT_YET,
            Some(EventKind::AgentRepinned { .. }) if self.is_repin_from_send(ask) => {
                return NOT_YET;
            }
            Some(event) => return answer_behind(event),
            None => {}
        }
        match turn.end {
            TurnEnd::Barred(why) if self.is_due(ask, turn, turn.position) => {
                Admission::Barred(why.into())
            }
            TurnEnd::GaveUp if self.is_due(ask, turn, turn.position) => still_held(ask),
            _ if hold == Some(WaitCause::Down) => still_held(ask),
            _ if self.is_about_to_advance(ask.attempt) => NOT_YET,
            _ => still_held(ask),
        }
    }

    /// A preview's repin supersedes the child's approval. If the child was barred or held instead,
    /// the repin came from the send, and that answer from the preview after it.
    fn is_repin_from_send(&self, ask: AdmissionRequest<'_>) -> bool {
        let progress = &ask.state.child(ask.attempt.child).approval_progress;
        let has_approval = progress.as_ref().is_some_and(|it| !it.approvals.is_empty());
        let repin = self.next_agent_event(ask.agent);
        let next = repin.and_then(|position| self.timeline.events.get(position + 1));
        has_approval
            && matches!(
                next.map(|event| &event.kind),
                Some(
                    EventKind::ApprovalCanceled { .. }
                        | EventKind::ChildEnded { .. }
                        | EventKind::AgentHeld { .. }
                )
            )
    }

    /// Whether the recorded child's next event takes it nearer to being sent, despite a hold.
    fn is_about_to_advance(&self, id: AttemptId) -> bool {
        let Some(expected) = &self.expected else {
            return true;
        };
        let Some(position) = expected.clone().next() else {
            return false;
        };
        let recorded = self.recording.state();
        let child = match &self.timeline.events[position].kind {
            EventKind::StepStarted { recheck_for, .. } => *recheck_for,
            EventKind::Queued { .. } => None,
            event if let Some(approval) = event.approval() => {
                Some(recorded.approval(approval).child)
            }
            event => event.child(),
        };
        child.is_some() && child == self.links[id.child.0].recorded
    }
}
