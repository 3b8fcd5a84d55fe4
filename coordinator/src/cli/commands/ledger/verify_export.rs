//! Verifies an export with no ledger at hand.
//!
//! An export has a line for each record, and the records of one chain are adjacent and in order. So
//! the file is read once, with one chain being checked at a time.

use super::seal::VerifiedSeal;
use super::verify::VerifyArgs;
use crate::cli::input::files;
use muster_base::Digest;
use muster_ledger::{ChainFault, ChainId, ChainVerifier, SealedHead, Verification};
use muster_server::service::{ExportedRecord, ServiceError};
use std::collections::{HashMap, HashSet};
use std::path::Path;

pub(super) fn verify(path: &Path, args: &VerifyArgs) -> Result<Verification, ServiceError> {
    let seal = read_seal(args)?;
    let sealed_chains = seal.as_ref().map_or(&[][..], |seal| &seal.chains);
    let mut checker = ExportChecker::new(sealed_chains);
    checker.check_file(path)?;

    let mut verification = checker.verification;
    let mut exported_tasks = 0;
    for sealed in sealed_chains {
        let is_exported = checker.seen.contains(&sealed.task);
        if is_exported && sealed.task.task().is_some() {
            exported_tasks += 1;
        }
        if !is_exported && !args.partial {
            verification.add(sealed.fault(None, None));
        }
    }
    verification.not_checked = caveats(seal.as_ref(), exported_tasks, args);
    Ok(verification)
}

fn read_seal(args: &VerifyArgs) -> Result<Option<VerifiedSeal>, ServiceError> {
    let Some(path) = &args.seal else {
        return Ok(None);
    };
    let trusted_keys = match &args.trust_key {
        Some(key_file) => Some(files::read_public_keys(key_file)?),
        None => None,
    };
    VerifiedSeal::read(path, trusted_keys.as_deref()).map(Some)
}

/// Says what the check cannot show. `sealed_tasks` counts the exported tasks that the seal lists.
fn caveats(seal: Option<&VerifiedSeal>, sealed_tasks: usize, args: &VerifyArgs) -> String {
    let Some(seal) = seal else {
        return "An export cannot show that a whole task was left out, or cut or rewritten \
                together with its length and hashes. `--seal` can."
            .into();
    };
    let mut text = seal.caveat();
    if args.trust_key.is_none() {
        text += " That key came with the seal; `--trust-key` checks whose it is.";
    }
    if args.partial {
        text += &format!(
            " The seal covers {sealed_tasks} of these tasks, and its others were passed over."
        );
    }
    text
}

struct ExportChecker<'a> {
    verification: Verification,
    /// What the seal says of each chain. It is empty if there is no seal.
    sealed: HashMap<ChainId, &'a SealedHead>,
    /// The chains that have been read to their end.
    seen: HashSet<ChainId>,
    /// `None` until the first record.
    current: Option<ChainInProgress>,
}

struct ChainInProgress {
    walk: ChainVerifier,
    /// How many records the export says that the chain has.
    exported_length: u32,
    /// The hash of the record that was the chain's last when it was sealed, once that is reached.
    hash_at_seal: Option<Digest>,
}

impl<'a> ExportChecker<'a> {
    fn new(sealed_chains: &'a [SealedHead]) -> Self {
        let sealed = sealed_chains.iter().map(|chain| (chain.task, chain));
        Self {
            verification: Verification::default(),
            sealed: sealed.collect(),
            seen: HashSet::new(),
            current: None,
        }
    }

    /// Damage is noted in `self.verification`. An error means that the file is no export at all.
    fn check_file(&mut self, path: &Path) -> Result<(), ServiceError> {
        for line in files::read_lines(path)? {
            let line = line?;
            if let Ok(entry) = serde_json::from_str::<ExportedRecord>(&line.text) {
                self.check_record(entry);
                continue;
            }
            let problem = format!(
                "line {} is not a record as `muster ledger export` writes one",
                line.number
            );
            let Some(chain) = &self.current else {
                return Err(files::unusable(path, problem));
            };
            self.verification.add([chain.fault_at_next_line(problem)]);
        }
        let Some(last) = self.current.take() else {
            return Err(files::unusable(path, "it holds no records"));
        };
        self.finish_chain(last);
        Ok(())
    }

    fn check_record(&mut self, entry: ExportedRecord) {
        if let Some(previous) = self.current.take_if(|chain| chain.walk.chain != entry.task) {
            self.finish_chain(previous);
        }
        let chain = self.current.get_or_insert_with(|| ChainInProgress {
            walk: ChainVerifier::new(entry.task),
            exported_length: entry.chain_length,
            hash_at_seal: None,
        });
        if entry.chain_length != chain.exported_length || entry.seq > entry.chain_length {
            let problem = "the record lies outside its chain's exported length";
            chain.walk.fail(problem);
        }
        chain.walk.check_record(&entry.to_record());

        let sealed_length = self.sealed.get(&entry.task).map(|sealed| sealed.length);
        if chain.hash_at_seal.is_none() && sealed_length == Some(entry.seq) {
            chain.hash_at_seal = Some(entry.hash);
        }
    }

    /// Notes at most one fault: one in the chain itself, or else that the chain is repeated, or
    /// else that it differs from the seal.
    fn finish_chain(&mut self, chain: ChainInProgress) {
        let id = chain.walk.chain;
        let intact_length = chain.walk.head.length;
        let is_repeated = !self.seen.insert(id);

        let faults_before = self.verification.faults.len();
        chain
            .walk
            .finish(chain.exported_length, &mut self.verification);
        if self.verification.faults.len() > faults_before {
            return;
        }
        let fault = if is_repeated {
            Some(ChainFault {
                task: id.to_string(),
                seq: 1,
                problem: "the chain is in the export twice".into(),
            })
        } else if let Some(sealed) = self.sealed.get(&id) {
            sealed.fault(Some(intact_length), chain.hash_at_seal)
        } else {
            None
        };
        // This is called with no fault too, since it also sets `ok`.
        self.verification.add(fault);
    }
}

impl ChainInProgress {
    /// The fault for an unreadable line that follows the records which have been read.
    fn fault_at_next_line(&self, problem: String) -> ChainFault {
        let id = self.walk.chain;
        let intact_length = self.walk.head.length;
        if intact_length < self.exported_length {
            return ChainFault {
                task: id.to_string(),
                seq: intact_length + 1,
                problem,
            };
        }
        // This chain is complete, so the line starts another, whose id cannot be known.
        ChainFault {
            task: format!("(the one after {id})"),
            seq: 1,
            problem,
        }
    }
}
