"""Does what ../caller.py does, as far as version 0.3 of the official Python SDK can, and prints that version's JSON."""

import asyncio
import json
import sys
import uuid
from typing import Any

from a2a.client import ClientConfig, ClientFactory
from a2a.types import DataPart, Message, Part, Role, Task, TaskIdParams, TaskQueryParams


async def send(url: str, data: str, config: ClientConfig) -> list[Task]:
    message = Message(message_id=str(uuid.uuid4()), role=Role.user, parts=[Part(DataPart(data=json.loads(data)))])
    replies = (await ClientFactory.connect(url, config)).send_message(message)
    return [reply[0].model_copy(deep=True) async for reply in replies if isinstance(reply, tuple)]


async def main(url: str, _binding: str, quick: str, slow: str) -> dict[str, Any]:
    [sent] = await send(url, quick, ClientConfig(streaming=False))
    [started] = await send(url, slow, ClientConfig(streaming=False, polling=True))
    client = await ClientFactory.connect(url)
    tasks = {
        "sent": sent,
        "streamed": (await send(url, quick, ClientConfig(streaming=True)))[-1],
        "got": await client.get_task(TaskQueryParams(id=sent.id)),
        "canceled": await client.cancel_task(TaskIdParams(id=started.id)),
    }
    return {name: task.model_dump(mode="json", exclude_none=True) for name, task in tasks.items()}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
