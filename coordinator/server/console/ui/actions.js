// The dialogs in which an operator acts on a task, a child or an approval.
//
// A dialog keeps the data that it was opened with, while the page behind it goes on refreshing. So
// the operator's decision applies to what they saw.

import { newMessageId, parseJson, post, userMessage } from "../api.js";
import { button, field, taskIdOf } from "./components.js";
import { h, pageUrl, path } from "./dom.js";
import { capitalize, withInlineCode } from "./format.js";
import { messageParts } from "./values.js";

const TOAST_DURATION_MS = 8000;

/** Shows a message for a few seconds, and has the page refresh itself. */
export function toastAndRefresh(text) {
  const toast = h("p", text);
  document.getElementById("toasts").append(toast);
  setTimeout(() => toast.remove(), TOAST_DURATION_MS);
  dispatchEvent(new Event("stale"));
}

/** Where `submitHandler` shows an error. Each form that uses that handler must contain one. */
export const errorBox = () => h(".form-error", { role: "alert" });

/**
 * Makes a form's `onsubmit`, which calls `action` with the form's values, and shows in the form any
 * error that it throws. A submission is ignored while an earlier one is under way.
 */
export function submitHandler(action) {
  return async (event) => {
    event.preventDefault();
    const form = event.target;
    if (form.isSubmitting) return;
    const errors = form.querySelector(".form-error");
    form.isSubmitting = true;
    errors.replaceChildren();
    try {
      await action(Object.fromEntries(new FormData(form)));
    } catch (error) {
      errors.replaceChildren(h("p", withInlineCode(capitalize(error.message))));
    } finally {
      form.isSubmitting = false;
    }
  };
}

/**
 * Opens a modal form. `onConfirm` gets the form's values, and returns the text of a toast. If it
 * throws, the dialog stays open and shows the error.
 */
export function openDialog({ title, body, confirmLabel, isDestructive, onConfirm }) {
  const onsubmit = submitHandler(async (values) => {
    const outcome = await onConfirm(values);
    dialog.close();
    // Focus would return to the button that opened the dialog, which the refresh may remove.
    document.querySelector("main").focus({ preventScroll: true });
    toastAndRefresh(outcome);
  });
  const buttons = h(
    ".actions",
    button("Go back", () => dialog.close()),
    h("button", { class: isDestructive ? "danger" : "primary" }, confirmLabel),
  );
  const form = h("form", { onsubmit }, h("h2", title), body, errorBox(), buttons);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** Parses JSON that the user typed. `label` names the field in the error. */
export function parseJsonField(label, text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${label} is not JSON: ${error.message}`);
  }
}

/** Appends the warnings in an API response to the text of a toast. */
export function withWarnings(text, response) {
  const warnings = response.warnings.map((warning) => `${capitalize(warning)}.`);
  return [text, ...warnings].join(" ");
}

const radioButton = (name, value, label, attributes) =>
  h("label.option", h("input", { type: "radio", name, value, required: true, ...attributes }), label);

export function openCancelDialog(task) {
  openDialog({
    title: "Cancel this task?",
    body: h("p", "Its children are asked to stop, and finished steps that have an undo are undone."),
    confirmLabel: "Cancel the task",
    isDestructive: true,
    onConfirm: async () => {
      const { state } = await post(path`/tasks/${task.id}/cancel`);
      return `The task is ${state}.`;
    },
  });
}

export function openRedriveDialog(task) {
  openDialog({
    title: "Redrive this task?",
    body: h("p", "A new task takes over the results that were accepted and still stand, and does the rest again."),
    confirmLabel: "Redrive",
    onConfirm: async () => {
      const { id, isNew } = await post(path`/tasks/${task.id}/redrive`);
      location.hash = pageUrl(path`/tasks/${id}`);
      return isNew ? "This is the new task." : "It had been redriven already, as this task.";
    },
  });
}

/** `target` names the question in the request. `schema` is what the reply must pass, if known. */
function openReplyDialog({ taskId, asker, text, schema, target }) {
  const messageId = newMessageId();
  const kindOptions = [
    radioButton("kind", "text", "As text", { checked: true }),
    radioButton("kind", "data", "As JSON data"),
  ];
  openDialog({
    title: `Reply to ${asker}`,
    body: [
      h("blockquote", text),
      schema && h("p.muted", "It must pass ", h("code", JSON.stringify(schema))),
      field("Your reply", h("textarea", { name: "reply", rows: 3, required: true })),
      h(".options", kindOptions),
    ],
    confirmLabel: "Send the reply",
    onConfirm: async ({ reply, kind }) => {
      const part = kind === "data" ? { data: parseJsonField("The reply", reply) } : { text: reply };
      await post(path`/tasks/${taskId}/reply`, { ...target, message: userMessage([part], messageId) });
      return "The reply is recorded.";
    },
  });
}

function openChildReplyDialog(child) {
  const target = { child: child.id, question: child.question };
  openReplyDialog({ taskId: taskIdOf(child), asker: child.agent, text: child.why, target });
}

/** For the question of an `ask` step, as the task's report lists it. */
export function openStepReplyDialog(task, { id, step, text, schema }) {
  openReplyDialog({ taskId: task.id, asker: step, text, schema, target: { question: id } });
}

/** Asks whether work whose outcome is unknown did happen. */
function openResolveDialog(child) {
  const fateOptions = [
    radioButton("fate", "happened", "It happened"),
    radioButton("fate", "did_not_happen", "It did not happen"),
  ];
  openDialog({
    title: `What became of ${child.label}?`,
    body: [
      h("p", `Look in the records of ${child.agent} first. If you say that work did not happen, it may be sent again.`),
      h(".options", fateOptions),
      field(
        "Its result, if it happened",
        h("textarea.code", { name: "result", rows: 3 }),
        "JSON, which must pass the step's schema and checks.",
      ),
    ],
    confirmLabel: "Resolve",
    onConfirm: async ({ fate, result }) => {
      const resultJson = result.trim() || "null";
      const resolution = fate === "happened" ? { happened: parseJsonField("The result", resultJson) } : fate;
      await post(path`/tasks/${taskIdOf(child)}/resolve`, {
        child: child.id,
        attempt: child.attempts.length,
        resolution,
      });
      return "It is resolved.";
    },
  });
}

/** The button for what a child needs from a person, or null if it needs nothing. */
export function childActionButton(child) {
  if (!child.needs) return null;
  switch (child.needs) {
    case "approval":
      return h("a.button.primary", { href: pageUrl(path`/approvals/${child.approval}`) }, "Review");
    case "question":
      return button("Reply", () => openChildReplyDialog(child), "primary");
    default:
      return button("Resolve", () => openResolveDialog(child), "primary");
  }
}

/** `decision` is "approve" or "deny". */
export function openDecisionDialog(approval, decision) {
  const verb = capitalize(decision);
  const reasonInput = h("input", { name: "reason", autocomplete: "off", autofocus: true });
  openDialog({
    title: `${verb} this message to ${approval.agent}?`,
    body: [messageParts(approval.message), field("Reason", reasonInput, "Optional. It goes into the ledger.")],
    confirmLabel: verb,
    isDestructive: decision === "deny",
    onConfirm: async ({ reason }) => {
      const { state } = await post(path`/approvals/${approval.id}/${decision}`, {
        digest: approval.digest,
        reason: reason.trim() || null,
      });
      return `It is ${state}.`;
    },
  });
}
