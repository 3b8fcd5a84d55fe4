//! The database's side of the [cluster quota protocol](crate::quota).
//!
//! The SQL has words of its own. `muster.allot` grants a quota, the table `allotments` has each
//! node's quota, and `places` are permits. The table `rates` has the end of each agent's booked
//! time.

use super::PostgresStore;
use super::connection::params;
use crate::{Allotment, Bid, LedgerResult};
use std::time::Duration;

/// The last column is a hash of the database's current second, and so is the same for all nodes.
const REQUEST_QUOTA: &str = "SELECT given, others, ahead, \
    (extract(epoch FROM wait) * 1e6)::bigint, \
    hashint8(extract(epoch FROM now())::bigint)::bigint & 2147483647 \
    FROM muster.allot($1, $2, $3, $4, $5, $6, $7 * interval '1 us', $8 * interval '1 us')";

impl PostgresStore {
    /// One sync of this node's quota for `agent`. The grant replaces the node's earlier permits.
    pub async fn allot(&self, agent: &str, request: Bid) -> LedgerResult<Allotment> {
        let rows = self
            .query(
                REQUEST_QUOTA,
                params![
                    self.node_id(),
                    agent,
                    request.most as i64,
                    request.holds as i64,
                    request.asked as i64,
                    request.wants as i64,
                    request.time.as_micros() as i64,
                    request.spacing.as_micros() as i64,
                ],
            )
            .await?;
        // The wait is null if no time was booked, and negative if the booked time has just begun.
        let at_least_zero = |column| {
            let number: Option<i64> = rows[0].get(column);
            number.unwrap_or(0).max(0) as u64
        };
        Ok(Allotment {
            places: at_least_zero(0),
            others_want: at_least_zero(1),
            want_ahead: at_least_zero(2),
            wait: Duration::from_micros(at_least_zero(3)),
            lot: at_least_zero(4),
        })
    }
}
