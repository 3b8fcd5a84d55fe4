//! Temporary: what the command line calls until it uses the handles.

use super::{Failure, Issuer, Outbox, Service};
use muster_engine::runtime::Runtime;
use std::sync::Arc;
use std::time::Duration;
use url::Url;

impl Service {
    pub async fn is_ready(&self) -> Result<(), Failure> {
        self.monitoring().check_ready().await
    }

    pub fn trust(&self, issuers: Vec<Issuer>) {
        self.auth().trust(issuers);
    }

    pub fn must_authenticate(&self) -> bool {
        self.auth().must_authenticate()
    }

    pub fn public_keys(&self) -> Result<serde_json::Value, Failure> {
        self.identity().public_keys()
    }

    pub fn invite_pushes(&self, public_url: Url) -> Result<(), Failure> {
        self.callbacks().enable(public_url)
    }

    pub async fn try_issuers(self: Arc<Self>) {
        self.workers().check_issuers().await;
    }

    pub async fn retain_for(self: Arc<Self>, period: Duration) {
        self.workers().retain_for(period).await;
    }

    pub async fn watch_cards(self: Arc<Self>, interval: Duration) {
        self.workers().watch_cards(interval).await;
    }
}

impl From<Arc<Runtime>> for Outbox {
    fn from(runtime: Arc<Runtime>) -> Self {
        Self { runtime }
    }
}
