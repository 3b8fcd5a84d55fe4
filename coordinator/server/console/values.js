// JSON values and message parts, shown exactly.

import { h } from "./dom.js";

// Past this, colour would cost more than it gives.
const MOST_COLOURED = 4000;

const quote = (value) => JSON.stringify(value);

/** Adds pairs of a class and a text. `wanted` holds what is left of the way to the marked value. */
function print(value, indent, wanted, tokens) {
  const isMarked = wanted?.length === 0;
  if (isMarked) tokens.push(["mark", ""]);
  const entries = value && typeof value === "object" && !JSON.isRawJSON?.(value) ? Object.entries(value) : [];
  if (entries.length === 0) {
    tokens.push([typeof value === "string" ? "string" : "literal", quote(value)]);
  } else {
    const isList = Array.isArray(value);
    entries.forEach(([key, inner], position) => {
      tokens.push(["", `${position ? "," : isList ? "[" : "{"}\n${indent}  `]);
      if (!isList) tokens.push(["key", `${quote(key)}: `]);
      print(inner, `${indent}  `, wanted?.[0] === key ? wanted.slice(1) : undefined, tokens);
    });
    tokens.push(["", `\n${indent}${isList ? "]" : "}"}`]);
  }
  if (isMarked) tokens.push(["mark", ""]);
  return tokens;
}

/** `pointer` is a JSON Pointer to the part that is to be marked. */
export function json(value, pointer) {
  const way = pointer
    ?.split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const tokens = print(value, "", way, []);
  const draw = (some) =>
    tokens.length > MOST_COLOURED
      ? some.map(([, text]) => text).join("")
      : some.map(([kind, text]) => (kind && text ? h("span", { class: kind }, text) : text));
  const isMark = ([kind]) => kind === "mark";
  const [from, until] = [tokens.findIndex(isMark), tokens.findLastIndex(isMark)];
  if (from < 0) return h("pre.value", { tabindex: 0 }, draw(tokens));
  const marked = h("mark", draw(tokens.slice(from, until)));
  return h("pre.value", { tabindex: 0 }, draw(tokens.slice(0, from)), marked, draw(tokens.slice(until)));
}

export const text = (words) => h("pre.value", { tabindex: 0 }, words);

/** A part with more than its content is shown whole, so that nothing that is sent goes unseen. */
export function parts(all) {
  return all.map(({ mediaType, ...part }) => {
    const [only, ...others] = Object.keys(part);
    const isPlain = others.length === 0 && [undefined, "text/plain", "application/json"].includes(mediaType);
    if (isPlain && only === "text") return text(part.text);
    return json(isPlain && only === "data" ? part.data : { ...part, ...(mediaType && { mediaType }) });
  });
}
