// The list of tasks.

import { get, lines } from "./api.js";
import { h, path, to } from "./dom.js";
import { shares } from "./graph.js";
import { NEEDS } from "./overview.js";
import {
  choices,
  cursorPager,
  field,
  filters,
  heading,
  input,
  nothing,
  select,
  table,
  taskLink,
  taskState,
} from "./parts.js";
import { counted, number, say, sentence, when } from "./words.js";

const STATES = ["working", "input_required", "auth_required", "completed", "failed", "canceled"];
const AGES = { 1: "In the last hour", 24: "In the last day", 168: "In the last week" };

/** The ids of children and approvals begin with their task's. */
async function ownerOf(text) {
  const [, id, approval, child] = /^([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})(?:\.(a\d+)|\.(\d+))?$/i.exec(text) ?? [];
  if (approval) return path`/approvals/${text}`;
  if (child) return path`/tasks/${id}/children/${child}`;
  // An erased task still has its ledger.
  const isNoTask = (error) => error.code === "not_found";
  return (
    id && !(await lines(path`/ledger/tasks/${id}`, { limit: 1 }).then(() => false, isNoTask)) && path`/tasks/${id}`
  );
}

/** Each kind of name has an index, so a search is as quick in a full ledger as in an empty one. */
async function search(text, wanted, filter) {
  const kinds = ["plan", "caller", "context"].filter((kind) => (filter[kind] ?? text) === text);
  const pages = await Promise.all(kinds.map((kind) => get("/tasks", { ...filter, [kind]: text })));
  const found = pages.map((page, at) => ({ ...page, kind: kinds[at] })).filter((page) => page.total > 0);
  const page = found.find(({ kind }) => kind === wanted) ?? found[0] ?? { tasks: [], total: 0 };
  return { ...page, found };
}

export const contextLink = (id, caller, words = id) => h("a", { href: to("/contexts/turns", { id, caller }) }, words);

export async function tasks(query) {
  const { find, as, hours, ...filter } = query;
  const owner = find && (await ownerOf(find));
  if (owner) return location.replace(to(owner));
  if (AGES[hours]) filter.since = new Date(Date.now() - hours * 3_600_000).toISOString();
  const [page, plans] = await Promise.all([find ? search(find, as, filter) : get("/tasks", filter), get("/plans")]);
  const planNames = [...new Set([...plans.map((plan) => plan.name), query.plan].filter(Boolean))];
  const columns = [
    ["Task", taskLink],
    ["State", taskState],
    [
      "Calls accepted",
      (task) =>
        task.calls > 0 &&
        h(
          "span.line",
          shares({ accepted: task.accepted, not_accepted: task.calls - task.accepted }),
          h("small", `${number(task.accepted)} of ${number(task.calls)}`),
        ),
      "outcomes",
    ],
    ["Caller", (task) => h("a", { href: to("/tasks", { find: task.caller, as: "caller" }) }, task.caller)],
    ["Context", (task) => task.contextId !== task.id && contextLink(task.contextId, task.caller), "clipped"],
    ["Updated", (task) => when(task.updatedAt), "figure"],
  ];
  return [
    heading("Tasks"),
    filters(
      (values) => to("/tasks", values),
      field(
        "Find",
        input("find", find, {
          type: "search",
          class: "wide",
          placeholder: "Whole id of a task, child or context; plan; caller",
        }),
      ),
      field(
        "State",
        select("state", [["", "Any"], ...STATES.map((state) => [state, sentence(say(state))])], query.state),
      ),
      field("Needs", select("needs", [["", "Any"], ...Object.entries(NEEDS)], query.needs)),
      field("Plan", select("plan", [["", "Any"], ...planNames.map((name) => [name, name])], query.plan)),
      field("Updated", select("hours", [["", "Any time"], ...Object.entries(AGES)], hours)),
      field(
        "Order",
        select(
          "oldest",
          [
            ["", "Newest first"],
            ["true", "Oldest first"],
          ],
          query.oldest,
        ),
      ),
    ),
    page.found?.length > 0 &&
      choices(
        "chips",
        "What it names",
        page.found.map(({ kind, total }) => [kind, `As a ${kind}: ${counted(total, "task")}`]),
        page.kind,
        (as) => to("/tasks", { ...query, as, after: null }),
      ),
    page.tasks.length
      ? table(columns, page.tasks, (task) => task.id)
      : nothing(Object.keys(query).length ? "No task matches." : "There are no tasks yet."),
    page.total > 0 && cursorPager(counted(page.total, "task"), "/tasks", query, page.next),
  ];
}
