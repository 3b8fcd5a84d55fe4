//! The memory and the threads that requests share with running tasks.
//!
//! A large request reserves memory twice: before its body is received, and before that is parsed.
//! Each reservation lasts until the value that stands for it is dropped.

use super::{ResourceOps, ServiceError};
use muster_base::Caller;
use muster_core::machine::State;
use muster_engine::runtime::{MemoryReservation, UploadReservation};
use std::time::Duration;

impl ResourceOps<'_> {
    /// Reserves memory for a request body of this many bytes. It fails if none is free soon.
    pub(crate) async fn reserve_for_upload(
        self,
        caller: &Caller,
        bytes: usize,
    ) -> Result<UploadReservation, ServiceError> {
        Ok(self
            .runtime
            .memory
            .reserve_for_upload(caller, bytes)
            .await?)
    }

    /// Reserves memory for the parsed form of `json`. It fails if none is free soon.
    pub(crate) async fn reserve_for_parsing(
        self,
        json: &[u8],
    ) -> Result<MemoryReservation, ServiceError> {
        Ok(self.runtime.memory.reserve_for_parsing(json).await?)
    }

    /// Whether a reader should drop a large task's state now, because it has had it in memory for
    /// long enough and others wait for memory.
    pub(crate) fn must_unload(self, state: &State, loaded_for: Duration) -> bool {
        self.runtime.memory.must_unload_now(state, loaded_for)
    }

    /// Returns once a reader should drop a large task's state that has been idle since this call.
    pub(crate) async fn wait_until_unload_is_due(self, state: &State) {
        self.runtime.memory.wait_until_unload_due(state).await;
    }

    /// Runs a long computation on a thread of its own, so that it delays no task.
    pub(crate) async fn run_blocking<T>(self, work: impl FnOnce() -> T) -> T {
        self.runtime.run_blocking(work).await
    }
}
