"""An agent on Microsoft Agent Framework. With `--stream`, its executor streams; by default it does not."""

import sys
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from typing import Any

import canned
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from agent_framework import Agent, BaseChatClient, ChatResponse, ChatResponseUpdate, Content, Message, ResponseStream
from agent_framework_a2a import A2AExecutor
from starlette.applications import Starlette


class CannedClient(BaseChatClient):
    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **kwargs: Any
    ) -> Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]:
        prompt = messages[-1].text

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            async for token in canned.tokens(prompt):
                yield ChatResponseUpdate(role="assistant", contents=[Content.from_text(token)])

        async def response() -> ChatResponse:
            # A model that calls a tool often says so first, in a message of its own.
            texts = ["Let me look that up.", await canned.answer(prompt)]
            return ChatResponse(messages=[Message("assistant", [text]) for text in texts])

        return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else response()


def main() -> None:
    listener, origin = canned.listen()
    card = AgentCard(
        name="depots",
        description="Knows depots, on Microsoft Agent Framework",
        version="1.0.0",
        supported_interfaces=[AgentInterface(url=f"{origin}/", protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="depots", name="Depots", description="Counts depots", tags=["test"])],
    )
    executor = A2AExecutor(Agent(client=CannedClient(), name="depots"), stream="--stream" in sys.argv)
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")]
    canned.serve(Starlette(routes=routes), listener, origin)


if __name__ == "__main__":
    main()
