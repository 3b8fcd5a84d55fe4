// A chat in the terminal, on the official A2A SDK. Each line of input is a turn, and `/file PATH` sends a file.
//
// Usage: tsx chat.ts [URL]. Set MUSTER_TOKEN if the server wants a key.

import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { Message, Part, Role, SendMessageRequest, Task, TaskState } from "@a2a-js/sdk";
import { type Client, ClientFactory } from "@a2a-js/sdk/client";

const DEFAULT_URL = "http://127.0.0.1:7420/plans/chat/";

function isRunning({ status }: Task): boolean {
  return status?.state === TaskState.TASK_STATE_SUBMITTED || status?.state === TaskState.TASK_STATE_WORKING;
}

function isAsking({ status }: Task): boolean {
  return status?.state === TaskState.TASK_STATE_INPUT_REQUIRED || status?.state === TaskState.TASK_STATE_AUTH_REQUIRED;
}

function textOf(parts: Part[] = []): string {
  return parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join("");
}

/** The text without control characters, which a terminal would take for commands. */
function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "");
}

function note(text: string): void {
  console.error(`[${printable(text)}]`);
}

/** An agent chooses a file's name, so that name must not lead to another folder. */
function safeName(name: string): string {
  const plain = name.replace(/[^\w.-]/g, "_").slice(-100);
  return plain.replace(/^\.+/, "") || "file";
}

/** The parts of one answer so far. It prints their text as that grows. */
class Answer {
  parts: Part[] = [];
  shown = "";

  update(parts: Part[], append: boolean): void {
    // A2A's rule: with `append`, add the parts. Without it, they replace all that came before.
    this.parts = append ? [...this.parts, ...parts] : parts;
    const text = textOf(this.parts);
    if (!text.startsWith(this.shown)) {
      // A terminal cannot take back what it has printed.
      console.log(" [withdrawn]");
      this.shown = "";
    }
    process.stdout.write(printable(text.slice(this.shown.length)));
    this.shown = text;
  }

  saveFiles(taskId: string): void {
    for (const { content, filename } of this.parts) {
      if (content?.$case === "raw") {
        const folder = join("downloads", safeName(taskId));
        const path = join(folder, safeName(filename));
        mkdirSync(folder, { recursive: true });
        writeFileSync(path, content.value);
        note(`saved ${path}`);
      } else if (content?.$case === "url") {
        note(`a file is at ${content.value}`);
      }
    }
  }
}

function partFor(line: string): Part {
  if (!line.startsWith("/file ")) return Part.fromJSON({ text: line });
  const path = line.slice("/file ".length).trim();
  return Part.fromJSON({ raw: readFileSync(path).toString("base64"), filename: basename(path) });
}

/** Sends one message, prints the answer as it comes, and returns the task as it was left. */
async function takeTurn(client: Client, part: Part, last: Task): Promise<Task> {
  const message: Message = {
    ...Message.fromJSON({ messageId: randomUUID() }),
    role: Role.ROLE_USER,
    parts: [part],
    // The context makes the turns one conversation. A task's id makes this the reply to its question.
    contextId: last.contextId,
    taskId: isAsking(last) ? last.id : "",
  };
  const token = process.env.MUSTER_TOKEN;
  const options = token ? { serviceParameters: { Authorization: `Bearer ${token}` } } : {};
  const events = client.sendMessageStream({ ...SendMessageRequest.fromJSON({}), message }, options);

  let task = Task.fromJSON({});
  const answer = new Answer();
  try {
    for await (const { payload } of events) {
      if (payload?.$case === "task") {
        task = payload.value;
        const parts = task.artifacts.flatMap((artifact) => artifact.parts);
        answer.update(parts, false);
      } else if (payload?.$case === "artifactUpdate") {
        answer.update(payload.value.artifact?.parts ?? [], payload.value.append);
      } else if (payload?.$case === "statusUpdate") {
        task.status = payload.value.status;
        if (isRunning(task) && task.status?.message && !answer.shown) note(textOf(task.status.message.parts));
      }
    }
  } finally {
    if (answer.shown) console.log();
  }

  if (task.status?.state === TaskState.TASK_STATE_COMPLETED) {
    // Until now the files were drafts, like the text.
    answer.saveFiles(task.id);
  } else if (!task.status || isRunning(task)) {
    note("the connection broke, so this answer is unfinished");
  } else {
    note(textOf(task.status.message?.parts) || TaskState[task.status.state]);
  }
  return task;
}

async function chat(url: string): Promise<void> {
  // The SDK looks for the card beneath the URL only if that ends with a slash.
  const client = await new ClientFactory().createFromUrl(url.endsWith("/") ? url : `${url}/`);
  const prompt = (): boolean => process.stdin.isTTY && process.stdout.write("> ");
  let last = Task.fromJSON({});
  prompt();
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      if (line.trim()) last = await takeTurn(client, partFor(line.trim()), last);
    } catch (error) {
      note(String(error));
    }
    prompt();
  }
}

try {
  await chat(process.argv[2] ?? DEFAULT_URL);
} catch (error) {
  console.error(`${printable(String(error))}\nIs \`muster serve\` running, with the plan \`chat\` added?`);
  process.exitCode = 1;
}
