"""The canned model behind every framework's agent. The first word of a prompt says what it answers.

| Prompt      | Answer                                                                    |
|-------------|---------------------------------------------------------------------------|
| `count`     | A rejected draft inside reasoning, and then a JSON object in a code fence |
| `describe`  | A sentence                                                                |
| other words | The prompt itself, as `{"heard": ...}`                                    |

A second word after `count` or `describe` is the path of a gate. The model adds a line to `PATH.runs`, gives its first
token, and then waits until `PATH` exists.
"""

import asyncio
import json
import logging
import socket
import warnings
from collections.abc import AsyncIterator
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

ANSWERS = {
    "count": '<think>Perhaps {"city": "Braga", "depots": 3}. No.</think>\n```json\n{"city": "Braga", "depots": 9}\n```',
    "describe": "Braga has nine depots, and 🚚 leave each of them daily.",
}
TOKEN_LENGTH = 5

# The frameworks' own logs would bury the output of the tests.
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")


def note_run(gate: Path) -> None:
    with gate.with_suffix(".runs").open("a") as runs:
        runs.write("run\n")


async def tokens(prompt: str) -> AsyncIterator[str]:
    order, _, path = prompt.partition(" ")
    gate = Path(path) if order in ANSWERS and path else None
    text = ANSWERS.get(order) or json.dumps({"heard": prompt})
    yield text[:TOKEN_LENGTH]
    if gate:
        await asyncio.to_thread(note_run, gate)
        while not await asyncio.to_thread(gate.exists):
            await asyncio.sleep(0.02)
    for start in range(TOKEN_LENGTH, len(text), TOKEN_LENGTH):
        yield text[start : start + TOKEN_LENGTH]


async def answer(prompt: str) -> str:
    return "".join([token async for token in tokens(prompt)])


def listen() -> tuple[socket.socket, str]:
    """Opens a port on loopback, and gives it with its origin."""
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


def serve(app: ASGIApp, listener: socket.socket, origin: str) -> None:
    print(origin, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
