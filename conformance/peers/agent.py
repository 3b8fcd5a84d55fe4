"""A stock-keeping agent on the official Python SDK. Prints its URL, then serves on loopback.

A request is {"op": OP, ...}, as a data part or as JSON text:
  total   sum `prices`, as a data artifact that also echoes the message's metadata
  spell   stream `word` letter by letter, as chunks of one artifact
  greet   reply with a message, and no task
  wait    work until canceled
  ask     ask two questions, and answer with both replies
  throw   raise an exception
With --no-streaming its card says that it cannot stream, so callers must poll.
"""

import asyncio
import json
import logging
import socket
import sys
from typing import Any

import uvicorn
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette


def updater(context: RequestContext, queue: EventQueue) -> TaskUpdater:
    return TaskUpdater(queue, context.task_id or "", context.context_id or "")


class Stock(AgentExecutor):
    def __init__(self) -> None:
        self.replies: dict[str, list[str]] = {}

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message is not None
        sent: dict[str, Any] = MessageToDict(context.message)
        if context.current_task is not None:
            return await self.take_reply(context, event_queue)
        order = sent["parts"][0].get("data") or json.loads(sent["parts"][0]["text"])
        if order["op"] == "greet":
            await event_queue.enqueue_event(new_text_message("good day", context_id=context.context_id))
            return

        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = updater(context, event_queue)
        await task.start_work()
        match order["op"]:
            case "total":
                answer = {"total": sum(order["prices"]), "metadata": sent.get("metadata", {})}
                await task.add_artifact([new_data_part(answer)])
            case "spell":
                for at, letter in enumerate(order["word"]):
                    await task.add_artifact([Part(text=letter)], artifact_id="word", append=at > 0)
            case "ask":
                return await task.requires_input(task.new_agent_message([Part(text="Which shelf?")]))
            case "wait":
                await asyncio.Event().wait()
            case _:
                raise RuntimeError("the shelf is empty")
        await task.complete()

    async def take_reply(self, context: RequestContext, event_queue: EventQueue) -> None:
        task, replies = updater(context, event_queue), self.replies.setdefault(context.task_id or "", [])
        replies.append(context.get_user_input())
        if len(replies) == 1:
            return await task.requires_input(task.new_agent_message([Part(text="Which row?")]))
        await task.add_artifact([Part(text=" ".join(replies))])
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await updater(context, event_queue).cancel()


def main() -> None:
    logging.disable()  # the SDK logs each exception that is thrown on request
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    modes = ["application/json", "text/plain"]
    card = AgentCard(
        name="Stock",
        description="Keeps stock, on the Python SDK",
        version="2.1.0",
        supported_interfaces=[AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming="--no-streaming" not in sys.argv),
        default_input_modes=modes,
        default_output_modes=modes,
        skills=[AgentSkill(id="stock", name="Stock", description="Totals prices", tags=["test"])],
    )
    handler = DefaultRequestHandler(Stock(), InMemoryTaskStore(), card)
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run(sockets=[listener])


if __name__ == "__main__":
    main()
