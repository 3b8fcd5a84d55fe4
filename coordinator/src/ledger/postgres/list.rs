//! Pages of tasks, from the most recently updated. Only a filter by context or by time has to count its matches.

use super::Postgres;
use super::line::params;
use super::read::{chain, count, text};
use crate::base::Moment;
use crate::ledger::{Cursor, Filter, LedgerError, Listed, Page};
use tokio_postgres::Row;

const OF_THE_KIND: &str =
    "($1 IS NULL OR caller = $1) AND ($2 IS NULL OR plan = $2) AND ($3 IS NULL OR state::bytea = $3)";

impl Postgres {
    pub(in crate::ledger) async fn tally(&self, caller: String) -> Result<Vec<(String, u32)>, LedgerError> {
        let sql = "SELECT state, sum(tasks)::bigint FROM muster.tallies WHERE caller = $1 GROUP BY state";
        Ok(self.ask(sql, params![caller.as_bytes()]).await?.iter().map(|row| (row.get(0), count(row, 1))).collect())
    }

    pub(in crate::ledger) async fn list(
        &self,
        filter: Filter,
        after: Option<Cursor>,
        size: u32,
    ) -> Result<Page, LedgerError> {
        let kinds = format!(
            "(SELECT caller, plan, state, sum(tasks) AS tasks FROM muster.tallies WHERE {OF_THE_KIND} \
              GROUP BY caller, plan, state HAVING sum(tasks) > 0) AS kind"
        );
        let latest = "(updated, key) < ($7, $8) ORDER BY updated DESC, key DESC LIMIT $9";
        let of_a_kind =
            "muster.chains WHERE (caller, plan, state) = (kind.caller, kind.plan, kind.state) AND updated >= $6";
        let (total, page) = if filter.context.is_some() {
            // The offset keeps the planner off the index of kinds, which is by far the longer way here.
            let matches = format!(
                "(SELECT * FROM muster.chains WHERE context = $4 OR id = $5 AND context IS NULL OFFSET 0) AS chains \
                 WHERE {OF_THE_KIND} AND updated >= $6"
            );
            (format!("count(*) FROM {matches}"), format!("* FROM {matches} AND {latest}"))
        } else {
            let tasks =
                if filter.updated_since.is_some() { &format!("(SELECT count(*) FROM {of_a_kind})") } else { "tasks" };
            let page = format!(
                "one.* FROM {kinds}, LATERAL (SELECT * FROM {of_a_kind} AND {latest}) AS one ORDER BY updated DESC, key DESC LIMIT $9"
            );
            (format!("sum({tasks})::bigint FROM {kinds}"), page)
        };
        let sql = format!(
            "SELECT total, key, id, caller, plan, context, state, updated, owner IS NULL \
             FROM (SELECT {total}) AS counted (total) LEFT JOIN (SELECT {page}) AS page ON true ORDER BY updated DESC, key DESC"
        );
        let [caller, plan, state, context] = [&filter.caller, &filter.plan, &filter.state, &filter.context]
            .map(|text| text.as_deref().map(str::as_bytes));
        let (since, Cursor(updated, key)) =
            (filter.updated_since.map_or(i64::MIN, |since| since.0), after.unwrap_or(Cursor::TOP));
        let (as_id, most) = (filter.context_as_id(), i64::from(size) + 1);
        let rows = self.ask(&sql, params![caller, plan, state, context, as_id, since, updated, key, most]).await?;
        Ok(Page::of(rows.iter().filter_map(listed).collect(), size, count(&rows[0], 0)))
    }
}

fn listed(row: &Row) -> Option<(Cursor, Listed)> {
    let key = row.get::<_, Option<i64>>(1)?;
    let task = Listed {
        chain: chain(row, 2),
        caller: text(row, 3)?,
        plan: text(row, 4)?,
        context: text(row, 5),
        state: row.get(6),
        updated: Moment(row.get(7)),
        settled: row.get(8),
    };
    Some((Cursor(task.updated.0, key), task))
}
