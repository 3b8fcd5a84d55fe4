//! The queries for [schedules](crate::schedules).

use super::SqliteStore;
use super::read::text_at;
use super::readers::query_all;
use crate::schedules::SaltedInput;
use crate::{LedgerResult, ScheduleRow};
use muster_base::{Digest, Moment};
use rusqlite::Row;

fn decode_row(row: &Row<'_>) -> rusqlite::Result<ScheduleRow> {
    Ok(ScheduleRow {
        id: row.get(0)?,
        version: row.get(1)?,
        progress: text_at(row, 2).unwrap_or_default(),
    })
}

impl SqliteStore {
    pub(crate) async fn schedule_row(&self, id: u32) -> LedgerResult<Option<ScheduleRow>> {
        let sql = "SELECT id, version, progress FROM schedules WHERE id = ?";
        self.read(move |db| Ok(query_all(db, sql, [id], decode_row)?.pop()))
            .await
    }

    pub(crate) async fn schedule_rows(&self) -> LedgerResult<Vec<ScheduleRow>> {
        let sql = "SELECT id, version, progress FROM schedules ORDER BY id";
        self.read(move |db| query_all(db, sql, [], decode_row))
            .await
    }

    pub(crate) async fn save_schedule_row(&self, row: ScheduleRow) -> LedgerResult<bool> {
        let sql = if row.version == 0 {
            "INSERT INTO schedules (id, version, progress) VALUES (?1, ?2 + 1, ?3) \
             ON CONFLICT DO NOTHING"
        } else {
            "UPDATE schedules SET version = ?2 + 1, progress = ?3 WHERE id = ?1 AND version = ?2"
        };
        let values = vec![row.id.into(), row.version.into(), row.progress.into()];
        self.execute(sql, values).await
    }

    pub(crate) async fn delete_schedule_row(&self, id: u32) -> LedgerResult<()> {
        let sql = "DELETE FROM schedules WHERE id = ?";
        self.execute(sql, vec![id.into()]).await?;
        Ok(())
    }

    pub(crate) async fn put_schedule_input(
        &self,
        digest: Digest,
        input: SaltedInput,
        at: Moment,
    ) -> LedgerResult<()> {
        let sql = "INSERT INTO schedule_inputs (digest, stored, salt, content) VALUES (?, ?, ?, ?)";
        let values = vec![
            digest.0.to_vec().into(),
            at.0.into(),
            input.salt.into(),
            input.content.into(),
        ];
        self.execute(sql, values).await?;
        Ok(())
    }

    pub(crate) async fn schedule_input(&self, digest: Digest) -> LedgerResult<Option<SaltedInput>> {
        let sql = "SELECT salt, content FROM schedule_inputs WHERE digest = ?";
        let decode = |row: &Row<'_>| {
            Ok(SaltedInput {
                salt: row.get(0)?,
                content: text_at(row, 1).unwrap_or_default(),
            })
        };
        self.read(move |db| Ok(query_all(db, sql, [digest.0], decode)?.pop()))
            .await
    }

    pub(crate) async fn schedule_inputs_before(&self, time: Moment) -> LedgerResult<Vec<Digest>> {
        let sql = "SELECT digest FROM schedule_inputs WHERE stored < ?";
        self.read(move |db| query_all(db, sql, [time.0], |row| row.get(0).map(Digest)))
            .await
    }

    pub(crate) async fn delete_schedule_input(&self, digest: Digest) -> LedgerResult<()> {
        let sql = "DELETE FROM schedule_inputs WHERE digest = ?";
        self.execute(sql, vec![digest.0.to_vec().into()]).await?;
        Ok(())
    }
}
