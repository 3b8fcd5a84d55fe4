//! Folds the events about approvals.

use crate::machine::event::ChildNo;
use crate::machine::state::Chore;
use crate::machine::state::approval::{Approval, Vetting};
use crate::machine::state::child::Next;
use crate::machine::{ApprovalNo, EventKind, Standing, State};
use muster_base::Moment;

impl State {
    pub(super) fn vetting(&mut self, child: ChildNo) -> Option<&mut Vetting> {
        Some(
            self.children
                .get_mut(child.0)?
                .vetting
                .get_or_insert_default(),
        )
    }

    pub(super) fn apply_to_approval(
        &mut self,
        at: Moment,
        number: ApprovalNo,
        fact: &EventKind,
    ) -> Option<()> {
        if let EventKind::ApprovalRequested {
            child,
            ref role,
            pin,
            ref skill,
            expires,
            ref payload,
            ..
        } = *fact
        {
            (number.0 == self.approvals.len()).then_some(())?;
            let vetting = self.vetting(child)?;
            vetting.approvals.push(number);
            vetting.asked.push(role.clone());
            self.kept_bytes += payload
                .evidence
                .as_deref()
                .map_or(0, crate::plan::json::weight);
            self.approvals.push(Approval {
                child,
                role: role.clone(),
                pin,
                skill: skill.clone(),
                digest: payload.digest?,
                parts: payload.parts.clone(),
                evidence: payload.evidence.clone(),
                requested: at,
                expires,
                standing: Standing::Pending,
                decision: None,
                detail: None,
                attempts: Vec::new(),
            });
            self.pending.approvals.insert(number);
            self.pending
                .alarms
                .insert((expires, Chore::Approval(number)));
            self.touch(at);
            return self.set_next(child, None);
        }
        let approval = self.approvals.get_mut(number.0)?;
        let (child, expires) = (approval.child, approval.expires);
        let (standing, by) = match fact {
            EventKind::ApprovalGranted { by, .. } => (Standing::Approved, Some(by)),
            EventKind::ApprovalDenied { by, .. } => (Standing::Denied, Some(by)),
            EventKind::ApprovalExpired { .. } => (Standing::Expired, None),
            EventKind::ApprovalSuperseded { .. } => (Standing::Superseded, None),
            _ => (Standing::Canceled, None),
        };
        approval.standing = standing;
        match by {
            Some(by) => {
                approval.decision = Some((by.clone(), at, fact.detail().map(str::to_owned)))
            }
            None => approval.detail = fact.detail().map(str::to_owned),
        }
        self.pending
            .alarms
            .remove(&(expires, Chore::Approval(number)));
        if self.pending.approvals.remove(&number) {
            self.touch(at);
        }
        if let EventKind::ApprovalGranted { child_deadline, .. } = *fact {
            self.children[child.0].deadline = child_deadline;
            return self.set_next(child, Some(Next::At(at)));
        }
        let vetting = self.vetting(child)?;
        vetting.approvals.retain(|own| *own != number);
        vetting.refusal =
            vetting
                .refusal
                .or(matches!(standing, Standing::Denied | Standing::Expired).then_some(standing));
        if let EventKind::ApprovalSuperseded { basis, .. } = *fact {
            (vetting.basis, vetting.recheck, vetting.stale) = (basis.or(vetting.basis), None, 0);
        }
        Some(())
    }
}
