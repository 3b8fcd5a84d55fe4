//! Streams over the ledger. They read a page at a time, so a ledger of any size fits in memory.

use crate::service::ServiceError;
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use muster_ledger::{ChainPosition, Ledger, Record};
use std::sync::Arc;

/// Every chain: the registry's, and then each task's.
pub(super) fn all_chains(
    ledger: &Arc<Ledger>,
) -> impl Stream<Item = Result<ChainPosition, ServiceError>> + use<> {
    let ledger = Arc::clone(ledger);
    let read_page = move |after| {
        let ledger = Arc::clone(&ledger);
        async move { Ok(ledger.chains_after(after).await?) }
    };
    paged(None, read_page, |position| Some(*position))
}

/// A chain's records, as far as `position`.
pub(super) fn records_of(
    ledger: &Arc<Ledger>,
    position: ChainPosition,
) -> impl Stream<Item = Result<Record, ServiceError>> + use<> {
    let ledger = Arc::clone(ledger);
    let read_page = move |after_seq| {
        let ledger = Arc::clone(&ledger);
        async move {
            if after_seq >= position.head.length {
                return Ok(Vec::new());
            }
            Ok(ledger.records(position, after_seq).await?)
        }
    };
    paged(0, read_page, |record: &Record| record.seq)
}

/// The items of page after page, until a page is empty. The first page is read from `start`, and
/// each later one from the cursor of the last item so far.
pub(crate) fn paged<Cursor, Item, Page: Future<Output = Result<Vec<Item>, ServiceError>>>(
    start: Cursor,
    read_page: impl Fn(Cursor) -> Page,
    cursor_of: fn(&Item) -> Cursor,
) -> impl Stream<Item = Result<Item, ServiceError>> {
    let pages = stream::try_unfold(start, move |cursor| {
        let page = read_page(cursor);
        async move {
            let items = page.await?;
            let Some(next_cursor) = items.last().map(cursor_of) else {
                return Ok::<_, ServiceError>(None);
            };
            Ok(Some((stream::iter(items).map(Ok), next_cursor)))
        }
    });
    pages.try_flatten()
}
