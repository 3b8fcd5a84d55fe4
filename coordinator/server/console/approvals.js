// Approvals: the exact message, with its evidence.

import { decide } from "./actions.js";
import { get, lines } from "./api.js";
import { h, path, to } from "./dom.js";
import { button, facts, heading, nothing, offsetPager, taskLink } from "./parts.js";
import { json, parts } from "./values.js";
import { badge, clock, place, sentence, short, when } from "./words.js";

const SIZE = 20;

/** The server decides. This only spares a refusal. */
function obstacle(approval, me) {
  if (!me.roles.includes(approval.role)) return `Only a caller with the role ${approval.role} can decide this.`;
  if ([approval.caller, ...approval.redrivenBy].includes(me.caller))
    return "You asked for this, so someone else must approve it.";
}

function card(approval, me) {
  const { id, agent, decision, state } = approval;
  const isPending = state === "pending";
  const title = `${approval.isUndo ? "Undo " : ""}${place(approval)} at ${agent}`;
  return h(
    "article.card",
    { key: id },
    h(".line", h("h2", h("a", { href: to(path`/approvals/${id}`) }, title)), badge(state)),
    facts({
      "Asked by": [approval.caller, ...approval.redrivenBy].join(", "),
      Task: me.isOperator
        ? taskLink({ id: approval.task, plan: approval.plan.name })
        : [`${approval.plan.name} `, short(approval.task)],
      Role: approval.role,
      Asked: when(approval.requestedAt),
      Expires: isPending && when(approval.expiresAt),
      "Goes to": approval.endpoint && h("code", approval.endpoint),
      Skill: approval.skill,
      "Decided by": decision && [`${decision.by}, `, clock(decision.at)],
      Reason: decision?.reason,
      "Replaced by":
        approval.supersededBy && h("a", { href: to(path`/approvals/${approval.supersededBy}`) }, "a newer request"),
    }),
    approval.detail && h("p.status", sentence(approval.detail)),
    approval.redriveOf && h("p.caution", "This task redrives an earlier one, which may have asked for the same."),
    approval.restored &&
      h("p.caution", "This task was restored from a backup. The original may have sent this message already."),
    h(
      ".pair",
      h("div", h("h3", "The exact message"), parts(approval.message)),
      h(
        "div",
        h("h3", "Evidence"),
        approval.evidence === null ? nothing("The plan shows none.") : json(approval.evidence),
      ),
    ),
    isPending &&
      h(
        ".decision",
        h("p.quiet", obstacle(approval, me)),
        me.roles.includes(approval.role) && button("Deny", () => decide(approval, false)),
        !obstacle(approval, me) && button("Approve", () => decide(approval, true), "primary"),
      ),
  );
}

export async function approvals(query) {
  const offset = Number(query.offset) || 0;
  const [me, all] = await Promise.all([get("/me"), lines("/approvals", { offset, limit: SIZE + 1 })]);
  const shown = all.slice(0, SIZE);
  return [
    heading("Approvals"),
    shown.length ? shown.map((approval) => card(approval, me)) : nothing("Nothing waits for an approval of yours."),
    offsetPager({ offset, shown: shown.length, size: SIZE, hasMore: all.length > SIZE }, (offset) =>
      to("/approvals", { offset }),
    ),
  ];
}

export async function approval(_, id) {
  const [me, one] = await Promise.all([get("/me"), get(path`/approvals/${id}`)]);
  return [heading("Approval", { above: h("a", { href: "#/approvals" }, "Approvals") }), card(one, me)];
}
