// Does what caller.py does, with the official JavaScript SDK's client.
import { randomUUID } from 'node:crypto';
import { ListTasksRequest, ListTasksResponse, SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';

const [url, quick, slow] = process.argv.slice(2);
const request = (data, configuration) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ data: JSON.parse(data) }] },
    configuration,
  });

// This client resolves the card's path against the URL, so the URL must end in a slash to keep its own path.
const client = await new ClientFactory().createFromUrl(`${url}/`);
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
  }),
);
