//! Pages of tasks, from the most recently updated. Only a filter by context, need or time has to count its matches.

use super::Sqlite;
use super::read::chain;
use crate::{Cursor, Filter, LedgerError, Listed, Page};
use muster_base::Moment;
use rusqlite::types::Value;
use rusqlite::{Row, params_from_iter};

impl Sqlite {
    pub(crate) async fn tally(
        &self,
        caller: Option<String>,
    ) -> Result<Vec<(String, u32)>, LedgerError> {
        let sql =
            "SELECT state, sum(tasks) FROM kinds WHERE ?1 IS NULL OR caller = ?1 GROUP BY state";
        self.read(move |db| {
            db.prepare_cached(sql)?
                .query_map([caller], |row| row.try_into())?
                .collect()
        })
        .await
    }
    pub(crate) async fn needy(&self) -> Result<Vec<(u8, u32)>, LedgerError> {
        let sql = "SELECT needs, count(*) FROM chains WHERE needs IS NOT NULL GROUP BY needs";
        self.read(|db| {
            db.prepare_cached(sql)?
                .query_map([], |row| row.try_into())?
                .collect()
        })
        .await
    }

    pub(crate) async fn list(
        &self,
        filter: Filter,
        after: Option<Cursor>,
        size: u32,
    ) -> Result<Page, LedgerError> {
        let (as_id, (start, beyond, order)) =
            (filter.context_as_id().map(Vec::from), filter.direction());
        let (mut kinds, mut values) = ("kinds WHERE tasks > 0".to_owned(), Vec::<Value>::new());
        for (column, value) in [
            ("caller", filter.caller),
            ("plan", filter.plan),
            ("state", filter.state),
        ] {
            if let Some(value) = value {
                kinds += &format!(" AND {column} = ?");
                values.push(value.into());
            }
        }
        let is_by_kind_alone =
            filter.context.is_none() && filter.updated_since.is_none() && filter.needs.is_none();
        // The plus keeps SQLite off the index of kinds, where that is by far the longer way.
        let plus = if filter.context.is_some() || filter.needs.is_some() {
            "+"
        } else {
            ""
        };
        let mut chains = format!("{plus}kind IN (SELECT kind FROM {kinds})");
        if let Some(bits) = filter.needs {
            let sets: Vec<_> = (1..=u8::MAX)
                .filter(|set| set & bits != 0)
                .map(|set| set.to_string())
                .collect();
            chains += &format!(" AND needs IN ({})", sets.join(","));
        }
        if let Some(context) = filter.context {
            chains += " AND key IN (SELECT key FROM chains WHERE context = ? OR id = ? AND context IS NULL)";
            values.extend([context.into(), as_id.into()]);
        }
        if let Some(since) = filter.updated_since {
            chains += " AND updated >= ?";
            values.push(since.0.into());
        }
        let count = if is_by_kind_alone {
            format!("SELECT coalesce(sum(tasks), 0) FROM {kinds}")
        } else {
            format!("SELECT count(*) FROM chains WHERE {chains}")
        };
        let page = format!(
            "SELECT key, id, caller, plan, context, state, updated, owner IS NULL, needs, spent, length \
             FROM chains JOIN kinds USING (kind) \
             WHERE key IN (SELECT key FROM chains WHERE {chains} AND (updated, key) {beyond} (?, ?) \
                           ORDER BY updated {order}, key {order} LIMIT ?) \
             ORDER BY updated {order}, key {order}"
        );
        self.read(move |db| {
            let count = || {
                db.prepare_cached(&count)?
                    .query_row(params_from_iter(&values), |row| row.get(0))
            };
            let total = if filter.uncounted { 0 } else { count()? };
            let Cursor(updated, key) = after.unwrap_or(start);
            values.extend([updated.into(), key.into(), (i64::from(size) + 1).into()]);
            let mut query = db.prepare_cached(&page)?;
            let rows = query
                .query_map(params_from_iter(&values), listed)?
                .collect::<Result<_, _>>()?;
            Ok(Page::of(rows, size, total))
        })
        .await
    }
}

fn listed(row: &Row<'_>) -> rusqlite::Result<Listed> {
    Ok(Listed {
        chain: chain(row, 1),
        caller: row.get(2)?,
        plan: row.get(3)?,
        context: row.get(4)?,
        state: row.get(5)?,
        updated: Moment(row.get(6)?),
        settled: row.get(7)?,
        needs: row.get::<_, Option<u8>>(8)?.unwrap_or(0),
        spent: row.get(9)?,
        length: row.get(10).unwrap_or(0),
        place: Cursor(row.get(6)?, row.get(0)?),
    })
}
