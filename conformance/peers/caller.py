"""Calls an agent with the official Python SDK's client, and prints what came back as JSON.

Usage: caller.py URL BINDING QUICK SLOW.
QUICK and SLOW are JSON inputs: one that completes, and one that works until canceled.
"""

import asyncio
import json
import sys
import uuid
from typing import Any

import grpc
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import new_data_part
from a2a.types import CancelTaskRequest, GetTaskRequest, ListTasksRequest, Message, Role, SendMessageRequest
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import MessageToDict


def request(data: str) -> SendMessageRequest:
    parts = [new_data_part(json.loads(data))]
    return SendMessageRequest(message=Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=parts))


def channel(url: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(url.removeprefix("http://"))


async def is_said_to_be_missing(client: Client) -> bool:
    try:
        await client.get_task(GetTaskRequest(id="none"))
    except TaskNotFoundError:
        return True
    return False


async def main(url: str, binding: str, quick: str, slow: str) -> dict[str, Any]:
    async def connect(streaming: bool, polling: bool) -> Client:
        config = ClientConfig(streaming, polling, grpc_channel_factory=channel, supported_protocol_bindings=[binding])
        return await create_client(url, config)

    blocking, streaming, polling = await connect(False, False), await connect(True, False), await connect(False, True)

    [sent] = [reply.task async for reply in blocking.send_message(request(quick))]
    streamed = [MessageToDict(event) async for event in streaming.send_message(request(quick))]
    [started] = [reply.task async for reply in polling.send_message(request(slow))]
    return {
        "sent": MessageToDict(sent),
        "streamed": streamed,
        "got": MessageToDict(await blocking.get_task(GetTaskRequest(id=sent.id))),
        "listed": MessageToDict(await blocking.list_tasks(ListTasksRequest(context_id=sent.context_id))),
        "canceled": MessageToDict(await blocking.cancel_task(CancelTaskRequest(id=started.id))),
        "missing": await is_said_to_be_missing(blocking),
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
