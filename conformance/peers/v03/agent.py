"""The stock-keeping agent of ../agent.py, on version 0.3 of the official Python SDK."""

import asyncio
import json
import logging
import socket
import sys
from typing import Any

import uvicorn
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentSkill, DataPart, Part, TextPart
from a2a.utils import get_data_parts, new_agent_text_message, new_task


def text(words: str) -> list[Part]:
    return [Part(TextPart(text=words))]


class Stock(AgentExecutor):
    def __init__(self) -> None:
        self.shelves: dict[str, str] = {}

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message is not None
        task = TaskUpdater(event_queue, context.task_id or "", context.context_id or "")
        if context.current_task is not None:
            return await self.take_reply(task, context.get_user_input())
        order: dict[str, Any] = (get_data_parts(context.message.parts) or [json.loads(context.get_user_input())])[0]
        if order["op"] == "greet":
            return await event_queue.enqueue_event(new_agent_text_message("good day", context.context_id))
        await event_queue.enqueue_event(new_task(context.message))
        if order["op"] == "total":
            answer = {"total": sum(order["prices"]), "metadata": context.message.metadata}
            await task.add_artifact([Part(DataPart(data=answer))])
        elif order["op"] == "spell":
            for at, letter in enumerate(order["word"]):
                await task.add_artifact(text(letter), artifact_id="word", append=at > 0)
        elif order["op"] == "ask":
            return await task.requires_input(task.new_agent_message(text("Which shelf?")), final=True)
        elif order["op"] == "wait":
            await asyncio.Event().wait()
        else:
            # In this version, an exception after the task's first event leaves no trace that a caller could see.
            return await task.failed(task.new_agent_message(text("the shelf is empty")))
        await task.complete()

    async def take_reply(self, task: TaskUpdater, reply: str) -> None:
        if task.task_id not in self.shelves:
            self.shelves[task.task_id] = reply
            return await task.requires_input(task.new_agent_message(text("Which row?")), final=True)
        await task.add_artifact(text(f"{self.shelves[task.task_id]} {reply}"))
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()


if __name__ == "__main__":
    logging.disable()
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = AgentCard(
        name="Stock",
        description="Keeps stock, in A2A 0.3",
        version="2.1.0",
        url=f"{origin}/rpc",
        capabilities=AgentCapabilities(streaming="--no-streaming" not in sys.argv),
        default_input_modes=["application/json"],
        default_output_modes=["application/json"],
        skills=[AgentSkill(id="stock", name="Stock", description="Totals prices", tags=["test"])],
    )
    app = A2AStarletteApplication(card, DefaultRequestHandler(Stock(), InMemoryTaskStore())).build(rpc_url="/rpc")
    print(origin, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run(sockets=[listener])
