//! `SendStreamingMessage` and `SubscribeToTask`.

use crate::fixtures::{NEEDS_A_RUNNING_TASK, new_id};
use crate::probe::{Outcome, Probe, Stop, Stream, ensure, given};
use crate::reply::{TASK_NOT_FOUND, UNSUPPORTED, has_ended, is_interrupted, status_holder};
use a2a_types::Method;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

checks! {
    "stream.undeclared" Must "3.3.4" "Without `streaming` on the card, a stream is UnsupportedOperation", ALL => undeclared;
    "stream.first" Must "3.1.2" "A stream begins with a task or a message", ALL => first;
    "stream.sse" Must "9.1, 11.1" "A stream is text/event-stream", JSON => sse;
    "stream.closes" Must "3.1.2" "A stream runs to its task's end, and then closes", ALL => closes;
    "subscribe.first" Must "3.1.6" "A subscription begins with the task", ALL => subscribe_first;
    "subscribe.same-events" Must "3.5.2" "Two subscribers get the same events, in the same order", ALL => same_events;
    "subscribe.closes" Must "3.1.6" "A subscription closes when its task ends", ALL => subscribe_closes;
    "subscribe.ended" Must "3.1.6" "Subscribing to a task that has ended is UnsupportedOperation", ALL => subscribe_ended;
    "subscribe.unknown" Must "3.1.6" "Subscribing to an unknown task is TaskNotFound", ALL => subscribe_unknown;
}

/// How long a stream has to close after its last event.
const CLOSING: Duration = Duration::from_secs(5);
const MAX_EVENTS: usize = 10_000;

fn declared(probe: &Probe<'_>) -> Outcome {
    given(
        probe.card.capabilities.streaming,
        "the card does not declare streaming",
    )
}

fn is_last(event: &Value) -> bool {
    event.get("message").is_some() || has_ended(status_holder(event))
}

/// A stream of a new message, and its first event.
async fn begin(probe: &mut Probe<'_>) -> Result<(Stream, Value), Stop> {
    declared(probe)?;
    probe
        .sent(0)
        .await
        .map_err(Stop::in_set_up)?
        .needed("the message was refused")?;
    let mut stream = probe
        .open(Method::SendStreamingMessage, probe.message())
        .await?;
    let first = probe
        .next(&mut stream)
        .await?
        .ok_or_else(|| Stop::Failed("the stream had no event".into()))?;
    Ok((stream, first.ok()?.clone()))
}

/// Adds events until one `is_enough`, or the stream closes.
async fn read_on(
    probe: &mut Probe<'_>,
    stream: &mut Stream,
    events: &mut Vec<Value>,
    is_enough: fn(&Value) -> bool,
) -> Outcome {
    let began = Instant::now();
    while !events.last().is_some_and(is_enough)
        && let Some(event) = probe.next(stream).await?
    {
        events.push(event.needed("the stream broke off")?.clone());
        if began.elapsed() > probe.options.timeout || events.len() > MAX_EVENTS {
            return Err(probe.too_slow());
        }
    }
    Ok(())
}

/// After the last event, HTTP+JSON may give the task once more (section 11.7).
async fn has_closed(probe: &mut Probe<'_>, stream: &mut Stream, events: &[Value]) -> Outcome {
    ensure(events.last().is_some_and(is_last), || {
        "it closed before the task had ended".into()
    })?;
    for _ in 0..2 {
        match probe.next_within(stream, CLOSING).await.transpose()? {
            None => {
                return Err(Stop::Failed(format!(
                    "it was still open {CLOSING:?} after its last event"
                )));
            }
            Some(None) => return Ok(()),
            Some(Some(event))
                if event
                    .result()
                    .is_some_and(|event| event.get("task").is_some()) => {}
            Some(Some(_)) => break,
        }
    }
    Err(Stop::Failed("it went on after its last event".into()))
}

async fn undeclared(probe: &mut Probe<'_>) -> Outcome {
    given(
        !probe.card.capabilities.streaming,
        "the card declares streaming",
    )?;
    probe
        .expect(UNSUPPORTED, Method::SendStreamingMessage, probe.message())
        .await
}

async fn first(probe: &mut Probe<'_>) -> Outcome {
    let (_, first) = begin(probe).await?;
    ensure(
        first["task"].is_object() || first["message"].is_object(),
        || "it began with something else".into(),
    )
}

async fn sse(probe: &mut Probe<'_>) -> Outcome {
    declared(probe)?;
    let opened = probe
        .heard
        .iter()
        .find(|(method, said)| *method == Method::SendStreamingMessage && !said.is_error());
    let (_, said) = opened
        .cloned()
        .ok_or_else(|| Stop::Untested("no stream was opened".into()))?;
    probe.cite(said.exchange);
    ensure(said.is_event, || {
        format!("it was `{}`", said.content_type())
    })
}

async fn closes(probe: &mut Probe<'_>) -> Outcome {
    let (mut stream, first) = begin(probe).await.map_err(Stop::in_set_up)?;
    let mut events = vec![first];
    read_on(probe, &mut stream, &mut events, |event| {
        is_last(event) || is_interrupted(status_holder(event))
    })
    .await?;
    given(
        !events.last().map(status_holder).is_some_and(is_interrupted),
        "the task waits for input, and did not end",
    )?;
    has_closed(probe, &mut stream, &events).await
}

async fn subscribe(probe: &mut Probe<'_>, task: &Value) -> Result<(Stream, Value), Stop> {
    let mut stream = probe
        .open(Method::SubscribeToTask, json!({"id": task["id"]}))
        .await?;
    let first = probe
        .next(&mut stream)
        .await?
        .ok_or_else(|| Stop::Failed("the stream had no event".into()))?;
    Ok((stream, probe.unless_ended(task, &first).await?))
}

/// Subscribes to a new task, so many times, and cancels it. Gives each stream with its events, up to the task's end.
async fn watch_to_the_end(
    probe: &mut Probe<'_>,
    count: usize,
) -> Result<Vec<(Stream, Vec<Value>)>, Stop> {
    declared(probe)?;
    let (task, mut streams) = (probe.running_task().await?, Vec::new());
    for _ in 0..count {
        let (stream, first) = subscribe(probe, &task).await.map_err(Stop::in_set_up)?;
        given(!is_last(&first), NEEDS_A_RUNNING_TASK)?;
        streams.push((stream, vec![first]));
    }
    // If it refuses, the task may still end by itself.
    probe
        .call(Method::CancelTask, json!({"id": task["id"]}))
        .await
        .map_err(Stop::in_set_up)?;
    for (stream, events) in &mut streams {
        probe.cite(stream.head.exchange);
        read_on(probe, stream, events, is_last).await?;
    }
    Ok(streams)
}

async fn subscribe_first(probe: &mut Probe<'_>) -> Outcome {
    declared(probe)?;
    let task = probe.running_task().await?;
    ensure(
        subscribe(probe, &task).await?.1["task"]["id"] == task["id"],
        || "it began with something else".into(),
    )
}

async fn same_events(probe: &mut Probe<'_>) -> Outcome {
    let streams = watch_to_the_end(probe, 2).await.map_err(Stop::in_set_up)?;
    let (earlier, later) = (&streams[0].1[1..], &streams[1].1[1..]);
    given(
        !earlier.is_empty() || !later.is_empty(),
        "neither got an event after the first",
    )?;
    // The earlier subscriber may have seen more, before the later one came.
    ensure(!later.is_empty() && earlier.ends_with(later), || {
        format!(
            "they got {} and {} updates, which differ",
            earlier.len(),
            later.len()
        )
    })
}

async fn subscribe_closes(probe: &mut Probe<'_>) -> Outcome {
    let (mut stream, events) = watch_to_the_end(probe, 1).await?.remove(0);
    given(
        !events.last().map(status_holder).is_some_and(is_interrupted),
        "it closed while the task waited for input",
    )?;
    has_closed(probe, &mut stream, &events).await
}

async fn subscribe_ended(probe: &mut Probe<'_>) -> Outcome {
    declared(probe)?;
    let task = probe.ended_task().await?;
    probe
        .expect(
            UNSUPPORTED,
            Method::SubscribeToTask,
            json!({"id": task["id"]}),
        )
        .await
}

async fn subscribe_unknown(probe: &mut Probe<'_>) -> Outcome {
    declared(probe)?;
    probe
        .expect(
            TASK_NOT_FOUND,
            Method::SubscribeToTask,
            json!({"id": new_id()}),
        )
        .await
}
