// Does what caller.py does, with the official JavaScript SDK's client.
import { randomUUID } from 'node:crypto';
import { ListTasksRequest, ListTasksResponse, SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk';
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client';
import { GrpcTransportFactory } from '@a2a-js/sdk/client/grpc';
import { TaskNotFoundError } from '@a2a-js/sdk/errors';

const [url, binding, quick, slow] = process.argv.slice(2);
const Transport = { JSONRPC: JsonRpcTransportFactory, 'HTTP+JSON': RestTransportFactory, GRPC: GrpcTransportFactory }[binding];
const request = (data, configuration) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ data: JSON.parse(data) }] },
    configuration,
  });

// This client resolves the card's path against the URL, so the URL must end in a slash to keep its own path.
const card = await new DefaultAgentCardResolver().resolve(`${url}/`);
// It hands a gRPC interface's URL straight to a library that takes only a host and port.
for (const one of card.supportedInterfaces) if (one.protocolBinding === 'GRPC') one.url = new URL(one.url).host;
const client = await new ClientFactory({ transports: [new Transport()] }).createFromAgentCard(card);
const sent = await client.sendMessage(request(quick));
const streamed = [];
for await (const event of client.sendMessageStream(request(quick))) streamed.push(StreamResponse.toJSON(event));
const started = await client.sendMessage(request(slow, { returnImmediately: true }));

console.log(
  JSON.stringify({
    sent: Task.toJSON(sent),
    streamed,
    got: Task.toJSON(await client.getTask({ id: sent.id })),
    listed: ListTasksResponse.toJSON(await client.listTasks(ListTasksRequest.fromJSON({ contextId: sent.contextId }))),
    canceled: Task.toJSON(await client.cancelTask({ id: started.id })),
    missing: await client.getTask({ id: 'none' }).catch((error) => error.name === new TaskNotFoundError().name),
  }),
);
