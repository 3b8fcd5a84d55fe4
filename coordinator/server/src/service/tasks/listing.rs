//! Lists of tasks. They are made from each task's row in the ledger, without reading any event.

use crate::service::{Principal, ServiceError, TaskViewOps};
use a2a_types::Error;
use jiff::Timestamp;
use muster_base::{Moment, TaskId, json_schemas};
use muster_core::machine::{Need, Spent, Stage};
use muster_ledger::{ListCursor, ListFilter, ListedTask};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_PAGE_SIZE: u32 = 50;
const MAX_PAGE_SIZE: u32 = 1000;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskQuery {
    pub state: Option<Stage>,
    pub plan: Option<String>,
    pub caller: Option<String>,
    pub context: Option<String>,
    pub needs: Option<Need>,
    /// Only tasks that were updated at or after this time.
    #[schemars(with = "Option<json_schemas::Time>")]
    pub since: Option<Timestamp>,
    /// Begin with the task that has gone the longest without an update.
    pub oldest: bool,
    /// Up to 1,000. The default is 50.
    pub limit: Option<u32>,
    /// The `next` of the previous page.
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
    /// How many of its attempts have ended.
    pub calls: u64,
    /// How many of those were accepted.
    pub accepted: u64,
    #[schemars(with = "json_schemas::Time")]
    pub updated_at: Timestamp,
    /// The length of its chain. It grows with every change, so it can be part of a cache key.
    #[serde(skip)]
    pub records: u32,
    /// The `after` of a page that begins with the next task.
    #[serde(skip)]
    pub cursor: String,
}

impl TaskViewOps<'_> {
    /// A principal that is no operator sees only its own tasks, whatever `query.caller` says.
    pub async fn list(self, who: &Principal, query: TaskQuery) -> Result<TaskPage, ServiceError> {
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
        let after = parse_cursor(query.after)?;
        let limit = query
            .limit
            .unwrap_or(DEFAULT_PAGE_SIZE)
            .clamp(1, MAX_PAGE_SIZE);
        let page = self.runtime.ledger.list(filter, after, limit).await?;
        Ok(TaskPage {
            tasks: page.tasks.into_iter().filter_map(TaskSummary::of).collect(),
            next: page.next.map(|cursor| cursor.to_string()),
            total: page.total,
        })
    }
}

impl TaskSummary {
    /// `None` for a row that is not a task's, or whose state cannot be read.
    pub fn of(listed: ListedTask) -> Option<Self> {
        let needs = Need::ALL
            .into_iter()
            .filter(|need| listed.needs & need.bit() != 0)
            .collect();
        let mut spent = Spent::default();
        for (_agent, at_agent) in listed.spent.iter().flat_map(|text| Spent::read(text)) {
            spent.add(&at_agent);
        }
        Some(Self {
            id: listed.chain.task()?,
            // A task whose caller named no context is a context of its own.
            context_id: listed.context.unwrap_or_else(|| listed.chain.to_string()),
            plan: listed.plan,
            caller: listed.caller,
            state: listed.state.parse().ok()?,
            settled: listed.settled,
            needs,
            calls: spent.calls(),
            accepted: spent.accepted(),
            updated_at: listed.updated.timestamp(),
            records: listed.length,
            cursor: listed.cursor.to_string(),
        })
    }
}

/// Reads the `after` of a query, which A2A calls `pageToken`.
pub(super) fn parse_cursor(token: Option<String>) -> Result<Option<ListCursor>, Error> {
    let Some(token) = token else { return Ok(None) };
    let invalid = || Error::invalid_field("pageToken", "is not a token from this coordinator");
    ListCursor::parse(&token).map(Some).ok_or_else(invalid)
}
