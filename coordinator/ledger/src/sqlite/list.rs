//! Lists and counts tasks.
//!
//! A filter on caller, plan and state alone takes its total from the `kinds` table. Only a filter
//! on context, needs or time has to count its matches.

use super::SqliteStore;
use super::read::chain_id_at;
use super::readers::query_all;
use crate::list::SqlOrder;
use crate::{LedgerResult, ListCursor, ListFilter, ListedPage, ListedTask, NeedsCount};
use muster_base::Moment;
use rusqlite::types::Value;
use rusqlite::{Row, params_from_iter};

impl SqliteStore {
    pub(crate) async fn count_by_state(
        &self,
        caller: Option<String>,
    ) -> LedgerResult<Vec<(String, u32)>> {
        let sql =
            "SELECT state, sum(tasks) FROM kinds WHERE ?1 IS NULL OR caller = ?1 GROUP BY state";
        self.read(move |db| query_all(db, sql, [caller], |row| row.try_into()))
            .await
    }

    pub(crate) async fn count_by_needs(&self) -> LedgerResult<Vec<NeedsCount>> {
        let sql = "SELECT needs, count(*) FROM chains WHERE needs IS NOT NULL GROUP BY needs";
        let decode = |row: &Row<'_>| {
            Ok(NeedsCount {
                needs: row.get(0)?,
                tasks: row.get(1)?,
            })
        };
        self.read(move |db| query_all(db, sql, [], decode)).await
    }

    pub(crate) async fn list(
        &self,
        filter: ListFilter,
        after: Option<ListCursor>,
        size: u32,
    ) -> LedgerResult<ListedPage> {
        let order = filter.sql_order();
        let after = after.unwrap_or(order.start);
        let skip_total = filter.skip_total;
        let FilterSql {
            condition,
            count_sql,
            mut values,
        } = FilterSql::new(filter);
        let page_sql = page_sql(&condition, &order);
        self.read(move |db| {
            let total = if skip_total {
                0
            } else {
                db.prepare_cached(&count_sql)?
                    .query_row(params_from_iter(&values), |row| row.get(0))?
            };
            values
                .extend([after.time, after.key, ListedPage::rows_to_fetch(size)].map(Value::from));
            let tasks = query_all(db, &page_sql, params_from_iter(&values), decode_task)?;
            Ok(ListedPage::new(tasks, size, total))
        })
        .await
    }
}

/// A filter, translated to SQL.
struct FilterSql {
    /// Holds for the rows of `chains` that match.
    condition: String,
    /// A query for the number of matches.
    count_sql: String,
    /// The parameters of each of the two.
    values: Vec<Value>,
}

impl FilterSql {
    fn new(filter: ListFilter) -> Self {
        let context_as_id = filter.context_as_task_id().map(Vec::from);
        let has_narrow_index = filter.context.is_some() || filter.needs.is_some();
        let must_count_chains = has_narrow_index || filter.updated_since.is_some();
        let mut values = Vec::<Value>::new();

        let mut kinds = "kinds WHERE tasks > 0".to_owned();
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

        // A unary plus keeps SQLite from using the index on `kind`. That index would be far slower
        // than the one on the context or on the needs.
        let plus = if has_narrow_index { "+" } else { "" };
        let mut condition = format!("{plus}kind IN (SELECT kind FROM {kinds})");
        if let Some(bits) = filter.needs {
            condition += &format!(" AND needs IN ({})", bytes_with_any_of(bits));
        }
        if let Some(context) = filter.context {
            condition += " AND key IN \
                          (SELECT key FROM chains WHERE context = ? OR id = ? AND context IS NULL)";
            values.extend([context.into(), context_as_id.into()]);
        }
        if let Some(since) = filter.updated_since {
            condition += " AND updated >= ?";
            values.push(since.0.into());
        }

        let count_sql = if must_count_chains {
            format!("SELECT count(*) FROM chains WHERE {condition}")
        } else {
            format!("SELECT coalesce(sum(tasks), 0) FROM {kinds}")
        };
        Self {
            condition,
            count_sql,
            values,
        }
    }
}

/// Every byte that has one of these bits, separated by commas. An index can look these values up,
/// but could not serve a bitwise test.
fn bytes_with_any_of(bits: u8) -> String {
    let bytes = (1..=u8::MAX).filter(|byte| byte & bits != 0);
    let numbers: Vec<_> = bytes.map(|byte| byte.to_string()).collect();
    numbers.join(",")
}

/// Selects what [`decode_task`] reads. After the condition's parameters, it takes the cursor's time
/// and key, and the number of rows.
fn page_sql(condition: &str, order: &SqlOrder) -> String {
    let SqlOrder {
        comparison,
        direction,
        ..
    } = order;
    format!(
        "SELECT key, id, caller, plan, context, state, updated, owner IS NULL, needs, spent, \
         length FROM chains JOIN kinds USING (kind) \
         WHERE key IN (SELECT key FROM chains \
                       WHERE {condition} AND (updated, key) {comparison} (?, ?) \
                       ORDER BY updated {direction}, key {direction} LIMIT ?) \
         ORDER BY updated {direction}, key {direction}"
    )
}

fn decode_task(row: &Row<'_>) -> rusqlite::Result<ListedTask> {
    let key = row.get(0)?;
    let updated = row.get(6)?;
    Ok(ListedTask {
        chain: chain_id_at(row, 1),
        caller: row.get(2)?,
        plan: row.get(3)?,
        context: row.get(4)?,
        state: row.get(5)?,
        updated: Moment(updated),
        settled: row.get(7)?,
        needs: row.get::<_, Option<u8>>(8)?.unwrap_or(0),
        spent: row.get(9)?,
        length: row.get(10).unwrap_or(0),
        cursor: ListCursor { time: updated, key },
    })
}
