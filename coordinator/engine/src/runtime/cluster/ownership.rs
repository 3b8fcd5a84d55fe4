//! Sharing one ledger with other processes: taking over from the dead, and writing to the living.

use crate::registry::Catalogue;
use crate::runtime::driver;
use crate::runtime::driver::parking::ROUND_PAUSE;
use crate::runtime::driver::{Beginning, Origin};
use crate::runtime::follower::WithoutRoom;
use crate::runtime::limits::caller_shares::Share;
use crate::runtime::limits::permits::Uncounted;
use crate::runtime::{Command, Follower, Mail, Runtime, RuntimeError, locked};
use muster_base::{TaskId, to_json};
use muster_core::machine::{Input, State};
use muster_core::plan::{Plan, Program};
use muster_ledger::{AppendTarget, ChainId, ChainPosition, LedgerError, OwnerId, Wakeup};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const INBOX_POLL: Duration = Duration::from_millis(200);
const ORPHAN_POLL: Duration = Duration::from_secs(1);

/// The plans that a task began with.
pub fn program_of(state: &State, catalogue: &Catalogue) -> Result<Program, RuntimeError> {
    let stored = |digest| {
        catalogue
            .document(digest)
            .ok_or("its plan is not in the registry")?
            .plan()
    };
    let link = || {
        if state.pins.values().any(|pin| catalogue.pin(*pin).is_none()) {
            return Err("its pins are not in the registry".into());
        }
        let root = match &state.request.plan {
            Some(document) => stored(state.plan.digest)
                .or_else(|_| Plan::compile(Arc::clone(document)).map(Arc::new)),
            None => stored(state.plan.digest),
        };
        let nested = state
            .nested
            .iter()
            .map(|(name, digest)| Ok((name.clone(), stored(*digest)?)));
        Program::link(root?, &nested.collect::<Result<BTreeMap<_, _>, String>>()?)
            .map_err(|problem| problem.in_words())
    };
    let mut program = link().map_err(|why| RuntimeError::Damaged(state.id, 1, why))?;
    catalogue.bind(&mut program);
    Ok(program)
}

impl Runtime {
    /// Passes an order to the task's owner. It has taken effect only when the task's state shows it.
    pub async fn order(self: &Arc<Self>, id: TaskId, order: Command) -> Result<(), RuntimeError> {
        loop {
            let (tell, told) = tokio::sync::oneshot::channel();
            // A driver that leaves, or whose commit fails, says nothing. Every order is safe to give twice.
            if let Some(mail) = self.handle(id).map(|handle| handle.mail) {
                let told = crate::runtime::driver::mailbox::ask(
                    mail,
                    Mail::Command(order.clone(), tell),
                    told,
                );
                if self.ledger.lease.unless_lost(told).await?.is_some() {
                    return Ok(());
                }
            }
            let position = self.position(id).await?;
            if position.owner.is_some() || !matches!(order, Command::Resolve { .. }) {
                // Whoever claims an orphan reads its inbox first, so nothing new is sent on the way to the cancel.
                return Ok(self.ledger.post_to_inbox(position, to_json(&order)).await?);
            }
            if self.reopen(id, order.clone()).await? {
                return Ok(());
            }
        }
    }

    /// Gives a settled task an owner again, for an operator's word on its unresolved work and any undo that follows.
    /// False if someone else has got there first.
    async fn reopen(self: &Arc<Self>, id: TaskId, order: Command) -> Result<bool, RuntimeError> {
        let follower = Follower::load(self, id, WithoutRoom::FailSoon).await?;
        if follower.position().owner.is_some() {
            return Ok(false);
        }
        let beginning = self
            .begin_from(follower, order.into_input().into_iter().collect())
            .await?;
        let (committed, outcome) = tokio::sync::oneshot::channel();
        if !driver::spawn(self, id, Origin::Given(Box::new(beginning), committed)) {
            return Ok(false);
        }
        match self.ledger.lease.unless_lost(outcome).await? {
            Ok(Err(LedgerError::Fenced)) => Ok(false),
            Ok(Err(error)) => Err(error.into()),
            // A driver that had nothing to record says nothing.
            Ok(Ok(())) | Err(_) => Ok(true),
        }
    }

    async fn begin_from(
        self: &Arc<Self>,
        follower: Follower,
        inputs: Vec<Input>,
    ) -> Result<Beginning, RuntimeError> {
        let (state, codec, position, room) = follower.into_parts();
        let program = match program_of(&state, &self.registry.catalogue()) {
            Ok(program) => program,
            Err(_) => program_of(&state, &self.registry.refresh().await?.1)?,
        };
        let target = AppendTarget::After(position);
        let share = Share::of(self, &state);
        Ok(Beginning {
            state,
            codec,
            room,
            share,
            program,
            target,
            events: Vec::new(),
            inputs,
            letters: Vec::new(),
        })
    }

    pub(crate) fn may_claim(&self, position: ChainPosition) -> bool {
        position
            .owner
            .is_some_and(|owner| owner == self.ledger.lease.me() || !self.ledger.is_alive(owner))
    }

    /// Starts a driver for an unsettled task that has none. Says whether it did.
    pub fn resume(self: &Arc<Self>, position: ChainPosition) -> Result<bool, RuntimeError> {
        let Some(id) = position.chain.task().filter(|_| self.may_claim(position)) else {
            return Ok(false);
        };
        if let Some(error) = locked(&self.damaged).get(&id) {
            return Err(error.clone());
        }
        Ok(driver::spawn(
            self,
            id,
            if position.owner == Some(OwnerId::PARKED) {
                Origin::Parked
            } else {
                Origin::Orphan
            },
        ))
    }

    /// Folds a task, ready to claim it. `None` if it is not ours to claim after all.
    pub(crate) async fn recover(
        self: &Arc<Self>,
        id: TaskId,
    ) -> Result<Option<Beginning>, RuntimeError> {
        let loaded = self
            .draining
            .run_until_cancelled(Follower::load(self, id, WithoutRoom::Wait))
            .await
            .transpose()?;
        let Some(follower) = loaded.filter(|follower| self.may_claim(follower.position())) else {
            return Ok(None);
        };
        let letters = self.ledger.inbox_of_chain(follower.position()).await?;
        let mut orders: Vec<_> = letters
            .iter()
            .map(Command::of)
            .filter_map(Command::into_input)
            .collect();
        // Nothing may be decided before this is known. A letter that cannot be read may have been the mark of a backup.
        let is_restored = orders
            .iter()
            .any(|order| matches!(order, Input::Restored | Input::Unreadable(_)));
        orders.retain(|order| !matches!(order, Input::Restored));
        let mut inputs = Vec::from_iter(is_restored.then_some(Input::Restored));
        inputs.push(Input::Claim);
        // Nobody has followed a parked task's children, and a reply or a deadline must meet them as they are now.
        if follower.position().owner == Some(OwnerId::PARKED)
            && !orders.iter().any(|order| matches!(order, Input::Cancel(_)))
        {
            inputs.extend(self.glance(&follower.state).await);
        }
        inputs.extend(orders);
        let mut beginning = self.begin_from(follower, inputs).await?;
        beginning.letters = letters.iter().map(|letter| letter.id).collect();
        Ok(Some(beginning))
    }

    /// Resumes every task whose owner has died, and looks after those that are parked, now and from now on.
    pub fn adopt_orphans(self: &Arc<Self>) {
        let (runtime, uncounted) = (Arc::clone(self), Uncounted::new(self));
        self.ledger.lease.set_serving(true);
        self.drivers.spawn(async move {
            // If this fails, so does the next, which says why.
            let _ = runtime.ledger.requeue_set_aside().await;
            let _ = runtime.sweep().await;
            drop(uncounted);
            runtime
                .repeat(
                    || runtime.sweep(),
                    || runtime.ledger.wait_for(Wakeup::Orphan, ORPHAN_POLL),
                )
                .await;
        });
        let (waker, walker) = (Arc::clone(self), Arc::clone(self));
        self.drivers.spawn(async move {
            waker
                .repeat(
                    || waker.wake_parked(),
                    || waker.ledger.wait_for(Wakeup::ParkedDue, ORPHAN_POLL),
                )
                .await
        });
        self.drivers.spawn(async move {
            walker
                .draining
                .run_until_cancelled(walker.repeat(|| walker.make_round(), || sleep(ROUND_PAUSE)))
                .await
        });
    }

    /// The chain's task, if it falls to this process to see to it while it is nobody's.
    pub(crate) fn in_my_share(&self, chain: ChainId) -> Option<TaskId> {
        chain
            .task()
            .filter(|_| !self.is_draining() && self.ledger.lease.is_my_share(chain))
    }

    /// Starts a driver for a task that a poll has found. Says whether it did.
    pub(crate) fn take_up(self: &Arc<Self>, id: TaskId, origin: Origin) -> bool {
        // No poll finds a task that is set aside, unless a new server has taken it back to be tried again.
        locked(&self.damaged).remove(&id);
        driver::spawn(self, id, origin)
    }

    async fn sweep(self: &Arc<Self>) -> Result<(), RuntimeError> {
        let tasks = self
            .ledger
            .orphans()
            .await?
            .into_iter()
            .filter_map(|chain| self.in_my_share(chain));
        let resumed = tasks.filter(|id| self.take_up(*id, Origin::Orphan)).count();
        if resumed > 0 {
            tracing::info!(
                "resuming {}",
                muster_base::counted(resumed, "unsettled task")
            );
        }
        Ok(())
    }

    /// Picks up letters, and changes to the registry, that other processes have written.
    pub(crate) async fn listen_to_others(self: Arc<Self>) {
        let once = || async {
            for letter in self.ledger.inbox_of_owner(self.ledger.lease.me()).await? {
                if let Some(handle) = letter.to.chain.task().and_then(|task| self.handle(task)) {
                    // A full mailbox loses nothing: the letter is still there next time.
                    let _ = handle
                        .mail
                        .try_send(Mail::Letter(letter.id, Command::of(&letter)));
                }
            }
            Ok(self.registry.refresh().await.map(drop)?)
        };
        let mail = || Wakeup::InboxOrRegistry {
            registry: self.registry.catalogue().version(),
        };
        // A drain may be long, and a cancel must get through meanwhile.
        self.repeat_until(&self.closed, once, || {
            self.ledger.wait_for(mail(), INBOX_POLL)
        })
        .await;
    }

    async fn repeat<Work, Pause: Future>(&self, work: impl Fn() -> Work, pause: impl Fn() -> Pause)
    where
        Work: Future<Output = Result<(), RuntimeError>>,
    {
        self.repeat_until(&self.draining, work, pause).await;
    }

    async fn repeat_until<Work, Pause: Future>(
        &self,
        end: &CancellationToken,
        work: impl Fn() -> Work,
        pause: impl Fn() -> Pause,
    ) where
        Work: Future<Output = Result<(), RuntimeError>>,
    {
        let mut was_failing = false;
        while !end.is_cancelled() {
            let failure = work().await.err();
            if let Some(error) = failure
                .as_ref()
                .filter(|_| !was_failing && self.ledger.lease.check().is_ok())
            {
                tracing::warn!("{error}");
            }
            was_failing = failure.is_some();
            end.run_until_cancelled(pause()).await;
        }
    }
}
