//! A task in sum: its plan's graph, with counts in place of children.

use crate::service::tasks::children::{ChildRow, state_of, urgency};
use crate::service::tasks::views::Standing;
use crate::service::{Failure, ReportOps};
use a2a_types::Part;
use muster_base::{TaskId, json_schemas};
use muster_core::machine::State;
use muster_core::plan::Node;
use muster_engine::registry::Catalogue;
use muster_engine::runtime::{Until, program_of};
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

const MOST_NEEDY: usize = 20;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outline {
    #[serde(flatten)]
    task: Standing,
    /// The parts of the caller's message.
    #[schemars(with = "Vec<json_schemas::Part>")]
    asked: Vec<Part>,
    redriven_as: Option<TaskId>,
    graph: Vec<Node>,
    /// By the names of the step and of those around it, joined by dots.
    steps: BTreeMap<String, StepTally>,
    /// The first children that need a person, and how many do.
    needy: Vec<ChildRow>,
    needy_count: usize,
}

/// A step, over all its runs.
#[derive(Default, Serialize, JsonSchema)]
struct StepTally {
    runs: BTreeMap<&'static str, usize>,
    slots: usize,
    filled: usize,
    children: BTreeMap<&'static str, usize>,
    /// What the latest run that had something to say said.
    detail: Option<String>,
}

impl Outline {
    fn of(state: &State, catalogue: &Catalogue) -> Self {
        let (mut steps, mut children) = (
            BTreeMap::<_, StepTally>::new(),
            vec![BTreeMap::new(); state.runs.len()],
        );
        for child in state.workers() {
            *children[child.run.0]
                .entry(state_of(state, child))
                .or_insert(0) += 1;
        }
        for (run, children) in state
            .runs
            .iter()
            .zip(children)
            .filter(|(run, _)| run.recheck_for.is_none())
        {
            let tally = steps.entry(state.place(run, None).step).or_default();
            children
                .into_iter()
                .for_each(|(word, count)| *tally.children.entry(word).or_default() += count);
            // A round has the name of its repeat, which speaks for it.
            if !state.is_round(run) {
                *tally.runs.entry(state.step_state(run).0).or_default() += 1;
                (tally.slots, tally.filled) = (tally.slots + run.size, tally.filled + run.filled);
                tally.detail = run.detail.clone().or(tally.detail.take());
            }
        }
        Self {
            task: Standing::of(state),
            asked: state.request.message.parts.clone(),
            redriven_as: None,
            graph: program_of(state, catalogue)
                .map(|program| {
                    let proposal = |run| {
                        Some((
                            state.latest_proposal(&program, run)?,
                            state.place(run, None).step,
                        ))
                    };
                    let latest: BTreeMap<_, _> = state
                        .runs
                        .iter()
                        .filter_map(proposal)
                        .map(|(plan, step)| (step, plan))
                        .collect();
                    program.graph(&|name| steps.contains_key(name), &|name| {
                        latest.get(name).copied()
                    })
                })
                .unwrap_or_default(),
            steps,
            needy: state
                .needy()
                .take(MOST_NEEDY)
                .map(|(child, _)| ChildRow::of(state, state.child(child)))
                .collect(),
            needy_count: state.needy().count(),
        }
    }
}

/// The child that best tells why the task is as it is.
pub(crate) fn worst_child(state: &State) -> Option<ChildRow> {
    let worst = state
        .children
        .iter()
        .min_by_key(|child| urgency(state, child));
    worst
        .filter(|child| !child.is_accepted())
        .map(|child| ChildRow::of(state, child))
}

impl ReportOps<'_> {
    pub(crate) async fn outline(self, id: TaskId) -> Result<Outline, Failure> {
        let catalogue = self.runtime.registry.catalogue();
        let outline = self
            .runtime
            .look(id, Until::Now, move |state| Outline::of(state, &catalogue))
            .await?;
        let redrive = self
            .runtime
            .ledger
            .find_by_dedupe_key(crate::service::tasks::redrive::redrive_key(id))
            .await?;
        Ok(Outline {
            redriven_as: redrive.and_then(|(chain, _)| chain.task()),
            ..outline
        })
    }
}
