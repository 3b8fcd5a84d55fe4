//! Checks a call against the card, and hands it to the handler.

use crate::incoming::Call;
use crate::{Events, Handler};
use a2a_types::{
    Error, ErrorKind, ListPushConfigsRequest, ListPushConfigsResponse, ListTasksRequest,
    ListTasksResponse, Metadata, Method, SendMessageRequest, SendMessageResponse, Task,
    TaskPushNotificationConfig,
};
use agent_card::AgentCard;
use axum::body::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) enum Outcome {
    One(Box<Answer>),
    Stream(Events),
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Answer {
    Sent(SendMessageResponse),
    Task(Task),
    Tasks(ListTasksResponse),
    Webhook(TaskPushNotificationConfig),
    Webhooks(ListPushConfigsResponse),
    Card(AgentCard),
    Empty(Metadata),
}

/// `after` is the request's `Last-Event-ID`.
pub(crate) async fn dispatch(
    card: &AgentCard,
    handler: &impl Handler,
    Call {
        method,
        params: raw,
    }: Call,
    after: Option<String>,
) -> Result<Outcome, Error> {
    check_capability(card, method)?;
    let answer = match method {
        Method::SendMessage => Answer::Sent(handler.send_message(message(card, raw)?).await?),
        Method::SendStreamingMessage => {
            return handler
                .send_streaming_message(message(card, raw)?, after)
                .await
                .map(Outcome::Stream);
        }
        Method::SubscribeToTask => {
            return handler
                .subscribe_to_task(params(raw)?, after)
                .await
                .map(Outcome::Stream);
        }
        Method::GetTask => Answer::Task(handler.get_task(params(raw)?).await?),
        Method::CancelTask => Answer::Task(handler.cancel_task(params(raw)?).await?),
        Method::ListTasks => {
            let request: ListTasksRequest = params(raw)?;
            request.checked_page_size()?;
            Answer::Tasks(handler.list_tasks(request).await?)
        }
        Method::GetExtendedAgentCard => Answer::Card(handler.get_extended_agent_card().await?),
        _ => tend_webhooks(handler, method, raw).await?,
    };
    Ok(Outcome::One(answer.into()))
}

async fn tend_webhooks(
    handler: &impl Handler,
    method: Method,
    raw: Bytes,
) -> Result<Answer, Error> {
    Ok(match method {
        Method::CreateTaskPushNotificationConfig => {
            let config: TaskPushNotificationConfig = params(raw)?;
            let task = config
                .task_id
                .clone()
                .ok_or_else(|| Error::invalid_field("taskId", "is required"))?;
            Answer::Webhook(handler.create_push_config(&task, config).await?)
        }
        Method::GetTaskPushNotificationConfig => {
            let a2a_types::PushConfigRequest { task_id, id } = params(raw)?;
            let found = handler
                .push_configs(&task_id)
                .await?
                .into_iter()
                .find(|config| id.is_empty() || config.id.as_ref() == Some(&id));
            let missing = || {
                Error::new(
                    ErrorKind::TaskNotFound,
                    format!("the task has no webhook `{id:.100}`"),
                )
            };
            Answer::Webhook(found.ok_or_else(missing)?)
        }
        Method::ListTaskPushNotificationConfigs => {
            let ListPushConfigsRequest {
                task_id,
                page_size,
                page_token,
            } = params(raw)?;
            let mut configs = handler.push_configs(&task_id).await?;
            configs.retain(|config| config.id.as_ref() > Some(&page_token));
            configs.sort_by(|one, other| one.id.cmp(&other.id));
            let is_cut = (1..configs.len()).contains(&(page_size as usize));
            configs.truncate(if is_cut {
                page_size as usize
            } else {
                usize::MAX
            });
            let next_page_token = configs
                .last()
                .filter(|_| is_cut)
                .and_then(|last| last.id.clone())
                .unwrap_or_default();
            Answer::Webhooks(ListPushConfigsResponse {
                configs,
                next_page_token,
            })
        }
        _ => handler
            .delete_push_config(params(raw)?)
            .await
            .map(|()| Answer::Empty(Metadata::new()))?,
    })
}

pub(crate) fn no_push() -> Error {
    Error::new(
        ErrorKind::PushNotificationNotSupported,
        "this agent sends no push notifications; stream or poll",
    )
}

/// Section 3.3.4.
fn check_capability(card: &AgentCard, method: Method) -> Result<(), Error> {
    let (offered, unsupported) = (&card.capabilities, |why| {
        Err(Error::new(ErrorKind::UnsupportedOperation, why))
    });
    match method {
        Method::GetExtendedAgentCard if !offered.extended_agent_card => {
            unsupported("this agent has no extended card")
        }
        _ if method.streams() && !offered.streaming => {
            unsupported("this agent does not stream; poll with GetTask")
        }
        _ if !offered.push_notifications && method.name().contains("PushNotification") => {
            Err(no_push())
        }
        _ => Ok(()),
    }
}

fn params<T: DeserializeOwned>(raw: Bytes) -> Result<T, Error> {
    if !raw.starts_with(b"{") {
        return Err(Error::invalid_field("params", "must be an object"));
    }
    // Tracking the path costs time, so it is done only to explain a failure.
    serde_json::from_slice(&raw).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&raw)).map_err(
            |error| {
                let path = if error.path().iter().len() == 0 {
                    "params".to_owned()
                } else {
                    error.path().to_string()
                };
                let full = error.inner().to_string();
                let cause = full
                    .rsplit_once(" at line ")
                    .map_or(&*full, |(cause, _)| cause);
                let cause = cause.replace(
                    "recursion limit exceeded",
                    "the JSON nests too deeply; flatten it",
                );
                Error::invalid_field(&format!("{path:.120}"), format_args!("{cause:.300}"))
            },
        )
    })
}

fn message(card: &AgentCard, raw: Bytes) -> Result<SendMessageRequest, Error> {
    let request: SendMessageRequest = params(raw)?;
    request.message.validate()?;
    if request
        .configuration
        .task_push_notification_config
        .is_some()
        && !card.capabilities.push_notifications
    {
        return Err(no_push());
    }
    let mut types = request
        .message
        .parts
        .iter()
        .filter_map(|part| part.media_type.as_deref());
    match types.find(|media_type| !card.takes(media_type)) {
        None => Ok(request),
        Some(other) => {
            let why = format!(
                "this agent takes no `{other:.100}`; it takes {}",
                card.default_input_modes.join(", ")
            );
            Err(Error::new(ErrorKind::ContentTypeNotSupported, why))
        }
    }
}
