// A plan's steps as boxes and arrows, from left to right. A group is a box around its own.

import { h, svg } from "./dom.js";
import { number, say, tone } from "./words.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, PAD, CAPTION] = [216, 92, 44, 16, 14, 62];

/** An arrow that a longer way implies is left out. */
function arrows(nodes) {
  const [byName, known] = [new Map(nodes.map((node) => [node.name, node])), new Map()];
  const before = (name) => {
    if (!known.has(name))
      known.set(name, new Set(byName.get(name)?.after.flatMap(({ step }) => [step, ...before(step)])));
    return known.get(name);
  };
  const isDirect = (node, { step }) => byName.has(step) && !node.after.some((other) => before(other.step).has(step));
  return nodes.flatMap((node) =>
    node.after.filter((edge) => isDirect(node, edge)).map((edge) => ({ ...edge, to: node.name })),
  );
}

function layOut(nodes) {
  const [edges, boxes] = [arrows(nodes), new Map()];
  const place = (name) => {
    if (!boxes.has(name)) {
      const node = nodes.find((one) => one.name === name);
      const inner = node.steps.length ? layOut(node.steps) : null;
      const column = Math.max(
        0,
        ...edges.filter((edge) => edge.to === name).map((edge) => place(edge.step).column + 1),
      );
      const size = inner
        ? { width: inner.width + 2 * PAD, height: inner.height + CAPTION + PAD }
        : { width: WIDTH, height: HEIGHT };
      boxes.set(name, { node, inner, column, ...size });
    }
    return boxes.get(name);
  };
  const columns = [
    ...Map.groupBy(
      nodes.map((node) => place(node.name)),
      (box) => box.column,
    ),
  ].sort(([a], [b]) => a - b);
  const depth = (column) => column.reduce((sum, box) => sum + box.height + DOWN, -DOWN);
  const height = Math.max(0, ...columns.map(([, column]) => depth(column)));
  let left = 0;
  for (const [, column] of columns) {
    let top = (height - depth(column)) / 2;
    for (const box of column) top += Object.assign(box, { left, top }).height + DOWN;
    left += Math.max(...column.map((box) => box.width)) + ACROSS;
  }
  return { boxes, edges, width: Math.max(0, left - ACROSS), height };
}

function arrow(from, to, isDashed) {
  const [x0, y0, x1, y1] = [from.left + from.width, from.top + from.height / 2, to.left - 1, to.top + to.height / 2];
  const turn = x1 - ACROSS;
  return [
    svg("path", {
      class: isDashed ? "dashed" : "",
      d: `M${x0} ${y0}H${turn}C${turn + 22} ${y0} ${turn + 12} ${y1} ${x1 - 5} ${y1}`,
    }),
    svg("path", { class: "tip", d: `M${x1} ${y1}l-7 -4v8z` }),
  ];
}

/** One word for all the runs of a step. */
function stateOf(tally) {
  if (!tally) return "not_started";
  const waiting =
    tally.runs.working && ["awaiting_approval", "asking", "escalated"].find((state) => tally.children[state]);
  const state = waiting || ["working", "failed", "stopped", "completed", "skipped"].find((state) => tally.runs[state]);
  return state === "completed" && tally.filled < tally.slots ? "partial" : (state ?? "not_started");
}

/** A bar, with a share for each state. */
export function shares(counts, total = 0) {
  const all = Object.entries(counts).filter(([, count]) => count > 0);
  const rest = total - all.reduce((sum, [, count]) => sum + count, 0);
  const label = all.map(([state, count]) => `${number(count)} ${say(state)}`).join(", ");
  const share = ([state, count]) => h("i", { class: tone(state), style: { flexGrow: count } });
  return h(
    "span.shares",
    { role: "img", title: label, "aria-label": label || "None" },
    all.map(share),
    rest > 0 && h("i", { style: { flexGrow: rest } }),
  );
}

function draw({ boxes, edges, width, height }, prefix, view) {
  const pixels = (box) =>
    Object.fromEntries(["left", "top", "width", "height"].map((side) => [side, `${box[side] ?? 0}px`]));
  const each = [...boxes.values()].map((box) => {
    const { node, inner } = box;
    const [name, tally] = [prefix + node.name, view.steps?.[prefix + node.name]];
    const isUndone = view.undone?.get(name)?.length >= (tally?.filled || Infinity);
    const state = view.steps && (isUndone ? "undone" : stateOf(tally));
    const words =
      [node.words[0], node.needsApproval && "needs approval", node.undo && "has an undo", ...node.words.slice(1)]
        .filter(Boolean)
        .join(" · ") || node.kind;
    const face = h(
      view.address ? "a.face" : ".face",
      {
        href: view.address?.(name),
        "aria-current": view.current === name && "true",
        title: [words, tally?.detail].filter(Boolean).join("\n"),
      },
      h("span.line", h("strong", node.name), state && h("span.badge", { class: tone(state) }, say(state))),
      h("span.words", words),
      !inner &&
        tally?.slots > 0 &&
        h(
          "span.line",
          shares(
            isUndone ? { undone: tally.filled } : node.kind === "call" ? tally.children : { accepted: tally.filled },
            tally.slots,
          ),
          h("small", `${number(tally.filled)} of ${number(tally.slots)}`),
        ),
    );
    const within =
      inner && h(".within", { style: { left: `${PAD}px`, top: `${CAPTION}px` } }, draw(inner, `${name}.`, view));
    return h(
      ".step",
      { key: name, class: `${inner ? "group" : ""} ${state ? tone(state) : ""}`, style: pixels(box) },
      face,
      within,
    );
  });
  const lines = edges.map((edge) => arrow(boxes.get(edge.step), boxes.get(edge.to), edge.inCondition));
  return h(
    ".canvas",
    { style: pixels({ width, height }) },
    svg("svg", { width, height, "aria-hidden": "true" }, lines),
    each,
  );
}

/** For a task, `view` has the tallies of its `steps`, their `undone` work, the `address` of a step's children, and the `current` step. */
export const graph = (nodes, view = {}) =>
  h(".graph", { role: "group", "aria-label": "Steps", tabindex: 0 }, draw(layOut(nodes), "", view));
