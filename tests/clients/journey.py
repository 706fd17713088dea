"""The journey of tests/clients.test.js with the official Python SDK. Reads its plan on stdin and prints what it saw."""

import asyncio
import json
import logging
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(plan):
    if "url" in plan:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {plan['token']}"}, timeout=120, trust_env=False)
        server = streamable_http_client(plan["url"], http_client=http)
    else:
        server = StdioServerParameters(command=plan["command"], args=plan["args"])

    async with Client(server, mode=plan["mode"]) as client:

        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            return json.loads(result.content[0].text)

        tools = [tool.name for tool in (await client.list_tools()).tools]
        session = (await call("session_create", **plan["spec"]))["sessionId"]
        request = (await call("session_submit", sessionId=session, task=plan["task"]))["requestId"]
        asked = (await call("session_poll", requestIds=[request], waitMs=50_000))["requests"][0]["pendingApprovals"][0]
        await call("approval_answer", sessionId=session, approvalId=asked["approvalId"], decision="allow")
        await call("session_poll", requestIds=[request], waitMs=50_000)
        result = await call("session_result", requestId=request)
        print(json.dumps({"revision": client.protocol_version, "tools": tools, "asked": asked, "result": result}))


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(json.load(sys.stdin)))
