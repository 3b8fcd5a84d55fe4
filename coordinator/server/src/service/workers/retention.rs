//! Erasing tasks' content, on request and on a schedule.

use crate::service::tasks::redrive::redrive_key;
use crate::service::{Code, Done, ErasureOps, Failure, Service};
use muster_base::{Caller, Moment, TaskId, counted};
use muster_core::machine::State;
use muster_engine::runtime::{RuntimeError, Until};
use muster_ledger::{ChainPosition, Erasure, LedgerError, ListFilter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

const SLOWEST_ROUND: Duration = Duration::from_secs(60);
const PAGE: u32 = 200;
const LOG_IN_USE: &str =
    "the write-ahead log still holds copies, because a long read, such as a backup, is using it";

const LEFT_RUNNING: &str =
    "it was damaged and had not settled, so none of its children has been stopped or undone";
const OLD_ROWS: &str = "PostgreSQL's own files keep the old rows until `VACUUM FULL`, and its log until that is recycled";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    pub erased: TaskId,
}

fn unless_unreadable<T>(seen: Result<T, RuntimeError>) -> Result<Option<T>, RuntimeError> {
    match seen {
        Err(RuntimeError::Damaged(..) | RuntimeError::Erased(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl ErasureOps<'_> {
    async fn wipe(self, by: &Caller, position: ChainPosition) -> Result<(), LedgerError> {
        self.runtime
            .ledger
            .erase(
                position,
                &Erasure {
                    erased_by: by.clone(),
                },
                jiff::Timestamp::now().into(),
            )
            .await
    }

    /// Erasing a task again only makes sure of the files.
    pub async fn erase(self, by: &Caller, id: TaskId) -> Result<Done<Erased>, Failure> {
        let position = self.runtime.position(id).await?;
        let warnings = match position.owner {
            // Such a task is erased only if it is damaged.
            Some(_) => vec![LEFT_RUNNING.to_owned()],
            None if position.erased => Vec::new(),
            None => self.copies_of(id).await?,
        };
        Ok(Done {
            what: Erased { erased: id },
            warnings: self.erase_all(by, &[id], warnings).await?,
        })
    }

    /// Gives `warnings`, with any of its own.
    pub(crate) async fn erase_all(
        self,
        by: &Caller,
        ids: &[TaskId],
        mut warnings: Vec<String>,
    ) -> Result<Vec<String>, Failure> {
        for some in ids.chunks(PAGE as usize) {
            futures::future::try_join_all(some.iter().map(|id| self.erase_one(by, *id))).await?;
        }
        if let Some(id) = ids.first()
            && !self.runtime.ledger.purge_old_pages().await?
        {
            return Err(Code::Unavailable.because(format!(
                "task {id} is erased, but {LOG_IN_USE}; erase it again"
            )));
        }
        warnings.extend(self.runtime.ledger.cluster().map(|_| OLD_ROWS.to_owned()));
        Ok(warnings)
    }

    async fn erase_one(self, by: &Caller, id: TaskId) -> Result<(), Failure> {
        let position = self.runtime.position(id).await?;
        if position.owner.is_some() && !self.runtime.is_beyond_repair(id, position).await {
            let why = format!(
                "task {id} has not settled; `muster tasks watch {id}` waits for that, and `muster tasks cancel` ends it"
            );
            return Err(Code::Conflict.because(why));
        } else if position.erased {
            return Ok(());
        }
        match self.wipe(by, position).await {
            Err(LedgerError::Fenced) => {
                Err(Code::Conflict.because(format!("task {id} has just changed; ask again")))
            }
            wiped => Ok(wiped?),
        }
    }

    /// What else holds some of the task's content, and what is lost with it.
    async fn copies_of(self, id: TaskId) -> Result<Vec<String>, Failure> {
        let facts = |state: &State| {
            (
                state.caller.to_string(),
                state.context_id().to_string(),
                state.redrive_of(),
                state.report().unresolved.len(),
            )
        };
        // A damaged task can be erased too.
        let Some((caller, context, earlier, unresolved)) =
            unless_unreadable(self.runtime.look(id, Until::Now, facts).await)?
        else {
            return Ok(Vec::new());
        };
        let ledger = &self.runtime.ledger;
        let later = ledger
            .find_by_dedupe_key(redrive_key(id))
            .await?
            .and_then(|(chain, _)| chain.task());
        let filter = ListFilter {
            caller: Some(caller),
            context: Some(context),
            ..ListFilter::default()
        };
        let neighbours = ledger
            .list(filter, None, 1000)
            .await?
            .tasks
            .into_iter()
            .filter_map(|listed| listed.chain.task());
        let mut warnings = Vec::new();
        for other in neighbours.filter(|other| *other != id) {
            let quotes_it = move |state: &State| {
                let turns = state
                    .request
                    .history
                    .as_ref()
                    .and_then(|turns| turns.as_array());
                turns
                    .is_some_and(|turns| turns.iter().any(|turn| turn["task_id"] == id.to_string()))
            };
            if [earlier, later].contains(&Some(other))
                || unless_unreadable(self.runtime.look(other, Until::Now, quotes_it).await)?
                    == Some(true)
            {
                warnings.push(format!(
                    "task {other} has a copy of some of it, by a redrive or as `history`; erase that too"
                ));
            }
        }
        warnings.extend((unresolved > 0).then(|| {
            "it had unresolved work, which can no longer be looked into or resolved".into()
        }));
        Ok(warnings)
    }

    pub(super) async fn erase_older_than(self, period: Duration) -> Result<usize, LedgerError> {
        let (before, mut count) = (Moment::from(jiff::Timestamp::now() - period), 0);
        loop {
            let old = self.runtime.ledger.settled_before(before, PAGE).await?;
            let wiped = futures::future::join_all(
                old.iter()
                    .map(|position| self.wipe(&Caller::Muster, *position)),
            )
            .await;
            count += wiped.iter().flatten().count();
            wiped
                .into_iter()
                .find(|one| matches!(one, Err(LedgerError::Store(_))))
                .transpose()?;
            if old.len() < PAGE as usize {
                if count > 0 {
                    tracing::info!(
                        "erased {} past the retention period",
                        counted(count, "task")
                    );
                }
                return Ok(count);
            }
        }
    }
}

/// Runs until it is dropped.
pub(super) async fn retain_for(service: Arc<Service>, period: Duration) {
    // The last server may have stopped between an erasure and the log.
    let mut is_clean = false;
    loop {
        let round = async {
            is_clean &= service.erasure().erase_older_than(period).await? == 0;
            is_clean = is_clean || service.runtime.ledger.purge_old_pages().await?;
            Ok::<_, LedgerError>(())
        };
        if service.runtime.ledger.lease.is_leader()
            && let Err(error) = round.await
        {
            is_clean = false;
            tracing::warn!("old tasks could not be erased: {error}");
        }
        tokio::time::sleep(SLOWEST_ROUND.min(period)).await;
    }
}
