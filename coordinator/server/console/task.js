// One task.

import { cancel, redrive } from "./actions.js";
import { get, lines } from "./api.js";
import { h, path, to } from "./dom.js";
import { graph } from "./graph.js";
import { trouble } from "./overview.js";
import { agentLink, button, choices, facts, heading, nothing, offsetPager, section, table, taskLink } from "./parts.js";
import { contextLink } from "./tasks.js";
import { timeline } from "./timeline.js";
import { json, parts, text } from "./values.js";
import { badge, clock, counted, place, prose, say, short, took, when } from "./words.js";

const EVENTS = 200;
const MOST_ROWS = 100;

function data(task) {
  const result =
    task.result === null ? nothing(task.endedAt ? "It has no result." : "It has no result yet.") : json(task.result);
  return h(".pair", section("Input", parts(task.asked)), section("Result", task.text && text(task.text), result));
}

function report({ report, leftBehind = [] }) {
  const columns = [
    ["Place", place],
    ["Agent", (one) => agentLink(one.agent)],
    ["Outcome", (one) => one.outcome && badge(one.outcome)],
    ["Why", (one) => one.detail, "prose"],
  ];
  const list = (title, all) =>
    all.length > 0 &&
    section(
      title,
      table(columns, all.slice(0, MOST_ROWS), place),
      all.length > MOST_ROWS && h("p.quiet", `The whole report, below, has ${all.length - MOST_ROWS} more.`),
    );
  return [
    facts({
      Complete: report.complete ? "Yes" : "No",
      Settled: report.settled ? "Yes" : "No",
      Reason: report.reason && say(report.reason),
      Children: Object.entries(report.counts)
        .filter(([, count]) => count)
        .map(([outcome, count]) => `${count} ${say(outcome)}`)
        .join(", "),
    }),
    list("Unresolved", report.unresolved),
    list("Exceptions", report.exceptions),
    list("Undos", report.compensations),
    list("Left behind by the earlier task", leftBehind),
    report.conflicts.length > 0 && section("Conflicts", json(report.conflicts)),
    h("details", h("summary", "The whole report"), json(report)),
  ];
}

async function ledger(task, query, address) {
  const offset = Number(query.offset) || 0;
  const events = await lines(path`/ledger/tasks/${task.id}`, { offset, limit: EVENTS + 1 });
  const told = ({ words, details = [], event, payload }) =>
    h(
      "details",
      h("summary", prose(words)),
      details.map((line) => h("p.why", line)),
      text(JSON.stringify({ event, payload }, null, 2)),
    );
  const shown = events.slice(0, EVENTS);
  return [
    table(
      [
        ["No.", (event) => event.seq, "figure narrow"],
        ["Time", (event) => clock(event.at), "narrow"],
        ["Event", told, "prose"],
      ],
      shown,
      (event) => event.seq,
    ),
    offsetPager({ offset, shown: shown.length, size: EVENTS, hasMore: events.length > EVENTS }, (offset) =>
      address({ ...query, offset }),
    ),
  ];
}

const TABS = new Map([
  [undefined, ["Children", timeline]],
  ["data", ["Input and result", data]],
  ["report", ["Report", report]],
  ["ledger", ["Ledger", ledger]],
]);

export async function task(query, id) {
  const address = (values) => to(path`/tasks/${id}`, values);
  const task = await get(path`/tasks/${id}/outline`).catch((error) => error);
  if (task instanceof Error) {
    if (task.code !== "not_found") throw task;
    // If it has a ledger, it was erased.
    return [heading(["Task ", short(id)], { beside: badge("erased") }), await ledger({ id }, query, address)];
  }
  const { plan, settled, complete } = task.report;
  const [, tab] = TABS.get(query.tab) ?? TABS.get(undefined);
  const actions = [
    !task.endedAt && button("Cancel", () => cancel(task)),
    settled &&
      !complete &&
      !task.redrivenAs &&
      button("Redrive", () => redrive(task), task.needyCount ? "" : "primary"),
  ];
  const unshown = task.needyCount - task.needy.length;
  return [
    heading([plan.name, " ", short(id)], {
      above: h("a", { href: "#/tasks" }, "Tasks"),
      beside: badge(task.state === "completed" && !complete ? "partial" : task.state),
      actions,
    }),
    // What needs a person, and what is missing, are both listed below.
    (task.endedAt || !task.needyCount) &&
      h("p.status", prose(task.state === "completed" ? task.status.split(" Missing: ")[0] : task.status)),
    facts({
      Task: h("code", id),
      Caller: task.caller,
      Context: task.contextId !== id && contextLink(task.contextId, task.caller),
      Started: when(task.createdAt),
      Took: task.endedAt && took(task.createdAt, task.endedAt),
      Deadline: !task.endedAt && when(task.deadline),
      "Redrive of": task.redriveOf && taskLink({ id: task.redriveOf }),
      "Redriven as": task.redrivenAs && taskLink({ id: task.redrivenAs }),
    }),
    task.needy.length > 0 &&
      section(
        "Needs a person",
        h(
          "ul.cases",
          task.needy.map((child) => trouble(child)),
          unshown > 0 && h("li.more", `The list below has ${counted(unshown, "more child", "more children")}.`),
        ),
      ),
    task.graph.length > 0 &&
      graph(task.graph, {
        steps: task.steps,
        undone: Map.groupBy(
          task.report.compensations.filter((undo) => undo.outcome === "accepted"),
          (undo) => undo.step,
        ),
        current: query.step,
        address: (step) => address({ step: step !== query.step && step }),
      }),
    choices(
      "tabs",
      "Views of the task",
      [...TABS].map(([value, [words]]) => [value, words]),
      query.tab,
      (tab) => address({ tab }),
    ),
    h(".stack", { key: query.tab ?? "children" }, await tab(task, query, address)),
  ];
}
