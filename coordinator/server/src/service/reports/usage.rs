//! Usage: what tasks have spent, summed from their rows in the ledger, with no event read.

use crate::service::{Code, Failure, ReportOps};
use jiff::Timestamp;
use muster_base::{Digest, Moment, TaskId, json_schemas};
use muster_core::machine::{Outcome, Spent, Tokens};
use muster_ledger::{ListCursor, ListFilter, ListedTask};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU64;
use std::time::Duration;

const PAGE: u64 = 2000;
const DEFAULT_RANGE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Agent,
    Plan,
    Caller,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UsageQuery {
    pub by: Grouping,
    /// Tasks count by the time of their last update. The default is a day before `until`.
    #[schemars(with = "Option<json_schemas::Time>")]
    pub since: Option<Timestamp>,
    /// The default is now.
    #[schemars(with = "Option<json_schemas::Time>")]
    pub until: Option<Timestamp>,
    pub agent: Option<String>,
    pub plan: Option<String>,
    pub caller: Option<String>,
    /// Read no more than this many tasks, from the latest back.
    pub limit: Option<NonZeroU64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// It is later than was asked, if `limit` was reached.
    #[schemars(with = "json_schemas::Time")]
    pub since: Timestamp,
    #[schemars(with = "json_schemas::Time")]
    pub until: Timestamp,
    pub rows: Vec<UsageRow>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    pub name: String,
    pub tasks: u64,
    /// Distinct ones. The same id from two callers is two.
    pub contexts: u64,
    /// Attempts that have ended, those of undos included.
    pub calls: u64,
    /// Calls whose answer passed its schema.
    pub valid: u64,
    /// Those of them that passed their step's checks too.
    pub accepted: u64,
    /// Children whose work waits for an operator's word.
    pub unresolved: u64,
    pub outcomes: BTreeMap<Outcome, u64>,
    /// From each call's send to its outcome.
    pub total_ms: u64,
    pub longest_ms: u64,
    /// Null if no agent reported any.
    pub tokens: Option<Tokens>,
}

#[derive(Default)]
struct Group {
    tasks: u64,
    contexts: u64,
    spent: Spent,
    named: HashSet<[u8; 16]>,
    /// Tasks that are their own contexts, with their starts. No task that joins one can be older than that.
    unnamed: HashMap<[u8; 16], Moment>,
}

impl Group {
    fn add(&mut self, task: &ListedTask, context: [u8; 16], spent: &Spent) {
        self.tasks += 1;
        self.contexts +=
            u64::from(!self.named.contains(&context) && !self.unnamed.contains_key(&context));
        self.spent.add(spent);
        match task
            .chain
            .task()
            .and_then(TaskId::began)
            .filter(|_| task.context.is_none())
        {
            Some(began) => drop(self.unnamed.insert(context, began)),
            None => drop(self.named.insert(context)),
        }
    }

    fn into_row(self, name: String) -> UsageRow {
        let Self {
            tasks,
            contexts,
            spent,
            ..
        } = self;
        let outcomes: BTreeMap<_, _> = spent.outcomes().filter(|(_, calls)| *calls > 0).collect();
        UsageRow {
            name,
            tasks,
            contexts,
            calls: spent.calls(),
            valid: spent.valid(),
            accepted: spent.accepted(),
            unresolved: spent.unresolved(),
            outcomes,
            total_ms: spent.milliseconds().0,
            longest_ms: spent.milliseconds().1,
            tokens: Some(spent.tokens()).filter(|tokens| *tokens != Tokens::default()),
        }
    }
}

impl UsageQuery {
    fn count(&self, task: &ListedTask, groups: &mut BTreeMap<String, Group>) {
        let context = task
            .context
            .clone()
            .unwrap_or_else(|| task.chain.to_string());
        let context = Digest::of_fields(&[task.caller.as_bytes(), context.as_bytes()]).half();
        let mut add = |name: &str, spent: &Spent| match groups.get_mut(name) {
            Some(group) => group.add(task, context, spent),
            None => groups
                .entry(name.to_owned())
                .or_default()
                .add(task, context, spent),
        };
        let all = task.spent.iter().flat_map(|text| Spent::read(text));
        let mut wanted = all
            .filter(|(agent, _)| self.agent.as_ref().is_none_or(|only| only == agent))
            .peekable();
        if self.by == Grouping::Agent {
            wanted.for_each(|(agent, spent)| add(agent, &spent));
        } else if self.agent.is_none() || wanted.peek().is_some() {
            let mut sum = Spent::default();
            wanted.for_each(|(_, spent)| sum.add(&spent));
            add(
                if self.by == Grouping::Plan {
                    &task.plan
                } else {
                    &task.caller
                },
                &sum,
            );
        }
    }
}

impl ReportOps<'_> {
    pub async fn usage(self, query: UsageQuery) -> Result<Usage, Failure> {
        let until = query.until.map_or_else(
            || Moment::from(Timestamp::now()) + Duration::from_millis(1),
            Moment::at_or_after,
        );
        let mut since = query
            .since
            .map_or(until - DEFAULT_RANGE, Moment::at_or_after);
        if query.until.is_some() && since >= until {
            return Err(Code::Invalid.because("`since` must come before `until`"));
        }
        let (caller, plan) = (query.caller.clone(), query.plan.clone());
        let filter = ListFilter {
            caller,
            plan,
            updated_since: Some(since),
            skip_total: true,
            ..ListFilter::default()
        };
        let (mut groups, mut next) = (BTreeMap::new(), Some(ListCursor::before(until)));
        let mut left = query.limit.map_or(u64::MAX, NonZeroU64::get);
        while next.is_some() && left > 0 {
            let page = self
                .runtime
                .ledger
                .list(filter.clone(), next, left.min(PAGE) as u32)
                .await?;
            page.tasks
                .iter()
                .for_each(|task| query.count(task, &mut groups));
            (next, left) = (page.next, left - page.tasks.len() as u64);
            if let Some(reached) = page.tasks.last().map(|last| last.updated) {
                groups
                    .values_mut()
                    .for_each(|group| group.unnamed.retain(|_, began| *began <= reached));
                since = if left == 0 && next.is_some() {
                    reached
                } else {
                    since
                };
            }
        }
        let mut rows: Vec<_> = groups
            .into_iter()
            .map(|(name, group)| group.into_row(name))
            .collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.calls));
        Ok(Usage {
            since: since.timestamp(),
            until: until.timestamp(),
            rows,
        })
    }
}
