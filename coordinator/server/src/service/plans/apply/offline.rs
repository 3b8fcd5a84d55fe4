//! `muster plans check DIR`: checks an `apply` folder by itself.
//!
//! It needs no coordinator, no agent and no secret, and stores nothing. A card comes from its file,
//! or else from the lock file. Where there is neither, the agent may have any version, skills and
//! schemas, and the result says so.

use super::Apply;
use crate::service::canaries::plans::share_in;
use crate::service::plans::{CheckedPlan, change_to_store};
use crate::service::schedules::check_count;
use crate::service::{AddAgent, CardSource, ErrorCode, ServiceError};
use agent_card::Reading;
use muster_base::{AgentName, CalleeKind, ScheduleName};
use muster_core::plan::{Contracts, Diagnostic, PinSnapshot, Plan, PublishedSchemas, Source};
use muster_engine::registry::Catalogue;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

type Pins = BTreeMap<AgentName, PinSnapshot>;

/// A folder that has passed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckedFolder {
    pub plans: Vec<CheckedPlan>,
    pub schedules: Vec<ScheduleName>,
    /// The agents that have a file, but whose cards the lock file does not have.
    pub not_locked: Vec<AgentName>,
    /// What the plans call that has no file, such as models and tool servers.
    pub not_in_folder: Vec<AgentName>,
}

impl Apply {
    /// With `only_file`, it checks that one plan, and no schedule. It blocks the thread.
    pub fn check_offline(&self, only_file: Option<&str>) -> Result<CheckedFolder, ServiceError> {
        let is_wanted = |source: &&Source| only_file.is_none_or(|file| file == source.file);
        let mut compiled = Vec::new();
        for source in &self.plans {
            // One that does not compile is reported below, with all of its problems.
            compiled.extend(source.compile_unchecked().map(|plan| (plan, source)));
        }
        let changes = compiled
            .iter()
            .filter_map(|(plan, source)| change_to_store(&Catalogue::default(), plan, source));
        let catalogue = Catalogue::default().with_changes(changes);
        let plans: Vec<_> = compiled.into_iter().map(|(plan, _)| plan).collect();

        let mut pins = Pins::new();
        for agent in &self.agents {
            pins.insert(agent.name.clone(), self.offline_snapshot(agent)?);
        }
        let unseen = pins.iter().filter(|(_, pin)| pin.is_unseen);
        let not_locked = unseen.map(|(name, _)| name.clone()).collect();
        let not_in_folder = self.add_callees_without_a_file(&plans, &mut pins);

        let mut checked = Vec::new();
        let mut errors: Vec<Diagnostic> = Vec::new();
        for source in self.plans.iter().filter(is_wanted) {
            match source.check_at(&catalogue, Some(&pins), jiff::Timestamp::now().into()) {
                Ok((program, diagnostics)) => checked.push(CheckedPlan {
                    name: program.root.name.clone(),
                    digest: program.root.digest,
                    canary: share_in(source)?,
                    diagnostics,
                }),
                Err(diagnostics) => errors.extend(diagnostics),
            }
        }
        if !errors.is_empty() {
            return Err(errors.into());
        }
        let mut schedules = Vec::new();
        if only_file.is_none() {
            self.check_unique_names(&plans)?;
            schedules = self.check_schedules(&catalogue)?;
        }
        Ok(CheckedFolder {
            plans: checked,
            schedules,
            not_locked,
            not_in_folder,
        })
    }

    fn offline_snapshot(&self, agent: &AddAgent) -> Result<PinSnapshot, ServiceError> {
        match &agent.card {
            CardSource::Url(url) => {
                let locked = self.lock.get(&agent.name);
                let snapshot = locked.and_then(|entry| entry.snapshot(url));
                Ok(snapshot.unwrap_or_else(|| unseen(Some(CalleeKind::Agent))))
            }
            CardSource::File { name, text } => {
                let Reading { card, .. } = agent_card::read(text).map_err(|why| {
                    let agent = &agent.name;
                    ErrorCode::BadCard.because(format!("the card of `{agent}`, {name}: {why}"))
                })?;
                let (schemas, _warnings) = PublishedSchemas::read(&card);
                Ok(PinSnapshot {
                    semver: card.semver(),
                    skills: card.skills.iter().map(|skill| skill.id.clone()).collect(),
                    version: card.version,
                    contracts: Some(Contracts::of(&schemas).into()),
                    kind: Some(CalleeKind::Agent),
                    ..PinSnapshot::default()
                })
            }
        }
    }

    /// Models and tool servers have no files, so any name is taken on trust. So is an agent's, if
    /// the folder has no agents at all. Returns the names that were added.
    fn add_callees_without_a_file(&self, plans: &[Arc<Plan>], pins: &mut Pins) -> Vec<AgentName> {
        let mut added = Vec::new();
        for (name, kind) in plans.iter().flat_map(|plan| plan.callees()) {
            let needs_a_file = kind == Some(CalleeKind::Agent) && !self.agents.is_empty();
            if !needs_a_file && !pins.contains_key(name) {
                pins.insert(name.clone(), unseen(kind));
                added.push(name.clone());
            }
        }
        added
    }

    fn check_schedules(&self, catalogue: &Catalogue) -> Result<Vec<ScheduleName>, ServiceError> {
        check_count(self.schedules.len())?;
        let mut faults = Vec::new();
        for schedule in &self.schedules {
            if let Err(failure) = schedule.check(catalogue) {
                faults.push(format!("schedule `{}`: {failure}", schedule.name));
            }
        }
        if !faults.is_empty() {
            return Err(ErrorCode::BadPlan.because(faults.join("\n")));
        }
        let names = self.schedules.iter().map(|schedule| schedule.name.clone());
        Ok(names.collect())
    }
}

fn unseen(kind: Option<CalleeKind>) -> PinSnapshot {
    PinSnapshot {
        is_unseen: true,
        kind,
        ..PinSnapshot::default()
    }
}
