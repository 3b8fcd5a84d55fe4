//! Reads a task's chain a page of records at a time, and hands out their events one by one.

use crate::runtime::{Runtime, RuntimeError, records};
use muster_base::TaskId;
use muster_core::machine::{Event, EventCodec};
use muster_ledger::{ChainPosition, Head, Record};
use std::collections::VecDeque;
use std::sync::Arc;

/// Decoding this many bytes of records takes too long for an async thread.
const BLOCKING_DECODE_BYTES: usize = 32 << 10;

/// Some consecutive records of a chain, and where that chain ended when they were read.
pub(super) struct RecordPage {
    pub position: ChainPosition,
    pub records: Vec<Record>,
}

impl RecordPage {
    /// Reads the page that follows the task's first `skipped` records.
    pub(super) async fn read(
        runtime: &Runtime,
        id: TaskId,
        skipped: u32,
    ) -> Result<Self, RuntimeError> {
        let ledger = &runtime.ledger;
        let found = ledger.position_and_records(id.into(), skipped).await?;
        let (position, records) = found.ok_or(RuntimeError::NotFound(id))?;
        Ok(Self { position, records })
    }
}

pub(super) struct EventReader {
    pub runtime: Arc<Runtime>,
    pub id: TaskId,
    /// The known end of the chain: where it ended when the reader last looked.
    pub position: ChainPosition,
    /// The last record that has been decoded.
    decoded: Head,
    /// The records after that which have been fetched.
    records: VecDeque<Record>,
    pub codec: EventCodec,
    /// The events of the last decoded record that have not been handed out yet.
    events: std::vec::IntoIter<Event>,
    /// How many events have been handed out.
    pub events_read: u32,
}

impl EventReader {
    pub(super) async fn open(
        runtime: &Arc<Runtime>,
        id: TaskId,
        first_page: RecordPage,
    ) -> Result<Self, RuntimeError> {
        if first_page.position.erased {
            return Err(RuntimeError::Erased(id));
        }
        let mut reader = Self {
            runtime: Arc::clone(runtime),
            id,
            position: first_page.position,
            decoded: Head::default(),
            records: VecDeque::new(),
            codec: EventCodec::default(),
            events: Vec::new().into_iter(),
            events_read: 0,
        };
        reader.accept(first_page).await?;
        Ok(reader)
    }

    /// The next event. `None` at the known end of the chain.
    pub(super) async fn read(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.fill_buffer().await? {
            let event = if self.is_next_event_slow_to_decode() {
                let runtime = Arc::clone(&self.runtime);
                runtime.run_blocking(|| self.next_buffered()).await?
            } else {
                self.next_buffered()?
            };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    /// The next event that takes no read of the ledger. `None` if the buffer is empty.
    pub(super) fn next_buffered(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.is_between_records() {
            let Some(record) = self.records.pop_front() else {
                return Ok(None);
            };
            let events = records::decode(self.id, &mut self.decoded, &mut self.codec, &record)?;
            self.events = events.into_iter();
        }
        self.events_read += 1;
        Ok(self.events.next())
    }

    /// Fetches the next page if nothing is buffered. Returns false at the known end of the chain.
    pub(super) async fn fill_buffer(&mut self) -> Result<bool, RuntimeError> {
        if self.is_at_known_end() {
            return Ok(false);
        }
        if !self.is_between_records() || self.has_buffered_records() {
            return Ok(true);
        }
        let position = self.position;
        let ledger = &self.runtime.ledger;
        let records = ledger.records(position, self.decoded.length).await?;
        self.accept(RecordPage { position, records }).await?;
        if !self.has_buffered_records() {
            return Err(self.next_record_missing());
        }
        Ok(true)
    }

    /// Looks at the chain again, which may move its known end. The reader must be at that end.
    pub(super) async fn refresh(&mut self) -> Result<(), RuntimeError> {
        let page = RecordPage::read(&self.runtime, self.id, self.decoded.length).await?;
        self.accept(page).await
    }

    /// Buffers the page that follows the last decoded record.
    async fn accept(&mut self, page: RecordPage) -> Result<(), RuntimeError> {
        // A missing payload is damage, unless the task has been erased since the reader began.
        let lacks_payload = |record: &Record| {
            record.payload.is_none() && (record.digest.is_some() || page.position.erased)
        };
        if page.records.iter().any(lacks_payload) && self.runtime.position(self.id).await?.erased {
            return Err(RuntimeError::Erased(self.id));
        }
        self.position = page.position;
        self.records = page.records.into();
        Ok(())
    }

    pub(super) fn is_between_records(&self) -> bool {
        self.events.as_slice().is_empty()
    }

    pub(super) fn is_at_known_end(&self) -> bool {
        self.is_between_records() && self.decoded.length >= self.position.head.length
    }

    pub(super) fn has_buffered_records(&self) -> bool {
        !self.records.is_empty()
    }

    fn is_next_event_slow_to_decode(&self) -> bool {
        let is_long = |record: &Record| record.size() >= BLOCKING_DECODE_BYTES;
        self.is_between_records() && self.records.front().is_some_and(is_long)
    }

    pub(super) fn is_buffer_slow_to_decode(&self) -> bool {
        let bytes: usize = self.records.iter().map(Record::size).sum();
        bytes >= BLOCKING_DECODE_BYTES
    }

    /// The error for a fault in the last decoded record.
    pub(super) fn record_damaged(&self, why: impl ToString) -> RuntimeError {
        RuntimeError::Damaged {
            task: self.id,
            seq: self.decoded.length,
            why: why.to_string(),
        }
    }

    pub(super) fn next_record_missing(&self) -> RuntimeError {
        let seq = self.decoded.length + 1;
        RuntimeError::Damaged {
            task: self.id,
            seq,
            why: "the record is missing".into(),
        }
    }
}
