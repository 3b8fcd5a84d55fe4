//! Runs machines: decide, record, then act.
//!
//! Each task that this process owns has a [`driver`], which alone holds its state. Everyone else writes to its
//! mailbox, or reads the ledger through a [`Follower`].

mod callbacks;
mod cluster;
mod commands;
mod damage;
mod drain;
mod driver;
mod follower;
mod health;
mod limits;
mod records;

pub use callbacks::{Callbacks, Push};
pub use limits::capacity::Capacity;

pub use cluster::ownership::program_of;
pub use commands::{Command, inbox_faults, mark_open_tasks_as_restored};
pub use follower::Follower;
pub use health::Health;
pub use limits::memory::UploadRoom;
pub use limits::memory_pool::{LARGE, Room};

use crate::connectors::AgentClients;
use crate::registry::{Identity, Registry};
use crate::telemetry::Telemetry;
use bytesize::ByteSize;
use driver::Origin;
use driver::mailbox::{Handle, Look, Mail};
use follower::WithoutRoom;
use muster_base::{AgentName, Badge, Caller, Moment, PinId, TaskId};
use muster_core::machine;
use muster_core::machine::{AgentWait, AttemptId, EventCodec, Request, Roster, State};
use muster_core::plan::Program;
use muster_ledger::{AppendTarget, Dedupe, Ledger, LedgerError, TaskMetadata, Webhook};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use tokio::sync::{Notify, Semaphore, oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How many new tasks may wait for their first commit.
const MAX_STARTING: usize = 1000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RuntimeError {
    #[error("there is no task {0}")]
    NotFound(TaskId),
    #[error(
        "task {0} is damaged at record {1}: {2}; `muster ledger verify` checks the rest, and `muster ledger erase {0}` gives it up"
    )]
    Damaged(TaskId, u32, String),
    #[error(
        "the content of task {0} has been erased; `muster ledger show {0}` tells when, and by whom"
    )]
    Erased(TaskId),
    #[error("the coordinator is shutting down")]
    Draining,
    #[error("the coordinator takes no new task now, because {0}; send it again shortly")]
    Busy(String),
    #[error(
        "the coordinator has no memory to spare now, of its {0} (`--max-memory`); try again shortly"
    )]
    OutOfMemory(ByteSize),
    #[error(
        "the request needs a `--max-memory` of {0}, and the coordinator has {1}; send large data by URL"
    )]
    TooLarge(ByteSize, ByteSize),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

type RestWatcher = Box<dyn Fn(&State, u32) + Send>;

pub struct Runtime {
    pub ledger: Arc<Ledger>,
    pub registry: Registry,
    pub lanes: AgentClients,
    pub capacity: Capacity,
    pub telemetry: Telemetry,
    /// Set if children can reach this process.
    pub callbacks: OnceLock<Callbacks>,
    pub memory: limits::memory::Memory,
    rest_watchers: Mutex<Vec<RestWatcher>>,
    shares: Mutex<limits::caller_shares::Shares>,
    /// How many long computations for readers may run beside the runtime's own threads.
    side_threads: Semaphore,
    glances: Arc<Semaphore>,
    starting: Semaphore,
    seats: Arc<Semaphore>,
    live: Mutex<HashMap<TaskId, Handle>>,
    gates: Mutex<HashMap<AgentName, limits::limiter::AgentLimiter>>,
    /// How often an agent has gone down or come back.
    outages: watch::Sender<u64>,
    /// The agents that each task waits for.
    waits: Mutex<HashMap<TaskId, Vec<AgentWait>>>,
    /// The pins whose early naming of tasks is being recorded.
    early_namers: Mutex<HashSet<PinId>>,
    wants_to_bid: Notify,
    /// How many [`limits::permits::Uncounted`] there are.
    uncounted: watch::Sender<usize>,
    /// Tasks that could not be resumed, so that they are not tried again and again.
    damaged: Mutex<HashMap<TaskId, RuntimeError>>,
    drivers: TaskTracker,
    /// Background tasks that drivers rely on, such as probes. A drain stops them after the last driver.
    helpers: TaskTracker,
    /// No new attempt is made, and drivers leave once their sends have been answered.
    draining: CancellationToken,
    /// Drivers leave now.
    closed: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Now,
    /// The task has ended, or waits for a person.
    Paused,
    Ended,
    /// This attempt no longer waits for an operator, or the task has settled all the same.
    Resolved(AttemptId),
    /// This question of this attempt is no longer open.
    Answered(AttemptId, usize),
    /// It is on record that a person knows of a withdrawn question.
    Warned,
    /// This approval is no longer pending.
    Decided(machine::ApprovalNo),
    /// The task is paused, or is not.
    PauseIs(bool),
    /// The task has settled, or only a person can move it on.
    AtRest,
}

impl Until {
    pub fn holds(self, state: &State) -> bool {
        match self {
            Self::Now => true,
            Self::Paused => state.ending.is_some() || state.is_waiting(),
            Self::Warned => !state.waits.was_withdrawn || state.ending.is_some(),
            Self::Ended => state.ending.is_some(),
            Self::Decided(number) => state
                .approvals
                .get(number.0)
                .is_none_or(|one| one.standing != machine::Standing::Pending),
            Self::PauseIs(is_paused) => state.pause.is_some() == is_paused || state.settled,
            Self::AtRest => state.settled || state.is_parked(),
            Self::Resolved(attempt) => !state.is_resolvable(attempt) || state.settled,
            Self::Answered(attempt, question) => state
                .asked(attempt)
                .is_none_or(|(_, open)| open != question),
        }
    }
}

pub struct NewTask {
    pub program: Program,
    pub roster: Roster,
    pub caller: Caller,
    pub badge: Badge,
    pub request: Request,
    pub dedupe: Option<Dedupe>,
    pub webhook: Option<Box<Webhook>>,
}

fn now() -> Moment {
    jiff::Timestamp::now().into()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runtime {
    pub fn new(
        ledger: Ledger,
        identity: Identity,
        capacity: Capacity,
        telemetry: Telemetry,
    ) -> Arc<Self> {
        let ledger = Arc::new(ledger);
        let runtime = Arc::new(Self {
            registry: Registry::new(Arc::clone(&ledger)),
            ledger,
            lanes: AgentClients::new(identity, capacity.streams, capacity.calls),
            capacity,
            telemetry,
            callbacks: OnceLock::new(),
            memory: limits::memory::Memory::new(capacity.memory),
            rest_watchers: Mutex::default(),
            shares: Mutex::default(),
            side_threads: Semaphore::new(tokio::runtime::Handle::current().metrics().num_workers()),
            glances: Semaphore::new(callbacks::MAX_GLANCES).into(),
            starting: Semaphore::new(MAX_STARTING),
            seats: Semaphore::new(driver::parking::SEATS).into(),
            live: Mutex::default(),
            gates: Mutex::default(),
            outages: watch::Sender::default(),
            waits: Mutex::default(),
            early_namers: Mutex::default(),
            wants_to_bid: Notify::new(),
            uncounted: watch::Sender::default(),
            damaged: Mutex::default(),
            drivers: TaskTracker::new(),
            helpers: TaskTracker::new(),
            draining: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        runtime
            .helpers
            .spawn(Arc::clone(&runtime).listen_to_others());
        runtime
            .drivers
            .spawn(Arc::clone(&runtime).bid_for_allowances());
        runtime
    }

    fn handle(&self, id: TaskId) -> Option<Handle> {
        locked(&self.live).get(&id).cloned()
    }

    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// From now on, `watcher` is shown each large task as it settles or is parked, with the number of its records.
    pub fn watch_large_tasks(&self, watcher: impl Fn(&State, u32) + Send + 'static) {
        locked(&self.rest_watchers).push(Box::new(watcher));
    }

    /// Does long work on a thread of its own, in turn with other such work, so that it holds up no task.
    pub async fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.side_threads.acquire().await;
        tokio::task::block_in_place(work)
    }

    /// Leave for a new task to wait for its first commit.
    fn room_for(&self, task: &NewTask) -> Result<tokio::sync::SemaphorePermit<'_>, RuntimeError> {
        if self.is_draining() {
            return Err(RuntimeError::Draining);
        }
        self.ledger
            .lease
            .check()
            .map_err(|lost| RuntimeError::Busy(lost.to_string()))?;
        self.check_share(&task.caller)?;
        if let Some(agent) = self
            .swamped(task.roster.pins.keys())
            .filter(|_| !self.has_few_tasks(&task.caller))
        {
            return Err(RuntimeError::Busy(format!(
                "too many wait to be sent to `{agent}`"
            )));
        }
        self.starting
            .try_acquire()
            .map_err(|_| RuntimeError::Busy("too many wait for the disk".into()))
    }

    /// Makes a task, and returns once it is on disk. The task goes on whether or not anyone still waits for this.
    pub async fn start(self: &Arc<Self>, mut task: NewTask) -> Result<TaskId, RuntimeError> {
        let _turn = self
            .room_for(&task)
            .inspect_err(|_| _ = self.telemetry.metrics.refused.inc())?;
        let id = TaskId(uuid::Uuid::now_v7());
        if let Some(tracer) = &self.telemetry.tracer {
            task.request.trace = tracer.sample(id, task.request.trace.take());
        }
        let listing = TaskMetadata {
            caller: task.caller.as_str().to_owned(),
            plan: task.program.root.name.to_string(),
            context: task
                .request
                .message
                .context_id
                .as_ref()
                .map(ToString::to_string),
            dedupe: task.dedupe,
        };
        let (state, first) = machine::create(
            id,
            &task.program,
            task.roster,
            (task.caller, task.badge),
            task.request,
            now(),
        );
        let (created, outcome) = oneshot::channel();
        let beginning = driver::Beginning {
            share: limits::caller_shares::Share::of(self, &state),
            room: self.memory.states.take(state.footprint()),
            state,
            codec: EventCodec::default(),
            program: task.program,
            target: AppendTarget::New(id.into(), listing, task.webhook),
            events: vec![first],
            inputs: Vec::new(),
            letters: Vec::new(),
        };
        driver::spawn(self, id, Origin::Given(Box::new(beginning), created));
        // A driver leaves without a word only if its tenure ends, and its commit may have come before that.
        let unheard =
            |_| LedgerError::Store("this node lost its lease while it recorded the task".into());
        self.ledger
            .lease
            .unless_lost(outcome)
            .await?
            .map_err(unheard)??;
        Ok(id)
    }

    /// Gives `view` the task's committed state, wherever the task runs. At a shutdown it stops waiting for `until`.
    pub async fn look<T: Send + 'static>(
        self: &Arc<Self>,
        id: TaskId,
        until: Until,
        view: impl Fn(&State) -> T + Clone + Send + 'static,
    ) -> Result<T, RuntimeError> {
        let is_ready = move |state: &State| until.holds(state);
        if let Some(mail) = self.handle(id).map(|handle| handle.mail) {
            let (reply, seen) = oneshot::channel();
            let (mut reply, view) = (Some(reply), view.clone());
            let look: Look = Box::new(move |state| {
                if let Some(reply) = reply.take_if(|_| is_ready(state)) {
                    let _ = reply.send(view(state));
                }
                reply.as_ref().is_none_or(oneshot::Sender::is_closed)
            });
            let seen = driver::mailbox::ask(mail, Mail::Look(look), seen);
            // Without the database, another node may have the task by now. One who waits anyway can wait that out.
            let seen = if until == Until::Now {
                self.ledger.lease.unless_lost(seen).await?
            } else {
                seen.await
            };
            if let Some(seen) = seen {
                return Ok(seen);
            }
        }
        let follower = self.follow(id, until).await?;
        if follower.state.footprint() < follower::LONG_WORK {
            return Ok(view(&follower.state));
        }
        Ok(self.aside(move || view(&follower.state)).await)
    }

    async fn follow(self: &Arc<Self>, id: TaskId, until: Until) -> Result<Follower, RuntimeError> {
        let mut follower = Follower::load(self, id, WithoutRoom::FailSoon).await?;
        // A large state is not kept while it waits.
        let mut has_news = true;
        while follower.state.footprint() >= LARGE
            && !(until.holds(&follower.state) || follower.state.settled)
        {
            if !has_news {
                return Ok(follower);
            }
            let mut news = std::pin::pin!(self.wait_past(id, follower.position().head.length));
            tokio::select! {
                outcome = &mut news => {
                    has_news = outcome?;
                    follower.refresh().await?;
                }
                () = self.memory.time_to_unload(&follower.state) => {
                    let footprint = follower.into_state().footprint();
                    has_news = news.await?;
                    follower = Follower::reload(self, id, footprint).await?;
                }
            }
        }
        while !(follower.is_between_records() && until.holds(&follower.state))
            && follower.next().await?.is_some()
        {}
        // A task that settles as it ends has both events in one commit, and nobody should see half of it.
        follower.catch_up().await?;
        Ok(follower)
    }
}
