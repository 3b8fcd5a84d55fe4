//! Drives one task: gather what has happened, decide, commit, and only then act and answer.

pub(super) mod calls;
pub(super) mod mailbox;
pub(super) mod parking;
pub(super) mod unloading;

use super::drain::PATIENCE_WITH_THE_STORE;
use super::limits::caller_shares::Share;
use super::limits::memory_pool::{HUGE, LARGE, Room};
use super::limits::permits::{TaskPermits, Uncounted};
use super::{Command, Runtime, RuntimeError, locked, now, records};
use calls::Jobs;
use mailbox::{Handle, Look, MAILBOX, Mail};
use muster_base::TaskId;
use muster_core::machine;
use muster_core::machine::{Admission, Ask, Event, EventCodec, Input, Observation, State};
use muster_core::plan::Program;
use muster_ledger::{
    Append, AppendTarget, ChainPosition, InboxEntryId, LedgerError, ListedStatus, OwnerId,
    Ownership, Tenure,
};
use parking::Seat;
use std::collections::hash_map::Entry;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

const SLOW_DECISION: Duration = Duration::from_millis(10);
const LINGER: Duration = Duration::from_millis(2);
const BACKLOG_PAUSE: Duration = Duration::from_millis(50);
pub(super) const FOLLOWER_CHECK: Duration = Duration::from_secs(1);
pub(super) const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Deadlines are by the wall clock, which may be set, or run on through a suspend, while a timer sleeps.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// A task's state, and what its first commit under this driver must hold.
pub(crate) struct Beginning {
    pub state: State,
    pub codec: EventCodec,
    pub room: Room,
    pub share: Share,
    pub program: Program,
    pub target: AppendTarget,
    pub events: Vec<Event>,
    pub inputs: Vec<Input>,
    pub letters: Vec<InboxEntryId>,
}

/// Told how the first commit went.
pub(crate) type Created = oneshot::Sender<Result<(), LedgerError>>;

pub(super) struct Driver {
    pub runtime: Arc<Runtime>,
    pub id: TaskId,
    pub mailbox: mpsc::Receiver<Mail>,
    mail: mpsc::Sender<Mail>,
    pub commits: watch::Sender<()>,
    /// They outlast a failed commit, as the work at the agents does.
    pub places: TaskPermits,
    uncounted: Option<Uncounted>,
    /// What the connectors have reported while a commit was failing.
    held_mail: Vec<Mail>,
    /// When the task's state was last folded or made.
    loaded: Instant,
    /// The letters that have paused or resumed the task.
    pauses: Vec<InboxEntryId>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        // Resuming would only meet the same bug again.
        if std::thread::panicking() {
            let bug =
                RuntimeError::Damaged(self.id, 0, "a bug in Muster stopped its driver".into());
            self.runtime.give_up_on(self.id, bug);
        }
        locked(&self.runtime.live).remove(&self.id);
    }
}

pub(crate) enum Origin {
    Given(Box<Beginning>, Created),
    /// These two are folded from the ledger.
    Orphan,
    Parked,
}

/// False if the task has a driver already.
pub(super) fn spawn(runtime: &Arc<Runtime>, id: TaskId, origin: Origin) -> bool {
    let (mail, mailbox) = mpsc::channel(MAILBOX);
    let commits = watch::Sender::new(());
    match locked(&runtime.live).entry(id) {
        Entry::Occupied(_) => return false,
        Entry::Vacant(place) => place.insert(Handle {
            mail: mail.clone(),
            commits: commits.clone(),
        }),
    };
    let (places, uncounted) = (
        TaskPermits::new(runtime, id),
        matches!(origin, Origin::Orphan).then(|| Uncounted::new(runtime)),
    );
    let (held_mail, pauses) = Default::default();
    let driver = Driver {
        runtime: Arc::clone(runtime),
        id,
        mailbox,
        mail,
        commits,
        places,
        uncounted,
        held_mail,
        loaded: Instant::now(),
        pauses,
    };
    runtime.drivers.spawn(
        driver.run(if let Origin::Given(beginning, created) = origin {
            Some((*beginning, created))
        } else {
            None
        }),
    );
    true
}

async fn commit(
    runtime: &Runtime,
    owner: OwnerId,
    append: Append,
) -> Result<ChainPosition, LedgerError> {
    let (waiting, began) = (runtime.telemetry.metrics.commit(), Instant::now());
    let committed = runtime.ledger.append_as(owner, append).await;
    waiting.ended(
        began.elapsed(),
        matches!(committed, Err(LedgerError::Store(_))),
    );
    committed
}

/// Records in the registry what these committed events have shown about agents.
async fn tell_registry(runtime: &Runtime, events: &[Event]) {
    for event in events {
        if let machine::EventKind::AgentRefusesContexts { pin, .. } = event.kind {
            // If this fails, the next attempt is refused too, and the machine learns the same again.
            let _ = runtime.registry.stop_sending_contexts(pin).await;
        }
    }
}

impl Driver {
    async fn run(mut self, mut given: Option<(Beginning, Created)>) {
        let (mut was_failing, Tenure { owner, ended }) =
            (false, self.runtime.ledger.lease.tenure());
        loop {
            let work = async {
                let (beginning, created) = match given.take() {
                    Some((beginning, created)) => (Some(beginning), Some(created)),
                    None => (self.runtime.recover(self.id).await?, None),
                };
                let Some(beginning) = beginning else {
                    return Ok(());
                };
                self.drive(owner, beginning, created).await
            };
            // Once the node has been given up, the task is an orphan like any other.
            let outcome = tokio::select! {
                biased;
                () = ended.cancelled() => return,
                outcome = work => outcome,
            };
            self.uncounted = None;
            self.held_mail.clear();
            self.pauses.clear();
            match outcome {
                // The commit may have gone through or not, so the state is dropped and folded again from what is there.
                Err(RuntimeError::Ledger(LedgerError::Store(why))) => {
                    if !std::mem::replace(&mut was_failing, true) {
                        tracing::error!(task = %self.id, "{why}");
                    }
                    if !self.pause().await {
                        return;
                    }
                }
                Err(damage @ RuntimeError::Damaged(..)) => {
                    return self.runtime.give_up_on(self.id, damage);
                }
                _ => return,
            }
        }
    }

    /// Tries a commit that has failed until it goes through, so that the calls which are open stay open.
    async fn commit_again(
        &mut self,
        owner: OwnerId,
        append: Append,
    ) -> Result<ChainPosition, LedgerError> {
        let runtime = Arc::clone(&self.runtime);
        let insist = async {
            loop {
                sleep(RETRY_AFTER_FAILURE).await;
                match commit(&runtime, owner, append.clone()).await {
                    Err(LedgerError::Store(_)) => {}
                    Err(_) => {
                        return Err(LedgerError::Store(
                            "a commit that failed had gone through after all".into(),
                        ));
                    }
                    committed => return committed,
                }
            }
        };
        // All other mail is turned away, so that its senders go to the ledger.
        let keep_reports = async {
            while let Some(mail) = self.mailbox.recv().await {
                self.held_mail
                    .extend(matches!(mail, Mail::Seen(_)).then_some(mail));
            }
        };
        let shutdown = async {
            runtime.draining.cancelled().await;
            let _ = timeout(PATIENCE_WITH_THE_STORE, runtime.closed.cancelled()).await;
        };
        let given_up = || {
            LedgerError::Store(
                "the store still takes no commit, so the task is left as it is stored".into(),
            )
        };
        tokio::select! {
            committed = insist => committed,
            () = keep_reports => Err(given_up()),
            () = shutdown => Err(given_up()),
        }
    }

    /// Waits before recovering, turning mail away so that readers go to the ledger. False if it is time to leave.
    async fn pause(&mut self) -> bool {
        let refuse_mail = async { while self.mailbox.recv().await.is_some() {} };
        let pause = timeout(RETRY_AFTER_FAILURE, refuse_mail);
        self.runtime
            .draining
            .run_until_cancelled(pause)
            .await
            .is_some()
    }

    async fn drive(
        &mut self,
        owner: OwnerId,
        mut task: Beginning,
        mut created: Option<Created>,
    ) -> Result<(), RuntimeError> {
        let runtime = Arc::clone(&self.runtime);
        let (mut jobs, mut looks, mut receipts) = (
            Jobs::new(owner),
            Vec::<Look>::new(),
            Vec::<oneshot::Sender<()>>::new(),
        );
        let (mut was_slow, mut seat, mut last_commit) = (false, Seat::default(), None::<Instant>);
        let mut touched: Vec<_> = task.state.open_attempts().collect();
        let mut inputs_traced = crate::telemetry::Inputs::default();
        self.places.recount(&task.state);
        if let Some((_, tracer)) = self.uncounted.take().zip(runtime.telemetry.tracer.as_ref()) {
            tracer.take_over(&task.state, &task.program);
        }
        loop {
            let Beginning {
                state,
                codec,
                room,
                program,
                target,
                events,
                inputs,
                letters,
                ..
            } = &mut task;
            let (catalogue, is_draining) = (runtime.registry.catalogue(), runtime.is_draining());
            catalogue.bind(program);
            inputs.extend(
                self.places
                    .take_changes(&catalogue)
                    .then_some(Input::AgentsChanged),
            );
            let program = &*program;
            let mut admit = |ask: Ask<'_>| {
                if is_draining && ask.purpose.is_a_send() {
                    Admission::Draining
                } else {
                    self.places.admit(&catalogue, program, ask)
                }
            };
            // The events of one record are of one moment.
            let (began, now) = (
                Instant::now(),
                events.first().map_or_else(now, |first| first.at),
            );
            let may_be_slow = program.has_loops() || was_slow || state.footprint() >= HUGE;
            let mut decide = || machine::decide(state, program, take(inputs), now, &mut admit);
            // Handing the worker's other tasks to another thread costs more than the usual decision does.
            let decided = if may_be_slow {
                tokio::task::block_in_place(decide)
            } else {
                decide()
            };
            was_slow = began.elapsed() > SLOW_DECISION;
            events.extend(decided.events);
            room.resize(state.footprint());

            let mut hold = self.hold(state, decided.more, &mut seat);
            let is_leaving = hold == Ownership::Mine && is_draining && self.may_leave(state);
            if is_leaving && runtime.ledger.cluster().is_some() {
                hold = Ownership::HandedOver;
            }
            if !events.is_empty()
                || !letters.is_empty()
                || matches!(hold, Ownership::Parked(_) | Ownership::HandedOver)
            {
                touched.extend(events.iter().filter_map(|event| event.kind.attempt()));
                let marks = events
                    .iter()
                    .filter_map(|event| records::mark(&event.kind))
                    .collect();
                let append = Append {
                    marks,
                    target: target.clone(),
                    drafts: records::encode(codec, events),
                    epoch: state.epoch,
                    ownership: hold,
                    status: Some(ListedStatus {
                        state: state.stage().into_str(),
                        updated: state.updated,
                        needs: state.needs(),
                        spent: state.spending(),
                    }),
                    consumed: take(letters),
                    since_last_commit: last_commit.map(|then| began - then),
                };
                let spare = (jobs.len() > 0).then(|| append.clone());
                let mut committed = commit(&runtime, owner, append).await;
                if let (Err(LedgerError::Store(why)), Some(append)) = (&committed, spare) {
                    tracing::error!(task = %self.id, "{why}");
                    looks.clear();
                    receipts.clear();
                    committed = self.commit_again(owner, append).await;
                }
                created
                    .take()
                    .map(|created| created.send(committed.clone().map(drop)));
                (*target, last_commit) = (AppendTarget::After(committed?), Some(Instant::now()));
                tell_registry(&runtime, events).await;
                self.places.reconcile(state, &touched);
                jobs.reconcile(take(&mut touched), state, program, &runtime, &self.mail);
                self.commits.send_replace(());
                runtime
                    .telemetry
                    .committed(state, program, &take(events), &mut inputs_traced);
            }
            if let (Ownership::Released | Ownership::Parked(_), AppendTarget::After(last)) =
                (hold, &*target)
                && state.footprint() >= LARGE
            {
                locked(&runtime.rest_watchers)
                    .iter()
                    .for_each(|watcher| watcher(state, last.head.length));
            }
            looks.retain_mut(|look| !look(state));
            receipts
                .drain(..)
                .for_each(|receipt| receipt.send(()).unwrap_or_default());

            if hold != Ownership::Mine || is_leaving {
                return Ok(());
            }
            let mut mail = match self.gather(state, decided.more, is_draining).await {
                Some(mail) => mail,
                None => {
                    let Some((reloaded, mail)) = self.wait_unloaded(task, is_draining).await?
                    else {
                        return Ok(());
                    };
                    (task, self.loaded) = (reloaded, Instant::now());
                    mail
                }
            };
            let Beginning {
                state,
                inputs,
                letters,
                ..
            } = &mut task;
            self.linger(&mut mail, jobs.len()).await;
            if state.next_timer().is_some_and(|time| time <= super::now()) {
                self.take_backlog(&mut mail, jobs.len()).await;
            }
            for mail in mail {
                match mail {
                    Mail::Seen(report) => {
                        inputs.extend(report.1.into_iter().map(|seen| Input::Seen(report.0, seen)))
                    }
                    Mail::Command(order, receipt) => {
                        receipts.push(receipt);
                        inputs.extend(order.into_input());
                    }
                    // The inbox may be read again before a letter has left it. A pause must not follow its resume.
                    Mail::Letter(letter, _) if self.pauses.contains(&letter) => {}
                    Mail::Letter(letter, order) => {
                        if matches!(
                            order,
                            Command::Pause { .. } | Command::Resume { .. } | Command::Unreadable(_)
                        ) {
                            self.pauses.push(letter);
                        }
                        letters.push(letter);
                        if let Command::Pushed { attempt } = order {
                            jobs.prompt(attempt);
                        }
                        inputs.extend(order.into_input());
                    }
                    Mail::Look(look) => looks.push(look),
                    Mail::Push(attempt) => jobs.prompt(attempt),
                }
            }
        }
    }

    fn hold(&self, state: &State, has_more: bool, seat: &mut Seat) -> Ownership {
        if !state.is_parked() || has_more {
            *seat = Seat::default();
        } else if let Some(wake) = state.next_timer()
            // A seat is for following children that wait, and an approval has none.
            && !(state.open_attempts().next().is_some() && seat.keep(&self.runtime))
            && self.commits.receiver_count() == 0
        {
            return Ownership::Parked(wake);
        }
        if state.settled {
            Ownership::Released
        } else {
            Ownership::Mine
        }
    }

    /// Waits until there is something to decide, and gives all the mail that is there by then.
    /// `None` if it is time to go on waiting without the task's state.
    async fn gather(
        &mut self,
        state: &State,
        at_once: bool,
        is_draining: bool,
    ) -> Option<Vec<Mail>> {
        // One that is kept only by a follower must notice that it has gone.
        let is_followed = state.is_parked() && self.commits.receiver_count() > 0;
        let is_large = state.footprint() >= LARGE && state.can_be_unloaded();
        let longest = if is_followed && !is_large {
            FOLLOWER_CHECK
        } else {
            LONGEST_SLEEP
        };
        let timer = state
            .next_timer()
            .map_or(longest, |time| time.since(now()).min(longest));
        let mut mail = take(&mut self.held_mail);
        let at_once = at_once || !mail.is_empty();
        let may_unload = is_large && !at_once;
        if may_unload
            && self
                .runtime
                .memory
                .must_make_way(state, self.loaded.elapsed())
        {
            return None;
        }
        let time_to_unload = self.runtime.memory.time_to_unload(state);
        tokio::select! {
            biased;
            _ = self.mailbox.recv_many(&mut mail, MAILBOX) => {}
            () = tokio::task::yield_now(), if at_once => {}
            () = self.places.room() => {}
            () = sleep(timer) => {}
            () = if is_draining { &self.runtime.closed } else { &self.runtime.draining }.cancelled() => {}
            () = time_to_unload, if may_unload => return None,
        }
        Some(mail)
    }

    /// Children that were sent together often answer together, so the first waits a moment for the rest, and one
    /// commit does for all.
    async fn linger(&mut self, mail: &mut Vec<Mail>, jobs: usize) {
        if !mail.iter().any(|mail| matches!(mail, Mail::Seen(..))) {
            return;
        }
        let is_last = |mail: &&Mail| matches!(mail, Mail::Seen(report) if matches!(report.1[..], [Observation::Finished(..), ..]));
        let rest = async {
            while mail.len() < MAILBOX && mail.iter().filter(is_last).count() < jobs {
                self.mailbox.recv_many(mail, MAILBOX).await;
            }
        };
        let _ = timeout(LINGER, rest).await;
    }

    /// After a stall, more answers may be waiting than the mailbox holds, and no timer may fire ahead of them.
    async fn take_backlog(&mut self, mail: &mut Vec<Mail>, jobs: usize) {
        let most = mail.len() + 2 * jobs;
        let mut is_crowded = mail.len() >= MAILBOX;
        while is_crowded && mail.len() < most {
            is_crowded = timeout(BACKLOG_PAUSE, self.mailbox.recv_many(mail, MAILBOX))
                .await
                .is_ok();
        }
    }

    /// Leaving with a send still open puts it in doubt, so that waits for the last moment, and is said aloud.
    fn may_leave(&self, state: &State) -> bool {
        let mut open = state.open_sends();
        if !self.runtime.closed.is_cancelled() {
            return open.next().is_none();
        }
        for id in open {
            let child = state.child(id.child);
            let (place, agent, child) =
                (state.label(child), &child.agent, state.child_id(id.child));
            tracing::warn!(task = %self.id, %child, "the send of {place} to `{agent}` is still open, and is in doubt");
        }
        true
    }
}
