// A task's children, each with its attempts along the task's time.

import { get } from "./api.js";
import { h, path, to } from "./dom.js";
import { agentLink, childPath, choices, filters, input, nothing, offsetPager, table } from "./parts.js";
import { badge, duration, number, say, stateOf, tone, took } from "./words.js";

const SIZE = 50;

function lane(child, start, span) {
  const share = (time) => (100 * ((time ? Date.parse(time) : start + span) - start)) / span;
  const bar = (kind, from, until, title) =>
    h("i", {
      class: kind,
      title,
      style: { left: `${Math.min(99.5, share(from))}%`, width: `${Math.max(0, share(until) - share(from))}%` },
    });
  const told = child.attempts.map(
    ({ outcome, startedAt, endedAt }, at) =>
      `Attempt ${at + 1}: ${say(outcome ?? child.activity ?? "ended")}, ${took(startedAt, endedAt)}`,
  );
  return h(
    "span.lane",
    { role: "img", "aria-label": told.join(". ") || "Not sent" },
    bar("waiting", child.startedAt, child.endedAt),
    child.attempts.map((attempt, at) =>
      bar(tone(attempt.outcome ?? child.activity), attempt.startedAt, attempt.endedAt ?? child.endedAt, told[at]),
    ),
  );
}

function name(child) {
  const item = child.item === null ? null : JSON.stringify(child.item);
  return [h("a.strong", { href: to(childPath(child)) }, child.label), item && h("code.aside", { title: item }, item)];
}

export async function timeline(task, query, address) {
  const offset = Number(query.offset) || 0;
  const { step, state, find } = query;
  const page = await get(path`/tasks/${task.id}/children`, { step, state, find, offset, limit: SIZE });
  const start = Date.parse(task.createdAt);
  const ends = page.children.map((child) => (child.endedAt ? Date.parse(child.endedAt) : Date.now()));
  const span = Math.max(1, Math.max(task.endedAt ? start : Date.now(), ...ends) - start);
  const columns = [
    ["Child", name, "child"],
    ["Agent", (child) => agentLink(child.agent)],
    [
      "State",
      (child) => [badge(stateOf(child)), child.why && h("span.aside", { title: child.why }, child.why)],
      "state",
    ],
    [h("span.axis", h("span", "0"), h("span", duration(span))), (child) => lane(child, start, span), "time"],
    ["Tries", (child) => child.attempts.length, "figure"],
    ["Took", (child) => took(child.startedAt, child.endedAt), "figure"],
  ];
  const all = Object.values(page.states).reduce((sum, count) => sum + count, 0);
  const chip = ([word, count]) => [word, [h("i.dot", { class: tone(word) }), `${number(count)} ${say(word)}`]];
  const refined = (change) => address({ ...query, offset: null, ...change });
  return [
    h(
      ".toolbar",
      choices(
        "chips",
        "States",
        [[undefined, `All ${number(all)}`], ...Object.entries(page.states).map(chip)],
        state,
        (state) => refined({ state }),
      ),
      step && h("a.button", { href: refined({ step: null }), title: "Show every step" }, `Step ${step} ×`),
      filters(
        refined,
        input("find", find, { type: "search", placeholder: "Place, item or agent", "aria-label": "Find a child" }),
      ),
    ),
    page.children.length ? table(columns, page.children, (child) => child.id) : nothing("No child is here."),
    offsetPager({ offset, shown: page.children.length, size: SIZE, total: page.total }, (offset) =>
      refined({ offset }),
    ),
  ];
}
