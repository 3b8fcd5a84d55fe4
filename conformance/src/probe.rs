//! Calls one interface of an agent for the checks, and records every exchange.
//!
//! One [`Probe`] lasts for all the checks of an interface. For each check in turn:
//!
//! 1. The check makes its calls through the probe. Each call is logged, and is cited as evidence.
//!    The check may also [cite](Probe::cite) an exchange that an earlier check made.
//! 2. The runner calls [`Probe::take_evidence`], which leaves nothing cited for the next check.
//!
//! Replies are kept too, because the last checks judge the format of all of them. At the end, the
//! runner calls [`Probe::finish`], which cancels the tasks that the checks left running.

use crate::fixtures::Fixtures;
use crate::outcome::{CheckError, CheckResult, assume};
use crate::reply::AgentReply;
use crate::spec_errors::SpecError;
use crate::{Exchange, Options};
use a2a_client::{Body, CallError, Client, Frame, HeaderName, Reply};
use a2a_types::{Dialect, EXTENSIONS_HEADER, Method, has_too_many_values};
use agent_card::AgentCard;
use futures::stream::{BoxStream, StreamExt};
use serde_json::Value;
use std::time::Duration;
use tokio::time::timeout;

/// The log cuts a request, and a reply, to about this length.
const MAX_LOGGED_CHARS: usize = 3000;
/// The most exchanges that one finding shows. The latest are kept.
const MAX_EVIDENCE: usize = 4;

pub(crate) struct Probe<'a> {
    pub dialect: Dialect,
    pub card: &'a AgentCard,
    pub options: &'a Options,
    /// Sends the bearer token, if there is one, and the extensions that the card requires.
    pub client: Client,
    /// Like `client`, but without the bearer token.
    pub anonymous_client: Client,
    pub fixtures: Fixtures,
    /// Every reply and event so far, in order.
    pub replies: Vec<AgentReply>,
    /// The exchanges, as indexes into `log`, that a check recognised as one of A2A's own errors.
    /// The reply may have shown that by its status alone, without naming the error.
    pub a2a_error_exchanges: Vec<usize>,
    log: Vec<Exchange>,
    /// The exchanges, as indexes into `log`, that the current check has made or cited.
    evidence: Vec<usize>,
}

/// The answer to a call, read one event at a time. A whole document counts as a single event.
pub(crate) struct ReplyStream {
    /// The status and the headers, and also the body if it came as a whole document.
    pub head: AgentReply,
    /// `None` if the body came as a whole document.
    frames: Option<BoxStream<'static, Result<Frame, CallError>>>,
    /// Whether the whole document has been given out as the single event.
    is_document_read: bool,
}

/// What came of waiting on a [`ReplyStream`].
pub(crate) enum StreamRead {
    Event(AgentReply),
    Closed,
    TimedOut,
}

/// A copy of `client` that sends this header. A value that no header can hold is left out.
pub(crate) fn with_header(client: &Client, name: &'static str, value: &str) -> Client {
    let client = client.clone();
    match value.try_into() {
        Ok(value) => client.with_header(HeaderName::from_static(name), value),
        Err(_) => client,
    }
}

/// Gives null for what is not JSON, or would take too much memory once parsed.
fn parse_or_null(bytes: &[u8]) -> Value {
    if has_too_many_values(bytes) {
        return Value::Null;
    }
    serde_json::from_slice(bytes).unwrap_or_default()
}

/// Server-sent events of other types, such as keep-alive pings, are no part of A2A.
fn is_a2a_event(frame: &Frame) -> bool {
    matches!(frame.event.as_deref(), None | Some("message" | "error"))
}

impl<'a> Probe<'a> {
    /// `earlier_task` is a task that was made on another interface, and has ended.
    pub(crate) fn new(
        client: Client,
        dialect: Dialect,
        card: &'a AgentCard,
        options: &'a Options,
        earlier_task: Option<Value>,
    ) -> Self {
        let extensions = crate::required_extensions(card).join(",");
        let anonymous_client = if extensions.is_empty() {
            client
        } else {
            with_header(&client, EXTENSIONS_HEADER, &extensions)
        };
        let mut client = anonymous_client.clone();
        if let Some(bearer) = &options.bearer {
            client = client.with_bearer(bearer.clone());
        }
        Self {
            dialect,
            card,
            options,
            client,
            anonymous_client,
            fixtures: Fixtures::new(earlier_task),
            replies: Vec::new(),
            a2a_error_exchanges: Vec::new(),
            log: Vec::new(),
            evidence: Vec::new(),
        }
    }

    /// Adds an exchange to the evidence of the current check.
    pub(crate) fn cite(&mut self, exchange_index: usize) {
        self.evidence.push(exchange_index);
    }

    /// The latest exchanges that the current check has made or cited, oldest first.
    pub(crate) fn take_evidence(&mut self) -> Vec<Exchange> {
        let mut cited = std::mem::take(&mut self.evidence);
        cited.sort_unstable();
        cited.dedup();
        let latest = &cited[cited.len().saturating_sub(MAX_EVIDENCE)..];
        latest
            .iter()
            .map(|&index| self.log[index].clone())
            .collect()
    }

    /// Makes a call, and gives its reply, or the first event if the reply is a stream.
    pub(crate) async fn call(&mut self, method: Method, params: Value) -> CheckResult<AgentReply> {
        let client = self.client.clone();
        let reply = self.call_with(&client, method, params).await?;
        assume(
            !reply.is_auth_refusal(),
            "the agent wants credentials; give `--bearer-env`",
        )?;
        Ok(reply)
    }

    /// Like [`Self::call`], with another client. A refusal of its credentials is a reply like any.
    pub(crate) async fn call_with(
        &mut self,
        client: &Client,
        method: Method,
        params: Value,
    ) -> CheckResult<AgentReply> {
        let mut stream = self.open_stream_with(client, method, params).await?;
        let first = self.next_event(&mut stream).await?;
        first.ok_or_else(|| CheckError::Failed("the stream ended with no event".into()))
    }

    /// Makes a call, and fails the check unless the reply is this error.
    pub(crate) async fn call_expecting(
        &mut self,
        error: SpecError,
        method: Method,
        params: Value,
    ) -> CheckResult {
        let reply = self.call(method, params).await?;
        self.ensure_and_record_error(&reply, error)
    }

    /// Fails the check unless the reply is this error. One of A2A's own is recorded, so that
    /// `error.info` can check its format later.
    pub(crate) fn ensure_and_record_error(
        &mut self,
        reply: &AgentReply,
        error: SpecError,
    ) -> CheckResult {
        reply.ensure_is(error)?;
        if error.is_a2a_specific() {
            self.a2a_error_exchanges.push(reply.exchange_index);
        }
        Ok(())
    }

    /// Posts any text to a JSON-RPC endpoint. The reply is not added to `replies`.
    pub(crate) async fn post_text(&mut self, text: &str) -> CheckResult<AgentReply> {
        let client = self.client.clone();
        let call = client.exchange_text(text);
        // The text may name no method at all, so `GetTask` stands in for one.
        let stream = self
            .send_and_log(format!("POST {text}"), Method::GetTask, call)
            .await?;
        Ok(stream.head)
    }

    pub(crate) async fn open_stream(
        &mut self,
        method: Method,
        params: Value,
    ) -> CheckResult<ReplyStream> {
        let client = self.client.clone();
        self.open_stream_with(&client, method, params).await
    }

    async fn open_stream_with(
        &mut self,
        client: &Client,
        method: Method,
        params: Value,
    ) -> CheckResult<ReplyStream> {
        let request = client
            .describe_request(method, &params)
            .map_err(|error| CheckError::Untested(error.to_string()))?;
        let call = client.exchange(method, &params);
        let stream = self.send_and_log(request, method, call).await?;
        if stream.frames.is_none() {
            self.record_reply(&stream.head);
        }
        Ok(stream)
    }

    /// Runs `call` as a new exchange in the log. `request` is how the log shows what it sends.
    async fn send_and_log(
        &mut self,
        request: String,
        method: Method,
        call: impl Future<Output = Result<Reply, CallError>>,
    ) -> CheckResult<ReplyStream> {
        let exchange_index = self.log.len();
        self.log.push(Exchange {
            request: format!("{request:.MAX_LOGGED_CHARS$}"),
            reply: String::new(),
        });
        self.cite(exchange_index);

        let reply = timeout(self.options.timeout, call)
            .await
            .map_err(|_| self.timeout_error())?
            .map_err(|error| self.log_call_error(exchange_index, &error))?;
        let mut head = AgentReply {
            dialect: self.dialect,
            method,
            status: reply.status.as_u16(),
            headers: reply.headers,
            json: Value::Null,
            is_event: false,
            exchange_index,
        };
        let status_line = if self.dialect == Dialect::Grpc {
            "gRPC".into()
        } else {
            format!("HTTP {}, {}", reply.status, head.content_type())
        };
        self.log_line(exchange_index, &status_line);

        let frames = match reply.body {
            Body::Stream(frames) => Some(frames),
            Body::Whole(bytes) => {
                self.log_line(exchange_index, &String::from_utf8_lossy(&bytes));
                head.json = parse_or_null(&bytes);
                None
            }
        };
        let is_busy = matches!(head.status, 429 | 503);
        assume(!is_busy, "the agent is busy; try again later")?;
        Ok(ReplyStream {
            head,
            frames,
            is_document_read: false,
        })
    }

    /// The stream's next event, or `None` when the stream has closed.
    pub(crate) async fn next_event(
        &mut self,
        stream: &mut ReplyStream,
    ) -> CheckResult<Option<AgentReply>> {
        match self.read_within(stream, self.options.timeout).await? {
            StreamRead::Event(event) => Ok(Some(event)),
            StreamRead::Closed => Ok(None),
            StreamRead::TimedOut => Err(self.timeout_error()),
        }
    }

    /// Waits at most `time_limit` for the stream's next event, or for its end.
    pub(crate) async fn read_within(
        &mut self,
        stream: &mut ReplyStream,
        time_limit: Duration,
    ) -> CheckResult<StreamRead> {
        let Some(frames) = &mut stream.frames else {
            if stream.is_document_read {
                return Ok(StreamRead::Closed);
            }
            stream.is_document_read = true;
            return Ok(StreamRead::Event(stream.head.clone()));
        };
        let exchange_index = stream.head.exchange_index;
        let mut events_and_errors =
            frames.filter(|frame| std::future::ready(frame.as_ref().map_or(true, is_a2a_event)));
        let frame = match timeout(time_limit, events_and_errors.next()).await {
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(error))) => return Err(self.log_call_error(exchange_index, &error)),
            Ok(None) => return Ok(StreamRead::Closed),
            Err(_) => return Ok(StreamRead::TimedOut),
        };

        let data = String::from_utf8_lossy(&frame.data);
        self.log_line(exchange_index, &format!("data: {data}"));
        let event = AgentReply {
            json: parse_or_null(&frame.data),
            is_event: true,
            ..stream.head.clone()
        };
        self.record_reply(&event);
        Ok(StreamRead::Event(event))
    }

    fn record_reply(&mut self, reply: &AgentReply) {
        if let Some(result) = reply.result() {
            self.fixtures.track_open_tasks(reply.method, result);
        }
        self.replies.push(reply.clone());
    }

    /// Appends a line to the reply of a logged exchange, as far as there is room.
    fn log_line(&mut self, exchange_index: usize, line: &str) {
        let logged = &mut self.log[exchange_index].reply;
        let room = MAX_LOGGED_CHARS.saturating_sub(logged.len());
        if room == 0 {
            return;
        }
        if !logged.is_empty() {
            logged.push('\n');
        }
        logged.extend(line.chars().take(room));
    }

    /// Logs a call that broke off, and gives what that means for the check.
    fn log_call_error(&mut self, exchange_index: usize, error: &CallError) -> CheckError {
        self.log_line(exchange_index, &format!("({error})"));
        match error {
            // The limit on size is the checker's, and not the specification's.
            CallError::TooLarge { .. } => CheckError::Untested(error.to_string()),
            _ => CheckError::Failed(error.to_string()),
        }
    }

    pub(crate) fn timeout_error(&self) -> CheckError {
        CheckError::Untested(format!(
            "no answer came in {:?}; `--timeout` gives it longer",
            self.options.timeout
        ))
    }
}
