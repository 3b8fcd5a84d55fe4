//! The plan catalogue.

pub(super) mod apply;
pub(super) mod plan_tests;

use super::{Code, Done, Failure, PlanOps, Removed};
use muster_base::{AgentName, Caller, Digest, PlanName, did_you_mean};
use muster_core::plan::{Diagnostic, Plan, Program, Source};
use muster_engine::registry::{Catalogue, Change, StoredPlan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PlanView {
    pub name: PlanName,
    pub digest: Digest,
    pub description: Option<String>,
    pub agents: BTreeSet<AgentName>,
    /// What has gone wrong since it was added, because of a change to its agents or its nested plans.
    pub problems: Vec<String>,
    /// The file as it was written, and the document with its schemas in it, when one plan is asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document: Option<Arc<Value>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CheckedPlan {
    pub name: PlanName,
    pub digest: Digest,
    /// Only warnings, since the plan passed.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Graph {
    pub mermaid: String,
    pub steps: Vec<muster_core::plan::Node>,
}

impl Graph {
    pub fn of(plan: &Plan) -> Self {
        Self {
            mermaid: plan.mermaid(),
            steps: plan.graph(),
        }
    }
}

impl PlanView {
    fn of(plan: Arc<Plan>, catalogue: &Catalogue) -> Self {
        let (agents, problems) = match Program::link(Arc::clone(&plan), catalogue) {
            Ok(program) => (
                program.agents(&catalogue.snapshots),
                program.check_agents(&catalogue.snapshots),
            ),
            Err(problem) => (BTreeSet::new(), vec![problem]),
        };
        Self {
            name: plan.name.clone(),
            digest: plan.digest,
            description: plan.description.clone(),
            agents,
            problems: problems.iter().map(|problem| problem.in_words()).collect(),
            source: None,
            document: None,
        }
    }
}

pub(super) fn find<'a>(catalogue: &'a Catalogue, name: &str) -> Result<&'a StoredPlan, Failure> {
    catalogue
        .plans
        .get(name)
        .map(|stored| &**stored)
        .ok_or_else(|| {
            let known = catalogue.plans.keys().map(PlanName::as_str);
            Code::NotFound.because(format!(
                "no plan is stored as `{name:.100}`; {}",
                did_you_mean(name, known)
            ))
        })
}

pub(super) fn compiled(stored: &StoredPlan) -> Result<Arc<Plan>, Failure> {
    stored.plan().map_err(|why| {
        Code::BadPlan.because(format!(
            "the stored plan cannot be read: {why}; add it again"
        ))
    })
}

/// What is wrong with the stored plans after a change to the registry, and was not before it.
pub(super) fn new_problems(before: &Catalogue, after: &Catalogue) -> Vec<String> {
    let problems = |catalogue: &Catalogue| {
        let views = catalogue
            .plans
            .values()
            .filter_map(|stored| Some(PlanView::of(stored.plan().ok()?, catalogue)));
        views
            .flat_map(|view| {
                view.problems
                    .into_iter()
                    .map(move |problem| format!("plan `{}`: {problem}", view.name))
            })
            .collect::<Vec<_>>()
    };
    let old = problems(before);
    problems(after)
        .into_iter()
        .filter(|problem| !old.contains(problem))
        .collect()
}

/// The change that stores a plan, unless it is there already.
pub(super) fn storing(catalogue: &Catalogue, plan: &Plan, source: &Source) -> Option<Change> {
    let is_there = catalogue
        .plans
        .get(&plan.name)
        .is_some_and(|old| old.digest == plan.digest && old.source == source.text);
    let stored = || Some(StoredPlan::new(plan, source.text.clone()).into());
    (!is_there).then(|| Change::PlanAdded {
        name: plan.name.clone(),
        digest: plan.digest,
        plan: stored(),
    })
}

impl PlanOps<'_> {
    /// Compiling may take a while, which must not hold up running tasks.
    pub(super) async fn compile(
        self,
        source: Source,
    ) -> Result<(Arc<Plan>, Vec<Diagnostic>, Source), Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let checking = tokio::task::spawn_blocking(move || {
            source
                .check(&*catalogue, Some(&catalogue.snapshots))
                .map(|(program, notes)| (program.root, notes, source))
        });
        Ok(checking.await.map_err(|error| {
            Code::BadPlan.because(format!("the plan could not be checked: {error}"))
        })??)
    }

    /// A plan that a caller has sent with its message.
    pub(super) async fn compile_own(
        self,
        who: &super::Principal,
        text: String,
    ) -> Result<Arc<Plan>, Failure> {
        if !who.grant.own_plans && !who.is_operator() {
            let why = format!(
                "`{}` may not send a plan of its own; that takes a key which is made with `--own-plans`",
                who.caller
            );
            return Err(Code::Forbidden.because(why));
        }
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let pins = match &who.grant.may_call[..] {
            [] => catalogue.snapshots.clone(),
            allowed => muster_core::plan::narrowed(&catalogue.snapshots, allowed),
        };
        let wrong = |why: String| {
            a2a_types::Error::invalid_field(
                &format!("message.metadata[\"{}\"].plan", a2a_types::COORDINATION_URI),
                why,
            )
        };
        let source = Source {
            file: "plan".into(),
            text,
            schemas: Default::default(),
            unreadable: Default::default(),
        };
        let checked = tokio::task::spawn_blocking(move || source.confine(&pins))
            .await
            .map_err(|error| wrong(error.to_string()))?;
        let (plan, _) = checked.map_err(|all| {
            let each = all.iter().take(20).map(|one| {
                format!(
                    "{}{}",
                    one.message,
                    one.help
                        .as_ref()
                        .map(|help| format!("; {help}"))
                        .unwrap_or_default()
                )
            });
            wrong(each.collect::<Vec<_>>().join(". "))
        })?;
        // An approver, who is shown the name, would take it for the operator's.
        if catalogue.plans.contains_key(&plan.name) {
            return Err(wrong(format!(
                "`{}` is the name of a stored plan; choose another",
                plan.name
            ))
            .into());
        }
        Ok(plan)
    }

    pub(crate) async fn check(self, source: Source) -> Result<CheckedPlan, Failure> {
        let (plan, diagnostics, _) = self.compile(source).await?;
        Ok(CheckedPlan {
            name: plan.name.clone(),
            digest: plan.digest,
            diagnostics,
        })
    }

    /// A plan of the same name is replaced. Tasks that are running keep the one that they began with.
    pub(crate) async fn add(self, by: &Caller, source: Source) -> Result<CheckedPlan, Failure> {
        let (plan, diagnostics, source) = self.compile(source).await?;
        self.runtime
            .registry
            .change(by, |catalogue| {
                Ok::<_, Failure>(storing(catalogue, &plan, &source))
            })
            .await?;
        Ok(CheckedPlan {
            name: plan.name.clone(),
            digest: plan.digest,
            diagnostics,
        })
    }

    pub async fn list(self) -> Result<Vec<PlanView>, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        catalogue
            .plans
            .values()
            .map(|stored| Ok(PlanView::of(compiled(stored)?, &catalogue)))
            .collect()
    }

    pub async fn show(self, name: &PlanName) -> Result<PlanView, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let stored = find(&catalogue, name.as_str())?;
        let (source, document) = (
            Some(stored.source.clone()),
            Some(Arc::clone(&stored.document)),
        );
        Ok(PlanView {
            source,
            document,
            ..PlanView::of(compiled(stored)?, &catalogue)
        })
    }

    pub async fn graph(self, name: &PlanName) -> Result<Graph, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        Ok(Graph::of(&*compiled(find(&catalogue, name.as_str())?)?))
    }

    pub(crate) async fn remove(
        self,
        by: &Caller,
        name: &PlanName,
    ) -> Result<Done<Removed>, Failure> {
        let propose = |catalogue: &Catalogue| {
            find(catalogue, name.as_str()).map(|_| Some(Change::PlanRemoved { name: name.clone() }))
        };
        let (before, after) = self.runtime.registry.change(by, propose).await?;
        Ok(Done {
            what: Removed {
                removed: name.to_string(),
            },
            warnings: new_problems(&before, &after),
        })
    }
}
