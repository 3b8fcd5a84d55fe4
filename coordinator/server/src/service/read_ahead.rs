//! Reads a stream in a Tokio task of its own.

use futures::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// The same items, each of which is read to its end whether or not anyone is waiting for it.
///
/// Use this for reads of the ledger that race with something else. A read that lost the race would
/// otherwise stay half done until a slow client wanted more, and keep its database connection.
pub(crate) fn read_ahead<T: Send + 'static>(
    items: impl Stream<Item = T> + Send + 'static,
) -> BoxStream<'static, T> {
    let (sender, receiver) = mpsc::channel(1);
    let mut items = items.boxed();
    let reader = tokio::spawn(async move {
        while let Ok(slot) = sender.reserve().await
            && let Some(item) = items.next().await
        {
            slot.send(item);
        }
    });
    let reader = AbortOnDropHandle::new(reader);
    let received = stream::unfold((receiver, reader), async |(mut receiver, reader)| {
        let item = receiver.recv().await?;
        Some((item, (receiver, reader)))
    });
    received.boxed()
}
