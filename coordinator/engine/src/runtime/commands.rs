//! Commands on their way to a task's owner. One that cannot be read is never dropped: it pauses its task.

use futures::future::try_join_all;
use muster_base::{Caller, to_json};
use muster_core::machine::{AttemptId, Input, Reply, Resolution};
use muster_ledger::{ChainFault, InboxEntry, Ledger, LedgerError};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// What a person asks of a task's owner. It is also the body of a letter in the inbox.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    Cancel {
        by: Caller,
    },
    Resolve {
        attempt: AttemptId,
        resolution: Resolution,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
    },
    Reply(Reply),
    TurnedAway {
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Caller>,
    },
    Rule(muster_core::machine::Ruling),
    /// A backup has one for each unsettled task.
    Restored,
    /// The attempt's agent has pushed to another node.
    Pushed {
        attempt: AttemptId,
    },
    Pause {
        by: Caller,
    },
    Resume {
        by: Caller,
    },
    /// The text of a letter that is none of the above.
    #[serde(skip)]
    Unreadable(String),
}

impl Command {
    pub fn of(letter: &InboxEntry) -> Self {
        serde_json::from_str(&letter.body).unwrap_or_else(|_| Self::Unreadable(letter.body.clone()))
    }

    pub(crate) fn into_input(self) -> Option<Input> {
        Some(match self {
            Self::Cancel { by } => Input::Cancel(by),
            Self::Resolve {
                attempt,
                resolution,
                by,
            } => Input::Resolve(attempt, resolution, by),
            Self::Reply(reply) => Input::Reply(reply),
            Self::TurnedAway { by } => Input::TurnedAway(by),
            Self::Rule(ruling) => Input::Rule(ruling),
            Self::Restored => Input::Restored,
            Self::Pause { by } => Input::Pause(by),
            Self::Resume { by } => Input::Resume(by),
            Self::Unreadable(text) => Input::Unreadable(text),
            Self::Pushed { .. } => return None,
        })
    }
}

/// One for each command that cannot be read.
pub async fn inbox_faults(ledger: &Ledger) -> Result<Vec<ChainFault>, LedgerError> {
    let unreadable = ledger
        .inbox()
        .await?
        .into_iter()
        .filter(|one| matches!(Command::of(one), Command::Unreadable(_)));
    let fault = |InboxEntry { to, .. }| {
        ChainFault {
        task: to.chain.to_string(),
        seq: to.head.length,
        problem: "after this record, its inbox has a command that cannot be read, which will pause the task".into(),
    }
    };
    Ok(unreadable.map(fault).collect())
}

/// Marks each open task of a restored copy that has lost its mark.
pub async fn mark_open_tasks_as_restored(ledger: &Ledger) -> Result<(), LedgerError> {
    let marks = ledger
        .inbox()
        .await?
        .into_iter()
        .filter(|letter| matches!(Command::of(letter), Command::Restored));
    let marked: HashSet<_> = marks.filter_map(|letter| letter.to.chain.task()).collect();
    let open = ledger.unsettled().await?;
    let unmarked = open.into_iter().filter(|open| {
        open.chain
            .task()
            .is_some_and(|task| !marked.contains(&task))
    });
    try_join_all(unmarked.map(|open| ledger.post_to_inbox(open, to_json(&Command::Restored))))
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_letters_are_read_whole() {
        for body in [
            r#"{"type":"cancel","by":"operator"}"#,
            r#"{"type":"resolve","attempt":[0,1],"resolution":{"happened":{"n":1}}}"#,
            r#"{"type":"resolve","attempt":[0,1],"resolution":"did_not_happen"}"#,
            r#"{"type":"reply","attempt":[0,1],"question":2,"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"yes"}]}}"#,
            r#"{"type":"resolve","attempt":[0,1],"resolution":"did_not_happen","by":"ann"}"#,
            r#"{"type":"turned_away"}"#,
            r#"{"type":"rule","approval":0,"by":"ann","is_granted":false,"why":"too dear"}"#,
            r#"{"type":"restored"}"#,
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
