//! Posts notifications to the addresses that callers give (sections 4.3.3 and 13.2).

mod guard;

pub use guard::Allowance;

use a2a_types::{Error, MEDIA_TYPE, ProtocolVersion, TOKEN_HEADER, TaskPushNotificationConfig};
use aws_lc_rs::digest::{SHA256, digest};
use guard::may_dial;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use url::{Host, Url};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FIELD_BYTES: usize = 8192;
const MAX_ID_BYTES: usize = 256;
const NOT_ALLOWED: &str = "a private, loopback or link-local address, which this agent's operator has not allowed for webhooks";

/// Sends notifications. It dials only public addresses and those allowed, uses no proxy, and follows no redirect.
#[derive(Clone, Default)]
pub struct Webhooks {
    allowed: Arc<[Allowance]>,
    client: Arc<OnceLock<Result<reqwest::Client, String>>>,
}

/// The guard stands where the name is looked up, so that what is checked is what is dialled.
struct GuardedResolver(Arc<[Allowance]>);

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let allowed = Arc::clone(&self.0);
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let passed: Vec<_> = found
                .filter(|address| may_dial(&allowed, name.as_str(), address.ip()))
                .collect();
            if passed.is_empty() {
                return Err(format!("its name leads to {NOT_ALLOWED}").into());
            }
            Ok(Box::new(passed.into_iter()) as Addrs)
        })
    }
}

impl Webhooks {
    /// How many webhooks one task may have.
    pub const MAX_FOR_A_TASK: usize = 10;

    /// A sender that may dial these private places too.
    pub fn allowing(allowed: Vec<Allowance>) -> Self {
        Self {
            allowed: allowed.into(),
            client: Arc::default(),
        }
    }

    /// Checks what can be checked of a webhook before it is dialled, and gives it an id if it has none. The id follows
    /// from the URL, so a request that is sent twice makes one webhook.
    pub fn admit(
        &self,
        mut config: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, Error> {
        headers(&config)?;
        // What `localhost` leads to is known without looking it up.
        let (url, own) = (
            self.url(&config)?,
            [
                IpAddr::from(Ipv4Addr::LOCALHOST),
                Ipv6Addr::LOCALHOST.into(),
            ],
        );
        if url.host_str() == Some("localhost")
            && !own
                .into_iter()
                .any(|own| may_dial(&self.allowed, "localhost", own))
        {
            return Err(Error::invalid_field("url", format!("names {NOT_ALLOWED}")));
        }
        if config
            .id
            .get_or_insert_with(|| {
                hex::encode(&digest(&SHA256, config.url.as_bytes()).as_ref()[..8])
            })
            .len()
            > MAX_ID_BYTES
        {
            return Err(Error::invalid_field(
                "id",
                format!("is longer than {MAX_ID_BYTES} bytes"),
            ));
        }
        Ok(config)
    }

    /// Fails if a task with these webhooks has no room for `new`.
    #[doc(hidden)]
    pub fn check_room(
        others: &[TaskPushNotificationConfig],
        new: &TaskPushNotificationConfig,
    ) -> Result<(), Error> {
        let is_full =
            others.iter().filter(|other| other.id != new.id).count() >= Self::MAX_FOR_A_TASK;
        if is_full {
            Err(Self::too_many())
        } else {
            Ok(())
        }
    }

    /// The refusal of a webhook past [`MAX_FOR_A_TASK`](Self::MAX_FOR_A_TASK).
    #[doc(hidden)]
    pub fn too_many() -> Error {
        Error::invalid_field(
            "taskId",
            format!(
                "the task has the limit of {} webhooks; delete one",
                Self::MAX_FOR_A_TASK
            ),
        )
    }

    /// Posts one event, as JSON, once. An error says why it was not taken, and holds nothing of the URL or the secrets.
    pub async fn post(
        &self,
        config: &TaskPushNotificationConfig,
        version: ProtocolVersion,
        event_id: u64,
        event: String,
    ) -> Result<(), String> {
        let client = self.client.get_or_init(|| {
            let builder = reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .timeout(TIMEOUT);
            let builder = builder.pool_idle_timeout(Duration::from_millis(1500));
            builder
                .dns_resolver(GuardedResolver(Arc::clone(&self.allowed)))
                .build()
                .map_err(cause)
        });
        let (url, headers) = self
            .url(config)
            .and_then(|url| Ok((url, headers(config)?)))
            .map_err(|error| error.message)?;
        let media_type = if version == ProtocolVersion::V0_3 {
            "application/json"
        } else {
            MEDIA_TYPE
        };
        let request = client
            .as_ref()?
            .post(url)
            .headers(headers)
            .header(CONTENT_TYPE, media_type);
        let request = request.header("muster-event-id", event_id).body(event);
        let status = request.send().await.map_err(cause)?.status();
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("it answered HTTP {status}"))
        }
    }

    fn url(&self, config: &TaskPushNotificationConfig) -> Result<Url, Error> {
        let wrong = |why: &str| Err(Error::invalid_field("url", why));
        let url = config
            .url
            .parse()
            .ok()
            .filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
        let Some(url) = url.filter(|_| config.url.len() <= MAX_FIELD_BYTES) else {
            return wrong(&format!(
                "must be the webhook's http or https URL, of {MAX_FIELD_BYTES} bytes at most"
            ));
        };
        // An address in the URL is dialled with no lookup.
        let address = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        if !url.username().is_empty() || url.password().is_some() {
            wrong("may hold no user name or password; give the webhook an `authentication`")
        } else if address.is_some_and(|address| !may_dial(&self.allowed, "", address)) {
            wrong(&format!("names {NOT_ALLOWED}"))
        } else {
            Ok(url)
        }
    }
}

fn headers(config: &TaskPushNotificationConfig) -> Result<HeaderMap, Error> {
    let secret = |field, text: &str| {
        let value = HeaderValue::try_from(text)
            .ok()
            .filter(|_| text.len() <= MAX_FIELD_BYTES);
        let mut value = value.ok_or_else(|| {
            Error::invalid_field(
                field,
                format!("must be one line of ASCII, of {MAX_FIELD_BYTES} bytes at most"),
            )
        })?;
        value.set_sensitive(true);
        Ok::<_, Error>(value)
    };
    let mut headers = HeaderMap::new();
    if let Some(token) = &config.token {
        headers.insert(TOKEN_HEADER, secret("token", &token.0)?);
    }
    if let Some(given) = &config.authentication {
        if given.scheme.trim().is_empty() {
            return Err(Error::invalid_field(
                "authentication.scheme",
                "is required, such as Bearer",
            ));
        } else if let Some(credentials) = &given.credentials {
            headers.insert(
                AUTHORIZATION,
                secret(
                    "authentication",
                    &format!("{} {}", given.scheme, credentials.0),
                )?,
            );
        }
    }
    Ok(headers)
}

fn cause(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}
