//! What a replay against a candidate reports: before its calls, for each of them, and at its end.

use super::AgreedCalls;
use crate::service::replay::walk::PassedOverCounts;
use muster_base::PlanName;
use muster_core::plan::Diagnostic;
use muster_core::replay::candidate::{CallVerdict, Comparison, NotSent};
use muster_core::replay::diff::{FieldCount, FieldTally};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use url::Url;

/// What a replay against a candidate would send.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallEstimate {
    /// Send this with the same request to make the calls.
    pub agreed: AgreedCalls,
    pub plan: PlanName,
    /// Where the calls would go.
    pub endpoint: Url,
    /// The version on the candidate's card.
    pub version: String,
    /// How many tasks the calls are from.
    pub tasks: usize,
    /// How many recorded calls of the named steps would not be sent, by cause.
    pub not_sent: BTreeMap<NotSent, usize>,
    /// The tasks that cannot be read.
    pub passed_over: PassedOverCounts,
    /// Warnings about the plan.
    pub diagnostics: Vec<Diagnostic>,
    /// Warnings about the candidate's card.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AgentReplayLine {
    Call(Comparison),
    /// The last line.
    Summary(AgentReplaySummary),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentReplaySummary {
    pub calls: usize,
    /// How many of the candidate's answers pass the schema.
    pub passed_schema: usize,
    /// How many of those pass the checks too.
    pub passed_checks: usize,
    pub verdicts: BTreeMap<CallVerdict, usize>,
    /// The 20 fields that differ most often.
    pub fields: Vec<FieldCount>,
    /// Both latencies are of the calls that the candidate answered. They are null if it answered
    /// none.
    pub recorded_latency: Option<Latency>,
    pub candidate_latency: Option<Latency>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CallLatency")]
pub struct Latency {
    pub p50_ms: u64,
    pub p95_ms: u64,
}

impl Latency {
    fn of(mut times_ms: Vec<u64>) -> Option<Self> {
        times_ms.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (times_ms.len() * percent).div_ceil(100);
            times_ms.get(rank.checked_sub(1)?).copied()
        };
        Some(Self {
            p50_ms: percentile(50)?,
            p95_ms: percentile(95)?,
        })
    }
}

/// Adds up comparisons.
#[derive(Default)]
pub(super) struct Tally {
    verdicts: BTreeMap<CallVerdict, usize>,
    fields: FieldTally,
    recorded_ms: Vec<u64>,
    candidate_ms: Vec<u64>,
}

impl Tally {
    pub(super) fn add(&mut self, call: &Comparison) {
        *self.verdicts.entry(call.verdict).or_default() += 1;
        self.fields.add(&call.diff);
        if call.verdict.is_answer() {
            self.recorded_ms.push(call.recorded_ms);
            self.candidate_ms.push(call.candidate_ms);
        }
    }

    pub(super) fn into_summary(self) -> AgentReplaySummary {
        let count = |verdict| self.verdicts.get(&verdict).copied().unwrap_or_default();
        let passed_checks =
            count(CallVerdict::Same) + count(CallVerdict::Fixed) + count(CallVerdict::Different);
        AgentReplaySummary {
            calls: self.verdicts.values().sum(),
            passed_schema: passed_checks + count(CallVerdict::FailsCheck),
            passed_checks,
            fields: self.fields.most_frequent(),
            recorded_latency: Latency::of(self.recorded_ms),
            candidate_latency: Latency::of(self.candidate_ms),
            verdicts: self.verdicts,
        }
    }
}
