//! Registering models and tool servers.

use super::pinning::{Pinned, secret_in_query};
use crate::service::{
    AgentView, Code, Done, Failure, PinningOps, ProviderOps, Removed, refuse_unknown,
};
use muster_base::{AgentName, Caller, Kind, Role, did_you_mean};
use muster_engine::connectors::Session;
use muster_engine::registry::{
    Access, Credentials, Model, Pace, Pin, PinOptions, Provider, Tools, is_confidential,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

/// The fields of a request that Muster writes, or whose answers it could not read.
const OWN_FIELDS: [&str; 6] = [
    "model",
    "messages",
    "response_format",
    "stream",
    "tools",
    "n",
];

/// What a model and a tool server are both given.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub struct Terms {
    pub name: AgentName,
    #[serde(default)]
    pub replace: bool,
    /// Every call needs the approval of someone with this role.
    pub approval_role: Option<Role>,
    #[serde(flatten)]
    pub credentials: Credentials,
    #[serde(flatten)]
    pub pace: Pace,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: a2a_types::Metadata,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AddModel {
    /// What comes before `/chat/completions`.
    pub url: Url,
    pub model: Model,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AddTools {
    /// For a server on streamable HTTP. Any other needs `tools.program`.
    pub url: Option<Url>,
    #[serde(default)]
    pub tools: Tools,
    #[serde(flatten)]
    pub terms: Terms,
}

/// By its last word, as in `API_TOKEN`.
fn is_secret(name: &str) -> bool {
    let last = name
        .rsplit(['_', '-'])
        .next()
        .unwrap_or_default()
        .to_lowercase();
    [
        "key",
        "apikey",
        "token",
        "secret",
        "pass",
        "password",
        "credentials",
        "authorization",
    ]
    .contains(&&*last)
        && name != "prompt_cache_key"
}

fn check_url(url: &Url) -> Result<(), Failure> {
    if !matches!(url.scheme(), "http" | "https") {
        Err(Code::Invalid.because("the URL must start with http:// or https://"))
    } else if !url.username().is_empty()
        || url.password().is_some()
        || secret_in_query(url).is_some()
    {
        Err(Code::Invalid
            .because("the URL seems to hold a secret, which would be stored; `--help` lists the flags for one"))
    } else {
        Ok(())
    }
}

impl PinningOps<'_> {
    /// A pin for what the provider offers now.
    pub(crate) async fn pin_provider(
        self,
        name: &AgentName,
        provider: Provider,
        endpoint: Url,
        options: PinOptions,
        credentials: Credentials,
    ) -> Result<Pinned, String> {
        let (lanes, mut listed) = (&self.runtime.lanes, Vec::new());
        let access = Access::new(
            credentials.clone(),
            Some((&lanes.identity, name, Some(&endpoint))),
        );
        access.check()?;
        if let Provider::Tools(tools) = &provider {
            let listing = async {
                Session::open(tools, &endpoint, &lanes.http, &access)
                    .await?
                    .tools()
                    .await
            };
            listed = Box::pin(listing)
                .await
                .map_err(|fault| format!("its tools cannot be listed: {}", fault.words))?;
        }
        let card = provider.card(name, &endpoint, listed);
        let (pin, mut warnings) = Pin::provided(&card, provider, endpoint, options, credentials)?;
        if pin.credentials.identifies() && !is_confidential(&pin.endpoint) {
            warnings.push("the credentials will cross the network in the clear, over http".into());
        }
        Ok(Pinned {
            pin,
            warnings,
            unextended: None,
        })
    }
}

impl ProviderOps<'_> {
    async fn add_provider(
        self,
        by: &Caller,
        provider: Provider,
        endpoint: Url,
        terms: Terms,
    ) -> Result<Done<AgentView>, Failure> {
        refuse_unknown(&terms.unknown)?;
        let options = PinOptions {
            approval_role: terms.approval_role,
            ..PinOptions::default()
        };
        let credentials = terms
            .credentials
            .bound_to(Some(&endpoint).filter(|url| url.scheme() != "file"));
        let code = if provider.kind() == Kind::Model {
            Code::Invalid
        } else {
            Code::Unreachable
        };
        let made = self
            .service
            .pinning()
            .pin_provider(&terms.name, provider, endpoint, options, credentials)
            .await
            .map_err(|why| code.because(why))?;
        if let Some(Provider::Tools(tools)) = &made.pin.provider {
            let offered = || made.pin.offer.skills.iter().map(|skill| skill.id.as_str());
            if let Some(absent) = tools
                .allow
                .iter()
                .find(|name| !offered().any(|own| own == *name))
            {
                let hint = if offered().count() == 0 {
                    "without `--allow`, all are pinned and listed".into()
                } else {
                    did_you_mean(absent, offered())
                };
                return Err(Code::Invalid
                    .because(format!("the server has no tool `{absent:.100}`; {hint}")));
            }
        }
        self.service
            .agents()
            .register(by, terms.name, made, terms.pace, terms.replace)
            .await
    }

    pub(crate) async fn add_model(
        self,
        by: &Caller,
        AddModel {
            mut url,
            model,
            terms,
        }: AddModel,
    ) -> Result<Done<AgentView>, Failure> {
        check_url(&url)?;
        if let Some(field) = OWN_FIELDS
            .iter()
            .find(|field| model.options.contains_key(**field))
        {
            return Err(Code::Invalid.because(format!(
                "`{field}` is Muster's to set; remove that `--option`"
            )));
        } else if let Some(name) = model.options.keys().find(|name| is_secret(name)) {
            return Err(Code::Invalid.because(format!(
                "`{name:.64}` looks like a secret, which would be stored; use `--key-env VAR`"
            )));
        } else if model.id.trim().is_empty() {
            return Err(Code::Invalid
                .because("`--model` is empty; give the name that the server knows the model by"));
        }
        url.set_path(&format!(
            "{}/chat/completions",
            url.path()
                .trim_end_matches('/')
                .trim_end_matches("/chat/completions")
        ));
        self.add_provider(by, Provider::Model(model), url, terms)
            .await
    }

    pub(crate) async fn add_tools(
        self,
        by: &Caller,
        AddTools { url, tools, terms }: AddTools,
    ) -> Result<Done<AgentView>, Failure> {
        let endpoint = match (url, &tools.program) {
            (Some(url), None) => check_url(&url).map(|()| url)?,
            (None, Some(_)) if *by != Caller::Operator => {
                return Err(Code::Forbidden.because(
                    "only the local operator may add a server that is a program; run this on the coordinator's machine, with no MUSTER_TOKEN",
                ));
            }
            (None, Some(_)) if terms.credentials != Credentials::default() => {
                return Err(Code::Invalid
                    .because("a program takes no credentials; `--env NAME` passes it a variable"));
            }
            (None, Some(program)) => {
                if let Some((name, _)) = program
                    .env
                    .iter()
                    .filter_map(|entry| entry.split_once('='))
                    .find(|(name, _)| is_secret(name))
                {
                    let why = format!(
                        "the value of {name:.100} looks like a secret, which would be stored; set the variable, and give `--env {name:.100}`"
                    );
                    return Err(Code::Invalid.because(why));
                }
                Url::from_file_path(&program.path)
                    .map_err(|()| Code::Invalid.because("the program's path must be absolute"))?
            }
            _ => return Err(Code::Invalid.because("give either `--url`, or a command after `--`")),
        };
        self.add_provider(by, Provider::Tools(tools), endpoint, terms)
            .await
    }

    pub async fn list(self, kind: Kind) -> Result<Vec<AgentView>, Failure> {
        Ok(self
            .service
            .agents()
            .list()
            .await?
            .into_iter()
            .filter(|one| one.kind == kind)
            .collect())
    }

    pub(crate) async fn remove(
        self,
        by: &Caller,
        kind: Kind,
        name: &AgentName,
    ) -> Result<Done<Removed>, Failure> {
        let all = self.list(kind).await?;
        if all.iter().all(|one| one.name != *name) {
            let hint = did_you_mean(name.as_str(), all.iter().map(|one| one.name.as_str()));
            return Err(Code::NotFound.because(format!(
                "no {} is registered as `{name}`; {hint}",
                kind.noun()
            )));
        }
        self.service.agents().remove(by, name).await
    }
}
