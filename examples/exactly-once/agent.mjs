// A toy payment agent that runs each messageId once, even across its own restarts.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { AgentCard, Artifact, Message, Task, TaskState } from '@a2a-js/sdk';
import * as errors from '@a2a-js/sdk/errors';
import { DefaultRequestHandler, InMemoryTaskStore, ServerCallContext } from '@a2a-js/sdk/server';
import { UserBuilder, agentCardHandler, jsonRpcHandler } from '@a2a-js/sdk/server/express';
import express from 'express';

const CARD = {
  name: 'Payments',
  description: 'Makes each payment once, on the JavaScript SDK',
  version: '1.0.0',
  capabilities: { extensions: [{ uri: 'urn:muster:coordination:v1', params: { dedupes: true } }] },
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [{ id: 'pay', name: 'Pay', description: 'Records a text as paid', tags: ['example'] }],
};
const options = { port: { type: 'string', default: '0' }, data: { type: 'string', default: 'data/node' } };
const { port, data } = parseArgs({ options }).values;

// A copy of what is on disk. Its methods never yield to another request.
const tasks = new InMemoryTaskStore();
const anyone = new ServerCallContext();
const running = new Map();

function sync(path) {
  const descriptor = fs.openSync(path);
  fs.fsyncSync(descriptor);
  fs.closeSync(descriptor);
}

// A task and its payment share one file, so the rename records both or neither.
async function record(task, state, payment) {
  task.status = { state, timestamp: new Date().toISOString() };
  const file = join(data, `${task.id}.json`);
  const content = JSON.stringify({ task: Task.toJSON(task), payment });
  try {
    fs.writeFileSync(`${file}.new`, content);
    sync(`${file}.new`);
    fs.renameSync(`${file}.new`, file);
    sync(data);
  } catch (error) {
    console.error(`cannot write to the store: ${error.message}`);
    process.exit(1); // The write may or may not have happened. A restart finds out.
  }
  await tasks.save(task, anyone);
}

async function recover() {
  fs.mkdirSync(data, { recursive: true });
  sync(dirname(data));
  sync(data);
  for (const name of fs.readdirSync(data).filter((name) => name.endsWith('.json'))) {
    const task = Task.fromJSON(JSON.parse(fs.readFileSync(join(data, name), 'utf8')).task);
    await tasks.save(task, anyone);
    if (task.status.state === TaskState.TASK_STATE_WORKING) start(task);
  }
}

function start(task) {
  const work = pay(task).finally(() => running.delete(task.id));
  running.set(task.id, work);
}

async function pay({ id, history }) {
  const text = history[0].parts.map((part) => part.content.value).join('\n');
  await sleep(50); // Preparation goes here. A restart repeats it, and a cancel may come during it.
  const task = await tasks.load(id, anyone);
  if (task.status.state === TaskState.TASK_STATE_CANCELED) return;
  task.artifacts = [Artifact.fromJSON({ artifactId: randomUUID(), name: 'receipt', parts: [{ text }] })];
  await record(task, TaskState.TASK_STATE_COMPLETED, text);
  console.log(`paid ${JSON.stringify(text)}`);
}

async function accept(message) {
  // The same messageId names the same task. No other request runs between the look-up and the write.
  const id = createHash('sha256').update(message.messageId).digest('hex');
  if (!(await tasks.load(id, anyone))) {
    const task = { id, contextId: message.contextId || randomUUID(), history: [message] };
    await record(task, TaskState.TASK_STATE_WORKING);
    start(task);
  }
  return id;
}

// Sends and cancels by itself, and so has no executor. The SDK answers GetTask and ListTasks from `tasks`.
class Payments extends DefaultRequestHandler {
  async sendMessage({ message, configuration }) {
    if (!message?.messageId || !message.parts.length) {
      throw new errors.RequestMalformedError('A message needs a messageId and a part.');
    }
    if (message.taskId) {
      await this.getTask({ id: message.taskId }, anyone);
      throw new errors.UnsupportedOperationError('A payment takes one message.');
    }
    if (!message.parts.every((part) => part.content?.$case === 'text')) {
      throw new errors.ContentTypeNotSupportedError('A payment takes only text.');
    }
    // Only the text is kept, since metadata can be nested too deeply to be read back at a restart.
    const parts = message.parts.map((part) => ({ text: part.content.value }));
    const { messageId, contextId, role } = message;
    const id = await accept(Message.fromJSON({ messageId, contextId, role, parts }));
    if (!configuration?.returnImmediately) await running.get(id);
    return this.getTask({ id, historyLength: configuration?.historyLength }, anyone);
  }

  async cancelTask({ id }) {
    const task = await this.getTask({ id }, anyone);
    if (task.status.state === TaskState.TASK_STATE_COMPLETED) throw new errors.TaskNotCancelableError();
    if (task.status.state === TaskState.TASK_STATE_WORKING) await record(task, TaskState.TASK_STATE_CANCELED);
    return task;
  }
}

const app = express();
const server = app.listen(Number(port), '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}`;
const supportedInterfaces = [{ url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
const requestHandler = new Payments(AgentCard.fromJSON({ ...CARD, supportedInterfaces }), tasks);
await recover();
app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
console.log(JSON.stringify({ url }));
