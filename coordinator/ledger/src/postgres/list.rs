//! Pages of tasks, from the most recently updated. Only a filter by context, need or time has to count its matches.

use super::Postgres;
use super::read::{chain, count, text};
use super::statements::params;
use crate::{Cursor, Filter, LedgerError, Listed, Page};
use muster_base::Moment;
use tokio_postgres::Row;

const OF_THE_KIND: &str = "($1 IS NULL OR caller = $1) AND ($2 IS NULL OR plan = $2) AND ($3 IS NULL OR state::bytea = $3)";

impl Postgres {
    pub(crate) async fn tally(
        &self,
        caller: Option<String>,
    ) -> Result<Vec<(String, u32)>, LedgerError> {
        let sql = "SELECT state, sum(tasks)::bigint FROM muster.tallies WHERE $1 IS NULL OR caller = $1 GROUP BY state";
        Ok(self
            .ask(sql, params![caller.as_deref().map(str::as_bytes)])
            .await?
            .iter()
            .map(|row| (row.get(0), count(row, 1)))
            .collect())
    }

    pub(crate) async fn needy(&self) -> Result<Vec<(u8, u32)>, LedgerError> {
        let sql =
            "SELECT needs, count(*) FROM muster.chains WHERE needs IS NOT NULL GROUP BY needs";
        Ok(self
            .ask(sql, &[])
            .await?
            .iter()
            .map(|row| (count(row, 0) as u8, count(row, 1)))
            .collect())
    }

    pub(crate) async fn list(
        &self,
        filter: Filter,
        after: Option<Cursor>,
        size: u32,
    ) -> Result<Page, LedgerError> {
        let kinds = format!(
            "(SELECT caller, plan, state, sum(tasks) AS tasks FROM muster.tallies WHERE {OF_THE_KIND} \
              GROUP BY caller, plan, state HAVING sum(tasks) > 0) AS kind"
        );
        let (start, beyond, order) = filter.direction();
        let in_order = format!("ORDER BY updated {order}, key {order}");
        let latest = format!("(updated, key) {beyond} ($7, $8) {in_order} LIMIT $9");
        let of_a_kind = "muster.chains WHERE (caller, plan, state) = (kind.caller, kind.plan, kind.state) AND updated >= $6";
        let (total, page) = if filter.context.is_some() || filter.needs.is_some() {
            let few = if filter.context.is_some() {
                "context = $4 OR id = $5 AND context IS NULL"
            } else {
                "needs IS NOT NULL"
            };
            // The offset keeps the planner off the index of kinds, which is by far the longer way here.
            let matches = format!(
                "(SELECT * FROM muster.chains WHERE {few} OFFSET 0) AS chains \
                 WHERE {OF_THE_KIND} AND updated >= $6 AND ($10 IS NULL OR needs & $10 <> 0)"
            );
            (
                format!("count(*) FROM {matches}"),
                format!("* FROM {matches} AND {latest}"),
            )
        } else {
            let tasks = if filter.updated_since.is_some() {
                &format!("(SELECT count(*) FROM {of_a_kind})")
            } else {
                "tasks"
            };
            let page = format!(
                "one.* FROM {kinds}, LATERAL (SELECT * FROM {of_a_kind} AND {latest}) AS one {in_order} LIMIT $9"
            );
            (format!("sum({tasks})::bigint FROM {kinds}"), page)
        };
        let total = if filter.uncounted {
            "0::bigint"
        } else {
            &total
        };
        let sql = format!(
            "SELECT total, key, id, caller, plan, context, state, updated, owner IS NULL, needs, spent, length \
             FROM (SELECT {total}) AS counted (total) LEFT JOIN (SELECT {page}) AS page ON true {in_order}"
        );
        let [caller, plan, state, context] =
            [&filter.caller, &filter.plan, &filter.state, &filter.context]
                .map(|text| text.as_deref().map(str::as_bytes));
        let (since, Cursor(updated, key)) = (
            filter.updated_since.map_or(i64::MIN, |since| since.0),
            after.unwrap_or(start),
        );
        let (as_id, most, needs) = (
            filter.context_as_id(),
            i64::from(size) + 1,
            filter.needs.map(i64::from),
        );
        let rows = self
            .ask(
                &sql,
                params![
                    caller, plan, state, context, as_id, since, updated, key, most, needs
                ],
            )
            .await?;
        Ok(Page::of(
            rows.iter().filter_map(listed).collect(),
            size,
            count(&rows[0], 0),
        ))
    }
}

fn listed(row: &Row) -> Option<Listed> {
    let key = row.get::<_, Option<i64>>(1)?;
    Some(Listed {
        chain: chain(row, 2),
        caller: text(row, 3)?,
        plan: text(row, 4)?,
        context: text(row, 5),
        state: row.get(6),
        updated: Moment(row.get(7)),
        settled: row.get(8),
        needs: count(row, 9) as u8,
        spent: row.get(10),
        length: count(row, 11),
        place: Cursor(row.get(7), key),
    })
}
