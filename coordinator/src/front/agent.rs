//! The coordinator, or one of its plans, as an A2A agent.

use super::task::{self, Parts};
use super::{Front, guard};
use crate::base::{Caller, TaskId};
use crate::machine::{self, Trace};
use crate::runtime::{Follower, Until};
use crate::service::{Answering, Code, Failure, PlanChoice, Submission, TaskQuery};
use a2a_server::{Events, Handler};
use a2a_types::{
    COORDINATION_URI, CancelTaskRequest, EXTENSIONS_HEADER, Error, ErrorKind, GetTaskRequest, ListTasksRequest,
    ListTasksResponse, Message, SendMessageRequest, SendMessageResponse, StreamResponse, SubscribeToTaskRequest, Task,
};
use axum::extract::{Path, Request, State};
use axum::http::HeaderValue;
use axum::response::Response;
use futures::stream::{self, StreamExt, TryStreamExt};
use std::sync::Arc;
use std::time::Duration;

pub(super) async fn coordinator(State(front): State<Arc<Front>>, request: Request) -> Response {
    answer(front, None, request).await
}

pub(super) async fn plan(State(front): State<Arc<Front>>, Path(name): Path<String>, request: Request) -> Response {
    answer(front, Some(name), request).await
}

async fn answer(front: Arc<Front>, plan: Option<String>, request: Request) -> Response {
    let headers = request.headers();
    let trace = guard::header(headers, "traceparent")
        .and_then(|parent| Trace::parse(parent, guard::header(headers, "tracestate")));
    let activated = guard::header(headers, EXTENSIONS_HEADER)
        .is_some_and(|list| list.split(',').any(|uri| uri.trim() == COORDINATION_URI));
    let mut response = a2a_server::respond(&Call { caller: front.caller(headers), front, plan, trace }, request).await;
    if activated {
        response.headers_mut().insert(EXTENSIONS_HEADER, HeaderValue::from_static(COORDINATION_URI));
    }
    response
}

/// One request: who makes it, and at which plan's endpoint.
struct Call {
    front: Arc<Front>,
    plan: Option<String>,
    caller: Caller,
    trace: Option<Trace>,
}

fn to_a2a(failure: impl Into<Failure>) -> Error {
    let Failure { code, message, as_a2a, .. } = failure.into();
    as_a2a.map(|error| *error).unwrap_or_else(|| match code {
        Code::NotFound => Error::new(ErrorKind::TaskNotFound, message),
        Code::BadPlan => Error::new(ErrorKind::UnsupportedOperation, message),
        Code::Unavailable => Error::unavailable(message, Duration::from_secs(1)),
        _ => Error::new(ErrorKind::Internal, message),
    })
}

impl Call {
    /// Gives `view` a task's state. Another caller's task, or another plan's, looks like one that does not exist.
    async fn look<T: Send + 'static>(
        &self,
        id: &a2a_types::TaskId,
        view: impl Fn(&machine::State) -> T + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let (caller, plan) = (self.caller, self.plan.clone());
        let visible = move |state: &machine::State| {
            let is_mine = caller == Caller::Operator || caller == state.caller;
            (is_mine && plan.as_ref().is_none_or(|plan| plan == state.plan.name.as_str())).then(|| view(state))
        };
        let own: TaskId = id.as_str().parse().map_err(|_| Error::task_not_found(id))?;
        match self.front.service.runtime.look(own, Until::Now, visible).await.map_err(to_a2a) {
            Ok(Some(seen)) => Ok(seen),
            Err(error) if error.kind != ErrorKind::TaskNotFound => Err(error),
            _ => Err(Error::task_not_found(id)),
        }
    }

    fn dedupes(&self) -> bool {
        self.caller != Caller::Anonymous || !self.front.settings.no_dedupe
    }

    async fn submit(&self, message: Message) -> Result<TaskId, Error> {
        const SKILL: &str = "message.metadata.skillId";
        if let Some(id) = &message.task_id {
            let (id, context) = self.look(id, |state| (state.id, state.context_id())).await?;
            if message.context_id.as_ref().is_some_and(|named| *named != context) {
                return Err(Error::invalid_field("message.contextId", "is not the context of that task"));
            }
            let named = |key| {
                let name = message.metadata.get(COORDINATION_URI)?.get(key).filter(|name| !name.is_null())?;
                Some(name.as_str().map_or_else(|| name.to_string(), str::to_owned))
            };
            let answering = Answering { child: named("child"), question: named("question").map(Into::into), message };
            return Box::pin(self.front.service.reply(id, answering, self.dedupes()))
                .await
                .map(|()| id)
                .map_err(to_a2a);
        }
        let skill = message.metadata.get("skillId").filter(|skill| !skill.is_null());
        let skill = skill
            .map(|skill| skill.as_str().ok_or_else(|| Error::invalid_field(SKILL, "must be a string")))
            .transpose()?;
        let plan = match (self.plan.as_deref(), skill) {
            (Some(plan), Some(skill)) if plan != skill => {
                return Err(Error::invalid_field(SKILL, format!("must be `{plan:.100}` at this endpoint, or absent")));
            }
            (plan, skill) => plan.or(skill).map_or(PlanChoice::Only, |name| PlanChoice::Name(name.to_owned())),
        };
        let dedupe = self.dedupes();
        let submission = Submission { caller: self.caller, plan, message, trace: self.trace.clone(), dedupe };
        self.front.service.submit(submission).await.map(|submitted| submitted.id).map_err(|failure| {
            match failure.code {
                Code::NotFound => Error::invalid_field(SKILL, failure.message),
                _ => to_a2a(failure),
            }
        })
    }
}

/// The task as the follower has it, and then each update `until` the task pauses, or ends.
fn stream_from(follower: Follower, parts: Parts, until: Until) -> Events {
    let first = StreamResponse::Task(task::snapshot(&follower.state, parts));
    let rest = stream::try_unfold(follower, move |mut follower| async move {
        if follower.state.ending.is_some() {
            return Ok(None);
        }
        if until == Until::Paused && follower.state.is_waiting() {
            return Ok(None);
        }
        let shown = follower.state.shown();
        let Some(event) = follower.next().await.map_err(to_a2a)? else { return Ok(None) };
        let updates = if follower.state.shown() != shown || follower.state.ending.is_some() {
            // A wait that is over is not told, since a client takes it for the stream's last word. An end is told
            // with the settling, if that is known by now.
            if Until::Paused.holds(&follower.state) {
                follower.catch_up().await.map_err(to_a2a)?;
            }
            task::standing(&follower.state)
        } else {
            task::progress(&follower.state, &event).into_iter().collect()
        };
        Ok::<_, Error>(Some((stream::iter(updates).map(Ok), follower)))
    });
    stream::iter([Ok(first)]).chain(rest.try_flatten()).boxed()
}

impl Handler for Call {
    async fn send_message(&self, request: SendMessageRequest) -> Result<SendMessageResponse, Error> {
        let parts = Parts::with_history_length(request.configuration.history_length);
        let until = if request.configuration.return_immediately { Until::Now } else { Until::Paused };
        let id = self.submit(request.message).await?;
        let task = self.front.service.runtime.look(id, until, move |state| task::snapshot(state, parts)).await;
        let task = task.map_err(to_a2a)?;
        if until == Until::Now || task.status.state.is_terminal() || task.status.state.is_interrupted() {
            return Ok(SendMessageResponse::Task(task));
        }
        let why = format!("the coordinator is shutting down; task {id} is kept, and GetTask will find it");
        // Inviting a resend is safe only where it finds the same task.
        Err(if self.dedupes() {
            Error::unavailable(why, Duration::from_secs(1))
        } else {
            Error::new(ErrorKind::Internal, why)
        })
    }

    async fn send_streaming_message(&self, request: SendMessageRequest) -> Result<Events, Error> {
        let is_reply = request.message.task_id.is_some();
        let id = self.submit(request.message).await?;
        let (mut follower, _) = Follower::open(&self.front.service.runtime, id).await.map_err(to_a2a)?;
        if is_reply {
            follower.catch_up().await.map_err(to_a2a)?;
        }
        Ok(stream_from(follower, Parts::with_history_length(request.configuration.history_length), Until::Paused))
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        let parts = Parts::with_history_length(request.history_length);
        self.look(&request.id, move |state| task::snapshot(state, parts)).await
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        let page_size = request.checked_page_size()?;
        let query = TaskQuery {
            state: request.status.map(|state| state.to_string().trim_start_matches("TASK_STATE_").to_lowercase()),
            plan: self.plan.clone(),
            context: request.context_id.map(|context| context.to_string()),
            since: request.status_timestamp_after,
            limit: Some(page_size),
            after: request.page_token,
        };
        let page = self.front.service.list(self.caller, query).await.map_err(to_a2a)?;
        // A plan that was removed still answers for its tasks.
        let is_unknown =
            |plan: &&str| page.total == 0 && !self.front.service.runtime.registry.catalogue().plans.contains_key(*plan);
        if let Some(plan) = self.plan.as_deref().filter(is_unknown) {
            return Err(Error::new(ErrorKind::UnsupportedOperation, format!("no plan is stored as `{plan:.100}`")));
        }
        let parts =
            Parts { history: request.history_length.unwrap_or(0) as usize, artifacts: request.include_artifacts };
        let mut tasks = Vec::new();
        for summary in page.tasks {
            match self
                .front
                .service
                .runtime
                .look(summary.id, Until::Now, move |state| task::snapshot(state, parts))
                .await
            {
                Ok(task) => tasks.push(task),
                // One damaged task must not hide the others.
                Err(error @ crate::runtime::RuntimeError::Damaged(..)) => tracing::error!("{error}"),
                Err(error) => return Err(to_a2a(error)),
            }
        }
        Ok(ListTasksResponse {
            tasks,
            next_page_token: page.next.unwrap_or_default(),
            page_size,
            total_size: page.total,
        })
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let id = self.look(&request.id, |state| state.id).await?;
        self.front.service.cancel(id, self.caller).await.map_err(to_a2a)?;
        self.get_task(GetTaskRequest { id: request.id, history_length: None }).await
    }

    async fn subscribe_to_task(&self, request: SubscribeToTaskRequest) -> Result<Events, Error> {
        let id = self.look(&request.id, |state| state.id).await?;
        let (mut follower, _) = Follower::open(&self.front.service.runtime, id).await.map_err(to_a2a)?;
        follower.catch_up().await.map_err(to_a2a)?;
        if follower.state.ending.is_some() {
            return Err(Error::new(ErrorKind::UnsupportedOperation, format!("task {id} has ended; use GetTask")));
        }
        Ok(stream_from(follower, Parts::with_history_length(None), Until::Ended))
    }
}
