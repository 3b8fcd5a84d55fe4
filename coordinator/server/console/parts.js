// The pieces that pages are made of.

import { h, path, to } from "./dom.js";
import { badge, number, short } from "./words.js";

export function heading(title, { above, beside, actions } = {}) {
  return h(
    ".heading",
    above && h("nav.crumbs", { "aria-label": "Above this page" }, above),
    h(".line", h("h1", title), beside, h(".actions", actions)),
  );
}

export const section = (title, ...content) => h("section", { key: title }, h("h2", title), content);

export const nothing = (...words) => h("p.nothing", words);

export const button = (label, onclick, kind = "") =>
  h("button", { type: "button", class: kind, key: label, onclick }, label);

export const taskLink = ({ id, plan }) => h("a", { href: to(path`/tasks/${id}`) }, plan && `${plan} `, short(id));

export const agentLink = (name) => h("a", { href: to(path`/agents/${name}`) }, name);

export const planLink = (name) => h("a", { href: to(path`/plans/${name}`) }, name);

export const childPath = (child) => path`/tasks/${child.id.split(".")[0]}/children/${child.number}`;

export const taskState = (task) => h("span.badges", badge(task.state), task.needs.map(badge));

/** Each column is a title, what to show of a row, and perhaps a class. */
export function table(columns, rows, keyOf) {
  const head = h(
    "tr",
    columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)),
  );
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map(([, show, kind]) => h("td", { class: kind }, show(row))),
    );
  return h(".scroll", h("table", h("thead", head), h("tbody", rows.map(line))));
}

/** Those with no value are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) =>
      value ? h("div", { key: name }, h("dt", name), h("dd", value)) : null,
    ),
  );
}

/** Links, of which one is current. */
export function choices(kind, label, options, current, address) {
  const link = ([value, words]) =>
    h("a", { key: value, href: address(value), "aria-current": value === current && "true" }, words);
  return h("nav", { class: kind, "aria-label": label }, options.map(link));
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

export function select(name, options, current = "") {
  const option = ([value, words]) => h("option", { value, selected: value === current }, words);
  return h(
    "select",
    { name, key: current, onchange: (event) => event.target.form.requestSubmit() },
    options.map(option),
  );
}

export const input = (name, value = "", more = {}) =>
  h("input", { name, value, key: value, autocomplete: "off", spellcheck: "false", ...more });

/** A form whose values go into the address. */
export function filters(address, ...controls) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address(
      Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, value.trim()])),
    );
  };
  return h("form.filters", { role: "search", onsubmit }, controls, h("button", "Search"));
}

/** `back` and `next` are addresses, where there is such a page. */
export function pager(words, { back, next, backWords = "Previous" }) {
  const link = (label, href) => href && h("a.button", { key: label, href }, label);
  return h("nav.pager", { "aria-label": "Pages" }, h("span", words), link(backWords, back), link("Next", next));
}

/** For a list that is cut by position. `total` may be unknown. */
export function offsetPager({ offset, shown, size, total, hasMore = offset + shown < total }, address) {
  if (!offset && !hasMore) return null;
  const words = shown ? `${number(offset + 1)} to ${number(offset + shown)}${total ? ` of ${number(total)}` : ""}` : "";
  return pager(words, {
    back: offset > 0 && address(Math.max(0, offset - size) || undefined),
    next: hasMore && address(offset + size),
  });
}

/** For a list that is cut by a cursor. */
export function cursorPager(words, base, query, next) {
  return pager(words, {
    backWords: "First",
    back: query.after && to(base, { ...query, after: null }),
    next: next && to(base, { ...query, after: next }),
  });
}
