//! A plan as the registry stores it.

use muster_base::Digest;
use muster_core::plan::Plan;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::{Arc, OnceLock};

/// The serialized fields are the payload of a `plan_added` record.
#[derive(Serialize, Deserialize)]
pub struct StoredPlan {
    /// The plan as JSON.
    pub document: Arc<Value>,
    /// The file as it was written, with its comments.
    pub source: String,
    #[serde(skip)]
    pub digest: Digest,
    #[serde(skip)]
    compiled: OnceLock<Result<Arc<Plan>, String>>,
}

impl StoredPlan {
    pub fn new(plan: &Plan, source: String) -> Self {
        Self {
            document: Arc::clone(&plan.document),
            source,
            digest: plan.digest,
            compiled: OnceLock::new(),
        }
    }

    pub(super) fn from_payload(payload: &str, digest: Digest) -> serde_json::Result<Self> {
        Ok(Self {
            digest,
            ..serde_json::from_str(payload)?
        })
    }

    /// The compiled plan. It is compiled on first use, and the result is kept.
    pub fn plan(&self) -> Result<Arc<Plan>, String> {
        self.compiled
            .get_or_init(|| Plan::compile(Arc::clone(&self.document)).map(Arc::new))
            .clone()
    }

    /// `None` if the plan's description is missing or blank.
    pub fn description(&self) -> Option<&str> {
        self.document["description"]
            .as_str()
            .filter(|text| !text.trim().is_empty())
    }
}
