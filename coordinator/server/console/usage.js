// Usage by agent, plan or caller.

import { get } from "./api.js";
import { h, to } from "./dom.js";
import { shares } from "./graph.js";
import { choices, field, filters, heading, input, nothing, table } from "./parts.js";
import { duration, number, sentence } from "./words.js";

const GROUPS = ["agent", "plan", "caller"];

export const mean = (row) => (row.calls ? duration(row.totalMs / row.calls) : null);

export async function usage(query) {
  const { by = "agent", since, until } = query;
  const exact = (time) => time && new Date(time).toISOString();
  const { rows } = await get("/usage", { ...query, by, since: exact(since), until: exact(until) });
  const figure = (title, key) => [title, (row) => number(row[key]), "figure"];
  const columns = [
    [sentence(by), (row) => h("strong", row.name)],
    figure("Tasks", "tasks"),
    figure("Contexts", "contexts"),
    figure("Calls", "calls"),
    figure("Valid", "valid"),
    figure("Accepted", "accepted"),
    figure("Unresolved", "unresolved"),
    ["Outcomes", (row) => shares(row.outcomes)],
    ["Time", (row) => duration(row.totalMs), "figure"],
    ["Mean", mean, "figure"],
    ["Tokens in", (row) => (row.tokens ? number(row.tokens.input) : "–"), "figure"],
    ["Tokens out", (row) => (row.tokens ? number(row.tokens.output) : "–"), "figure"],
  ];
  return [
    heading("Usage"),
    filters(
      (values) => to("/usage", { by: query.by, ...values }),
      field("From (or a day before the end)", input("since", since, { type: "datetime-local" })),
      field("Until (or now)", input("until", until, { type: "datetime-local" })),
      GROUPS.map((name) => field(`Only this ${name}`, input(name, query[name], { size: 14 }))),
    ),
    choices(
      "tabs",
      "Grouping",
      GROUPS.map((name) => [name, `By ${name}`]),
      by,
      (by) => to("/usage", { ...query, by }),
    ),
    rows.length ? table(columns, rows, (row) => row.name) : nothing("Nothing was used in that time."),
    h(
      "p.quiet",
      "A valid answer passed its schema, and an accepted one its step's checks too. Unresolved work waits for an operator's word. A task counts at its last update.",
    ),
  ];
}
