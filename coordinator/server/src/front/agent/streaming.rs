//! A task's updates as a stream, either new or resumed from the last event id of an earlier one.
//!
//! The stream of `SendStreamingMessage` ends when the task ends or waits for a person. That of
//! `SubscribeToTask` ends only when the task does. The `until` arguments here say which it is.

use super::live::{LiveStream, StreamStart};
use super::{A2aCall, to_a2a_error};
use crate::front::Front;
use crate::front::subscription::Subscription;
use crate::front::updates::UpdateReader;
use crate::service::Principal;
use a2a_server::{Event as Update, Events};
use a2a_types::{Error, ErrorKind};
use futures::stream::{self, StreamExt};
use muster_base::TaskId;
use muster_engine::runtime::WaitUntil;
use std::sync::Arc;

impl A2aCall {
    /// A reader of the updates after `last_event_id`. It fails if the task has no such id.
    pub(super) async fn reader_after(
        &self,
        id: TaskId,
        last_event_id: &str,
    ) -> Result<UpdateReader, Error> {
        let last_id = parse_event_id(last_event_id)?;
        let reader = UpdateReader::after(self.front.service.task_states(), id, last_id)
            .await
            .map_err(to_a2a_error)?;
        reader.ok_or_else(Update::unknown_id)
    }

    /// The rest of a stream that broke off after `last_event_id`. It fails if that stream had
    /// already reached its end.
    pub(super) async fn resume_stream(
        &self,
        id: TaskId,
        last_event_id: &str,
        until: WaitUntil,
    ) -> Result<Events, Error> {
        let mut reader = self.reader_after(id, last_event_id).await?;
        match reader.try_next().await.map_err(to_a2a_error)? {
            None if reader.is_finished() => Err(task_has_ended(id)),
            None if until == WaitUntil::EndedOrWaiting && reader.state().is_waiting() => {
                let why = format!(
                    "task {id} waits for a person, and that ended this stream; \
                    reply, or use SubscribeToTask"
                );
                Err(Error::new(ErrorKind::UnsupportedOperation, why))
            }
            first => {
                let start = StreamStart::After(parse_event_id(last_event_id)?);
                Ok(self.stream(start, first, reader, until))
            }
        }
    }

    /// A stream of `first`, and then of the reader's updates. It ends with an error if the caller's
    /// key ceases to be valid.
    pub(super) fn stream(
        &self,
        start: StreamStart,
        first: Option<Update>,
        reader: UpdateReader,
        until: WaitUntil,
    ) -> Events {
        let state = reader.state();
        let live = state
            .streams
            .then(|| LiveStream::new(Arc::clone(&self.front), self.who.clone(), state, start));
        let open = OpenStream {
            front: Arc::clone(&self.front),
            who: self.who.clone(),
            subscription: Subscription::new(Arc::clone(&self.front), first, reader),
            until,
        };
        // The state is `None` once the last update has been given.
        let updates = stream::try_unfold(Some(open), |open| async move {
            match open {
                Some(open) => open.advance().await,
                None => Ok(None),
            }
        });
        match live {
            Some(live) => live.merge(updates.boxed()),
            None => updates.boxed(),
        }
    }
}

struct OpenStream {
    front: Arc<Front>,
    who: Principal,
    subscription: Subscription,
    until: WaitUntil,
}

impl OpenStream {
    /// Returns the next update, and with it the stream if that goes on. A stream that does not is
    /// dropped here, so that a slow client does not keep its subscription open.
    async fn advance(mut self) -> Result<Option<(Update, Option<Self>)>, Error> {
        let update = self.subscription.next().await.map_err(to_a2a_error)?;
        let auth = self.front.service.auth();
        auth.recheck(&self.who).map_err(to_a2a_error)?;
        let Some(update) = update else {
            return Ok(None);
        };
        let status = update.body.status();
        let waits_for_person = status.is_some_and(|status| status.state.is_interrupted());
        if waits_for_person && self.until == WaitUntil::EndedOrWaiting {
            return Ok(Some((update, None)));
        }
        Ok(Some((update, Some(self))))
    }
}

fn parse_event_id(text: &str) -> Result<u64, Error> {
    text.trim().parse().map_err(|_| Update::unknown_id())
}

pub(super) fn task_has_ended(id: TaskId) -> Error {
    let why = format!("task {id} has ended; use GetTask");
    Error::new(ErrorKind::UnsupportedOperation, why)
}
