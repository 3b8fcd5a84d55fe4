//! The director for `muster plans test`: agents and people do what the plan's test says.

use super::director::{Behavior, DelayedCommand, Director, GroundTruth, WorkEnd};
use super::drafts::DraftsView;
use super::scripted_caller::ScriptedCaller;
use super::speech::Speech;
use crate::machine::{
    Answer, ApprovalDecision, ApprovalNo, AttemptId, ChildNo, Input, QuestionReply, RemoteOutcome,
    Resolution, State, WaitNo, Waiter, first_part_value,
};
use crate::plan::test_file::{
    ApproverDecision, MockAction, MockRule, PersonAction, PersonRule, PlanTest, Response,
    step_names, to_part,
};
use crate::plan::{Budget, Scope, StepField, Variable, json};
use a2a_types::Message;
use muster_base::{AgentName, Caller, StepName, clip, counted, to_json};
use serde_json::Value;
use std::borrow::Cow;
use std::time::Duration;

/// An error quotes this much of the message that it is about.
const MAX_QUOTED_CHARS: usize = 300;

/// One test's script, and how much of it has been used.
pub(super) struct Script<'a> {
    test: &'a PlanTest,
    /// How many messages each of the test's rules has answered.
    pub rule_uses: Vec<usize>,
    /// Whether each item of the test's `people` has been used.
    pub people_used: Vec<bool>,
    replies_given: usize,
    resolutions_given: usize,
    approvals_given: usize,
    pub caller: ScriptedCaller,
}

/// What a rule's expressions see. Their only variable is `sent`, the message that the agent got.
struct MessageScope {
    sent: Value,
}

impl Scope for MessageScope {
    fn variable(&self, _: Variable) -> Cow<'_, Value> {
        Cow::Borrowed(&self.sent)
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        Cow::Owned(Value::Null)
    }
}

/// Whether a rule's `step` means this child. The path `doc[2].edit#3` is matched by itself, by
/// `doc.edit` and by `edit`.
fn matches_step(step_path: &str, pattern: &str) -> bool {
    let steps: Vec<_> = step_names(step_path).collect();
    let wanted: Vec<_> = pattern.split('.').collect();
    step_path == pattern || steps.ends_with(&wanted)
}

/// An error is that of one of the rule's expressions.
fn behavior_under(rule: &MockRule, scope: &MessageScope) -> Result<Behavior, String> {
    let budget = Budget::default();
    let end = match &rule.action {
        None => None,
        Some((MockAction::Answer, value)) => {
            let answer = value.evaluate(scope, &budget)?;
            Some(WorkEnd::Answer(to_part(answer)))
        }
        Some((MockAction::Fail, text)) => Some(WorkEnd::Fail(text.evaluate_text(scope, &budget)?)),
        Some((MockAction::Ask, text)) => Some(WorkEnd::Ask(text.evaluate_text(scope, &budget)?)),
        Some((MockAction::Invalid, why)) => {
            let why = why.evaluate_text(scope, &budget)?;
            Some(WorkEnd::Finish(RemoteOutcome::Unreadable(why)))
        }
        Some((MockAction::Unknown, why)) => {
            let why = why.evaluate_text(scope, &budget)?;
            Some(WorkEnd::Finish(RemoteOutcome::InDoubt(why)))
        }
    };
    let draft = match (&rule.draft, &end) {
        (Some(draft), _) => Some(draft.evaluate_text(scope, &budget)?),
        (None, Some(WorkEnd::Answer(answer))) => answer.as_text().map(str::to_owned),
        (None, _) => None,
    };
    let complete = |response: Response| {
        let answer = Answer {
            tokens: rule.tokens,
            ..response.into_answer()
        };
        WorkEnd::Finish(RemoteOutcome::Completed(answer.into()))
    };
    let end = match end {
        Some(WorkEnd::Answer(part)) if rule.tokens.is_some() => {
            Some(complete(Response::of_part(part)))
        }
        None => rule.response.clone().map(complete),
        end => end,
    };
    Ok(Behavior {
        speech: draft.map(Speech::at_once).unwrap_or_default(),
        fault: rule.fault,
        duration: rule.after,
        end,
        on_cancel: rule.on_cancel,
        ..Behavior::default()
    })
}

impl<'a> Script<'a> {
    pub(super) fn new(test: &'a PlanTest) -> Self {
        Self {
            test,
            rule_uses: vec![0; test.rules.len()],
            people_used: vec![false; test.people.len()],
            replies_given: 0,
            resolutions_given: 0,
            approvals_given: 0,
            caller: ScriptedCaller::default(),
        }
    }

    /// Describes each thing that the test scripted and never used. Such a test probably does not
    /// test what its author thinks.
    pub(super) fn describe_unused(&self) -> Vec<String> {
        let mut unused = self.describe_unused_rules();
        let mut check_list = |key: &str, left: usize, occasion: &str| {
            if left > 0 {
                let items = counted(left, "item");
                unused.push(format!(
                    "{key}: {items} left over, with no {occasion} to answer"
                ));
            }
        };
        let replies = self.test.replies.len() - self.replies_given;
        check_list("replies", replies, "question");
        let resolutions = self.test.resolutions.len() - self.resolutions_given;
        check_list("resolutions", resolutions, "escalation");
        let approvals = self.test.approvals.len() - self.approvals_given;
        check_list("approvals", approvals, "request");
        let people = self.people_used.iter().filter(|is_used| !**is_used);
        check_list("people", people.count(), "waiting step");
        unused
    }

    /// Rules that the whole file shares need not be used by each test.
    fn describe_unused_rules(&self) -> Vec<String> {
        let own_rules = &self.test.rules[..self.test.own_rule_count];
        let mut unused = Vec::new();
        for (index, rule) in own_rules.iter().enumerate() {
            if self.rule_uses[index] > 0 {
                continue;
            }
            let agent = &rule.agent;
            // The file lists rules by agent, so they are numbered among their agent's, from 1.
            let number = own_rules[..=index]
                .iter()
                .filter(|other| other.agent == *agent)
                .count();
            unused.push(format!(
                "agents.{agent}: no message came to this test's rule {number}; \
                 fix it, or take it out"
            ));
        }
        unused
    }

    /// The index of the first rule that fits the message and is not used up. An error is that of a
    /// rule's `when`.
    fn find_rule(
        &self,
        agent: &AgentName,
        step_path: &str,
        scope: &MessageScope,
    ) -> Result<Option<usize>, String> {
        for (index, rule) in self.test.rules.iter().enumerate() {
            let is_used_up = rule
                .times
                .is_some_and(|times| self.rule_uses[index] >= times);
            let pattern = rule.step.as_deref();
            let is_for_step = || pattern.is_none_or(|pattern| matches_step(step_path, pattern));
            if rule.agent != *agent || is_used_up || !is_for_step() {
                continue;
            }
            let fits = match &rule.when {
                Some(condition) => condition.evaluate_bool(scope, &Budget::default())?,
                None => true,
            };
            if fits {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Uses up the first item of `people` that is for this step, and whose action `read` accepts.
    fn take_person<T>(
        &mut self,
        (step_path, agent): (String, Option<&AgentName>),
        read: impl Fn(PersonAction) -> Option<T>,
    ) -> Option<(T, &'a PersonRule)> {
        let test = self.test;
        let people = test.people.iter().zip(&mut self.people_used);
        for (person, is_used) in people.filter(|(_, is_used)| !**is_used) {
            let is_for_agent = person.agent.is_none() || person.agent.as_ref() == agent;
            if is_for_agent
                && matches_step(&step_path, &person.step)
                && let Some(action) = read(person.action.clone())
            {
                *is_used = true;
                return Some((action, person));
            }
        }
        None
    }

    /// How long a person takes, and who it is. `person` is `None` for an item of the test's lists.
    fn delay_and_name(&self, person: Option<&PersonRule>, usual: Caller) -> (Duration, Caller) {
        let delay = person.and_then(|person| person.after);
        let name = person.and_then(|person| person.by.clone());
        (
            delay.unwrap_or(self.test.reply_after),
            name.unwrap_or(usual),
        )
    }

    fn take_reply(&mut self, state: &State, to: Waiter, question: usize) -> Option<DelayedCommand> {
        let asker = match to {
            Waiter::Attempt(attempt) => path_and_agent(state, attempt.child),
            Waiter::Step(wait) => {
                let slot = state.step_waits().get(wait).slot;
                let path = state.paths().of_run(state.run(slot.run), Some(slot.slot));
                (path.to_string(), None)
            }
        };
        let scripted = self.take_person(asker, |action| match action {
            PersonAction::Reply(parts) => Some(parts),
            _ => None,
        });
        let (parts, person) = match scripted {
            Some((parts, person)) => (parts, Some(person)),
            None => {
                let reply = self.test.replies.get(self.replies_given)?;
                self.replies_given += 1;
                (vec![to_part(reply.clone())], None)
            }
        };
        let (delay, by) = self.delay_and_name(person, state.caller.clone());
        let message = Message {
            parts,
            ..Message::default()
        };
        let input = Input::Reply(QuestionReply {
            to,
            question,
            message: message.into(),
            by: Some(by),
        });
        Some(DelayedCommand { delay, input })
    }

    fn take_resolution(&mut self, state: &State, attempt: AttemptId) -> Option<DelayedCommand> {
        let child = path_and_agent(state, attempt.child);
        let scripted = self.take_person(child, |action| match action {
            PersonAction::Resolve(resolution) => Some(resolution),
            _ => None,
        });
        let (mut resolution, person) = match scripted {
            Some((resolution, person)) => (resolution, Some(person)),
            None => {
                let resolution = self.test.resolutions.get(self.resolutions_given)?;
                self.resolutions_given += 1;
                (resolution.clone(), None)
            }
        };
        if let Resolution::Happened(result) = &mut resolution {
            json::normalise(result);
        }
        let (delay, by) = self.delay_and_name(person, Caller::Operator);
        let input = Input::Resolve(attempt, resolution, Some(by));
        Some(DelayedCommand { delay, input })
    }

    fn take_decision(&mut self, state: &State, approval: ApprovalNo) -> Option<DelayedCommand> {
        let child = path_and_agent(state, state.approval(approval).child);
        let scripted = self.take_person(child, |action| match action {
            PersonAction::Decide(decision, why) => Some((decision, why)),
            _ => None,
        });
        let (decision, why, person) = match scripted {
            Some(((decision, why), person)) => (decision, why, Some(person)),
            None => {
                let decision = self.test.approvals.get(self.approvals_given)?;
                self.approvals_given += 1;
                (*decision, None, None)
            }
        };
        let (delay, by) = self.delay_and_name(person, Caller::from("approver".to_owned()));
        let input = Input::ApprovalDecided(ApprovalDecision {
            approval,
            by,
            is_granted: decision == ApproverDecision::Approve,
            why,
        });
        Some(DelayedCommand { delay, input })
    }
}

fn path_and_agent(state: &State, child: ChildNo) -> (String, Option<&AgentName>) {
    let child = state.child(child);
    let path = state.paths().of_child(child);
    (path.to_string(), Some(&child.agent))
}

impl Director for Script<'_> {
    fn behavior(
        &mut self,
        agent: &AgentName,
        step_path: &str,
        message: &Message,
    ) -> Result<Behavior, String> {
        let scope = MessageScope {
            sent: first_part_value(&message.parts),
        };
        let describe = |problem: &str| {
            let sent = clip(&to_json(&scope.sent), MAX_QUOTED_CHARS);
            format!("`{agent}` was sent {sent} by {step_path}, and {problem}")
        };
        let rule_failed = |why: String| describe(&format!("a rule for it failed: {why}"));

        let found = self.find_rule(agent, step_path, &scope);
        let Some(index) = found.map_err(rule_failed)? else {
            return Err(describe("no rule fits that; add one under `agents`"));
        };
        self.rule_uses[index] += 1;
        behavior_under(&self.test.rules[index], &scope).map_err(rule_failed)
    }

    fn respond_to_wait(
        &mut self,
        state: &State,
        attempt: AttemptId,
        _: GroundTruth<'_>,
    ) -> Option<DelayedCommand> {
        match state.questions().open(attempt) {
            Some(open) => self.take_reply(state, attempt.into(), open.number),
            None => self.take_resolution(state, attempt),
        }
    }

    fn respond_to_ask(
        &mut self,
        state: &State,
        wait: WaitNo,
        question: usize,
    ) -> Vec<DelayedCommand> {
        Vec::from_iter(self.take_reply(state, wait.into(), question))
    }

    fn watch_drafts(&mut self, view: DraftsView<'_>) {
        self.caller.read(view.transcript);
    }

    fn respond_to_approval(&mut self, state: &State, approval: ApprovalNo) -> Vec<DelayedCommand> {
        Vec::from_iter(self.take_decision(state, approval))
    }
}
