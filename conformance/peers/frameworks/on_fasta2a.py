"""An agent on Pydantic AI, served by fasta2a. With `--typed`, it answers `count` with typed output, and not with text."""

import sys
from collections.abc import AsyncIterator

import canned
from fasta2a.pydantic_ai import agent_to_a2a
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, UserPromptPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel


class Count(BaseModel):
    city: str
    depots: int


def prompt_of(messages: list[ModelMessage]) -> str:
    return next(str(part.content) for part in reversed(messages[-1].parts) if isinstance(part, UserPromptPart))


async def call_output_tool(prompt: str, tool: str) -> AsyncIterator[DeltaToolCalls]:
    await canned.answer(prompt)
    yield {0: DeltaToolCall(name=tool, json_args=Count(city="Braga", depots=9).model_dump_json())}


def stream(messages: list[ModelMessage], info: AgentInfo) -> AsyncIterator[str] | AsyncIterator[DeltaToolCalls]:
    prompt = prompt_of(messages)
    if info.output_tools and prompt.startswith("count"):
        return call_output_tool(prompt, info.output_tools[0].name)
    return canned.tokens(prompt)


def main() -> None:
    listener, origin = canned.listen()
    outputs: list[type[Count | str]] = [Count, str] if "--typed" in sys.argv else [str]
    agent = Agent(FunctionModel(stream_function=stream), output_type=outputs)
    canned.serve(agent_to_a2a(agent, name="depots", url=origin), listener, origin)


if __name__ == "__main__":
    main()
