//! A task's children as an operator goes through them: those in trouble first, a page at a time.

use crate::service::{Failure, TaskViewOps};
use jiff::Timestamp;
use muster_base::{AgentName, TaskId, clip, json_schemas};
use muster_core::machine::{Activity, ApprovalId, Cancel, Child, Need, Outcome, State, StepPath};
use muster_engine::runtime::Until;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChildQuery {
    /// Only those of this step, or of the steps in it. Names are joined by dots.
    step: Option<String>,
    /// Only those with this outcome or activity.
    state: Option<String>,
    /// Only those with this text in their place, their item or their agent's name.
    find: Option<String>,
    offset: u32,
    /// Up to 1,000. The default is 50.
    limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct ChildPage {
    /// Those that need a person come first, then those under way, then those that ended badly.
    children: Vec<ChildRow>,
    total: usize,
    /// How many are in each state, whatever `state` asks for.
    states: BTreeMap<&'static str, usize>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChildRow {
    id: String,
    number: usize,
    #[serde(flatten)]
    place: StepPath,
    /// Its place in words.
    label: String,
    item: Option<Value>,
    agent: AgentName,
    is_undo: bool,
    outcome: Option<Outcome>,
    activity: Option<Activity>,
    needs: Option<Need>,
    /// Its question, what holds it up, or what went wrong.
    why: Option<String>,
    /// The id of the question that it asks.
    #[schemars(with = "Option<String>")]
    question: Option<a2a_types::MessageId>,
    approval: Option<ApprovalId>,
    #[schemars(with = "json_schemas::Time")]
    started_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    ended_at: Option<Timestamp>,
    /// When it times out or goes on by itself.
    #[schemars(with = "Option<json_schemas::Time>")]
    next_at: Option<Timestamp>,
    attempts: Vec<AttemptRow>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AttemptRow {
    #[schemars(with = "json_schemas::Time")]
    started_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    ended_at: Option<Timestamp>,
    outcome: Option<Outcome>,
    cancel: Option<Cancel>,
    #[schemars(with = "Option<String>")]
    remote_task_id: Option<a2a_types::TaskId>,
}

/// Its outcome, or else its activity.
pub(crate) fn state_of(state: &State, child: &Child) -> &'static str {
    child
        .ending()
        .map(|ending| ending.outcome.into_str())
        .or_else(|| state.activity(child).map(<&str>::from))
        .unwrap_or_default()
}

fn need_of(state: &State, child: &Child) -> Option<Need> {
    state
        .pending_approval(child)
        .map(|_| Need::Approval)
        .or(state.need_for(child.number))
}

/// Lower is more urgent.
pub(crate) fn urgency(state: &State, child: &Child) -> u8 {
    match (
        need_of(state, child),
        state.activity(child),
        child.ending().map(|ending| ending.outcome),
    ) {
        (Some(_), ..) => 0,
        (_, Some(Activity::Held | Activity::InDoubt | Activity::Retrying), _) => 1,
        _ if child.silence().is_some() => 1,
        (_, Some(Activity::Queued), _) => 4,
        (_, Some(_), _) => 2,
        (.., Some(Outcome::Accepted)) => 6,
        (.., Some(Outcome::Canceled)) => 5,
        _ => 3,
    }
}

impl ChildRow {
    pub(crate) fn of(state: &State, child: &Child) -> Self {
        let (last, ending, activity) =
            (child.last_attempt(), child.ending(), state.activity(child));
        let why = match activity {
            Some(Activity::Asking) => Some(state.question(last).text),
            Some(Activity::AwaitingApproval) => state.pending_approval(child).map(|number| {
                format!(
                    "It needs the approval of the role {}.",
                    state.approval(number).role
                )
            }),
            Some(Activity::Held) => Some(
                state
                    .wait_for_agent(child.current_attempt())
                    .map_or("its task is paused", |hold| &hold.why)
                    .to_owned(),
            ),
            Some(Activity::InDoubt) => child
                .attempts
                .last()
                .and_then(|attempt| attempt.doubt.clone()),
            _ => ending.map_or_else(
                || child.silence().or_else(|| child.last_error.clone()),
                |ending| ending.detail.clone(),
            ),
        };
        let attempts = child.attempts.iter().map(|attempt| AttemptRow {
            started_at: attempt.began.timestamp(),
            ended_at: attempt.ended().map(|at| at.timestamp()),
            outcome: attempt.outcome,
            cancel: attempt.cancel,
            remote_task_id: attempt.remote.clone(),
        });
        Self {
            id: state.child_id(child.number),
            number: child.number.0,
            place: state.place_of(child),
            label: state.label(child),
            item: state.small_item_of(child).cloned(),
            agent: child.agent.clone(),
            is_undo: child.undoes.is_some(),
            outcome: ending.map(|ending| ending.outcome),
            activity,
            needs: need_of(state, child),
            why: why.map(|why| clip(&why, 2100)),
            question: state.question_id(last),
            approval: state
                .pending_approval(child)
                .map(|number| ApprovalId(state.id, number)),
            started_at: child.started.timestamp(),
            ended_at: ending.map(|ending| ending.at.timestamp()),
            next_at: state.next_move(child).map(|at| at.timestamp()),
            attempts: attempts.collect(),
        }
    }
}

impl ChildQuery {
    fn page(&self, state: &State) -> ChildPage {
        let is_within = |name: String, step: &str| {
            name.strip_prefix(step)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let in_step = state.runs.iter().map(|run| {
            self.step
                .as_ref()
                .is_none_or(|step| is_within(state.place(run, None).step, step))
        });
        let (in_step, wanted) = (
            in_step.collect::<Vec<_>>(),
            self.find.as_deref().map(str::to_lowercase),
        );
        let is_found = |child: &Child, wanted: &String| {
            let item = state
                .small_item_of(child)
                .map(Value::to_string)
                .unwrap_or_default();
            format!("{} {} {item}", state.label(child), child.agent)
                .to_lowercase()
                .contains(wanted)
        };
        let (mut states, mut found) = (BTreeMap::new(), Vec::new());
        for child in &state.children {
            if in_step[child.run.0] && wanted.as_ref().is_none_or(|wanted| is_found(child, wanted))
            {
                let word = state_of(state, child);
                *states.entry(word).or_default() += 1;
                found.extend(
                    self.state
                        .as_ref()
                        .is_none_or(|only| only == word)
                        .then(|| (urgency(state, child), child.number)),
                );
            }
        }
        found.sort_unstable();
        let page = found
            .iter()
            .skip(self.offset as usize)
            .take(self.limit.unwrap_or(50).clamp(1, 1000) as usize);
        ChildPage {
            children: page
                .map(|(_, child)| ChildRow::of(state, state.child(*child)))
                .collect(),
            total: found.len(),
            states,
        }
    }
}

impl TaskViewOps<'_> {
    pub async fn children(self, id: TaskId, query: ChildQuery) -> Result<ChildPage, Failure> {
        Ok(self
            .runtime
            .look(id, Until::Now, move |state| query.page(state))
            .await?)
    }
}
