//! Contexts. One is a caller's tasks that share a `contextId`, and has no record of its own.

use super::listing::{TaskSummary, cursor};
use crate::service::{Code, ContextOps, Done, Failure};
use a2a_types::Part;
use jiff::Timestamp;
use muster_base::{Caller, TaskId, json_schemas};
use muster_core::machine::{Need, State};
use muster_engine::runtime::{RuntimeError, Until};
use muster_ledger::{ListFilter, ListedTask};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;

const PAGE: u32 = 500;
/// One request goes through so many pages of tasks, and then gives what it has.
const MOST_PAGES: usize = 20;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ContextsQuery {
    pub caller: Option<String>,
    /// Up to 200. The default is 50.
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ContextPage {
    /// From the most recently updated.
    pub contexts: Vec<ContextSummary>,
    /// The `after` of the next page. Even a short page may have one.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ContextSummary {
    pub id: String,
    pub caller: String,
    pub tasks: u32,
    pub latest: TaskSummary,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContextName {
    pub id: String,
    /// It may be left out if only one caller uses the id.
    pub caller: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TurnsQuery {
    pub id: String,
    /// It may be left out if only one caller uses the id.
    pub caller: Option<String>,
    /// Up to 200. The default is 20.
    pub limit: Option<u32>,
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ContextView {
    pub id: String,
    pub caller: String,
    pub tasks: u32,
    /// How many of them have work that waits for an operator's word.
    pub unresolved: u32,
    /// One for each task, from the most recently updated.
    pub turns: Vec<Turn>,
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    pub task: TaskSummary,
    #[serde(flatten)]
    pub said: Said,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Said {
    #[schemars(with = "Option<json_schemas::Time>")]
    pub asked_at: Option<Timestamp>,
    #[schemars(with = "Vec<json_schemas::Part>")]
    pub asked: Vec<Part>,
    /// What people replied to its children's questions.
    #[schemars(with = "Vec<Vec<json_schemas::Part>>")]
    pub replies: Vec<Vec<Part>>,
    /// How it stands, or why it cannot be read.
    pub status: String,
    pub result: Option<Arc<Value>>,
    pub text: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ErasedContext {
    pub id: String,
    pub caller: String,
    pub erased: Vec<TaskId>,
}

impl Said {
    fn of(state: &State) -> Self {
        Self {
            asked_at: Some(state.created.timestamp()),
            asked: state.request.message.parts.clone(),
            replies: state
                .replies
                .iter()
                .map(|reply| reply.parts.clone())
                .collect(),
            status: crate::service::audit::describe::status(state),
            result: state
                .ending
                .as_ref()
                .and_then(|ending| ending.result.clone()),
            text: state.ending.as_ref().and_then(|ending| ending.text.clone()),
        }
    }
}

fn of_context(id: &str, caller: Option<&str>) -> ListFilter {
    ListFilter {
        context: Some(id.to_owned()),
        caller: caller.map(str::to_owned),
        ..ListFilter::default()
    }
}

impl ContextOps<'_> {
    /// A context is listed where its latest task is, so that no page has one that another had.
    pub async fn list(self, query: ContextsQuery) -> Result<ContextPage, Failure> {
        let (ledger, limit) = (
            &self.runtime.ledger,
            query.limit.unwrap_or(50).clamp(1, 200) as usize,
        );
        let filter = ListFilter {
            caller: query.caller,
            skip_total: true,
            ..ListFilter::default()
        };
        let (mut contexts, mut seen, mut after) =
            (Vec::new(), HashSet::new(), cursor(query.after)?);
        'pages: for _ in 0..MOST_PAGES {
            let page = ledger.list(filter.clone(), after, PAGE).await?;
            for (place, latest) in page
                .tasks
                .into_iter()
                .filter_map(|task| Some((task.cursor, TaskSummary::of(task)?)))
            {
                let (id, caller) = (latest.context_id.clone(), latest.caller.clone());
                if seen.insert((id.clone(), caller.clone())) {
                    let own = ledger.list(of_context(&id, Some(&caller)), None, 1).await?;
                    if own
                        .tasks
                        .first()
                        .is_some_and(|first| first.chain.task() == Some(latest.id))
                    {
                        if contexts.len() == limit {
                            break 'pages;
                        }
                        contexts.push(ContextSummary {
                            id,
                            caller,
                            tasks: own.total,
                            latest,
                        });
                    }
                }
                after = Some(place);
            }
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        Ok(ContextPage {
            contexts,
            next: after.map(|place| place.to_string()),
        })
    }

    /// The caller whose context is meant.
    async fn holder(self, id: &str, caller: Option<&str>) -> Result<String, Failure> {
        let all = self
            .runtime
            .ledger
            .list(of_context(id, caller), None, 1)
            .await?;
        let Some(ListedTask { caller, .. }) = all.tasks.into_iter().next() else {
            return Err(Code::NotFound.because(format!(
                "there is no context `{id:.100}`; `muster contexts list` shows them"
            )));
        };
        if self
            .runtime
            .ledger
            .list(of_context(id, Some(&caller)), None, 1)
            .await?
            .total
            < all.total
        {
            let why = format!(
                "`{caller}` is not the only caller with a context `{id:.100}`; say whose with `--caller`"
            );
            return Err(Code::Conflict.because(why));
        }
        Ok(caller)
    }

    pub async fn show(self, query: TurnsQuery) -> Result<ContextView, Failure> {
        let (after, limit) = (
            cursor(query.after)?,
            query.limit.unwrap_or(20).clamp(1, 200),
        );
        let (caller, mut turns) = (
            self.holder(&query.id, query.caller.as_deref()).await?,
            Vec::new(),
        );
        let page = self
            .runtime
            .ledger
            .list(of_context(&query.id, Some(&caller)), after, limit)
            .await?;
        for task in page.tasks.into_iter().filter_map(TaskSummary::of) {
            let said = match self.runtime.look(task.id, Until::Now, Said::of).await {
                Err(why @ (RuntimeError::Damaged(..) | RuntimeError::Erased(_))) => Said {
                    status: why.to_string(),
                    ..Said::default()
                },
                said => said?,
            };
            turns.push(Turn { task, said });
        }
        let needs = Some(Need::Unknown.bit() | Need::FailedUndo.bit());
        let unresolved = self
            .runtime
            .ledger
            .list(
                ListFilter {
                    needs,
                    ..of_context(&query.id, Some(&caller))
                },
                None,
                1,
            )
            .await?
            .total;
        Ok(ContextView {
            unresolved,
            id: query.id,
            caller,
            tasks: page.total,
            turns,
            next: page.next.map(|place| place.to_string()),
        })
    }

    /// It erases nothing unless every task has settled.
    pub(crate) async fn erase(
        self,
        by: &Caller,
        name: ContextName,
    ) -> Result<Done<ErasedContext>, Failure> {
        let (caller, id) = (
            self.holder(&name.id, name.caller.as_deref()).await?,
            name.id,
        );
        let filter = ListFilter {
            skip_total: true,
            ..of_context(&id, Some(&caller))
        };
        let tasks = self
            .runtime
            .ledger
            .list(filter, None, u32::MAX - 1)
            .await?
            .tasks;
        if let Some(open) = tasks.iter().find(|task| !task.settled) {
            return Err(Code::Conflict.because(format!(
                "nothing was erased, because task {0} has not settled; `muster tasks cancel {0}` ends it",
                open.chain
            )));
        }
        let lost = tasks.iter().filter(|task| task.needs != 0);
        let lost = lost.map(|task| {
            format!(
                "task {} had unresolved work, which can no longer be resolved",
                task.chain
            )
        });
        let (warnings, erased) = (
            lost.collect(),
            tasks
                .iter()
                .filter_map(|task| task.chain.task())
                .collect::<Vec<_>>(),
        );
        let warnings = self
            .service
            .erasure()
            .erase_all(by, &erased, warnings)
            .await?;
        Ok(Done {
            what: ErasedContext { id, caller, erased },
            warnings,
        })
    }
}
