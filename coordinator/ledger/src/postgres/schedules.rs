//! The queries for [schedules](crate::schedules).

use super::PostgresStore;
use super::connection::params;
use super::read::{text_at, u32_at};
use crate::schedules::SaltedInput;
use crate::{LedgerResult, ScheduleRow};
use muster_base::{Digest, Moment};
use tokio_postgres::Row;

fn decode_row(row: &Row) -> ScheduleRow {
    ScheduleRow {
        id: u32_at(row, 0),
        version: row.get(1),
        progress: text_at(row, 2).unwrap_or_default(),
    }
}

impl PostgresStore {
    /// Whether any node serves, and so starts the tasks of schedules.
    pub async fn has_serving_node(&self) -> LedgerResult<bool> {
        let sql = "SELECT FROM muster.nodes WHERE serving AND expires > now() LIMIT 1";
        Ok(!self.query(sql, &[]).await?.is_empty())
    }

    pub(crate) async fn schedule_row(&self, id: u32) -> LedgerResult<Option<ScheduleRow>> {
        let sql = "SELECT id, version, progress FROM muster.schedules WHERE id = $1";
        let rows = self.query(sql, params![i64::from(id)]).await?;
        Ok(rows.first().map(decode_row))
    }

    pub(crate) async fn schedule_rows(&self) -> LedgerResult<Vec<ScheduleRow>> {
        let sql = "SELECT id, version, progress FROM muster.schedules ORDER BY id";
        let rows = self.query(sql, &[]).await?;
        Ok(rows.iter().map(decode_row).collect())
    }

    pub(crate) async fn save_schedule_row(&self, row: ScheduleRow) -> LedgerResult<bool> {
        let sql = if row.version == 0 {
            "INSERT INTO muster.schedules (id, version, progress) VALUES ($1, $2 + 1, $3) \
             ON CONFLICT DO NOTHING RETURNING id"
        } else {
            "UPDATE muster.schedules SET version = $2 + 1, progress = $3 \
             WHERE id = $1 AND version = $2 RETURNING id"
        };
        let id = i64::from(row.id);
        let progress = row.progress.as_bytes();
        let saved = self.query(sql, params![id, row.version, progress]).await?;
        Ok(!saved.is_empty())
    }

    pub(crate) async fn delete_schedule_row(&self, id: u32) -> LedgerResult<()> {
        let sql = "DELETE FROM muster.schedules WHERE id = $1";
        self.query(sql, params![i64::from(id)]).await?;
        Ok(())
    }

    pub(crate) async fn put_schedule_input(
        &self,
        digest: Digest,
        input: SaltedInput,
        at: Moment,
    ) -> LedgerResult<()> {
        let sql = "INSERT INTO muster.schedule_inputs (digest, stored, salt, content) \
                   VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let digest = digest.0.as_slice();
        let salt = input.salt.as_slice();
        let content = input.content.as_bytes();
        self.query(sql, params![digest, at.0, salt, content])
            .await?;
        Ok(())
    }

    pub(crate) async fn schedule_input(&self, digest: Digest) -> LedgerResult<Option<SaltedInput>> {
        let sql = "SELECT salt, content FROM muster.schedule_inputs WHERE digest = $1";
        let rows = self.query(sql, params![digest.0.as_slice()]).await?;
        Ok(rows.first().map(|row| SaltedInput {
            salt: row.get(0),
            content: text_at(row, 1).unwrap_or_default(),
        }))
    }

    pub(crate) async fn schedule_inputs_before(&self, time: Moment) -> LedgerResult<Vec<Digest>> {
        let sql = "SELECT digest FROM muster.schedule_inputs WHERE stored < $1";
        let rows = self.query(sql, params![time.0]).await?;
        let decode = |row: &Row| row.get::<_, &[u8]>(0).try_into().ok().map(Digest);
        Ok(rows.iter().filter_map(decode).collect())
    }

    pub(crate) async fn delete_schedule_input(&self, digest: Digest) -> LedgerResult<()> {
        let sql = "DELETE FROM muster.schedule_inputs WHERE digest = $1";
        self.query(sql, params![digest.0.as_slice()]).await?;
        Ok(())
    }
}
