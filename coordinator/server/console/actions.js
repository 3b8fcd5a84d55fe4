// What an operator can do. Each is confirmed in a dialog, which holds on to what it was opened for.

import { message, newId, parse, post } from "./api.js";
import { h, path, to } from "./dom.js";
import { button, field } from "./parts.js";
import { parts } from "./values.js";
import { prose, sentence } from "./words.js";

export function announce(words) {
  const note = h("p", words);
  document.getElementById("news").append(note);
  setTimeout(() => note.remove(), 8000);
  dispatchEvent(new Event("stale"));
}

/** Runs `act` with the form's values, one submission at a time, and shows its refusal in the form. */
export function submitting(act) {
  return async (event) => {
    event.preventDefault();
    const form = event.target;
    if (form.isBusy) return;
    const refusal = form.querySelector(".refusal");
    form.isBusy = true;
    refusal.replaceChildren();
    try {
      await act(Object.fromEntries(new FormData(form)));
    } catch (error) {
      refusal.replaceChildren(h("p", prose(sentence(error.message))));
    } finally {
      form.isBusy = false;
    }
  };
}

export const refusalBox = () => h(".refusal", { role: "alert" });

/** `act` gives what to announce. */
export function confirm({ title, body, verb, isGrave, act }) {
  const onsubmit = submitting(async (values) => {
    const news = await act(values);
    dialog.close();
    // The button that opened it may be about to go.
    document.querySelector("main").focus({ preventScroll: true });
    announce(news);
  });
  const buttons = h(
    ".actions",
    button("Go back", () => dialog.close()),
    h("button", { class: isGrave ? "grave" : "primary" }, verb),
  );
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, h("h2", title), body, refusalBox(), buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function typedJson(label, text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${label} is not JSON: ${error.message}`);
  }
}

export const withWarnings = (words, done) =>
  [words, ...done.warnings.map((warning) => `${sentence(warning)}.`)].join(" ");

const option = (name, value, words, more) =>
  h("label.option", h("input", { type: "radio", name, value, required: true, ...more }), words);

export function cancel(task) {
  confirm({
    title: "Cancel this task?",
    body: h("p", "Its children are asked to stop, and finished steps that have an undo are undone."),
    verb: "Cancel the task",
    isGrave: true,
    act: async () => `The task is ${(await post(path`/tasks/${task.id}/cancel`)).state}.`,
  });
}

export function redrive(task) {
  confirm({
    title: "Redrive this task?",
    body: h("p", "A new task takes over the results that were accepted and still stand, and does the rest again."),
    verb: "Redrive",
    act: async () => {
      const { id, isNew } = await post(path`/tasks/${task.id}/redrive`);
      location.hash = to(path`/tasks/${id}`);
      return isNew ? "This is the new task." : "It had been redriven already, as this task.";
    },
  });
}

function reply(task, child) {
  const id = newId();
  confirm({
    title: `Reply to ${child.agent}`,
    body: [
      h("blockquote", child.why),
      field("Your reply", h("textarea", { name: "reply", rows: 3, required: true })),
      h(".options", option("kind", "text", "As text", { checked: true }), option("kind", "data", "As JSON data")),
    ],
    verb: "Send the reply",
    act: async ({ reply, kind }) => {
      const part = kind === "data" ? { data: typedJson("The reply", reply) } : { text: reply };
      await post(path`/tasks/${task}/reply`, {
        child: child.id,
        question: child.question,
        message: message([part], id),
      });
      return "The reply is recorded.";
    },
  });
}

function resolve(task, child) {
  confirm({
    title: `What became of ${child.label}?`,
    body: [
      h("p", `Look in the records of ${child.agent} first. If you say that work did not happen, it may be sent again.`),
      h(".options", option("fate", "happened", "It happened"), option("fate", "did_not_happen", "It did not happen")),
      field(
        "Its result, if it happened",
        h("textarea.code", { name: "result", rows: 3 }),
        "JSON, which must pass the step's schema and checks.",
      ),
    ],
    verb: "Resolve",
    act: async ({ fate, result }) => {
      const resolution = fate === "happened" ? { happened: typedJson("The result", result.trim() || "null") } : fate;
      await post(path`/tasks/${task}/resolve`, { child: child.id, attempt: child.attempts.length, resolution });
      return "It is resolved.";
    },
  });
}

/** The control for what the child needs of a person. */
export function remedy(child) {
  const [task] = child.id.split(".");
  if (child.needs === "approval")
    return h("a.button.primary", { href: to(path`/approvals/${child.approval}`) }, "Review");
  if (child.needs === "question") return button("Reply", () => reply(task, child), "primary");
  return child.needs && button("Resolve", () => resolve(task, child), "primary");
}

export function decide(approval, isGranted) {
  const verb = isGranted ? "Approve" : "Deny";
  confirm({
    title: `${verb} this message to ${approval.agent}?`,
    body: [
      parts(approval.message),
      field(
        "Reason",
        h("input", { name: "reason", autocomplete: "off", autofocus: true }),
        "Optional. It goes into the ledger.",
      ),
    ],
    verb,
    isGrave: !isGranted,
    act: async ({ reason }) => {
      const decided = await post(path`/approvals/${approval.id}/${verb.toLowerCase()}`, {
        digest: approval.digest,
        reason: reason.trim() || null,
      });
      return `It is ${decided.state}.`;
    },
  });
}
