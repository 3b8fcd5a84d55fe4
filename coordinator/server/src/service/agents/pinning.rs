//! From what an operator asks for, and the card that is found, to a pin.

use crate::service::{Code, Failure, PinningOps, refuse_unknown};
use a2a_client::{FoundCard, Http, MAX_CARD_BYTES};
use muster_base::{AgentName, to_json};
use muster_engine::registry::{Access, Card, Credentials, Pace, Pin, PinOptions, is_confidential};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use url::Url;

const EXTENDED_CARD_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum CardSource {
    /// The coordinator fetches it, which also shows that it can reach the agent.
    Url(Url),
    File {
        name: String,
        text: String,
    },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddAgent {
    pub name: AgentName,
    pub card: CardSource,
    #[serde(default)]
    pub replace: bool,
    #[serde(flatten)]
    pub options: PinOptions,
    #[serde(flatten)]
    pub credentials: Credentials,
    #[serde(flatten)]
    pub pace: Pace,
    /// A misspelt key must not pass for a safeguard that is on.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: a2a_types::Metadata,
}

impl AddAgent {
    pub fn new(name: AgentName, card: CardSource) -> Self {
        let (options, credentials, pace, unknown) = Default::default();
        Self {
            name,
            card,
            replace: false,
            options,
            credentials,
            pace,
            unknown,
        }
    }

    /// Its credentials, bound to the origins that it names.
    pub(crate) fn bound_credentials(&self) -> Credentials {
        self.credentials.clone().bound_to(self.named_urls())
    }

    fn named_urls(&self) -> impl Iterator<Item = &Url> {
        let card = if let CardSource::Url(url) = &self.card {
            Some(url)
        } else {
            None
        };
        card.into_iter().chain(&self.options.endpoint)
    }
}

pub(crate) fn secret_in_query(url: &Url) -> Option<String> {
    const NAMES: [&str; 8] = [
        "key",
        "apikey",
        "token",
        "accesstoken",
        "secret",
        "clientsecret",
        "password",
        "sig",
    ];
    let mut names = url.query_pairs().map(|(name, _)| name.into_owned());
    names.find(|name| NAMES.contains(&&*name.to_lowercase().replace(['-', '_'], "")))
}

/// The name that the card wants an API key under, if the one that is sent is under none that it knows.
fn other_key_name<'a>(
    card: &'a agent_card::AgentCard,
    credentials: &Credentials,
) -> Option<&'a str> {
    let names = card
        .security_schemes
        .values()
        .filter_map(|scheme| scheme.get("apiKeySecurityScheme").unwrap_or(scheme)["name"].as_str());
    let (names, has_key): (Vec<_>, _) = (
        names.collect(),
        credentials.api_key_env.is_some() || credentials.api_key_file.is_some(),
    );
    names.first().copied().filter(|_| {
        has_key
            && !names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(credentials.api_key_name()))
    })
}

pub(crate) async fn find_card(
    http: &Http,
    url: &Url,
    access: &Access,
) -> Result<FoundCard, Failure> {
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Code::Invalid.because(
            "the URL holds a user name or password, which would be stored; use `--basic-user`",
        ));
    }
    a2a_client::discover(http, url, access.if_any().map(|access| access as _))
        .await
        .map_err(|error| {
            let is_guarded = error.needs_credentials();
            Code::Unreachable.because(format!(
                "{error}{}",
                if is_guarded {
                    "; give `--bearer-env VAR`, or see `--help`"
                } else {
                    ""
                }
            ))
        })
}

/// A mistyped path finds the origin's card too, so that is said, unless the card itself names the path.
pub(crate) fn fallback_warning(given: &Url, found: &FoundCard) -> Option<String> {
    let path = given.path().trim_end_matches('/');
    let names_it = |reading: agent_card::Reading| {
        reading
            .card
            .supported_interfaces
            .iter()
            .any(|one| one.url.contains(path))
    };
    (found.is_fallback && !agent_card::read(&found.text).is_ok_and(names_it)).then(|| {
        format!(
            "there is no card at or beneath {path}, so this is the one at {}; is it the agent that you meant?",
            found.url
        )
    })
}

pub(crate) struct Pinned {
    pub pin: Pin,
    pub warnings: Vec<String>,
    /// Why it lacks the extended card that the agent has.
    pub unextended: Option<String>,
}

impl PinningOps<'_> {
    pub(crate) async fn make_pin(self, request: &AddAgent) -> Result<Pinned, Failure> {
        refuse_unknown(&request.unknown)?;
        let (AddAgent { name, options, .. }, lanes) = (request, &self.runtime.lanes);
        let access = Access::new(
            request.bound_credentials(),
            Some((&lanes.identity, name, options.endpoint.as_ref())),
        );
        access.check().map_err(|why| Code::Invalid.because(why))?;
        if let Some(name) = request
            .named_urls()
            .chain(&request.credentials.oauth_token_url)
            .find_map(secret_in_query)
        {
            return Err(Code::Invalid.because(format!(
                "`{name}` in the URL looks like a secret, which would be stored; \
                 use `--api-key-env VAR --api-key-in query --api-key-name {name}`"
            )));
        }
        let (card, fallback) = match request.card.clone() {
            CardSource::File { text, .. } if text.len() > MAX_CARD_BYTES => {
                return Err(Code::BadCard.because("the card is larger than the limit of 1 MiB"));
            }
            CardSource::File { name, text } => (
                Card {
                    text,
                    source: name,
                    url: None,
                },
                None,
            ),
            CardSource::Url(url) => {
                let found = find_card(&lanes.http, &url, &access).await?;
                let fallback = fallback_warning(&url, &found);
                (
                    Card {
                        text: found.text,
                        source: url.to_string(),
                        url: Some(found.url),
                    },
                    fallback,
                )
            }
        };
        let pinned = self
            .pin_card(
                name,
                card,
                options.clone(),
                request.bound_credentials(),
                None,
            )
            .await;
        let mut pinned = pinned.map_err(|why| Code::BadCard.because(why))?;
        let unextended = pinned
            .unextended
            .iter()
            .map(|why| format!("the extended card is not pinned, only the public one: {why}"));
        pinned
            .warnings
            .extend(fallback.into_iter().chain(unextended));
        Ok(pinned)
    }

    /// It calls the agent only for its extended card, and only at an origin that the operator has named.
    pub(crate) async fn pin_card(
        self,
        name: &AgentName,
        card: Card,
        options: PinOptions,
        credentials: Credentials,
        access: Option<&Access>,
    ) -> Result<Pinned, String> {
        let opened = options.open(&card.text)?;
        let (mut pin, mut warnings) = Pin::new(card, &opened, options, credentials)?;
        let (reading, has_credentials, mut unextended) =
            (opened.reading, pin.credentials.identifies(), None);
        if reading.card.capabilities.extended_agent_card && has_credentials {
            let own = || {
                Access::new(
                    pin.credentials.clone(),
                    Some((&self.runtime.lanes.identity, name, Some(&pin.endpoint))),
                )
            };
            match self
                .extend(&access.cloned().unwrap_or_else(own), &mut pin)
                .await
            {
                Ok(others) => warnings = others,
                Err(why) => unextended = Some(why),
            }
        }
        // What is odd about the card's own address does not matter once a pin is made, unless it is unencrypted.
        let oddities = reading
            .warnings
            .iter()
            .filter(|warning| !warning.path.ends_with("url"));
        warnings.extend(
            opened
                .warnings
                .into_iter()
                .chain(oddities.map(|warning| format!("the card's {warning}"))),
        );
        let cautions = [
            (
                pin.endpoint.scheme() == "http"
                    && pin
                        .card_url
                        .as_ref()
                        .is_some_and(|url| url.scheme() == "https"),
                "the card came over https, but calls will go over http; `--endpoint` can correct that",
            ),
            (
                has_credentials
                    && !pin
                        .credentials
                        .credential_origins
                        .iter()
                        .all(is_confidential),
                "the credentials will cross the network in the clear, over http",
            ),
            (
                reading.security.is_required() && !has_credentials,
                "the card asks for credentials, and none will be sent; `muster agents add --help` lists the kinds",
            ),
        ];
        warnings.extend(
            cautions
                .into_iter()
                .filter(|(is_so, _)| *is_so)
                .map(|(_, caution)| caution.to_owned()),
        );
        let wanted = other_key_name(&reading.card, &pin.credentials);
        warnings.extend(wanted.map(|name| {
            format!("the card wants its API key as `{name:.64}`; see `--api-key-name`")
        }));
        Ok(Pinned {
            pin,
            warnings,
            unextended,
        })
    }

    async fn extend(self, access: &Access, pin: &mut Pin) -> Result<Vec<String>, String> {
        let client = pin.client(&self.runtime.lanes.http, access)?;
        let card =
            tokio::time::timeout(EXTENDED_CARD_PATIENCE, client.get_extended_agent_card()).await;
        let text = to_json(
            &card
                .map_err(|_| "the agent did not answer in time")?
                .map_err(|error| error.to_string())?,
        );
        if text.len() > MAX_CARD_BYTES {
            Err("it is larger than the limit of 1 MiB".into())
        } else {
            pin.extend(text)
        }
    }
}
