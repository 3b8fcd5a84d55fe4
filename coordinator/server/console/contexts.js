// Contexts: the tasks of one caller that share an id.

import { confirm, withWarnings } from "./actions.js";
import { get, post } from "./api.js";
import { h, to } from "./dom.js";
import {
  button,
  cursorPager,
  facts,
  field,
  filters,
  heading,
  input,
  nothing,
  table,
  taskLink,
  taskState,
} from "./parts.js";
import { contextLink } from "./tasks.js";
import { json, parts, text } from "./values.js";
import { counted, number, when } from "./words.js";

export async function contexts(query) {
  const page = await get("/contexts", query);
  const columns = [
    ["Context", (context) => contextLink(context.id, context.caller), "clipped"],
    ["Caller", (context) => context.caller],
    ["Tasks", (context) => number(context.tasks), "figure"],
    ["Latest task", (context) => taskLink(context.latest)],
    ["Its state", (context) => taskState(context.latest)],
    ["Updated", (context) => when(context.latest.updatedAt), "figure"],
  ];
  return [
    heading("Contexts"),
    filters((values) => to("/contexts", values), field("Caller", input("caller", query.caller, { type: "search" }))),
    page.contexts.length
      ? table(columns, page.contexts, (context) => `${context.caller} ${context.id}`)
      : nothing("No context is here."),
    cursorPager("", "/contexts", query, page.next),
  ];
}

function erase({ id, caller, tasks, unresolved }) {
  confirm({
    title: "Erase this context?",
    body: [
      unresolved > 0 &&
        h("p.caution", `The unresolved work of ${counted(unresolved, "task")} could then no longer be resolved.`),
      h(
        "p",
        `The inputs, answers and results of its ${counted(tasks, "task")} are erased for good. The ledger keeps that they ran, and still verifies.`,
      ),
    ],
    verb: "Erase for good",
    isGrave: true,
    act: async () => {
      const done = await post("/contexts/erase", { id, caller });
      location.hash = to("/contexts");
      return withWarnings(`${counted(done.erased.length, "task is", "tasks are")} erased.`, done);
    },
  });
}

function turn({ task, asked, replies, status, result, text: words }) {
  return h(
    "article.card",
    { key: task.id },
    h(".line", h("h2", taskLink(task)), taskState(task), h(".actions.quiet", when(task.updatedAt))),
    h(
      ".pair",
      h(
        "div",
        h("h3", "Asked"),
        parts(asked),
        replies.map((reply) => [h("h3", "Replied"), parts(reply)]),
      ),
      h("div", h("h3", "Answered"), words && text(words), result !== null && json(result), h("p.why", status)),
    ),
  );
}

export async function context(query) {
  const context = await get("/contexts/turns", query);
  return [
    heading(context.id, {
      above: h("a", { href: "#/contexts" }, "Contexts"),
      actions: button("Erase", () => erase(context)),
    }),
    facts({ Caller: context.caller, Tasks: number(context.tasks) }),
    context.turns.map(turn),
    cursorPager("The latest comes first.", "/contexts/turns", query, context.next),
  ];
}
