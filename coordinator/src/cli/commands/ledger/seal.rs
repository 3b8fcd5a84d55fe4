//! `muster ledger seal`, and the reading of the file that it writes.
//!
//! A seal is JSON Lines: a line for each chain with its length and latest hash, and a last line
//! with a JWT that signs the digest of the lines before it.

use crate::cli::client::ApiClient;
use crate::cli::input::files;
use crate::cli::output::Printer;
use crate::cli::output::pending_file::PendingFile;
use crate::cli::{CommandResult, Exit};
use agent_card::PublicKey;
use clap::Args;
use jiff::Timestamp;
use jsonwebtoken::Validation;
use muster_base::Digest;
use muster_ledger::SealedHead;
use muster_server::service::{ErrorCode, SealLine, ServiceError, fold_seal};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct SealArgs {
    /// The file to make [default: standard output]
    file: Option<PathBuf>,
}

pub(super) async fn run(api: &ApiClient, args: SealArgs, out: Printer) -> CommandResult {
    let mut file = args.file.as_deref().map(PendingFile::create).transpose()?;
    let mut response = api.get_stream("/ledger/seal").await?;
    while let Some(line) = response.next_line::<Box<RawValue>>().await? {
        match &mut file {
            Some(file) => file.write_line(line)?,
            None => out.line(line),
        }
    }
    if let Some(file) = file {
        file.commit()?;
    }
    if let Some(path) = args.file {
        out.json_or(&json!({"file": path}), |_| {
            format!("sealed to {}", path.display())
        });
    }
    Ok(Exit::Success)
}

/// A seal whose signature has been verified.
pub(super) struct VerifiedSeal {
    pub chains: Vec<SealedHead>,
    signature: SealSignature,
}

struct SealSignature {
    key_id: String,
    signed_at: Timestamp,
}

impl VerifiedSeal {
    /// If `trusted_keys` is `None`, the key that comes with the seal is used.
    pub(super) fn read(
        path: &Path,
        trusted_keys: Option<&[PublicKey]>,
    ) -> Result<Self, ServiceError> {
        let damaged = |why: &str| ErrorCode::Damaged.because(format!("{}: {why}", path.display()));
        let mut lines = files::read_lines(path)?;
        let mut chains = Vec::new();
        let mut digest = Digest::default();

        while let Some(line) = lines.next() {
            let line = line?;
            let Ok(parsed) = serde_json::from_str(&line.text) else {
                return Err(damaged(&format!(
                    "line {} is not one that `muster ledger seal` writes",
                    line.number
                )));
            };
            match parsed {
                SealLine::Chain(chain) => {
                    digest = fold_seal(digest, &chain);
                    chains.push(chain);
                }
                SealLine::End { seal: token, key } => {
                    let included_key = [*key];
                    let keys = trusted_keys.unwrap_or(&included_key);
                    let signature = verify_token(&token, keys, digest).map_err(damaged)?;
                    if lines.next().is_some() {
                        return Err(damaged(ALTERED));
                    }
                    return Ok(Self { chains, signature });
                }
            }
        }
        Err(damaged(
            "the seal has no signature at its end, so it was cut short",
        ))
    }

    /// A sentence for the report, on what a check against this seal does not cover.
    pub(super) fn caveat(&self) -> String {
        let SealSignature { key_id, signed_at } = &self.signature;
        format!(
            "What came after the seal of {signed_at:.0}, by key {key_id}, is held only to its own \
             chain."
        )
    }
}

const ALTERED: &str = "the seal does not match its signature, so it was altered";

/// Checks that one of `keys` has signed `token`, and that the token is for `digest`.
fn verify_token(
    token: &str,
    keys: &[PublicKey],
    digest: Digest,
) -> Result<SealSignature, &'static str> {
    let header =
        jsonwebtoken::decode_header(token).map_err(|_| "the seal's signature cannot be read")?;
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["aud"]);
    validation.set_audience(&["seal"]);

    for key in keys {
        let Some(decoding_key) = key.decoding_key_for(&header) else {
            continue;
        };
        let Ok(decoded) = jsonwebtoken::decode::<Value>(token, &decoding_key, &validation) else {
            continue;
        };
        if decoded.claims["digest"] != digest.to_string() {
            return Err(ALTERED);
        }
        let issued_at = decoded.claims["iat"].as_i64().unwrap_or_default();
        return Ok(SealSignature {
            key_id: key.id(),
            signed_at: Timestamp::from_second(issued_at).unwrap_or_default(),
        });
    }
    Err(
        "no trusted key has signed the seal; if `signing.key` has changed since, give the old \
         public key with `--trust-key`",
    )
}
