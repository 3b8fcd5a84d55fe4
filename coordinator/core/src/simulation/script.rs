//! Agents and people who do as a plan's test says.

use super::director::{Conduct, Director, End, Truth};
use crate::machine::{ApprovalNo, AttemptId, Input, Reply, Resolution, Ruling, State, gist};
use crate::plan::test_file::{Deed, Rule, Trial, Word, step_names};
use crate::plan::{Budget, Scope, StepField, Variable, json};
use a2a_types::{Message, Part};
use muster_base::{AgentName, Caller, StepName, clip, counted, to_json};
use serde_json::Value;
use std::borrow::Cow;
use std::time::Duration;

pub(super) struct Script<'a> {
    trial: &'a Trial,
    /// How often each rule has been used.
    uses: Vec<usize>,
    replies_given: usize,
    resolutions_given: usize,
    approvals_given: usize,
}

/// A string is text, and anything else is data, as with `send`.
pub(super) fn part(value: Value) -> Part {
    if let Value::String(text) = value {
        Part::text(text)
    } else {
        Part::data(value)
    }
}

struct Got(Value);

impl Scope for Got {
    fn variable(&self, _: Variable) -> Cow<'_, Value> {
        Cow::Borrowed(&self.0)
    }

    fn step(&self, _: &StepName, _: StepField) -> Cow<'_, Value> {
        Cow::Owned(Value::Null)
    }
}

/// `doc[2].edit#3` is known by that, by `doc.edit`, and by `edit`.
fn is_known_by(place: &str, name: &str) -> bool {
    let steps: Vec<_> = step_names(place).collect();
    place == name || steps.ends_with(&name.split('.').collect::<Vec<_>>())
}

impl<'a> Script<'a> {
    pub(super) fn new(trial: &'a Trial) -> Self {
        Self {
            trial,
            uses: vec![0; trial.rules.len()],
            replies_given: 0,
            resolutions_given: 0,
            approvals_given: 0,
        }
    }

    /// What the test scripted and never came to, which suggests that it does not test what its author thinks.
    pub(super) fn leftovers(&self) -> Vec<String> {
        let Trial {
            rules,
            own_rules,
            replies,
            resolutions,
            ..
        } = self.trial;
        let unused = (0..*own_rules).filter(|position| self.uses[*position] == 0).map(|position| {
            let agent = &rules[position].agent;
            let number = rules[..=position].iter().filter(|rule| rule.agent == *agent).count();
            format!("agents.{agent}: no message came to this test's rule {number}; mend it, or take it out")
        });
        let lists = [
            ("replies", replies.len() - self.replies_given, "question"),
            (
                "resolutions",
                resolutions.len() - self.resolutions_given,
                "escalation",
            ),
            (
                "approvals",
                self.trial.approvals.len() - self.approvals_given,
                "request",
            ),
        ];
        let lists = lists.into_iter().filter(|(_, left, _)| *left > 0);
        unused
            .chain(lists.map(|(key, left, what)| {
                format!(
                    "{key}: {} left over, with no {what} to answer",
                    counted(left, "item")
                )
            }))
            .collect()
    }
}

fn follow(rule: &Rule, got: &Got) -> Result<Conduct, String> {
    let end = rule.deed.as_ref().map(|(deed, words)| match deed {
        Deed::Answer => words
            .evaluate(got, &Budget::default())
            .map(part)
            .map(End::Answer),
        Deed::Fail => words.evaluate_text(got, &Budget::default()).map(End::Fail),
        Deed::Ask => words.evaluate_text(got, &Budget::default()).map(End::Ask),
    });
    Ok(Conduct {
        fault: rule.fault,
        after: rule.after,
        end: end.transpose()?,
        on_cancel: rule.on_cancel,
        ..Conduct::default()
    })
}

impl Director for Script<'_> {
    fn conduct(
        &mut self,
        agent: &AgentName,
        place: &str,
        message: &Message,
    ) -> Result<Conduct, String> {
        let got = Got(gist(&message.parts));
        let call = || {
            format!(
                "`{agent}` was sent {} by {place}",
                clip(&to_json(&got.0), 300)
            )
        };
        let broken = |why| format!("{}, and a rule for it failed: {why}", call());
        for (rule, uses) in self.trial.rules.iter().zip(&mut self.uses) {
            if rule.agent == *agent
                && rule.times.is_none_or(|times| *uses < times)
                && rule
                    .step
                    .as_ref()
                    .is_none_or(|name| is_known_by(place, name))
                && rule
                    .when
                    .as_ref()
                    .map_or(Ok(true), |test| test.holds(&got, &Budget::default()))
                    .map_err(broken)?
            {
                *uses += 1;
                return follow(rule, &got).map_err(broken);
            }
        }
        Err(format!(
            "{}, and no rule fits that; add one under `agents`",
            call()
        ))
    }

    fn weigh(&mut self, approval: ApprovalNo) -> Vec<(Duration, Input)> {
        let Some(word) = self.trial.approvals.get(self.approvals_given) else {
            return Vec::new();
        };
        self.approvals_given += 1;
        let ruling = Ruling {
            approval,
            by: Caller::from("approver".to_owned()),
            is_granted: *word == Word::Approve,
            why: None,
        };
        vec![(self.trial.reply_after, Input::Rule(ruling))]
    }

    fn attend(
        &mut self,
        state: &State,
        attempt: AttemptId,
        _: Truth<'_>,
    ) -> Option<(Duration, Input)> {
        let Some((_, question)) = state.asked(attempt) else {
            let resolution = match self.trial.resolutions.get(self.resolutions_given)? {
                Resolution::Happened(result) => {
                    Resolution::Happened(json::normalised(result.clone()))
                }
                Resolution::DidNotHappen => Resolution::DidNotHappen,
            };
            self.resolutions_given += 1;
            return Some((
                self.trial.reply_after,
                Input::Resolve(attempt, resolution, Some(Caller::Operator)),
            ));
        };
        let words = self.trial.replies.get(self.replies_given)?;
        self.replies_given += 1;
        let message = Message {
            parts: vec![part(words.clone())],
            ..Message::default()
        }
        .into();
        Some((
            self.trial.reply_after,
            Input::Reply(Reply {
                attempt,
                question,
                message,
                by: Some(state.caller.clone()),
            }),
        ))
    }
}
