//! Checks every chain, a page at a time.

use super::{Head, Ledger, LedgerError, Position};
use serde::{Deserialize, Serialize};

const MAX_FAULTS: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Verification {
    pub ok: bool,
    pub tasks: usize,
    pub records: u64,
    /// The first fault in each damaged chain, for up to 1,000 chains.
    pub faults: Vec<Fault>,
    pub not_checked: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Fault {
    /// A task's id, or `registry`.
    pub task: String,
    pub seq: u32,
    pub problem: String,
}

impl Ledger {
    pub(crate) async fn verify(&self) -> Result<Verification, LedgerError> {
        let mut found = Verification::default();
        let mut chains = self.chains_after(None).await?;
        while let Some(&last) = chains.last() {
            for position in chains {
                let (head, problem) = self.verify_chain(position).await?;
                found.tasks += usize::from(position.chain.task().is_some());
                found.records += u64::from(head.length);
                if let Some((seq, problem)) = problem.filter(|_| found.faults.len() < MAX_FAULTS) {
                    found.faults.push(Fault { task: position.chain.to_string(), seq, problem: problem.into() });
                }
            }
            chains = self.chains_after(Some(last)).await?;
        }
        for (task, seq) in self.strays(MAX_FAULTS).await? {
            found.faults.push(Fault {
                task,
                seq,
                problem: "the record lies outside its chain's recorded length".into(),
            });
        }
        found.ok = found.faults.is_empty();
        found.not_checked = "A chain cannot show that a whole task was deleted, or that a task's tail was cut or \
            rewritten together with its recorded head. Comparing with an export that was kept elsewhere can. The \
            columns that tasks are found, listed and woken by are outside the chains."
            .into();
        Ok(found)
    }

    /// How far the chain holds, and where and why it then does not.
    async fn verify_chain(&self, position: Position) -> Result<(Head, Option<(u32, &'static str)>), LedgerError> {
        let mut head = Head::default();
        while head.length < position.head.length {
            let records = self.records(position, head.length).await?;
            if records.is_empty() {
                return Ok((head, Some((head.length + 1, "the record is missing from the end of the chain"))));
            }
            if let Err(problem) = records.iter().try_for_each(|record| head.follow(position.chain, record)) {
                return Ok((head, Some((head.length + 1, problem))));
            }
        }
        Ok((head, (head != position.head).then_some((head.length, "the chain does not end in its recorded head"))))
    }
}
