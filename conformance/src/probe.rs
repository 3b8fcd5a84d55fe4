//! Calls one interface, and keeps every exchange.

use crate::fixtures::Fixtures;
use crate::reply::{Fault, Said};
use crate::{Exchange, Options};
use a2a_client::{Body, CallError, Client, Frame, HeaderName, Reply};
use a2a_types::{Dialect, EXTENSIONS_HEADER, Method, has_too_many_values};
use agent_card::AgentCard;
use futures::stream::{BoxStream, StreamExt};
use serde_json::Value;
use std::time::Duration;
use tokio::time::timeout;

const MAX_SHOWN_CHARS: usize = 3000;
const MAX_EVIDENCE: usize = 4;

/// Why a check did not pass.
#[derive(Clone)]
pub(crate) enum Stop {
    Failed(String),
    Untested(String),
}

pub(crate) type Outcome = Result<(), Stop>;

pub(crate) fn ensure(holds: bool, why: impl FnOnce() -> String) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(Stop::Failed(why()))
    }
}

/// For what a check needs in order to be tried.
pub(crate) fn given(holds: bool, otherwise: &str) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(Stop::Untested(otherwise.into()))
    }
}

impl Stop {
    /// What goes wrong while a check is being set up is for another check to report.
    pub(crate) fn in_set_up(self) -> Self {
        let (Self::Failed(why) | Self::Untested(why)) = self;
        Self::Untested(why)
    }
}

pub(crate) struct Probe<'a> {
    pub dialect: Dialect,
    pub card: &'a AgentCard,
    pub options: &'a Options,
    pub client: Client,
    /// The same, with no credentials.
    pub stranger: Client,
    pub fixtures: Fixtures,
    /// Every reply and event so far, with its method.
    pub heard: Vec<(Method, Said)>,
    /// The exchanges that ended in one of A2A's own errors, whether or not it said so.
    pub own_errors: Vec<usize>,
    log: Vec<Exchange>,
    /// The exchanges that the check under way has made or cited.
    evidence: Vec<usize>,
}

/// A streaming call that is under way.
pub(crate) struct Stream {
    pub head: Said,
    method: Method,
    /// `None` if the whole answer was one document.
    frames: Option<BoxStream<'static, Result<Frame, CallError>>>,
    is_spent: bool,
}

pub(crate) fn with_header(client: &Client, name: &'static str, value: &str) -> Client {
    value
        .try_into()
        .into_iter()
        .fold(client.clone(), |client, value| {
            client.with_header(HeaderName::from_static(name), value)
        })
}

fn parse(bytes: &[u8]) -> Value {
    Some(bytes)
        .filter(|bytes| !has_too_many_values(bytes))
        .and_then(|bytes| serde_json::from_slice(bytes).ok())
        .unwrap_or_default()
}

impl<'a> Probe<'a> {
    /// `earlier` is a task that was made on another interface.
    pub(crate) fn new(
        client: Client,
        dialect: Dialect,
        card: &'a AgentCard,
        options: &'a Options,
        earlier: Option<Value>,
    ) -> Self {
        let required = crate::required_extensions(card).join(",");
        let stranger = if required.is_empty() {
            client
        } else {
            with_header(&client, EXTENSIONS_HEADER, &required)
        };
        let client = options
            .bearer
            .clone()
            .into_iter()
            .fold(stranger.clone(), Client::with_bearer);
        let (fixtures, (heard, own_errors, log, evidence)) =
            (Fixtures::after(earlier), Default::default());
        Self {
            dialect,
            card,
            options,
            client,
            stranger,
            fixtures,
            heard,
            own_errors,
            log,
            evidence,
        }
    }

    pub(crate) fn take_evidence(&mut self) -> Vec<Exchange> {
        let mut cited = std::mem::take(&mut self.evidence);
        cited.sort_unstable();
        cited.dedup();
        cited[cited.len().saturating_sub(MAX_EVIDENCE)..]
            .iter()
            .map(|at| self.log[*at].clone())
            .collect()
    }

    /// Holds a reply to the error that it should be, and remembers which that was for the checks of errors' forms.
    pub(crate) async fn expect(&mut self, fault: Fault, method: Method, params: Value) -> Outcome {
        let said = self.call(method, params).await?;
        self.hold(&said, fault)
    }

    pub(crate) fn hold(&mut self, said: &Said, fault: Fault) -> Outcome {
        said.expect(fault)?;
        self.own_errors
            .extend((!fault.reason.is_empty()).then_some(said.exchange));
        Ok(())
    }

    pub(crate) fn cite(&mut self, exchange: usize) {
        self.evidence.push(exchange);
    }

    pub(crate) async fn call(&mut self, method: Method, params: Value) -> Result<Said, Stop> {
        let said = self.call_as(&self.client.clone(), method, params).await?;
        given(
            !matches!(said.status, 401 | 403),
            "the agent wants credentials; give `--bearer-env`",
        )?;
        Ok(said)
    }

    pub(crate) async fn call_as(
        &mut self,
        client: &Client,
        method: Method,
        params: Value,
    ) -> Result<Said, Stop> {
        let mut stream = self.open_as(client, method, params).await?;
        self.next(&mut stream)
            .await?
            .ok_or_else(|| Stop::Failed("the stream ended with no event".into()))
    }

    pub(crate) async fn open(&mut self, method: Method, params: Value) -> Result<Stream, Stop> {
        self.open_as(&self.client.clone(), method, params).await
    }

    async fn open_as(
        &mut self,
        client: &Client,
        method: Method,
        params: Value,
    ) -> Result<Stream, Stop> {
        let request = client
            .describe(method, &params)
            .map_err(|error| Stop::Untested(error.to_string()))?;
        let stream = self
            .exchange(request, method, client.exchange(method, &params))
            .await?;
        if stream.frames.is_none() {
            self.hear(method, &stream.head);
        }
        Ok(stream)
    }

    /// Posts any text, as JSON-RPC.
    pub(crate) async fn post(&mut self, text: &str) -> Result<Said, Stop> {
        let client = self.client.clone();
        Ok(self
            .exchange(
                format!("POST {text}"),
                Method::GetTask,
                client.exchange_text(text),
            )
            .await?
            .head)
    }

    async fn exchange(
        &mut self,
        request: String,
        method: Method,
        reply: impl Future<Output = Result<Reply, CallError>>,
    ) -> Result<Stream, Stop> {
        let exchange = self.log.len();
        self.log.push(Exchange {
            request: format!("{request:.MAX_SHOWN_CHARS$}"),
            reply: String::new(),
        });
        self.cite(exchange);
        let reply = timeout(self.options.timeout, reply)
            .await
            .map_err(|_| self.too_slow())?;
        let Reply {
            status,
            headers,
            body,
            ..
        } = reply.map_err(|error| self.broken(exchange, &error))?;
        let mut head = Said {
            dialect: self.dialect,
            status: status.as_u16(),
            headers,
            json: Value::Null,
            is_event: false,
            exchange,
        };
        self.note(
            exchange,
            &if self.dialect == Dialect::Grpc {
                "gRPC".into()
            } else {
                format!("HTTP {status}, {}", head.content_type())
            },
        );
        let frames = match body {
            Body::Stream(frames) => Some(frames),
            Body::Whole(bytes) => {
                self.note(exchange, &String::from_utf8_lossy(&bytes));
                head.json = parse(&bytes);
                None
            }
        };
        given(
            !matches!(head.status, 429 | 503),
            "the agent is busy; try again later",
        )?;
        Ok(Stream {
            head,
            method,
            frames,
            is_spent: false,
        })
    }

    /// The stream's next event. `None` when it has closed.
    pub(crate) async fn next(&mut self, stream: &mut Stream) -> Result<Option<Said>, Stop> {
        self.next_within(stream, self.options.timeout)
            .await
            .ok_or_else(|| self.too_slow())?
    }

    /// The same, or `None` if nothing happens in time.
    pub(crate) async fn next_within(
        &mut self,
        stream: &mut Stream,
        patience: Duration,
    ) -> Option<Result<Option<Said>, Stop>> {
        let Some(frames) = &mut stream.frames else {
            return Some(Ok(
                (!std::mem::replace(&mut stream.is_spent, true)).then(|| stream.head.clone())
            ));
        };
        let (exchange, is_event) = (stream.head.exchange, |frame: &Frame| {
            matches!(frame.event.as_deref(), None | Some("message" | "error"))
        });
        let mut events =
            frames.filter(|frame| std::future::ready(frame.as_ref().map_or(true, is_event)));
        Some(match timeout(patience, events.next()).await.ok()? {
            None => Ok(None),
            Some(Err(error)) => Err(self.broken(exchange, &error)),
            Some(Ok(frame)) => {
                self.note(
                    exchange,
                    &format!("data: {}", String::from_utf8_lossy(&frame.data)),
                );
                let event = Said {
                    json: parse(&frame.data),
                    is_event: true,
                    ..stream.head.clone()
                };
                self.hear(stream.method, &event);
                Ok(Some(event))
            }
        })
    }

    fn hear(&mut self, method: Method, said: &Said) {
        said.result()
            .inspect(|result| self.fixtures.notice(method, result));
        self.heard.push((method, said.clone()));
    }

    fn note(&mut self, exchange: usize, line: &str) {
        let reply = &mut self.log[exchange].reply;
        let room = MAX_SHOWN_CHARS.saturating_sub(reply.len());
        if room > 0 {
            *reply += &format!("{}{line:.room$}", if reply.is_empty() { "" } else { "\n" });
        }
    }

    fn broken(&mut self, exchange: usize, error: &CallError) -> Stop {
        self.note(exchange, &format!("({error})"));
        if matches!(error, CallError::TooLarge { .. }) {
            Stop::Untested(error.to_string())
        } else {
            Stop::Failed(error.to_string())
        }
    }

    pub(crate) fn too_slow(&self) -> Stop {
        Stop::Untested(format!(
            "no answer came in {:?}; `--timeout` gives it longer",
            self.options.timeout
        ))
    }
}
