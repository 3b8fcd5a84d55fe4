"""A chat in the terminal, on the official A2A SDK. Each line of input is a turn, and `/file PATH` sends a file.

Usage: chat.py [URL]. Set MUSTER_TOKEN if the server wants a key.
"""

import asyncio
import mimetypes
import os
import re
import sys
import uuid
from pathlib import Path

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import get_message_text, get_text_parts, new_raw_part, new_text_part
from a2a.types import Message, Part, Role, SendMessageRequest, Task, TaskState
from a2a.utils.errors import A2AError

DEFAULT_URL = "http://127.0.0.1:7420/plans/chat/"
RUNNING = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
ASKING = (TaskState.TASK_STATE_INPUT_REQUIRED, TaskState.TASK_STATE_AUTH_REQUIRED)


def printable(text: str) -> str:
    """The text without control characters, which a terminal would take for commands."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def note(text: str) -> None:
    print(f"[{printable(text)}]", file=sys.stderr)


class Answer:
    """The parts of one answer so far. It prints their text as that grows."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.shown = ""

    def update(self, parts: list[Part], append: bool) -> None:
        # A2A's rule: with `append`, add the parts. Without it, they replace all that came before.
        self.parts = self.parts + parts if append else parts
        text = "".join(get_text_parts(self.parts))
        if not text.startswith(self.shown):
            # A terminal cannot take back what it has printed.
            print(" [withdrawn]")
            self.shown = ""
        print(printable(text[len(self.shown) :]), end="", flush=True)
        self.shown = text

    def save_files(self, task_id: str) -> None:
        for part in self.parts:
            if part.HasField("raw"):
                path = Path("downloads", safe_name(task_id), safe_name(part.filename))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(part.raw)
                note(f"saved {path}")
            elif part.HasField("url"):
                note(f"a file is at {part.url}")


def safe_name(name: str) -> str:
    """An agent chooses a file's name, so that name must not lead to another folder."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name)[-100:].lstrip(".") or "file"


def part_for(line: str) -> Part:
    if not line.startswith("/file "):
        return new_text_part(line)
    path = Path(line.removeprefix("/file ").strip())
    media_type, _ = mimetypes.guess_type(path)
    return new_raw_part(path.read_bytes(), media_type, path.name)


async def take_turn(client: Client, part: Part, last: Task) -> Task:
    """Sends one message, prints the answer as it comes, and returns the task as it was left."""
    # The context makes the turns one conversation. A task's id makes this the reply to its question.
    message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[part], context_id=last.context_id)
    if last.status.state in ASKING:
        message.task_id = last.id

    task = Task()
    answer = Answer()
    try:
        async for event in client.send_message(SendMessageRequest(message=message)):
            if event.HasField("task"):
                task = event.task
                answer.update([part for artifact in task.artifacts for part in artifact.parts], append=False)
            elif event.HasField("artifact_update"):
                answer.update(list(event.artifact_update.artifact.parts), event.artifact_update.append)
            elif event.HasField("status_update"):
                task.status.CopyFrom(event.status_update.status)
                if task.status.state in RUNNING and task.status.HasField("message") and not answer.shown:
                    note(get_message_text(task.status.message))
    finally:
        if answer.shown:
            print(flush=True)

    if task.status.state == TaskState.TASK_STATE_COMPLETED:
        # Until now the files were drafts, like the text.
        answer.save_files(task.id)
    elif task.status.state in RUNNING:
        note("the connection broke, so this answer is unfinished")
    else:
        note(get_message_text(task.status.message) or TaskState.Name(task.status.state))
    return task


def chat(url: str) -> None:
    token = os.environ.get("MUSTER_TOKEN")
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"} if token else {})
    # The event loop runs only during a turn, so that Ctrl-C works at the prompt too.
    with asyncio.Runner() as runner:
        client = runner.run(create_client(url, ClientConfig(httpx_client=http)))
        last = Task()
        while True:
            try:
                line = input("> " if sys.stdin.isatty() else "").strip()
                if line:
                    last = runner.run(take_turn(client, part_for(line), last))
            except (A2AError, OSError) as error:
                note(str(error))
            except (EOFError, KeyboardInterrupt):
                break
        runner.run(client.close())


if __name__ == "__main__":
    try:
        chat(sys.argv[1] if len(sys.argv) > 1 else DEFAULT_URL)
    except A2AError as error:
        sys.exit(f"{printable(str(error))}\nIs `muster serve` running, with the plan `chat` added?")
