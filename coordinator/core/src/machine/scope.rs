//! What a plan's expressions see of a task.

use super::event::FrameNo;
use super::state::tree::Frame;
use super::views::ListItem;
use super::{AttemptId, Child, Request, Run, SlotId, State, StepEnd};
use crate::plan::{Scope, StepField, Variable, json};
use a2a_types::{Content, Part};
use muster_base::{Moment, StepName};
use serde_json::{Value, json};
use std::borrow::Cow;

static NULL: Value = Value::Null;

/// Where `now()` gets its time.
#[derive(Clone, Copy)]
enum Clock<'a> {
    At(Moment),
    /// The start of this slot of the run. It is looked up only if `now()` is called.
    SlotStart(&'a Run, usize),
}

/// The variables and steps that an expression can read at one point in a task.
#[derive(Clone, Copy)]
pub(super) struct ExpressionScope<'a> {
    state: &'a State,
    frame: FrameNo,
    /// The innermost `for_each` item.
    item: Option<ListItem<'a>>,
    /// The number of the attempt, from 1.
    attempt: usize,
    last_error: Option<&'a str>,
    result: &'a Value,
    /// How the attempt ended, for the `if` of a `retry`.
    error: &'a Value,
    /// For the expressions of an undo: the attempt that it undoes.
    undoes: Option<AttemptId>,
    /// A recheck that stands in for the first run of its step.
    recheck: Option<&'a Run>,
    clock: Clock<'a>,
    /// The clock that [`Self::for_work`] switches to.
    work_clock: Clock<'a>,
}

impl<'a> ExpressionScope<'a> {
    pub(super) fn of_frame(state: &'a State, frame: FrameNo) -> Self {
        Self {
            state,
            frame,
            item: state.tree().item_around(frame),
            attempt: 1,
            last_error: None,
            result: &NULL,
            error: &NULL,
            undoes: None,
            recheck: None,
            clock: Clock::At(state.decided_at),
            work_clock: Clock::At(state.decided_at),
        }
    }

    pub(super) fn of_slot(state: &'a State, run: &'a Run, slot: usize) -> Self {
        Self {
            item: state.tree().item_at(run, slot),
            work_clock: Clock::SlotStart(run, slot),
            ..Self::of_frame(state, run.frame)
        }
    }

    pub(super) fn of_attempt(state: &'a State, child: &'a Child, attempt: usize) -> Self {
        // An undo sees the same recheck as the work that it undoes.
        let worker = child.work().worker;
        let progress = state.child(worker).approval_progress.as_ref();
        let recheck = progress.and_then(|progress| progress.basis);
        let scope = Self {
            attempt,
            last_error: child.last_error.as_deref(),
            recheck: recheck.map(|run| state.run(run)),
            ..Self::of_slot(state, state.run(child.run), child.slot)
        };
        match child.undoes {
            Some(undone) => Self {
                work_clock: Clock::At(child.started),
                ..scope.undoing(undone)
            },
            None => scope,
        }
    }

    /// What the undo of this attempt sees. Only a child's last attempt has a `result`.
    pub(super) fn undoing(self, undone: AttemptId) -> Self {
        let child = self.state.child(undone.child);
        let result = match child.known_result() {
            Some(result) if undone == child.last_attempt() => result,
            _ => &NULL,
        };
        Self {
            undoes: Some(undone),
            result,
            ..self
        }
    }

    pub(super) fn with_result(self, result: &'a Value) -> Self {
        Self { result, ..self }
    }

    /// For what says what the work is, such as a message. That may be evaluated again, for an
    /// approval, a retry or a redrive, and must not change. So `now()` is when the work began.
    pub(super) fn for_work(self) -> Self {
        Self {
            clock: self.work_clock,
            ..self
        }
    }

    /// Makes `now()` give this time.
    pub(super) fn at(self, time: Moment) -> Self {
        Self {
            clock: Clock::At(time),
            ..self
        }
    }

    pub(super) fn with_error(self, error: &'a Value) -> Self {
        Self { error, ..self }
    }

    pub(super) fn item(&self) -> Option<&'a Value> {
        self.item.map(|item| item.value)
    }

    /// The frames that can be seen from here, from the inside out. The last is a plan's.
    fn visible_frames(&self) -> impl Iterator<Item = &'a Frame> {
        let state = self.state;
        std::iter::successors(Some(state.frame(self.frame)), move |frame| {
            let run = frame.visible_parent()?.run;
            Some(state.frame(state.run(run).frame))
        })
    }

    /// The run that `steps.NAME` refers to here.
    pub(super) fn run_of(&self, name: &StepName) -> Option<&'a Run> {
        let state = self.state;
        if let Some(recheck) = self.recheck
            && recheck.step == *name
        {
            return Some(recheck);
        }
        if let Some(run) = self.visible_frames().find_map(|frame| frame.runs.get(name)) {
            return Some(state.run(*run));
        }
        // A plan that a model proposed also sees the steps that completed in earlier rounds.
        let mut ancestry = state.tree().ancestry(self.frame);
        let round = ancestry.find_map(|frame| state.goals().round_of_proposal(frame))?;
        state
            .goals()
            .runs_completed_before(round)
            .find(|run| run.step == *name)
    }

    /// What the innermost plan was asked.
    pub(super) fn request(&self) -> &'a Request {
        self.visible_frames()
            .find_map(|frame| frame.request.as_deref())
            .unwrap_or(&self.state.request)
    }

    /// The frame of the innermost plan, which caches `input` and `message`.
    fn plan_frame(&self) -> &'a Frame {
        let outermost = self.visible_frames().last();
        outermost.unwrap_or(self.state.frame(self.frame))
    }

    fn innermost_round(&self) -> Option<&'a Frame> {
        self.visible_frames().find(|frame| frame.round.is_some())
    }

    /// The accepted results of the rounds before this one, oldest first.
    fn results_before(&self, round: &Frame) -> Option<impl DoubleEndedIterator<Item = &'a Value>> {
        let state = self.state;
        let SlotId { run, slot } = round.parent?;
        let all_rounds = state.run(run).slots[slot].frames();
        let earlier = all_rounds[..round.round? - 1].iter();
        Some(earlier.filter_map(move |frame| state.frame(*frame).verdict.as_ref()?.accepted()))
    }

    fn input_variable(&self) -> &'a Value {
        let request = self.request();
        let cache = &self.plan_frame().cached_values().input;
        let copy = cache.get_or_init(|| (!request.is_data_the_input()).then(|| request.input()));
        copy.as_ref().or(request.message.data()).unwrap_or(&NULL)
    }

    fn message_variable(&self) -> &'a Value {
        let cache = &self.plan_frame().cached_values().message;
        cache.get_or_init(|| message_value(&self.request().message))
    }

    fn previous_variable(&self) -> Option<&'a Value> {
        self.results_before(self.innermost_round()?)?.next_back()
    }

    fn rounds_variable(&self) -> Option<&'a Value> {
        let round = self.innermost_round()?;
        let results = self.results_before(round)?;
        let cache = &round.cached_values().rounds;
        Some(cache.get_or_init(|| results.cloned().collect()))
    }

    /// In an undo, `child` describes the attempt that is being undone.
    fn child_variable(&self) -> Option<Value> {
        let state = self.state;
        let undone = self.undoes?;
        let attempt = state.attempt(undone)?;
        let callers_parts = &state.request.message.parts;
        let sent = attempt.parts.as_deref().unwrap_or(callers_parts);
        Some(json!({
            "idempotency_key": state.ids().idempotency_key(state.child(undone.child)),
            "remote_task_id": attempt.remote,
            "sent": first_part_value(sent),
        }))
    }
}

/// The value of the variable `message`.
pub(super) fn message_value(message: &a2a_types::Message) -> Value {
    json::normalised(json!({
        "id": message.message_id,
        "text": message.text(),
        "parts": message.parts,
        "metadata": message.metadata,
    }))
}

/// The data or the text of a message's first part. Null for a file, or if there are no parts.
pub fn first_part_value(parts: &[Part]) -> Value {
    match parts.first().map(|part| &part.content) {
        Some(Content::Data(data)) => json::normalised(data.clone()),
        Some(Content::Text(text)) => text.as_str().into(),
        _ => Value::Null,
    }
}

impl Scope for ExpressionScope<'_> {
    fn variable(&self, variable: Variable) -> Cow<'_, Value> {
        let state = self.state;
        match variable {
            Variable::Input => Cow::Borrowed(self.input_variable()),
            Variable::Message => Cow::Borrowed(self.message_variable()),
            Variable::History => match &state.request.history {
                Some(turns) => Cow::Borrowed(turns),
                None => Cow::Owned(json!([])),
            },
            Variable::Item => Cow::Borrowed(self.item().unwrap_or(&NULL)),
            Variable::Index => Cow::Owned(self.item.map(|item| item.index).into()),
            Variable::Result => Cow::Borrowed(self.result),
            Variable::Error => Cow::Borrowed(self.error),
            Variable::Previous => Cow::Borrowed(self.previous_variable().unwrap_or(&NULL)),
            Variable::Rounds => Cow::Borrowed(self.rounds_variable().unwrap_or(&NULL)),
            Variable::Round => {
                let number = self.innermost_round().and_then(|frame| frame.round);
                Cow::Owned(number.into())
            }
            Variable::Now => {
                let Moment(millis) = match self.clock {
                    Clock::At(time) => time,
                    Clock::SlotStart(run, slot) => state.redrive().time_of_work(run, slot),
                };
                Cow::Owned(millis.into())
            }
            Variable::Sent => Cow::Borrowed(&NULL),
            Variable::Attempt => Cow::Owned(json!({
                "number": self.attempt,
                "last_error": self.last_error,
            })),
            Variable::Child => Cow::Owned(self.child_variable().unwrap_or_default()),
            Variable::Task => Cow::Owned(json!({
                "id": state.id,
                "context_id": state.context_id(),
                "caller": state.caller,
            })),
        }
    }

    /// Every field is null until the step has ended.
    fn step(&self, name: &StepName, field: StepField) -> Cow<'_, Value> {
        let Some(run) = self.run_of(name) else {
            return Cow::Borrowed(&NULL);
        };
        let Some(end) = run.ended_as() else {
            return Cow::Borrowed(&NULL);
        };
        let results = self.state.results();
        match (field, end) {
            (StepField::State, _) => Cow::Owned(end.to_string().into()),
            (StepField::Result, StepEnd::Completed) => Cow::Borrowed(results.result_of(run)),
            (StepField::Items, StepEnd::Completed) => Cow::Borrowed(results.items_of(run)),
            (StepField::Votes, _) => Cow::Borrowed(results.votes_of(run)),
            (StepField::Error, StepEnd::Failed) => {
                Cow::Owned(json!({"outcome": run.failure, "detail": run.detail}))
            }
            _ => Cow::Borrowed(&NULL),
        }
    }
}
