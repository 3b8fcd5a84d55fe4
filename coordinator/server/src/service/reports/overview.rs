//! How the coordinator as a whole stands: for the person on call, and for Prometheus.

use super::outline::worst_child;
use crate::service::tasks::children::ChildRow;
use crate::service::tasks::listing::TaskSummary;
use crate::service::{Code, Failure, MonitoringOps, ReportOps};
use jiff::Timestamp;
use muster_base::{AgentName, json_schemas};
use muster_core::machine::{Need, Stage, State};
use muster_engine::runtime::{Health, RuntimeError, Until};
use muster_engine::telemetry::Readings;
use muster_ledger::ListFilter;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

const SHOWN: u32 = 5;

#[derive(Serialize, JsonSchema)]
pub(crate) struct Overview {
    needs: BTreeMap<Need, Sample>,
    agents: Vec<AgentHealth>,
    /// The working tasks that have gone the longest without an update.
    slowest: Sample,
    /// The latest that have failed.
    failed: Sample,
    /// How many tasks are in each state.
    states: BTreeMap<String, u32>,
}

/// How many tasks there are of a kind, and a few of them.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TaskSample")]
struct Sample {
    total: u32,
    tasks: Vec<Case>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TaskCase")]
struct Case {
    task: TaskSummary,
    status: String,
    /// The child that it is about.
    child: Option<ChildRow>,
    /// How many more of its children have the same need.
    others: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentHealth {
    name: AgentName,
    #[schemars(with = "Option<json_schemas::Time>")]
    drifted_at: Option<Timestamp>,
    #[schemars(with = "Option<json_schemas::Time>")]
    paused_at: Option<Timestamp>,
    #[serde(flatten)]
    health: Health,
}

impl ReportOps<'_> {
    async fn sample(self, filter: ListFilter, need: Option<Need>) -> Result<Sample, Failure> {
        let (page, mut tasks) = (
            self.runtime.ledger.list(filter, None, SHOWN).await?,
            Vec::new(),
        );
        let view = move |state: &State| {
            let mut needy = state.needy().filter(|(_, own)| Some(*own) == need);
            let child = needy
                .next()
                .map(|(child, _)| ChildRow::of(state, state.child(child)));
            (
                crate::service::audit::describe::status(state),
                child.or_else(|| worst_child(state)),
                needy.count(),
            )
        };
        for task in page.tasks.into_iter().filter_map(TaskSummary::of) {
            let (status, child, others) = match self.runtime.look(task.id, Until::Now, view).await {
                // One damaged task must not hide the others.
                Err(why @ (RuntimeError::Damaged(..) | RuntimeError::Erased(_))) => {
                    (why.to_string(), None, 0)
                }
                seen => seen?,
            };
            tasks.push(Case {
                task,
                status,
                child,
                others,
            });
        }
        Ok(Sample {
            total: page.total,
            tasks,
        })
    }

    pub(crate) async fn overview(self) -> Result<Overview, Failure> {
        let mut needs = BTreeMap::new();
        for need in Need::ALL {
            // Those that wait have deadlines, so the oldest is the most pressing. Trouble is news when it is fresh.
            let oldest_first = matches!(need, Need::Approval | Need::Question);
            needs.insert(
                need,
                self.sample(
                    ListFilter {
                        needs: Some(need.bit()),
                        oldest_first,
                        ..ListFilter::default()
                    },
                    Some(need),
                )
                .await?,
            );
        }
        let in_state = |state: Stage, oldest_first| ListFilter {
            state: Some(state.to_string()),
            oldest_first,
            ..ListFilter::default()
        };
        Ok(Overview {
            needs,
            agents: self.service.monitoring().agent_health(),
            slowest: self.sample(in_state(Stage::Working, true), None).await?,
            failed: self.sample(in_state(Stage::Failed, false), None).await?,
            states: self
                .runtime
                .ledger
                .count_by_state(None)
                .await?
                .into_iter()
                .collect(),
        })
    }
}

impl MonitoringOps<'_> {
    pub(crate) fn agent_health(self) -> Vec<AgentHealth> {
        let catalogue = self.runtime.registry.catalogue();
        let each = catalogue.agents.iter().map(|(name, agent)| AgentHealth {
            name: name.clone(),
            drifted_at: agent.drift.as_ref().map(|drift| drift.since.timestamp()),
            paused_at: agent.paused_at.map(|since| since.timestamp()),
            health: self.runtime.health(name),
        });
        each.collect()
    }

    pub(crate) fn is_draining(self) -> bool {
        self.runtime.is_draining()
    }

    pub(crate) fn count_failed_authentication(self) {
        self.runtime.telemetry.metrics.failed_authentications.inc();
    }

    /// It answers without the ledger too, since that is when it is needed most.
    pub(crate) async fn metrics(self) -> Result<String, Failure> {
        let count = |sets: Vec<(u8, u32)>| {
            let with = |need: Need| {
                sets.iter()
                    .filter(|(set, _)| set & need.bit() != 0)
                    .map(|(_, tasks)| tasks)
                    .sum()
            };
            Need::ALL.map(|need| (need, with(need))).to_vec()
        };
        let row = |AgentHealth {
                       name,
                       drifted_at,
                       paused_at,
                       health,
                   }| {
            let [down, drifted, paused] =
                [health.down, drifted_at.is_some(), paused_at.is_some()].map(i64::from);
            (
                name,
                [
                    health.queued.into(),
                    health.in_flight.into(),
                    down,
                    drifted,
                    paused,
                ],
            )
        };
        let now = Readings {
            is_ready: self.check_ready().await.is_ok(),
            running: self.runtime.tasks_in_memory(),
            reserved_bytes: self.runtime.memory.used(),
            plans: self
                .runtime
                .registry
                .catalogue()
                .plans
                .keys()
                .cloned()
                .collect(),
            agents: self.agent_health().into_iter().map(row).collect(),
            waits: self.runtime.agent_waits(),
            needing: self
                .runtime
                .ledger
                .count_by_needs()
                .await
                .map(count)
                .unwrap_or_default(),
        };
        self.runtime
            .telemetry
            .metrics
            .encode(&now)
            .map_err(|error| Code::Unavailable.because(error))
    }
}
