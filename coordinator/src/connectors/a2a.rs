//! Sends an attempt to an A2A agent, follows it, and cancels it.

use super::{Witness, seek};
use crate::base::to_json;
use crate::machine::{Answer, Finish, Observation, Outgoing};
use crate::registry::{Pin, bearer_from};
use a2a_client::{CallError, Client, Delivery, Events, HeaderName, HeaderValue, Http};
use a2a_types::{
    COORDINATION_URI, CancelTaskRequest, Content, ContextId, EXTENSIONS_HEADER, ErrorKind, GetTaskRequest,
    MAX_BODY_BYTES, Message, Part, SendMessageRequest, SendMessageResponse, StreamResponse, Task, TaskId, TaskState,
};
use futures::StreamExt;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// A stream this quiet may be on a replica that will never hear of the task, so the task is read as well.
const SILENCE: Duration = Duration::from_secs(5);
/// For reads and cancels only, which are simply made again. A send is never cut short.
const REPEATABLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a stream that stays open after its final event is read for a repeat of it.
const LINGER: Duration = Duration::from_millis(200);
/// One bad reply may be a proxy's error page, which is no reason to give up on the work.
const MAX_BAD_POLLS: usize = 3;
const MAX_ARTIFACTS: usize = 10_000;

pub(crate) enum Errand {
    Send(Box<Outgoing>),
    /// `None` if the attempt went out with no context to look for it by.
    Seek(Option<ContextId>),
    Follow(TaskId),
    Stop(TaskId),
}

/// Runs until the work has been seen to end, or can no longer be seen. Dropping it is how it is called off.
pub(crate) async fn run(http: &Http, pin: &Pin, errand: Errand, witness: &impl Witness) {
    let client = Client::new(http, pin.endpoint.clone()).map_err(|error| error.to_string()).and_then(|client| {
        let bearer = pin.bearer_env.as_deref().map(bearer_from).transpose()?;
        Ok(bearer.into_iter().fold(client.with_tenant(pin.tenant.clone()), Client::with_bearer))
    });
    let last = match (client, errand) {
        (Err(why), Errand::Send(_)) => vec![Observation::Refused(why)],
        (Err(why), _) => return tracing::warn!("a child at {} cannot be followed: {why}", pin.endpoint),
        (Ok(client), Errand::Send(outgoing)) => send(client, pin, *outgoing, witness).await,
        // The rarer paths are boxed, here and below, to keep small the future that every child has.
        (Ok(client), Errand::Seek(context)) => vec![Box::pin(Line { client, witness }.seek(context)).await],
        (Ok(client), Errand::Follow(id)) => vec![Box::pin(Line { client, witness }.poll(&id)).await],
        (Ok(client), Errand::Stop(id)) => vec![Box::pin(Line { client, witness }.stop(&id)).await],
    };
    witness.report(last).await;
}

async fn send(mut client: Client, pin: &Pin, outgoing: Outgoing, witness: &impl Witness) -> Vec<Observation> {
    let Outgoing { mut message, skill, traceparent, tracestate } = outgoing;
    let activation = pin.coordinates.then(|| COORDINATION_URI.to_owned());
    message.extensions.extend(activation.clone());
    for (name, value) in
        [("traceparent", Some(traceparent)), ("tracestate", tracestate), (EXTENSIONS_HEADER, activation)]
    {
        if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
            client = client.with_header(HeaderName::from_static(name), value);
        }
    }
    if pin.takes_only_text(skill.as_deref()) {
        for part in &mut message.parts {
            if let Content::Data(data) = &part.content {
                *part = Part { metadata: std::mem::take(&mut part.metadata), ..Part::text(data.to_string()) };
            }
        }
    }
    let mut request = SendMessageRequest::from(message);
    request.configuration.history_length = Some(0);
    // The remote id is wanted early, to cancel and to recover.
    request.configuration.return_immediately = !pin.streaming;

    let line = Line { client, witness };
    let context = request.message.context_id.clone();
    let sent = if pin.streaming {
        let opened = line.client.send_streaming_message(&request).await;
        drop(request);
        Box::pin(async { line.listen(opened?).await }).await
    } else {
        let reply = line.client.send_message(&request).await;
        drop(request);
        async { Ok(vec![line.take_reply(reply?).await]) }.await
    };
    match (sent, context) {
        (Ok(seen), _) => seen,
        (Err(error), Some(context)) if error.delivery() == Delivery::Threw => {
            vec![Box::pin(line.seek_after_throw(&context, error.to_string())).await]
        }
        (Err(error), Some(_)) if refuses_context(&error) => vec![Observation::ContextRefused(error.to_string())],
        (Err(error), _) => vec![failed_send(&error)],
    }
}

/// The specification gives this refusal no code of its own, so it is known by what it speaks of.
fn refuses_context(error: &CallError) -> bool {
    let CallError::Protocol(refusal) = error else { return false };
    let said = format!("{} {}", refusal.message, to_json(&refusal.details)).to_lowercase();
    error.delivery() == Delivery::Refused && said.contains("context")
}

/// An open line to one agent. Each method reports what it sees on the way, and returns what it saw last.
struct Line<'a, W> {
    client: Client,
    witness: &'a W,
}

impl<W: Witness> Line<'_, W> {
    async fn take_reply(&self, reply: SendMessageResponse) -> Observation {
        match reply {
            SendMessageResponse::Message(message) => direct(message),
            SendMessageResponse::Task(task) if task.status.state.is_terminal() => finished(task),
            SendMessageResponse::Task(task) => {
                self.witness
                    .report([Observation::Acknowledged(task.id.clone())].into_iter().chain(question(&task)).collect())
                    .await;
                Box::pin(self.poll(&task.id)).await
            }
        }
    }

    /// An error is one from before the stream's first event, and so is the send's.
    async fn listen(&self, mut events: Events) -> Result<Vec<Observation>, CallError> {
        Ok(
            match events
                .next()
                .await
                .ok_or_else(|| CallError::Cut("the stream ended before its first event".into()))??
            {
                StreamResponse::Message(message) => vec![direct(message)],
                first => self.listen_from(first, events).await,
            },
        )
    }

    /// Looks until the task is found. It is read at once, so that one which has ended is not taken for one to stop.
    async fn seek(&self, context: Option<ContextId>) -> Observation {
        let Some(context) = context else {
            return Observation::CannotSeek("the agent takes no context to look for it by".into());
        };
        let mut pause = FIRST_POLL;
        loop {
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
            match seek::look_once(&self.client, &context).await {
                Err(why) => return Observation::CannotSeek(why),
                Ok(None) => {}
                Ok(Some(id)) => {
                    let ended =
                        self.read(&id).await.and_then(Result::ok).filter(|task| task.status.state.is_terminal());
                    return ended.map_or(Observation::Acknowledged(id), finished);
                }
            }
        }
    }

    /// The agent may have made a task before it threw.
    async fn seek_after_throw(&self, context: &ContextId, thrown: String) -> Observation {
        let Ok(Some(id)) = seek::look_once(&self.client, context).await else { return Observation::Threw(thrown) };
        self.witness.report(vec![Observation::Acknowledged(id.clone())]).await;
        self.look_after_throw(&id, thrown).await
    }

    async fn listen_from(&self, mut event: StreamResponse, mut events: Events) -> Vec<Observation> {
        let id = event.task_id().cloned().unwrap_or_default();
        let mut task = Task { id: id.clone(), ..Task::default() };
        if !is_final(&event) {
            self.witness.report(vec![Observation::Acknowledged(id.clone())]).await;
        }
        let mut appended = 0;
        loop {
            if let StreamResponse::ArtifactUpdate(update) = &event {
                appended = if update.append { appended } else { 0 } + to_json(&update.artifact.parts).len();
            }
            // Some agents relay the events of their own children.
            if event.task_id() == Some(&id) {
                task.apply(event);
            }
            if appended > MAX_BODY_BYTES || task.artifacts.len() > MAX_ARTIFACTS {
                return vec![Observation::Unreadable(too_large())];
            } else if task.status.state.is_terminal() {
                return final_and_repeats(task, events).await;
            } else if let Some(asked) = question(&task) {
                self.witness.report(vec![asked]).await;
            }
            let next = tokio::select! {
                next = events.next() => next,
                last = self.look_past_silence(&id) => return vec![last],
            };
            event = match next {
                Some(Ok(event)) => event,
                Some(Err(error @ (CallError::TooLarge { .. } | CallError::TooManyValues))) => {
                    return vec![Observation::Unreadable(error.to_string())];
                }
                Some(Err(CallError::Protocol(thrown))) => {
                    return vec![self.look_after_throw(&id, thrown.to_string()).await];
                }
                // A broken stream says nothing about the work, and `GetTask` does.
                Some(Err(_)) | None => return vec![self.poll(&id).await],
            };
        }
    }

    async fn read(&self, id: &TaskId) -> Option<Result<Task, CallError>> {
        let request = GetTaskRequest { id: id.clone(), history_length: Some(0) };
        timeout(REPEATABLE_TIMEOUT, self.client.get_task(&request)).await.ok()
    }

    /// While a stream is open, only good news from `GetTask` counts: another replica may not know the task at all.
    async fn look_past_silence(&self, id: &TaskId) -> Observation {
        loop {
            sleep(SILENCE).await;
            match self.read(id).await {
                Some(Ok(task)) if task.status.state.is_terminal() => return finished(task),
                Some(Ok(task)) => self.witness.report(question(&task).into_iter().collect()).await,
                _ => {}
            }
        }
    }

    /// An error in a stream may be the stream's own, so a task that is still there is followed on.
    async fn look_after_throw(&self, id: &TaskId, thrown: String) -> Observation {
        let last = match self.read(id).await {
            Some(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {
                return Observation::Finished(None, Finish::Failed(thrown));
            }
            Some(Ok(task)) if task.status.state.is_terminal() => finished(task),
            _ => self.poll(id).await,
        };
        match last {
            Observation::Finished(remote, Finish::Failed(words)) => {
                Observation::Finished(remote, Finish::Failed(format!("{thrown}; {words}")))
            }
            other => other,
        }
    }

    async fn poll(&self, id: &TaskId) -> Observation {
        self.poll_from(id, FIRST_POLL).await
    }

    async fn poll_from(&self, id: &TaskId, mut pause: Duration) -> Observation {
        let (mut bad, mut warned) = (0, false);
        loop {
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 3 / 2);
            match self.read(id).await {
                Some(Ok(task)) if task.status.state.is_terminal() => return finished(task),
                Some(Ok(task)) => {
                    bad = 0;
                    self.witness.report(question(&task).into_iter().collect()).await;
                }
                Some(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {
                    self.witness.report(vec![Observation::Missing]).await;
                }
                Some(Err(error @ (CallError::TooLarge { .. } | CallError::TooManyValues))) => {
                    return Observation::Unreadable(error.to_string());
                }
                Some(Err(error @ CallError::Malformed(_))) if bad + 1 == MAX_BAD_POLLS => {
                    return Observation::Unreadable(error.to_string());
                }
                Some(Err(CallError::Malformed(_))) => bad += 1,
                Some(Err(error)) if !std::mem::replace(&mut warned, true) => {
                    tracing::warn!(remote = ?id.as_str(), cause = ?error.to_string(), "cannot read a child's task; trying on");
                }
                Some(Err(_)) | None => {}
            }
        }
    }

    async fn stop(&self, id: &TaskId) -> Observation {
        let answer = tokio::select! {
            answer = self.cancel(id) => answer,
            // A cancel that hangs must not hide the end of the work.
            last = self.poll_from(id, SLOWEST_POLL) => return last,
        };
        if matches!(answer, Observation::Finished(..)) {
            return answer;
        }
        self.witness.report(vec![answer]).await;
        self.poll(id).await
    }

    /// Asks until the agent answers.
    async fn cancel(&self, id: &TaskId) -> Observation {
        let (request, mut pause) = (CancelTaskRequest { id: id.clone() }, FIRST_POLL);
        loop {
            match timeout(REPEATABLE_TIMEOUT, self.client.cancel_task(&request)).await {
                Ok(Ok(task)) if task.status.state.is_terminal() => return finished(task),
                Ok(Ok(_)) => return Observation::CancelTaken,
                Ok(Err(error)) if error.kind() == Some(ErrorKind::TaskNotFound) => {}
                Ok(Err(error)) => match error.delivery() {
                    Delivery::Refused | Delivery::Threw => return Observation::CancelRefused(error.to_string()),
                    Delivery::Unreadable => return Observation::CancelTaken,
                    Delivery::NotStarted | Delivery::InDoubt => {}
                },
                Err(_) => {}
            }
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 2);
        }
    }
}

fn is_final(event: &StreamResponse) -> bool {
    event.status().is_some_and(|status| status.state.is_terminal())
}

/// Reading to the stream's end also frees its connection for the next call.
async fn final_and_repeats(mut task: Task, events: Events) -> Vec<Observation> {
    if to_json(&task.artifacts).len() > MAX_BODY_BYTES {
        return vec![Observation::Finished(Some(task.id), Finish::Unreadable(too_large()))];
    }
    let mut seen = vec![finished(task.clone())];
    let (mut rest, until) = (events.take(8), Instant::now() + LINGER);
    while let Ok(Some(Ok(event))) = timeout_at(until, rest.next()).await {
        if event.task_id() == Some(&task.id) {
            let is_repeat = is_final(&event);
            task.apply(event);
            seen.extend(is_repeat.then(|| finished(task.clone())));
        }
    }
    seen
}

fn too_large() -> String {
    let limit = MAX_BODY_BYTES >> 20;
    format!("the answer is larger than the limit of {limit} MiB or {MAX_ARTIFACTS} artifacts")
}

fn failed_send(error: &CallError) -> Observation {
    let detail = error.to_string();
    match error.delivery() {
        Delivery::NotStarted => {
            let retry_after = if let CallError::Busy { retry_after, .. } = error { *retry_after } else { None };
            Observation::NotStarted { detail, retry_after }
        }
        Delivery::Refused if matches!(error, CallError::Status { status: 404 | 405, .. }) => {
            Observation::Refused(format!("{detail}; check the endpoint that `muster agents show` gives"))
        }
        Delivery::Refused => Observation::Refused(detail),
        Delivery::Threw => Observation::Threw(detail),
        Delivery::Unreadable => Observation::Unreadable(detail),
        Delivery::InDoubt => Observation::InDoubt(detail),
    }
}

fn direct(message: Message) -> Observation {
    Observation::Finished(None, Finish::Completed(Box::new(Answer { artifacts: Vec::new(), message: message.parts })))
}

fn finished(task: Task) -> Observation {
    let finish = match task.status.state {
        TaskState::Completed => {
            let message = task.status.message.map(|message| message.parts).unwrap_or_default();
            Finish::Completed(Box::new(Answer { artifacts: task.artifacts, message }))
        }
        TaskState::Canceled => Finish::Canceled,
        _ => Finish::Failed(words(&task)),
    };
    Observation::Finished(Some(task.id), finish)
}

fn question(task: &Task) -> Option<Observation> {
    task.status.state.is_interrupted().then(|| Observation::Asked(words(task)))
}

/// What the agent said with its status.
fn words(task: &Task) -> String {
    let message = task.status.message.as_ref();
    let text = message.map(Message::text).filter(|text| !text.trim().is_empty());
    text.or_else(|| message?.data().map(to_json))
        .unwrap_or_else(|| format!("{}, with no reason given", task.status.state))
}
