//! How Muster shows an agent who it is: references to secrets, and never their values.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::path::{Path, PathBuf};
use url::Url;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The flags of `agents add`, which are also keys in the operator API and in an agent's file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[command(
    next_help_heading = "Credentials (variables and files are read where the coordinator runs)"
)]
pub struct Credentials {
    /// The environment variable that holds the agent's bearer token
    #[arg(long, value_name = "VAR")]
    pub bearer_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE")]
    pub bearer_file: Option<PathBuf>,
    /// The environment variable that holds an API key
    #[arg(long, value_name = "VAR")]
    pub api_key_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE")]
    pub api_key_file: Option<PathBuf>,
    /// The name that the API key goes under [default: X-API-Key]
    #[arg(long, value_name = "NAME")]
    pub api_key_name: Option<String>,
    /// Where the API key goes [default: header]
    #[arg(long, value_name = "PLACE")]
    pub api_key_in: Option<KeyPlace>,
    /// The user name for basic authentication
    #[arg(long, value_name = "NAME")]
    pub basic_user: Option<String>,
    /// The environment variable that holds that user's password
    #[arg(long, value_name = "VAR")]
    pub basic_password_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE")]
    pub basic_password_file: Option<PathBuf>,
    /// Get tokens from here, by OAuth 2 client credentials
    #[arg(long, value_name = "URL")]
    pub oauth_token_url: Option<Url>,
    /// Muster's client id there
    #[arg(long, value_name = "ID")]
    pub oauth_client_id: Option<String>,
    /// The environment variable that holds the client's secret
    #[arg(long, value_name = "VAR")]
    pub oauth_secret_env: Option<String>,
    /// The file that holds it
    #[arg(long, value_name = "FILE")]
    pub oauth_secret_file: Option<PathBuf>,
    /// A further parameter of the token request, such as scope=read or audience=URL; may be given more than once
    #[arg(long = "oauth-param", value_name = "NAME=VALUE")]
    pub oauth_params: Vec<String>,
    /// Send the client's id and secret in the form, and not by basic authentication
    #[arg(long)]
    pub oauth_in_form: bool,
    /// A certificate chain in PEM, for mutual TLS
    #[arg(long, value_name = "FILE")]
    pub client_cert: Option<PathBuf>,
    /// Its private key in PEM, if that is not in the same file
    #[arg(long, value_name = "FILE")]
    pub client_key: Option<PathBuf>,
    /// Trust the authorities in this PEM file for the agent, in place of the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Send a short-lived token that Muster signs, which names the task's caller and its roles
    #[arg(long)]
    pub assert_caller: bool,
    /// Send credentials only here; may be given more than once [default: the origins of the card's URL and --endpoint]
    #[arg(long = "credential-origin", value_name = "URL")]
    pub credential_origins: Vec<Url>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyPlace {
    Header,
    Query,
    Cookie,
}

/// Where one secret is, with the stem of the flags that say so.
#[derive(Clone, Copy)]
pub(super) enum Secret<'a> {
    Env(&'static str, &'a str),
    File(&'a Path),
}

impl Secret<'_> {
    /// It is read each time, so a file that is replaced takes effect at once.
    pub(super) fn read(self) -> Result<String, String> {
        let value = match self {
            // The name is not repeated, because it may be the secret itself.
            Self::Env(stem, name) if !is_variable(name) => {
                return Err(format!(
                    "`--{stem}-env` takes the bare name of an environment variable, with no `$`, and not the secret"
                ));
            }
            Self::Env(_, name) => std::env::var(name).unwrap_or_default(),
            Self::File(path)
                if !path.exists()
                    && may_be_secret(&path.file_name().unwrap_or_default().to_string_lossy()) =>
            {
                return Err(
                    "there is no such file; give the path of the file that holds the secret, and not the secret".into(),
                );
            }
            Self::File(path) => read_file(path)?,
        };
        match value.trim() {
            "" if let Self::Env(stem, name) = self
                && may_be_secret(name) =>
            {
                Err(format!(
                    "no variable of that name is set; `--{stem}-env` takes the name of one, and not the secret"
                ))
            }
            "" if let Self::Env(_, name) = self => Err(format!(
                "the variable {name} holds no token or secret in the coordinator's environment; set it. If a server is \
                 running, it makes the calls, so restart it with the variable set"
            )),
            "" => Err(format!("{self} is empty; put the secret in it")),
            value if value.contains(char::is_control) => {
                Err(format!("{self} must hold the secret alone, on one line"))
            }
            value => Ok(value.to_owned()),
        }
    }
}

impl std::fmt::Display for Secret<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Env(_, name) => write!(f, "the variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}

/// Whether a name that leads nowhere had better not be repeated.
fn may_be_secret(name: &str) -> bool {
    let is_like_a_variable = name.contains('_') && !name.contains(char::is_lowercase);
    name.len() >= 12
        && !is_like_a_variable
        && (name.len() >= 24 || name.contains(|c: char| c.is_ascii_digit()))
}

fn is_variable(name: &str) -> bool {
    (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(crate) fn read_file(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    read.map_err(|error| format!("the coordinator cannot read {}: {error}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// `stem` is that of the flag which names the variable.
pub fn secret_from(stem: &'static str, variable: &str) -> Result<String, String> {
    Secret::Env(stem, variable).read()
}

/// Reads a token from this process's environment.
pub fn bearer_from(variable: &str) -> Result<a2a_client::Bearer, String> {
    let token = Secret::Env("bearer", variable).read()?;
    a2a_client::Bearer::new(&token)
        .ok_or_else(|| format!("the variable {variable} holds what no header can"))
}

/// Whether a secret that is sent to this URL is safe on the way.
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && agent_card::is_loopback(url)
}

impl Credentials {
    fn sources(&self) -> [(&'static str, Option<&str>, Option<&Path>); 4] {
        [
            ("bearer", &self.bearer_env, &self.bearer_file),
            ("api-key", &self.api_key_env, &self.api_key_file),
            (
                "basic-password",
                &self.basic_password_env,
                &self.basic_password_file,
            ),
            (
                "oauth-secret",
                &self.oauth_secret_env,
                &self.oauth_secret_file,
            ),
        ]
        .map(|(stem, variable, file)| (stem, variable.as_deref(), file.as_deref()))
    }

    /// The bearer token, the API key, the password and the client's secret.
    pub(super) fn secrets(&self) -> [Option<Secret<'_>>; 4] {
        self.sources().map(|(stem, variable, file)| {
            variable
                .map(|name| Secret::Env(stem, name))
                .or(file.map(Secret::File))
        })
    }

    pub fn api_key_name(&self) -> &str {
        self.api_key_name.as_deref().unwrap_or("X-API-Key")
    }

    /// Whether anything is sent that says who is calling.
    pub fn identifies(&self) -> bool {
        self.secrets().iter().any(Option::is_some)
            || self.client_cert.is_some()
            || self.assert_caller
    }

    pub(crate) fn may_go_to(&self, url: &Url) -> bool {
        self.credential_origins
            .iter()
            .any(|named| named.origin() == url.origin())
    }

    /// Binds them to the origins of these URLs, unless the operator has said which.
    pub fn bound_to<'a>(mut self, named: impl IntoIterator<Item = &'a Url>) -> Self {
        if self.credential_origins.is_empty() && self.identifies() {
            self.credential_origins = named.into_iter().cloned().collect();
        }
        self.credential_origins = self
            .credential_origins
            .iter()
            .map(|url| {
                url.origin()
                    .ascii_serialization()
                    .parse()
                    .unwrap_or(url.clone())
            })
            .collect();
        self.credential_origins.dedup();
        self
    }

    /// Makes each path absolute, since the coordinator may run in another folder.
    pub fn seen_from(mut self, folder: &Path) -> Self {
        let Self {
            bearer_file,
            api_key_file,
            basic_password_file,
            oauth_secret_file,
            client_cert,
            client_key,
            ca_file,
            ..
        } = &mut self;
        let of_tls = [client_cert, client_key, ca_file];
        for path in [
            bearer_file,
            api_key_file,
            basic_password_file,
            oauth_secret_file,
        ]
        .into_iter()
        .chain(of_tls)
        .flatten()
        {
            *path = std::path::absolute(folder.join(&path)).unwrap_or_else(|_| path.clone());
        }
        self
    }

    /// Refuses flags that do not go together, and secrets that cannot be read.
    pub fn check(&self) -> Result<(), String> {
        if let Some((stem, ..)) = self
            .sources()
            .iter()
            .find(|(_, variable, file)| variable.is_some() && file.is_some())
        {
            return Err(format!(
                "give `--{stem}-env` or `--{stem}-file`, and not both"
            ));
        }
        let [bearer, key, password, secret] = self.secrets().map(|secret| secret.is_some());
        let oauth = [
            self.oauth_token_url.is_some(),
            self.oauth_client_id.is_some(),
            secret,
        ];
        let key_takes_authorization =
            key && self.api_key_name().eq_ignore_ascii_case("authorization");
        let token_url = self.oauth_token_url.as_ref();
        let faults = [
            (
                [bearer, password, secret, key_takes_authorization]
                    .iter()
                    .filter(|is| **is)
                    .count()
                    > 1,
                "a bearer token, basic authentication and OAuth all take the `Authorization` header; give one of them",
            ),
            (
                !key && (self.api_key_name.is_some() || self.api_key_in.is_some()),
                "say where the API key is, with `--api-key-env` or `--api-key-file`",
            ),
            (
                self.api_key_name()
                    .parse::<a2a_client::HeaderName>()
                    .is_err(),
                "`--api-key-name` takes a bare name, such as X-API-Key",
            ),
            (
                password != self.basic_user.is_some(),
                "basic authentication needs `--basic-user`, and `--basic-password-env` or `--basic-password-file`",
            ),
            (
                self.basic_user
                    .as_ref()
                    .is_some_and(|user| user.contains(':')),
                "`--basic-user` takes a name with no colon",
            ),
            (
                oauth.contains(&false)
                    && (oauth.contains(&true)
                        || self.oauth_in_form
                        || !self.oauth_params.is_empty()),
                "OAuth needs `--oauth-token-url`, `--oauth-client-id`, and `--oauth-secret-env` or `--oauth-secret-file`",
            ),
            (
                token_url.is_some_and(|url| {
                    !is_confidential(url) || !url.username().is_empty() || url.password().is_some()
                }),
                "`--oauth-token-url` must be https, or on this machine, with no user name or password in it",
            ),
            (
                self.oauth_params
                    .iter()
                    .any(|pair| !pair.contains('=') || pair.starts_with("client_secret=")),
                "`--oauth-param` takes NAME=VALUE, such as scope=read, and never the secret, since it is stored",
            ),
            (
                self.client_key.is_some() && self.client_cert.is_none(),
                "`--client-key` needs `--client-cert`",
            ),
            (
                self.credential_origins
                    .iter()
                    .any(|url| !url.origin().is_tuple() || !url.username().is_empty()),
                "`--credential-origin` takes an origin, such as https://agents.example",
            ),
        ];
        faults
            .into_iter()
            .try_for_each(|(is_so, why)| if is_so { Err(why.to_owned()) } else { Ok(()) })?;
        self.secrets()
            .into_iter()
            .flatten()
            .try_for_each(|secret| secret.read().map(drop))
    }

    /// Each one in words.
    pub fn describe(&self) -> Vec<String> {
        let [bearer, key, password, secret] = self.secrets();
        let oauth = self
            .oauth_client_id
            .as_ref()
            .zip(self.oauth_token_url.as_ref())
            .zip(secret);
        let all = [
            bearer.map(|secret| format!("a bearer token from {secret}")),
            key.map(|secret| format!("an API key as {} from {secret}", self.api_key_name())),
            self.basic_user
                .as_ref()
                .zip(password)
                .map(|(user, secret)| format!("user {user}, with a password from {secret}")),
            oauth.map(|((id, url), secret)| {
                format!("OAuth client {id} at {url}, with a secret from {secret}")
            }),
            self.client_cert
                .as_ref()
                .map(|file| format!("the certificate in {}", file.display())),
            self.assert_caller
                .then(|| "a token that names the caller".into()),
        ];
        all.into_iter().flatten().collect()
    }
}
