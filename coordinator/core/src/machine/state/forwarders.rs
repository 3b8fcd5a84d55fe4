//! Temporary: forwards the old methods of `State` to its views, until their callers are renamed.

#![allow(
    clippy::needless_lifetimes,
    reason = "each repeats its view's signature"
)]

use super::holds::Hold;
use super::panel::Panel;
use super::tree::{Slot, Verdict};
use crate::machine::event::FrameNo;
use crate::machine::redrive::Earlier;
use crate::machine::*;
use crate::plan::{Body, Call, Plan, Program, Step};
use a2a_types::{MessageId, Part};
use muster_base::{AgentName, Caller, Digest, Moment, TaskId};
use serde_json::Value;
use std::borrow::Cow;
use uuid::Uuid;

impl State {
    pub fn needs<'a>(&'a self) -> u8 {
        self.accounts().need_bits()
    }
    pub fn needy<'a>(&'a self) -> impl Iterator<Item = (ChildNo, Need)> {
        self.accounts().children_with_needs()
    }
    pub fn need_for<'a>(&'a self, child: ChildNo) -> Option<Need> {
        self.accounts().need_of(child)
    }
    pub fn spending<'a>(&'a self) -> Option<String> {
        self.accounts().spending_json()
    }
    pub fn activity<'a>(&'a self, child: &Child) -> Option<Activity> {
        self.activities().of_child(child)
    }
    pub fn pending_approval<'a>(&'a self, child: &Child) -> Option<ApprovalNo> {
        self.activities().pending_approval(child)
    }
    pub fn next_move<'a>(&'a self, child: &Child) -> Option<Moment> {
        self.activities().next_timer(child)
    }
    pub fn duty<'a>(&'a self, id: AttemptId) -> Option<Duty> {
        self.duties().of_attempt(id)
    }
    pub fn open_sends<'a>(&'a self) -> impl Iterator<Item = AttemptId> {
        self.duties().open_sends()
    }
    pub fn errand<'a>(
        &'a self,
        program: &Program,
        id: AttemptId,
        before: Option<&Duty>,
        recipient: Option<Recipient<'_>>,
    ) -> Option<Effect> {
        self.duties().effect(program, id, before, recipient)
    }
    pub fn child_id<'a>(&'a self, child: ChildNo) -> String {
        self.ids().child_id(child)
    }
    pub fn question_id<'a>(&'a self, id: AttemptId) -> Option<MessageId> {
        self.ids().question_id(id)
    }
    pub fn message_id<'a>(&'a self, child: ChildNo, attempt: usize) -> MessageId {
        self.ids().message_id(child, attempt)
    }
    pub(crate) fn idempotency_key<'a>(&'a self, child: &Child) -> Uuid {
        self.ids().idempotency_key(child)
    }
    pub fn derive<'a>(&'a self, purpose: &str, numbers: impl IntoIterator<Item = usize>) -> Digest {
        self.ids().derive(purpose, numbers)
    }
    pub fn footprint<'a>(&'a self) -> usize {
        self.memory().footprint()
    }
    pub fn outgoing_bytes<'a>(&'a self) -> usize {
        self.memory().outgoing_bytes()
    }
    pub fn can_be_unloaded<'a>(&'a self) -> bool {
        self.memory().can_be_unloaded()
    }
    pub fn outgoing<'a>(
        &'a self,
        program: &Program,
        id: AttemptId,
        recipient: Option<Recipient<'_>>,
    ) -> Option<Outgoing> {
        self.messages().outgoing(program, id, recipient)
    }
    pub fn place<'a>(&'a self, run: &Run, slot: Option<usize>) -> StepPath {
        self.paths().of_run(run, slot)
    }
    pub fn place_of<'a>(&'a self, child: &Child) -> StepPath {
        self.paths().of_child(child)
    }
    pub fn label<'a>(&'a self, child: &Child) -> String {
        self.paths().label(child)
    }
    pub fn shown<'a>(&'a self) -> Option<(AttemptId, Option<usize>)> {
        self.questions().shown()
    }
    pub fn asked<'a>(&'a self, id: AttemptId) -> Option<(&'a Asked, usize)> {
        self.questions().open(id)
    }
    pub fn remark<'a>(&'a self, id: AttemptId) -> Option<&'a str> {
        self.questions().repeat_reason(id)
    }
    pub fn is_talking<'a>(&'a self, id: AttemptId) -> bool {
        self.questions().has_asked(id)
    }
    pub fn is_escalated<'a>(&'a self, id: AttemptId) -> bool {
        self.questions().is_escalated(id)
    }
    pub fn is_queued<'a>(&'a self, id: AttemptId) -> bool {
        self.queues().contains(id)
    }
    pub fn queued_at<'a>(&'a self, agent: &AgentName) -> usize {
        self.queues().len_at(agent)
    }
    pub(crate) fn queue_at<'a>(&'a self, agent: &AgentName) -> Vec<AttemptId> {
        self.queues().attempts_at(agent)
    }
    pub fn queued_reply<'a>(&'a self, agent: &AgentName) -> Option<AttemptId> {
        self.queues().first_reply_at(agent)
    }
    pub fn wants_place_at<'a>(&'a self, agent: &AgentName) -> bool {
        self.queues().wants_permit_at(agent)
    }
    pub(crate) fn hold_on<'a>(&'a self, id: AttemptId) -> Option<&'a Hold> {
        self.queues().hold_on(id)
    }
    pub fn wait_for_agent<'a>(&'a self, id: AttemptId) -> Option<&'a Hold> {
        self.queues().reason_for_wait(id)
    }
    pub fn wait_limit<'a>(&'a self, id: AttemptId) -> Option<Moment> {
        self.queues().wait_limit(id)
    }
    pub fn agent_waits<'a>(&'a self) -> Vec<AgentWait> {
        self.queues().agent_waits()
    }
    pub fn redrive_of<'a>(&'a self) -> Option<TaskId> {
        self.redrive().earlier_task()
    }
    pub fn redrivers<'a>(&'a self) -> &'a [Caller] {
        self.redrive().requesters()
    }
    pub(in crate::machine) fn earlier<'a>(&'a self, position: usize) -> Option<&'a Earlier> {
        self.redrive().earlier_work(position)
    }
    pub fn left_behind<'a>(&'a self) -> impl Iterator<Item = (&'a str, &'a AgentName)> {
        self.redrive().left_behind()
    }
    pub fn redrive_blockers<'a>(&'a self, program: &Program) -> Vec<ChildNo> {
        self.redrive().blockers(program)
    }
    pub(crate) fn find_earlier<'a>(
        &'a self,
        slot: (&'a Run, usize),
        agent: &AgentName,
        call: &Call,
        parts: Option<&[Part]>,
    ) -> Option<usize> {
        self.redrive().find_earlier_work(slot, agent, call, parts)
    }
    pub fn report<'a>(&'a self) -> Report {
        self.reports().full()
    }
    pub fn question<'a>(&'a self, id: AttemptId) -> Question {
        self.reports().question(id)
    }
    pub fn awaited<'a>(&'a self) -> impl Iterator<Item = Awaited> {
        self.reports().pending_approvals()
    }
    pub(crate) fn is_unresolved<'a>(&'a self, child: &Child) -> bool {
        self.reports().has_unresolved_work(child)
    }
    pub(crate) fn result_of<'a>(&'a self, run: &'a Run) -> &'a Value {
        self.results().result_of(run)
    }
    pub(crate) fn body_of<'a, 'p>(
        &'a self,
        program: &'p Program,
        frame: FrameNo,
    ) -> (&'p Body, Option<&'p Plan>) {
        self.steps().body_of(program, frame)
    }
    pub(crate) fn step_of<'a, 'p>(&'a self, program: &'p Program, run: RunNo) -> &'p Step {
        self.steps().step_of(program, run)
    }
    pub fn work_of<'a, 'p>(&'a self, program: &'p Program, child: ChildNo) -> (&'p Step, &'p Call) {
        self.steps().work_of(program, child)
    }
    pub fn trace<'a>(&'a self) -> Cow<'a, Trace> {
        self.tracing().trace()
    }
    pub fn span_of_task<'a>(&'a self) -> u64 {
        self.tracing().span_of_task()
    }
    pub fn span_of_run<'a>(&'a self, run: RunNo) -> u64 {
        self.tracing().span_of_run(run)
    }
    pub fn span_of_attempt<'a>(&'a self, id: AttemptId) -> u64 {
        self.tracing().span_of_attempt(id)
    }
    pub(crate) fn ancestry<'a>(&'a self, frame: FrameNo) -> impl Iterator<Item = FrameNo> {
        self.tree().ancestry(frame)
    }
    pub fn slot_of<'a>(&'a self, frame: FrameNo) -> Option<(RunNo, usize)> {
        self.tree().parent_slot(frame)
    }
    pub fn parent_of<'a>(&'a self, run: &Run) -> Option<RunNo> {
        self.tree().parent_run(run)
    }
    pub fn runs_of<'a>(&'a self, frame: Option<FrameNo>) -> Vec<RunNo> {
        self.tree().runs_of(frame)
    }
    pub fn is_round<'a>(&'a self, run: &Run) -> bool {
        self.tree().is_round(run)
    }
    pub fn step_state<'a>(&'a self, run: &Run) -> (&'static str, Option<Moment>) {
        self.tree().step_state(run)
    }
    pub(crate) fn is_open<'a>(&'a self, run: RunNo) -> bool {
        self.tree().is_open(run)
    }
    pub(crate) fn open_panel<'a>(&'a self, run: RunNo, slot: usize) -> Option<&'a Panel> {
        self.tree().open_panel(run, slot)
    }
    pub fn verdict<'a>(&'a self, slot: &'a Slot) -> Option<&'a Verdict> {
        self.tree().slot_verdict(slot)
    }
    pub fn gaps<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = (usize, &'a Verdict)> {
        self.tree().unfilled_slots(run)
    }
    pub fn small_item_of<'a>(&'a self, child: &Child) -> Option<&'a Value> {
        self.tree().small_item_of(child)
    }
    pub(crate) fn standing_in_slot_of<'a>(&'a self, number: ChildNo) -> Vec<AttemptId> {
        self.undos().used_attempts_in_slot_of(number)
    }
}
