//! A task's updates as a stream, from its start or from where an earlier one broke off.

use super::{Call, to_a2a};
use crate::front::subscription::Subscription;
use crate::front::updates::Updates;
use a2a_server::{Event, Events};
use a2a_types::{Error, ErrorKind};
use futures::stream::{self, StreamExt};
use muster_base::TaskId;
use muster_engine::runtime::WaitUntil;
use std::sync::Arc;

impl Call {
    pub(super) async fn updates_after(&self, id: TaskId, last: &str) -> Result<Updates, Error> {
        let last = last.trim().parse().map_err(|_| Event::unknown_id())?;
        let updates = Updates::after(self.front.service.task_states(), id, last)
            .await
            .map_err(to_a2a)?;
        updates.ok_or_else(Event::unknown_id)
    }

    /// The rest of a stream whose last event had this id.
    pub(super) async fn resume(
        &self,
        id: TaskId,
        last: &str,
        until: WaitUntil,
    ) -> Result<Events, Error> {
        let mut updates = self.updates_after(id, last).await?;
        match updates.next_known().await.map_err(to_a2a)? {
            None if updates.is_over() => Err(has_ended(id)),
            None if until == WaitUntil::EndedOrWaiting && updates.state().is_waiting() => {
                let why = format!(
                    "task {id} waits for a person, and that ended this stream; reply, or use SubscribeToTask"
                );
                Err(Error::new(ErrorKind::UnsupportedOperation, why))
            }
            first => Ok(self.stream_from(first, updates, until)),
        }
    }

    /// `first`, and then each update `until` the task pauses, or ends, or the caller's key no longer holds.
    pub(super) fn stream_from(
        &self,
        first: Option<Event>,
        updates: Updates,
        until: WaitUntil,
    ) -> Events {
        let asker = Arc::new((self.who.clone(), Arc::clone(&self.front)));
        let updates = Subscription::new(Arc::clone(&self.front), first, updates);
        let events = stream::try_unfold(Some((updates, asker)), move |place| async move {
            let Some((mut updates, asker)) = place else {
                return Ok(None);
            };
            let event = updates.next().await.map_err(to_a2a)?;
            asker.1.service.auth().recheck(&asker.0).map_err(to_a2a)?;
            let status = event.as_ref().and_then(|event| event.body.status());
            let goes_on = until != WaitUntil::EndedOrWaiting
                || !status.is_some_and(|status| status.state.is_interrupted());
            Ok(event.map(|event| (event, goes_on.then_some((updates, asker)))))
        });
        events.boxed()
    }
}

pub(super) fn has_ended(id: TaskId) -> Error {
    Error::new(
        ErrorKind::UnsupportedOperation,
        format!("task {id} has ended; use GetTask"),
    )
}
