"""A Google ADK agent on a scripted model, served with ADK's own `to_a2a`. Prints its URL, then serves on loopback.

The first word of a message says what the model does:
  count    think aloud, call a tool, and answer in a code fence
  throw    raise an exception
  ask      call a long-running tool that asks which shelf, and answer with the reply
  discard  call a tool that needs a confirmation, and say what came of it
  wait     never answer
"""

import asyncio
import json
import logging
import socket
import warnings
from collections.abc import AsyncGenerator

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.long_running_tool import LongRunningFunctionTool
from google.genai.types import Content, Part


def count() -> dict[str, int]:
    """Counts the stock."""
    return {"total": 3}


def ask(question: str) -> None:
    """Asks the user."""


def discard() -> dict[str, bool]:
    """Throws the stock away."""
    return {"discarded": True}


class Script(BaseLlm):
    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse]:
        last = (llm_request.contents[-1].parts or [])[0]
        if last.function_response is not None:
            parts = [Part(text=f"Here it is:\n```json\n{json.dumps(last.function_response.response)}\n```")]
        elif last.text == "wait":
            await asyncio.Event().wait()
        elif last.text in ("count", "ask", "discard"):
            arguments = {"question": "Which shelf?"} if last.text == "ask" else {}
            parts = [
                Part(text='Perhaps {"total": 99}.', thought=True),
                Part.from_function_call(name=last.text, args=arguments),
            ]
        elif last.text == "throw":
            raise RuntimeError("the shelf is empty")
        else:
            parts = [Part(text=json.dumps({"heard": last.text}))]
        yield LlmResponse(content=Content(role="model", parts=parts))


def main() -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    agent = LlmAgent(
        name="stock",
        description="Keeps stock, on ADK",
        model=Script(model="script"),
        tools=[count, LongRunningFunctionTool(ask), FunctionTool(discard, require_confirmation=True)],
    )
    print(f"http://127.0.0.1:{port}", flush=True)
    uvicorn.Server(uvicorn.Config(to_a2a(agent, host="127.0.0.1", port=port), log_level="critical")).run([listener])


if __name__ == "__main__":
    main()
