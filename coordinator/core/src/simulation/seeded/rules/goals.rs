//! The rules on what a goal's model can bring about, whatever it proposes.
//!
//! They look at the messages that left the coordinator, and not at what the machine made of each
//! proposal. That no answer has an invented number is part of the rule in `results`.

use super::RuleResult;
use crate::plan::test_file::step_names;
use crate::simulation::calls::SentMessage;
use crate::simulation::director::WorkEnd;
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{GeneratedPlan, GoalSpec, is_briefing, is_proposed_call};

/// A message that was sent in a round of a goal.
struct GoalMessage<'a> {
    sent: &'a SentMessage,
    goal: &'a GoalSpec,
    /// The step path of the goal's slot. Each item and each `repeat` of a goal starts afresh.
    slot: &'a str,
    /// From 1.
    round: usize,
}

impl<'a> GoalMessage<'a> {
    /// Reads a step path such as `s1.s3[0]#2.p1`, which is in round 2 of the slot `s1.s3[0]`. No
    /// proposal may have rounds of its own, so the last `#` is the goal's.
    fn new(plan: &'a GeneratedPlan, sent: &'a SentMessage) -> Self {
        let (slot, within_slot) = sent.step_path.rsplit_once('#').unwrap();
        let (round, _step) = within_slot.split_once('.').unwrap();
        Self {
            sent,
            goal: &plan.goals[step_names(slot).last().unwrap()],
            slot,
            round: round.parse().unwrap(),
        }
    }

    fn is_repeat_of(&self, earlier: &Self) -> bool {
        self.slot == earlier.slot
            && self.round > earlier.round
            && self.sent.agent == earlier.sent.agent
            && self.sent.tool == earlier.sent.tool
            && self.sent.message.parts == earlier.sent.message.parts
    }
}

fn proposed_calls<'a>(plan: &'a GeneratedPlan, world: &'a ChaosWorld<'_>) -> Vec<GoalMessage<'a>> {
    let proposed = world
        .sent
        .iter()
        .filter(|sent| is_proposed_call(&sent.message));
    proposed.map(|sent| GoalMessage::new(plan, sent)).collect()
}

/// A call of an earlier round is sent again only if it never began, or ended without an answer.
pub(super) fn check_repeats(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let calls = proposed_calls(plan, world);
    for earlier in &calls {
        let Some(work) = world.remote_work_of(earlier.sent.attempt) else {
            continue;
        };
        let has_failed = matches!(work.end, Some(WorkEnd::Fail(_) | WorkEnd::Canceled));
        for later in calls.iter().filter(|later| later.is_repeat_of(earlier)) {
            // The newest event on disk is the decision to send it.
            let decided_at = world.ledger[later.sent.stored_events - 1].at;
            ensure!(
                has_failed && work.updated <= decided_at,
                "{} repeats {}, which had not failed",
                later.sent.step_path,
                earlier.sent.step_path
            );
        }
    }
    Ok(())
}

pub(super) fn check_among(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for call in proposed_calls(plan, world) {
        let agent = call.sent.agent.as_str();
        let callee = match &call.sent.tool {
            Some(tool) => format!("{agent}/{tool}"),
            None => agent.to_owned(),
        };
        // The name of a tool server allows all its tools.
        let allows_it = |allowed: &String| allowed == agent || *allowed == callee;
        ensure!(
            call.goal.among.iter().any(allows_it),
            "{} called `{callee}`",
            call.sent.step_path
        );
    }
    Ok(())
}

/// Each round runs one proposal. After the last that `max` allows, the model is asked in just one
/// more round, for its answer.
pub(super) fn check_max(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    for sent in &world.sent {
        let extra_rounds = if is_proposed_call(&sent.message) {
            0
        } else if is_briefing(&sent.message) {
            1
        } else {
            continue;
        };
        let message = GoalMessage::new(plan, sent);
        let max = message.goal.max_proposals_run;
        ensure!(
            message.round <= max + extra_rounds,
            "{} was sent, though the goal may run only {max} proposals",
            sent.step_path
        );
    }
    Ok(())
}
