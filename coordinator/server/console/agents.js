// Agents: their pins, how they are doing, and the review of a card that has changed.

import { announce, confirm, withWarnings } from "./actions.js";
import { get, post } from "./api.js";
import { h, path } from "./dom.js";
import { shares } from "./graph.js";
import { agentLink, button, facts, heading, nothing, planLink, section, table } from "./parts.js";
import { mean } from "./usage.js";
import { json } from "./values.js";
import { badge, counted, duration, number, prose, say, sentence, took, when } from "./words.js";

// Enough to judge by, and quick however full the ledger is.
const RECENT = 10_000;

/** Each agent, with its health and its recent calls. */
async function observed(agents) {
  const [all, health, usage] = await Promise.all([agents, get("/agent-health"), get("/usage", { limit: RECENT })]);
  const of = (list, name) => list.find((one) => one.name === name);
  return [all.map((agent) => ({ ...of(health, agent.name), ...agent, used: of(usage.rows, agent.name) })), usage.since];
}

function stateOf(agent) {
  if (agent.driftedAt) return "drifted";
  if (!agent.enabled) return "disabled";
  if (agent.pausedAt) return "paused";
  if (agent.down) return "down";
  const { calls = 0, accepted = 0, outcomes } = agent.used ?? {};
  if (agent.failure || 2 * accepted < calls - (outcomes?.canceled ?? 0)) return "failing";
  return calls ? "reachable" : "idle";
}

const footnote = (since) =>
  h(
    "p.quiet",
    `Calls are those of the tasks that were updated in the last ${took(since)}.`,
    " Health and queues are this node's.",
  );

export async function agents() {
  const [all, since] = await observed(get("/agents"));
  const ifUsed = (show) => (agent) => (agent.used?.calls ? show(agent.used) : null);
  const columns = [
    ["Agent", (agent) => agentLink(agent.name)],
    ["Kind", (agent) => agent.kind],
    ["Health", (agent) => badge(stateOf(agent))],
    ["Pin", (agent) => [agent.version, " ", h("code.quiet", agent.digest.slice(0, 19))]],
    ["At work", (agent) => agent.inFlight || null, "figure"],
    ["Queued", (agent) => agent.queued || null, "figure"],
    ["Calls", ifUsed((used) => number(used.calls)), "figure"],
    [
      "Outcomes",
      ifUsed((used) =>
        h(
          "span.line",
          shares(used.outcomes),
          h("small", `${Math.floor((100 * used.accepted) / used.calls)}% accepted`),
        ),
      ),
      "outcomes",
    ],
    ["Mean", ifUsed(mean), "figure"],
    ["Longest", ifUsed((used) => duration(used.longestMs)), "figure"],
  ];
  const rank = (agent) =>
    ["drifted", "down", "failing", "paused", "disabled", "reachable", "idle"].indexOf(stateOf(agent));
  return [
    heading("Agents"),
    all.length
      ? [
          table(
            columns,
            all.sort((a, b) => rank(a) - rank(b)),
            (agent) => agent.name,
          ),
          footnote(since),
        ]
      : nothing("There are no agents. ", h("code", "muster agents add"), " registers one."),
  ];
}

/** It pins the card whose changes it shows, and no later one. */
async function review(name) {
  let found;
  try {
    found = await post(path`/agents/${name}/diff`);
  } catch (error) {
    return announce(sentence(error.message));
  }
  if (found.state !== "drifted") {
    return announce(
      found.error
        ? sentence(found.error)
        : found.state === "approved"
          ? "Its card is one that is approved."
          : "Its card is the one that is pinned.",
    );
  }
  const change = ({ aspect, what, compatible }) =>
    h(
      "li",
      badge(compatible ? "compatible" : "breaking"),
      h("span", h("strong", `${sentence(say(aspect))}: `), prose(what)),
    );
  confirm({
    title: `The card of ${name} has changed`,
    body: [
      found.error &&
        h("p.caution", `The card cannot be fetched now, so this is the last that was seen: ${found.error}`),
      h("ul.changes", found.changes.map(change)),
      found.breaks.map((words) => h("p.caution", `It would break ${words}`)),
      found.joins.length > 0 && h("p.caution", `It would get work from ${found.joins.join(", ")}.`),
      found.obstacle && h("p.caution", `It cannot be approved: ${found.obstacle}`),
      h(
        "label.option",
        h("input", { type: "checkbox", name: "keep" }),
        "Keep the old card approved too, for a gradual rollout",
      ),
    ],
    verb: "Approve this card",
    act: async ({ keep }) =>
      withWarnings(
        "The new card is pinned.",
        await post(path`/agents/${name}/approve`, { digest: found.digest, keep: Boolean(keep) }),
      ),
  });
}

function toggle({ name, enabled }) {
  const verb = enabled ? "Disable" : "Enable";
  confirm({
    title: `${verb} ${name}?`,
    body: h(
      "p",
      enabled ? "Every further call to it fails, undos too. To have them wait, pause it." : "It gets work again.",
    ),
    verb,
    isGrave: enabled,
    act: async () => {
      await post(path`/agents/${name}/${verb.toLowerCase()}`);
      return `It is ${verb.toLowerCase()}d.`;
    },
  });
}

function togglePause({ name, pausedAt }) {
  const verb = pausedAt ? "Resume" : "Pause";
  confirm({
    title: `${verb} ${name}?`,
    body: h("p", pausedAt ? "Its held work is sent." : "Its new work waits. What it is at work on goes on."),
    verb,
    act: async () => {
      await post(path`/agents/${name}/${verb.toLowerCase()}`);
      return `It is ${verb.toLowerCase()}d.`;
    },
  });
}

export async function agent(_, name) {
  const [[[agent], since], plans] = await Promise.all([
    observed(Promise.all([get(path`/agents/${name}`)])),
    get("/plans"),
  ]);
  const { used } = agent;
  const users = plans.filter((plan) => plan.agents.includes(name));
  const actions = [
    button(agent.pausedAt ? "Resume" : "Pause", () => togglePause(agent)),
    button(agent.enabled ? "Disable" : "Enable", () => toggle(agent)),
    agent.driftedAt
      ? button("Review the changes", () => review(name), "primary")
      : agent.kind !== "model" && button("Check its card", () => review(name)),
  ];
  return [
    heading(name, { above: h("a", { href: "#/agents" }, "Agents"), beside: badge(stateOf(agent)), actions }),
    h("p.status", agent.card?.description),
    agent.driftedAt &&
      h(
        "p.caution",
        "Its card changed ",
        when(agent.driftedAt),
        ". It gets no new work until the change is approved, or undone.",
      ),
    agent.failure && h("p.caution", `The last send did not get through: ${agent.failure}`),
    h(
      ".pair",
      h(
        "section.card",
        h("h2", "Pin"),
        facts({
          [agent.kind === "model" ? "Model" : "Version"]: agent.version && [
            agent.version,
            agent.versionRange && ` (held to ${agent.versionRange})`,
          ],
          Pinned: when(agent.pinnedAt),
          Speaks: [
            !agent.provider && `A2A ${agent.protocolVersion}`,
            agent.binding,
            agent.streaming && "streams",
            agent.push && "pushes",
          ]
            .filter(Boolean)
            .join(", "),
          Endpoint: h("code", agent.endpoint),
          Digest: h("code", agent.digest),
          "Also approved": agent.alsoApproved && h("code", agent.alsoApproved),
          "Signed by": agent.signedBy,
          [agent.kind === "tools" ? "Tools" : "Skills"]: agent.skills.join(", "),
          Limits: [agent.rate, agent.maxConcurrent && `${agent.maxConcurrent} at once`].filter(Boolean).join(", "),
          "Needs approval by": agent.approvalRole,
          "Used by":
            users.length > 0 &&
            h(
              "span.badges",
              users.map((plan) => planLink(plan.name)),
            ),
        }),
      ),
      h(
        "section.card",
        h("h2", "Work"),
        facts({
          "At work": number(agent.inFlight ?? 0),
          Queued: number(agent.queued ?? 0),
          Calls: used && number(used.calls),
          "Mean time": used && mean(used),
          Longest: used?.calls && duration(used.longestMs),
          Unresolved: used?.unresolved && counted(used.unresolved, "child", "children"),
        }),
        used?.calls > 0 && [
          shares(used.outcomes),
          h(
            "p",
            Object.entries(used.outcomes)
              .map(([outcome, count]) => `${number(count)} ${say(outcome)}`)
              .join(", "),
          ),
        ],
        footnote(since),
      ),
    ),
    section("Pinned card", json(agent.card)),
  ];
}
