//! Keeps the process within `--max-memory`, by sharing that out.
//!
//! | Part | For |
//! |---|---|
//! | A quarter | Large tasks' states, in drivers and followers. One that only waits is unloaded, and folded again for news |
//! | A quarter | Small tasks, which [`Shares`](super::caller_shares::Shares) counts |
//! | An eighth | Large requests while they are parsed |
//! | An eighth | Large requests while they arrive |
//! | The rest | The copies that a thread makes as it works, and caches |
//!
//! Whoever has room in one part may wait for a part above it in this table, and never for the same or one below.

use super::memory_pool::{BUSY, LARGE, Pool, Room};
use crate::runtime::{RuntimeError, locked};
use a2a_types::MAX_BODY_BYTES;
use bytesize::ByteSize;
use muster_base::Caller;
use muster_core::machine::{State, footprint_of_text};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

/// How long a caller is kept waiting for room. It is less than a request may stall for.
const PATIENCE: Duration = Duration::from_secs(8);
/// A task stays loaded for this long, and for ten times as long as folding it would take.
const LEAST_STAY: Duration = Duration::from_millis(250);
const STAY_FOR_EACH_MIB: Duration = Duration::from_millis(10);
const STAY_FOR_EACH_CHILD: Duration = Duration::from_micros(300);
/// While others wait for room, one that has been idle this long goes at once.
const IDLE_UNDER_PRESSURE: Duration = Duration::from_millis(20);
const RETURN_PAUSE: Duration = Duration::from_secs(1);
/// Each may hold a record of up to 16 MiB that has no room yet.
const FIRST_READS: usize = 8;

pub struct Memory {
    limit: usize,
    pub states: Pool,
    requests: Pool,
    /// These count KiB. One caller may have half of them.
    uploads: Arc<Semaphore>,
    uploads_by_caller: Mutex<HashMap<Caller, Weak<Semaphore>>>,
    pub(crate) first_reads: Semaphore,
    /// The size of a task with several pages of records is known only once it is folded. So those go one at a time.
    pub(crate) long_fold: Arc<tokio::sync::Mutex<()>>,
}

/// Leave for a request's bytes to arrive.
pub struct UploadRoom {
    _permits: [OwnedSemaphorePermit; 2],
}

fn stay_of(state: &State) -> Duration {
    LEAST_STAY
        + STAY_FOR_EACH_MIB * (state.footprint() >> 20) as u32
        + STAY_FOR_EACH_CHILD * state.children.len() as u32
}

/// In KiB. It is enough for any one request.
fn uploads_of_one_caller(limit: usize) -> usize {
    (limit / 16).max(MAX_BODY_BYTES) >> 10
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            states: Pool::new(limit / 4),
            requests: Pool::new(limit / 8),
            uploads: Semaphore::new(2 * uploads_of_one_caller(limit)).into(),
            uploads_by_caller: Mutex::default(),
            first_reads: Semaphore::new(FIRST_READS),
            long_fold: Arc::default(),
        }
    }

    pub(crate) fn for_small_tasks(&self) -> usize {
        self.limit / 4
    }

    /// What one task's messages may take before it waits for agents to take some.
    pub(crate) fn for_outgoing(&self) -> usize {
        (2 * BUSY).min(self.limit / 16)
    }

    pub fn used(&self) -> usize {
        self.states.used() + self.requests.used()
    }

    pub fn full(&self) -> RuntimeError {
        RuntimeError::OutOfMemory(ByteSize(self.limit as u64))
    }

    /// For a caller, who can be told to come back.
    pub(crate) async fn soon<T>(&self, wait: impl Future<Output = T>) -> Result<T, RuntimeError> {
        timeout(PATIENCE, wait).await.map_err(|_| self.full())
    }

    /// Room for a request's JSON, parsed, and for one copy of that.
    pub async fn room_to_parse(&self, json: &[u8]) -> Result<Room, RuntimeError> {
        let bytes = 2 * footprint_of_text(json);
        if bytes < LARGE {
            return Ok(self.requests.take(0));
        } else if bytes > self.limit / 2 {
            return Err(RuntimeError::TooLarge(
                ByteSize(2 * bytes as u64),
                ByteSize(self.limit as u64),
            ));
        }
        let wait = async {
            let room = self.requests.room_for(bytes).await;
            // It is about to become a task, which takes its room without waiting. So it waits its turn there now.
            drop(self.states.room_for(bytes).await);
            room
        };
        self.soon(wait).await
    }

    pub async fn room_to_receive(
        &self,
        caller: &Caller,
        bytes: usize,
    ) -> Result<UploadRoom, RuntimeError> {
        let own = {
            let mut all = locked(&self.uploads_by_caller);
            all.retain(|_, own| own.strong_count() > 0);
            let new = || Arc::new(Semaphore::new(uploads_of_one_caller(self.limit)));
            let own = all.get(caller).and_then(Weak::upgrade).unwrap_or_else(new);
            all.insert(caller.clone(), Arc::downgrade(&own));
            own
        };
        let kib = (bytes.min(MAX_BODY_BYTES) >> 10) as u32;
        let wait = async {
            let own = own.acquire_many_owned(kib).await.ok()?;
            Some(UploadRoom {
                _permits: [
                    own,
                    Arc::clone(&self.uploads)
                        .acquire_many_owned(kib)
                        .await
                        .ok()?,
                ],
            })
        };
        self.soon(wait).await?.ok_or_else(|| self.full())
    }

    /// The allocator keeps what large tasks have freed for as long as it is idle. This runs until it is dropped.
    pub async fn return_to_the_system(&self) {
        let mut used = self.states.used.subscribe();
        while used.changed().await.is_ok() {
            sleep(RETURN_PAUSE).await;
            mimalloc::collect(true);
        }
    }

    /// Returns once a large task that has been idle since this call should be unloaded.
    pub async fn time_to_unload(&self, state: &State) {
        sleep(IDLE_UNDER_PRESSURE).await;
        let mut pressure = self.states.pressure.subscribe();
        let _ = timeout(
            stay_of(state),
            pressure.wait_for(|is_pressing| *is_pressing),
        )
        .await
        .map(drop);
    }

    /// Whether a large task that is never idle has had its turn, and must make way for those that wait.
    pub fn must_make_way(&self, state: &State, loaded_for: Duration) -> bool {
        *self.states.pressure.borrow() && loaded_for >= stay_of(state)
    }
}
