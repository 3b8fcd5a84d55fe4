// The stock-keeping agent of agent.py, on the official JavaScript SDK. Prints its URL, then serves on loopback.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from '@a2a-js/sdk/server/express';
import { A2AService, grpcService } from '@a2a-js/sdk/server/grpc';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import express from 'express';

// The SDK logs each exception that is thrown on request.
console.error = () => {};

// For each task that waits, the function that cancels it.
const waiting = new Map();
// For each task that has asked, the replies so far.
const replies = new Map();

const stock = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const sent = Message.toJSON(userMessage);
    const order = replies.has(taskId) ? { op: 'reply' } : (sent.parts[0].data ?? JSON.parse(sent.parts[0].text));
    if (order.op === 'greet') {
      const reply = { messageId: randomUUID(), contextId, role: 'ROLE_AGENT', parts: [{ text: 'good day' }] };
      return bus.publish(AgentEvent.message(Message.fromJSON(reply)));
    }

    const enter = (state, text) => {
      const message = text && { messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] };
      const update = { taskId, contextId, status: { state, message } };
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)));
    };
    const give = (part, append) => {
      const update = { taskId, contextId, append, artifact: { artifactId: 'answer', parts: [part] } };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(update)));
    };
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } })));
    switch (order.op) {
      case 'total':
        give({ data: { total: order.prices.reduce((sum, price) => sum + price, 0), metadata: sent.metadata ?? {} } });
        return enter('TASK_STATE_COMPLETED');
      case 'spell':
        [...order.word].forEach((text, at) => give({ text }, at > 0));
        return enter('TASK_STATE_COMPLETED');
      case 'ask':
        replies.set(taskId, []);
        return enter('TASK_STATE_INPUT_REQUIRED', 'Which shelf?');
      case 'reply':
        if (replies.get(taskId).push(sent.parts[0].text) === 1) return enter('TASK_STATE_INPUT_REQUIRED', 'Which row?');
        give({ text: replies.get(taskId).join(' ') });
        return enter('TASK_STATE_COMPLETED');
      case 'wait':
        return new Promise((done) => waiting.set(taskId, () => done(enter('TASK_STATE_CANCELED'))));
      default:
        throw new Error('the shelf is empty');
    }
  },

  async cancelTask(taskId) {
    waiting.get(taskId)?.();
  },
};

const app = express();
const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}`;
const grpc = new Server();
const grpcPort = await promisify(grpc.bindAsync).call(grpc, '127.0.0.1:0', ServerCredentials.createInsecure());
const addresses = { JSONRPC: `${url}/rpc`, 'HTTP+JSON': `${url}/rest`, GRPC: `127.0.0.1:${grpcPort}` };
const modes = ['application/json', 'text/plain'];
const card = AgentCard.fromJSON({
  name: 'Stock',
  description: 'Keeps stock, on the JavaScript SDK',
  version: '2.1.0',
  supportedInterfaces: Object.entries(addresses).map(([protocolBinding, url]) => ({
    url,
    protocolBinding,
    protocolVersion: '1.0',
  })),
  capabilities: { streaming: !process.argv.includes('--no-streaming') },
  defaultInputModes: modes,
  defaultOutputModes: modes,
  skills: [{ id: 'stock', name: 'Stock', description: 'Totals prices', tags: ['test'] }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), stock);
app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };
app.use('/rpc', jsonRpcHandler(options));
app.use('/rest', restHandler(options));
grpc.addService(A2AService, grpcService(options));
console.log(url);
