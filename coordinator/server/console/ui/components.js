// The components that pages share: headings, links, tables, forms and pagers.

import { h, pageUrl, path } from "./dom.js";
import { badge, formatNumber, shortId } from "./format.js";

/** A page's title, with optional breadcrumbs above it, and a status and actions beside it. */
export function heading(title, { breadcrumbs, status, actions } = {}) {
  return h(
    ".heading",
    breadcrumbs && h("nav.breadcrumbs", { "aria-label": "Above this page" }, breadcrumbs),
    h(".row", h("h1", title), status, h(".actions", actions)),
  );
}

export const section = (title, ...content) => h("section", { key: title }, h("h2", title), content);

/** What stands in for a list or a value that is not there. */
export const emptyState = (...content) => h("p.empty", content);

export const button = (label, onclick, className = "") =>
  h("button", { type: "button", class: className, key: label, onclick }, label);

/** Shows the plan's name before the id, if `plan` is given. */
export const taskLink = ({ id, plan }) =>
  h("a", { href: pageUrl(path`/tasks/${id}`) }, plan && `${plan} `, shortId(id));

export const agentLink = (name) => h("a", { href: pageUrl(path`/agents/${name}`) }, name);

export const planLink = (name) => h("a", { href: pageUrl(path`/plans/${name}`) }, name);

export const contextLink = (id, caller) => h("a", { href: pageUrl("/contexts/turns", { id, caller }) }, id);

/** A child's id is its task's id, a dot, and its number. */
export const taskIdOf = (child) => child.id.split(".")[0];

export function childLink(child) {
  const href = pageUrl(path`/tasks/${taskIdOf(child)}/children/${child.number}`);
  return h("a.strong", { href }, child.label);
}

/** The task's state, and a badge for each thing that it needs from a person. */
export const taskBadges = (task) =>
  h("span.badges", badge(task.partial ? "partial" : task.state), task.paused && badge("paused"), task.needs.map(badge));

/**
 * Each column is `{ title, cell, className }`, where `cell` gives the content for a row, and the
 * class is optional. `keyOf` identifies a row from one refresh to the next.
 */
export function table(columns, rows, keyOf) {
  const headerCells = columns.map(({ title, className }) => h("th", { scope: "col", class: className }, title));
  const bodyRows = rows.map((row) => {
    const cells = columns.map(({ cell, className }) => h("td", { class: className }, cell(row)));
    return h("tr", { key: keyOf(row) }, cells);
  });
  return h(".scroll", h("table", h("thead", h("tr", headerCells)), h("tbody", bodyRows)));
}

/** Shows an object's keys as labels, each with its value. A falsy value leaves its entry out. */
export function propertyList(properties) {
  const entries = Object.entries(properties)
    .filter(([, value]) => value)
    .map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value)));
  return h("dl.properties", entries);
}

/**
 * A row of links, such as tabs. Each of `options` is `{ value, label }`. The one whose value is
 * `current` is marked, and `hrefFor` gives the link for a value.
 */
export function linkGroup({ className, ariaLabel, options, current, hrefFor }) {
  const links = options.map(({ value, label }) =>
    h("a", { key: value, href: hrefFor(value), "aria-current": value === current && "true" }, label),
  );
  return h("nav", { class: className, "aria-label": ariaLabel }, links);
}

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));

// The two controls of a filter form have their value as their key. So a refresh keeps what the user
// is typing, but the control is replaced when the value in the URL changes.

/** A drop-down that submits its form when it changes. Each of `options` is `{ value, label }`. */
export function filterSelect(name, options, current = "") {
  const onchange = (event) => event.target.form.requestSubmit();
  const items = options.map(({ value, label }) => h("option", { value, selected: value === current }, label));
  return h("select", { name, key: current, onchange }, items);
}

export const filterInput = (name, value = "", attributes = {}) =>
  h("input", { name, value, key: value, autocomplete: "off", spellcheck: "false", ...attributes });

/** A form that goes to the URL that `hrefFor` makes from its values. */
export function filterForm(hrefFor, ...controls) {
  const onsubmit = (event) => {
    event.preventDefault();
    const entries = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    location.hash = hrefFor(Object.fromEntries(entries));
  };
  return h("form.filters", { role: "search", onsubmit }, controls, h("button", "Search"));
}

/** A link is left out if its URL is not given. */
function pager({ summary, backLabel, backHref, nextHref }) {
  const link = (label, href) => href && h("a.button", { key: label, href }, label);
  const links = [link(backLabel, backHref), link("Next", nextHref)];
  return h("nav.pager", { "aria-label": "Pages" }, h("span", summary), links);
}

/**
 * The pager for a list that is paged by offset. `shown` is the number of rows on this page. Give
 * `total` if it is known, and `hasMore` if not. `hrefFor` gives the link for an offset.
 */
export function offsetPager({ offset, shown, pageSize, total, hasMore = offset + shown < total, hrefFor }) {
  if (!offset && !hasMore) return null;
  const range = `${formatNumber(offset + 1)} to ${formatNumber(offset + shown)}`;
  const ofTotal = total ? ` of ${formatNumber(total)}` : "";
  // The first page's URL has no offset.
  const previousOffset = offset > pageSize ? offset - pageSize : undefined;
  return pager({
    summary: shown ? range + ofTotal : "",
    backLabel: "Previous",
    backHref: offset > 0 && hrefFor(previousOffset),
    nextHref: hasMore && hrefFor(offset + pageSize),
  });
}

/** The pager for a list that is paged by the cursor `query.after`. It cannot go back one page. */
export function cursorPager(summary, pagePath, query, nextCursor) {
  return pager({
    summary,
    backLabel: "First",
    backHref: query.after && pageUrl(pagePath, { ...query, after: null }),
    nextHref: nextCursor && pageUrl(pagePath, { ...query, after: nextCursor }),
  });
}
