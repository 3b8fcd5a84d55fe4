"""A relay on the official Python A2A SDK. It runs a task of its own, and copies one agent's chunks into it.

Usage: python relay.py AGENT_ENDPOINT

It has the SDK's client on one side, and the SDK's request handler and in-memory store on the other.
"""

import json
import socket
import ssl
import sys
import uuid

import httpx
import uvicorn
import uvloop
from a2a.client import ClientConfig, ClientFactory
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Message, Role, SendMessageRequest
from starlette.applications import Starlette

BACKLOG = 4096


def card_for(endpoint: str) -> AgentCard:
    interface = AgentInterface(url=endpoint, protocol_binding="JSONRPC", protocol_version="1.0")
    return AgentCard(
        name="Storyteller",
        description="Streams an answer",
        version="1.0.0",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="answer", name="Answer", description="Streams an answer", tags=["benchmark"])],
    )


def updater(context: RequestContext, queue: EventQueue) -> TaskUpdater:
    return TaskUpdater(queue, context.task_id or "", context.context_id or "")


class Relay(AgentExecutor):
    def __init__(self, agent: AgentCard) -> None:
        self.agent = agent
        # Without this, each HTTP client would load the system's certificates.
        self.tls = ssl.create_default_context()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message is not None
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = updater(context, event_queue)
        message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=context.message.parts)
        # A client for each stream, because a shared pool scans all of its connections for each request.
        async with httpx.AsyncClient(verify=self.tls, trust_env=False, timeout=None) as http:
            client = ClientFactory(ClientConfig(httpx_client=http)).create(self.agent)
            async for event in client.send_message(SendMessageRequest(message=message)):
                if event.HasField("artifact_update"):
                    update = event.artifact_update
                    await task.add_artifact(
                        list(update.artifact.parts),
                        artifact_id=update.artifact.artifact_id,
                        append=update.append,
                        last_chunk=update.last_chunk,
                    )
                elif event.HasField("status_update"):
                    await task.update_status(event.status_update.status.state)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await updater(context, event_queue).cancel()


async def serve(agent_endpoint: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    # By default, the store copies the whole task for each chunk.
    store = InMemoryTaskStore(use_copying=False)
    handler = DefaultRequestHandler(Relay(card_for(agent_endpoint)), store, card_for(f"{url}/a2a"))
    app = Starlette(routes=create_jsonrpc_routes(handler, "/a2a"))
    config = uvicorn.Config(app, http="httptools", backlog=BACKLOG, log_level="warning", access_log=False)
    print(json.dumps({"url": url}), flush=True)
    await uvicorn.Server(config).serve(sockets=[listener])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    uvloop.run(serve(sys.argv[1]))
