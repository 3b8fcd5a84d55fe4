// The operator API, and the session that opens it.

import { withQuery } from "./dom.js";

// Two coordinators may share an origin, under two paths.
const PROOF = `muster ${location.pathname}`;

export class Refusal extends Error {
  constructor({ code, message, diagnostics = [] }) {
    super([message, ...diagnostics.map((one) => one.rendered)].join("\n"));
    this.code = code;
  }
}

/** A whole number that JavaScript would round keeps its digits. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );
}

async function send(method, address, body) {
  const headers = { "x-muster-session": localStorage.getItem(PROOF) ?? "", "content-type": "application/json" };
  let response, text;
  try {
    response = await fetch(address, {
      method,
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(120_000),
    });
    text = await response.text();
  } catch {
    throw new Refusal({ code: "unavailable", message: "the coordinator does not answer" });
  }
  if (response.ok) return text;
  const isOurs = response.headers.get("content-type")?.startsWith("application/json");
  throw new Refusal(
    (isOurs && parse(text).error) || { code: "unavailable", message: `the server answered ${response.status}` },
  );
}

export const get = async (path, query) => parse(await send("GET", withQuery(`api/v1${path}`, query)));

export const post = async (path, body = {}) => parse(await send("POST", `api/v1${path}`, body));

export async function lines(path, query) {
  const all = (await send("GET", withQuery(`api/v1${path}`, query))).split("\n").filter(Boolean).map(parse);
  if (all.at(-1)?.error) throw new Refusal(all.at(-1).error);
  return all;
}

export async function signIn(how) {
  localStorage.setItem(PROOF, parse(await send("POST", "console/session", how)).proof);
}

export async function signOut() {
  localStorage.removeItem(PROOF);
  await send("DELETE", "console/session");
}

/** A message that is sent twice with one id counts once. */
export function message(parts, messageId) {
  return { messageId, role: "ROLE_USER", parts };
}

export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
