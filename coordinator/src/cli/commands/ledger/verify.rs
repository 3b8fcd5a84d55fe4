//! `muster ledger verify`, which checks the ledger or an export, and optionally a seal.

use super::seal::VerifiedSeal;
use super::verify_export;
use crate::cli::client::{ApiClient, Coordinator};
use crate::cli::input::files;
use crate::cli::output::Printer;
use crate::cli::{CommandResult, Exit};
use agent_card::PublicKey;
use clap::Args;
use muster_base::counted;
use muster_ledger::{ChainFault, ChainId, Verification};
use muster_server::service::ServiceError;
use serde_json::{Value, json};
use std::path::PathBuf;

/// How many of a seal's chains go in one request.
const CHAINS_PER_REQUEST: usize = 5000;

#[derive(Args)]
pub(crate) struct VerifyArgs {
    /// An export, or - for standard input, to check with no database
    pub file: Option<PathBuf>,
    /// Check against this seal too
    #[arg(long, value_name = "FILE")]
    pub seal: Option<PathBuf>,
    /// The public key that must have signed the seal [default: the coordinator's own, unless an
    /// export is checked]
    #[arg(long, value_name = "FILE", requires = "seal")]
    pub trust_key: Option<PathBuf>,
    /// The export is of one task or a time range, so the seal's other tasks need not be in it
    #[arg(long, requires_all = ["seal", "file"])]
    pub partial: bool,
}

pub(super) async fn run(
    coordinator: &Coordinator,
    args: VerifyArgs,
    out: Printer,
) -> CommandResult {
    if let Some(path) = &args.file {
        let verification = verify_export::verify(path, &args)?;
        return Ok(report(&verification, "export", out));
    }
    let verify_and_report = async |api: &ApiClient| {
        let verification = verify_ledger(api, &args).await?;
        Ok(report(&verification, "ledger", out))
    };
    coordinator.connect(verify_and_report).await
}

async fn verify_ledger(api: &ApiClient, args: &VerifyArgs) -> Result<Verification, ServiceError> {
    let seal = match &args.seal {
        Some(path) => {
            let keys = trusted_keys(api, args).await?;
            Some(VerifiedSeal::read(path, Some(&keys))?)
        }
        None => None,
    };
    let mut verification: Verification = api.get("/ledger/verify").await?;
    if let Some(seal) = seal {
        for chains in seal.chains.chunks(CHAINS_PER_REQUEST) {
            let request = json!({"chains": chains});
            let faults: Vec<ChainFault> = api.post("/ledger/seal-checks", &request).await?;
            verification.add(faults);
        }
        verification.not_checked = format!(
            "{} The columns that tasks are found, listed and woken by are outside the chains.",
            seal.caveat()
        );
    }
    Ok(verification)
}

/// The keys in `--trust-key`, or else the coordinator's own.
async fn trusted_keys(api: &ApiClient, args: &VerifyArgs) -> Result<Vec<PublicKey>, ServiceError> {
    if let Some(path) = &args.trust_key {
        return files::read_public_keys(path);
    }
    let jwk_set: Value = api.get("/public-keys").await?;
    Ok(PublicKey::read_all(&jwk_set.to_string()).unwrap_or_default())
}

/// `subject` is what was checked: "ledger" or "export".
fn report(verification: &Verification, subject: &str, out: Printer) -> Exit {
    out.json_or(verification, |verification| {
        let mut lines: Vec<_> = verification.faults.iter().map(describe_fault).collect();
        lines.push(summarize(verification, subject));
        lines.push(format!("Not checked: {}", verification.not_checked));
        lines.join("\n")
    });
    Exit::of_check(verification.ok)
}

fn describe_fault(fault: &ChainFault) -> String {
    let chain = if fault.task == ChainId::REGISTRY.to_string() {
        "the registry".into()
    } else {
        format!("task {}", fault.task)
    };
    format!("{chain}, record {}: {}", fault.seq, fault.problem)
}

fn summarize(verification: &Verification, subject: &str) -> String {
    let verdict = if verification.ok {
        "is intact".into()
    } else {
        format!("has {}", counted(verification.faults.len(), "fault"))
    };
    let records = counted(verification.records as usize, "record");
    let tasks = counted(verification.tasks, "task");
    let erased = match verification.erased {
        0 => String::new(),
        count => format!(", of which {count} erased"),
    };
    format!("The {subject} {verdict}: {records} hold, with {tasks}{erased}.")
}
