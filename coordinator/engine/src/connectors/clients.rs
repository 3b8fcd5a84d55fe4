//! What all the calls to one agent share, so that their sockets and their polling stay bounded however many there are.

use crate::registry::{Access, Catalogue, Identity, Pin};
use a2a_client::{CallError, Client, Http};
use a2a_types::{COORDINATION_URI, Dialect};
use muster_base::{AgentName, PinId};
use muster_core::frameworks::langgraph;
use muster_core::machine::{AttemptId, Recipient, State};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub(super) const FIRST_POLL: Duration = Duration::from_millis(20);
pub(super) const SLOWEST_POLL: Duration = Duration::from_secs(2);
const SLOWEST_POLL_WITH_PUSHES: Duration = Duration::from_secs(15);
/// In a crowd, each child adds this to the pause of all, which holds an agent's polls to 500 a second.
const POLL_SPACING: Duration = Duration::from_millis(2);
const MAX_POLLS: usize = 64;
/// All calls to a gRPC agent share a connection, which many servers hold to 100 calls. The rest are for polls and cancels.
const GRPC_STREAMS: usize = 64;
/// How long before an attempt's time runs out it has a last poll, however large the crowd.
const LAST_LOOK: Duration = Duration::from_secs(2);

pub struct AgentClients {
    pub http: Http,
    pub identity: Arc<Identity>,
    calls: usize,
    streams: Arc<Semaphore>,
    by_pin: Mutex<HashMap<PinId, Arc<AgentClient>>>,
}

/// How one attempt reaches its agent.
pub struct CallTarget {
    pub(super) lane: Arc<AgentClient>,
    /// Set if the agent is told who the task's caller is.
    own: Option<(Client, Access)>,
}

impl CallTarget {
    pub(super) fn client(&self) -> Result<&Client, &String> {
        self.own
            .as_ref()
            .map_or(self.lane.client.as_ref(), |(client, _)| Ok(client))
    }

    /// What the machine must know to compose a message for this skill. `None` for a model or a tool.
    pub(crate) fn recipient(&self, skill: Option<&str>) -> Option<Recipient<'_>> {
        let pin = &self.lane.pin;
        pin.provider.is_none().then(|| Recipient {
            declares_coordination: pin
                .offer
                .extensions
                .iter()
                .any(|uri| uri == COORDINATION_URI),
            takes_only_text: pin.takes_only_text(skill),
            keeps_only_last_text: self
                .lane
                .card()
                .is_some_and(langgraph::keeps_only_last_text),
            schemas: &pin.offer.schemas,
        })
    }

    pub(super) fn access(&self) -> &Access {
        self.own
            .as_ref()
            .map_or(&self.lane.access, |(_, access)| access)
    }
}

pub struct AgentClient {
    pub(super) pin: Arc<Pin>,
    pub access: Access,
    pub(super) http: Http,
    /// For a tool server: its program.
    pub(super) program: super::mcp::Shared,
    card: std::sync::OnceLock<Option<agent_card::AgentCard>>,
    pub(super) client: Result<Client, String>,
    /// All agents draw on the same streams, except those whose streams take no socket each.
    pub(super) streams: Arc<Semaphore>,
    pub(super) polls: Semaphore,
    /// For cancels and searches, which have 30 s and must not queue behind polls.
    pub(super) urgent: Semaphore,
    pollers: AtomicU32,
    /// A refusal has spoken of the webhook. It may only have quoted the request, so the next send decides.
    is_suspect: AtomicBool,
    refuses_webhooks: AtomicBool,
    /// A push of its has arrived, so its children can be polled slowly.
    pub(super) has_pushed: AtomicBool,
}

impl AgentClient {
    pub(super) fn card(&self) -> Option<&agent_card::AgentCard> {
        self.card
            .get_or_init(|| {
                agent_card::read(&self.pin.card)
                    .ok()
                    .map(|reading| reading.card)
            })
            .as_ref()
    }
    pub(super) fn may_push(&self) -> bool {
        self.pin.offer.push
            && !self.is_suspect.load(Relaxed)
            && !self.refuses_webhooks.load(Relaxed)
    }

    pub(super) fn suspect_webhooks(&self) {
        self.is_suspect.store(true, Relaxed);
    }

    pub(super) fn note_send_without_webhook(&self, error: Option<&CallError>) {
        if self.is_suspect.swap(false, Relaxed)
            && error.is_none()
            && !self.refuses_webhooks.swap(true, Relaxed)
        {
            tracing::warn!(
                "{} refuses a webhook at `--public-url`, so its children are only polled",
                self.pin.endpoint
            );
        }
    }
}

impl AgentClients {
    pub fn new(identity: Identity, streams: usize, calls: usize) -> Self {
        Self {
            http: Http::default(),
            identity: identity.into(),
            calls,
            streams: Semaphore::new(streams).into(),
            by_pin: Mutex::default(),
        }
    }

    pub fn way(
        &self,
        catalogue: &Catalogue,
        state: &State,
        attempt: AttemptId,
    ) -> Option<CallTarget> {
        let id = state.pin_of(attempt);
        let lane = self.to(&state.child(attempt.child).agent, id, catalogue.pin(id)?);
        let own = lane
            .client
            .as_ref()
            .ok()
            .filter(|_| lane.pin.credentials.assert_caller)
            .map(|client| {
                let access = lane.access.on_behalf(catalogue.behalf_of(state));
                (
                    client.clone().with_credentials(Arc::new(access.clone())),
                    access,
                )
            });
        Some(CallTarget { lane, own })
    }

    pub fn to(&self, name: &AgentName, id: PinId, pin: &Arc<Pin>) -> Arc<AgentClient> {
        let is_grpc = pin.dialect() == Dialect::Grpc;
        let access = || {
            Access::new(
                pin.credentials.clone(),
                Some((&self.identity, name, Some(&pin.endpoint))),
            )
        };
        let http = || {
            if is_grpc {
                Http::default()
            } else {
                self.http.clone()
            }
        };
        let open = |access: Access| AgentClient {
            pin: Arc::clone(pin),
            http: self.http.clone(),
            program: Default::default(),
            card: Default::default(),
            client: pin
                .client(&http(), &access)
                .map(Client::with_unreadable_marks),
            access,
            streams: if is_grpc {
                Semaphore::new(GRPC_STREAMS).into()
            } else {
                Arc::clone(&self.streams)
            },
            polls: Semaphore::new(self.calls.min(MAX_POLLS)),
            urgent: Semaphore::new(self.calls),
            pollers: AtomicU32::new(0),
            is_suspect: false.into(),
            refuses_webhooks: false.into(),
            has_pushed: false.into(),
        };
        Arc::clone(
            self.by_pin
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(id)
                .or_insert_with(|| open(access()).into()),
        )
    }
}

/// The pauses between one child's polls. They grow with its age, and with the number of children that are polled.
pub(super) struct PollBackoff<'a> {
    pub lane: &'a AgentClient,
    pause: Duration,
}

impl<'a> PollBackoff<'a> {
    pub(super) fn new(lane: &'a AgentClient, first: Duration) -> Self {
        lane.pollers.fetch_add(1, Relaxed);
        Self { lane, pause: first }
    }

    /// For work of unknown age, as after a restart. Each child goes behind those that have begun before it.
    pub(super) fn in_turn(lane: &'a AgentClient) -> Self {
        Self::new(lane, FIRST_POLL + POLL_SPACING * lane.pollers.load(Relaxed))
    }

    /// `slowest` is the pause that it comes to when there is no crowd.
    pub(super) fn next(&mut self, slowest: Duration, due: Option<Instant>) -> Duration {
        let crowd = POLL_SPACING * self.lane.pollers.load(Relaxed);
        let (pause, is_crowded) = (self.pause.max(crowd / 100), crowd > SLOWEST_POLL);
        let is_pushed = self.lane.has_pushed.load(Relaxed) && self.lane.may_push();
        let slowest = slowest.max(crowd).max(if is_pushed {
            SLOWEST_POLL_WITH_PUSHES
        } else {
            Duration::ZERO
        });
        self.pause = if is_crowded || is_pushed {
            pause * 4
        } else {
            pause * 3 / 2
        }
        .min(slowest);
        let left = due.and_then(|due| due.checked_duration_since(Instant::now()));
        left.map_or(pause, |left| {
            pause.min(left.saturating_sub(LAST_LOOK).max(LAST_LOOK / 2))
        })
    }
}

impl Drop for PollBackoff<'_> {
    fn drop(&mut self) {
        self.lane.pollers.fetch_sub(1, Relaxed);
    }
}
