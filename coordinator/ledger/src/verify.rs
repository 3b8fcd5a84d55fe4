//! Checks chains, in the store or in an export.

use crate::{ChainId, Erasure, Head, Ledger, LedgerError, Position, Record};
use muster_base::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_FAULTS: usize = 1000;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub ok: bool,
    pub tasks: usize,
    /// How many of those have had their content erased.
    pub erased: usize,
    pub records: u64,
    /// The first fault in each damaged chain, for up to 1,000 chains.
    pub faults: Vec<Fault>,
    pub not_checked: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// A task's id, or `registry`.
    pub task: String,
    pub seq: u32,
    pub problem: String,
}

/// How far a chain had come when it was sealed.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sealed {
    pub task: ChainId,
    pub length: u32,
    pub head: Digest,
}

impl Sealed {
    /// `length` is the chain's now, and `hash` that of its record at the sealed length.
    pub fn fault(&self, length: Option<u32>, hash: Option<Digest>) -> Option<Fault> {
        let (seq, problem) = match (length, hash) {
            _ if self.length == 0 => return None,
            (None, _) => (1, "the seal lists this chain, and it is gone"),
            (Some(length), _) if length < self.length => {
                (length + 1, "the seal covers this record, and it is gone")
            }
            (_, hash) if hash != Some(self.head) => (
                self.length,
                "it is not the record that was sealed, so the chain was rewritten",
            ),
            _ => return None,
        };
        Some(Fault {
            task: self.task.to_string(),
            seq,
            problem: problem.into(),
        })
    }
}

/// Goes along one chain, as far as it holds.
pub struct Walk {
    pub chain: ChainId,
    pub head: Head,
    fault: Option<(u32, &'static str)>,
    /// The first record whose payload is gone, and the first that has one.
    bare: Option<u32>,
    full: Option<u32>,
    is_erased: bool,
}

impl Walk {
    pub fn new(chain: ChainId) -> Self {
        Self {
            chain,
            head: Head::default(),
            fault: None,
            bare: None,
            full: None,
            is_erased: false,
        }
    }

    pub fn step(&mut self, record: &Record) {
        if self.is_erased {
            self.fail("the record follows the erasure of its task");
        } else if let Some(Err(problem)) = self
            .fault
            .is_none()
            .then(|| self.head.follow_even_if_bare(self.chain, record))
        {
            self.fail(problem);
        }
        self.is_erased |=
            self.fault.is_none() && self.chain.task().is_some() && Erasure::of(record).is_some();
        if record.digest.is_some() && self.fault.is_none() {
            if record.payload.is_some() {
                &mut self.full
            } else {
                &mut self.bare
            }
            .get_or_insert(record.seq);
        }
    }

    /// The fault is that of the next record, unless there has been one already.
    pub fn fail(&mut self, problem: &'static str) {
        self.fault.get_or_insert((self.head.length + 1, problem));
    }

    /// `length` is what the chain is said to have.
    pub fn finish(mut self, length: u32, found: &mut Verification) {
        if self.head.length < length {
            self.fail("the record is missing from the end of the chain");
        }
        let of_payloads = match self.is_erased {
            true => self.full.map(|seq| {
                (
                    seq,
                    "the task was erased, and the record still has its payload",
                )
            }),
            false => self
                .bare
                .map(|seq| (seq, "the record's payload is missing")),
        };
        found.tasks += usize::from(self.chain.task().is_some());
        found.erased += usize::from(self.is_erased);
        found.records += u64::from(self.head.length);
        found.add(self.fault.or(of_payloads).map(|(seq, problem)| Fault {
            task: self.chain.to_string(),
            seq,
            problem: problem.into(),
        }));
    }
}

impl Verification {
    pub fn add(&mut self, faults: impl IntoIterator<Item = Fault>) {
        self.faults.extend(
            faults
                .into_iter()
                .take(MAX_FAULTS.saturating_sub(self.faults.len())),
        );
        self.ok = self.faults.is_empty();
    }
}

impl Ledger {
    pub async fn verify(&self) -> Result<Verification, LedgerError> {
        let mut found = Verification::default();
        let mut chains = self.chains_after(None).await?;
        while let Some(&last) = chains.last() {
            for position in chains {
                let (walk, position) = self.walk(position).await?;
                walk.finish(position.head.length, &mut found);
            }
            chains = self.chains_after(Some(last)).await?;
        }
        let stray = |(chain, seq): (Result<ChainId, i64>, u32)| Fault {
            task: chain.map_or_else(
                |key| format!("(chain {key}, whose row is gone)"),
                String::from,
            ),
            seq,
            problem: "the record lies outside its chain's recorded length".into(),
        };
        found.add(self.strays(MAX_FAULTS).await?.into_iter().map(stray));
        found.not_checked = "A chain cannot show that a whole task was deleted, or that a task's tail was cut or \
            rewritten together with its recorded head. `--seal` with one that was kept elsewhere can. The columns that \
            tasks are found, listed and woken by are outside the chains."
            .into();
        Ok(found)
    }

    async fn walk(&self, position: Position) -> Result<(Walk, Position), LedgerError> {
        let mut walk = Walk::new(position.chain);
        while walk.fault.is_none() && walk.head.length < position.head.length {
            let records = self.records(position, walk.head.length).await?;
            if records.is_empty() {
                break;
            }
            records.iter().for_each(|record| walk.step(record));
        }
        // It may have been erased since its position was read.
        if walk.bare.is_some()
            && !position.erased
            && let Some(now) = self
                .position(position.chain)
                .await?
                .filter(|now| now.erased)
        {
            return Box::pin(self.walk(now)).await;
        } else if walk.head.length == position.head.length && walk.head != position.head {
            walk.fault.get_or_insert((
                walk.head.length,
                "the chain does not end in its recorded head",
            ));
        } else if walk.head == position.head && walk.is_erased != position.erased {
            walk.fault.get_or_insert((
                walk.head.length,
                "the chain and its row disagree on whether the task was erased",
            ));
        }
        Ok((walk, position))
    }
}
