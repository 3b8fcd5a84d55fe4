//! Reads a task's first page of records, and reserves the memory to fold it.
//!
//! How much to reserve is known only once the page has been read, but the page must not be held
//! during a wait for memory. So if that wait is needed, the page is dropped and read again.

use super::reader::RecordPage;
use super::{LongFoldGuard, WhenMemoryIsFull};
use crate::runtime::{MemoryReservation, Runtime, RuntimeError};
use muster_base::TaskId;
use muster_core::machine::footprint_of_text;
use std::sync::Arc;

pub(super) struct FirstPage {
    pub page: RecordPage,
    pub reservation: MemoryReservation,
    pub long_fold: LongFoldGuard,
}

pub(super) async fn read(
    runtime: &Runtime,
    id: TaskId,
    when_full: WhenMemoryIsFull,
) -> Result<FirstPage, RuntimeError> {
    let memory = &runtime.memory;
    let read_permit = memory.first_page_reads.acquire().await;
    let page = RecordPage::read(runtime, id, 0).await?;
    let bytes = bytes_to_fold(&page);
    let has_more_pages = page.records.len() < page.position.head.length as usize;
    if !has_more_pages && let Some(reservation) = memory.states.try_reserve(bytes) {
        return Ok(FirstPage {
            page,
            reservation,
            long_fold: None,
        });
    }
    drop(page);
    drop(read_permit);

    let wait = async {
        let long_fold = if has_more_pages {
            Some(Arc::clone(&memory.long_fold).lock_owned().await)
        } else {
            None
        };
        let reservation = memory.states.reserve(bytes).await;
        (reservation, long_fold)
    };
    let (reservation, long_fold) = match when_full {
        WhenMemoryIsFull::Wait => wait.await,
        WhenMemoryIsFull::FailSoon => memory.with_caller_timeout(wait).await?,
    };

    let _read_permit = memory.first_page_reads.acquire().await;
    Ok(FirstPage {
        page: RecordPage::read(runtime, id, 0).await?,
        reservation,
        long_fold,
    })
}

/// An estimate: the page's payloads once they are parsed, and one copy of them.
fn bytes_to_fold(page: &RecordPage) -> usize {
    page.records
        .iter()
        .filter_map(|record| record.payload.as_ref())
        .map(|payload| 2 * footprint_of_text(payload.content.as_bytes()))
        .sum()
}
