"""Holds a conversation through ADK's `RemoteA2aAgent`, and prints as JSON the events of each turn that have content.

Usage: chat_caller.py CARD_URL MODE TEXT...
MODE is `default`, `streaming` or `blocking`. Thoughts are left out, as a chat window would leave them out.
"""

import asyncio
import json
import sys
import warnings
from typing import Any

from a2a.client import ClientConfig, ClientFactory
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.events import Event
from google.adk.runners import InMemoryRunner

FACTORIES = {
    "default": None,
    "streaming": ClientFactory(ClientConfig(streaming=True)),
    "blocking": ClientFactory(ClientConfig(streaming=False)),
}


def describe(events: list[Event]) -> list[dict[str, Any]]:
    described = []
    for event in events:
        assert not event.error_message, event.error_message
        parts = [part for part in (event.content and event.content.parts) or [] if not part.thought]
        if parts:
            described.append({"text": "".join(part.text or "" for part in parts), "partial": bool(event.partial)})
    return described


async def main(card: str, mode: str, *texts: str) -> list[list[dict[str, Any]]]:
    runner = InMemoryRunner(RemoteA2aAgent(name="chat", agent_card=card, a2a_client_factory=FACTORIES[mode]))
    return [describe(await runner.run_debug(text, quiet=True)) for text in texts]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
