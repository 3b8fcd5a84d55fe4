// One child: what it was sent, beside what came back.

import { remedy } from "./actions.js";
import { get } from "./api.js";
import { h, path, to } from "./dom.js";
import { agentLink, facts, heading, nothing, section, table, taskLink } from "./parts.js";
import { json, parts, text } from "./values.js";
import { advice, badge, clock, number, short, stateOf, took, when } from "./words.js";

function answer({ flaw, result, answer, detail }, attempt) {
  if (flaw) {
    return [
      h("p.flaw", h("code", flaw.pointer || "The whole answer"), ` ${flaw.message}`),
      json(flaw.value, flaw.pointer),
    ];
  }
  if (attempt.outcome === "accepted" || result !== null) return json(result);
  if (!detail && !answer.length) return nothing(attempt.outcome ? "Nothing came back." : "No answer yet.");
  return [detail && h("p.flaw", detail), parts(answer)];
}

function exchange(one, child, position) {
  const attempt = child.attempts[position];
  const remark = ({ question, reply }) =>
    reply ? [h("h3", "Reply"), parts(reply)] : [h("h3", "It asked"), text(question)];
  return h(
    "section.card",
    { key: position },
    h(".line", h("h2", `Attempt ${position + 1}`), badge(attempt.outcome ?? stateOf(child))),
    facts({
      Sent: clock(attempt.startedAt),
      Took: took(attempt.startedAt, attempt.endedAt),
      Cancel: attempt.cancel && badge(attempt.cancel),
      "Result found in": one.foundIn,
      Model: one.model,
      Tokens: one.tokens && `${number(one.tokens.input)} in, ${number(one.tokens.output)} out`,
      "Message id": h("code", one.messageId),
      "The agent's task": attempt.remoteTaskId && h("code", attempt.remoteTaskId),
    }),
    h(
      ".pair",
      h("div", h("h3", "Sent"), parts(one.sent)),
      h("div", one.talk.map(remark), h("h3", "Came back"), answer(one, attempt)),
    ),
  );
}

export async function child(_, id, place) {
  const { child, given, earlier, schema, exchanges, events } = await get(path`/tasks/${id}/children/${place}`);
  const above = [h("a", { href: "#/tasks" }, "Tasks"), h("a", { href: to(path`/tasks/${id}`) }, short(id))];
  return [
    heading(child.label, { above, beside: badge(stateOf(child)), actions: remedy(child) }),
    child.why && h("p.status", child.why),
    advice(child) && h("p.quiet", advice(child)),
    facts({
      Child: h("code", child.id),
      Agent: agentLink(child.agent),
      Item: child.item !== null && h("code", JSON.stringify(child.item)),
      Started: when(child.startedAt),
      [child.activity === "retrying" ? "Next try" : "Time is up"]: child.nextAt && when(child.nextAt),
    }),
    exchanges.length
      ? exchanges.map((one, position) => exchange(one, child, position)).reverse()
      : child.outcome === "accepted"
        ? section(
            "Its result",
            h(
              "p",
              "Nothing was sent. The result is kept from the same call, in ",
              earlier ? taskLink({ id: earlier }) : "an earlier round",
              ".",
            ),
            json(given),
          )
        : nothing("Nothing has been sent."),
    schema !== null && h("details", h("summary", "The schema that its answer must pass"), json(schema)),
    section(
      "Its events",
      table(
        [
          ["Time", (event) => clock(event.at), "narrow"],
          ["Event", (event) => event.words, "prose"],
        ],
        events,
        (event) => event.seq,
      ),
    ),
  ];
}
