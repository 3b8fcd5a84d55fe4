//! The simulator's director: agents, models, tools, people, a network and a store that behave as a
//! seed says.

use super::goal_model;
use super::plans::{GeneratedPlan, N_LIMIT, callees, data_of, is_briefing};
use super::random::{Draw, generator_for_drafts};
use super::speeches::SpeechWriter;
use super::subscribers::Subscribers;
use crate::machine::{
    Admission, AdmissionPurpose, AdmissionRequest, AgentCapabilities, ApprovalDecision, ApprovalNo,
    AttemptId, Event, EventKind, Input, QuestionReply, Resolution, SignalWait, State, WaitCause,
    WaitNo,
};
use crate::plan::test_file::{InjectedFault, OnCancel, SentSignal};
use crate::simulation::agents::RemoteWork;
use crate::simulation::director::{
    Behavior, CommitBehavior, Crash, DelayedCommand, Director, GroundTruth, ProviderFault, WorkEnd,
};
use crate::simulation::drafts::DraftsView;
use crate::simulation::world::{World, recover_state};
use a2a_types::{Message, Part};
use fastrand::Rng;
use muster_base::{AgentName, CalleeKind, Caller, PinId};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

// The longest that each thing takes. Most take far less; see `Draw::log_uniform`.
const USUAL_WORK: Duration = Duration::from_secs(4);
const SLOW_WORK: Duration = Duration::from_secs(200);
const USUAL_NETWORK_DELAY: Duration = Duration::from_millis(50);
const SLOW_NETWORK_DELAY: Duration = Duration::from_secs(40);
const COMMIT_TIME: Duration = Duration::from_millis(40);
const TIME_TO_RESPOND: Duration = Duration::from_secs(600);
const TIME_TO_APPROVE: Duration = Duration::from_secs(100);

pub(super) type ChaosWorld<'a> = World<'a, Chaos>;

pub(super) struct Chaos {
    rng: Rng,
    /// How often the most common kinds of trouble strike. Some seeds have none at all.
    trouble_percent: u8,
    profiles: BTreeMap<AgentName, CalleeProfile>,
    /// The agents that the registry has been told take no `contextId`.
    known_to_refuse_contexts: BTreeSet<AgentName>,
    /// How many of the stored events have been read for that.
    events_read: usize,
    fold_check: FoldCheck,
    speech_writer: SpeechWriter,
    pub subscribers: Subscribers,
    pub refused_pins: RefusedPins,
}

/// The pins under which the registry has at some time not let the task send.
#[derive(Default)]
pub(super) struct RefusedPins {
    /// It moved the task off these, before the task had ended.
    pub for_work: BTreeSet<PinId>,
    /// After that, it moved the task off these, or said that their agent was disabled or paused.
    pub for_undos: BTreeSet<PinId>,
}

impl RefusedPins {
    fn record(&mut self, ask: AdmissionRequest<'_>, answer: &Admission) {
        let has_ended = ask.state.ending.is_some();
        let refused = match answer {
            Admission::Repin(_) if !has_ended => &mut self.for_work,
            Admission::Repin(_) | Admission::Barred(_) if has_ended => &mut self.for_undos,
            Admission::Held(reason) if has_ended && reason.cause == WaitCause::Paused => {
                &mut self.for_undos
            }
            _ => return,
        };
        refused.insert(ask.pin);
    }
}

/// When to assert that folding the stored events gives the live state.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FoldCheck {
    WhenSettled,
    /// This is slow, since each check folds the whole ledger.
    AfterEveryCommit,
}

/// What one agent, model or tool server can do, which stays the same for the whole task.
#[derive(Default)]
struct CalleeProfile {
    kind: CalleeKind,
    dedupes: bool,
    lists_tasks: bool,
    names_tasks_early: bool,
    refuses_contexts: bool,
    refuses_response_format: bool,
}

impl CalleeProfile {
    fn draw(kind: CalleeKind, rng: &mut Rng) -> Self {
        let mut profile = Self {
            kind,
            ..Self::default()
        };
        match kind {
            CalleeKind::Agent => {
                profile.dedupes = rng.one_in(4);
                profile.lists_tasks = !rng.one_in(4);
                profile.names_tasks_early = !rng.one_in(4);
                profile.refuses_contexts = rng.one_in(12);
            }
            CalleeKind::Model => profile.refuses_response_format = rng.one_in(4),
            CalleeKind::Tools => {}
        }
        profile
    }
}

/// What a person replies to a question. It names the attempt, so a rule can tell whom it was for.
pub(super) fn reply_for(attempt: AttemptId) -> Part {
    Part::text(format!("for {attempt:?}"))
}

/// The work's answer, if it has completed with one that a generated plan accepts.
pub(super) fn valid_answer(work: &RemoteWork) -> Option<&Value> {
    let Some(WorkEnd::Answer(part)) = &work.end else {
        return None;
    };
    let answer = part.as_data()?;
    (answer["n"].as_u64()? < N_LIMIT).then_some(answer)
}

fn answer_with(n: Value) -> WorkEnd {
    WorkEnd::Answer(Part::data(json!({"n": n})))
}

impl Chaos {
    pub(super) fn new(plan: &GeneratedPlan, mut rng: Rng, fold_check: FoldCheck) -> Self {
        let mut drafts_rng = generator_for_drafts(&rng);
        let mut profiles = BTreeMap::new();
        for callee in callees::names() {
            let profile = CalleeProfile::draw(callees::kind_of(&callee), &mut rng);
            profiles.insert(callee, profile);
        }
        Self {
            trouble_percent: rng.pick([0, 5, 15, 30, 60]),
            rng,
            profiles,
            known_to_refuse_contexts: BTreeSet::new(),
            events_read: 0,
            fold_check,
            speech_writer: SpeechWriter::new(drafts_rng.fork(), plan.is_chat),
            subscribers: Subscribers::new(drafts_rng),
            refused_pins: RefusedPins::default(),
        }
    }

    /// Draws whether trouble strikes that is `rarity` times rarer than the most common kinds.
    fn goes_wrong(&mut self, rarity: u32) -> bool {
        self.rng.u32(..100 * rarity) < self.trouble_percent.into()
    }

    fn draw_fault(&mut self) -> Option<InjectedFault> {
        use InjectedFault::*;
        let fault = self.rng.pick([
            Unreachable,
            Refuse,
            Throw,
            LoseRequest,
            LoseReply,
            LoseReply,
            Hang,
            Forget,
        ]);
        self.goes_wrong(1).then_some(fault)
    }

    fn draw_provider_fault(&mut self, kind: CalleeKind) -> Option<ProviderFault> {
        let fault = match kind {
            CalleeKind::Agent => return None,
            CalleeKind::Model => ProviderFault::ServerError,
            CalleeKind::Tools => self
                .rng
                .pick([ProviderFault::ServerError, ProviderFault::ToolChanged]),
        };
        self.goes_wrong(3).then_some(fault)
    }

    fn draw_end(&mut self, kind: CalleeKind, message: &Message) -> WorkEnd {
        if self.goes_wrong(1) {
            self.draw_troubled_end(kind)
        } else if is_briefing(message) {
            WorkEnd::Answer(goal_model::reply_to(data_of(message), &mut self.rng))
        } else {
            // Valid answers sometimes differ, so that votes and merges have conflicts.
            answer_with(json!(self.rng.pick([1, 1, 1, 2])))
        }
    }

    fn draw_troubled_end(&mut self, kind: CalleeKind) -> WorkEnd {
        let mut ends = vec![
            // The first fails a generated step's `expect`, and the second its `check`.
            answer_with(json!("poison")),
            answer_with(json!(666)),
            WorkEnd::Fail("no".into()),
        ];
        match kind {
            CalleeKind::Agent => ends.extend([
                WorkEnd::Canceled,
                WorkEnd::Ask("which?".into()),
                WorkEnd::Ask("which?".into()),
            ]),
            CalleeKind::Model => ends.extend([
                WorkEnd::CutShort(r#"{"n": "#.into()),
                // What was said would pass, but the model had not finished.
                WorkEnd::CutShort(r#"{"n": 1}"#.into()),
            ]),
            CalleeKind::Tools => {}
        }
        self.rng.choice(ends).unwrap()
    }
}

impl Director for Chaos {
    fn behavior(
        &mut self,
        agent: &AgentName,
        _: &str,
        message: &Message,
    ) -> Result<Behavior, String> {
        let kind = self.profiles[agent].kind;
        let fault = self.draw_fault();
        let provider_fault = self.draw_provider_fault(kind);
        let end = self.draw_end(kind, message);
        let abandons_task = kind == CalleeKind::Agent && fault.is_none() && self.goes_wrong(3);
        let comes_to_its_end = match fault {
            Some(InjectedFault::Hang | InjectedFault::Forget) => false,
            // A task that looks abandoned is sometimes done after all.
            _ if abandons_task => self.rng.one_in(3),
            _ => true,
        };

        let longest = if self.goes_wrong(1) {
            SLOW_WORK
        } else {
            USUAL_WORK
        };
        let duration = self.rng.time_up_to(longest);
        // Some agents keep a send open until the work is done.
        let id_delay = if self.rng.one_in(3) {
            duration + Duration::from_millis(1)
        } else {
            Duration::ZERO
        };
        let on_cancel = self.rng.pick([
            OnCancel::Stop,
            OnCancel::Stop,
            OnCancel::Refuse,
            OnCancel::Ignore,
        ]);
        let mut behavior = Behavior {
            fault,
            provider_fault,
            abandons_task,
            duration,
            id_delay,
            end: comes_to_its_end.then_some(end),
            on_cancel,
            ..Behavior::default()
        };
        self.speech_writer.add_speech(kind, &mut behavior);
        Ok(behavior)
    }

    /// The operator never lies, and says nothing while the truth is still open.
    fn respond_to_wait(
        &mut self,
        state: &State,
        attempt: AttemptId,
        truth: GroundTruth<'_>,
    ) -> Option<DelayedCommand> {
        let delay = self.rng.time_up_to(TIME_TO_RESPOND);
        let is_ignored = self.rng.one_in(10);
        if is_ignored {
            return None;
        }

        let input = if let Some(open) = state.questions().open(attempt) {
            let message = Message {
                parts: vec![reply_for(attempt)],
                ..Message::default()
            };
            Input::Reply(QuestionReply {
                to: attempt.into(),
                question: open.number,
                message: message.into(),
                by: Some(state.caller.clone()),
            })
        } else {
            let resolution = match truth {
                GroundTruth::Began(work) => Resolution::Happened(valid_answer(work)?.clone()),
                GroundTruth::NeverBegan => Resolution::DidNotHappen,
                GroundTruth::InTransit => return None,
            };
            Input::Resolve(attempt, resolution, Some(Caller::Operator))
        };
        Some(DelayedCommand { delay, input })
    }

    /// Decisions come late, twice, against each other, and from the operator, who is the task's own
    /// caller and so may not decide.
    fn respond_to_approval(&mut self, approval: ApprovalNo) -> Vec<DelayedCommand> {
        let mut commands = Vec::new();
        for _ in 0..self.rng.pick([0, 1, 1, 1, 1, 2, 3]) {
            let approver = self.rng.pick(["ann", "ann", "bob", "operator"]);
            let delay = self.rng.time_up_to(TIME_TO_APPROVE);
            let input = Input::ApprovalDecided(ApprovalDecision {
                approval,
                by: Caller::from(approver.to_owned()),
                is_granted: !self.rng.one_in(6),
                why: None,
            });
            commands.push(DelayedCommand { delay, input });
        }
        commands
    }

    fn respond_to_signal_wait(
        &mut self,
        wait: &SignalWait,
        time_left: Option<Duration>,
    ) -> Vec<SentSignal> {
        super::waits::signals_for(wait, time_left, &mut self.rng)
    }

    fn respond_to_ask(
        &mut self,
        state: &State,
        wait: WaitNo,
        question: usize,
    ) -> Vec<DelayedCommand> {
        super::asks::replies_for(state, wait, question, &mut self.rng)
    }

    fn first_pin(&self, agent: &AgentName) -> PinId {
        callees::first_pin(agent)
    }

    fn capabilities(&self, agent: &AgentName) -> AgentCapabilities {
        AgentCapabilities {
            kind: self.profiles[agent].kind,
            dedupes: self.profiles[agent].dedupes,
            refuses_context_id: self.known_to_refuse_contexts.contains(agent),
            ..AgentCapabilities::default()
        }
    }

    fn admit(&mut self, ask: AdmissionRequest<'_>) -> Admission {
        let trouble = self.rng.u8(..10);
        if !self.goes_wrong(2) {
            return Admission::Go(self.capabilities(ask.agent));
        }
        // Neither a pause nor drift holds a reply.
        let is_reply = ask.purpose == AdmissionPurpose::Reply;
        let answer = match trouble {
            0 => Admission::Barred("disabled".into()),
            1 => Admission::held(WaitCause::Down, "its breaker is open"),
            2 if !is_reply => Admission::held(WaitCause::Paused, "it is paused"),
            3 if !is_reply => Admission::held(WaitCause::Drifted, "it has drifted"),
            4 if ask.purpose == AdmissionPurpose::Resend => Admission::Moved("it has moved".into()),
            4 if matches!(
                ask.purpose,
                AdmissionPurpose::Attempt | AdmissionPurpose::Preview
            ) =>
            {
                callees::next_pin(ask.pin).map_or(Admission::Wait, Admission::Repin)
            }
            _ => Admission::Wait,
        };
        self.refused_pins.record(ask, &answer);
        answer
    }

    fn lists_tasks(&self, agent: &AgentName) -> bool {
        self.profiles[agent].lists_tasks
    }

    fn names_tasks_early(&self, agent: &AgentName) -> bool {
        self.profiles[agent].names_tasks_early
    }

    fn refuses_contexts(&self, agent: &AgentName) -> bool {
        self.profiles[agent].refuses_contexts
    }

    fn refuses_response_format(&self, model: &AgentName) -> bool {
        self.profiles[model].refuses_response_format
    }

    fn network_delay(&mut self) -> Duration {
        let longest = if self.goes_wrong(4) {
            SLOW_NETWORK_DELAY
        } else {
            USUAL_NETWORK_DELAY
        };
        self.rng.time_up_to(longest)
    }

    fn duplicates_report(&mut self) -> bool {
        self.goes_wrong(2)
    }

    /// A commit that fails may have been stored all the same. Either way its owner starts again
    /// from the ledger, just as after a crash.
    fn next_commit(&mut self) -> CommitBehavior {
        let mut crash = None;
        if self.goes_wrong(10) {
            crash = Some(Crash {
                downtime: Duration::from_secs(1),
                is_commit_stored: self.rng.bool(),
            });
        }
        CommitBehavior {
            duration: self.rng.time_up_to(COMMIT_TIME),
            crash,
        }
    }

    fn restarts_on_same_node(&mut self) -> bool {
        self.subscribers.restarts_on_same_node()
    }

    fn watch_drafts(&mut self, view: DraftsView<'_>) {
        self.subscribers.watch(&view);
    }

    fn after_commit(&mut self, state: &State, ledger: &[Event]) {
        for event in &ledger[self.events_read..] {
            if let EventKind::AgentRefusesContexts { agent, .. } = &event.kind {
                self.known_to_refuse_contexts.insert(agent.clone());
            }
        }
        self.events_read = ledger.len();

        if self.fold_check == FoldCheck::AfterEveryCommit || state.settled {
            let recovered = recover_state(state.id, ledger).unwrap();
            assert_eq!(
                recovered.comparable_summary(),
                state.comparable_summary(),
                "after {} events",
                ledger.len()
            );
        }
    }
}
