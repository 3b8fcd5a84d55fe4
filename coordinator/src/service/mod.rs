//! The operations that users can ask for, and who may ask.

mod access;
mod agents;
mod apply;
mod approvals;
mod backup;
mod callers;
mod card_check;
mod card_watch;
mod children;
mod comparison;
mod conformance;
mod contexts;
mod drift;
mod evidence;
mod exchange;
mod export;
mod failure;
mod herald;
mod history;
mod keys;
mod listing;
mod new_task;
mod oidc;
mod outline;
mod overview;
mod pausing;
mod pinning;
mod plans;
mod providers;
mod quotas;
mod redrive;
mod repinning;
mod reply;
mod resolve;
mod retention;
pub(crate) mod story;
mod tasks;
mod testimony;
mod trials;
mod usage;
mod views;

pub(crate) use access::DataDir;
pub(crate) use agents::AgentView;
pub(crate) use apply::{Applied, Apply, Lock};
pub(crate) use approvals::{ApprovalView, Decide, Decision};
pub(crate) use callers::Principal;
pub(crate) use card_check::{CardVerdict, CheckCard};
pub(crate) use comparison::Comparison;
pub(crate) use conformance::CheckConformance;
pub(crate) use contexts::{ContextName, ContextPage, ContextView, ContextsQuery, ErasedContext, Turn, TurnsQuery};
pub(crate) use drift::{CheckAgents, Checked, Finding};
pub(crate) use evidence::{Noted, Progress};
pub(crate) use export::{Entry, Period, SealLine, fold_seal};
pub(crate) use failure::{Code, Failure};
pub(crate) use herald::Herald;
pub(crate) use keys::{CreateKey, KeyView};
pub(crate) use listing::{TaskPage, TaskQuery, TaskSummary};
pub(crate) use oidc::{Issuer, IssuerSettings};
pub(crate) use pausing::Dependents;
pub(crate) use pinning::{AddAgent, CardSource};
pub(crate) use plans::{CheckedPlan, Graph, PlanView};
pub(crate) use providers::{AddModel, AddTools, Terms};
pub(crate) use redrive::Redrive;
pub(crate) use repinning::{Approve, Approved};
pub(crate) use reply::Answering;
pub(crate) use resolve::Resolve;
pub(crate) use retention::Erased;
pub(crate) use tasks::{PlanChoice, Submission, Submitted};
pub(crate) use testimony::Told;
pub(crate) use trials::{TestPlan, Tried};
pub(crate) use usage::{Grouping, Usage, UsageQuery, UsageRow};
pub(crate) use views::{ChildView, StepView, TaskView};

use crate::registry::Identity;
use crate::runtime::{Capacity, Runtime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

pub(crate) struct Service {
    pub runtime: Arc<Runtime>,
    data: DataDir,
    operator_token: String,
    issuers: OnceLock<Vec<Issuer>>,
    quotas: quotas::Quotas,
}

/// Something that was done, and what the operator should know about it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}WithWarnings")]
pub(crate) struct Done<T> {
    #[serde(flatten)]
    pub what: T,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Removed {
    pub removed: String,
}

fn refuse_unknown(keys: &a2a_types::Metadata) -> Result<(), Failure> {
    keys.keys()
        .next()
        .map_or(Ok(()), |key| Err(Code::Invalid.because(format!("the request has an unknown key, `{key:.100}`"))))
}

impl Service {
    /// Opens the store. [`Runtime::drain`] closes it.
    pub(crate) async fn open(data: &DataDir, capacity: Capacity) -> Result<Arc<Self>, Failure> {
        let telemetry = crate::telemetry::Telemetry::from_env().map_err(|why| Code::Invalid.because(why))?;
        let operator_token = data.prepare()?;
        let ledger = data.open_ledger().await?;
        let identity = match ledger.cluster() {
            Some(cluster) => {
                let replace = |stored: Option<&str>| {
                    Identity::to_store(stored, &data.key_file()).map_err(|why| Code::Invalid.because(why))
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
}
