// The benchmark's fan-out as a Restate workflow, with one journalled call for each child.
// Arguments: the port to listen on, and the children's URLs.
import { once } from "node:events";
import { Agent, request } from "node:http";
import { createServer } from "node:http2";
import { json } from "node:stream/consumers";
import { RestatePromise, createEndpointHandler, workflow } from "@restatedev/restate-sdk";

const [port, ...children] = process.argv.slice(2);
const options = {
  method: "POST",
  agent: new Agent({ keepAlive: true }),
  headers: { "content-type": "application/json", "a2a-version": "1.0" },
};

async function ask(url, message) {
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } });
  const [response] = await once(request(url, options).end(body), "response");
  return (await json(response)).result.task.artifacts[0].parts[0].data;
}

async function run(ctx, { id, params: { message } }) {
  const asked = children.map((url, at) => ctx.run(`${at}`, () => ask(url, { ...message, messageId: `${ctx.key}.${at}` })));
  const artifacts = [{ artifactId: "result", parts: [{ data: { results: await RestatePromise.all(asked) } }] }];
  return { jsonrpc: "2.0", id, result: { task: { id: ctx.key, status: { state: "TASK_STATE_COMPLETED" }, artifacts } } };
}

const services = [workflow({ name: "fanout", handlers: { run } })];
createServer(createEndpointHandler({ services })).listen(port, "127.0.0.1");
