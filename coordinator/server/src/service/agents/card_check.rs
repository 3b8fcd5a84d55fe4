//! Says whether a card is usable, and stores nothing.

use super::pinning::{fallback_warning, find_card};
use crate::service::{CardSource, Code, Failure, refuse_unknown};
use a2a_client::Http;
use agent_card::{Interface, PublicKey, Warning};
use muster_base::json_schemas;
use muster_engine::registry::{Access, Credentials, Opened, PinOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CheckCard {
    pub card: CardSource,
    #[serde(default)]
    #[schemars(with = "Vec<json_schemas::Object>")]
    pub trust_keys: Vec<PublicKey>,
    #[serde(default)]
    pub require_signature: bool,
    #[serde(flatten)]
    pub credentials: Credentials,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: a2a_types::Metadata,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CardVerdict {
    pub usable: bool,
    pub error: Option<String>,
    pub name: Option<String>,
    pub version: Option<String>,
    pub digest: Option<String>,
    #[schemars(with = "Vec<json_schemas::Object>")]
    pub interfaces: Vec<Interface>,
    pub skills: Vec<String>,
    pub needs_credentials: Option<bool>,
    pub signed_by: Option<String>,
    /// What is odd in the card itself.
    #[schemars(with = "Vec<json_schemas::Object>")]
    pub warnings: Vec<Warning>,
    /// What is odd in where it was found, or in its signature.
    pub cautions: Vec<String>,
}

impl CheckCard {
    pub async fn run(self) -> Result<CardVerdict, Failure> {
        refuse_unknown(&self.unknown)?;
        let (text, fallback) = match self.card {
            CardSource::Url(url) => {
                let access = Access::new(self.credentials.bound_to([&url]), None);
                access.check().map_err(|why| Code::Invalid.because(why))?;
                let found = find_card(&Http::default(), &url, &access).await?;
                let fallback = fallback_warning(&url, &found);
                (found.text, fallback)
            }
            CardSource::File { text, .. } => (text, None),
        };
        let options = PinOptions {
            trust_keys: self.trust_keys,
            require_signature: self.require_signature,
            ..PinOptions::default()
        };
        let Opened {
            reading,
            signed_by,
            warnings,
            ..
        } = match options.open(&text) {
            Ok(opened) => opened,
            Err(why) => {
                return Ok(CardVerdict {
                    error: Some(why),
                    cautions: Vec::from_iter(fallback),
                    ..CardVerdict::default()
                });
            }
        };
        let interfaces = reading.card.usable_interfaces();
        Ok(CardVerdict {
            usable: interfaces.is_ok(),
            error: interfaces.as_ref().err().map(ToString::to_string),
            name: Some(reading.card.name.clone()),
            version: Some(reading.card.version.clone()),
            interfaces: interfaces.into_iter().flatten().cloned().collect(),
            skills: reading
                .card
                .skills
                .iter()
                .map(|skill| skill.id.clone())
                .collect(),
            needs_credentials: Some(reading.security.is_required()),
            digest: Some(reading.digest),
            signed_by,
            warnings: reading.warnings,
            cautions: fallback.into_iter().chain(warnings).collect(),
        })
    }
}
