// The chat window. Text from a person or an agent reaches the page only through `textContent`.

import { sendStreamingMessage } from "./a2a.js";

const RUNNING = ["TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"];
const ASKING = ["TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED"];

const element = (id) => document.getElementById(id);
const textOf = (parts = []) => parts.map((part) => part.text ?? "").join("");

/** The task of the last turn, as that turn left it. */
let task = {};

async function filePart(file) {
  const dataUrl = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  return { raw: dataUrl.split(",")[1] ?? "", filename: file.name, mediaType: file.type || undefined };
}

function downloadLink(part) {
  const binary = atob(part.raw);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const link = document.createElement("a");
  // Under the agent's own media type, an HTML file could open as a page of this origin.
  link.href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  link.download = part.filename || "file";
  link.textContent = link.download;
  return link;
}

/** Sends one message, and shows the answer in `turn` as it comes. */
async function takeTurn(turn, text, file) {
  const message = {
    messageId: crypto.randomUUID(),
    role: "ROLE_USER",
    parts: text ? [{ text }] : [],
    // The context makes the turns one conversation. A task's id makes this the reply to its question.
    contextId: task.contextId,
    taskId: ASKING.includes(task.status?.state) ? task.id : undefined,
  };
  if (file) message.parts.push(await filePart(file));

  let parts = [];
  for await (const event of sendStreamingMessage(element("endpoint").value, element("token").value, message)) {
    if (event.task) {
      task = event.task;
      parts = (task.artifacts ?? []).flatMap((artifact) => artifact.parts);
    } else if (event.artifactUpdate) {
      // A2A's rule: with `append`, add the parts. Without it, they replace all that came before.
      const { append, artifact } = event.artifactUpdate;
      parts = append ? [...parts, ...artifact.parts] : artifact.parts;
    } else if (event.statusUpdate) {
      task.status = event.statusUpdate.status;
    }
    turn.querySelector(".answer").textContent = textOf(parts);
    turn.querySelector(".status").textContent = textOf(task.status.message?.parts);
    element("composer").scrollIntoView({ block: "end" });
  }

  if (RUNNING.includes(task.status.state)) throw new Error("The connection broke, so this answer is unfinished.");
  if (task.status.state === "TASK_STATE_COMPLETED") {
    // Until now the files were drafts, like the text.
    turn.querySelector(".files").append(...parts.filter((part) => "raw" in part).map(downloadLink));
  }
}

element("composer").addEventListener("submit", async (submit) => {
  submit.preventDefault();
  const text = element("text").value.trim();
  const [file] = element("file").files;
  if (!text && !file) return;
  element("composer").reset();

  const turn = element("turn").content.firstElementChild.cloneNode(true);
  turn.querySelector(".asked").textContent = [text, file?.name].filter(Boolean).join("\n");
  // A screen reader waits for the whole answer, and does not read out each token.
  turn.setAttribute("aria-busy", "true");
  element("log").append(turn);
  element("send").disabled = true;
  try {
    await takeTurn(turn, text, file);
  } catch (error) {
    turn.querySelector(".status").textContent = error.message;
  } finally {
    turn.setAttribute("aria-busy", "false");
    element("send").disabled = false;
    element("text").focus();
  }
});
