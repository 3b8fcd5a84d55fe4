"""A graph on LangGraph's Agent Server. The prompt `ask` interrupts it with a question.

The server may try to reach its makers, so it runs in a network namespace that holds only loopback. Its port is opened
before it enters that namespace, and so can be reached from outside.
"""

import os
import sys
import uuid
from pathlib import Path

import canned
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


async def respond(state: MessagesState) -> dict[str, list[AnyMessage]]:
    prompt = state["messages"][-1].text
    if prompt == "ask":
        return {"messages": [AIMessage(f"Off to {interrupt('Which city?')}.")]}
    call = str(uuid.uuid4())
    return {
        "messages": [
            AIMessage("let me look", tool_calls=[{"id": call, "name": "look", "args": {}}]),
            ToolMessage('{"city": "Faro", "depots": 2}', tool_call_id=call),
            AIMessage(await canned.answer(prompt)),
        ]
    }


graph = StateGraph(MessagesState).add_node(respond).add_edge(START, "respond").compile()


def enter_namespace() -> None:
    listener, origin = canned.listen()
    listener.set_inheritable(True)
    again = [sys.executable, __file__, str(listener.fileno()), origin]
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", *with_loopback, *again])


def serve(descriptor: int, origin: str) -> None:
    from langgraph_api.cli import run_server

    # The server gives a graph's assistant an id that is derived from the graph's name.
    from_name = uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "depots")
    print(f"{origin}/.well-known/agent-card.json?assistant_id={from_name}", flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.environ.update(LANGGRAPH_NO_VERSION_CHECK="true", LANGSMITH_TRACING="false", LOG_LEVEL="ERROR")
    run_server(
        port=int(origin.rpartition(":")[2]),
        fd=descriptor,
        graphs={"depots": f"{Path(__file__).resolve()}:graph"},
        n_jobs_per_worker=8,
        disable_persistence=True,
    )


if __name__ == "__main__":
    if len(sys.argv) == 1:
        enter_namespace()
    else:
        serve(int(sys.argv[1]), sys.argv[2])
