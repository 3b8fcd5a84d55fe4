//! Keeps the process within `--max-memory`, by dividing that among the things that can be large.
//!
//! Nothing here measures the allocator. Whoever is about to hold something large estimates its
//! size, and first reserves that much from the right part of the budget.
//!
//! | Part      | For                                            | When it is full                |
//! |-----------|------------------------------------------------|--------------------------------|
//! | A quarter | Large tasks' states, in drivers and followers  | Idle ones are unloaded         |
//! | A quarter | Small tasks, which `caller_shares` counts      | New tasks are refused          |
//! | An eighth | Large requests while they are parsed           | Callers wait, then are refused |
//! | An eighth | Large requests while they arrive               | Callers wait, then are refused |
//! | The rest  | Caches, and copies that a thread makes at work | It is not counted              |
//!
//! # Who calls what
//!
//! A large request moves up that table:
//!
//! 1. The front calls [`MemoryBudget::reserve_for_upload`] before it reads the body.
//! 2. It calls [`MemoryBudget::reserve_for_parsing`] before it parses the body.
//! 3. The request becomes a task, whose driver keeps a reservation in [`MemoryBudget::states`] and
//!    resizes it after each decision. A follower reserves there too, before it folds a task.
//! 4. Whoever holds a large state and only waits asks [`MemoryBudget::must_unload_now`] and
//!    [`MemoryBudget::wait_until_unload_due`] when to drop it. It folds the task again for news.
//!
//! # What must hold
//!
//! - Whoever has a reservation in one part may wait for a part above it in the table, and never for
//!   the same part or one below. That order rules out deadlock.
//! - What is in memory already is counted at once, even if that overfills its part. Only what is
//!   still to be loaded waits.

use super::memory_pool::{BUSY_BYTES, LARGE_BYTES, MemoryPool, MemoryReservation};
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

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How long a caller is kept waiting for memory. It is less than a request may stall for.
const CALLER_TIMEOUT: Duration = Duration::from_secs(8);

/// A task stays loaded for this long, plus about ten times as long as folding it again would take.
const BASE_STAY: Duration = Duration::from_millis(250);
const STAY_PER_MIB: Duration = Duration::from_millis(10);
const STAY_PER_CHILD: Duration = Duration::from_micros(300);
/// While others wait for memory, a task is unloaded as soon as it has been idle for this long.
const IDLE_TIME_UNDER_PRESSURE: Duration = Duration::from_millis(20);

/// How long after a change in use the allocator is told to release what has been freed.
const RELEASE_DELAY: Duration = Duration::from_secs(1);
const MAX_FIRST_PAGE_READS: usize = 8;

pub struct MemoryBudget {
    /// `--max-memory`, in bytes.
    limit: usize,
    /// For large tasks' states.
    pub(crate) states: MemoryPool,
    /// For large requests while they are parsed.
    requests: MemoryPool,
    /// For large requests while they arrive. Each of its permits stands for a KiB.
    uploads: Arc<Semaphore>,
    /// The same for each caller that is uploading, who may have half of `uploads`.
    uploads_by_caller: Mutex<HashMap<Caller, Weak<Semaphore>>>,
    /// Limits the reads of tasks' first pages. Each such read may hold a record of up to 40 MiB
    /// before anything has been reserved for it.
    pub(crate) first_page_reads: Semaphore,
    /// Held while a task with several pages of records is folded. The size of such a task is known
    /// only afterwards, so they go one at a time.
    pub(crate) long_fold: Arc<tokio::sync::Mutex<()>>,
}

/// Memory for a request's bytes while they arrive. It is given back when it is dropped.
pub struct UploadReservation {
    _of_caller: OwnedSemaphorePermit,
    _of_process: OwnedSemaphorePermit,
}

/// How long a large task stays loaded, so that most of its time is not spent on folding it.
fn stay_time(state: &State) -> Duration {
    let mebibytes = (state.memory().footprint() / MIB) as u32;
    let children = state.children.len() as u32;
    BASE_STAY + STAY_PER_MIB * mebibytes + STAY_PER_CHILD * children
}

/// A sixteenth of the limit, but always enough for any one request.
fn upload_kib_per_caller(limit: usize) -> usize {
    (limit / 16).max(MAX_BODY_BYTES) / KIB
}

impl MemoryBudget {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            states: MemoryPool::new(limit / 4),
            requests: MemoryPool::new(limit / 8),
            uploads: Arc::new(Semaphore::new(2 * upload_kib_per_caller(limit))),
            uploads_by_caller: Mutex::default(),
            first_page_reads: Semaphore::new(MAX_FIRST_PAGE_READS),
            long_fold: Arc::default(),
        }
    }

    /// What all small tasks together may take.
    pub(super) fn max_small_task_bytes(&self) -> usize {
        self.limit / 4
    }

    /// What one task's messages may take before it waits for agents to accept some.
    pub(super) fn max_outgoing_bytes(&self) -> usize {
        (2 * BUSY_BYTES).min(self.limit / 16)
    }

    /// The bytes that are reserved for large states and for parsing.
    pub fn used(&self) -> usize {
        self.states.used() + self.requests.used()
    }

    pub(super) fn out_of_memory(&self) -> RuntimeError {
        RuntimeError::OutOfMemory(ByteSize(self.limit as u64))
    }

    /// Gives up on a wait for memory after a while. It is for callers, who can be told to retry.
    pub(crate) async fn with_caller_timeout<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<T, RuntimeError> {
        let result = timeout(CALLER_TIMEOUT, wait).await;
        result.map_err(|_| self.out_of_memory())
    }

    /// Reserves memory for `bytes` of a request's body, within both the caller's limit and the
    /// process's.
    pub async fn reserve_for_upload(
        &self,
        caller: &Caller,
        bytes: usize,
    ) -> Result<UploadReservation, RuntimeError> {
        let caller_uploads = self.upload_semaphore_for(caller);
        let kib = (bytes.min(MAX_BODY_BYTES) / KIB) as u32;
        let wait = async {
            let of_caller = caller_uploads.acquire_many_owned(kib).await.ok()?;
            let all_uploads = Arc::clone(&self.uploads);
            let of_process = all_uploads.acquire_many_owned(kib).await.ok()?;
            Some(UploadReservation {
                _of_caller: of_caller,
                _of_process: of_process,
            })
        };
        let reservation = self.with_caller_timeout(wait).await?;
        reservation.ok_or_else(|| self.out_of_memory())
    }

    /// Finds or makes the caller's semaphore. It lives for as long as an upload uses it.
    fn upload_semaphore_for(&self, caller: &Caller) -> Arc<Semaphore> {
        let mut by_caller = locked(&self.uploads_by_caller);
        by_caller.retain(|_, semaphore| semaphore.strong_count() > 0);
        if let Some(semaphore) = by_caller.get(caller).and_then(Weak::upgrade) {
            return semaphore;
        }
        let semaphore = Arc::new(Semaphore::new(upload_kib_per_caller(self.limit)));
        by_caller.insert(caller.clone(), Arc::downgrade(&semaphore));
        semaphore
    }

    /// Reserves memory for a request's JSON once it is parsed, and for one copy of that.
    pub async fn reserve_for_parsing(
        &self,
        json: &[u8],
    ) -> Result<MemoryReservation, RuntimeError> {
        let bytes = 2 * footprint_of_text(json);
        if bytes < LARGE_BYTES {
            return Ok(self.requests.force_reserve(0));
        }
        if bytes > self.limit / 2 {
            let needed_limit = ByteSize(2 * bytes as u64);
            let limit = ByteSize(self.limit as u64);
            return Err(RuntimeError::TooLarge(needed_limit, limit));
        }
        let wait = async {
            let reservation = self.requests.reserve(bytes).await;
            // The request is about to become a task, which reserves its state without waiting. So
            // the request does that waiting now.
            drop(self.states.reserve(bytes).await);
            reservation
        };
        self.with_caller_timeout(wait).await
    }

    /// Returns once a large task that has been idle since this call should be unloaded: after its
    /// stay time, or almost at once if others wait for memory.
    pub async fn wait_until_unload_due(&self, state: &State) {
        sleep(IDLE_TIME_UNDER_PRESSURE).await;
        let _ = timeout(stay_time(state), self.states.wait_for_pressure()).await;
    }

    /// Whether others wait for memory, and this large task has had its stay time. Without this, a
    /// task that is never idle would never be unloaded.
    pub fn must_unload_now(&self, state: &State, loaded_for: Duration) -> bool {
        self.states.is_under_pressure() && loaded_for >= stay_time(state)
    }

    /// Returns the memory that large tasks have freed to the operating system, since an idle
    /// allocator would keep it. This runs until it is dropped.
    pub async fn keep_releasing_freed_memory(&self) {
        let mut used = self.states.watch_used();
        while used.changed().await.is_ok() {
            sleep(RELEASE_DELAY).await;
            let force = true;
            mimalloc::collect(force);
        }
    }
}
