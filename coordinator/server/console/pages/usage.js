// The page of usage, grouped by agent, plan or caller.

import { get } from "../api.js";
import { emptyState, field, filterForm, filterInput, heading, linkGroup, table } from "../ui/components.js";
import { h, pageUrl } from "../ui/dom.js";
import { capitalize, formatDuration, formatNumber } from "../ui/format.js";
import { stackedBar } from "../ui/graph.js";

const GROUPINGS = ["agent", "plan", "caller"];
const FOOTNOTE =
  "A valid answer passed its schema, and an accepted one its step's checks too. " +
  "Unresolved work waits for an operator's word. A task counts at its last update.";

/** The mean time of a call in a row of usage, or null if it has no calls. */
export const formatMeanTime = (row) => (row.calls ? formatDuration(row.totalMs / row.calls) : null);

/** The form's times are in the browser's zone, and the API needs the zone spelled out. */
const toUtc = (localTime) => localTime && new Date(localTime).toISOString();

function usageTable(rows, grouping) {
  const countColumn = (title, key) => ({ title, cell: (row) => formatNumber(row[key]), className: "numeric" });
  const tokensColumn = (title, direction) => ({
    title,
    cell: (row) => (row.tokens ? formatNumber(row.tokens[direction]) : "–"),
    className: "numeric",
  });
  const columns = [
    { title: capitalize(grouping), cell: (row) => h("strong", row.name) },
    countColumn("Tasks", "tasks"),
    countColumn("Contexts", "contexts"),
    countColumn("Calls", "calls"),
    countColumn("Valid", "valid"),
    countColumn("Accepted", "accepted"),
    countColumn("Unresolved", "unresolved"),
    { title: "Outcomes", cell: (row) => stackedBar(row.outcomes) },
    { title: "Time", cell: (row) => formatDuration(row.totalMs), className: "numeric" },
    { title: "Mean", cell: formatMeanTime, className: "numeric" },
    tokensColumn("Tokens in", "input"),
    tokensColumn("Tokens out", "output"),
  ];
  return table(columns, rows, (row) => row.name);
}

export async function usagePage(query) {
  const { by: grouping = "agent", since, until } = query;
  const { rows } = await get("/usage", { ...query, by: grouping, since: toUtc(since), until: toUtc(until) });
  return [
    heading("Usage"),
    filterForm(
      (values) => pageUrl("/usage", { by: query.by, ...values }),
      field("From (or a day before the end)", filterInput("since", since, { type: "datetime-local" })),
      field("Until (or now)", filterInput("until", until, { type: "datetime-local" })),
      GROUPINGS.map((name) => field(`Only this ${name}`, filterInput(name, query[name], { size: 14 }))),
    ),
    linkGroup({
      className: "tabs",
      ariaLabel: "Grouping",
      options: GROUPINGS.map((name) => ({ value: name, label: `By ${name}` })),
      current: grouping,
      hrefFor: (by) => pageUrl("/usage", { ...query, by }),
    }),
    rows.length ? usageTable(rows, grouping) : emptyState("Nothing was used in that time."),
    h("p.muted", FOOTNOTE),
  ];
}
