//! Finds earlier work that a new child must not do again: that of the task which this one redrives,
//! or that of an earlier round of a goal.

use crate::machine::decide::Decider;
use crate::machine::decide::checks::check_value;
use crate::machine::decide::compose::MessageParts;
use crate::machine::decide::wording::NOT_SENT;
use crate::machine::event::FrameNo;
use crate::machine::goal::ModelReply;
use crate::machine::redrive::WorkOutput;
use crate::machine::redrive::claims::DoneItem;
use crate::machine::scope::ExpressionScope;
use crate::machine::state::child::{Attempt, Phase};
use crate::machine::{Child, Fate, RunNo};
use crate::plan::{Budget, Call};
use muster_base::{AgentName, CalleeKind, Digest, to_json};
use serde_json::{Value, json};

/// A piece of the redriven task's work, which a child takes over.
pub(crate) struct RedrivenWork {
    /// Its index among the earlier work in the task's request.
    pub position: usize,
    /// Its result, if it has one that passes the step's checks as they are now.
    pub reusable_result: Option<Value>,
}

/// Whether an earlier round of a goal, or an earlier task, has done the same work.
pub(super) enum DuplicateCheck {
    /// The call may be sent.
    New {
        /// Set within a goal. Later rounds recognise the call by it.
        digest: Option<Digest>,
    },
    /// The call was made, with this result.
    Done(Value),
    /// The call may have been carried out, but there is no result to reuse. The text says so.
    MayBeDone(String),
}

fn may_have_done_its_work(child: &Child) -> bool {
    let had_no_effect = |attempt: &Attempt| {
        let is_over = matches!(
            attempt.phase,
            Phase::Closed(Fate::Ended | Fate::NeverStarted)
        );
        is_over && !attempt.completed
    };
    child.is_accepted() || !child.attempts.iter().all(had_no_effect)
}

impl Decider<'_> {
    /// In a redrive: the earlier work that a child which sends `parts` to `agent` would take over.
    pub(crate) fn find_redriven_work(
        &self,
        call: &Call,
        run: RunNo,
        slot: usize,
        agent: &AgentName,
        parts: &MessageParts,
    ) -> Option<RedrivenWork> {
        let state = &*self.state;
        let position = state.redrive().find_earlier_work(
            (state.run(run), slot),
            agent,
            call,
            parts.composed(),
        )?;
        let result = match &state.redrive().earlier_work(position)?.output {
            None => None,
            Some(WorkOutput::Result(result)) => Some(result.clone()),
            Some(WorkOutput::Answer(answer)) => {
                let step = state.steps().step_of(self.program, run);
                let expect = self.program.expect(step, state.pins[agent]);
                let found = answer.result(expect, call.artifact.as_deref());
                found.ok().map(|found| found.value)
            }
        };
        // A goal's model is asked again, unless it had proposed something that is still acceptable.
        let is_usable_proposal = |reply: &Value| {
            !ModelReply::is_decline(reply) && self.check_proposal(run, reply).is_ok()
        };
        let reusable_result = result
            .filter(|result| self.fits_slot(run, slot, agent, result))
            .filter(|result| !call.proposes || is_usable_proposal(result));
        Some(RedrivenWork {
            position,
            reusable_result,
        })
    }

    /// Keeps a redrive from doing an item twice because a new input has changed other items.
    pub(super) fn why_done_item_is_held(
        &self,
        call: &Call,
        run: RunNo,
        slot: usize,
        agent: &AgentName,
        parts: &MessageParts,
    ) -> Option<String> {
        if call.idempotent {
            return None;
        }
        let state = &*self.state;
        let slot = (state.run(run), slot);
        let done =
            state
                .redrive()
                .done_under_another_message(slot, agent, parts.as_slice(state))?;
        Some(match done {
            DoneItem::Moved { old_path } => format!(
                "{NOT_SENT}its item was done as {old_path}, and has since moved and \
                 got another message, as when that holds `index`; redrive with the items in their \
                 old order, and any new ones at the end"
            ),
            DoneItem::MessageHoldsList => format!(
                "{NOT_SENT}its item has been done, and its message is new only in that it holds \
                 the rest of the input too; run the corrected items as a task of their own"
            ),
        })
    }

    /// Keeps a goal's model from having work done twice by proposing it again.
    pub(super) fn check_for_duplicate(
        &self,
        call: &Call,
        run: RunNo,
        slot: usize,
        agent: &AgentName,
        parts: &MessageParts,
    ) -> DuplicateCheck {
        let state = &*self.state;
        let Some(round) = self.round_that_proposed(run) else {
            return DuplicateCheck::New { digest: None };
        };
        let digest = self.digest_of_call(round, call, agent, parts);
        let same_calls = state.proposed_calls.get(&digest.0).into_iter().flatten();
        // One plan may make the same call twice, so only the other rounds count.
        let earlier: Vec<_> = same_calls
            .map(|child| state.child(*child))
            .filter(|child| self.round_that_proposed(child.run) != Some(round))
            .collect();

        let mut results = earlier.iter().filter_map(|child| child.known_result());
        if let Some(result) = results.find(|result| self.fits_slot(run, slot, agent, result)) {
            return DuplicateCheck::Done(result.clone());
        }
        match earlier.iter().find(|child| may_have_done_its_work(child)) {
            Some(child) => DuplicateCheck::MayBeDone(format!(
                "{NOT_SENT}{} sent the same, which may have been done",
                state.paths().label(child)
            )),
            None => DuplicateCheck::New {
                digest: Some(digest),
            },
        }
    }

    /// The round of a goal whose proposed plan contains the run, at any depth.
    fn round_that_proposed(&self, run: RunNo) -> Option<FrameNo> {
        self.state
            .tree()
            .ancestry(self.state.run(run).frame)
            .find_map(|frame| self.state.goals().round_of_proposal(frame))
    }

    /// Identifies a call within one slot of a goal. The digest is stored, so the JSON that it
    /// covers must keep its shape.
    fn digest_of_call(
        &self,
        round: FrameNo,
        call: &Call,
        agent: &AgentName,
        parts: &MessageParts,
    ) -> Digest {
        let parent = self.state.frame(round).parent;
        let goal_slot = parent.map(|parent| (parent.run, parent.slot));
        // A tool's name is part of the call. An agent's skill is not.
        let tool = call
            .skill
            .as_ref()
            .filter(|_| call.kind != CalleeKind::Agent);
        let mut identity = json!((goal_slot, agent, tool, parts.composed()));
        identity.sort_all_objects();
        Digest::of(to_json(&identity).as_bytes())
    }

    /// Whether an earlier result passes the slot's `expect` and `check`.
    fn fits_slot(&self, run: RunNo, slot: usize, agent: &AgentName, result: &Value) -> bool {
        let step = self.state.steps().step_of(self.program, run);
        let expect = self.program.expect(step, self.state.pins[agent]);
        let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
        check_value(step, expect, view, result, &Budget::default()).is_ok()
    }
}
