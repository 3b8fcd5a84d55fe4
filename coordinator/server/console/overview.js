// The first page: what needs a person, then what is slow or has failed.

import { remedy } from "./actions.js";
import { get } from "./api.js";
import { h, path, to } from "./dom.js";
import { agentLink, childPath, heading, nothing, section, taskLink } from "./parts.js";
import { advice, badge, counted, number, say, sentence, stateOf, tone, when } from "./words.js";

export const NEEDS = {
  approval: "Approvals",
  question: "Questions",
  unknown: "Unknown outcomes",
  failed_undo: "Failed undos",
  damaged: "Damaged tasks",
};

/** A child, why it is as it is, and what to do. */
export function trouble(child, task, others) {
  return h(
    "li.case",
    { key: child.id },
    h(
      ".what",
      h(
        ".line",
        badge(child.needs ?? stateOf(child)),
        h("a.strong", { href: to(childPath(child)) }, child.label),
        h("span.quiet", "at ", agentLink(child.agent)),
        task && h("span.quiet", "in ", taskLink(task), others > 0 && `, with ${number(others)} more like it`),
      ),
      child.why && h("p.why", child.why),
      h(
        "p.quiet",
        advice(child),
        child.nextAt && [child.activity === "retrying" ? " Next try: " : " Time is up ", when(child.nextAt), "."],
      ),
    ),
    h("span.quiet", when(task?.updatedAt ?? child.startedAt)),
    remedy(child),
  );
}

function cases({ total, tasks }, query) {
  const plain = (task, status) =>
    h(
      "li.case",
      { key: task.id },
      h(".what", h(".line", badge(task.state), taskLink(task)), h("p.why", status)),
      h("span.quiet", when(task.updatedAt)),
    );
  return h(
    "ul.cases",
    tasks.map(({ task, status, child, others }) => (child ? trouble(child, task, others) : plain(task, status))),
    total > tasks.length && h("li.more", h("a", { href: to("/tasks", query) }, `All ${counted(total, "task")}`)),
  );
}

function agentCase(agent, state, words, verb) {
  return h(
    "li.case",
    { key: agent.name },
    h(
      ".what",
      h(".line", badge(state), h("strong", agent.name)),
      h("p.why", words),
      agent.queued > 0 && h("p.quiet", `${counted(agent.queued, "child waits", "children wait")} for it.`),
    ),
    state === "drifted" && h("span.quiet", when(agent.driftedAt)),
    h("a.button", { class: state === "drifted" ? "primary" : "", href: to(path`/agents/${agent.name}`) }, verb),
  );
}

const tile = (count, words, href, shade, unit = "task") =>
  h(
    "a.tile",
    { href, class: count ? shade : "none" },
    words,
    h("span", h("strong", number(count)), h("small", ` ${unit}${count === 1 ? "" : "s"}`)),
  );

export async function overview() {
  const { needs, agents, slowest, failed, states } = await get("/overview");
  const [drifted, down] = [agents.filter((agent) => agent.driftedAt), agents.filter((agent) => agent.down)];
  const pressing = Object.entries(NEEDS).filter(([need]) => needs[need].total > 0);
  const stateLink = ([state, count]) =>
    h("a", { href: to("/tasks", { state }) }, h("i.dot", { class: tone(state) }), `${number(count)} ${say(state)}`);
  return [
    heading("Overview", {
      actions: h(
        "nav.states",
        { "aria-label": "Tasks by state" },
        Object.entries(states)
          .filter(([, count]) => count)
          .map(stateLink),
      ),
    }),
    h(
      ".tiles",
      Object.entries(NEEDS).map(([need, words]) =>
        tile(needs[need].total, words, need === "approval" ? "#/approvals" : to("/tasks", { needs: need }), tone(need)),
      ),
      tile(drifted.length, "Drift", "#/agents", "wary", "agent"),
    ),
    !pressing.length && !drifted.length && nothing("Nothing needs a person."),
    pressing.map(([need, words]) => section(words, cases(needs[need], { needs: need }))),
    drifted.length > 0 &&
      section(
        "Drifted agents",
        h(
          "ul.cases",
          drifted.map((agent) =>
            agentCase(
              agent,
              "drifted",
              "Its card is no longer the one that was pinned, so it gets no new work.",
              "Review",
            ),
          ),
        ),
      ),
    down.length > 0 &&
      section(
        "Agents that are down",
        h(
          "ul.cases",
          down.map((agent) => agentCase(agent, "down", sentence(agent.failure ?? ""), "Open")),
        ),
      ),
    slowest.total > 0 &&
      section("Working, and longest without news", cases(slowest, { state: "working", oldest: true })),
    failed.total > 0 && section("Latest failures", cases(failed, { state: "failed" })),
  ];
}
