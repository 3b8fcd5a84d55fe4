//! Steps with `stream: true`, as a caller sees them.

mod agents;
mod models;
mod subscribers;

use crate::support::harness::*;
use crate::support::mock::*;
use a2a_client::{Body, Client, Frame, HeaderName, Http};
use a2a_types::{Method, Part, StreamResponse, Task, TaskState};
use axum::response::Response;
use futures::stream::{self, BoxStream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::watch;

/// A plan whose result is the text of its one step, which streams and has these further keys.
fn streaming_plan(keys: &str) -> String {
    let step = format!("{{ stream: true, expect: text, {keys} }}");
    format!("steps: {{ s: {step} }}\noutput: ${{{{ steps.s.result }}}}")
}

/// The events of a mock's stream, which a test adds one at a time.
#[derive(Clone, Default)]
struct EventScript(watch::Sender<Vec<Value>>);

impl EventScript {
    fn add(&self, event: Value) {
        self.0.send_modify(|events| events.push(event));
    }

    /// Adds a chunk of the artifact of the task `t`.
    fn say(&self, text: &str) {
        self.add_part(json!({"text": text}));
    }

    fn add_part(&self, part: Value) {
        let artifact = json!({"artifactId": "a", "parts": [part]});
        self.add(json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": true}}));
    }

    /// Adds a status, such as `WORKING`, with a message if `text` is not empty.
    fn set_status(&self, state: &str, text: &str) {
        let mut status = task("t", state)["status"].take();
        if !text.is_empty() {
            let id = uuid::Uuid::new_v4();
            status["message"] =
                json!({"messageId": id, "role": "ROLE_AGENT", "parts": [{"text": text}]});
        }
        self.add(json!({"statusUpdate": {"taskId": "t", "status": status}}));
    }

    /// The task as an agent would have stored it, and how many events that covers.
    fn stored_task(&self) -> (Task, usize) {
        let mut stored: Task = serde_json::from_value(task("t", "WORKING")).unwrap();
        let events = self.0.borrow();
        for event in events.iter() {
            let event: StreamResponse = serde_json::from_value(event.clone()).unwrap();
            if event.status().is_some() {
                stored.history.extend(stored.status.message.take());
            }
            stored.apply(event);
        }
        (stored, events.len())
    }

    /// The events from the one at `first` on, as they are added. It never ends.
    fn events_from(&self, first: usize) -> BoxStream<'static, Value> {
        let events = stream::unfold((self.0.subscribe(), first), async |(mut all, next)| {
            let event = all.wait_for(|all| all.len() > next).await.ok()?[next].clone();
            Some((event, (all, next + 1)))
        });
        events.boxed()
    }

    /// Answers any call as an agent with this one task does.
    fn answer(&self, call: &Call) -> Response {
        let (mut stored, covered) = self.stored_task();
        if call.params["historyLength"] == 0 {
            stored.history.clear();
        }
        match call.method.as_str() {
            "SendStreamingMessage" | "SubscribeToTask" => {
                let snapshot = stream::iter([json!({"task": stored})]);
                sse(snapshot.chain(self.events_from(covered)).map(rpc_result))
            }
            "CancelTask" => reply(call, task("t", "CANCELED")),
            _ => reply(call, json!(stored)),
        }
    }

    fn streaming_agent(&self) -> Mock {
        let script = self.clone();
        Mock::streaming(move |call| script.answer(call))
    }

    fn polled_agent(&self) -> Mock {
        let script = self.clone();
        Mock::polled(move |call| script.answer(call))
    }
}

/// A caller that reads a stream by blocking, and assembles its events as A2A says.
struct ChatWindow {
    frames: BoxStream<'static, Frame>,
    task: Task,
    events: Vec<Value>,
    last_event_id: String,
}

impl ChatWindow {
    fn send(server: &Server) -> Self {
        Self::open(
            server,
            Method::SendStreamingMessage,
            &message("m", json!({})),
            "",
        )
    }

    /// Another caller, who subscribes to this one's task.
    fn subscribe_at(&self, server: &Server) -> Self {
        Self::open(
            server,
            Method::SubscribeToTask,
            &json!({"id": self.task.id}),
            "",
        )
    }

    /// Resumes the stream, and keeps what has been assembled.
    fn reconnect_to(&mut self, server: &Server) {
        let params = json!({"id": self.task.id});
        self.frames = Self::open(
            server,
            Method::SubscribeToTask,
            &params,
            &self.last_event_id,
        )
        .frames;
    }

    fn open(server: &Server, method: Method, params: &Value, last_event_id: &str) -> Self {
        let header = HeaderName::from_static("last-event-id");
        let client = Client::new(&Http::default(), server.a2a_url().parse().unwrap())
            .unwrap()
            .with_header(header, last_event_id.parse().unwrap());
        let frames = match RUNTIME
            .block_on(client.exchange(method, params))
            .unwrap()
            .body
        {
            Body::Stream(frames) => frames.map(Result::unwrap).boxed(),
            Body::Whole(refusal) => panic!("{}", String::from_utf8_lossy(&refusal)),
        };
        Self {
            frames,
            task: Task::default(),
            events: Vec::new(),
            last_event_id: String::new(),
        }
    }

    #[track_caller]
    fn read_until(&mut self, condition: impl Fn(&Self) -> bool) -> &mut Self {
        while !condition(self) {
            let next = async { tokio::time::timeout(wait_timeout(), self.frames.next()).await };
            let Ok(Some(frame)) = RUNTIME.block_on(next) else {
                panic!("no more events came after {:#}", json!(self.events));
            };
            if let Some(id) = frame.id {
                self.last_event_id = id;
            }
            let event = serde_json::from_slice::<Value>(&frame.data).unwrap()["result"].take();
            self.task
                .apply(serde_json::from_value(event.clone()).unwrap());
            self.events.push(event);
        }
        self
    }

    #[track_caller]
    fn wait_for_text(&mut self, text: &str) -> &mut Self {
        self.read_until(|window| window.text() == text)
    }

    #[track_caller]
    fn wait_for_state(&mut self, state: TaskState) -> &mut Self {
        self.read_until(|window| window.task.status.state == state)
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.task
            .artifacts
            .iter()
            .flat_map(|artifact| &artifact.parts)
    }

    fn text(&self) -> String {
        self.parts().filter_map(Part::as_text).collect()
    }

    fn artifact_updates(&self) -> Vec<&Value> {
        self.events
            .iter()
            .filter_map(|event| event.get("artifactUpdate"))
            .collect()
    }

    /// The text of every artifact update, as a caller that only prints would show it.
    fn printed(&self) -> String {
        let updates = self.artifact_updates();
        let parts = updates
            .iter()
            .flat_map(|update| update["artifact"]["parts"].as_array().unwrap());
        parts.filter_map(|part| part["text"].as_str()).collect()
    }

    /// The text of every status message.
    fn statuses(&self) -> Vec<&str> {
        let bodies = self
            .events
            .iter()
            .filter_map(|event| event.get("statusUpdate").or(event.get("task")));
        bodies
            .filter_map(|body| body["status"]["message"]["parts"][0]["text"].as_str())
            .collect()
    }
}

/// A server with `agent` registered as `a`, and one plan.
fn serve(agent: &Mock, plan: &str) -> (Muster, Server) {
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", plan);
    let server = muster.serve("--allow-webhook 127.0.0.1");
    (muster, server)
}
