//! A task as the fold of its events. Only [`State::apply`] changes it.

use super::event::{ChildNo, RunNo};
use super::panel::{Disagreement, Panel};
use super::{AttemptId, Cancel, Fate, Manner, Outcome, PlanRef, Reason, Request, StepEnd, TaskEnd};
use crate::base::{AgentName, Caller, Moment, PinId, StepName, TaskId};
use a2a_types::{ContextId, Part, TaskState};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub(crate) struct State {
    pub id: TaskId,
    pub plan: PlanRef,
    pub pins: BTreeMap<AgentName, PinId>,
    pub(super) offers: BTreeMap<StepName, Vec<AgentName>>,
    pub caller: Caller,
    pub request: Arc<Request>,
    pub created: Moment,
    pub deadline: Moment,
    /// When the status that callers see last changed.
    pub updated: Moment,
    pub epoch: u32,
    pub runs: Vec<Run>,
    pub children: Vec<Child>,
    pub counts: BTreeMap<Outcome, usize>,
    pub ending: Option<Ending>,
    pub settled: bool,
    pub(super) run_of: HashMap<StepName, RunNo>,
    /// One entry for each open attempt, and one for each retry that is due later, under the number that it will have.
    pub(super) timers: BTreeSet<(Moment, AttemptId)>,
    /// The slots whose next agent starts at a set time.
    pub(super) hedges: BTreeSet<(Moment, RunNo, usize)>,
    pub(super) conflicts: Vec<(RunNo, usize, Disagreement)>,
    /// The attempts that wait for an operator, oldest first.
    pub escalations: Vec<AttemptId>,
    /// The memory that accepted results take.
    pub(super) kept_bytes: usize,
    /// Values for expressions, built when first used.
    pub(super) input: OnceLock<Value>,
    pub(super) message: OnceLock<Value>,
}

#[derive(Debug)]
pub(crate) struct Ending {
    pub state: TaskEnd,
    pub reason: Option<Reason>,
    pub result: Option<Arc<Value>>,
    pub text: Option<String>,
    pub detail: Option<String>,
}

/// One execution of a step.
#[derive(Debug)]
pub(crate) struct Run {
    pub step: StepName,
    pub started: Moment,
    pub end: Option<(StepEnd, Moment)>,
    pub detail: Option<String>,
    /// How many slots there are in all.
    pub size: usize,
    pub filled: usize,
    pub unfilled: usize,
    /// The `for_each` list.
    pub items: Option<Arc<[Value]>>,
    /// It failed, or was skipped because of a failure.
    pub blocks: bool,
    /// The slots that have begun, in order.
    pub(super) slots: Vec<Slot>,
    pub(super) result_list: OnceLock<Value>,
    pub(super) item_list: OnceLock<Value>,
    pub(super) vote_list: OnceLock<Value>,
}

#[derive(Debug)]
pub(super) enum Slot {
    Delegated(ChildNo),
    Panel(Box<Panel>),
    Computed(Verdict),
}

#[derive(Debug)]
pub(crate) struct Verdict {
    pub outcome: Outcome,
    pub at: Moment,
    pub result: Option<Arc<Value>>,
    pub detail: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Child {
    pub number: ChildNo,
    pub run: RunNo,
    pub slot: usize,
    pub agent: AgentName,
    /// Its place among the agents of its slot.
    pub(super) rank: usize,
    pub started: Moment,
    pub deadline: Moment,
    pub attempts: Vec<Attempt>,
    /// What its slot was told. Expressions have seen it, so it never changes.
    pub(super) verdict: Option<Verdict>,
    /// Set if it was given up on before its agent had said a word, and nothing ever appeared.
    pub(super) vanished: Option<Box<Verdict>>,
    /// Answers that changed nothing.
    pub late: usize,
    pub duplicates: usize,
    pub(super) retry_at: Option<Moment>,
    pub last_error: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Attempt {
    pub deadline: Moment,
    pub outcome: Option<Outcome>,
    pub remote: Option<a2a_types::TaskId>,
    pub cancel: Option<Cancel>,
    pub(super) phase: Phase,
    pub(super) began: Moment,
    pub(super) manner: Manner,
    /// A request is out, and its reply has not come.
    pub(super) is_send_open: bool,
    /// Why an earlier transmission may have started.
    pub(super) doubt: Option<String>,
    /// When the remote id became known.
    pub(super) acknowledged: Moment,
    pub(super) deferrals: usize,
    /// Kept only while it may still have to be sent. `None` stands for the caller's parts.
    pub(super) parts: Option<Arc<[Part]>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Sending,
    Deferred { until: Moment },
    Seeking { until: Moment },
    Running,
    Stopping { until: Moment, answered: bool },
    Closed(Fate),
}

impl Attempt {
    pub(super) fn timer(&self) -> Option<Moment> {
        match self.phase {
            Phase::Sending | Phase::Running => Some(self.deadline),
            Phase::Deferred { until } | Phase::Seeking { until } | Phase::Stopping { until, .. } => Some(until),
            Phase::Closed(_) => None,
        }
    }
}

impl Child {
    /// How the child ended, for people and reports.
    pub(crate) fn ending(&self) -> Option<&Verdict> {
        self.vanished.as_deref().or(self.verdict.as_ref())
    }

    /// Its accepted result, or else null.
    pub(crate) fn result(&self) -> &Value {
        self.verdict.as_ref().and_then(|verdict| verdict.result.as_deref()).unwrap_or(&Value::Null)
    }

    pub(super) fn last_attempt(&self) -> AttemptId {
        AttemptId(self.number, self.attempts.len())
    }

    pub(super) fn next_attempt(&self) -> AttemptId {
        AttemptId(self.number, self.attempts.len() + 1)
    }
}

impl State {
    /// The caller's own, or else the task's id.
    pub(crate) fn context_id(&self) -> ContextId {
        self.request.message.context_id.clone().unwrap_or_else(|| self.id.to_string().into())
    }

    pub(crate) fn task_state(&self) -> TaskState {
        match self.ending.as_ref().map(|ending| ending.state) {
            None if self.is_waiting() => TaskState::InputRequired,
            None => TaskState::Working,
            Some(TaskEnd::Completed) => TaskState::Completed,
            Some(TaskEnd::Failed) => TaskState::Failed,
            Some(TaskEnd::Canceled) => TaskState::Canceled,
        }
    }

    /// The state as the command line and the operator API write it.
    pub(crate) fn state_word(&self) -> &'static str {
        self.ending
            .as_ref()
            .map_or(if self.is_waiting() { "input_required" } else { "working" }, |ending| ending.state.word())
    }

    /// Whether a person is awaited. Other children may be at work all the same.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.escalations.is_empty()
    }

    /// Whether nothing is under way but the wait for a person.
    pub(crate) fn is_parked(&self) -> bool {
        self.is_waiting() && self.timers.is_empty()
    }

    pub(crate) fn is_escalated(&self, id: AttemptId) -> bool {
        self.escalations.contains(&id)
    }

    pub(crate) fn child(&self, child: ChildNo) -> &Child {
        &self.children[child.0]
    }

    pub(crate) fn run(&self, run: RunNo) -> &Run {
        &self.runs[run.0]
    }

    pub(crate) fn attempt(&self, id: AttemptId) -> Option<&Attempt> {
        self.children.get(id.0.0)?.attempts.get(id.1.checked_sub(1)?)
    }

    /// The id that the child's agent, and the operator, know it by.
    pub(crate) fn child_id(&self, child: ChildNo) -> String {
        format!("{}.{}", self.id, child.0)
    }

    /// The position of the child's item in its step's `for_each`, if the step has one.
    pub(crate) fn index_of(&self, child: &Child) -> Option<usize> {
        self.run(child.run).items.as_ref().map(|_| child.slot)
    }

    /// The child's item, if it is small enough to stand in a report as the child's name.
    pub(crate) fn small_item_of(&self, child: &Child) -> Option<&Value> {
        self.run(child.run).items.as_ref()?.get(child.slot).filter(|item| crate::plan::json::weight(item) <= 1024)
    }

    /// `intensity[3]`, or the step's bare name if it has one slot.
    pub(crate) fn label(&self, child: &Child) -> String {
        let step = &self.run(child.run).step;
        self.index_of(child).map_or_else(|| step.to_string(), |index| format!("{step}[{index}]"))
    }

    /// The slot, if several agents work on it and neither it nor its step nor the task has ended.
    pub(super) fn open_panel(&self, run: RunNo, slot: usize) -> Option<&Panel> {
        let run = Some(self.run(run)).filter(|run| run.end.is_none() && self.ending.is_none())?;
        match run.slots.get(slot)? {
            Slot::Panel(panel) if panel.verdict.is_none() => Some(panel),
            _ => None,
        }
    }

    pub(super) fn run_named(&self, step: &StepName) -> Option<&Run> {
        self.run_of.get(step).map(|run| self.run(*run))
    }

    pub(super) fn verdict<'a>(&'a self, slot: &'a Slot) -> Option<&'a Verdict> {
        match slot {
            Slot::Delegated(child) => self.child(*child).verdict.as_ref(),
            Slot::Panel(panel) => panel.verdict.as_ref(),
            Slot::Computed(verdict) => Some(verdict),
        }
    }

    /// The run's slots that ended unfilled, with their positions.
    pub(crate) fn gaps<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = (usize, &'a Verdict)> {
        let ended = run.slots.iter().enumerate().filter_map(|(index, slot)| Some((index, self.verdict(slot)?)));
        ended.filter(|(_, verdict)| verdict.outcome != Outcome::Accepted)
    }
}
