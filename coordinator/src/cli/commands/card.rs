//! `muster card`.

use crate::cli::commands::agents::{source, trust};
use crate::cli::output::terminal::{Out, columns, row};
use crate::cli::{Exit, Outcome};
use clap::{Args, Subcommand};
use muster_engine::registry::{Credentials, PinOptions};
use muster_server::service::{CardVerdict, CheckCard, Code};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct CardArgs {
    /// The agent's origin or base URL, the card's own URL, or a file
    #[arg(value_name = "URL|FILE")]
    pub place: String,
    /// Verify the card's signature with the public keys in this file: a JWK, a JWK set or PEM; may be given more than once
    #[arg(long = "trust-key", value_name = "FILE")]
    pub trust_keys: Vec<PathBuf>,
    /// Refuse a card that none of those keys has signed
    #[arg(long, requires = "trust_keys")]
    pub require_signature: bool,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(Subcommand)]
pub(crate) enum CardCommand {
    /// Read a card and say whether its agent is usable; registers nothing
    Check(Box<CardArgs>),
}

fn in_words(verdict: &CardVerdict) -> String {
    let [name, version, digest] = [&verdict.name, &verdict.version, &verdict.digest]
        .map(|text| text.as_deref().unwrap_or_default());
    let mut rows = vec![row([&"usable", &format!("{name} {version}")])];
    rows.extend(verdict.interfaces.iter().map(|one| {
        row([
            &"interface",
            &format!("{} 1.0 at {}", one.protocol_binding, one.url),
        ])
    }));
    rows.push(row([&"skills", &verdict.skills.join(", ")]));
    rows.push(row([
        &"credentials",
        &if verdict.needs_credentials == Some(true) {
            "required"
        } else {
            "not required"
        },
    ]));
    rows.extend(verdict.signed_by.iter().map(|key| row([&"signed by", key])));
    rows.push(row([&"digest", &digest]));
    columns(&rows)
}

pub(crate) async fn check(args: CardArgs, out: Out) -> Outcome {
    let PinOptions {
        trust_keys,
        require_signature,
        ..
    } = trust(&args, Path::new(""))?;
    let (card, credentials) = (source(&args.place, Path::new(""))?, args.credentials);
    let verdict = CheckCard {
        card,
        trust_keys,
        require_signature,
        credentials,
        unknown: Default::default(),
    }
    .run()
    .await?;
    out.warn(&verdict.cautions);
    if out.json || verdict.usable {
        out.warn(&verdict.warnings);
        out.either(&verdict, in_words);
    }
    verdict
        .error
        .map_or(Ok(Exit::Done), |why| Err(Code::BadCard.because(why)))
}
