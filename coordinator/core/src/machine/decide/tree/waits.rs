//! Starts and ends sleeps, the delays between rounds, and waits for signals.
//! [`waiting`](crate::machine::waiting) says what must hold.

use super::LimitCheck;
use crate::machine::decide::checks::{check_depth, check_value};
use crate::machine::decide::{Decider, MIN_START_EFFORT};
use crate::machine::event::FrameNo;
use crate::machine::scope::ExpressionScope;
use crate::machine::{
    EventKind, Outcome, Reason, RunNo, SignalDelivery, SignalId, SlotId, WaitNo, payload,
};
use crate::plan::{Body, Budget, Signal, WaitTime, json, signal_key};
use muster_base::{Caller, Moment, PlanName, format_duration};
use serde_json::Value;
use std::time::Duration;

/// The most sleeps, delays and waits for signals that one task may begin.
const MAX_WAITS: usize = 200_000;
/// For each wait. A sender that never stops sending bad signals must not fill the ledger.
const MAX_REJECTED_SIGNALS: usize = 100;
/// How far the clock is moved to see whether a sleep's length depends on it. It is a day, an hour,
/// a minute, a second and a millisecond, so that it shows in whichever unit an expression uses.
const CLOCK_SHIFT: Duration = Duration::from_millis(90_061_001);

/// A sleep, or the delay after a round, that is about to begin.
#[derive(Clone, Copy)]
pub(super) struct Sleep {
    slot: SlotId,
    after_round: Option<usize>,
    until: Moment,
    /// In a redrive: the position of the earlier task's sleep that this one takes over.
    earlier: Option<usize>,
}

impl Decider<'_> {
    /// Starts the sleep of the run's next slot.
    pub(super) fn start_sleep(&mut self, time: &WaitTime, run: RunNo, slot: usize) {
        if self.make_room_for_wait() == LimitCheck::Exceeded {
            return;
        }
        let budget = Budget::default();
        let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
        let sleep = self.evaluate_sleep(time, SlotId { run, slot }, None, view, &budget);
        self.effort += budget.spent();
        let sleep = match sleep {
            Ok(sleep) => sleep,
            Err(why) => return self.fail_step_at_slot(run, slot, format!("`sleep`: {why}")),
        };
        match self.check_sleep(sleep) {
            Ok(()) => self.sleep(sleep),
            Err(why) => self.fail_next_slot(run, &why),
        }
    }

    /// Works out when a sleep or a delay ends. A redrive does not sleep out a duration again, but
    /// it does wait for a point in time that is still ahead.
    pub(super) fn evaluate_sleep(
        &self,
        time: &WaitTime,
        slot: SlotId,
        after_round: Option<usize>,
        view: ExpressionScope<'_>,
        budget: &Budget,
    ) -> Result<Sleep, String> {
        let until = time.end(self.now, &view, budget)?;
        // A duration is as long whenever it begins, even if it is written `now() + duration(...)`.
        let is_duration = || {
            let later = self.now + CLOCK_SHIFT;
            time.end(later, &view.at(later), budget) == Ok(until + CLOCK_SHIFT)
        };
        let earlier = self.state.redrive().find_earlier_sleep(slot, after_round);
        let earlier = earlier.filter(|_| until <= self.now || is_duration());
        Ok(Sleep {
            slot,
            after_round,
            until: if earlier.is_some() { self.now } else { until },
            earlier,
        })
    }

    /// Fails if a sleep, or the delay after a round, could not end before its plan's deadline.
    pub(super) fn check_sleep(&self, sleep: Sleep) -> Result<(), String> {
        if sleep.until <= self.now {
            return Ok(());
        }
        let what = match sleep.after_round {
            Some(_) => "its next round would begin at",
            None => "it would sleep until",
        };
        self.check_end_of_wait(sleep.slot.run, what, sleep.until)
    }

    /// Starts the delay that follows a round which has just ended.
    pub(super) fn start_delay(&mut self, delay: Sleep) {
        if self.make_room_for_wait() == LimitCheck::Within {
            self.sleep(delay);
        }
    }

    /// Records a sleep or a delay. It ends at once if it is due.
    fn sleep(&mut self, sleep: Sleep) {
        let Sleep {
            slot,
            after_round,
            until,
            earlier,
        } = sleep;
        let wait = self.next_wait_number();
        self.emit(EventKind::SleepStarted {
            wait,
            run: slot.run,
            slot: slot.slot,
            until,
            after_round,
            earlier,
        });
        if until <= self.now {
            self.on_wait_due(wait);
        }
    }

    /// Starts the wait of the run's next slot. A redrive ends it at once with the signal it had.
    pub(super) fn await_signal(&mut self, signal: &Signal, run: RunNo, slot: usize) {
        if self.make_room_for_wait() == LimitCheck::Exceeded {
            return;
        }
        let (key, until) = match self.evaluate_signal(signal, run, slot) {
            Ok(evaluated) => evaluated,
            Err(why) => return self.fail_step_at_slot(run, slot, why),
        };
        let slot = SlotId { run, slot };
        let plan = self.name_of_plan_around(run);
        let earlier = self
            .state
            .redrive()
            .find_earlier_signal(slot, &signal.name, &key)
            .filter(|(_, had)| self.check_signal_body(slot, &had.body).is_ok())
            .map(|(position, had)| (position, had.clone()));

        // `plans check` has seen a constant deadline. If earlier steps have since used up the time,
        // the signal may well come all the same, so the step waits for as long as the task may.
        if earlier.is_none()
            && let (Some(WaitTime::Computed(_)), Some(until)) = (&signal.deadline, until)
            && let Err(why) = self.check_end_of_wait(run, "it would wait until", until)
        {
            return self.fail_next_slot(run, &why);
        }

        let wait = self.next_wait_number();
        self.emit(EventKind::SignalAwaited {
            wait,
            run,
            slot: slot.slot,
            plan,
            name: signal.name.clone(),
            until,
            earlier: earlier.as_ref().map(|(position, _)| *position),
            payload: payload::SignalAwaited { key: Some(key) },
        });
        if let Some((_, had)) = earlier {
            self.use_signal(wait, had.id, had.by, had.body);
        }
    }

    /// The signal's key, and when the wait for it times out.
    fn evaluate_signal(
        &mut self,
        signal: &Signal,
        run: RunNo,
        slot: usize,
    ) -> Result<(String, Option<Moment>), String> {
        let budget = Budget::default();
        let view = ExpressionScope::of_slot(self.state, self.state.run(run), slot);
        let key = signal.key.evaluate(&view.for_work(), &budget);
        let key = key.and_then(|key| signal_key(&key));
        let deadline = signal.deadline.as_ref();
        let until = deadline.map(|time| time.end(self.now, &view, &budget));
        self.effort += budget.spent();
        Ok((
            key.map_err(|why| format!("`key`: {why}"))?,
            until
                .transpose()
                .map_err(|why| format!("`deadline`: {why}"))?,
        ))
    }

    /// Uses or rejects a signal. One that is late or repeated changes nothing.
    pub(crate) fn on_signal(&mut self, delivery: SignalDelivery) {
        let SignalDelivery {
            wait,
            signal,
            by,
            body,
            sent_at,
        } = delivery;
        if !self.state.step_waits().is_in_time(wait, sent_at) {
            return;
        }
        let open = self.state.step_waits().get(wait);
        let awaited = open.signal.as_ref();
        if awaited.is_none_or(|awaited| awaited.rejected.contains(&signal)) {
            return;
        }
        let body = json::normalised(body);
        match self.check_signal_body(open.slot, &body) {
            Ok(()) => self.use_signal(wait, signal, by, body),
            Err(why) => self.reject_signal(wait, signal, by, &why),
        }
    }

    /// The wait goes on, unless it has now rejected too many.
    pub(crate) fn reject_signal(&mut self, wait: WaitNo, signal: SignalId, by: Caller, why: &str) {
        self.emit(EventKind::SignalRejected {
            wait,
            signal,
            by,
            payload: payload::Detail::new(why),
        });
        let awaited = self.state.step_waits().get(wait).signal.as_ref();
        if awaited.is_some_and(|awaited| awaited.rejected.len() >= MAX_REJECTED_SIGNALS) {
            let why = format!(
                "the limit of {MAX_REJECTED_SIGNALS} rejected signals was reached; the last: {why}"
            );
            self.stop_wait(wait, Outcome::Invalid, &why);
        }
    }

    fn check_signal_body(&self, slot: SlotId, body: &Value) -> Result<(), String> {
        check_depth(body)?;
        let step = self.state.steps().step_of(self.program, slot.run);
        let view = ExpressionScope::of_slot(self.state, self.state.run(slot.run), slot.slot);
        check_value(step, &step.expect, view, body, &Budget::default())
    }

    fn use_signal(&mut self, wait: WaitNo, signal: SignalId, by: Caller, body: Value) {
        self.emit(EventKind::WaitEnded {
            wait,
            outcome: Outcome::Accepted,
            signal: Some(signal),
            by: Some(by),
            payload: payload::WorkEnded::accepted(body),
        });
    }

    /// A sleep or a delay is over, or a wait for a signal has timed out.
    pub(crate) fn on_wait_due(&mut self, number: WaitNo) {
        let wait = self.state.step_waits().get(number);
        if wait.question.is_some() {
            return self.time_out_ask(number);
        }
        let Some(signal) = &wait.signal else {
            return self.emit(EventKind::WaitEnded {
                wait: number,
                outcome: Outcome::Accepted,
                signal: None,
                by: None,
                payload: payload::WorkEnded::default(),
            });
        };
        let allowed = wait.until.unwrap_or(self.now).since(wait.since);
        let mut why = format!(
            "no signal `{}` with the key `{}` came within {}",
            signal.name,
            signal.key,
            format_duration(allowed)
        );
        if let Some(rejection) = &signal.last_rejection {
            why += &format!(" that passed; the last was rejected because {rejection}");
        }
        self.stop_wait(number, Outcome::TimedOut, &why);
    }

    /// Ends an open wait without a result.
    pub(crate) fn stop_wait(&mut self, wait: WaitNo, outcome: Outcome, why: &str) {
        self.emit(EventKind::WaitEnded {
            wait,
            outcome,
            signal: None,
            by: None,
            payload: payload::WorkEnded::failed(why),
        });
    }

    /// Fails if `until` is not before the deadlines of the task and the plans around the run. A
    /// group's deadline does not count, since cutting a wait short may be what it is there for.
    pub(super) fn check_end_of_wait(
        &self,
        run: RunNo,
        what: &str,
        until: Moment,
    ) -> Result<(), String> {
        self.check_end_in_frame(self.state.run(run).frame, what, until)
    }

    /// Fails if the plan, whose frame has just opened, is bound to wait until a constant time that
    /// is past its deadline. `plans check` knows only the task's deadline, and not every plan has
    /// been through it.
    pub(super) fn check_constant_times(&self, frame: FrameNo, body: &Body) -> Result<(), String> {
        for (step, until) in body.unconditional_wait_ends() {
            let what = format!("step `{step}` would wait until");
            self.check_end_in_frame(frame, &what, until)?;
        }
        Ok(())
    }

    fn check_end_in_frame(&self, frame: FrameNo, what: &str, until: Moment) -> Result<(), String> {
        let state = &*self.state;
        let deadline = state
            .tree()
            .ancestry(frame)
            .map(|frame| state.frame(frame))
            .filter(|frame| frame.request.is_some())
            .filter_map(|frame| frame.deadline)
            .fold(state.clock.own, Moment::min);
        if until < deadline {
            return Ok(());
        }
        let whose = if deadline == state.clock.own {
            "the task's"
        } else {
            "its plan's"
        };
        Err(format!(
            "{what} {:.0}, but {whose} deadline is {:.0}; give the plan a longer `deadline`",
            until.timestamp(),
            deadline.timestamp()
        ))
    }

    /// The innermost plan around the run, which is the one whose text has its step.
    fn name_of_plan_around(&self, run: RunNo) -> PlanName {
        let mut frames = self.state.tree().ancestry(self.state.run(run).frame);
        let plan = frames.find_map(|frame| self.state.steps().body_of(self.program, frame).1);
        plan.unwrap_or(&self.program.root).name.clone()
    }

    /// Counts the effort of one more wait, and fails the task if it has had too many.
    pub(super) fn make_room_for_wait(&mut self) -> LimitCheck {
        self.effort += MIN_START_EFFORT;
        if self.state.step_waits().all().len() < MAX_WAITS {
            return LimitCheck::Within;
        }
        let why = format!(
            "the task has reached the limit of {MAX_WAITS} sleeps, questions and waits for \
             signals; split the input"
        );
        self.fail_frame(FrameNo::ROOT, Reason::Budget, &why);
        LimitCheck::Exceeded
    }

    pub(super) fn next_wait_number(&self) -> WaitNo {
        WaitNo(self.state.step_waits().all().len() as u32)
    }
}
