//! `muster card`.

use super::agents::{source, trust};
use super::args::CardArgs;
use super::terminal::{Out, columns, row};
use super::{Exit, Outcome};
use crate::registry::{Access, Opened};
use crate::service::{CardSource, Code, fallback_warning, find_card};
use a2a_client::Http;
use agent_card::{Interface, Warning};
use serde::Serialize;
use std::path::Path;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Verdict<'a> {
    usable: bool,
    error: Option<String>,
    name: Option<&'a str>,
    version: Option<&'a str>,
    digest: Option<&'a str>,
    interfaces: Vec<&'a Interface>,
    skills: Vec<&'a str>,
    needs_credentials: Option<bool>,
    signed_by: Option<&'a str>,
    warnings: &'a [Warning],
}

impl<'a> Verdict<'a> {
    fn of(opened: &'a Result<Opened, String>) -> Self {
        let Opened { reading, signed_by, .. } = match opened {
            Ok(opened) => opened,
            Err(error) => return Self { error: Some(error.to_string()), ..Self::default() },
        };
        let interfaces = reading.card.usable_interfaces();
        Self {
            usable: interfaces.is_ok(),
            error: interfaces.as_ref().err().map(ToString::to_string),
            name: Some(&reading.card.name),
            version: Some(&reading.card.version),
            digest: Some(&reading.digest),
            interfaces: interfaces.unwrap_or_default(),
            skills: reading.card.skills.iter().map(|skill| skill.id.as_str()).collect(),
            needs_credentials: Some(reading.security.is_required()),
            signed_by: signed_by.as_deref(),
            warnings: &reading.warnings,
        }
    }

    fn in_words(&self) -> String {
        let mut rows =
            vec![row([&"usable", &format!("{} {}", self.name.unwrap_or_default(), self.version.unwrap_or_default())])];
        rows.extend(
            self.interfaces
                .iter()
                .map(|one| row([&"interface", &format!("{} 1.0 at {}", one.protocol_binding, one.url)])),
        );
        rows.push(row([&"skills", &self.skills.join(", ")]));
        rows.push(row([
            &"credentials",
            &if self.needs_credentials == Some(true) { "required" } else { "not required" },
        ]));
        rows.extend(self.signed_by.map(|key| row([&"signed by", &key])));
        rows.push(row([&"digest", &self.digest.unwrap_or_default()]));
        columns(&rows)
    }
}

pub(super) async fn check(args: CardArgs, out: Out) -> Outcome {
    let options = trust(&args, Path::new(""))?;
    let text = match source(&args.place, Path::new(""))? {
        CardSource::Url(url) => {
            let access = Access::new(args.credentials.bound_to([&url]), None);
            access.check().map_err(|why| Code::Invalid.because(why))?;
            let found = find_card(&Http::default(), &url, &access).await?;
            out.warn(fallback_warning(&url, &found));
            found.text
        }
        CardSource::File { text, .. } => text,
    };
    let opened = options.open(&text);
    let verdict = Verdict::of(&opened);
    out.warn(opened.iter().flat_map(|opened| &opened.warnings));
    if out.json || verdict.usable {
        out.warn(verdict.warnings);
        out.either(&verdict, Verdict::in_words);
    }

    verdict.error.map_or(Ok(Exit::Done), |why| Err(Code::BadCard.because(why)))
}
