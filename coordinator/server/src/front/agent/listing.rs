//! `ListTasks`: a page of the tasks that the caller may see.

use super::{A2aCall, to_a2a_error};
use crate::front::task::SnapshotOptions;
use crate::service::{TaskPage, TaskQuery};
use a2a_types::{Error, ErrorKind, ListTasksRequest, ListTasksResponse};
use muster_core::machine::Stage;
use muster_engine::runtime::RuntimeError;

/// A page ends early, with the task that takes it past this much memory.
const MAX_PAGE_BYTES: usize = 16 << 20;

impl A2aCall {
    pub(super) async fn list_page(
        &self,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, Error> {
        let page_size = request.checked_page_size()?;
        let mut response = ListTasksResponse {
            tasks: Vec::new(),
            next_page_token: String::new(),
            page_size,
            total_size: 0,
        };
        let stage = request.status.and_then(Stage::of);
        if request.status.is_some() && stage.is_none() {
            // Muster's tasks are never in that state.
            return Ok(response);
        }
        let query = TaskQuery {
            state: stage.map(Into::into),
            plan: self.plan.clone(),
            context: request.context_id.map(|context| context.to_string()),
            since: request.status_timestamp_after,
            limit: Some(page_size),
            after: request.page_token,
            ..TaskQuery::default()
        };
        let views = self.front.service.task_views();
        let page = views.list(&self.who, query).await.map_err(to_a2a_error)?;
        // The endpoint of a plan that was removed still lists that plan's tasks.
        if page.total == 0 {
            self.check_plan_is_stored()?;
        }
        let options = SnapshotOptions {
            history_length: request.history_length.unwrap_or(0) as usize,
            include_artifacts: request.include_artifacts,
        };
        self.fill_response(&mut response, page, options).await?;
        Ok(response)
    }

    fn check_plan_is_stored(&self) -> Result<(), Error> {
        let catalogue = self.front.service.catalogue().current();
        match self.plan.as_deref() {
            Some(plan) if !catalogue.plans.contains_key(plan) => {
                let why = format!("no plan is stored as `{plan:.100}`");
                Err(Error::new(ErrorKind::UnsupportedOperation, why))
            }
            _ => Ok(()),
        }
    }

    /// Puts a snapshot of each of the page's tasks in `response`, up to [`MAX_PAGE_BYTES`].
    async fn fill_response(
        &self,
        response: &mut ListTasksResponse,
        page: TaskPage,
        options: SnapshotOptions,
    ) -> Result<(), Error> {
        response.total_size = page.total;
        response.next_page_token = page.next.unwrap_or_default();
        let states = self.front.service.task_states();
        let snapshots = &self.front.snapshots;
        let mut bytes = 0;
        let mut summaries = page.tasks.into_iter();
        while let Some(summary) = summaries.next() {
            match snapshots.get_or_load(states, &summary, options).await {
                Ok(listed) => {
                    bytes += listed.bytes;
                    response.tasks.push(listed.task);
                }
                // One damaged task must not hide the others.
                Err(error @ RuntimeError::Damaged { .. }) => tracing::error!("{error}"),
                Err(RuntimeError::Erased(_)) => {}
                Err(error) => return Err(to_a2a_error(error)),
            }
            let has_more = summaries.len() > 0;
            if bytes > MAX_PAGE_BYTES && has_more {
                response.next_page_token = summary.cursor;
                break;
            }
        }
        Ok(())
    }
}
