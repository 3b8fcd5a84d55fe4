//! `muster ledger verify`: of the ledger or of an export, and against a seal.

use crate::cli::client::Api;
use crate::cli::input::files;
use crate::cli::output::terminal::Out;
use crate::cli::{Exit, Outcome};
use agent_card::PublicKey;
use clap::Args;
use jiff::Timestamp;
use muster_base::{Digest, counted};
use muster_ledger::{ChainId, Fault, Sealed, Verification, Walk};
use muster_server::service::{Code, Entry, Failure, SealLine, fold_seal};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// An export, or - for standard input, to check with no database
    pub file: Option<PathBuf>,
    /// Check against this seal too
    #[arg(long, value_name = "FILE")]
    pub seal: Option<PathBuf>,
    /// The public key that must have signed the seal [default: the coordinator's own, unless an export is checked]
    #[arg(long, value_name = "FILE", requires = "seal")]
    pub trust_key: Option<PathBuf>,
    /// The export is of one task or a time range, so the seal's other tasks need not be in it
    #[arg(long, requires_all = ["seal", "file"])]
    pub partial: bool,
}

const SEALED_AT_ONCE: usize = 5000;

struct Seal {
    chains: Vec<Sealed>,
    at: Timestamp,
    key: String,
}

impl Seal {
    /// With no `trusted` keys, it goes by the one in the file.
    fn read(path: &Path, trusted: Option<&[PublicKey]>) -> Result<Self, Failure> {
        let broken = |why: &str| Code::Damaged.because(format!("{}: {why}", path.display()));
        let (mut chains, mut digest, mut lines) =
            (Vec::new(), Digest::default(), files::lines(path)?);
        let (token, own) = loop {
            let (number, line) = lines.next().ok_or_else(|| {
                broken("the seal has no signature at its end, so it was cut short")
            })??;
            match serde_json::from_str(&line).map_err(|_| {
                broken(&format!(
                    "line {number} is not one that `muster ledger seal` writes"
                ))
            })? {
                SealLine::Chain(sealed) => {
                    digest = fold_seal(digest, &sealed);
                    chains.push(sealed);
                }
                SealLine::End { seal, key } => break (seal, [*key]),
            }
        };
        let header = jsonwebtoken::decode_header(&token)
            .map_err(|_| broken("the seal's signature cannot be read"))?;
        let mut rules = jsonwebtoken::Validation::new(header.alg);
        rules.set_required_spec_claims(&["aud"]);
        rules.set_audience(&["seal"]);
        let open = |key: &PublicKey| {
            Some((
                jsonwebtoken::decode::<Value>(&token, &key.for_header(&header)?, &rules)
                    .ok()?
                    .claims,
                key.id(),
            ))
        };
        let (claims, key) = trusted.unwrap_or(&own).iter().find_map(open).ok_or_else(|| {
            broken("no trusted key has signed the seal; if `signing.key` has changed since, give the old public key with `--trust-key`")
        })?;
        if claims["digest"] != digest.to_string() || lines.next().is_some() {
            return Err(broken(
                "the seal does not match its signature, so it was altered",
            ));
        }
        Ok(Self {
            chains,
            at: Timestamp::from_second(claims["iat"].as_i64().unwrap_or_default())
                .unwrap_or_default(),
            key,
        })
    }

    fn leaves_out(&self) -> String {
        format!(
            "What came after the seal of {:.0}, by key {}, is held only to its own chain.",
            self.at, self.key
        )
    }
}

fn keys_in(path: &Path) -> Result<Vec<PublicKey>, Failure> {
    PublicKey::read_all(&files::text(path)?).map_err(|why| files::unusable(path, why))
}

pub(crate) async fn of_ledger(api: &Api, args: VerifyArgs, out: Out) -> Outcome {
    let seal = match (&args.seal, &args.trust_key) {
        (None, _) => None,
        (Some(seal), Some(key)) => Some(Seal::read(seal, Some(&keys_in(key)?))?),
        (Some(seal), None) => {
            let own = PublicKey::read_all(&api.get::<Value>("/public-keys").await?.to_string())
                .unwrap_or_default();
            Some(Seal::read(seal, Some(&own))?)
        }
    };
    let mut found: Verification = api.get("/ledger/verify").await?;
    if let Some(seal) = seal {
        for some in seal.chains.chunks(SEALED_AT_ONCE) {
            found.add(
                api.post::<Vec<Fault>>("/ledger/seal-checks", &serde_json::json!({"chains": some}))
                    .await?,
            );
        }
        found.not_checked = format!(
            "{} The columns that tasks are found, listed and woken by are outside the chains.",
            seal.leaves_out()
        );
    }
    Ok(report(&found, "ledger", out))
}

pub(crate) fn of_export(path: &Path, args: &VerifyArgs, out: Out) -> Outcome {
    let trusted = args.trust_key.as_deref().map(keys_in).transpose()?;
    let seal = args
        .seal
        .as_deref()
        .map(|seal| Seal::read(seal, trusted.as_deref()))
        .transpose()?;
    let mut sealed: HashMap<_, _> = seal
        .iter()
        .flat_map(|seal| &seal.chains)
        .map(|one| (one.task, one))
        .collect();
    let (mut found, mut seen, mut open) = (Verification::default(), HashSet::new(), None::<Open>);
    let mut close = |Open {
                         walk,
                         length,
                         sealed_hash,
                     }: Open,
                     found: &mut Verification,
                     one: Option<&Sealed>| {
        let (chain, reached) = (walk.chain, walk.head.length);
        let before = found.faults.len();
        walk.finish(length, found);
        if !seen.insert(chain) && found.faults.len() == before {
            found.add([Fault {
                task: chain.to_string(),
                seq: 1,
                problem: "the chain is in the export twice".into(),
            }]);
        } else if found.faults.len() == before {
            found.add(one.and_then(|one| one.fault(Some(reached), sealed_hash)));
        }
    };
    for line in files::lines(path)? {
        let (number, line) = line?;
        let Ok(entry) = serde_json::from_str::<Entry>(&line) else {
            let problem =
                format!("line {number} is not a record as `muster ledger export` writes one");
            let last = open
                .as_ref()
                .ok_or_else(|| files::unusable(path, &problem))?;
            // After a whole chain, there is no telling whose it was.
            let (chain, reached) = (last.walk.chain, last.walk.head.length);
            let (task, seq) = if reached < last.length {
                (chain.to_string(), reached + 1)
            } else {
                (format!("(the one after {chain})"), 1)
            };
            found.add([Fault { task, seq, problem }]);
            continue;
        };
        if let Some(last) = open.take_if(|last| last.walk.chain != entry.task) {
            let one = sealed.remove(&last.walk.chain);
            close(last, &mut found, one);
        }
        let chain = open.get_or_insert_with(|| Open {
            walk: Walk::new(entry.task),
            length: entry.of,
            sealed_hash: None,
        });
        if entry.of != chain.length || entry.seq > entry.of {
            chain
                .walk
                .fail("the record lies outside its chain's exported length");
        }
        chain.walk.step(&entry.record());
        chain.sealed_hash = chain.sealed_hash.or(sealed
            .get(&entry.task)
            .filter(|one| one.length == entry.seq)
            .map(|_| entry.hash));
    }
    let last = open.ok_or_else(|| files::unusable(path, "it holds no records"))?;
    let one = sealed.remove(&last.walk.chain);
    close(last, &mut found, one);
    let absent = seal
        .iter()
        .flat_map(|seal| &seal.chains)
        .filter(|one| !args.partial && sealed.contains_key(&one.task));
    found.add(absent.filter_map(|one| one.fault(None, None)));
    found.not_checked = match &seal {
        None => "An export cannot show that a whole task was left out, or cut or rewritten together with its length and hashes. `--seal` can.".into(),
        Some(seal) => {
            let unvouched = if trusted.is_none() { " That key came with the seal; `--trust-key` checks whose it is." } else { "" };
            let covered = seal.chains.iter().filter(|one| one.task.task().is_some() && !sealed.contains_key(&one.task)).count();
            let part = format!(" The seal covers {covered} of these tasks, and its others were passed over.");
            format!("{}{unvouched}{}", seal.leaves_out(), if args.partial { &part } else { "" })
        }
    };
    Ok(report(&found, "export", out))
}

/// The chain that is being read.
struct Open {
    walk: Walk,
    length: u32,
    /// That of its record at the sealed length.
    sealed_hash: Option<Digest>,
}

fn report(found: &Verification, what: &str, out: Out) -> Exit {
    out.either(found, |found| {
        let faults = found.faults.iter().map(|fault| {
            let chain = if fault.task == ChainId::REGISTRY.to_string() {
                "the registry".into()
            } else {
                format!("task {}", fault.task)
            };
            format!("{chain}, record {}: {}\n", fault.seq, fault.problem)
        });
        let summary = if found.ok {
            "is intact".into()
        } else {
            format!("has {}", counted(found.faults.len(), "fault"))
        };
        let erased = if found.erased > 0 {
            format!(", of which {} erased", found.erased)
        } else {
            String::new()
        };
        let (records, tasks) = (
            counted(found.records as usize, "record"),
            counted(found.tasks, "task"),
        );
        format!(
            "{}The {what} {summary}: {records} hold, with {tasks}{erased}.\nNot checked: {}",
            faults.collect::<String>(),
            found.not_checked
        )
    });
    if found.ok { Exit::Done } else { Exit::Fault }
}
