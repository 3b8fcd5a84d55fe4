//! Enforces the `limits` of the task's plan, and of each stored or proposed plan inside it.

use crate::machine::Reason;
use crate::machine::decide::Decider;
use crate::machine::event::FrameNo;
use crate::plan::{Call, PlanLimits};
use muster_base::CalleeKind;

/// Work that is about to start, as the limits count it.
#[derive(Clone, Copy)]
pub(crate) struct PlannedWork {
    children: usize,
    attempts: usize,
    /// The attempts go to a model, so the limits on tokens and model calls apply too.
    calls_model: bool,
}

impl PlannedWork {
    pub(crate) const ONE_CHILD: Self = Self {
        children: 1,
        attempts: 0,
        calls_model: false,
    };

    pub(crate) fn one_attempt(call: &Call) -> Self {
        Self {
            children: 0,
            attempts: 1,
            calls_model: call.kind == CalleeKind::Model,
        }
    }

    /// The least that a step needs: one child and one attempt for each slot.
    pub(super) fn whole_step(call: &Call, slots: usize) -> Self {
        Self {
            children: slots,
            attempts: slots,
            calls_model: call.kind == CalleeKind::Model,
        }
    }
}

#[must_use]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LimitCheck {
    Within,
    /// A frame around the work has been failed, so the work must not start.
    Exceeded,
}

impl Decider<'_> {
    /// Fails the outermost plan around `frame` whose limits leave no room for the work.
    pub(crate) fn fail_if_over_limit(&mut self, frame: FrameNo, work: PlannedWork) -> LimitCheck {
        let outermost = self
            .state
            .tree()
            .ancestry(frame)
            .filter_map(|outer| Some((outer, self.check_limits(outer, work).err()?)))
            .last();
        let Some((frame, why)) = outermost else {
            return LimitCheck::Within;
        };
        self.fail_frame(frame, Reason::Budget, &why);
        LimitCheck::Exceeded
    }

    /// Checks the work against the limits of one frame. An error says which limit it would pass.
    fn check_limits(&self, number: FrameNo, work: PlannedWork) -> Result<(), String> {
        let frame = self.state.frame(number);
        // Groups and rounds have no request and no limits of their own.
        if frame.request.is_none() {
            return Ok(());
        }
        let (_, Some(plan)) = self.state.steps().body_of(self.program, number) else {
            return Ok(());
        };
        let mut limits = plan.limits;
        if number == FrameNo::ROOT {
            let is_confined = self.state.request.is_callers_plan || self.program.has_goals();
            limits.children.get_or_insert(if is_confined {
                PlanLimits::CONFINED_CHILDREN
            } else {
                PlanLimits::DEFAULT_CHILDREN
            });
            limits
                .model_calls
                .get_or_insert(PlanLimits::DEFAULT_MODEL_CALLS);
        }

        if work.calls_model
            && let Some(limit) = limits.tokens
            && frame.tokens as usize >= limit
        {
            return Err(format!(
                "plan `{}` has spent {} tokens, and its limit is {limit}; raise `limits.tokens`",
                plan.name, frame.tokens
            ));
        }
        let check = |key: &str, total: usize, limit: Option<usize>| match limit {
            Some(limit) if total > limit => Err(format!(
                "plan `{}` would come to {total} {key}, past its limit of {limit}; \
                 split the input, or raise `limits.{key}`",
                plan.name
            )),
            _ => Ok(()),
        };
        check("children", frame.children + work.children, limits.children)?;
        check("attempts", frame.attempts + work.attempts, limits.attempts)?;
        if work.calls_model {
            let model_calls = frame.model_calls as usize + work.attempts;
            check("model_calls", model_calls, limits.model_calls)?;
        }
        Ok(())
    }
}
