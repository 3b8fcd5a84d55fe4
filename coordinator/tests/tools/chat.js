// The chat example's page in Chromium. tests/it/plans/chat.rs sets the servers up, and runs this.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, afterEach, test } from "node:test";
import { launchChromium } from "./browser.js";

const { home, endpoint, held, turns, file } = JSON.parse(process.env.SETTING);
const browser = await launchChromium();
const mishaps = [];
after(() => browser.close());
afterEach(() => assert.deepEqual(mishaps.splice(0), []));

async function open(endpoint) {
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => mishaps.push(error.stack));
  page.on("dialog", (dialog) => mishaps.push(`a script ran: ${dialog.message()}`));
  await page.goto(home);
  await page.getByText("Connection").click();
  await page.getByLabel("Endpoint").fill(endpoint);
  return page;
}

/** Sends a message, and returns its turn in the log. */
async function send(page, text) {
  const position = await page.getByRole("article").count();
  await page.getByLabel("Message").fill(text);
  await page.getByRole("button", { name: "Send" }).click();
  return page.getByRole("article").nth(position);
}

/** Waits for a turn to end, and returns its answer. */
async function finalAnswer(turn) {
  await turn.and(turn.page().locator("[aria-busy=false]")).waitFor();
  return turn.locator(".answer").textContent();
}

/** Waits for the held storyteller's first words, which come while its task runs. Then lets it go on. */
async function seeOpeningAndRelease(turn) {
  await turn.locator(".answer").filter({ hasText: held.opening }).waitFor();
  assert.equal(await turn.getAttribute("aria-busy"), "true");
  assert.equal(await turn.locator("img").count(), 0);
  await fetch(held.release, { method: "POST" });
}

test("each answer of a conversation is shown once, and a file goes each way", async () => {
  const page = await open(endpoint);
  for (const [text, answer] of turns) {
    const sendsFile = text.startsWith("/file ");
    if (sendsFile) {
      const upload = { name: file.name, mimeType: "text/plain", buffer: Buffer.from(file.text) };
      await page.getByLabel("File").setInputFiles(upload);
    }
    const turn = await send(page, sendsFile ? "" : text);
    assert.equal(await finalAnswer(turn), answer, await turn.textContent());
  }

  const link = page.getByRole("article").last().getByRole("link");
  assert.deepEqual(await link.allTextContents(), ["word-counts.csv"]);
  const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
  assert.equal(download.suggestedFilename(), "word-counts.csv");
  assert.equal(await readFile(await download.path(), "utf8"), file.counts);
});

test("text appears while the task runs, and a draft that fails is taken back", async () => {
  const page = await open(held.endpoint);
  const finished = await send(page, "A story");
  await seeOpeningAndRelease(finished);
  assert.equal(await finalAnswer(finished), held.opening + held.ending);

  const failed = await send(page, "A story that fails");
  await seeOpeningAndRelease(failed);
  assert.equal(await finalAnswer(failed), "");
  assert.match(await failed.locator(".status").textContent(), /lost the thread/);
});

test("a server that does not allow the page's origin gets a hint", async () => {
  const page = await open(held.release);
  const turn = await send(page, "Hello");
  assert.equal(await finalAnswer(turn), "");
  assert.ok((await turn.textContent()).includes(`--allow-origin ${new URL(home).origin}`));
});
