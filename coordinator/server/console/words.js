// How states, times and numbers are said.

import { h } from "./dom.js";

const TONES = {
  good: "accepted completed approved reachable confirmed unchanged compatible",
  bad: "failed invalid timed_out lost denied expired down refused failed_undo breaking",
  wary: `unknown conflict partial input_required auth_required awaiting_approval asking escalated in_doubt held retrying
    pending drifted paused approval question unconfirmed failing not_accepted`,
  busy: "working running sending rechecking stopping",
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].split(/\s+/).includes(state)) ?? "idle";

export const say = (word) => word.replaceAll("_", " ");

export const badge = (state) => h("span.badge", { class: tone(state) }, say(state));

/** Its outcome, or else what it is doing. */
export const stateOf = (child) => child.outcome ?? child.activity;

const ADVICE = {
  approval: "Nothing is sent until someone decides.",
  question: "The agent waits for a reply.",
  unknown: "The agent may or may not have done this. Look in its own records, and say which.",
  failed_undo: "The work that this was to undo may still stand. Undo it by hand, or have the undo sent again.",
  held: "It is sent once its agent can take work again.",
  queued: "It waits for its turn under the limits of its step and its agent.",
  sending: "The agent has the request, and has not answered.",
  running: "The agent is at work on it.",
  in_doubt: "The reply was lost, so the agent is being asked what became of the work.",
  retrying: "It is tried again by itself.",
  rechecking: "It is approved, and its evidence is being checked again.",
  stopping: "The agent was asked to stop, and is being watched.",
  invalid: "The answer was not what the plan expects. Mend the agent or the plan, and redrive the task.",
  timed_out: "The agent took longer than the step allows.",
};

/** What happens next, or what a person can do. */
export const advice = (child) => ADVICE[child.needs ?? stateOf(child)];

export const place = ({ path, step, index }) => path ?? (index === null ? step : `${step}[${index}]`);

export const number = (value) => Number(value?.rawJSON ?? value).toLocaleString("en");

export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function duration(ms, isRough) {
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [size, unit] = units.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${(ms / size).toFixed(!isRough && size > 1 && ms < 10 * size ? 1 : 0).replace(/\.0$/, "")} ${unit}`;
}

export const took = (start, end) => duration(Math.max(0, (end ? Date.parse(end) : Date.now()) - Date.parse(start)));

/** How long ago, or how soon. */
export function when(time) {
  const ago = Date.now() - Date.parse(time);
  const span = duration(Math.max(1000, Math.abs(ago)), true);
  const words = Math.abs(ago) < 1000 ? "now" : ago > 0 ? `${span} ago` : `in ${span}`;
  return h("time", { datetime: time, title: new Date(time).toString() }, words);
}

const CLOCK = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hourCycle: "h23",
});

export const clock = (time) => h("time", { datetime: time, title: time }, CLOCK.format(new Date(time)));

/** The start of a task's id is its time, so the end tells more. */
export const short = (id) => h("code", { title: id }, id.slice(-8));

/** Muster's own sentences have names between backticks. */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? h("code", piece) : piece));

export const sentence = (text) => text.replace(/^[a-z]/, (first) => first.toUpperCase());
