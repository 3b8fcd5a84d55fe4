// Making and updating elements. A string only ever becomes a text node.

// These could hide text, or turn it around.
const UNSEEN = /[^\P{Cc}\n\r\t]|[\p{Cf}\p{Zl}\p{Zp}\p{DI}]/u;

function spell(character) {
  return character
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");
}

// One joiner or selector after a letter of another script, or after an emoji, is part of how that is written.
const SHAPING = /(?<=[^\p{ASCII}\p{C}\p{DI}])(?:[\ufe0e\ufe0f]\u200d?|[\u200c\u200d])/u;
const EITHER = new RegExp(`(${SHAPING.source})|${UNSEEN.source}`, "gu");

const visible = (text) => text.replace(EITHER, (found, shaping) => shaping ?? spell(found));

const isGiven = (value) => value !== undefined && value !== null && value !== false;

function fill(element, rest) {
  const [first] = rest;
  const attributes = first?.constructor === Object ? rest.shift() : {};
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes).filter(([, value]) => isGiven(value))) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "key") element.key = value;
    else if (name === "class") element.classList.add(...value.split(" ").filter(Boolean));
    else element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of rest.flat(Infinity).filter(isGiven)) {
    element.append(child instanceof Node ? child : visible(String(child)));
  }
  return element;
}

/** `h("a.quiet", {href}, "text")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  return fill(element, rest);
}

export function svg(tag, ...rest) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), rest);
}

/** Gives `old` the children of `fresh`. What both have stays, and with it focus, scrolling and typed text. */
export function patch(old, fresh) {
  const kind = (node) => `${node.nodeName} ${node.key ?? ""}`;
  const spare = Map.groupBy(old.childNodes, kind);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(kind(node))?.shift(), node]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  pairs.forEach(([kept, node], position) => {
    if (kept) update(kept, node);
    if (old.childNodes[position] !== (kept ?? node)) old.insertBefore(kept ?? node, old.childNodes[position] ?? null);
  });
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // `open` is the reader's to set, and the security policy lets `style` be set only through its object.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of Object.keys({ ...old.handlers, ...fresh.handlers })) old[name] = fresh.handlers[name] ?? null;
  old.handlers = fresh.handlers;
  patch(old, fresh);
}

/** Gives a path the values of a query, less the empty ones. */
export function withQuery(path, values = {}) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => isGiven(value) && value !== ""));
  return query.size ? `${path}?${query}` : path;
}

export const to = (path, values) => `#${withQuery(path, values)}`;

/** A tag for templates, which keeps each value within one segment of the path. */
export const path = (texts, ...values) => String.raw(texts, ...values.map(encodeURIComponent));
