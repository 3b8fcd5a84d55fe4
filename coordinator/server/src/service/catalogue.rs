//! Read access to the catalogue: the registered agents, plans and keys, as of one moment.

use super::{CatalogueOps, ServiceError};
use muster_engine::registry::Catalogue;
use std::sync::Arc;

impl CatalogueOps<'_> {
    /// The catalogue as this process last read it. It does not query the ledger.
    pub(crate) fn current(self) -> Arc<Catalogue> {
        self.runtime.registry.catalogue()
    }

    /// The catalogue with every change that is in the ledger now.
    pub(super) async fn refreshed(self) -> Result<Arc<Catalogue>, ServiceError> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        Ok(catalogue)
    }

    /// The current catalogue, or in a cluster a refreshed one if `lacks_entry` is true of it. A key
    /// or plan that a request names may have been added at another node a moment ago.
    pub(super) async fn refreshed_if(
        self,
        lacks_entry: impl FnOnce(&Catalogue) -> bool,
    ) -> Result<Arc<Catalogue>, ServiceError> {
        let catalogue = self.current();
        let is_in_cluster = self.runtime.ledger.cluster().is_some();
        if is_in_cluster && lacks_entry(&catalogue) {
            return Box::pin(self.refreshed()).await;
        }
        Ok(catalogue)
    }
}
