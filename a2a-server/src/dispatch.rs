//! Checks a call against the card, parses its parameters, and passes it to the handler.

use crate::incoming::Call;
use crate::{Events, Handler};
use a2a_types::{
    Error, ErrorKind, ListPushConfigsRequest, ListPushConfigsResponse, ListTasksRequest,
    ListTasksResponse, Metadata, Method, PushConfigRequest, SendMessageRequest,
    SendMessageResponse, Task, TaskPushNotificationConfig,
};
use agent_card::AgentCard;
use axum::body::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a handler returned, for a binding to encode.
pub(crate) enum Output {
    Unary(Box<UnaryResult>),
    Stream(Events),
}

/// The result of a method that does not stream. It serializes as the value inside.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum UnaryResult {
    Sent(SendMessageResponse),
    Task(Task),
    Tasks(ListTasksResponse),
    PushConfig(TaskPushNotificationConfig),
    PushConfigs(ListPushConfigsResponse),
    Card(AgentCard),
    /// Always `{}`.
    Empty(Metadata),
}

pub(crate) async fn dispatch(
    card: &AgentCard,
    handler: &impl Handler,
    call: Call,
    last_event_id: Option<String>,
) -> Result<Output, Error> {
    let Call { method, params } = call;
    check_capability(card, method)?;
    let result = match method {
        Method::SendMessage => {
            let request = parse_send_request(card, params)?;
            UnaryResult::Sent(handler.send_message(request).await?)
        }
        Method::SendStreamingMessage => {
            let request = parse_send_request(card, params)?;
            let events = handler
                .send_streaming_message(request, last_event_id)
                .await?;
            return Ok(Output::Stream(events));
        }
        Method::SubscribeToTask => {
            let events = handler
                .subscribe_to_task(parse(params)?, last_event_id)
                .await?;
            return Ok(Output::Stream(events));
        }
        Method::GetTask => UnaryResult::Task(handler.get_task(parse(params)?).await?),
        Method::CancelTask => UnaryResult::Task(handler.cancel_task(parse(params)?).await?),
        Method::ListTasks => {
            let request: ListTasksRequest = parse(params)?;
            request.checked_page_size()?;
            UnaryResult::Tasks(handler.list_tasks(request).await?)
        }
        Method::CreateTaskPushNotificationConfig => {
            UnaryResult::PushConfig(create_push_config(handler, parse(params)?).await?)
        }
        Method::GetTaskPushNotificationConfig => {
            UnaryResult::PushConfig(get_push_config(handler, parse(params)?).await?)
        }
        Method::ListTaskPushNotificationConfigs => {
            UnaryResult::PushConfigs(list_push_configs(handler, parse(params)?).await?)
        }
        Method::DeleteTaskPushNotificationConfig => {
            handler.delete_push_config(parse(params)?).await?;
            UnaryResult::Empty(Metadata::new())
        }
        Method::GetExtendedAgentCard => UnaryResult::Card(handler.get_extended_agent_card().await?),
        // `Method` is non-exhaustive. Every method that it has is listed above.
        _ => {
            let why = format!("there is no method `{method}`");
            return Err(Error::new(ErrorKind::MethodNotFound, why));
        }
    };
    Ok(Output::Unary(Box::new(result)))
}

async fn create_push_config(
    handler: &impl Handler,
    config: TaskPushNotificationConfig,
) -> Result<TaskPushNotificationConfig, Error> {
    let Some(task_id) = config.task_id.clone() else {
        return Err(Error::invalid_field("taskId", "is required"));
    };
    handler.create_push_config(&task_id, config).await
}

/// A request with no id gets the task's first webhook.
async fn get_push_config(
    handler: &impl Handler,
    request: PushConfigRequest,
) -> Result<TaskPushNotificationConfig, Error> {
    let PushConfigRequest { task_id, id } = request;
    let configs = handler.push_configs(&task_id).await?;
    let found = configs
        .into_iter()
        .find(|config| id.is_empty() || config.id.as_ref() == Some(&id));
    found.ok_or_else(|| {
        let why = format!("the task has no webhook `{id:.100}`");
        Error::new(ErrorKind::TaskNotFound, why)
    })
}

/// Pages are in the order of the ids, and a page token is the last id of the page before. A page
/// size of 0 means no limit.
async fn list_push_configs(
    handler: &impl Handler,
    request: ListPushConfigsRequest,
) -> Result<ListPushConfigsResponse, Error> {
    let mut configs = handler.push_configs(&request.task_id).await?;
    configs.retain(|config| {
        config
            .id
            .as_ref()
            .is_some_and(|id| *id > request.page_token)
    });
    configs.sort_by(|a, b| a.id.cmp(&b.id));

    let page_size = request.page_size as usize;
    let mut next_page_token = String::new();
    if page_size > 0 && configs.len() > page_size {
        configs.truncate(page_size);
        next_page_token = configs[page_size - 1].id.clone().unwrap_or_default();
    }
    Ok(ListPushConfigsResponse {
        configs,
        next_page_token,
    })
}

pub(crate) fn push_not_supported() -> Error {
    Error::new(
        ErrorKind::PushNotificationNotSupported,
        "this agent sends no push notifications; stream or poll",
    )
}

/// Fails if the method needs a capability that the card does not declare (section 3.3.4).
fn check_capability(card: &AgentCard, method: Method) -> Result<(), Error> {
    let capabilities = &card.capabilities;
    if method == Method::GetExtendedAgentCard && !capabilities.extended_agent_card {
        let why = "this agent has no extended card";
        return Err(Error::new(ErrorKind::UnsupportedOperation, why));
    }
    if method.streams() && !capabilities.streaming {
        let why = "this agent does not stream; poll with GetTask";
        return Err(Error::new(ErrorKind::UnsupportedOperation, why));
    }
    if is_about_push_configs(method) && !capabilities.push_notifications {
        return Err(push_not_supported());
    }
    Ok(())
}

fn is_about_push_configs(method: Method) -> bool {
    matches!(
        method,
        Method::CreateTaskPushNotificationConfig
            | Method::GetTaskPushNotificationConfig
            | Method::ListTaskPushNotificationConfigs
            | Method::DeleteTaskPushNotificationConfig
    )
}

/// Parses a call's parameters. An error names the field that is wrong.
fn parse<T: DeserializeOwned>(params: Bytes) -> Result<T, Error> {
    if !params.starts_with(b"{") {
        return Err(Error::invalid_field("params", "must be an object"));
    }
    if let Ok(parsed) = serde_json::from_slice(&params) {
        return Ok(parsed);
    }
    // Tracking the path to a field costs time, so it is done only to explain a failure.
    let mut deserializer = serde_json::Deserializer::from_slice(&params);
    serde_path_to_error::deserialize(&mut deserializer).map_err(field_error)
}

fn field_error(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let is_at_root = error.path().iter().len() == 0;
    let field = if is_at_root {
        "params".to_owned()
    } else {
        error.path().to_string()
    };
    // The line and column would count from the start of the parameters, not of the request.
    let message = error.inner().to_string();
    let without_position = match message.rsplit_once(" at line ") {
        Some((cause, _)) => cause,
        None => &message,
    };
    let cause = without_position.replace(
        "recursion limit exceeded",
        "the JSON nests too deeply; flatten it",
    );
    Error::invalid_field(&format!("{field:.120}"), format_args!("{cause:.300}"))
}

/// Parses the parameters of a send, and checks the message and its webhook against the card.
fn parse_send_request(card: &AgentCard, params: Bytes) -> Result<SendMessageRequest, Error> {
    let request: SendMessageRequest = parse(params)?;
    request.message.validate()?;
    let has_webhook = request
        .configuration
        .task_push_notification_config
        .is_some();
    if has_webhook && !card.capabilities.push_notifications {
        return Err(push_not_supported());
    }
    for part in &request.message.parts {
        if let Some(media_type) = part.media_type.as_deref()
            && !card.takes(media_type)
        {
            let accepted = card.default_input_modes.join(", ");
            let why = format!("this agent takes no `{media_type:.100}`; it takes {accepted}");
            return Err(Error::new(ErrorKind::ContentTypeNotSupported, why));
        }
    }
    Ok(request)
}
