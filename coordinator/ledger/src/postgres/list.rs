//! Lists and counts tasks.
//!
//! In the SQL, a *kind* is one combination of caller, plan and state, and the table `tallies` has
//! the number of tasks of each kind. Each node counts in rows of its own, so that no commit waits
//! for another node's, and a query sums them.
//!
//! A filter on caller, plan and state alone takes its total from `tallies`. Only a filter on
//! context, needs or time has to count its matches.

use super::PostgresStore;
use super::connection::params;
use super::read::{chain_id_at, text_at, u32_at};
use crate::list::SqlOrder;
use crate::{LedgerResult, ListCursor, ListFilter, ListedPage, ListedTask, NeedsCount};
use muster_base::Moment;
use tokio_postgres::Row;

/// Holds for a row that matches the filter's caller, plan and state.
const KIND_MATCHES: &str = "($1 IS NULL OR caller = $1) AND ($2 IS NULL OR plan = $2) \
                            AND ($3 IS NULL OR state::bytea = $3)";

impl PostgresStore {
    pub(crate) async fn count_by_state(
        &self,
        caller: Option<String>,
    ) -> LedgerResult<Vec<(String, u32)>> {
        let sql = "SELECT state, sum(tasks)::bigint FROM muster.tallies \
                   WHERE $1 IS NULL OR caller = $1 GROUP BY state";
        let rows = self.query(sql, params![as_bytea(&caller)]).await?;
        let decode = |row: &Row| (row.get(0), u32_at(row, 1));
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn count_by_needs(&self) -> LedgerResult<Vec<NeedsCount>> {
        let sql =
            "SELECT needs, count(*) FROM muster.chains WHERE needs IS NOT NULL GROUP BY needs";
        let rows = self.query(sql, &[]).await?;
        let decode = |row: &Row| NeedsCount {
            needs: u32_at(row, 0) as u8,
            tasks: u32_at(row, 1),
        };
        Ok(rows.iter().map(decode).collect())
    }

    pub(crate) async fn list(
        &self,
        filter: ListFilter,
        after: Option<ListCursor>,
        size: u32,
    ) -> LedgerResult<ListedPage> {
        let order = filter.sql_order();
        let after = after.unwrap_or(order.start);
        let updated_since = filter.updated_since.map_or(i64::MIN, |since| since.0);
        let rows = self
            .query(
                &list_sql(&filter, &order),
                params![
                    as_bytea(&filter.caller),        // $1
                    as_bytea(&filter.plan),          // $2
                    as_bytea(&filter.state),         // $3
                    as_bytea(&filter.context),       // $4
                    filter.context_as_task_id(),     // $5
                    updated_since,                   // $6
                    after.time,                      // $7
                    after.key,                       // $8
                    ListedPage::rows_to_fetch(size), // $9
                    filter.needs.map(i64::from),     // $10
                ],
            )
            .await?;
        let total = u32_at(&rows[0], 0);
        let tasks = rows.iter().filter_map(decode_task).collect();
        Ok(ListedPage::new(tasks, size, total))
    }
}

fn as_bytea(text: &Option<String>) -> Option<&[u8]> {
    text.as_deref().map(str::as_bytes)
}

/// One statement for the total and the page. Each row has the total, and then what [`decode_task`]
/// reads. An empty page is one row with only the total.
fn list_sql(filter: &ListFilter, order: &SqlOrder) -> String {
    let SqlOrder {
        comparison,
        direction,
        ..
    } = order;
    let order_by = format!("ORDER BY updated {direction}, key {direction}");
    let next_rows = format!("(updated, key) {comparison} ($7, $8) {order_by} LIMIT $9");
    let ListSubqueries { total, page } = if filter.context.is_some() || filter.needs.is_some() {
        ListSubqueries::by_narrow_index(filter, &next_rows)
    } else {
        ListSubqueries::by_kind(filter, &next_rows, &order_by)
    };
    let total = if filter.skip_total {
        "0::bigint"
    } else {
        &total
    };
    format!(
        "SELECT total, key, id, caller, plan, context, state, updated, owner IS NULL, needs, \
         spent, length \
         FROM (SELECT {total}) AS counted (total) LEFT JOIN (SELECT {page}) AS page ON true \
         {order_by}"
    )
}

/// The two parts of a list's statement, each without its leading `SELECT`.
struct ListSubqueries {
    total: String,
    page: String,
}

impl ListSubqueries {
    /// For a filter on context or needs. Few tasks match those, so this starts from their index.
    fn by_narrow_index(filter: &ListFilter, next_rows: &str) -> Self {
        let is_candidate = if filter.context.is_some() {
            "context = $4 OR id = $5 AND context IS NULL"
        } else {
            "needs IS NOT NULL"
        };
        // `OFFSET 0` keeps the planner from using the index of kinds, which would be far slower.
        let matches = format!(
            "(SELECT * FROM muster.chains WHERE {is_candidate} OFFSET 0) AS chains \
             WHERE {KIND_MATCHES} AND updated >= $6 AND ($10 IS NULL OR needs & $10 <> 0)"
        );
        Self {
            total: format!("count(*) FROM {matches}"),
            page: format!("* FROM {matches} AND {next_rows}"),
        }
    }

    /// Reads a page of each matching kind from the index of kinds, and merges those pages.
    fn by_kind(filter: &ListFilter, next_rows: &str, order_by: &str) -> Self {
        let kinds = format!(
            "(SELECT caller, plan, state, sum(tasks) AS tasks FROM muster.tallies \
              WHERE {KIND_MATCHES} GROUP BY caller, plan, state HAVING sum(tasks) > 0) AS kind"
        );
        let chains_of_kind = "muster.chains \
            WHERE (caller, plan, state) = (kind.caller, kind.plan, kind.state) AND updated >= $6";
        let count_of_kind = if filter.updated_since.is_some() {
            &format!("(SELECT count(*) FROM {chains_of_kind})")
        } else {
            "tasks"
        };
        Self {
            total: format!("sum({count_of_kind})::bigint FROM {kinds}"),
            page: format!(
                "one.* FROM {kinds}, \
                 LATERAL (SELECT * FROM {chains_of_kind} AND {next_rows}) AS one \
                 {order_by} LIMIT $9"
            ),
        }
    }
}

/// `None` for the row of an empty page.
fn decode_task(row: &Row) -> Option<ListedTask> {
    let key = row.get::<_, Option<i64>>(1)?;
    Some(ListedTask {
        chain: chain_id_at(row, 2),
        caller: text_at(row, 3)?,
        plan: text_at(row, 4)?,
        context: text_at(row, 5),
        state: row.get(6),
        updated: Moment(row.get(7)),
        settled: row.get(8),
        needs: u32_at(row, 9) as u8,
        spent: row.get(10),
        length: u32_at(row, 11),
        cursor: ListCursor {
            time: row.get(7),
            key,
        },
    })
}
