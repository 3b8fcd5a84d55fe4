"""An agent on Strands, in A2A 0.3. With `--chunks`, tokens come as artifact chunks; by default, as status updates."""

import sys
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import canned
from strands import Agent
from strands.models import Model
from strands.multiagent.a2a import A2AServer
from strands.types.content import Messages
from strands.types.streaming import StreamEvent


class CannedModel(Model):
    def update_config(self, **model_config: Any) -> None:
        """It has no settings."""

    def get_config(self) -> dict[str, Any]:
        return {}

    def structured_output(self, *args: Any, **kwargs: Any) -> AsyncGenerator[dict[str, Any], None]:
        raise NotImplementedError("the A2A server never asks for structured output")

    async def stream(self, messages: Messages, *args: Any, **kwargs: Any) -> AsyncIterator[StreamEvent]:
        yield {"messageStart": {"role": "assistant"}}
        async for token in canned.tokens(messages[-1]["content"][-1]["text"]):
            yield {"contentBlockDelta": {"delta": {"text": token}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}


def agent(_context_id: str) -> Agent:
    return Agent(model=CannedModel(), name="depots", description="Knows depots, on Strands", callback_handler=None)


def main() -> None:
    listener, origin = canned.listen()
    server = A2AServer(agent_factory=agent, http_url=origin, enable_a2a_compliant_streaming="--chunks" in sys.argv)
    canned.serve(server.to_starlette_app(), listener, origin)


if __name__ == "__main__":
    main()
