//! Gets a command, such as a cancel or a reply, to a task's owner.
//!
//! [`Runtime::send_command`] takes the first of these routes that applies:
//!
//! 1. If the task has a driver in this process, the command goes to that driver's mailbox.
//! 2. If the task has an owner, or is an orphan or parked, the command is stored in its *inbox* in
//!    the ledger. The owner polls that, and deletes the entry in the same commit as the events that
//!    answer it.
//! 3. Otherwise the task has settled. If the command can still change it, this process reopens it.
//!
//! No command is lost between the last two. The ledger releases no task that has an entry, and says
//! so if a task was released before its entry could be stored.
//!
//! Every command must be safe to deliver twice, because a sender that gets no answer on one route
//! tries the next. An inbox entry that cannot be read is never just dropped: it pauses its task.

use super::driver::mailbox::{self, Mail};
use super::driver::{self, DriverStart};
use super::follower::WhenMemoryIsFull;
use super::{Follower, Runtime, RuntimeError};
use futures::future::try_join_all;
use muster_base::{Caller, TaskId, to_json};
use muster_core::machine::{AttemptId, Input, QuestionReply, RedriveNews, Resolution};
use muster_ledger::{ChainFault, ChainPosition, InboxEntry, Ledger, LedgerError};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;
use tokio::sync::oneshot;

/// What is asked of a task's owner. As JSON, it is the body of an inbox entry.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    Cancel {
        by: Caller,
    },
    /// An operator says what became of an attempt whose fate is unknown.
    Resolve {
        attempt: AttemptId,
        resolution: Resolution,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
    },
    /// An operator says that the work of none of these attempts happened.
    NoneHappened {
        attempts: Vec<AttemptId>,
        by: Caller,
    },
    /// A later task in this one's chain of redrives is about to settle.
    RedriveSettled(RedriveNews),
    /// A person answers the question of a child or of an `ask` step.
    Reply(QuestionReply),
    /// A person's reply was refused, which has told them that the question was withdrawn.
    TurnedAway {
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
    },
    /// A person grants or denies an approval.
    Rule(muster_core::machine::ApprovalDecision),
    /// The ledger is a restored copy. A backup has this in the inbox of each unsettled task.
    Restored,
    /// The attempt's agent has sent a push notification to a node that does not own the task.
    Pushed {
        attempt: AttemptId,
    },
    Pause {
        by: Caller,
    },
    Resume {
        by: Caller,
    },
    /// The store has offered the task a signal. The driver reads that from the store itself.
    SignalOffered,
    /// The text of an inbox entry that is none of the above.
    #[serde(skip)]
    Unreadable(String),
}

impl Command {
    pub(super) fn from_entry(entry: &InboxEntry) -> Self {
        serde_json::from_str(&entry.body).unwrap_or_else(|_| Self::Unreadable(entry.body.clone()))
    }

    fn can_change_a_settled_task(&self) -> bool {
        matches!(
            self,
            Self::Resolve { .. } | Self::NoneHappened { .. } | Self::RedriveSettled(_)
        )
    }

    /// Whether it pauses or resumes the task.
    pub(super) fn changes_pause(&self) -> bool {
        matches!(
            self,
            Self::Pause { .. } | Self::Resume { .. } | Self::Unreadable(_)
        )
    }

    /// `None` for a push notification, which is meant for a connector and not for the machine.
    /// The notice of an offer is for the driver.
    pub(super) fn into_input(self) -> Option<Input> {
        Some(match self {
            Self::Cancel { by } => Input::Cancel(by),
            Self::Resolve {
                attempt,
                resolution,
                by,
            } => Input::Resolve(attempt, resolution, by),
            Self::NoneHappened { attempts, by } => Input::NoneHappened(attempts, by),
            Self::RedriveSettled(news) => Input::RedriveSettled(news),
            Self::Reply(reply) => Input::Reply(reply),
            Self::TurnedAway { by } => Input::ReplyTurnedAway(by),
            Self::Rule(ruling) => Input::ApprovalDecided(ruling),
            Self::Restored => Input::Restored,
            Self::Pause { by } => Input::Pause(by),
            Self::Resume { by } => Input::Resume(by),
            Self::Unreadable(text) => Input::UnreadableCommand(text),
            Self::Pushed { .. } | Self::SignalOffered => return None,
        })
    }
}

impl Runtime {
    /// Passes a command to the task's owner. `Ok` means only that it is on its way: the command has
    /// taken effect when the task's state shows so.
    pub async fn send_command(
        self: &Arc<Self>,
        id: TaskId,
        command: Command,
    ) -> Result<(), RuntimeError> {
        loop {
            if let Some(sender) = self.tasks.driver(id).map(|driver| driver.mail) {
                let (receipt, received) = oneshot::channel();
                let mail = Mail::Command(command.clone(), receipt);
                let request = mailbox::request(sender, mail, received);
                // A driver that exits, or whose commit fails, sends no receipt.
                if self.ledger.lease.unless_lost(request).await?.is_some() {
                    return Ok(());
                }
            }

            let position = self.position(id).await?;
            let is_posted = position.owner.is_some()
                && self
                    .ledger
                    .post_to_inbox(position, to_json(&command))
                    .await?;
            if !command.can_change_a_settled_task() {
                // An orphan's next owner reads its inbox before deciding, so nothing new is sent
                // ahead of a cancel.
                return Ok(());
            }
            if is_posted {
                // The task may be an orphan that has settled, which no follower would resume.
                self.resume(position)?;
                return Ok(());
            }
            if self.try_reopen(id, command.clone()).await? {
                return Ok(());
            }
        }
    }

    /// Gives a settled task a driver again, to record a resolution and run any undo that follows.
    /// Returns false if someone else has reopened the task first.
    async fn try_reopen(
        self: &Arc<Self>,
        id: TaskId,
        command: Command,
    ) -> Result<bool, RuntimeError> {
        let follower = Follower::load(self, id, WhenMemoryIsFull::FailSoon).await?;
        if follower.position().owner.is_some() {
            return Ok(false);
        }
        let inputs = Vec::from_iter(command.into_input());
        let task = Box::new(self.prepare_to_drive(follower, inputs).await?);
        let (first_commit, committed) = oneshot::channel();
        let has_spawned = driver::spawn(self, id, DriverStart::Loaded(task, first_commit));
        if !has_spawned {
            return Ok(false);
        }
        let Ok(commit_result) = self.ledger.lease.unless_lost(committed).await? else {
            // A driver that has nothing to record exits without answering.
            return Ok(true);
        };
        match commit_result {
            Ok(()) => Ok(true),
            Err(LedgerError::Fenced) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

/// A fault for each inbox entry that cannot be read.
pub async fn inbox_faults(ledger: &Ledger) -> Result<Vec<ChainFault>, LedgerError> {
    const PROBLEM: &str = "after this record, its inbox has a command that cannot be read, \
                           which will pause the task";
    let entries = ledger.inbox().await?;
    let faults = entries
        .iter()
        .filter(|entry| matches!(Command::from_entry(entry), Command::Unreadable(_)))
        .map(|entry| ChainFault {
            task: entry.to.chain.to_string(),
            seq: entry.to.head.length,
            problem: PROBLEM.into(),
        });
    Ok(faults.collect())
}

/// For a restored ledger: posts [`Command::Restored`] to each unsettled task that lacks it.
pub async fn mark_open_tasks_as_restored(ledger: &Ledger) -> Result<(), LedgerError> {
    let entries = ledger.inbox().await?;
    let marked: HashSet<TaskId> = entries
        .into_iter()
        .filter(|entry| matches!(Command::from_entry(entry), Command::Restored))
        .filter_map(|entry| entry.to.chain.task())
        .collect();
    let is_unmarked = |position: &ChainPosition| {
        let task = position.chain.task();
        task.is_some_and(|task| !marked.contains(&task))
    };

    let unsettled = ledger.unsettled().await?;
    let posts = unsettled
        .into_iter()
        .filter(is_unmarked)
        .map(|position| ledger.post_to_inbox(position, to_json(&Command::Restored)));
    try_join_all(posts).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_commands_round_trip() {
        for body in [
            r#"{"type":"cancel","by":"operator"}"#,
            r#"{"type":"resolve","attempt":[0,1],"resolution":{"happened":{"n":1}}}"#,
            r#"{"type":"resolve","attempt":[0,1],"resolution":"did_not_happen"}"#,
            r#"{"type":"reply","attempt":[0,1],"question":2,"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"yes"}]}}"#,
            r#"{"type":"reply","wait":3,"question":2,"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"yes"}]}}"#,
            r#"{"type":"resolve","attempt":[0,1],"resolution":"did_not_happen","by":"ann"}"#,
            r#"{"type":"none_happened","attempts":[[0,1],[4,2]],"by":"ann"}"#,
            r#"{"type":"redrive_settled","redrive":"00000000-0000-0000-0000-000000000007","is_complete":true,"keys":[]}"#,
            r#"{"type":"turned_away"}"#,
            r#"{"type":"rule","approval":0,"by":"ann","is_granted":false,"why":"too dear"}"#,
            r#"{"type":"restored"}"#,
            muster_ledger::OFFER_NOTICE,
            r#"{"type":"pause","by":"operator"}"#,
            r#"{"type":"resume","by":"operator"}"#,
            r#"{"type":"pushed","attempt":[0,1]}"#,
        ] {
            assert_eq!(
                to_json(&serde_json::from_str::<Command>(body).unwrap()),
                body
            );
        }
    }
}
