//! The database's side of the [cluster quota protocol](crate::quota).
//!
//! The SQL has words of its own. `muster.allot` grants a quota, the table `allotments` has each
//! node's quota, and `places` are permits. The table `rates` has the end of each agent's booked
//! time.

use super::PostgresStore;
use super::connection::params;
use crate::{LedgerResult, QuotaGrant, QuotaRequest};
use std::time::Duration;

/// The last column is a hash of the database's current second, and so is the same for all nodes.
const REQUEST_QUOTA: &str = "SELECT given, others, ahead, \
    (extract(epoch FROM wait) * 1e6)::bigint, \
    hashint8(extract(epoch FROM now())::bigint)::bigint & 2147483647 \
    FROM muster.allot($1, $2, $3, $4, $5, $6, $7 * interval '1 us', $8 * interval '1 us')";

impl PostgresStore {
    /// One sync of this node's quota for `agent`. The grant replaces the node's earlier permits.
    pub async fn request_quota(
        &self,
        agent: &str,
        request: QuotaRequest,
    ) -> LedgerResult<QuotaGrant> {
        let rows = self
            .query(
                REQUEST_QUOTA,
                params![
                    self.node_id(),
                    agent,
                    request.limit as i64,
                    request.in_use as i64,
                    request.requested as i64,
                    request.demand as i64,
                    request.time_to_book.as_micros() as i64,
                    request.send_interval.as_micros() as i64,
                ],
            )
            .await?;
        // The wait is null if no time was booked, and negative if the booked time has just begun.
        let at_least_zero = |column| {
            let number: Option<i64> = rows[0].get(column);
            number.unwrap_or(0).max(0) as u64
        };
        Ok(QuotaGrant {
            permits: at_least_zero(0),
            others_demand: at_least_zero(1),
            demand_ahead: at_least_zero(2),
            wait: Duration::from_micros(at_least_zero(3)),
            tie_breaker: at_least_zero(4),
        })
    }
}
