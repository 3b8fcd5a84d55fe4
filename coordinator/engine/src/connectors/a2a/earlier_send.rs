//! Looks at the agent before a resumed task sends work that must not be done twice.
//!
//! Nothing tells a restart from a start on a copy of the ledger, whose original may have sent that work since.

use super::calls::{Next, RemoteTask};
use super::fetch::stored_message;
use super::search::{Listing, look_once};
use crate::connectors::CallContext;
use a2a_types::{Content, Message, MessageId, TaskId};
use muster_base::{Digest, to_json};
use muster_core::machine::{Evidence, Finish, Observation, Obstacle, Trail};
use muster_core::plan::json;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// An agent that is up, and gives no list within this time, counts as one that cannot be searched.
const LONGEST_LOOK: Duration = Duration::from_secs(10);
/// The look takes at most one part in so many of the attempt's time.
const PARTS: u32 = 4;
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(300);

/// A message that may have been sent before.
pub(crate) struct Suspect {
    trail: Trail,
    evidence: Evidence,
    id: MessageId,
    content: Digest,
}

/// It leaves out what agents change as they store a message: labels, the order of keys, and the spelling of numbers.
fn content_of(message: &Message) -> Digest {
    let plain = |content: &Content| match content {
        Content::Data(data) => {
            let mut data = json::normalised(data.clone());
            data.sort_all_objects();
            to_json(&data)
        }
        Content::Text(text) | Content::Url(text) => text.clone(),
        Content::Raw(bytes) => Digest::of(bytes).to_string(),
    };
    Digest::of(
        to_json(
            &message
                .parts
                .iter()
                .map(|part| plain(&part.content))
                .collect::<Vec<_>>(),
        )
        .as_bytes(),
    )
}

impl Suspect {
    pub(crate) fn new(message: &Message, trail: Trail, evidence: Evidence) -> Self {
        Self {
            trail,
            evidence,
            id: message.message_id.clone(),
            content: content_of(message),
        }
    }
}

impl<W: CallContext> RemoteTask<'_, W> {
    /// `None` if the message is to be sent.
    pub(crate) async fn look_before_sending(&self, suspect: &Suspect) -> Option<Next> {
        let not_started = |detail, obstacle| {
            Some(Next::Report(vec![Observation::NotStarted {
                detail,
                obstacle,
            }]))
        };
        let why = match self.search(&suspect.trail).await {
            Listing::Found(id) => return Some(self.adopt(id, suspect).await),
            Listing::NotListed | Listing::Impossible(_) => return None,
            Listing::NoAnswer(why) | Listing::TurnedAway(why)
                if self.witness.is_agent_down(&why).await =>
            {
                return not_started(why, Obstacle::Unreachable);
            }
            Listing::TurnedAway(why) => return not_started(why, Obstacle::Busy(PAUSE)),
            Listing::NoAnswer(why) | Listing::Threw(why) => why,
        };
        // Some agents fail every list. After an ordinary restart, their work must still be sent.
        let (task, child) = self.witness.ids();
        tracing::warn!(%task, %child, cause = why, "the agent gives no list, so this is sent with no look at it first");
        None
    }

    async fn search(&self, trail: &Trail) -> Listing {
        let _turn = self.turns.acquire().await;
        let share = self
            .witness
            .due()
            .map(|due| due.saturating_duration_since(Instant::now()) / PARTS);
        let end = Instant::now() + share.map_or(LONGEST_LOOK, |share| share.min(LONGEST_LOOK));
        let (mut failures, mut pause) = (0, PAUSE);
        loop {
            let listing = timeout_at(end, look_once(self.client, trail)).await;
            let listing =
                listing.unwrap_or_else(|_| Listing::NoAnswer("the agent does not answer".into()));
            let is_worth_another = match &listing {
                Listing::NoAnswer(_) | Listing::Threw(_) => {
                    failures += 1;
                    failures < TRIES
                }
                // Giving up on a busy agent could pass the work to a substitute.
                Listing::TurnedAway(why) => !self.witness.is_agent_down(why).await,
                _ => false,
            };
            if !is_worth_another || Instant::now() + 2 * pause >= end {
                return listing;
            }
            sleep(pause).await;
            pause *= 2;
        }
    }

    async fn adopt(&self, id: TaskId, suspect: &Suspect) -> Next {
        let mut why = "cannot be read";
        for _ in 0..TRIES {
            let Some(stored) = stored_message(self.client, self.turns, &id, &suspect.id).await
            else {
                sleep(PAUSE).await;
                continue;
            };
            why = match stored.map(|message| content_of(&message) == suspect.content) {
                Some(false) => "was sent another message",
                None if suspect.evidence == Evidence::IdAndMessage => {
                    "does not show what it was sent"
                }
                _ => return self.go_on_polling(id).await,
            };
            break;
        }
        let why = format!(
            "not sent, because the agent has a task for this work already, which {why}; \
             this ledger may be a copy, whose original went further"
        );
        Next::Report(vec![Observation::Finished(Some(id), Finish::InDoubt(why))])
    }
}
