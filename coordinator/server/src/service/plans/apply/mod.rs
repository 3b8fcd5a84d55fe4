//! Bringing the registry in line with a set of agents and plans, all at once or not at all.

use super::new_problems;
use crate::service::agents::comparison::is_grave;
use crate::service::agents::drift::CHECKS_AT_ONCE;
use crate::service::agents::pinning::Pinned;
use crate::service::agents::repinning::digest_start;
use crate::service::{AddAgent, CardSource, Code, Done, Failure, PlanOps};
use muster_base::{AgentName, Caller, PlanName};
use muster_core::plan::{Diagnostic, Plan, Source};
use muster_engine::registry::{Agent, Catalogue, Change, Pin, between_pins};
use schemars::JsonSchema;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;
use url::Url;

pub type Lock = BTreeMap<AgentName, Locked>;

/// What a lock file keeps of a pin.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    card: String,
    digest: String,
    version: String,
    endpoint: Url,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Apply {
    pub agents: Vec<AddAgent>,
    pub plans: Vec<Source>,
    pub lock: Lock,
    pub locked: bool,
    pub dry_run: bool,
    pub prune: bool,
    /// Agents whose cards may bring a new endpoint, or a change in authentication, perhaps only with a given digest.
    pub approve: BTreeMap<AgentName, Option<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub changes: Vec<Step>,
    pub lock: Lock,
    /// Warnings about the plans.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AppliedChange")]
pub struct Step {
    /// `add`, `change` or `remove`.
    pub action: String,
    /// `agent` or `plan`.
    pub kind: String,
    pub name: String,
    pub details: Vec<String>,
}

struct Found {
    pin: Arc<Pin>,
    /// Its agent has just been seen to serve an approved card, or one that is about to be.
    is_fresh: bool,
}

impl Locked {
    fn of(pin: &Pin) -> Self {
        Self {
            card: pin.source.clone(),
            digest: pin.digest.clone(),
            version: pin.version.clone(),
            endpoint: pin.endpoint.clone(),
        }
    }
}

impl Apply {
    /// The pin that stands, if the files ask for nothing else. A card that cannot be fetched is then no drift.
    fn standing<'a>(&self, wanted: &AddAgent, catalogue: &'a Catalogue) -> Option<&'a Agent> {
        let (agent, CardSource::Url(url)) = (catalogue.agents.get(&wanted.name)?, &wanted.card)
        else {
            return None;
        };
        let is_there = agent.pin.source == url.as_str();
        let is_as_asked = agent.pin.options == wanted.options
            && agent.pin.credentials == wanted.bound_credentials();
        let is_locked = self.lock.get(&wanted.name) == Some(&Locked::of(&agent.pin));
        (is_there && is_as_asked && is_locked).then_some(agent)
    }

    /// Why this pin may not be made, if it may not.
    fn objection(
        &self,
        name: &AgentName,
        Found { pin, is_fresh }: &Found,
        old: Option<&Agent>,
    ) -> Option<String> {
        let (entry, changes) = (
            self.lock.get(name),
            old.map(|old| between_pins(&old.pin, pin))
                .unwrap_or_default(),
        );
        let listed = |what: Vec<&str>| {
            what.iter()
                .map(|what| format!("\n    {what}"))
                .collect::<String>()
        };
        let is_approved = self.approve.get(name).is_some_and(|digest| {
            digest.as_deref().is_none_or(|digest| {
                digest_start(digest).is_ok_and(|start| pin.digest.starts_with(&start))
            })
        });
        match entry {
            _ if self.locked && !is_fresh && old.is_some_and(|old| old.drift.is_some()) => {
                return Some(
                    "its card cannot be fetched, and had drifted when it last could".into(),
                );
            }
            Some(entry) if *entry == Locked::of(pin) => return None,
            None if self.locked => {
                return Some("it is not in the lock file, for this environment".into());
            }
            Some(entry) if self.locked => {
                let [then, now] = [entry, &Locked::of(pin)].map(|one| {
                    format!("{:.19} from {}, for {}", one.digest, one.card, one.endpoint)
                });
                let changes = listed(changes.iter().map(|change| &*change.what).collect());
                return Some(format!("it is locked as {then}, and is now {now}{changes}"));
            }
            _ if is_approved
                || pin.card_url.is_none()
                || old.is_some_and(|old| old.approves(&pin.digest)) =>
            {
                return None;
            }
            _ => {}
        }
        // What the operator has written in a file needs no approval. What a card has done by itself does.
        let is_same_card =
            old.is_some_and(|old| old.pin.source == pin.source || old.pin.card_url == pin.card_url);
        let mut grave: Vec<_> = changes
            .iter()
            .filter(|change| is_same_card && is_grave(change))
            .map(|change| &*change.what)
            .collect();
        let has_moved = entry.is_some_and(|entry| {
            entry.card == pin.source && entry.digest != pin.digest && entry.endpoint != pin.endpoint
        });
        let moved = format!("calls would go to {}", pin.endpoint);
        grave.extend((has_moved && pin.options.endpoint.is_none()).then_some(&*moved));
        let flag = format!("--approve {name}={:.23}", pin.digest);
        (!grave.is_empty()).then(|| {
            format!(
                "its card has a new endpoint or authentication, which `{flag}` accepts:{}",
                listed(grave)
            )
        })
    }

    fn changes(
        &self,
        catalogue: &Catalogue,
        pins: &[Found],
        plans: &[Arc<Plan>],
    ) -> Result<Vec<Change>, Failure> {
        let (mut changes, mut faults) = (Vec::new(), Vec::new());
        for (AddAgent { name, pace, .. }, found @ Found { pin, is_fresh }) in
            self.agents.iter().zip(pins)
        {
            let old = catalogue.agents.get(name);
            let other = old
                .filter(|old| old.pin.provider.is_some())
                .map(|old| old.pin.kind().with_article());
            faults.extend(other.map(|other| {
                format!("\n  `{name}`: that is the name of {other}; choose another, or remove that")
            }));
            faults.extend(
                self.objection(name, found, old)
                    .map(|why| format!("\n  `{name}`: {why}")),
            );
            let is_there = old.is_some_and(|old| {
                old.pin.means_the_same(pin) && old.pin.source == pin.source && old.pace == *pace
            });
            let is_back = is_there && *is_fresh && old.is_some_and(|old| old.drift.is_some());
            changes.extend(is_back.then(|| Change::DriftEnded { name: name.clone() }));
            changes.extend((!is_there).then(|| Change::pinned(name, pin, pace, false)));
        }
        let is_wanted = |name: &AgentName| self.agents.iter().any(|wanted| wanted.name == *name);
        let strays = self
            .lock
            .keys()
            .filter(|name| self.locked && !is_wanted(name));
        faults.extend(strays.map(|name| {
            format!("\n  `{name}`: it is in the lock file, and has no file of its own")
        }));
        if !faults.is_empty() {
            let mend = if self.locked {
                "\nApplying without `--locked` brings the lock file up to date."
            } else {
                ""
            };
            return Err(
                Code::Conflict.because(format!("nothing was applied:{}{mend}", faults.concat()))
            );
        }
        for (source, plan) in self.plans.iter().zip(plans) {
            changes.extend(super::storing(catalogue, plan, source));
        }
        if self.prune {
            let is_kept = |name: &&PlanName| plans.iter().any(|plan| plan.name == **name);
            changes.extend(
                catalogue
                    .plans
                    .keys()
                    .filter(|name| !is_kept(name))
                    .map(|name| Change::PlanRemoved { name: name.clone() }),
            );
            changes.extend(
                // Models and tool servers have no files.
                catalogue
                    .agents
                    .iter()
                    .filter(|(name, agent)| !is_wanted(name) && agent.pin.provider.is_none())
                    .map(|(name, _)| Change::AgentRemoved { name: name.clone() }),
            );
        }
        Ok(changes)
    }

    fn compile(&self) -> Result<Vec<Arc<Plan>>, Failure> {
        let plans = self
            .plans
            .iter()
            .map(|source| source.compile().map(|(plan, _)| plan))
            .collect::<Result<Vec<_>, _>>()?;
        let agents = self
            .agents
            .iter()
            .map(|agent| (format!("the agent `{}`", agent.name), "agents/"));
        let named = plans
            .iter()
            .zip(&self.plans)
            .map(|(plan, source)| (format!("the plan `{}`", plan.name), &*source.file));
        let mut seen = BTreeMap::new();
        for (what, file) in agents.chain(named) {
            if let Some(first) = seen.insert(what.clone(), file) {
                return Err(Code::Invalid.because(format!(
                    "{what} is given twice, in {}; keep one",
                    if first == file {
                        file.into()
                    } else {
                        format!("{first} and {file}")
                    }
                )));
            }
        }
        Ok(plans)
    }
}

fn step(before: &Catalogue, change: &Change) -> Option<Step> {
    let action = |is_there| if is_there { "change" } else { "add" };
    let (action, kind, name, details) = match change {
        Change::AgentPinned {
            name, pin, pace, ..
        } => {
            let (old, pin) = (before.agents.get(name), pin.as_ref()?);
            let mut details = vec![format!("version {:.64} at {}", pin.version, pin.endpoint)];
            if let Some(old) = old {
                details.extend(
                    between_pins(&old.pin, pin)
                        .iter()
                        .map(|change| format!("{}: {}", change.aspect, change.what)),
                );
                let own = [
                    ("options", old.pin.options != pin.options),
                    ("credentials", old.pin.credentials != pin.credentials),
                    ("limits", old.pace != *pace),
                ];
                details.extend(
                    own.iter()
                        .filter(|(_, differs)| *differs)
                        .map(|(what, _)| format!("its {what} change")),
                );
            }
            (action(old.is_some()), "agent", name.to_string(), details)
        }
        Change::PlanAdded { name, digest, .. } => (
            action(before.plans.contains_key(name)),
            "plan",
            name.to_string(),
            vec![format!("{:.19}", digest.to_string())],
        ),
        Change::DriftEnded { name } => (
            "change",
            "agent",
            name.to_string(),
            vec!["its drift is over".into()],
        ),
        Change::AgentRemoved { name } => ("remove", "agent", name.to_string(), Vec::new()),
        Change::PlanRemoved { name } => ("remove", "plan", name.to_string(), Vec::new()),
        _ => return None,
    };
    Some(Step {
        action: action.into(),
        kind: kind.into(),
        name,
        details,
    })
}

impl PlanOps<'_> {
    pub async fn apply(self, by: &Caller, request: Apply) -> Result<Done<Applied>, Failure> {
        let plans = tokio::task::block_in_place(|| request.compile())?;
        let (pins, mut warnings) = self.pins_for(&request).await?;
        let (mut changes, mut diagnostics) = (Vec::new(), Vec::new());
        let propose = |catalogue: &Catalogue| {
            changes = request.changes(catalogue, &pins, &plans)?;
            let after = catalogue.with(changes.clone());
            let check = |source: &Source| {
                source
                    .check(&after, Some(&after.snapshots))
                    .map(|(_, warnings)| warnings)
            };
            diagnostics = tokio::task::block_in_place(|| {
                request
                    .plans
                    .iter()
                    .map(check)
                    .collect::<Result<Vec<_>, _>>()
            })?
            .concat();
            Ok::<_, Failure>(if request.dry_run {
                Vec::new()
            } else {
                changes.clone()
            })
        };
        let (before, _) = self.runtime.registry.change(by, propose).await?;
        warnings.extend(new_problems(&before, &before.with(changes.clone())));
        let lock = request
            .agents
            .iter()
            .zip(&pins)
            .map(|(agent, found)| (agent.name.clone(), Locked::of(&found.pin)))
            .collect();
        let changes = changes
            .iter()
            .filter_map(|change| step(&before, change))
            .collect();
        Ok(Done {
            what: Applied {
                changes,
                lock,
                diagnostics,
            },
            warnings,
        })
    }

    async fn pins_for(self, request: &Apply) -> Result<(Vec<Found>, Vec<String>), Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let making: Vec<_> = request
            .agents
            .iter()
            .map(|wanted| self.service.pinning().make_pin(wanted))
            .collect();
        let made: Vec<_> = stream::iter(making)
            .buffered(CHECKS_AT_ONCE)
            .collect()
            .await;
        let (mut pins, mut all) = (Vec::new(), Vec::new());
        for (wanted, made) in request.agents.iter().zip(made) {
            let stands = |old: &Agent, why: &str| {
                (
                    Arc::clone(&old.pin),
                    false,
                    vec![format!(
                        "its pin stands, since its card cannot be fetched: {why}"
                    )],
                )
            };
            let (pin, is_fresh, warnings) = match (made, request.standing(wanted, &catalogue)) {
                (
                    Ok(Pinned {
                        pin,
                        unextended: Some(why),
                        ..
                    }),
                    Some(old),
                ) if old.lacks_only_the_extended(&pin) => stands(old, &why),
                (Ok(made), Some(old)) if old.approves(&made.pin.digest) => {
                    (Arc::clone(&old.pin), true, Vec::new())
                }
                (Ok(made), _) => (made.pin.into(), true, made.warnings),
                (Err(failure), Some(old)) if failure.code == Code::Unreachable => {
                    stands(old, &failure.message)
                }
                (Err(failure), _) => {
                    return Err(failure
                        .code
                        .because(format!("nothing was applied: `{}`: {failure}", wanted.name)));
                }
            };
            all.extend(
                warnings
                    .iter()
                    .map(|warning| format!("`{}`: {warning}", wanted.name)),
            );
            pins.push(Found { pin, is_fresh });
        }
        Ok((pins, all))
    }
}
