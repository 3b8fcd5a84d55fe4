//! Checks of `SendStreamingMessage` and `SubscribeToTask`.

use crate::fixtures::{NEEDS_A_RUNNING_TASK, new_id};
use crate::json::{has_ended, is_interrupted, task_or_update};
use crate::outcome::{CheckError, CheckResult, assume, ensure};
use crate::probe::{Probe, ReplyStream, StreamRead};
use crate::reply::AgentReply;
use crate::spec_errors::{TASK_NOT_FOUND, UNSUPPORTED_OPERATION};
use a2a_types::Method;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

checks! {
    "stream.undeclared" Must "3.3.4" on ALL => stream_undeclared,
        "Without `streaming` on the card, a stream is UnsupportedOperation";
    "stream.first" Must "3.1.2" on ALL => stream_first,
        "A stream begins with a task or a message";
    "stream.sse" Must "9.1, 11.1" on JSONRPC_AND_REST => stream_sse,
        "A stream is text/event-stream";
    "stream.closes" Must "3.1.2" on ALL => stream_closes,
        "A stream runs to its task's end, and then closes";
    "subscribe.first" Must "3.1.6" on ALL => subscribe_first,
        "A subscription begins with the task";
    "subscribe.same-events" Must "3.5.2" on ALL => subscribe_same_events,
        "Two subscribers get the same events, in the same order";
    "subscribe.closes" Must "3.1.6" on ALL => subscribe_closes,
        "A subscription closes when its task ends";
    "subscribe.ended" Must "3.1.6" on ALL => subscribe_ended,
        "Subscribing to a task that has ended is UnsupportedOperation";
    "subscribe.unknown" Must "3.1.6" on ALL => subscribe_unknown,
        "Subscribing to an unknown task is TaskNotFound";
}

/// How long a stream has to close after its last event.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// The checker gives up on a stream that has more events than this.
const MAX_EVENTS: usize = 10_000;

/// A stream, with the events that have been read from it so far. There is always at least one.
struct WatchedStream {
    stream: ReplyStream,
    events: Vec<Value>,
}

impl WatchedStream {
    fn new(stream: ReplyStream, first_event: Value) -> Self {
        Self {
            stream,
            events: vec![first_event],
        }
    }

    fn first_event(&self) -> &Value {
        &self.events[0]
    }

    /// The events after the first.
    fn updates(&self) -> &[Value] {
        &self.events[1..]
    }

    fn last_event_is(&self, predicate: fn(&Value) -> bool) -> bool {
        self.events.last().is_some_and(predicate)
    }

    /// Reads until an event satisfies `should_stop`, or the stream closes.
    async fn read_until(
        &mut self,
        probe: &mut Probe<'_>,
        should_stop: fn(&Value) -> bool,
    ) -> CheckResult {
        let started = Instant::now();
        while !self.last_event_is(should_stop)
            && let Some(event) = probe.next_event(&mut self.stream).await?
        {
            let event = event.assume_result("the stream broke off")?;
            self.events.push(event.clone());
            if started.elapsed() > probe.options.timeout || self.events.len() > MAX_EVENTS {
                return Err(probe.timeout_error());
            }
        }
        Ok(())
    }

    /// Fails the check unless the last event that was read is final, and the stream then closes.
    async fn ensure_closes(&mut self, probe: &mut Probe<'_>) -> CheckResult {
        ensure(self.last_event_is(is_final), || {
            "it closed before the task had ended".into()
        })?;
        let mut next = probe.read_within(&mut self.stream, CLOSE_TIMEOUT).await?;
        // After the final event, HTTP+JSON may give the task once more (section 11.7).
        if matches!(&next, StreamRead::Event(event) if holds_a_task(event)) {
            next = probe.read_within(&mut self.stream, CLOSE_TIMEOUT).await?;
        }
        match next {
            StreamRead::Closed => Ok(()),
            StreamRead::Event(_) => {
                Err(CheckError::Failed("it went on after its last event".into()))
            }
            StreamRead::TimedOut => Err(CheckError::Failed(format!(
                "it was still open {CLOSE_TIMEOUT:?} after its last event"
            ))),
        }
    }
}

/// Whether a stream should close after this event: it is a message, or the task has ended.
fn is_final(event: &Value) -> bool {
    event.get("message").is_some() || has_ended(task_or_update(event))
}

/// Whether this event says that the task waits for input or for authentication.
fn is_interruption(event: &Value) -> bool {
    is_interrupted(task_or_update(event))
}

fn holds_a_task(event: &AgentReply) -> bool {
    event
        .result()
        .is_some_and(|result| result.get("task").is_some())
}

fn assume_streaming_declared(probe: &Probe<'_>) -> CheckResult {
    assume(
        probe.card.capabilities.streaming,
        "the card does not declare streaming",
    )
}

async fn read_first_event(
    probe: &mut Probe<'_>,
    stream: &mut ReplyStream,
) -> CheckResult<AgentReply> {
    let first = probe.next_event(stream).await?;
    first.ok_or_else(|| CheckError::Failed("the stream had no event".into()))
}

/// Sends a new message as a stream, and reads the first event.
async fn send_streaming(probe: &mut Probe<'_>) -> CheckResult<WatchedStream> {
    assume_streaming_declared(probe)?;
    let baseline = probe
        .first_send()
        .await
        .map_err(CheckError::into_untested)?;
    baseline.assume_result("the message was refused")?;

    let params = probe.send_params();
    let mut stream = probe
        .open_stream(Method::SendStreamingMessage, params)
        .await?;
    let first = read_first_event(probe, &mut stream).await?;
    Ok(WatchedStream::new(stream, first.ensure_result()?.clone()))
}

/// Subscribes to a running task, and reads the first event.
async fn subscribe(probe: &mut Probe<'_>, task: &Value) -> CheckResult<WatchedStream> {
    let params = json!({"id": task["id"]});
    let mut stream = probe.open_stream(Method::SubscribeToTask, params).await?;
    let first = read_first_event(probe, &mut stream).await?;
    let first = probe.ensure_result_while_running(task, &first).await?;
    Ok(WatchedStream::new(stream, first))
}

/// Starts a task, subscribes to it `count` times, and cancels it. Gives the subscriptions in the
/// order in which they were made, each read up to the task's end.
async fn subscribe_and_cancel(
    probe: &mut Probe<'_>,
    count: usize,
) -> CheckResult<Vec<WatchedStream>> {
    assume_streaming_declared(probe)?;
    let task = probe.start_running_task().await?;
    let mut subscriptions = Vec::new();
    for _ in 0..count {
        let subscription = subscribe(probe, &task)
            .await
            .map_err(CheckError::into_untested)?;
        assume(!is_final(subscription.first_event()), NEEDS_A_RUNNING_TASK)?;
        subscriptions.push(subscription);
    }
    // The reply is not judged: if the agent refuses to cancel, the task may still end by itself.
    probe
        .call(Method::CancelTask, json!({"id": task["id"]}))
        .await
        .map_err(CheckError::into_untested)?;
    for subscription in &mut subscriptions {
        probe.cite(subscription.stream.head.exchange_index);
        subscription.read_until(probe, is_final).await?;
    }
    Ok(subscriptions)
}

async fn stream_undeclared(probe: &mut Probe<'_>) -> CheckResult {
    assume(
        !probe.card.capabilities.streaming,
        "the card declares streaming",
    )?;
    let params = probe.send_params();
    probe
        .call_expecting(UNSUPPORTED_OPERATION, Method::SendStreamingMessage, params)
        .await
}

async fn stream_first(probe: &mut Probe<'_>) -> CheckResult {
    let watched = send_streaming(probe).await?;
    let first = watched.first_event();
    let is_task_or_message = first["task"].is_object() || first["message"].is_object();
    ensure(is_task_or_message, || "it began with something else".into())
}

/// Judges the stream that `stream.first` opened.
async fn stream_sse(probe: &mut Probe<'_>) -> CheckResult {
    assume_streaming_declared(probe)?;
    let reply = probe
        .replies
        .iter()
        .find(|reply| reply.method == Method::SendStreamingMessage && !reply.is_error())
        .cloned()
        .ok_or_else(|| CheckError::Untested("no stream was opened".into()))?;
    probe.cite(reply.exchange_index);
    ensure(reply.is_event, || {
        format!("it was `{}`", reply.content_type())
    })
}

async fn stream_closes(probe: &mut Probe<'_>) -> CheckResult {
    let mut watched = send_streaming(probe)
        .await
        .map_err(CheckError::into_untested)?;
    watched
        .read_until(probe, |event| is_final(event) || is_interruption(event))
        .await?;
    assume(
        !watched.last_event_is(is_interruption),
        "the task waits for input, and did not end",
    )?;
    watched.ensure_closes(probe).await
}

async fn subscribe_first(probe: &mut Probe<'_>) -> CheckResult {
    assume_streaming_declared(probe)?;
    let task = probe.start_running_task().await?;
    let subscription = subscribe(probe, &task).await?;
    let is_the_task = subscription.first_event()["task"]["id"] == task["id"];
    ensure(is_the_task, || "it began with something else".into())
}

async fn subscribe_same_events(probe: &mut Probe<'_>) -> CheckResult {
    let subscriptions = subscribe_and_cancel(probe, 2)
        .await
        .map_err(CheckError::into_untested)?;
    let earlier = subscriptions[0].updates();
    let later = subscriptions[1].updates();
    assume(
        !earlier.is_empty() || !later.is_empty(),
        "neither got an event after the first",
    )?;
    // The earlier subscriber may also have got updates from before the later one subscribed.
    ensure(!later.is_empty() && earlier.ends_with(later), || {
        format!(
            "they got {} and {} updates, which differ",
            earlier.len(),
            later.len()
        )
    })
}

async fn subscribe_closes(probe: &mut Probe<'_>) -> CheckResult {
    let mut subscription = subscribe_and_cancel(probe, 1).await?.remove(0);
    assume(
        !subscription.last_event_is(is_interruption),
        "it closed while the task waited for input",
    )?;
    subscription.ensure_closes(probe).await
}

async fn subscribe_ended(probe: &mut Probe<'_>) -> CheckResult {
    assume_streaming_declared(probe)?;
    let task = probe.ended_task().await?;
    let params = json!({"id": task["id"]});
    probe
        .call_expecting(UNSUPPORTED_OPERATION, Method::SubscribeToTask, params)
        .await
}

async fn subscribe_unknown(probe: &mut Probe<'_>) -> CheckResult {
    assume_streaming_declared(probe)?;
    let params = json!({"id": new_id()});
    probe
        .call_expecting(TASK_NOT_FOUND, Method::SubscribeToTask, params)
        .await
}
