"""Sends text to an agent through ADK's `RemoteA2aAgent`, and prints the texts that come back as a JSON list.

Usage: caller.py CARD_URL TEXT
"""

import asyncio
import json
import sys
import warnings

from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.runners import InMemoryRunner


async def main(card: str, text: str) -> list[str]:
    events = await InMemoryRunner(RemoteA2aAgent(name="remote", agent_card=card)).run_debug(text, quiet=True)
    errors = [event.error_message for event in events if event.error_message]
    assert not errors, errors
    parts = [part for event in events if event.content for part in event.content.parts or []]
    return [part.text for part in parts if part.text and not part.thought]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
