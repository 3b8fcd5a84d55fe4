//! Tells the approvers' webhook of each approval that waits: at least once, and across restarts.

use crate::service::{Code, Failure, Service};
use muster_base::to_json;
use muster_core::machine::{ApprovalId, ApprovalNo, Standing};
use muster_engine::runtime::Until;
use reqwest::header::CONTENT_TYPE;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

const POLL: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(10);

pub struct ApprovalNotifier {
    http: reqwest::Client,
    url: Url,
    token: Option<String>,
}

impl ApprovalNotifier {
    pub fn new(url: Url, token_variable: Option<&str>) -> Result<Self, String> {
        let builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(PATIENCE);
        let builder = if agent_card::is_loopback(&url) {
            builder.no_proxy()
        } else {
            builder
        };
        let token = token_variable
            .map(|name| muster_engine::registry::secret_from("approval-webhook-token", name))
            .transpose()?;
        Ok(Self {
            http: builder.build().map_err(|error| error.to_string())?,
            url,
            token,
        })
    }

    /// Runs until it is dropped.
    pub async fn run(self, service: Arc<Service>) {
        let mut pause = POLL;
        loop {
            pause = match self.tell_some(&service).await {
                Ok(true) => continue,
                Ok(false) => POLL,
                Err(why) => {
                    if pause == POLL {
                        tracing::warn!("the approvers' webhook will be tried again: {why}");
                    }
                    SLOWEST_RETRY.min(pause * 2)
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Says whether there were any.
    async fn tell_some(&self, service: &Service) -> Result<bool, Failure> {
        if !service.runtime.ledger.lease.is_leader() {
            return Ok(false);
        }
        let untold = service.runtime.ledger.unnotified_marks().await?;
        for (chain, number) in &untold {
            let Some(task) = chain.task() else { continue };
            match service
                .approvals()
                .find(ApprovalId(task, ApprovalNo(*number as usize)), Until::Now)
                .await
            {
                // The message and the evidence are for those who can authenticate.
                Ok(view) if view.state == Standing::Pending => {
                    let (id, role, plan) = (view.id, &view.role, &view.plan.name);
                    let text = format!(
                        "Plan `{plan}` waits for a holder of `{role}`: muster approvals show {id}"
                    );
                    let facts = json!({"text": text, "id": id, "task": task, "role": role, "plan": plan, "step": view.place.step, "agent": view.agent, "expiresAt": view.expires_at});
                    self.post(to_json(&facts)).await?;
                }
                Err(failure) if failure.code == Code::Unavailable => return Err(failure),
                _ => {}
            }
            service.runtime.ledger.set_notified(*chain, *number).await?;
        }
        Ok(!untold.is_empty())
    }

    /// An error leaves the URL out, since that is often the secret.
    async fn post(&self, body: String) -> Result<(), Failure> {
        let request = self
            .http
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        let sent = self
            .token
            .iter()
            .fold(request, |request, token| request.bearer_auth(token))
            .send()
            .await;
        match sent
            .map_err(|error| Code::Unavailable.because(a2a_client::CallError::from(error)))?
            .status()
        {
            status if status.is_success() => Ok(()),
            status => Err(Code::Unavailable.because(format!("HTTP {status}"))),
        }
    }
}
