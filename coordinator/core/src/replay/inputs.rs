//! Turns the cues that are due into the machine's inputs, and runs the checks that are due.

use super::Unknown;
use super::cues::AttemptCue;
use super::matching::{answer_with_result, is_same_expect};
use super::timeline::Tick;
use super::world::{Check, Cue, Schedule, World, path_of_wait};
use crate::machine::wording::REPLY_LOST_IN_CRASH;
use crate::machine::{
    Answer, ApprovalDecision, ApprovalNo, ApprovalState, AttemptId, EventKind, Fate, Input,
    Observation, Phase, QuestionReply, RemoteOutcome, SignalDelivery, State, WaitNo, Waiter,
    check_basis, payload,
};
use crate::plan::Program;
use a2a_types::Message;
use muster_base::Caller;
use std::collections::HashSet;
use std::sync::Arc;

/// Removes the first entry, if it is due. Returns it with its position in the recording.
fn pop_due<T>(schedule: &mut Schedule<T>, now: Tick) -> Option<(usize, T)> {
    let first = schedule.first_entry()?;
    let (tick, position, _) = *first.key();
    (tick <= now).then(|| (position, first.remove()))
}

fn reply(to: Waiter, question: usize, message: Arc<Message>, by: Option<Caller>) -> Input {
    Input::Reply(QuestionReply {
        to,
        question,
        message,
        by,
    })
}

impl World<'_> {
    pub(super) fn has_due_cues(&self) -> bool {
        let first = self.cues.keys().next();
        first.is_some_and(|(tick, ..)| *tick <= self.now)
    }

    /// The inputs that are due, each with the position of the recorded event that it caused.
    pub(super) fn due_inputs(&mut self, state: &State, program: &Program) -> Vec<(usize, Input)> {
        let mut inputs = Vec::new();
        let mut replied_to = HashSet::new();
        // A second reply answers a question that is asked only once the first has been refused. So
        // it is left for the next decision.
        while self.next_reply().is_none_or(|id| replied_to.insert(id))
            && let Some((position, cue)) = pop_due(&mut self.cues, self.now)
        {
            let input = match cue {
                Cue::Attempt(id, resends, cue) => {
                    let is_current = state.attempt(id).is_some_and(|it| it.resends == resends);
                    let input = is_current.then(|| self.input_for_attempt(state, program, id, cue));
                    input.flatten()
                }
                Cue::Wait { wait, earlier } => {
                    self.input_for_wait(state, program, wait, earlier, position)
                }
                Cue::Approval(approval) => Some(self.decision_on(approval, position)),
                Cue::Wake => None,
            };
            inputs.extend(input.map(|input| (position, input)));
        }
        inputs
    }

    /// The attempt that the next cue replies to, if it is a reply.
    fn next_reply(&self) -> Option<AttemptId> {
        match self.cues.values().next()? {
            Cue::Attempt(id, _, AttemptCue::Reply(..)) => Some(*id),
            _ => None,
        }
    }

    fn input_for_attempt(
        &mut self,
        state: &State,
        program: &Program,
        id: AttemptId,
        cue: AttemptCue<'_>,
    ) -> Option<Input> {
        let observation = match cue {
            AttemptCue::Reply(question, message, by) => {
                return Some(reply(id.into(), question, message, by));
            }
            AttemptCue::Resolution(resolution, by) => {
                return Some(Input::Resolve(id, resolution, by));
            }
            AttemptCue::Observed(observation) => observation,
            AttemptCue::LostInCrash if !state.attempt(id)?.is_sending() => return None,
            AttemptCue::LostInCrash => Observation::Outage(REPLY_LOST_IN_CRASH.into()),
            AttemptCue::Answered(ended) => {
                let Some(answer) = self.answer_for(state, program, id, ended) else {
                    let child = state.child(id.child);
                    self.give_up(Unknown::AnswerNotKept {
                        step: state.paths().label(child),
                        agent: child.agent.clone(),
                    });
                    return None;
                };
                let outcome = RemoteOutcome::Completed(answer.into());
                Observation::Finished(ended.remote.clone(), outcome)
            }
        };
        Some(Input::Observed(id, observation))
    }

    /// `None` if the candidate may read a part of the answer that was not kept.
    fn answer_for(
        &self,
        state: &State,
        program: &Program,
        id: AttemptId,
        ended: &payload::AttemptEnded,
    ) -> Option<Answer> {
        let (step, call) = state.steps().work_of(program, id.child);
        if let Some(answer) = ended.answer_to_read(call.artifact.as_deref()) {
            return Some(answer);
        }
        let expect = program.expect(step, state.pin_of(id));

        let recorded = self.counterpart(id)?;
        let recorded_state = self.recording.state();
        let recorded_program = self.recording.program();
        let (recorded_step, recorded_call) = recorded_state
            .steps()
            .work_of(recorded_program, recorded.child);
        let recorded_expect =
            recorded_program.expect(recorded_step, recorded_state.pin_of(recorded));

        if is_same_expect(expect, recorded_expect) && call.artifact == recorded_call.artifact {
            answer_with_result(ended, expect, call.artifact.as_deref())
        } else {
            None
        }
    }

    fn input_for_wait(
        &mut self,
        state: &State,
        program: &Program,
        wait: WaitNo,
        earlier: usize,
        position: usize,
    ) -> Option<Input> {
        if !state.step_waits().is_open(wait) {
            return None;
        }
        match &self.timeline.events[position].kind {
            EventKind::ReplyAccepted { by, payload, .. }
            | EventKind::ReplyRejected { by, payload, .. } => Some(reply(
                wait.into(),
                earlier + 1,
                payload.reply.clone()?,
                by.clone(),
            )),
            EventKind::WaitEnded {
                wait: recorded,
                signal,
                by,
                payload,
                ..
            } => Some(Input::Signal(SignalDelivery {
                wait,
                signal: signal.clone()?,
                by: by.clone()?,
                body: payload.result.as_deref().cloned().unwrap_or_default(),
                sent_at: self.timeline.signal_times[recorded],
            })),
            EventKind::SignalRejected {
                wait: recorded,
                signal,
                by,
                payload,
            } => {
                if !self.rejects_the_same(state, program, wait, *recorded, position) {
                    self.give_up(Unknown::SignalNotKept {
                        step: path_of_wait(state, wait),
                        name: state.step_waits().get(wait).signal.as_ref()?.name.clone(),
                    });
                }
                Some(Input::RejectedSignal {
                    wait,
                    signal: signal.clone(),
                    by: by.clone(),
                    why: payload.detail.clone().unwrap_or_default(),
                })
            }
            _ => None,
        }
    }

    /// Whether `wait` is sure to reject the signal that `recorded` rejected at `position`.
    fn rejects_the_same(
        &self,
        state: &State,
        program: &Program,
        wait: WaitNo,
        recorded: WaitNo,
        position: usize,
    ) -> bool {
        let slot = state.step_waits().get(wait).slot;
        let step = state.steps().step_of(program, slot.run);

        let past = self.recording.state();
        let past_slot = past.step_waits().get(recorded).slot;
        let past_step = past
            .steps()
            .step_of(self.recording.program(), past_slot.run);
        let rejected_at = self.timeline.events[position].at;

        is_same_expect(&step.expect, &past_step.expect)
            && check_basis(state, step, slot, self.now.at)
                == check_basis(past, past_step, past_slot, rejected_at)
    }

    fn decision_on(&self, approval: ApprovalNo, position: usize) -> Input {
        let event = &self.timeline.events[position].kind;
        let (by, why) = match event {
            EventKind::ApprovalGranted { by, payload, .. }
            | EventKind::ApprovalDenied { by, payload, .. } => (by.clone(), payload.detail.clone()),
            // It was superseded, because someone granted it after its agent's pin or role changed.
            _ => (Caller::Muster, None),
        };
        Input::ApprovalDecided(ApprovalDecision {
            approval,
            by,
            is_granted: !matches!(event, EventKind::ApprovalDenied { .. }),
            why,
        })
    }

    /// Gives up if the task waits for something that the recording does not have.
    pub(super) fn run_due_checks(&mut self, state: &State) {
        while let Some((_, check)) = pop_due(&mut self.checks, self.now) {
            let unknown = match check {
                Check::Transmission(id, resends) => check_transmission(state, id, resends),
                Check::Unsent(id, unknown) => {
                    let phase = state.attempt(id).map(|attempt| attempt.phase);
                    (phase != Some(Phase::Closed(Fate::NeverStarted))).then_some(unknown)
                }
                Check::Wait(wait, was_cut_short) => check_wait(state, wait, was_cut_short),
                Check::Approval(number, was_cut_short) => {
                    check_approval(state, number, was_cut_short)
                }
            };
            if let Some(unknown) = unknown {
                self.give_up(unknown);
            }
        }
    }
}

fn check_transmission(state: &State, id: AttemptId, resends: usize) -> Option<Unknown> {
    let attempt = state.attempt(id).filter(|it| it.resends == resends)?;
    let child = state.child(id.child);
    let step = || state.paths().label(child);
    let agent = child.agent.clone();
    match attempt.phase {
        _ if state.questions().is_escalated(id) => Some(Unknown::NewResolution {
            step: step(),
            agent,
        }),
        // A further transmission has a check of its own.
        Phase::Deferred { .. } | Phase::Queued | Phase::Stopping { .. } | Phase::Closed(_) => None,
        Phase::Asking => Some(Unknown::NewQuestion { step: step() }),
        Phase::Sending | Phase::Seeking { .. } | Phase::Running => Some(Unknown::AwaitedLonger {
            step: step(),
            agent: Some(agent),
        }),
    }
}

fn check_wait(state: &State, wait: WaitNo, was_cut_short: bool) -> Option<Unknown> {
    if !state.step_waits().is_open(wait) {
        return None;
    }
    let step = path_of_wait(state, wait);
    Some(match &state.step_waits().get(wait).signal {
        _ if was_cut_short => Unknown::AwaitedLonger { step, agent: None },
        Some(signal) => Unknown::NewSignal {
            step,
            name: signal.name.clone(),
            key: signal.key.clone(),
        },
        None => Unknown::NewQuestion { step },
    })
}

fn check_approval(state: &State, number: ApprovalNo, was_cut_short: bool) -> Option<Unknown> {
    let approval = state.approval(number);
    let decided_by = approval.decision.as_ref().map(|decision| &decision.by);
    if approval.state != ApprovalState::Pending && decided_by != Some(&Caller::Muster) {
        return None;
    }
    let child = state.child(approval.child);
    let step = state.paths().label(child);
    Some(if was_cut_short {
        Unknown::AwaitedLonger { step, agent: None }
    } else {
        Unknown::NewApproval {
            step,
            agent: child.agent.clone(),
            role: approval.role.to_string(),
        }
    })
}
