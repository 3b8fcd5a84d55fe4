//! Checks that chains are intact, in the store or in an export.
//!
//! A chain's hashes show that no record was altered or removed. They cannot show that the chain was
//! cut or rewritten together with its recorded head. A *seal* can: it is a list of heads that was
//! kept somewhere else.

use crate::chain::MISSING_PAYLOAD;
use crate::{ChainId, ChainPosition, Erasure, Head, Ledger, LedgerResult, Record};
use muster_base::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_FAULTS: usize = 1000;

const NOT_CHECKED: &str = "A chain cannot show that a whole task was deleted, or that a task's \
    tail was cut or rewritten together with its recorded head. `--seal` with one that was kept \
    elsewhere can. The columns that tasks are found, listed and woken by are outside the chains.";

// The report of `muster ledger verify`. Doc comments on this and the next two types are published
// in the API's schema.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub ok: bool,
    pub tasks: usize,
    /// How many of those have had their content erased.
    pub erased: usize,
    pub records: u64,
    /// The first fault in each damaged chain, for up to 1,000 chains.
    pub faults: Vec<ChainFault>,
    pub not_checked: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Fault")]
pub struct ChainFault {
    /// A task's id, or `registry`.
    pub task: String,
    pub seq: u32,
    pub problem: String,
}

/// How far a chain had come when it was sealed.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Sealed", deny_unknown_fields)]
pub struct SealedHead {
    pub task: ChainId,
    pub length: u32,
    pub head: Digest,
}

impl Verification {
    /// Adds faults, as far as there is room for them, and brings `ok` up to date.
    pub fn add(&mut self, faults: impl IntoIterator<Item = ChainFault>) {
        let room = MAX_FAULTS.saturating_sub(self.faults.len());
        self.faults.extend(faults.into_iter().take(room));
        self.ok = self.faults.is_empty();
    }
}

impl SealedHead {
    /// Compares this with the chain as it is now, and returns the fault if they disagree.
    ///
    /// `length` is the chain's length now, or `None` if the chain is gone. `hash` is that of its
    /// record at the sealed length.
    pub fn fault(&self, length: Option<u32>, hash: Option<Digest>) -> Option<ChainFault> {
        if self.length == 0 {
            return None;
        }
        let (seq, problem) = match length {
            None => (1, "the seal lists this chain, and it is gone"),
            Some(length) if length < self.length => {
                (length + 1, "the seal covers this record, and it is gone")
            }
            Some(_) if hash != Some(self.head) => (
                self.length,
                "it is not the record that was sealed, so the chain was rewritten",
            ),
            Some(_) => return None,
        };
        Some(BadRecord { seq, problem }.into_fault(self.task))
    }
}

/// What is wrong at one record of a chain.
#[derive(Clone, Copy)]
struct BadRecord {
    seq: u32,
    problem: &'static str,
}

impl BadRecord {
    fn into_fault(self, chain: ChainId) -> ChainFault {
        ChainFault {
            task: chain.to_string(),
            seq: self.seq,
            problem: self.problem.into(),
        }
    }
}

/// A record that reading its chain would never reach: its number is outside the chain's recorded
/// length, or the chain's row is gone.
pub(crate) struct StrayRecord {
    pub chain_key: i64,
    /// `None` if the chain's row is gone.
    pub chain: Option<ChainId>,
    pub seq: u32,
}

impl StrayRecord {
    fn into_fault(self) -> ChainFault {
        let task = match self.chain {
            Some(chain) => chain.to_string(),
            None => format!("(chain {}, whose row is gone)", self.chain_key),
        };
        ChainFault {
            task,
            seq: self.seq,
            problem: "the record lies outside its chain's recorded length".into(),
        }
    }
}

/// Checks one chain, up to its first fault. Give it each record in order, and then call
/// [`Self::finish`].
pub struct ChainVerifier {
    pub chain: ChainId,
    /// The end of the records that have passed.
    pub head: Head,
    first_bad: Option<BadRecord>,
    /// The number of the first record whose payload is gone. That is a fault unless the chain turns
    /// out to be erased.
    first_missing_payload: Option<u32>,
    /// The number of the first record that has its payload. That is a fault if the chain turns out
    /// to be erased.
    first_present_payload: Option<u32>,
    is_erased: bool,
}

impl ChainVerifier {
    pub fn new(chain: ChainId) -> Self {
        Self {
            chain,
            head: Head::default(),
            first_bad: None,
            first_missing_payload: None,
            first_present_payload: None,
            is_erased: false,
        }
    }

    /// Checks the next record. After a fault, all further records are ignored.
    pub fn check_record(&mut self, record: &Record) {
        if self.is_erased {
            self.fail("the record follows the erasure of its task");
        }
        if self.first_bad.is_some() {
            return;
        }
        if let Err(problem) = self.head.advance_allowing_erased(self.chain, record) {
            self.fail(problem);
            return;
        }
        self.is_erased = self.chain.task().is_some() && Erasure::of(record).is_some();
        if record.digest.is_some() {
            match record.payload {
                Some(_) => self.first_present_payload.get_or_insert(record.seq),
                None => self.first_missing_payload.get_or_insert(record.seq),
            };
        }
    }

    /// Records a fault at the next record, unless there has been a fault already.
    pub fn fail(&mut self, problem: &'static str) {
        self.fail_at(self.head.length + 1, problem);
    }

    fn fail_at(&mut self, seq: u32, problem: &'static str) {
        self.first_bad.get_or_insert(BadRecord { seq, problem });
    }

    /// Checks the records that were read against the chain's row, if all of them have passed.
    fn compare_with_row(&mut self, row: ChainPosition) {
        let length = self.head.length;
        if length != row.head.length {
            return;
        }
        if self.head != row.head {
            self.fail_at(length, "the chain does not end in its recorded head");
        } else if self.is_erased != row.erased {
            self.fail_at(
                length,
                "the chain and its row disagree on whether the task was erased",
            );
        }
    }

    /// Adds the chain's counts and its first fault to `report`. `expected_length` is the length
    /// that the store or the export gives for the chain.
    pub fn finish(mut self, expected_length: u32, report: &mut Verification) {
        if self.head.length < expected_length {
            self.fail("the record is missing from the end of the chain");
        }
        if self.is_erased {
            if let Some(seq) = self.first_present_payload {
                self.fail_at(
                    seq,
                    "the task was erased, and the record still has its payload",
                );
            }
        } else if let Some(seq) = self.first_missing_payload {
            self.fail_at(seq, MISSING_PAYLOAD);
        }
        report.tasks += usize::from(self.chain.task().is_some());
        report.erased += usize::from(self.is_erased);
        report.records += u64::from(self.head.length);
        report.add(self.first_bad.map(|bad| bad.into_fault(self.chain)));
    }
}

impl Ledger {
    /// Checks every chain in the store. Others may go on writing meanwhile.
    pub async fn verify(&self) -> LedgerResult<Verification> {
        let mut report = Verification::default();
        let mut page = self.chains_after(None).await?;
        while let Some(&last) = page.last() {
            for position in page {
                self.verify_chain(position, &mut report).await?;
            }
            page = self.chains_after(Some(last)).await?;
        }
        let strays = self.stray_records(MAX_FAULTS).await?;
        report.add(strays.into_iter().map(StrayRecord::into_fault));
        report.not_checked = NOT_CHECKED.into();
        Ok(report)
    }

    async fn verify_chain(
        &self,
        mut position: ChainPosition,
        report: &mut Verification,
    ) -> LedgerResult<()> {
        let mut verifier = self.check_records(position).await?;
        // Payloads may be missing because the task was erased after its position was read.
        if verifier.first_missing_payload.is_some()
            && !position.erased
            && let Some(current) = self.position(position.chain).await?
            && current.erased
        {
            position = current;
            verifier = self.check_records(position).await?;
        }
        verifier.compare_with_row(position);
        verifier.finish(position.head.length, report);
        Ok(())
    }

    /// Reads a chain's records up to `position`, or up to the first fault.
    async fn check_records(&self, position: ChainPosition) -> LedgerResult<ChainVerifier> {
        let mut verifier = ChainVerifier::new(position.chain);
        while verifier.first_bad.is_none() && verifier.head.length < position.head.length {
            let records = self.records(position, verifier.head.length).await?;
            if records.is_empty() {
                break;
            }
            for record in &records {
                verifier.check_record(record);
            }
        }
        Ok(verifier)
    }

    /// Verifies this ledger, and that it has every chain of `original` up to that chain's head.
    pub async fn verify_as_copy_of(&self, original: &Self) -> LedgerResult<Verification> {
        let mut report = self.verify().await?;
        let mut page = original.chains_after(None).await?;
        while let Some(&last) = page.last() {
            let seal = page.iter().map(|position| SealedHead {
                task: position.chain,
                length: position.head.length,
                head: position.head.hash,
            });
            report.add(self.check_seal(seal.collect()).await?);
            page = original.chains_after(Some(last)).await?;
        }
        Ok(report)
    }
}
