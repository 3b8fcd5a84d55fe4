//! Marks, by which tasks that wait for someone are found without reading them.

use super::Postgres;
use super::read::{chain, count};
use super::statements::params;
use crate::{ChainId, LedgerError};

impl Postgres {
    pub(crate) async fn marked(
        &self,
        labels: Option<Vec<String>>,
        after: Option<ChainId>,
    ) -> Result<Vec<ChainId>, LedgerError> {
        let sql = "SELECT (SELECT id FROM muster.chains WHERE key = chain) FROM muster.marks \
                   WHERE chain > coalesce((SELECT key FROM muster.chains WHERE id = $2), 0) AND ($1 IS NULL OR label = ANY ($1)) \
                   GROUP BY chain ORDER BY chain LIMIT 200";
        let labels = labels
            .as_ref()
            .map(|labels| labels.iter().map(String::as_bytes).collect::<Vec<_>>());
        let rows = self
            .ask(sql, params![labels, after.map(|after| after.0)])
            .await?;
        Ok(rows
            .iter()
            .filter_map(|row| row.get::<_, Option<_>>(0).map(ChainId))
            .collect())
    }

    pub(crate) async fn untold(&self) -> Result<Vec<(ChainId, u32)>, LedgerError> {
        let sql = "SELECT id, number FROM (SELECT * FROM muster.marks WHERE NOT told ORDER BY chain, number LIMIT 100) AS marks \
                   JOIN muster.chains ON key = chain ORDER BY chain, number";
        Ok(self
            .ask(sql, &[])
            .await?
            .iter()
            .map(|row| (chain(row, 0), count(row, 1)))
            .collect())
    }

    pub(crate) async fn note_told(&self, chain: ChainId, number: u32) -> Result<(), LedgerError> {
        let sql = "UPDATE muster.marks SET told = true WHERE chain = (SELECT key FROM muster.chains WHERE id = $1) AND number = $2";
        self.ask(sql, params![chain.0, i64::from(number)])
            .await
            .map(drop)
    }
}
