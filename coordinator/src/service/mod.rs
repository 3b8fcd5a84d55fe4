//! The operations that users can ask for, and who may ask.

mod access;
mod agents;
mod evidence;
mod failure;
mod history;
mod plans;
mod redrive;
mod reply;
mod resolve;
pub(crate) mod story;
mod tasks;
mod views;

pub(crate) use access::DataDir;
pub(crate) use agents::{AddAgent, AgentView, CardSource, fallback_warning, fetch_card};
pub(crate) use evidence::{Progress, Told};
pub(crate) use failure::{Code, Failure};
pub(crate) use plans::{CheckedPlan, Graph, PlanView};
pub(crate) use redrive::Redrive;
pub(crate) use reply::Answering;
pub(crate) use resolve::Resolve;
pub(crate) use tasks::{PlanChoice, Submission, Submitted, TaskPage, TaskQuery};
pub(crate) use views::{ChildView, StepView, TaskView};

use crate::ledger::Ledger;
use crate::runtime::{Capacity, Runtime};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(crate) struct Service {
    pub runtime: Arc<Runtime>,
    operator_token: String,
}

/// Something that was done, and what the operator should know about it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Done<T> {
    #[serde(flatten)]
    pub what: T,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Removed {
    pub removed: String,
}

impl Service {
    /// Opens the store. [`Runtime::drain`] closes it.
    pub(crate) async fn open(data: &DataDir, capacity: Capacity) -> Result<Arc<Self>, Failure> {
        let operator_token = data.prepare()?;
        let runtime = Runtime::new(Ledger::open(data.path())?, capacity);
        // A damaged registry must not keep `ledger verify` from saying so. Whatever needs it reads it again and fails.
        let _ = runtime.registry.refresh().await;
        Ok(Arc::new(Self { runtime, operator_token }))
    }
}
