//! The operations that users can ask for, and who may ask.

mod agents;
mod approvals;
pub mod audit;
mod auth;
mod catalogue;
mod data_dir;
mod error;
mod forwarders;
mod handles;
mod plans;
mod reports;
mod resources;
mod tasks;
mod workers;

pub use agents::AgentView;
pub use agents::card_check::{CardVerdict, CheckCard};
pub use agents::comparison::Comparison;
pub use agents::conformance::CheckConformance;
pub use agents::dependents::Dependents;
pub use agents::drift::{CheckAgents, Checked, Finding};
pub use agents::pinning::{AddAgent, CardSource};
pub use agents::providers::{AddModel, AddTools, Terms};
pub use agents::repinning::{Approve, Approved};
pub use approvals::{ApprovalView, Decide, Decision};
pub use audit::events::{Noted, Progress};
pub(crate) use audit::export::Period;
pub use audit::export::{Entry, SealLine, fold_seal};
pub use audit::trail::Told;
pub use auth::keys::{CreateKey, KeyView};
pub use auth::oidc::{Issuer, IssuerSettings};
pub(crate) use auth::principal::Principal;
pub use data_dir::DataDir;
pub use error::{Code, Failure};
pub use handles::*;
pub use plans::apply::{Applied, Apply, Lock};
pub use plans::plan_tests::{TestPlan, Tried};
pub use plans::{CheckedPlan, Graph, PlanView};
pub use reports::usage::{Grouping, Usage, UsageQuery, UsageRow};
pub(crate) use tasks::Submission;
pub use tasks::contexts::{
    ContextName, ContextPage, ContextView, ContextsQuery, ErasedContext, Turn, TurnsQuery,
};
pub(crate) use tasks::listing::TaskSummary;
pub use tasks::listing::{TaskPage, TaskQuery};
pub use tasks::redrive::Redrive;
pub use tasks::reply::Answering;
pub use tasks::resolve::Resolve;
pub use tasks::views::{ChildView, StepView, TaskView};
pub use tasks::webhooks::Outbox;
pub use tasks::{PlanChoice, Submitted};
pub use workers::approval_notifier::ApprovalNotifier;
pub use workers::retention::Erased;

use muster_engine::registry::Identity;
use muster_engine::runtime::{Capacity, Runtime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

pub struct Service {
    pub runtime: Arc<Runtime>,
    data: DataDir,
    operator_token: String,
    issuers: OnceLock<Vec<Issuer>>,
    quotas: auth::caller_limits::Quotas,
}

/// Something that was done, and what the operator should know about it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}WithWarnings")]
pub struct Done<T> {
    #[serde(flatten)]
    pub what: T,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Removed {
    pub removed: String,
}

fn refuse_unknown(keys: &a2a_types::Metadata) -> Result<(), Failure> {
    keys.keys().next().map_or(Ok(()), |key| {
        Err(Code::Invalid.because(format!("the request has an unknown key, `{key:.100}`")))
    })
}

impl Service {
    /// Opens the store. [`Self::drain`] closes it.
    pub async fn open(data: &DataDir, capacity: Capacity) -> Result<Arc<Self>, Failure> {
        let telemetry = muster_engine::telemetry::Telemetry::from_env()
            .map_err(|why| Code::Invalid.because(why))?;
        let operator_token = data.prepare()?;
        let ledger = data.open_ledger().await?;
        let identity = match ledger.cluster() {
            Some(cluster) => {
                let replace = |stored: Option<&str>| {
                    Identity::to_store(stored, &data.key_file())
                        .map_err(|why| Code::Invalid.because(why))
                };
                Identity::of_a_cluster(cluster.signing_key(replace).await?)
            }
            None => Identity::at(data.key_file()),
        };
        let runtime = Runtime::new(ledger, identity, capacity, telemetry);
        // A damaged registry must not keep `ledger verify` from saying so. Whatever needs it reads it again and fails.
        let _ = runtime.registry.refresh().await;
        Ok(Arc::new(Self {
            runtime,
            data: data.clone(),
            operator_token,
            issuers: OnceLock::new(),
            quotas: Default::default(),
        }))
    }

    pub async fn drain(&self, patience: Option<std::time::Duration>) {
        self.runtime.drain(patience).await;
    }
}
