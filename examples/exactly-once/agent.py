"""A toy payment agent that runs each messageId once, even across its own restarts."""

import argparse
import asyncio
import hashlib
import json
import os
import socket
import sqlite3
import sys
import uuid
from pathlib import Path
from typing import cast

import uvicorn
from a2a import types
from a2a.helpers import get_message_text, new_text_artifact
from a2a.server.agent_execution import AgentExecutor
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler, validate_request_params
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import Task, TaskState
from a2a.utils import errors
from a2a.utils.task import apply_history_length, validate_history_length
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette

CARD = {
    "name": "Payments",
    "description": "Makes each payment once, on the Python SDK",
    "version": "1.0.0",
    "capabilities": {"extensions": [{"uri": "urn:muster:coordination:v1", "params": {"dedupes": True}}]},
    "defaultInputModes": ["text/plain"],
    "defaultOutputModes": ["text/plain"],
    "skills": [{"id": "pay", "name": "Pay", "description": "Records a text as paid", "tags": ["example"]}],
}
SCHEMA = """
    PRAGMA locking_mode = EXCLUSIVE; -- A second process cannot open the store.
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS tasks (id TEXT PRIMARY KEY, task BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS payments (task_id TEXT PRIMARY KEY, text TEXT NOT NULL);
"""


class Payments(DefaultRequestHandler):
    """Sends and cancels by itself, and so has no executor. The SDK answers GetTask and ListTasks from `tasks`."""

    def __init__(self, card: types.AgentCard, data: Path) -> None:
        data.mkdir(parents=True, exist_ok=True)
        self.db = sqlite3.connect(data / "tasks.db")
        self.db.executescript(SCHEMA)
        self.tasks = InMemoryTaskStore()  # A copy of what is on disk. Its methods never yield to another request.
        self.running: dict[str, asyncio.Task[None]] = {}
        super().__init__(cast(AgentExecutor, None), self.tasks, card)

    async def recover(self) -> None:
        for (row,) in self.db.execute("SELECT task FROM tasks").fetchall():
            task = Task.FromString(row)
            await self.tasks.save(task, ServerCallContext())
            if task.status.state == TaskState.TASK_STATE_WORKING:
                self.start(task)

    async def record(self, task: Task, state: TaskState, payment: str | None = None) -> None:
        task.status.state = state
        task.status.timestamp.GetCurrentTime()
        row = task.SerializeToString()
        Task.FromString(row)  # Refuses a message that is nested too deeply to be read back at a restart.
        try:
            with self.db:
                self.db.execute("REPLACE INTO tasks VALUES (?, ?)", (task.id, row))
                if payment is not None:
                    self.db.execute("INSERT INTO payments VALUES (?, ?)", (task.id, payment))
        except sqlite3.Error as error:
            print(f"cannot write to the store: {error}", file=sys.stderr, flush=True)
            os._exit(1)  # The write may or may not have happened. A restart finds out.
        await self.tasks.save(task, ServerCallContext())

    def start(self, task: Task) -> None:
        self.running[task.id] = asyncio.create_task(self.pay(task))
        self.running[task.id].add_done_callback(lambda _: self.running.pop(task.id))

    async def pay(self, task: Task) -> None:
        text = get_message_text(task.history[0])
        await asyncio.sleep(0.05)  # Preparation goes here. A restart repeats it, and a cancel interrupts it.
        task.artifacts.append(new_text_artifact("receipt", text))
        await self.record(task, TaskState.TASK_STATE_COMPLETED, payment=text)
        print("paid", json.dumps(text), flush=True)

    async def accept(self, message: types.Message, context: ServerCallContext) -> str:
        # The same messageId names the same task. No other request runs between the look-up and the write.
        task_id = hashlib.sha256(message.message_id.encode()).hexdigest()
        if await self.tasks.get(task_id, context) is None:
            task = Task(id=task_id, context_id=message.context_id or str(uuid.uuid4()), history=[message])
            await self.record(task, TaskState.TASK_STATE_WORKING)
            self.start(task)
        return task_id

    async def find(self, task_id: str, context: ServerCallContext) -> Task:
        task = await self.tasks.get(task_id, context)
        if task is None:
            raise errors.TaskNotFoundError
        return task

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> Task:
        validate_history_length(params.configuration)
        if params.message.task_id:
            await self.find(params.message.task_id, context)
            raise errors.UnsupportedOperationError("A payment takes one message.")
        if not all(part.HasField("text") for part in params.message.parts):
            raise errors.ContentTypeNotSupportedError("A payment takes only text.")
        task_id = await self.accept(params.message, context)
        if task_id in self.running and not params.configuration.return_immediately:
            await asyncio.wait([self.running[task_id]])  # The work goes on if this request is dropped.
        return apply_history_length(await self.find(task_id, context), params.configuration)

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> Task:
        task = await self.find(params.id, context)
        if task.status.state == TaskState.TASK_STATE_COMPLETED:
            raise errors.TaskNotCancelableError
        if task.status.state == TaskState.TASK_STATE_WORKING:
            self.running[task.id].cancel()
            await self.record(task, TaskState.TASK_STATE_CANCELED)
        return task


async def serve(port: int, data: Path) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Without it, a reply can wait 40 ms.
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = ParseDict(CARD, types.AgentCard())
    card.supported_interfaces.add(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
    payments = Payments(card, data)
    print(json.dumps({"url": url}), flush=True)
    await payments.recover()
    app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(payments, "/rpc")])
    await uvicorn.Server(uvicorn.Config(app, log_level="warning")).serve(sockets=[listener])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--data", type=Path, default="data/python")
    args = parser.parse_args()
    asyncio.run(serve(args.port, args.data))
