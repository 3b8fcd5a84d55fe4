//! The coordinator, or one of its plans, as an A2A agent.

mod sending;
mod streaming;

use super::intake::{RequestRoom, Upload};
use super::task;
use super::task::Parts;
use super::updates::Updates;
use super::{Front, guard, outbox};
use crate::service::{Code, Failure, Principal, TaskQuery};
use a2a_server::{Events, Handler, Incoming};
use a2a_types::{
    CancelTaskRequest, Error, ErrorKind, GetTaskRequest, ListTasksRequest, ListTasksResponse,
    ProtocolVersion, PushConfigRequest, SendMessageRequest, SendMessageResponse,
    SubscribeToTaskRequest, Task, TaskPushNotificationConfig,
};
use agent_card::AgentCard;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use muster_base::{Caller, TaskId};
use muster_core::machine;
use muster_core::machine::{Stage, Trace};
use muster_engine::runtime::Until;
use sending::Effect;
use std::sync::Arc;
use std::time::Duration;
use streaming::has_ended;

/// A page of `ListTasks` ends with the task that takes it past this much memory.
const MAX_PAGE_BYTES: usize = 16 << 20;

pub(super) async fn coordinator(State(front): State<Arc<Front>>, request: Request) -> Response {
    answer(front, None, request).await
}

#[derive(serde::Deserialize)]
pub(super) struct OfPlan {
    name: String,
}

pub(super) async fn plan(
    State(front): State<Arc<Front>>,
    Path(plan): Path<OfPlan>,
    request: Request,
) -> Response {
    answer(front, Some(plan.name), request).await
}

async fn answer(front: Arc<Front>, plan: Option<String>, mut request: Request) -> Response {
    let (headers, host) = (request.headers(), guard::host(&request).to_owned());
    let trace = guard::header(headers, "traceparent")
        .and_then(|parent| Trace::parse(parent, guard::header(headers, "tracestate")));
    let who = match front
        .service
        .auth()
        .authenticate(guard::bearer(headers))
        .await
    {
        Ok(who) => who,
        Err(refusal) => return Incoming::turn_away(request, to_a2a(refusal)),
    };
    let upload = match Upload::admit(&front.service, &who.caller, &mut request).await {
        Ok(upload) => upload,
        Err(refusal) => return Incoming::turn_away(request, to_a2a(refusal)),
    };
    let uri = request.uri().clone();
    let incoming = match (Incoming::read(request).await, upload.refusal()) {
        (Ok(incoming), None) => incoming,
        (Err(refusal), None) => return *refusal,
        (_, Some(refusal)) => {
            // The path tells the binding, which the refusal is worded for.
            let mut bare = Request::default();
            *bare.uri_mut() = uri;
            return Incoming::turn_away(bare, to_a2a(refusal));
        }
    };
    let room = match front
        .service
        .resources()
        .reserve_for_parsing(incoming.params())
        .await
    {
        Ok(room) => RequestRoom::new(room),
        Err(refusal) => return incoming.refuse(to_a2a(refusal)),
    };
    drop(upload);
    // A gRPC address has no path, so there the tenant names the plan.
    let plan = match (plan, incoming.tenant()) {
        (Some(plan), Some(tenant)) if plan != tenant => {
            return incoming.refuse(Error::invalid_field(
                "tenant",
                format!("must be `{plan:.100}` at this endpoint, or absent"),
            ));
        }
        (plan, tenant) => plan.or(tenant.map(str::to_owned)),
    };
    let call = Call {
        front,
        plan,
        host,
        who,
        trace,
        room,
        version: incoming.dialect().version(),
    };
    incoming.answer(&call.front.offer, &call).await
}

/// One request: who makes it, and of which plan.
struct Call {
    front: Arc<Front>,
    plan: Option<String>,
    host: String,
    who: Principal,
    trace: Option<Trace>,
    version: ProtocolVersion,
    room: RequestRoom,
}

fn to_a2a(failure: impl Into<Failure>) -> Error {
    let Failure {
        code,
        message,
        a2a_error,
        ..
    } = failure.into();
    a2a_error.map(|error| *error).unwrap_or_else(|| match code {
        Code::NotFound => Error::new(ErrorKind::TaskNotFound, message),
        Code::Unauthorized => Error::new(ErrorKind::Unauthenticated, message),
        Code::Forbidden => Error::new(ErrorKind::PermissionDenied, message),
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
        let (caller, plan) = (self.who.visible_caller(), self.plan.clone());
        let visible = move |state: &machine::State| {
            let is_mine = caller.as_ref().is_none_or(|caller| *caller == state.caller);
            (is_mine
                && plan
                    .as_ref()
                    .is_none_or(|plan| plan == state.plan.name.as_str()))
            .then(|| view(state))
        };
        let own: TaskId = id.as_str().parse().map_err(|_| Error::task_not_found(id))?;
        match self
            .front
            .service
            .task_states()
            .read(own, Until::Now, visible)
            .await
            .map_err(to_a2a)
        {
            Ok(Some(seen)) => Ok(seen),
            Err(error) if error.kind != ErrorKind::TaskNotFound => Err(error),
            _ => Err(Error::task_not_found(id)),
        }
    }

    async fn own_id(&self, id: &a2a_types::TaskId) -> Result<TaskId, Error> {
        self.look(id, |state| state.id).await
    }

    /// It starts with the task as it stands, so nothing is missed between a send and this.
    async fn add_webhook(
        &self,
        id: TaskId,
        config: &TaskPushNotificationConfig,
    ) -> Result<(), Error> {
        let service = &self.front.service;
        let first_event = Updates::current(service.task_states(), id)
            .await
            .map_err(to_a2a)?
            .snapshot_id();
        let row = outbox::row(service.identity(), config, self.version, first_event)?;
        service.webhooks().put(id, row).await.map_err(to_a2a)
    }
}

impl Handler for Call {
    async fn send_message(
        &self,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, Error> {
        let parts = Parts::with_history_length(request.configuration.history_length);
        let until = if request.configuration.return_immediately {
            Until::Now
        } else {
            Until::Paused
        };
        let (id, _) = self.submit(request).await?;
        let task = self
            .front
            .service
            .task_states()
            .read(id, until, move |state| task::snapshot(state, parts))
            .await;
        let task = task.map_err(|error| self.after_sending(to_a2a(error)))?;
        // This is no 401, which would say that nothing had started.
        self.front
            .service
            .auth()
            .recheck(&self.who)
            .map_err(|why| {
                Error::new(
                    ErrorKind::Internal,
                    format!("task {id} was started, but cannot be shown, because {why}"),
                )
            })?;
        if until == Until::Now
            || task.status.state.is_terminal()
            || task.status.state.is_interrupted()
        {
            return Ok(SendMessageResponse::Task(task));
        }
        let why = format!(
            "the coordinator is shutting down; task {id} is kept, and GetTask will find it"
        );
        Err(self.after_sending(Error::unavailable(why, Duration::from_secs(1))))
    }

    async fn send_streaming_message(
        &self,
        request: SendMessageRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        let (states, parts) = (
            self.front.service.task_states(),
            Parts::with_history_length(request.configuration.history_length),
        );
        // A reply must not be passed on, and then refused for this.
        if let Some((task, last)) = request.message.task_id.as_ref().zip(after.as_ref()) {
            self.updates_after(self.own_id(task).await?, last).await?;
        }
        let updates = match (self.submit(request).await?, after) {
            ((id, Effect::Started), _) => Updates::open(states, id).await,
            ((id, _), Some(last)) => return self.resume(id, &last, Until::Paused).await,
            ((id, _), None) => Updates::current(states, id).await,
        };
        let updates = updates.map_err(|error| self.after_sending(to_a2a(error)))?;
        Ok(self.stream_from(Some(updates.snapshot(parts)), updates, Until::Paused))
    }

    async fn get_task(&self, request: GetTaskRequest) -> Result<Task, Error> {
        let parts = Parts::with_history_length(request.history_length);
        self.look(&request.id, move |state| task::snapshot(state, parts))
            .await
    }

    async fn list_tasks(&self, request: ListTasksRequest) -> Result<ListTasksResponse, Error> {
        let page_size = request.checked_page_size()?;
        let state = request.status.and_then(Stage::of);
        if state.is_none() && request.status.is_some() {
            return Ok(ListTasksResponse {
                tasks: Vec::new(),
                next_page_token: String::new(),
                page_size,
                total_size: 0,
            });
        }
        let query = TaskQuery {
            state,
            plan: self.plan.clone(),
            context: request.context_id.map(|context| context.to_string()),
            since: request.status_timestamp_after,
            limit: Some(page_size),
            after: request.page_token,
            ..TaskQuery::default()
        };
        let page = self
            .front
            .service
            .task_views()
            .list(&self.who, query)
            .await
            .map_err(to_a2a)?;
        // A plan that was removed still answers for its tasks.
        let is_unknown = |plan: &&str| {
            page.total == 0
                && !self
                    .front
                    .service
                    .catalogue()
                    .current()
                    .plans
                    .contains_key(*plan)
        };
        if let Some(plan) = self.plan.as_deref().filter(is_unknown) {
            return Err(Error::new(
                ErrorKind::UnsupportedOperation,
                format!("no plan is stored as `{plan:.100}`"),
            ));
        }
        let parts = Parts {
            history: request.history_length.unwrap_or(0) as usize,
            artifacts: request.include_artifacts,
        };
        let (mut tasks, mut bytes, mut next) = (Vec::new(), 0, page.next);
        let mut listed = page.tasks.into_iter();
        while let Some(summary) = listed.next() {
            match self
                .front
                .snapshots
                .of(self.front.service.task_states(), &summary, parts)
                .await
            {
                Ok(snapshot) => {
                    bytes += snapshot.bytes;
                    tasks.push(snapshot.task);
                }
                // One damaged task must not hide the others.
                Err(error @ muster_engine::runtime::RuntimeError::Damaged(..)) => {
                    tracing::error!("{error}")
                }
                Err(muster_engine::runtime::RuntimeError::Erased(_)) => {}
                Err(error) => return Err(to_a2a(error)),
            }
            if bytes > MAX_PAGE_BYTES && listed.len() > 0 {
                next = Some(summary.cursor);
                break;
            }
        }
        Ok(ListTasksResponse {
            tasks,
            next_page_token: next.unwrap_or_default(),
            page_size,
            total_size: page.total,
        })
    }

    async fn cancel_task(&self, request: CancelTaskRequest) -> Result<Task, Error> {
        let id = self.own_id(&request.id).await?;
        self.front
            .service
            .tasks()
            .cancel(id, self.who.caller.clone())
            .await
            .map_err(to_a2a)?;
        self.get_task(GetTaskRequest {
            id: request.id,
            history_length: None,
        })
        .await
    }

    async fn subscribe_to_task(
        &self,
        request: SubscribeToTaskRequest,
        after: Option<String>,
    ) -> Result<Events, Error> {
        let id = self.own_id(&request.id).await?;
        if let Some(last) = after {
            return self.resume(id, &last, Until::Ended).await;
        }
        match Updates::current(self.front.service.task_states(), id)
            .await
            .map_err(to_a2a)?
        {
            updates if updates.is_over() => Err(has_ended(id)),
            updates => Ok(self.stream_from(
                Some(updates.snapshot(Parts::with_history_length(None))),
                updates,
                Until::Ended,
            )),
        }
    }

    async fn create_push_config(
        &self,
        task: &a2a_types::TaskId,
        config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        let (id, config) = (
            self.own_id(task).await?,
            self.front.settings.webhooks.admit(config)?,
        );
        self.add_webhook(id, &config).await.map(|()| config)
    }

    async fn push_configs(
        &self,
        task: &a2a_types::TaskId,
    ) -> Result<Vec<TaskPushNotificationConfig>, Error> {
        let id = self.own_id(task).await?;
        let shown = self
            .front
            .service
            .webhooks()
            .list(id)
            .await
            .map_err(to_a2a)?;
        let read = |text: &String| {
            Some(TaskPushNotificationConfig {
                task_id: Some(task.clone()),
                ..serde_json::from_str(text).ok()?
            })
        };
        Ok(shown.iter().filter_map(read).collect())
    }

    async fn delete_push_config(&self, request: PushConfigRequest) -> Result<(), Error> {
        let id = self.own_id(&request.task_id).await?;
        self.front
            .service
            .webhooks()
            .delete(id, request.id)
            .await
            .map_err(to_a2a)
    }

    async fn get_extended_agent_card(&self) -> Result<AgentCard, Error> {
        if self.who.caller == Caller::Anonymous {
            return Err(Error::new(
                ErrorKind::Unauthenticated,
                "the extended card needs a bearer token, such as the operator's",
            ));
        }
        let card = self
            .front
            .card(self.plan.as_deref(), &self.host, Some(&self.who))
            .await
            .map_err(to_a2a)?;
        card.map(|built| built.card.clone()).ok_or_else(|| {
            Error::new(
                ErrorKind::ExtendedAgentCardNotConfigured,
                "there is no such plan",
            )
        })
    }
}
