// Draws a plan's steps as boxes and arrows, from left to right.
//
// Each node from the API is a step, whose `after` lists the steps that it waits for. A step goes in
// the column after the last of those. A group is a larger box, with its own steps laid out inside.

import { h, svg } from "./dom.js";
import { badge, formatNumber, formatStateCount, toneOf } from "./format.js";

// All in pixels.
const STEP_WIDTH = 216;
const STEP_HEIGHT = 92;
const COLUMN_GAP = 44;
const ROW_GAP = 16;
const GROUP_PADDING = 14;
const GROUP_HEADER_HEIGHT = 62;

// A step is shown in the first of these states that any of its runs is in.
const RUN_STATES_BY_PRIORITY = ["working", "failed", "stopped", "completed", "skipped"];
// But a working step whose child waits for a person is shown in that child's state.
const WAITING_CHILD_STATES = ["awaiting_approval", "asking", "escalated"];

/** The dependencies among `nodes`, less those that a longer chain of dependencies implies. */
function directEdges(nodes) {
  const nodesByName = new Map(nodes.map((node) => [node.name, node]));
  const ancestorsByName = new Map();
  const ancestorsOf = (name) => {
    if (!ancestorsByName.has(name)) {
      const dependencies = nodesByName.get(name)?.after ?? [];
      const ancestors = dependencies.flatMap(({ step }) => [step, ...ancestorsOf(step)]);
      ancestorsByName.set(name, new Set(ancestors));
    }
    return ancestorsByName.get(name);
  };

  const edges = [];
  for (const node of nodes) {
    for (const { step, inCondition } of node.after) {
      // A step in a group may depend on one outside it, and that has no arrow.
      if (!nodesByName.has(step)) continue;
      const isImplied = node.after.some((other) => ancestorsOf(other.step).has(step));
      if (!isImplied) edges.push({ from: step, to: node.name, inCondition });
    }
  }
  return edges;
}

/** Returns a box for each node, by name. It has a size and a column, but no position yet. */
function makeBoxes(nodes, edges) {
  const boxes = new Map();
  const ensureBox = (name) => {
    if (boxes.has(name)) return boxes.get(name);
    const node = nodes.find((candidate) => candidate.name === name);
    const predecessors = edges.filter((edge) => edge.to === name).map((edge) => ensureBox(edge.from));
    const column = Math.max(0, ...predecessors.map((predecessor) => predecessor.column + 1));
    const innerLayout = node.steps.length ? layOut(node.steps) : null;
    const width = innerLayout ? innerLayout.width + 2 * GROUP_PADDING : STEP_WIDTH;
    const height = innerLayout ? innerLayout.height + GROUP_HEADER_HEIGHT + GROUP_PADDING : STEP_HEIGHT;
    const box = { node, innerLayout, column, width, height };
    boxes.set(name, box);
    return box;
  };
  for (const node of nodes) ensureBox(node.name);
  return boxes;
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

const columnHeight = (boxes) => sum(boxes.map((box) => box.height)) + (boxes.length - 1) * ROW_GAP;

/** Gives each node a box with a position. Each column is centred vertically. */
function layOut(nodes) {
  const edges = directEdges(nodes);
  const boxes = makeBoxes(nodes, edges);

  // No column is empty, because a box's column is the one after a predecessor's.
  const columns = [];
  for (const node of nodes) {
    const box = boxes.get(node.name);
    columns[box.column] ??= [];
    columns[box.column].push(box);
  }

  const height = Math.max(0, ...columns.map(columnHeight));
  let left = 0;
  for (const column of columns) {
    let top = (height - columnHeight(column)) / 2;
    for (const box of column) {
      box.left = left;
      box.top = top;
      top += box.height + ROW_GAP;
    }
    left += Math.max(...column.map((box) => box.width)) + COLUMN_GAP;
  }
  return { boxes, edges, width: Math.max(0, left - COLUMN_GAP), height };
}

/**
 * An arrow runs level from its first box, and curves in the last gap before its second. It is
 * dashed if the dependency is in a condition.
 */
function drawArrow(edge, boxes) {
  const from = boxes.get(edge.from);
  const to = boxes.get(edge.to);
  const start = { x: from.left + from.width, y: from.top + from.height / 2 };
  const tip = { x: to.left - 1, y: to.top + to.height / 2 };
  const bendX = tip.x - COLUMN_GAP;
  const level = `M${start.x} ${start.y}H${bendX}`;
  const curve = `C${bendX + 22} ${start.y} ${bendX + 12} ${tip.y} ${tip.x - 5} ${tip.y}`;
  return [
    svg("path", { class: edge.inCondition ? "dashed" : "", d: level + curve }),
    svg("path", { class: "arrowhead", d: `M${tip.x} ${tip.y}l-7 -4v8z` }),
  ];
}

/** One state for all the runs of a step. A tally counts its runs, children and slots. */
function stepState(tally) {
  if (!tally) return "not_started";
  const waitingState = tally.runs.working && WAITING_CHILD_STATES.find((state) => tally.children[state]);
  if (waitingState) return waitingState;
  const runState = RUN_STATES_BY_PRIORITY.find((state) => tally.runs[state]) ?? "not_started";
  return runState === "completed" && tally.filled < tally.slots ? "partial" : runState;
}

/** A bar with a segment for each state's count. What is left of `total` is a blank segment. */
export function stackedBar(countsByState, total = 0) {
  const entries = Object.entries(countsByState).filter(([, count]) => count > 0);
  const remainder = total - sum(entries.map(([, count]) => count));
  const label = entries.map(([state, count]) => formatStateCount(state, count)).join(", ");
  return h(
    "span.stacked-bar",
    { role: "img", title: label, "aria-label": label || "None" },
    entries.map(([state, count]) => h("i", { class: toneOf(state), style: { flexGrow: count } })),
    remainder > 0 && h("i", { style: { flexGrow: remainder } }),
  );
}

function boundsStyle({ left = 0, top = 0, width, height }) {
  return { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` };
}

/** The line under a step's name. Approval and undo come early, so that they are not cut off. */
function describeStep(node) {
  const [first, ...others] = node.words;
  const phrases = [first, node.needsApproval && "needs approval", node.undo && "has an undo", ...others];
  return phrases.filter(Boolean).join(" · ") || node.kind;
}

function slotsBar(node, tally, state) {
  let countsByState;
  if (state === "undone") countsByState = { undone: tally.filled };
  else if (node.kind === "call") countsByState = tally.children;
  else countsByState = { accepted: tally.filled };
  const caption = `${formatNumber(tally.filled)} of ${formatNumber(tally.slots)}`;
  return h("span.row", stackedBar(countsByState, tally.slots), h("small", caption));
}

/** The state to show for a step of a task. It is "undone" if every result has been undone. */
function displayedState(stepName, progress) {
  const tally = progress.tallies[stepName];
  const undoCount = progress.undosByStep.get(stepName)?.length ?? 0;
  const isUndone = tally?.filled > 0 && undoCount >= tally.filled;
  return isUndone ? "undone" : stepState(tally);
}

/** `prefix` is the names of the enclosing groups, each followed by a dot. */
function drawStep(box, prefix, progress) {
  const { node, innerLayout } = box;
  const stepName = prefix + node.name;
  const tally = progress?.tallies[stepName];
  const state = progress && displayedState(stepName, progress);
  const description = describeStep(node);

  const label = h(
    progress ? "a.step-label" : ".step-label",
    {
      href: progress?.hrefFor(stepName),
      "aria-current": progress?.selectedStep === stepName && "true",
      title: [description, tally?.detail].filter(Boolean).join("\n"),
    },
    h("span.row", h("strong", node.name), state && badge(state)),
    h("span.step-description", description),
    !innerLayout && tally?.slots > 0 && slotsBar(node, tally, state),
  );
  const innerStyle = { left: `${GROUP_PADDING}px`, top: `${GROUP_HEADER_HEIGHT}px` };
  const innerSteps =
    innerLayout && h(".inner-steps", { style: innerStyle }, drawLayout(innerLayout, `${stepName}.`, progress));
  const classes = `${innerLayout ? "group" : ""} ${state ? toneOf(state) : ""}`;
  return h(".step", { key: stepName, class: classes, style: boundsStyle(box) }, label, innerSteps);
}

function drawLayout({ boxes, edges, width, height }, prefix, progress) {
  const arrows = edges.map((edge) => drawArrow(edge, boxes));
  const steps = [...boxes.values()].map((box) => drawStep(box, prefix, progress));
  const arrowLayer = svg("svg", { width, height, "aria-hidden": "true" }, arrows);
  return h(".canvas", { style: boundsStyle({ width, height }) }, arrowLayer, steps);
}

/**
 * Draws the steps of a plan. For a task, `progress` adds each step's state, and makes it a link:
 *
 * - `tallies`: an object with the tally of each step that has started, by the step's name
 * - `undosByStep`: a map from a step's name to its undos that succeeded
 * - `hrefFor`: gives the link for a step's name
 * - `selectedStep`: the name of the step to mark, if any
 */
export function stepGraph(nodes, progress) {
  const drawing = drawLayout(layOut(nodes), "", progress);
  return h(".graph", { role: "group", "aria-label": "Steps", tabindex: 0 }, drawing);
}
