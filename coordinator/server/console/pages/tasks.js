// The page that lists tasks, with its filters and its search.

import { get, getJsonLines } from "../api.js";
import {
  contextLink,
  cursorPager,
  emptyState,
  field,
  filterForm,
  filterInput,
  filterSelect,
  heading,
  linkGroup,
  table,
  taskBadges,
  taskLink,
} from "../ui/components.js";
import { h, pageUrl, path } from "../ui/dom.js";
import { capitalize, formatNumber, humanize, pluralize, relativeTime } from "../ui/format.js";
import { stackedBar } from "../ui/graph.js";
import { NEED_LABELS } from "./overview.js";

const STATES = ["working", "input_required", "auth_required", "completed", "partial", "failed", "canceled"];
const AGE_LABELS_BY_HOURS = { 1: "In the last hour", 24: "In the last day", 168: "In the last week" };
const MS_PER_HOUR = 3_600_000;
// What the text of a search may be the name of.
const SEARCH_FIELDS = ["plan", "caller", "context"];
// A task's id is a UUID. An approval's id adds `.a` and a number, and a child's adds `.` and one.
const ID_PATTERN = /^(?<taskId>[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})(?:\.(?<approval>a\d+)|\.(?<child>\d+))?$/i;
// The end of a task's id, as `shortId` shows it.
const SHORT_ID_PATTERN = /^[\da-f]{8}$/i;

const COLUMNS = [
  { title: "Task", cell: taskLink },
  { title: "State", cell: taskBadges },
  { title: "Calls accepted", cell: acceptedCallsCell, className: "outcomes" },
  { title: "Caller", cell: callerCell },
  { title: "Context", cell: contextCell, className: "clipped" },
  { title: "Updated", cell: (task) => relativeTime(task.updatedAt), className: "numeric" },
];

function acceptedCallsCell({ calls, accepted }) {
  if (!calls) return null;
  const bar = stackedBar({ accepted, not_accepted: calls - accepted });
  return h("span.row", bar, h("small", `${formatNumber(accepted)} of ${formatNumber(calls)}`));
}

function callerCell({ caller }) {
  return h("a", { href: pageUrl("/tasks", { find: caller, as: "caller" }) }, caller);
}

/** It is empty for a task whose context is just its own id. */
function contextCell(task) {
  return task.contextId !== task.id && contextLink(task.contextId, task.caller);
}

/** Asks the ledger, which also knows erased tasks. Any error but "not found" counts as a yes. */
async function mayBeTask(id) {
  try {
    await getJsonLines(path`/ledger/tasks/${id}`, { limit: 1 });
    return true;
  } catch (error) {
    return error.code !== "not_found";
  }
}

/** If `text` is the short id of exactly one task, returns the path of its page. */
async function pagePathForShortId(text) {
  if (!SHORT_ID_PATTERN.test(text)) return null;
  try {
    const { id } = await get(path`/task-ids/${text}`);
    return path`/tasks/${id}`;
  } catch (error) {
    if (error.code === "not_found") return null;
    throw error;
  }
}

/** If `text` is the id of a task, a child or an approval, returns the path of its page. */
async function pagePathForId(text) {
  const match = ID_PATTERN.exec(text);
  if (!match) return pagePathForShortId(text);
  const { taskId, approval, child } = match.groups;
  if (approval) return path`/approvals/${text}`;
  if (child) return path`/tasks/${taskId}/children/${child}`;
  // A UUID that is no task's may still be a context's.
  return (await mayBeTask(taskId)) ? path`/tasks/${taskId}` : null;
}

/**
 * Looks for `text` in each of `SEARCH_FIELDS`. Each has an index, so a search is as quick in a full
 * ledger as in an empty one.
 *
 * Returns the page of tasks for `preferredField`, or else for the first field that has any. Its
 * `searchField` says which that was, and `matches` has a page for every field that has tasks.
 */
async function search(text, preferredField, filter) {
  // A field that is already filtered to another value cannot match.
  const searchFields = SEARCH_FIELDS.filter((name) => filter[name] === undefined || filter[name] === text);
  const searchIn = async (searchField) => {
    const page = await get("/tasks", { ...filter, [searchField]: text });
    return { ...page, searchField };
  };
  const pages = await Promise.all(searchFields.map(searchIn));
  const matches = pages.filter((page) => page.total > 0);
  const chosen = matches.find((page) => page.searchField === preferredField) ?? matches[0] ?? { tasks: [], total: 0 };
  return { ...chosen, matches };
}

/** The chips that switch between the fields in which a search has found tasks. */
function searchFieldChips(page, query) {
  const options = page.matches.map(({ searchField, total }) => ({
    value: searchField,
    label: `As a ${searchField}: ${pluralize(total, "task")}`,
  }));
  return linkGroup({
    className: "chips",
    ariaLabel: "What it names",
    options,
    current: page.searchField,
    hrefFor: (searchField) => pageUrl("/tasks", { ...query, as: searchField, after: null }),
  });
}

const toOptions = (labelsByValue) => Object.entries(labelsByValue).map(([value, label]) => ({ value, label }));

function taskFilters(query, plans) {
  // The plan in the URL is offered even if it is no longer stored.
  const planNames = new Set([...plans.map((plan) => plan.name), query.plan].filter(Boolean));
  const planOptions = [...planNames].map((name) => ({ value: name, label: name }));
  const stateOptions = STATES.map((state) => ({ value: state, label: capitalize(humanize(state)) }));
  // The first option of each list has an empty value, which sets no filter.
  const dropDown = (name, unsetLabel, options) =>
    filterSelect(name, [{ value: "", label: unsetLabel }, ...options], query[name]);
  const searchBox = filterInput("find", query.find, {
    type: "search",
    class: "wide",
    placeholder: "Id of a task, child or context; plan; caller",
  });
  return filterForm(
    (values) => pageUrl("/tasks", values),
    field("Find", searchBox),
    field("State", dropDown("state", "Any", stateOptions)),
    field("Needs", dropDown("needs", "Any", toOptions(NEED_LABELS))),
    field("Plan", dropDown("plan", "Any", planOptions)),
    field("Updated", dropDown("hours", "Any time", toOptions(AGE_LABELS_BY_HOURS))),
    field("Order", dropDown("oldest", "Newest first", [{ value: "true", label: "Oldest first" }])),
  );
}

export async function tasksPage(query) {
  // These three are the console's own. The rest of the query goes to the API as it is.
  const { find: searchText, as: preferredField, hours, ...filter } = query;
  const directPath = searchText && (await pagePathForId(searchText));
  if (directPath) {
    location.replace(pageUrl(directPath));
    return undefined;
  }
  if (AGE_LABELS_BY_HOURS[hours]) filter.since = new Date(Date.now() - hours * MS_PER_HOUR).toISOString();

  const fetchingPage = searchText ? search(searchText, preferredField, filter) : get("/tasks", filter);
  const [page, plans] = await Promise.all([fetchingPage, get("/plans")]);
  const isFiltered = Object.keys(query).length > 0;
  const total = `${page.totalIsCapped ? "Over " : ""}${pluralize(page.total, "task")}`;
  return [
    heading("Tasks"),
    taskFilters(query, plans),
    page.matches?.length > 0 && searchFieldChips(page, query),
    page.tasks.length
      ? table(COLUMNS, page.tasks, (task) => task.id)
      : emptyState(isFiltered ? "No task matches." : "There are no tasks yet."),
    page.total > 0 && cursorPager(total, "/tasks", query, page.next),
  ];
}
