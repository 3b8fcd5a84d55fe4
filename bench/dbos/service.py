"""The benchmark's fan-out as a DBOS workflow, with one checkpointed step for each child.

Usage: python service.py DATABASE_URL CHILD_URL...

It has no handler for SIGTERM, and so ends at once. DBOS resumes open workflows at the next start.
"""

import asyncio
import json
import sys
from typing import Any

import uvloop
from aiohttp import ClientError, ClientSession, TCPConnector, web
from dbos import DBOS, DBOSConfig, SetWorkflowID

Json = dict[str, Any]

COMPLETED = "TASK_STATE_COMPLETED"
CONNECTIONS = 20


def configuration(database: str) -> DBOSConfig:
    # This release has no admin server, and calls Conductor only if it is given a key.
    return {
        "name": "fanout",
        "system_database_url": database,
        "sys_db_pool_size": CONNECTIONS,
        # Further threads would only wait for a connection, and contend for the interpreter.
        "max_executor_threads": CONNECTIONS,
        # Spares DBOS a round trip before each transaction.
        "db_engine_kwargs": {"pool_pre_ping": False},
        "enable_otlp": False,
        "log_level": "WARNING",
    }


def application(client: ClientSession, children: list[str]) -> web.Application:
    @DBOS.step()
    async def ask(url: str, message: Json) -> Json:
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        async with client.post(url, json=call) as response:
            reply = await response.json()
        match reply:
            case {"result": {"task": {"status": {"state": state}, "artifacts": [{"parts": [{"data": dict(data)}]}]}}}:
                if state == COMPLETED:
                    return data
        raise ValueError(f"{url} gave no completed task with data: {reply}")

    @DBOS.workflow()
    async def fan_out(message: Json) -> list[Json]:
        key = message["messageId"]
        steps = [ask(url, message | {"messageId": f"{key}.{at}"}) for at, url in enumerate(children)]
        return await asyncio.gather(*steps)

    async def send_message(request: web.Request) -> web.Response:
        call = await request.json()
        message = call["params"]["message"]
        outcome: Json
        try:
            with SetWorkflowID(message["messageId"]):
                results = await fan_out(message)
        except (ClientError, ValueError) as error:
            DBOS.logger.exception("The workflow failed")
            outcome = {"error": {"code": -32603, "message": str(error)}}
        else:
            artifact = {"artifactId": "result", "parts": [{"data": {"results": results}}]}
            task = {"id": message["messageId"], "status": {"state": COMPLETED}, "artifacts": [artifact]}
            outcome = {"result": {"task": task}}
        return web.json_response({"jsonrpc": "2.0", "id": call["id"]} | outcome)

    app = web.Application()
    app.router.add_post("/a2a", send_message)
    return app


async def serve(database: str, children: list[str]) -> None:
    # The default of 100 connections would queue the calls to children.
    async with ClientSession(connector=TCPConnector(limit=0), headers={"A2A-Version": "1.0"}) as client:
        DBOS(config=configuration(database))
        runner = web.AppRunner(application(client, children), access_log=None)
        # Inside the loop, so that resumed workflows run where the client does.
        DBOS.launch()
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        print(json.dumps({"url": f"http://127.0.0.1:{runner.addresses[0][1]}"}), flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    uvloop.run(serve(sys.argv[1], sys.argv[2:]))
