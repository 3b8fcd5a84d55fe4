//! The queries for [schedules](crate::schedules).

use super::read::text_at;
use super::readers::query_all;
use super::{SqliteStore, erasable};
use crate::schedules::SaltedInput;
use crate::{LedgerResult, ScheduleRow};
use muster_base::{Digest, Moment};
use rusqlite::{Row, params};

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
        self.run_in_writer(input.content.len(), move |db| {
            let salt = erasable::put(db, &input.salt)?;
            let content = erasable::put(db, input.content.as_bytes())?;
            db.prepare_cached(sql)?
                .execute(params![digest.0, at.0, salt, content])?;
            Ok(())
        })
        .await
    }

    pub(crate) async fn schedule_input(&self, digest: Digest) -> LedgerResult<Option<SaltedInput>> {
        let sql = "SELECT (SELECT bytes FROM erasable WHERE id = salt), \
                   (SELECT bytes FROM erasable WHERE id = content) \
                   FROM schedule_inputs WHERE digest = ?";
        let decode = |row: &Row<'_>| {
            Ok(SaltedInput {
                salt: erasable::value_at(row, 0).unwrap_or_default().into(),
                content: erasable::text_at(row, 1).unwrap_or_default(),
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
        let sql = "DELETE FROM schedule_inputs WHERE digest = ? RETURNING salt, content";
        self.run_in_writer(0, move |db| erasable::release_all(db, sql, [digest.0]))
            .await?;
        Ok(())
    }
}
