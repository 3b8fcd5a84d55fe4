//! Lists of tasks.

use crate::service::{Failure, Principal, TaskViewOps};
use a2a_types::Error;
use jiff::Timestamp;
use muster_base::{Moment, TaskId, json_schemas};
use muster_core::machine::{Need, Spent, Stage};
use muster_ledger::{ListCursor, ListFilter, ListedTask};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskQuery {
    pub state: Option<Stage>,
    pub plan: Option<String>,
    pub caller: Option<String>,
    pub context: Option<String>,
    pub needs: Option<Need>,
    /// Only those that were updated at or after this.
    #[schemars(with = "Option<json_schemas::Time>")]
    pub since: Option<Timestamp>,
    /// Begin with the one that has gone the longest without an update.
    pub oldest: bool,
    /// Up to 1,000. The default is 50.
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskPage {
    pub tasks: Vec<TaskSummary>,
    /// The `after` of the next page.
    pub next: Option<String>,
    pub total: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskSummary {
    pub id: TaskId,
    pub context_id: String,
    pub plan: String,
    pub caller: String,
    pub state: Stage,
    pub settled: bool,
    pub needs: Vec<Need>,
    /// Its attempts that have ended, and those of them that were accepted.
    pub calls: u64,
    pub accepted: u64,
    #[schemars(with = "json_schemas::Time")]
    pub updated_at: Timestamp,
    /// It grows with every change to the task.
    #[serde(skip)]
    pub records: u32,
    /// The `after` of a page that begins with the next task.
    #[serde(skip)]
    pub cursor: String,
}

impl TaskSummary {
    pub fn of(
        ListedTask {
            chain,
            caller,
            plan,
            context,
            state,
            updated,
            settled,
            needs,
            spent,
            length,
            cursor: place,
        }: ListedTask,
    ) -> Option<Self> {
        let context_id = context.unwrap_or_else(|| chain.to_string());
        let needs = Need::ALL
            .into_iter()
            .filter(|need| needs & need.bit() != 0)
            .collect();
        let mut sum = Spent::default();
        spent
            .iter()
            .flat_map(|text| Spent::read(text))
            .for_each(|(_, more)| sum.add(&more));
        Some(Self {
            calls: sum.calls(),
            accepted: sum.accepted(),
            id: chain.task()?,
            context_id,
            plan,
            caller,
            state: state.parse().ok()?,
            settled,
            needs,
            updated_at: updated.timestamp(),
            records: length,
            cursor: place.to_string(),
        })
    }
}

pub(crate) fn cursor(token: Option<String>) -> Result<Option<ListCursor>, Error> {
    let wrong = || Error::invalid_field("pageToken", "is not a token from this coordinator");
    token
        .map(|token| ListCursor::parse(&token).ok_or_else(wrong))
        .transpose()
}

impl TaskViewOps<'_> {
    pub async fn show(self, id: TaskId) -> Result<super::views::TaskView, Failure> {
        Ok(self
            .runtime
            .look(
                id,
                muster_engine::runtime::Until::Now,
                super::views::TaskView::of,
            )
            .await?)
    }

    pub async fn list(self, who: &Principal, query: TaskQuery) -> Result<TaskPage, Failure> {
        let filter = ListFilter {
            caller: who.visible_caller().map(String::from).or(query.caller),
            plan: query.plan,
            context: query.context,
            state: query.state.map(|state| state.to_string()),
            updated_since: query.since.map(Moment::at_or_after),
            needs: query.needs.map(Need::bit),
            oldest_first: query.oldest,
            skip_total: false,
        };
        let page = self
            .runtime
            .ledger
            .list(
                filter,
                cursor(query.after)?,
                query.limit.unwrap_or(50).clamp(1, 1000),
            )
            .await?;
        let tasks = page.tasks.into_iter().filter_map(TaskSummary::of).collect();
        Ok(TaskPage {
            tasks,
            next: page.next.map(|cursor| cursor.to_string()),
            total: page.total,
        })
    }
}
