//! `muster card`.

use super::agents::{source, trust};
use super::args::CardArgs;
use super::terminal::{Out, columns, row};
use super::{Exit, Outcome};
use muster_engine::registry::PinOptions;
use muster_server::service::{CardVerdict, CheckCard, Code};
use std::path::Path;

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

pub(super) async fn check(args: CardArgs, out: Out) -> Outcome {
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
