//! The driver's loop: decide, commit, act, answer, wait for mail. The [parent module](super)
//! explains it. The commit and the wait have files of their own.

use super::calls::RunningCalls;
use super::loaded_task::LoadedTask;
use super::mailbox::{Mail, StateReader};
use super::offers::{self, OfferReader};
use super::parking::Residency;
use super::{Driver, FirstCommitSender};
use crate::runtime::limits::memory_pool::HUGE_BYTES;
use crate::runtime::{Command, LARGE_BYTES, Runtime, RuntimeError, locked, now};
use muster_base::Moment;
use muster_core::machine::{
    self, Admission, AdmissionRequest, AttemptId, Event, EventKind, Input, RedriveNews, State,
};
use muster_ledger::{AppendTarget, InboxEntryId, OwnerId, Ownership, WaitChange};
use std::mem::take;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// If a decision takes longer than this, the task's next one is expected to be slow too.
const SLOW_DECISION: Duration = Duration::from_millis(10);

/// What the loop carries from one pass to the next, apart from the task itself.
///
/// It is dropped when the loop ends, which aborts the calls and leaves waiting readers unanswered.
pub(super) struct DriverLoop<'a> {
    pub driver: &'a mut Driver,
    /// The id under which this process commits.
    pub owner: OwnerId,
    residency: Residency,
    offers: OfferReader,
    /// One for each command that the next decision takes in. They are sent after its commit.
    pub receipts: Vec<oneshot::Sender<()>>,
    /// Readers that wait for the state to meet their condition.
    pub readers: Vec<StateReader>,
    pub calls: RunningCalls,
    pub first_commit: Option<FirstCommitSender>,
    pub last_commit_at: Option<Instant>,
    /// The attempts whose permits and calls must be looked at after the next commit.
    changed_attempts: Vec<AttemptId>,
    was_last_decision_slow: bool,
    has_restored_drafts: bool,
    traced_inputs: crate::telemetry::TracedInputs,
}

/// What the first step of a pass works out for the other four.
pub(super) struct Pass {
    /// When the decision began.
    pub started_at: Instant,
    /// Whether the process was draining by then.
    pub is_draining: bool,
    /// The machine stopped early to keep the commit small, and should be run again at once.
    pub has_more_to_decide: bool,
    /// Who owns the task after this pass.
    pub ownership: Ownership,
    /// What the decision does to the task's waits for signals.
    pub wait_changes: Vec<WaitChange>,
    /// The next pass begins at once, by reading the signals that are offered to the task.
    must_read_offers: bool,
    /// What a redrive must tell the tasks before it. The next pass then begins at once.
    news_to_tell: Option<RedriveNews>,
    /// The driver exits after this pass.
    is_last: bool,
}

impl Driver {
    /// Runs the loop until the driver should exit, or the ledger gives an error.
    pub(super) async fn drive(
        &mut self,
        owner: OwnerId,
        mut task: LoadedTask,
        first_commit: Option<FirstCommitSender>,
    ) -> Result<(), RuntimeError> {
        self.count_running_work(&task);
        let mut driver_loop = DriverLoop::new(self, owner, &task.state, first_commit);
        loop {
            let runtime = &driver_loop.driver.runtime;
            let time = driver_loop.offers.read(runtime, &mut task).await?;
            let pass = driver_loop.decide(&mut task, time);
            if pass.needs_commit(&task) {
                driver_loop.commit(&mut task, &pass).await?;
                driver_loop.act(&mut task).await;
            }
            if let Some(news) = pass.news_to_tell {
                Box::pin(driver_loop.tell_news(&mut task, news)).await?;
                continue;
            }
            if pass.ownership == Ownership::Released && task.has_owner() {
                Box::pin(driver_loop.read_late_commands(&mut task)).await?;
                continue;
            }
            driver_loop.answer(&task, &pass);
            if pass.is_last {
                return Ok(());
            }
            // The wait takes the task by value, because it may unload it.
            match driver_loop.wait_for_mail(task, &pass).await? {
                Some(task_with_inputs) => task = task_with_inputs,
                None => return Ok(()),
            }
        }
    }

    /// Has the limiters count the work that the task has under way already.
    fn count_running_work(&mut self, task: &LoadedTask) {
        self.permits.recount(&task.state);
        let uncounted_work = self.uncounted_work.take();
        let was_orphan = uncounted_work.is_some();
        if was_orphan && let Some(tracer) = &self.runtime.telemetry.tracer {
            tracer.resend_recent_spans(&task.state, &task.program);
        }
        drop(uncounted_work);
    }
}

impl Pass {
    fn needs_commit(&self, task: &LoadedTask) -> bool {
        let gives_task_up = match self.ownership {
            Ownership::Mine => false,
            Ownership::Parked(_) | Ownership::HandedOver => true,
            Ownership::Released => task.has_owner(),
        };
        !task.events.is_empty() || !task.consumed_entries.is_empty() || gives_task_up
    }
}

impl<'a> DriverLoop<'a> {
    fn new(
        driver: &'a mut Driver,
        owner: OwnerId,
        state: &State,
        first_commit: Option<FirstCommitSender>,
    ) -> Self {
        let drafts = state
            .streams
            .then(|| driver.runtime.drafts.get_or_create(driver.id));
        Self {
            driver,
            owner,
            residency: Residency::default(),
            offers: OfferReader::new(),
            receipts: Vec::new(),
            readers: Vec::new(),
            calls: RunningCalls::new(owner, drafts),
            first_commit,
            last_commit_at: None,
            // No connector runs yet, so every open attempt needs looking at.
            changed_attempts: state.open_attempts().collect(),
            was_last_decision_slow: false,
            has_restored_drafts: false,
            traced_inputs: crate::telemetry::TracedInputs::default(),
        }
    }

    /// Step 1: runs the machine on `task.inputs`, adds to `task.events`, and works out who owns the
    /// task next.
    fn decide(&mut self, task: &mut LoadedTask, time: Moment) -> Pass {
        let catalogue = self.driver.runtime.registry.catalogue();
        let is_draining = self.driver.runtime.is_draining();
        let permits = &mut self.driver.permits;
        catalogue.bind(&mut task.program);
        if permits.take_agent_changes(&catalogue) {
            task.inputs.push(Input::AgentsChanged);
        }

        let program = &task.program;
        let mut admit = |request: AdmissionRequest<'_>| {
            if is_draining && request.purpose.is_a_send() {
                Admission::Draining
            } else {
                permits.admit(&catalogue, program, request)
            }
        };
        let started_at = Instant::now();
        let may_be_slow = program.has_costly_expressions()
            || self.was_last_decision_slow
            || task.state.memory().footprint() >= HUGE_BYTES;
        let inputs = take(&mut task.inputs);
        let run_machine = || machine::decide(&mut task.state, program, inputs, time, &mut admit);
        // `block_in_place` moves this thread's other Tokio tasks to another thread. That costs more
        // than the usual decision does, so only slow ones get it.
        let decided = if may_be_slow {
            tokio::task::block_in_place(run_machine)
        } else {
            run_machine()
        };
        self.was_last_decision_slow = started_at.elapsed() > SLOW_DECISION;
        task.events.extend(decided.events);
        task.reservation.resize(task.state.memory().footprint());

        let wait_changes = offers::wait_changes(task);
        let must_read_offers = self.offers.must_read_after(&wait_changes);
        let news_to_tell = task.state.redrive().news_to_tell();
        let has_more_to_decide =
            decided.has_more_work || must_read_offers || news_to_tell.is_some();
        let mut ownership = self.choose_ownership(&task.state, has_more_to_decide);
        let exits_for_drain = ownership == Ownership::Mine
            && is_draining
            && news_to_tell.is_none()
            && self.should_exit_for_drain(&task.state);
        // On SQLite no handover is needed: the process's file lock goes when the process does.
        if exits_for_drain && self.driver.runtime.ledger.cluster().is_some() {
            ownership = Ownership::HandedOver;
        }
        Pass {
            started_at,
            is_draining,
            has_more_to_decide,
            ownership,
            wait_changes,
            must_read_offers,
            news_to_tell,
            is_last: ownership != Ownership::Mine || exits_for_drain,
        }
    }

    /// Whether to keep the task, [park](super::parking) it, or release it because it has settled.
    /// This also takes or gives up the task's residency.
    fn choose_ownership(&mut self, state: &State, has_more_to_decide: bool) -> Ownership {
        let is_dormant = state.is_dormant() && !has_more_to_decide;
        if !is_dormant {
            self.residency.release();
        } else if let Some(wake_at) = state.next_timer() {
            // A task stays resident to follow its waiting children. An approval, a sleep and a wait
            // for a signal have no such child.
            let has_children_to_follow = state.open_attempts().next().is_some();
            let is_resident =
                has_children_to_follow && self.residency.try_keep(&self.driver.runtime);
            if !is_resident && !self.driver.has_followers() {
                return Ownership::Parked(wake_at);
            }
        }
        if state.settled {
            Ownership::Released
        } else {
            Ownership::Mine
        }
    }

    /// Says whether the driver of a draining process exits now. That would put any open send in
    /// doubt, so it waits for them until the runtime closes, and then logs those that are left.
    fn should_exit_for_drain(&self, state: &State) -> bool {
        if !self.driver.runtime.shutdown.closed.is_cancelled() {
            return state.duties().open_sends().next().is_none();
        }
        for attempt in state.duties().open_sends() {
            let child = state.child(attempt.child);
            let label = state.paths().label(child);
            let agent = &child.agent;
            tracing::warn!(
                task = %self.driver.id,
                child = %state.ids().child_id(attempt.child),
                "the send of {label} to `{agent}` is still open, and is in doubt"
            );
        }
        true
    }

    /// Step 3: does what the events that were just committed call for, and clears `task.events`.
    async fn act(&mut self, task: &mut LoadedTask) {
        let driver = &mut *self.driver;
        let events = take(&mut task.events);
        update_registry(&driver.runtime, &events).await;

        if let Some(shared) = &self.calls.drafts {
            let is_first_commit = !std::mem::replace(&mut self.has_restored_drafts, true);
            shared.update(|drafts| {
                if is_first_commit {
                    drafts.restore(&task.state, &task.program);
                } else {
                    drafts.follow(&task.state, &task.program, &events);
                }
            });
        }

        let mut changed = take(&mut self.changed_attempts);
        changed.extend(events.iter().filter_map(|event| event.kind.attempt()));
        driver.permits.reconcile(&task.state, &changed);
        self.calls
            .reconcile(&changed, task, &driver.runtime, &driver.mail_sender);

        driver.commits.send_replace(());
        let telemetry = &driver.runtime.telemetry;
        telemetry.on_commit(&task.state, &task.program, &events, &mut self.traced_inputs);
    }

    /// For a task that has settled, but that the ledger has not released because a command came just
    /// before the commit. The next decision takes in all of its inbox.
    async fn read_late_commands(&mut self, task: &mut LoadedTask) -> Result<(), RuntimeError> {
        if let AppendTarget::After(position) = task.target {
            for entry in self.driver.runtime.ledger.inbox_of_chain(position).await? {
                self.accept_inbox_entry(entry.id, Command::from_entry(&entry), task);
            }
        }
        Ok(())
    }

    /// Step 4: shows the committed state to those who wait for it, and sends the receipts.
    fn answer(&mut self, task: &LoadedTask, pass: &Pass) {
        let has_come_to_rest = matches!(pass.ownership, Ownership::Released | Ownership::Parked(_));
        if has_come_to_rest
            && let AppendTarget::After(position) = &task.target
            && task.state.memory().footprint() >= LARGE_BYTES
        {
            for watcher in locked(&self.driver.runtime.large_task_watchers).iter() {
                watcher(&task.state, position.head.length);
            }
        }
        // The task may only seem to wait, if its commit has been met with an offer.
        if !pass.must_read_offers {
            self.readers.retain_mut(|reader| {
                let is_done = reader(&task.state);
                !is_done
            });
        }
        for receipt in self.receipts.drain(..) {
            let _ = receipt.send(());
        }
    }

    /// Step 5: waits until there is something to decide, and returns the task with its new inputs.
    /// `None` if the process shut down while the task was unloaded.
    async fn wait_for_mail(
        &mut self,
        task: LoadedTask,
        pass: &Pass,
    ) -> Result<Option<LoadedTask>, RuntimeError> {
        let Some((mut task, mut batch)) = self.driver.wait_for_work(task, pass).await? else {
            return Ok(None);
        };
        let call_count = self.calls.len();
        self.driver.linger(&mut batch, call_count).await;
        let is_timer_due = task.state.next_timer().is_some_and(|time| time <= now());
        if is_timer_due {
            self.driver.receive_backlog(&mut batch, call_count).await;
        }
        for mail in batch {
            self.accept_mail(mail, &mut task);
        }
        Ok(Some(task))
    }

    fn accept_mail(&mut self, mail: Mail, task: &mut LoadedTask) {
        match mail {
            Mail::Observed(attempt, observations) => {
                let to_input = |observation| Input::Observed(attempt, observation);
                task.inputs.extend(observations.into_iter().map(to_input));
            }
            Mail::Command(command, receipt) => {
                self.receipts.push(receipt);
                self.accept_command(command, task);
            }
            Mail::Inbox(entry, command) => self.accept_inbox_entry(entry, command, task),
            Mail::Inspect(reader) => self.readers.push(reader),
            Mail::Pushed(attempt) => self.calls.notify_of_push(attempt),
        }
    }

    fn accept_inbox_entry(&mut self, entry: InboxEntryId, command: Command, task: &mut LoadedTask) {
        // The inbox may be polled again before an entry has been deleted, so an entry can come
        // twice. That matters only here: a repeated pause must not land after its resume.
        if self.driver.applied_pause_entries.contains(&entry) {
            return;
        }
        if command.changes_pause() {
            self.driver.applied_pause_entries.push(entry);
        }
        task.consumed_entries.push(entry);
        if let Command::Pushed { attempt } = command {
            self.calls.notify_of_push(attempt);
        }
        self.accept_command(command, task);
    }

    fn accept_command(&mut self, command: Command, task: &mut LoadedTask) {
        if matches!(command, Command::SignalOffered) {
            self.offers.expect_news();
        }
        task.inputs.extend(command.into_input());
    }
}

/// Records in the registry what these committed events have shown about agents.
async fn update_registry(runtime: &Runtime, events: &[Event]) {
    for event in events {
        if let EventKind::AgentRefusesContexts { pin, .. } = event.kind
            && !runtime
                .registry
                .catalogue()
                .capabilities(pin)
                .refuses_context_id
        {
            // If this fails, the next attempt is refused too, and the machine learns it again.
            let _ = runtime.registry.record_context_refusal(pin).await;
        }
    }
}
