//! What the stores keep for schedules, beside the registry's chain that defines them.
//!
//! | Table | Holds | Why it is not in the chain |
//! |---|---|---|
//! | `schedules` | A schedule's progress | It changes at every tick |
//! | `schedule_inputs` | A schedule's input | It is users' content, so it must be able to go away |
//!
//! An input is stored first, and the registry then refers to it by a salted digest. So the chain
//! vouches for the input, and reveals nothing of it once it has been deleted.

use muster_base::Digest;
use uuid::Uuid;

/// A schedule's progress, which the ledger does not interpret.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleRow {
    /// The number of the registry's record that added the schedule.
    pub id: u32,
    /// How often the progress has been saved. It is 0 before the first time.
    pub version: i64,
    pub progress: String,
}

pub(crate) struct SaltedInput {
    pub salt: Vec<u8>,
    pub content: String,
}

impl SaltedInput {
    pub(crate) fn new(content: String) -> Self {
        let salt = Uuid::new_v4().into();
        Self { salt, content }
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of_fields(&[&self.salt, self.content.as_bytes()])
    }
}
